"""A quantity that comes near zero, as a temperature does, changes its signs and its sizes, and nothing is wrong."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast
from healthlib.checks.ranges.windows import before, middle
from healthlib.config.windows import WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.series import SeriesKey
from healthlib.model.watches import Scale, Watch

_OF_SIZES = ("negative_rate", "zero_rate", "magnitude", "spread", "min", "max", "sum")
_LINEAR = Watch(Scale.PLAIN, floor=0, rank=0, signed=True)
_NEAR = 0.25  # of the way from a day's lowest value to its highest


class NearZero:
    def __init__(self, inputs: CheckInputs) -> None:
        self.inputs = inputs

    def excusing(self, block: Block) -> Block:
        metric, panel = block.metric.name, self.inputs.panel
        if metric not in _OF_SIZES:
            return block

        def excuse() -> Mask:
            places = [panel.columns[key.column or ""].index for key in block.keys]
            has_crossed = panel.stacked["min"][places] < 0 if metric in ("zero_rate", "sum") else True
            return block.excused | (self._days[places] & has_crossed)

        return replace(block, excuse=excuse)

    @cached_property
    def _days(self) -> Mask:
        """(column, day): the values lie evenly around their mean, reach zero, and have moved as they usually do."""
        inputs, figures = self.inputs, self.inputs.panel.stacked
        low, high, mean = figures["min"], figures["max"], figures.series("mean")
        is_even = np.abs(middle(before((mean - low) / (high - low), WINDOW)) - 0.5) < _NEAR
        is_near: Mask = is_even & (low < _NEAR * (high - low)) & (high > -_NEAR * (high - low))
        if not len(places := np.flatnonzero(is_near[:, inputs.judged].any(axis=-1))):
            return is_near
        names = [name for name, column in inputs.panel.columns.items() if column.index in places]
        value, past = (_ends_and_mean(panel, names) for panel in (inputs.panel, inputs.undamaged or inputs.panel))
        keys, ones = [SeriesKey("", None, "mean")] * len(value), np.ones_like(value)
        wanted = np.tile(is_near[places][:, inputs.judged], (3, 1))
        judged = Forecast(inputs, Block(_LINEAR, keys, value, ones, ones[0], past=past), wanted).judged(lambda *_: 1)
        has_jumped = (judged.fired | np.isnan(judged.expected)).reshape(3, len(places), -1).any(axis=0)
        is_near[places, inputs.judged] &= ~has_jumped
        return is_near


def _ends_and_mean(panel: Panel, columns: Sequence[str]) -> Array:
    return np.array([panel.figures_of(name).series(metric) for metric in ("min", "max", "mean") for name in columns])
