"""A table's state in brief. It is stored whenever the table is judged, so that an overview is one quick read."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import ClassVar

from healthlib.checks.evaluation import CARRY_DAYS, Evaluation
from healthlib.checks.notices import RECENT, notices
from healthlib.checks.ranking import harmed_share
from healthlib.checks.results import UNKNOWN
from healthlib.config import Table
from healthlib.errors import contained
from healthlib.incidents.faults import Fault, faults_of
from healthlib.incidents.health import STRIP_DAYS, Health, health_of
from healthlib.incidents.state import AlertState
from healthlib.model.days import DAY, DayRange, local_day
from healthlib.model.findings import topic
from healthlib.model.records import Rename
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify.grouping import one_way
from healthlib.notify.rounding import sendable

MOST_OUTLIERS = 5
MOST_SEARCHED = 200  # findings


@dataclass(frozen=True)
class Summary:
    """A table's state as it was last judged. Without one, the table is judged again."""

    KIND: ClassVar[str] = "summary_cache"
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    settings: str  # a fingerprint of the settings that it was judged under
    measured_at: datetime | None
    judged_day: date
    health: Health
    reason: str
    lead: Verdict | None = None
    finding_count: int = 0
    freshness: Verdict | None = None
    strip: dict[date, Status] = field(default_factory=dict)
    rows: dict[date, int] = field(default_factory=dict)
    resumed: bool = False  # rows have arrived after `until`
    notices: tuple[str, ...] = ()
    outliers: dict[date, dict[str, str]] = field(default_factory=dict)  # the notices of recent days' figures, by topic
    since: date | None = None  # the first day of what is wrong
    harm: float = 0.0  # the largest `harmed_share` among them
    faults: tuple[Fault, ...] = ()  # for the tables that are built from it
    findings: tuple[str, ...] = ()  # the words of those that are open, to be searched

    def renamed(self, rename: Rename) -> "Summary":
        lead, freshness = (verdict and verdict.renamed(rename) for verdict in (self.lead, self.freshness))
        return replace(self, table=rename(self.table), lead=lead, freshness=freshness)


def strip_days(table: Table, now: datetime) -> DayRange:
    """The days that a finding may be open from, the pending ones, and today if a check judges the present."""
    due = table.last_due_day(now)
    live = table.is_stream or table.freshness_by or any(check.sql for check in table.checks)
    last = local_day(now, table.zone) if live and not table.until else table.last_whole_day(now)
    return DayRange(due - table.step * CARRY_DAYS, last, table.step)


def freshness_of(evaluation: Evaluation) -> Verdict | None:
    """The latest."""
    days = list(reversed(list(evaluation.inputs.days)))
    results = (result for result in evaluation.find(None, "freshness") if (result.status != UNKNOWN).any())
    return next((verdict for result in results for verdict in map(result.verdict, days) if verdict), None)


def summarise(state: AlertState, evaluation: Evaluation, earlier: Summary | None = None) -> Summary:
    """The state must have the evaluation's findings. `earlier` has the strip's days that were not judged again."""
    inputs = evaluation.inputs
    table, due, current = inputs.table, inputs.due, state.wrong_now
    start = due - table.step * (STRIP_DAYS - 1)
    strip = {day: status for day, status in (earlier.strip if earlier else {}).items() if day < inputs.days.first}
    strip |= {day: status for day in inputs.days if (status := evaluation.status(day))}
    health, reason = health_of(state, evaluation)
    recent = (each for each in inputs.panel.profiles if each and each.day >= start)
    rows = {each.day: each.row_count for each in recent if each.row_count or each.day <= due}
    failures: dict[str, str] = {}
    outliers: dict[date, dict[str, str]] = {}
    told: tuple[str, ...] = ()
    with contained(failures, "notices"):
        outliers = _outliers(evaluation, earlier)
        told = (*_latest(outliers, table)[:MOST_OUTLIERS], *notices(inputs))
    wrong = [each for each in current if each.warn_only == current[0].warn_only]
    return Summary(
        table.name,
        table.settings,
        inputs.state.profiled_at if inputs.state else None,
        due,
        health,
        reason,
        current[0] if current else None,
        len(current),
        freshness_of(evaluation),
        {day: status for day, status in strip.items() if start <= day <= inputs.days.last},
        rows,
        bool(table.resumed_after),
        (*told, *failures.values()),
        outliers,
        state.incident.since if state.incident else min((each.since or each.day for each in wrong), default=None),
        max((harmed_share(each, rows.get(each.day) or rows.get(due, 0)) for each in wrong), default=0.0),
        tuple(faults_of(state, table, due)),
        tuple(" ".join([x.message, x.check, *(x.segment or {}).values()]) for x in current[:MOST_SEARCHED]),
    )


def _outliers(evaluation: Evaluation, earlier: Summary | None) -> dict[date, dict[str, str]]:
    """The digest sends them, so they are worded as a message is."""
    inputs = evaluation.inputs
    outliers = {day: told for day, told in (earlier.outliers if earlier else {}).items() if day < inputs.days.first}
    first = inputs.due - DAY * (RECENT - 1)
    for notice in one_way(evaluation.notices(first)):
        outliers.setdefault(notice.day, {}).setdefault(topic(notice), sendable(notice, inputs.table))
    return {day: told for day, told in outliers.items() if day >= first}


def _latest(outliers: Mapping[date, Mapping[str, str]], table: Table) -> list[str]:
    """Of a figure that was outside its range on several days, the latest."""
    latest: dict[str, str] = {}
    for day in sorted(outliers, reverse=True):
        when = table.step.heading(day)
        latest |= {about: f"{when}: {text}" for about, text in outliers[day].items() if about not in latest}
    return list(latest.values())
