"""Verdicts from what the look at the whole table found."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.rarity import named
from healthlib.checks.results import ALERT, UNKNOWN, CheckResult, codes
from healthlib.model.days import listed
from healthlib.model.reasons import Reason
from healthlib.model.tables import Damage
from healthlib.model.verdicts import Verdict

CHECK = "table"
LOST_ROWS, UNDATED_ROWS = "lost_rows", "undated_rows"


def damage_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    """Damage is a finding on every day from the one on which it was noticed."""
    table, days = inputs.table, inputs.days
    for damage in inputs.damage:
        if table.ignores(damage.column, damage.metric):
            continue
        status = codes(
            (np.array([min(damage.noticed, inputs.due) <= day <= inputs.due for day in days]), ALERT),
            default=UNKNOWN,
        )
        after, before = (np.full(len(days), each) for each in (damage.after, damage.before))
        # It grows with the days or the rows concerned, so that damage which spreads is told again.
        extent = sum(map(len, damage.days)) if damage.column else abs(damage.after - damage.before)
        yield CheckResult(
            table.name,
            CHECK,
            damage.column,
            damage.metric,
            days,
            status,
            after,
            partial(_reason, damage, inputs),
            expected=before,
            severity=np.full(len(days), 1 + extent**0.25),
            item=damage.item,
            live=True,
        )


def _reason(damage: Damage, inputs: CheckInputs, verdict: Verdict) -> Reason:
    table = inputs.table
    if damage.metric == UNDATED_ROWS:
        return Reason.of("undated_rows", time_column=table.time_column)
    if damage.metric == LOST_ROWS and not damage.days:
        return Reason.of("shrank")
    days, count = listed(damage.days), sum(map(len, damage.days))
    if damage.metric == LOST_ROWS:
        return Reason.of("lost_rows", days=days, count=count, period=table.period)
    reason = Reason.of("rewritten", days=days, count=count, period=table.period)
    return named(inputs.panel, replace(verdict, day=damage.noticed), reason)
