"""`healthlib check`."""

from typing import Annotated

import typer

from healthlib.cli.options import ConfigFile, Json, Now, option
from healthlib.cli.output import say, say_json


def check(
    where: Annotated[str, typer.Argument(metavar="WHERE", help="A file, a glob, a source's name or a database.")],
    like: Annotated[str, option("--like", "TABLE", "The watched table that the batch will join.")],
    table: Annotated[str | None, option("--table", "NAME", "The staging table, or a workbook's sheet.")] = None,
    partial: Annotated[
        bool | None,
        typer.Option("--partial/--complete", help="No day need be whole, or even today must. By default, past days."),
    ] = None,
    rebuild: Annotated[
        bool | None,
        typer.Option("--rebuild/--no-rebuild", help="Whether it replaces the whole table. By default its rows tell."),
    ] = None,
    date_format: Annotated[str | None, option("--date-format", "FORMAT", "For a text file: %d/%m/%Y.")] = None,
    config: ConfigFile = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Judge a table as it would be once a batch is published. Nothing is stored or sent.

    Exits 0 when it may be published, 1 on a finding, and 2 when it could not be judged.

    Example: healthlib check batch.parquet --like orders
    """
    from healthlib.tasks.batch import checking
    from healthlib.tasks.context import Monitor

    report = checking.check(Monitor.open(config, now), where, like, table, partial, date_format, rebuild)
    if as_json:
        say_json(vars(report) | {"status": report.status, "exit_code": report.exit_code})
    else:
        say(str(report))
    raise typer.Exit(report.exit_code)
