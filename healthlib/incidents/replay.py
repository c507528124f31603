"""The messages that daily runs of the alert command would have sent, by its own transitions. No I/O and no clock."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import numpy as np

from healthlib.checks.evaluation import SETTLED_AFTER, Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.results import ERROR, UNKNOWN, CheckResult
from healthlib.incidents.state import AlertState
from healthlib.incidents.transitions import advance
from healthlib.model.days import DAY
from healthlib.model.incidents import Event
from healthlib.model.verdicts import Verdict

RUN_AFTER = timedelta(minutes=1)  # a day is due


@dataclass(frozen=True)
class _AsOf(Evaluation):
    """An evaluation as an earlier run had it, which spares wording each finding again for each run."""

    worded: Sequence[Verdict]

    def findings(self, day: date | None = None) -> list[Verdict]:
        return [each for each in self.worded if each.day <= self.inputs.due and day in (None, each.day)]


def events(evaluation: Evaluation, remind_after: timedelta | None = None) -> list[Event]:
    """With no mute, and nothing open before its first day. A later day never changes a verdict, so one will do."""
    inputs, worded, found = evaluation.inputs, evaluation.findings(), []
    results = [each for each in evaluation.results if (each.status <= ERROR).any()]
    fired = np.any([each.status <= ERROR for each in results], axis=0)
    state = AlertState.of_new(inputs.table)
    for position, day in enumerate(inputs.days if results else ()):
        for now in _runs(inputs, day, bool(remind_after)):
            if not ((incident := state.incident) or fired[position]):
                break
            table_state = inputs.state and replace(inputs.state, profiled_at=now, error=None, changed={})
            then = replace(inputs, due=day, state=table_state, open_findings=incident.findings if incident else ())
            seen = tuple(_read_by(each, position) if each.live and day < inputs.due else each for each in results)
            step = advance(state, _AsOf(then, seen, worded), (), now, remind_after)
            state = step.state
            found += [step.event] if step.event else []
    return found


def _runs(inputs: CheckInputs, day: date, reminds: bool) -> Iterator[datetime]:
    """Those that may have news while a day is the one that is due. A longer period has several."""
    table = inputs.table
    if day > inputs.due:
        return
    yield (first := table.due_at(day) + RUN_AFTER)
    for later in range(1, (day + table.step - day).days):
        is_past = day < inputs.due or (inputs.state and first + later * DAY <= inputs.state.profiled_at)
        if is_past and (reminds or later == SETTLED_AFTER.days):
            yield first + later * DAY


def _read_by(result: CheckResult, position: int) -> CheckResult:
    """A live check stands by its latest verdict, so those of later days must go."""
    return replace(
        result, status=np.where(np.arange(len(result.status)) > position, UNKNOWN, result.status).astype(np.int8)
    )
