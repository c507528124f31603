"""Who may see and change what. Other addresses are simulated: nothing here listens."""

import os
import re
import socket
from dataclasses import replace
from unittest.mock import PropertyMock

import pytest
import streamlit as st
from streamlit import cli_util, config
from streamlit.runtime.secrets import Secrets
from streamlit.web import cli

from healthlib.bundle import ROOT
from healthlib.config.settings import DashboardSettings
from healthlib.model.verdicts import Label
from healthlib.ui import access
from healthlib.ui.access import Request, Role, role_of
from healthlib.ui.frame import PAGES
from tests.support import pages
from tests.support.browser import CHROMIUM, chromium, server, settle
from tests.support.pages import LAST, SHOP, TOKEN, Page

shop = pages.shop

AUTH = {"auth": {"client_id": "id", "cookie_secret": "secret"}}
LISTS = '[dashboard]\nviewers = ["*@example.com"]\neditors = ["Editor@example.com"]\n'
EVERYWHERE = "0.0.0.0"


def user(email, **claims):
    return {"is_logged_in": True, "email": email, **claims}


@pytest.mark.parametrize(
    ("request_", "local"),
    [
        (Request("127.0.0.1", headers={"host": "localhost:8501", "origin": "http://localhost:8501"}), True),
        (Request("::1", headers={"host": "[::1]:8501"}), True),
        (Request("localhost"), True),
        (Request("127.0.0.1", headers={"host": "localhost", "origin": "http://localhost"}, port=80), True),
        (Request("127.0.0.1", headers={"host": "localhost:9000"}), False),  # through a forwarder
        (Request("127.0.0.1", headers={"host": "127.0.0.1:8501", "origin": "https://localhost"}), False),
        (Request(None), False),
        (Request(""), False),
        (Request(EVERYWHERE, headers={"host": "localhost:8501"}), False),
        (Request("127.0.0.1", peer="192.0.2.7"), False),  # the option was changed under a running server
        (Request("127.0.0.1", headers={"host": "rebound.test:8501"}), False),
        (Request("127.0.0.1", headers={"host": "127.0.0.1.example.com:8501"}), False),
        (Request("127.0.0.1", headers={"host": "[broken"}), False),
        (Request("127.0.0.1", headers={"host": "127.0.0.1:8501", "origin": "https://health.example.com"}), False),
        (Request("127.0.0.1", headers={"host": "127.0.0.1:8501", "origin": "null"}), False),
        (Request("127.0.0.1", headers={"host": "localhost:8501", "x-forwarded-for": "127.0.0.1"}), False),
        (Request("127.0.0.1", headers={"forwarded": "for=192.0.2.7"}), False),
    ],
)
def test_only_a_direct_request_to_a_loopback_server_needs_no_sign_in(request_, local):
    assert role_of(request_, DashboardSettings()) is (Role.VIEWER if local else Role.CLOSED)
    assert role_of(request_, DashboardSettings(public=True)) is Role.VIEWER
    with_token = replace(request_, has_token=True)
    assert role_of(with_token, DashboardSettings()) is (Role.EDITOR if local else Role.CLOSED)
    assert role_of(with_token, DashboardSettings(public=True)) is (Role.EDITOR if local else Role.VIEWER)


@pytest.mark.parametrize(("token", "edits"), [(TOKEN, True), ("", False), (TOKEN[:-1], False), ("é", False)])
def test_editing_takes_the_token_which_leaves_the_address(shop, token, edits):
    page = Page(shop, "Table", table="orders", token=token)
    assert "token" not in page.at.query_params and TOKEN not in page.text + str(page.links)
    assert ("Save label" in page.run().buttons, "To edit, open the link" in page.text) == (edits, not edits)


@pytest.mark.full
@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on the PATH")
@pytest.mark.parametrize("command", [None, ["streamlit", "run", str(ROOT / "app.py"), "--server.port"]])
def test_in_a_browser_the_printed_link_edits_in_every_tab(project, command):
    project.configure("")
    with server(project.path, command, token="") as address, chromium() as browser:
        stranger, context = browser.new_page(), browser.new_context()
        stranger.goto(f"{address}/Add")
        settle(stranger, "text=Only editors")
        [link] = re.findall(r"http\S+\?token=\S+", project.path.with_name("server.log").read_text())
        tab = context.new_page()
        tab.goto(link)
        settle(tab, "text=Add and measure")
        assert "token" not in tab.url
        tab.reload()
        settle(tab, "text=Add and measure")
        (other := context.new_page()).goto(f"{address}/Add")
        settle(other, "text=Add and measure")
        stranger.reload()
        settle(stranger, "text=Only editors")
        assert link.partition("=")[2] not in stranger.content()


def test_every_page_file_is_in_the_frame():
    files = {"app.py", *(f"pages/{each.name}" for each in (ROOT / "pages").glob("*.py"))}
    assert files == {file for file, _, _ in PAGES.values()}


@pytest.mark.parametrize("title", PAGES)
def test_every_page_shows_nothing_on_another_address(shop, title):
    def hidden(page):
        return "orders" not in str([each.proto for each in (*page.at.main, *page.at.sidebar)]) and not page.charts

    for address in (None, EVERYWHERE):
        page = Page(shop, title, address, table="orders")
        assert "not shared" in page.text and hidden(page)
    assert hidden(Page(shop, title, EVERYWHERE, user("editor@example.com"), AUTH))  # sign-in, but no list
    shop.configure(SHOP + LISTS)
    assert hidden(Page(shop, title, EVERYWHERE))  # a list, but no sign-in
    page = Page(shop, title, EVERYWHERE, secrets=AUTH)
    assert page.buttons == ["Sign in"] and hidden(page)


@pytest.mark.parametrize(
    ("who", "sees", "edits"),
    [
        (user("editor@EXAMPLE.com"), True, True),
        (user("viewer@example.com"), True, False),
        (user("viewer@notexample.com"), False, False),
        (user("viewer@example.com@other.test"), False, False),
        (user("editor@example.com", email_verified=False), False, False),
        (user("editor@example.com", exp=4e9), True, True),
        (user("editor@example.com", exp=1e9), False, False),
        (user(None), False, False),
        ({"email": "editor@example.com"}, False, False),
    ],
)
@pytest.mark.parametrize("address", [EVERYWHERE, "127.0.0.1"])
def test_the_lists_decide_once_sign_in_is_set_up(shop, address, who, sees, edits):
    shop.configure(SHOP + LISTS)
    page = Page(shop, "Backtest", address, who, AUTH, multiplier=5)
    assert (bool(page.charts), "Save to the config" in page.buttons) == (sees, edits)


@pytest.mark.parametrize("title", PAGES)
def test_a_public_dashboard_is_read_only(shop, title):
    shop.alert(LAST)
    shop.run("mute", "--table", "orders", "--until", "2999-01-01")
    shop.configure(SHOP + "[dashboard]\npublic = true\n")
    page = Page(shop, title, EVERYWHERE, multiplier=1, table="orders")
    assert "Read-only" in page.text
    assert page.buttons == []


@pytest.mark.parametrize(
    ("title", "button"),
    [
        ("Table", "Show the rows"),
        ("Table", "Save label"),
        ("Table", "Why? Ask the source"),
        ("Backtest", "Save to the config"),
    ],
)
def test_a_click_does_nothing_once_its_editor_is_demoted(shop, title, button):
    shop.configure(SHOP + LISTS)
    page = Page(shop, title, EVERYWHERE, user("editor@example.com"), AUTH, multiplier=5)
    shop.configure(demoted := SHOP + LISTS.replace("Editor@", "other@"))
    shown = page.press(button).text
    assert "new nulls" not in shown
    assert "read just now" not in shown
    assert shop.path.read_text() == demoted
    assert shop.monitor().history.get(Label) == []


def test_a_label_names_its_editor(shop):
    shop.configure(SHOP + LISTS)
    Page(shop, "Table", EVERYWHERE, user("editor@example.com"), AUTH).press("Save label")
    assert [each.author for each in shop.monitor().history.get(Label)] == ["editor@example.com"]


def test_a_proxy_in_front_of_loopback_counts_as_sharing(shop, monkeypatch):
    monkeypatch.setattr(type(st.context), "headers", PropertyMock(return_value={"X-Forwarded-For": "192.0.2.7"}))
    assert "not shared" in Page(shop, "Overview").text


def test_outsiders_get_neither_config_errors_nor_the_first_page(project):
    assert Page(project, "Overview", EVERYWHERE).buttons == []
    project.configure("[tables.payroll]\nfiel = 1")
    assert "payroll" not in Page(project, "Overview", EVERYWHERE).text


def test_the_command_defaults_to_loopback_and_no_statistics(project, monkeypatch):
    started = []
    monkeypatch.setattr(cli, "main", lambda arguments, **_: started.extend(arguments))
    monkeypatch.setenv("HEALTHLIB_CONFIG", "")
    monkeypatch.setenv("HEALTHLIB_DASHBOARD_TOKEN", "")
    monkeypatch.setattr(cli_util, "open_browser", started.append)
    [link] = re.findall(r"http://127.0.0.1:85\d\d/\?token=\S{32}", project.run("dashboard").err)
    cli_util.open_browser(link.partition("/?")[0])
    assert started[-1] == link
    assert {"--server.address=127.0.0.1", "--browser.gatherUsageStats=false", str(ROOT / "app.py")} <= set(started)


def test_the_command_refuses_a_taken_port_and_a_broken_config(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = project.run("dashboard", "--port", taken.getsockname()[1])
    assert outcome.code == 2 and "is in use" in outcome.err
    project.configure("timezone = ")
    outcome = project.run("dashboard")
    assert outcome.code == 2 and "not valid TOML" in outcome.err


def test_signing_out_holds_in_the_tabs_that_are_open(shop, monkeypatch):
    monkeypatch.setattr(access, "_SIGNED_OUT", {})
    shop.configure(before := SHOP + LISTS)
    first, second = (
        Page(shop, each, EVERYWHERE, user("editor@example.com"), AUTH) for each in ("Table", "Add a table")
    )
    second.set("text_input", "where", str(shop.folder / "raw.parquet")).set("text_input", "name", "another")
    first.press("Sign out")
    assert second.press("Add and measure").buttons == ["Sign in"] and shop.path.read_text() == before
    assert "Save label" in Page(shop, "Table", EVERYWHERE, user("editor@example.com"), AUTH).buttons


@pytest.mark.parametrize("written", [b'[auth]\ncookie_secret = hunter2"', b"[auth]\n\xff", b"[auht]\nclient_id = 'id'"])
def test_a_typo_in_the_secrets_shuts_the_dashboard(shop, monkeypatch, written):
    (path := shop.folder / "secrets.toml").write_bytes(written)
    shop.configure(SHOP + LISTS)
    page, option = Page(shop, "Overview", secrets=AUTH), config.get_option
    for module in (st, config):
        monkeypatch.setattr(module, "get_option", lambda key: [str(path)] if key == "secrets.files" else option(key))
    monkeypatch.setattr(Secrets, "_maybe_install_file_watchers", lambda self: None)
    monkeypatch.setattr(st, "secrets", Secrets())
    page.at.secrets = {}
    assert "secrets.toml" in page.run().text and "hunter2" not in page.text
    assert "orders" not in page.text and page.buttons == []
