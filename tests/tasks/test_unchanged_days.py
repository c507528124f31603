"""Where a source knows which days have changed, the others are not read, and nothing comes out differently."""

from dataclasses import replace

import pandas as pd
import pytest

from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableCounts, TableState
from healthlib.profiling.profiler import Profiler
from healthlib.sources.base import ALL_DAYS
from healthlib.sources.duckdb.source import DuckDBSource
from tests.support.project import START, Project, day
from tests.support.shop import rows_of

pytestmark = pytest.mark.full

CONFIG = '[sources.s]\nduckdb = "shop.duckdb"\n[tables.orders]\nsource = "s"\ntime_column = "day"\nkey = "id"\n'


class Lake:
    """A DuckDB table whose source states a checksum for each day, as one with metadata would."""

    def __init__(self, project, monkeypatch):
        self.project, self.monkeypatch, self.read, self.streaming = project, monkeypatch, [], set()
        self.knows_changes, self.rows = True, None
        project.configure(CONFIG)
        measure = Profiler.measure

        def noted(profiler, days, *rest):
            self.read += [(each - START).days for each in days]
            return measure(profiler, days, *rest)

        monkeypatch.setattr(Profiler, "measure", noted)

    def run(self, last, rows=None, hour=10, command=("alert", "--json")):
        """The days that were read."""
        if rows is not None:
            self.rows = rows
            self.project.save(rows.drop(columns="n"))
            self.project.sql(f"CREATE OR REPLACE TABLE orders AS FROM '{self.project.folder / 'orders.parquet'}'")
        days = dict(list(self.rows.groupby("day")))
        marks = {
            each: str(pd.util.hash_pandas_object(some[["id", "coupon", "amount"]], index=False).sum())
            for each, some in days.items()
            if each not in self.streaming
        }
        counts = TableCounts({each: len(some) for each, some in days.items()}, marks, (ALL_DAYS,), len(self.rows), 0)
        self.monkeypatch.setattr(DuckDBSource, "day_versions", lambda *_: replace(counts, is_exact=self.knows_changes))
        self.monkeypatch.setattr(DuckDBSource, "table_version", lambda _: None)
        self.read.clear()
        self.last = self.project.run(*command, "--now", f"{day(last + 1)}T{hour:02}:00:00+00:00")
        return sorted(self.read)


@pytest.fixture
def lake(project, monkeypatch):
    return Lake(project, monkeypatch)


def test_only_days_that_are_new_changed_or_without_a_checksum_are_read(lake):
    lake.run(20, rows_of(0, 20))
    assert lake.run(20, hour=11) == []
    assert lake.run(21, hour=1) == [21]  # which is still empty
    assert lake.run(21, hour=2) == []
    assert lake.run(21, rows_of(0, 21)) == [21]
    assert lake.run(21, rows_of(0, 21, zeros=[5, 20]), hour=11) == [5, 20]
    lake.streaming = {day(22)}
    assert lake.run(22, rows_of(0, 22, zeros=[5, 20])) == lake.run(22, hour=11) == [22]
    lake.streaming = set()
    assert (lake.run(22, hour=12), lake.run(22, hour=13)) == ([22], [])


def test_a_new_column_a_new_setting_and_days_that_are_asked_for_are_read(lake):
    lake.run(20, rows_of(0, 20))
    assert lake.run(20, rows_of(0, 20).assign(note=1.5), hour=11) == [18, 19, 20]
    assert lake.run(20, rows_of(0, 20), hour=12) == [18, 19, 20]
    assert lake.run(20, hour=13, command=("profile", "--from", day(19))) == [19, 20]
    lake.project.configure(CONFIG + 'private = ["coupon"]')
    assert set(lake.run(20, hour=14)) >= set(range(21))


def test_a_column_that_comes_to_hold_few_values_becomes_a_category(lake):
    for last in (21, 22):
        rows = rows_of(0, last)
        lake.run(last, rows.assign(shop="s" + rows.id.where(rows.n < 15, rows.id % 4).astype(str)), command=["profile"])
    assert set(lake.project.monitor().history.get(DayProfile)[-1].columns[-1].values) == {"s0", "s1", "s2", "s3"}


def table_after(last):
    """Coupons are filled in a day late, a day is short for a while, and so is a key of an old day repeated."""
    rows = rows_of(0, last, lost_rows=[22] * (last < 24))
    rows = rows.assign(coupon=rows.coupon.mask((rows.n == last) & (rows.id % 2 == 0)))
    if last == 23:
        rows.loc[rows.index[rows.n == 10][:20], "id"] = rows.id[rows.n == 22][:20].to_numpy()
    return rows


def test_the_history_and_the_verdicts_are_those_of_reading_every_recent_day(tmp_path, capsys, monkeypatch):
    found = []
    for knows_changes in (True, False):
        (folder := tmp_path / str(knows_changes)).mkdir()
        with monkeypatch.context() as patch:
            lake, told, count = Lake(Project(folder, capsys), patch), [], 0
            lake.knows_changes = knows_changes
            for last in (20, 21, 22, 23, 24, 27):
                for hour, rows in ((9, table_after(last)), (11, None))[: 1 + (last in (21, 23))]:
                    count += len(lake.run(last, rows, hour)) * (last > 20)
                    told.append(sorted((each["day"], each["message"]) for each in lake.last.json["findings"]))
            history = lake.project.monitor().history
            [state] = history.get(TableState)
            days = [
                (
                    each.day,
                    [(look.since, look.measured_at, look.row_count) for look in each.versions],
                    each.metrics,
                    [replace(column, metrics={}) for column in each.columns],
                )
                for each in history.get(DayProfile)
            ]
            found.append((count, told, state.ageing, days))
    assert found[0][1:] == found[1][1:]
    assert any(found[0][1]) and "coupon" in found[0][2].ages
    assert found[0][0] < found[1][0]
