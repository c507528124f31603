"""The level that slow harm is measured from. A baseline follows a trend, so it alone would never see one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.expected import Range
from healthlib.checks.ranges.windows import before, middle
from healthlib.config.windows import LEARNING_DAYS, WINDOW
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.days import DayRange, Period
from healthlib.model.verdicts import Label, LabelKind

CREEP_FLOORS = 2.0  # the level may move from the reference by one range, or this many of the least change that matters


def against_the_start(inputs: CheckInputs, block: Block, expected: Range, widen: Array, recovering: Mask) -> Range:
    """Where the level has crept away from the reference, a figure is held against that."""
    if not block.watch.creeps or not inputs.watched_since:
        return expected
    allowed = np.fmax(expected.above, CREEP_FLOORS * block.watch.floor)
    limit = allowed * widen * np.where(recovering, constants.RECOVERY, 1)
    if not (expected.centre > limit).any():
        return expected
    reference = _reference_levels(inputs, block)
    has_crept = expected.centre > reference + limit
    centre, least, most = (
        np.where(has_crept, reference, end) for end in (expected.centre, expected.least, expected.most)
    )
    return replace(expected, centre=centre, least=least, most=most)


def reference_days(
    since: date | None, first_day: date | None, labels: Sequence[Label], period: Period
) -> dict[date, DayRange]:
    """By the day from which each applies: the last two weeks before the watch, and two weeks of each new normal."""
    if since is None:
        return {}
    first = max(since - period * LEARNING_DAYS, first_day or date.min)
    starts = {since: first} | {
        label.day: label.through or label.day
        for label in labels
        if label.kind is LabelKind.NEW_NORMAL and (label.through or label.day) > first
    }
    return {day: DayRange(starts[day], starts[day] + period * (LEARNING_DAYS - 1), period) for day in sorted(starts)}


def _reference_levels(inputs: CheckInputs, block: Block) -> Array:
    """An array of (series, judged day) on the metric's scale, with NaN where there is no reference yet."""
    panel, days = inputs.panel, inputs.days
    found = np.full((len(block.keys), len(days)), np.nan)
    first_day = inputs.state.first_day if inputs.state else None
    for start, reference in reference_days(inputs.watched_since, first_day, inputs.labels, days.period).items():
        found[:, max(days.index(start), 0) :] = np.nan
        holding = panel if reference.first >= panel.days.first else inputs.reference
        if holding and reference.first in holding.days and reference.last < days.last:
            level = _level(holding, block, reference)[:, None]
            if np.isnan(level).any():  # a column that came later has only its own past to go by
                level = np.where(np.isnan(level), middle(before(block.scaled, WINDOW, inputs.judged)[..., :14]), level)
            later = np.array([day > reference.last and day >= start for day in days])
            found = np.where(later, level, found)
    return found


def _level(panel: Panel, block: Block, days: DayRange) -> Array:
    wanted = panel.mask([days])
    shares = np.array([panel.figures_of(key.column).series(block.metric.name)[wanted] for key in block.keys])
    return middle(np.arcsin(np.sqrt(np.where(shares < 1, shares, np.nan))))
