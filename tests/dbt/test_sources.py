"""What a dbt project says of its sources' freshness and its connection. Only the tests marked full run dbt itself."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from healthlib.config import load
from healthlib.profiling.freshness import is_stale
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.tasks.measure.freshness import read_freshness
from tests.support.dbt import dbt

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
LIMIT = {"error_after": {"count": 6, "period": "hour"}}
PROFILE = {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": "shop.duckdb"}}}

# The shop's rows were last loaded 2 hours ago and the web's 10, and the log of loads ends 20 hours ago.
RULES = {
    "column": ({"loaded_at_field": "loaded_at"}, None, 2),
    "instant": ({"loaded_at_field": "seen_at"}, None, 2),
    "filter": ({"loaded_at_field": "loaded_at"}, "channel = 'web' -- the shop is apart", 10),
    "filter_of_nothing": ({"loaded_at_field": "loaded_at"}, "channel = 'fax'", None),
    "expression": ({"loaded_at_field": "loaded_at - interval 7 hour"}, None, 9),
    "cast": ({"loaded_at_field": "cast(written as timestamp)"}, None, 2),
    "epoch": ({"loaded_at_field": "to_timestamp(seconds)"}, "channel <> 'web'", 2),
    "ahead": ({"loaded_at_field": "loaded_at + interval 3 day"}, None, -70),
    "query": ({"loaded_at_query": "select max(loaded_at) from {{ this }} where channel = 'web'"}, None, 10),
    "query_and_filter": ({"loaded_at_query": "select max(seen_at) from {{this}}"}, "channel = 'web'", 2),
    "query_of_a_log": ({"loaded_at_query": "{# the log #} select ended from {{ this.schema }}.loads"}, None, 20),
    "query_of_a_source": ({"loaded_at_query": "select ended from {{ source('raw', 'loads') }}"}, None, 20),
    "query_of_nothing": ({"loaded_at_query": "select ended from raw.loads where false"}, None, None),
}


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in ("TARGET", "PROFILE", "PROFILES_DIR"):
        for prefix in ("DBT", "DBT_ENGINE"):
            monkeypatch.delenv(f"{prefix}_{name}", raising=False)


def build(project, now):
    at = f"TIMESTAMP '{now:%F %T}'"
    project.sql(
        f"""CREATE SCHEMA raw; CREATE TABLE raw.loads AS SELECT {at} - INTERVAL 20 HOUR AS ended;
        CREATE TABLE raw.orders AS SELECT channel, {at} - to_hours(hours) AS loaded_at,
            timezone('UTC', loaded_at) AS seen_at, loaded_at::VARCHAR AS written, epoch(loaded_at) AS seconds
        FROM (VALUES ('shop', 2), ('web', 10), ('web', 30)) AS t(channel, hours)"""
    )
    (project.folder / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    (project.folder / "profiles.yml").write_text(json.dumps({"shop": PROFILE}))


def write_manifest(project, rule, condition=None):
    def source(name, **more):
        about = {"resource_type": "source", "package_name": "shop", "source_name": "raw", "name": name}
        return about | {"database": "shop", "schema": "raw", "identifier": name} | more

    orders = source("orders", relation_name='"shop"."raw"."orders"', freshness=LIMIT | {"filter": condition}, **rule)
    sources = {
        "source.shop.raw.orders": orders,
        "source.shop.raw.loads": source("loads", relation_name='"shop"."raw"."loads"'),
    }
    about = {"dbt_schema_version": "/manifest/v12.json", "project_name": "shop", "adapter_type": "duckdb"}
    (project.folder / "target").mkdir(exist_ok=True)
    (project.folder / "target/manifest.json").write_text(
        json.dumps({"metadata": about, "nodes": {}, "sources": sources})
    )


def read(project, now=NOW, name="raw.orders"):
    table = load(project.path).table(name)
    with connect(table, Budget(1)) as source:
        reading = read_freshness(source, now)
    return reading, is_stale(table, reading.exact, now)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
@pytest.mark.parametrize("name", RULES)
def test_a_source_was_loaded_when_its_rule_says_whatever_the_zone(project, name, zone):
    rule, condition, hours = RULES[name]
    build(project, NOW)
    write_manifest(project, rule, condition)
    project.configure(f'timezone = "{zone}"\n[dbt]')
    reading, stale = read(project)
    loaded = None if hours is None else (NOW - timedelta(hours=hours)).isoformat()
    assert (reading.error, reading.exact, stale) == (None, loaded, hours is None or hours > 6)


@pytest.mark.full
def test_the_verdicts_are_those_of_dbt_source_freshness(project):
    build(project, now := datetime.now(UTC))
    tables = [
        {"name": name, "identifier": "orders", "config": rule | {"freshness": LIMIT | {"filter": condition}}}
        for name, (rule, condition, _) in RULES.items()
    ]
    (project.folder / "models").mkdir()
    sources = {"sources": [{"name": "raw", "tables": [*tables, {"name": "loads"}]}]}
    (project.folder / "models/sources.yml").write_text(json.dumps(sources))
    with pytest.raises(AssertionError, match="ERROR STALE"):  # dbt exits 1
        dbt(project.folder, "source", "freshness")
    results = json.loads((project.folder / "target/sources.json").read_text())["results"]
    assert len(results) == len(RULES)
    project.configure('timezone = "America/Los_Angeles"\n[dbt]')
    for result in results:
        reading, stale = read(project, now, result["unique_id"].removeprefix("source.shop."))
        theirs = (result["status"], result["max_loaded_at"])
        assert ("error" if stale else "pass", reading.exact or "0001-01-01T00:00:00+00:00") == theirs, result


def test_a_rule_is_read_on_every_engine(project, engine):
    if not engine.is_database:
        pytest.skip("dbt has no adapter for files.")
    times = [NOW - timedelta(hours=hours) for hours in (10, 2)]
    rows = [(number, moment.replace(tzinfo=None), moment) for number, moment in enumerate(times)]
    engine.create({"id": "int", "plain": "datetime", "zoned": "instant"}, rows)
    engine.configure('timezone = "Asia/Tokyo"\nmax_age = "6h"\nfreshness_column = "plain"', time_column=None)
    table = load(project.path).table("orders")
    queries = [
        f"SELECT MAX({engine.quote(column)}) FROM {engine.path('orders')} WHERE {engine.quote('id')} = 0"
        for column in ("plain", "zoned")
    ]
    for sql, loaded in zip([*queries, None], [times[0], *times], strict=True):
        with connect(
            table.model_copy(update={"freshness_sql": sql, "is_loaded_in_utc": True}), Budget(10**9)
        ) as source:
            reading = read_freshness(source, NOW)
        assert (reading.error, reading.exact) == (None, loaded.isoformat())


@pytest.mark.parametrize(
    ("rule", "condition", "words"),
    [
        ({"loaded_at_query": "delete from {{ this }} returning loaded_at"}, None, "only reads"),
        ({"loaded_at_field": "loaded_at"}, "true; drop table raw.loads", "single statement"),
        ({"loaded_at_query": "select max(last_modified) from read_text('profiles.yml')"}, None, "disabled"),
        ({"loaded_at_query": "select {{ var('at') }}"}, None, "Jinja other than"),
        ({"loaded_at_query": "select :day"}, None, "has a parameter"),
        ({"loaded_at_query": "select loaded_at from {{ this }}"}, None, "one value"),
        ({"loaded_at_query": "select timestamp 'infinity'"}, None, "one value"),
        ({"loaded_at_field": "upper(channel)"}, None, "cast it to a timestamp"),
        ({"loaded_at_field": "loaded_at"}, "region = 1", "failed"),
    ],
)
def test_a_rule_that_writes_or_gives_no_time_is_an_error(project, rule, condition, words):
    build(project, NOW)
    write_manifest(project, rule, condition)
    project.configure("[dbt]")
    error = read(project)[0].error
    assert (words in error, "WEB" in error) == (True, False), error
    assert project.sql("SELECT count(*) FROM raw.orders, raw.loads") == [(3,)]


def test_the_job_alerts_by_the_rule_until_the_config_replaces_it(project):
    build(project, NOW)
    write_manifest(project, *RULES["filter"][:2])
    config = 'timezone = "Europe/Paris"\n[dbt]\nselect = "raw.orders"\n[tables."raw.orders"]\nprofile = false\n'
    project.configure(config)
    [finding] = project.run("alert", "--json", "--now", NOW).json["findings"]
    assert "last loaded 2026-03-10 03:00 CET, 10 h ago" in finding["message"]
    assert project.run("config", "check").code == 0
    project.configure(config + 'freshness_column = "loaded_at"')
    assert read(project)[0].exact == "2026-03-10T09:00:00+00:00"  # 10:00 in Paris
    project.configure(config)
    project.sql("DROP TABLE raw.orders")
    assert read(project)[0].exact == "missing"


@pytest.mark.parametrize(
    ("variables", "database"),
    [
        ({}, "shop-dev"),
        ({"DBT_ENGINE_TARGET": "prod"}, "shop-prod"),
        ({"DBT_ENGINE_TARGET": "dev", "DBT_TARGET": "prod"}, "shop-dev"),
        ({"DBT_ENGINE_TARGET": "", "DBT_TARGET": "prod"}, "shop-prod"),
        ({"DBT_ENGINE_PROFILE": "other", "DBT_PROFILE": "shop"}, "other-dev"),
        ({"DBT_PROFILE": "other"}, "other-dev"),
        ({"DBT_ENGINE_PROFILES_DIR": "ci", "DBT_PROFILES_DIR": "."}, "cishop-dev"),
        ({"DBT_PROFILES_DIR": "ci"}, "cishop-dev"),
    ],
)
def test_the_connection_is_the_one_that_dbt_chooses(project, monkeypatch, variables, database):
    def profile(name):
        outputs = {target: {"type": "duckdb", "path": f"{name}-{target}.duckdb"} for target in ("dev", "prod")}
        return {"target": "dev", "outputs": outputs}

    write_manifest(project, {})
    (project.folder / "dbt_project.yml").write_text("profile: shop")
    for folder in ("", "ci"):
        (project.folder / folder).mkdir(exist_ok=True)
        profiles = {name: profile(folder + name) for name in ("shop", "other")}
        (project.folder / folder / "profiles.yml").write_text(json.dumps(profiles))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    project.configure("[dbt]")
    assert load(project.path).table("raw.orders").connection.address == f"{database}.duckdb"
