"""A series at the level that it has now, which is what a fixed limit must fit."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.windows import middle
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import Unit

COMPARED_DAYS = 28  # of a new level, each with the like days of the last three weeks of the old one
ORDINARY_STEPS = 0.9  # a level has moved if by more than this share of the earlier steps from week to week


@dataclass(frozen=True)
class Level:
    values: Array  # of the ordinary days. Those before a new normal are moved to its level, and keep their rhythm
    rose_on: date | None = None  # the latest new normal that raised it, before which a floor would not have held
    fell_on: date | None = None

    def since(self, is_floor: bool) -> date | None:
        return self.rose_on if is_floor else self.fell_on


@np.errstate(all="ignore")
def present_level(inputs: CheckInputs, values: Array, unit: Unit) -> Level:
    """`values` are those of the judged days, with NaN for any that is not ordinary."""
    lag, values = 7 if inputs.table.period == "day" else 1, values.copy()
    starts = {position - inputs.judged.start for position in inputs.marks.restart[inputs.judged].tolist()}
    moves: dict[bool, date] = {}
    for start, end in pairwise([*sorted(each for each in starts if each > 0), len(values)]):
        old, new = values[:start], values[start:end][:COMPARED_DAYS]
        like = (old[position % lag :: lag] for position in range(start, start + len(new)))
        usual = np.array([middle(np.append(each[np.isfinite(each)][-3:], np.nan)) for each in like])
        shift, factor, steps = middle(new - usual), middle(new / usual), np.abs(old[lag:] - old[:-lag])
        if abs(shift) > np.quantile(np.append(steps[np.isfinite(steps)], 0), ORDINARY_STEPS):
            moves[bool(shift > 0)] = inputs.days.at(start)
            if unit is Unit.SHARE:
                old[:] = np.clip(old + shift, 0, 1)
            else:
                old[:] = old * factor if 0 <= factor < np.inf else old + shift
    return Level(values[np.isfinite(values)], moves.get(True), moves.get(False))
