"""The options that commands share."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from healthlib.model.days import parse_day

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The config. Default: $HEALTHLIB_CONFIG, then ./healthlib.toml."),
]
Tables = Annotated[list[str] | None, typer.Option("--table", metavar="NAME", help="Only this table; may be repeated.")]
First = Annotated[date | None, typer.Option("--from", metavar="DAY", parser=parse_day, help="The first day.")]
Last = Annotated[date | None, typer.Option("--to", metavar="DAY", parser=parse_day, help="The last day, included.")]
Now = Annotated[str | None, typer.Option("--now", metavar="TIME", help="An ISO time that replaces the clock.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
