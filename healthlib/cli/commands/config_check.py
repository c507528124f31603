"""`healthlib config check`."""

import typer

from healthlib import phrases
from healthlib.cli.options import ConfigFile, Json, Now, Tables
from healthlib.cli.output import say, say_json


def config_check(config: ConfigFile = None, tables: Tables = None, now: Now = None, as_json: Json = False) -> None:
    """Validate the config, its connections, the columns and queries in it, the history and the webhook variable.

    Exits 0, or 2 if anything is wrong. It stores and sends nothing.

    Example: healthlib config check
    """
    from healthlib.tasks.config_check import check_config
    from healthlib.tasks.context import Monitor

    monitor = Monitor.open(config, now)
    remarks = check_config(monitor, tables)
    errors = sum(each.level == "error" for each in remarks)
    if as_json:
        shown = [{"level": each.level, "subject": each.subject, "message": each.message} for each in remarks]
        say_json({"ok": not errors, "remarks": shown})
    else:
        for each in remarks:
            say(f"{each.level.upper():8} {each.subject}: {each.message}")
        outcome = f"has {phrases.plural(errors, 'problem')}" if errors else "is valid"
        say(f"{monitor.config.path.name} {outcome}.")
    raise typer.Exit(2 if errors else 0)
