"""A team's use of the pages in real Chromium: over a slow line, behind nginx, two at once, and from a message."""

import csv
import io
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from healthlib.bundle import ROOT
from healthlib.model.acks import Ack
from healthlib.model.verdicts import Label
from tests.support.browser import server, settle
from tests.support.postgres import USER
from tests.support.project import day
from tests.support.relay import Relay
from tests.support.servers import free_port, is_listening, wait_until
from tests.support.shop import rows_of
from tests.ui import test_browser
from tests.ui.test_browser import CHART, view_of

pytestmark, tab = test_browser.pytestmark, test_browser.tab


@pytest.fixture
def broken(project, webhook, postgres):
    """By the real clock, yesterday's coupons are missing. The history is in Postgres, and the job has yet to run."""
    rows = rows_of(0, 40, nulls=[40]).drop(columns="n")
    rows["day"] += datetime.now(UTC).date() - timedelta(1) - day(40)
    project.watch(rows, f'[history]\npostgres = "{postgres.dsn}"\n')
    return project


@contextmanager
def nginx(address, base):
    """With the manual's own settings, under a path. Yields its address."""
    if not (program := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    [location] = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.DOTALL)
    location, port = (
        location.replace("http://127.0.0.1:8501", address).replace("location /", f"location {base}/"),
        free_port(),
    )
    scratch = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    with tempfile.TemporaryDirectory(prefix="healthlib-nginx-") as name:
        folder = Path(name)
        if USER:
            shutil.chown(folder, USER)
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid pid; events {}\n"
            f"http {{ access_log off; {scratch} server {{ listen 127.0.0.1:{port}; {location} }} }}"
        )
        command = [program, "-p", name, "-c", "nginx.conf", "-e", "stderr"]
        with (folder / "log").open("w") as log, subprocess.Popen(command, user=USER, stderr=log) as process:
            try:
                wait_until(lambda: is_listening(port), process, folder / "log")
                yield f"http://127.0.0.1:{port}{base}"
            finally:
                process.kill()


def test_a_messages_link_leads_through_nginx_to_its_finding_and_the_csv_also_after_a_rename(
    broken, webhook, tab, monkeypatch
):
    monkeypatch.setenv("STREAMLIT_SERVER_BASE_URL_PATH", "health")
    with server(broken.path) as direct, nginx(direct, "/health") as address:
        page = tab(f"{address}/")
        settle(page, "text=This dashboard is not shared")
        broken.configure(f'dashboard_url = "{address}"\n{broken.path.read_text()}[dashboard]\npublic = true')
        assert broken.run("alert").code == 1
        link = re.search(r"<(http[^|]*)\|", webhook.texts[0])[1].replace("&amp;", "&")
        assert broken.run("rename", "orders", "sales").code == 0

        page.goto(link)
        expect(page.locator(".hl-lead")).to_contain_text(re.compile(r"coupon was \d+% empty"))
        expect(page.get_by_role("heading", name="sales", exact=True)).to_be_visible()
        settle(page, f"{CHART} .mark-symbol path")
        assert view_of(page).items() >= {"table": "sales", "column": "coupon", "metric": "null_rate"}.items()
        expect(page.get_by_role("button", name="Take it")).to_have_count(0)  # through a proxy, the token opens nothing
        with page.expect_download() as download:
            page.get_by_role("button", name="Download these days as CSV").click()
        rows = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
        assert (len(rows), {row["table_name"] for row in rows}) == (41 * 5, {"sales"})

        page.get_by_role("link", name="Overview").click()
        page.get_by_role("link", name="sales", exact=True).click()
        expect(page.locator(".hl-lead")).to_be_visible()
        assert page.url.startswith(f"{address}/Table?")


def test_two_editors_see_and_keep_each_others_work(broken, tab):
    broken.run("alert")
    with server(broken.path) as address:
        first, second = (tab(f"{address}/Incidents") for _ in range(2))
        for page, name in ((first, "first"), (second, "second")):
            page.get_by_role("button", name="Take it").click()
            page.get_by_role("textbox", name="Your name").fill(name)
        for page in (first, second):
            page.get_by_role("textbox", name="Your name").press("Tab")
        first.get_by_role("dialog").get_by_role("button", name="Take it").click()
        expect(second.locator(".hl-terms")).to_contain_text("Taken by first")  # with no reload
        assert [ack.by for ack in broken.monitor().history.get(Ack)] == ["first"]

        second.keyboard.press("Escape")
        second.get_by_role("button", name=re.compile("^(flag )?Label\\b")).click()
        first.get_by_role("button", name="Add a note").click()
        first.get_by_role("textbox", name="Note").fill("ticket 4711")
        second.get_by_role("button", name="Save label").click()
        expect(first.locator(".hl-title").first).to_contain_text("⚑ Incident")
        first.get_by_role("button", name="Save note").click()  # what was being typed has outlasted the redraw
        for page in (first, second):
            expect(page.locator(".hl-terms")).to_contain_text(re.compile("Taken by first.*ticket 4711.*Incident", re.S))
    assert len(broken.monitor().history.get(Label)) == 1


def test_the_address_opens_the_view_when_a_control_is_changed_over_a_slow_line_as_the_page_polls(broken, tab):
    broken.configure(broken.path.read_text() + "[dashboard]\npublic = true")
    broken.run("alert")
    with server(broken.path) as direct, Relay(urlsplit(direct).port) as line:
        page = tab(f"http://127.0.0.1:{line.port}/Table?table=orders&metric=row_count")
        settle(page, CHART)
        page.evaluate(
            "() => { const send = WebSocket.prototype.send; window.sent = 0;"
            "WebSocket.prototype.send = function (data) { window.sent += 1; return send.call(this, data); }; }"
        )
        line.delay, addresses = 0.4, []
        page.on("framenavigated", lambda frame: addresses.append(frame.url))
        for column, early in (("amount", 300), ("(whole table)", 600), ("coupon", 50)):
            page.get_by_role("combobox", name="Column").click()
            page.wait_for_function("before => sent > before", arg=page.evaluate("sent"), polling=5)  # a poll
            page.wait_for_timeout(5000 - early)
            page.get_by_role("option", name=column).dispatch_event("click")
            page.wait_for_timeout(3000)
            settle(page, CHART)
            expect(page.get_by_role("combobox", name="Column")).to_have_value(column)
        line.delay = 0
        assert view_of(page)["column"] == "coupon" and len(set(addresses)) >= 3
        for address in dict.fromkeys(addresses):
            page.goto(address)
            settle(page, f"{CHART}, .hl-notice.hl-error")
            assert "This link names" not in page.inner_text("body"), address


def test_a_page_follows_again_once_the_config_is_back(broken, tab):
    broken.run("alert")
    with server(broken.path) as address:
        page = tab(address)
        expect(page.get_by_text("1 of 1 table needs attention")).to_be_visible()
        away = broken.path.rename(broken.folder / "away")
        expect(page.get_by_text("Watch a table of your own")).to_be_visible()
        away.rename(broken.path)
        expect(page.get_by_text("1 of 1 table needs attention")).to_be_visible()
