"""The one rule: from a series' past, the range in which its next figure should lie.

It takes many figures at once, each of one series on one day. docs/detection.md has the steps in words.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from healthlib.checks.ranges import course
from healthlib.checks.ranges.windows import Positions, last_known, middle
from healthlib.config.windows import LEARNING_DAYS, WEEKS
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.watches import HOURS, Harm, Scale, Watch

LASTING_DAYS = 2


@dataclass(frozen=True)
class Past:
    """The nine weeks before each figure, as (figure, earlier day), oldest first. NaN where a day is left out."""

    values: Array
    rows: Array  # behind each value
    units: Array | None
    others: Array | None  # what the other rows of its day did, on the scale
    new_normal_ages: Positions  # the days since the latest such label, or 0
    like_days: Positions
    is_daily: bool


class Traits(NamedTuple):
    """What is known of each figure's own day, apart from the figure."""

    watch: Watch
    rows: Array
    noise: Array  # the standard deviation that one row contributes, on the scale
    others: Array
    series: Array  # how many of its kind are tested


@dataclass(frozen=True)
class Range:
    """On the scale. A figure is ordinary from `least - below` to `most + above`."""

    unit: Array
    centre: Array
    least: Array  # the lowest and the highest that the centre may be, such as at a month's end
    most: Array
    below: Array
    above: Array
    known: Array  # the earlier days that it rests on
    usual_rows: Array
    lately: Array  # how far each of the last days lay to one side of the centre; else 0


def expected_range(past: Past, traits: Traits) -> tuple[Range, Array]:
    """With it come the errors of the earlier days."""
    unit, scaled = _scale(past, traits.watch)
    expected, errors = _course(past, scaled if past.others is None else scaled - past.others, unit, traits.watch)
    expected = _with_the_other_rows(expected, past, traits)
    expected = _for_its_rows(expected, past, traits)
    expected = _for_many_series(expected, traits)
    expected = _with_floor(expected, traits.watch)
    return _of_a_running_total(expected, scaled, traits.watch), errors


def _scale(past: Past, watch: Watch) -> tuple[Array, Array]:
    """The unit is that of the earlier days. By the day's own, any maximum would look usual."""
    if watch.scale is Scale.CLOCK:
        unit = np.angle(np.nansum(np.exp(2j * np.pi * past.values / HOURS), axis=-1)) * HOURS / (2 * np.pi) % HOURS
    elif past.units is not None:
        unit = middle(past.units)
    else:
        unit = np.full(len(past.values), watch.unit)
    return unit, watch.scale.to(past.values, unit[:, None])


def _course(past: Past, scaled: Array, unit: Array, watch: Watch) -> tuple[Range, Array]:
    """Rhythm, level and variation. Most series never move, such as the nulls of a column that has none."""
    known, lowest = np.count_nonzero(~np.isnan(scaled), axis=-1).astype(float), np.fmin.reduce(scaled, axis=-1)
    usual_rows = middle(past.rows)
    figures, errors = np.array([lowest, lowest, lowest, *np.zeros((3, len(known)))]), scaled - lowest[:, None]
    if (moves := np.fmax.reduce(scaled, axis=-1) > lowest).any():
        # Small days stray further, and say less of how far an ordinary one does.
        weights = np.sqrt(np.fmin(past.rows / usual_rows[:, None], 1))[moves]
        some = replace(past, new_normal_ages=past.new_normal_ages[moves], like_days=past.like_days[moves])
        figures[:, moves], errors[moves] = _moving_course(some, scaled[moves], weights, watch)
    centre, least, most, below, above, lately = figures
    doubt = 1 + constants.SHORT_PAST / np.maximum(known, 1)  # a short past has not shown its whole range yet
    return Range(unit, centre, least, most, below * doubt, above * doubt, known, usual_rows, lately), errors


def _moving_course(past: Past, scaled: Array, weights: Array, watch: Watch) -> tuple[list[Array], Array]:
    trial = course.TRIAL_DAYS if past.is_daily else 1
    scaled, accepted = course.at_the_new_normal(scaled, past.new_normal_ages, trial)
    offsets, doubt = course.rhythm(scaled) if past.is_daily else (np.zeros((len(scaled), 7)), np.ones(len(scaled)))
    plain, step = course.without_step(scaled - np.tile(offsets, WEEKS))
    level = course.level(plain, weights, watch)
    # A series may go back to where it was, unless that is harm and the change has outlasted its trial.
    change = np.where(np.isnan(step), accepted, step)
    is_loss = ((change > 0) & (Harm.FALL in watch.harm)) | ((change < 0) & (Harm.RISE in watch.harm))
    is_on_trial = np.isnan(step) & (past.new_normal_ages <= trial)
    former = np.where(is_loss & ~is_on_trial, np.nan, level.centre - change)
    seasonal = level.centre + course.on_like_days(level.errors, past.like_days)
    centres = np.array([level.centre, level.passing, former, seasonal]) + offsets[:, 0]
    reach = constants.REACH * doubt
    figures = [centres[0], np.fmin.reduce(centres), np.fmax.reduce(centres)]
    figures += [reach * level.variation.below, reach * level.variation.above, _lately(plain - level.centre[:, None])]
    return figures, level.errors * weights


def _lately(errors: Array) -> Array:
    is_known = ~np.isnan(errors)
    latest = np.where(np.cumsum(is_known[:, ::-1], axis=-1)[:, ::-1] <= LASTING_DAYS, errors, np.nan)
    lately: Array = np.fmax(np.fmin.reduce(latest, axis=-1), 0) + np.fmin(np.fmax.reduce(latest, axis=-1), 0)
    return lately


def _with_the_other_rows(expected: Range, past: Past, traits: Traits) -> Range:
    """A segment or a group moves with the other rows of its day, though on an odd day by more or by less."""
    if past.others is None:
        return expected
    usual = middle(past.others[:, :: 7 if past.is_daily else 1])
    slack = constants.WITH_OTHERS * np.nan_to_num(np.abs(traits.others - usual))
    centre, least, most = (each + traits.others for each in (expected.centre, expected.least, expected.most))
    return replace(expected, centre=centre, least=least - slack, most=most + slack)


def _for_its_rows(expected: Range, past: Past, traits: Traits) -> Range:
    """A small day strays further, and a few rows move by chance.

    Rows need not be a random sample: a table with one for each state varies far less than one would. So chance counts
    only as far as the past shows some.
    """
    rows, chance = traits.rows, traits.noise / np.sqrt(traits.rows)
    if traits.watch.is_total:  # a count rests on as many rows as it says
        rows = np.fmax(np.abs(traits.watch.scale.back(expected.centre, expected.unit)), 1)
        chance = traits.noise * np.sqrt(rows) / np.hypot(rows, expected.unit)
    smaller = np.sqrt(np.fmax(expected.usual_rows / rows, 1)) if not traits.watch.is_sum else np.ones_like(rows)
    below, above = expected.below * smaller, expected.above * smaller
    chance = np.fmin(constants.SIGMAS * np.nan_to_num(chance), below + above)
    return replace(expected, below=np.fmax(below, chance), above=np.fmax(above, chance))


def _for_many_series(expected: Range, traits: Traits) -> Range:
    """Of a thousand series, some stray far on any day."""
    factor = np.fmax(traits.series, 1) ** constants.MANY
    return replace(expected, below=expected.below * factor, above=expected.above * factor)


def _with_floor(expected: Range, watch: Watch) -> Range:
    """A range is never narrower than a change that matters."""
    fall = watch.floor if watch.least_loss is None else watch.least_loss * expected.least
    is_rule = ~((expected.centre < watch.applies[0]) | (expected.centre > watch.applies[1]))
    below, above = np.fmax(expected.below, fall), np.fmax(expected.above, watch.floor)
    return replace(expected, below=np.where(is_rule, below, np.inf), above=np.where(is_rule, above, np.inf))


def _of_a_running_total(expected: Range, scaled: Array, watch: Watch) -> Range:
    """A total that has only ever risen must not fall. It may catch up on many days at once."""
    if not watch.is_sum:
        return expected
    highest, latest = np.fmax.accumulate(scaled, axis=-1), last_known(scaled)
    has_only_risen = ~(scaled < highest).any(axis=-1) & ((np.diff(highest) > 0).sum(axis=-1) >= LEARNING_DAYS // 2)
    has_only_risen &= expected.known >= LEARNING_DAYS
    return replace(
        expected,
        centre=np.where(has_only_risen, latest, expected.centre),
        least=np.where(has_only_risen, latest, expected.least),
        most=np.where(has_only_risen, np.fmax(expected.most, latest), expected.most),
        above=np.where(has_only_risen, np.fmax(expected.above, np.log(2)), expected.above),
        below=np.where(has_only_risen, constants.TOTAL_FLOOR, expected.below),
    )
