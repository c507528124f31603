"""One folder per engine. A driver is imported only when its engine is used."""

from importlib import import_module

from healthlib.config import Table
from healthlib.config.values import expand, is_address
from healthlib.errors import ConfigError
from healthlib.sources.base import Budget, Source

_ENGINES = {
    "duckdb": ("duckdb", "DuckDBSource"),
    "file": ("files", "FileSource"),
    "postgres": ("postgres", "PostgresSource"),
    "bigquery": ("bigquery", "BigQuerySource"),
}


def connect(table: Table, budget: Budget) -> Source:
    setting = f"sources.{table.source}"
    if table.connection and table.connection.duckdb and is_address(expand(table.connection.duckdb, setting)):
        raise ConfigError(f"{setting}: duckdb must be a path, but its variable holds an address. Correct it.")
    module, name = _ENGINES[table.engine]
    source: type[Source] = getattr(import_module(f"{__name__}.{module}.source"), name)
    return source(table, budget)
