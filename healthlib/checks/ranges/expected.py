"""The one rule: from a series' past, the range in which its next figure should lie.

It takes many figures at once, each of one series on one day. docs/detection.md has the steps in words.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from healthlib.checks.ranges import course
from healthlib.checks.ranges.windows import Positions, at, in_order, last_known, median_of, middle
from healthlib.config.windows import LEARNING_DAYS, WEEKS
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.watches import HOURS, Harm, Scale, Watch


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
    odd_days: Array  # those of them that differ from their median at all
    usual_rows: Array
    run_days: Array  # for which the series has been outside the range on one side, up to the day before
    run_peak: Array  # how far it was from the centre then, at most
    has_only_risen: Array  # 1 for a running total


def expected_range(past: Past, traits: Traits) -> tuple[Range, Array]:
    """With it comes how far each earlier day lay from its own centre, where -1 and 1 are the edges of this range."""
    unit, scaled = _scale(past, traits.watch)
    expected, errors = _course(past, scaled if past.others is None else scaled - past.others, unit, traits.watch)
    expected = _with_the_other_rows(expected, past, traits)
    expected = _for_its_rows(expected, past, traits)
    expected = _for_many_series(expected, traits)
    expected = _with_floor(expected, traits.watch)
    severities = errors / np.where(errors < 0, expected.below[:, None], expected.above[:, None])
    if traits.watch.is_sum:
        expected, severities = _of_a_running_total(expected, severities, scaled)
    return _with_its_run(expected, severities), severities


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
    """Rhythm, level and variation. Most series stay within their floor, and need only their median and their ends."""
    ordered, count = in_order(scaled)
    median, lowest, highest = median_of(ordered, count), ordered[:, 0], at(ordered, count - 1)
    known, usual_rows = count.astype(float), middle(past.rows)
    odd_days = known - np.count_nonzero(scaled == median[:, None], axis=-1)
    figures, errors = np.array([median, median, median, median - lowest, highest - median]), scaled - median[:, None]
    if (moves := highest - lowest > np.minimum(watch.floor, _least_fall(watch, lowest))).any():
        # Small days stray further, and say less of how far an ordinary one does.
        weights = np.sqrt(np.fmin(past.rows[moves] / usual_rows[moves, None], 1))
        some = replace(past, new_normal_ages=past.new_normal_ages[moves], like_days=past.like_days[moves])
        # Single precision is enough for distances from the median, and sorts several times as fast.
        found, errors[moves] = _moving_course(some, errors[moves].astype("f4"), weights.astype("f4"), watch)
        figures[:3, moves], figures[3:, moves] = median[moves] + found[:3], found[3:]
    centre, least, most, below, above = figures
    doubt = 1 + constants.SHORT_PAST / np.maximum(known, 1)  # a short past has not shown its whole range yet
    return Range(
        unit, centre, least, most, below * doubt, above * doubt, known, odd_days, usual_rows, *np.zeros((3, len(known)))
    ), errors


def _moving_course(past: Past, scaled: Array, weights: Array, watch: Watch) -> tuple[list[Array], Array]:
    scaled, accepted = course.at_the_new_normal(scaled, past.new_normal_ages, past.is_daily)
    offsets, doubt = course.rhythm(scaled) if past.is_daily else (np.zeros((len(scaled), 7)), np.ones(len(scaled)))
    plain, step = course.without_step(scaled - np.tile(offsets, WEEKS))
    level = course.level(plain, weights, watch)
    # A series may go back to where it was, unless that is harm and the change has outlasted its trial.
    change = np.where(np.isnan(step), accepted, step)
    is_loss = ((change > 0) & (Harm.FALL in watch.harm)) | ((change < 0) & (Harm.RISE in watch.harm))
    is_on_trial = np.isnan(step) & (past.new_normal_ages <= course.trial_of(past.is_daily))
    former = np.where(is_loss & ~is_on_trial, np.nan, level.centre - change)
    seasonal = level.centre + course.on_like_days(level.errors, past.like_days)
    centres = np.array([level.centre, level.passing, former, seasonal]) + offsets[:, 0]
    reach = constants.REACH * doubt
    figures = [centres[0], np.fmin.reduce(centres), np.fmax.reduce(centres)]
    figures += [reach * level.variation.below, reach * level.variation.above]
    return figures, level.errors * weights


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
    if traits.watch.is_total:  # a count rests on as many rows as it says, and a sum on as many as it takes
        rows = np.fmax(np.abs(traits.watch.scale.back(expected.centre, expected.unit)), traits.noise)
        chance = np.sqrt(traits.noise * rows) / np.hypot(rows, expected.unit)
    smaller = np.sqrt(np.fmax(expected.usual_rows / rows, 1)) if not traits.watch.is_sum else np.ones_like(rows)
    below, above = expected.below * smaller, expected.above * smaller
    chance = constants.SIGMAS * np.nan_to_num(chance)
    # That none of a few rows come is likelier than the scale of shares makes it seem.
    down, up = np.fmin([chance * (np.sqrt(2) if traits.watch.scale is Scale.SHARE else 1), chance], below + above)
    return replace(expected, below=np.fmax(below, down), above=np.fmax(above, up))


def _for_many_series(expected: Range, traits: Traits) -> Range:
    """Of a thousand series, some stray far on any day."""
    factor = np.fmax(traits.series, 1) ** constants.MANY
    return replace(expected, below=expected.below * factor, above=expected.above * factor)


def _with_floor(expected: Range, watch: Watch) -> Range:
    """A range is never narrower than a change that matters."""
    usual = np.abs(expected.centre) if watch.signed else expected.centre
    is_rule = ~((usual < watch.applies[0]) | (usual > watch.applies[1]))
    below, above = np.fmax(expected.below, _least_fall(watch, expected.least)), np.fmax(expected.above, watch.floor)
    return replace(expected, below=np.where(is_rule, below, np.inf), above=np.where(is_rule, above, np.inf))


def _least_fall(watch: Watch, usual: Array) -> Array | float:
    return watch.floor if watch.least_loss is None else watch.least_loss * usual


def _of_a_running_total(expected: Range, severities: Array, scaled: Array) -> tuple[Range, Array]:
    """A total that has only ever risen must not fall, unless from a day that was too high."""
    ordinary = np.where(severities > 1, np.nan, scaled)
    steps, latest = np.diff(scaled, prepend=np.nan), last_known(ordinary)
    rises, has_fallen = (steps > 0).sum(axis=-1), (ordinary < np.fmax.accumulate(ordinary, axis=-1)).any(axis=-1)
    is_running = (rises >= LEARNING_DAYS) & ((steps < 0).sum(axis=-1) <= constants.FREQUENT * rises)
    has_only_risen, centre = is_running & ~has_fallen, np.fmax(latest, np.fmin(expected.centre, last_known(scaled)))
    running: dict[str, Array | float] = {
        "centre": centre,
        "least": latest,
        "most": np.fmax(expected.most, centre),
        "below": constants.TOTAL_FLOOR,
        "has_only_risen": 1,
    }
    figures = {name: np.where(has_only_risen, figure, getattr(expected, name)) for name, figure in running.items()}
    of_steps = np.where(steps < 0, steps / constants.TOTAL_FLOOR, np.fmax(severities, 0))
    return replace(expected, **figures), np.where(is_running[:, None], of_steps, severities)


def _with_its_run(expected: Range, severities: Array) -> Range:
    """A change that goes on is no new chance each day."""
    latest = last_known(severities)
    if not (np.abs(latest) > 1).any():
        return expected
    side = np.sign(latest)[:, None]
    is_in_run = np.logical_and.accumulate(~(side * severities <= 1)[:, ::-1], axis=-1)[:, ::-1] & ~np.isnan(severities)
    peak = np.where(is_in_run, side * severities, 0).max(axis=-1)
    days = is_in_run.sum(axis=-1).astype(float)
    return replace(
        expected, run_days=days, run_peak=np.nan_to_num(peak * np.where(latest < 0, -expected.below, expected.above))
    )
