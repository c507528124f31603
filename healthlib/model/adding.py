"""The figures of two sets of rows together, as far as they add up."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from healthlib.model.profiles import MAX_VALUES, NUMBERS, ColumnProfile, DayProfile

_NOT_ADDITIVE = ("cardinality", "duplicate_values", "top_count", "reused_keys")


def added_up(one: DayProfile, other: DayProfile) -> DayProfile:
    """A day with the rows of both. What cannot be worked out from their figures is left unknown."""
    columns = {column.name: column for column in one.columns}
    hours = one.hours and other.hours and tuple(map(sum, zip(one.hours, other.hours, strict=True)))
    return replace(
        other,
        row_count=one.row_count + other.row_count,
        metrics=_metrics(one.metrics, other.metrics),
        columns=tuple(_column(columns.get(column.name), column) for column in other.columns),
        hours=hours,
        details=None,
        custom={
            key: both for key in one.custom.keys() & other.custom if (both := one.custom[key].plus(other.custom[key]))
        },
    )


def _column(one: ColumnProfile | None, other: ColumnProfile) -> ColumnProfile:
    if not one or (one.type, one.kind in NUMBERS) != (other.type, other.kind in NUMBERS) or one.error or other.error:
        return replace(other, metrics={}, min=None, max=None, values=None, error=other.error)
    metrics, values = _metrics(one.metrics, other.metrics), None
    for side in (one, other):
        if side.metrics.get("cardinality"):  # a private column keeps no sizes of a few rows
            metrics = {name: figure for name, figure in metrics.items() if name in side.metrics}
    if one.values is not None and other.values is not None:
        counted = Counter(one.values) + Counter(other.values)
        values = dict(counted) if len(counted) < MAX_VALUES else None
    order = float if other.kind in NUMBERS else str
    low = min(filter(None, [one.min, other.min]), key=order, default=None)
    high = max(filter(None, [one.max, other.max]), key=order, default=None)
    return replace(other, metrics=metrics, min=low, max=high, values=values)


def _metrics(one: Mapping[str, float], other: Mapping[str, float]) -> dict[str, float]:
    """Stored figures are counts and sums, but for two. A side with only empty values has no sums."""
    metrics = {}
    for name in (one.keys() | other.keys()).difference(_NOT_ADDITIVE):
        figures = [side[name] for side in (one, other) if name in side]
        metrics[name] = {"min_offset": min(figures), "max_offset": max(figures)}.get(name, sum(figures))
    return metrics
