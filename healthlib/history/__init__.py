"""The history: typed records, kept as JSON entries in DuckDB or BigQuery."""

from pathlib import Path

from healthlib.config import Config
from healthlib.config.settings import HistorySettings
from healthlib.history.owners import OwnedStore
from healthlib.history.records import History, Records
from healthlib.history.store import Store

__all__ = ["History", "Records", "open_history", "open_store"]


def open_store(settings: HistorySettings, folder: Path) -> Store:
    if settings.bigquery:
        from healthlib.history.bigquery.store import BigQueryStore

        return BigQueryStore(settings.bigquery, settings.location)
    from healthlib.history.duckdb import DuckDBStore

    return DuckDBStore(folder / Path(settings.path).expanduser(), settings.wait)


def open_history(config: Config) -> History:
    return History(OwnedStore(open_store(config.settings.history, config.folder), config))
