"""`config check`."""

import pytest

from tests.support.project import day, orders

LIMIT = '[[checks]]\ntable = "orders"\nalert_if = "> 0"\n'
OTHER = '[tables.raw]\nfile = "orders.parquet"\ntime_column = "day"\n[[compare]]\nsource = "raw"\ntarget = "orders"\n'


def errors(project):
    outcome = project.run("config", "check", "--json")
    found = [each["message"] for each in outcome.json["remarks"] if each["level"] == "error"]
    assert (outcome.code, outcome.json["ok"]) == (2 if found else 0, not found)
    return found


def test_a_good_config_passes_and_nothing_is_stored_or_sent(project, webhook):
    selectors = 'ignore = ["Email", "amount.max", "schema", "*.null_rate"]\nsensitivity = { row_count = "low" }'
    project.watch(orders([5]), f'key = "id"\nmax_age = "1h"\n{selectors}\n{OTHER}columns = {{ id = "ID" }}')
    outcome = project.run("config", "check")
    assert (outcome.code, outcome.out.splitlines()[-1]) == (0, "healthlib.toml is valid.")
    assert (webhook.requests, "s3cr3t" in outcome.text, (project.folder / "data").exists()) == ([], False, False)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('key = "idd"', "Did you mean 'id'?"),
        ('ignore = ["emial"]', "Did you mean 'email'?"),
        ('sensitivity = { "amount.maxx" = 2 }', "Did you mean 'max'?"),
        ('where = "chanel = 1"', "chanel"),
        ("placeholders = { day = 3 }", "does not fit 'day'"),
        (f'{LIMIT}metric = "null_rate"\ncolumn = "amont"', "Did you mean 'amount'?"),
        (f'{LIMIT}metric = "mean"\ncolumn = "channel"', "does not fit channel"),
        (f'{LIMIT}name = "q"\nsql = "drop table orders"', "only reads"),
        (f'{LIMIT}name = "q"\nsql = "select id from orders"', "several rows"),
        (f'{OTHER}columns = {{ id = "idd" }}', "which orders lacks"),
        ('[tables.gone]\nfile = "gone.csv"', "gone.csv"),
        ('[history]\npath = "orders.parquet/h.duckdb"', "h.duckdb"),
        ('[history]\npath = "healthlib.toml"', "healthlib.toml"),
    ],
)
def test_each_problem_is_named(project, settings, message):
    project.watch(orders([5]), settings)
    [found] = errors(project)
    assert message in found


def test_a_webhook_that_is_unset_warns_and_one_that_is_no_url_fails(project, monkeypatch):
    project.watch(orders([5]), 'webhook_env = "TEAM_HOOK"')
    monkeypatch.delenv("TEAM_HOOK", raising=False)
    assert (errors(project), "$TEAM_HOOK is not set" in project.run("config", "check").out) == ([], True)
    monkeypatch.setenv("TEAM_HOOK", "xoxb-hunter2")
    assert errors(project) == ["$TEAM_HOOK does not hold a URL. Set it to the full address."]


def test_a_wrong_password_is_one_error_for_the_source(project, postgres):
    dsn = postgres.dsn_of("postgres", "hunter2")
    project.configure(f'[sources.s]\npostgres = "{dsn}"\n[tables.a]\nsource = "s"\n[tables.b]\nsource = "s"')
    [found] = errors(project)
    assert "hunter2" not in found


def test_every_engine(engine):
    engine.create({"day": "date", "id": "int"}, [(day(0), 1)])
    query = f'{LIMIT}name = "q"\nsql = "select count(*) from orders where day = :day"'
    engine.configure(f'max_age = "1h"\nwhere = "id > 0"\n{query}')
    assert errors(engine.project) == []
    engine.configure('max_age = "1h"\nfreshness_column = "dy"')
    assert "Did you mean 'day'?" in errors(engine.project)[0]


def test_bigquery_is_not_billed(project, mock_bigquery):
    partitioned = {"timePartitioning": {"type": "DAY", "field": "loaded"}}
    mock_bigquery.add_table("p.d.orders", "day DATE, loaded DATE", **partitioned)
    table = '[tables.orders]\nsource = "s"\ntable = "d.orders"\ntime_column = "day"\nmax_age = "1h"'
    project.configure(f'[sources.s]\nbigquery = "p"\n{table}\n{LIMIT}name = "q"\nsql = "select count(*) from orders"')
    assert (errors(project), mock_bigquery.ran) == ([], [])
