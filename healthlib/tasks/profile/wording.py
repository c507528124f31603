"""What a run has measured, in words, for the commands, the pages and the report."""

from typing import TYPE_CHECKING

from healthlib import phrases

if TYPE_CHECKING:
    from healthlib.model.tables import TableState
    from healthlib.tasks.profile.measuring import Profiled


def describe(result: "Profiled") -> str:
    billed = f", {phrases.size(result.bytes_billed)} billed" if result.bytes_billed else ""
    period = result.days.period.name if result.days else "day"
    days, rows = phrases.plural(result.day_count, period), phrases.plural(result.rows, "row")
    more = f" A new metric or rule alone was measured on {result.filled_in:,} more." if result.filled_in else ""
    return f"measured {days} ({result.days}), {rows}{billed}.{more}"


def remarks(state: "TableState") -> list[str]:
    undated = f"{phrases.plural(state.undated_rows, 'row has', 'rows have')} an empty or unreadable time, and no day."
    return [*[undated] * bool(state.undated_rows), *state.notes]
