"""When a table's periods have come, by their stored versions, and so by when the next one should."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import groupby, pairwise, takewhile
from statistics import median_low
from typing import NamedTuple

from healthlib.checks.holidays import is_holiday
from healthlib.config import Table
from healthlib.model.days import DAY, instant
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import FREQUENT

HOUR = timedelta(hours=1)
WEEK, MONTH = 7 * DAY, 31 * DAY
LOADS = 5  # the latest, which show how far behind a table usually is
WEEKS = 3  # in which a weekday shows a habit of its own
OFTEN = 3  # long waits that are a habit
KNOWN_DAYS = 70  # enough for two monthly loads

_FRIDAY, _NEXT_TUESDAY = 4, 8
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
        """By when a period usually comes, if it is the next. None until that has been seen."""
        if not self._waits:
            return None
        return self._end(day) + max(median_low(self._latest(LOADS).values()), self._recurring, self._weekday_wait(day))

    def deadline(self, day: date, is_frequent: bool) -> datetime:
        """From when it is late. `is_frequent` is of the job."""
        if not (usual := self.usual_time(day)):
            # Nothing says when it loads, but it has not been still for longer than its own rhythm yet.
            return self.loads[0].seen_at + max(self._length, WEEK) + DAY if self.loads else self._end(day)
        is_frequent |= median_low([load.is_narrow for load in self.loads[1:][-LOADS:]] or [False])
        if self._length == DAY and not is_frequent:  # the next run is a day away, and this one may start early
            return usual - FREQUENT + DAY * ((usual - self._end(day)).days // 10)  # months differ in length
        slack = 2 * HOUR if self._length == DAY else max(1.5 * DAY, self._length / 10)
        seen = (wait for first, wait in self._latest(LOADS).items() if first > self.loads[0].day)
        slowest = self._end(day) + max(seen, default=_NO_WAIT)
        return max(usual, min(slowest, usual + 1.5 * slack)) + slack  # one load that came very late was an incident

    def deadline_with_no_history(self, day: date) -> datetime:
        """A table that is behind at a job's first run may be broken, and nobody has said otherwise."""
        return self._end(day) + (_NO_WAIT if self._length == DAY else max(2 * DAY, self._length / 6))

    @cached_property
    def _waits(self) -> dict[date, timedelta]:
        """For each load, the first period that it brought, and how long after its end."""
        waits, by_day = {}, {each.day: each for each in self.arrivals}
        if self.loads and not self._was_behind(first := self.loads[0]):  # it only shows that a load had come by then
            waits[first.day] = min(self._wait(first), max(MONTH, self._length / 3))
        for before, load in pairwise(self.loads):
            missed = (each for day, each in by_day.items() if before.day < day <= load.day and each.missed_at)
            awaited = next((each for each in missed if self._is_expected(each.day)), load)
            waits[awaited.day] = self._wait(awaited)
        return waits

    def _latest(self, count: int) -> dict[date, timedelta]:
        return dict(list(self._waits.items())[-count:])

    def _wait(self, arrival: Arrival) -> timedelta:
        came_at = arrival.seen_at
        if arrival.missed_at and arrival.is_narrow:
            came_at -= (arrival.seen_at - arrival.missed_at) / 2
        day = arrival.day
        if not arrival.missed_at:  # the first run may have been days later, on which it never has rows
            day = [day, *takewhile(lambda each: not self._is_expected(each), self._over_since(arrival))][-1]
        return came_at - self._end(day)

    @cached_property
    def _recurring(self) -> timedelta:
        """The longest wait that has come on several weekdays of late. One or two were outages."""
        waits, longest = self._latest(3 * LOADS).items(), dict[object, timedelta]()
        setbacks = [(wait, day) for (_, last), (day, wait) in pairwise(waits) if wait > last]  # and no catching up
        for wait, day in sorted(setbacks):
            longest[day.weekday() if self._length == DAY else day] = wait
        return sorted([*longest.values(), *[_NO_WAIT] * OFTEN])[-OFTEN]

    def _weekday_wait(self, day: date) -> timedelta:
        """A publisher may rest on Sundays, or send a week's days together."""
        earlier = [day - WEEK * back for back in range(1, WEEKS + 1)] if self._length == DAY else []
        waits = [self._waits.get(each, _NO_WAIT) for each in earlier if self.loads[0].day < each <= self.loads[-1].day]
        if len(waits) != 1:
            return median_low(waits or [_NO_WAIT])
        is_weekend = day.weekday() >= _FRIDAY and waits[0] < (_NEXT_TUESDAY - day.weekday()) * DAY
        is_weekly = max(self._waits) == day - WEEK
        return waits[0] if is_weekend or is_weekly else _NO_WAIT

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
