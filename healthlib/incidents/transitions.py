"""From a table's verdicts to its incident, and to what its people are told. No I/O and no clock."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from healthlib.checks.evaluation import Evaluation
from healthlib.incidents import recording, resuming
from healthlib.incidents.endings import ending_of, has_settled
from healthlib.incidents.news import as_told, is_unheard, message_kind, without_mended
from healthlib.incidents.revisions import newly_harmed
from healthlib.incidents.state import AlertState
from healthlib.model.days import local_day
from healthlib.model.findings import Ending, topic
from healthlib.model.incidents import Event, Incident, MessageKind, Mute
from healthlib.model.verdicts import Status, Verdict

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step:
    """What one run makes of a table."""

    state: AlertState  # to be stored
    seen: AlertState  # as the run saw it, which differs only where it looked at the past
    findings: list[Verdict]  # all that is wrong now, and on the missed days
    notifying: list[Verdict]  # the open ones that are neither muted nor warn-only
    incident: Incident | None = None  # that is open, or that this run has closed
    event: Event | None = None

    @classmethod
    def unchanged(cls, state: AlertState) -> "Step":
        return cls(state, state, [], [], state.incident)

    def with_incident(self, incident: Incident) -> "Step":
        return replace(self, state=self.state.with_incident(incident), incident=incident)


@dataclass(frozen=True)
class _Run:
    evaluation: Evaluation
    state: AlertState  # with this run's findings
    now: datetime
    remind_after: timedelta | None
    problems: list[Verdict]  # open findings and errors
    notifying: list[Verdict]  # those that are not muted
    missed: tuple[Verdict, ...]

    def step(self, state: AlertState, incident: Incident | None = None, event: Event | None = None) -> Step:
        step = Step(state, state, [*state.wrong_now, *self.missed], self.notifying, event=event)
        return step.with_incident(incident) if incident else step


def advance(
    state: AlertState,
    evaluation: Evaluation,
    mutes: Sequence[Mute],
    now: datetime,
    remind_after: timedelta | None = None,
    basis: str | None = None,
) -> Step:
    """The evaluation must be of inputs that have been through `with_alert_state`. `basis` goes into the checkpoint."""
    table, due = evaluation.inputs.table, evaluation.inputs.due
    in_force = [mute for mute in mutes if mute.until >= local_day(now, table.zone)]
    wrong_now = evaluation.current()
    problems = [finding for finding in wrong_now if not finding.warn_only]
    seen = recording.recorded(state, evaluation, wrong_now, now)
    if resuming.looks_back(state, due, now):
        return Step(state, seen, wrong_now, _unmuted(problems, in_force), state.incident)

    missed = tuple(_unmuted(_unheard(state, evaluation, problems), in_force))
    seen = recording.with_missed(seen, missed, now)
    run = _Run(evaluation, seen, now, remind_after, problems, _unmuted(problems, in_force), missed)
    # A run that could not look has an error among its problems, so it closes nothing.
    if problems:
        step = _stay_open(state.incident or _opened(run), run)
    elif state.incident:
        step = _close(state.incident, run)
    else:
        step = _stay_closed(run)
    log.info("%s, %s: %s.", table.name, due, _decision(state.incident, step))
    checkpoint = resuming.next_checkpoint(state, step.state, evaluation, now)
    following = replace(step.state, checkpoint=replace(checkpoint, basis=basis))
    return replace(step, state=following, seen=following)


def close(incident: Incident, ending: Ending, now: datetime) -> Incident:
    return replace(incident, closed_at=now, ending=ending)


def abandoned(state: AlertState, now: datetime) -> AlertState:
    """With its incident closed and nothing open, as nobody watches it any more."""
    findings = tuple(replace(finding, is_open=False) if finding.is_open else finding for finding in state.findings)
    if state.incident:
        state = state.with_incident(close(state.incident, Ending.UNWATCHED, now))
    return replace(state, findings=findings)


def _opened(run: _Run) -> Incident:
    state, rewritten = run.state, run.evaluation.inputs.rewritten
    first, bad_days = (
        min(finding.since or finding.day for finding in run.problems),
        state.bad_days - state.accepted_days,
    )
    while first - state.period in bad_days:
        first -= state.period
    changed = [*state.damaged_days, *(finding.day for finding in run.problems if finding.day in rewritten)]
    key = Incident.key_of(run.now, first)
    return Incident(state.table, key, first, first, run.now, changed_through=max(changed, default=None))


def _stay_open(incident: Incident, run: _Run) -> Step:
    state = recording.joined(run.state, run.problems, incident.key, run.now)
    last_day = max([incident.last_day, *(finding.day for finding in run.problems)])
    incident = state.in_full(replace(incident, last_day=last_day))
    # Nobody has it once all that they took is over. What could not be checked may not be.
    is_checked = all(finding.status is Status.ALERT for finding in incident.findings)
    if incident.ack and is_checked and not incident.ack.is_of(set(map(topic, incident.findings))):
        incident = replace(incident, ack=None, acks_after=incident.ack.key)
    news = message_kind(incident, run.notifying, run.missed, run.now, run.remind_after)
    if not news:
        return run.step(state, without_mended(incident))
    findings = run.notifying
    if news is MessageKind.WORSE:  # or a second fault could drown among the lines of the first
        findings = sorted(findings, key=lambda finding: not is_unheard(incident, finding))
    missed = tuple(finding for finding in run.missed if finding.day < incident.day or is_unheard(incident, finding))
    told = replace(as_told(incident, [*run.notifying, *run.missed]), told_at=run.now)
    return run.step(state, without_mended(told), Event(news, incident, tuple(findings), missed))


def _close(incident: Incident, run: _Run) -> Step:
    state = recording.joined(run.state, run.missed, incident.key, run.now)
    last_day, bad_days = incident.last_day, state.bad_days - state.accepted_days
    while last_day + state.period in bad_days:
        last_day += state.period
    incident = replace(incident, last_day=last_day)
    incident = replace(incident, has_settled=has_settled(incident, run.evaluation))
    closed = close(incident, ending_of(incident, state, run.evaluation), run.now)
    closed = replace(closed, bad_days=state.in_full(closed).bad_days)
    if closed.told_at:
        # The days of a change that has settled are no news, though no run saw them.
        missed = tuple(x for x in run.missed if x.harm or not closed.has_settled or x.day < closed.day)
        return run.step(state, closed, Event(MessageKind.RECOVERED, closed, missed=missed))
    return run.step(state, closed, Event(MessageKind.MISSED, closed, missed=run.missed) if run.missed else None)


def _stay_closed(run: _Run) -> Step:
    """Days that went wrong and right again between two runs are an incident that is over when it is found."""
    if not run.missed:
        return run.step(run.state)
    first, last = min(finding.day for finding in run.missed), max(finding.day for finding in run.missed)
    incident = Incident(run.state.table, Incident.key_of(run.now, first), first, last, run.now, told_at=run.now)
    incident = close(replace(incident, changed_through=run.evaluation.inputs.due), Ending.UNREPAIRED, run.now)
    state = recording.joined(run.state, run.missed, incident.key, run.now)
    closed = state.in_full(incident)
    return run.step(state, closed, Event(MessageKind.MISSED, closed, missed=run.missed))


def _unmuted(findings: Sequence[Verdict], mutes: Sequence[Mute]) -> list[Verdict]:
    return [finding for finding in findings if not any(mute.covers(finding) for mute in mutes)]


def _unheard(state: AlertState, evaluation: Evaluation, problems: Sequence[Verdict]) -> list[Verdict]:
    """Findings on days that passed, or changed, since the last run. A first run tells nothing of the past."""
    if not state.checkpoint:
        return []
    inputs = evaluation.inputs
    recent = state.checkpoint.through - state.period * (2 + inputs.table.settle_days)
    changed, told = resuming.changed_days(state), state.bad_days | state.damaged_days
    held = {finding.series_key for finding in problems if finding.day in inputs.rewritten}

    def is_untold(finding: Verdict) -> bool:
        if finding.day >= inputs.due or finding.day in told or finding.kind.is_of_the_schema:
            return False
        return finding not in problems and finding.series_key not in held

    untold = list(filter(is_untold, recording.spoiling_days(evaluation, problems)))
    revised = [finding for finding in untold if finding.day < recent and finding.day in changed]
    return [*newly_harmed(revised, inputs, state.checkpoint), *(finding for finding in untold if finding.day >= recent)]


def _decision(was: Incident | None, step: Step) -> str:
    if not (incident := step.incident):
        return "no incident"
    state = f"closed as {incident.ending}" if incident.closed_at else "stays open" if was else "opened"
    message = f"the message {step.event.news}" if step.event else "no message"
    return f"the incident since {incident.day} {state}, with {message}"
