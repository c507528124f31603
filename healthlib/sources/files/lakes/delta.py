"""A Delta table's current snapshot. deltalake reads the log, the partitions and the deletion vectors."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from healthlib.config import fingerprint
from healthlib.errors import SourceError
from healthlib.extras import need
from healthlib.sources.files.lakes import moment_of
from healthlib.sources.files.listing import Listing
from healthlib.sources.files.store import File, Store

# Any other feature that a reader must know could change what the files mean.
_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"}
_FEATURES |= {"typeWidening-preview", "variantType", "variantType-preview"}


def snapshot(store: Store, root: str) -> Listing:
    library = need("deltalake", "delta")
    with _log_of(root):
        # Plain HTTP is used only where the user's own endpoint asks for it.
        table = library.DeltaTable(root, storage_options={"allow_http": "true"} if "://" in root else None)
        if unknown := set(table.protocol().reader_features or ()) - _FEATURES:
            raise _unreadable(root, f"it uses the feature {', '.join(sorted(unknown))}")
        schema, parted = pa.schema(table.schema().to_arrow()), table.metadata().partition_columns
        actions = pa.table(table.get_add_actions(flatten=False))
        modified = _last_load(store, root, table.version(), actions["modification_time"].to_pylist())
    stored = pa.schema(field for field in schema if field.name not in parted)
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    physical = pa.schema(map(_physical, stored)) if is_mapped else stored
    shape = fingerprint(str(schema), str(physical))

    @cache
    def kept_rows(depth: int) -> dict[tuple[str, ...], Any]:
        """By the last parts of each file's path, as its root may be spelt otherwise."""
        with _log_of(root):
            found = pa.table(table.deletion_vectors())
        names = (tuple(unquote(path).split("/")[-depth:]) for path in found["filepath"].to_pylist())
        return dict(zip(names, found["selection_vector"], strict=True))

    def resolve(name: tuple[str, ...], has_deletes: bool, source: Path, copy: Path) -> Path:
        if not has_deletes and not is_mapped and pq.read_schema(source).equals(stored):
            return source
        _rewrite(source, copy, physical, stored, kept_rows(len(name))[name].values if has_deletes else None)
        return copy

    files = []
    wanted = [
        x
        for x in ("path", "size_bytes", "modification_time", "partition", "deletion_vector")
        if x in actions.column_names
    ]
    for action in sorted(
        actions.select(wanted).to_pylist(), key=lambda each: (each["modification_time"], each["path"])
    ):
        path, deletes = unquote(action["path"]), (action.get("deletion_vector") or {})
        values = {key: None if x is None else str(x) for key, x in (action.get("partition") or {}).items()}
        name = tuple(path.rpartition("://")[2].strip("/").split("/"))
        path = path.removeprefix("file://") if "://" in path or path.startswith("/") else f"{root}/{path}"
        stamp = f"{action['size_bytes']}/{action['modification_time']}/{shape}/{deletes}"
        files.append(File(path, stamp, None, values, partial(resolve, name, bool(deletes.get("cardinality")))))
    with duckdb.connect() as engine:
        shown = engine.from_arrow(schema.empty_table())
        types = {name: str(kind) for name, kind in zip(shown.columns, shown.types, strict=True) if name in parted}
    title = f"version {table.version()} of a Delta table"
    return Listing(root, files, modified, types, lake=title, empty=schema.empty_table())


def _last_load(store: Store, root: str, version: int, files_written: list[int]) -> datetime:
    """When rows last changed. Its actions tell that of a commit, as each writer names its operations as it likes."""
    log = {
        int(number[1]): file
        for file in store.matches(f"{root}/_delta_log", "*.json")
        if (number := re.search(r"/(\d{20})\.json$", file.path)) and int(number[1]) <= version
    }
    committed = None
    for _, file in sorted(log.items(), reverse=True):
        with store.open(file.path) as stream:
            actions = [json.loads(line) for line in stream.read().splitlines() if line.strip()]
        about: dict[str, Any] = next((action["commitInfo"] for action in actions if action.get("commitInfo")), {})
        stated = about.get("inCommitTimestamp") or about.get("timestamp")
        committed = moment_of(stated) if stated else file.modified
        if committed and any(map(_changes_rows, actions)):
            return committed
    # The load's commit has been cleaned up. It came before the oldest that is left, and no later than its files.
    written = moment_of(max(files_written)) if files_written else None
    return min(filter(None, [committed, written]), default=moment_of(0))


def _changes_rows(action: dict[str, Any]) -> bool:
    """Compaction moves rows with `dataChange` off, and Spark writes a file even for a load of no rows."""
    file = action.get("add") or action.get("remove") or {}
    return bool(file.get("dataChange")) and json.loads(file.get("stats") or "{}").get("numRecords") != 0


def _physical(field: Any) -> Any:
    """A field under the names that column mapping gives it in the files."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_physical, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(_physical(kind.key_field), _physical(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_physical(kind.value_field))
    name = (field.metadata or {}).get(b"delta.columnMapping.physicalName", field.name.encode())
    return pa.field(name.decode(), kind, field.nullable)


def _rewrite(source: Path, copy: Path, physical: Any, logical: Any, kept: Any) -> None:
    """With the table's names and types, and without deleted rows. A column that came later is empty."""
    with pq.ParquetFile(source, coerce_int96_timestamp_unit="us") as file, pq.ParquetWriter(copy, logical) as writer:
        held, start = [name for name in physical.names if name in file.schema_arrow.names], 0
        if not held:
            raise SourceError(f"{source.name} has none of the columns that the Delta log names. Rewrite the table.")
        for batch in file.iter_batches(columns=held):
            rows = batch.num_rows
            columns = [
                batch[old.name].cast(old.type).view(new.type) if old.name in held else pa.nulls(rows, new.type)
                for old, new in zip(physical, logical, strict=True)
            ]
            batch = pa.record_batch(columns, schema=logical)
            if kept is not None:  # it may end at the last deleted row
                mask = kept[start : start + rows]
                batch = batch.filter(pa.concat_arrays([mask, pa.repeat(True, rows - len(mask))]))
            writer.write_batch(batch)
            start += rows


@contextmanager
def _log_of(root: str) -> Iterator[None]:
    try:
        yield
    except (SourceError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # it raises OSError and plain exceptions too, and a panic is not even that
        raise _unreadable(root, " ".join(re.sub(r"\x1b\[[\d;]*m", "", str(error)).split())[:300].rstrip(".")) from None


def _unreadable(root: str, cause: str) -> SourceError:
    return SourceError(
        f"deltalake cannot read {root}: {cause}. Check the table, upgrade deltalake, or watch it through Spark."
    )
