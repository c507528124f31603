"""`healthlib digest`."""

from dataclasses import asdict
from textwrap import indent
from typing import Annotated

import typer

from healthlib.cli.options import ConfigFile, Json, Now, Tables, option
from healthlib.cli.output import say, say_json, warn


def digest(
    config: ConfigFile = None,
    tables: Tables = None,
    days: Annotated[int, option("--days", "N", "List what was mended in this many days.", min=1, max=366)] = 7,
    now: Now = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the messages, and send none.")] = False,
    as_json: Json = False,
) -> None:
    """Send one message of what is open, what was mended, and what changed without being a fault.

    It reads only the history. Exits 0, or 2 if a channel did not take its message.

    Example: healthlib digest --days 1 --dry-run
    """
    from healthlib.notify.channels import titles
    from healthlib.notify.routing import is_set_up
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.digest import digesting

    monitor = Monitor.open(config, now)
    report = digesting.digest(monitor, tables, days, dry_run)
    if as_json:
        messages = [
            {"channel": channel.name, "text": draft.preview, "sent": channel in report.sent}
            for channel, draft in report.messages.items()
        ]
        news = [
            asdict(each) | {"unrepaired": [day for days in each.unrepaired for day in days]} for each in report.tables
        ]
        say_json({"monitor": report.lapse, "tables": news, "messages": messages, "problems": report.problems})
    else:
        for channel, draft in report.messages.items():
            say(f"To ${channel.name}:\n{indent(draft.preview, '  ')}\n")
        if report.sent or dry_run:
            say("A dry run: nothing was sent." if dry_run else f"Sent to {titles(report.sent)}.")
    if not report.messages:
        warn("These tables go only to PagerDuty, which gets no digest. Add another channel to their `notify`.")
    elif not dry_run and not is_set_up(monitor.config):
        variable = monitor.config.settings.slack.webhook_env
        warn(f"No Slack webhook is set, so nothing was sent. Put its URL in ${variable}.")
    for problem in report.problems:
        warn(problem)
    raise typer.Exit(2 if report.problems else 0)
