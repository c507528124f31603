"""The overview's filters, groups and notices."""

import re
from dataclasses import replace

from healthlib.tasks.summaries import Summary
from tests.support import pages
from tests.support.pages import LAST, SHOP, Page, set_clock, shop_frames
from tests.support.project import morning_after

shop = pages.shop


def test_notices_are_shown_as_text_and_leave_a_table_healthy(shop):
    history = shop.monitor().history
    [summary] = history.get(Summary, "raw")
    history.write([replace(summary, notices=("kind has a new value: '<b>x</b>'.", "The column tax is new."))])
    text = Page(shop, "Overview").text
    assert "1 of 2 tables needs attention" in text
    assert "Notice: kind has a new value: '<b>x</b>'. 1 more notice Notice: The column tax is new." in text


def rows(page):
    return re.findall(r'hl-name"[^>]*>([^<]*)', page.markup)


def test_tiles_tags_and_owners_filter_and_stay_in_the_link(shop):
    logs = '[tables.app_error_logs]\nfile = "raw.parquet"\ntime_column = "day"\ntags = ["ops"]\nowner = "ann"\n'
    shop.configure(
        SHOP.replace("[tables.raw]", f'{logs}[tables.gone]\nfile = "gone.csv"\ntags = ["ops"]\n[tables.raw]')
    )
    shop.run("alert", "--now", morning_after(LAST), "--table", "tag:ops")
    page = Page(shop, "Overview")
    assert rows(page) == ["orders", "gone", "app_error_logs", "raw"]
    assert page.links[:3] == ["/?state=alert", "/?state=error", "/?state=ok"]
    assert rows(Page.at_link(shop, page.links[1])) == ["gone"]
    assert rows(page.set("selectbox", "tag", "ops")) == ["gone", "app_error_logs"]
    assert "1 ✕ Error 1 ✓ Healthy" in page.text
    healthy = Page.at_link(shop, page.links[1])
    assert rows(healthy.set("selectbox", "owner", "ann")) == ["app_error_logs"]
    assert healthy.at.query_params == {"state": "ok", "tag": "ops", "owner": "ann"}
    assert rows(Page.at_link(shop, healthy.links[0].replace("owner=ann", ""))) == ["gone", "app_error_logs"]
    assert "tag 'opz', which is not there" in Page(shop, "Overview", tag="opz").text


def test_tables_with_one_cause_share_a_row(project, monkeypatch):
    project.save(shop_frames()[1].tail(400 * 18))
    block = '[tables.{}]\nfile = "orders.parquet"\ntime_column = "day"\n'.format
    project.configure(block("staged") + block("mart") + 'upstream = ["staged"]\ntags = ["finance"]')
    project.alert(LAST)
    set_clock(monkeypatch, morning_after(LAST))
    page = Page(project, "Overview")
    assert rows(page) == ["staged"]
    assert "2 of 2 tables need attention" in page.text and "1 more table downstream: mart" in page.text
    assert any(link.startswith("/Table?table=mart&column=amount") for link in page.links)
    assert "from upstream: staged" in Page(project, "Overview", tag="finance").text
