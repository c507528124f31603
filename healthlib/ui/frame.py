"""The frame around every page: who may see it, the navigation, the config, and errors."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import streamlit as st

from healthlib.config import Config, config_path
from healthlib.config.settings import DashboardSettings
from healthlib.errors import HealthlibError
from healthlib.tasks.context import Monitor
from healthlib.tasks.demo.project import DEFAULT_FOLDER
from healthlib.ui import access
from healthlib.ui.access import Request, Role
from healthlib.ui.cache import Known, config_at
from healthlib.ui.parts import links, text

# Each page's file, its icon, and whether it keeps the table that was being looked at.
PAGES = {
    "Overview": ("app.py", "dashboard", False),
    "Table": ("pages/1_Table.py", "table_chart", True),
    "Radar": ("pages/2_Radar.py", "radar", True),
    "Compare": ("pages/3_Compare.py", "compare_arrows", False),
    "Backtest": ("pages/4_Backtest.py", "tune", True),
    "Incidents": ("pages/5_Incidents.py", "notifications", False),
    "Suggest": ("pages/6_Suggest.py", "lightbulb", True),
    "Add a table": ("pages/7_Add.py", "add", False),
}

FOLLOW_SECONDS = 5  # how often an open page looks for a new run, label or config
REDRAW_SECONDS = 300  # time alone can make a table stale

_FOLLOWING = ("Overview", "Table", "Radar", "Compare", "Incidents")
_LABELS = {"Add a table": "Add or remove"}
_DONE, _CHANGES = "done", "changes made"
_STYLE = Path(__file__).with_name("style.css")
_UNREADY = (
    "The dashboard is shut: healthlib.toml lists viewers or editors, but no [auth] section was found in "
    ".streamlit/secrets.toml, so nobody can sign in. Add or correct that section, or remove the lists."
)
_NO_TOKEN = "Read-only. To edit, open the link in the terminal in which the dashboard was started."
_CLOSED = (
    "This dashboard is not shared. To share it, either set up Streamlit's sign-in and list viewers and editors "
    "under [dashboard] in healthlib.toml, or set public = true there for a read-only one. "
    "Otherwise run `healthlib dashboard` and open it on that machine, at 127.0.0.1 and its own port."
)


@dataclass(frozen=True)
class Visit:
    """One run of a page, for someone who may see it."""

    monitor: Monitor
    can_edit: bool  # may save, label, mute and query a source
    user: str  # their email address, if they signed in

    @property
    def config(self) -> Config:
        return self.monitor.config

    @cached_property
    def known(self) -> Known:
        return Known.of(self.monitor)

    def button(self, label: str, key: str, primary: bool = False, disabled: bool = False) -> bool:
        """A button for editors. That it is greyed out for others is a courtesy; what it returns is the guard."""
        pressed = st.button(
            label,
            key=key,
            type="primary" if primary else "secondary",
            disabled=disabled or not self.can_edit,
            help=None if self.can_edit else "Only editors can do this.",
        )
        return pressed and self.can_edit and not disabled


def show(title: str, render: Callable[[Visit], None], without_tables: Callable[[Visit], None] | None = None) -> None:
    """Run a page. While the config has no tables, `without_tables` runs instead; by default, a pointer to Add."""
    st.set_page_config(
        f"{title} · healthlib", page_icon=str(_STYLE.with_name("icon.svg")), layout="wide", initial_sidebar_state=220
    )
    st.html(_STYLE)
    try:
        request = access.current_request()
    except HealthlibError as error:
        st.set_page_config(run_every=FOLLOW_SECONDS)
        text.notice(str(error), "error")
        return
    access.keep_token(request)
    links.begin(Path(PAGES[title][0]).stem.partition("_")[2])  # once the token has left the address
    try:
        config = config_at(config_path())
    except HealthlibError as error:
        # Without the config nobody is known to be allowed, and its errors name paths and tables.
        st.set_page_config(run_every=FOLLOW_SECONDS)
        trusted = request.is_local and not request.sign_in_ready
        text.notice(str(error) if trusted else "The config cannot be read. Run `healthlib config check`.", "error")
        return
    access.keep_link(request)
    role = access.role_of(request, config.settings.dashboard)
    if role not in (Role.VIEWER, Role.EDITOR):
        if not config.path.exists():  # who may see the pages is known again when it is back
            st.set_page_config(run_every=FOLLOW_SECONDS)
        _turn_away(role)
        return
    _sidebar(request, role, config.settings.dashboard)
    if done := st.session_state.pop(_DONE, None):
        st.toast(done, icon=":material/check:")
    try:
        if not config.tables:
            _await_tables()
        if not config.tables and demo_path().exists() and request.is_local:
            config = config_at(demo_path())
            with st.sidebar:
                text.caption("This is the demo. Add a table to start your own project.")
        visit = Visit(Monitor.open(config), role is Role.EDITOR, request.email or "")
        _follow_renames(visit)
        if config.tables and title in _FOLLOWING:
            _follow(visit)
        (render if config.tables else without_tables or _point_to_add)(visit)
    except HealthlibError as error:
        text.notice(str(error), "error")


def page_link(title: str, label: str | None = None, **view: str) -> None:
    file, icon, _ = PAGES[title]
    st.page_link(file, label=label or title, icon=f":material/{icon}:", query_params=view)


def demo_path() -> Path:
    """The demo has a folder of its own, so that its settings never become those of real tables."""
    return config_path().parent / DEFAULT_FOLDER / "healthlib.toml"


def redraw(done: str) -> NoReturn:
    """Run the page again after a change, and say so. `done` is Markdown, so no name or value belongs in it."""
    st.session_state.update({_DONE: done, _CHANGES: st.session_state.get(_CHANGES, 0) + 1})
    st.rerun()


def fresh_key(key: str) -> str:
    """For a widget that starts anew after each change, such as a popover that should close."""
    return f"{key} {st.session_state.get(_CHANGES, 0)}"


def _follow(visit: Visit) -> None:
    """A page that is left open must not stay green. It is redrawn only for a reason, as rows that it shows are lost."""
    drawn, known = time.monotonic(), visit.known

    @st.fragment(run_every=FOLLOW_SECONDS)
    def look() -> None:
        if (age := time.monotonic() - drawn) > FOLLOW_SECONDS / 2 and (age > REDRAW_SECONDS or not known.is_current()):
            st.rerun()

    with st.sidebar:  # where its empty box leaves no gap
        look()


def _await_tables() -> None:
    """The config may be away for a moment, as while a checkout is replaced."""

    @st.fragment(run_every=FOLLOW_SECONDS)
    def look() -> None:
        with suppress(HealthlibError):
            if config_at(config_path()).tables:
                st.rerun()

    with st.sidebar:
        look()


def _follow_renames(visit: Visit) -> None:
    """A message's link has the name that its table had then."""
    tables, history = visit.config.tables, visit.monitor.history
    for parameter in ("table", "source", "target"):
        given = st.query_params.get_all(parameter)
        names = [
            (history.present_name(name) if name and tables and name not in tables else None) or name for name in given
        ]
        if names != given:
            links.go((), **{parameter: names if names[1:] else names[0]})


def _sidebar(request: Request, role: Role, settings: DashboardSettings) -> None:
    table = st.query_params.get("table")
    with st.sidebar:
        st.html(text.tag("div", "hl-brand", "healthlib", text.tag("small", "", "Can I trust this table today?")))
        for title, (_, _, keeps_table) in PAGES.items():
            if role is Role.EDITOR or title != "Add a table":
                page_link(title, _LABELS.get(title), **({"table": table} if table and keeps_table else {}))
        if role is Role.VIEWER:
            needs_token = request.is_local and not (settings.viewers or settings.editors)
            text.caption(_NO_TOKEN if needs_token else "Read-only")
        if request.email is not None:
            text.caption(f"Signed in as {request.email or 'an unverified account'}")
            st.button("Sign out", on_click=access.sign_out)
        elif access.uses_sign_in(request, settings):
            _sign_in_buttons()


def _turn_away(role: Role) -> None:
    st.title("healthlib", anchor=False)
    if role is Role.CLOSED:
        text.notice(_CLOSED, "warning")
    elif role is Role.UNREADY:
        text.notice(_UNREADY, "warning")
    elif role is Role.ANONYMOUS:
        text.line("Sign in to see this dashboard.")
        _sign_in_buttons()
    else:
        text.notice("Your account is not on this dashboard's list. Ask its owner to add your verified address.")
        st.button("Sign out", on_click=access.sign_out)


def _sign_in_buttons() -> None:
    auth = st.secrets["auth"]
    if "client_id" in auth or not (providers := [name for name, keys in auth.items() if hasattr(keys, "items")]):
        st.button("Sign in", type="primary", on_click=st.login)
        return
    for provider in providers:
        st.button(f"Sign in with {provider}", type="primary", on_click=st.login, args=(provider,))


def _point_to_add(_: Visit) -> None:
    text.notice("No table is watched yet. Add one, or load the demo.")
    page_link("Add a table")
