"""Which segment of a table holds a day's change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from statistics import median

from healthlib.model.profiles import Slice

STANDS_OUT = 0.6  # of the change
OVER_ITS_SIZE = 0.25  # and this much more than its share of the rows


@dataclass(frozen=True)
class Contribution:
    by: str
    segment: int
    share: float  # of the change
    weight: float  # its usual share of the rows
    change: float  # in rows, or in the metric's own sum

    @property
    def stands_out(self) -> bool:
        return (
            self.share >= STANDS_OUT and self.share - self.weight >= min(OVER_ITS_SIZE, 0.8 * (1 - self.weight)) > 0.04
        )


def contributions(slices: Sequence[Slice], day: date, baseline: Sequence[date], of_rows: bool) -> list[Contribution]:
    """Each category's part in the change, the one that is most out of proportion first."""
    columns = dict.fromkeys(each.by for each in slices)
    found = [
        contribution
        for by in columns
        for contribution in _split([each for each in slices if each.by == by], day, baseline, of_rows)
    ]
    return sorted(found, key=lambda each: (not each.stands_out, each.weight - each.share))


def _split(slices: Sequence[Slice], day: date, baseline: Sequence[date], of_rows: bool) -> Iterator[Contribution]:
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
            yield Contribution(
                slices[0].by, segment, sign * change / moved, sizes[segment] / (sum(sizes.values()) or 1), change
            )


def _average(slices: Sequence[Slice]) -> float | None:
    counted = sum(each.counted for each in slices)
    return sum(each.total for each in slices) / counted if counted else None
