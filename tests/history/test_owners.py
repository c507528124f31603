"""Configs that share a history keep to their own records, and keep them through a rename."""

import json
import shutil
from itertools import chain

import pytest

from healthlib.config import load
from healthlib.history import open_store
from healthlib.history.duckdb.store import DuckDBStore
from healthlib.model.incidents import Incident, Mute
from healthlib.model.messages import Run, Waiting
from healthlib.model.verdicts import Label, LabelKind
from healthlib.tasks.incident_views import incidents
from tests.support import old_history
from tests.support.project import Project, Webhook, day, morning_after, orders

BROKEN = [100] * 20 + [0]


@pytest.fixture
def config(tmp_path, capsys):
    """Makes a config file whose tables read the given files."""

    def make(name, extra="", **files):
        project = Project(tmp_path, capsys)
        project.path = tmp_path / f"{name}.toml"
        tables = (f'[tables.{table}]\nfile = "{file}.parquet"\ntime_column = "day"\n' for table, file in files.items())
        project.configure("".join(tables) + extra)
        return project

    return make


def mark(project, table, note):
    project.monitor().history.write([Label(table, day(0), LabelKind.EXPECTED, note)])


def notes(project):
    return sorted(each.note for each in project.monitor().history.get(Label))


def whole(project):
    return set(chain.from_iterable(open_store(load(project.path).settings.history, project.folder).everything()))


def test_two_configs_with_one_table_name_have_their_own_days_messages_and_runs(config, webhook, monkeypatch):
    dev, prod = config("dev", 'webhook_env = "DEV_HOOK"', orders="dev"), config("prod", orders="prod")
    dev.save(orders([20] * 20 + [0]), "dev")
    prod.save(orders([100] * 21), "prod")
    assert [each.alert(20).code for each in (dev, prod, dev, prod)] == [2, 0, 2, 0]
    assert [each.monitor().history.get(Run)[0].exit_code for each in (dev, prod)] == [2, 0]
    assert [len(incidents(each.monitor())) for each in (dev, prod)] == [1, 0]
    rows = [{row["num_rows"] for row in each.run("history", "--json").json} for each in (dev, prod)]
    assert rows == [{20, 0}, {100}]
    with Webhook() as team:
        monkeypatch.setenv("DEV_HOOK", team.url)
        assert [each.alert(20).code for each in (prod, dev, prod, dev)] == [0, 1, 0, 1]
    assert (team.titles, webhook.requests) == (["orders is late"], [])


def test_a_table_that_left_stays_visible_to_its_config_alone(config):
    first, second = config("first", orders="a", refunds="b"), config("second", users="c")
    mark(first, "refunds", "first's")
    mark(second, "users", "second's")
    first = config("first", orders="a")
    assert (notes(first), notes(second)) == (["first's"], ["second's"])


def test_records_with_no_owner_belong_to_the_config_that_names_them_and_reading_claims_none(config):
    first, second = config("first", orders="a"), config("second", refunds="b")
    (first.folder / "data").mkdir()
    bodies = ({"table": name, "day": str(day(0)), "kind": "expected", "note": name} for name in ("orders", "refunds"))
    rows = [("label", body["table"], body["day"], day(0), json.dumps(body)) for body in bodies]
    old_history.write_to_file(first.folder / "data/history.duckdb", 1, rows)
    notes(first), notes(second)  # each looks through its own for private values
    before = whole(first)
    assert {claim.values[1] for claim in before if claim.kind == "tables"} == {None}
    assert (notes(first), notes(second), whole(first)) == (["orders"], ["refunds"], before)
    first.monitor().history.write([Mute("orders", day(9))])
    assert (notes(first), notes(second)) == (["orders"], ["refunds"])


def test_renamed_configs_and_a_moved_folder_keep_everything(config, tmp_path_factory):
    dev, prod = config("dev", orders="dev", a="a", b="b", c="c"), config("prod", orders="prod")
    for project, table, note in ((dev, "orders", "dev"), (dev, "a", "left"), (prod, "orders", "prod")):
        mark(project, table, note)
    mark(config("dev", orders="dev"), "orders", "dev")
    for project, name in ((prod, "live.toml"), (dev, "test.toml")):
        project.path = project.path.rename(project.folder / name)
    assert (notes(dev), notes(prod)) == (["dev", "left"], ["prod"])
    mark(prod, "orders", "live")
    moved = shutil.move(dev.folder, tmp_path_factory.mktemp("elsewhere") / "project")
    dev.path, prod.path = moved / "test.toml", moved / "live.toml"
    assert (notes(dev), notes(prod)) == (["dev", "left"], ["live"])


def test_configs_of_one_name_in_two_folders_keep_their_own_through_a_move(tmp_path, capsys):
    def projects(root, history):
        for name in ("dev", "prod"):
            (root / name).mkdir(parents=True, exist_ok=True)
            project = Project(root / name, capsys)
            project.configure(f'[history]\npath = "{history}"\n[tables.orders]\nfile = "orders.parquet"')
            yield project

    for project in projects(tmp_path / "old", "../shared.duckdb"):
        mark(project, "orders", project.folder.name)
    assert [notes(each) for each in projects(tmp_path / "old", "../shared.duckdb")] == [["dev"], ["prod"]]
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert [notes(each) for each in projects(moved, "../shared.duckdb")] == [["dev"], ["prod"]]
    (moved / "shared.duckdb").rename(tmp_path / "shared.duckdb")
    assert [notes(each) for each in projects(moved, "../../shared.duckdb")] == [["dev"], ["prod"]]


def test_a_config_takes_nothing_from_one_that_is_copied_broken_or_unlike_it(config):
    first = config("first", orders="a")
    mark(first, "orders", "first's")
    assert notes(config("copy", orders="a")) == []
    first.configure("[tables")
    assert notes(config("copy", orders="a")) == []
    first.path.unlink()
    assert notes(config("unlike", orders="b")) == []


def test_a_table_that_moves_to_another_config_brings_its_records(config):
    first = config("first", orders="a", refunds="b")
    mark(first, "refunds", "moved")
    first, second = config("first", orders="a"), config("second", refunds="b")
    second.monitor().history.write([Mute("refunds", day(9))])
    assert (notes(first), notes(second)) == ([], ["moved"])


def test_two_configs_that_both_found_a_name_free_do_not_both_take_it(config):
    projects = config("dev", orders="dev"), config("prod", orders="prod")
    histories = [each.monitor().history for each in projects]
    assert [each.get(Label) for each in histories] == [[], []]
    for history, note in zip(histories, ("dev", "prod"), strict=True):
        history.write([Label("orders", day(0), LabelKind.EXPECTED, note)])
    assert [notes(each) for each in projects] == [["dev"], ["prod"]]


def test_ownership_costs_no_further_trip(config, monkeypatch):
    project = config("only", orders="a")
    mark(project, "orders", "")
    trips, read = [], DuckDBStore.read
    monkeypatch.setattr(DuckDBStore, "read", lambda *given: trips.append(given) or read(*given))
    history = project.monitor().history
    history.write(history.get(Label, "orders"))
    assert len(trips) == 1


def test_a_copy_of_the_history_has_every_config(config):
    dev, prod = config("dev", orders="dev"), config("prod", orders="prod")
    mark(dev, "orders", "dev")
    mark(prod, "orders", "prod")
    assert prod.run("copy-history", prod.folder / "copy.duckdb").code == 0
    copy = '[history]\npath = "copy.duckdb"'
    assert [notes(config(name, copy, orders=name)) for name in ("dev", "prod")] == [["dev"], ["prod"]]


def test_each_config_gets_its_own_frame_from_bigquery(config, bigquery):
    from healthlib.tasks.audit import audit_frame

    history = f'[history]\nbigquery = "{bigquery.project}.health"'
    projects = {size: config(f"c{size}", history, orders=f"f{size}") for size in (3, 7)}
    for size, project in projects.items():
        project.save(orders([size]), f"f{size}")
        assert project.run("profile", "--now", morning_after(0)).code == 0
    assert [set(audit_frame(each.monitor()).num_rows) for each in projects.values()] == [{3}, {7}]


def test_a_renamed_table_takes_all_its_records_and_none_of_another_config(config, webhook, monkeypatch):
    other, project = config("other", orders="orders"), config("main", orders="orders")
    project.save(orders(BROKEN))
    mark(other, "orders", "other's")
    mark(project, "orders", "mine")
    webhook.answers = [(404, {}, "no_service")]
    project.alert(20)
    before = whole(project)
    project = config("main", sales="orders")
    history, writes, write = project.monitor().history, [], DuckDBStore.write
    monkeypatch.setattr(DuckDBStore, "write", lambda *given: writes.append(given) or write(*given))
    history.rename("orders", "sales")
    assert (len(writes), [entry.kind for entry in before ^ whole(project)]) == (1, ["tables"] * 2)
    assert [[incident.table for incident in history.get(Incident, name)] for name in ("orders", "sales")] == [
        [],
        ["sales"],
    ]
    assert "'orders'" not in repr(history.get(Waiting))
    assert (notes(project), notes(other)) == (["mine"], ["other's"])
    assert [project.alert(20).code for _ in range(2)] == [1, 1]
    assert webhook.titles == ["sales is late"]
    config("main", income="orders").monitor().history.rename("sales", "income")
    assert [(each.incident.table, len(each.deliveries)) for each in incidents(project.monitor())] == [("income", 1)]
