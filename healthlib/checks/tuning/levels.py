"""A series at the level that it has now, which is what a fixed limit must fit."""

from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.windows import middle
from healthlib.checks.results import ALERT, OK, CheckResult
from healthlib.config.values import Limit
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import Unit
from healthlib.model.reasons import Reason

COMPARED_DAYS = 28  # of a new level, each with the like days of the last three weeks of the old one
ORDINARY_STEPS = 0.9  # a level has moved if by more than this share of the earlier steps from week to week


@dataclass(frozen=True)
class Level:
    by_day: Array  # NaN on a day that is not ordinary. Those before a new normal have its level, and their own rhythm
    rose_on: date | None = None  # the latest new normal that raised it, before which a floor would not have held
    fell_on: date | None = None

    @property
    def values(self) -> Array:
        return self.by_day[np.isfinite(self.by_day)]

    @property
    def moved_on(self) -> date | None:
        return max(filter(None, (self.rose_on, self.fell_on)), default=None)

    def judged(self, result: CheckResult, limit: Limit) -> CheckResult:
        """A limit's result, had the ordinary days all been at this level."""
        assert isinstance(limit.bound, Decimal)
        is_ordinary = np.isfinite(self.by_day)
        status = np.where(limit.compare(self.by_day, float(limit.bound)), ALERT, OK)
        return replace(
            result,
            value=np.where(is_ordinary, self.by_day, result.value),
            status=np.where(is_ordinary, status, result.status).astype(np.int8),
            severity=None,
            explain=lambda _: Reason.text("It would break the limit at the level of the new normal."),
        )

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
    return Level(values, moves.get(True), moves.get(False))
