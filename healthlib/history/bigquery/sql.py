"""The table that holds a history in BigQuery, and the statements that read it.

Only a load into one table is atomic, so rows of all kinds share one. Each kind has typed columns of its own there,
such as `labels__note`. They are NULL in other rows, which costs nothing.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from google.cloud.bigquery import SchemaField

from healthlib.history.columns import Type, as_text, from_text
from healthlib.history.dialect import HistoryDialect
from healthlib.history.schema import SCHEMA
from healthlib.history.store import Entry
from healthlib.model.days import DayRange
from healthlib.sources.bigquery.types import name_of, text_of

Generations = Mapping[str, Collection[str]]  # the columns of each table, by its path

_TYPES = {
    Type.TEXT: "STRING",
    Type.INTEGER: "INT64",
    Type.FLOAT: "FLOAT64",
    Type.BOOLEAN: "BOOL",
    Type.DATE: "DATE",
    Type.TIME: "DATETIME",
    Type.BYTES: "STRING",  # in base64, as it travels
}
_SHARED = {
    "kind": "STRING",
    "table_id": "STRING",
    "day": "DATE",
    "key": "STRING",
    "deleted": "BOOL",
    "written_at": "INT64",  # microseconds, by BigQuery's clock
    "write_id": "STRING",
}
_OWN = {kind: {f"{kind}__{name}": _TYPES[type_] for name, type_ in columns.items()} for kind, columns in SCHEMA.items()}
_ALL = _SHARED | {name: type_ for columns in _OWN.values() for name, type_ in columns.items()}

# No field is REQUIRED, as a query's result, which is nullable, has to be appended to it.
FIELDS = [SchemaField(name, type_) for name, type_ in _ALL.items()]

CLOCK = "SELECT UNIX_MICROS(CURRENT_TIMESTAMP()) AS micros"
_NEWEST_FIRST = "ORDER BY written_at DESC, write_id DESC"


def newest(tables: Generations, columns: Iterable[str], condition: str) -> str:
    """The latest row of each entry that meets a condition on its kind, table or day. It may be a deletion."""
    names = list(dict.fromkeys([*_SHARED, *columns]))
    selects = []
    for path, present in tables.items():
        picked = ", ".join(name if name in present else f"{_null(name)} AS {name}" for name in names)
        selects.append(f"SELECT {picked} FROM {name_of(path)} WHERE {condition}")
    age = f"ROW_NUMBER() OVER (PARTITION BY day, kind, table_id, key {_NEWEST_FIRST})"
    aged = f"SELECT *, {age} AS age FROM ({' UNION ALL '.join(selects)}) AS written"
    return f"SELECT {', '.join(names)} FROM ({aged}) AS aged WHERE age = 1"


def _null(column: str) -> str:
    return f"CAST(NULL AS {_ALL[column]})" if column in _ALL else "NULL"


def live(tables: Generations, kinds: Sequence[str], condition: str) -> str:
    """For `entry_of`. A row's values come as one JSON text, as the client is slow to read many columns."""
    rows = newest(tables, (name for kind in kinds for name in _OWN[kind]), condition)
    cases = " ".join(f"WHEN {text_of(kind)} THEN {_packed(kind)}" for kind in kinds)
    return f"SELECT kind, table_id, day, key, CASE kind {cases} END AS packed FROM ({rows}) AS latest WHERE NOT deleted"


def _packed(kind: str) -> str:
    spelt = {"DATE": "CAST({} AS STRING)", "DATETIME": "CAST({} AS STRING)"}
    values = (spelt.get(type_, "{}").format(name) for name, type_ in _OWN[kind].items())
    return f"TO_JSON_STRING(STRUCT({', '.join(f'{value} AS c{number}' for number, value in enumerate(values))}))"


def entry_of(row: Sequence[Any]) -> Entry:
    kind, table_id, day, key, packed = row
    values = zip(_readers(kind), json.loads(packed).values(), strict=True)
    return Entry(kind, table_id, day, key, tuple(None if value is None else read(value) for read, value in values))


@cache
def _readers(kind: str) -> list[Any]:
    """A whole FLOAT64 comes without its point, and a very large INT64 as text."""
    return [from_text(type_) or type_.value for type_ in SCHEMA[kind].values()]


def line_of(entry: Entry, micros: int, write_id: str) -> bytes:
    """For a load job."""
    shared = entry.kind, entry.table, entry.day, entry.key, entry.values is None, micros, write_id
    own = zip(_OWN[entry.kind], entry.values or (), strict=False)
    return line(dict(zip(_SHARED, shared, strict=True)) | dict(own))


def line(row: Mapping[str, Any]) -> bytes:
    filled = {name: value for name, value in row.items() if value is not None}
    return json.dumps(filled, default=as_text).encode() + b"\n"


def wanted(kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> str:
    conditions = [among("kind", kinds)]
    if tables is not None:
        conditions.append(among("table_id", tables))
    if days:
        conditions.append(f"(day IS NULL OR {between('day', days)})")
    return " AND ".join(conditions)


def among(column: str, texts: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(text_of, texts))})"


def between(column: str, days: DayRange) -> str:
    return f"{column} BETWEEN DATE '{days.first}' AND DATE '{days.last}'"


def entries_by_day(tables: Generations) -> str:
    return f"SELECT day, COUNT(*) AS entries FROM ({newest(tables, (), 'TRUE')}) AS latest GROUP BY day"


def defined(definitions: Mapping[str, str], days: DayRange | None) -> str:
    """The condition of `views.health` for some tables, each under one definition."""
    either = " OR ".join(
        f"(days.table_id = {text_of(table_id)} AND days.listed_as = {text_of(definition)})"
        for table_id, definition in definitions.items()
    )
    return f"({either}) AND {between('days.day', days)}" if days else f"({either})"


def dialect(tables: Generations) -> HistoryDialect:
    def rows(kind: str) -> str:
        own = ", ".join(f"{stored} AS {name_of(name)}" for stored, name in zip(_OWN[kind], SCHEMA[kind], strict=True))
        latest = newest(tables, _OWN[kind], f"kind = {text_of(kind)}")
        return f"(SELECT table_id, day, key, {own} FROM ({latest}) AS latest WHERE NOT deleted)"

    return HistoryDialect(_TYPES, name_of, rows, "UNNEST(JSON_QUERY_ARRAY({0})) AS element", "JSON_VALUE({0}, '{1}')")


def old_entries(tables: Sequence[str]) -> str:
    """Of formats 1 and 2."""
    columns = "kind, table_name, key, day, body, deleted, written_at, write_id"
    rows = " UNION ALL ".join(f"SELECT {columns} FROM {name_of(table)}" for table in tables)
    age = f"ROW_NUMBER() OVER (PARTITION BY day, kind, table_name, key {_NEWEST_FIRST})"
    aged = f"SELECT *, {age} AS age FROM ({rows}) AS written"
    return f"SELECT kind, table_name, key, body FROM ({aged}) AS aged WHERE age = 1 AND NOT deleted ORDER BY table_name"
