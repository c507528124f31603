"""What a month of runs will cost on a warehouse that is billed for its time. Nothing here wakes it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

from healthlib import phrases
from healthlib.config import Table
from healthlib.config.resolved import RECENT_DAYS
from healthlib.errors import HealthlibError
from healthlib.model.days import DayRange
from healthlib.sources import connect
from healthlib.sources.base import Uptime
from healthlib.sources.budget import Budget
from healthlib.tasks.context import Monitor

MONTH_DAYS = 30
DOLLARS_PER_CREDIT = 3
LEAST_SECONDS = 60  # that a start is billed
SECONDS_PER_TABLE, CELLS_PER_SECOND = 5, 10_000_000  # assumed, the second for each credit an hour
WAKES = 2  # a day, of an hourly job: when the day is over, and after the load


@dataclass(frozen=True)
class Credits:
    """Of a month, on one source."""

    source: str
    uptime: Uptime
    daily: float  # with a job that runs once a day
    hourly: float
    always_read: tuple[str, ...]  # the tables of which metadata cannot tell that they are unchanged

    def __str__(self) -> str:
        def cost(credits: float) -> str:
            return f"{credits:,.1f} credits (${credits * DOLLARS_PER_CREDIT:,.0f})"

        size, idle = self.uptime.size, self.uptime.idle
        stops = f"stops after {idle:,} idle seconds" if idle else "never stops, whose idle time is not counted"
        warehouse = f"a warehouse of size {size}" if size else "the default warehouse, as the role is not shown its own"
        text = (
            f"A month on {self.source} will use about {cost(self.daily)} with a daily job, or {cost(self.hourly)} with "
            f"an hourly one. That is for one load a day, at ${DOLLARS_PER_CREDIT} a credit, on {warehouse}, which "
            f"{stops} and does nothing else. A table is taken to need {SECONDS_PER_TABLE} seconds, or more if large."
        )
        if not self.always_read:
            return text
        return f"{text} Every run reads {phrases.first_few(self.always_read, 5)}, as metadata shows no changes there."


def month(monitor: Monitor, tables: Sequence[Table]) -> list[Credits]:
    by_source: dict[str, list[Table]] = {}
    for table in (table for table in tables if table.engine.bills_time):
        by_source.setdefault(table.source or "", []).append(table)
    budget = monitor.budget()
    return [found for name, own in by_source.items() if (found := _of_source(monitor, name, own, budget))]


def _of_source(monitor: Monitor, name: str, tables: Sequence[Table], budget: Budget) -> Credits | None:
    uptime, seconds, always_read = None, dict[str, float](), []
    for table in tables:
        with suppress(HealthlibError), connect(table, budget, monitor.now()) as source:
            if uptime := uptime or source.uptime():
                seconds[table.name] = SECONDS_PER_TABLE + _cells(monitor, table) / CELLS_PER_SECOND / uptime.credits
                always_read += [table.name] * (table.profile and not source.table_version())
    if not uptime:
        return None

    def hours(work: float) -> float:
        return max(LEAST_SECONDS, work + (uptime.idle or 0)) / 3600

    whole, between = hours(sum(seconds.values())), hours(sum(seconds[each] for each in always_read))
    hourly = min(24, WAKES * whole + (24 - WAKES) * between * bool(always_read))
    return Credits(
        name, uptime, whole * uptime.credits * MONTH_DAYS, hourly * uptime.credits * MONTH_DAYS, tuple(always_read)
    )


def _cells(monitor: Monitor, table: Table) -> float:
    """That a run measures, going by the last week in the history."""
    days = monitor.history.profiles(table, DayRange.ending(table.last_whole_day(monitor.now()), 7, table.step))
    cells = [day.row_count * len(day.columns) for day in days if day.row_count]
    return median(cells) * (RECENT_DAYS if table.time_column else 1) if cells else 0
