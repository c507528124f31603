"""`healthlib mute`."""

from datetime import date
from typing import Annotated

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    Json,
    Note,
    Now,
    Tables,
    Undo,
    option,
)
from healthlib.cli.output import say, say_json
from healthlib.errors import ConfigError
from healthlib.model.days import parse_day


def mute(
    table: Tables = None,
    until: Annotated[date | None, option("--until", "DAY", "The last day of silence.", parser=parse_day)] = None,
    check: Annotated[str | None, option("--check", "NAME", "Only this check, column or metric.")] = None,
    note: Note = "",
    undo: Undo = False,
    config: ConfigFile = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Keep Slack quiet about a table or a check until a date; or list or undo mutes.

    Example: healthlib mute --table orders --until 2026-03-01 --note "migration"
    """
    from healthlib.tasks import triage
    from healthlib.tasks.context import Monitor

    monitor = Monitor.open(config, now)
    if not (table or until or undo):
        found, heading = triage.mutes(monitor), "In force: {}."
    elif table and undo:
        found, heading = triage.unmute(monitor, table, check), "Lifted {}."
    elif table and until:
        found, heading = triage.mute(monitor, table, until, check, note), "Saved {}."
    else:
        raise ConfigError("Give --table, and either --until DAY or --undo.")
    if as_json:
        return say_json({"mutes": found})
    say(heading.format(phrases.plural(len(found), "mute")))
    for each in found:
        say(f"  {each.table}  {each.check or 'all checks'}  through {each.until}  {each.note}".rstrip())
    return None
