"""Private values leave a history: when it is upgraded, and when a column turns out to be private."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import duckdb
import numpy as np
import pytest

from healthlib.errors import HistoryError
from healthlib.history import duckdb as duckdb_store
from healthlib.history.bigquery import store as bigquery_store
from healthlib.history.store import Entry
from tests.history import test_histories
from tests.history.test_histories import held
from tests.support.project import day, orders

place = test_histories.place

SECRETS = ("78051120", "78,051,120", "opensesame", "hunter2", "ann@example.com")


def column(name, kind, low, high, **more):
    metrics = {"null_count": 0, "cardinality": 2, "sum": float(high)} if kind == "integer" else {"cardinality": 2}
    return {"name": name, "type": kind, "kind": kind, "metrics": metrics, "min": low, "max": high, **more}


COLUMNS = [
    column("ssn", "integer", "0", "78051120"),
    column("pwd", "text", "a", "opensesame", values={"a": 5, "opensesame": 5}),
    column("seen.ann@example.com", "integer", "1", "2"),
    column("salary", "integer", "1", "51234"),
    column("amount", "integer", "1", "987"),
]
PROFILE = {"table": "orders", "day": str(day(0)), "row_count": 10, "columns": COLUMNS}
SAID = "In ssn, the maximum was 78,051,120, against a usual 5."
FINDING = {"column": "ssn", "metric": "max", "message": SAID, "value": 78051120.0, "severity": 3.0}
PREVIEW = f"• {SAID}\n• amount was 9% empty.\nWhy: 80% of the new nulls have pwd = opensesame (that is 5% of all rows)."
OLD = [
    Entry(kind, table, key, day(0) if kind in ("profile", "label") else None, json.dumps(body))
    for kind, table, key, body in [
        ("profile", "orders", "a/0", PROFILE | {"first_look": PROFILE | {"before": PROFILE}}),
        ("profile", "gone", "b/0", PROFILE | {"columns": COLUMNS[:2]}),
        ("standing", "orders", "", {"incident": {"findings": [FINDING], "told": {"column seen.ann@example.com": {}}}}),
        ("table", "orders", "", {"error": "There is no DuckDB database at /p/postgresql:/u:hunter2@h/db."}),
        ("message", "", "1", {"incidents": {"orders": "k"}, "preview": PREVIEW, "payload": {"text": SAID}}),
        ("label", "orders", "0", {"author": "editor@example.com", "note": "as it was"}),
    ]
]


@pytest.fixture
def old(project, place, monkeypatch):
    """A history of format 1."""
    with monkeypatch.context() as patch:
        patch.setattr(bigquery_store, "FORMAT_VERSION", 1)
        patch.setattr(duckdb_store, "_SCHEMA", duckdb_store._SCHEMA.replace("2 AS version", "1 AS version"))
        place.open().write(OLD)
    assert place.open().version() == 1
    project.configure(f'{place.settings}\n[tables.orders]\nfile = "orders.parquet"\nkeep_values = ["salary"]')
    return place


def raw(place):
    """All that the database holds, replaced rows too."""
    if not place.emulator:
        return place.path.read_bytes().decode("latin-1") + str(held(place.open()))
    client = place.emulator.client
    names = [each.table_id for each in client.list_tables(place.dataset) if "entries" in each.table_id]
    return str([list(client.query_and_wait(f"SELECT body FROM `{place.dataset}.{name}`")) for name in names])


def leaks(text):
    return [each for each in SECRETS if each in str(text)]


def test_the_upgrade_removes_private_values_and_nothing_else(project, old):
    assert leaks(raw(old)) == list(SECRETS)
    assert leaks(held(project.monitor().history.store)) == []
    assert (old.open().version(), leaks(raw(old))) == (2, [])
    bodies = {(each.kind, each.table): json.loads(each.body) for each in held(old.open())}
    assert {(each.kind, each.table) for each in OLD} <= set(bodies) and OLD[-1] in held(old.open())
    ssn, _, *others = bodies["profile", "orders"]["first_look"]["before"]["columns"]
    assert others == COLUMNS[3:] and ssn["metrics"]["cardinality"] == 2
    assert "• amount was 9% empty." in bodies["message", ""]["preview"].splitlines()
    assert bodies["standing", "orders"]["incident"]["findings"][0]["severity"] == 3.0


@pytest.mark.parametrize(("file", "kept"), [("other.toml", True), ("team/healthlib.toml", True), ("apart.toml", False)])
@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_the_upgrade_keeps_the_values_that_another_config_asks_for(project, old, file, kept):
    (path := project.folder / file).parent.mkdir(exist_ok=True)
    history = old.path if kept else "unshared.duckdb"
    path.write_text(f"[history]\npath = '{history}'\n[tables.gone]\nfile = 'a.csv'\nkeep_values = ['ssn']")
    held(project.monitor().history.store)
    profiles = {each.table: each.body for each in held(old.open()) if each.kind == "profile"}
    assert (leaks(profiles["gone"]), leaks(profiles["orders"])) == (["78051120"] * kept, [])


def fail(*_):
    raise HistoryError("It cannot be written.")


@pytest.mark.parametrize("step", ["write", "compact"])
def test_an_upgrade_that_cannot_finish_shows_nothing_and_is_finished_later(project, old, monkeypatch, step):
    with monkeypatch.context() as patch:
        patch.setattr(type(old.open()), step, fail)
        store = project.monitor().history.store
        assert len(found := store.read(["profile", "standing"], ["orders"], None)) == 2 and leaks(found) == []
        with pytest.raises(HistoryError):
            store.write([replace(OLD[-1], key="1")])
    assert old.open().version() == 1
    held(project.monitor().history.store)
    assert (old.open().version(), leaks(raw(old))) == (2, [])


def test_runs_that_meet_during_the_upgrade_lose_nothing(project, old):
    labels = [replace(OLD[-1], key=f"new {number}") for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda label: project.monitor().history.store.write([label]), labels))
    assert set(labels) <= held(old.open()) and leaks(raw(old)) == []


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_the_upgrade_keeps_a_files_own_views_and_its_permissions(project, old):
    with duckdb.connect(old.path) as connection:
        connection.execute("CREATE TABLE mine AS SELECT 7 AS n; CREATE VIEW also AS FROM mine, healthlib_format")
    old.path.chmod(0o600)
    held(project.monitor().history.store)
    with duckdb.connect(old.path) as connection:
        assert connection.sql("FROM also").fetchall() == [(7, 2)]
        assert (
            connection.sql("SELECT tags FROM duckdb_databases() WHERE NOT internal")
            .fetchall()[0][0]["storage_version"]
            .startswith("v1.0.0")
        )
    assert old.path.stat().st_mode & 0o777 == 0o600


def test_a_column_that_is_made_private_leaves_the_stored_days(project, place, webhook):
    frame = orders([100] * 20)
    frame["note"] = np.where(frame["day"] == day(19), "opensesame", frame["channel"])
    project.watch(frame, place.settings)
    assert "opensesame" in project.alert(19).text and leaks(raw(place))
    (project.folder / "orders.parquet").unlink()
    project.path.write_text(project.path.read_text().replace("time_column", 'private = ["note"]\ntime_column'))
    rows = project.run("history", "--table", "orders", "--json").json
    assert [(each["max_value"], each["num_rows"]) for each in rows if each["column_name"] == "note"] == [
        (None, 100)
    ] * 20
    assert leaks(raw(place)) == []


def test_a_column_that_shows_itself_later_leaves_the_stored_days(project):
    frame = orders([60] * 40)
    frame["who"] = np.where(frame["day"] < day(5), "Xiu Ngata", np.where(frame.index % 2, "Tom Rossi", "Maria Okafor"))
    project.watch(frame)
    project.alert(4)
    assert "Ngata" in str(held(project.monitor().history.store))
    project.alert(39)
    assert "Ngata" not in str(held(project.monitor().history.store))
