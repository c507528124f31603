"""The main paths in real Chromium, against a real server on loopback."""

import csv
import io
import os
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from healthlib.bundle import ROOT
from healthlib.model.verdicts import Label
from tests.support import pages
from tests.support.browser import CHROMIUM, chromium, server, settle
from tests.support.pages import LAST, SHOP, SHORT
from tests.support.project import day, orders

shop = pages.shop

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on the PATH"),
]

WAIT = 90_000  # milliseconds; a busy machine is no failure
CHART = '[data-testid="stVegaLiteChart"]'
ENDED = SHOP.replace('time_column = "day"', f'time_column = "day"\nuntil = {day(LAST)}')
expect.set_options(timeout=WAIT)


@pytest.fixture
def tab():
    """Opens a fresh browser. In the end, no page may have failed or asked anyone but its server for anything."""
    assert CHROMIUM, "CI must install Chromium."
    faults = []

    def note(request):
        if (
            urlsplit(request.url).hostname not in ("127.0.0.1", "rebound.test", None)
            or "a.png" in request.url.partition("?")[0]
        ):
            faults.append(request.url)

    with chromium() as browser:

        def open_tab(url, **options):
            page = browser.new_context(**{"viewport": {"width": 1400, "height": 1600}} | options).new_page()
            page.set_default_timeout(WAIT)
            page.on("request", note)
            page.on("pageerror", lambda error: faults.append(str(error)))
            page.goto(url)
            return page

        yield open_tab
    assert not faults


def view_of(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def click_on(page, mark):
    """The unseen bar of the day lies on top of a mark, so the click goes to the place."""
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def test_deep_link_then_move_the_multiplier_save_and_the_alert_obeys(shop, tab):
    shop.configure(ENDED.replace('key = ["id"]', "auto = false").replace("columns = { total", "# { total"))
    assert shop.alert(LAST).code == 1
    with server(shop.path) as address:
        page = tab(f"{address}/Backtest?table=orders&column=amount&metric=null_rate&rule=jump&multiplier=3")
        settle(page, ".hl-slack")
        expect(page.locator(f"{CHART} .mark-symbol path")).to_have_count(1)
        page.get_by_role("slider", name="Multiplier").press("End")
        expect(page.get_by_text("0 of 90")).to_be_visible()
        expect(page.locator(f"{CHART} .mark-symbol path")).to_have_count(0)
        expect(page).to_have_url(re.compile("multiplier=20"))
        assert view_of(page).items() >= {"margin": "0.02", "to": str(day(LAST))}.items()

        other = tab(page.url)
        settle(other, '[data-testid="stCode"] >> text=multiplier = 20')
        expect(other.get_by_text("0 of 90")).to_be_visible()
        other.get_by_role("button", name="Save to the config").click()
        expect(other.get_by_text("Saved. The next alert run enforces it.")).to_be_visible()
    assert "multiplier = 20.0, margin = 0.02, days = 28 }  # and this one" in shop.path.read_text()
    assert shop.alert(LAST).code == 0


def test_from_the_overview_to_why_and_a_label_on_a_clicked_day(shop, tab):
    shop.configure(ENDED)
    with server(shop.path) as address:
        on_its_day = re.compile(f"{day(SHORT):%b} {day(SHORT).day}\\b")  # to the east of UTC, and to the west
        east = tab(f"{address}/Backtest?table=raw", timezone_id="Asia/Tokyo")
        expect(east.locator(f"{CHART} .mark-symbol path")).to_have_attribute("aria-label", on_its_day)
        east.close()

        page = tab(address, timezone_id="America/Los_Angeles")
        page.get_by_role("link", name="orders", exact=True).click()
        page.get_by_role("button", name="Why? Ask the source").click()
        expect(page.get_by_text(re.compile("of the new nulls have channel = ios"))).to_be_visible()

        page.get_by_role("tab", name="One column").click()
        short = page.locator(CHART, has_text="Row count").locator(".mark-symbol path").first
        expect(short).to_have_attribute("aria-label", on_its_day)
        click_on(page, short)
        expect(page.get_by_role("heading", name=f"{day(SHORT):%A} {day(SHORT)}")).to_be_visible()
        assert view_of(page).items() >= {"day": str(day(SHORT)), "metric": "row_count"}.items()

        page.get_by_role("button", name=re.compile("^(flag )?Label\\b")).last.click()
        page.get_by_role("button", name="Save label").click()
        expect(page.get_by_text("Label saved.")).to_be_visible()
        assert [(each.day, each.kind) for each in shop.monitor().history.get(Label)] == [(day(SHORT), "incident")]
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_text("Undone.")).to_be_visible()
        assert shop.monitor().history.get(Label) == []

        page.get_by_role("tab", name="Heat map").click()
        cell = page.locator(f'{CHART} .mark-text [aria-label^="{day(LAST)}: amount was"]')
        click_on(page, cell)
        expect(page).to_have_url(re.compile("column=amount"))
        assert view_of(page).items() >= {"day": str(day(LAST)), "metric": "null_rate", "section": "heat_map"}.items()


def test_streamlit_run_keeps_text_inert_and_turns_away_other_hosts(project, tab):
    name = "![x](http://127.0.0.1/a.png)<img src=a.png>"
    frame = orders([100] * 20).assign(**{name: name, "formula": "=1+1"})
    frame.loc[frame["day"] == day(19), name] = None
    project.watch(frame, f"until = {day(19)}")
    project.alert(19)
    with server(project.path, ["streamlit", "run", str(ROOT / "app.py"), "--server.port"]) as address:
        rebound = tab(f"{address.replace('127.0.0.1', 'rebound.test')}/Table?table=orders")
        settle(rebound, "text=This dashboard is not shared")
        assert "orders" not in rebound.inner_text("body")

        page = tab(f"{address}/Table?table=orders&section=column")
        settle(page, '[data-testid="stDownloadButton"]')
        expect(page.get_by_role("heading", name=f"Column {name}")).to_be_visible()
        page.get_by_role("combobox", name="Column").click()
        expect(page.get_by_role("option", name=name)).to_be_visible()
        page.keyboard.press("Escape")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download these days as CSV").click()
        rows = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
        assert [row["max_value"] for row in rows if row["column_name"] == "formula"] == ["'=1+1"] * 20

        page.get_by_role("link", name="Radar").click()
        settle(page, f"{CHART} >> text=Uniqueness")
        assert view_of(page) == {"table": "orders"}


def test_an_open_page_follows_the_config_and_the_job(shop, tab):
    shop.configure(ENDED)
    with server(shop.path) as address:
        page = tab(f"{address}/Table?table=raw&column=channel")
        expect(page.get_by_text("Ended now")).to_be_visible()
        shop.configure(ENDED.replace("time_column", "time_colum"))
        expect(page.get_by_text("Did you mean 'time_column'?")).to_be_visible()
        shop.configure(ENDED)
        expect(page.get_by_role("combobox", name="Column")).to_have_value("channel")
        (shop.folder / "raw.parquet").unlink()
        shop.run("profile", "--table", "raw")
        expect(page.get_by_text("Error now").first).to_be_visible()


TAP = 36  # pixels, as Streamlit's own buttons have
_MISFITS = """tap => {
    const main = document.querySelector('[data-testid="stMain"]');
    const shown = selector => [...main.querySelectorAll(selector)].filter(each => each.checkVisibility());
    const box = each => each.getBoundingClientRect();
    const outside = (inner, outer) => inner.left < outer.left - 1 || inner.right > outer.right + 1;
    const own = '[data-testid="stHtml"] :is(a, summary):not(.hl-terms *)';  // but for links within a sentence
    return {
        sideways: main.scrollWidth > main.clientWidth || document.documentElement.scrollWidth > innerWidth,
        small: shown(own).filter(each => Math.min(box(each).width, box(each).height) < tap).map(each => each.outerHTML),
        cut: shown("svg.marks text, .hl-line, .hl-pill, .hl-tile")
            .filter(each => getComputedStyle(each).opacity != 0)
            .filter(each => [main, each.closest("svg") ?? main].some(outer => outside(box(each), box(outer))))
            .map(each => each.textContent),
    };
}"""


def test_every_page_fits_a_phone(shop, tab):
    shop.configure(ENDED)
    shop.alert(LAST)
    views = {
        "/": ".hl-taps a",
        "/Table?table=orders": f"{CHART} .role-mark path",
        "/Table?table=orders&section=findings": ".hl-list b >> visible=true",
        "/Table?table=orders&section=heat_map": f"{CHART} >> text=channel",
        "/Compare": f"{CHART} >> text=Uniqueness",
        "/Radar?table=orders": f"{CHART} >> text=Uniqueness",
    }
    with server(shop.path) as address:
        page = tab(address, viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
        for path, sign in views.items():
            page.goto(address + path)
            settle(page, sign)
            assert page.evaluate(_MISFITS, TAP) == {"sideways": False, "small": [], "cut": []}, path
        labels = page.locator(f"{CHART} .mark-text tspan").all()
        assert {"Value range", "Cardinality", "Freshness"} <= {each.text_content() for each in labels}
        assert min(each.bounding_box()["height"] for each in labels) >= 12

        page.goto(address)
        page.get_by_role("link", name="1 ◆ Unwell").tap()
        expect(page).to_have_url(re.compile("state=alert"))
        page.get_by_role("link", name="orders", exact=True).tap()
        expect(page.locator(".hl-terms")).to_be_in_viewport(ratio=1)
