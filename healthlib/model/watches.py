"""How the automatic monitoring sees a metric: its scale, the smallest change that matters, and what is harm."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, Flag

import numpy as np

from healthlib.model.arithmetic import Array, Stored

Formula = Callable[[Stored], Array]

HOURS = 24


def hours_between(earlier: float, later: float) -> float:
    """The shorter way round the clock."""
    return (later - earlier + HOURS / 2) % HOURS - HOURS / 2


class Scale(Enum):
    """One on which a metric's ordinary variation is about even, so that one rule can judge all metrics."""

    PLAIN = "plain"
    SHARE = "share"  # the arcsine of the square root
    LOG = "log"
    SIGNED_LOG = "signed log"  # linear within one unit of zero
    CLOCK = "clock"  # hours before or after the unit, by the shorter way round

    def to(self, values: Array, unit: Array | float = 1.0) -> Array:
        match self:
            case Scale.SHARE:
                return np.arcsin(np.sqrt(np.clip(values, 0, 1)))
            case Scale.LOG:
                return np.log(np.where(values > 0, values, np.nan))
            case Scale.SIGNED_LOG:
                return np.arcsinh(values / unit)
            case Scale.CLOCK:
                return (values - unit + HOURS / 2) % HOURS - HOURS / 2
        return values

    def back(self, positions: Array, unit: Array | float = 1.0) -> Array:
        match self:
            case Scale.SHARE:
                return np.sin(np.clip(positions, 0, np.pi / 2)) ** 2
            case Scale.LOG:
                return np.exp(positions)
            case Scale.SIGNED_LOG:
                return np.sinh(positions) * unit
            case Scale.CLOCK:
                return positions + unit
        return positions


class Harm(Flag):
    """The direction in which a change is harm, which never becomes normal by itself."""

    NONE = 0
    FALL = 1
    RISE = 2
    EITHER = 3


@dataclass(frozen=True)
class Watch:
    """Amounts are on its scale."""

    scale: Scale
    floor: float  # the smallest change that matters
    rank: float  # of findings on one day, those of lower rank are the likelier cause
    unit: Formula | float = 1.0  # of a signed logarithm. A formula's median over the earlier days is taken
    signed: bool = False  # it can be negative
    rises: bool = True
    falls: bool = True
    least_loss: float | None = None  # the floor of a fall, as a share of the usual value
    applies: tuple[float, float] = (-math.inf, math.inf)  # a series whose usual value is outside this is no rule

    # The rows behind a figure
    least: int = 1  # with fewer values than this, a day's figure says nothing
    noise: Formula | None = None  # the standard deviation that one value contributes; 0.5 for a share
    leverage: float = 0.0  # how far one odd row can move the sum over all rows; 1 for a share
    follows_rows: bool = False  # it moves with the day's rows, which is no second finding
    is_total: bool = False  # it adds up the rows, as their number and a sum do
    is_sum: bool = False  # so it may be a running total, or be restated

    # Harm
    harm: Harm = Harm.NONE
    harm_from: float = 0.0  # a smaller change than this is no harm...
    gain_harm_from: float = 0.0  # ...nor is a smaller rise than this...
    harm_share: float = 0.0  # ...nor is one of less than this share of the usual value
    sharp: Harm = Harm.NONE  # where harm is an alert as soon as it is clearly outside, as healthy days seldom go there
    sharp_from: float = math.inf  # so is a change of this size there, though it is no harm
    is_quiet: bool = False  # what is no harm is a notice, however far out: it is for the better, or of one row
    creeps: bool = False  # a rise is harm however slowly it comes
    rewritten_from: float | None = None  # a past day that changes by this much was rewritten; else harm past the floor
    at_once: bool = False  # it matters from a column's first days on, and whatever the column holds
