"""How an incident has ended, once nothing is wrong now. No I/O and no clock."""

from dataclasses import replace

from healthlib.checks.evaluation import Evaluation, Outcome
from healthlib.checks.lasting import LASTING_DAYS, has_stayed
from healthlib.config import Table
from healthlib.incidents.state import AlertState
from healthlib.model.catalogue import metric_of
from healthlib.model.checks import BUILT_IN
from healthlib.model.days import DayRange
from healthlib.model.findings import Ending
from healthlib.model.incidents import Incident
from healthlib.model.verdicts import Status, Verdict


def has_settled(incident: Incident, evaluation: Evaluation) -> bool:
    """Whether what was found is still there, and is no problem any more."""
    if any(evaluation.outcome(finding) is Outcome.WRONG for finding in incident.findings):
        return True
    # A late month may come with a harmless change, which is only a warning by then.
    has_warning = any(each.warn_only and each.kind.has_learnt_range for each in evaluation.current())
    if has_warning and any(finding.is_late and finding.harm for finding in incident.findings):
        return True
    if len(DayRange(incident.day, incident.last_day, evaluation.inputs.days.period)) < LASTING_DAYS:
        return False
    changes = (finding for finding in (*incident.first_findings, *incident.findings) if not finding.harm)
    return any(has_stayed(change, incident.day, evaluation) for change in changes)


def ending_of(incident: Incident, state: AlertState, evaluation: Evaluation) -> Ending:
    if not evaluation.inputs.open_findings:
        return Ending.MISTIMED
    findings = [finding for finding in incident.findings if finding.status is not Status.ERROR]
    if not findings:
        is_removed = all(_has_left(error, evaluation.inputs.table) for error in incident.findings)
        return Ending.UNWATCHED if is_removed else Ending.CHECKED
    outcomes = {finding: evaluation.outcome(finding) for finding in findings}
    if Outcome.ACCEPTED in outcomes.values():
        return Ending.LABELLED
    if set(outcomes.values()) == {Outcome.UNWATCHED}:
        return Ending.UNWATCHED
    if _was_only_young(incident, outcomes, state):
        return Ending.WITHDRAWN
    if state.bad_days_of(incident):
        return Ending.UNREPAIRED
    # Harm does not settle. Where it has ended, a change that goes on beside it is not what people waited for.
    if findings[0].harm and not _only_warns(findings[0], evaluation):
        return Ending.RECOVERED
    if any(_only_warns(finding, evaluation) for finding in findings):
        return Ending.WARNING
    return Ending.SETTLED if incident.has_settled else Ending.RECOVERED


def _has_left(error: Verdict, table: Table) -> bool:
    if metric_of(error.metric).is_custom and not table.has(error.metric):
        return True
    return error.check not in BUILT_IN and all(check.title != error.check for check in table.checks)


def _was_only_young(incident: Incident, outcomes: dict[Verdict, Outcome], state: AlertState) -> bool:
    young_columns = {finding.column for finding, outcome in outcomes.items() if outcome is Outcome.WITHDRAWN}
    harmed_columns = {finding.column for finding in outcomes if finding.harm}
    if not young_columns or harmed_columns - young_columns:
        return False
    # How long days go on changing is not fully known yet, so earlier ones may still look bad.
    bad_days = state.bad_days_of(replace(incident, has_settled=False))
    return all(day < incident.first_findings[0].day for day in bad_days)


def _only_warns(finding: Verdict, evaluation: Evaluation) -> bool:
    """Rows that were missing and are now unusually many are another finding of the same series."""
    return any(
        (warning.series_key, warning.harm) == (finding.series_key, finding.harm) for warning in evaluation.current()
    )
