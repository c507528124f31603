"""A quantity that comes near zero changes its signs and its sizes, and nothing is wrong with it."""

import numpy as np

from healthlib.checks.auto.bands import before, middle
from healthlib.checks.panel import Figures, Mask
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS

DAYS = 28
TREND = 0.15  # of its level. A mean that moves less in those days is not on its way through zero
SCATTERS = 7  # median absolute deviations, about 4.7 standard ones


def near_zero(figures: Figures) -> tuple[Mask, Mask]:
    """As (column, day): where all values are as near zero as their trend leads, and where only the lowest are."""
    low, high, mean = figures["min"], figures["max"], figures.series("mean")
    drifts, strays = np.zeros((2, *low.shape), bool)
    if not len(rows := np.flatnonzero(((low < 0.25 * (high - low)) & (low != 0)).any(axis=-1))):
        return drifts, strays
    low, high = low[rows], high[rows]
    (lowest, _, low_level, low_scatter), (highest, *_), (centred, slope, level, scatter) = map(
        _trend, (low, high, mean[rows])
    )
    is_near = (low < 0.25 * (high - low)) & (high > -0.25 * (high - low))
    drifts[rows] = (
        lowest & highest & centred & is_near & (np.abs(slope) * DAYS > np.fmax(3 * scatter, TREND * np.abs(level)))
    )
    strays[rows] = lowest & highest & centred & (low_level > 0) & (low < 0) & (low_scatter > 0.1 * (high - low))
    return drifts, strays | _one_tiny_value(figures)


def _one_tiny_value(figures: Figures) -> Mask:
    """On a logarithm, a single value near zero is far out. Without it, the sizes are spread as they usually are."""
    spread, count = figures.series("spread"), figures.basis(METRICS["spread"]) - 1
    usual, smallest = (
        middle(before(spread, LEVEL_DAYS, slice(0, None))),
        np.log(np.where(figures["min"] > 0, figures["min"], np.nan)),
    )
    rest = (figures["size_squares"] - smallest**2) / count - ((figures["size_sum"] - smallest) / count) ** 2
    found: Mask = (spread > 1.2 * usual) & (np.abs(np.sqrt(np.maximum(rest, 0)) / usual - 1) < 0.2)
    return found


def _trend(series: Array) -> tuple[Mask, Array, Array, Array]:
    """Whether each day is where the days before lead; and their slope, level and scatter."""
    past = before(series, DAYS, slice(0, None))
    slope = middle(past[..., DAYS // 2 :] - past[..., : DAYS // 2]) / (DAYS // 2)
    levels = past - slope[..., None] * np.arange(-DAYS, 0)
    level, scatter = middle(levels[..., -7:]), middle(np.abs(levels - middle(levels)[..., None]))
    return np.abs(series - level) <= SCATTERS * scatter + np.abs(slope), slope, level, scatter
