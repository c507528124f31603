"""Which days are measured, what is kept, and that every plan gives the same answers."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from healthlib.errors import TooLargeError
from healthlib.model.days import DayRange
from healthlib.model.tables import TableState
from healthlib.profiling import plan, profiler
from healthlib.profiling.profiler import Profiler
from healthlib.sources.duckdb.source import DuckDBSource
from healthlib.sources.files import source as files
from healthlib.tasks.profile import measuring
from tests.support.engines import open_source
from tests.support.project import day, morning_after, orders


def stored_rows(project):
    rows = project.run("history", "--json").json
    return {each["partition_date"]: each["num_rows"] for each in rows}


def profile(project, number, *arguments):
    return project.run("profile", "--now", morning_after(number), "--json", *arguments)


def test_a_normal_run_measures_the_missing_days_and_the_last_three(project):
    frame = orders([100] * 8 + [120] * 3)
    project.watch(frame[frame.day < day(10)].groupby("day").head(100))
    profile(project, 9)
    project.save(frame)
    [table] = profile(project, 10).json["tables"]
    assert (table["from"], table["to"]) == (str(day(8)), str(day(10)))
    assert list(stored_rows(project).values()) == [100] * 8 + [120] * 3
    assert len(project.run("history", "--json").json) == 11 * 5


def test_every_day_that_has_changed_is_measured_again(project):
    project.watch(orders([100] * 10))
    profile(project, 9)
    project.save(orders([120] * 20))
    profile(project, 19)
    assert list(stored_rows(project).values()) == [120] * 20


def test_today_is_never_stored(project):
    project.watch(orders([5] * 4))
    profile(project, 2, "--from", day(0), "--to", day(9))
    assert list(stored_rows(project)) == [str(day(n)) for n in range(3)]


def test_editing_the_filter_measures_again_and_undoing_it_loses_nothing(project):
    frame = orders([1000] * 31)
    project.watch(frame)
    assert project.alert(29).code == 0
    project.watch(frame, 'where = "id % 10 = 0"')
    assert project.alert(30).code == 0
    assert set(stored_rows(project).values()) == {100}
    project.watch(frame)
    assert list(stored_rows(project).values()) == [1000] * 30


def test_adding_a_key_keeps_days_that_the_source_has_purged(project):
    frame = orders([50] * 20)
    project.watch(frame)
    profile(project, 19)
    project.watch(frame[frame.day >= day(10)], 'key = ["id"]')
    assert [each["metric"] for each in project.alert(19, "--json").json["findings"]] == ["lost_rows"]
    assert list(stored_rows(project).values()) == [50] * 20


def test_a_table_with_no_time_column_is_measured_whole_each_day(project):
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    for number, size in ((0, 10), (1, 12), (1, 13)):
        project.save(orders([size]))
        assert project.alert(number).code == 0
    assert stored_rows(project) == {str(day(1)): 10, str(day(2)): 13}


def test_a_table_whose_data_ended_is_an_error_until_it_is_given_a_last_day(project):
    project.watch(orders([50] * 19 + [9]))
    outcome = project.alert(900)
    assert outcome.code == 2
    assert "set until" in outcome.out
    project.watch(orders([50] * 19 + [9]), f"until = {day(19)}")
    outcome = project.alert(900)
    assert (outcome.code, outcome.out.split()[0]) == (0, "WARNING")  # its last day was cut short
    assert len(stored_rows(project)) == 20


def test_one_bad_table_does_not_stop_the_others(project):
    project.watch(orders([5] * 3), '[tables.gone]\nfile = "gone.parquet"\ntime_column = "day"')
    outcome = profile(project, 2)
    assert outcome.code == 2
    assert "gone.parquet" in outcome.err
    assert len(stored_rows(project)) == 3


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('key = ["idd"]', "Did you mean 'id'?"),
        ('where = "nope = 1"', "nope"),
        ('where = "true) OR (true"', "one SQL condition"),
        ("kee = 1", "Did you mean 'key'?"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_history_whole(project, setting, message):
    project.watch(orders([5] * 3))
    profile(project, 2)
    before = stored_rows(project)
    project.watch(orders([5] * 3), setting)
    outcome = profile(project, 2)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
    project.watch(orders([5] * 3))
    assert stored_rows(project) == before


def test_too_many_days_are_refused(project):
    project.watch(orders([5]))
    outcome = project.run("profile", "--from", "1900-01-01", "--to", "2026-01-01")
    assert outcome.code == 2
    assert "up to 3,660" in outcome.err


@pytest.mark.real_history
def test_only_a_category_has_its_text_stored(project):
    frame = orders([60] * 10)
    regulars = frame.index % 3
    frame["email"] = [f"regular{number}@example.com" for number in regulars]
    frame["contact"] = frame.email
    frame["firstName"] = [f"Firstname{number}" for number in regulars]
    frame["buyer"] = [f"Buyer {number // 20}" for number in frame.index]  # three a day, twenty lines each
    project.watch(frame)
    profile(project, 9)
    stored = project.stored_text()
    assert '"android"' in stored
    assert not [word for word in ("example.com", "Firstname", "Buyer ") if word in stored]


@pytest.mark.real_history
def test_one_off_text_in_a_category_is_not_stored_but_is_noticed(project):
    frame = orders([100] * 21)
    frame["note"] = [f"Call Jane {n}" if n % 10 == 0 else "none given" for n in frame.index]
    frame["driver_name"] = [f"Jane {n % 5}" for n in frame.index]
    frame.loc[frame.index[-31:], "channel"] = [f"Jane Doe {n}" for n in range(31)]
    project.watch(frame)
    findings = project.alert(20, "--json").json["findings"]
    assert [each["value"] for each in findings if each["metric"] == "new_rate"] == [pytest.approx(0.31)]
    assert "Jane" not in project.stored_text()


def test_measuring_purged_or_emptied_days_again_keeps_them(project):
    frame = orders([50] * 20)
    project.watch(frame)
    profile(project, 19)
    project.save(frame[(frame.day >= day(10)) & (frame.day != day(12))])
    assert "11 stored days" in profile(project, 19, "--from", day(0)).err
    assert list(stored_rows(project).values()) == [50] * 20


def test_an_earlier_now_does_not_replace_a_whole_table_s_past(project):
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    for number, size in ((0, 100), (1, 100), (0, 10)):
        project.save(orders([size]))
        profile(project, number)
    assert list(stored_rows(project).values()) == [100, 100]


def test_keep_values_stores_a_bounded_summary(project):
    project.watch(orders([20_000]), 'keep_values = ["email"]')
    profile(project, 0)
    monitor = project.monitor()
    [stored] = monitor.history.profiles(monitor.config.table("orders"))
    assert len(stored.columns[-1].values) == 100
    assert stored.columns[-1].min == orders([20_000]).email.min()


def test_csv_output_cannot_run_as_a_formula(project):
    project.watch(orders([10] * 2).assign(**{"=cmd": "=1+1", "debt": -5}))
    profile(project, 1)
    text = project.run("history", "--csv").out
    assert "'=cmd,'=1+1,'=1+1" in text
    assert "debt,-5,-5" in text


@pytest.fixture
def statements(monkeypatch):
    seen, run = [], DuckDBSource.run
    monkeypatch.setattr(DuckDBSource, "run", lambda self, sql: seen.append(sql) or run(self, sql))
    return seen


def test_a_year_of_a_small_table_takes_a_handful_of_queries(project, statements):
    project.watch(orders([1000] * 365))
    profile(project, 364, "--from", day(0))
    assert len(stored_rows(project)) == 365
    reading = [sql for sql in statements if not sql.startswith(("DESCRIBE", "CREATE VIEW"))]
    assert len(reading) <= 6  # two of them for the details, side by side


def test_a_query_that_runs_out_of_memory_is_split_by_days(project, monkeypatch):
    frame, fetch = orders([50] * 9), Profiler._fetch

    def cramped(self, query):
        if len(query.days) > 2 and any(target.column.name == "email" for target in query.targets):
            raise TooLargeError("no room")
        return fetch(self, query)

    monkeypatch.setattr(Profiler, "_fetch", cramped)
    project.watch(frame)
    assert profile(project, 8, "--from", day(0)).code == 0
    found = [row["num_unique_values"] for row in project.run("history", "--json").json if row["column_name"] == "email"]
    assert found == frame.groupby("day").email.nunique().tolist()


@pytest.mark.parametrize("few_rows", [0, 100])
def test_numbers_of_a_text_file_keep_their_own_decimals(project, monkeypatch, few_rows):
    monkeypatch.setattr("healthlib.sources.duckdb.source.FEW_ROWS", few_rows)
    large, small = "9" * 30 + ".5", "1" * 20 + ".123456789"
    (project.folder / "orders.csv").write_text(f"day,large,small\n{day(0)},{large},{small}\n")
    project.configure('[tables.orders]\nfile = "orders.csv"\ntime_column = "day"')
    assert profile(project, 0).code == 0
    assert [row["max_value"] for row in project.run("history", "--json").json] == [str(day(0)), large, small]


def test_all_plans_give_the_same_answers(project, monkeypatch, statements):
    frame = orders([300] * 8 + [0] + [300] * 3)
    frame["at"] = pd.to_datetime(frame.day).dt.tz_localize("UTC") + pd.to_timedelta(frame.id % 86_400, "s")
    frame.loc[::17, ["channel", "amount"]] = None
    frame = pd.concat([frame, frame[frame.day == day(3)][:7]]).sort_values("day")

    def measured(rows, **dialect):
        project.watch(rows, 'key = ["id", "channel"]')
        statements.clear()
        with open_source(project) as source:
            source.dialect = replace(source.dialect, **dialect)
            profiles = Profiler(source).measure(DayRange(day(0), day(11)), datetime(2030, 1, 1, tzinfo=UTC)).profiles
        rounded = [
            (
                each.row_count,
                each.metrics,
                [replace(c, metrics={k: float(f"{v:.9g}") for k, v in c.metrics.items()}) for c in each.columns],
            )
            for each in profiles
        ]
        return rounded, len(statements)

    whole, few = measured(frame)
    assert whole[3][1]["repeated_rows"] == 7
    monkeypatch.setattr("healthlib.sources.duckdb.source.FEW_ROWS", 0)
    assert measured(frame)[0] == whole
    monkeypatch.setattr(files, "BLOCK_ROWS", 100)
    monkeypatch.setattr(plan, "FEW_VALUES", 10)
    monkeypatch.setattr(profiler, "ROWS_WORTH_SPARING", 10)
    by_day, many = measured(frame, rows_per_query=200)
    assert by_day == whole
    assert many >= few + 11
    monkeypatch.setattr(plan, "CELLS_PER_QUERY", 100)
    by_column, some = measured(frame.iloc[np.random.default_rng(0).permutation(len(frame))], rows_per_query=200)
    assert by_column == whole
    assert some > few


def test_a_backfill_of_many_tables_is_saved_as_it_goes(project, monkeypatch):
    project.save(orders([10] * 3))
    project.configure("".join(f'[tables.{x}]\nfile = "orders.parquet"\ntime_column = "day"\n' for x in "abcde"))
    monkeypatch.setattr(measuring, "MOST_UNSAVED", 20)  # a table has 3 days of 5 columns
    monitor, saved = project.monitor(morning_after(2)), []
    measuring.profile(
        monitor, first=day(0), last=day(2), progress=lambda _: saved.append(len(monitor.history.get(TableState)))
    )
    assert saved == [0, 0, 2, 2, 4, 4]
    assert len(monitor.history.get(TableState)) == 5
