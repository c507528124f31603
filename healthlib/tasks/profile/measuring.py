"""Profile tables into the history. One table's failure never stops another."""

import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date

from healthlib.config import Table
from healthlib.errors import HealthlibError, HistoryError, SourceDownError, contained, crash_message
from healthlib.model.days import DayRange
from healthlib.model.profiles import Reading
from healthlib.model.records import Record
from healthlib.model.tables import Remembered, Spend, TableState
from healthlib.profiling.custom.errors import errors_of
from healthlib.profiling.freshness import FRESHNESS
from healthlib.progress import Progress, counted
from healthlib.sources import connect
from healthlib.sources.base import Source
from healthlib.sources.budget import Budget
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure.readings import say_the_same, superseded, take_readings
from healthlib.tasks.profile import habits, table_run
from healthlib.tasks.profile.clock import rewind
from healthlib.tasks.profile.custom import with_custom
from healthlib.tasks.profile.identity import follow_renames
from healthlib.tasks.profile.jobs import Down, Job, batches
from healthlib.tasks.profile.shaping import settle_shapes
from healthlib.tasks.profile.sharing import Grant, share_out
from healthlib.tasks.profile.table_run import Update
from healthlib.tasks.profile.unchanged import is_unchanged, seen_again

# Results are saved this often: a crash loses little, and BigQuery's daily quota of loads is not used up.
SAVE_EVERY_SECONDS = 60
MOST_UNSAVED = 30_000  # and sooner with this many days times columns, as writing them takes memory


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
    is_unchanged: bool = False  # since an earlier run of the day, so it was not read
    custom_errors: tuple[str, ...] = ()  # of the days that were read
    unmeasured_tests: tuple[str, ...] = ()  # the newest day's errors of dbt's tests, which are no error of the run
    filled_in: int = 0  # other days, which were measured for a new metric or rule alone

    @property
    def errors(self) -> list[str]:
        columns = [f"{name} could not be measured: {error}" for name, error in self.column_errors.items()]
        failures = [*filter(None, [self.state.error]), *self.state.failures.values()]
        return list(dict.fromkeys([*failures, *columns, *self.custom_errors, *self.reading_errors]))


def profile(
    monitor: Monitor,
    names: Sequence[str] | None = None,
    first: date | None = None,
    last: date | None = None,
    progress: Progress | None = None,
    budget: Budget | None = None,
    is_attended: bool = False,
) -> list[Profiled]:
    """Measure the days from `first` to `last`; by default the missing and the recent ones.

    If it `is_attended`, a person is shown the result, and a new table that is behind is waited for.
    """
    tables, allowance = monitor.config.select(names), budget or monitor.budget()
    # What is written is the difference from what was read.
    with monitor.history.exclusive(), allowance.sharing():
        monitor, down = replace(monitor, fixed_time=monitor.now()), Down()  # what is priced is what is measured
        tables = settle_shapes(monitor, tables, allowance, down, progress)
        follow_renames(monitor, tables, allowance)
        rewind(monitor, tables)
        results: dict[str, Profiled] = {}
        put, delete, saved_at = list[Record](), list[Record](), time.monotonic()
        unsaved = 0
        of_queries = progress if len(tables) == 1 else None
        runs = _runs(monitor, tables, first, last, allowance, down, of_queries, is_attended)
        with closing(runs):
            for result, update in counted(runs, len(tables), "Measuring", progress):
                results[result.table] = result
                put += [update.state, *update.profiles, *update.put]
                delete += update.delete
                unsaved += sum(len(profile.columns) for profile in update.profiles)
                if time.monotonic() - saved_at > SAVE_EVERY_SECONDS or unsaved > MOST_UNSAVED:
                    monitor.history.write(put, delete)
                    put, delete, saved_at, unsaved = [], [], time.monotonic(), 0
        monitor.history.write(put, delete)
    return [results[table.name] for table in tables]


def _runs(
    monitor: Monitor,
    tables: list[Table],
    first: date | None,
    last: date | None,
    budget: Budget,
    down: Down,
    progress: Progress | None,
    is_attended: bool,
) -> Generator[tuple[Profiled, Update], None, None]:
    # The engine in this process uses every core and its own memory limit, so local tables take turns.
    with ThreadPoolExecutor(monitor.config.settings.concurrency) as remote, ThreadPoolExecutor(1) as local:
        try:
            grants = share_out(monitor, tables, first, last, budget, down, remote)
            for batch in batches(monitor, tables, first, last):
                jobs = [replace(job, is_attended=is_attended) for job in batch]
                pools = [local if job.table.engine.local else remote for job in jobs]
                running = (
                    pool.submit(_Attempt(job, grants.get(job.table.name), progress).run, budget, down)
                    for pool, job in zip(pools, jobs, strict=True)
                )
                yield from (future.result() for future in as_completed(running))
        finally:
            for pool in (remote, local):
                pool.shutdown(wait=False, cancel_futures=True)


class _Attempt:
    """One table's run. Whatever fails, what was done before it is kept."""

    def __init__(self, job: Job, grant: Grant | None, progress: Progress | None) -> None:
        state = replace(job.state, role=job.table.role, profiled_at=job.now, error=None, failures={})
        self.job, self.grant = replace(job, state=state), grant
        self.progress = progress
        self.update = Update(replace(state, unchanged_while=None))
        self.readings: list[Reading] = []
        self.failures: dict[str, str] = {}
        self.error: str | None = None
        self.is_unchanged = False

    def run(self, budget: Budget, down: Down) -> tuple[Profiled, Update]:
        job, table, source = self.job, self.job.table, None
        try:
            if table.source in down:  # waiting for it again, table after table, could take hours
                raise down[table.source]
            with connect(table, budget, job.now, job.remembered.contents) as source:
                self._measure(source)
                self._take_readings(source)
        except HistoryError:
            raise
        except Exception as failure:
            if isinstance(failure, SourceDownError) and table.source:
                down[table.source] = failure
            self.error = _message(failure)
        budget.release(table.name)
        return self._result(source)

    def _measure(self, source: Source) -> None:
        job, grant = self.job, self.grant
        try:
            if grant and grant.refusal:
                source.remembered = grant.remembered
                raise grant.refusal
            if not job.table.profile:
                return
            self.is_unchanged = is_unchanged(job, source)
            if self.is_unchanged:
                if source.metered:  # the versions of its days, which the source remembers, spare its readings a bill
                    table_run.look(job, source)
                days, again = {profile.day: profile for profile in job.earlier}, seen_again(job)
                state, replaced = (
                    replace(job.state, revision=job.state.revision + bool(again)),
                    [days[x.day] for x in again],
                )
                with contained(self.failures, "auto"):
                    state = habits.learn_timing(job, state, days | {profile.day: profile for profile in again}, None)
                self.update = Update(state, put=[*again], delete=[*replaced])
            else:
                look = table_run.look(job, source)
                self.update = table_run.run(look, self.progress, *((grant.days, grant.reach) if grant else ()))
                self.update = with_custom(look.job, look.profiler, self.update)
        except (SourceDownError, HistoryError):
            raise
        except Exception as failure:  # freshness still has its say on a table that is gone
            self.error = _message(failure)

    def _take_readings(self, source: Source) -> None:
        job = self.job
        doubtful = self.update.changed.union(() if source.metered else job.suspect_days)
        trusted = [old for old in job.readings if old.check.startswith(FRESHNESS) or old.day not in doubtful]
        profiles = [*job.earlier, *self.update.profiles]
        self.readings, failures = take_readings(source, trusted, job.asked, job.now, profiles)
        self.failures |= failures

    def _result(self, source: Source | None) -> tuple[Profiled, Update]:
        job, table, update, profiles = self.job, self.job.table, self.update, self.update.profiles
        state = replace(
            update.state, error=self.error or update.state.error, failures=update.state.failures | self.failures
        )
        if not say_the_same(job.readings, self.readings):
            state = replace(state, revision=state.revision + 1)
        put: list[Record] = [*update.put, *self.readings]
        # Also after a failure, as it may have been paid for.
        if source and source.remembered != job.remembered.contents:
            put.append(Remembered(table.name, dict(source.remembered)))
        if billed := (source.bytes_billed if source else 0) + (self.grant.billed if self.grant else 0):
            put.append(Spend(table.name, job.today, job.now, billed))
        result = Profiled(
            table.name,
            state,
            DayRange(profiles[0].day, profiles[-1].day, table.step) if profiles else None,
            len(profiles),
            sum(profile.row_count for profile in profiles),
            {column.name: column.error for profile in profiles for column in profile.columns if column.error},
            tuple(reading.error for reading in self.readings if reading.error),
            billed,
            self.is_unchanged,
            tuple(dict.fromkeys(error for profile in profiles for error in errors_of(table, profile))),
            tuple(errors_of(table, profiles[-1], left_to_dbt=True)) if profiles else (),
            update.filled_in,
        )
        delete = [*update.delete, *superseded(table, job.readings, self.readings)]
        return result, replace(update, state=state, put=put, delete=delete)


def _message(failure: Exception) -> str:
    return str(failure) if isinstance(failure, HealthlibError) else crash_message(failure)
