"""What the next run would send and cost, and what a month of runs will. Nothing here is billed."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from statistics import mean

from healthlib import phrases
from healthlib.config import Table
from healthlib.config.resolved import RECENT_DAYS
from healthlib.errors import HealthlibError, LimitError, QueryError
from healthlib.model.days import DayRange
from healthlib.profiling.freshness import asks_freshness
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.base import Source
from healthlib.sources.budget import Budget
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import custom, quoting, schedule
from healthlib.tasks.measure.freshness import read_freshness
from healthlib.tasks.measure.queries import read_query
from healthlib.tasks.measure.references import read_references
from healthlib.tasks.profile import uptime
from healthlib.tasks.profile.jobs import Job, batches
from healthlib.tasks.profile.sharing import Grant, planned_readings, share_out
from healthlib.tasks.profile.table_run import look
from healthlib.tasks.profile.uptime import MONTH_DAYS, Credits

DOLLARS_PER_TIB = 6.25  # on demand, in the US


@dataclass(frozen=True)
class Planned:
    """A query that a run would send."""

    table: str
    days: DayRange
    sql: str
    bytes: int | None  # None where the source does not bill by the byte


@dataclass(frozen=True)
class Month:
    """The bytes that a month of runs will be billed, where each table is loaded once a day."""

    daily: int  # by a job that runs once a day
    hourly: int
    unpriced: tuple[str, ...] = ()  # the tables that a dry run cannot price
    clustered: tuple[str, ...] = ()
    credits: tuple[Credits, ...] = ()  # of the sources that bill time instead

    def __str__(self) -> str:
        has_bytes = self.daily or self.unpriced or not self.credits
        return " ".join([*([self._of_bytes()] if has_bytes else []), *map(str, self.credits)])

    def _of_bytes(self) -> str:
        def cost(count: int) -> str:
            dollars = count / 2**40 * DOLLARS_PER_TIB
            return f"{phrases.size(count)} ({f'${dollars:,.2f}' if dollars >= 0.01 else 'under $0.01'})"

        jobs = f" with a daily job, or {cost(self.hourly)} with an hourly one"
        text = f"A month will be billed about {cost(self.daily)}"
        text += jobs if self.hourly > quoting.LEEWAY * self.daily else ", whether the job runs daily or hourly"
        text += f". That is for one load a day, at ${DOLLARS_PER_TIB} a TiB."
        if self.clustered:
            text += (
                f" A clustered table ({phrases.first_few(self.clustered, 3)}) may be billed a few times as much, as a "
                "statement names it once for its totals, and again for its segments and metrics."
            )
        if not self.unpriced:
            return text
        unknown = f"A dry run cannot price {phrases.shorten(', '.join(self.unpriced), 200)}; max_bytes still holds."
        return f"{text} {unknown}" if self.daily else unknown


def plan(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> Iterator[Planned]:
    """The queries that `profile` would send, and their cost. Nothing is measured or stored.

    Where only a billed query could tell that a day has not changed, it is taken to have.
    """
    tables, budget = monitor.config.select(names), monitor.budget()
    with ThreadPoolExecutor(monitor.config.settings.concurrency) as pool:
        grants = share_out(monitor, tables, first, last, budget, {}, pool, dry_run=True)
    for name in grants:
        budget.release(name)
    for jobs in batches(monitor, tables, first, last):
        for job in (each for each in jobs if each.table.profile or each.table.name in grants):
            with connect(job.table, budget, job.now, job.remembered.contents) as source, source.dry_run():
                for days, sql in _statements(job, source, grants.get(job.table.name)):
                    yield Planned(job.table.name, days, sql, source.estimate(sql))


def _statements(job: Job, source: Source, grant: Grant | None) -> Iterator[tuple[DayRange, str]]:
    span = DayRange(min(job.wanted), max(job.wanted), job.table.step)
    if not grant:
        quote = quoting.Quote(Profiler(source, job.earlier), job.wanted)
        yield from ((days, sql) for days in quote.ranges(job.wanted) for sql in quote.statements(days))
        yield from _filling_in(job, quote.profiler, job.wanted)
        return
    if grant.refusal and not isinstance(grant.refusal, LimitError):
        raise grant.refusal
    if job.table.profile:
        with source.dry_run() as looks:
            run = look(job, source)
        # What was refused is listed too, as its price is what the reader is after.
        chosen = [day for day in run.plan.to_read if (job.asked or day >= run.job.due) or day in grant.days]
        if chosen:
            looks += source.preparations()
        yield from ((span, sql) for sql in dict.fromkeys(looks))
        yield from ((days, sql) for days in run.quote.ranges(chosen) for sql in run.quote.statements(days))
        yield from ((span, sql) for sql in run.quote.key_statements(chosen))
        yield from _filling_in(run.job, run.profiler, chosen)
    yield from ((span, sql) for sql in planned_readings(job, source))


def _filling_in(job: Job, profiler: Profiler, read: Collection[date]) -> Iterator[tuple[DayRange, str]]:
    if not job.asked and (keys := custom.unfilled(job.table, job.state)):
        stored = job.history.profiles(job.table, schedule.usual_window(job.table, job.now))
        others = (profile for profile in stored if profile.day not in read)
        yield from custom.statements(profiler, custom.lacking(job.table, others, keys), keys)


def month(monitor: Monitor, names: Sequence[str] | None = None) -> Month | None:
    """From dry runs of recent days. None if no table is paid for."""
    credits = tuple(uptime.month(monitor, monitor.config.select(names)))
    if not (tables := [table for table in monitor.config.select(names) if table.engine.metered]):
        return Month(0, 0, credits=credits) if credits else None
    now, budget = monitor.now(), monitor.budget()
    with ThreadPoolExecutor(monitor.config.settings.concurrency) as pool:
        found = list(pool.map(lambda table: _month_of(table, budget, now), tables))
    unpriced = tuple(table.name for table, each in zip(tables, found, strict=True) if each is None)
    priced = list(filter(None, found))
    clustered = tuple(name for each in priced for name in each.clustered)
    return Month(sum(each.daily for each in priced), sum(each.hourly for each in priced), unpriced, clustered, credits)


def _month_of(table: Table, budget: Budget, now: datetime) -> Month | None:
    day = table.last_due_day(now) - table.step * bool(table.time_column)  # the newest may not be loaded yet
    days = DayRange(day, day, table.step)
    try:
        with connect(table, budget, now) as source, source.dry_run():
            if (table.profile or table.freshness_by == "column") and not source.describe().is_priced:
                return None
            is_clustered = table.profile and source.describe().is_clustered
            each_load, each_run = _profiling(source, days, now) if table.profile else (0, 0)
            with source.dry_run() as references:
                read_references(source, (), days, now)
            each_load += quoting.price(source, references)
            with source.dry_run() as readings:
                if asks_freshness(table, table.last_due_day(now)):
                    read_freshness(source, now)
                for check in (check for check in table.checks if check.sql):
                    read_query(source, check, (), days, now)
            for sql in readings:
                if source.version(sql):
                    each_load += quoting.price(source, [sql])
                else:
                    each_run += quoting.price(source, [sql])
    except HealthlibError:
        return None
    loads = 0 if table.until else MONTH_DAYS / len(days.whole_days)
    daily = round(each_load * loads) + each_run * MONTH_DAYS
    return Month(daily, daily + 23 * each_run * MONTH_DAYS, clustered=(table.name,) * is_clustered)


def _profiling(source: Source, days: DayRange, now: datetime) -> tuple[int, int]:
    """What each load costs, and what each run does whether there was one or not."""
    profiler, table = Profiler(source), source.table
    relation = profiler.relation
    with source.dry_run() as looks, suppress(QueryError):
        if relation.time:
            source.day_versions(relation, now, None)
    counting = quoting.price(source, looks)
    # Without partitions that tell which day has changed, the recent ones are read together.
    count = RECENT_DAYS if relation.time and not relation.partition else 1
    samples = [
        DayRange.ending(days.last - table.step * back, count, table.step)
        for back in (0, 2, 4)[: 1 + 2 * bool(relation.time)]
    ]
    prices = [quoting.Quote(profiler, set(each)).of(list(each)) for each in samples]
    reading = mean([each for each in prices if each > quoting.SMALL] or prices)  # a young table has not had them all
    each_load = round(reading) + quoting.price(source, source.preparations(days.whole_days))
    return (each_load + counting, 0) if source.version(f"SELECT 1 FROM {relation.sql}") else (each_load, counting)
