"""`label` and `mute`."""

from datetime import date
from typing import Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import ConfigFile, First, Json, Last, Now
from healthlib.cli.output import say, say_json
from healthlib.errors import ConfigError
from healthlib.model.days import DayRange, parse_day

app = typer.Typer()

Table = Annotated[str | None, typer.Option("--table", metavar="NAME", help="The table's name in the config.")]
Note = Annotated[str, typer.Option("--note", metavar="TEXT", help="Why, for whoever looks later.")]
Undo = Annotated[bool, typer.Option("--undo", help="Remove instead of adding.")]


@app.command()
def label(
    kind: Annotated[str | None, typer.Argument(help="incident, expected or new_normal. Leave out to list.")] = None,
    table: Table = None,
    day: Annotated[date | None, typer.Option("--day", metavar="DAY", parser=parse_day, help="A single day.")] = None,
    first: First = None,
    last: Last = None,
    note: Note = "",
    undo: Undo = False,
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
        found, heading = triage.labels(monitor, [table] if table else None), "There {} {}."
    elif not table or not start or (day and (first or last)):
        raise ConfigError("Say which days: give --table, and either --day or --from and --to.")
    elif kind and not undo:
        found, heading = triage.label(monitor, table, DayRange(start, last or start), kind, note), "Saved {1}."
    else:
        found, heading = triage.unlabel(monitor, table, DayRange(start, last or start)), "Removed {1}."
    if as_json:
        return say_json({"labels": found})
    say(heading.format("is" if len(found) == 1 else "are", phrases.plural(len(found), "label")))
    for each in found:
        say(f"  {each.table}  {each.day}  {each.kind}  {each.note}".rstrip())
    return None


@app.command()
def mute(
    table: Table = None,
    until: Annotated[
        date | None, typer.Option("--until", metavar="DAY", parser=parse_day, help="The last day of silence.")
    ] = None,
    check: Annotated[
        str | None, typer.Option("--check", metavar="NAME", help="Only this check, column or metric.")
    ] = None,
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
        found, heading = [triage.mute(monitor, table, until, check, note)], "Saved {}."
    else:
        raise ConfigError("Give --table, and either --until DAY or --undo.")
    if as_json:
        return say_json({"mutes": found})
    say(heading.format(phrases.plural(len(found), "mute")))
    for each in found:
        say(f"  {each.table}  {each.check or 'all checks'}  through {each.until}  {each.note}".rstrip())
    return None
