"""A total that rises all month, quarter or year, and then begins again. It is held against its day before."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from healthlib.checks.panel import Mask
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.expected import Range
from healthlib.checks.ranges.windows import Positions, before, count_before, quantile
from healthlib.config.windows import LEARNING_DAYS, WINDOW
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.days import DAILY, DayRange


class _Starts(NamedTuple):
    """Masks of (series, day)."""

    is_to_date: Mask  # it has begun again lately or does so now, and has otherwise risen
    may_begin: Mask
    must_begin: Mask


def is_to_date(sums: Array, days: DayRange) -> Mask:
    return _starts(sums, sums, days).is_to_date


def restarts(block: Block, days: DayRange) -> Mask:
    """The days on which a series has begun again."""
    if not block.watch.is_sum:
        return np.zeros(block.value.shape, bool)
    starts = _starts(block.value, block.value, days)
    return starts.is_to_date & starts.may_begin


def from_the_day_before(block: Block, days: DayRange, judged: slice, expected: Range, excluded: Mask) -> Range:
    """It must not fall, nor gain far more than a day does. A first figure may be as small as it likes."""
    if not block.watch.is_sum:
        return expected
    fine = np.where(excluded, np.nan, block.value)
    starts = _starts(block.value, fine, days)
    applies = starts.is_to_date[:, judged]
    if not applies.any():
        return expected
    earlier, last = _day_before(fine)
    elapsed = np.where(starts.must_begin, [day.day for day in days], np.arange(len(days)) - last)
    start = np.where(starts.must_begin, 0, earlier)
    gains = before(np.where(fine > start, (fine - start) / elapsed, np.nan), WINDOW)
    most = start + elapsed * constants.DAYS_GAIN * quantile(gains, 1 - constants.CORE)
    floor, floor_day = _day_before(np.where(fine > most, np.nan, fine))  # a day that was too high is no floor
    beginnings = np.cumsum(starts.must_begin, axis=-1)
    is_first = starts.may_begin | (beginnings > np.take_along_axis(beginnings, floor_day, axis=-1))
    least = np.where(is_first, 0, floor)
    centre = np.where(starts.must_begin, elapsed * quantile(gains, 0.5), np.where(is_first, earlier, floor))
    on_scale = block.watch.scale.to(np.array([centre, least, np.fmax(most, centre)])[..., judged], expected.unit)
    figures: dict[str, Array | float] = dict(zip(("centre", "least", "most"), on_scale, strict=True))
    figures |= {"below": constants.TOTAL_FLOOR, "above": block.watch.floor, "run_peak": 0, "has_only_risen": 1}
    return replace(expected, **{x: np.where(applies, figure, getattr(expected, x)) for x, figure in figures.items()})


def _starts(sums: Array, fine: Array, days: DayRange) -> _Starts:
    """`fine` lacks the days of harm, which teach nothing."""
    earlier, last = _day_before(fine)
    months = np.array([day.month - 1 for day in days])
    is_new_month, is_new_quarter = months[last] != months, months[last] // 3 != months // 3
    rose, fell, halved = fine > earlier, fine < earlier, fine < earlier / 2
    may_be_monthly = count_before(halved & is_new_month, WINDOW) >= count_before(rose & is_new_month, WINDOW)
    may_begin = is_new_quarter | (is_new_month & may_be_monthly)
    is_monthly = count_before(halved & may_begin & ~is_new_quarter, WINDOW) > 0
    has_begun = count_before(halved & may_begin, WINDOW) > 0
    begins = may_begin & (sums > 0) & (sums < earlier / 2)
    has_risen = count_before(rose, WINDOW) >= LEARNING_DAYS + 10 * count_before(fell & ~is_new_month, WINDOW)
    must_begin = begins | (may_begin & is_monthly)
    return _Starts((has_begun | begins) & has_risen & (days.period == DAILY), may_begin, must_begin)


def _day_before(sums: Array) -> tuple[Array, Positions]:
    """For each day, the last figure before it, and that figure's day."""
    known = np.where(np.isnan(sums), 0, np.arange(sums.shape[-1]))
    last = np.pad(np.maximum.accumulate(known, axis=-1)[:, :-1], ((0, 0), (1, 0)))
    return np.take_along_axis(sums, last, axis=-1), last
