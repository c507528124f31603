"""One run of the alert command: profile what is due, judge it, store what is to be said, and say it."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from healthlib.config import Config
from healthlib.config.settings import SlackSettings
from healthlib.errors import DeliveryError, HealthlibError
from healthlib.monitor import measuring
from healthlib.monitor.context import Monitor
from healthlib.monitor.incidents import Judged, judge_tables
from healthlib.notify import slack
from healthlib.notify.messages import Draft
from healthlib.notify.outbox import Sending, send_all
from healthlib.notify.records import Message, Run
from healthlib.notify.routing import compose, webhook_of

HEALTHY, FINDING, FAILURE = 0, 1, 2


@dataclass
class AlertReport:
    judged: Judged
    profiled: list[measuring.Profiled]
    messages: list[Message]  # written in this run
    sending: Sending = field(default_factory=Sending)
    problems: list[str] = field(default_factory=list)  # with delivery or the heartbeat

    @property
    def exit_code(self) -> int:
        return FAILURE if self.judged.errors or self.problems else FINDING if self.judged.loud else HEALTHY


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
        judged, waiting = judge_tables(monitor, names, budget), history.get(Message)
        messages = compose(judged.events, monitor.config, monitor.now(), after=waiting[-1].key if waiting else None)
        report = AlertReport(judged, profiled, messages)
        if dry_run:
            history.write(judged.summaries)
            return report
        # One write: an incident is never marked as told without its message being stored.
        history.write([*judged.records, *messages])
        report.sending = send_all(history, settings, judged.open_incidents, monitor.now())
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
