"""Series of one metric that are judged together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from healthlib.checks.panel import Mask
from healthlib.checks.ranges.windows import Positions, middle
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import Metric, metric_of
from healthlib.model.series import SeriesKey
from healthlib.model.watches import Scale, Watch


@dataclass(frozen=True)
class Block:
    """Arrays of (series, day), in the metric's own units."""

    watch: Watch
    keys: Sequence[SeriesKey]
    value: Array
    rows: Array  # behind each figure
    tests: Array  # for each day, how many series share the chance of a false finding
    noise: Array | None = None  # see `Watch.noise`. Of a total, what one row adds to it
    units: Array | None = None
    past: Array | None = None  # the baseline, where that is not `value`: say, as it was before damage
    others: Array | None = None  # what the other rows of each day did, on the scale
    trimmed: Array | None = None  # the figure without its lowest and its highest row
    is_mart: Mask | None = None  # the days on which each of its rows counts
    excuse: Callable[[], Mask] | None = None  # where any figure is in order. It is asked only if one is outside
    siblings: Sequence[object] | None = None  # for each series: what one with the same mark has done, it may do
    leverage: Array | None = None  # in the place of the watch's
    whole: "Block | None" = None  # that it is a part of

    @property
    def metric(self) -> Metric:
        return metric_of(self.keys[0].metric)

    @property
    def baseline(self) -> Array:
        return self.value if self.past is None else self.past

    @cached_property
    def unit(self) -> Array | float:
        """One for all days of a series, for comparing two views of them."""
        return self.watch.unit if self.units is None else middle(self.units)[:, None]  # type: ignore[return-value]

    @cached_property
    def scaled(self) -> Array:
        return self.watch.scale.to(self.value, self.unit)

    @cached_property
    def row_noise(self) -> Array:
        if self.noise is not None:
            return self.noise
        return np.full(self.value.shape, 0.5 if self.watch.scale is Scale.SHARE else float(self.watch.is_total))

    @property
    def chance(self) -> Array:
        """The standard deviation of each figure, were its rows a random sample."""
        if self.watch.is_total:
            return np.nan_to_num(np.sqrt(self.row_noise / np.fmax(np.abs(self.value), self.row_noise)))
        return np.nan_to_num(self.row_noise / np.sqrt(np.fmax(self.rows, 1)))

    @cached_property
    def excused(self) -> Mask:
        return np.broadcast_to(self.excuse() if self.excuse else False, self.value.shape)

    def part(self, series: Positions) -> "Block":
        arrays = {name: array[series] for name in _PER_SERIES if (array := getattr(self, name)) is not None}
        return replace(
            self,
            keys=[self.keys[at] for at in series.tolist()],
            excuse=lambda: self.excused[series],
            siblings=self.siblings and [self.siblings[at] for at in series.tolist()],
            whole=self.whole or self,
            **arrays,
        )


_PER_SERIES = ("value", "rows", "noise", "units", "past", "others", "trimmed", "is_mart", "leverage")
