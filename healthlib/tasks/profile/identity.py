"""Tell a table that has moved from another table, so that a history goes on or starts afresh as it should."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache
from statistics import median

from healthlib.checks.whole_table.inventory import is_same_table
from healthlib.config import Table, fingerprint
from healthlib.errors import ConfigError, HistoryError, SourceDownError
from healthlib.history import History
from healthlib.history.definitions import unused
from healthlib.model.days import DayRange, local_day
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Spend, TableCounts, TableState
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.sources.day_sql import rows_of
from healthlib.sources.location import database_of, location_of, path_of
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile.jobs import Job
from healthlib.tasks.profile.likeness import agree, share_most_columns
from healthlib.tasks.profile.succession import hand_over

ALIKE = 2  # tables whose sizes differ by less than this factor may be one
COMPARED_DAYS = 10  # the last ones of a table that has left, which are sought in a table that is new


def identified(job: Job, profiler: Profiler, counts: TableCounts) -> TableState:
    """The state with the real table that was reached, and the definition that its days belong under."""
    table, state, name = job.table, job.state, profiler.relation.full_name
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


def earlier_days(job: Job, days: DayRange, measured: Collection[date]) -> Iterator[DayProfile]:
    """What was measured of this table under other settings, on days that cannot be measured again."""
    state, stored = job.state, job.history.get(DayProfile, job.table.name, days)
    there = {*measured, *(profile.day for profile in stored if profile.key == state.definition)}
    own = (profile for profile in stored if profile.definition not in state.foreign_definitions)
    latest = {profile.day: profile for profile in sorted(own, key=lambda profile: profile.measured_at)}
    return (replace(profile, listed_under=state.definition) for day, profile in latest.items() if day not in there)


def follow_renames(monitor: Monitor, tables: list[Table], budget: Budget) -> None:
    """A table that is new in the config takes over the records of one that has left it and was the same table.

    In `tables`, it is replaced by itself with the shape that it had.
    """
    history, config = monitor.history, monitor.config
    known = history.read([TableState])
    stored = {state.table for state in known.of(TableState)}
    if not (left := sorted(name for name in stored if _has_left(config.tables.get(name)))):
        return
    former = {name: state for name in left if (state := known.one(TableState, name))}
    by_place = {(state.location, state.meaning): name for name, state in former.items()}
    moved, taken_over = [], set()
    for table in (table for table in tables if _is_new(table, known.one(TableState, table.name))):
        with suppress(ConfigError):  # measuring it meets the same fault, and reports it
            if table.name not in stored and (name := by_place.pop((location_of(table), table.meaning), None)):
                history.rename(name, table.name, [replace(former.pop(name), former_name=name)])
                taken_over.add(table.name)
            else:
                moved.append(table)
    for old, new in _with_the_same_days(monitor, moved, list(former.values()), budget):
        hand_over(history, old, new, monitor.now())
        taken_over.add(new)
    if taken_over:
        monitor.take_shapes()
        tables[:] = [config.tables[table.name] if table.name in taken_over else table for table in tables]


def _has_left(table: Table | None) -> bool:
    """The config may still name a model that dbt has renamed. What it says of that name has to wait for `rename`."""
    return table is None or (table.is_absent and not (table.checks or table.compares or table.keep_values))


def _is_new(table: Table, state: TableState | None) -> bool:
    """It may have been in the config before it was built."""
    return not table.problem and (state is None or (table.profile and not state.last_day))


def _with_the_same_days(
    monitor: Monitor, tables: list[Table], former: list[TableState], budget: Budget
) -> list[tuple[str, str]]:
    """Each old name with its new one. Where two tables hold the same days, neither is taken for the one."""
    days = {state.table: _last_days(monitor.history, state) for state in former} if tables else {}
    down, pairs = set[str | None](), []
    for table in (table for table in tables if table.profile):
        candidates = {x.table: days[x.table] for x in former if x.meaning == table.meaning and days[x.table]}
        if not candidates or table.source in down:
            continue
        try:
            pairs += [(old, table.name) for old in _agreeing(monitor, table, candidates, budget)]
        except HistoryError:
            raise
        except Exception as error:  # measuring it meets the same fault, and reports it
            if isinstance(error, SourceDownError) and table.source:
                down.add(table.source)
    uses = Counter(name for pair in pairs for name in pair)
    return [(old, new) for old, new in pairs if uses[old] == uses[new] == 1]


def _last_days(history: History, state: TableState) -> list[DayProfile]:
    definition = state.definitions.get(f"{state.meaning}/{state.origin}", state.definition)
    days = [outline.day for outline in history.outlines([state.table]).of(DayProfile) if outline.key == definition]
    if not days:
        return []
    profiles = history.get(DayProfile, state.table, DayRange(days[-COMPARED_DAYS:][0], days[-1]))
    return [profile for profile in profiles if profile.key == definition and profile.row_count]


def _agreeing(monitor: Monitor, table: Table, candidates: Mapping[str, list[DayProfile]], budget: Budget) -> list[str]:
    """Those whose last days this table holds too. Only a table with most of their columns is read."""
    now, agreeing = monitor.now(), []
    with connect(table, budget) as source:
        source.now = now
        profiler, latest = Profiler(source), table.last_whole_day(now)
        columns, measure = [column.name for column in profiler.relation.columns], cache(profiler.measure)
        try:
            for name, stored in candidates.items():
                stored = stored if table.time_column else stored[-1:]
                first, last = (stored[0].day, stored[-1].day) if table.time_column else (latest, latest)
                if share_most_columns([column.name for column in stored[-1].columns], columns) and agree(
                    stored, measure(DayRange(first, last, table.step), now).profiles, table.time_column
                ):
                    agreeing.append(name)
        finally:
            if source.bytes_billed:
                monitor.history.write(
                    [Spend(table.name, local_day(now, table.zone), now, source.bytes_billed, "rename")]
                )
    return agreeing


def _has_moved(job: Job, state: TableState, profiler: Profiler, counts: TableCounts) -> bool:
    if job.inventory and (same := is_same_table(job.inventory.rows, counts.rows)) is not None:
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
