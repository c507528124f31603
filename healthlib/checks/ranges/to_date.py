"""A total that rises all month and begins again in the next. No range follows that, so its last day is its limit."""

from dataclasses import replace

import numpy as np

from healthlib.checks.panel import Mask
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.expected import Range
from healthlib.checks.ranges.windows import count_before
from healthlib.config.windows import LEARNING_DAYS, WINDOW
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.days import DAILY, DayRange


def is_month_to_date(sums: Array, days: DayRange) -> Mask:
    """(series, day): it has begun again in each new month, and has otherwise risen."""
    earlier, is_new_month = _day_before(sums, days)
    rises, falls = sums > earlier, sums < earlier

    def so_far(flags: Mask) -> Array:
        return flags + count_before(flags, WINDOW)

    begins_again = (so_far(falls & is_new_month) > 0) & (so_far(rises & is_new_month) == 0)
    has_risen = count_before(rises, WINDOW) >= LEARNING_DAYS + 10 * count_before(falls & ~is_new_month, WINDOW)
    is_to_date: Mask = begins_again & has_risen & (days.period == DAILY)
    return is_to_date


def restarts(block: Block, days: DayRange) -> Mask:
    """The days on which a series has begun again."""
    if not block.watch.is_sum:
        return np.zeros(block.value.shape, bool)
    return is_month_to_date(block.value, days) & _day_before(block.value, days)[1]


def not_below_the_day_before(block: Block, days: DayRange, judged: slice, expected: Range, excluded: Mask) -> Range:
    """A month's first figure may be as small as it likes."""
    if not block.watch.is_sum or not (is_to_date := is_month_to_date(block.value, days)[:, judged]).any():
        return expected
    earlier, is_new_month = (each[:, judged] for each in _day_before(np.where(excluded, np.nan, block.value), days))
    least = block.watch.scale.to(np.where(is_new_month, 0, earlier), expected.unit)
    figures: dict[str, Array | float] = {
        "centre": least,
        "least": least,
        "most": np.fmax(expected.most, least),
        "below": constants.TOTAL_FLOOR,
        "run_peak": 0,
        "has_only_risen": 1,
    }
    return replace(expected, **{x: np.where(is_to_date, figure, getattr(expected, x)) for x, figure in figures.items()})


def _day_before(sums: Array, days: DayRange) -> tuple[Array, Mask]:
    """For each day, the last figure before it, and whether that is of an earlier month."""
    known = np.where(np.isnan(sums), 0, np.arange(len(days)))
    last = np.pad(np.maximum.accumulate(known, axis=-1)[:, :-1], ((0, 0), (1, 0)))
    months = np.array([day.month for day in days])
    return np.take_along_axis(sums, last, axis=-1), months[last] != months
