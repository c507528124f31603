"""The table that holds a history in BigQuery, and the statements that read it."""

from collections.abc import Iterable, Mapping, Sequence

from google.cloud.bigquery import SchemaField

from healthlib.history.views import Views
from healthlib.model.days import DayRange
from healthlib.sources.bigquery.types import name_of, text_of

# No field is REQUIRED, as a query's result, which is nullable, has to be appended to it.
SCHEMA = [
    SchemaField("kind", "STRING"),
    SchemaField("table_name", "STRING"),
    SchemaField("key", "STRING"),
    SchemaField("day", "DATE"),
    SchemaField("body", "STRING"),
    SchemaField("deleted", "BOOL"),  # so that listing keys is not billed for the bodies
    SchemaField("written_at", "INT64"),  # microseconds, by BigQuery's clock
    SchemaField("write_id", "STRING"),
]
COLUMNS = ", ".join(field.name for field in SCHEMA)

CLOCK = "SELECT UNIX_MICROS(CURRENT_TIMESTAMP()) AS micros"


def newest(tables: Sequence[str], condition: str, bodies: bool = True) -> str:
    """The latest row of each entry that meets a condition on its kind, table or day. It may be a deletion."""
    columns = COLUMNS if bodies else COLUMNS.replace("body", "'' AS body")
    rows = " UNION ALL ".join(f"SELECT {columns} FROM {name_of(table)} WHERE {condition}" for table in tables)
    # An entry's key fixes its day. Naming the day all the same lets a filter on the view reach the partitions.
    age = "ROW_NUMBER() OVER (PARTITION BY day, kind, table_name, key ORDER BY written_at DESC, write_id DESC)"
    return f"SELECT {COLUMNS} FROM (SELECT *, {age} AS age FROM ({rows}) AS written) AS aged WHERE age = 1"


def live(tables: Sequence[str], condition: str = "TRUE", bodies: bool = True) -> str:
    rows = newest(tables, condition, bodies)
    return f"SELECT kind, table_name, key, day, body FROM ({rows}) AS latest WHERE NOT deleted"


def wanted(kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> str:
    conditions = [among("kind", kinds)]
    if tables is not None:
        conditions.append(among("table_name", tables))
    if days:
        conditions.append(f"(day IS NULL OR {between('day', days)})")
    return " AND ".join(conditions)


def among(column: str, texts: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(text_of, texts))})"


def between(column: str, days: DayRange) -> str:
    return f"{column} BETWEEN DATE '{days.first}' AND DATE '{days.last}'"


def entries_by_day(tables: Sequence[str]) -> str:
    return f"SELECT day, COUNT(*) AS entries FROM ({newest(tables, 'TRUE', bodies=False)}) AS latest GROUP BY day"


def defined(definitions: Mapping[str, str], days: DayRange | None) -> str:
    """The condition for some tables' profiles, each under one definition."""
    either = " OR ".join(
        f"(table_name = {text_of(name)} AND STARTS_WITH(key, {text_of(f'{definition}/')}))"
        for name, definition in definitions.items()
    )
    return f"({either}) AND {between('day', days)}" if days else f"({either})"


def views(tables: Sequence[str]) -> Views:
    return Views(
        entries=lambda condition: live(tables, condition),
        text="JSON_VALUE({0}, '$.{1}')",
        json="JSON_QUERY({0}, '$.{1}')",
        items="JSON_QUERY_ARRAY({0}, '$.{1}')",
        each="SELECT base.*, item FROM ({0}) AS base CROSS JOIN UNNEST({1}) AS item",
        float_type="FLOAT64",
        leave_out="EXCEPT",
    )
