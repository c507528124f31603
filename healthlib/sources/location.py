"""Where a table really is, whatever the config calls its source and whoever signs in to it."""

import os
from pathlib import Path

from healthlib.config import Table, fingerprint
from healthlib.config.values import expand


def path_of(table: Table) -> str | None:
    """Of its file or its database's file: relative to the project if it lies there, so that the project can move."""
    written = table.file or (table.connection and table.connection.duckdb)
    if not written:
        return None
    written = written if table.file else expand(written, f"sources.{table.source}")
    path = Path(os.path.normpath(table.folder / os.path.expanduser(written)))  # noqa: PTH111 (it never raises)
    return (path.relative_to(table.folder) if path.is_relative_to(table.folder) else path).as_posix()


def database_of(table: Table) -> str:
    """A fingerprint of the file, the server's database or the project."""
    settings, setting = table.connection, f"sources.{table.source}"
    if settings and settings.postgres:
        return fingerprint(*_postgres_server(expand(settings.postgres, setting)))
    return fingerprint(path_of(table) or expand(settings.bigquery or "" if settings else "", setting), table.sheet)


def _postgres_server(dsn: str) -> list[object]:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    try:
        given = conninfo_to_dict(dsn)
    except (psycopg.Error, UnicodeError):
        return []  # connecting says what is wrong with it
    variables = {"service": "PGSERVICE", "host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE"}
    return [given.get(name) or os.environ.get(variable) for name, variable in variables.items()]


def location_of(table: Table) -> str:
    return fingerprint(database_of(table), None if table.file else table.address)
