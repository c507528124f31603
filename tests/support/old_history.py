"""Histories of formats 1 and 2, as those releases stored them."""

import io
import json
import shutil
import tarfile
from pathlib import Path

import duckdb
from google.cloud import bigquery

FIXTURES = Path(__file__).parents[1] / "fixtures"
_FIELDS = {"kind": "STRING", "table_name": "STRING", "key": "STRING", "day": "DATE", "body": "STRING"}
_FIELDS |= {"deleted": "BOOL", "written_at": "INT64", "write_id": "STRING"}


def unpack(version, folder):
    """A fixture's config and history. Returns the history's path."""
    fixture = FIXTURES / f"format-{version}"
    shutil.copy(fixture / "config.toml", folder / "healthlib.toml")
    safely = {"filter": "data"} if hasattr(tarfile, "data_filter") else {}
    shutil.unpack_archive(next(fixture.glob("history.tar.*")), folder / "data", **safely)
    return folder / "data/history.duckdb"


def rows_in(path):
    with duckdb.connect(path, read_only=True) as connection:
        return connection.execute("SELECT kind, table_name, key, day, body FROM healthlib_entries").fetchall()


def write_to_file(path, version, rows):
    with duckdb.connect(path, config={"storage_compatibility_version": "v1.0.0"}) as connection:
        connection.execute(f"CREATE TABLE healthlib_format AS SELECT {version} AS version")
        connection.execute("CREATE TABLE healthlib_entries (kind TEXT, table_name TEXT, key TEXT, day DATE, body TEXT)")
        connection.executemany("INSERT INTO healthlib_entries VALUES (?, ?, ?, ?, ?)", rows)


def write_to_bigquery(client, dataset, version, rows):
    client.create_dataset(dataset, exists_ok=True)
    schema = [bigquery.SchemaField(*field) for field in _FIELDS.items()]
    table = client.create_table(bigquery.Table(f"{dataset}.healthlib_entries_v{version}_000001", schema))
    lines = (json.dumps(dict(zip(_FIELDS, (*row, False, 1, "a"), strict=True)), default=str) for row in rows)
    config = bigquery.LoadJobConfig(schema=schema, source_format="NEWLINE_DELIMITED_JSON")
    client.load_table_from_file(io.BytesIO("\n".join(lines).encode()), table, job_config=config).result()
