"""Whether a table may be a mart, which columns would tell its rows apart, and which are summed. By its totals alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import median
from typing import TypeVar

from healthlib.config import Table, match_name
from healthlib.model.groups import MAX_GROUPS, MAX_SUMS
from healthlib.model.profiles import NUMBERS, ColumnProfile, DayProfile, Kind
from healthlib.privacy.names import may_name_people
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.targets import Target

MAX_BY = 3  # columns that together tell the rows apart
MAX_LABELS = 12  # among which they are sought
STEADY = 0.5  # of the change that chance would make
LOOKED_AT = 28  # of the latest days
LABELS = (Kind.TEXT, Kind.BOOLEAN, Kind.INTEGER)  # the better names first

_HOURS = (("0", "23"), ("1", "24"))

T = TypeVar("T")


@dataclass(frozen=True)
class Grouping:
    by: tuple[Target, ...]
    summed: tuple[Target, ...]
    is_known: bool  # earlier days have these groups. Otherwise only the rows can show that it is a mart


def grouping(table: Table, targets: Sequence[Target], profiles: Sequence[DayProfile]) -> Grouping | None:
    """`targets` are the columns that are not private. What the latest stored day has comes first."""
    days = [day for _, day in sorted({day.day: day for day in profiles if day.row_count}.items())][-LOOKED_AT:]
    if not table.time_column or not days or not 1 < (rows := median(day.row_count for day in days)) <= MAX_GROUPS:
        return None
    columns = {target: _days_of(target.column.name, days) for target in targets}
    labels = {target.column.name: target for target in targets if _may_name_groups(table, target)}
    known = next((groups for day in reversed(profiles) if day.details and (groups := day.details.groups)), None)
    if known and not labels.keys() >= set(known.by):
        known = None
    if known:
        by = tuple(labels[name] for name in known.by)
    elif _has_one_time(_days_of(table.time_column, days)) and _is_steady([day.row_count for day in days]):
        by = _smallest_key({target: columns[target] for target in labels.values()}, rows)
    else:
        return None
    summed = [target for target in targets if target not in by and _is_measure(target, columns[target])]
    summed.sort(key=lambda target: not known or target.column.name not in known.sums)
    return Grouping(by, tuple(summed[: int(MAX_SUMS // rows)]), bool(known)) if by else None


def _days_of(name: str, days: Sequence[DayProfile]) -> list[ColumnProfile]:
    columns = ({column.name: column for column in day.columns} for day in days)
    return [day[match] for day in columns if (match := name if name in day else match_name(name, day))]


def _may_name_groups(table: Table, target: Target) -> bool:
    """The figures of a person are not stored, even under an id."""
    name = target.column.name
    is_listed = table.segments is None or bool(match_name(name, table.segments))
    is_allowed = not may_name_people(name) or policy_of(table).keeps(name)
    return target.column.kind in LABELS and is_listed and is_allowed


def _has_one_time(days: Sequence[ColumnProfile]) -> bool:
    return not days or median(_distinct(days)) == 1


def _smallest_key(columns: dict[Target, list[ColumnProfile]], rows: float) -> tuple[Target, ...]:
    """The fewest columns, of those that hold the same values each day, that have combinations enough for the rows."""
    sizes = {target: median(_distinct(days)) for target, days in columns.items() if _holds_the_same_values(days)}
    labels = sorted(sizes, key=lambda target: (LABELS.index(target.column.kind), -sizes[target]))
    fewest = min(possible_keys({target: sizes[target] for target in labels}, rows, MAX_BY), key=len, default=())
    return tuple(target for target in columns if target in fewest)


def possible_keys(sizes: Mapping[T, float], rows: float, most: int) -> list[tuple[T, ...]]:
    """The sets of up to `most` columns that have combinations enough for the rows, the tightest first.

    `sizes` has each column's distinct values, the better names first.
    """
    labels = list(sizes)[:MAX_LABELS]
    keys = (key for count in range(1, most + 1) for key in combinations(labels, count))
    room = {key: math.prod(sizes[label] for label in key) for key in keys}
    return sorted((key for key in room if room[key] >= 0.95 * rows), key=lambda key: max(room[key], rows))


def _holds_the_same_values(days: Sequence[ColumnProfile]) -> bool:
    if not _is_steady(_distinct(days)) or median(_distinct(days)) < 2:
        return False
    is_alike = [(one.min, one.max) == (other.min, other.max) for one, other in pairwise(days)]
    is_hour = (days[-1].min, days[-1].max) in _HOURS  # a row for each hour makes a log
    return days[-1].kind is not Kind.INTEGER or (2 * sum(is_alike) > len(is_alike) and not is_hour)


def _is_measure(target: Target, days: Sequence[ColumnProfile]) -> bool:
    """A number that is not fixed for each group, as a latitude is, and does not count up, as an id does."""
    if target.column.kind not in NUMBERS:
        return False
    changes = [_differ_in_sum(one, other) and not _counts_up(one, other) for one, other in pairwise(days)]
    return 4 * sum(changes) >= len(changes)


def _differ_in_sum(one: ColumnProfile, other: ColumnProfile) -> bool:
    return not math.isclose(one.metrics.get("sum", 0), other.metrics.get("sum", 0))


def _counts_up(day: ColumnProfile, next_day: ColumnProfile) -> bool:
    are_whole = day.kind is next_day.kind is Kind.INTEGER
    return bool(are_whole and day.max and next_day.min and float(day.max) < float(next_day.min))


def _distinct(days: Sequence[ColumnProfile]) -> list[float]:
    return [day.metrics.get("cardinality", 0) for day in days]


def _is_steady(counts: Sequence[float]) -> bool:
    """Whether it changes less from day to day than a log's would, whose rows come by chance."""
    changes = [abs(later - earlier) for earlier, later in pairwise(counts)]
    return bool(changes) and median(changes) < STEADY * math.sqrt(median(counts))
