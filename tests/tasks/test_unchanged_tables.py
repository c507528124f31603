"""A table that has not changed since an earlier run of the day is not read, and only the clock is judged again."""

import os

import pytest

from healthlib.profiling.profiler import Profiler
from healthlib.sources.duckdb.source import DuckDBSource
from healthlib.tasks.alert import incidents
from tests.support.project import day, orders

LAST = 16
ROWS = orders([60] * (LAST + 1))[["day", "amount"]]
DATABASE = '[sources.shop]\nduckdb = "shop.duckdb"\n[tables.orders]\nsource = "shop"\ntime_column = "day"\n'


class Hourly:
    def __init__(self, project, monkeypatch):
        self.project, self.hour, self.work = project, 1, set()
        run, evaluate = DuckDBSource.run, incidents.evaluate
        monkeypatch.setattr(DuckDBSource, "run", lambda *given: self.work.add("read") or run(*given))
        monkeypatch.setattr(incidents, "evaluate", lambda inputs: self.work.add("judged") or evaluate(inputs))

    def run(self, *command):
        """Its exit code, and what it did."""
        self.hour += 1
        self.work.clear()
        self.last = self.project.run(*(command or ("alert", "--json")), "--now", f"{day(LAST + 1)}T{self.hour:02}:00")
        return self.last.code, *sorted(self.work)


@pytest.fixture
def job(project, monkeypatch):
    return Hourly(project, monkeypatch)


@pytest.mark.parametrize("kind", ["file", "whole file", "database"])
def test_it_is_neither_read_nor_judged_and_says_the_same(project, job, kind):
    project.watch(ROWS, 'max_age = "2d"')
    if kind == "whole file":
        project.configure('[tables.orders]\nfile = "orders.parquet"')
    if kind == "database":
        project.sql(f"CREATE TABLE orders AS FROM '{project.folder}/orders.parquet'")
        project.configure(DATABASE)
    job.run()
    tables = job.last.json["tables"]
    assert (job.run(), job.last.json["tables"]) == ((0,), tables)


def test_a_file_that_is_replaced_with_the_same_size_and_time_is_noticed(project, job):
    file = project.folder / "orders.csv"
    project.configure('[tables.orders]\nfile = "orders.csv"\ntime_column = "day"')
    file.write_text(ROWS.to_csv(index=False))
    job.run()
    was = file.stat()
    file.write_text(ROWS.to_csv(index=False).replace(str(day(LAST)), str(day(LAST - 1)), 45))
    os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert (file.stat().st_size, job.run()) == (was.st_size, (1, "judged", "read"))


def test_it_still_turns_stale(project, job):
    project.watch(ROWS, 'max_age = "210m"')
    job.run()
    assert [job.run(), job.run()] == [(0,), (1, "judged", "read")]


def test_a_label_a_setting_and_what_another_command_measured_are_judged(project, job):
    project.watch(ROWS)
    job.run()
    job.run("label", "expected", "--table", "orders", "--day", day(3))
    assert [job.run(), job.run()] == [(0, "judged"), (0,)]
    project.save(ROWS[:-45])
    job.run("profile")
    assert [job.run(), job.run()] == [(1, "judged")] * 2
    project.watch(ROWS)
    assert [job.run()[0], job.run()] == [0, (0,)]
    project.path.write_text(
        project.path.read_text() + '[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 99"'
    )
    assert job.run()[0] == 1


def test_a_view_is_read_as_its_rows_may_lie_elsewhere(project, job):
    project.save(ROWS)
    project.sql(f"CREATE TABLE orders AS FROM '{project.folder}/orders.parquet'")
    (project.folder / "other.csv").write_text("n\n1\n")
    project.sql(f"CREATE VIEW seen AS FROM orders WHERE amount < 1000 * (SELECT n FROM '{project.folder}/other.csv')")
    project.configure(DATABASE + 'table = "seen"')
    assert job.run()[0] == 0
    (project.folder / "other.csv").write_text("n\n0\n")
    assert job.run()[0] == 1


def test_a_filter_that_reads_another_file_is_read(project, job):
    (other := project.folder / "other.csv").write_text("n\n1000\n")
    project.watch(ROWS, f"where = \"amount < (FROM '{other}')\"")
    assert job.run()[0] == 0
    other.write_text("n\n0\n")
    assert job.run()[0] == 1


@pytest.mark.parametrize("clock", ["now()", "get_current_timestamp()", "transaction_timestamp()", "current_date"])
def test_a_filter_with_a_clock_is_read(project, job, clock):
    project.watch(ROWS, f'where = "{clock} IS NOT NULL"')
    job.run()
    assert job.run() == (0, "judged", "read")


@pytest.mark.parametrize("file", ["lists/all.parquet", "lists"])
def test_empty_lists_of_an_old_day_that_turn_null_are_noticed(project, job, file):
    (folder := project.folder / "lists").mkdir()
    project.configure(f'[tables.orders]\nfile = "{file}"\ntime_column = "day"')
    ROWS[:1].assign(tags=[["a"]]).to_parquet(folder / "first.parquet")
    for empty, code in (([], 0), (None, 1)):
        tags = [["a"] if number % 2 else empty if when == day(5) else [] for number, when in enumerate(ROWS.day)]
        ROWS.assign(tags=tags).to_parquet(folder / "all.parquet")
        assert job.run()[0] == code


@pytest.mark.parametrize("file", ["orders.parquet", "*.parquet"])
def test_a_recent_day_that_was_read_in_the_middle_of_a_reload_is_read_again(project, job, monkeypatch, file):
    project.save(ROWS)
    ROWS[:1].to_parquet(project.folder / "first.parquet")
    project.configure(f'[tables.orders]\nfile = "{file}"\ntime_column = "day"')
    measure = Profiler.measure

    def during_a_reload(*given):
        project.save(ROWS.assign(amount=ROWS.amount.mask(ROWS.day == day(LAST))))
        try:
            return measure(*given)
        finally:
            project.save(ROWS)

    with monkeypatch.context() as patch:
        patch.setattr(Profiler, "measure", during_a_reload)
        assert job.run()[0] == 1
    assert job.run()[0] == 0
