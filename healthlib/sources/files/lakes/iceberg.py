"""An Iceberg table's current snapshot. pyiceberg plans the files, and applies deletes and changes of schema."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from healthlib.config import fingerprint
from healthlib.errors import HealthlibError, SourceError
from healthlib.extras import need
from healthlib.sources.files.lakes import moment_of
from healthlib.sources.files.listing import Listing
from healthlib.sources.files.store import File, Store

_CLOCK_SKEW = timedelta(hours=1)  # between a writer and the place where its files lie
_CHANGES = ("added-records", "deleted-records", "added-position-deletes", "added-equality-deletes")


class _Files:
    """pyiceberg's FileIO, over a store. The metadata holds whole paths, which a table that was moved has outgrown."""

    def __init__(self, store: Store, root: str) -> None:
        self.store, self.root, self.written_root = store, root, root
        self.properties: dict[str, str] = {}
        self.fetched: dict[str, Path] = {}

    def path(self, location: str) -> str:
        if location.startswith(f"{self.written_root}/"):
            return self.root + location.removeprefix(self.written_root)
        return re.sub(r"^s3[an]:", "s3:", re.sub(r"^file:(//)?", "", location))

    def new_input(self, location: str) -> "_Input":
        return _Input(self, location)

    def metadata(self, location: str) -> Any:
        from pyiceberg.serializers import FromInputFile

        file: Any = self.new_input(location)
        return FromInputFile.table_metadata(file)


class _Input:
    def __init__(self, files: _Files, location: str) -> None:
        self.files, self.location = files, location

    def open(self, seekable: bool = True) -> IO[bytes]:
        copy = self.files.fetched.get(self.location)
        return copy.open("rb") if copy else self.files.store.open(self.files.path(self.location))


def snapshot(store: Store, root: str, given: str | None = None) -> Listing:
    need("pyiceberg", "iceberg")
    from pyiceberg.expressions import AlwaysTrue
    from pyiceberg.io.pyarrow import ArrowScan, schema_to_pyarrow
    from pyiceberg.table import DataScan

    io: Any = _Files(store, root)
    with _metadata_of(root):
        latest, metadata = _live(io)
        if given and given != latest:
            metadata = io.metadata(given)
        io.written_root = metadata.location.rstrip("/")
        tasks = list(DataScan(metadata, io).plan_files())
        schema, arrow = metadata.schema(), schema_to_pyarrow(metadata.schema())
        modified = _last_load(io, metadata)
    if others := {task.file.file_format.name for task in tasks} - {"PARQUET"}:
        raise _unreadable(root, f"it has files in {min(others)} format, and only Parquet is read")
    shape = fingerprint(str(arrow), [field.field_id for field in schema.fields])

    def resolve(task: Any, source: Path, copy: Path) -> Path:
        if not task.delete_files and _is_current(pq.read_schema(source), arrow):
            return source
        io.fetched[task.file.file_path] = source
        with _metadata_of(root), pq.ParquetWriter(copy, arrow) as writer:
            for batch in ArrowScan(metadata, io, schema, AlwaysTrue()).to_record_batches([task]):
                writer.write_batch(batch.cast(arrow))
        return copy

    def listed(task: Any) -> File:
        deletes = sorted(f"{each.file_path}/{each.record_count}" for each in task.delete_files)
        stamp = f"{task.file.file_size_in_bytes}/{shape}/{fingerprint(deletes)}"
        return File(io.path(task.file.file_path), stamp, resolve=partial(resolve, task))

    current = metadata.current_snapshot()
    title = f"snapshot {current.snapshot_id} of an Iceberg table" if current else "an empty Iceberg table"
    note = f"It has newer metadata than this file. To follow its changes, set file to {root}."
    notes = (note,) if given and latest and latest != given else ()
    files = list(map(listed, reversed(tasks)))
    return Listing(root, files, modified, lake=title, empty=pa.Table.from_batches([], arrow), notes=notes)


def _live(io: _Files) -> tuple[str, Any]:
    """The path and the content of the newest metadata. Only a catalog could tell more.

    A table that was dropped leaves its files, whose versions may be higher than those of the one that took its folder.
    So of each table's highest version, the one that was written last counts.
    """
    listed = io.store.matches(f"{io.root}/metadata", "*.metadata.json*")
    unread = sorted((file for file in listed if file.path.endswith((".json", ".gz"))), key=_version)
    heads: dict[object, tuple[str, Any]] = {}
    while unread:
        metadata = io.metadata((file := unread.pop()).path)
        # Format 1 may have no UUID, and pyiceberg then makes one up.
        table = metadata.table_uuid if "table_uuid" in metadata.model_fields_set else None
        heads.setdefault(table, (file.path, metadata))
        # There may be thousands. Those that it lists are older, and so are those that were there long before it.
        earlier = {_name(entry.metadata_file) for entry in metadata.metadata_log}
        unread = [other for other in unread if _name(other.path) not in earlier]
        written = moment_of(metadata.last_updated_ms)
        if file.modified and abs(file.modified - written) < _CLOCK_SKEW:  # else copying has changed the times
            unread = [other for other in unread if (other.modified or written) > written - _CLOCK_SKEW]
    return max(heads.values(), key=lambda head: head[1].last_updated_ms, default=("", None))


def _version(file: File) -> tuple[int, datetime | None]:
    """Of v3.metadata.json or 00003-UUID.metadata.json."""
    number = re.match(r"v?(\d+)[-.]", _name(file.path))
    return int(number[1]) if number else -1, file.modified


def _last_load(io: _Files, metadata: Any) -> datetime:
    """When rows last changed. If that is no longer recorded, the earliest time that is."""
    from pyiceberg.table.snapshots import ancestors_of

    def versions() -> Iterator[Any]:
        """Upkeep expires snapshots too. Older metadata files, while they are kept, still have them."""
        yield metadata
        with suppress(FileNotFoundError):
            yield from (io.metadata(entry.metadata_file) for entry in reversed(metadata.metadata_log))

    earliest = metadata.last_updated_ms
    for version in versions():
        earliest = min(earliest, version.last_updated_ms)
        for commit in ancestors_of(version.current_snapshot(), version):
            if _changes_rows(commit.summary):
                return moment_of(commit.timestamp_ms)
            earliest = min(earliest, commit.timestamp_ms)
    return moment_of(earliest)


def _changes_rows(summary: Any) -> bool:
    """Compaction replaces files, and a stream commits even when it has no rows. A writer need not count them."""
    if summary is None:
        return True
    counts = summary.additional_properties
    has_changes = "total-records" not in counts or any(int(counts.get(name, 0)) for name in _CHANGES)
    return has_changes and summary.operation.value != "replace"


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _is_current(held: Any, wanted: Any) -> bool:
    """Whether a file has the table's columns. One that was dropped and added again has the old name and a new id."""

    def fields(schema: Any) -> list[tuple[str, str, bytes | None]]:
        return [
            (each.name, str(each.type).replace("large_", ""), (each.metadata or {}).get(b"PARQUET:field_id"))
            for each in schema
        ]

    return fields(held) == fields(wanted) and not any(each.type.num_fields for each in wanted)


@contextmanager
def _metadata_of(root: str) -> Iterator[None]:
    try:
        yield
    except HealthlibError:
        raise
    except FileNotFoundError:
        raise _unreadable(root, "a file that its metadata names is missing") from None
    except Exception as error:
        is_plain = isinstance(error, NotImplementedError) or "support" in str(error).partition("\n")[0]
        said = re.sub(r":? https?://\S+", "", str(error).partition("\n")[0])
        raise _unreadable(
            root, said if is_plain else f"a file is damaged or being written ({type(error).__name__})"
        ) from None


def _unreadable(root: str, cause: str) -> SourceError:
    return SourceError(
        f"pyiceberg cannot read {root}: {cause}. Check the table, upgrade pyiceberg, or watch it through Spark."
    )
