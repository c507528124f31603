"""Judge tables from the history, and move their incidents on."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from healthlib.checks.evaluation import CARRY_DAYS, Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.config import Table
from healthlib.config.resolved import RECENT_DAYS
from healthlib.errors import HealthlibError, crash_message
from healthlib.history import Records
from healthlib.incidents.health import Health
from healthlib.incidents.lineage import Lineage
from healthlib.incidents.resuming import first_day_to_judge, with_alert_state
from healthlib.incidents.starting import first_evaluation
from healthlib.incidents.state import FACTS, AlertState, state_of
from healthlib.incidents.transitions import Step, abandoned, advance, close
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DAY, DayRange
from healthlib.model.findings import Ending, topic
from healthlib.model.incidents import Checkpoint, Event, MessageKind, Mute, StoredWhy
from healthlib.model.profiles import Reading
from healthlib.model.records import Record
from healthlib.model.tables import AFRESH, TableState
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify.routing import MAX_SEPARATE
from healthlib.sources.budget import Budget
from healthlib.tasks.alert.again import as_before, basis_of
from healthlib.tasks.context import Monitor
from healthlib.tasks.judging import loaders
from healthlib.tasks.measure.schedule import BACKTEST_DAYS
from healthlib.tasks.profile.jobs import afresh
from healthlib.tasks.status import as_shown
from healthlib.tasks.summaries import Summary, strip_days, summarise
from healthlib.tasks.why import why

WHY_SECONDS = 30  # for which the sources may hold up the messages, once the worst tables have their Why


@dataclass
class Judged:
    summaries: list[Summary] = field(default_factory=list)
    findings: list[Verdict] = field(default_factory=list)  # the open ones, and those of days missed since the last run
    errors: list[Verdict] = field(default_factory=list)
    notifying: list[Verdict] = field(default_factory=list)  # open, and neither muted nor warn-only
    events: list[Event] = field(default_factory=list)  # what people are to be told
    put: list[Record] = field(default_factory=list)  # with the summaries
    delete: list[Record] = field(default_factory=list)
    open_incidents: set[str] = field(default_factory=set)
    first_runs: list[str] = field(default_factory=list)  # the tables of which the history holds no earlier run
    looked_back: list[str] = field(default_factory=list)  # and those that a run at a later time has judged

    def add(self, step: Step, stored: AlertState) -> None:
        self.store(step.state, stored)
        self.findings += [finding for finding in step.findings if finding.status is Status.ALERT]
        self.errors += [finding for finding in step.findings if finding.status is Status.ERROR]
        self.notifying += step.notifying
        if step.event:
            self.events.append(step.event)
        if step.incident and not step.incident.closed_at:
            self.open_incidents.add(step.incident.key)

    def store(self, state: AlertState, stored: AlertState) -> None:
        put, delete = state.changes_from(stored)
        self.put += put
        self.delete += delete


def judge_tables(monitor: Monitor, names: Sequence[str] | None = None, budget: Budget | None = None) -> Judged:
    """Judge what is stored. It writes nothing. With a budget, the sources are asked why."""
    config, now, report = monitor.config, monitor.now(), Judged()
    known = monitor.history.read([*FACTS, Summary, Mute])
    tables = {table.name: known.bound(table) for table in config.upstream_first(names)}
    judged_before = [checkpoint.table for checkpoint in known.of(Checkpoint)]
    stored = {name: state_of(known, config.tables.get(name, name)) for name in (*tables, *judged_before)}
    lineage = Lineage(config, stored)
    summaries = _judge_all(monitor, tables, known, lineage)
    report.put += summaries
    report.summaries = as_shown(config, summaries, known.of(Summary))
    steps = lineage.concluded()
    steps |= _worst_explained(monitor, steps, report.summaries, budget) if budget else {}
    for name, step in steps.items():  # a table that the run leaves out may have been reached by another's news
        report.add(step, stored[name])
    for name in sorted(stored.keys() - config.tables.keys()):
        leave(stored[name], now, report)
    report.first_runs = [name for name in tables if not stored[name].checkpoint]
    report.looked_back = [name for name in tables if (last := steps[name].state.checkpoint) and last.judged_at != now]
    return report


def _judge_all(monitor: Monitor, tables: Mapping[str, Table], known: Records, lineage: Lineage) -> list[Summary]:
    """In the order of `tables`, which is upstream first."""
    now, states = monitor.now(), {name: lineage.steps[name].state for name in tables}
    lately = DayRange(now.date() - 2 * DAY, date.max)
    readings = monitor.history.read([Reading], [name for name in tables if tables[name].freshness_by], lately)
    unchanged = {
        name: found
        for name, table in tables.items()
        if (found := as_before(table, states[name], known, readings.of(Reading, name), now))
    }
    plans = {name: _plan(table, states[name], known, now) for name, table in tables.items() if name not in unchanged}
    loads, summaries = loaders(monitor, {name: days for name, (days, _) in plans.items()}), []
    for name, table in tables.items():
        if name in unchanged:
            step, summary = unchanged[name]
            lineage.add(step, summary.health is Health.OK)
        else:
            summary = _judge(monitor, table, next(loads)[1], known, lineage, *plans[name])
        summaries.append(summary)
    return summaries


def _plan(table: Table, state: AlertState, known: Records, now: datetime) -> tuple[DayRange, Summary | None]:
    """The days to judge, and the summary that has the verdicts of earlier ones."""
    summary, checkpoint, measured = known.one(Summary, table.name), state.checkpoint, known.state(table)
    at_least = CARRY_DAYS + 1
    if not (summary and checkpoint and summary.settings == table.settings and summary.judged_day >= checkpoint.through):
        summary, at_least = None, BACKTEST_DAYS
    elif not summary.finding_count and not state.incident:
        settling = measured.ageing.ages.values() if measured and measured.ageing else ()
        at_least = max([RECENT_DAYS + table.settle_days, *(age + 1 for age in settling)])
    due = table.last_due_day(now)
    return DayRange(
        first_day_to_judge(state, due, at_least), max(due, strip_days(table, now).last), table.step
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
    now, state = monitor.now(), lineage.released(lineage.steps[table.name].state)

    def conclude(evaluation: Evaluation) -> Summary:
        remind_after = monitor.config.settings.slack.remind_after
        basis = None if evaluation.failed else basis_of(table, known, now)
        step = advance(state, evaluation, known.of(Mute, table.name), now, remind_after, basis)
        summary = summarise(step.seen, evaluation, earlier)
        lineage.add(step, summary.health is Health.OK)
        return summary

    try:
        return conclude(evaluate(load()) if state.checkpoint else first_evaluation(load()))
    except Exception as error:  # it costs only this table, of which nothing is known now
        message = str(error) if isinstance(error, HealthlibError) else crash_message(error)
    failed = TableState(table.name, table.definition, table.address, table.role, now, error=message)
    nothing = CheckInputs(table, days, table.last_due_day(now), Panel(table, [], days), state=failed)
    return conclude(Evaluation(with_alert_state(nothing, state, now), ()))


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
    event, incident = step.event, step.incident
    if not (event and incident and event.news in (MessageKind.OPENED, MessageKind.WORSE, MessageKind.CHANGED)):
        return step
    # A custom metric leads the message, and the source can split what else is wrong.
    lead = next((each for each in event.findings if not metric_of(each.metric).is_custom), event.findings[0])
    headline = None
    if lead.status is Status.ALERT and not lead.kind.is_of_the_past:
        with suppress(Exception):  # the alert matters more than its explanation
            headline = found.headline if (found := why(monitor, lead, budget)).asked else None
    whys = [each for each in incident.whys if each.topic != topic(lead)]
    whys += [StoredWhy(topic(lead), lead.day, headline)] if headline else []
    return replace(step.with_incident(replace(incident, whys=tuple(whys))), event=replace(event, why=headline))


def leave(state: AlertState, now: datetime, report: Judged) -> None:
    """A table has left the config: close its incident, and take it as it is then if it comes back."""
    if state.measured and state.measured.scope != AFRESH:
        report.put.append(afresh(state.measured))
    report.store(abandoned(state, now), state)
    if (incident := state.incident) and incident.told_at and not incident.cause:
        closed = replace(close(incident, Ending.UNWATCHED, now), bad_days=())
        report.events.append(Event(MessageKind.RECOVERED, closed, affected=closed.affected))
