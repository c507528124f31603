"""What a warehouse is asked, run after run. Snowflake is fakesnow behind a mock, whose tokens and sizes are made up."""

import re
from datetime import date, datetime, timedelta

import pytest

from healthlib.model.profiles import DayProfile, Reading
from healthlib.sources import warehouse
from healthlib.sources.base import TooSlowError
from healthlib.tasks.measure import days as reading
from tests.support.engines import ENGINES, on_engines
from tests.support.project import day, morning_after

pytestmark = pytest.mark.full

COLUMNS = {"day": "date", "id": "int", "kind": "text"}
FREE = re.compile(r"SHOW |DESCRIBE |USE |SELECT SYSTEM\$LAST_CHANGE_COMMIT_TIME\(")


def rows_of(days):
    return [(day(number), number * 100 + at, "ab"[at % 2]) for number in days for at in range(12)]


@pytest.fixture
def snow(project, snowflake):
    snowflake.front.answers["LAST_CHANGE_COMMIT_TIME"] = "SELECT 1 AS token"
    return ENGINES["snowflake"](project, snowflake)


def wakes(snow, project, moment):
    """The run's outcome, and whether it sent a statement that needs a warehouse."""
    front = snow.server.front
    front.queries.clear()
    outcome = project.run("alert", "--json", "--now", moment.isoformat())
    return outcome, any(not FREE.match(sql) for sql in front.statements)


def test_a_day_of_hourly_runs_wakes_the_warehouse_twice(snow, project):
    rules = {
        "a": 'key = "id"',
        "b": 'max_age = "3d"',
        "c": 'references = { id = "a.id" }',
        "d": 'due = "08:00"',
        "e": '[[checks]]\ntable = "e"\nname = "n"\nsql = "select count(*) from e where day = :day"\nalert_if = "> 99"',
    }
    names = [*rules, *"fghi"]
    for name in names:
        snow.create(COLUMNS, rows_of(range(3)), name)
    snow.sql("CREATE VIEW j AS SELECT * FROM a")
    sections = (f'[tables.{x}]\n{snow.place(x)}\ntime_column = "day"\n{rules.get(x, "")}' for x in (*names, "j"))
    project.configure(f"[sources.shop]\n{snow.source()}\n" + "\n".join(sections))
    midnight, woken = datetime.fromisoformat(f"{day(4)}T00:05"), []
    assert wakes(snow, project, midnight - timedelta(hours=1))[1]
    for hour in range(24):
        if hour == 5:
            for name in names:
                snow.sql(f"INSERT INTO {name} SELECT day + 1, id + 100, kind FROM {name} WHERE day = '{day(2)}'")
            snow.server.front.answers["LAST_CHANGE_COMMIT_TIME"] = "SELECT 2 AS token"
        outcome, is_woken = wakes(snow, project, midnight + timedelta(hours=hour))
        woken += [hour] * is_woken
    assert (woken, outcome.code) == ([0, 5], 0), outcome.text
    assert {table["day"] for table in outcome.json["tables"]} == {str(day(3))}


@pytest.mark.parametrize(
    ("query", "is_read"),
    [("SELECT * FROM inner_view", True), ("SELECT * FROM base WHERE day < CURRENT_DATE", False)],
)
def test_a_view_that_reads_the_clock_is_read_on_every_run(snow, project, query, is_read):
    snow.create(COLUMNS, rows_of(range(3)), "base")
    snow.sql("CREATE VIEW inner_view AS SELECT * FROM base WHERE day < CURRENT_TIMESTAMP")
    snow.sql(f"CREATE VIEW orders AS {query}")
    snow.configure()
    morning = datetime.fromisoformat(morning_after(2))
    assert [wakes(snow, project, morning + timedelta(hours=hour))[1] for hour in (0, 1)] == [True, is_read]


def test_a_new_column_is_seen_though_no_row_was_written(snow, project):
    snow.create(COLUMNS, rows_of(range(3)))
    snow.configure()
    morning = datetime.fromisoformat(morning_after(2))
    wakes(snow, project, morning)
    snow.sql("ALTER TABLE orders ADD COLUMN more INT")
    assert wakes(snow, project, morning + timedelta(hours=1))[1]


def test_a_session_has_one_role_and_lists_one_schema(snow, project):
    snow.create(COLUMNS, rows_of(range(1)))
    snow.configure()
    project.alert(0)
    sent = snow.server.front.statements
    assert sent[0] == "USE SECONDARY ROLES NONE"
    assert {sql.partition(" IN ")[2] for sql in sent if "OBJECTS" in sql} == {
        f'SCHEMA "{snow.server.database}"."PUBLIC"'
    }


def test_a_month_is_priced_by_the_warehouses_size_and_idle_time(snow, project, monkeypatch):
    snow.create(COLUMNS, rows_of(range(1)))
    snow.configure()
    assert "default warehouse" in project.run("config", "check").out
    monkeypatch.setattr("healthlib.sources.snowflake.catalogue.Catalogue.warehouse", lambda _: ("Medium", 115))
    # Two minutes a day at four credits an hour
    assert "4.0 credits ($12) with a daily job, or 8.0 credits ($24)" in project.run("config", "check").out


def slowed(monkeypatch, engine, is_slow):
    """The statements that ran out of time. No server is really kept waiting."""
    with engine.connect() as source:
        session = type(source.session)
    stopped, run = [], session.run

    def limited(self, sql, limit):
        if is_slow(sql, limit):
            stopped.append(sql)
            raise TooSlowError(limit)
        return run(self, sql, limit)

    monkeypatch.setattr(session, "run", limited)
    return stopped


def days_in(sql):
    named = sorted(date.fromisoformat(each) for each in re.findall(r"'(20\d\d-\d\d-\d\d)", sql))
    return (named[-1] - named[0]).days if named else 0


@on_engines("spark", "snowflake")
def test_a_backfill_that_times_out_is_halved_and_kept_and_ends_in_later_runs(engine, project, monkeypatch):
    engine.create(COLUMNS, rows_of(range(60)))
    engine.configure()
    stopped = slowed(monkeypatch, engine, lambda sql, _: days_in(sql) > 50)
    clock = iter(range(0, 10**9, 3600))
    monkeypatch.setattr(reading, "monotonic", lambda: next(clock))  # each step takes longer than a run has
    stored, timeouts = [], []
    for _ in range(5):
        outcome = project.alert(59, "--json")
        stored.append(
            {each.day for each in project.monitor().history.get(DayProfile, "orders") if each.row_count == 12}
        )
        timeouts.append(len(stopped))
    assert day(59) in stored[0] and day(0) not in stored[0]
    assert stored[-1] == set(map(day, range(60)))
    assert timeouts[0] == timeouts[-1] > 0
    assert (outcome.code, outcome.json["tables"][0]["status"]) == (0, "ok")


def test_a_table_whose_newest_day_is_too_slow_costs_one_timeout_a_run(snow, project, monkeypatch):
    snow.create(COLUMNS, rows_of(range(20)))
    stopped = slowed(monkeypatch, snow, lambda sql, limit: limit != warehouse.BRIEFLY and days_in(sql) > 0)
    assert [("past its limit" in project.alert(19).text, len(stopped)) for _ in range(2)] == [(True, 2), (True, 3)]
    assert project.alert(19).code == 2


def test_past_days_that_are_too_slow_hold_up_no_others_and_are_not_tried_again(snow, project, monkeypatch):
    def is_slow(sql, limit):
        named = sorted(re.findall(r"'(20\d\d-\d\d-\d\d)", sql)) or [""]
        return limit != warehouse.BRIEFLY and any(named[0] <= str(day(number)) < named[-1] for number in (4, 5))

    snow.create(COLUMNS, rows_of(range(10)))
    stopped = slowed(monkeypatch, snow, is_slow)
    morning = datetime.fromisoformat(morning_after(9))
    runs = [(wakes(snow, project, morning + timedelta(hours=hour))[1], len(stopped)) for hour in range(3)]
    assert [is_woken for is_woken, _ in runs] == [True, True, False] and runs[0][1] == runs[2][1]
    stored = {each.day for each in project.monitor().history.get(DayProfile, "orders")}
    assert stored == {day(number) for number in range(10) if number not in (4, 5)}
    [table] = wakes(snow, project, morning + timedelta(hours=3))[0].json["tables"]
    assert table["status"] == "learning" and f"Not measured yet: {day(4)} to {day(5)}" in table["reason"]


def test_a_large_table_is_read_some_days_at_a_time_from_the_start(snow, project, monkeypatch):
    snow.create(COLUMNS, rows_of(range(60)))
    snow.configure()
    with snow.connect() as source:
        monkeypatch.setitem(vars(source.dialect), "cells_at_once", 12 * 3 * 40)
    assert project.alert(59).code == 0
    assert max(map(days_in, snow.server.front.statements)) == 40


def test_a_view_that_is_too_slow_to_count_is_tried_once_and_is_not_green(snow, project, monkeypatch):
    snow.create(COLUMNS, rows_of(range(20)))
    stopped = slowed(monkeypatch, snow, lambda _, limit: limit == warehouse.BRIEFLY)
    snow.configure('key = "id"')
    monkeypatch.setattr(reading, "UNSIZED_DAYS", 200)
    [table] = project.alert(19, "--json").json["tables"]
    assert (len(stopped), table["status"]) == (1, "warning")
    assert "changes to past days and reused keys" in table["reason"]


def test_a_new_metric_that_times_out_is_measured_newest_first_and_ends_in_later_runs(snow, project, monkeypatch):
    snow.create(COLUMNS, rows_of(range(40)))
    snow.configure()
    project.alert(39)
    stopped = slowed(monkeypatch, snow, lambda sql, limit: limit != warehouse.BRIEFLY and days_in(sql) > 10)
    snow.configure('[[metrics]]\nname = "total"\ntable = "orders"\nsql = "sum(id)"')
    filled = []
    for _ in range(3):
        stopped.clear()
        project.alert(39)
        filled.append({each.day for each in project.monitor().history.get(DayProfile, "orders") if each.custom})
        assert len(stopped) <= 2
    assert day(30) in filled[0] and day(0) not in filled[0]
    assert filled[-1] == set(map(day, range(40)))


def test_references_that_time_out_are_counted_on_the_days_that_fit(snow, project, monkeypatch):
    snow.create(COLUMNS | {"parent": "int"}, [(*row, row[1]) for row in rows_of(range(20))])
    stopped = slowed(monkeypatch, snow, lambda sql, _: "orphans" in sql and days_in(sql) > 5)
    snow.configure('references = { parent = "orders.id" }')
    assert project.alert(19).code == 0
    counted = {each.day for each in project.monitor().history.get(Reading, "orders") if each.value == 0}
    assert len(stopped) == 2 and counted == set(map(day, range(10, 20)))  # three recent days, and then 1 + 2 + 4


def test_one_slow_day_holds_up_neither_a_new_metric_nor_a_reference(snow, project, monkeypatch):
    def is_slow(sql, limit):
        named = sorted(re.findall(r"'(20\d\d-\d\d-\d\d)", sql)) or [""]
        return is_added and limit != warehouse.BRIEFLY and named[0] <= str(day(6)) < named[-1] <= str(day(12))

    snow.create(COLUMNS | {"parent": "int"}, [(*row, row[1]) for row in rows_of(range(12))])
    is_added, stopped = False, slowed(monkeypatch, snow, is_slow)
    project.alert(11)
    snow.configure('references = { parent = "orders.id" }\n[[metrics]]\nname = "m"\ntable = "orders"\nsql = "sum(id)"')
    is_added = True
    for _ in range(6):
        stopped.clear()
        project.alert(11)
    history = project.monitor().history
    figures = {each.day: figure for each in history.get(DayProfile, "orders") for figure in each.custom.values()}
    assert not stopped and [number for number in range(12) if figures[day(number)].error] == [6]
    assert f"profile --table orders --from {day(6)} --to {day(6)}" in figures[day(6)].error
    assert day(7) in {each.day for each in history.get(Reading, "orders") if each.value == 0}
