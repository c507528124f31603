"""What each signal's module has."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.ranges.block import Block
from healthlib.checks.results import CheckResult
from healthlib.model.arithmetic import Array
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Verdict

Faults = Callable[[], Sequence[SeriesKey]]  # the series that have a finding on that day already

MOST_NAMED = 3  # segments or groups of one column


@dataclass(frozen=True)
class Stray:
    """A series that is outside its range on some day."""

    result: CheckResult
    evidence: Array  # comparable among the series of one metric

    @property
    def key(self) -> SeriesKey:
        return self.result.series_key

    def usual(self, day: int) -> float:
        assert self.result.expected is not None
        return float(self.result.expected[day])

    def change(self, day: int) -> float:
        return float(self.result.value[day]) - self.usual(day)


class Signal(Protocol):
    def blocks(self, inputs: CheckInputs, wanted: Collection[SeriesKey]) -> Iterator[Block]:
        """Series that can never stray may be left out, unless they are `wanted`."""

    def findings(self, inputs: CheckInputs, outside: Sequence[Stray], day: int, faults: Faults) -> list[Stray]:
        """Those to tell of. `day` is a position among the judged days."""

    def explain(self, inputs: CheckInputs, verdict: Verdict) -> Reason: ...
