"""A range has two edges on each side. Past the first a figure is a notice, and past the second an alert."""

from typing import NamedTuple

import numpy as np

from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.expected import Range
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.watches import Harm, Scale

FALL, RISE = -1, 1
LASTING_DAYS = 2

_TINY = 1e-9


class Edges(NamedTuple):
    """Distances from the centre on one side, on the scale, as (series, judged day)."""

    range: Array
    alert: Array
    harm: Array  # from which a change is harm
    unit: Array  # of severity: the range as it is on an ordinary day


def edges(block: Block, judged: slice, expected: Range, side: int, widen: Array, harmed_days: Array) -> Edges:
    """`harmed_days` are those of harm that each figure follows, up to two."""
    watch, centre = block.watch, expected.centre
    if not (watch.falls if side == FALL else watch.rises):
        return Edges(*np.full((len(Edges._fields), *centre.shape), np.inf))
    end, margin = (expected.least, expected.below) if side == FALL else (expected.most, expected.above)
    stray, few = (_moved_by(rows, block, judged, expected, side) for rows in (constants.STRAY_ROWS, constants.FEW_ROWS))
    edge = side * (end - centre) + np.fmax(margin, stray) * widen
    direction = Harm.FALL if side == FALL else Harm.RISE
    can_harm, is_sharp = direction in watch.harm, direction in watch.sharp
    harm = np.fmax(watch.harm_from, watch.harm_share * np.abs(centre)) if can_harm else np.full_like(edge, np.inf)
    least = np.fmax(edge, harm) if watch.is_quiet else edge  # that can be an alert

    alert = np.fmax(constants.CLEAR_SEVERITY * edge, least)
    if is_sharp:
        alert = np.minimum(alert, np.fmax(constants.SHARP_SEVERITY * edge, harm))
    # Nothing is clearer than all of it: no such rows, or nothing but nulls.
    alert = np.fmin(alert, np.fmax(np.fmax(edge, harm), _to_the_end(block, centre, side)))
    alert = np.fmax(alert, few * widen)
    # An alert lasts while its figure is outside, and so neither ends early nor is told twice.
    alert = np.where(side * expected.run_peak > alert, least, alert)
    # Harm that is barely outside is no chance on its third day, and would otherwise become the baseline.
    has_lasted = is_sharp & (expected.run_days >= LASTING_DAYS) & (side * expected.run_peak > np.fmax(edge, harm))
    # A series that is still wrong must not flap in and out of its range.
    narrowed = np.where(can_harm & (harmed_days >= LASTING_DAYS), constants.RECOVERY * edge, edge)
    alert = np.where(has_lasted | (harmed_days > 0), np.minimum(alert, np.fmax(narrowed, harm)), alert)
    return Edges(narrowed, alert, harm, edge)


def _moved_by(rows: float, block: Block, judged: slice, expected: Range, side: int) -> Array:
    """How far so many odd rows can move a figure."""
    scale, size = block.watch.scale, block.rows[:, judged]
    if block.is_exact is not None:
        rows = np.where(block.is_exact[:, judged], np.minimum(rows, 0.4 * size), rows)  # type: ignore[assignment]
    leverage = 1.0 if scale is Scale.SHARE else block.watch.leverage
    moved = rows * block.row_noise[:, judged] if block.watch.is_total else rows * leverage / size
    if scale is not Scale.SHARE and not block.watch.is_total:
        return moved
    figure = scale.back(expected.centre, expected.unit) + side * moved
    distance: Array = np.abs(scale.to(figure, expected.unit) - expected.centre) + _TINY
    return distance


def _to_the_end(block: Block, centre: Array, side: int) -> Array:
    """The distance to just short of a figure of 0, or of 100%."""
    watch = block.watch
    if side == FALL and watch.scale in (Scale.SHARE, Scale.SIGNED_LOG) and (watch.is_sum or not watch.signed):
        return np.where(centre > 0, centre - _TINY, np.inf)
    return np.pi / 2 - centre - _TINY if watch.scale is Scale.SHARE else np.full_like(centre, np.inf)
