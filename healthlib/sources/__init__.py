"""One file per engine. A driver is imported only when its engine is used."""

from importlib import import_module

from healthlib.config import Table
from healthlib.sources.base import Budget, Source

_ENGINES = {
    "duckdb": ("duckdb", "DuckDBSource"),
    "file": ("files", "FileSource"),
    "postgres": ("postgres", "PostgresSource"),
    "bigquery": ("bigquery", "BigQuerySource"),
}


def connect(table: Table, budget: Budget) -> Source:
    module, name = _ENGINES[table.engine]
    source: type[Source] = getattr(import_module(f"{__name__}.{module}"), name)
    return source(table, budget)
