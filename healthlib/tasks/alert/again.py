"""A table that nothing has happened to since it was last judged. Only what depends on the clock is judged again."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.checks.rules.freshness import freshness_results
from healthlib.config import Table, fingerprint
from healthlib.history import Records
from healthlib.incidents.state import AlertState
from healthlib.incidents.transitions import Step
from healthlib.model.days import local_day
from healthlib.model.profiles import Reading
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label, Status
from healthlib.profiling.freshness import asks_freshness
from healthlib.tasks.summaries import Summary, freshness_of, strip_days


def basis_of(table: Table, known: Records, now: datetime) -> str | None:
    """A fingerprint of all that a table's days are judged by. None where that cannot be told."""
    states = [known.one(TableState, name) for name in (table.name, *(pair.source for pair in table.compares))]
    measured = [(state.unchanged_while, state.revision) for state in states if state and state.unchanged_while]
    if len(measured) < len(states) or any(state and (state.error or state.failures) for state in states):
        return None
    days = local_day(now, table.zone), table.last_due_day(now)
    return fingerprint(measured, days, table.settings, table.is_stream, known.of(Label, table.name))


def as_before(
    table: Table, state: AlertState, known: Records, readings: Sequence[Reading], now: datetime
) -> tuple[Step, Summary] | None:
    """None if anything is wrong, or may have changed. `readings` are the table's of the last days."""
    checkpoint, measured, summary = state.checkpoint, state.measured, known.one(Summary, table.name)
    if not (summary and measured and checkpoint and checkpoint.judged_at and checkpoint.judged_at <= now):
        return None
    if state.wrong_now or summary.lead or not checkpoint.basis or checkpoint.basis != basis_of(table, known, now):
        return None
    if (summary.settings, summary.judged_day) != (table.settings, due := table.last_due_day(now)):
        return None  # another command wrote it, under another config or clock
    if measured.arrivals and measured.arrivals[-1].missing:  # its rows have stopped
        return None
    if asks_freshness(table, due):
        days = strip_days(table, now)
        inputs = CheckInputs(table, days, due, Panel(table, [], days), readings=readings)
        freshness = freshness_of(Evaluation(inputs, tuple(freshness_results(inputs))))
        if not (freshness and summary.freshness and freshness.status is summary.freshness.status is Status.OK):
            return None
        summary = replace(summary, freshness=freshness)
    state = replace(state, checkpoint=replace(checkpoint, judged_at=now))
    return Step.unchanged(state), replace(summary, measured_at=measured.profiled_at)
