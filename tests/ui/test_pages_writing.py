"""Writing a metric or a row rule on the backtest page."""

import pytest

from tests.support.pages import LAST, Page, shop, shop_frames  # noqa: F401
from tests.support.project import day

pytestmark = pytest.mark.usefixtures("shop")


def fill(page, kind, **fields):
    for key, value in fields.items():
        page.widget(kind, key.replace("_", " ", 1)).set_value(value)
    return page.run()


def test_a_metric_is_tried_on_the_stored_days_and_saved(project):
    before, rows = project.path.read_text(), shop_frames()[1]
    page = Page(project, "Backtest", table="orders", new="metric")
    fill(page, "text_input", metric_name="revenue")
    fill(page, "text_area", metric_sql="sum(amount)")
    fill(page, "multiselect", metric_by=["channel"]).press("Try it")
    assert "revenue for channel = 'ios' was 0" in page.text
    ios = rows[rows.channel == "ios"].groupby("day").amount.sum()
    drawn = page.set("selectbox", "check", "channel = ios").charts[0].value.dropna()
    assert drawn.to_dict() == pytest.approx(ios.to_dict())
    assert project.path.read_text() == before

    page.press("Save to the config")
    [metric] = project.monitor().config.table("orders").metrics
    assert (metric.name, metric.sql, metric.by) == ("revenue", "sum(amount)", ("channel",))
    assert "revenue for channel = 'ios' was 0" in page.text and page.widget("slider", "sensitivity")
    table = Page(project, "Table", table="orders", day=day(LAST))
    assert "sum(amount), by channel." in table.text and table.widget("selectbox", "metric").value == "revenue"


def test_a_rule_shows_its_days_and_its_rows_with_personal_values_masked(project):
    rows = shop_frames()[1]
    broken = rows[rows.amount > 110]
    page = Page(project, "Backtest", table="orders", new="rule").set("selectbox", "rule kind", "between")
    fill(page, "selectbox", rule_column="amount")
    fill(page, "text_input", rule_Highest="110").press("Try it")
    assert f"Alert days {broken.day.nunique()} of" in page.text
    assert str(broken.id.iloc[-1]) in page.text and "@example.com" not in page.text

    page.press("Save to the config")
    assert "between = [-inf, 110]" in project.path.read_text()
    assert str(broken.id.iloc[-1]) in page.press("Show the failing rows").text
    page.set("text_input", "alert_if", "> 1%").press("Save to the config")
    assert [check.alert_if.text for check in project.monitor().config.table("orders").checks if check.between] == [
        "> 1%"
    ]
    assert "amount is at most 110" in Page(project, "Table", table="orders").open("Metrics and rules").text


def test_what_is_wrong_is_said_and_what_was_not_tried_cannot_be_saved(project):
    page = Page(project, "Backtest", table="orders", new="metric")
    fill(page, "text_input", metric_name="letters")
    assert "email, which is private" in fill(page, "text_area", metric_sql="max(ascii(email))").press("Try it").text
    assert "Save to the config" in fill(page, "text_area", metric_sql="count(email)").press("Try it").buttons
    assert "Save to the config" not in fill(page, "text_area", metric_sql="count(*)").buttons


def test_an_entry_of_the_same_name_is_edited(project):
    project.configure(
        project.path.read_text() + '[[metrics]]\nname = "n"\ntable = "orders"\nsql = "count(*)"\nby = "channel"\n'
    )
    page = Page(project, "Backtest", table="orders", new="metric")
    fill(page, "text_input", metric_name="n")
    fill(page, "text_area", metric_sql="count(amount)").press("Try it").press("Save to the config")
    assert [(metric.sql, metric.by) for metric in project.monitor().config.table("orders").metrics] == [
        ("count(amount)", ())
    ]


def test_a_viewer_cannot_ask_the_source(project):
    assert "Try it" not in Page(project, "Backtest", table="orders", new="rule", token="").buttons


def test_a_reconciled_metric_is_on_the_compare_page(project):
    metrics = (
        f'[[metrics]]\nname = "sales"\ntable = "{x}"\nsql = "sum({y})"\n'
        for x, y in (("raw", "total"), ("orders", "amount"))
    )
    project.configure(
        project.path.read_text().replace("[[checks]]", 'only = "sales"\n' + "".join(metrics) + "[[checks]]")
    )
    project.alert(LAST)
    page = Page(project, "Compare")
    assert "sales: target over source" in page.text and "in raw" in page.text
