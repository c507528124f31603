"""Delta and Iceberg tables, written by their own libraries."""

import json
import os
import shutil
import struct
import sys
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, Field, write_deltalake

from healthlib.errors import SourceError
from healthlib.model.profiles import DayProfile
from tests.support.files import ids, read, source_of
from tests.support.lakes import iceberg_catalog, rows
from tests.support.project import day


def commit(table, *actions):
    log = table / "_delta_log"
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text("\n".join(map(json.dumps, actions)))


def needing(*features):
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    return {"protocol": protocol}


@pytest.mark.parametrize("file", ["t", "t/*.parquet", "t/**/*.parquet", "t/*/*", "t/day=2026-03-02"])
def test_delta_is_read_through_its_log_however_it_is_named(tmp_path, file):
    write_deltalake(tmp_path / "t", rows(1, 2, 3), partition_by=["day"])
    write_deltalake(tmp_path / "t", rows(4, 5, 6), mode="overwrite")
    DeltaTable(tmp_path / "t").delete("id = 5")
    found = read(tmp_path, file=file, time_column="day").values
    assert found == {"id": [4, 6], "day": [str(day(0))] * 2}


@pytest.mark.parametrize("name", ["t", "2026", "env=prod"])
def test_a_glob_over_several_tables_is_refused(tmp_path, bucket, name):
    write_deltalake(tmp_path / f"lake/{name}", rows(1), partition_by=["day"])
    bucket.upload(tmp_path / "lake", "lake")
    for file in ("lake", "lake/**/*.parquet", f"{bucket.url}/lake", f"{bucket.url}/lake/*/*/*.parquet"):
        with pytest.raises(SourceError, match=f"lake/{name} is a table in Delta format"):
            read(tmp_path, file=file)


def test_delta_deletion_vectors(tmp_path):
    """The vector is written as the protocol says: a portable Roaring bitmap of the rows 1 and 70,000."""
    write_deltalake(table := tmp_path / "t", rows(*range(70_005)))
    [added] = (
        x["add"] for x in map(json.loads, next(table.glob("_delta_log/*.json")).read_text().splitlines()) if "add" in x
    )
    bitmap = struct.pack("<IQI II HHHH II HH", 1681511377, 1, 0, 12346, 2, 0, 0, 1, 0, 24, 26, 1, 70_000 - 65_536)
    (file := table / "vector.bin").write_bytes(
        b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {
        "storageType": "p",
        "pathOrInlineDv": file.as_uri(),
        "offset": 1,
        "sizeInBytes": len(bitmap),
        "cardinality": 2,
    }
    removed = {"path": added["path"], "dataChange": True}
    commit(table, needing("deletionVectors"), {"remove": removed}, {"add": added | {"deletionVector": vector}})
    assert set(range(70_005)) - set(ids(tmp_path)) == {1, 70_000}


def test_delta_column_mapping_and_a_later_column(tmp_path):
    first = pa.table(
        {"a b": [1, 2], "user": [{"city": "Rome"}, None], "tags": [[{"n": 1}], []], "part": ["x/y z", None]}
    )
    write_deltalake(tmp_path / "t", first, partition_by=["part"], configuration={"delta.columnMapping.mode": "name"})
    found = read(tmp_path, file="t").values
    assert sorted(zip(found["a b"], found["user.city"], found["tags"], found["part"], strict=True)) == [
        (1, "Rome", [{"n": 1}], "x/y z"),
        (2, None, [], None),
    ]
    write_deltalake(tmp_path / "u", rows(1))
    write_deltalake(tmp_path / "u", rows(2).append_column("note", [["new"]]), mode="append", schema_mode="merge")
    found = read(tmp_path, file="u").values
    assert dict(zip(found["id"], found["note"], strict=True)) == {1: None, 2: "new"}


def test_delta_that_cannot_be_read_names_the_cause(tmp_path):
    write_deltalake(table := tmp_path / "t", rows(1))
    next(table.glob("*.parquet")).unlink()
    with pytest.raises(SourceError, match="is in version 0 of a Delta table, but is missing"):
        ids(tmp_path)
    commit(table, needing("timeTravelToTheFuture"))
    with pytest.raises(SourceError, match=r"deltalake cannot read .*timeTravelToTheFuture"):
        ids(tmp_path)


def loaded_at(folder):
    """In milliseconds."""
    with source_of(folder, "t") as source:
        return round(source.last_modified().timestamp() * 1000)


def add_a_file_of_no_rows(table):
    pq.write_table(rows(1).slice(0, 0), file := table / "none.parquet")
    added = {"path": file.name, "size": file.stat().st_size, "partitionValues": {}, "modificationTime": 2 * 10**12}
    about = {"timestamp": 2 * 10**12, "operation": "WRITE"}
    commit(table, {"commitInfo": about}, {"add": added | {"dataChange": True, "stats": '{"numRecords": 0}'}})


def commit_nothing_often(table):
    for number in range(60):
        commit(table, {"commitInfo": {"timestamp": 2 * 10**12 + number, "operation": "STREAMING UPDATE"}})


DELTA_UPKEEP = {
    "comment": lambda table: DeltaTable(table).alter.set_column_metadata("id", {"comment": "The order"}),
    "description": lambda table: DeltaTable(table).alter.set_table_description("Orders"),
    "property": lambda table: DeltaTable(table).alter.set_table_properties({"delta.appendOnly": "true"}),
    "column": lambda table: DeltaTable(table).alter.add_columns(Field("note", "string")),
    "compaction": lambda table: DeltaTable(table).optimize.compact(),
    "vacuum": lambda table: [
        DeltaTable(table).optimize.z_order(["id"]),
        DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False),
    ],
    "no rows": add_a_file_of_no_rows,
    "idle stream": commit_nothing_often,
}


@pytest.mark.parametrize("upkeep", DELTA_UPKEEP)
def test_only_a_commit_of_rows_is_a_load_of_a_delta_table(tmp_path, upkeep):
    for number in (1, 2):
        write_deltalake(table := tmp_path / "t", rows(number), mode="append")
    [written] = DeltaTable(table).history(1)
    DELTA_UPKEEP[upkeep](table)
    for file in table.rglob("*"):
        os.utime(file, (0, 0))
    assert (DeltaTable(table).version() > 1, loaded_at(tmp_path)) == (True, written["timestamp"])


def test_a_delta_load_is_found_after_a_delete_and_after_its_commit_is_cleaned_up(tmp_path):
    for number in (1, 2):
        write_deltalake(table := tmp_path / "t", rows(number), mode="append")
    DeltaTable(table).delete("id = 2")
    assert loaded_at(tmp_path) == next(DeltaTable(table).history(1))["timestamp"]
    DELTA_UPKEEP["comment"](table)
    DeltaTable(table).create_checkpoint()
    for file in sorted(table.glob("_delta_log/*.json"))[:-1]:
        file.unlink()
    assert [loaded_at(tmp_path)] == pa.table(DeltaTable(table).get_add_actions())["modification_time"].to_pylist()


def test_iceberg_is_its_current_snapshot_wherever_it_lies(tmp_path, iceberg):
    first = iceberg.metadata_location
    iceberg.delete("id = 2")
    iceberg.append(rows(4))
    for file in ("t", "t/data/*.parquet", "t/**/*.parquet", iceberg.metadata_location):
        assert ids(tmp_path, file) == [1, 3, 4]
    assert ids(tmp_path, first) == [1, 2, 3] and "newer metadata" in read(tmp_path, file=first).notes
    with source_of(tmp_path, "t") as source:
        assert source.last_modified().timestamp() == pytest.approx(
            iceberg.current_snapshot().timestamp_ms / 1000, abs=1e-3
        )
    shutil.move(tmp_path / "t", tmp_path / "moved")
    assert ids(tmp_path, "moved") == [1, 3, 4]


@pytest.mark.parametrize("times", ["kept", "reversed", "lost"])
@pytest.mark.parametrize("loads", [0, 1, 5])
def test_an_iceberg_table_that_took_the_folder_of_a_dropped_one_is_read(tmp_path, iceberg, loads, times):
    iceberg.append(rows(4))
    iceberg.append(rows(5))
    dropped = iceberg.metadata_location
    iceberg.catalog.drop_table("shop.t")
    live = iceberg.catalog.create_table("shop.t", rows(1).schema, location=str(tmp_path / "t"))
    for number in range(loads):
        live.append(rows(100 + number))
    files = sorted(tmp_path.glob("t/metadata/*.json"), key=lambda file: file.stat().st_mtime_ns)
    for place, file in enumerate(files if times != "kept" else ()):
        os.utime(file, (0, 2 * 10**9 - 10**4 * place if times == "reversed" else 0))
    assert ids(tmp_path) == [100 + number for number in range(loads)]
    assert "newer metadata" in read(tmp_path, file=dropped).notes


def test_a_uuid_inside_an_iceberg_struct_is_measured(tmp_path, project):
    from pyiceberg import types
    from pyiceberg.schema import Schema

    inner = types.StructType(types.NestedField(3, "id", types.UUIDType()))
    schema = Schema(types.NestedField(1, "n", types.LongType()), types.NestedField(2, "user", inner))
    ids = pa.array([uuid.UUID(int=number).bytes for number in (1, 2, 2)] + [None], pa.uuid())
    with iceberg_catalog(tmp_path) as catalog:
        table = catalog.create_table("shop.people", schema, location=str(tmp_path / "people"))
        table.append(pa.table({"n": [1, 2, 3, 4], "user": pa.StructArray.from_arrays([ids], ["id"])}))
    project.configure(f"[tables.people]\nfile = '{tmp_path / 'people'}'")
    outcome = project.run("profile")
    assert outcome.code == 0, outcome.text
    [profile] = project.monitor().history.get(DayProfile, "people")
    [found] = (column.metrics for column in profile.columns if column.name == "user.id")
    assert (found["null_count"], found["cardinality"]) == (1, 2)


def test_the_metadata_of_an_iceberg_tables_past_is_not_read(tmp_path, iceberg):
    iceberg.append(rows(4))
    for file in sorted(tmp_path.glob("t/metadata/*.json"))[:-1]:
        file.write_text("not read")
    assert ids(tmp_path) == [1, 2, 3, 4]


def compact(table):
    """pyiceberg cannot, so an append is relabelled."""
    table.append(rows(4))
    file = Path(table.metadata_location)
    metadata = json.loads(file.read_text())
    metadata["snapshots"][-1]["summary"]["operation"] = "replace"
    file.write_text(json.dumps(metadata))
    table.refresh()


def expire_the_load(table):
    load = table.current_snapshot().snapshot_id
    compact(table)
    table.maintenance.expire_snapshots().by_id(load).commit()


ICEBERG_UPKEEP = {
    "comment": lambda table: table.update_schema().update_column("id", doc="The order").commit(),
    "property": lambda table: table.transaction().set_properties(owner="me").commit_transaction(),
    "no rows": lambda table: table.append(rows(1).slice(0, 0)),
    "compaction": compact,
    "expiry": expire_the_load,
}


@pytest.mark.parametrize("upkeep", ICEBERG_UPKEEP)
def test_only_a_commit_of_rows_is_a_load_of_an_iceberg_table(tmp_path, iceberg, upkeep):
    written = iceberg.current_snapshot().timestamp_ms
    ICEBERG_UPKEEP[upkeep](iceberg)
    assert iceberg.metadata.last_updated_ms > loaded_at(tmp_path) == written
    iceberg.delete("id = 2")
    assert loaded_at(tmp_path) == iceberg.current_snapshot().timestamp_ms


def test_iceberg_columns_are_known_by_their_ids(tmp_path, iceberg):
    with iceberg.update_schema() as update:
        update.rename_column("id", "old_id")
    with iceberg.update_schema() as update:
        update.add_column("id", iceberg.schema().find_type("old_id"))
    found = read(tmp_path, file="t").values
    assert (found["old_id"], found["id"]) == ([1, 2, 3], [None] * 3)


def delete_by_file(table, content, deletes):
    """pyiceberg writes no delete files, so this commits one through its manifest writer."""
    from pyiceberg import manifest
    from pyiceberg.typedef import Record

    pq.write_table(deletes, path := f"{table.location()}/data/deletes.parquet")
    file = manifest.DataFile.from_args(
        content=content,
        file_path=path,
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=len(deletes),
        file_size_in_bytes=1,
    )
    file.spec_id = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manifest.ManifestWriterV2, "content", lambda _: manifest.ManifestContent.DELETES)
        with table.transaction() as change, change.update_snapshot().fast_append() as append:
            append.append_data_file(file)


def test_iceberg_delete_files(tmp_path, iceberg):
    from pyiceberg.manifest import DataFileContent

    [task] = iceberg.scan().plan_files()
    delete_by_file(
        iceberg, DataFileContent.POSITION_DELETES, pa.table({"file_path": [task.file.file_path], "pos": [1]})
    )
    assert ids(tmp_path) == [1, 3]
    delete_by_file(iceberg, DataFileContent.EQUALITY_DELETES, pa.table({"id": [1]}))
    with pytest.raises(SourceError, match=r"pyiceberg cannot read .* equality deletes\."):
        ids(tmp_path)


@pytest.mark.parametrize(
    ("module", "file", "extra"),
    [
        ("deltalake", "d", "delta"),
        ("pyiceberg", "t", "iceberg"),
        ("s3fs", "s3://a/b", "s3"),
        ("gcsfs", "gs://a/b", "gcs"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, iceberg, monkeypatch, module, file, extra):
    write_deltalake(tmp_path / "d", rows(1))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SourceError, match=rf"pip install 'healthlib\[{extra}\]'"):
        read(tmp_path, file=file)
