"""The Suggest page."""

from tests.support import pages
from tests.support.mock_model import MockModel
from tests.support.pages import Page

MARKDOWN = "![x](http://127.0.0.1/a.png)"

shop = pages.shop


def test_an_accepted_draft_is_saved_and_then_shown_as_covered(shop):
    page = Page(shop, "Suggest", table="orders")
    assert "At least 320 rows a day It would have fired on 1 of the last" in page.text
    page.widget("button", "accept orders:row_count").click()
    assert "Covered by the check row_count < 320" in page.run().text
    assert "# Keep this comment." in shop.path.read_text()


def test_all_tables_at_once(shop):
    page = Page(shop, "Suggest").set("toggle", "all", True)
    page.widget("button", "accept_all").click()
    assert "Accept" not in page.run().buttons
    assert all(table.key for table in shop.monitor().config.tables.values())


def test_a_models_draft_is_shown_as_text_and_saved_on_acceptance(shop):
    with MockModel() as model:
        shop.configure(before := shop.path.read_text() + model.section)
        model.draft({"name": MARKDOWN, "sql": "SELECT count(*) FROM orders", "alert_if": "= 0"})
        page = Page(shop, "Suggest", table="orders").press("Show what would be sent")
        assert ('"messages"' in page.text, model.requests) == (True, [])
        assert "SELECT count(*) FROM orders" in page.press("Ask the model").text
    assert (MARKDOWN in page.text, list(page.at.markdown), shop.path.read_text()) == (True, [], before)
    page.widget("button", "accept orders:ai:").click()
    assert "The config has this check" in page.run().text
    assert shop.monitor().config.table("orders").checks[-1].name == MARKDOWN


def test_a_viewer_can_neither_accept_nor_ask(shop):
    with MockModel() as model:
        shop.configure(f"{shop.path.read_text()}{model.section}[dashboard]\npublic = true")
        page = Page(shop, "Suggest", address="0.0.0.0", table="orders")
    assert ("At least 320 rows" in page.text, page.buttons) == (True, [])


def test_a_table_that_is_only_a_query_gets_no_drafts_and_its_values_are_charted(shop):
    shop.sql("CREATE TABLE t AS SELECT 1")
    query = 'name = "q"\nsource = "s"\nsql = "select extract(day from :day)"\nalert_if = "> 40"'
    shop.configure(f'[sources.s]\nduckdb = "shop.duckdb"\n[[checks]]\n{query}')
    assert shop.run("alert").code == 0
    assert "It is not profiled" in Page(shop, "Suggest").text
    assert any(chart["value"].max() == 31 for chart in Page(shop, "Table", table="q").charts)
