"""Adding, renaming and removing tables on the page."""

import os
import threading
import tomllib

import pytest
from playwright.sync_api import expect

from healthlib.errors import ConfigError
from healthlib.model.profiles import DayProfile
from healthlib.privacy.shapes import may_hold_secret
from healthlib.tasks.add import adding
from healthlib.tasks.add.choices import OPTIONS
from healthlib.ui.parts.work import Work
from tests.support import pages
from tests.support.browser import CHROMIUM, chromium, server
from tests.support.pages import LAST, SHOP, Page
from tests.support.project import day, morning_after, orders

shop = pages.shop

ADD = "Add and measure"


@pytest.fixture
def page(project, monkeypatch):
    pages.set_clock(monkeypatch, morning_after(LAST))
    return Page(project, "Add a table")


def submit(page, button=ADD, **fields):
    for name, value in fields.items():
        kind = {bool: "checkbox", int: "number_input"}.get(type(value), "selectbox" if name == "old" else "text_input")
        page.widget(kind, f"{name} of").set_value(value if kind != "text_input" else str(value))
    return page.press(button)


def tables(project):
    return tomllib.loads(project.path.read_text()).get("tables", {})


def test_every_option_has_a_field(page):
    labels = {each.label for kind in ("text_input", "checkbox", "number_input") for each in page.at.get(kind)}
    assert labels >= {each.label for each in OPTIONS.values()}


def test_the_fields_reach_the_config(project, page):
    (file := project.folder / "sales.csv").write_text("Export\nwhen|a|b|memo\n03/04/2026|1|1,5|x\n04/04/2026|2|2,5|y\n")
    given = {
        "time_column": "when",
        "timezone": "Asia/Tokyo",
        "date_format": "%d/%m/%Y",
        "decimal": ",",
        "header_row": 2,
    }
    submit(page, where=file, name="mine", key="a, b", private="memo", delimiter="|", until="2026-04-04", **given)
    expected = given | {"file": "sales.csv", "key": ["a", "b"], "private": ["memo"], "delimiter": "|", "until": day(33)}
    assert tables(project)["mine"].items() >= expected.items()
    assert "Added mine" in page.text and page.widget("text_input", "where").value == ""


@pytest.mark.parametrize(
    ("rows", "field", "remedy"),
    [
        ("id,size,birth_date\n1,5,1990-01-01\n2,6,1991-02-01\n", "“No time column”", {"whole": True}),
        ("date,size\n01/02/2026,5\n03/04/2026,6\n", "“Date format”", {"date_format": "%d/%m/%Y"}),
    ],
)
def test_an_error_names_the_field_that_mends_it(project, page, rows, field, remedy):
    (file := project.folder / "list.csv").write_text(rows)
    shown = submit(page, where=file).text
    assert field in shown and "--" not in shown and "date_format" not in shown
    assert "Added list" in submit(page, **remedy).text and field not in page.text


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, "Fill in “File or database”"),
        ({"where": "a.csv", "secret": "b.csv"}, "not both"),
        ({"where": "a.csv", "until": "soon"}, "'soon'"),
        ({"where": "a.csv", "until": "2026-01-01", "live": True}, "Choose “Last day” or “Still loading”"),
    ],
)
def test_a_mistake_writes_nothing(project, page, fields, said):
    assert said in submit(page, **fields).text and not project.path.exists()


@pytest.mark.parametrize("field", ["where", "secret"])
def test_a_password_is_masked_and_then_cleared(project, page, postgres, field):
    def holders():
        return [each.proto.type for each in page.at.text_input if postgres.password in each.value]

    postgres.sql(f"CREATE TABLE orders AS SELECT DATE '{day(LAST)}' AS day, 1 AS size")
    assert "Did you mean" in submit(page, **{field: postgres.dsn}, table="order").text
    assert holders() == [page.widget("text_input", "secret").proto.PASSWORD]
    assert "The password was not saved" in submit(page, table="orders").text
    assert holders() == [] and postgres.password not in page.text + project.path.read_text()


@pytest.mark.parametrize(
    "typed", ["hunter2", "a/../hunter2", "hunter2.csv", "s3://hunter2", "${hunter2}", "me:hunter2@h/db"]
)
def test_nothing_in_the_masked_field_is_repeated(page, typed):
    shown = submit(page, secret=typed).text
    assert "whole address" in shown and "hunter2" not in shown


SECRET = [
    "postgresql://me:two words@host/db",
    "me:secret@host/db",
    "me@server:12 3/4@host",
    "sc://h/;token=x",
    "ghp_abcdefgh1",
]
PLAIN = [
    "postgresql://me@host:5432/db",
    "postgresql://me:${PASSWORD}@host/db",
    "C:\\data\\a@2x.csv",
    "s3://b/12:00@a.csv",
]


def test_an_address_with_a_password_moves_to_the_masked_field(page):
    assert [each for each in SECRET + PLAIN if may_hold_secret(each)] == SECRET
    page.set("text_input", "where", SECRET[0])
    assert [page.widget("text_input", name).value for name in ("where", "secret")] == ["", SECRET[0]]
    assert str(ConfigError(f"No {SECRET[0]}.")) == "No postgresql://me:***@host/db."


def test_rows_with_no_time_are_told_of(project, page):
    frame = orders([50] * (LAST + 1))
    frame.loc[frame.index % 5 < 2, "day"] = None
    project.save(frame)
    assert "1,200 rows have an empty or unreadable time" in submit(page, where=project.folder / "orders.parquet").text


def test_many_tables_get_a_summary(project, page):
    for number in range(6):
        days = f"CASE WHEN i < 10 - {number // 5} THEN DATE '{day(LAST)}' END"
        project.sql(f"CREATE TABLE t{number} AS SELECT {days} AS day, i FROM range(10) AS t(i)")
    shown = submit(page, where=project.folder / "shop.duckdb", table="*").text
    assert "Added 6 tables" in shown and "Time column: day" not in shown and shown.count("each day by day") == 6
    assert shown.index("t5") < shown.index("1 row has an empty or unreadable time") < shown.index("t0")


def test_a_second_click_joins_the_add_that_is_running(project, page, monkeypatch):
    project.save(orders([20] * 5))
    calls, add, release = [], adding.add, threading.Event()
    monkeypatch.setattr(adding, "add", lambda *given: calls.append(given) or (release.wait(60) and add(*given)))
    with monkeypatch.context() as patch:  # as when a click cuts the page's run short
        patch.setattr(Work, "finish", lambda *_: False)
        submit(page, where=project.folder / "orders.parquet")
        submit(page, name="edited")
    release.set()
    assert "Added orders" in page.run().text and len(calls) == 1 and list(tables(project)) == ["orders"]


def test_rename(shop):
    page = Page(shop, "Add a table")
    assert "Choose the table" in submit(page, "Rename", new="sales").text
    assert "already has a table 'raw'" in submit(page, "Rename", old="orders", new="raw").text
    assert "Renamed orders" in submit(page, "Rename", new="sales").text
    assert list(tables(shop)) == ["sales", "raw"] and len(shop.monitor().history.get(DayProfile, "sales")) == LAST + 1


def test_remove_shows_what_goes_and_asks(shop):
    page = Page(shop, "Add a table")
    assert not any(each.startswith("Yes") for each in page.buttons)
    assert "-[[compare]]" in page.set("multiselect", "tables", ["raw"]).text and shop.path.read_text() == SHOP
    assert "Removed raw" in page.press("Yes, remove 1 table").text and list(tables(shop)) == ["orders"]
    page.set("multiselect", "tables", ["orders"]).press("Yes, remove 1 table")
    assert tables(shop) == {} and ADD in page.buttons and len(shop.monitor().history.get(DayProfile, "raw")) == LAST + 1


def test_a_demoted_editor_changes_nothing(shop):
    lists, who = '[dashboard]\nviewers = ["*@example.com"]\neditors = ["a@example.com"]\n', "a@example.com"
    for button in (ADD, "Rename", "Yes, remove 1 table"):
        shop.configure(SHOP + lists)
        page = Page(
            shop, "Add a table", user={"is_logged_in": True, "email": who}, secrets={"auth": {"client_id": "x"}}
        )
        page.set("multiselect", "tables", ["raw"])
        shop.configure(demoted := SHOP + lists.replace(who, "b@example.com"))
        submit(page, button, where=shop.folder / "raw.parquet", name="again", old="raw", new="other")
        assert "Only editors" in page.text and shop.path.read_text() == demoted


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on the PATH")
def test_in_a_browser_on_a_phone_two_clicks_add_once(project):
    project.save(orders([200] * 40))
    project.configure("")
    with server(project.path) as address, chromium() as browser:
        tab = browser.new_page(viewport={"width": 360, "height": 740})
        tab.set_default_timeout(90_000)
        tab.goto(f"{address}/Add")
        tab.get_by_role("textbox", name="File or database").fill(str(project.folder / "orders.parquet"))
        tab.get_by_role("button", name=ADD).dblclick(delay=150)
        expect(tab.get_by_role("heading", name="Added orders")).to_be_visible(timeout=90_000)
        expect(tab.get_by_role("alert")).to_have_count(0)
        assert list(tables(project)) == ["orders"] and tab.evaluate("document.body.scrollWidth") == 360
