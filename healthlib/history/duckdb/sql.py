"""The tables of a history in DuckDB, and the statements that read and write them."""

import json
from collections.abc import Iterator, Sequence

from duckdb import DuckDBPyConnection

from healthlib.history import layout
from healthlib.history.columns import Columns, Type, as_text
from healthlib.history.dialect import HistoryDialect
from healthlib.history.schema import KEY, SCHEMA
from healthlib.history.store import FORMAT_VERSION, Entry, OldEntry
from healthlib.model.days import DayRange
from healthlib.sources.dialect import name_of, text_of

DIALECT = HistoryDialect(
    types={
        Type.TEXT: "VARCHAR",
        Type.INTEGER: "BIGINT",
        Type.FLOAT: "DOUBLE",
        Type.BOOLEAN: "BOOLEAN",
        Type.DATE: "DATE",
        Type.TIME: "TIMESTAMP",
        Type.BYTES: "BLOB",
    },
    quote=name_of,
    rows="healthlib_{}".format,
    elements="unnest(json_extract({0}, '$[*]')) AS elements(element)",
    json_value="json_extract_string({0}, '{1}')",
)

FORMAT = "SELECT * FROM healthlib_format"
_OWN = "table_catalog = current_database() AND table_schema = 'main'"


def present_columns(connection: DuckDBPyConnection) -> layout.Present:
    listed = f"SELECT table_name, column_name FROM information_schema.columns WHERE {_OWN}"
    return layout.present(DIALECT, connection.execute(listed).fetchall())


def lay_out(connection: DuckDBPyConnection) -> None:
    """Add the tables and columns that are missing, and renew the views."""
    listed = f"SELECT lower(table_name), table_comment FROM information_schema.tables WHERE {_OWN}"
    comments = dict(connection.execute(listed).fetchall())
    comments.pop("table_health", None)  # format 1 made it, with no comment
    for statement in (
        *layout.additions(DIALECT, present_columns(connection)),
        *layout.renewed_views(DIALECT, comments),
    ):
        connection.execute(statement)
    about = f"{FORMAT_VERSION} AS version, {text_of(layout.edition(DIALECT))} AS layout"
    connection.execute(f"CREATE OR REPLACE TABLE healthlib_format AS SELECT {about}")


def select(
    connection: DuckDBPyConnection,
    kind: str,
    tables: Sequence[str] | None,
    days: DayRange | None,
    present: layout.Present | None = None,
) -> list[Entry]:
    """`present` has the columns that there are, where some may be missing."""
    if present and not present[kind]:
        return []
    conditions = ["TRUE"]
    if tables is not None:
        conditions.append(f"table_id IN ({', '.join(map(text_of, tables))})")
    if days:
        conditions.append(f"(day IS NULL OR day BETWEEN DATE '{days.first}' AND DATE '{days.last}')")
    statement = f"{layout.selection(DIALECT, kind, present)} WHERE {' AND '.join(conditions)}"
    return [Entry(kind, row[0], row[1], row[2], row[3:]) for row in connection.execute(statement).fetchall()]


def apply(connection: DuckDBPyConnection, entries: Sequence[Entry]) -> None:
    for kind, own in layout.by_kind(entries).items():
        incoming, parameters = _incoming(KEY, [(entry.table, entry.day, entry.key) for entry in own])
        connection.execute(
            f"DELETE FROM {DIALECT.rows(kind)} AS old USING ({incoming}) AS incoming WHERE old.key = incoming.key "
            "AND old.table_id = incoming.table_id AND old.day IS NOT DISTINCT FROM incoming.day",
            parameters,
        )
        if rows := [(entry.table, entry.day, entry.key, *entry.values) for entry in own if entry.values is not None]:
            incoming, parameters = _incoming(KEY | SCHEMA[kind], rows)
            connection.execute(f"INSERT INTO {DIALECT.rows(kind)} BY NAME {incoming}", parameters)


def _incoming(columns: Columns, rows: Sequence[Sequence[object]]) -> tuple[str, list[str]]:
    """A query that gives the rows. A column travels as JSON text, which is far quicker than as a list of objects."""

    def unpacked(column_type: Type) -> str:
        if column_type is Type.BYTES:
            return f"from_base64({unpacked(Type.TEXT)})"
        return f"""unnest(from_json_strict(?, '["{DIALECT.types[column_type]}"]'))"""

    query = ", ".join(f"{unpacked(column_type)} AS {name_of(name)}" for name, column_type in columns.items())
    return f"SELECT {query}", [json.dumps(column, default=as_text) for column in zip(*rows, strict=True)]


def old_entries(connection: DuckDBPyConnection) -> Iterator[list[OldEntry]]:
    for (table,) in connection.execute("SELECT DISTINCT table_name FROM healthlib_entries ORDER BY 1").fetchall():
        statement = "SELECT kind, table_name, key, body FROM healthlib_entries WHERE table_name = ?"
        yield [OldEntry(*row) for row in connection.execute(statement, [table]).fetchall()]
