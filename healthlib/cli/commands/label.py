"""`healthlib label`."""

from datetime import date
from typing import Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    First,
    Json,
    Last,
    Note,
    Now,
    Tables,
    Undo,
    option,
)
from healthlib.cli.output import say, say_json
from healthlib.errors import ConfigError
from healthlib.model.days import DayRange, parse_day


def label(
    kind: Annotated[str | None, typer.Argument(help="incident, expected or new_normal. Leave out to list.")] = None,
    table: Tables = None,
    day: Annotated[date | None, option("--day", "DAY", "A single day.", parser=parse_day)] = None,
    first: First = None,
    last: Last = None,
    note: Note = "",
    undo: Undo = False,
    confirmed: Annotated[bool, typer.Option("--yes", help="Label days that are more than a month ahead.")] = False,
    config: ConfigFile = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Mark days as an incident, as expected or as a new normal; or list or undo labels.

    Example: healthlib label expected --table orders --day 2026-11-27 --note "Black Friday"
    """
    from healthlib.tasks import triage
    from healthlib.tasks.context import Monitor

    monitor, start = Monitor.open(config, now), day or first
    if not kind and not undo:
        found, heading = triage.labels(monitor, table), "There {} {}."
    elif not table or not start or (day and (first or last)):
        raise ConfigError("Say which days: give --table, and either --day or --from and --to.")
    elif kind and not undo:
        try:
            found = triage.label(monitor, table, DayRange(start, last or start), kind, note, confirmed=confirmed).after
        except triage.UnconfirmedError as error:
            raise ConfigError(f"{error} Nothing was saved. If it is right, add --yes.") from None
        heading = "Saved {1}."
    else:
        found, heading = triage.unlabel(monitor, table, DayRange(start, last or start)), "Removed {1}."
    if as_json:
        return say_json({"labels": found})
    say(heading.format("is" if len(found) == 1 else "are", phrases.plural(len(found), "label")))
    for each in found:
        say(f"  {each.table}  {each.day}  {each.kind}  {each.note}".rstrip())
    for line in triage.left_firing(monitor, found) if kind and not undo else ():
        say(line)
    return None
