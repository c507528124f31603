"""Profile tables into the history. One table's failure never stops another."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from healthlib.checks.rules.freshness import FRESHNESS
from healthlib.errors import HealthlibError, HistoryError, SourceDownError, crash_message
from healthlib.model.days import DayRange, local_day
from healthlib.model.profiles import Reading
from healthlib.model.records import Record
from healthlib.model.tables import Spend, TableState
from healthlib.sources import connect
from healthlib.sources.base import Budget
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import remeasuring
from healthlib.tasks.measure.clock import rewind
from healthlib.tasks.measure.identity import follow_renames
from healthlib.tasks.measure.jobs import Down, Job, batches
from healthlib.tasks.measure.readings import take_readings
from healthlib.tasks.measure.shaping import settle_shapes
from healthlib.tasks.measure.sharing import Grant, share_out
from healthlib.tasks.measure.table_run import Measured, begin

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
        failures = [*filter(None, [self.state.error]), *self.state.failures.values()]
        return list(dict.fromkeys([*failures, *columns, *self.reading_errors]))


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
    monitor, down = replace(monitor, fixed_time=monitor.now()), Down()  # what is priced is what is measured
    tables = settle_shapes(monitor, tables, allowance, down)
    follow_renames(monitor, tables, allowance)
    rewind(monitor, tables)
    results: dict[str, Profiled] = {}
    unsaved: list[Record] = []
    saved_at = time.monotonic()
    # The engine in this process uses every core and its own memory limit, so local tables take turns.
    with ThreadPoolExecutor(monitor.config.settings.concurrency) as remote, ThreadPoolExecutor(1) as local:
        try:
            grants = share_out(monitor, tables, first, last, allowance, down, remote)
            for jobs in batches(monitor, tables, first, last):
                pools = [local if job.table.engine.local else remote for job in jobs]
                running = (
                    pool.submit(_run, job, allowance, down, grants.get(job.table.name), progress)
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
    grant: Grant | None,
    progress: Progress | None,
) -> tuple[Profiled, list[Record]]:
    table = job.table
    job = replace(job, state=replace(job.state, role=table.role, profiled_at=job.now, error=None, failures={}))
    found, error = Measured(job.state), None
    readings: list[Reading] = []
    failures: dict[str, str] = {}
    source, held = None, grant.bytes if grant else 0
    try:
        if table.source in down:  # waiting for it again, table after table, could take hours
            raise down[table.source]
        with connect(table, budget) as source:
            source.now, source.granted, held = job.now, held, 0
            try:
                if grant and grant.refusal:
                    source.remembered = grant.remembered
                    raise grant.refusal
                if table.profile:
                    run, report = begin(job, source), progress and partial(progress, table.name)
                    found = run.run(report, grant.days, grant.reach) if grant else run.run(report)
            except (SourceDownError, HistoryError):
                raise
            except HealthlibError as failure:  # freshness still has its say on a table that is gone
                error = str(failure)
            except Exception as failure:
                error = crash_message(failure)
            doubtful = found.changed | (set() if source.metered else remeasuring.bad_days(job))
            trusted = [each for each in job.readings if each.check.startswith(FRESHNESS) or each.day not in doubtful]
            readings, failures = take_readings(source, trusted, job.asked, job.now, [*job.earlier, *found.profiles])
    except HistoryError:
        raise
    except HealthlibError as failure:
        if isinstance(failure, SourceDownError) and table.source:
            down[table.source] = failure
        error = str(failure)
    except Exception as failure:
        error = crash_message(failure)
    state = replace(found.state, error=error or found.state.error, failures=found.state.failures | failures)
    profiles = found.profiles
    budget.refund(held)
    billed, others = (source.bytes_billed if source else 0) + (grant.billed if grant else 0), found.others
    if error and billed and source and source.remembered and not others:  # what was paid for is not paid for again
        others = [replace(job.last_inventory, remembered=dict(source.remembered))]
    result = Profiled(
        table.name,
        state,
        DayRange(profiles[0].day, profiles[-1].day, table.step) if profiles else None,
        len(profiles),
        sum(each.row_count for each in profiles),
        {column.name: column.error for each in profiles for column in each.columns if column.error},
        tuple(reading.error for reading in readings if reading.error),
        billed,
    )
    spend = [Spend(table.name, local_day(job.now, table.zone), job.now, billed)] if billed else []
    return result, [state, *profiles, *others, *readings, *spend]
