"""Private values leave a history: when it is upgraded, and when a column turns out to be private."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import duckdb
import numpy as np
import pytest

from healthlib.errors import HistoryError
from healthlib.history.duckdb import sql as duckdb_sql
from healthlib.history.store import OldFormatError
from healthlib.model.findings import Finding
from healthlib.model.messages import Delivery, Waiting
from healthlib.model.profiles import ColumnProfile, DayProfile
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label
from tests.history import test_histories
from tests.history.test_histories import held
from tests.support.project import day, morning_after, orders

place = test_histories.older_place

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
NOW = morning_after(0)
PROFILE = {"table": "orders", "day": str(day(0)), "definition": "a", "scope": "", "measured_at": NOW}
PROFILE |= {"row_count": 10, "metrics": {}, "columns": COLUMNS}
SAID = "In ssn, the maximum was 78,051,120, against a usual 5."
FINDING = {"table": "orders", "day": str(day(0)), "column": "ssn", "metric": "max", "check": "auto", "status": "alert"}
FINDING |= {"message": SAID, "value": 78051120.0, "severity": 3.0}
INCIDENT = {"table": "orders", "day": str(day(0)), "last_day": str(day(0)), "opened_at": NOW}
INCIDENT |= {"first_findings": [FINDING], "findings": [FINDING], "told": {"column seen.ann@example.com": {}}}
PREVIEW = f"""orders is unwell
• {SAID}
• amount was 9% empty.
Why: 80% of the new nulls have pwd = opensesame (that is 5% of all rows)."""
MESSAGE = {"news": "opened", "incidents": {"orders": f"{NOW}/{day(0)}"}, "preview": PREVIEW, "payload": {"text": SAID}}
STATE = {"table": "orders", "definition": "a", "full_name": "orders", "role": "target", "profiled_at": NOW}
LABEL = {"table": "orders", "day": str(day(0)), "kind": "expected", "author": "editor@example.com", "note": "as it was"}
EARLIER = [{"measured_at": morning_after(number)} for number in (-2, -1)]
OLD = [
    (kind, table, key, day(0) if kind in ("profile", "label", "delivery") else None, json.dumps(body))
    for kind, table, key, body in [
        ("profile", "orders", "a/0", PROFILE | {"first_look": PROFILE | EARLIER[0], "before": PROFILE | EARLIER[1]}),
        ("profile", "gone", "a/0", PROFILE | {"table": "gone", "columns": COLUMNS[:2]}),
        ("standing", "orders", "", {"table": "orders", "through": str(day(0)), "incident": INCIDENT}),
        ("table", "orders", "", STATE | {"error": "There is no DuckDB database at /p/postgresql:/u:hunter2@h/db."}),
        ("message", "", "1/a", MESSAGE | {"key": "1/a", "created_at": NOW}),
        ("delivery", "", "0/a", MESSAGE | {"key": "0/a", "day": str(day(0)), "sent_at": NOW}),
        ("label", "orders", "0", LABEL),
    ]
]


@pytest.fixture
def old(project, place):
    """A history of format 1."""
    place.write_old(1, OLD)
    project.configure(f'{place.settings}\n[tables.orders]\nfile = "orders.parquet"\nkeep_values = ["salary"]')
    return place


def raw(place):
    """All that the database holds, replaced rows too."""
    if not place.emulator:
        with duckdb.connect(place.path, read_only=True) as connection:
            tables = connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()
            rows = [connection.execute(f"FROM {table}").fetchall() for (table,) in tables]
        return place.path.read_bytes().decode("latin-1") + str(rows)
    client = place.emulator.client
    names = [each.table_id for each in client.list_tables(place.dataset) if "entries" in each.table_id]
    return str([list(client.query_and_wait(f"SELECT * FROM `{place.dataset}.{name}`")) for name in names])


def is_old(place):
    with suppress(OldFormatError):
        return not held(place.open())
    return True


def leaks(text):
    return [each for each in SECRETS if each in str(text)]


def test_the_upgrade_removes_private_values_and_nothing_else(project, old):
    assert leaks(raw(old)) == list(SECRETS)
    assert leaks(project.stored_text()) == []
    assert (is_old(old), leaks(raw(old))) == (False, [])
    history = project.monitor().history
    assert history.get(Label) == [Label("orders", day(0), "expected", "as it was", "editor@example.com")]
    assert {entry.table for entry in held(old.open()) if entry.kind == "measurements"} == {"orders", "gone"}
    [profile] = history.get(DayProfile, "orders")
    assert len(profile.versions) == 3
    for ssn, _, *others in (version.columns for version in profile.versions):
        assert others == [ColumnProfile(**kept) for kept in COLUMNS[3:]] and ssn.metrics["cardinality"] == 2
    assert "• amount was 9% empty." in history.get(Delivery)[0].preview.splitlines()
    assert [waiting.event.findings[0].severity for waiting in history.get(Waiting)] == [3.0]
    assert project.state().incident.findings[0].severity == 3.0
    assert [state.full_name for state in history.get(TableState)] == ["orders"]


@pytest.mark.parametrize(("file", "kept"), [("other.toml", True), ("team/healthlib.toml", True), ("apart.toml", False)])
@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_the_upgrade_keeps_the_values_that_another_config_asks_for(project, old, file, kept):
    (path := project.folder / file).parent.mkdir(exist_ok=True)
    history = old.path if kept else "unshared.duckdb"
    path.write_text(f"[history]\npath = '{history}'\n[tables.gone]\nfile = 'a.csv'\nkeep_values = ['ssn']")
    project.stored_text()
    profiles = {name: old.open().read(["measurements"], [name], None) for name in ("gone", "orders")}
    assert (leaks(profiles["gone"]), leaks(profiles["orders"])) == (["78051120"] * kept, [])


def fail(*_):
    raise HistoryError("It cannot be written.")


@pytest.mark.parametrize("step", [0, 1, 2], ids=["at once", "at its rows", "at the end"])
def test_an_upgrade_that_cannot_be_written_shows_nothing_and_is_done_later(project, old, monkeypatch, step):
    store = type(old.open())
    steps = [(store, "_append"), (store, "_counts")] if old.emulator else [(duckdb_sql, "apply"), (store, "_swap")]
    with monkeypatch.context() as patch:
        patch.setattr(*[(store, "upgrade"), *steps][step], fail)
        history = project.monitor().history
        found = [*history.get(DayProfile, "orders"), *history.get(Finding, "orders")]
        assert len(found) == 2 and leaks(found) == []
        with pytest.raises(HistoryError):
            history.write([Label("orders", day(1), "expected")])
    left = [each.table_id for each in old.emulator.client.list_tables(old.dataset)] if old.emulator else []
    assert is_old(old) and "_v3_" not in str(left)
    project.stored_text()
    assert (is_old(old), leaks(raw(old))) == (False, [])


def test_a_summary_that_cannot_be_read_does_not_stop_the_upgrade(project, place):
    place.write_old(1, [*OLD, ("summary", "orders", "", None, "{")])
    project.configure(f'{place.settings}\n[tables.orders]\nfile = "orders.parquet"')
    assert len(project.monitor().history.get(Label)) == 1 and not is_old(place)


def test_a_message_about_several_tables_keeps_only_each_ones_own_lines(project, place):
    lines = ["2 tables are unwell", f"• orders, {day(0)}: {SAID}", f"• gone, {day(0)}: It had no rows."]
    body = MESSAGE | {"key": "2/a", "day": str(day(0)), "sent_at": NOW, "preview": "\n".join(lines)}
    body["incidents"] = body["incidents"] | {"gone": "other"}
    place.write_old(1, [*OLD, ("delivery", "", "2/a", day(0), json.dumps(body))])
    project.configure(f'{place.settings}\n[tables.orders]\nfile = "orders.parquet"\n[tables.gone]\nfile = "a.csv"')
    assert [sent.preview for sent in project.monitor().history.get(Delivery, "gone")] == [f"{lines[0]}\n{lines[2]}"]
    assert leaks(raw(place)) == []


def test_a_reader_that_could_not_upgrade_sees_later_writes(project, old, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(type(old.open()), "upgrade", fail)
        reader = project.monitor().history
        assert len(reader.get(Label)) == 1
    project.monitor().history.write([Label("orders", day(1), "expected")])
    assert len(reader.get(Label)) == 2


def test_a_config_that_has_been_edited_since_it_was_opened_scrubs_nothing(project):
    frame = orders([40] * 3).drop(columns="email")
    project.watch(frame, "")
    project.path.write_text(f'{(plain := project.path.read_text())}\nprivate = ["amount"]')
    notebook = project.monitor().history
    project.path.write_text(plain)
    project.alert(2)

    def highs(history):
        return [x.max for profile in history.get(DayProfile) for x in profile.columns if x.name == "amount"]

    assert highs(notebook) == [None] * 3
    with pytest.raises(HistoryError, match="Open it again"):
        notebook.write([Label("orders", day(1), "expected")])
    assert list(map(float, highs(project.monitor().history))) == frame.groupby("day").amount.max().tolist()


@pytest.mark.parametrize("step", ["write", "compact"])
def test_scrubbing_that_cannot_finish_shows_nothing_and_is_finished_later(project, old, monkeypatch, step):
    assert "51234" in project.stored_text()
    project.path.write_text(project.path.read_text().replace("keep_values", "private"))
    with monkeypatch.context() as patch:
        patch.setattr(type(old.open()), step, fail)
        history = project.monitor().history
        assert len(found := history.get(DayProfile, "orders")) == 1 and "51234" not in str(found)
        with pytest.raises(HistoryError):
            history.write([Label("orders", day(1), "expected")])
    project.stored_text()
    assert "51234" not in raw(old)


def test_runs_that_meet_during_the_upgrade_lose_nothing(project, old):
    labels = [Label("orders", day(number), "expected") for number in range(1, 4)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda label: project.monitor().history.write([label]), labels))
    assert project.monitor().history.get(Label)[1:] == labels and leaks(raw(old)) == []


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_the_upgrade_keeps_a_files_own_views_and_its_permissions(project, old):
    with duckdb.connect(old.path) as connection:
        connection.execute(
            "CREATE TABLE mine AS SELECT 7 AS n; CREATE VIEW also AS SELECT n, version FROM mine, healthlib_format"
        )
    old.path.chmod(0o600)
    project.stored_text()
    with duckdb.connect(old.path) as connection:
        assert connection.sql("FROM also").fetchall() == [(7, 3)]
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
    assert "Ngata" in project.stored_text()
    project.alert(39)
    assert "Ngata" not in project.stored_text()
