"""The automatic monitoring: every series of a table held against its own past."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from healthlib import phrases
from healthlib.catalogue import METRICS, Array
from healthlib.checks import wording
from healthlib.checks.bands import LEARNING_DAYS, LEVEL_DAYS, SIGMAS, WINDOW, Band, bands, count_before
from healthlib.checks.evidence import Evidence
from healthlib.checks.panel import Mask
from healthlib.checks.series import Block, watched_blocks
from healthlib.checks.trace import ALERT, LEARNING, SKIPPED, UNKNOWN, Trace, codes
from healthlib.checks.volume import holidays_in, judge_empty_days
from healthlib.model import Status, Verdict

HOLIDAY_WIDENING = 2.0
GONE_SEVERITY = 4.0


Sensitivity = Callable[[str | None, str], float]  # of a column's metric


@dataclass(frozen=True)
class Ranges:
    """Arrays of (series, judged day), in the metric's own units. They are NaN while it is learning."""

    low: Array
    high: Array
    expected: Array
    severity: Array
    fired: Mask


@dataclass(frozen=True)
class Forecast:
    """What a block's series should have been, before sensitivity is applied."""

    evidence: Evidence
    block: Block
    band: Band

    def ranges(self, sensitivity: Sensitivity) -> Ranges:
        block, band, judged = self.block, self.band, self.evidence.judged
        metric, watch, centre = block.metric.name, block.watch, band.centre
        levels = np.array([[sensitivity(column, metric)] for column, _ in block.names])
        widen = np.where(holidays_in(self.evidence)[judged], HOLIDAY_WIDENING, 1) / levels
        with np.errstate(all="ignore"):
            seen = block.scaled[:, judged]
            # The rows that were expected, not those that came, say how much a count may wobble.
            size = np.exp(centre) if block.metric is METRICS["row_count"] else block.size[:, judged]
            noise = np.nan_to_num(SIGMAS * block.noise[:, judged] / np.sqrt(size))
            below, above = (np.fmax(np.hypot(side, noise), watch.floor) * widen for side in (band.below, band.above))
            low, high = np.fmin(centre, band.also) - below, np.fmax(centre, band.also) + above
            severity = np.where(seen < centre, (centre - seen) / (centre - low), (seen - centre) / (high - centre))
            if metric == "value_rate":
                # However small a value's share is, it matters when none of it is left.
                always = count_before(block.value == 0, WINDOW)[:, judged] <= band.known / 20
                doubt = np.hypot(np.minimum(band.below, 0.6 * centre), noise) * widen
                needed = always & (np.fmin(centre, band.also) > doubt)
                low = np.where(needed, np.fmax(low, np.arcsin(np.sqrt(0.5 / size))), low)
                severity = np.where(needed & (seen == 0), np.fmax(severity, GONE_SEVERITY), severity)
            fired = ((seen < low) & watch.falls) | ((seen > high) & watch.rises)
            learnt = band.known >= LEARNING_DAYS
            low, high, expected = (
                np.where(learnt, block.unscaled(each, judged), np.nan) for each in (low, high, centre)
            )
        return Ranges(low, high, expected, severity, fired & learnt)

    def traces(self, sensitivity: Sensitivity) -> list[Trace]:
        evidence, block, found = self.evidence, self.block, self.ranges(sensitivity)
        metric, watch, value = block.metric.name, block.watch, block.value[:, evidence.judged]
        status = codes(
            (np.broadcast_to(np.isnan(evidence.panel.rows[evidence.judged]), value.shape), UNKNOWN),
            (np.isnan(block.scaled[:, evidence.judged]), SKIPPED),
            (self.band.known < LEARNING_DAYS, LEARNING),
            (found.fired, ALERT),
        )
        traces = [
            Trace(
                evidence.table.name,
                "auto",
                column,
                metric,
                evidence.days,
                status[index],
                value[index],
                partial(self._explain, index),
                found.low[index] if watch.falls else None,
                found.high[index] if watch.rises else None,
                found.expected[index],
                found.severity[index],
                item,
            )
            for index, (column, item) in enumerate(block.names)
        ]
        return [judge_empty_days(evidence, traces[0], found.fired[0])] if metric == "row_count" else traces

    def _explain(self, index: int, verdict: Verdict) -> str:
        if verdict.status is Status.SKIPPED:
            return "Skipped: the day has no value to judge."
        if verdict.status is Status.LEARNING:
            known = self.band.known[index, (verdict.day - self.evidence.days.first).days]
            return wording.learning(int(known), LEARNING_DAYS)
        sentence = wording.observed(verdict) + wording.usual(verdict)
        if verdict.metric == "new_rate" and verdict.status is Status.ALERT and (new := self._new_values(verdict)):
            sentence += f" New: {', '.join(repr(phrases.shorten(value, 30)) for value in new[:3])}."
        return sentence

    def _new_values(self, verdict: Verdict) -> list[str]:
        days = self.evidence.panel.columns[verdict.column or ""].days
        today = self.evidence.panel.position(verdict.day)
        seen = {value for day in days[max(0, today - LEVEL_DAYS) : today] if day for value in day.values or ()}
        return [value for value in getattr(days[today], "values", None) or () if value not in seen]


def forecasts(evidence: Evidence, blocks: Sequence[Block]) -> list[Forecast]:
    if not blocks:
        return []
    marks = replace(evidence.marks, usable=evidence.marks.usable & ~holidays_in(evidence))
    with np.errstate(all="ignore"):
        values, sizes = np.concatenate([each.scaled for each in blocks]), np.concatenate([each.size for each in blocks])
        band = bands(values, sizes, marks, evidence.panel.days, evidence.judged)
    ends = np.cumsum([len(block.names) for block in blocks])
    return [
        Forecast(evidence, block, band.rows(end - len(block.names), end))
        for block, end in zip(blocks, ends, strict=True)
    ]


def auto_forecasts(evidence: Evidence, only: tuple[str | None, str] | None = None) -> list[Forecast]:
    with np.errstate(all="ignore"):
        return forecasts(evidence, list(watched_blocks(evidence.panel, only)))


def auto_traces(evidence: Evidence) -> Iterator[Trace]:
    table = evidence.table
    for forecast in auto_forecasts(evidence):
        yield from (
            each for each in forecast.traces(table.sensitivity_of) if not table.ignores(each.column, each.metric)
        )
