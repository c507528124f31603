"""The one evaluation that the backtest, the pages and the alert command share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from enum import Enum
from functools import cached_property
from itertools import compress

import numpy as np

from healthlib.catalogue import METRICS
from healthlib.checks.auto import auto_traces
from healthlib.checks.compare import compare_traces
from healthlib.checks.damage import damage_traces
from healthlib.checks.evidence import Evidence
from healthlib.checks.ranking import ranked
from healthlib.checks.readings import reading_traces
from healthlib.checks.rules import key_traces, rule_traces
from healthlib.checks.schema import schema_traces, unmeasured_traces
from healthlib.checks.trace import ALERT, ERROR, LEARNING, OK, PENDING, SKIPPED, STATUSES, UNKNOWN, Codes, Trace
from healthlib.checks.volume import holidays_in
from healthlib.config import EVERY, Table, fold
from healthlib.days import DAY, DayRange, runs
from healthlib.model import Label, LabelKind, Status, Subject, Verdict

# A finding stays open over days with no rows, such as a closed weekend or the wait for a monthly load...
CARRY_DAYS = 35
CARRY_SKIPPED_DAYS = 4  # ...and over a few on which its check is skipped.
ARCHIVED_AFTER = timedelta(days=7)


class Outcome(Enum):
    """What has become of a finding that was open."""

    WRONG = "wrong"
    UNKNOWN = "unknown"  # it could not be looked at, which is no reason to think it over
    FINE = "fine"
    ACCEPTED = "accepted"
    UNWATCHED = "unwatched"  # its check has left the config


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
        """What is wrong now: on the day that is due, in the latest readings, or as last known."""
        earlier = self.evidence.open_findings
        since = {each.subject: each.since or each.day for each in earlier}
        seen = [
            replace(each, since=min(each.since or each.day, since.get(each.subject, date.max))) for each in self._seen
        ]
        return self._ranked([*seen, *(each for each in earlier if self.outcome(each) is Outcome.UNKNOWN)])

    def outcome(self, finding: Verdict) -> Outcome:
        evidence, subject = self.evidence, finding.subject
        if any(each.subject == subject and each.status is finding.status for each in self._seen):
            return Outcome.WRONG
        if finding.status is Status.ERROR:
            return Outcome.FINE  # whatever kept it from looking is among the errors of this run, or is over
        if not _is_watched(evidence.table, subject) or (finding.since or finding.day) > (
            evidence.table.until or date.max
        ):
            return Outcome.UNWATCHED
        if subject.check == "table":
            if any(each.subject == subject for label in evidence.labels for each in label.damage):
                return Outcome.ACCEPTED
            return Outcome.UNKNOWN if not evidence.state or evidence.state.error else Outcome.FINE
        if any((days := label.accepts(subject)) and self._settles(label, days, finding) for label in evidence.labels):
            return Outcome.ACCEPTED
        return Outcome.FINE if self._passes(finding) else Outcome.UNKNOWN

    @cached_property
    def excluded(self) -> dict[Subject, list[DayRange]]:
        """The days of harm that stay out of each baseline: as judged now, and otherwise as they were known."""
        evidence = self.evidence
        found = {subject: {day for each in days for day in each} for subject, days in evidence.excluded.items()}
        for trace in self.traces:
            if trace.excluded is not None and (trace.excluded.any() or trace.subject in found):
                earlier = {day for day in found.get(trace.subject, ()) if day not in evidence.days}
                found[trace.subject] = earlier | set(compress(evidence.days, trace.excluded))
        return {subject: runs(days) for subject, days in found.items() if days and _is_watched(evidence.table, subject)}

    def trace_of(self, subject: Subject) -> Trace | None:
        return next((trace for trace in self.traces if trace.subject == subject), None)

    def _settles(self, label: Label, days: DayRange, finding: Verdict) -> bool:
        """Whether a label speaks for a finding's latest day, or declares a new normal since it began."""
        lasting = label.kind is LabelKind.NEW_NORMAL and label.day >= (finding.since or finding.day)
        return lasting or finding.day in days

    def _passes(self, finding: Verdict) -> bool:
        evidence, subject, trace = self.evidence, finding.subject, self.trace_of(finding.subject)
        is_pending = min(finding.day, evidence.table.until or date.max) > evidence.due and not (trace and trace.live)
        if evidence.due not in evidence.days or is_pending:
            return False
        due = evidence.panel.position(evidence.due)
        if subject.check == "schema" and not (trace and trace.verdict(evidence.due)):
            return bool((profile := evidence.panel.profiles[due]) and subject.column in profile.schema)
        if not trace or (trace.status == UNKNOWN).all() or (position := self._latest_word(trace)) is None:
            return False
        if subject.metric == "row_count" and holidays_in(evidence)[due]:
            return False  # any number of rows passes on a holiday
        # A table that is measured whole is compared with its first days while it learns.
        compared = not evidence.table.time_column and (evidence.panel.rows[:due] > 0).any()
        return bool(trace.status[position] == OK or (trace.status[position] == LEARNING and compared))

    @cached_property
    def _seen(self) -> list[Verdict]:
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
        return list(filter(None, found))

    def _latest_word(self, trace: Trace) -> int | None:
        """The position of the verdict that says how things stand."""
        if trace.live:
            return int(np.flatnonzero(trace.status != UNKNOWN)[-1])
        evidence = self.evidence
        rows, due = (
            evidence.panel.rows[evidence.judged],
            (min(evidence.due, evidence.days.last) - evidence.days.first).days,
        )
        fine = evidence.accepted(trace.subject)[evidence.judged]
        for position in range(due, max(due - CARRY_DAYS, 0) - 1, -1):
            skipped = trace.status[position] == SKIPPED and due - position < CARRY_SKIPPED_DAYS
            # A custom query's answer for a day holds whatever the table's rows.
            idle = rows[position] == 0 and trace.status[position] > ERROR and trace.metric in METRICS
            if fine[position] or not (skipped or idle):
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
    early = np.array([day > evidence.due for day in evidence.days])
    found = list(traces)
    before = _stacked(found, len(evidence.days))
    daily = np.array([not trace.live for trace in found], bool)[:, None]
    after = before.copy()
    for index in np.flatnonzero((before == ALERT).any(axis=1)) if evidence.labels else ():
        if found[index].check != "table":  # a label accepts damage by name
            after[index, evidence.accepted(found[index].subject)[evidence.judged] & (before[index] == ALERT)] = OK
    after = np.where(daily & early & (after != UNKNOWN), PENDING, after).astype(np.int8)
    for index in np.flatnonzero((after != before).any(axis=1)):
        found[index] = replace(found[index], status=after[index])
    return tuple(found)


def _is_watched(table: Table, subject: Subject) -> bool:
    """Whether the config still has the check."""
    check, column, metric, item = subject
    if check == "freshness":
        return bool(table.freshness_by) and not table.until
    if any(each.title == check and each.sql for each in table.checks):
        return True
    if not table.profile or (column is not None and not table.measures(column)):
        return False
    if check in ("auto", "schema", "table"):
        return table.auto and not table.ignores(column, metric)
    if check == "compare":
        return any(pair.source == item for pair in table.compares) and not table.ignores(column, metric)
    written = ((each.title, each.metric, fold(each.column or "")) for each in table.checks)
    return (check == "key" and bool(table.key)) or not {
        (check, metric, EVERY),
        (check, metric, fold(column or "")),
    }.isdisjoint(written)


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
        yield from damage_traces(evidence)
        yield from schema_traces(evidence)
        yield from auto_traces(evidence)
