"""Labels on a range of days."""

from tests.support import pages
from tests.support.pages import LAST, Page
from tests.support.project import day

shop = pages.shop


def test_a_range_that_ends_next_year_is_confirmed_first_and_removed_in_one_step(shop):
    def stored():
        return len(shop.run("label", "--json").json["labels"])

    page = Page(shop, "Backtest", table="orders", day=day(LAST))
    next(field for field in page.at.text_input if field.label == "Through").set_value(str(day(LAST + 365)))
    assert ("more than a month ahead" in page.run().press("Save label").text, stored()) == (True, 0)
    page.press("Save label")
    assert stored() == 366
    Page(shop, "Backtest", table="orders", day=day(LAST)).press(f"Remove all 366, {day(LAST)} to {day(LAST + 365)}")
    assert stored() == 0
