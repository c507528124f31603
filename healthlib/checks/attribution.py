"""Which segment of a table holds a day's change."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from statistics import median

from healthlib.model.profiles import Slice

STANDS_OUT = 0.75  # of the change
OVER_ITS_SIZE = 0.25  # and this much more than its share of the rows
SIGMAS = 3.5  # and this much more than chance would give it


@dataclass(frozen=True)
class Contribution:
    by: str
    segment: int
    share: float  # of the change
    weight: float  # its usual share of the rows
    change: float  # in rows, or in the metric's own sum
    cases: float  # the rows that show the change, in all segments

    @property
    def stands_out(self) -> bool:
        """It holds most of the change, the other rows are far less touched, and that is no chance."""
        share, weight = self.share, self.weight
        is_most = share >= STANDS_OUT and share - weight >= min(OVER_ITS_SIZE, 0.8 * (1 - weight)) > 0.04
        spares_others = 4 * (1 - share) * weight <= share * (1 - weight)
        return (
            is_most
            and spares_others
            and (share - weight) * math.sqrt(self.cases) >= SIGMAS * math.sqrt(weight * (1 - weight))
        )


def contributions(
    slices: Sequence[Slice], day: date, baseline: Sequence[date], of_rows: bool, counts: bool
) -> list[Contribution]:
    """Each category's part in the change, the one that is most out of proportion first.

    `counts` says that the change is a number of rows, and no sum of amounts.
    """
    columns = dict.fromkeys(each.by for each in slices)
    found = [
        contribution
        for by in columns
        for contribution in _split([each for each in slices if each.by == by], day, baseline, of_rows, counts)
    ]
    return sorted(found, key=lambda each: (not each.stands_out, each.weight - each.share))


def expected_of(target: Sequence[Slice], source: Sequence[Slice], day: date, baseline: Sequence[date]) -> list[Slice]:
    """The source's segments of a day, each with the share of its rows that the target had on the baseline's days."""

    def rows(slices: Sequence[Slice], like: Slice, alone: bool) -> int:
        past = (each for each in slices if each.by == like.by and each.day in baseline)
        return sum(each.rows for each in past if not alone or each.segment == like.segment)

    def kept(like: Slice) -> float:
        pairs = ((rows(target, like, alone), rows(source, like, alone)) for alone in (True, False))
        return next((ours / theirs for ours, theirs in pairs if theirs), 1.0)

    return [replace(each, rows=round(each.rows * kept(each))) for each in source if each.day == day]


def _split(
    slices: Sequence[Slice], day: date, baseline: Sequence[date], of_rows: bool, counts: bool
) -> Iterator[Contribution]:
    today = {each.segment: each for each in slices if each.day == day}
    past: dict[int, dict[date, Slice]] = {}
    for each in slices:
        if each.day in baseline:
            past.setdefault(each.segment, {})[each.day] = each
    overall = _average([each for days in past.values() for each in days.values()])
    changes, sizes = {}, {}
    for segment in {*today, *past}:
        days, now = past.get(segment, {}), today.get(segment)
        if of_rows:
            sizes[segment] = median(days[each].rows if each in days else 0 for each in baseline)
            changes[segment] = (now.rows if now else 0) - sizes[segment]
        elif now:
            usual = _average(list(days.values()))
            sizes[segment] = now.rows
            changes[segment] = now.total - now.counted * (usual if usual is not None else overall or 0.0)
    # Shares are of the change in the day's direction, so that opposite changes cannot push one past 100%.
    sign = 1 if sum(changes.values()) > 0 else -1
    moved = sum(max(sign * change, 0) for change in changes.values())
    for segment, change in changes.items():
        if sign * change > 0:
            weight = sizes[segment] / (sum(sizes.values()) or 1)
            cases = moved if counts else sizes[segment]
            yield Contribution(slices[0].by, segment, sign * change / moved, weight, change, cases)


def _average(slices: Sequence[Slice]) -> float | None:
    counted = sum(each.counted for each in slices)
    return sum(each.total for each in slices) / counted if counted else None
