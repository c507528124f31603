"""A total that rises all month, quarter or year, and then begins again. It is held against its day before."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from healthlib.checks.panel import Mask
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.expected import Range
from healthlib.checks.ranges.windows import Positions, at, before, count_before, in_order
from healthlib.config.windows import LEARNING_DAYS, WINDOW
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.days import DAILY, DayRange

_MONTH = 30.5  # days


class _Starts(NamedTuple):
    """Masks of (series, day)."""

    is_to_date: Mask  # it has begun again lately or does so now, and has otherwise risen
    is_first: Mask  # it has no figure yet in its month, quarter or year


def is_to_date(sums: Array, days: DayRange) -> Mask:
    return _starts(sums, sums, days).is_to_date


def restarts(block: Block, days: DayRange) -> Mask:
    """The days on which a series has begun again."""
    if not block.watch.is_sum:
        return np.zeros(block.value.shape, bool)
    starts = _starts(block.value, block.value, days)
    return starts.is_to_date & starts.is_first


def from_the_day_before(block: Block, days: DayRange, judged: slice, expected: Range, excluded: Mask) -> Range:
    """It must not fall, nor gain far more than on its best days, nor begin with less than on its worst."""
    if not block.watch.is_sum:
        return expected
    value, fine = block.value, np.where(excluded, np.nan, block.value)
    applies = _starts(value, fine, days).is_to_date[:, judged]
    if not applies.any():
        return expected
    start, elapsed = _start(value, fine, days)
    gains, count = in_order(before(np.maximum((fine - start) / elapsed, 0), WINDOW))
    # Nine weeks hold two billing days, and one odd day is no example.
    smallest, usual, largest = at(gains, np.array([np.ones_like(count), count // 2, count - 2]))
    largest *= constants.DAYS_GAIN
    # After one odd day's gain, it may go back to where it was, or on from there.
    start, elapsed = _start(value, np.where(value > start + elapsed * largest, np.nan, fine), days)
    yesterday, _ = _day_before(value)
    is_usual = (yesterday + smallest / constants.DAYS_GAIN <= value) & (value <= yesterday + largest)
    goes_on = is_usual & (start <= yesterday) & ((start > 0) | (yesterday < elapsed * largest))
    start, elapsed = np.where(goes_on, yesterday, start), np.where(goes_on, 1, elapsed)
    has_fallen = (value < start) & (start > 0)
    totals = start + elapsed * np.where(has_fallen, 0, [usual, smallest, largest])
    on_scale = block.watch.scale.to(totals[..., judged], expected.unit)
    figures: dict[str, Array | Mask | float] = dict(zip(("centre", "least", "most"), on_scale, strict=True))
    figures |= {"below": constants.TOTAL_FLOOR, "above": block.watch.floor, "run_peak": 0}
    figures |= {"has_only_risen": has_fallen[:, judged]}
    return replace(expected, **{x: np.where(applies, figure, getattr(expected, x)) for x, figure in figures.items()})


def _start(sums: Array, fine: Array, days: DayRange) -> tuple[Array, Array]:
    """The figure that each day has gained on, and in how many days."""
    (earlier, last), is_first = _day_before(fine), _starts(sums, fine, days).is_first
    return np.where(is_first, 0, earlier), np.where(is_first, [day.day for day in days], np.arange(len(days)) - last)


def _starts(sums: Array, fine: Array, days: DayRange) -> _Starts:
    """`fine` lacks the days of harm, which teach nothing."""
    earlier, last = _day_before(fine)
    months = np.array([12 * day.year + day.month - 1 for day in days])
    # The months of the longest period that has begun since the figure before.
    length = np.select([months[last] // each != months // each for each in (12, 3, 1)], [12, 3, 1])
    rose, fell = fine > earlier, fine < earlier
    days_gain = count_before(np.where(rose, fine - earlier, 0), WINDOW) / count_before(fine >= earlier, WINDOW)
    # It begins again only if it is no larger than such a period makes it, and did not go on the last time.
    went_on = count_before(rose & (length > 0) & (last == _day_before(sums)[1]), WINDOW)
    began = count_before((fine < earlier / 2) & (fine > 0) & (length == 1), WINDOW)
    may_begin = (earlier < 2 * _MONTH * length * days_gain) & ((length > 1) | (began >= went_on))
    begins = may_begin & (sums >= 0) & (sums < earlier / 2)
    has_begun = count_before(begins & ~np.isnan(fine), WINDOW) > 0
    has_risen = count_before(rose, WINDOW) >= LEARNING_DAYS + 10 * count_before(fell & ~begins, WINDOW)
    is_first = begins | ((length > 0) & has_begun & (began > went_on))
    return _Starts((has_begun | begins) & has_risen & (days.period == DAILY), is_first)


def _day_before(sums: Array) -> tuple[Array, Positions]:
    """For each day, the last figure before it, and that figure's day."""
    known = np.where(np.isnan(sums), 0, np.arange(sums.shape[-1]))
    last = np.pad(np.maximum.accumulate(known, axis=-1)[:, :-1], ((0, 0), (1, 0)))
    return np.take_along_axis(sums, last, axis=-1), last
