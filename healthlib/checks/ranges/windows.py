"""Windows over the days before, and their medians. Days run along the last axis, and NaN is unknown."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from healthlib.checks.panel import Mask
from healthlib.config.windows import WINDOW
from healthlib.model.arithmetic import Array

Positions = NDArray[np.intp]

ALL_DAYS = slice(0, None)


def before(values: Array, count: int, judged: slice = ALL_DAYS) -> Array:
    """For each judged day, the `count` days before it, oldest first."""
    padded = np.concatenate([np.full((*values.shape[:-1], count), np.nan), values[..., :-1]], axis=-1)
    return sliding_window_view(padded, count, axis=-1)[..., judged, :]


def count_before(flags: Mask | Array, count: int) -> Array:
    """For each day, on how many of the `count` days before it the flag was set. Numbers are added up."""
    totals: Array = np.cumsum(flags, axis=-1, dtype=float) - flags
    totals[..., count:] -= totals[..., :-count].copy()
    return totals


def baseline_positions(is_known: Mask, excluded: Mask) -> Positions:
    """For each day of one series, the WINDOW days that it is compared with, or -1 for one that is left out.

    Whole weeks of excluded days are stepped over, so that a baseline never runs out and weekdays stay in place.
    """
    positions = np.empty((len(excluded), WINDOW), np.intp)
    kept, run = [-1] * WINDOW, 0
    for day, (has_value, is_out) in enumerate(zip(is_known.tolist(), excluded.tolist(), strict=True)):
        positions[day] = kept[-WINDOW:]
        kept.append(-1 if is_out else day)
        run = run + 1 if is_out or (run and not has_value) else 0
        if run and run % 7 == 0:
            del kept[-7:]
    return positions


def baseline_days(values: Array, excluded: Mask) -> Array:
    """The values of one series at its `baseline_positions`."""
    return np.append(values, np.nan)[baseline_positions(~np.isnan(values), excluded)]


def middle(values: Array) -> Array:
    """The median of the values that are known."""
    return median_of(*in_order(values))


def quantile(values: Array, share: float) -> Array:
    ordered, count = in_order(values)
    return at(ordered, (count * share).astype(np.intp))


def last_known(values: Array) -> Array:
    return at(values, values.shape[-1] - 1 - np.argmax(~np.isnan(values[..., ::-1]), axis=-1))


def in_order(values: Array) -> tuple[Array, Positions]:
    """Sorted, with the unknown ones last; and how many are known."""
    ordered = np.array(values, order="C")
    ordered.sort(axis=-1)
    count = np.full(ordered.shape[:-1], ordered.shape[-1])
    has_gaps = np.isnan(ordered[..., -1])
    if has_gaps.any():
        count[has_gaps] -= np.isnan(ordered[has_gaps]).sum(axis=-1)
    return ordered, count


def median_of(ordered: Array, count: Positions) -> Array:
    lower, upper = at(ordered, np.array([count - 1, count]) // 2)
    median: Array = (lower + upper) / 2
    return median


def at(values: Array, positions: Positions) -> Array:
    """Of each window, the value at a position, or the nearest that it has. Leading axes ask for several."""
    width = values.shape[-1]
    starts = np.arange(0, values.size, width).reshape(values.shape[:-1])
    picked: Array = values.reshape(-1)[starts + np.minimum(np.maximum(positions, 0), width - 1)]
    return picked
