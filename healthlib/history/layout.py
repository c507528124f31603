"""The tables and views of a history that has a table for each kind of row, as in DuckDB and Postgres."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from healthlib.config import fingerprint
from healthlib.history.dialect import HistoryDialect
from healthlib.history.schema import KEY, SCHEMA
from healthlib.history.store import Entry
from healthlib.history.views import views

Present = Mapping[str, set[str]]  # the columns that there are, by kind


def edition(dialect: HistoryDialect) -> str:
    """It changes with the columns and the views, as when the catalogue gains a metric."""
    return fingerprint(SCHEMA, views(dialect))


def present(dialect: HistoryDialect, listed: Iterable[tuple[str, str]]) -> Present:
    """`listed` has each column of the database with its table."""
    columns: defaultdict[str, set[str]] = defaultdict(set)
    for table, column in listed:
        columns[table].add(column)
    return {kind: columns[dialect.rows(kind)] for kind in SCHEMA}


def additions(dialect: HistoryDialect, there: Present) -> Iterator[str]:
    """The statements that add the tables and columns that are missing."""
    for kind, columns in there.items():
        table, wanted = dialect.rows(kind), (KEY | SCHEMA[kind]).items()
        missing = [f"{dialect.quote(name)} {dialect.types[type_]}" for name, type_ in wanted if name not in columns]
        if columns:
            yield from (f"ALTER TABLE {table} ADD COLUMN {column}" for column in missing)
        else:
            yield f"CREATE TABLE {table} ({', '.join(missing)})"


def renewed_views(dialect: HistoryDialect, comments: Mapping[str, str | None]) -> Iterator[str]:
    """`comments` are those of the tables and views that exist. A user's own of such a name is left alone."""
    for name, sql in views(dialect).items():
        if (comments.get(name, "healthlib") or "").startswith("healthlib"):
            yield f"CREATE OR REPLACE VIEW {name} AS {sql}; COMMENT ON VIEW {name} IS 'healthlib'"


def selection(dialect: HistoryDialect, kind: str, there: Present | None) -> str:
    """A query for all rows of a kind. With `there`, the columns that are missing read as NULL."""
    names = (dialect.quote(name) if not there or name in there[kind] else "NULL" for name in KEY | SCHEMA[kind])
    return f"SELECT {', '.join(names)} FROM {dialect.rows(kind)}"


def by_kind(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    for entry in entries:
        grouped.setdefault(entry.kind, []).append(entry)
    return grouped
