"""Whether a statement would give what it gave before, going by the free metadata of the tables that it reads."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from google.cloud import bigquery

from healthlib.config import fingerprint
from healthlib.model.days import local_day
from healthlib.sources.reads import reads

MAX_VIEWS = 16  # one inside another, which is BigQuery's own limit


class Address(NamedTuple):
    project: str
    dataset: str
    name: str  # ends in * for a family of shards

    def __str__(self) -> str:
        return ".".join(self)


def version_of(
    sql: str,
    home: Address,
    now: datetime,
    zone: ZoneInfo,
    look_up: Callable[[Address], bigquery.Table | str | None],
    depth: int = 0,
) -> str | None:
    """`look_up` gives a table, or its version if that is known better. `home` completes the names."""
    if depth > MAX_VIEWS or not (read := reads(sql, "bigquery")):
        return None
    # A project may set a default zone of its own.
    parts: list[object] = [
        (local_day(now, each or ZoneInfo("UTC")), local_day(now, each or zone)) for each in read.zones
    ]
    for project, dataset, name in sorted({(a, b, c) for (a, _), (b, _), (c, _) in read.tables}):
        address = Address(project or home.project, dataset or home.dataset, name)
        if isinstance(found := look_up(address), bigquery.Table):
            query = found.view_query or found.mview_query
            inner = version_of(query, address, now, zone, look_up, depth + 1) if query else stamp_of(found)
            found = inner and f"{inner} {found.modified}"
        if not found:
            return None
        parts.append(found)
    return fingerprint(*parts)


def stamp_of(table: bigquery.Table) -> str | None:
    """The size of a table whose rows cannot change without its metadata. An emulator's has no bytes, and can."""
    if table.table_type not in ("TABLE", "SNAPSHOT") or table.streaming_buffer or table.num_bytes == 0:
        return None
    return f"{table.table_id}/{table.num_rows}/{table.num_bytes}"
