"""A run's tables take turns at one engine of DuckDB, and none sees what another left there."""

import subprocess
import sys
from datetime import timedelta

import duckdb
import pytest

from healthlib.sources import connect
from tests.support.project import orders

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


def test_each_gets_it_empty_and_with_the_usual_settings(run):
    source_of, started = run
    counts, threads = [], set()
    for name in ("first", "stored", "second", "stored"):
        with source_of(name) as source:
            assert source.run(HELD) == [(int(name == "stored"),)]
            threads.update(source.run("SELECT current_setting('threads')"))
            counts.append(count(source))
            source.run("SET threads = 7")
    assert (counts, len(started), len(threads)) == ([3, 5, 4, 5], 1, 1)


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
