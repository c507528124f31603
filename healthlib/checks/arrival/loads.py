"""When a table's periods have come, by their stored versions, and so by when the next one should."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import groupby
from statistics import median_low
from typing import NamedTuple

from healthlib.checks.holidays import is_holiday
from healthlib.config import Table
from healthlib.model.days import DAY, instant
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import FREQUENT
from healthlib.model.verdicts import Label, LabelKind

HOUR = timedelta(hours=1)
WEEK = 7 * DAY
LOADS = 5  # the latest, which show how far behind a table usually is
WEEKS = 3  # in which a weekday shows a habit of its own
KNOWN_DAYS = 7 * (WEEKS + 3)  # enough for those, in a table that runs two weeks behind

_FRIDAY = 4
_NO_WAIT = timedelta()


class Arrival(NamedTuple):
    """A period's rows came between two runs."""

    day: date
    missed_at: datetime | None  # None if no run looked too early
    seen_at: datetime

    @property
    def is_narrow(self) -> bool:
        """The two runs were close together."""
        return bool(self.missed_at and self.seen_at - self.missed_at <= FREQUENT)


def arrival_of(profile: DayProfile) -> Arrival | None:
    versions = profile.versions
    if not (filled := next((version for version in versions if version.row_count), None)):
        return None
    if profile.short_at and profile.short_at >= filled.since:  # it came in parts, of which no version is kept
        return Arrival(profile.day, profile.short_at, profile.short_at + HOUR)
    return Arrival(profile.day, None if filled is versions[0] else versions[0].measured_at, filled.since)


@dataclass(frozen=True)
class Loads:
    """Of a table's latest periods, in their order. A load is a run that found a newer period than any before."""

    table: Table
    profiles: Sequence[DayProfile]
    labels: Sequence[Label] = ()

    @cached_property
    def arrivals(self) -> list[Arrival]:
        return list(filter(None, map(arrival_of, self.profiles)))

    @cached_property
    def loads(self) -> list[Arrival]:
        """The newest period of each. The first is what the earliest run found, which may have come long before."""
        found: list[Arrival] = []
        for _, together in groupby(sorted(self.arrivals, key=lambda each: each.seen_at), lambda each: each.seen_at):
            *_, newest = together
            if not found or newest.day > found[-1].day:
                found.append(newest)
        return found

    @property
    def is_learning(self) -> bool:
        """No load has been seen, and the table was behind when it was first looked at."""
        return len(self.loads) == 1 and self._was_behind(self.loads[0])

    @property
    def missing(self) -> list[date]:
        """The periods after the newest that has rows."""
        return [profile.day for profile in self.profiles if self.loads and profile.day > self.loads[-1].day]

    @property
    def first_expected(self) -> date:
        """Of the missing periods, the first that should have rows."""
        return next(filter(self._is_expected, self.missing), date.max)

    def usual_time(self, day: date) -> datetime | None:
        """By when a period usually comes. None until that has been seen."""
        if not self.loads or self.is_learning:
            return None
        return self._end(day) + max(median_low(self._lags), self._weekday_lag(day))

    def deadline(self, day: date, is_frequent: bool) -> datetime:
        """From when it is late. `is_frequent` is of the job."""
        if not (usual := self.usual_time(day)):
            # Nothing says when it loads, but it has not been still for longer than its own rhythm yet.
            return self.loads[0].seen_at + max(self._length, WEEK) + DAY if self.loads else self._end(day)
        is_frequent |= any(load.is_narrow for load in self.loads[-LOADS:])
        if self._length == DAY and not is_frequent:  # the next run is a day away, and this one may start early
            return usual - FREQUENT
        slack = 2 * HOUR if self._length == DAY else max(1.5 * DAY, self._length / 10)
        slowest = self._end(day) + max((self._lag(load) for load in self.loads[1:][-LOADS:]), default=_NO_WAIT)
        return max(usual, min(slowest, usual + 1.5 * slack)) + slack  # one load that came very late was an incident

    def deadline_with_no_history(self, day: date) -> datetime:
        """A table that is behind at a job's first run may be broken, and nobody has said otherwise."""
        return self._end(day) + (_NO_WAIT if self._length == DAY else max(2 * DAY, self._length / 6))

    @cached_property
    def _lags(self) -> list[timedelta]:
        first, *later = map(self._lag, self.loads)
        if not self._was_behind(self.loads[0]):  # it only shows that a load had come by then
            first = min(first, max(WEEK, self._length / 3))
        return [first, *later][-LOADS:]

    def _lag(self, load: Arrival) -> timedelta:
        """How far behind the clock the table was with it. Days that it never has rows on are no delay."""
        came_at = load.seen_at
        if load.missed_at and load.is_narrow:
            came_at -= (load.seen_at - load.missed_at) / 2
        end = self._end(load.day)
        for day in self._over_since(load):
            if self._is_expected(day):
                break
            end = self._end(day)
        return came_at - end

    def _weekday_lag(self, day: date) -> timedelta:
        """A publisher may rest on Sundays, or send a week's days together. One outage is no such habit."""
        alike = [each for each in self.arrivals if self._length == DAY and each.day.weekday() == day.weekday()]
        watched = [each for each in alike if each.day < day and each.seen_at > self.loads[0].seen_at][-WEEKS:]
        lags = [each.seen_at - self._end(each.day) if each.missed_at else _NO_WAIT for each in watched]
        if watched and self._is_example(watched[-1], len(watched)):
            return lags[-1]
        return median_low(lags) if len(lags) > 1 else _NO_WAIT

    def _is_example(self, arrival: Arrival, seen: int) -> bool:
        """Whether one wait is enough to go by. `seen` counts the arrivals of its weekday."""
        if not arrival.missed_at:
            return False
        if any(
            x.kind is LabelKind.NEW_NORMAL and arrival.day <= x.last_day <= arrival.seen_at.date() for x in self.labels
        ):
            return True
        *_, before = (load for load in self.loads if load.seen_at < arrival.seen_at)
        was_learning = before is self.loads[0] and self._was_behind(before)
        is_weekly = round((arrival.seen_at - before.seen_at) / DAY) == 7
        return seen == 1 and (was_learning or is_weekly or arrival.day.weekday() >= _FRIDAY)

    def _was_behind(self, load: Arrival) -> bool:
        return any(map(self._is_expected, self._over_since(load)))

    def _over_since(self, load: Arrival) -> Iterator[date]:
        """The later periods that had ended when it was seen."""
        day = load.day + self.table.step
        while self._end(day) <= load.seen_at:
            yield day
            day += self.table.step

    def _is_expected(self, day: date) -> bool:
        """Whether most periods like it have had rows."""
        if self._length > DAY:
            return True
        known = (each for each in self.profiles if each.day <= self.loads[-1].day and each.day != day)
        alike = [bool(each.row_count) for each in known if each.day.weekday() == day.weekday()]
        return 3 * sum(alike) > 2 * len(alike) and not is_holiday(self.table, day)

    def _end(self, day: date) -> datetime:
        return instant(day + self.table.step, self.table.zone)

    @property
    def _length(self) -> timedelta:
        return DAY * self.table.step.days


def looks_short(newest: DayProfile, earlier: Sequence[DayProfile]) -> bool:
    """Whether a day's load may still be under way."""
    week_before = next((each for each in earlier if each.day == newest.day - WEEK), None)
    if not week_before:
        return False
    ends_early = newest.hours and week_before.hours and _last_hour(newest.hours) < _last_hour(week_before.hours)
    return bool(ends_early) or newest.row_count < 0.9 * week_before.row_count


def _last_hour(hours: Sequence[int]) -> int:
    return max((hour for hour, rows in enumerate(hours) if rows), default=-1)
