"""`profile` and `history`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import ConfigFile, First, Json, Last, Now, Tables
from healthlib.cli.output import progress, say, say_json, warn

if TYPE_CHECKING:
    from healthlib.tasks.measure.measuring import Profiled

app = typer.Typer()


@app.command()
def profile(
    config: ConfigFile = None,
    tables: Tables = None,
    first: First = None,
    last: Last = None,
    now: Now = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the SQL and its cost, and measure nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure days into the history; by default the missing and the recent ones.

    Example: healthlib profile --table orders --from 2026-01-01
    """
    from healthlib.tasks import status
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.measure import measuring, pricing

    monitor = Monitor.open(config, now)
    if dry_run:
        planned = list(pricing.plan(monitor, tables, first, last))
        total, cap = sum(each.bytes or 0 for each in planned), monitor.config.settings.max_bytes
        if as_json:
            return say_json({"queries": planned, "bytes": total, "max_bytes": cap})
        for each in planned:
            cost = "not billed" if each.bytes is None else f"about {phrases.size(each.bytes)}"
            say(f"-- {' '.join(each.table.split())}, {each.days}: {cost}\n{each.sql};\n")
        against = f"{'over' if total > cap else 'within'} max_bytes ({phrases.size(cap)})"
        return say(f"-- Estimated: {phrases.size(total)} billed, {against}.")
    with progress() as report:
        results = measuring.profile(monitor, tables, first, last, report)
    status.refresh(monitor, tables)
    if as_json:
        say_json({"tables": [_as_json(result) for result in results]})
    for result in results:
        if not as_json and result.days:
            say(f"{result.table}: {describe(result)}")
        for line in [*remarks(result), *result.errors]:
            warn(f"{result.table}: {line}")
    raise typer.Exit(2 if any(result.errors for result in results) else 0)


@app.command()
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


def describe(result: "Profiled") -> str:
    billed = f", {phrases.size(result.bytes_billed)} billed" if result.bytes_billed else ""
    days, rows = phrases.plural(result.day_count, "day"), phrases.plural(result.rows, "row")
    return f"measured {days} ({result.days}), {rows}{billed}."


def remarks(result: "Profiled") -> list[str]:
    count = result.state.undated_rows
    undated = (
        [f"{phrases.plural(count, 'row has', 'rows have')} an empty or unreadable time, and no day."] if count else []
    )
    return [*undated, *result.state.notes]


def _as_json(result: "Profiled") -> dict[str, object]:
    return {
        "table": result.table,
        "from": result.days and result.days.first,
        "to": result.days and result.days.last,
        "days": result.day_count,
        "rows": result.rows,
        "undated_rows": result.state.undated_rows,
        "bytes_billed": result.bytes_billed,
        "errors": result.errors,
    }


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
    return phrases.shorten(" ".join(text.split()), 40)
