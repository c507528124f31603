"""What it costs to read some days of a table that is paid for by the byte, and which days are worth it."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from datetime import date

from healthlib.config.resolved import RECENT_DAYS
from healthlib.errors import QueryError
from healthlib.model.days import DayRange, runs
from healthlib.profiling.keys import key_searches
from healthlib.profiling.profiler import Profiler
from healthlib.sources.base import Source
from healthlib.tasks.measure import schedule

KEY_DAYS = 14  # of a backfill, the latest ones have their keys sought in earlier days
KEY_SHARE = 0.2  # of what the days themselves cost. Past that, their keys are sought on the day before alone
SMALL = 50 * 2**20  # bytes, which are not worth saving
LEEWAY = 1.05


def price(source: Source, statements: Iterable[str]) -> int:
    total = 0
    for sql in statements:
        with suppress(QueryError):  # one column may be at fault. The queries that single it out are capped one by one
            total += source.estimate(sql) or 0
    return total


class Quote:
    def __init__(self, profiler: Profiler, wanted: Collection[date]) -> None:
        self.profiler, self.source, self.step, self.wanted = profiler, profiler.source, profiler.table.step, wanted

    def of(self, days: Collection[date]) -> int:
        return self._of_ranges(self.ranges(days)) + price(self.source, self.key_statements(days))

    def ranges(self, days: Collection[date]) -> list[DayRange]:
        """Where days cannot be read apart, each statement pays for all of them."""
        if not self.source.metered:
            return schedule.as_ranges(days, self.step)
        if len(found := runs(days, self.step)) < 2:
            return found
        return min(found, [DayRange(found[0].first, found[-1].last, self.step)], key=self._of_ranges)

    def statements(self, days: DayRange) -> list[str]:
        return [query.sql for query in self.profiler.queries(days)]

    def key_days(self, days: Collection[date]) -> tuple[set[date], set[date]]:
        """Once `days` are read: the days whose keys are sought again, and all days that the search reads."""
        latest = sorted(day for day in days if day in self.wanted)[-KEY_DAYS:]
        for reach in range(RECENT_DAYS - 1, 0, -1):
            steps = range(reach + 1)
            told = {day + self.step * count for day in latest for count in steps}.intersection(self.wanted)
            searched = {day - self.step * count for day in told for count in steps}
            cost = price(self.source, self._seeking(searched))
            if cost <= SMALL or cost <= KEY_SHARE * self._of_ranges(self.ranges(days)):
                break
        return told, searched

    def key_statements(self, days: Collection[date]) -> list[str]:
        return self._seeking(self.key_days(days)[1])

    def worth_reading(self, needed: Collection[date], older: Sequence[date], allowance: int) -> int:
        """How many of the `older` days, the newest first, can be read with the others for this much, or for free."""
        most = max(allowance, LEEWAY * self.of(needed))
        if self.of([*needed, *older]) <= most:
            return len(older)
        return bisect_left(range(1, len(older)), True, key=lambda count: self.of([*needed, *older[:count]]) > most)

    def _of_ranges(self, ranges: Iterable[DayRange]) -> int:
        return price(self.source, (sql for days in ranges for sql in self.statements(days)))

    def _seeking(self, days: Collection[date]) -> list[str]:
        return [search.sql for search in key_searches(self.source, self.profiler.relation, days)]
