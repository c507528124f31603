"""What is measured of a day for a custom metric or a row rule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

MAX_GROUPS = 1000
TOO_MANY_GROUPS = (
    f"It has more than {MAX_GROUPS:,} groups, the limit. Group by a column of fewer values, or add a where."
)
MAX_BY = 3  # columns that a metric is grouped by

Group = tuple[str, ...]  # its value in each of those columns
Amount = tuple[float | None, int]  # a value, and the rows behind it


class Aggregate(StrEnum):
    COUNT = "count"
    SUM = "sum"
    DISTINCT = "distinct"  # a count of distinct values
    OTHER = "other"  # such as an average or a ratio

    @property
    def is_total(self) -> bool:
        """Whether it is 0 where there are no rows."""
        return self is not Aggregate.OTHER

    @property
    def adds_up(self) -> bool:
        return self in (Aggregate.COUNT, Aggregate.SUM)


@dataclass(frozen=True, slots=True)
class CustomFigure:
    """A rule's value is the number of rows that break it, and its `rows` are those that it applies to."""

    name: str | None = None  # of a metric
    value: float | None = None
    rows: int = 0
    aggregate: Aggregate = Aggregate.COUNT
    columns: tuple[str, ...] = ()  # all that it reads
    shown: tuple[str, ...] = ()  # those whose values it may give out, as a sum or a group's name does
    by: tuple[str, ...] = ()
    groups: Mapping[Group, Amount] = field(default_factory=dict)
    error: str | None = None

    def differs(self, other: "CustomFigure") -> bool:
        """Sums of floats differ in their last digits from one run to the next."""
        if self.groups.keys() != other.groups.keys():
            return True
        pairs = [((self.value, self.rows), (other.value, other.rows))]
        pairs += [(amount, other.groups[group]) for group, amount in self.groups.items()]
        return any(ours[1] != theirs[1] or not _is_close(ours[0], theirs[0]) for ours, theirs in pairs)

    def plus(self, other: "CustomFigure") -> "CustomFigure | None":
        """Of the rows of both. None where that cannot be worked out."""
        if self.error or other.error:
            return self if self.error else other
        if not self.aggregate.adds_up:
            return None
        groups = dict(self.groups)
        for group, amount in other.groups.items():
            groups[group] = _added(groups.get(group, (0, 0)), amount)
        value, rows = _added((self.value, self.rows), (other.value, other.rows))
        return replace(self, value=value, rows=rows, groups=groups)


def _is_close(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else math.isclose(one, other)


def _added(one: Amount, other: Amount) -> Amount:
    return None if one[0] is None or other[0] is None else one[0] + other[0], one[1] + other[1]
