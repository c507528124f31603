"""What a run is to measure of each table, given what the history holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime

from healthlib.config import Table
from healthlib.errors import SourceDownError
from healthlib.history import History
from healthlib.history.definitions import bound
from healthlib.incidents.records import AlertState
from healthlib.model.days import DayRange, local_day
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.tables import Damage, Inventory, TableState
from healthlib.model.verdicts import Label, LabelKind
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import schedule

TABLES_PER_BATCH = 50
EARLIER_DAYS = 14  # stored days that are read: they show categories, and may be replaced
AFRESH = "outdated"  # as a state's scope: every day is measured again, and none is compared with what it was

Down = dict[str | None, SourceDownError]  # the sources that a run has found out of reach


@dataclass(frozen=True)
class Job:
    history: History
    table: Table  # bound
    now: datetime
    asked: DayRange | None
    wanted: set[date]
    stored: set[date]
    state: TableState  # a new one if the table or its definition is
    earlier: list[DayProfile]
    readings: list[Reading]
    inventory: Inventory | None
    alert_state: AlertState | None
    labels: list[Label]
    last_run: datetime | None

    @property
    def last_inventory(self) -> Inventory:
        """A first one takes over the damage that was found under other settings."""
        table, latest = self.table, self.table.last_whole_day(self.now)
        return self.inventory or Inventory(
            table.name, table.definition, latest, table.step, inherited=self.state.damage
        )

    @property
    def accepted(self) -> set[Damage]:
        return {damage for label in self.labels for damage in label.damage}

    @property
    def new_normal(self) -> date:
        """The day of the latest."""
        return max((each.day for each in self.labels if each.kind is LabelKind.NEW_NORMAL), default=date.min)

    def is_accepted(self, day: date) -> bool:
        return any(
            each.kind is LabelKind.NEW_NORMAL and each.day <= day <= (each.through or each.day) for each in self.labels
        )

    @property
    def today(self) -> date:
        return local_day(self.now, self.table.zone)

    @property
    def is_first_today(self) -> bool:
        return not self.last_run or local_day(self.last_run, self.table.zone) != self.today

    @property
    def is_paid_for(self) -> bool:
        """A whole table is paid for once a day."""
        table, state = self.table, self.state
        if not table.engine.metered or table.time_column or self.asked:
            return False
        return state.last_day == max(self.wanted) and state.scope == table.scope and not state.error


def batches(monitor: Monitor, tables: list[Table], first: date | None, last: date | None) -> Iterator[list[Job]]:
    now = monitor.now()
    asked = {table.name: schedule.asked_days(table, now, first, last) for table in tables}
    for start in range(0, len(tables), TABLES_PER_BATCH):
        yield _jobs(monitor.history, tables[start : start + TABLES_PER_BATCH], now, asked)


def replanned(job: Job, state: TableState) -> Job:
    """The job once the source has shown that the table is another one, or has not ended after all."""
    table = job.table.model_copy(update={"stored_as": None})
    state = (
        state
        if state.definition == job.state.definition
        else _new_state(bound(table, state), replace(state, damage=()), job.now)
    )
    [again] = _jobs(job.history, [table], job.now, {table.name: job.asked}, state)
    return again


def afresh(state: TableState) -> TableState:
    """Have the next run take the table as it is then. Its stored days stay until they are measured again."""
    return replace(state, scope=AFRESH, blank=None, damage=())


def _jobs(
    history: History,
    tables: list[Table],
    now: datetime,
    asked: dict[str, DayRange | None],
    given: TableState | None = None,
) -> list[Job]:
    names = [table.name for table in tables]
    reaches = [*(schedule.usual_window(table, now) for table in tables), *filter(None, map(asked.get, names))]
    span = DayRange(min(each.first for each in reaches), date.max)
    known = history.read([TableState, Reading, AlertState, Inventory, Label], names, span)
    states = {name: given or known.one(TableState, name) for name in names}
    tables = [bound(table, states[table.name]) for table in tables]
    stored = history.stored_days(tables, span)
    inputs = history.read_spans(
        [DayProfile],
        {table.name: DayRange.ending(table.last_whole_day(now), EARLIER_DAYS, table.step) for table in tables},
    )
    # The last checksum counts, however long ago the job last ran.
    summed = [each.name for each in tables if each.freshness_by == "modified" and each.connection and each.engine.local]
    checksums = [each for each in history.read([Reading], summed).of(Reading) if each.checksum] if summed else []
    jobs = []
    for table in tables:
        state = states[table.name]
        if not state or state.definition != table.definition:
            state = _new_state(table, state, now)
        inventories = known.of(Inventory, table.name, table.definition) if state.scope != AFRESH else []
        days, there = asked[table.name], stored[table.name]
        jobs.append(
            Job(
                history,
                table,
                now,
                days,
                set(days) if days else schedule.due_days(table, now, state, there),
                there,
                state,
                inputs.profiles(table),
                [*known.of(Reading, table.name), *(each for each in checksums if each.table == table.name)],
                next(iter(inventories), None),
                known.one(AlertState, table.name),
                known.of(Label, table.name),
                state.profiled_at if state.last_day else None,
            )
        )
    return jobs


def _new_state(table: Table, earlier: TableState | None, now: datetime) -> TableState:
    """What identifies the table outlives a definition, and so does damage: an edit repairs nothing."""
    state = TableState(table.name, table.definition, table.address, table.role, now)
    kept = "full_name", "meaning", "location", "origin", "path", "definitions", "resumed_after", "damage"
    return replace(state, **{name: getattr(earlier, name) for name in kept}) if earlier else state
