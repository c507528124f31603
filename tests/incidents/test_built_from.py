"""A fault is followed through the SQL of a dbt project. What is built from it is not green, and sends nothing."""

import pytest

from healthlib.incidents.health import Health
from healthlib.tasks import incident_views, status
from tests.support import models
from tests.support.project import day, morning_after
from tests.support.shop import rows_of

MODELS = {
    "raw": "select * exclude (n) from rows",
    "payments": "select day, id, channel, amount as gross from {raw}",
    "daily": "select day, channel, sum(abs(gross)) as revenue from {payments} group by all",
    "coupons": "select day, id, channel from {raw} where coupon is not null",
    "channels": "select day, channel, count(*) as orders from {payments} group by all",
}
EXPOSURES = {"Revenue board": "daily", "Channel board": "channels"}


class Build:
    def __init__(self, project, webhook):
        self.project, self.webhook = project, webhook
        project.configure('[sources.shop]\nduckdb = "shop.duckdb"\n[dbt]\nmanifest = "manifest.json"\nsource = "shop"')

    def morning(self, last, changed=None, compiled=True, **harms):
        """Returns the new messages."""
        before, rows = len(self.webhook.texts), rows_of(0, last, **harms)
        models.build(self.project.folder, rows, MODELS | (changed or {}), exposures=EXPOSURES, compiled=compiled)
        self.last = self.project.alert(last, "--json")
        return self.webhook.texts[before:]

    @property
    def states(self):
        return {table["table"]: table["status"] for table in self.last.json["tables"]}

    def trust(self, table, first, last, now):
        days = "--from", day(first), "--to", day(last)
        return self.project.run("status", "--table", table, *days, "--now", morning_after(now), "--json")


@pytest.fixture
def build(project, webhook):
    build = Build(project, webhook)
    assert build.morning(39) == []
    return build


def test_a_table_that_looks_usual_is_a_warning_until_its_cause_is_repaired(build):
    [text] = build.morning(40, sign=[40])
    assert "Tables affected: payments.\nBuilt from it: payments (gross), daily (revenue)." in text
    assert "Exposures affected: Revenue board." in text
    assert build.states == {"raw": "alert", "payments": "alert", "daily": "warning", "coupons": "ok", "channels": "ok"}
    monitor = build.project.monitor(morning_after(40))
    [daily] = status.overview(monitor, ["daily"]).tables
    assert daily.reason == f"Its revenue is built from raw.amount, which is harmed for {day(40)}."
    assert [day for day, state in daily.strip.items() if state is Health.WARNING] == [day(40)]
    card = incident_views.present(monitor, "raw")
    assert (list(card.built_from), sorted(card.spared)) == (["payments", "daily"], ["channels", "coupons"])
    digest = build.project.run("digest", "--dry-run", "--now", morning_after(40)).out
    assert f"daily: {daily.reason}" in digest

    build.morning(41, sign=[40])
    assert (build.states["raw"], build.states["daily"]) == ("warning", "warning")
    asked = [("daily", 40), ("daily", 41), ("channels", 40)]
    assert [build.trust(table, number, number, 41).code for table, number in asked] == [1, 0, 0]
    [fault] = build.trust("daily", 38, 41, 41).json["tables"][0]["faults"]
    assert (fault["kind"], fault["cause"], fault["columns"]) == ("built from harm", "raw", ["revenue"])
    assert fault["days"] == [{"from": str(day(40)), "to": str(day(40))}]

    build.morning(42)
    assert (set(build.states.values()), build.trust("daily", 40, 40, 42).code) == ({"ok"}, 0)


def test_a_label_on_the_cause_ends_the_warning(build):
    build.morning(40, sign=[40])
    build.project.run("label", "expected", "--table", "raw", "--day", day(40))
    build.morning(40, sign=[40])
    assert (build.states["daily"], build.trust("daily", 40, 40, 40).code) == ("ok", 0)


def test_a_column_in_a_filter_explains_lost_rows(build):
    [text] = build.morning(40, nulls=[40])
    assert "Tables affected: coupons." in text
    assert "Exposures" not in text
    assert {name for name, state in build.states.items() if state != "ok"} == {"raw", "coupons"}


def test_the_same_fault_in_a_column_that_is_not_built_from_it_is_told_by_itself(build):
    own = f"select day, id, channel, if(day = '{day(40)}', -1, 1) * (id % 97 + 1) as amount from {{raw}}"
    changed = {"coupons": own}
    build.morning(39, changed)
    build.project.run("label", "new_normal", "--table", "coupons", "--day", day(39))
    texts = build.morning(40, changed, sign=[40])
    assert {text.split()[0] for text in texts if "amount" in text} == {"raw", "coupons"}


def test_without_the_sql_a_renamed_column_is_told_by_itself_and_the_rest_may_be_built_from_it(build):
    first, second = build.morning(40, compiled=False, sign=[40])
    assert (first.split()[0], second.split()[0], "May be built from it: " in first) == ("raw", "payments", True)
    assert build.states["channels"] == "warning"


def test_a_model_that_adds_a_fault_of_its_own_to_lost_rows_is_told(build):
    cents = {"daily": MODELS["daily"].replace("abs(gross)", f"gross * if(day = '{day(40)}', 100, 1)")}
    texts = build.morning(40, cents, lost_rows=[40])
    assert [text.split()[0] for text in texts] == ["raw", "daily"]


@pytest.mark.parametrize(
    "own",
    [
        f"select day, id, channel, coupon from {{raw}} where coupon is not null and day <> '{day(40)}'",
        f"select day, id, channel, if(day = '{day(40)}', null, coupon) as coupon from {{raw}}",
        f"select day, id, n, if(day = '{day(40)}', null, coupon) as coupon from {{raw}} "
        "join (select day, count(*) as n from {raw} group by 1) using (day)",
    ],
    ids=["no rows", "all empty", "beside a grouping"],
)
def test_a_fault_far_larger_than_its_cause_is_told(project, webhook, own):
    build = Build(project, webhook)
    build.morning(39, {"coupons": own})
    assert [text.split()[0] for text in build.morning(40, {"coupons": own}, nulls=[40])] == ["raw", "coupons"]


def test_a_value_that_is_gone_explains_an_empty_model_of_that_value(project, webhook):
    build, android = Build(project, webhook), {"coupons": "select day, id from {raw} where channel = 'android'"}
    build.morning(39, android)
    [text] = build.morning(40, android, lost_value=[40])
    assert "coupons" in text.partition("Tables affected: ")[2].partition("\n")[0]


def test_the_recovery_names_what_must_be_rebuilt(build):
    build.morning(40, sign=[40])
    [text] = build.morning(41)
    assert "Rebuild from the repaired rows: daily." in text


def test_other_periods_zones_and_whole_tables(project, webhook):
    def model(sql, **keys):
        return sql, {"meta": {"healthlib": keys}}

    more = {
        "weekly": model("select day, id, abs(amount) as size from {raw}", period="week"),
        "tokyo": model("select day, id, abs(amount) as size from {raw}", timezone="Asia/Tokyo"),
        "totals": ("select channel, sum(abs(amount)) as total from {raw} group by all", {"config": {}}),
    }
    build = Build(project, webhook)
    for last in (39, 40, 42):
        build.morning(last, more, sign=[40])
    asked = {("weekly", 36): "no", ("tokyo", 39): "yes", ("tokyo", 41): "no", ("totals", 20): "no"}
    assert {(x, n): build.trust(x, n, n, 42).json["trust"] for x, n in asked} == asked


def test_what_is_not_known_upstream_is_not_known_below(build):
    models.build(build.project.folder, rows_of(0, 40), MODELS)
    build.project.run("alert", "--table", "daily", "--now", morning_after(40))
    outcome = build.trust("daily", 40, 40, 40)
    assert (outcome.code, "built from raw" in outcome.json["tables"][0]["reason"]) == (2, True)
    assert build.trust("daily", 38, 39, 40).code == 0


def test_a_table_upstream_that_was_never_measured_is_not_known(project, webhook):
    build = Build(project, webhook)
    models.build(project.folder, rows_of(0, 39), MODELS)
    project.run("alert", "--table", "daily", "--now", morning_after(39))
    assert build.trust("daily", 38, 39, 39).code == 2
