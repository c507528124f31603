"""One run of the alert command: profile what is due, judge it, store what is to be said, and say it."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

from healthlib.config import Config
from healthlib.config.settings import SlackSettings
from healthlib.errors import DeliveryError, HealthlibError
from healthlib.history.findings import findings_to_store
from healthlib.notify import outbox, slack, web
from healthlib.notify.messages import MAX_LINES, Channel, Message
from healthlib.notify.records import Run
from healthlib.notify.routing import Outgoing, channel_of, is_set_up
from healthlib.tasks.alert.incidents import Judged, judge_tables
from healthlib.tasks.context import Monitor
from healthlib.tasks.measure import measuring

HEALTHY, FINDING, FAILURE = 0, 1, 2


@dataclass
class AlertReport:
    judged: Judged
    profiled: list[measuring.Profiled]
    messages: list[Outgoing]  # those that were due
    sending: outbox.Sending = field(default_factory=outbox.Sending)
    problems: list[str] = field(default_factory=list)  # with delivery or the heartbeat

    @property
    def exit_code(self) -> int:
        return FAILURE if self.judged.errors or self.problems else FINDING if self.judged.notifying else HEALTHY


def alert(
    monitor: Monitor,
    names: Sequence[str] | None = None,
    dry_run: bool = False,
    progress: measuring.Progress | None = None,
) -> AlertReport:
    """With `dry_run`, days are measured and stored, but no incident changes and nothing is sent."""
    history, config = monitor.history, monitor.config
    tables = [table.name for table in config.select(names)]
    with nullcontext() if dry_run else history.exclusive():
        now = monitor.now()
        monitor = replace(monitor, fixed_time=now)  # a run that passes midnight keeps to one day
        budget = monitor.budget()
        profiled = measuring.profile(monitor, names, progress=progress, budget=budget)
        judged = judge_tables(monitor, names, budget)
        plan = outbox.plan(history, config, now, judged.events, judged.notifying, judged.open_incidents)
        report = AlertReport(judged, profiled, plan.messages)
        if dry_run:
            history.write(judged.summaries)
            return report
        # One write: an incident is never marked as told without its event being stored.
        history.write([*judged.records, *findings_to_store(history, judged.findings), *plan.put], plan.delete)
        if is_set_up(config):
            report.sending = outbox.send(plan.messages, history, now)
            unsent = report.sending.unsent
            report.problems += _undelivered(report.sending, tables, config) or _heartbeat(config.settings.slack)
        else:
            report.messages = [each for each in plan.messages if not each.about[0].printed]
            unsent = [replace(each, printed=True, error=None) for one in report.messages for each in one.about]
        history.write([*unsent, Run(now, report.exit_code)])
    return report


def _undelivered(sending: outbox.Sending, tables: Sequence[str], config: Config) -> list[str]:
    """A channel that cannot be used is a problem on a quiet day too, as the next alert would not arrive."""
    found = [*(each.error for each in sending.unsent), *(channel.problem for channel in _channels(tables, config))]
    stored = " What is unsent is stored, and the next run will send it." if sending.unsent else ""
    return [reasons + stored] if (reasons := " ".join(dict.fromkeys(filter(None, found)))) else []


def _heartbeat(settings: SlackSettings) -> list[str]:
    try:
        if web.url_in(settings.heartbeat_env):
            web.beat(settings.heartbeat_env, settings.timeout)
    except DeliveryError as error:
        return [str(error)]
    return []


def _channels(tables: Sequence[str], config: Config) -> dict[Channel, list[str]]:
    """Each with the tables that it serves."""
    served: dict[Channel, list[str]] = {}
    for table in tables:
        served.setdefault(channel_of(table, config), []).append(table)
    return served or {channel_of("", config): []}


def tell_of_failure(error: HealthlibError, config: Config | None) -> bool:
    """Try to tell Slack that the monitor itself is broken, without the history. Returns whether Slack accepted."""
    settings = config.settings.slack if config else SlackSettings()
    owners = [settings.owner] if settings.owner else []
    draft = Message("healthlib could not run", "Tables are not being checked.", notes=[str(error)], owners=owners)
    with suppress(DeliveryError):
        slack.Webhook(settings.webhook_env, settings.timeout).send(draft)
        return True
    return False


def send_test(config: Config, names: Sequence[str] | None = None) -> list[str]:
    """Post a test to each webhook in use. Returns their variables."""
    tables = list(config.tables) if not names else [table.name for table in config.select(names)]
    channels = _channels(tables, config)
    for channel, served in channels.items():
        title, context = "A test from healthlib", "Alerts for these tables will arrive here."
        shown = served[:MAX_LINES]
        channel.send(Message(title, context, shown, len(served) - len(shown), link=config.settings.dashboard_url))
    return [channel.name for channel in channels]
