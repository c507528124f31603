"""The figures of each column, and a table's custom metrics, where they differ."""

import math
from collections.abc import Iterator, Sequence

from healthlib.config import CustomMetric
from healthlib.errors import ConfigError, QueryError
from healthlib.model.custom import MAX_GROUPS
from healthlib.model.profiles import NUMBERS, Kind
from healthlib.profiling.custom.terms import as_it_is, term_of
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.targets import column_targets
from healthlib.tasks.diff.pairs import Pair, Side
from healthlib.tasks.diff.places import NAMED_ROWS, may_be_shown
from healthlib.tasks.diff.results import Figure

SHOWN_GROUPS = 3  # of a metric
_ROUNDING = 1e-9  # of a sum of floats, whose order is not fixed
_LARGEST = 1e290  # a sum of larger numbers could overflow

Figures = dict[str, float | None]
Amounts = dict[tuple[str, ...], tuple[float | None, int]]  # a value and its rows, by group. The total's has no name


def of_columns(old: Side, new: Side, pairs: Sequence[Pair]) -> dict[Pair, tuple[Figure, ...]]:
    """A column whose values show it to be private has none."""
    found = {}
    for pair, before, after in zip(pairs, _measured(old, pairs), _measured(new, pairs), strict=True):
        is_of_many = min(before.pop("filled") or 0, after.pop("filled") or 0) >= NAMED_ROWS
        figures = (
            Figure(name, before[name], after[name], name == "null_rate" or (is_of_many and name in ("sum", "mean")))
            for name in before
            if _differ(before[name], after[name], pair.tolerance, pair.scale if name != "null_rate" else 0)
        )
        is_personal_column = _looks_personal(pair, before, old) or _looks_personal(pair, after, new)
        found[pair] = () if is_personal_column else tuple(figures)
    return found


def _measured(side: Side, pairs: Sequence[Pair]) -> Iterator[Figures]:
    for batch in side.batches(pairs):
        asked = [_aggregates(pair, side) for pair in batch]
        listed = ", ".join(sql for own in asked for sql in own.values())
        [(rows, *values)] = side.source.run(f"SELECT COUNT(*), {listed} FROM {side.rows}")
        for own in asked:
            figures: Figures = {name: _number(values.pop(0)) for name in own}
            filled, total = figures["filled"] or 0, figures.get("sum")
            if "sum" in figures:
                figures["mean"] = total / filled if total is not None and filled else None
            yield {"null_rate": (rows - filled) / rows if rows else None} | figures


def _aggregates(pair: Pair, side: Side) -> dict[str, str]:
    column, dialect = pair.of(side), side.dialect
    aggregates = {"filled": dialect.count_if.format(f"{pair.cell(side)} IS NOT NULL")}
    if pair.is_private or not {pair.old.kind, pair.new.kind} <= NUMBERS:
        return aggregates
    number = dialect.number(column.kind, column.sql)
    if column.kind is not Kind.INTEGER:
        number = f"CASE WHEN ABS({number}) < {_LARGEST:e} THEN {number} END"
    return aggregates | {name: f"{name.upper()}({number})" for name in ("sum", "min", "max")}


def _looks_personal(pair: Pair, figures: Figures, side: Side) -> bool:
    ends = {end: f"{value:.0f}" for end in ("min", "max") if (value := figures.get(end)) is not None and value % 1 == 0}
    column = {"name": pair.name, "kind": pair.of(side).kind, "metrics": {}, **ends}
    policy = policy_of(side.table)
    return bool(policy.strays(column) or (len(ends) == 2 and policy.mark([column])))


def _number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _differ(old: float | None, new: float | None, tolerance: float = 0, scale: float = 0) -> bool:
    if old is None or new is None:
        return old != new
    tolerance = max(tolerance, _ROUNDING)
    return not math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance * scale)


def of_metrics(old: Side, new: Side) -> tuple[list[Figure], list[str]]:
    """Each total that differs, with the groups that moved most; and why a metric could not be compared."""
    figures, problems = list[Figure](), []
    for metric in new.table.metrics or old.table.metrics:
        try:
            (before, adds_up), (after, _) = _amounts(metric, old), _amounts(metric, new)
        except (ConfigError, QueryError) as error:
            problems.append(f"The metric {metric.name} could not be compared. {error}")
            continue
        nothing = (0.0 if adds_up else None, 0)
        rows = {group: max(side.get(group, nothing)[1] for side in (before, after)) for group in {*before, *after}}
        moved = []
        for group in sorted(rows):
            (was, old_rows), (now, new_rows) = before.get(group, nothing), after.get(group, nothing)
            if _differ(was, now) and _may_be_named(metric, group, rows, new):
                is_of_many = adds_up and all(count == 0 or count >= NAMED_ROWS for count in (old_rows, new_rows))
                moved.append(Figure(metric.name, was, now, is_of_many, ", ".join(group) or None))
        moved.sort(key=lambda figure: (figure.group is not None, -abs((figure.new or 0) - (figure.old or 0))))
        figures += moved[: SHOWN_GROUPS + 1]
    return figures, problems


def _may_be_named(metric: CustomMetric, group: tuple[str, ...], rows: dict[tuple[str, ...], int], side: Side) -> bool:
    for at, value in enumerate(group):
        values = {other[at]: count for other, count in rows.items() if other} | {value: rows[group]}
        if not may_be_shown(metric.by[at], [value], values, side):
            return False
    return True


def _amounts(metric: CustomMetric, side: Side) -> tuple[Amounts, bool]:
    """With whether it adds up."""
    term = term_of(metric, side.table, column_targets(side.relation, side.table, side.dialect), side.dialect, as_it_is)
    rows = (side.where(term.where) if term.where else side).rows
    figures = f"CAST({term.value} AS {side.dialect.float_type}), COUNT(*)"
    found = side.source.run(f"SELECT {figures} FROM {rows}")
    if term.labels:
        columns, names = (", ".join(parts) for parts in zip(*term.labels, strict=True))
        groups = side.source.run(f"SELECT {figures}, {names} FROM {rows} GROUP BY {columns} LIMIT {MAX_GROUPS + 1}")
        if len(groups) > MAX_GROUPS:
            raise ConfigError(f"It has over {MAX_GROUPS:,} groups.")
        found += [row for row in groups if None not in row[2:]]
    adds_up = term.blank.aggregate.adds_up
    return {
        tuple(group): (_number(value) if count or not adds_up else 0.0, int(count)) for value, count, *group in found
    }, adds_up
