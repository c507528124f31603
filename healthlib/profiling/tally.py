"""The results of a table's queries as they come in, and what they tell of the queries still to run."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from healthlib.model.catalogue import METRICS, Unit
from healthlib.model.profiles import MAX_VALUES, ColumnProfile, DayProfile, Kind
from healthlib.profiling.query import Measured
from healthlib.profiling.targets import Role, Target, Values
from healthlib.profiling.within.choice import UNIQUE
from healthlib.profiling.within.query import Sampled
from healthlib.sources.base import Column


def identity(target: Target) -> tuple[Role, str]:
    return target.role, target.column.name


class Tally:
    def __init__(self, earlier: Sequence[DayProfile], variety: Mapping[str, int]) -> None:
        self.rows: dict[date | None, int] = {}
        self.results: dict[tuple[tuple[Role, str], date | None], Measured] = {}
        self.errors: dict[tuple[tuple[Role, str], date], str] = {}
        self.earlier: dict[str, list[ColumnProfile]] = defaultdict(list)
        self.stored = earlier
        self.sampled: dict[date, Sampled] = {}
        self._unique_days: set[date | None] = set()
        self._cardinalities: dict[str, list[float]] = defaultdict(list)
        self._variety = variety
        for column in (column for profile in earlier for column in profile.columns):
            self.earlier[column.name].append(column)
            self._note_cardinality(column.name, column.metrics)

    def add(self, results: Iterator[Measured]) -> None:
        for result in results:
            self.rows[result.day] = result.rows
            self.results[identity(result.target), result.day] = result
            if result.target.role is Role.HOUR:
                continue
            self._note_cardinality(result.target.column.name, result.metrics)
            if not result.target.approximate and result.metrics.get("cardinality") == result.rows:
                self._unique_days.add(result.day)

    def without_needless_values(self, target: Target) -> Target:
        """Ranking a column's values is dear, so it stops once the column is plainly no category."""
        seen = self._cardinalities[target.column.name]
        least = min(seen) if len(seen) >= 2 else self._variety.get(target.column.name, 0) / 5
        if target.values is Values.IF_FEW and least > 10 * MAX_VALUES:
            return replace(target, values=Values.NEVER)
        return target

    def has_unique_column(self, day: date) -> bool:
        return day in self._unique_days or day not in self.rows

    def unique_column(self, days: Iterable[date]) -> Column | None:
        """One that tells nearly all rows of these days apart, and is much cheaper to hash than they are."""
        targets = {each.target for each in self.results.values() if each.target.role is Role.COLUMN}
        for target in sorted(targets, key=lambda each: (each.column.kind is not Kind.INTEGER, each.column.name)):
            days_of = ((self.column(target, day).metrics, self.rows.get(day, 0)) for day in days)
            if target.column.kind is not Kind.OTHER and all(
                metrics.get("cardinality", 0) >= UNIQUE * rows for metrics, rows in days_of
            ):
                return target.column
        return None

    def column(self, target: Target, day: date) -> ColumnProfile:
        name, type_, kind = target.column.name, target.column.type, target.column.kind
        if result := self.results.get((identity(target), day)):
            metrics = {metric: figure for metric, figure in result.metrics.items() if math.isfinite(figure)}
            return ColumnProfile(name, type_, kind, metrics, result.min, result.max, result.values)
        if error := self.errors.get((identity(target), day)):
            return ColumnProfile(name, type_, kind, error=error)
        counts = [m.name for m in METRICS.values() if m.sql and m.unit is Unit.COUNT and kind in m.kinds]
        return ColumnProfile(name, type_, kind, dict.fromkeys(counts, 0))

    def hours(self, day: date) -> tuple[int, ...] | None:
        if day not in self.rows:
            return (0,) * 24
        if not (result := self.results.get(((Role.HOUR, ""), day))):
            return None
        rows = {float(hour): count for hour, count in (result.values or {}).items()}
        return tuple(rows.get(hour, 0) for hour in range(24))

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
