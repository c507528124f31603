"""`healthlib status`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from healthlib.cli.options import ConfigFile, First, Json, Last, Now, Tables
from healthlib.cli.output import say, say_json
from healthlib.model.days import DayRange

if TYPE_CHECKING:
    from healthlib.tasks.trust import TableAnswer

SHOWN_LINES = 8  # of each table


def status(
    config: ConfigFile = None,
    tables: Tables = None,
    first: First = None,
    last: Last = None,
    now: Now = None,
    as_json: Json = False,
) -> None:
    """Say whether some days can be trusted, or the tables as they are now. It reads only the history.

    Exits 0 for yes, 1 for no, and 2 if that is not known.

    Example: healthlib status --table orders --from 2026-03-02 --to 2026-03-08
    """
    from healthlib.tasks import trust
    from healthlib.tasks.context import Monitor

    monitor = Monitor.open(config, now)
    answer = trust.answer(monitor, tables, first, last)
    if as_json:
        say_json({"trust": answer.trust, "tables": list(map(_as_json, answer.tables)), "exit_code": answer.exit_code})
        raise typer.Exit(answer.exit_code)
    say(f"{answer.headline}.")
    for table in answer.tables:
        lines, at = table.lines or [table.reason], table.checked_at
        checked = f", last checked {at.astimezone(table.status.table.zone):%Y-%m-%d %H:%M %Z}" if at else ""
        say(f"{table.trust.upper():8} {table.status.table.name}{checked}")
        for line in lines[:SHOWN_LINES]:
            say(f"{'':8} - {line}")
        if len(lines) > SHOWN_LINES:
            say(f"{'':8}   and {len(lines) - SHOWN_LINES} more")
        if ack := table.status.ack:
            say(f"{'':8} {ack.described(monitor.now())}")
    raise typer.Exit(answer.exit_code)


def _as_json(table: "TableAnswer") -> dict[str, object]:
    faults = [
        {
            "kind": fault.kind,
            "days": _spans(fault.days),
            "columns": [part for part in fault.parts if part],
            "cause": fault.cause,
            "message": fault.message,
        }
        for fault in table.faults
    ]
    return {
        "table": table.status.table.name,
        "trust": table.trust,
        "reason": table.reason,
        "health": table.status.health,
        "taken_by": table.status.ack and table.status.ack.by,
        "checked_at": table.checked_at and table.checked_at.isoformat(),
        "faults": faults,
        "unknown": [{"days": _spans(gap.days), "message": gap.why} for gap in table.gaps],
    }


def _spans(days: Sequence[DayRange]) -> list[dict[str, object]]:
    return [{"from": span.first, "to": span.whole_days.last} for span in days]
