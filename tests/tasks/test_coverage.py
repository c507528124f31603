"""What is not watched."""

import json
import shlex

import pytest

from tests.support import models
from tests.support.engines import on_engines
from tests.support.pages import Page, set_clock
from tests.support.project import day, morning_after, orders
from tests.support.servers import free_port
from tests.support.shop import rows_of

SHOP = '[sources.shop]\nduckdb = "shop.duckdb"\n'
DBT = {
    "raw": "select * exclude (n) from rows",
    "payments": "select day, id, amount from {raw}",
    "countries": ("select 'DE' as code", {"resource_type": "seed", "config": {}}),
    "plans": ("select 1 as dbt_scd_id, 'pro' as plan", {"resource_type": "snapshot", "config": {}}),
}


def watched(name, address, more=""):
    return f'[tables.{name}]\nsource = "shop"\ntable = "{address}"\n{more}\n'


def unwatched(project):
    return [table["table"] for table in project.run("coverage", "--json").json["unwatched"]]


@pytest.fixture
def shop(project):
    project.save(orders([20] * 3))
    rows = f"AS FROM '{project.folder}/orders.parquet'"
    project.sql(
        f'CREATE SCHEMA old; CREATE TABLE orders {rows}; CREATE TABLE old.orders {rows}; CREATE VIEW "Odd one" {rows}'
    )
    return project


@pytest.mark.parametrize("is_measured", [False, True])
@pytest.mark.parametrize(
    ("address", "rest"),
    [("orders", "old.orders"), ("main.ORDERS", "old.orders"), ("old.orders", "orders")],
)
def test_a_table_is_known_however_it_is_spelt_and_told_from_its_namesake(shop, address, rest, is_measured):
    shop.configure(SHOP + watched("sales", address))
    if is_measured:
        assert shop.run("profile").code == 0
    assert sorted(unwatched(shop)) == ["Odd one", rest]


def test_each_command_that_it_gives_watches_its_table(shop):
    shop.configure(SHOP)
    assert shop.run("coverage").out.startswith("0 of 3 tables are watched.")
    for table in shop.run("coverage", "--json").json["unwatched"]:
        assert shop.run(*shlex.split(table["command"])[1:], "--now", morning_after(2)).code == 0
    assert shop.run("coverage").out.startswith("3 of 3 tables are watched.")


def test_watched_tables_with_no_key_or_freshness_are_listed(shop):
    tables = {
        "whole": "",
        "keyed": 'key = ["id"]',
        "timed": 'time_column = "day"',
        "manual": 'time_column = "day"\nauto = false\nkey = ["id"]',
        "aged": 'max_age = "1d"\nprofile = false',
    }
    shop.configure(SHOP + "".join(watched(name, "orders", keys) for name, keys in tables.items()))
    found = shop.run("coverage", "--json").json
    assert (found["no_key"], found["no_freshness"]) == (["whole", "timed"], ["whole", "keyed", "manual"])


def test_a_source_that_cannot_be_listed_is_said_and_costs_no_other(shop, monkeypatch):
    monkeypatch.setattr("healthlib.sources.postgres.connecting.FIRST_PAUSE", 0.001)
    shop.configure(f'[sources.down]\npostgres = "postgresql://me:hunter2@127.0.0.1:{free_port()}/shop"\n{SHOP}')
    outcome = shop.run("coverage")
    assert outcome.code == 2 and "1 source could not be listed" in outcome.out and "old.orders" in outcome.out
    assert "it does not answer" in outcome.err and "hunter2" not in outcome.text


def test_a_history_in_the_watched_database_is_left_out(project, postgres):
    postgres.sql("CREATE TABLE orders AS SELECT 1 AS id; CREATE TABLE table_health AS SELECT 1 AS id")
    places = f'[history]\npostgres = "{postgres.dsn}"\n[sources.shop]\npostgres = "{postgres.dsn}"\n'
    project.configure(places + watched("orders", "orders"))
    assert project.run("profile").code == 0
    assert unwatched(project) == ["public.table_health"]


@on_engines(is_database=True)
def test_every_engine_tells_its_watched_table_from_the_others(engine):
    for name in ("orders", "refunds"):
        engine.create({"day": "date"}, [(day(0),)], name)
    engine.configure()
    assert [
        name.casefold()
        for name in unwatched(engine.project)
        if "orders" in name.casefold() or "refunds" in name.casefold()
    ] == [engine.listed_as.format("refunds").casefold()]


@pytest.fixture
def built(project, monkeypatch):
    models.build(project.folder, rows_of(0, 3), DBT)
    manifest = json.loads((project.folder / "manifest.json").read_text())
    manifest["nodes"]["model.shop.helper"] = manifest["nodes"]["model.shop.raw"] | {
        "name": "helper",
        "relation_name": None,
        "config": {"materialized": "ephemeral"},
    }
    (project.folder / "manifest.json").write_text(json.dumps(manifest))
    project.sql("CREATE TABLE by_hand AS SELECT 1 AS id")
    project.configure(SHOP)
    monkeypatch.chdir(project.folder)
    return project


def test_adding_a_dbt_project_says_what_it_left_out_and_each_can_be_added(built):
    said = built.run("add", "manifest.json", "--source", "shop", "--now", morning_after(3)).out
    for line in ("countries. A seed is watched only", "plans. A snapshot is watched only", "helper. An ephemeral"):
        assert f"Left out {line}" in said
    rest = built.run("coverage", "--json").json["unwatched"]
    assert [table["table"] for table in rest] == ["countries", "plans", "by_hand"]
    for table in rest:
        assert built.run(*shlex.split(table["command"])[1:], "--now", morning_after(3)).code == 0
    assert built.run("coverage").out.startswith("5 of 5 tables are watched.")


def test_what_is_not_selected_can_be_added_and_what_is_excluded_cannot(built):
    built.configure(f'{SHOP}[dbt]\nmanifest = "manifest.json"\nsource = "shop"\nselect = ["raw"]\nexclude = ["p*s"]')
    rest = {
        table["table"]: (table["why"], table["command"]) for table in built.run("coverage", "--json").json["unwatched"]
    }
    assert rest["countries"] == ("It is not selected under [dbt].", "healthlib add manifest.json --select countries")
    assert rest["payments"] == rest["plans"] == ("It is excluded under [dbt].", None)


def test_a_model_that_was_removed_can_be_added_again_and_one_that_a_pattern_excludes_says_so(built):
    built.configure(f'{SHOP}[dbt]\nmanifest = "manifest.json"\nsource = "shop"\nexclude = ["payments", "pl*"]')
    assert built.run("add", "manifest.json", "--select", "payments", "--now", morning_after(3)).code == 0
    assert unwatched(built) == ["countries", "plans", "by_hand"] and "[tables" not in built.path.read_text()
    assert "left out by 'pl*' in exclude" in built.run("add", "manifest.json", "--select", "plans").err


def test_a_table_is_watched_whichever_source_or_section_leads_to_it(built):
    other = '[sources.other]\nduckdb = "./shop.duckdb"\n[tables.mine]\nsource = "other"\ntable = "by_hand"\n'
    dbt = '[dbt]\nmanifest = "manifest.json"\nsource = "shop"\nselect = ["raw"]\n'
    built.configure(SHOP + other + watched("paid", "payments") + dbt)
    assert unwatched(built) == ["countries", "plans"]


def test_a_table_that_was_never_read_is_not_watched_and_hides_no_namesake(shop):
    shop.configure(SHOP + watched("sales", "gone.orders"))
    assert shop.run("profile").code == 2
    found = shop.run("coverage", "--json").json
    assert (found["watched"], found["unread"], len(found["unwatched"])) == (0, ["sales"], 3)


def test_one_click_on_the_add_page_watches_a_table(shop, monkeypatch):
    shop.configure(SHOP + watched("orders", "orders") + watched("odd", "Odd one"))
    set_clock(monkeypatch, morning_after(2))
    page = Page(shop, "Add a table")
    assert "2 of 3 tables are watched" in page.text and "old.orders Not watched, in shop." in page.text
    assert "Added orders_2" in page.press("Watch").text and "3 of 3 tables are watched" in page.text
    assert shop.monitor().config.table("orders_2").address == "old.orders"
