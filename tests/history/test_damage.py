"""A damaged history says so and how to go on, and is never written over."""

import shutil

import duckdb
import pytest

from healthlib.tasks import status
from tests.support.project import day, morning_after, orders

pytestmark = pytest.mark.real_history

LAST = 9
HEADERS, BLOCK = 3 * 4096, 262_144  # bytes, in a DuckDB file


@pytest.fixture
def history(project):
    project.watch(orders([20] * (LAST + 2)))
    assert project.alert(LAST).code == 0
    shutil.copy(file := project.folder / "data/history.duckdb", project.folder / "backup.duckdb")
    return file


def rewrite(change):
    return lambda file: file.write_bytes(change(file.read_bytes()))


def run_sql(statement):
    def spoil(file):
        with duckdb.connect(file) as connection:
            connection.execute(statement)

    return spoil


def spoil_the_block_of_the_figures(file):
    with duckdb.connect(file, read_only=True) as connection:
        listed = "FROM pragma_storage_info('healthlib_measurements') WHERE block_id >= 0"
        blocks = connection.execute(f"SELECT DISTINCT block_id {listed}").fetchall()
    with file.open("r+b") as stream:
        for (block,) in blocks:
            stream.seek(HEADERS + block * BLOCK + 100)
            stream.write(b"spoilt")
    duckdb.connect(file, read_only=True).close()  # it still opens


DAMAGE = {
    "zero bytes": (rewrite(lambda content: b""), "it is empty"),
    "overwritten": (rewrite(lambda content: b"day,rows\n" * 5000), "overwritten"),
    "cut in its header": (rewrite(lambda content: content[:5000]), "cut short"),
    "cut in half": (rewrite(lambda content: content[: len(content) // 2]), "cut short"),
    "bad block": (spoil_the_block_of_the_figures, "a block of it"),
    "no records": (run_sql("DROP TABLE healthlib_measurements"), "one of its tables is gone"),
    "no format": (run_sql("DELETE FROM healthlib_format"), "which format"),
    "profile": (run_sql("UPDATE healthlib_measurements SET rows_by_value = '{'"), "a record of orders in profiles"),
    "state": (run_sql("UPDATE healthlib_table_states SET ageing = '[]'"), "a record of orders in table_states"),
    "owner": (run_sql("UPDATE healthlib_tables SET name = NULL"), "a record in tables"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_it_is_said_to_be_damaged_and_left_as_it_is(project, history, damage):
    spoil, words = DAMAGE[damage]
    spoil(history)
    before = history.read_bytes()
    for outcome in (project.alert(LAST + 1), project.run("history")):
        assert outcome.code == 2
        assert all(part in outcome.err for part in ("is damaged", words, "restore a backup")), outcome.err
    assert history.read_bytes() == before


def test_both_remedies_work_and_slack_hears_of_the_damage(project, history, webhook):
    history.write_bytes(b"")
    assert project.run("label", "bad", "--table", "orders", "--day", day(3), "--now", morning_after(LAST)).code == 2
    assert (project.alert(LAST + 1).code, "is damaged" in webhook.texts[0], history.read_bytes()) == (2, True, b"")
    history.rename(project.folder / "aside.duckdb")
    assert project.alert(LAST + 1).code == 0
    shutil.copy(project.folder / "backup.duckdb", history)
    assert project.alert(LAST + 1).code == 0


def test_a_path_that_cannot_be_used_is_no_damage(project):
    project.watch(orders([20]), '[history]\npath = "orders.parquet/history.duckdb"')
    error = project.alert(0).err
    assert ("permissions" in error, "damaged" in error) == (True, False)


def test_the_caches_can_be_deleted_or_spoilt(project, history):
    run_sql("DELETE FROM healthlib_sql_cache; UPDATE healthlib_summary_cache SET contents = '{'")(history)
    assert status.overview(project.monitor(morning_after(LAST))).tables[0].health == "learning"
    assert project.alert(LAST + 1).code == 0
