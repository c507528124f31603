"""Draft row rules that have held on every fine day: accepted values and ranges, from the stored days alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import ColumnDays, Mask
from healthlib.checks.results import ALERT
from healthlib.checks.tuning.drafts import State, Suggestion, blank_draft, covered, latest_columns, named_check, record
from healthlib.checks.tuning.trials import ordinary_days
from healthlib.config import Table, fold
from healthlib.model.names import words
from healthlib.model.profiles import MAX_VALUE_LENGTH, NUMBERS, ColumnProfile, Kind

FEWEST_DAYS = 14
MOST_VALUES = 20
CAPS = (1, 5, 10, 100)  # of shares, ratings and percentages
_OF_AN_ID = frozenset({"id", "key", "no", "number", "code"})


def rule_drafts(evaluation: Evaluation) -> Iterator[Suggestion]:
    inputs = evaluation.inputs
    for column in latest_columns(inputs):
        fine = fine_days(evaluation, column.name)
        days = [day for day in compress(column.days[inputs.judged], fine) if day and day.metrics.get("cardinality")]
        if len(days) < FEWEST_DAYS or fold(column.name) in map(
            fold, (*inputs.table.key, inputs.table.time_column or "")
        ):
            continue
        if column.kinds == {Kind.TEXT} and (values := _accepted(inputs, column, fine)):
            title = f"{column.name} is one of {phrases.shorten(', '.join(values), 80)}"
            broken = [bool(day and day.values and day.values.keys() - values) for day in column.days[inputs.judged]]
            yield drafted(inputs, column.name, {"values": values}, title, np.array(broken))
        elif column.kinds <= NUMBERS and _OF_AN_ID.isdisjoint(words(column.name)[-1:]) and (ends := _range(days)):
            low, high = (column.figures[end][inputs.judged] for end in ("min", "max"))
            title = (
                f"{column.name} is never negative" if ends[1] == math.inf else f"{column.name} is from 0 to {ends[1]}"
            )
            yield drafted(inputs, column.name, {"between": ends}, title, (low < ends[0]) | (high > ends[1]))


def fine_days(evaluation: Evaluation, column: str) -> Mask:
    """The judged days that have rows, and that neither a label nor a finding of the column sets apart."""
    inputs = evaluation.inputs
    fine = ordinary_days(inputs) & (inputs.panel.rows[inputs.judged] > 0)
    for result in evaluation.results:
        if result.column == column and not result.warn_only:
            fine = fine & (result.status != ALERT)
    return fine


def drafted(inputs: CheckInputs, column: str, rule: dict[str, Any], title: str, broken: Mask) -> Suggestion:
    """`broken` are the judged days on which a row broke it."""
    table, [kind] = inputs.table, rule
    days = (inputs.panel.rows[inputs.judged] > 0) & np.array([day <= inputs.due for day in inputs.days])
    fired = tuple(compress(inputs.days, broken & days))
    evidence = f"It held on every fine {table.period}. {record(table, fired, int(days.sum()))} It catches a single row."
    draft = replace(
        blank_draft(table, kind, title, column),
        state=State.SUGGESTED,
        evidence=evidence,
        check={"table": table.name, "column": column, **rule},
        alert_days=fired,
    )
    return as_of(table, draft)


def as_of(table: Table, draft: Suggestion) -> Suggestion:
    """It is covered where its column has a rule of that kind, or its accepted values."""
    alike = (check for check in table.checks if fold(check.column or "") == fold(draft.column or ""))
    check = next((check for check in alike if {draft.kind, "values"} & check.row_rule.keys()), None)
    return covered(replace(draft, check={}, alert_days=()), named_check(check)) if check else draft


def _accepted(inputs: CheckInputs, column: ColumnDays, fine: Mask) -> list[str] | None:
    """Those of a closed set: every row's value is stored, and each value has come in both halves of the days."""
    names, counts = column.values
    counts, filled = counts[:, inputs.judged][:, fine], column.figures.series("density") * inputs.panel.rows
    if not names or not np.allclose(counts.sum(axis=0), filled[inputs.judged][fine]):
        return None
    earlier, later = (half.sum(axis=1) > 0 for half in np.array_split(counts, 2, axis=1))
    values = list(compress(names, earlier))
    is_whole = all(len(value) < MAX_VALUE_LENGTH for value in values)
    return values if (earlier == later).all() and len(values) <= MOST_VALUES and is_whole else None


def _range(days: Sequence[ColumnProfile]) -> list[float] | None:
    """From 0, and up to a round number that most days come near and none passes."""
    if any(not day.min or not day.max or day.metrics.get("not_finite_count") or float(day.min) < 0 for day in days):
        return None
    highs = [float(day.max or 0) for day in days]
    return [0, next((cap for cap in CAPS if max(highs) <= cap and np.median(highs) >= 0.95 * cap), math.inf)]
