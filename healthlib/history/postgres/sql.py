"""The tables of a history in Postgres, and the statements that read and write them. Its schema is the search path."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from healthlib.history import layout
from healthlib.history.columns import Type
from healthlib.history.dialect import HistoryDialect
from healthlib.history.schema import KEY, SCHEMA
from healthlib.history.store import FORMAT_VERSION, Entry
from healthlib.model.days import DayRange
from healthlib.sources.dialect import name_of
from healthlib.sources.postgres.connecting import Connection

DIALECT = HistoryDialect(
    types={
        Type.TEXT: "text",
        Type.INTEGER: "bigint",
        Type.FLOAT: "double precision",
        Type.BOOLEAN: "boolean",
        Type.DATE: "date",
        Type.TIME: "timestamp",
        Type.BYTES: "bytea",
    },
    quote=name_of,
    rows="healthlib_{}".format,
    # Postgres reads no JSON that has a NUL character.
    elements=r"json_array_elements(CAST(replace({0}, E'\\u0000', E'\\ufffd') AS json)) AS elements(element)",
    json_value="(jsonb_path_query_first(CAST({0} AS jsonb), '{1}') #>> '{{}}')",
)

DAY_INDEX = "healthlib_{}_days".format
_NO_DAY = "DATE '-infinity'"
_DAY = f"coalesce(day, {_NO_DAY})"  # an index or a join can use it, unlike IS NOT DISTINCT FROM
_IN_SCHEMA = "relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())"

# Text in Postgres holds no NUL, and a file's cell may. It is kept as a character that Unicode leaves unused, and "0".
_ESCAPE = "\uffff"
_ESCAPED = re.compile(f"{_ESCAPE}(.)")


def present_columns(connection: Connection) -> layout.Present:
    listed = f"SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE {_IN_SCHEMA}"
    return layout.present(DIALECT, connection.execute(listed))


def create(connection: Connection, schema: str) -> None:
    """Unless it exists. Even with IF NOT EXISTS, making a schema takes a right that its owner may lack."""
    connection.execute("SELECT pg_advisory_xact_lock(hashtext('healthlib creates'), hashtext(%s))", [schema])
    if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
        connection.execute(f"CREATE SCHEMA {name_of(schema)}")
    if not connection.execute(f"SELECT FROM pg_class WHERE relname = 'healthlib_format' AND {_IN_SCHEMA}").rowcount:
        connection.execute(
            "CREATE TABLE healthlib_format (version integer PRIMARY KEY, layout text, revision uuid, holder text); "
            f"INSERT INTO healthlib_format (version) VALUES ({FORMAT_VERSION})"
        )


def lay_out(connection: Connection) -> None:
    """Add the tables and columns that are missing, and renew the views."""
    there = present_columns(connection)
    statements = list(layout.additions(DIALECT, there))
    for kind in (kind for kind in there if not there[kind]):
        statements.append(f"CREATE INDEX {DAY_INDEX(kind)} ON {DIALECT.rows(kind)} (table_id, ({_DAY}))")
        # Without it, nothing could be deleted in a database that publishes all its tables for replication.
        statements.append(f"ALTER TABLE {DIALECT.rows(kind)} REPLICA IDENTITY FULL")
    comments = connection.execute(f"SELECT relname, obj_description(oid, 'pg_class') FROM pg_class WHERE {_IN_SCHEMA}")
    connection.execute("; ".join([*statements, *layout.renewed_views(DIALECT, dict(comments.fetchall()))]))
    connection.execute("UPDATE healthlib_format SET layout = %s", [layout.edition(DIALECT)])


def select(
    connection: Connection,
    kinds: Sequence[str],
    tables: Sequence[str] | None,
    days: DayRange | None,
    there: layout.Present | None,
) -> list[Entry]:
    """In one trip, and in binary, which no setting of the server's respells or rounds."""
    conditions, parameters = ["TRUE"], list[object]()
    if tables is not None:
        conditions.append("table_id = ANY(%s)")
        parameters.append(list(map(_stored, tables)))
    if days:
        conditions.append(f"({_DAY} = {_NO_DAY} OR {_DAY} BETWEEN %s AND %s)")
        parameters += [days.first, days.last]
    wanted = " AND ".join(conditions)
    with connection.pipeline():
        cursors = {
            kind: connection.execute(
                f"{layout.selection(DIALECT, kind, there)} WHERE {wanted}", parameters, binary=True
            )
            for kind in kinds
            if not there or there[kind]
        }
    return [_entry(kind, row) for kind, cursor in cursors.items() for row in cursor.fetchall()]


def table_ids(connection: Connection) -> list[str]:
    kinds = [kind for kind, columns in present_columns(connection).items() if columns]
    stored = " UNION ".join(f"SELECT table_id FROM {DIALECT.rows(kind)}" for kind in kinds)
    return sorted(_restored(table) for (table,) in connection.execute(stored)) if kinds else []


def apply(connection: Connection, entries: Sequence[Entry]) -> None:
    for kind, own in layout.by_kind(entries).items():
        identities = ((_stored(entry.table), entry.day, _stored(entry.key)) for entry in own)
        connection.execute(
            f"DELETE FROM {DIALECT.rows(kind)} AS old USING unnest(%s::text[], %s::date[], %s::text[]) AS new(a, b, c) "
            f"WHERE old.table_id = new.a AND {_DAY} = coalesce(new.b, {_NO_DAY}) AND old.key = new.c",
            list(map(list, zip(*identities, strict=True))),
        )
        columns = KEY | SCHEMA[kind]
        spellings = [_SPELLINGS.get(type_, _as_it_is) for type_ in columns.values()]
        statement = f"COPY {DIALECT.rows(kind)} ({', '.join(map(name_of, columns))}) FROM STDIN"
        with connection.cursor().copy(statement) as copy:
            for entry in own:
                if entry.values is not None:
                    row = zip(spellings, (entry.table, entry.day, entry.key, *entry.values), strict=True)
                    copy.write_row([None if value is None else spell(value) for spell, value in row])


def _entry(kind: str, row: Sequence[Any]) -> Entry:
    values: list[Any] = [_restored(value) if isinstance(value, str) and _ESCAPE in value else value for value in row]
    return Entry(kind, values[0], values[1], values[2], tuple(values[3:]))


def _stored(text: str) -> str:
    return text.replace(_ESCAPE, _ESCAPE * 2).replace("\0", f"{_ESCAPE}0")


def _restored(text: str) -> str:
    return _ESCAPED.sub(lambda found: "\0" if found[1] == "0" else _ESCAPE, text)


def _as_it_is(value: object) -> object:
    return value


_SPELLINGS: dict[Type, Callable[[Any], object]] = {Type.TEXT: _stored, Type.INTEGER: round}  # a count may be a float
