"""Tell a table that has moved from another table, so that a history goes on or starts afresh as it should."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from statistics import median

from healthlib.checks.whole_table.inventory import is_same_table
from healthlib.config import Table, fingerprint
from healthlib.errors import HealthlibError
from healthlib.history.definitions import unused
from healthlib.history.renaming import rename_table
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableCounts, TableState
from healthlib.profiling.day_sql import rows_of
from healthlib.profiling.profiler import Profiler
from healthlib.sources.location import database_of, location_of, path_of
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.jobs import Job

ALIKE = 2  # tables whose sizes differ by less than this factor may be one


def identified(job: Job, state: TableState, profiler: Profiler, counts: TableCounts) -> TableState:
    """The state with the real table that was reached, and the definition that its days belong under."""
    table, name = job.table, profiler.relation.full_name
    origin = fingerprint(database_of(table), None if table.file else name)
    definitions, key = dict(state.definitions), f"{table.meaning}/{origin}"
    if not state.origin or origin == state.origin:
        definitions[key] = table.definition
    elif key not in definitions and _has_moved(job, state, profiler, counts):
        moved = {old.replace(state.origin, origin): each for old, each in definitions.items() if state.origin in old}
        definitions = moved | definitions | {key: table.definition}
    definitions.setdefault(key, unused(table, state, origin))
    return replace(
        state,
        definition=definitions[key],
        full_name=name,
        meaning=table.meaning,
        location=location_of(table),
        origin=origin,
        path=path_of(table),
        definitions=definitions,
    )


def earlier_days(job: Job, state: TableState, days: DayRange) -> Iterator[DayProfile]:
    """What was measured of this table under other settings, on days that cannot be measured again."""
    own = {each for key, each in state.definitions.items() if key.endswith(state.origin)}
    others = set(state.definitions.values()) - own
    stored = job.history.get(DayProfile, job.table.name, days)
    there = {each.day for each in stored if each.key.startswith(state.definition)}
    latest = {
        each.day: each for each in sorted(stored, key=lambda each: each.measured_at) if each.definition not in others
    }
    return (replace(each, listed_under=state.definition) for day, each in latest.items() if day not in there)


def follow_renames(monitor: Monitor, tables: list[Table]) -> None:
    """A table that is new in the config takes over the records of one that has left it and was the same table."""
    history, config = monitor.history, monitor.config
    stored = {entry.table for entry in history.store.read([TableState.KIND], None, None, bodies=False)}
    new, left = [table for table in tables if table.name not in stored], sorted(stored - set(config.tables))
    if not (new and left):
        return
    former = {(each.location, each.meaning): each.table for each in history.read([TableState], left).of(TableState)}
    for table in new:
        with suppress(HealthlibError):  # measuring it meets the same fault, and reports it
            if name := former.pop((location_of(table), table.meaning), None):
                rename_table(history, name, table.name)


def _has_moved(job: Job, state: TableState, profiler: Profiler, counts: TableCounts) -> bool:
    if job.inventory and (same := is_same_table(job.inventory, counts)) is not None:
        return same
    table, relation = job.table, profiler.relation
    if state.path and not (table.folder / state.path).exists():
        return True
    before, now = [each.row_count for each in job.earlier if each.row_count], list(counts.rows.values())
    if before and not now:
        latest = max(each.day for each in job.earlier if each.row_count)
        rows = rows_of(relation, DayRange(latest, latest, table.step), table.zone, profiler.dialect)
        now = [count for (count,) in profiler.source.run(f"SELECT COUNT(*) FROM {relation.sql} WHERE {rows}")]
    return bool(before) and 1 / ALIKE < median(now) / median(before) < ALIKE
