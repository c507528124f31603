"""Faults within a day that its totals hide.

Each signal's module makes `families` of series, which one rule judges, and picks a day's `findings` among those that
are out of range, so that one fault is told once. Only a series that has strayed, or is asked for, gets a result.
"""

from collections.abc import Collection, Iterator
from functools import cached_property, partial

import numpy as np

from healthlib.checks.auto.forecast import Sensitivity, auto_results
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.results import ALERT, CheckResult
from healthlib.checks.within import copies, hours, relations, segments
from healthlib.checks.within.rule import Judge
from healthlib.model.series import SeriesKey

_SIGNALS = (copies, hours, relations, segments)


class Within:
    """A table's series within the day, ready to be judged at any sensitivity."""

    @np.errstate(all="ignore")
    def __init__(self, inputs: CheckInputs) -> None:
        self.inputs = inputs
        self.wanted = {*inputs.excluded, *(each.series_key for each in inputs.open_findings)}
        self.judges = {
            signal: [Judge(inputs, family) for family in signal.families(inputs, self.wanted) if family.keys]
            for signal in _SIGNALS
        }

    def series(self, column: str | None) -> list[SeriesKey]:
        judges = (judge for each in self.judges.values() for judge in each)
        return [key for judge in judges for key in judge.keys if key.column == column]

    @np.errstate(all="ignore")
    def results(self, sensitivity: Sensitivity, shown: Collection[SeriesKey] = ()) -> list[CheckResult]:
        results: list[CheckResult] = []
        wanted = self.wanted.union(shown)
        for signal, judges in self.judges.items():
            series = [each for judge in judges for each in judge.judged(sensitivity, wanted)]
            told = {each.key: np.zeros(len(self.inputs.days), bool) for each in series}
            for day in {day for each in series for day in np.flatnonzero(each.outside).tolist()}:
                outside = [each for each in series if each.outside[day]]
                for each in signal.findings(outside, day, partial(self._faulty, results, day)):
                    told[each.key][day] = True
            results += [
                each.result(told[each.key])
                for each in series
                if told[each.key].any() or each.excluded.any() or each.key in wanted
            ]
        return results

    def _faulty(self, found: list[CheckResult], day: int) -> set[str | None]:
        """The columns that have a finding already."""
        return {each.column for each in (*self._totals, *found) if each.status[day] == ALERT}

    @cached_property
    def _totals(self) -> list[CheckResult]:
        return [each for each in auto_results(self.inputs) if (each.status == ALERT).any()]


def within_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    yield from Within(inputs).results(inputs.table.sensitivity_of)
