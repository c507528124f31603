"""One run of the alert command: profile what is due, judge it, store what is to be said, and say it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from healthlib.config import Config
from healthlib.config.settings import SlackSettings
from healthlib.errors import ConfigError, DeliveryError, HealthlibError
from healthlib.history.history import Rehearsal
from healthlib.history.store import TakenOverError
from healthlib.incidents.resuming import HELD
from healthlib.model.messages import Run
from healthlib.notify import channels, outbox, web
from healthlib.notify.messages import MAX_LINES, Channel, Message
from healthlib.notify.paging import page_key
from healthlib.notify.routing import Outgoing, is_set_up
from healthlib.notify.wording import names as names_of
from healthlib.progress import Progress
from healthlib.tasks.alert.incidents import Judged, judge_tables
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring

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

    @property
    def table_rows(self) -> list[dict[str, object]]:
        """As JSON and frames give them."""
        summaries = self.judged.summaries
        return [{"table": x.table, "day": x.judged_day, "status": x.health, "reason": x.reason} for x in summaries]

    @property
    def message_rows(self) -> list[dict[str, object]]:
        return [
            {
                "news": message.news,
                "tables": message.tables,
                "channel": message.channel.name,
                "text": message.draft.preview,
                "sent": message in self.sending.sent,
            }
            for message in self.messages
        ]


def alert(
    monitor: Monitor,
    names: Sequence[str] | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> AlertReport:
    """With `dry_run`, nothing is sent, and nothing is stored but the bytes that were billed."""
    if dry_run:
        monitor = replace(monitor, history=Rehearsal(monitor.history))
    history, config, is_by_the_clock = monitor.history, monitor.config, monitor.fixed_time is None
    tables = [table.name for table in config.select(names)]
    with history.exclusive():
        now = monitor.now()
        monitor = replace(monitor, fixed_time=now)  # a run that passes midnight keeps to one day
        budget = monitor.budget()
        profiled = measuring.profile(monitor, names, progress=progress, budget=budget)
        judged = judge_tables(monitor, names, budget)
        plan = outbox.plan(history, config, now, judged.events, judged.notifying, judged.open_incidents)
        report = AlertReport(judged, profiled, plan.messages)
        if judged.looked_back and is_by_the_clock:
            report.problems.append(
                f"The clock says {now:%Y-%m-%d %H:%M} UTC, which is before the last run on "
                f"{names_of(judged.looked_back)}. No incident can change until it is right."
            )
        if dry_run:
            return report
        # One write: an incident is never marked as told without its event being stored.
        history.write([*judged.put, *plan.put], [*judged.delete, *plan.delete])
        if is_set_up(config):
            report.sending = outbox.send(plan.messages, history, now)
            unsent = report.sending.unsent
            report.problems += _undelivered(report.sending, tables, config)
            if not report.problems:
                report.problems += _heartbeat(config.settings.slack)
        else:
            report.messages = [each for each in plan.messages if not each.about[0].printed]
            unsent = [replace(each, printed=True, error=None) for one in report.messages for each in one.about]
        history.write([*unsent, Run(now, report.exit_code)])
    return report


def warnings(report: AlertReport, monitor: Monitor, dry_run: bool) -> list[str]:
    """What may be a mistake in how the job is set up."""
    said, config = [], monitor.config
    if first_runs := report.judged.first_runs:
        said.append(_no_history(first_runs, monitor.history.store.place))
    if not dry_run and not is_set_up(config):
        said.append(
            f"No Slack webhook is set, so nothing was sent. Put its URL in ${config.settings.slack.webhook_env}."
        )
    return said


def _no_history(tables: Sequence[str], place: str) -> str:
    return (
        f"There is no history of earlier runs for {names_of(tables)} at {place}. Harm that began over {HELD.days} days "
        "ago is taken as normal. If this is not its first run, restore the history, and keep it between runs."
    )


def _undelivered(sending: outbox.Sending, tables: Sequence[str], config: Config) -> list[str]:
    """A channel that cannot be used is a problem on a quiet day too, as the next alert would not arrive."""
    found = [*(each.error for each in sending.unsent), *(each.problem for each in channels.served(config, tables))]
    stored = " What is unsent is stored, and the next run will send it." if sending.unsent else ""
    return [reasons + stored] if (reasons := " ".join(dict.fromkeys(filter(None, found)))) else []


def _heartbeat(settings: SlackSettings) -> list[str]:
    try:
        if web.url_in(settings.heartbeat_env):
            web.beat(settings.heartbeat_env, settings.timeout)
    except DeliveryError as error:
        return [str(error)]
    return []


def tell_of_failure(error: HealthlibError, config: Config | None, path: Path) -> list[Channel]:
    """Try to tell every channel that the monitor itself is broken, without the history. Returns those that took it."""
    is_mistyped = config and config.tables and isinstance(error, ConfigError)  # an argument, so someone is watching
    if is_mistyped or isinstance(error, TakenOverError):
        return []
    if config:
        targets = list(dict.fromkeys([channels.slack(config), *channels.served(config, config.tables)]))
    else:
        targets = channels.named_in(path)
    owners = config.settings.slack.owner if config else ()
    title, context = "healthlib could not run", "Tables are not being checked."
    draft = Message(title, context, notes=[str(error)], owners=owners, pages=[page_key(str(path))])
    return channels.send_each((each, draft) for each in targets)[0]


def send_test(config: Config, names: Sequence[str] | None = None) -> tuple[list[Channel], list[str]]:
    """Send a test to each channel. Returns those that took it, and why the others did not."""
    served = channels.served(config, [table.name for table in config.select(names)] if names else config.tables)
    if not names:  # also those that no table uses yet
        served |= {each: [] for each in channels.others(config).values() if each not in served}

    def draft(tables: Sequence[str]) -> Message:
        context = "Alerts for these tables will arrive here." if tables else "No table uses this channel yet."
        shown, link = tables[:MAX_LINES], config.settings.dashboard_url
        return Message("A test from healthlib", context, shown, len(tables) - len(shown), link=link, tone="info")

    return channels.send_each(
        (each, draft(tables)) for each, tables in (served or {channels.slack(config): []}).items()
    )
