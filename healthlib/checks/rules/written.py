"""The results of a written check that is no query: on a column or the rows, on a custom metric, or a row rule."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from healthlib import phrases
from healthlib.checks.custom.days import CustomDays
from healthlib.checks.custom.groups import told_once
from healthlib.checks.custom.series import values_of
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.rarity import is_common, named
from healthlib.checks.results import ERROR, SKIPPED, CheckResult
from healthlib.checks.rules.metrics import WrittenRule, column_results
from healthlib.config import Check, match_name
from healthlib.model.arithmetic import Array
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.custom.errors import failure

MOST_SEEN = 3  # values that a finding names


def rule_results(inputs: CheckInputs, check: Check) -> Iterator[CheckResult]:
    if check.row_rule:
        yield _RowRule(inputs, check).result()
    elif metric := inputs.table.custom_metric(check.metric or ""):
        days = inputs.panel.custom(metric.key)
        values = values_of(inputs, days)
        series = range(1, len(values)) if metric.by else [0]
        yield from told_once([_OnMetric(inputs, check, days, at, values[at]).result() for at in series])
    else:
        yield from column_results(inputs, check)


class _OnMetric(WrittenRule):
    """One series of a custom metric."""

    def __init__(self, inputs: CheckInputs, check: Check, days: CustomDays, series: int, value: Array) -> None:
        super().__init__(inputs, check, None)
        self.segment, self.value = days.segments[series], value
        self.rows = np.where(inputs.born, days.rows[series], np.nan)

    def result(self) -> CheckResult:
        result = super().result()

        def explain(verdict: Verdict) -> Reason:
            return named(self.inputs.panel, verdict, result.explain(verdict))

        return replace(result, explain=explain)


class _RowRule(WrittenRule):
    def __init__(self, inputs: CheckInputs, check: Check) -> None:
        column = check.column and (match_name(check.column, inputs.panel.columns) or check.column)
        super().__init__(inputs, check, column)
        self.days = inputs.panel.custom(check.key)
        self.value = np.where(inputs.panel.rows > 0, self.days.value[0], np.nan)
        self.applies_to = self.days.rows[0]
        # A rule that no row comes under has held.
        self.rows = np.where(self.faulty, 1, np.maximum(self.applies_to, 0.5))

    def bound(self, written: float) -> Array:
        assert self.check.alert_if
        if not self.check.alert_if.is_share:
            return super().bound(written)
        allowed: Array = np.round(written * np.fmax(self.applies_to, 1), 9)
        return allowed

    def fault(self, position: int) -> str | None:
        error = self.days.errors.get(position)
        return error and failure(self.check, error)

    @property
    def faulty(self) -> Mask:
        return np.isin(np.arange(len(self.inputs.panel.days)), list(self.days.errors))

    def result(self) -> CheckResult:
        result, panel = super().result(), self.inputs.panel
        if self.inputs.table.is_left_to_dbt(self.check):
            result = replace(result, status=np.where(result.status == ERROR, SKIPPED, result.status).astype(np.int8))

        def explain(verdict: Verdict) -> Reason:
            position = panel.position(verdict.day)
            if fault := self.fault(position):
                return Reason.text(fault)
            if verdict.status is not Status.SKIPPED:
                return self._broken(verdict, position)
            if panel.rows[position] == 0:
                return Reason.of("few_rows", rows=0, period=self.period.name)
            return result.explain(verdict)

        return replace(result, explain=explain)

    def _broken(self, verdict: Verdict, position: int) -> Reason:
        check, limit = self.check, self.check.alert_if
        assert limit
        reason = Reason.of("row_rule", rule=_demand(check, self.column), rows=int(self.applies_to[position]))
        reason = reason.adding(
            name=check.name, where=check.where, condition=None if limit.text == "> 0" else limit.text
        )
        stored = self.profiles[position]
        if not (verdict.value and check.values and stored and stored.values) or check.where:
            return reason
        accepted = {str(value).lower() if isinstance(value, bool) else str(value) for value in check.values}
        others = sorted(stored.values.keys() - accepted, key=lambda value: (-(stored.values or {})[value], value))
        seen = [value for value in others[:MOST_SEEN] if is_common(self.inputs.panel, self.column, value, verdict.day)]
        return (
            reason.adding(seen=phrases.joined([repr(phrases.shorten(value, 30)) for value in seen])) if seen else reason
        )


def _demand(check: Check, column: str | None) -> str:
    """What the rule asks of a row. It lists no accepted value, as each may be a person's."""
    if check.require:
        return phrases.shorten(" ".join(check.require.split()), 200)
    if check.pattern:
        return f"{column} matches {phrases.shorten(check.pattern, 200)}"
    if not check.between:
        return f"{column} is one of its {phrases.plural(len(check.values or ()), 'accepted value')}"
    if check.between[0] == -np.inf:
        return f"{column} is at most {_written(check.between[1])}"
    if check.between[1] == np.inf:
        return f"{column} is at least {_written(check.between[0])}"
    return f"{column} is from {' to '.join(map(_written, check.between))}"


def _written(end: object) -> str:
    return phrases.number(end, 15) if isinstance(end, float) else str(end)
