"""From a table's verdicts to its incident: a state machine. No I/O and no clock."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from enum import Enum

from healthlib.checks.evaluation import Evaluation, Outcome
from healthlib.checks.evidence import Evidence
from healthlib.checks.harm import CLEAR_SEVERITY
from healthlib.checks.lasting import LASTING_DAYS, has_stayed
from healthlib.days import DAY, DayRange, local_day, runs
from healthlib.incidents.news import as_told, is_unheard, news_of, without_mended
from healthlib.incidents.records import Ending, Incident, Mute, News, Standing
from healthlib.model import Status, Verdict

KEPT_FINDINGS = 40  # of an incident that is over
REMEMBERED_DAYS = 400


class Knowledge(Enum):
    """What a run knows of a table."""

    WRONG = "wrong"
    UNKNOWN = "unknown"  # it could not look, or not at what was wrong
    FINE = "fine"


@dataclass(frozen=True)
class Event:
    """Something to tell a table's people."""

    news: News
    incident: Incident
    findings: tuple[Verdict, ...] = ()  # what is wrong now, the cause first
    missed: tuple[Verdict, ...] = ()  # findings on earlier days that nobody has heard of
    why: str | None = None


@dataclass(frozen=True)
class Step:
    standing: Standing
    findings: list[Verdict]  # all that is wrong now, and on the missed days
    loud: list[Verdict]  # the open ones that are neither muted nor warn-only
    closed: Incident | None = None
    event: Event | None = None


@dataclass(frozen=True)
class _Run:
    evaluation: Evaluation
    now: datetime
    remind_after: timedelta | None
    problems: list[Verdict]  # open findings and errors
    loud: list[Verdict]  # those that are not muted
    missed: tuple[Verdict, ...]
    bad_days: set[date]


Change = tuple[Incident | None, Event | None]


def _open(_: None, run: _Run) -> Change:
    first = min(each.since or each.day for each in run.problems)
    while first - DAY in run.bad_days:
        first -= DAY
    kept = tuple(run.problems[:KEPT_FINDINGS])
    return _stay_open(Incident(kept[0].table, first, first, run.now, kept, kept, len(run.problems)), run)


def _stay_open(incident: Incident, run: _Run) -> Change:
    incident = replace(
        incident,
        last_day=max([incident.last_day, *(each.day for each in run.problems)]),
        findings=tuple(run.problems),
        finding_count=len(run.problems),
        bad_days=tuple(runs(day for day in run.bad_days if day >= incident.day)),
    )
    if not (news := news_of(incident, run.loud, run.missed, run.now, run.remind_after)):
        return without_mended(incident), None
    # What people have not heard comes first, or a second fault could drown among the lines of the first.
    findings = sorted(run.loud, key=lambda each: news is News.WORSE and not is_unheard(incident, each))
    missed = tuple(each for each in run.missed if each.day < incident.day or is_unheard(incident, each))
    told = replace(as_told(incident, [*run.loud, *run.missed]), told_at=run.now)
    return without_mended(told), Event(news, incident, tuple(findings), missed)


def _close(incident: Incident, run: _Run) -> Change:
    evaluation = run.evaluation
    last = incident.last_day
    while last + DAY in run.bad_days:
        last += DAY
    # A table that is measured whole has no past days to repair.
    bad = runs(day for day in run.bad_days if day >= incident.day and evaluation.evidence.table.time_column)
    outcomes = {evaluation.outcome(each) for each in incident.findings}
    seen = (*incident.first_findings, *incident.findings)
    lasted = len(DayRange(incident.day, last)) >= LASTING_DAYS
    if Outcome.ACCEPTED in outcomes:
        ending = Ending.LABELLED
    elif outcomes == {Outcome.UNWATCHED}:
        ending = Ending.UNWATCHED
    elif lasted and any(not each.harm and has_stayed(each, incident.day, evaluation) for each in seen):
        ending, bad = Ending.SETTLED, []
    else:
        ending = Ending.UNREPAIRED if bad else Ending.RECOVERED
    closed = close(replace(incident, last_day=last, bad_days=tuple(bad)), ending, run.now)
    news = News.RECOVERED if closed.told_at else News.MISSED if run.missed else None
    return closed, Event(news, closed, missed=run.missed) if news else None


def _stay_closed(_: None, run: _Run) -> Change:
    """Days that went wrong and right again between two runs are an incident that is over when it is found."""
    if not (missed := run.missed):
        return None, None
    kept, days = missed[:KEPT_FINDINGS], tuple(runs(each.day for each in missed))
    found = Incident(missed[0].table, days[0].first, days[-1].last, run.now, kept, kept, len(missed), told_at=run.now)
    closed = close(replace(found, bad_days=days), Ending.UNREPAIRED, run.now)
    return closed, Event(News.MISSED, closed, missed=missed)


# By whether an incident is open, and by what the run knows. Only one of them closes.
TRANSITIONS: dict[tuple[bool, Knowledge], Callable[..., Change]] = {
    (False, Knowledge.WRONG): _open,
    (False, Knowledge.UNKNOWN): _open,
    (False, Knowledge.FINE): _stay_closed,
    (True, Knowledge.WRONG): _stay_open,
    (True, Knowledge.UNKNOWN): _stay_open,
    (True, Knowledge.FINE): _close,
}


def advance(
    standing: Standing | None,
    evaluation: Evaluation,
    mutes: Sequence[Mute],
    now: datetime,
    remind_after: timedelta | None = None,
) -> Step:
    """The evaluation must be of evidence that has been through `with_standing`."""
    evidence, current = evaluation.evidence, evaluation.current()
    table, due = evidence.table, evidence.due
    today = local_day(now, table.zone)

    def loud(findings: Sequence[Verdict]) -> list[Verdict]:
        return [each for each in findings if not any(mute.until >= today and mute.covers(each) for mute in mutes)]

    problems = [each for each in current if not each.warn_only]
    if standing and _looks_back(standing, due, now):
        return Step(standing, current, loud(problems))
    daily = {trace.subject for trace in evaluation.traces if not trace.live}
    past = [each for each in evaluation.findings() if each.subject in daily and not each.warn_only]
    # A column that is back is back on every day.
    bad_days = {each.day for each in past if each.check != "schema" or each.subject in {x.subject for x in problems}}
    bad_days |= {day for day in (standing.bad_days if standing else ()) if not evaluation.status(day)}
    missed = tuple(loud(_unheard(standing, evidence, [each for each in past if each not in problems])))
    run = _Run(evaluation, now, remind_after, problems, loud(problems), missed, bad_days)
    incident, event = TRANSITIONS[bool(was := _open_incident(standing)), _knowledge(evaluation, problems)](was, run)
    incident, closed = (None, incident) if incident and incident.closed_at else (incident, None)

    # Days that could not be measured stay to be judged.
    unread = table.profile and evaluation.status(due) is None
    through = max(standing.through, date.min if unread else due) if standing else due - DAY * unread
    oldest = min(through - DAY * REMEMBERED_DAYS, incident.day if incident else date.max)
    excluded = {subject: [x for x in days if x.last >= oldest] for subject, days in evaluation.excluded.items()}
    following = Standing(
        table.name,
        through,
        tuple(sorted(day for day in bad_days if day >= oldest)),
        incident,
        min(standing.watched_since if standing else due, incident.day if incident else date.max),
        tuple((subject, tuple(days)) for subject, days in excluded.items() if days),
        now,
    )
    return Step(following, [*current, *missed], run.loud, closed, event)


def with_standing(evidence: Evidence, standing: Standing | None, now: datetime) -> Evidence:
    """The evidence with what earlier runs left behind."""
    incident = standing.incident if standing and not _looks_back(standing, evidence.due, now) else None
    return replace(
        evidence,
        watched_since=standing.watched_since if standing else None,
        excluded=dict(standing.excluded) if standing else {},
        open_findings=incident.findings if incident else (),
    )


def close(incident: Incident, ending: Ending, now: datetime) -> Incident:
    return replace(incident, findings=incident.findings[:KEPT_FINDINGS], closed_at=now, ending=ending)


def days_to_judge(standing: Standing | None, due: date, changed: Sequence[date], at_least: int) -> date:
    """The first day: before the last run's latest ones, which were measured again, and any that has changed."""
    starts = [due - DAY * (at_least - 1), *changed, *([standing.through - 2 * DAY] if standing else [])]
    return max(min(starts), due - DAY * REMEMBERED_DAYS)


def changed_days(standing: Standing | None, changed: dict[date, datetime]) -> list[date]:
    """Those that were found to have changed since the last run."""
    return [day for day, at in changed.items() if standing and standing.judged_at and at >= standing.judged_at]


def _knowledge(evaluation: Evaluation, problems: Sequence[Verdict]) -> Knowledge:
    if not problems:
        return Knowledge.FINE
    seen = any(each.status is Status.ALERT and evaluation.outcome(each) is Outcome.WRONG for each in problems)
    return Knowledge.WRONG if seen else Knowledge.UNKNOWN


def _looks_back(standing: Standing, due: date, now: datetime) -> bool:
    """A run with an earlier --now shows the past, and changes nothing."""
    return due < standing.through and (standing.judged_at is None or now < standing.judged_at)


def _open_incident(standing: Standing | None) -> Incident | None:
    if standing and standing.incident and standing.since is None:
        # Format 1 did not note which of a column's values people had been told of.
        known = [each for each in standing.incident.findings if each.metric == "value_rate"]
        return as_told(standing.incident, [replace(each, harm=True) for each in known])
    return standing.incident if standing else None


def _unheard(standing: Standing | None, evidence: Evidence, past: Sequence[Verdict]) -> list[Verdict]:
    """Findings on days that passed, or changed, since the last run. A first run tells nothing of the past."""
    if not standing:
        return []
    recent = standing.through - DAY * (2 + evidence.table.settle_days)
    changed = changed_days(standing, evidence.state.changed if evidence.state else {})
    told = {*standing.bad_days, *(day for damage in evidence.damage for days in damage.days for day in days)}
    return [
        each
        for each in past
        if each.day < evidence.due and each.day not in told and each.check != "schema"
        # A few erased rows can tip an old day just over the edge of its range.
        if each.day >= recent or (each.day in changed and (each.check != "auto" or each.severity >= CLEAR_SEVERITY))
    ]
