"""A table's state in one word, with the reason. No I/O and no clock."""

from datetime import date
from enum import StrEnum

from healthlib import phrases
from healthlib.checks.arrival.ended import end_on
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.config import Table
from healthlib.incidents.state import AlertState
from healthlib.model.days import DAY, listed, runs
from healthlib.model.verdicts import Status, Verdict

STRIP_DAYS = 30  # that an overview shows, and in which a harmed day keeps a table from being healthy


class Health(StrEnum):
    """Worst first."""

    ALERT = "alert"
    ERROR = "error"
    STALE = "stale"  # the last verdict is out of date, or there is none
    WARNING = "warning"
    LEARNING = "learning"
    UNCHECKED = "unchecked"  # every check was skipped, or there is none
    ENDED = "ended"  # its data stops at `until`, so nothing says that it can be used today
    OK = "ok"

    @property
    def needs_attention(self) -> bool:
        return self in (Health.ALERT, Health.ERROR, Health.STALE, Health.WARNING)


def health_of(state: AlertState, evaluation: Evaluation) -> tuple[Health, str]:
    """The state must have this evaluation's findings. The evaluation says how far the table could be judged."""
    if state.wrong_now:
        lead = state.wrong_now[0]
        return Health.WARNING if lead.warn_only and lead.status is Status.ALERT else Health(lead.status), lead.message
    table, day = evaluation.inputs.table, _day_judged(evaluation)
    if not _is_measured(evaluation, day):
        if not table.time_column and evaluation.status(day + DAY) is Status.PENDING:
            return Health.LEARNING, f"Its first {table.period} is not due yet."
        title = table.step.heading(day)
        return Health.STALE, f"{title} has not been measured under the present settings. Run `healthlib profile`."
    if table.last_period == day:
        return Health.ENDED, f"Its data ended on {table.until}."
    if end := end_on(evaluation.inputs, day):
        return Health.ENDED, end.sentence
    status, lead_verdict = _verdict_on(evaluation, day)
    if status is Status.OK:
        return _with_a_good_day(state, evaluation, day, lead_verdict.message if lead_verdict else "Every check passed.")
    if not lead_verdict:
        return Health.UNCHECKED, "No check applies. Turn auto on, or add a check."
    reason = " ".join(filter(None, [lead_verdict.message, _backlog(evaluation.inputs)]))
    return Health.LEARNING if status is Status.LEARNING else Health.UNCHECKED, reason


def _backlog(inputs: CheckInputs) -> str | None:
    return f"Not measured yet: {listed(inputs.state.backlog)}." if inputs.state and inputs.state.backlog else None


def still_wrong(state: AlertState, table: Table, day: date) -> set[date]:
    """The harmed days before a good one that keep a table from being healthy."""
    first = min(day - DAY * (STRIP_DAYS - 1), day - table.step)
    return {harmed for harmed in state.unrepaired_days & state.harmed_days if first <= harmed <= day}


def _day_judged(evaluation: Evaluation) -> date:
    inputs = evaluation.inputs
    if inputs.table.profile:
        return inputs.due
    return next((day for day in reversed(list(inputs.days)) if evaluation.status(day)), inputs.due)


def _is_measured(evaluation: Evaluation, day: date) -> bool:
    table, panel = evaluation.inputs.table, evaluation.inputs.panel
    return evaluation.status(day) is not None and bool(not table.profile or panel.profiles[panel.position(day)])


def _verdict_on(evaluation: Evaluation, day: date) -> tuple[Status | None, Verdict | None]:
    """A day's status, and the verdict that says it best."""
    status = evaluation.status(day)
    if status in (Status.ALERT, Status.ERROR):  # by a reading that a later one has replaced
        daily = Evaluation(evaluation.inputs, tuple(result for result in evaluation.results if not result.live))
        status = Status.LEARNING if daily.status(day) is Status.LEARNING else Status.OK
    verdicts = (result.verdict(day) for result in (*evaluation.find(None, "row_count"), *evaluation.results))
    return status, next((verdict for verdict in verdicts if verdict and verdict.status is status), None)


def _with_a_good_day(state: AlertState, evaluation: Evaluation, day: date, reason: str) -> tuple[Health, str]:
    inputs, table = evaluation.inputs, evaluation.inputs.table
    good = f"{table.step.heading(day)} is good."
    if unrepaired := still_wrong(state, table, day):
        return Health.WARNING, f"{good} Still wrong: {listed(runs(unrepaired, table.step))}. Repair or label those."
    if backlog := _backlog(inputs):
        return Health.WARNING, f"{good} {backlog}"
    if inputs.state and inputs.state.unchecked:
        unchecked = phrases.joined(inputs.state.unchecked)
        return Health.WARNING, f"{good} Not checked, as the table is too slow to count: {unchecked}. Raise timeout."
    if table.waiting and table.waiting[0] > day:
        title, until = table.step.heading(table.waiting[0]), table.waiting[1].astimezone(table.zone)
        if inputs.loads.is_learning:
            waited = f"It waits for a load until {until:%Y-%m-%d %H:%M}."
            return Health.LEARNING, f"{good} {title} is not in yet, and no load has been seen. {waited}"
        reason += f" {title} is not in yet, and is due by {until:%Y-%m-%d %H:%M}."
    return Health.OK, reason
