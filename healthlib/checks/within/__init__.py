"""Faults within a day that its totals hide.

Each signal's module makes `blocks` of series, and picks a day's `findings` among the series that fired, so that one
fault is told once. A table may have thousands, so only a series that has strayed, or is asked for, gets a result.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import numpy as np

from healthlib.checks.auto.totals import auto_results
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.baselines import may_be_outside
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast, Sensitivity, widening
from healthlib.checks.ranges.results import results_of
from healthlib.checks.results import ALERT, SKIPPED, CheckResult
from healthlib.checks.within import copies, groups, hours, relations, segments
from healthlib.checks.within.signals import Signal, Stray
from healthlib.model.series import SeriesKey

_SIGNALS: Sequence[Signal] = (copies, hours, relations, segments, groups)


class Within:
    """A table's series within the day, ready to be judged at any sensitivity."""

    @np.errstate(all="ignore")
    def __init__(self, inputs: CheckInputs, totals: Sequence[CheckResult] | None = None) -> None:
        """`totals` are the results of the table's totals, if they are at hand."""
        self.inputs, self._given_totals = inputs, totals
        self.wanted = {*inputs.excluded, *(finding.series_key for finding in inputs.open_findings)}
        self.blocks = {
            signal: [self._watched(block) for block in signal.blocks(inputs, self.wanted) if block.keys]
            for signal in _SIGNALS
        }
        self._strays: dict[object, list[Stray]] = {}

    def series(self, column: str | None) -> list[SeriesKey]:
        blocks = (block for some in self.blocks.values() for block in some)
        return [key for block in blocks for key in block.keys if key.column == column]

    @np.errstate(all="ignore")
    def results(self, sensitivity: Sensitivity, shown: Collection[SeriesKey] = ()) -> list[CheckResult]:
        results: list[CheckResult] = []
        wanted = self.wanted.union(shown)
        for signal, blocks in self.blocks.items():
            strays = [stray for block in blocks for stray in self._judged(signal, block, sensitivity, wanted)]
            results += [
                result
                for result in self._told_once(signal, strays, results)
                if result.has_strayed or result.excluded.any() or result.series_key in wanted  # type: ignore[union-attr]
            ]
        return results

    def _told_once(self, signal: Signal, strays: Sequence[Stray], earlier: Sequence[CheckResult]) -> list[CheckResult]:
        """On each day the signal picks among the alerts or, where it has none, among the notices."""
        fired = np.array([stray.result.status == ALERT for stray in strays])
        notices = np.array([stray.result.notices for stray in strays])
        told, places = np.zeros_like(fired), {stray.key: at for at, stray in enumerate(strays)}
        for day in np.flatnonzero((fired | notices).any(axis=0)).tolist() if strays else ():
            outside = fired[:, day] if fired[:, day].any() else notices[:, day]
            candidates = [strays[at] for at in np.flatnonzero(outside).tolist()]
            picked = signal.findings(self.inputs, candidates, day, partial(self._faults, earlier, day))
            told[[places[stray.key] for stray in picked], day] = True
        return [
            replace(
                stray.result,
                status=np.where(fired[at] & ~told[at], SKIPPED, stray.result.status).astype(np.int8),
                notices=notices[at] & told[at],
            )
            for at, stray in enumerate(strays)
        ]

    def _judged(self, signal: Signal, block: Block, level: Sensitivity, wanted: Collection[SeriesKey]) -> list[Stray]:
        """The series that are `wanted`, and all that are outside their range on some day."""
        widen = widening(self.inputs, block, level)
        asked = tuple(at for at, key in enumerate(block.keys) if key in wanted) if wanted else ()
        setting = id(block), widen[:, 0].tobytes(), asked  # a sweep changes the sensitivity of few series
        if setting not in self._strays:
            series = np.union1d(asked, self._straying(block, level, widen)).astype(np.intp)
            self._strays[setting] = self._in_full(signal, block.part(series), level) if len(series) else []
        return self._strays[setting]

    def _straying(self, block: Block, sensitivity: Sensitivity, widen: np.ndarray) -> np.ndarray:
        suspects = may_be_outside(self.inputs, block, widen)
        if not len(series := np.flatnonzero(suspects.any(axis=-1))):
            return series
        judged = Forecast(self.inputs, block.part(series), suspects[series]).judged(sensitivity)
        return series[judged.outside.any(axis=-1)]

    def _in_full(self, signal: Signal, block: Block, sensitivity: Sensitivity) -> list[Stray]:
        inputs, judged = self.inputs, Forecast(self.inputs, block).judged(sensitivity)
        results = results_of(inputs, block, judged, partial(signal.explain, inputs))
        settling = (max(inputs.settling.get(name or "", 0) for name in _columns_of(key)) for key in block.keys)
        return [
            Stray(replace(result, settles_after=days), evidence)
            for result, days, evidence in zip(results, settling, judged.evidence, strict=True)
        ]

    def _watched(self, block: Block) -> Block:
        """Without the series that the config ignores, and the days on which one of their columns is still changing."""
        inputs, metric = self.inputs, block.metric.name
        if not (inputs.settling or inputs.table.ignore):
            return block

        @cache
        def is_off(columns: tuple[str | None, ...], paired: tuple[str | None, ...]) -> Mask:
            is_young = np.any([inputs.still_changing(name) for name in columns], axis=0)
            off: Mask = is_young | any(inputs.table.ignores(name, metric) for name in paired)
            return off

        off = [is_off(_columns_of(key), (key.column, key.column and (key.item or key.column))) for key in block.keys]
        return replace(block, value=np.where(off, np.nan, block.value))

    def _faults(self, earlier: Sequence[CheckResult], day: int) -> list[SeriesKey]:
        """The series that have a finding already."""
        return [result.series_key for result in (*self._totals, *earlier) if result.status[day] == ALERT]

    @cached_property
    def _totals(self) -> list[CheckResult]:
        totals = auto_results(self.inputs) if self._given_totals is None else self._given_totals
        return [result for result in totals if (result.status == ALERT).any()]


def _columns_of(key: SeriesKey) -> tuple[str | None, ...]:
    """All that a series rests on. None stands for the rows."""
    return None, key.column, key.column and key.item, *(by for by, _ in key.segment or ())


def within_results(inputs: CheckInputs, totals: Sequence[CheckResult] | None = None) -> Iterator[CheckResult]:
    yield from Within(inputs, totals).results(inputs.table.sensitivity_of)
