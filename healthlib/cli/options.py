"""The options that commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from healthlib.model.days import parse_day

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config. Default: $HEALTHLIB_CONFIG, then ./healthlib.toml."),
]
Tables = Annotated[
    list[str] | None,
    typer.Option("--table", metavar="NAME", help="A table, a pattern such as 'fct_*', or tag:NAME; may be repeated."),
]
First = Annotated[date | None, typer.Option("--from", metavar="DAY", parser=parse_day, help="The first day.")]
Last = Annotated[date | None, typer.Option("--to", metavar="DAY", parser=parse_day, help="The last day, included.")]
Now = Annotated[str | None, typer.Option("--now", metavar="TIME", help="An ISO time that replaces the clock.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Table = Annotated[str | None, typer.Option("--table", metavar="NAME", help="The table's name in the config.")]
Note = Annotated[str, typer.Option("--note", metavar="TEXT", help="Why, for whoever looks later.")]
Undo = Annotated[bool, typer.Option("--undo", help="Remove instead of adding.")]
TblmonitFile = Annotated[Path, typer.Argument(metavar="FILE", help="A TOML file in tblmonit's format.")]
ZoneFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="tblmonit's time-zone YAML. Default: ~/.tblmonit.yaml."),
]
# tblmonit's other logging flag, accepted so that its command lines run unchanged.
Debug = Annotated[bool, typer.Option("--debug", hidden=True)]


def option(flag: str, metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, **more)
