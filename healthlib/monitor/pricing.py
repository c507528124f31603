"""Hold the price of a whole run against its byte cap, before any of it is paid for."""

from collections.abc import Sequence
from dataclasses import dataclass

from healthlib import phrases
from healthlib.days import DayRange
from healthlib.errors import LimitError
from healthlib.profiling.profiler import Profiler
from healthlib.sources.base import Budget, Source


@dataclass(frozen=True)
class Price:
    table: str
    bytes: int
    is_backfill: bool


def least_bytes(source: Source, ranges: Sequence[DayRange]) -> int:
    """By dry runs alone. What follows a survey of the partitions has no price until that has run."""
    source.planning = True
    profiler = Profiler(source)
    statements = source.preparations() or [query.sql for days in ranges for query in profiler.queries(days)]
    return sum(source.estimate(sql) or 0 for sql in statements)


def refusals(prices: Sequence[Price], budget: Budget) -> dict[str, LimitError]:
    """The tables not to measure. Taking as many as fit would let a schedule pay for any backfill, a cap at a time.

    Backfills are refused first, so that new tables do not stop the watch on the others.
    """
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
