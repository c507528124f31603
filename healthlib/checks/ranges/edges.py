"""A range has two edges on each side. Past the first a figure is a notice, and past the second an alert."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from healthlib.checks.panel import Mask
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.expected import Range
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.watches import Harm, Scale

FALL, RISE = -1, 1
LASTING_DAYS = 2

_TINY = 1e-9
_PART_OF_A_ROW = 0.2  # so that a whole one is clearly outside


class Edges(NamedTuple):
    """Distances from the centre on one side, on the scale, as (series, judged day)."""

    range: Array
    alert: Array
    harm: Array  # from which a change is harm
    unit: Array  # of severity: the range as it is on an ordinary day


def edges(block: Block, judged: slice, expected: Range, sign: int, widen: Array, harmed_days: Array) -> Edges:
    """`harmed_days` are those of harm that each figure follows, up to two."""
    if not (block.watch.falls if sign == FALL else block.watch.rises):
        return Edges(*np.full((len(Edges._fields), *expected.centre.shape), np.inf))
    side = _Side(block, judged, expected, sign, widen)
    # A series that is still wrong must not flap in and out of its range.
    edge = np.where(side.can_harm & (harmed_days >= LASTING_DAYS), constants.RECOVERY * side.edge, side.edge)
    harm_goes_on = (harmed_days > 0) | side.has_been_harm_for_days
    alert = np.where(harm_goes_on, np.minimum(side.alert, np.fmax(edge, side.harm)), side.alert)
    return Edges(edge, alert, side.harm, side.edge)


@dataclass(frozen=True)
class _Side:
    block: Block
    judged: slice
    expected: Range
    sign: int
    widen: Array

    @cached_property
    def edge(self) -> Array:
        expected = self.expected
        end, margin = (expected.least, expected.below) if self.sign == FALL else (expected.most, expected.above)
        return self.sign * (end - expected.centre) + np.fmax(margin, self._moved_by(constants.STRAY_ROWS)) * self.widen

    @property
    def can_harm(self) -> bool:
        return self._direction in self.block.watch.harm

    @cached_property
    def harm(self) -> Array:
        watch = self.block.watch
        least = max(watch.harm_from, watch.gain_harm_from) if self.sign == RISE else watch.harm_from
        if watch.is_sum and self.sign == RISE:  # no change of units or doubled load makes something of nothing
            usual = np.abs(watch.scale.back(self.expected.centre, self.expected.unit))
            return np.where(usual <= self.block.row_noise[:, self.judged], np.inf, least)
        return np.fmax(least if self.can_harm else np.inf, watch.harm_share * np.abs(self.expected.centre))

    @cached_property
    def alert(self) -> Array:
        """An alert lasts while its figure is outside, and so neither ends early nor is told twice."""
        least = np.fmax(self.edge, self.harm) if self.block.watch.is_quiet else self.edge
        clear = np.fmax(constants.CLEAR_SEVERITY * self.edge, least)
        begins = np.fmax(np.fmin(clear, self._plain_fault), self._moved_by(constants.FEW_ROWS) * self.widen)
        return np.where(self.sign * self.expected.run_peak > begins, least, begins)

    @property
    def has_been_harm_for_days(self) -> Mask:
        """What is barely outside is no chance on its third day, and would otherwise become the baseline."""
        was_harm = self.sign * self.expected.run_peak > np.fmax(self.edge, self.harm)
        return was_harm & (self.expected.run_days >= LASTING_DAYS) & self._is_steady

    @property
    def _plain_fault(self) -> Array:
        """What needs no clear severity: a change that healthy days seldom make, or harm to all of it."""
        watch = self.block.watch
        sharp = np.fmax(constants.SHARP_SEVERITY * self.edge, np.fmin(self.harm, watch.sharp_from))
        complete = np.fmax(np.fmax(self.edge, self.harm), self._to_the_end)
        return np.where(
            self._is_steady, np.fmin(sharp, complete) if self._direction in watch.sharp else complete, np.inf
        )

    @property
    def _is_steady(self) -> Mask:
        """A mart's few numbers are. A sum that may halve on any day is watched as other figures are."""
        return (self.expected.below < constants.STEADY_RANGE) | (not self.block.watch.is_sum)

    @property
    def _to_the_end(self) -> Array:
        """The distance to just short of a figure of 0, or of 100%."""
        watch, centre = self.block.watch, self.expected.centre
        if self.sign == FALL and watch.scale in (Scale.SHARE, Scale.SIGNED_LOG) and (watch.is_sum or not watch.signed):
            return np.where(centre > 0, centre - _TINY, np.inf)
        return np.pi / 2 - centre - _TINY if watch.scale is Scale.SHARE else np.full_like(centre, np.inf)

    @property
    def _direction(self) -> Harm:
        return Harm.FALL if self.sign == FALL else Harm.RISE

    def _moved_by(self, odd_rows: float) -> Array:
        """How far so many odd rows can move a figure. Of a mart's rows each one counts, unless odd days are usual."""
        block, expected, watch = self.block, self.expected, self.block.watch
        rows: Array | float = odd_rows
        if block.is_mart is not None:
            rows = np.where(block.is_mart[:, self.judged] & (expected.odd_days < 2), _PART_OF_A_ROW, odd_rows)
        if watch.is_total:
            moved = rows * block.row_noise[:, self.judged]
        elif watch.scale is Scale.SHARE:
            moved = rows / block.rows[:, self.judged]
        else:
            leverage = watch.leverage if block.leverage is None else block.leverage[:, self.judged]
            return rows * leverage / block.rows[:, self.judged]
        figure = watch.scale.back(expected.centre, expected.unit) + self.sign * moved
        distance: Array = np.abs(watch.scale.to(figure, expected.unit) - expected.centre) + _TINY
        return distance
