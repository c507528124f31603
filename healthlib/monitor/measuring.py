"""Profile tables into the history. One table's failure never stops another."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from datetime import date

from healthlib import phrases
from healthlib.days import DAY, DayRange, local_day
from healthlib.errors import HealthlibError, HistoryError, LimitError, SourceDownError
from healthlib.model import DayProfile, Reading, Record, Spend, TableState
from healthlib.monitor import pricing, schedule
from healthlib.monitor.context import Monitor
from healthlib.monitor.jobs import Down, Job, batches
from healthlib.monitor.readings import take_readings
from healthlib.monitor.remeasuring import carried_over, purged_days
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.base import Budget, Source

# Results are saved this often: a crash loses little, and BigQuery's daily quota of loads is not used up.
SAVE_EVERY_SECONDS = 60

Progress = Callable[[str, int, int], None]  # the table, its queries done, and planned


@dataclass(frozen=True)
class Profiled:
    """What one run did for one table."""

    table: str
    state: TableState
    days: DayRange | None = None
    day_count: int = 0
    rows: int = 0
    column_errors: dict[str, str] = field(default_factory=dict)
    reading_errors: tuple[str, ...] = ()
    bytes_billed: int = 0

    @property
    def errors(self) -> list[str]:
        columns = [f"{name} could not be measured: {error}" for name, error in self.column_errors.items()]
        return list(dict.fromkeys([*filter(None, [self.state.error]), *columns, *self.reading_errors]))


def profile(
    monitor: Monitor,
    names: Sequence[str] | None = None,
    first: date | None = None,
    last: date | None = None,
    progress: Progress | None = None,
    budget: Budget | None = None,
) -> list[Profiled]:
    """Measure the days from `first` to `last`; by default the missing and the recent ones."""
    tables, allowance = monitor.config.select(names), budget or monitor.budget()
    down: Down = {}
    results: dict[str, Profiled] = {}
    unsaved: list[Record] = []
    saved_at = time.monotonic()
    # The engine in this process uses every core and its own memory limit, so local tables take turns.
    with ThreadPoolExecutor(monitor.config.settings.concurrency) as remote, ThreadPoolExecutor(1) as local:
        try:
            refused = pricing.refusals(monitor, tables, first, last, allowance, down, remote)
            for jobs in batches(monitor, tables, first, last):
                pools = [local if job.table.engine in ("file", "duckdb") else remote for job in jobs]
                running = (
                    pool.submit(_run, job, allowance, down, refused.get(job.table.name), progress)
                    for pool, job in zip(pools, jobs, strict=True)
                )
                for future in as_completed(running):
                    result, records = future.result()
                    results[result.table] = result
                    unsaved += records
                    if time.monotonic() - saved_at > SAVE_EVERY_SECONDS:
                        monitor.history.write(unsaved)
                        unsaved, saved_at = [], time.monotonic()
        finally:
            for pool in (remote, local):
                pool.shutdown(wait=False, cancel_futures=True)
    monitor.history.write(unsaved)
    return [results[table.name] for table in tables]


def _run(
    job: Job,
    budget: Budget,
    down: Down,
    refusal: LimitError | None,
    progress: Progress | None,
) -> tuple[Profiled, list[Record]]:
    table = job.table
    state = job.state or TableState(table.name, table.definition, table.address, table.role, job.now)
    state = replace(state, role=table.role, profiled_at=job.now, error=None)
    profiles: list[DayProfile] = []
    readings: list[Reading] = []
    source = None
    try:
        if table.source in down:  # waiting for it again, table after table, could take hours
            raise down[table.source]
        with connect(table, budget) as source:
            try:
                if refusal:
                    state = replace(state, error=str(refusal))
                elif table.profile:
                    state, profiles = _measure(job, source, state, progress)
            except SourceDownError:
                raise
            except HealthlibError as error:  # freshness still has its say on a table that is gone
                state = replace(state, error=str(error))
            readings = take_readings(source, job.readings, job.asked, job.now)
    except HistoryError:
        raise
    except HealthlibError as error:
        if isinstance(error, SourceDownError) and table.source:
            down[table.source] = error
        state = replace(state, error=str(error))
    except Exception as error:  # a fault of healthlib's own. Its text could hold a cell's value or a password
        state = replace(state, error=f"healthlib failed on this table with {type(error).__name__}. Please report it.")
    billed = source.bytes_billed if source else 0
    result = Profiled(
        table.name,
        state,
        DayRange(profiles[0].day, profiles[-1].day) if profiles else None,
        len(profiles),
        sum(each.row_count for each in profiles),
        {column.name: column.error for each in profiles for column in each.columns if column.error},
        tuple(reading.error for reading in readings if reading.error),
        billed,
    )
    spend = [Spend(table.name, local_day(job.now, table.zone), job.now, billed)] if billed else []
    return result, [state, *profiles, *readings, *spend]


def _measure(
    job: Job, source: Source, state: TableState, progress: Progress | None
) -> tuple[TableState, list[DayProfile]]:
    table, profiler = job.table, Profiler(source)
    ranges = schedule.as_ranges(job.wanted)
    if job.is_paid_for:  # it was still described, so a table that is gone shows at once
        return state, []
    if not table.time_column and state.last_day and state.last_day > ranges[0].last:
        return state, []  # its present must not replace what it was on an earlier day
    if source.metered:  # a backfill is refused whole, before any of it is paid for
        source.set_aside(query.sql for days in ranges for query in profiler.queries(days))
    profiles: list[DayProfile] = []
    undated = 0
    for days in ranges:
        found = profiler.measure(
            days, job.now, job.earlier, progress and (lambda done, total: progress(table.name, done, total))
        )
        profiles += [each for each in found.profiles if each.day in job.wanted]
        undated = found.undated_rows
    first_day = min(filter(None, [state.first_day, *(each.day for each in profiles if each.row_count)]), default=None)
    purged = purged_days(profiles, job.stored, schedule.recent_days(table, job.now, job.state))
    kept = [f"{phrases.plural(len(purged), 'stored day')} that the source no longer has were kept."] if purged else []
    old, today = {each.day: each for each in job.earlier}, table.last_whole_day(job.now)
    profiles = [
        carried_over(table, each, old.get(each.day), each.day == today) for each in profiles if each.day not in purged
    ]
    blank = state.blank
    if profiles and not job.asked:
        if first_day and profiles[0].day < first_day:
            blank = DayRange(min(profiles[0].day, blank.first if blank else date.max), first_day - DAY)
            profiles = [each for each in profiles if each.day >= first_day]
        elif not first_day and table.time_column:
            profiles = []  # its data may lie in other years
    latest = DayRange(ranges[-1].last, ranges[-1].last)
    return replace(
        state,
        full_name=profiler.relation.full_name,
        scope=state.scope or table.scope if job.asked else table.scope,
        first_day=first_day,
        last_day=max(filter(None, [state.last_day, *(each.day for each in profiles)]), default=None),
        blank=blank,
        undated_rows=undated,
        notes=(*profiler.relation.notes, *kept),
        sql=";\n\n".join(query.sql for query in profiler.queries(latest)),
        error=" ".join(profiler.unknown_names.values()) or _never_filled(job, first_day, undated),
    ), profiles


def _never_filled(job: Job, first_day: date | None, undated: int) -> str | None:
    if first_day or job.asked:
        return None
    if not job.table.time_column:
        return "It has no rows, and never had. Check its where setting."
    window = schedule.usual_window(job.table, job.now)
    hint = f" {undated:,} rows have no readable time." if undated else ""
    return f"It has no rows from {window}.{hint} If its data has ended, set until to its last day."
