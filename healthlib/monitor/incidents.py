"""Judge tables from the history, and move their incidents on."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from healthlib.checks.evaluation import CARRY_DAYS, Evaluation, evaluate
from healthlib.checks.evidence import Evidence
from healthlib.checks.panel import Panel
from healthlib.config import Table
from healthlib.days import DayRange
from healthlib.errors import HealthlibError
from healthlib.history import Records
from healthlib.incidents.records import Ending, Mute, News, Standing
from healthlib.incidents.transitions import Event, Step, advance, changed_days, close, days_to_judge, with_standing
from healthlib.model import Record, Status, TableState, Verdict
from healthlib.monitor.context import Monitor
from healthlib.monitor.jobs import AFRESH, afresh
from healthlib.monitor.judging import loaders, standing_of
from healthlib.monitor.measuring import crash_message
from healthlib.monitor.schedule import BACKTEST_DAYS, RECENT_DAYS
from healthlib.monitor.status import Summary, settings_of, strip_days, summarise
from healthlib.monitor.why import why
from healthlib.notify.routing import MAX_SEPARATE
from healthlib.sources.base import Budget


@dataclass
class Judged:
    summaries: list[Summary] = field(default_factory=list)
    findings: list[Verdict] = field(default_factory=list)  # the open ones, and those of days missed since the last run
    errors: list[Verdict] = field(default_factory=list)
    loud: list[Verdict] = field(default_factory=list)  # open, and neither muted nor warn-only
    events: list[Event] = field(default_factory=list)  # what people are to be told
    incident_records: list[Record] = field(default_factory=list)
    open_incidents: set[str] = field(default_factory=set)

    @property
    def records(self) -> list[Record]:
        return [*self.summaries, *self.incident_records]


def judge_tables(monitor: Monitor, names: Sequence[str] | None = None, budget: Budget | None = None) -> Judged:
    """Judge what is stored. It writes nothing. With a budget, the sources are asked why."""
    config, report = monitor.config, Judged()
    known = monitor.history.read([Standing, Summary, Mute, TableState])
    standings = {each.table: each for each in known.of(Standing)}
    plans = {table.name: _plan(monitor, table, known) for table in config.select(names)}
    for name, load in loaders(monitor, {name: days for name, (days, _) in plans.items()}):
        step, summary = _judge(monitor, config.table(name), load, known, *plans[name])
        standings[name] = step.standing
        report.events += [step.event] if step.event else []
        report.incident_records += [step.standing, *([step.closed] if step.closed else [])]
        report.summaries.append(summary)
        report.findings += [each for each in step.findings if each.status is Status.ALERT]
        report.errors += [each for each in step.findings if each.status is Status.ERROR]
        report.loud += step.loud
    for name in sorted(standings.keys() - config.tables.keys()):
        _leave(standings.pop(name), known, monitor, report)
    report.open_incidents = {each.incident.key for each in standings.values() if each.incident}
    if budget and len(report.events) <= MAX_SEPARATE:
        report.events = [_explained(monitor, event, budget) for event in report.events]
    return report


def _plan(monitor: Monitor, table: Table, known: Records) -> tuple[DayRange, Summary | None]:
    """The days to judge, and the summary that has the verdicts of earlier ones."""
    now, table, state = monitor.now(), known.bound(table), known.state(table)
    summary, standing = known.one(Summary, table.name), standing_of(known, table, now)
    at_least = CARRY_DAYS + 1
    if not (summary and standing and summary.settings == settings_of(table) and summary.judged_day >= standing.through):
        summary, at_least = None, BACKTEST_DAYS
    elif not summary.finding_count and not standing.incident:
        at_least = RECENT_DAYS + table.settle_days
    due, changed = table.last_due_day(now), changed_days(standing, state.changed if state else {})
    return DayRange(days_to_judge(standing, due, changed, at_least), max(due, strip_days(table, now).last)), summary


def _judge(
    monitor: Monitor,
    table: Table,
    load: Callable[[], Evidence],
    known: Records,
    days: DayRange,
    earlier: Summary | None,
) -> tuple[Step, Summary]:
    now, standing = monitor.now(), standing_of(known, table, monitor.now())

    def conclude(evaluation: Evaluation) -> tuple[Step, Summary]:
        remind_after = monitor.config.settings.slack.remind_after
        step = advance(standing, evaluation, known.of(Mute, table.name), now, remind_after)
        return step, summarise(evaluation, earlier)

    try:
        return conclude(evaluate(load()))
    except Exception as error:  # it costs only this table, of which nothing is known now
        message = str(error) if isinstance(error, HealthlibError) else crash_message(error)
    state = TableState(table.name, table.definition, table.address, table.role, now, error=message)
    nothing = Evidence(table, days, table.last_due_day(now), Panel(table, [], days), state=state)
    return conclude(Evaluation(with_standing(nothing, standing, now), ()))


def _explained(monitor: Monitor, event: Event, budget: Budget) -> Event:
    lead = event.findings[0] if event.news in (News.OPENED, News.WORSE, News.CHANGED) else None
    if lead and lead.status is Status.ALERT and lead.check != "table":
        with suppress(Exception):  # the alert matters more than its explanation
            if (found := why(monitor, lead, budget)).asked:
                return replace(event, why=found.headline)
    return event


def _leave(standing: Standing, known: Records, monitor: Monitor, report: Judged) -> None:
    """A table has left the config: close its incident, and take it as it is then if it comes back."""
    if (state := known.one(TableState, standing.table)) and state.scope != AFRESH:
        report.incident_records.append(afresh(state))
    if standing.incident:
        closed = close(replace(standing.incident, bad_days=()), Ending.UNWATCHED, monitor.now())
        report.incident_records += [replace(standing, incident=None), closed]
        report.events += [Event(News.RECOVERED, closed)] if closed.told_at else []
