"""Living with a table that is rebuilt each night, or that keeps a copy of each day."""

import pandas as pd
import pytest

from healthlib.tasks.profile import measuring
from tests.support.engines import on_engines
from tests.support.project import day, morning_after
from tests.support.shapes import snapshots, things

FAULTS = {
    "emptied": (lambda rows: rows[:0], "row_count"),
    "halved": (lambda rows: rows[::2], "row_count"),
    "one key repeated": (lambda rows: pd.concat([rows, rows[:1]]), "duplicate_keys"),
    "column nulled": (lambda rows: rows.assign(region=rows.region.mask(rows.index >= 0)), "null_rate"),
}


def add(project, frame):
    project.save(frame, "stores")
    outcome = project.run("add", project.folder / "stores.parquet", "--now", morning_after(0))
    assert outcome.code == 0
    return outcome.out


def night(project, number, frame):
    project.save(frame, "stores")
    return {each["metric"] for each in project.alert(number, "--json").json["findings"]}


@pytest.mark.parametrize("size", [36, 3000])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_dimension_is_guarded_from_its_second_night(project, size, fault):
    rows, (harm, metric) = things(day(1), size, size / 900, "store_id"), FAULTS[fault]
    said = add(project, rows)
    assert all(words in said for words in (f"dimension of {size:,} rows", "--time-column created_at", "Key: store_id"))
    assert metric in night(project, 1, harm(rows))
    assert night(project, 2, rows) == set()


@pytest.mark.parametrize(("size", "a_day"), [(36, 0.15), (3000, 12)])
def test_a_growing_dimension_is_quiet(project, size, a_day):
    def rebuilt(number):
        return things(day(1), size, a_day, grown=number).assign(loaded_at=pd.Timestamp(day(number + 1)))

    add(project, rebuilt(0))
    for number in range(1, 31):
        project.save(rebuilt(number), "stores")
        measuring.profile(project.monitor(morning_after(number)))
    assert project.run("backtest", "--json", "--now", morning_after(30)).json["findings"] == []
    assert project.alert(30, "--json").json["tables"][0]["status"] == "ok"


def test_a_snapshot_is_quiet_until_a_copy_repeats_a_key(project):
    copies = snapshots(day(4), 33, "as_of", key="customer_id")
    assert "It is a snapshot" in add(project, copies[copies.as_of <= day(0)])
    assert [night(project, number, copies[copies.as_of <= day(number)]) for number in (1, 2)] == [set(), set()]
    assert "duplicate_keys" in night(project, 3, pd.concat([copies, copies[-1:]]))


@on_engines(is_database=True)
def test_every_engine_tells_dimensions_and_snapshots(engine):
    columns = {"id": "int", "created_at": "datetime", "name": "text"}
    copies = snapshots(day(1), 3, "ds", size=20)
    engine.create(columns, list(copies[:20][list(columns)].itertuples(index=False)), "customers")
    engine.create(columns | {"ds": "date"}, list(copies[[*columns, "ds"]].itertuples(index=False)), "accounts")
    added = engine.add("*", "--json", "--now", morning_after(0)).json["tables"]
    assert {each["table"]: (each["time_column"], each["key"]) for each in added} == {
        "accounts": ("ds", ["id"]),
        "customers": (None, ["id"]),
    }
