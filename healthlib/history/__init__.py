"""The history: typed rows in DuckDB, Postgres or BigQuery."""

from pathlib import Path

from healthlib.config.settings import HistorySettings
from healthlib.history.history import History
from healthlib.history.records import Records
from healthlib.history.store import Database

__all__ = ["History", "Records", "open_store"]


def open_store(settings: HistorySettings, folder: Path) -> Database:
    if settings.bigquery:
        from healthlib.history.bigquery.store import BigQueryStore

        return BigQueryStore(settings.bigquery, settings.location)
    if settings.postgres:
        from healthlib.history.postgres.store import PostgresStore

        return PostgresStore(settings.postgres, settings.schema_name, settings.wait)
    from healthlib.history.duckdb.store import DuckDBStore

    return DuckDBStore(folder / Path(settings.path).expanduser(), settings.wait)
