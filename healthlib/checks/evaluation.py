"""The one evaluation that the backtest, the pages and the alert command share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np

from healthlib.catalogue import METRICS
from healthlib.checks.auto import auto_traces
from healthlib.checks.compare import compare_traces
from healthlib.checks.evidence import Evidence
from healthlib.checks.ranking import ranked
from healthlib.checks.readings import reading_traces
from healthlib.checks.rules import key_traces, rule_traces
from healthlib.checks.schema import schema_traces, unmeasured_traces
from healthlib.checks.trace import ALERT, ERROR, LEARNING, OK, PENDING, SKIPPED, STATUSES, UNKNOWN, Codes, Trace
from healthlib.days import DAY
from healthlib.model import LabelKind, Status, Verdict

# A finding stays open over days with no rows, such as a closed weekend or the wait for a monthly load...
CARRY_DAYS = 35
CARRY_SKIPPED_DAYS = 4  # ...and over a few on which its check is skipped.
ARCHIVED_AFTER = timedelta(days=7)


@dataclass(frozen=True)
class Evaluation:
    evidence: Evidence
    traces: tuple[Trace, ...]

    def findings(self, day: date | None = None) -> list[Verdict]:
        """Those of one day or of all, by day, with the likeliest cause first."""
        return self._with(ALERT, day)

    def errors(self, day: date | None = None) -> list[Verdict]:
        return self._with(ERROR, day)

    def find(self, column: str | None, metric: str) -> list[Trace]:
        """The traces of every check that watches a series."""
        return [trace for trace in self.traces if (trace.column, trace.metric) == (column, metric)]

    def status(self, day: date) -> Status | None:
        """A day's worst verdict, or None if nothing judged it. Warn-only checks do not count."""
        code = self._day_codes[(day - self.evidence.days.first).days] if day in self.evidence.days else UNKNOWN
        return None if code == UNKNOWN else STATUSES[code]

    def current(self) -> list[Verdict]:
        """What is wrong now: the findings and errors of the day that is due, and of the latest readings."""
        evidence, first = self.evidence, self.evidence.days.first
        fired = [self.traces[index] for index in np.flatnonzero((self._codes <= ERROR).any(axis=1))]
        latest = [(trace, self._latest_word(trace)) for trace in fired]
        found = [
            trace.verdict(first + DAY * at) for trace, at in latest if at is not None and trace.status[at] <= ERROR
        ]
        until, state = evidence.table.until, evidence.state
        if until and state and state.profiled_at.date() > until + ARCHIVED_AFTER:
            # An export often stops in the middle of its last day. That is worth seeing, and nothing to act on.
            found = [replace(each, warn_only=True) if each and each.check == "auto" else each for each in found]
        if evidence.state and (error := evidence.state.error):
            found.append(Verdict(evidence.table.name, evidence.due, None, "source", "source", Status.ERROR, error))
        return self._ranked(filter(None, found))

    def _latest_word(self, trace: Trace) -> int | None:
        """The position of the verdict that says how things stand."""
        if trace.live:
            return int(np.flatnonzero(trace.status != UNKNOWN)[-1])
        evidence = self.evidence
        rows, due = (
            evidence.panel.rows[evidence.judged],
            (min(evidence.due, evidence.days.last) - evidence.days.first).days,
        )
        fine = {
            (each.day - evidence.days.first).days for each in evidence.labels if each.kind is not LabelKind.INCIDENT
        }
        for position in range(due, max(due - CARRY_DAYS, 0) - 1, -1):
            skipped = trace.status[position] == SKIPPED and due - position < CARRY_SKIPPED_DAYS
            # A custom query's answer for a day holds whatever the table's rows.
            idle = rows[position] == 0 and trace.status[position] > ERROR and trace.metric in METRICS
            if position in fine or not (skipped or idle):
                return position
        return None

    def _with(self, code: int, day: date | None) -> list[Verdict]:
        by_day: dict[date, list[Verdict]] = {}
        for index in np.flatnonzero((self._codes == code).any(axis=1)):
            trace = self.traces[index]
            for each in trace.days_with(code):
                if day in (None, each) and (verdict := trace.verdict(each)):
                    by_day.setdefault(each, []).append(verdict)
        return [verdict for each in sorted(by_day) for verdict in self._ranked(by_day[each])]

    def _ranked(self, verdicts: Iterable[Verdict]) -> list[Verdict]:
        return ranked(verdicts, list(self.evidence.panel.columns))

    @cached_property
    def _codes(self) -> Codes:
        return _stacked(self.traces, len(self.evidence.days))

    @cached_property
    def _day_codes(self) -> Codes:
        warns = np.array([trace.warn_only for trace in self.traces], bool)[:, None]
        worst = np.where(warns & (self._codes == ALERT), OK, self._codes).min(axis=0, initial=UNKNOWN)
        # While the rows themselves cannot be judged, a passing key or schema does not make a day healthy.
        for trace in self.find(None, "row_count"):
            if trace.check == "auto":
                worst = np.where((worst == OK) & np.isin(trace.status, (LEARNING, PENDING)), trace.status, worst)
        measured = ~np.isnan(self.evidence.panel.rows[self.evidence.judged])
        codes: Codes = np.where((worst == UNKNOWN) & measured, SKIPPED, worst).astype(np.int8)
        return codes


def evaluate(evidence: Evidence) -> Evaluation:
    return Evaluation(evidence, settled(evidence, _traces(evidence)))


def settled(evidence: Evidence, traces: Iterable[Trace]) -> tuple[Trace, ...]:
    """Apply what overrides every check: a day that is not due is pending, and one labelled as fine is fine."""
    fine = {label.day for label in evidence.labels if label.kind is not LabelKind.INCIDENT}
    excused = np.array([day in fine for day in evidence.days])
    early = np.array([day > evidence.due for day in evidence.days])
    found = list(traces)
    before = _stacked(found, len(evidence.days))
    daily = np.array([not trace.live for trace in found], bool)[:, None]
    after = np.where(excused & (before == ALERT), OK, before)
    after = np.where(daily & early & (after != UNKNOWN), PENDING, after).astype(np.int8)
    for index in np.flatnonzero((after != before).any(axis=1)):
        found[index] = replace(found[index], status=after[index])
    return tuple(found)


def _stacked(traces: Iterable[Trace], days: int) -> Codes:
    return np.array([trace.status for trace in traces], np.int8).reshape(-1, days)


def _traces(evidence: Evidence) -> Iterator[Trace]:
    table = evidence.table
    yield from reading_traces(evidence)
    if not table.profile:
        return
    yield from unmeasured_traces(evidence)
    yield from key_traces(evidence)
    for check in table.checks:
        if not check.sql:
            yield from rule_traces(evidence, check)
    for pair in table.compares:
        yield from compare_traces(evidence, pair)
    if table.auto:
        yield from schema_traces(evidence)
        yield from auto_traces(evidence)
