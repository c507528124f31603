"""`healthlib ack`."""

from typing import Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import ConfigFile, Json, Note, Now, Tables, option
from healthlib.cli.output import say, say_json
from healthlib.errors import ConfigError


def ack(
    table: Tables = None,
    by: Annotated[str, option("--by", "WHO", "A person or a team.")] = "",
    note: Note = "",
    undo: Annotated[bool, typer.Option("--undo", help="Give it back, so that reminders go on.")] = False,
    config: ConfigFile = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Say who has a table's open incident, which stops its reminders; or list who has what.

    Example: healthlib ack --table orders --by "payments team" --note "ticket 4711"
    """
    from healthlib.tasks import acking
    from healthlib.tasks.context import Monitor

    monitor = Monitor.open(config, now)
    if not (by or note or undo):
        found, heading = acking.taken(monitor, table), "In hand: {}."
    elif table and undo:
        found, heading = acking.give_back(monitor, table, by, note), "Gave back {}."
    elif table and by:
        found, heading = acking.take(monitor, table, by, note), 'Took {}. Reminders stop, and "got worse" still comes.'
    else:
        raise ConfigError("Give --table, and either --by WHO or --undo.")
    if as_json:
        return say_json(
            {"acks": [{"table": x.table, "by": x.by, "note": x.note, "at": x.at.isoformat()} for x in found]}
        )
    say(heading.format(phrases.plural(len(found), "incident")))
    for said in found:
        say(f"  {said.table}  {said if undo else said.described(monitor.now())}")
    return None
