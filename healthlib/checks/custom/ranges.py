"""The automatic monitoring of a custom metric: the one rule, for all rows and for each group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from healthlib.checks.arrival.young import forecasts_at_their_age
from healthlib.checks.custom.groups import told_once
from healthlib.checks.custom.series import is_missing, is_rare_count, is_sample, units_of, values_of
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast, Sensitivity
from healthlib.checks.ranges.results import results_of
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.checks.results import ALERT, CheckResult, error_results
from healthlib.checks.within.groups import moving_together
from healthlib.config import CustomMetric
from healthlib.config.windows import LEVEL_DAYS, WINDOW
from healthlib.model.catalogue import CUSTOM_OTHER, CUSTOM_TOTAL, ROWS, of_a_group
from healthlib.model.custom import Aggregate
from healthlib.model.reasons import Reason
from healthlib.model.series import AUTO, SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.custom.errors import failure

_ROWS_BEHIND = replace(ROWS.watched, rises=False)


class MetricRanges:
    """Ready to be judged at any sensitivity."""

    @np.errstate(all="ignore")
    def __init__(self, inputs: CheckInputs, metric: CustomMetric) -> None:
        self.inputs, self.metric, self.days = inputs, metric, inputs.panel.custom(metric.key)
        # A day with no rows is told by their number.
        self.value = np.where(inputs.panel.rows > 0, values_of(inputs, self.days), np.nan)
        self.rows = np.where(inputs.panel.rows > 0, self.days.rows, np.nan)
        self.is_sample, columns = is_sample(self.rows), (None, *self.days.latest.columns)
        self.is_young: Mask = np.any([inputs.still_changing(column) for column in columns], axis=0)
        self.settles_after = max(inputs.settling.get(column or "", 0) for column in columns)
        parts = [slice(1), slice(1, None)] if len(self.value) > 1 else [slice(1)]
        blocks = [self._block(part) for part in parts]
        young = [np.broadcast_to(self.is_young, block.value.shape) for block in blocks]
        self._forecasts = [forecast for forecast, _ in forecasts_at_their_age(inputs, blocks, young, self._seen_in)]
        self._valueless = self._without_a_value([key for block in blocks for key in block.keys])

    @np.errstate(all="ignore")
    def results(self, sensitivity: Sensitivity) -> list[CheckResult]:
        results = [result for forecast in self._forecasts for result in self._results(forecast, sensitivity)]
        for lost in self._results(self._valueless, sensitivity) if self._valueless else ():
            at = self.days.places[lost.segment]
            results[at] = _with_lost_values(results[at], lost)
        return [replace(result, settles_after=self.settles_after) for result in told_once(results)]

    def _results(self, forecast: Forecast, sensitivity: Sensitivity) -> list[CheckResult]:
        is_measured = ~np.isnan(self.days.rows[0, self.inputs.judged])
        return results_of(self.inputs, forecast.block, forecast.judged(sensitivity), self._explain, is_measured)

    def _explain(self, verdict: Verdict) -> Reason:
        at = self.days.places[verdict.series_key.segment], self.inputs.panel.position(verdict.day)
        if verdict.status is Status.ALERT and not self.rows[at]:
            return Reason.of("no_rows_behind")
        return Reason.of("usual", young_period=self.inputs.table.period) if self.is_young[at[1]] else Reason.of("usual")

    def _block(self, part: slice) -> Block:
        value, rows, is_sample = self.value[part], self.rows[part], self.is_sample[part]
        aggregate, is_of_groups = self.days.latest.aggregate, part.start == 1
        keys = [SeriesKey(AUTO, None, self.metric.name, None, segment) for segment in self.days.segments[part]]
        sizes, units = np.where(value == 0, np.nan, np.abs(value)), units_of(value)
        tests = (count_before(rows > 0, LEVEL_DAYS) > 0).sum(axis=0).astype(float)
        watch = CUSTOM_TOTAL if aggregate.is_total else CUSTOM_OTHER
        block = Block(of_a_group(watch) if is_of_groups else watch, keys, value, np.fmax(rows, 1), tests, units=units)
        if aggregate.is_total:
            of_one_row, counts = np.ones_like(value), np.zeros_like(is_sample)
            if aggregate is Aggregate.SUM:
                own, usual = sizes / rows, middle(before(sizes / rows, WINDOW))
                of_one_row = np.nan_to_num(np.where(self.is_young & ~np.isnan(own), own, np.fmax(own, usual)))
                counts = is_rare_count(value)
            block = replace(block, rows=np.ones_like(rows), noise=np.where(is_sample, of_one_row, counts))
        else:
            block = replace(block, noise=is_sample.astype(float), leverage=is_sample.astype(float))
        if is_of_groups:  # young groups are each on their way, and show nothing of what the day did
            others = None if self.is_young.any() else np.broadcast_to(moving_together(value), value.shape)
            block = replace(block, others=others, siblings=[self.metric.name] * len(keys))
        return block

    def _seen_in(self, panel: Panel, block: Block) -> Block:
        return replace(block, value=panel.custom(self.metric.key).aligned([key.segment for key in block.keys]))

    def _without_a_value(self, keys: Sequence[SeriesKey]) -> Forecast | None:
        """An average or a ratio of no values is NULL, and outside no range. So the rows behind it are judged, as 0."""
        is_lost = np.isnan(self.value) & ((self.rows > 0) | is_missing(self.inputs, self.days)) & ~self.is_young
        is_lost[0] = np.isnan(self.value[0]) & ~np.isnan(self.rows[0]) & ~self.is_young
        is_lost &= ~np.isnan(self.rows)
        if not len(series := np.flatnonzero(is_lost[:, self.inputs.judged].any(axis=-1))):
            return None
        behind = np.where(is_lost, 0, np.where(np.isnan(self.value), np.nan, self.rows))
        tests, noise = np.full(behind.shape[1], float(len(keys))), self.is_sample.astype(float)
        block = Block(
            _ROWS_BEHIND, keys, behind, np.ones_like(behind), tests, noise, np.where(self.is_sample, 10, 0.25)
        )
        return Forecast(self.inputs, block.part(series), is_lost[series, self.inputs.judged])


def custom_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    table = inputs.table
    for metric in table.metrics:
        if not table.ignores(None, metric.name):
            yield from MetricRanges(inputs, metric).results(table.sensitivity_of)


def unmeasured_metrics(inputs: CheckInputs) -> Iterator[CheckResult]:
    for metric in inputs.table.metrics:
        errors = inputs.panel.custom(metric.key).errors
        by_day = {inputs.panel.days.at(at): failure(metric, error) for at, error in errors.items()}
        judged = {day: by_day.get(day) for day in inputs.days}
        yield from error_results(inputs.table.name, "profile", metric.name, inputs.days, judged)


def _with_lost_values(result: CheckResult, lost: CheckResult) -> CheckResult:
    assert result.harm is not None and result.excluded is not None and lost.excluded is not None
    is_lost = lost.status == ALERT

    def explain(verdict: Verdict) -> Reason:
        if is_lost[result.days.index(verdict.day)] and (behind := lost.verdict(verdict.day)):
            return Reason.of("lost_value", is_common=behind.reason.facts.get("is_common"))
        return result.explain(verdict)

    return replace(
        result,
        status=np.where(is_lost, ALERT, result.status).astype(np.int8),
        explain=explain,
        severity=np.where(is_lost, lost.severity, result.severity),  # type: ignore[arg-type]
        harm=result.harm | is_lost,
        excluded=result.excluded | (is_lost & lost.excluded),
    )
