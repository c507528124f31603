"""What a run is to measure of each table, given what the history holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime

from healthlib.config import Table
from healthlib.days import DAY, DayRange
from healthlib.errors import SourceDownError
from healthlib.incidents.records import Standing
from healthlib.model import DayProfile, Reading, TableState
from healthlib.monitor import schedule
from healthlib.monitor.context import Monitor

TABLES_PER_BATCH = 50
EVIDENCE_DAYS = schedule.INCIDENT_DAYS  # stored days that are read: they show categories, and may be replaced

Down = dict[str | None, SourceDownError]  # the sources that a run has found out of reach


@dataclass(frozen=True)
class Job:
    table: Table
    now: datetime
    asked: DayRange | None
    wanted: set[date]
    stored: set[date]
    state: TableState | None  # None too if the table's definition has changed
    earlier: list[DayProfile]
    readings: list[Reading]

    @property
    def is_paid_for(self) -> bool:
        """A whole table is paid for once a day."""
        table, state = self.table, self.state
        if table.engine != "bigquery" or table.time_column or self.asked or not state:
            return False
        return state.last_day == max(self.wanted) and state.scope == table.scope and not state.error


def batches(monitor: Monitor, tables: list[Table], first: date | None, last: date | None) -> Iterator[list[Job]]:
    history, now = monitor.history, monitor.now()
    asked = {table.name: schedule.asked_days(table, now, first, last) for table in tables}
    for start in range(0, len(tables), TABLES_PER_BATCH):
        batch = tables[start : start + TABLES_PER_BATCH]
        names = [table.name for table in batch]
        windows = [schedule.usual_window(table, now) for table in batch]
        ranges = [*windows, *filter(None, (asked[name] for name in names))]
        span = DayRange(min(each.first for each in ranges), max(each.last for each in ranges) + DAY)
        stored = history.stored_days(batch, span)
        known = history.read([TableState, Reading, Standing], names, span)
        evidence = history.read_spans(
            [DayProfile],
            {name: DayRange.ending(each.last, EVIDENCE_DAYS) for name, each in zip(names, windows, strict=True)},
        )
        jobs = []
        for table in batch:
            state, standing = _usable(known.state(table), now), known.one(Standing, table.name)
            since = standing.incident.day if standing and standing.incident else None
            days, there = asked[table.name], stored[table.name]
            wanted = set(days) if days else schedule.due_days(table, now, state, there, since)
            jobs.append(
                Job(table, now, days, wanted, there, state, evidence.profiles(table), known.of(Reading, table.name))
            )
        yield jobs


def _usable(state: TableState | None, now: datetime) -> TableState | None:
    if state and schedule.is_ahead_of_the_clock(state.profiled_at, now):  # it has stored days before they had any rows
        return replace(state, last_day=None, blank=None, scope="outdated")
    return state
