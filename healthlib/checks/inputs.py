"""All that is known of a table when it is judged."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from itertools import pairwise

import numpy as np

from healthlib.checks.arrival.loads import KNOWN_DAYS, Loads
from healthlib.checks.panel import Marks, Mask, Panel
from healthlib.config import Table
from healthlib.model.days import DayRange, runs
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.series import SeriesKey
from healthlib.model.tables import Damage, TableState
from healthlib.model.verdicts import Label, LabelKind, Verdict


def with_warm_up(days: DayRange, count: int, excluded: Sequence[DayRange] = ()) -> DayRange:
    """A baseline reaches back past the days that are kept out of it, however many they are."""
    period = days.period
    first, counted_from = days.first - period * count, days.first
    for each in sorted(excluded, key=lambda each: each.last, reverse=True):
        if each.last >= first and each.first < counted_from:
            first -= period * period.between(each.first, min(each.last + period, counted_from))
            counted_from = each.first
    return DayRange(first, days.last, period)


@dataclass(frozen=True)
class CheckInputs:
    table: Table
    days: DayRange  # to be judged
    due: date  # later days are pending
    panel: Panel  # ends with `days`, and begins a warm-up earlier
    labels: Sequence[Label] = ()
    readings: Sequence[Reading] = ()
    state: TableState | None = None
    partners: Mapping[str, Panel] = field(default_factory=dict)  # the tables it is compared with, on the same days
    # What earlier runs of the alert command left behind.
    watched_since: date | None = None  # a change before this may settle, as nobody was there to be told
    excluded: Mapping[SeriesKey, Sequence[DayRange]] = field(default_factory=dict)  # harm, kept out of baselines
    open_findings: Sequence[Verdict] = ()
    rewritten: Collection[date] = ()  # past days that have changed since they were judged
    old_harm: Mapping[SeriesKey, Sequence[DayRange]] = field(default_factory=dict)  # that no such change has brought
    times_wrong: Mapping[date, Sequence[tuple[datetime, datetime | None]]] = field(default_factory=dict)
    damage: Sequence[Damage] = ()  # that no label accepts
    accepted_damage: Sequence[Damage] = ()
    reference: Panel | None = None  # the days that slow harm is measured from, where they lie before the panel

    @property
    def judged(self) -> slice:
        """The part of the panel's arrays that is judged."""
        return slice(self.panel.position(self.days.first), None)

    @cached_property
    def marks(self) -> Marks:
        return Marks.of(self.labels, self.panel.days)

    @cached_property
    def born(self) -> Mask:
        """The days from the table's first row on. Empty days before that are not history."""
        born = np.cumsum(self.panel.rows > 0) > 0
        if self.state and self.state.first_day:
            born |= np.arange(len(born)) >= self.panel.position(self.state.first_day)
        return born

    @cached_property
    def watched(self) -> Mask:
        """The days of the panel on which harm never becomes normal by itself."""
        since = self.watched_since
        spans = [DayRange(since, self.due)] if since and since <= self.due else []
        return self.panel.mask([*spans, *runs(self.rewritten, self.days.period)])

    @cached_property
    def undamaged(self) -> Panel | None:
        """The panel with its damaged days as they were before. None if it has none."""
        if not self.panel.mask(days for damage in self.damage for days in damage.days).any():
            return None
        good = dict(version for damage in self.damage for version in damage.good_versions)
        profiles = filter(None, self.panel.profiles)
        as_they_were = [profile.as_of(good[profile.day]) if profile.day in good else profile for profile in profiles]
        return Panel(self.table, as_they_were, self.panel.days)

    def example_versions(self, profile: DayProfile) -> list[DayProfile]:
        """Those of a day's versions that are an example: they had no finding when the next one came."""
        versions, day = profile.versions, profile.day
        # The older days of a first run were judged before anything was known of how days age.
        if day not in self.times_wrong or self.table.age(day, versions[0].since) > self.table.settle_days:
            return versions
        if any(label.kind is LabelKind.NEW_NORMAL and label.day <= day <= label.last_day for label in self.labels):
            return versions

        def was_wrong(moment: datetime) -> bool:
            return any(found < moment and (not ended or moment <= ended) for found, ended in self.times_wrong[day])

        return [*(version for version, later in pairwise(versions) if not was_wrong(later.since)), profile]

    @cached_property
    def loads(self) -> Loads:
        return Loads(self.table, [profile for profile in self.panel.profiles if profile][-KNOWN_DAYS:])

    @cached_property
    def settling(self) -> dict[str, int]:
        """The age at which each column that goes on changing has settled. The rows themselves are under ""."""
        return self.state.ageing.ages if self.state and self.state.ageing else {}

    @cached_property
    def ages(self) -> list[int]:
        """Of each day of the panel, when it was last measured."""
        return [self.table.age(each.day, each.measured_at) if each else sys.maxsize for each in self.panel.profiles]

    def still_changing(self, column: str | None) -> Mask:
        """The days on which a column, or the rows, are too young to compare with settled days."""
        if not (age := self.settling.get(column or "")):
            return np.zeros(len(self.panel.days), bool)
        return np.less(self.ages, age)

    def accepted(self, series_key: SeriesKey) -> Mask:
        """The days of the panel on which a label says that a series is fine."""
        rewritten = (days for x in self.accepted_damage if x.column == series_key.column for days in x.days)
        labelled = (label.accepts(series_key, self.table.kind_of(series_key)) for label in self.labels)
        return self.panel.mask([*filter(None, labelled), *rewritten])
