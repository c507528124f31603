"""The example project, built once by real dbt. Each test has a copy, and some then edit its manifest by hand."""

import json
import os
import shutil

import pytest

from healthlib.bundle import ROOT
from healthlib.config import load
from healthlib.config.dbt import manifest
from healthlib.errors import ConfigError
from healthlib.model.tables import KeptShape
from healthlib.sources.snowflake.client import options_of
from healthlib.tasks import status
from healthlib.ui.cache import config_at
from tests.support.dbt import dbt
from tests.support.project import day, morning_after

pytestmark = pytest.mark.full

LAST = 41
ALL = {"raw.orders", "raw.customers", "stg_orders", "fct_orders", "dim_customers", "weekly_revenue"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dbt")
    left_out = shutil.ignore_patterns("target", "logs", "data", "*.duckdb", "healthlib.toml")
    shutil.copytree(ROOT / "examples/dbt_shop", folder, dirs_exist_ok=True, ignore=left_out)
    dbt(folder, "build", "--vars", f"last_day: {day(LAST)}")
    return folder


@pytest.fixture
def shop(built, project, monkeypatch):
    for variable in [name for name in os.environ if name.startswith(("DBT_", "SHOP_"))]:
        monkeypatch.delenv(variable)
    shutil.copytree(built, project.folder, dirs_exist_ok=True)
    return project


def add(shop, *arguments):
    return shop.run("add", shop.folder / "target/manifest.json", "--now", morning_after(LAST), *arguments)


def edit(shop, change):
    path = shop.folder / "target/manifest.json"
    change(raw := json.loads(path.read_text()))
    path.write_text(json.dumps(raw))


def put_model(shop, name, like="fct_orders", **more):
    def change(raw):
        model = raw["nodes"][f"model.shop.{like}"] | {"name": name, "alias": name, "meta": {}, "tags": []}
        raw["nodes"][f"model.shop.{name}"] = model | {"config": {"materialized": "table"}} | more

    edit(shop, change)


def statuses(outcome):
    return {each["table"]: each["status"] for each in outcome.json["tables"]}


def test_one_command_watches_the_project_and_a_broken_source_is_one_message(shop, webhook):
    assert add(shop).code == 0
    assert shop.path.read_text().strip() == '[dbt]\nmanifest = "target/manifest.json"'
    tables = shop.monitor().config.tables
    assert {name: (each.time_column, each.period, each.key) for name, each in tables.items()} == {
        "raw.orders": ("created_at", "day", ("id",)),
        "raw.customers": (None, "day", ("id",)),
        "stg_orders": ("created_at", "day", ("order_id",)),
        "fct_orders": ("created_at", "day", ("order_id",)),
        "dim_customers": (None, "day", ("customer_id",)),
        "weekly_revenue": ("week", "week", ()),
    }
    [(rows,)] = shop.sql(f"SELECT count(*) FROM sales WHERE created_at::date = '{day(LAST)}'")
    stored = shop.run("history", "--table", "fct_*", "--from", day(LAST), "--json").json
    assert {each["num_rows"] for each in stored} == {rows}
    assert shop.alert(LAST).code == 0
    shop.sql(f"UPDATE raw.orders SET channel = NULL WHERE created_at::date = '{day(LAST)}'")
    assert {each["table"] for each in shop.alert(LAST, "--json").json["findings"]} == {"raw.orders", "stg_orders"}
    [text] = webhook.texts
    assert "raw.orders" in webhook.titles[0] and "stg_orders" in text


def test_what_the_manifest_says_becomes_keys(shop):
    shop.configure('[dbt]\n[defaults]\ndue = "04:00"\nholidays = "DE"\n[tables.weekly_revenue]\nowner = ""')
    tables = load(shop.path).tables
    assert {name: (each.upstream, each.exposures) for name, each in tables.items()} == {
        "raw.orders": ((), ()),
        "raw.customers": ((), ()),
        "stg_orders": (("raw.orders",), ()),
        "fct_orders": (("stg_orders",), ()),  # through an ephemeral model
        "dim_customers": (("raw.customers",), ("revenue_dashboard",)),
        "weekly_revenue": (("fct_orders",), ("revenue_dashboard",)),
    }
    facts, source = tables["fct_orders"], tables["raw.orders"]
    assert (facts.address, facts.tags, facts.owner) == ("shop.main.sales", ("finance",), ("Finance team",))
    assert (facts.due.hour, source.due.hour, facts.holidays, tables["weekly_revenue"].owner) == (6, 4, "DE", ())
    assert (facts.sensitivity, facts.references) == ({"amount": 1.5}, {"customer_id": "dim_customers.customer_id"})
    assert (source.max_age.total_seconds(), source.freshness_column) == (36 * 3600, "created_at")
    assert source.references == {"customer_id": "raw.customers.id"}
    assert tables["dim_customers"].key == ("customer_id",)  # name is unique too, and may be empty


def test_a_snapshot_is_keyed_by_its_versions(shop):
    (shop.folder / "snapshots").mkdir()
    (shop.folder / "snapshots/members.sql").write_text(
        "{% snapshot members %}{{ config(unique_key='member_id', strategy='check', check_cols='all') }}\n"
        "select range as member_id, if(range < {{ var('changed') }}, 'plus', 'basic') as plan from range(60)\n"
        "{% endsnapshot %}"
    )
    dbt(shop.folder, "snapshot", "--vars", "changed: 0")
    assert add(shop, "--select", "members").code == 0
    table = shop.monitor().config.table("members")
    assert (table.time_column, table.key, table.versions.of) == (None, ("dbt_scd_id",), ("member_id",))
    dbt(shop.folder, "snapshot", "--vars", "changed: 1")
    assert shop.alert(LAST + 1).code == 0
    shop.sql("UPDATE members SET dbt_valid_to = NULL")
    assert "1 value of member_id had more than one current row" in shop.alert(LAST + 2).out


def test_a_model_s_versions_are_kept_with_its_shape(shop):
    shop.sql(
        "CREATE TABLE plans AS SELECT range // 2 AS plan_id, DATE '2025-01-01' + 31 * (range % 2)::INT AS valid_from, "
        "if(range % 2 = 0, DATE '2025-02-01', NULL) AS valid_to FROM range(60)"
    )
    put_model(shop, "plans")
    assert add(shop, "--select", "plans").code == 0
    monitor = shop.monitor()
    monitor.take_shapes()
    table = monitor.config.table("plans")
    assert (table.key, table.versions.columns) == (("plan_id", "valid_from"), ("plan_id", "valid_from", "valid_to"))


def test_lineage_and_exposures_pass_through_what_is_not_selected(shop):
    shop.configure('[dbt]\nselect = ["raw.*", "tag:finance"]\nexclude = "weekly_*"')
    tables = load(shop.path).tables
    assert set(tables) == {"raw.orders", "raw.customers", "fct_orders"}
    assert (tables["fct_orders"].upstream, tables["fct_orders"].references) == (("raw.orders",), {})
    assert [name for name, each in tables.items() if each.exposures] == ["fct_orders", "raw.customers"]


def test_a_new_model_is_watched_and_a_deleted_one_is_closed(shop, webhook):
    assert add(shop, "--select", "dim_*").code == 0
    before, shown = shop.path.read_text(), config_at(shop.path)
    shop.sql(f"CREATE TABLE dim_sales AS FROM sales; DELETE FROM dim_sales WHERE created_at >= '{day(LAST)} 02:00'")
    put_model(shop, "dim_sales", meta={"healthlib": {"time_column": "created_at"}})
    assert set(config_at(shop.path).tables) == {*shown.tables, "dim_sales"}
    assert statuses(shop.alert(LAST, "--json")) == {"dim_customers": "learning", "dim_sales": "alert"}
    edit(shop, lambda raw: raw["nodes"].pop("model.shop.dim_sales"))
    assert [shop.alert(LAST).code for _ in range(2)] == [0, 0]
    assert (len(webhook.texts), "no longer" in webhook.texts[1], shop.path.read_text()) == (2, True, before)


def test_a_shape_is_worked_out_once_and_needs_no_connection_after(shop):
    shop.configure('[dbt]\nselect = "weekly_revenue"')
    assert shop.alert(LAST).code == 0
    shop.sql("INSERT INTO weekly_revenue SELECT * REPLACE (week - 2 AS week) FROM weekly_revenue")
    shop.alert(LAST)
    (shop.folder / "shop.duckdb").unlink()
    (shop.folder / "profiles.yml").unlink()
    [seen] = status.overview(shop.monitor(morning_after(LAST))).tables
    assert (seen.table.period, seen.summary.judged_day) == ("week", day(35))


def test_a_shape_waits_for_rows_and_gives_way_to_the_config(shop):
    shop.sql("CREATE TABLE fct_refunds AS FROM sales LIMIT 0")
    put_model(shop, "fct_refunds")
    shop.configure('[dbt]\nselect = "fct_refunds"')
    assert shop.alert(LAST).code == 2
    shop.sql("INSERT INTO fct_refunds FROM sales")
    assert statuses(shop.alert(LAST, "--json")) == {"fct_refunds": "ok"}
    shop.configure('[dbt]\nselect = "fct_refunds"\n[tables.fct_refunds]\ntime_column = ""')
    assert statuses(shop.alert(LAST, "--json")) == {"fct_refunds": "learning"}
    assert shop.monitor().config.table("fct_refunds").time_column is None


def test_a_model_with_two_likely_times_is_watched_whole(shop):
    shop.sql("CREATE TABLE fct_trips AS SELECT created_at AS seen_at, created_at AS heard_at, amount FROM sales")
    put_model(shop, "fct_trips")
    outcome = add(shop, "--select", "fct_trips")
    assert (outcome.code, "whole, once a day" in outcome.out, "Set time_column" in outcome.out) == (0, True, True)


def test_each_broken_model_costs_only_itself(shop):
    put_model(shop, "dim_never_built")
    put_model(shop, "dim_typo", alias="dim_customers", meta={"healthlib": {"dew": "06:00", "keep_values": "name"}})
    put_model(shop, "dim_misfit", alias="dim_customers", meta={"healthlib": {"week_start": "sunday"}})
    put_model(shop, "dim_lost", alias="dim_customers", meta={"healthlib": {"notify": "nobody"}})
    outcome = add(shop, "--select", "dim_*", "--json")
    assert (outcome.code, [each["table"] for each in outcome.json["tables"]]) == (2, ["dim_customers", "dim_misfit"])
    assert "no table 'shop.main.dim_never_built'" in outcome.json["failed"]["dim_never_built"]
    assert "Did you mean 'due'?" in outcome.json["failed"]["dim_typo"]
    assert "no channel 'nobody'" in outcome.json["failed"]["dim_lost"]
    assert load(shop.path).table("dim_typo").keep_values == ("name",)
    shop.sql("CREATE TABLE dim_never_built AS FROM dim_customers")
    found = statuses(shop.alert(LAST, "--json"))
    assert {name for name, each in found.items() if each == "error"} == {"dim_typo", "dim_lost"}


def test_a_wrong_key_of_a_parent_does_not_cost_its_child(shop):
    edit(shop, lambda raw: raw["nodes"]["model.shop.dim_customers"].update(meta={"healthlib": {"due": "soon"}}))
    shop.configure('[dbt]\nselect = ["dim_*", "fct_*"]')
    assert statuses(shop.alert(LAST, "--json")) == {"dim_customers": "error", "fct_orders": "ok"}


def test_a_deleted_model_that_the_config_names_stops_no_other(shop):
    check = '[[checks]]\ntable = "gone"\nmetric = "row_count"\nalert_if = "< 1"\n'
    shop.configure(f'[dbt]\nselect = "dim_*"\n[tables.gone]\ndue = "05:00"\n{check}')
    assert statuses(shop.alert(LAST, "--json")) == {"dim_customers": "learning", "gone": "error"}
    assert shop.run("remove", "--table", "gone").code == 0
    assert (shop.path.read_text(), shop.alert(LAST).code) == ('[dbt]\nselect = "dim_*"\n', 0)


def test_a_model_is_renamed_in_dbt_and_removed_by_exclusion(shop):
    shop.configure('[dbt]\nselect = "*customers*"\nexclude = "raw.*"\n[tables.dim_customers]\nowner = "U1"\n')
    shop.alert(LAST - 1)
    assert "from dbt" in shop.run("rename", "dim_customers", "customers").err
    shop.sql("ALTER TABLE dim_customers RENAME TO customers")
    put_model(shop, "customers", like="dim_customers")
    edit(shop, lambda raw: raw["nodes"].pop("model.shop.dim_customers"))
    assert shop.run("rename", "dim_customers", "customers").code == 0
    assert shop.alert(LAST).code == 0
    days = {each["partition_date"] for each in shop.run("history", "--table", "customers", "--json").json}
    assert (days, load(shop.path).table("customers").owner) == ({str(day(LAST)), str(day(LAST + 1))}, ("U1",))
    assert [each.table for each in shop.monitor().history.get(KeptShape)] == ["customers"]
    assert (shop.run("remove", "--table", "customers").code, load(shop.path).tables) == (0, {})


def test_a_table_that_was_added_by_hand_stays_as_it_is_and_gains_lineage(shop):
    shop.configure('[sources.mine]\nduckdb = "shop.duckdb"\n[tables.stg_orders]\nsource = "mine"\n')
    assert add(shop, "--select", "raw.orders").code == 0
    config = shop.monitor().config
    table = config.table("stg_orders")
    assert (config.settings.dbt.source, table.time_column, table.upstream) == ("mine", None, ("raw.orders",))


@pytest.mark.parametrize(
    ("metadata", "arguments", "message"),
    [
        ({"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v99.json"}, [], "version 99"),
        ({"dbt_schema_version": "https://schemas.getdbt.com/dbt/catalog/v1.json"}, [], "not its manifest"),
        ({"adapter_type": "oracle"}, [], "adapter 'oracle'"),
        ({"adapter_type": "postgres"}, [], "is for Postgres"),
        ({}, ["--select", "nothing_*"], "no table matches 'nothing_*'"),
        ({}, ["--select", "tag:finanse"], "Did you mean 'finance'?"),
        ({}, ["--select", "fct_order"], "Did you mean 'fct_orders'?"),
        ({}, ["--source", "nowhere"], "no source 'nowhere'"),
        ({}, ["--whole"], "only --source and --select"),
    ],
)
def test_bad_input_changes_nothing(shop, metadata, arguments, message):
    edit(shop, lambda raw: raw["metadata"].update(metadata))
    outcome = add(shop, *arguments)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not shop.path.exists() and not (shop.folder / "data").exists()


def test_a_project_that_was_never_built_is_not_added(shop):
    (shop.folder / "shop.duckdb").unlink()
    assert ("Has dbt built it?" in add(shop).err, shop.path.exists()) == (True, False)


def test_a_manifest_that_is_cut_short_or_missing_is_an_error_and_no_empty_project(shop):
    shop.configure("[dbt]")
    assert set(load(shop.path).tables) == ALL
    path = shop.folder / "target/manifest.json"
    path.write_bytes(path.read_bytes()[:50_000])
    assert "not a whole dbt manifest" in shop.alert(LAST).err
    path.unlink()
    assert "no dbt manifest" in shop.alert(LAST).err


def test_a_circle_through_the_project_is_refused(shop):
    shop.configure('[dbt]\n[tables."raw.orders"]\nupstream = "weekly_revenue"')
    with pytest.raises(ConfigError, match="circle"):
        load(shop.path)


def test_the_manifest_is_parsed_once_for_each_write(shop, monkeypatch):
    path = shop.folder / "target/manifest.json"
    first = manifest.read(path)
    manifest._read.cache_clear()  # as in a new process
    with monkeypatch.context() as patch:
        patch.delattr(manifest, "_extract")
        assert manifest.read(path) == first
    put_model(shop, "more")
    assert len(manifest.read(path).nodes) == len(first.nodes) + 1


def use_profile(shop, adapter, keys):
    edit(shop, lambda raw: raw["metadata"].update(adapter_type=adapter))
    outputs = {"dev": {"type": "duckdb"}, "prod": {"type": adapter, "threads": "{{ 2 + 2 }}", **keys}}
    target = "{{ env_var('SHOP_TARGET', 'prod') }}"
    (shop.folder / "profiles.yml").write_text(json.dumps({"shop": {"target": target, "outputs": outputs}}))


def test_postgres_is_reached_through_the_profile_and_no_password_is_written(shop, postgres, monkeypatch):
    user, password = postgres.new_user(), "it's a ${PASS} \\word"
    postgres.sql(f"ALTER USER {user} PASSWORD $${password}$$; CREATE TABLE people AS SELECT 1 AS id")
    postgres.sql(f"GRANT SELECT ON people TO {user}")
    put_model(shop, "people", database=postgres.name, schema="public")
    port, secret = "{{ env_var('SHOP_PORT') | as_number }}", '{{ env_var("SHOP_SECRET") }}'
    use_profile(
        shop, "postgres", {"host": "127.0.0.1", "port": port, "user": user, "pass": secret, "dbname": "postgres"}
    )
    monkeypatch.setenv("SHOP_PORT", str(postgres.port))
    assert "SHOP_SECRET, which is not set" in add(shop).err
    monkeypatch.setenv("SHOP_SECRET", password)
    outcome = add(shop, "--select", "people", "--json")
    assert (outcome.code, outcome.json["tables"][0]["rows"]) == (0, 1)
    assert "word" not in shop.path.read_text() + outcome.text
    monkeypatch.delenv("SHOP_SECRET")
    assert (shop.run("history").code, shop.alert(LAST).code) == (0, 2)


def test_a_bigquery_profile_gives_its_projects_and_location(shop):
    use_profile(shop, "bigquery", {"project": "data-lake", "execution_project": "payer", "location": "EU"})
    shop.configure("[dbt]")
    found = load(shop.path).table("fct_orders").connection
    assert (found.bigquery, found.billing_project, found.location) == ("data-lake", "payer", "EU")
    use_profile(shop, "bigquery", {"project": "{{ var('secret') }}"})
    assert ("Jinja other than env_var()" in (text := shop.alert(LAST).text), "secret" in text) == (True, False)


@pytest.mark.parametrize("way", ["parameter", "variable"])
def test_spark_is_reached_as_dbts_session_reaches_it(shop, spark, monkeypatch, way):
    monkeypatch.delenv("SPARK_REMOTE", raising=False)
    spark.sql("CREATE TABLE people USING parquet AS SELECT 1 AS id")
    put_model(shop, "people", database="default", schema="default", relation_name="default.people")
    use_profile(shop, "spark", {"method": "thrift", "host": "127.0.0.1", "port": 10001})
    assert "put the connection under [sources]" in add(shop).err
    if way == "parameter":
        use_profile(shop, "spark", {"method": "session", "server_side_parameters": {"spark.remote": spark.url}})
    else:
        use_profile(shop, "spark", {"method": "session"})
        monkeypatch.setenv("SPARK_REMOTE", spark.url)
    outcome = add(shop, "--select", "people", "--json")
    assert (outcome.code, outcome.json["tables"][0]["rows"]) == (0, 1)


def test_snowflake_is_reached_through_the_profile_and_no_password_is_written(shop, snowflake):
    snowflake.sql("CREATE TABLE people AS SELECT 1 AS id")
    put_model(shop, "people", database=snowflake.database.lower(), schema="public")
    use_profile(shop, "snowflake", snowflake.options | {"password": "it's a ${PASS}&word", "query_tag": "dbt"})
    outcome = add(shop, "--select", "people", "--json")
    assert (outcome.code, outcome.json["tables"][0]["rows"]) == (0, 1)
    assert {(x["PASSWORD"], x["SESSION_PARAMETERS"]["QUERY_TAG"]) for x in snowflake.front.logins} == {
        ("it's a ${PASS}&word", "healthlib")
    }
    assert "word" not in shop.path.read_text() + outcome.text


def test_snowflake_is_signed_in_to_with_a_token_as_dbt_does(shop, snowflake):
    keys = {"password": None, "authenticator": "jwt", "token": "t0ken"}
    snowflake.sql("CREATE TABLE people AS SELECT 1 AS id")
    put_model(shop, "people", database=snowflake.database.lower(), schema="public")
    use_profile(shop, "snowflake", snowflake.options | keys)
    outcome = add(shop, "--select", "people")
    login = snowflake.front.logins[0]
    assert (outcome.code, login["AUTHENTICATOR"], login["TOKEN"]) == (0, "OAUTH", "t0ken")
    assert "t0ken" not in shop.path.read_text() + outcome.text


def test_a_workload_identity_is_handed_to_the_connector(shop):
    """It attests only to Snowflake's own hosts, so no mock can be signed in to."""
    keys = {"account": "a", "authenticator": "workload_identity", "workload_identity_provider": "AZURE"}
    keys["workload_identity_entra_resource"] = "api://shop"
    use_profile(shop, "snowflake", keys)
    shop.configure("[dbt]")
    assert options_of(load(shop.path).table("fct_orders").connection.address, "") == keys


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        ("ALTER TABLE raw.orders RENAME TO old_orders", "has no table"),
        (f"UPDATE raw.orders SET cents = cents * 100 WHERE created_at::date = '{day(LAST)}'", "cents was about 100"),
    ],
)
def test_one_fault_of_a_source_is_said_once(shop, webhook, harm, words):
    add(shop)
    shop.alert(LAST)
    shop.sql(harm)
    shop.alert(LAST)
    [text] = webhook.texts
    assert (text.count(words), "Tables affected: stg_orders" in text) == (1, True)
