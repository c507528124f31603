"""A run's tables take turns at one engine of DuckDB, and none sees what another left there."""

import os
import subprocess
import sys
from datetime import timedelta

import duckdb
import pandas as pd
import pytest

from healthlib.model.days import DayRange
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.duckdb import engines
from tests.support.engines import NOW
from tests.support.project import day, orders

pytestmark = pytest.mark.real_history  # and so without the quick tests' own spare engines

CONFIG = """
[sources.shop]
duckdb = "shop.duckdb"
[tables.stored]
source = "shop"
[tables.first]
file = "first.csv"
[tables.second]
file = "second.csv"
[tables.same]
file = "same.parquet"
"""
HELD = "SELECT count(*) FROM information_schema.tables"


@pytest.fixture
def run(project, monkeypatch):
    """Gives a way to connect, and the engines that were started."""
    for rows, name in enumerate(("first", "second"), 3):
        orders([rows]).to_csv(project.folder / f"{name}.csv", index=False)
    project.sql("CREATE TABLE stored AS FROM range(5)")
    project.configure(CONFIG)
    monitor, started, start = project.monitor(), [], duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda **options: started.append(1) or start(**options))
    with (budget := monitor.budget()).sharing():
        yield lambda name: connect(monitor.config.table(name), budget), started


def count(source):
    return source.run(f"SELECT count(*) FROM {source.describe().sql}")[0][0]


def test_each_gets_it_empty(run):
    source_of, started = run
    counts = []
    for name in ("first", "stored", "second", "stored"):
        with source_of(name) as source:
            assert source.run(HELD) == [(int(name == "stored"),)]
            counts.append(count(source))
    assert (counts, len(started)) == ([3, 5, 4, 5], 1)


@pytest.mark.parametrize("setting", ["threads = 7", "GLOBAL parquet_metadata_cache = true"])
def test_no_table_gets_the_settings_of_another(run, setting):
    seen = []
    for name in ("first", "second"):
        with run[0](name) as source:
            seen.append(source.run("SELECT name, value FROM duckdb_settings() WHERE name NOT LIKE '%directory'"))
            source.run(f"SET {setting}")
    assert seen[0] == seen[1]


def test_a_file_that_is_overwritten_between_two_tables_is_read_as_it_is_now(project, run):
    path, largest = project.folder / "same.parquet", []
    for start in (1, 6):
        pd.DataFrame({"amount": range(start, start + 3)}).to_parquet(path, compression=None)
        os.utime(path, (1e9, 1e9))
        with run[0]("same") as source:
            largest += source.run(f"SELECT max(amount) FROM {source.describe().sql} WHERE amount >= {start}")
    assert largest == [(3,), (8,)]


def test_a_run_starts_one_engine_for_its_tables(project, monkeypatch):
    for name in "abc":
        orders([3]).to_csv(project.folder / f"{name}.csv", index=False)
    project.configure("concurrency = 1\n" + "".join(f'[tables.{name}]\nfile = "{name}.csv"\n' for name in "abc"))
    started, start = [], engines.start
    for module in ("engines", "source"):
        monkeypatch.setattr(f"healthlib.sources.duckdb.{module}.start", lambda x: started.append(x) or start(x))
    assert (project.run("profile").code, len(started)) == (0, 1)


def test_a_few_rows_can_be_measured_after_a_sql_check(run):
    with run[0]("first") as source:
        source.run_untrusted("SELECT count(*) FROM first", timedelta(seconds=30), 1)
        [profile] = Profiler(source).measure(DayRange(day(0), day(0)), NOW).profiles
    assert (profile.row_count, [column.error for column in profile.columns if column.error]) == (3, [])


def test_one_that_a_sql_check_has_locked_is_not_used_again(run):
    source_of, started = run
    with source_of("first") as source:
        assert source.run_untrusted("SELECT count(*) FROM first", timedelta(seconds=30), 1).rows == [(3,)]
    with source_of("second") as source:
        assert (count(source), len(started)) == (4, 2)


def test_a_database_is_let_go_between_its_tables(project, run):
    with run[0]("stored") as source:
        count(source)
    code = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('DELETE FROM stored')"
    subprocess.run([sys.executable, "-c", code, project.folder / "shop.duckdb"], check=True)
    with run[0]("stored") as source:
        assert count(source) == 0
