"""Custom SQL checks, on every engine."""

import json
import re
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

import pytest

from healthlib.model.profiles import Reading
from tests.support.project import day, morning_after, orders

DOCS = Path(__file__).parents[2] / "docs" / "metrics.md"
COLUMNS = {"day": "date", "id": "int", "email": "text"}
ROWS = [
    (day(0), 1, "ann@example.com"),
    (day(1), 2, "bob@example.com"),
    (day(1), 3, None),
    (day(3), 4, "cy@example.com"),
]


def check(sql, alert_if="> 0", on='table = "orders"', extra=""):
    return f'\n[[checks]]\nname = "mine"\n{on}\nsql = {json.dumps(sql)}\nalert_if = "{alert_if}"\n{extra}\n'


@pytest.fixture
def shop(project):
    """Configure one check on a DuckDB source, which watches no table."""
    frame = orders([3, 0, 5, 2])
    project.save(frame)
    project.sql(f"CREATE TABLE orders AS FROM '{project.folder / 'orders.parquet'}'")

    def configure(sql, alert_if="> 0", extra=""):
        project.configure('[sources.shop]\nduckdb = "shop.duckdb"' + check(sql, alert_if, 'source = "shop"', extra))

    return configure


def everything_stored(project):
    return project.stored_text()


def test_a_value_is_judged_and_stored(engine):
    engine.create(COLUMNS, ROWS)
    sql = f"select count(*) as total, count(*) - count(email) as n from {engine.path('orders')};"
    engine.configure("profile = false" + check(sql, extra='column = "N"'))
    outcome = engine.project.alert(3, "--json")
    [finding] = outcome.json["findings"]
    assert (outcome.code, finding["check"], finding["value"], finding["high"]) == (1, "mine", 1, 0)
    assert finding["message"] == "mine: N was 1; the check alerts if it is > 0."
    assert [each.value for each in engine.project.monitor().history.get(Reading)] == [1]


def test_a_query_with_a_day_is_backfilled_and_backtested(engine):
    engine.create(COLUMNS, ROWS)
    sql = f"select count(*) from {engine.path('orders')} where day = :day and ':day' like ':d%'"
    engine.configure("profile = false" + check(sql, "!= 1"))
    window = ("--from", day(0), "--to", day(3))
    assert engine.project.run("profile", *window).code == 0
    findings = engine.project.run("backtest", "--json", *window).json["findings"]
    assert [(each["day"], each["value"]) for each in findings] == [(str(day(1)), 2), (str(day(2)), 0)]


def test_a_day_starts_and_ends_in_the_tables_zone(engine):
    midnight = datetime.combine(day(0), time(15), UTC)  # in Tokyo
    engine.create({"day": "instant"}, [(midnight + timedelta(hours=hours),) for hours in (-1, 0, 23, 24)])
    sql = f"select count(*) from {engine.path('orders')} where day >= :day_start and day < :day_end"
    engine.configure('profile = false\ntimezone = "Asia/Tokyo"' + check(sql))
    engine.project.run("profile", "--from", day(0), "--to", day(2))
    assert [each.value for each in engine.project.monitor().history.get(Reading)] == [1, 2, 1]


@pytest.mark.parametrize(
    ("select", "alert_if", "code"),
    [("max(email)", "> 0", 2), ("email", "any rows", 1), ("cast(email as {})", "> 0", 2)],
)
def test_text_reaches_neither_the_history_nor_slack(engine, webhook, select, alert_if, code):
    engine.create(COLUMNS, ROWS)
    sql = f"select {select.format(engine.types['int'])} from {engine.path('orders')}"
    engine.configure("profile = false" + check(sql, alert_if))
    outcome = engine.project.alert(3)
    assert (outcome.code, len(webhook.texts)) == (code, 1)
    assert "example.com" not in outcome.text + webhook.texts[0] + everything_stored(engine.project)


@pytest.mark.parametrize("select", ["regexp_matches('a', email || '(')::int", "error(email)", "(id * 7001)::tinyint"])
def test_duckdb_repeats_no_cell_that_it_does_not_quote(shop, project, select):
    shop(f"select max({select}) from orders")
    outcome = project.alert(3, "--dry-run")
    assert outcome.code == 2 and "failed on a value" in outcome.text
    assert "example.com" not in outcome.text and "700100000" not in outcome.text


@pytest.mark.parametrize("sql", ["delete from {}", "select 1; commit; begin read write; delete from {}"])
def test_a_write_is_an_error_and_changes_nothing(engine, sql):
    engine.create(COLUMNS, ROWS)
    engine.configure("profile = false" + check(sql.format(engine.path("orders"))))
    assert engine.project.alert(3).code == 2
    assert engine.count() == 4


def test_the_engine_stops_a_write_that_parsing_cannot_see(project, postgres):
    postgres.sql(
        "CREATE TABLE t AS SELECT 1 AS n;CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM t RETURNING n' LANGUAGE sql"
    )
    project.configure(f'[sources.s]\npostgres = "{postgres.dsn}"' + check("select wipe()", on='source = "s"'))
    assert (project.alert(0).code, postgres.sql("SELECT n FROM t")) == (2, [(1,)])


@pytest.mark.parametrize(
    ("sql", "extra", "message"),
    [
        ("select id from orders", "", "several rows"),
        ("select id from orders where false", "", "no row"),
        ("select max(id) from orders where false", "", "NULL"),
        ("select 0 as total", 'column = "totl"', "no column 'totl'. Did you mean 'total'?"),
        ("select 0, 0", "", "Set column"),
        ("select 0 as n, 1 as n", 'column = "n"', "several columns called 'n'"),
        ("pivot orders on email using count(*)", 'column = "n"', "no column 'n'"),
        ("select 0 / 0", "", "NaN or infinity"),
        ("select [1]", "", "Cast it to a number"),
        ("select max(day) from orders", "", "returns a time, and alert_if holds a number"),
        ("select count(*) from nowhere", "", "nowhere"),
        ("select count(*) from 'orders.parquet'", "", "mine: "),
        ("select count(*) from range(1000000000000) where hash(range) = 1", 'timeout = "50ms"', "time limit"),
    ],
)
def test_what_cannot_be_judged_is_an_error(project, shop, sql, extra, message):
    shop(sql, extra=extra)
    outcome = project.alert(3, "--json")
    [error] = outcome.json["errors"]
    assert (outcome.code, outcome.json["findings"]) == (2, [])
    assert message in error["message"]
    assert "example.com" not in error["message"]


@pytest.mark.parametrize(
    ("sql", "alert_if", "message"),
    [
        ("select * from orders where id < 0", "any rows", None),
        ("select * from range(5000)", "any rows", "at least 1,000 rows"),
        ("select 9007199254740993", "> 9007199254740992", "was 9,007,199,254,740,993;"),
        ("select 0.1::double", "> 0.1", None),
        ("select 0.0500001", "> 5%", "was 5.00001%;"),
        ("select true", "= 1", "was 1;"),
        ("select max(day) from orders", "< 2026-03-06", "was 2026-03-05;"),
        ("select timestamptz '2026-03-05 12:00+02'", "> 2026-03-05T10:00:00Z", None),
    ],
)
def test_values_are_compared_exactly(project, shop, sql, alert_if, message):
    shop(sql, alert_if)
    outcome = project.alert(3)
    assert outcome.code == bool(message)
    assert (message or "OK ") in outcome.out


def test_a_check_of_its_own_judges_yesterday_and_sees_late_rows(project, shop, webhook):
    shop("select count(*) from orders where day = :day", "< 3")
    [finding] = project.alert(3, "--json").json["findings"]
    assert (finding["table"], finding["day"], finding["value"]) == ("mine", str(day(3)), 2)
    assert len(project.monitor().history.get(Reading)) == 90
    project.sql(f"INSERT INTO orders (day) VALUES ('{day(3)}')")
    assert (project.alert(3).code, len(webhook.texts)) == (0, 2)


def test_days_before_the_data_began_are_no_fault(project, shop):
    shop("select avg(amount) from orders where day = :day and day >= '2026-03-04'", "< 0")
    assert project.run("profile", "--now", morning_after(3)).code == 0
    assert project.alert(3).code == 0
    assert project.alert(4).code == 2


def test_a_day_that_fails_does_not_end_the_backfill(project, shop):
    shop("select if(count(*) = 0, error('empty'), count(*)) from orders where day = :day", "< 0")
    project.alert(3)
    readings = project.monitor().history.get(Reading)
    assert [each.value for each in readings[-4:]] == [3, None, 5, 2]
    assert [each.day for each in readings if each.error] == [day(1)]


def test_bigquery_backfills_only_on_request(project, mock_bigquery):
    mock_bigquery.answer("EXTRACT", "n INT64", [(0,)])
    project.configure('[sources.s]\nbigquery = "p"' + check("SELECT EXTRACT(DAY FROM :day)", on='source = "s"'))
    assert (project.alert(9).code, len(mock_bigquery.ran)) == (0, 3)


def test_a_day_that_is_not_due_is_pending_and_one_before_the_first_row_is_not_judged(project):
    project.watch(
        orders([5, 5]), "auto = false\nsettle_days = 1" + check("select count(*) from orders where day = :day", "< 1")
    )
    assert [project.alert(number).code for number in (2, 3)] == [0, 1]
    findings = project.run("backtest", "--json", "--now", morning_after(3)).json["findings"]
    assert [each["day"] for each in findings] == [str(day(2))]


def test_a_table_that_is_measured_whole_or_has_ended_still_runs_its_queries(project):
    project.save(orders([5, 1]))
    daily = check("select count(*) from orders where day = :day", "< 2")
    project.configure(f'[tables.orders]\nfile = "orders.parquet"{daily}')
    assert [each["day"] for each in project.alert(1, "--json").json["findings"]] == [str(day(1))]
    project.watch(orders([5, 1]), f"until = {day(1)}" + check("select count(*) from orders"))
    assert project.alert(30).code == 1


def test_an_edited_query_starts_afresh_and_an_edited_limit_is_replayed(project, shop):
    def findings(*arguments):
        shop(*arguments)
        return len(project.run("backtest", "--json", "--now", morning_after(3)).json["findings"])

    shop("select 5")
    project.alert(3)
    assert [findings("select 5", "> 4"), findings("select 5", "> 5"), findings("select 6", "> 4")] == [1, 0, 0]


def test_warn_only_does_not_fail_the_run(project, shop, webhook):
    shop("select 1", extra="warn_only = true")
    outcome = project.alert(3)
    assert (outcome.code, webhook.texts, "[warning]" in outcome.out) == (0, [], True)


def test_the_recipes(engine, monkeypatch):
    monkeypatch.setattr("healthlib.tasks.measure.queries.BACKTEST_DAYS", 3)
    recipes = "\n".join(re.findall(r"```toml\n(.*?)```", DOCS.read_text().partition("## Recipes")[2], re.DOTALL))
    now = datetime.now(UTC)
    yesterday = now.date() - timedelta(1)
    rows = [
        (number % 9, datetime.combine(yesterday, time.min, UTC), None if number < 2 else "a") for number in range(10)
    ]
    engine.create({"order_id": "int", "created_at": "instant", "email": "text"}, rows)
    engine.configure(f"profile = false\n{recipes}", time_column="created_at")
    findings = engine.project.run("alert", "--json", "--now", now.isoformat()).json["findings"]
    assert {each["check"]: each["value"] for each in findings} == {
        "no order for six hours": 0,
        "too few orders": 10,
        "orders without an email": 0.2,
        "duplicate orders": 1,
    }
