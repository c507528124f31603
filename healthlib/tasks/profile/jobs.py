"""What the history holds of each table, as a run needs it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from healthlib.config import Table
from healthlib.errors import SourceDownError
from healthlib.history import History, Records
from healthlib.history.definitions import bound
from healthlib.incidents.state import FACTS, AlertState, state_of
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.tables import AFRESH, Inventory, Remembered, TableState
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import schedule
from healthlib.tasks.measure.plan import Known

TABLES_PER_BATCH = 50
EARLIER_DAYS = 14
SUSPECT_DAYS = 30  # a bad day is looked at for a repair this long after its incident has closed

Down = dict[str | None, SourceDownError]  # the sources that a run has found out of reach


@dataclass(frozen=True, kw_only=True)
class Job(Known):
    history: History
    alert_state: AlertState
    stored: set[date]
    stored_inventory: Inventory | None  # which is not its `inventory` where it starts afresh
    remembered: Remembered
    is_new: bool  # to the history, under any settings
    is_attended: bool = False  # a person is shown what it finds


def batches(monitor: Monitor, tables: list[Table], first: date | None, last: date | None) -> Iterator[list[Job]]:
    now = monitor.now()
    asked = {table.name: schedule.asked_days(table, now, first, last) for table in tables}
    for start in range(0, len(tables), TABLES_PER_BATCH):
        yield _jobs(monitor.history, tables[start : start + TABLES_PER_BATCH], now, asked)


def replanned(job: Job, state: TableState) -> Job:
    """The job once the source has shown that the table is another one, or has not ended after all."""
    table = job.table.model_copy(update={"stored_as": None})
    if state.definition != job.state.definition:
        state = _new_state(bound(table, state), state, job.now)
    [again] = _jobs(job.history, [table], job.now, {table.name: job.asked}, state)
    return replace(again, is_attended=job.is_attended)


def afresh(state: TableState) -> TableState:
    """Have the next run take the table as it is then. Its stored days stay until they are measured again."""
    return replace(state, scope=AFRESH, blank=None, unchanged_while=None)


def _jobs(
    history: History,
    tables: Sequence[Table],
    now: datetime,
    asked: Mapping[str, DayRange | None],
    given: TableState | None = None,
) -> list[Job]:
    names = [table.name for table in tables]
    facts = history.read([*FACTS, Inventory, Remembered], names)
    found = {name: given or facts.one(TableState, name) for name in names}
    tables = [bound(table, found[table.name]) for table in tables]
    states = {table.name: _state_for(table, found[table.name], now) for table in tables}

    reaches = [*(schedule.usual_window(table, now) for table in tables), *filter(None, map(asked.get, names))]
    span = DayRange(min(days.first for days in reaches), date.max)
    stored, readings = history.stored_days(tables, span), _readings(history, tables, span)
    spans = {table.name: _latest_days(table, states[table.name], now) for table in tables}
    latest = history.read_spans([DayProfile], spans)

    def job(table: Table) -> Job:
        name, state, days = table.name, states[table.name], asked[table.name]
        alert_state, is_afresh = replace(state_of(facts, table), measured=state), state.scope == AFRESH
        inventory, remembered = facts.one(Inventory, name, table.definition), facts.one(Remembered, name)
        return Job(
            table=table,
            now=now,
            state=state,
            wanted=set(days) if days else schedule.due_days(table, now, state, stored[name]),
            asked=days,
            inventory=None if is_afresh else inventory,
            earlier=[profile for profile in latest.profiles(table) if profile.day in spans[name]],
            readings=readings[name],
            last_run=state.profiled_at if state.last_day else None,
            bad_days=alert_state.bad_days,
            suspect_days=_suspect_days(alert_state),
            damaged_days=_damaged_days(alert_state, table),
            history=history,
            alert_state=alert_state,
            stored=stored[name],
            stored_inventory=inventory,
            remembered=remembered if remembered and not is_afresh else Remembered(name, {}),
            is_new=not facts.one(TableState, name),
        )

    return list(map(job, tables))


def _latest_days(table: Table, state: TableState, now: datetime) -> DayRange:
    latest = DayRange.ending(table.last_whole_day(now), EARLIER_DAYS, table.step)
    return replace(latest, first=min(latest.first, schedule.recent_days(table, now, state).first))


def _readings(history: History, tables: Sequence[Table], span: DayRange) -> dict[str, list[Reading]]:
    recent = history.read([Reading], [table.name for table in tables], span)
    # The last checksum of a local table counts, however long ago the job last ran.
    summed = [x.name for x in tables if x.freshness_by == "modified" and x.connection and x.engine.local]
    older: Records = history.read([Reading], summed)
    return {
        table.name: [
            *(reading for reading in older.of(Reading, table.name) if reading.checksum and reading.day < span.first),
            *recent.of(Reading, table.name),
        ]
        for table in tables
    }


def _suspect_days(state: AlertState) -> set[date]:
    """The bad days of the open incident, and recent ones."""
    if not (checkpoint := state.checkpoint):
        return set()
    first = min(checkpoint.through - state.period * SUSPECT_DAYS, state.incident.day if state.incident else date.max)
    return {day for day in state.bad_days if day >= max(first, checkpoint.since) or day in checkpoint.rewritten}


def _damaged_days(state: AlertState, table: Table) -> set[date]:
    parts = (part for part in state.damage_parts if part.key not in state.accepted_parts)
    return {part.day for part in parts if part.spoils_day and part.definition == table.definition}


def _state_for(table: Table, stored: TableState | None, now: datetime) -> TableState:
    return stored if stored and stored.definition == table.definition else _new_state(table, stored, now)


def _new_state(table: Table, earlier: TableState | None, now: datetime) -> TableState:
    """What identifies the table outlives a definition."""
    state = TableState(table.name, table.definition, table.address, table.role, now)
    if not earlier:
        return state
    kept = "full_name", "meaning", "location", "origin", "path", "definitions", "resumed_after"
    scope = AFRESH if earlier.scope == AFRESH else ""
    return replace(state, scope=scope, **{name: getattr(earlier, name) for name in kept})
