"""One check's verdicts on one series, as arrays. Reasons are worked out only for the days that are asked about."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from numpy.typing import NDArray

from healthlib.model.arithmetic import Array
from healthlib.model.days import DayRange
from healthlib.model.reasons import Reason
from healthlib.model.series import Segment, SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.wording.sentences import unworded

Codes = NDArray[np.int8]

STATUSES = tuple(Status)
ALERT, ERROR, OK, LEARNING, SKIPPED, PENDING = range(len(STATUSES))
UNKNOWN = len(STATUSES)  # no verdict: the day was not measured
_NOT_DUE = Reason.of("pending")


@dataclass(frozen=True, slots=True)
class CheckResult:
    table: str
    check: str
    column: str | None
    metric: str
    days: DayRange
    status: Codes
    value: Array
    explain: Callable[[Verdict], Reason]  # the reason for a verdict that has none yet
    low: Array | None = None
    high: Array | None = None
    expected: Array | None = None
    severity: Array | None = None  # without it, every finding has severity 1
    item: str | None = None
    warn_only: bool = False
    live: bool = False  # it judges the present moment, so it is never pending and its latest verdict is the current one
    settles_after: int = 0  # a day goes on changing for this many more, so a finding on any of them is current
    segment: Segment | None = None
    harm: NDArray[np.bool_] | None = None  # the days on which a finding is harm; without it, all
    excluded: NDArray[np.bool_] | None = None  # the days that it keeps out of its baseline
    notices: NDArray[np.bool_] | None = None  # the days on which it is outside its range, and that is no finding
    alert_low: Array | None = None  # from which it is a finding, where that is not `low`
    alert_high: Array | None = None

    @property
    def has_strayed(self) -> bool:
        return bool((self.status == ALERT).any() or (self.notices is not None and self.notices.any()))

    @property
    def series_key(self) -> SeriesKey:
        return SeriesKey(self.check, self.column, self.metric, self.item, self.segment)

    def verdict(self, day: date) -> Verdict | None:
        if day not in self.days or self.status[position := self.days.index(day)] == UNKNOWN:
            return None

        def at(series: Array | None) -> float | None:
            return None if series is None or not math.isfinite(series[position]) else float(series[position])

        status = STATUSES[self.status[position]]
        severity = min(at(self.severity) or float(status is Status.ALERT), 1000.0)
        figures = at(self.value), at(self.low), at(self.high), at(self.expected)
        bare = Verdict(self.table, day, self.column, self.metric, self.check, status, _NOT_DUE, *figures)
        bare = replace(bare, item=self.item, severity=severity, warn_only=self.warn_only and status is not Status.ERROR)
        bare = replace(bare, segment=dict(self.segment)) if self.segment else bare
        if status in (Status.ALERT, Status.ERROR):
            harm = status is Status.ALERT and (self.harm is None or bool(self.harm[position]))
            bare = replace(bare, harm=harm, since=self._run_start(position))
        return bare if status is Status.PENDING else replace(bare, reason=self._reason(bare))

    def _reason(self, verdict: Verdict) -> Reason:
        try:
            return self.explain(verdict)
        except Exception as error:  # a finding matters more than its wording
            return Reason.text(unworded(verdict, error))

    def _run_start(self, position: int) -> date:
        """Days that say nothing, such as a closed weekend, do not end a run."""
        earlier = self.status[: position + 1]
        after = np.flatnonzero(np.isin(earlier, (OK, LEARNING)))[-1:].sum(initial=0)
        return self.days.at(int(after + np.argmax(earlier[after:] == earlier[-1])))

    def days_with(self, code: int) -> list[date]:
        return list(map(self.days.at, np.flatnonzero(self.status == code).tolist()))


def codes(*cases: tuple[NDArray[np.bool_], int], default: int = OK) -> Codes:
    """For each day, the code of the first case that holds."""
    found = np.full(cases[0][0].shape, default, np.int8)
    for holds, code in reversed(cases):
        found[holds] = code
    return found


def error_results(
    table: str, check: str, metric: str, days: DayRange, errors: Mapping[date, str | None]
) -> Iterator[CheckResult]:
    """One with an error on each day that has a sentence, if any has."""
    if any(errors.values()):
        status = np.array([ERROR if errors.get(day) else UNKNOWN for day in days], np.int8)
        value = np.full(len(status), np.nan)
        yield CheckResult(table, check, None, metric, days, status, value, lambda x: Reason.text(errors[x.day] or ""))
