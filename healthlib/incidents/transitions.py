"""From a table's verdicts to its incident: a state machine. No I/O and no clock."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from enum import Enum

from healthlib.checks.evaluation import Evaluation, Outcome
from healthlib.checks.harm import CLEAR_SEVERITY
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.lasting import LASTING_DAYS, has_stayed
from healthlib.incidents.accepting import accepted_days
from healthlib.incidents.news import as_told, is_unheard, message_kind, without_mended
from healthlib.incidents.records import AlertState, Ending, Incident, MessageKind, Mute
from healthlib.incidents.starting import JUDGED_DAYS, first_watched
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DayRange, Period, local_day, runs
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict

KEPT_FINDINGS = 40  # of an incident that is over
REMEMBERED_DAYS = 400  # the furthest that a run judges back

log = logging.getLogger(__name__)


class Knowledge(Enum):
    """What a run knows of a table."""

    WRONG = "something is wrong"
    UNKNOWN = "could not look"  # it could not look, or not at what was wrong
    FINE = "nothing is wrong"


@dataclass(frozen=True)
class Event:
    """Something to tell a table's people."""

    news: MessageKind
    incident: Incident
    findings: tuple[Verdict, ...] = ()  # what is wrong now, the cause first
    missed: tuple[Verdict, ...] = ()  # findings on earlier days that nobody has heard of
    why: str | None = None
    affected: tuple[str, ...] = ()  # tables downstream, whose people hear of it too
    effects: tuple[Verdict, ...] = ()  # the leading finding of each that it is news of, or that is still wrong


@dataclass(frozen=True)
class Step:
    alert_state: AlertState
    findings: list[Verdict]  # all that is wrong now, and on the missed days
    notifying: list[Verdict]  # the open ones that are neither muted nor warn-only
    closed: Incident | None = None
    event: Event | None = None


@dataclass(frozen=True)
class _Run:
    evaluation: Evaluation
    now: datetime
    remind_after: timedelta | None
    problems: list[Verdict]  # open findings and errors
    notifying: list[Verdict]  # those that are not muted
    missed: tuple[Verdict, ...]
    bad_days: set[date]
    bad_before: set[date]  # those that were bad already, up to the last past day that has changed

    @property
    def period(self) -> Period:
        return self.evaluation.inputs.days.period

    def bad_days_of(self, incident: Incident) -> set[date]:
        earlier = {day for days in incident.bad_before for day in days}
        return {day for day in self.bad_days - earlier if day >= incident.day}


Change = tuple[Incident | None, Event | None]


def _open(_: None, run: _Run) -> Change:
    first = min(each.since or each.day for each in run.problems)
    while first - run.period in run.bad_days:
        first -= run.period
    kept = tuple(run.problems[:KEPT_FINDINGS])
    incident = Incident(kept[0].table, first, first, run.now, kept, kept, len(run.problems))
    bad_before = runs((day for day in run.bad_before if day >= first), run.period)
    return _stay_open(replace(incident, bad_before=tuple(bad_before)), run)


def _stay_open(incident: Incident, run: _Run) -> Change:
    incident = replace(
        incident,
        last_day=max([incident.last_day, *(each.day for each in run.problems)]),
        findings=tuple(run.problems),
        finding_count=len(run.problems),
        bad_days=tuple(runs(run.bad_days_of(incident), run.period)),
    )
    if not (news := message_kind(incident, run.notifying, run.missed, run.now, run.remind_after)):
        return without_mended(incident), None
    # What people have not heard comes first, or a second fault could drown among the lines of the first.
    findings = sorted(run.notifying, key=lambda each: news is MessageKind.WORSE and not is_unheard(incident, each))
    missed = tuple(each for each in run.missed if each.day < incident.day or is_unheard(incident, each))
    told = replace(as_told(incident, [*run.notifying, *run.missed]), told_at=run.now)
    return without_mended(told), Event(news, incident, tuple(findings), missed)


def _close(incident: Incident, run: _Run) -> Change:
    evaluation = run.evaluation
    last = incident.last_day
    while last + run.period in run.bad_days:
        last += run.period
    # A table that is measured whole has no past days to repair.
    bad_days = run.bad_days_of(incident) | {each.day for each in run.missed}
    bad = runs(bad_days, run.period) if evaluation.inputs.table.time_column else []
    outcomes = {evaluation.outcome(each) for each in incident.findings}
    seen = (*incident.first_findings, *incident.findings)
    lasted = len(DayRange(incident.day, last, run.period)) >= LASTING_DAYS
    if not evaluation.inputs.open_findings:
        ending = Ending.MISTIMED
    elif Outcome.ACCEPTED in outcomes:
        ending = Ending.LABELLED
    elif outcomes == {Outcome.UNWATCHED}:
        ending = Ending.UNWATCHED
    elif Outcome.WITHDRAWN in outcomes and all(days.last < incident.first_findings[0].day for days in bad):
        ending, bad = Ending.WITHDRAWN, []  # how long days go on changing is not fully known yet
    elif Outcome.WRONG in outcomes or (
        lasted and any(not x.harm and has_stayed(x, incident.day, evaluation) for x in seen)
    ):
        # The days of a change that settled are not bad, unless something else harmed them.
        harmed = {day for ranges in evaluation.excluded.values() for each in ranges for day in each}
        bad = runs((day for each in bad for day in each if day in harmed), run.period)
        ending = Ending.UNREPAIRED if bad else Ending.SETTLED
    else:
        ending = Ending.UNREPAIRED if bad else Ending.RECOVERED
    closed = close(replace(incident, last_day=last, bad_days=tuple(bad)), ending, run.now)
    news = MessageKind.RECOVERED if closed.told_at else MessageKind.MISSED if run.missed else None
    return closed, Event(news, closed, missed=run.missed) if news else None


def _stay_closed(_: None, run: _Run) -> Change:
    """Days that went wrong and right again between two runs are an incident that is over when it is found."""
    if not (missed := run.missed):
        return None, None
    kept, days = missed[:KEPT_FINDINGS], tuple(runs((each.day for each in missed), run.period))
    found = Incident(missed[0].table, days[0].first, days[-1].last, run.now, kept, kept, len(missed), told_at=run.now)
    closed = close(replace(found, bad_days=days), Ending.UNREPAIRED, run.now)
    return closed, Event(MessageKind.MISSED, closed, missed=missed)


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
    alert_state: AlertState | None,
    evaluation: Evaluation,
    mutes: Sequence[Mute],
    now: datetime,
    remind_after: timedelta | None = None,
) -> Step:
    """The evaluation must be of evidence that has been through `with_alert_state`."""
    inputs, current = evaluation.inputs, evaluation.current()
    table, due = inputs.table, inputs.due
    today = local_day(now, table.zone)

    def notifying(findings: Sequence[Verdict]) -> list[Verdict]:
        return [each for each in findings if not any(mute.until >= today and mute.covers(each) for mute in mutes)]

    problems = [each for each in current if not each.warn_only]
    if alert_state and _looks_back(alert_state, due, now):
        return Step(alert_state, current, notifying(problems))
    daily = {result.series_key for result in evaluation.results if not result.live}
    past = [each for each in evaluation.findings() if each.series_key in daily and not each.warn_only]
    # A column that is back is back on every day.
    bad_days = {
        each.day for each in past if each.check != "schema" or each.series_key in {x.series_key for x in problems}
    }
    # Damage may hide what else was wrong with a day, which is no news when the damage is undone.
    known_bad, damaged = set(alert_state.bad_days if alert_state else ()), _damaged_days(inputs)
    bad_days |= {day for day in known_bad if day in damaged or evaluation.failed or not evaluation.status(day)}
    held = [each for each in problems if each.day in inputs.rewritten]
    last_changed = max([*damaged, *(each.day for each in held)], default=date.min)
    held_series = {each.series_key for each in held}
    past = [each for each in past if each not in problems and each.series_key not in held_series]
    missed = tuple(notifying(_unheard(alert_state, inputs, past)))
    unaccepted = bad_days - accepted_days(inputs.labels)
    bad_before = {day for day in known_bad if day <= last_changed}
    run = _Run(evaluation, now, remind_after, problems, notifying(problems), missed, unaccepted, bad_before)
    was, knowledge = _open_incident(alert_state), _knowledge(evaluation, problems)
    incident, event = TRANSITIONS[bool(was), knowledge](was, run)
    log.info("%s, %s: %s; %s.", table.name, due, knowledge.value, _decision(was, incident, event))
    incident, closed = (None, incident) if incident and incident.closed_at else (incident, None)

    # Days that could not be measured, or that a check failed on, stay to be judged.
    unread = bool(evaluation.failed) or (table.profile and evaluation.status(due) is None)
    through = max(alert_state.through, date.min if unread else due) if alert_state else due - table.step * unread
    backlog = (day for days in (inputs.state.backlog if inputs.state else ()) for day in days)
    through = min([through, *(day - table.step for day in backlog if alert_state and day > alert_state.through)])
    since = (inputs.watched_since or due) if alert_state or incident else due  # a quiet first run watches from now
    if incident and not was and last_changed == date.min:  # harm to the past leaves the rest of it unwatched
        since = min(since, incident.day)
    following = AlertState(
        table.name,
        through,
        tuple(sorted(bad_days)),
        incident,
        since,
        tuple((series_key, tuple(days)) for series_key, days in evaluation.excluded.items()),
        now,
        tuple(sorted(inputs.rewritten)) if incident else (),
        _held(alert_state, evaluation) if incident else (),
    )
    return Step(following, [*current, *missed], run.notifying, closed, event)


def with_alert_state(inputs: CheckInputs, alert_state: AlertState | None, now: datetime) -> CheckInputs:
    """The inputs with what earlier runs left behind."""
    if not alert_state:
        since = first_watched(inputs.table, inputs.due)
        return replace(inputs, watched_since=since, is_first_run=True, excluded={}, open_findings=(), rewritten=())
    since, excluded = alert_state.watched_since, dict(alert_state.excluded)
    inputs = replace(inputs, watched_since=since, is_first_run=False, excluded=excluded)
    if _looks_back(alert_state, inputs.due, now):
        return replace(inputs, open_findings=(), rewritten=())
    today, findings = local_day(now, inputs.table.zone), alert_state.incident.findings if alert_state.incident else ()
    old_harm = {
        series_key: runs(
            (day for days in ranges for day in days if (series_key, day) not in alert_state.held), inputs.table.step
        )
        for series_key, ranges in alert_state.excluded
    }
    return replace(
        inputs,
        old_harm=old_harm,
        open_findings=[each for each in findings if each.day <= today],  # later ones come from a clock that was ahead
        rewritten={*alert_state.rewritten, *_newly_rewritten(alert_state, inputs)},
    )


def _held(alert_state: AlertState | None, evaluation: Evaluation) -> tuple[tuple[SeriesKey, date], ...]:
    """Harm that this run could not judge is still held."""
    found = [(series_key, finding.day) for series_key, findings in evaluation.held.items() for finding in findings]
    earlier = alert_state.held if alert_state else ()
    unjudged = [(series_key, day) for series_key, day in earlier if evaluation.failed or not evaluation.status(day)]
    return tuple(dict.fromkeys([*unjudged, *found]))


def _newly_rewritten(alert_state: AlertState, inputs: CheckInputs) -> set[date]:
    """Past days that changed since the last run, where their earlier harm is known. Damage tells of its own."""
    step = inputs.table.step
    first, last = inputs.due - step * (JUDGED_DAYS - 1), min(alert_state.through, inputs.due - step)
    changed = changed_days(alert_state, inputs.state.changed) if inputs.state else []
    unknown = {day for day in alert_state.bad_days if day < alert_state.watched_since}
    return {day for day in changed if first <= day <= last} - unknown - _damaged_days(inputs)


def _damaged_days(inputs: CheckInputs) -> set[date]:
    return {day for damage in (inputs.state.damage if inputs.state else ()) for days in damage.days for day in days}


def close(incident: Incident, ending: Ending, now: datetime) -> Incident:
    return replace(incident, findings=incident.findings[:KEPT_FINDINGS], closed_at=now, ending=ending)


def days_to_judge(
    alert_state: AlertState | None, due: date, changed: Sequence[date], at_least: int, period: Period
) -> date:
    """The first day: before the last run's latest ones, which were measured again, and any that has changed."""
    starts = [due - period * (at_least - 1), *changed]
    if alert_state:
        starts += [alert_state.through - period * 2, *alert_state.rewritten]
    return max(min(starts), due - period * REMEMBERED_DAYS)


def changed_days(alert_state: AlertState | None, changed: dict[date, datetime]) -> list[date]:
    """Those that were found to have changed since the last run."""
    return [day for day, at in changed.items() if alert_state and alert_state.judged_at and at >= alert_state.judged_at]


def _knowledge(evaluation: Evaluation, problems: Sequence[Verdict]) -> Knowledge:
    if not problems:
        return Knowledge.FINE
    seen = any(each.status is Status.ALERT and evaluation.outcome(each) is Outcome.WRONG for each in problems)
    return Knowledge.WRONG if seen else Knowledge.UNKNOWN


def _decision(was: Incident | None, incident: Incident | None, event: Event | None) -> str:
    if not incident:
        return "no incident"
    state = f"closed as {incident.ending}" if incident.closed_at else "stays open" if was else "opened"
    return f"the incident since {incident.day} {state}, with {f'the message {event.news}' if event else 'no message'}"


def _looks_back(alert_state: AlertState, due: date, now: datetime) -> bool:
    """A run with an earlier --now shows the past, and changes nothing."""
    return due < alert_state.through and (alert_state.judged_at is None or now < alert_state.judged_at)


def _open_incident(alert_state: AlertState | None) -> Incident | None:
    if alert_state and alert_state.incident and alert_state.since is None:
        # Format 1 did not note which of a column's values people had been told of.
        known = [each for each in alert_state.incident.findings if metric_of(each.metric).per_value]
        return as_told(alert_state.incident, [replace(each, harm=True) for each in known])
    return alert_state.incident if alert_state else None


def _unheard(alert_state: AlertState | None, inputs: CheckInputs, past: Sequence[Verdict]) -> list[Verdict]:
    """Findings on days that passed, or changed, since the last run. A first run tells nothing of the past."""
    if not alert_state:
        return []
    recent = alert_state.through - inputs.table.step * (2 + inputs.table.settle_days)
    changed = changed_days(alert_state, inputs.state.changed if inputs.state else {})
    told = {*alert_state.bad_days, *_damaged_days(inputs)}
    return [
        each
        for each in past
        if each.day < inputs.due and each.day not in told and each.check != "schema"
        # A few erased rows can tip an old day just over the edge of its range.
        if each.day >= recent or (each.day in changed and (each.check != "auto" or each.severity >= CLEAR_SEVERITY))
    ]
