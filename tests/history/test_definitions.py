"""A stored day survives edits and renames, and days of two real tables never share a baseline."""

import shutil

import duckdb
import pytest

from tests.support.project import Project, day, morning_after
from tests.support.shop import rows_of


def export_daily(shop, days):
    assert [shop.morning(last, first=last) for last in days] == [0] * len(days)


def database(project, name, rows):
    with duckdb.connect(project.folder / name) as connection:
        connection.register("frame", rows.drop(columns="n"))
        connection.execute("CREATE OR REPLACE TABLE orders AS FROM frame")


def in_database(source, path):
    return f'[sources.{source}]\nduckdb = "{path}"\n[tables.orders]\nsource = "{source}"\ntime_column = "day"'


@pytest.mark.parametrize("edit", ['key = "id"', 'where = "amount > 5"', 'placeholders = { coupon = ["x"] }'])
def test_an_edit_keeps_the_days_that_only_the_history_has(shop, edit):
    export_daily(shop, range(3))
    before = shop.stored()
    shop.configure(edit)
    export_daily(shop, [3])
    shop.configure()
    export_daily(shop, [4])
    after = shop.stored()
    assert (len(after), before.items() <= after.items()) == (5, True)


def test_days_from_before_a_new_filter_are_no_baseline(shop):
    shop.morning(39)
    shop.configure('where = "id % 4 = 0"')
    assert (shop.morning(40, first=40), shop.status, len(shop.stored())) == (0, "learning", 41)


@pytest.mark.parametrize("time_column", ['time_column = "day"', ""])
def test_a_renamed_file_and_a_renamed_table_go_on(shop, time_column):
    project = shop.project
    for last, (name, file) in enumerate([("orders", "a"), ("orders", "b"), ("sales", "b")]):
        (project.folder / "a.parquet").unlink(missing_ok=True)
        project.save(rows_of(last, last).drop(columns="n").assign(id=range(len(rows_of(last, last)))), file)
        project.configure(f'[tables.{name}]\nfile = "{file}.parquet"\n{time_column}\nauto = false\nkey = "id"')
        assert project.alert(last).code == 0
    monitor = project.monitor()
    stored = monitor.history.profiles(monitor.config.table("sales"))
    assert (len(stored), len({each.definition for each in stored})) == (3, 1)


@pytest.mark.parametrize("by_variable", [False, True])
def test_a_source_that_is_pointed_at_another_database_is_measured_again(shop, monkeypatch, by_variable):
    project, small = shop.project, rows_of(0, 41).query("id % 20 == 0")
    database(project, "dev.duckdb", small)
    database(project, "prod.duckdb", rows_of(10, 41))
    for last, path, rows in ((39, "dev", small), (40, "prod", rows_of(10, 40)), (41, "dev", small)):
        monkeypatch.setenv("SHOP", f"{path}.duckdb")
        project.configure(in_database("s", "${SHOP}" if by_variable else f"{path}.duckdb"))
        assert project.alert(last).code == 0
        monkeypatch.delenv("SHOP")  # reading the history needs no secret
        assert shop.stored() == {str(each): count for each, count in rows[rows.n <= last].groupby("day").size().items()}


def test_a_new_nickname_and_a_moved_folder_change_nothing(tmp_path, capsys):
    first, second = (Project(tmp_path / name, capsys) for name in ("first", "second"))
    first.folder.mkdir()
    database(first, "shop.duckdb", rows_of(0, 40))
    first.configure(in_database("s", "shop.duckdb"))
    first.alert(39)
    shutil.move(first.folder, second.folder)
    second.configure(in_database("shop", "./shop.duckdb"))
    [table] = second.run("profile", "--json", "--now", morning_after(40)).json["tables"]
    assert table["from"] == str(day(38))


def test_a_table_that_is_added_again_is_taken_as_its_file_is_now(shop):
    shop.morning(59, rows_of(0, 59).assign(amount=lambda rows: rows.amount * 100))
    shop.project.configure("")
    shop.project.save(rows_of(0, 60, lost_rows=range(61)).drop(columns="n"))
    shop.project.run("add", shop.project.folder / "orders.parquet", "--now", morning_after(60))
    assert shop.morning(60, lost_rows=range(61)) == 0
    assert sum(shop.stored().values()) == len(rows_of(0, 60, lost_rows=range(61)))
