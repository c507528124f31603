"""Measure the days of one table: run the planned queries, single out bad columns, and assemble the profiles."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, datetime

from healthlib.catalogue import METRICS, Unit
from healthlib.days import DayRange
from healthlib.errors import QueryError
from healthlib.model import MAX_VALUES, ColumnProfile, DayProfile
from healthlib.profiling import privacy
from healthlib.profiling.day_sql import rows_of
from healthlib.profiling.plan import column_batches, day_batches
from healthlib.profiling.query import Measured, Query
from healthlib.profiling.targets import (
    COUNT,
    Role,
    Target,
    Values,
    column_targets,
    key_target,
    narrow,
    row_target,
    unknown_names,
)
from healthlib.sources.base import Layout, Order, Relation, Source

Progress = Callable[[int, int], None]  # queries done, and planned


@dataclass(frozen=True)
class Measurement:
    profiles: list[DayProfile]
    undated_rows: int


class Profiler:
    def __init__(self, source: Source) -> None:
        self.source, self.table, self.dialect = source, source.table, source.dialect
        described = source.describe()
        self.unknown_names = unknown_names(described, self.table)
        self.relation = narrow(described, self.table, self.dialect)

    def queries(self, days: DayRange) -> list[Query]:
        """What would run, were the layout unknown. Planning them reads no rows."""
        columns = column_targets(self.relation, self.table, self.dialect)
        key = key_target(self.relation, self.table, columns, self.dialect)
        targets = [*columns, *([key] if key and key.role is Role.KEY else []), row_target(self.relation, self.dialect)]
        return self._plan(self.relation, [days], targets, None, undated=True)

    def measure(
        self, days: DayRange, now: datetime, earlier: Sequence[DayProfile] = (), progress: Progress | None = None
    ) -> Measurement:
        """`earlier` holds recently stored days, which tell what is a category."""
        condition = rows_of(self.relation, days, self.table.zone, self.dialect, undated=True)
        relation, layout = self.source.layout(self.relation, condition)
        columns = column_targets(relation, self.table, self.dialect)
        key = key_target(relation, self.table, columns, self.dialect)
        found = _Tally(earlier)
        targets = [*columns, *([key] if key and key.role is Role.KEY else [])]
        self._run_plan(relation, days, layout, targets, found, progress or (lambda done, total: None))
        built = {target: [found.column(target, day) for day in days] for target in columns}
        for target, profiles in built.items():
            if target.values is Values.IF_FEW:
                built[target] = privacy.screened(profiles, found.earlier[target.column.name])
        table = self.table
        profiles_by_day = [
            DayProfile(
                table.name,
                day,
                table.definition,
                table.scope,
                now,
                found.rows.get(day, 0),
                found.table_metrics(day, key),
                tuple(profiles[position] for profiles in built.values()),
            )
            for position, day in enumerate(days)
        ]
        return Measurement(profiles_by_day, layout.undated or found.rows.get(None, 0))

    def _run_plan(
        self,
        relation: Relation,
        days: DayRange,
        layout: Layout,
        targets: list[Target],
        found: "_Tally",
        progress: Progress,
    ) -> None:
        if layout.rows == 0:
            return
        whole_row = row_target(relation, self.dialect)
        batches = day_batches(days, layout, self.dialect)[::-1]
        rows = math.ceil(layout.rows / len(batches)) if layout.rows else None
        # Hashing whole rows is dear, and needless on a day when some column is unique. A small table, or one
        # that is paid for by the scan, hashes them along with the rest.
        hash_later = self.dialect.columnar and (layout.rows or 0) > self.dialect.rows_per_query / 4
        if not hash_later:
            targets = [*targets, whole_row]
        queries = self._plan(relation, batches, targets, rows, undated=layout.undated is None)
        side_by_side = self.dialect.columnar and layout.order is Order.BY_DAY
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4) if side_by_side else 1) as pool:
            try:
                for done, _ in enumerate(pool.map(lambda query: self._run(query, found), queries), 1):
                    progress(done, len(queries))
                if hash_later:
                    doubtful = [batch for batch in batches if not all(map(found.has_unique_column, batch))]
                    queries = self._plan(relation, doubtful, [whole_row], rows, undated=False)
                    list(pool.map(lambda query: self._run(query, found), queries))
            finally:
                pool.shutdown(cancel_futures=True)

    def _plan(
        self, relation: Relation, batches: list[DayRange], targets: list[Target], rows: int | None, undated: bool
    ) -> list[Query]:
        return [
            Query(relation, self.dialect, self.table.zone, days, some, undated and days is batches[0])
            for days in batches
            for some in column_batches(targets, rows, self.dialect)
        ]

    def _run(self, query: Query, found: "_Tally") -> None:
        query = replace(query, targets=tuple(map(found.without_needless_values, query.targets)))
        try:
            found.add(self._fetch(query))
        except QueryError as error:
            # If the rows cannot even be counted, the table is at fault, and that error goes up.
            found.add(self._fetch(replace(query, targets=(COUNT,))))
            self._single_out(query, error, found)

    def _single_out(self, query: Query, error: QueryError, found: "_Tally") -> None:
        if len(query.targets) == 1:
            found.errors.update({(_identity(query.targets[0]), day): str(error) for day in query.days})
            return
        middle = len(query.targets) // 2
        for half in (query.targets[:middle], query.targets[middle:]):
            part = replace(query, targets=half)
            try:
                found.add(self._fetch(part))
            except QueryError as again:
                self._single_out(part, again, found)

    def _fetch(self, query: Query) -> Iterator[Measured]:
        return map(query.read, self.source.run(query.sql))


def _identity(target: Target) -> tuple[Role, str]:
    return target.role, target.column.name


class _Tally:
    """The results of a table's queries as they come in."""

    def __init__(self, earlier: Sequence[DayProfile]) -> None:
        self.rows: dict[date | None, int] = {}
        self.results: dict[tuple[tuple[Role, str], date | None], Measured] = {}
        self.errors: dict[tuple[tuple[Role, str], date], str] = {}
        self.earlier: dict[str, list[ColumnProfile]] = defaultdict(list)
        self._unique_days: set[date | None] = set()
        self._cardinalities: dict[str, list[float]] = defaultdict(list)
        for column in (column for profile in earlier for column in profile.columns):
            self.earlier[column.name].append(column)
            self._note_cardinality(column.name, column.metrics)

    def add(self, results: Iterator[Measured]) -> None:
        for result in results:
            self.rows[result.day] = result.rows
            self.results[_identity(result.target), result.day] = result
            self._note_cardinality(result.target.column.name, result.metrics)
            if not result.target.approximate and result.metrics.get("cardinality") == result.rows:
                self._unique_days.add(result.day)

    def without_needless_values(self, target: Target) -> Target:
        """Ranking a column's values is dear, so it stops once the column is plainly no category."""
        seen = self._cardinalities[target.column.name]
        if target.values is Values.IF_FEW and len(seen) >= 2 and min(seen) > 10 * MAX_VALUES:
            return replace(target, values=Values.NEVER)
        return target

    def has_unique_column(self, day: date) -> bool:
        return day in self._unique_days or day not in self.rows

    def column(self, target: Target, day: date) -> ColumnProfile:
        name, type_, kind = target.column.name, target.column.type, target.column.kind
        if result := self.results.get((_identity(target), day)):
            metrics = {metric: figure for metric, figure in result.metrics.items() if math.isfinite(figure)}
            return ColumnProfile(name, type_, kind, metrics, result.min, result.max, result.values)
        if error := self.errors.get((_identity(target), day)):
            return ColumnProfile(name, type_, kind, error=error)
        counts = [m.name for m in METRICS.values() if m.sql and m.unit is Unit.COUNT and kind in m.kinds]
        return ColumnProfile(name, type_, kind, dict.fromkeys(counts, 0))

    def table_metrics(self, day: date, key: Target | None) -> dict[str, int | float]:
        metrics: dict[str, int | float] = {}
        if self.has_unique_column(day):
            metrics["repeated_rows"] = 0
        elif whole := self.results.get(((Role.ROW, ""), day)):
            metrics["repeated_rows"] = whole.rows - whole.metrics["cardinality"]
        if key and (keyed := self.column(key, day).metrics):
            metrics |= {"duplicate_keys": keyed["duplicate_values"], "null_keys": keyed["null_count"]}
        return metrics

    def _note_cardinality(self, name: str, metrics: dict[str, int | float]) -> None:
        if cardinality := metrics.get("cardinality"):
            self._cardinalities[name].append(cardinality)
