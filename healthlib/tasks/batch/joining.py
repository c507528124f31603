"""What publishing a batch does to the table: which days it replaces, which it adds to, and how those then look."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import dropwhile
from statistics import median

from healthlib.config import Table, match_name
from healthlib.model.profiles import NUMBERS, DayProfile

Rows = Mapping[date, int]
Days = Mapping[date, DayProfile]

LATE_ROWS = 0.1  # of a published day. Fewer, before the batch's own days, are that day's late or updated rows
LOOKBACK = 14  # a batch that holds more of the table's latest periods than this is taken for all of the table
TOO_MANY = 1.2  # times a day's usual rows
DISTINCT, FEWEST = 0.9, 10  # a value stands for a row where this share of them differ, among so many at least


@dataclass(frozen=True)
class Joining:
    is_rebuild: bool  # it replaces the whole table
    replaced: set[date]  # the published days whose rows go
    extended: set[date]  # those that keep their rows, and gain the batch's


def main_days(batch: Rows, published: Rows) -> list[date]:
    """The batch's days, without those that it has only a few late rows for."""
    days = sorted(batch)
    return list(dropwhile(lambda day: batch[day] < LATE_ROWS * published.get(day, 0), days)) or days


def joining(
    table: Table, batch: Days, published: Days, rows: Rows, own: Collection[date], rebuild: bool | None
) -> Joining:
    """`batch` has its days that are over, `own` its `main_days`, and `rows` counts the whole table's."""
    both = {day for day in batch if day in published and published[day].row_count}
    main = both.intersection(own)
    overlapping = [day for day in main if _times_overlap(table, batch[day], published[day])]
    replaces = any(_share_a_row(batch[day], published) for day in overlapping) or _is_too_much(
        sum(batch[day].row_count for day in overlapping),
        sum(published[day].row_count for day in overlapping),
        sum(_usual_rows(table, day, rows, main) or published[day].row_count for day in overlapping),
    )
    if rebuild is None:
        is_long = len(main) > LOOKBACK and max(batch) >= max(rows, default=date.max)
        is_from_start = len(main) > 1 and min(main) <= min(rows)  # as a rebuild that stopped early is
        rebuild = not table.time_column or is_long or (replaces and (is_from_start or 2 * len(main) > len(rows)))
    if rebuild:
        return Joining(True, both, set())
    replaced = set(overlapping) if replaces else set()
    return Joining(False, replaced, both - replaced)


def following(earlier: DayProfile | None, profile: DayProfile) -> DayProfile:
    """A day keeps its earlier versions, which younger days are compared with."""
    return replace(profile, previous=earlier)


def _times_overlap(table: Table, batch: DayProfile, published: DayProfile) -> bool:
    """True where that is not known."""
    spans = [
        (column.metrics["min_offset"], column.metrics["max_offset"])
        for column in (*batch.columns, *published.columns)
        if match_name(table.time_column or "", [column.name]) and "min_offset" in column.metrics
    ]
    if len(spans) < 2 or spans[0] == spans[1]:
        return True
    (_, end), (start, _) = sorted(spans)
    return bool(start < end or start == end == 0)


def _share_a_row(batch: DayProfile, published: Days) -> bool:
    """Whether both have the same first or last id, time or the like. One that other days have too is only a bound."""
    shared = _ends(batch) & _ends(published[batch.day])
    for day, profile in published.items():
        if shared and day != batch.day:
            shared -= _ends(profile)
    return bool(shared) and published[batch.day].row_count >= FEWEST


def _ends(profile: DayProfile) -> set[tuple[str, str, float | str]]:
    return {
        (column.name, end, float(value) if column.kind in NUMBERS else value)
        for column in profile.columns
        if column.metrics.get("cardinality", 0) >= DISTINCT * profile.row_count
        for end, value in (("min", column.min), ("max", column.max))
        if value is not None
    }


def _is_too_much(batch: int, published: int, usual: float) -> bool:
    """Whether both together are too many rows, and further from the usual than the batch alone."""
    return batch + published > TOO_MANY * usual and batch * (batch + published) > usual**2


def _usual_rows(table: Table, day: date, rows: Rows, left_out: set[date]) -> float | None:
    step = table.step * (7 if table.period == "day" else 1)
    alike = [day - step * count for count in range(1, 5)]
    others = [other for other in alike if other in rows and other not in left_out] or rows.keys() - left_out
    return median(rows[other] for other in others) if others else None
