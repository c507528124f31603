"""`healthlib freshness`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from healthlib.cli.options import Debug, Json, Now, TblmonitFile, ZoneFile
from healthlib.cli.output import say, say_json, warn
from healthlib.model.days import parse_moment


def freshness(
    file: TblmonitFile,
    detail: Annotated[bool, typer.Option("--detail", "-d", help="Say why each table is stale.")] = False,
    fail_on_stale: Annotated[bool, typer.Option("--fail-on-stale", help="Exit 1 if any table is stale.")] = False,
    config: ZoneFile = None,
    now: Now = None,
    as_json: Json = False,
    _debug: Debug = False,
) -> None:
    """Print the stale BigQuery tables of a tblmonit file, one a line. It needs no healthlib.toml.

    Exits 0 whether or not any is stale, and 2 if a table could not be checked.

    Example: healthlib freshness tables.toml --detail
    """
    from healthlib.config.reading import read_tblmonit, read_tblmonit_zone
    from healthlib.tasks.tblmonit import lapses

    zone = read_tblmonit_zone(config)
    found = lapses(read_tblmonit(file, zone), zone, parse_moment(now, zone) if now else datetime.now(UTC))
    stale, errors = ([each for each in found if each.is_error is kind] for kind in (False, True))
    if as_json:
        groups = {"stale": stale, "errors": errors}
        say_json({key: [{"table": each.table, "reason": each.reason} for each in groups[key]] for key in groups})
    else:
        for line in dict.fromkeys(each.table + f" ({each.reason.rstrip('.')})" * detail for each in stale):
            say(line)
    for each in errors:
        warn(f"Error: {each.table} could not be checked. {each.reason}")
    raise typer.Exit(2 if errors else 1 if stale and fail_on_stale else 0)
