"""Where a difference lies: on which days, and in which segment."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby
from typing import Any

from healthlib.model.days import DayRange
from healthlib.model.profiles import MAX_VALUE_LENGTH, Kind
from healthlib.privacy import is_personal
from healthlib.privacy.names import may_name_people
from healthlib.profiling.groups.choice import LABELS
from healthlib.profiling.privacy import MAX_CATEGORIES, MAX_CODES, policy_of
from healthlib.sources.base import Row
from healthlib.sources.day_sql import REAL_DAYS, day_at, last_midnight, within
from healthlib.tasks.diff.pairs import Form, Pair, Side
from healthlib.tasks.diff.results import Place, Segment

SAMPLE_ROWS = 20_000
MAX_SEGMENTS = 8  # columns
MAX_GROUPS = 100_000  # days and values that one statement returns
NAMED_ROWS = 10  # a value that fewer rows hold is never named
NAMED_VALUES = 3
NEARLY_ALL, MOST_ROWS = 0.9, 0.6  # a segment holds this share of the difference, and at most this share of the rows
CHANCE = 1e-3

_NO_DAY = 1  # no midnight is this second

Group = tuple[str | None, Any]  # a segment's column and value, or None and a day


class TooManyGroupsError(Exception):
    """The sample hid that a column has very many values."""


@dataclass(frozen=True)
class Axes:
    """What the rows are grouped by."""

    time: Pair | None
    segments: Sequence[Pair]

    def day(self, side: Side, time: str | None = None) -> str:
        """`time` stands for the time column."""
        if not self.time:
            return str(_NO_DAY)
        column, zone = self.time.of(side), side.table.zone
        column = replace(column, sql=time or column.sql)
        is_dated = within(column, REAL_DAYS, zone, side.dialect)
        return f"CASE WHEN {is_dated} THEN {last_midnight(column, zone, side.dialect)} ELSE {_NO_DAY} END"

    def grouped(
        self, side: Side, rows: str, figures: Sequence[str], kinds: Sequence[str] = ()
    ) -> Iterator[tuple[Group, Row]]:
        """`rows` has the day as `d`, and each segment as `s0`, `s1` and so on. A group may come more than once.

        With `kinds`, rows are first counted as `n` for each value of those columns, which is all that `figures` read.
        """
        segments = [f"s{at}" for at in range(len(self.segments))]
        sets = [", ".join([name, *kinds]) for name in ("d", *segments)]
        by = f"GROUPING SETS (({'), ('.join(sets)}))" if segments else sets[0]
        which = f"CASE {' '.join(f'WHEN GROUPING({x}) = 0 THEN {at}' for at, x in enumerate(segments, 1))} ELSE 0 END"
        axis, names = f"{which if segments else 0} AS axis", ", ".join(["d", *segments])
        listed = ", ".join(f"{figure} AS f{at}" for at, figure in enumerate(figures))
        sql = f"SELECT {axis}, {names}, {listed} FROM ({rows}) AS listed GROUP BY {by}"
        if kinds:
            counted = f"SELECT {axis}, {names}, {', '.join(kinds)}, COUNT(*) AS n FROM ({rows}) AS listed GROUP BY {by}"
            sql = f"SELECT axis, {names}, {listed} FROM ({counted}) AS counted GROUP BY axis, {names}"
        found = side.source.run(f"{sql} ORDER BY 1 LIMIT {MAX_GROUPS}")
        if len(found) == MAX_GROUPS:
            raise TooManyGroupsError
        for axis, *row in found:
            value = row[int(axis)]
            group = (self.segments[int(axis) - 1].name, _label(value)) if axis else (None, self._day_at(value, side))
            yield group, tuple(row[len(segments) + 1 :])

    def _day_at(self, seconds: float, side: Side) -> date | None:
        if not self.time or seconds == _NO_DAY:
            return None
        return day_at(float(seconds), self.time.of(side).kind, side.table.zone)


def _label(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)[:MAX_VALUE_LENGTH]


def sampled(side: Side, pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """The pairs with the scale of each float, and those that can be segments."""
    asked, found = [pair for pair in pairs if pair.form is Form.FLOAT or _may_be_named(pair, side)], dict[Pair, float]()
    for batch in side.batches(asked):
        picked = ", ".join(f"{pair.value(side)} AS c{at}" for at, pair in enumerate(batch))
        size = f"AVG(CASE WHEN {side.dialect.finite[Kind.FLOAT]} AND {{0}} <> 0 THEN LN(ABS({{0}})) END)"
        figures = (
            size.format(f"c{at}") if pair.form is Form.FLOAT else f"COUNT(DISTINCT c{at})"
            for at, pair in enumerate(batch)
        )
        sample = f"SELECT {picked} FROM {side.rows} LIMIT {SAMPLE_ROWS}"
        [row] = side.source.run(f"SELECT {', '.join(figures)} FROM ({sample}) AS sampled")
        found |= {pair: float(figure or 0) for pair, figure in zip(batch, row, strict=True)}
    few = [
        pair
        for pair, count in found.items()
        if pair.form is not Form.FLOAT and count <= (MAX_CODES if pair.old.kind is Kind.INTEGER else MAX_CATEGORIES)
    ]
    few.sort(key=lambda pair: (found[pair] < 2, LABELS.index(pair.old.kind)))
    scaled = [replace(pair, scale=math.exp(found[pair])) if pair.form is Form.FLOAT else pair for pair in pairs]
    return scaled, few[:MAX_SEGMENTS]


def _may_be_named(pair: Pair, side: Side) -> bool:
    is_of_people = may_name_people(pair.name) and not policy_of(side.table).keeps(pair.name)
    return {pair.old.kind, pair.new.kind} <= set(LABELS) and not pair.is_private and not is_of_people


def place_of(differing: Mapping[Group, int], rows: Mapping[Group, int], side: Side, is_counted: bool = True) -> Place:
    """`rows` has those of every group. Unless the difference `is_counted`, only its groups are known."""
    days = sorted(day for column, day in rows if column is None and day)
    spans = [list(own) for differs, own in groupby(days, lambda day: bool(differing.get((None, day)))) if differs]
    count = sum(map(len, spans))
    columns = dict.fromkeys(column for column, _ in rows if column)
    options = (_segment(name, _of(name, differing), _of(name, rows), side, is_counted) for name in columns)
    _, segment = min(filter(None, options), key=lambda option: (not option[1].is_only, option[0]), default=(0, None))
    return Place(tuple(DayRange(span[0], span[-1]) for span in spans), count, 1 < count == len(days), segment)


def _of(name: str, counts: Mapping[Group, int]) -> Counter[str]:
    return Counter({value: count for (column, value), count in counts.items() if column == name and count})


def _segment(
    name: str, differing: Counter[str], rows: Counter[str], side: Side, is_counted: bool
) -> tuple[float, Segment] | None:
    """With its share of the rows."""
    values, held = list[str](), 0
    for value, count in differing.most_common(NAMED_VALUES):
        if held < NEARLY_ALL * differing.total() or len(differing) <= NAMED_VALUES:
            values, held = [*values, value], held + count
    is_only, share = held == differing.total(), sum(rows[value] for value in values) / max(rows.total(), 1)
    is_telling = held >= NEARLY_ALL * differing.total() and share**held < CHANCE if is_counted else is_only
    if not values or not is_telling or share > MOST_ROWS or not may_be_shown(name, values, rows, side):
        return None
    return share, Segment(name, tuple(sorted(values)), is_only)


def may_be_shown(column: str, values: Sequence[str], rows: Mapping[str, int], side: Side) -> bool:
    """Its values may show a column to be personal, whatever it is called."""
    is_personal_column = policy_of(side.table).mark([{"name": column, "kind": "text", "values": rows}])
    return not is_personal_column and all(rows.get(x, 0) >= NAMED_ROWS and not is_personal(x) for x in values)
