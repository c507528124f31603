"""Judge tables from the history, and move their incidents on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from healthlib.checks.evaluation import CARRY_DAYS, evaluate
from healthlib.config import Config
from healthlib.days import instant
from healthlib.errors import HealthlibError
from healthlib.incidents.records import Ending, Mute, News, Standing
from healthlib.incidents.transitions import Event, advance, days_to_judge
from healthlib.model import Record, Status, Verdict
from healthlib.monitor.context import Monitor
from healthlib.monitor.judging import gather
from healthlib.monitor.schedule import BACKTEST_DAYS, RECENT_DAYS, is_ahead_of_the_clock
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
    config, now, report = monitor.config, monitor.now(), Judged()
    known = monitor.history.read([Standing, Summary, Mute])
    standings = {
        each.table: each
        for each in known.of(Standing)
        if not is_ahead_of_the_clock(instant(each.through, config.zone), now)
    }
    earlier: dict[str, Summary | None] = {}
    spans = {}
    for table in config.select(names):
        summary, standing = known.one(Summary, table.name), standings.get(table.name)
        carries_on = (
            summary and standing and summary.settings == settings_of(table) and summary.judged_day >= standing.through
        )
        earlier[table.name] = summary if carries_on else None
        quiet = carries_on and summary and not summary.finding_count
        at_least = RECENT_DAYS + table.settle_days if quiet else CARRY_DAYS + 1
        last = strip_days(table, now).last
        spans[table.name] = days_to_judge(standing, table.last_due_day(now), last, at_least, BACKTEST_DAYS)
    events: list[Event] = []
    for evidence in gather(monitor, spans):
        name, evaluation = evidence.table.name, evaluate(evidence)
        step = advance(standings.get(name), evaluation, known.of(Mute, name), now, config.settings.slack.remind_after)
        standings[name] = step.standing
        events += [step.event] if step.event else []
        report.incident_records += [step.standing, *([step.closed] if step.closed else [])]
        report.summaries.append(summarise(evaluation, earlier[name]))
        report.findings += [each for each in step.findings if each.status is Status.ALERT]
        report.errors += [each for each in step.findings if each.status is Status.ERROR]
        report.loud += step.loud
    report.incident_records += _abandoned(standings, config, now)
    report.open_incidents = {each.incident.key for each in standings.values() if each.incident}
    if budget and len(events) <= MAX_SEPARATE:
        events = [_explained(monitor, event, budget) for event in events]
    report.events = events
    return report


def _explained(monitor: Monitor, event: Event, budget: Budget) -> Event:
    if event.news in (News.OPENED, News.WORSE, News.CHANGED) and event.findings[0].status is Status.ALERT:
        with suppress(HealthlibError):  # the alert matters more than its explanation
            if (found := why(monitor, event.findings[0], budget)).asked:
                return replace(event, why=found.headline)
    return event


def _abandoned(standings: dict[str, Standing], config: Config, now: datetime) -> list[Record]:
    """Close, without a message, the incidents of tables that have left the config."""
    records: list[Record] = []
    for name, standing in standings.items():
        if standing.incident and name not in config.tables:
            closed = replace(standing.incident, closed_at=now, ending=Ending.UNWATCHED)
            records += [replace(standing, incident=None), closed]
    return records
