"""What a run would cost, and its price compared with the byte cap before any of it is paid for."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import date

from healthlib import phrases
from healthlib.config import Table
from healthlib.errors import LimitError, SourceDownError
from healthlib.model.days import DayRange
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.base import Budget
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import schedule
from healthlib.tasks.measure.jobs import Down, Job, batches


@dataclass(frozen=True)
class _Price:
    table: str
    bytes: int
    is_backfill: bool


@dataclass(frozen=True)
class Planned:
    """A query that a run would send."""

    table: str
    days: DayRange
    sql: str
    bytes: int | None  # None where the source does not bill by the byte


def plan(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> Iterator[Planned]:
    """The queries that `profile` would send, and their cost. Nothing is measured or stored."""
    tables = [table for table in monitor.config.select(names) if table.profile]
    for jobs in batches(monitor, tables, first, last):
        for job in (each for each in jobs if not each.is_paid_for):
            with connect(job.table, monitor.budget()) as source:
                source.planning = True
                profiler, ranges = Profiler(source), schedule.as_ranges(job.wanted, job.table.step)
                for sql in source.preparations():
                    yield Planned(job.table.name, replace(ranges[0], last=ranges[-1].last), sql, source.estimate(sql))
                for days in ranges:
                    for query in profiler.queries(days):
                        yield Planned(job.table.name, days, query.sql, source.estimate(query.sql))


def refusals(
    monitor: Monitor,
    tables: Sequence[Table],
    first: date | None,
    last: date | None,
    budget: Budget,
    down: Down,
    pool: Executor,
) -> dict[str, LimitError]:
    """The tables not to measure. Taking as many as fit would let a schedule pay for any backfill, a cap at a time.

    Backfills are refused first, so that new tables do not stop the watch on the others.
    """
    paid = [table for table in tables if table.profile and table.engine.metered]
    if len(paid) < 2:  # one table is priced whole when its turn comes
        return {}
    jobs = batches(monitor, paid, first, last)
    prices = [price for batch in jobs for price in pool.map(lambda job: _price(job, budget, down), batch)]
    fitting = [price for price in prices if price.bytes <= budget.left]  # any other is refused when its turn comes
    total = sum(price.bytes for price in fitting)
    if total <= budget.left:
        return {}
    routine = sum(price.bytes for price in fitting if not price.is_backfill)
    error = LimitError(
        f"The run's tables would read {phrases.size(total)} in all, and it has {phrases.size(budget.left)} to spend, "
        "so this one was not measured. Raise max_bytes in the config, or take a few at a time with --table."
    )
    return {price.table: error for price in fitting if price.is_backfill or routine > budget.left}


def _price(job: Job, budget: Budget, down: Down) -> _Price:
    table, least = job.table, 0
    try:
        if table.source not in down and not job.is_paid_for:
            with connect(table, budget) as source:
                source.planning = True
                profiler, ranges = Profiler(source), schedule.as_ranges(job.wanted, job.table.step)
                # What follows a survey of the partitions has no price until that has run.
                statements = source.preparations() or [query.sql for days in ranges for query in profiler.queries(days)]
                least = sum(source.estimate(sql) or 0 for sql in statements)
    except SourceDownError as error:
        down[table.source] = error
    except Exception:  # measuring it meets the same fault, and reports it
        least = 0
    usual = job.stored if job.state.scope in ("", table.scope) else set()
    is_routine = not job.asked and job.wanted <= usual | set(schedule.recent_days(table, job.now, job.state))
    return _Price(table.name, least, is_backfill=not is_routine)
