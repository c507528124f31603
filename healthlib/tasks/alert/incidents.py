"""Judge tables from the history, and move their incidents on."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from healthlib.checks.evaluation import CARRY_DAYS, Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.checks.ranking import topic
from healthlib.config import Table
from healthlib.errors import HealthlibError, crash_message
from healthlib.history import Records
from healthlib.incidents.lineage import Lineage
from healthlib.incidents.records import AlertState, Ending, MessageKind, Mute, StoredWhy
from healthlib.incidents.starting import first_evaluation
from healthlib.incidents.transitions import Event, Step, advance, changed_days, close, days_to_judge, with_alert_state
from healthlib.model.days import DayRange
from healthlib.model.records import Record
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify.routing import MAX_SEPARATE
from healthlib.sources.base import Budget
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import loaders
from healthlib.tasks.measure.jobs import AFRESH, afresh
from healthlib.tasks.measure.schedule import BACKTEST_DAYS, RECENT_DAYS
from healthlib.tasks.status import Health, Summary, settings_of, strip_days, summarise
from healthlib.tasks.why import why

WHY_SECONDS = 30  # for which the sources may hold up the messages, once the worst tables have their Why


@dataclass
class Judged:
    summaries: list[Summary] = field(default_factory=list)
    findings: list[Verdict] = field(default_factory=list)  # the open ones, and those of days missed since the last run
    errors: list[Verdict] = field(default_factory=list)
    notifying: list[Verdict] = field(default_factory=list)  # open, and neither muted nor warn-only
    events: list[Event] = field(default_factory=list)  # what people are to be told
    incident_records: list[Record] = field(default_factory=list)
    open_incidents: set[str] = field(default_factory=set)
    first_runs: list[str] = field(default_factory=list)  # the tables of which the history holds no earlier run
    looked_back: list[str] = field(default_factory=list)  # and those that a run at a later time has judged

    @property
    def records(self) -> list[Record]:
        return [*self.summaries, *self.incident_records]


def judge_tables(monitor: Monitor, names: Sequence[str] | None = None, budget: Budget | None = None) -> Judged:
    """Judge what is stored. It writes nothing. With a budget, the sources are asked why."""
    config, report = monitor.config, Judged()
    known = monitor.history.read([AlertState, Summary, Mute, TableState])
    alert_states = {each.table: each for each in known.of(AlertState)}
    plans = {table.name: _plan(monitor, table, known) for table in config.upstream_first(names)}
    report.first_runs = [name for name in plans if name not in alert_states]
    lineage = Lineage(config.tables, alert_states)
    for name, load in loaders(monitor, {name: days for name, (days, _) in plans.items()}):
        report.summaries.append(_judge(monitor, config.table(name), load, known, lineage, *plans[name]))
    steps = lineage.steps | (_worst_explained(monitor, lineage.steps, report.summaries, budget) if budget else {})
    for name in dict.fromkeys([*plans, *lineage.steps]):
        step = steps[name]
        if name not in plans and step.alert_state == alert_states[name]:
            continue
        alert_states[name] = step.alert_state
        if name in plans and step.alert_state.judged_at != monitor.now():
            report.looked_back.append(name)
        report.events += [step.event] if step.event else []
        report.incident_records += [step.alert_state, *([step.closed] if step.closed else [])]
        report.findings += [each for each in step.findings if each.status is Status.ALERT]
        report.errors += [each for each in step.findings if each.status is Status.ERROR]
        report.notifying += step.notifying
    for name in sorted(alert_states.keys() - config.tables.keys()):
        leave(alert_states.pop(name), known, monitor, report)
    report.open_incidents = {each.incident.key for each in alert_states.values() if each.incident}
    return report


def _plan(monitor: Monitor, table: Table, known: Records) -> tuple[DayRange, Summary | None]:
    """The days to judge, and the summary that has the verdicts of earlier ones."""
    now, table, state = monitor.now(), known.bound(table), known.state(table)
    summary, alert_state = known.one(Summary, table.name), known.one(AlertState, table.name)
    at_least = CARRY_DAYS + 1
    if not (
        summary and alert_state and summary.settings == settings_of(table) and summary.judged_day >= alert_state.through
    ):
        summary, at_least = None, BACKTEST_DAYS
    elif not summary.finding_count and not alert_state.incident:
        settling = state.ageing.ages.values() if state and state.ageing else ()
        at_least = max([RECENT_DAYS + table.settle_days, *(age + 1 for age in settling)])
    due, changed = table.last_due_day(now), changed_days(alert_state, state.changed if state else {})
    return DayRange(
        days_to_judge(alert_state, due, changed, at_least, table.step), max(due, strip_days(table, now).last)
    ), summary


def _judge(
    monitor: Monitor,
    table: Table,
    load: Callable[[], CheckInputs],
    known: Records,
    lineage: Lineage,
    days: DayRange,
    earlier: Summary | None,
) -> Summary:
    now, alert_state = monitor.now(), lineage.released(known.one(AlertState, table.name))

    def conclude(evaluation: Evaluation) -> Summary:
        remind_after = monitor.config.settings.slack.remind_after
        step = advance(alert_state, evaluation, known.of(Mute, table.name), now, remind_after)
        summary = summarise(evaluation, earlier)
        lineage.add(step, evaluation.inputs.table.column_names, summary.health is Health.OK)
        return summary

    try:
        return conclude(evaluate(load()) if alert_state else first_evaluation(load()))
    except Exception as error:  # it costs only this table, of which nothing is known now
        message = str(error) if isinstance(error, HealthlibError) else crash_message(error)
    state = TableState(table.name, table.definition, table.address, table.role, now, error=message)
    nothing = CheckInputs(table, days, table.last_due_day(now), Panel(table, [], days), state=state)
    return conclude(Evaluation(with_alert_state(nothing, alert_state, now), ()))


def _worst_explained(
    monitor: Monitor, steps: Mapping[str, Step], summaries: Sequence[Summary], budget: Budget
) -> dict[str, Step]:
    """A message that lists many tables has no Why, but each incident's card has."""
    found, end = dict[str, Step](), time.monotonic() + WHY_SECONDS
    for summary in sorted(summaries, key=lambda each: (each.health is not Health.ALERT, -each.harm)):
        step = steps[summary.table]
        if step.event and (len(found) < MAX_SEPARATE or time.monotonic() < end):
            found[summary.table] = explained(monitor, step, budget)
    return found


def explained(monitor: Monitor, step: Step, budget: Budget | None = None) -> Step:
    """With the source's answer to why, in the message and in the incident."""
    event, incident = step.event, step.alert_state.incident
    if not (event and incident and event.news in (MessageKind.OPENED, MessageKind.WORSE, MessageKind.CHANGED)):
        return step
    lead, headline = event.findings[0], None
    if lead.status is Status.ALERT and lead.check != "table":
        with suppress(Exception):  # the alert matters more than its explanation
            headline = found.headline if (found := why(monitor, lead, budget)).asked else None
    whys = [each for each in incident.whys if each.topic != topic(lead)]
    whys += [StoredWhy(topic(lead), lead.day, headline)] if headline else []
    alert_state = replace(step.alert_state, incident=replace(incident, whys=tuple(whys)))
    return replace(step, alert_state=alert_state, event=replace(event, why=headline))


def leave(alert_state: AlertState, known: Records, monitor: Monitor, report: Judged) -> None:
    """A table has left the config: close its incident, and take it as it is then if it comes back."""
    if (state := known.one(TableState, alert_state.table)) and state.scope != AFRESH:
        report.incident_records.append(afresh(state))
    if alert_state.incident:
        closed = close(replace(alert_state.incident, bad_days=()), Ending.UNWATCHED, monitor.now())
        report.incident_records += [replace(alert_state, incident=None), closed]
        if closed.told_at and not closed.cause:
            report.events.append(Event(MessageKind.RECOVERED, closed, affected=closed.affected))
