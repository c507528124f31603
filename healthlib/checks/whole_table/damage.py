"""Verdicts from what the look at the whole table found."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from healthlib import phrases
from healthlib.checks import wording
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.rarity import named
from healthlib.checks.results import ALERT, UNKNOWN, CheckResult, codes
from healthlib.model.days import listed
from healthlib.model.tables import Damage
from healthlib.model.verdicts import Status, Verdict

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
            partial(_sentence, damage, inputs),
            expected=before,
            severity=np.full(len(days), 1 + extent**0.25),
            item=damage.item,
            live=True,
        )


def _sentence(damage: Damage, inputs: CheckInputs, _: Verdict) -> str:
    table = inputs.table
    before, after = phrases.number(damage.before), phrases.number(damage.after)
    count = phrases.plural(sum(map(len, damage.days)), f"past {table.period}")
    if damage.metric == UNDATED_ROWS:
        return f"{after} rows have no {table.time_column}, against {before} before. They belong to no day."
    if damage.metric == LOST_ROWS and not damage.days:
        return f"The table shrank from {before} rows to {after}."
    if damage.metric == LOST_ROWS:
        return f"Rows were lost from {count} ({listed(damage.days)}): {after} are left of {before}."
    about = damage.noticed, damage.column, damage.metric, CHECK, Status.ALERT, ""
    seen = wording.observed(named(inputs.panel, Verdict("", *about, damage.after, item=damage.item)))
    was = wording.amount(damage.metric, damage.before)
    return f"Rewritten on {count} ({listed(damage.days)}). {seen}, changed from {was}."
