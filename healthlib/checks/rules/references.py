"""Keys that have no parent, against their usual share.

A day is judged as it was last seen. In a baseline it counts with the lowest share that it has had, so the rows that a
parent loses today do not make earlier days a worse example.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from statistics import median_low

import numpy as np

from healthlib.checks.auto.changes import SURE_SIGMAS
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast
from healthlib.checks.ranges.results import results_of
from healthlib.checks.results import ALERT, ERROR, UNKNOWN, CheckResult
from healthlib.config import Table, match_name
from healthlib.config.resolved import Parent
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS
from healthlib.model.constants import STRAY_ROWS
from healthlib.model.profiles import Reading
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.readings import attempt_key, reference_key, young_age

CHECK = "references"
ORPHANS = METRICS["orphan_rate"]
FEWEST_ROWS = 10  # of which none has a parent: that is never usual
LOST_SHARE = 0.01  # of a day's rows, that had a parent and have none now

Looks = Sequence[Sequence[Reading]]  # of each day, oldest first. `value` is the share, and `exact` the rows with a key


def reference_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    return (_result(inputs, parent) for parent in inputs.table.parents)


def _result(inputs: CheckInputs, parent: Parent) -> CheckResult:
    table, panel, wanted = inputs.table, inputs.panel, reference_key(inputs.table, parent)
    by_day: dict[date, list[Reading]] = {day: [] for day in panel.days}
    for each in sorted(inputs.readings, key=lambda each: (each.at, bool(each.error))):
        if each.check in (wanted, attempt_key(wanted)) and each.day in by_day and (each.exact or each.error):
            by_day[each.day].append(each)
    looks = [[each for each in found if each.value is not None] for found in by_day.values()]
    value = np.array([each[-1].value if each else None for each in looks], float)
    size = np.array([each[-1].exact if each else None for each in looks], float)
    lowest = np.array([min((look.value or 0 for look in each), default=None) for each in looks], float)
    key = SeriesKey(CHECK, match_name(parent.column, panel.columns) or parent.column, ORPHANS.name, str(parent))
    block = Block(ORPHANS.watched, [key], value[None], size[None], np.ones(len(value)))
    past = np.where(inputs.accepted(key), value, lowest)
    block = replace(block, past=past[None], excuse=lambda: _awaits_parents(table, looks, _scaled(value), size)[None])
    [result] = results_of(inputs, block, Forecast(inputs, block).judged(table.sensitivity_of))
    errors = {day: found[-1].error for day, found in by_day.items() if found and found[-1].error}
    unmatched = ((value == 1) & (size >= FEWEST_ROWS))[inputs.judged] & (result.status != ALERT)
    losses = _losses(inputs, key, looks, LOST_SHARE / table.sensitivity_of(key.column, key.metric))
    wrong = unmatched | np.array([day in losses for day in inputs.days])
    by_loss = wrong & ~unmatched & (result.status != ALERT)
    cases = [[day in errors for day in inputs.days], [not by_day[day] for day in inputs.days], wrong]
    status = np.select(np.array(cases), [ERROR, UNKNOWN, ALERT], result.status).astype(np.int8)

    def explain(verdict: Verdict) -> Reason:
        if verdict.status is Status.ALERT and unmatched[inputs.days.index(verdict.day)]:
            return Reason.of("no_match")
        if verdict.status is Status.ALERT and by_loss[inputs.days.index(verdict.day)]:
            day, share = losses[verdict.day]
            return Reason.of("lost_keys", share=share, of_day=str(day))
        if error := errors.get(verdict.day):
            return Reason.text(error)
        return result.explain(verdict)

    assert result.harm is not None
    return replace(result, status=status, explain=explain, harm=result.harm | wrong, settles_after=0)


def _losses(inputs: CheckInputs, key: SeriesKey, looks: Looks, least: float) -> dict[date, tuple[date, float]]:
    """The days that were last seen while a recent day's rows had lost parents, each with that day and its loss.

    The same rows are compared, so this shows a loss that the variation between days would hide, and needs no learning.
    """
    found: dict[date, tuple[date, float]] = {}
    accepted = inputs.accepted(key)
    for position, day in enumerate(looks):
        if len(day) < 2 or accepted[position] or position < inputs.marks.restart[-1]:
            continue
        rows = int(day[-1].exact or 0)
        alike = [(each.value or 0, each) for each in day if abs(int(each.exact or 0) - rows) <= least * rows]
        lowest = min(share for share, _ in alike)
        risen = [each for share, each in alike if share - lowest > max(least, STRAY_ROWS / rows)]
        # Over months, any parent loses a few.
        if day[-1] in risen and young_age(inputs.table, risen[0]) is not None:
            for later in filter(None, looks[position:]):
                if risen[0].at <= later[-1].at <= day[-1].at:
                    found.setdefault(later[-1].day, (day[-1].day, (day[-1].value or 0) - lowest))
    return found


def _scaled(share: Array) -> Array:
    return np.arcsin(np.sqrt(share))


def _awaits_parents(table: Table, looks: Looks, seen: Array, size: Array) -> Mask:
    """Young days with no more orphans than earlier days had at that age, and then lost, as parents are loaded later."""
    assert ORPHANS.watch
    found, floor = np.zeros(len(looks), bool), ORPHANS.watch.floor
    for position, age in enumerate(young_age(table, day[-1]) if day else None for day in looks):
        earlier = () if age is None else looks[max(position - LEVEL_DAYS, 0) : position]
        pairs = [(look.value, day[-1].value) for day in earlier for look in day[:-1] if young_age(table, look) == age]
        if pairs:
            young, settled = _scaled(np.array(pairs, float)).T
            margin = max(floor, SURE_SIGMAS / 2 * np.sqrt((1 + 2 / len(pairs)) / size[position]), 3 * young.std())
            found[position] = median_low(young - settled) > floor and seen[position] <= np.median(young) + margin
    return found
