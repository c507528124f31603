"""What becomes of harm from before a table was watched. No I/O and no clock.

Harm that came and went stays out of the baseline, so that it cannot excuse its own return. Harm that still goes on is
a finding, unless it is old or a person has been shown it.
"""

from dataclasses import dataclass, replace
from datetime import date, datetime

from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.lasting import settled_changes
from healthlib.incidents.recording import recorded
from healthlib.incidents.state import AlertState
from healthlib.model.findings import topic
from healthlib.model.incidents import Checkpoint
from healthlib.model.verdicts import Verdict


@dataclass(frozen=True)
class Start:
    evaluation: Evaluation
    listed: list[Verdict]  # the lasting changes that are taken as normal, each on its first day
    state: AlertState


def first_evaluation(inputs: CheckInputs) -> Evaluation:
    """For a run with no history."""
    evaluation = evaluate(inputs)
    if any(finding.harm and finding.day < (inputs.watched_since or date.max) for finding in evaluation.findings()):
        return _without_past_harm(inputs, _as_if_watched(inputs))
    return evaluation


def with_a_person(inputs: CheckInputs, state: AlertState, now: datetime) -> Start:
    """For `add`. Harm from now on, or that is open now, never settles, even if the first run is weeks away."""
    due, watched = inputs.due, _as_if_watched(inputs)
    from_now = replace(inputs, watched_since=due)
    is_quiet = not watched.findings() and not watched.excluded  # so that nothing would have settled
    evaluation = Evaluation(from_now, watched.results) if is_quiet else _without_past_harm(from_now, watched)
    findings, listed = evaluation.findings(), settled_changes(evaluation)
    open_now = [finding for finding in findings if finding.day == due]
    for finding in watched.current():
        if finding.harm and topic(finding) not in map(topic, (*listed, *open_now)):
            listed.append(replace(finding, day=finding.since or finding.day))
    since = min([due, *(finding.since or due for finding in open_now)])
    state = replace(recorded(state, evaluation, [], now), checkpoint=Checkpoint(state.table, due, since, now))
    return Start(evaluation, listed, state)


def _as_if_watched(inputs: CheckInputs) -> Evaluation:
    return evaluate(replace(inputs, watched_since=inputs.days.first))


def _without_past_harm(inputs: CheckInputs, watched: Evaluation) -> Evaluation:
    going_on = {finding.series_key: finding.since or finding.day for finding in watched.current()}
    over = {
        series_key: [days for days in ranges if days.last < going_on.get(series_key, date.max)]
        for series_key, ranges in watched.excluded.items()
    }
    return evaluate(replace(inputs, excluded={series_key: ranges for series_key, ranges in over.items() if ranges}))
