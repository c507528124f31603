"""The table as it stands, which may have gained rows since its history was written, or have no history."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime

from healthlib.checks.arrival.ageing import presume
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.config import Table
from healthlib.errors import ConfigError, SourceError
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Inventory, Remembered, TableCounts, TableState
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.sources.census import by_period
from healthlib.tasks.batch.joining import following
from healthlib.tasks.measure.schedule import BACKTEST_DAYS, as_ranges, learning_days


@dataclass(frozen=True)
class Published:
    table: Table
    now: datetime
    rows: dict[date, int]  # of each day that has some: as counted now, and else as the history has it
    counts: TableCounts
    profiler: Profiler | None = None
    problem: str | None = None  # why there is no profiler

    def completed(self, inputs: CheckInputs, touched: set[date]) -> CheckInputs:
        """With the days that the history lacks, and with those that the batch has rows for as they are now."""
        panel = inputs.undamaged or inputs.panel
        stored = {profile.day: profile for profile in panel.profiles if profile}
        if self.table.time_column:
            profiles = stored | self._measured(self._unknown_days(inputs, touched), stored)
        else:
            profiles = self._with_present(stored, inputs.days.last)
        panel, state = Panel(self.table, list(profiles.values()), panel.days), inputs.state
        if not state and self.table.time_column:  # as a first run would, it guesses which columns go on changing
            ageing = presume(self.table, list(filter(None, panel.profiles)), self.now)
            state = TableState(self.table.name, self.table.definition, "", self.table.role, self.now, ageing=ageing)
        return replace(inputs, panel=panel, state=state)

    def _unknown_days(self, inputs: CheckInputs, touched: set[date]) -> set[date]:
        stored = {profile.day: profile.row_count for profile in inputs.panel.profiles if profile}
        uncounted = {day for day in touched if not self.counts.covers(day)}
        changed = {day for day in touched if self.rows.get(day, 0) != stored.get(day, 0)}
        first, last = min(self.rows, default=date.max), max(self.rows, default=date.min)
        if self.table.engine.metered:  # no more is paid for than it takes to judge
            first = max(first, inputs.days.first - self.table.step * len(learning_days(self.table, self.now)))
        missing = {day for day in inputs.panel.days if first <= day <= last and day not in stored}
        return {day for day in uncounted | changed | missing if day <= self.table.last_whole_day(self.now)}

    def _with_present(self, stored: dict[date, DayProfile], today: date) -> dict[date, DayProfile]:
        """A table with no time column stands as today's. With no earlier day, it stands for that too."""
        present = self._measured({today}, stored).get(today) or (stored[max(stored)] if stored else None)
        if not present or not present.row_count:
            return stored
        earlier = min([*stored, today - self.table.step])
        return {earlier: replace(present, day=earlier)} | stored | {today: replace(present, day=today)}

    def _measured(self, days: set[date], stored: dict[date, DayProfile]) -> dict[date, DayProfile]:
        if not self.profiler:
            return {}
        earlier = list(stored.values())[-BACKTEST_DAYS:]
        return {
            profile.day: following(stored.get(profile.day), profile)
            for some in as_ranges(days, self.table.step)
            for profile in self.profiler.measure(some, self.now, earlier).profiles
            if profile.day in days
        }


@contextmanager
def opened(
    table: Table, inventory: Inventory | None, remembered: Remembered | None, budget: Budget, now: datetime
) -> Iterator[Published]:
    """A pipeline may hold the table locked, or have no right to read it. The history then stands for it."""
    known = inventory.rows if inventory else {}
    with ExitStack() as stack:
        try:
            source = stack.enter_context(connect(table, budget))
            source.remembered, source.now = remembered.contents if remembered else {}, now
            profiler, counts = Profiler(source), TableCounts()
            if table.time_column:
                counts = by_period(source.day_versions(profiler.relation, now, None), table.step)
        except (ConfigError, SourceError) as error:
            published = Published(table, now, known, TableCounts(), problem=str(error))
        else:
            published = Published(table, now, _outside(known, counts.covered) | counts.rows, counts, profiler)
        yield published


def _outside(rows: dict[date, int], ranges: tuple[DayRange, ...]) -> dict[date, int]:
    return {day: count for day, count in rows.items() if not any(day in days for days in ranges)}
