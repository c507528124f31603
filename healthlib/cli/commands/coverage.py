"""`healthlib coverage`."""

import typer

from healthlib.cli.options import ConfigFile, Json
from healthlib.cli.output import say, say_json, warn


def coverage(config: ConfigFile = None, as_json: Json = False) -> None:
    """List the tables of the sources and the dbt project that are not watched, and those with no key or freshness.

    Exits 2 if a source could not be listed.

    Example: healthlib coverage
    """
    from healthlib.tasks import coverage as task
    from healthlib.tasks.context import Monitor

    found = task.coverage(Monitor.open(config))
    if as_json:
        unwatched = [
            {"source": x.source, "table": x.table, "why": x.why, "command": x.command} for x in found.unwatched
        ]
        say_json(vars(found) | {"unwatched": unwatched})
    else:
        say(f"{found.headline}.")
        width = max((len(table.table) for table in found.unwatched), default=0)
        if found.unwatched:
            say("\nNot watched:")
        for table in found.unwatched:
            say(f"  {table.table:{width}}  {' '.join(filter(None, [table.why, table.command]))}")
        for heading, names in task.gaps(found):
            say("\n  ".join([f"\n{heading}", *names]))
    for source, why in found.problems.items():
        warn(f"Error: {source} could not be listed. {why}")
    raise typer.Exit(2 if found.problems else 0)
