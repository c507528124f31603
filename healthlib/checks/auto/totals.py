"""The automatic monitoring of a table's totals: every series compared with its own past."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from healthlib import phrases
from healthlib.checks.arrival.young import Young, awaiting_rows, forecasts_at_their_age
from healthlib.checks.auto.categories import REGULAR_DAYS
from healthlib.checks.auto.changes import seen_in
from healthlib.checks.auto.series import aligned, watched_blocks
from healthlib.checks.auto.signs import NearZero
from healthlib.checks.auto.volume import judge_empty_days
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast, Sensitivity
from healthlib.checks.ranges.results import results_of
from healthlib.checks.rarity import is_common
from healthlib.checks.results import CheckResult
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.catalogue import ROWS
from healthlib.model.profiles import Kind
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict


@dataclass(frozen=True)
class Totals:
    """Those of one metric, ready to be judged at any sensitivity."""

    forecast: Forecast
    young: Young | None = None

    @np.errstate(all="ignore")
    def results(self, sensitivity: Sensitivity) -> list[CheckResult]:
        inputs, block, judged = self.forecast.inputs, self.forecast.block, self.forecast.judged(sensitivity)
        results = results_of(inputs, block, judged, self._explain)
        if block.metric is ROWS:
            results = [judge_empty_days(inputs, results[0], judged.fired[0])]
        if block.metric.exact or block.metric.name == "sum":
            results = [self._in_whole_numbers(result) for result in results]
        return (
            [self._saying_if_young(series, result) for series, result in enumerate(results)] if self.young else results
        )

    def _in_whole_numbers(self, result: CheckResult) -> CheckResult:
        """Nobody would recognise a usual minimum of 2.715 in a column of counts."""
        if self.forecast.inputs.panel.columns[result.column or ""].kinds != {Kind.INTEGER}:
            return result
        low = None if result.low is None else np.ceil(result.low - 1e-6) + 0.0
        high = None if result.high is None else np.floor(result.high + 1e-6)
        return replace(result, low=low, high=high, expected=np.rint(result.expected) + 0.0)  # type: ignore[arg-type]

    def _saying_if_young(self, series: int, result: CheckResult) -> CheckResult:
        inputs = self.forecast.inputs

        def explain(verdict: Verdict) -> Reason:
            reason = result.explain(verdict)
            if not (self.young and self.young.days[series, inputs.panel.position(verdict.day)]):
                return reason
            if reason.code == "learning":
                return reason.adding(is_young=True)
            return reason.adding(young_period=inputs.table.period) if reason.code == "usual" else reason

        return replace(result, explain=explain)

    def _explain(self, verdict: Verdict) -> Reason:
        if verdict.metric == "new_rate" and verdict.status is Status.ALERT and (new := self._new_values(verdict)):
            return Reason.of("usual", new_values=", ".join(repr(phrases.shorten(value, 30)) for value in new[:3]))
        return Reason.of("usual")

    def _new_values(self, verdict: Verdict) -> list[str]:
        panel = self.forecast.inputs.panel
        days, today = panel.columns[verdict.column or ""].days, panel.position(verdict.day)
        seen = {value for day in days[max(0, today - LEVEL_DAYS) : today] if day for value in day.values or ()}
        new = [value for value in getattr(days[today], "values", None) or () if value not in seen]
        return [value for value in new if is_common(panel, verdict.column, value, verdict.day)]


@np.errstate(all="ignore")
def totals(inputs: CheckInputs, only: SeriesKey | None = None) -> list[Totals]:
    """Of all series, or of one key's column and metric."""
    near_zero = NearZero(inputs)
    blocks = awaiting_rows(inputs, [near_zero.excusing(block) for block in _blocks(inputs, only)])
    if not inputs.settling:
        return [Totals(Forecast(inputs, block)) for block in blocks]
    masks = [np.array([inputs.still_changing(key.column) for key in block.keys]) for block in blocks]
    return [Totals(forecast, young) for forecast, young in forecasts_at_their_age(inputs, blocks, masks, seen_in)]


def auto_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    table = inputs.table
    for some in totals(inputs):
        results = some.results(table.sensitivity_of)
        yield from (result for result in results if not table.ignores(result.column, result.metric))


def _blocks(inputs: CheckInputs, only: SeriesKey | None) -> list[Block]:
    regular_days = 1 if inputs.table.is_judged_early else REGULAR_DAYS
    blocks = list(watched_blocks(inputs.panel, only, inputs.watched_since, regular_days))
    if not inputs.undamaged:
        return blocks
    pasts = aligned(blocks, watched_blocks(inputs.undamaged, only, inputs.watched_since, regular_days))
    return [replace(block, past=past) for block, past in zip(blocks, pasts, strict=True)]
