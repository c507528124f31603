"""`healthlib history`."""

import sys
from typing import Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    First,
    Json,
    Last,
    Tables,
)
from healthlib.cli.output import say, say_json, warn


def history(
    config: ConfigFile = None,
    tables: Tables = None,
    first: First = None,
    last: Last = None,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
) -> None:
    """Print the stored figures: one row for each column and day.

    Example: healthlib history --table orders --csv > orders.csv
    """
    from healthlib.tasks.audit import FIELDS, audit_rows, to_csv
    from healthlib.tasks.context import Monitor

    if as_json and as_csv:
        raise typer.BadParameter("Choose --json or --csv, not both.")
    rows = list(audit_rows(Monitor.open(config), tables, first, last))
    if not rows:
        warn("Nothing is stored for those days under the present settings. Run `healthlib profile` first.")
    if as_json:
        say_json(rows)
    elif as_csv:
        sys.stdout.write(to_csv(rows))
    elif rows:
        lines = [list(FIELDS), *([_cell(cell) for cell in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        say("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
    return phrases.shorten(" ".join(text.split()), 40)
