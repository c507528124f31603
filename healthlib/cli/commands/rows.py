"""`healthlib rows`."""

from datetime import date
from typing import Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import ConfigFile, Now, option
from healthlib.cli.output import say, warn
from healthlib.model.days import parse_day

CELL_WIDTH = 40


def rows(
    table: Annotated[str, option("--table", "NAME", "The table's name in the config.")],
    config: ConfigFile = None,
    day: Annotated[date | None, option("--day", "DAY", "Default: what is open now.", parser=parse_day)] = None,
    column: Annotated[str | None, option("--column", "NAME", "Default: the likeliest cause.")] = None,
    limit: Annotated[int, option("--limit", "N", "How many rows.", min=1, max=10_000)] = 20,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
    as_sql: Annotated[bool, typer.Option("--sql", help="Print the query instead of running it.")] = False,
    show_private: Annotated[bool, typer.Option("--show-private", help="Do not mask personal values.")] = False,
    check: Annotated[str | None, option("--check", "NAME", "The written check or custom metric.")] = None,
    now: Now = None,
) -> None:
    """Print the rows behind a finding. They are read from the source, and not stored.

    Example: healthlib rows --table orders --column coupon --limit 100 --csv
    """
    from healthlib.tasks.audit import to_csv
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.rows.sample import findings_of, sample, to_blame
    from healthlib.tasks.rows.statements import statements

    monitor = Monitor.open(config, now)
    table = monitor.config.table(table).name
    tell = warn if as_csv or as_sql else say
    if not (findings := findings_of(monitor, table, day, column, check)):
        about = f"{table}{f'.{column}' if column else ''} has no {f'finding on {day}' if day else 'open finding'}"
        return tell(f"{about}. `healthlib backtest` lists the days that have one, for --day.")
    if as_sql and (sql := next(filter(None, statements(monitor, to_blame(monitor, findings) or findings)), None)):
        return say(sql)
    if as_sql or not (found := sample(monitor, findings, limit, show_private)):
        return tell(f"{findings[0].day}: {findings[0].message}\nNo row of the table is to blame for that.")
    tell(f"{found.finding.day}: {found.finding.message}\n")
    if as_csv:
        say(
            to_csv((dict(zip(found.columns, row, strict=True)) for row in found.rows), found.columns).removesuffix("\n")
        )
    elif found.rows:
        lines = [[_cell(each) for each in row] for row in found.rows]
        lines.insert(0, list(map(_cell, found.columns)))
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        say("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines) + "\n")
    more = " There are more: raise --limit, or take the query from --sql." * found.has_more
    tell(f"{phrases.plural(len(found.rows), 'row')}.{more}" if found.rows else "The source has no such rows now.")
    if found.masked:
        tell(f"Masked: {', '.join(found.masked)}. To see them, add --show-private.")
    return None


def _cell(value: str | None) -> str:
    return "NULL" if value is None else phrases.shorten(value.replace("\n", "\\n").replace("\t", "\\t"), CELL_WIDTH)
