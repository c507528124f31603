"""`healthlib profile`."""

from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    First,
    Json,
    Last,
    Now,
    Tables,
)
from healthlib.cli.output import progress, say, say_json, warn
from healthlib.tasks.profile.wording import describe, remarks

if TYPE_CHECKING:
    from healthlib.tasks.profile.measuring import Profiled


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
    from healthlib.tasks.profile import measuring, pricing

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
        if not as_json and result.is_unchanged:
            say(f"{result.table}: unchanged since it was last measured.")
        for line in [*remarks(result.state), *result.errors]:
            warn(f"{result.table}: {line}")
    raise typer.Exit(2 if any(result.errors for result in results) else 0)


def _as_json(result: "Profiled") -> dict[str, object]:
    return {
        "table": result.table,
        "from": result.days and result.days.first,
        "to": result.days and result.days.last,
        "days": result.day_count,
        "rows": result.rows,
        "unchanged": result.is_unchanged,
        "undated_rows": result.state.undated_rows,
        "bytes_billed": result.bytes_billed,
        "errors": result.errors,
    }
