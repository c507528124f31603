"""Ask the source how a metric splits over the values of category columns, on one day and on the days before."""

from collections.abc import Mapping, Sequence

from healthlib.model.catalogue import METRICS, Metric
from healthlib.model.days import DAY, EPOCH, DayRange
from healthlib.model.profiles import NUMBERS, Kind, Slice
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.targets import Target, column_targets
from healthlib.sources.day_sql import day_number, rows_of
from healthlib.sources.dialect import Dialect

OTHER, EMPTY = -1, -2  # segments beside the listed values

# Metrics that are an average of something per row, beside the shares.
_AVERAGED = {"magnitude": "size", "spread": "size", "mean": "x", "sum": "x", "mean_length": "chars"}


def can_split(metric: str) -> bool:
    return metric == "row_count" or metric in _AVERAGED or (metric in METRICS and METRICS[metric].condition is not None)


def slices(
    profiler: Profiler, column: str | None, metric: str, by: Mapping[str, Sequence[str]], days: DayRange
) -> list[Slice]:
    """One scan. `by` lists each category's known values; only their positions come back, never a value."""
    relation, dialect, zone = profiler.relation, profiler.dialect, profiler.table.zone
    targets = {each.column.name: each for each in column_targets(relation, profiler.table, dialect)}
    names = [name for name in by if name in targets]
    if not relation.time or not names or (column and column not in targets):
        return []
    subject = targets[column] if column else None
    picked = [f"{day_number(relation.time, days, zone, dialect)} AS d"]
    picked += [f"{_segment(targets[name], by[name], dialect)} AS s{number}" for number, name in enumerate(names)]
    picked += _terms(subject, dialect) if subject else []
    rows = f"SELECT {', '.join(picked)} FROM {relation.sql} WHERE {rows_of(relation, days, zone, dialect)}"
    segment = f"CASE c {' '.join(f'WHEN {number} THEN s{number}' for number in range(len(names)))} END"
    amount = _amount(METRICS[metric]) if subject else "1"
    found = profiler.source.run(
        f"SELECT c, {segment} AS s, d, COUNT(*) AS row_count, COUNT({amount}) AS counted, "
        f"CAST(SUM({amount}) AS {dialect.float_type}) AS total FROM ({rows}) AS picked "
        f"CROSS JOIN {dialect.series.format(len(names) - 1)} GROUP BY 1, 2, 3"
    )
    return [Slice(names[c], s, EPOCH + DAY * int(d), n, counted, total or 0.0) for c, s, d, n, counted, total in found]


def _segment(target: Target, values: Sequence[str], dialect: Dialect) -> str:
    text = f"CAST({target.column.sql} AS {dialect.text_type})"
    listed = " ".join(f"WHEN {text} = {dialect.string(value)} THEN {number}" for number, value in enumerate(values))
    return f"CASE WHEN NOT {target.is_filled(target.column.sql)} THEN {EMPTY} {listed} ELSE {OTHER} END"


def _terms(target: Target, dialect: Dialect) -> list[str]:
    """The names that the catalogue's conditions use, for one row."""
    value, kind = target.column.sql, target.column.kind
    filled, finite = target.is_filled(value), dialect.finite.get(kind, "{0} IS NOT NULL").format(value)
    terms = [f"{filled} AS filled", f"({finite}) AS finite"]
    if kind in NUMBERS:
        x = f"CASE WHEN {filled} AND {finite} THEN {dialect.number(kind, value)} END"
        terms += [f"{x} AS x", f"LN(ABS(NULLIF({x}, 0))) AS size"]
    if kind is Kind.TEXT:
        t = f"CASE WHEN {filled} THEN {value} END"
        terms += [f"{t} AS t", f"LENGTH({t}) AS chars", f"{dialect.octets.format(t)} AS octets"]
    return terms


def _amount(metric: Metric) -> str:
    if metric.condition is None:
        return _AVERAGED[metric.name]
    return (
        f"CASE WHEN {metric.condition} THEN 1 WHEN {'TRUE' if metric.name.startswith('null') else 'filled'} THEN 0 END"
    )
