"""Two builds of a dbt project."""

import shutil

import pytest

from healthlib.bundle import ROOT
from tests.support import models
from tests.support.dbt import dbt
from tests.support.project import day
from tests.support.shop import rows_of

METRICS = {"meta": {"healthlib": {"metrics": [{"name": "takings", "sql": "sum(revenue)", "by": ["channel"]}]}}}
MODELS = {
    "raw": "select * exclude (n) from rows",
    "payments": "select day, id, channel, amount from {raw}",
    "daily": ("select day, channel, sum(amount) as revenue from {payments} group by all", METRICS),
    "counts": "select day, count(*) as orders from {payments} group by all",
    "coupons": "select day, id, coupon from {raw}",
}
CHEAPER = {"payments": "select day, id, channel, amount * if(channel = 'ios', 0.9, 1) as amount from {raw}"}
ROWS = rows_of(0, 19)


@pytest.fixture
def diff(project):
    def run(changed, *options, rows=ROWS, **new):
        project.configure('[sources.shop]\nduckdb = "shop.duckdb"')
        exposures = {"Revenue board": "daily", "Order board": "counts"}
        models.build(project.folder, ROWS, MODELS, "prod/manifest.json", exposures=exposures)
        built = {name: sql for name, sql in (MODELS | changed).items() if sql}
        models.build(
            project.folder, rows, built, "target/manifest.json", exposures=exposures, **{"schema": "dev"} | new
        )
        return project.run("diff", *(project.folder / x / "manifest.json" for x in ("prod", "target")), *options)

    return run


def statuses(outcome):
    return {table["table"]: table["status"] for table in outcome.json["tables"]}


@pytest.mark.parametrize("where", [{}, {"database": "ci", "schema": "main"}, {"compiled": False}])
def test_the_models_that_changed_and_those_below_them_are_compared(diff, where):
    outcome = diff(CHEAPER, "--json", **where)
    assert (outcome.code, statuses(outcome)) == (1, {"payments": "different", "daily": "different", "counts": "alike"})
    [total, ios] = next(table["metrics"] for table in outcome.json["tables"] if table["table"] == "daily")
    lost = ROWS.amount[ROWS.channel == "ios"].sum() / 10
    assert (total["old"], total["new"]) == pytest.approx((ROWS.amount.sum(), ROWS.amount.sum() - lost))
    assert (ios["group"], ios["new"] / ios["old"]) == ("ios", pytest.approx(0.9))


def test_the_comment_names_only_the_exposures_of_what_differs(diff):
    comment = diff(CHEAPER, "--markdown", "--source", "shop").out
    assert comment.startswith("### Data diff: Of 3 models, 2 differ\n\n**Exposures reached:** Revenue board\n")
    assert "Most in ios -10%." in comment.partition("<details>")[0]


def test_another_schema_and_a_refactoring_change_nothing(diff):
    same = diff({})
    assert (same.code, same.out) == (0, "No model's SQL changed.\n")
    outcome = diff({"coupons": "select coupon, id, day from {raw} order by 1"}, "--json")
    assert (outcome.code, statuses(outcome)) == (0, {"coupons": "alike"})
    assert statuses(diff({}, "--table", "c*", "--json")) == {"counts": "alike", "coupons": "alike"}


def test_models_that_came_and_went(diff):
    outcome = diff({"coupons": None, "top": "select max(amount) as top from {raw}"}, "--json")
    assert (outcome.code, statuses(outcome)) == (1, {"top": "new", "coupons": "gone"})


def test_a_build_of_recent_days_is_compared_on_those(diff):
    recent = ROWS[(ROWS.n > 14) | ((ROWS.n == 14) & (ROWS.id % 2 == 0))]
    outcome = diff({"payments": MODELS["payments"] + " where true"}, "--json", rows=recent)
    assert (outcome.code, {table["since"] for table in outcome.json["tables"]}) == (0, {str(day(15))})
    payments = diff(CHEAPER, "--json", rows=recent).json["tables"][0]
    assert (payments["removed"], payments["changed"]) == (0, ((ROWS.n > 14) & (ROWS.channel == "ios")).sum())
    assert f"Only recent days are compared:** payments from {day(15)}" in diff(CHEAPER, "--markdown", rows=recent).out


def test_a_model_that_drops_its_oldest_days_differs(diff):
    outcome = diff({"payments": MODELS["payments"] + f" where day > '{day(5)}'"}, "--json")
    assert outcome.json["tables"][0]["removed"] == (ROWS.n <= 5).sum()


def test_an_edit_that_keeps_only_recent_days_is_no_development_build(diff):
    outcome = diff({"payments": MODELS["payments"] + f" where day > '{day(15)}'"}, "--markdown")
    assert (outcome.code, outcome.out.partition("<details>")[0].count("It lacks most days")) == (1, 3)


def test_a_hook_counts_and_so_does_a_variable_if_the_model_was_built(diff, project):
    hooked = MODELS["coupons"], {"unrendered_config": {"post-hook": "update it"}}
    doubled = (
        MODELS["counts"],
        {"compiled_code": "select day, 2 * count(*) as orders from shop.dev.payments group by 1"},
    )
    assert statuses(diff({"coupons": hooked, "counts": doubled}, "--json")) == {
        "coupons": "alike",
        "counts": "different",
    }
    project.sql("DROP TABLE dev.counts")
    assert project.run("diff", *(project.folder / x / "manifest.json" for x in ("prod", "target"))).code == 0


def test_a_model_may_keep_recent_days_under_a_condition(diff):
    written = {"raw_code": MODELS["payments"] + " {% if env_var('CI', '') %} where recent {% endif %}"}
    assert diff({"payments": (MODELS["payments"] + f" where day > '{day(15)}'", written)}).code == 0


def test_a_build_that_replaced_the_old_one_or_is_not_there_is_an_error(diff, project):
    outcome = diff(CHEAPER, schema="main")
    assert (outcome.code, "Both sides are shop.main.payments" in outcome.out) == (2, True)
    diff(CHEAPER)
    project.sql("DROP TABLE dev.counts")
    outcome = project.run("diff", *(project.folder / x / "manifest.json" for x in ("prod", "target")), "--json")
    assert (outcome.code, statuses(outcome)["counts"]) == (2, "error")


@pytest.mark.full
@pytest.mark.parametrize("is_deferred", [False, True])
def test_the_example_built_by_real_dbt(project, monkeypatch, is_deferred):
    left_out = shutil.ignore_patterns("target", "logs", "data", "*.duckdb", "healthlib.toml")
    shutil.copytree(ROOT / "examples/dbt_shop", project.folder, dirs_exist_ok=True, ignore=left_out)
    last_day = "--vars", f"last_day: {day(41)}"
    dbt(project.folder, "build", "--target-path", "prod", *last_day)
    model = project.folder / "models/stg_orders.sql"
    model.write_text(model.read_text().replace("cents / 100", "cents / if(channel = 'ios', 125, 100)"))
    if is_deferred:
        with (project.folder / "profiles.yml").open("a") as profiles:
            profiles.write("    ci: {type: duckdb, path: shop.duckdb, schema: ci}\n")
        dbt(project.folder, "build", "--target=ci", "--select=state:modified+", "--defer", "--state=prod", *last_day)
    else:
        monkeypatch.setenv("SHOP_DATABASE", "ci.duckdb")
        dbt(project.folder, "build", *last_day)
    project.configure("")
    outcome = project.run("diff", *(project.folder / x / "manifest.json" for x in ("prod", "target")), "--markdown")

    [(rows, share)] = project.sql(
        "SELECT count_if(channel = 'ios'), sum(cents) FILTER (channel = 'ios') / sum(cents) FROM raw.orders "
        "WHERE status = 'paid'"
    )
    overview = outcome.out.partition("<details>")[0]
    lines = {line.split("**")[1]: line for line in overview.splitlines() if line.startswith("| **")}
    assert (outcome.code, list(lines)) == (1, ["stg_orders", "fct_orders", "weekly_revenue"]), outcome.text
    assert ("**Exposures reached:** revenue_dashboard" in overview, "(edited)" in lines["stg_orders"]) == (True, True)
    assert f"amount changed in {rows:,} rows" in lines["fct_orders"]
    assert "only where channel is ios" in lines["fct_orders"]
    assert all(f"(-{20 * share:.1f}%)" in lines[name] for name in ("fct_orders", "weekly_revenue"))
    assert "Metric revenue: " in lines["fct_orders"] and "ios -20%" in lines["fct_orders"]
