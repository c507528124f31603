"""Notices on the overview."""

from dataclasses import replace

from healthlib.tasks.status import Summary
from tests.support import pages
from tests.support.pages import Page

shop = pages.shop


def test_notices_are_shown_as_text_and_leave_a_table_healthy(shop):
    history = shop.monitor().history
    [summary] = history.get(Summary, "raw")
    history.write([replace(summary, notices=("kind has a new value: '<b>x</b>'.", "The column tax is new."))])
    text = Page(shop, "Overview").text
    assert "1 of 2 tables needs attention" in text
    assert "Notice: kind has a new value: '<b>x</b>'. 1 more notice Notice: The column tax is new." in text
