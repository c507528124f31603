"""The backtest page: redrawing, the recommendation, and Save."""

import tomllib

import pytest

from tests.support import pages
from tests.support.pages import LAST, SHOP, SHORT, Page, shop_frames
from tests.support.project import day

shop = pages.shop


def jump_days(multiplier, margin):
    """The days that the jump's formula gives, and its thresholds."""
    by_day = shop_frames()[1]["amount"].isna().groupby(shop_frames()[1]["day"])
    empty, rows = by_day.sum(), by_day.size()
    before = [each.rolling(28, min_periods=7).sum().shift() for each in (empty, rows)]
    high = multiplier * before[0] / before[1] + margin
    return list(high.index[empty / rows > high]), high.dropna()


@pytest.mark.parametrize(("multiplier", "margin"), [(2.0, 0.02), (10.0, 0.0), (0.5, 0.01)])
def test_moving_a_slider_redraws_without_the_source(shop, multiplier, margin):
    (shop.folder / "orders.parquet").unlink()
    page = Page(shop, "Backtest", multiplier=0.25).set("slider", "multiplier", multiplier)
    [chart] = page.set("slider", "margin", margin).charts
    days, high = jump_days(multiplier, margin)
    assert list(chart.index[chart["status"] == "alert"]) == days
    assert chart["high"].dropna().to_dict() == pytest.approx(high.to_dict())
    assert f"Alert days {len(days)} of 90" in page.text
    assert ("orders is unwell" in page.text) == bool(days)
    assert Page(shop, "Backtest", **page.at.query_params).charts[0].equals(chart)


def test_minimum_rows_skips_the_short_day(shop):
    [chart] = Page(shop, "Backtest").set("number_input", "min_rows", 100).charts
    assert list(chart.index[chart["status"] == "skipped"]) == [day(SHORT)]


def test_the_recommendation_can_be_taken(shop):
    page = Page(shop, "Backtest", multiplier=20)
    assert "Recommended: multiplier 1 " in page.text  # 5% are empty on every ordinary day
    assert page.press("Use it").at.slider("multiplier").value == 1


def test_a_day_can_be_labelled_and_then_scores_the_rule(shop):
    page = Page(shop, "Backtest", day=day(LAST)).press("Save label")
    assert "Labelled incidents caught 1 of 1" in page.text
    assert "Labelled incidents caught 0 of 1" in page.set("slider", "multiplier", 20.0).text


def test_save_writes_the_shown_change_and_nothing_else(shop):
    page = Page(shop, "Backtest")
    assert "Save to the config" not in page.buttons
    assert "+jump = { multiplier = 9.5," in page.set("slider", "multiplier", 9.5).text
    assert shop.path.read_text() == SHOP
    page.press("Save to the config")
    assert shop.path.read_text() == SHOP.replace("multiplier = 2,", "multiplier = 9.5,")
    assert "jump" not in {each["check"] for each in shop.alert(LAST, "--json").json["findings"]}


def test_save_refuses_if_the_file_changed_meanwhile(shop):
    page = Page(shop, "Backtest", multiplier=5)
    shop.configure(theirs := SHOP + "# a colleague's edit\n")
    assert "changed meanwhile, so nothing was saved" in page.press("Save to the config").text
    assert shop.path.read_text() == theirs
    page.press("Save to the config")
    assert shop.path.read_text() == theirs.replace("multiplier = 2,", "multiplier = 5.0,")


@pytest.mark.parametrize(
    ("view", "check"),
    [
        ({"rule": "drop", "drop": "50%"}, "drop"),
        ({"rule": "limit", "alert_if": "< 100", "alone": "1"}, "limit"),
        ({"rule": "auto", "sensitivity": "2.5"}, "auto"),
    ],
)
def test_the_backtest_command_then_fires_on_the_days_that_were_drawn(shop, view, check):
    page = Page(shop, "Backtest", table="raw", metric="row_count", **view)
    [chart] = page.charts
    page.press("Save to the config")
    assert shop.path.read_text() != SHOP
    found = shop.run("backtest", "--table", "raw", "--json").json["findings"]
    fired = [each["day"] for each in found if (each["check"], each["metric"]) == (check, "row_count")]
    assert fired == list(chart["date"][chart["status"] == "alert"]) == [str(day(SHORT))]
    assert tomllib.loads(shop.path.read_text())["tables"]["raw"].get("ignore") == (
        ["row_count"] if "alone" in view else None
    )
