"""The one query that measures some columns on some days.

It counts the rows of each distinct value, and then sums the catalogue's metrics over those counts. One grouping
thus gives the exact cardinality and the most common values, and text functions run once a value, not once a row.
An engine that reads columns apart, or keeps the rows of one scan, gets a branch for each column. The others get all
columns stacked from a single scan, and so do few rows.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from zoneinfo import ZoneInfo

from healthlib.halving import halves
from healthlib.model.catalogue import METRICS, Metric
from healthlib.model.days import DAILY, DAY, EPOCH, DayRange
from healthlib.model.profiles import MAX_VALUE_LENGTH, MAX_VALUES, NUMBERS, TIMES, Kind
from healthlib.profiling.targets import Role, Target, Values
from healthlib.sources.base import MAX_COLUMNS, Relation, Row
from healthlib.sources.day_sql import day_number, rows_of, utc_offset
from healthlib.sources.dialect import Dialect

KEPT_ROWS = "healthlib_rows"
_CASE_WIDTH = 16
_ORDERED_TEXT = re.compile(r"\bt(?= [<>]=? ')")  # in the catalogue, compared with an ASCII character
SUMMED = [metric for metric in METRICS.values() if metric.sql]
_LARGEST_ADDEND = 1e286  # most engines raise on overflow, so a day with a larger number has no sum
_ORDERED = NUMBERS | TIMES | {Kind.CLOCK}

Numbered = Sequence[tuple[int, Target]]


@dataclass(frozen=True)
class Measured:
    """What came back for one target on one day; the day is None for rows that have no time."""

    target: Target
    day: date | None
    rows: int
    metrics: dict[str, int | float]
    min: str | None
    max: str | None
    values: dict[str, int] | None


@dataclass(frozen=True)
class Query:
    relation: Relation
    dialect: Dialect
    zone: ZoneInfo
    days: DayRange
    targets: tuple[Target, ...]
    undated: bool = False  # count the rows that have no time, too
    also_kept: tuple[str, ...] = ()  # further columns of `KEPT_ROWS`, for another part of the statement

    @property
    def sql(self) -> str:
        numbered = list(enumerate(self.targets))
        if self.dialect.branches:
            parts = [self._summary([each], self._branch(*each)) for each in numbered]
        else:
            groups = [[each for each in numbered if each[1].approximate is rough] for rough in (False, True)]
            parts = [self._summary(group, self._stack(group)) for group in groups if group]
        return self._kept_rows + "\nUNION ALL\n".join(parts)

    @property
    def width(self) -> int:
        """The columns of its result."""
        return 6 + (1 if self.dialect.branches else len(SUMMED))

    def read(self, row: Row) -> Measured:
        number, day, rows, low, high, top, *figures = row
        target = self.targets[number]
        types = _metrics_of(target)
        names, figures = (types, figures[0]) if self.dialect.branches else ([x.name for x in SUMMED], figures)
        metrics = {
            name: types[name](figure)
            for name, figure in zip(names, figures, strict=True)
            if figure is not None and name in types
        }
        if target.column.kind is Kind.FLOAT and low is not None:
            low, high = repr(float(low) + 0.0), repr(float(high) + 0.0)  # engines spell floats differently
        if "sum" in metrics and low is not None and max(-float(low), float(high)) >= _LARGEST_ADDEND:
            del metrics["sum"]
        values: dict[str, int] | None = None
        if target.values is Values.ALWAYS or (target.values is Values.IF_FEW and metrics["cardinality"] <= MAX_VALUES):
            values = {}
            for entry in filter(None, top or ()):
                count, _, label = entry.partition(":")
                values[label] = values.get(label, 0) + int(count)
        return Measured(target, None if day is None else EPOCH + DAY * int(day), int(rows), metrics, low, high, values)

    @property
    def _one_day(self) -> bool:
        return not self.relation.time or (len(self.days) == 1 and not self.undated)

    @property
    def day(self) -> str:
        if self._one_day or not self.relation.time:
            return str((self.days.first - EPOCH).days)
        return day_number(self.relation.time, self.days, self.zone, self.dialect)

    @property
    def source(self) -> str:
        return (
            f"FROM {self.relation.sql} WHERE {rows_of(self.relation, self.days, self.zone, self.dialect, self.undated)}"
        )

    @property
    def _kept_rows(self) -> str:
        if not self.dialect.keeps_rows:
            return ""
        values = ", ".join(
            [*(f"{target.value} AS c{number}" for number, target in enumerate(self.targets)), *self.also_kept]
        )
        day = f"CAST({self.day} AS {self.dialect.integer_type})"
        return f"WITH {KEPT_ROWS} AS MATERIALIZED (SELECT {day} AS d, {values} {self.source})\n"

    def _branch(self, number: int, target: Target) -> str:
        """Rows of (c, d, v0, n, filled) for one column."""
        value, time = target.value, self.relation.time
        if self.dialect.keeps_rows:
            day, keys = (self.day, "2") if self._one_day else ("d", "1, 2")
            counts = f"SELECT {day} AS d, c{number} AS v0, COUNT(*) AS n FROM {KEPT_ROWS} GROUP BY {keys}"
        elif target.approximate:
            counts = f"SELECT {self.day} AS d, {value} AS v0, 1 AS n {self.source}"
        elif self._one_day:
            counts = f"SELECT {self.day} AS d, {value} AS v0, COUNT(*) AS n {self.source} GROUP BY 2"
        elif time and time.kind is Kind.DATE and self.days.period == DAILY:
            # Grouping by the date itself spares numbering every row's day.
            day = f"{time.sql} - DATE '{EPOCH}'"
            counts = f"SELECT {day} AS d, {value} AS v0, COUNT(*) AS n {self.source} GROUP BY {time.sql}, 2"
        else:
            counts = f"SELECT {self.day} AS d, {value} AS v0, COUNT(*) AS n {self.source} GROUP BY 1, 2"
        return f"SELECT {number} AS c, d, v0, n, {target.is_filled('v0')} AS filled FROM ({counts}) AS counts"

    def _stack(self, group: Numbered) -> str:
        """Rows of (c, d, v0, v1, ..., n, filled), with a slot `v` for each type, from one scan of all columns."""
        slots = _slots(group)
        picked = ", ".join(f"{target.value} AS c{number}" for number, target in group)
        spread = ", ".join(f"{pick([number for number, _ in members])} AS {slot}" for slot, members in slots.items())
        rows = (
            f"FROM (SELECT {self.day} AS d, {picked} {self.source}{self.dialect.fence}) AS picked\n"
            f"    CROSS JOIN {self.dialect.series.format(group[-1][0])}"
        )
        if len(group) <= group[-1][0]:
            rows += f" WHERE {_among(group)}"
        if group[0][1].approximate:
            counts = f"SELECT c, d, {spread}, 1 AS n\n    {rows}"
        else:
            keys = ", ".join(str(position + 1) for position in range(len(slots) + 2))
            counts = f"SELECT c, d, {spread}, COUNT(*) AS n\n    {rows} GROUP BY {keys}"
        filled = " OR ".join(_filled(slot, members) for slot, members in slots.items())
        return f"SELECT *, ({filled}) AS filled FROM (\n    {counts}) AS counts{self.dialect.fence}"

    def _summary(self, group: Numbered, counts: str) -> str:
        dialect, slots = self.dialect, _slots(group)
        kinds = {slot: members[0][1].column.kind for slot, members in slots.items()}
        layers = [self._basics(group), self._derived(kinds), self._sizes(kinds)]
        if dialect.rank_values and _labelled(group):
            layers[1].append("ROW_NUMBER() OVER (PARTITION BY c, d ORDER BY filled DESC, n DESC, label) AS place")
        for depth, layer in enumerate(layers):
            if layer:
                counts = f"SELECT *, {', '.join(layer)} FROM (\n  {counts}) AS layer{depth}{dialect.fence}"
        if not dialect.branches:
            keys, grouping = "c, d", "GROUP BY c, d"
        elif self._one_day:  # which spares looking up each value's day in a hash table
            keys, grouping = f"{group[0][0]} AS c, {self.day} AS d", "HAVING COUNT(*) > 0"
        else:
            keys, grouping = f"{group[0][0]} AS c, d", "GROUP BY d"
        results = [keys, "SUM(n) AS row_count", *self._texts(group, kinds)]
        figures, wanted = {}, {name for _, target in group for name in _metrics_of(target)}
        for metric in SUMMED:
            sql = metric.sql if metric.name in wanted else None
            if metric.name == "cardinality" and group[0][1].approximate:
                count = (dialect.approximate_count or "").format
                sql = " + ".join(count(f"CASE WHEN filled THEN {slot} END") for slot in slots)
            figures[metric.name] = sql and _ORDERED_TEXT.sub(dialect.bytewise.format("t"), sql)
        if dialect.branches:  # a list of those that apply takes far less planning than a column for every metric
            listed = ", ".join(filter(None, figures.values()))
            results.append(f"CAST(ARRAY[{listed}] AS {dialect.float_type}[]) AS figures")
        else:
            results += [
                f"CAST({sql or 'NULL'} AS {dialect.float_type}) AS {dialect.quote(name)}"
                for name, sql in figures.items()
            ]
        return f"SELECT {', '.join(results)}\nFROM ({counts}) AS prepared {grouping}"

    def _basics(self, group: Numbered) -> list[str]:
        """`finite`, `t` and `label`, as the catalogue knows them, and as `u` the usable values of each slot."""
        dialect, slots = self.dialect, _slots(group)
        kinds = {slot: members[0][1].column.kind for slot, members in slots.items()}
        finite, layer = [], []
        for slot in (slot for slot, kind in kinds.items() if kind in _ORDERED):
            is_finite = dialect.finite.get(kinds[slot], "").format(slot)
            has_placeholders = any(target.empty for _, target in slots[slot])
            usable = " AND ".join(filter(None, ["filled" * has_placeholders, is_finite]))
            layer.append(f"CASE WHEN {usable} THEN {slot} END AS u{slot}" if usable else f"{slot} AS u{slot}")
            finite.append(is_finite or f"{slot} IS NOT NULL")
        if finite:
            layer.append(f"COALESCE({' OR '.join(finite)}, FALSE) AS finite")
        if texts := [slot for slot, kind in kinds.items() if kind is Kind.TEXT]:
            layer.append(f"CASE WHEN filled THEN {_first(texts)} END AS t")
        labelled = {slot: members for slot, members in _slots(group).items() if _labelled(members)}
        if labelled:
            label, wanted = _first([self._text(slot) for slot in labelled]), _among(_labelled(group))
            layer.append(f"CASE WHEN filled AND {wanted} THEN SUBSTR({label}, 1, {MAX_VALUE_LENGTH}) END AS label")
        return layer

    def _derived(self, kinds: dict[str, Kind]) -> list[str]:
        dialect, numbers = self.dialect, []
        for slot, kind in kinds.items():
            if kind in NUMBERS:
                numbers.append(dialect.number(kind, f"u{slot}"))
            elif kind in TIMES:
                offset = f" + {utc_offset('d', self.days, self.zone)}" if kind is Kind.INSTANT else ""
                numbers.append(f"({dialect.epoch[kind].format(f'u{slot}')}{offset}) / 86400 - d")
        layer = [f"{_first(numbers)} AS x"] if numbers else []
        if Kind.TEXT in kinds.values():
            layer += ["LENGTH(t) AS chars", f"{self.dialect.octets.format('t')} AS octets"]
        return layer

    def _sizes(self, kinds: dict[str, Kind]) -> list[str]:
        if NUMBERS.isdisjoint(kinds.values()):
            return []
        addend = "x" if self.dialect.columnar else f"CASE WHEN ABS(x) < {_LARGEST_ADDEND} THEN x END"
        return ["LN(ABS(NULLIF(x, 0))) AS size", f"{addend} AS addend"]

    def _texts(self, group: Numbered, kinds: dict[str, Kind]) -> list[str]:
        """The minimum, the maximum and the most common values. Text leaves the engine only if it may be kept."""
        allowed = f"COUNT(CASE WHEN filled THEN 1 END) <= {MAX_VALUES}"
        if always := [each for each in group if each[1].values is Values.ALWAYS]:
            allowed = "TRUE" if len(always) == len(group) else f"({allowed} OR {_among(always)})"
        results = []
        for function in ("MIN", "MAX"):
            ends = []
            for slot, members in _slots(group).items():
                if kinds[slot] in _ORDERED:
                    ends.append(self.dialect.text(kinds[slot], f"{function}(u{slot})"))
                elif _labelled(members):
                    ends.append(f"CASE WHEN {allowed} THEN {function}(CASE WHEN {slot} IS NOT NULL THEN label END) END")
            results.append(f"{_first(ends or [self._text('NULL')])} AS {function.lower()}_value")
        top = f"CASE WHEN {allowed} THEN {self.dialect.top.format(limit=MAX_VALUES)} END"
        none = f"CAST(NULL AS {self.dialect.text_type}[])" if self.dialect.branches else "NULL"
        return [*results, f"{top if _labelled(group) else none} AS top_values"]

    def _text(self, sql: str) -> str:
        return f"CAST({sql} AS {self.dialect.text_type})"


@lru_cache(maxsize=MAX_COLUMNS)
def _metrics_of(target: Target) -> Mapping[str, type[int | float]]:
    """The names of those that apply to it, in their order, each with the type of its figures."""
    return {metric.name: int if metric.is_whole else float for metric in SUMMED if _applies(metric, target)}


def _applies(metric: Metric, target: Target) -> bool:
    if target.role is not Role.COLUMN and metric.name not in ("null_count", "cardinality", "duplicate_values"):
        return False
    return target.column.kind in metric.kinds and not (target.approximate and metric.needs_counts)


def _slots(group: Numbered) -> dict[str, Numbered]:
    by_type: dict[tuple[Kind, str], list[tuple[int, Target]]] = {}
    for number, target in group:
        kind = target.column.kind
        type_ = "" if kind in (Kind.TEXT, Kind.OTHER) else target.column.storage or target.column.type
        by_type.setdefault((kind, type_), []).append((number, target))
    return {f"v{position}": members for position, members in enumerate(by_type.values())}


def pick(numbers: Sequence[int], prefix: str = "c") -> str:
    """The value of column `c`. A single CASE would try every column for every cell, so a long one is halved."""
    if len(numbers) <= _CASE_WIDTH:
        return f"CASE c {' '.join(f'WHEN {number} THEN {prefix}{number}' for number in numbers)} END"
    lower, upper = halves(numbers)
    return f"CASE WHEN c < {upper[0]} THEN {pick(lower, prefix)} ELSE {pick(upper, prefix)} END"


def _filled(slot: str, members: Numbered) -> str:
    """Whether a slot holds a value that is not empty. Its columns differ only if their placeholders do."""
    alike: dict[str, list[tuple[int, Target]]] = {}
    for number, target in members:
        alike.setdefault(target.is_filled(slot), []).append((number, target))
    if len(alike) == 1:
        return next(iter(alike))
    return " OR ".join(f"({_among(some)} AND {condition})" for condition, some in alike.items())


def _labelled(group: Numbered) -> Numbered:
    return [each for each in group if each[1].values is not Values.NEVER]


def _among(group: Numbered) -> str:
    return f"c IN ({', '.join(str(number) for number, _ in group)})"


def _first(options: Sequence[str]) -> str:
    return options[0] if len(options) == 1 else f"COALESCE({', '.join(options)})"
