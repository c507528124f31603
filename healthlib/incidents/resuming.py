"""Take up a table where the last run left it: which days to judge, and with what in mind. No I/O and no clock."""

from dataclasses import replace
from datetime import date, datetime, timedelta

from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.config import Table
from healthlib.config.windows import JUDGED_DAYS
from healthlib.incidents.state import AlertState
from healthlib.model.days import local_day
from healthlib.model.incidents import Checkpoint

HELD = timedelta(days=30)  # harm that began this recently is a finding where there is no history
REMEMBERED_DAYS = 400  # the furthest that a run judges back


def first_watched(table: Table, due: date) -> date:
    """The day from which a table counts as watched, if no run and no person has seen it."""
    return table.step.start(due - HELD)


def first_day_to_judge(state: AlertState, due: date, at_least: int) -> date:
    """Before the last run's latest days, which were measured again, and before any that has changed."""
    starts = [due - state.period * (at_least - 1), *changed_days(state)]
    starts += [finding.day for finding in state.unlabelled]
    if checkpoint := state.checkpoint:
        starts += [checkpoint.through - state.period * 2, *checkpoint.rewritten]
    return max(min(starts), due - state.period * REMEMBERED_DAYS)


def changed_days(state: AlertState) -> list[date]:
    """Those that were found to have changed since the last run."""
    judged_at = state.checkpoint.judged_at if state.checkpoint else None
    if not judged_at or not state.measured:
        return []
    return [day for day, at in state.measured.changed.items() if at >= judged_at]


def looks_back(state: AlertState, due: date, now: datetime) -> bool:
    """A run with an earlier --now shows the past, and changes nothing."""
    checkpoint = state.checkpoint
    return bool(checkpoint and due < checkpoint.through and (not checkpoint.judged_at or now < checkpoint.judged_at))


def with_alert_state(inputs: CheckInputs, state: AlertState, now: datetime) -> CheckInputs:
    """The inputs with what earlier runs left behind."""
    checkpoint = state.checkpoint
    inputs = replace(
        inputs,
        watched_since=checkpoint.since if checkpoint else first_watched(inputs.table, inputs.due),
        excluded=state.excluded,
        old_harm=state.old_harm,
        times_wrong=state.times_wrong,
        damage=state.damage if inputs.state else (),
        accepted_damage=state.accepted_damage,
        open_findings=(),
        rewritten=(),
    )
    if not checkpoint or looks_back(state, inputs.due, now):
        return inputs
    today = local_day(now, inputs.table.zone)
    problems = state.incident.findings if state.incident else ()
    return replace(
        inputs,
        open_findings=[finding for finding in problems if finding.day <= today],  # a clock that was ahead left others
        rewritten={*checkpoint.rewritten, *_newly_rewritten(state, checkpoint, inputs.due)},
    )


def _newly_rewritten(state: AlertState, checkpoint: Checkpoint, due: date) -> set[date]:
    """Past days that changed since the last run, where their earlier harm is known. Damage tells of its own."""
    first, last = due - state.period * (JUDGED_DAYS - 1), min(checkpoint.through, due - state.period)
    unknown = {day for day in state.bad_days if day < checkpoint.since}
    return {day for day in changed_days(state) if first <= day <= last} - unknown - state.damaged_days


def next_checkpoint(before: AlertState, after: AlertState, evaluation: Evaluation, now: datetime) -> Checkpoint:
    inputs, incident = evaluation.inputs, after.incident
    # A quiet first run watches from now.
    since = (inputs.watched_since or inputs.due) if before.checkpoint or incident else inputs.due
    if incident and not before.incident and not incident.changed_through:  # which leaves the rest of the past unwatched
        since = min(since, incident.day)
    rewritten = tuple(sorted(inputs.rewritten)) if incident else ()
    return Checkpoint(after.table, _judged_through(before.checkpoint, evaluation), since, now, rewritten)


def _judged_through(last: Checkpoint | None, evaluation: Evaluation) -> date:
    """Days that could not be measured, or that a check failed on, stay to be judged."""
    inputs = evaluation.inputs
    due, step = inputs.due, inputs.table.step
    is_judged = not evaluation.failed and (not inputs.table.profile or evaluation.status(due) is not None)
    if not last:
        return due if is_judged else due - step
    through = max(last.through, due) if is_judged else last.through
    backlog = (day for days in (inputs.state.backlog if inputs.state else ()) for day in days)
    return min([through, *(day - step for day in backlog if day > last.through)])
