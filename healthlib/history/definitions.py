"""Which of a table's stored days are its own: those of the same meaning, from the same real table."""

from healthlib.config import Table, fingerprint, fold
from healthlib.model.tables import TableState


def bound(table: Table, state: TableState | None) -> Table:
    """The table with what only the history knows of it. That needs no connection, and so no secret."""
    if state is None or table.stored_as:
        return table
    if not state.origin and table.period == "day" and state.definition == _in_format_1(table):
        definition = state.definition
    else:
        definition = state.definitions.get(f"{table.meaning}/{state.origin}") or unused(table, state, state.origin)
    resumed = (
        {"until": None, "resumed_after": table.until} if table.until and table.until == state.resumed_after else {}
    )
    learnt = {"waiting": state.waiting, "is_stream": state.is_stream} if state.definition == definition else {}
    return table.model_copy(update={"stored_as": definition, **resumed, **learnt})


def unused(table: Table, state: TableState, origin: str) -> str:
    """A definition for a meaning and an origin that have not met before."""
    return fingerprint(table.meaning, origin) if table.meaning in state.definitions.values() else table.meaning


def _in_format_1(table: Table) -> str:
    reading = [table.date_format, table.decimal, table.delimiter, table.header_row, table.sheet]
    placeholders = {fold(name): sorted(map(str, found)) for name, found in table.placeholders.items()}
    time_column = fold(table.time_column or "")
    return fingerprint(table.source, table.address, time_column, table.zone.key, table.where, placeholders, reading)
