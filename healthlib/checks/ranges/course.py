"""Where a series is heading, and how far it strays from that: its rhythm, its level and its variation.

Each function takes arrays of (figure, earlier day) on the metric's scale, and gives one number for each figure.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from healthlib.checks.ranges.windows import Positions, at, in_order, last_known, middle, quantile
from healthlib.config.windows import LEVEL_DAYS, WEEKS, WINDOW
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.watches import Watch

TRIAL_DAYS = 7  # a change that ends this soon was a passing one, such as a sale

_DAYS = np.arange(WINDOW)


class Variation(NamedTuple):
    bias: Array  # the median error, as of a level that lags behind a trend
    below: Array
    above: Array

    @property
    def width(self) -> Array:
        return self.below + self.above


class Level(NamedTuple):
    centre: Array
    passing: Array  # the level before a change that is still on trial; else NaN
    errors: Array  # of the earlier days, from what this way of predicting gave them
    variation: Variation


def trial_of(is_daily: bool) -> int:
    """For so many periods, a new normal may yet end."""
    return TRIAL_DAYS if is_daily else 1


def at_the_new_normal(past: Array, ages: Positions, is_daily: bool) -> tuple[Array, Array]:
    """Move the days before a new normal to its level, so that their rhythm and variation still count.

    `ages` are the days since the label, or 0. Also gives how far they were moved, or NaN.
    """
    past, shifts = past.copy() if ages.any() else past, np.full(len(past), np.nan)
    cycle = 7 if is_daily else 1
    for age in set(ages[(ages > 0) & (ages < WINDOW)].tolist()):
        old, new = past[ages == age, :-age], past[ages == age, -age:]
        # Each new day is compared with the last three old ones of its weekday, and a week or a month with any.
        latest = np.concatenate([np.full((len(old), 3 * cycle), np.nan), old], axis=-1)[:, -3 * cycle :]
        moves = new - middle(latest.reshape(-1, 3, cycle).swapaxes(1, 2))[:, np.arange(age) % cycle]
        moves = np.where(np.isnan(moves).all(axis=-1, keepdims=True), new - middle(old)[:, None], moves)
        shift = middle(moves)
        scatter = np.nan_to_num(middle(np.abs(old[:, cycle:] - old[:, :-cycle]))) if old.shape[-1] > cycle else 0
        is_over = last_known(moves[:, : trial_of(is_daily) + 1]) / shift < 0.5
        shifts[ages == age] = np.where((np.abs(shift) > constants.CLEAN_STEP * scatter) & ~is_over, shift, np.nan)
        past[ages == age, :-age] += np.nan_to_num(shifts[ages == age])[:, None]
    return past, shifts


def rhythm(past: Array) -> tuple[Array, Array]:
    """Each weekday's offset, today's first, where that explains much; and by what factor they flatter the past."""
    weeks = past.reshape(-1, WEEKS, 7)
    plain = weeks - middle(weeks)[..., None]
    offsets, is_known = np.nan_to_num(middle(plain.swapaxes(1, 2))), ~np.isnan(plain)
    times = is_known.sum(axis=(1, 2)) / np.maximum(is_known.any(axis=1).sum(axis=1), 1)  # each weekday was seen
    doubt = np.sqrt((times + 1) / np.maximum(times - 1, 0.5))

    def scatter(errors: Array) -> Array:
        ordered, count = in_order(np.abs(errors.reshape(-1, WINDOW)))
        return at(ordered, (count * np.array([[0.9], [0.75]])).astype(np.intp))

    # A step or a sale spoils a week or two. A strong rhythm still shows in the other days.
    most_days, other_days = scatter(plain - offsets[:, None]) * doubt / scatter(plain)
    is_weekly = (times > 1.8) & ((most_days < constants.GAIN) | (other_days < constants.GAIN / 2))
    return offsets * is_weekly[:, None], np.where(is_weekly, doubt, 1.0)


def without_step(past: Array) -> tuple[Array, Array]:
    """Move the days before a clean step that has outlasted its trial to the level after it. Also gives it, or NaN.

    In a short past, the step would otherwise pass for variation, and hide a loss of its own size.
    """
    is_known = ~np.isnan(past)
    mean = np.nansum(past, axis=-1, keepdims=True) / is_known.sum(axis=-1, keepdims=True)
    is_after = np.abs(np.nancumsum(past - mean, axis=-1)).argmax(axis=-1)[:, None] < _DAYS
    after, earlier = middle(np.where([is_after, ~is_after], past, np.nan))[..., None]
    step = after - earlier
    moved = np.where(is_after, past, past + step)
    is_clean = np.abs(step[:, 0]) > constants.CLEAN_STEP * quantile(np.abs(moved - after), 1 - constants.CORE)
    has_lasted = (is_after & (np.abs(past - after) < np.abs(step) / 2)).sum(axis=-1) > TRIAL_DAYS
    is_step = is_clean & has_lasted & ((is_known & ~is_after).sum(axis=-1) > 2)
    return np.where(is_step[:, None], moved, past), np.where(is_step, step[:, 0], np.nan)


def level(past: Array, weights: Array, watch: Watch) -> Level:
    """The median of all days; or of the latest ones, where that has predicted better or has moved away."""
    overall, recent = middle(past), middle(sliding_window_view(past, LEVEL_DAYS, axis=-1))
    off_overall, off_recent = past - overall[:, None], np.full_like(past, np.nan)
    off_recent[:, LEVEL_DAYS:] = past[:, LEVEL_DAYS:] - recent[:, :-1]
    steady, moving = variation(off_overall, weights, watch), variation(off_recent, weights, watch)
    latest, week_ago = recent[:, -1] + moving.bias, recent[:, -1 - TRIAL_DAYS] + 2 * moving.bias
    has_moved = np.abs(recent[:, -1] - overall) > np.maximum(steady.below, steady.above) / 2
    is_tried = (np.count_nonzero(~np.isnan(off_recent), axis=-1) >= LEVEL_DAYS) & ~np.isnan(latest)
    moves = is_tried & ((moving.width < constants.GAIN * steady.width) | has_moved)
    has_jumped = moves & (np.abs(latest - week_ago) > moving.width / 2)
    return Level(
        np.where(moves, latest, overall),
        np.where(has_jumped, week_ago, np.nan),
        np.where(moves[:, None], off_recent - moving.bias[:, None], off_overall),
        Variation(*np.where(moves, moving, steady)),
    )


def variation(errors: Array, weights: Array, watch: Watch) -> Variation:
    """On each side, the core of the errors and their tail together."""
    bias = middle(errors)
    ordered, count = in_order((errors - bias[:, None]) * weights)
    shares = np.array([[constants.CORE], [constants.TRIM]])
    outside, trimmed = np.maximum(count > 1, np.rint(shares * count)).astype(np.intp)
    # The tail reaches out from the core, day by day, until a gap. What lies past that was an incident.
    steps = np.arange((outside - trimmed).max(initial=0) + 1)[:, None]
    left_out = np.maximum(outside - steps, trimmed)
    strayed = np.array([-at(ordered, left_out), at(ordered, count - 1 - left_out)])  # (side, step, figure)
    is_near = strayed[:, 1:] <= constants.GAP * np.fmax(strayed[:, :-1], watch.floor)
    is_joined = np.logical_and.accumulate(is_near | (steps[1:] <= constants.FREQUENT * count), axis=1)
    core = strayed[:, 0]
    tail = np.maximum(core, np.where(is_joined, strayed[:, 1:], -np.inf).max(axis=1, initial=-np.inf))
    if watch.is_total:  # most faults show in these, so their past may hold incidents of every size
        tail = np.minimum(tail, constants.TAIL_CAP * core.mean(axis=0))
    below, above = core + tail
    return Variation(bias, np.maximum(below, constants.LOPSIDED * above), np.maximum(above, constants.LOPSIDED * below))


def on_like_days(errors: Array, pairs: Positions) -> Array:
    """The furthest that two like days of earlier months or years both lay to one side; else NaN."""
    one, other = np.take_along_axis(errors, WINDOW - pairs.reshape(len(errors), -1), 1).reshape(pairs.shape).T
    agreed = np.where(one * other > 0, np.where(np.abs(one) < np.abs(other), one, other), 0).T
    furthest = at(agreed, np.abs(agreed).argmax(axis=-1))
    return np.where(furthest == 0, np.nan, furthest)
