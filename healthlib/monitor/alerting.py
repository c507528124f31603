"""One run of the alert command: profile what is due, judge it, store what is to be said, and say it."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from healthlib.alerts import slack
from healthlib.alerts.incidents import Event, advance, days_to_judge
from healthlib.alerts.messages import MAX_SEPARATE, Draft, compose, webhook_of
from healthlib.alerts.outbox import Sending, send_all
from healthlib.alerts.records import Ending, Message, Mute, News, Run, Standing
from healthlib.checks.evaluation import CARRY_DAYS, evaluate
from healthlib.config import Config
from healthlib.config.settings import SlackSettings
from healthlib.days import instant
from healthlib.errors import DeliveryError, HealthlibError
from healthlib.model import Record, Status, Verdict
from healthlib.monitor import measuring
from healthlib.monitor.context import Monitor
from healthlib.monitor.judging import gather
from healthlib.monitor.schedule import BACKTEST_DAYS, RECENT_DAYS, is_ahead_of_the_clock
from healthlib.monitor.status import Summary, settings_of, strip_days, summarise
from healthlib.monitor.why import why
from healthlib.sources.base import Budget

HEALTHY, FINDING, FAILURE = 0, 1, 2


@dataclass
class AlertReport:
    summaries: list[Summary] = field(default_factory=list)
    profiled: list[measuring.Profiled] = field(default_factory=list)
    findings: list[Verdict] = field(default_factory=list)  # the open ones, and those of days missed since the last run
    errors: list[Verdict] = field(default_factory=list)
    loud: list[Verdict] = field(default_factory=list)  # open, and neither muted nor warn-only
    messages: list[Message] = field(default_factory=list)  # written in this run
    incident_records: list[Record] = field(default_factory=list)
    open_incidents: set[str] = field(default_factory=set)
    sending: Sending = field(default_factory=Sending)
    problems: list[str] = field(default_factory=list)  # with delivery or the heartbeat

    @property
    def records(self) -> list[Record]:
        return [*self.summaries, *self.incident_records, *self.messages]

    @property
    def exit_code(self) -> int:
        return FAILURE if self.errors or self.problems else FINDING if self.loud else HEALTHY


def alert(
    monitor: Monitor,
    names: Sequence[str] | None = None,
    dry_run: bool = False,
    progress: measuring.Progress | None = None,
) -> AlertReport:
    """With `dry_run`, days are measured and stored, but no incident changes and nothing is sent."""
    history, settings = monitor.history, monitor.config.settings.slack
    monitor.config.select(names)
    with nullcontext() if dry_run else history.exclusive():
        monitor = replace(monitor, fixed_time=monitor.now())  # a run that passes midnight keeps to one day
        budget = monitor.budget()
        profiled = measuring.profile(monitor, names, progress=progress, budget=budget)
        report = replace(judge_tables(monitor, names, budget), profiled=profiled)
        if dry_run:
            history.write(report.summaries)
            return report
        # One write: an incident is never marked as told without its message being stored.
        history.write(report.records)
        report.sending = send_all(history, settings, report.open_incidents, monitor.now())
        if failed := report.sending.failed:
            reasons = " ".join(dict.fromkeys(message.error or "" for message in failed))
            report.problems.append(f"{reasons} What is unsent is stored, and the next run will send it.")
        elif slack.url_in(settings.heartbeat_env):
            try:
                slack.beat(settings.heartbeat_env, settings.timeout)
            except DeliveryError as error:
                report.problems.append(str(error))
        history.write([Run(monitor.now(), report.exit_code)])
    return report


def tell_of_failure(error: HealthlibError, config: Config | None) -> bool:
    """Try to tell Slack that the monitor itself is broken, without the history. Returns whether Slack accepted."""
    settings = config.settings.slack if config else SlackSettings()
    owners = [settings.owner] if settings.owner else []
    draft = Draft("healthlib could not run", "Tables are not being checked.", notes=[str(error)], owners=owners)
    with suppress(DeliveryError):
        slack.post(settings.webhook_env, draft.payload, settings.timeout)
        return True
    return False


def send_test(config: Config, names: Sequence[str] | None = None) -> list[str]:
    """Post a test to each webhook in use. Returns their variables."""
    tables = list(config.tables) if not names else [table.name for table in config.select(names)]
    variables = list(dict.fromkeys(webhook_of(name, config) for name in tables or [""]))
    for variable in variables:
        served = [name for name in tables if webhook_of(name, config) == variable]
        link = config.settings.dashboard_url
        draft = Draft(
            "A test from healthlib",
            "Alerts for these tables will arrive here.",
            served[:10],
            len(served[10:]),
            link=link,
        )
        slack.post(variable, draft.payload, config.settings.slack.timeout)
    return variables


def judge_tables(monitor: Monitor, names: Sequence[str] | None = None, budget: Budget | None = None) -> AlertReport:
    """Judge what is stored, and draft the messages. It writes nothing. With a budget, the sources are asked why."""
    config, now, report = monitor.config, monitor.now(), AlertReport()
    known = monitor.history.read([Standing, Summary, Mute, Message])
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
    waiting = known.of(Message)
    report.messages = compose(events, config, now, after=waiting[-1].key if waiting else None)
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
