"""`healthlib rename`."""

from typing import Annotated

import typer

from healthlib.cli.options import ConfigFile, Json
from healthlib.cli.output import say, say_json


def rename(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The table's name in the config.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.")],
    config: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Give a table a new name, in the config, the history and its incidents.

    Example: healthlib rename orders shop_orders
    """
    from healthlib.tasks import upkeep
    from healthlib.tasks.context import Monitor

    changed = upkeep.rename(Monitor.open(config), old, new)
    if as_json:
        return say_json({"old": changed.tables[0], "new": new, "notes": changed.notes})
    return say("\n".join([f"Renamed {changed.tables[0]} to {new}, with its history.", *changed.notes]))
