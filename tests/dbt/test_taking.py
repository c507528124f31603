"""What is taken from a manifest, on handmade ones."""

import json

import pandas as pd
import pytest

from healthlib.config import load
from tests.support import models
from tests.support.shop import rows_of

SOURCE = '[sources.own]\nduckdb = "shop.duckdb"\n[dbt]\nmanifest = "manifest.json"\nsource = "own"\n'


def dbt_test(kind, column, **config):
    return {
        "resource_type": "test",
        "name": f"{kind}_{column}",
        "attached_node": "model.shop.orders",
        "test_metadata": {"name": kind, "kwargs": {"column_name": column}},
        "config": config,
    }


def build(project, rows, *tests, adapter="duckdb", extra="", **config):
    more = {"config": {"materialized": "table", "event_time": "day"} | config}
    models.build(project.folder, rows, {"orders": ("SELECT * EXCLUDE (n) FROM rows", more)})
    raw = json.loads((project.folder / "manifest.json").read_text())
    raw["nodes"] |= {f"test.shop.{test['name']}": test for test in tests}
    raw["metadata"]["adapter_type"] = adapter
    (project.folder / "manifest.json").write_text(json.dumps(raw))
    project.configure(SOURCE + extra)
    return load(project.path).table("orders")


def with_ids_of_the_last_day(change):
    rows = rows_of(0, 20).astype({"id": "Int64"})
    last = rows.index[rows.n == 20]
    rows.loc[last[:5], "id"] = change(rows.id[last[5:10]].to_numpy())
    return rows


@pytest.mark.parametrize(
    ("config", "extra", "status"),
    [
        ({}, "", "alert"),
        ({"severity": "warn"}, "", "warning"),
        ({"severity": "WARN", "warn_if": ">5"}, "", "ok"),
        ({"warn_if": ">100"}, "", "alert"),  # dbt's error_if is still != 0
        ({"warn_if": ">4", "error_if": ">5"}, "", "warning"),
        ({"warn_if": ">2", "error_if": ">=5"}, "", "alert"),
        ({"severity": "warn"}, '[tables.orders]\nkey = "id"', "alert"),
    ],
)
def test_five_duplicates_are_judged_as_dbt_judges_them(project, config, extra, status):
    table = build(project, with_ids_of_the_last_day(lambda ids: ids), dbt_test("unique", "id", **config), extra=extra)
    [found] = project.alert(20, "--json").json["tables"]
    assert (table.key, found["status"]) == (("id",), status), found


@pytest.mark.parametrize(
    ("config", "code"), [({}, 1), ({"severity": "warn"}, 0), ({"error_if": ">4"}, 1), ({"error_if": ">5"}, 0)]
)
def test_five_empty_keys_are_told_only_if_dbt_fails_on_them(project, config, code):
    tests = dbt_test("unique", "id"), dbt_test("not_null", "id", **config)
    build(project, with_ids_of_the_last_day(lambda _: pd.NA), *tests, meta={"healthlib": {"auto": False}})
    assert project.alert(20).code == code


@pytest.mark.parametrize(
    ("adapter", "strategy", "key"),
    [
        *((adapter, None, ("id",)) for adapter in ("snowflake", "bigquery", "databricks")),
        ("snowflake", "delete+insert", ()),
        ("postgres", None, ()),
        ("postgres", "merge", ("id",)),
    ],
)
def test_a_unique_key_is_the_key_where_rows_are_merged(project, adapter, strategy, key):
    config = {"materialized": "incremental", "unique_key": "id", "incremental_strategy": strategy}
    assert build(project, rows_of(0, 1), adapter=adapter, **config).key == key


def test_each_owner_is_named(project, webhook):
    build(project, rows_of(0, 30, nulls=[30]), meta={"owner": ["U0123ABCD", {"name": "Finance"}, "U0456EFGH"]})
    project.alert(30)
    [text] = webhook.texts
    assert all(name in text for name in ("<@U0123ABCD>", "Finance", "<@U0456EFGH>"))


@pytest.mark.parametrize(("adapter", "dialect"), [("databricks", "databricks"), ("redshift", "redshift"), ("own", "")])
def test_a_project_of_another_adapter_is_read_on_the_source_that_is_named(project, adapter, dialect):
    build(project, rows_of(0, 30, nulls=[30]), adapter=adapter)
    assert (project.alert(30).code, load(project.path).manifest.dialect) == (1, dialect)
    project.configure('[dbt]\nmanifest = "manifest.json"')
    assert "--source" in project.alert(30).err


def test_a_setting_that_cannot_be_taken_is_said(project):
    config = {"materialized": "incremental", "unique_key": "id || channel", "event_time": "date(day)"}
    build(project, rows_of(0, 20), dbt_test("unique", "id", error_if="between 1 and 5"), adapter="bigquery", **config)
    project.configure(SOURCE.partition("[dbt]")[0])
    outcome = project.run("add", str(project.folder / "manifest.json"), "--source", "own")
    said = outcome.out.partition("Could not take from dbt:")[2]
    assert all(f"orders: {name}: " in said for name in ("event_time", "unique_key", "unique_id")), outcome.text


def test_config_check_lists_a_test_that_came_later_and_cannot_be_taken(project):
    build(project, rows_of(0, 20), dbt_test("unique", "id", error_if="between 1 and 5"))
    outcome = project.run("config", "check")
    assert outcome.code == 0 and "Not taken from dbt: unique_id: " in outcome.out
