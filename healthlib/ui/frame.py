"""The frame around every page: who may see it, the navigation, the config, and errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import streamlit as st

from healthlib.bundle import ROOT
from healthlib.config import Config, config_path, from_mapping, parse
from healthlib.config.reading import read_text
from healthlib.config.settings import DashboardSettings
from healthlib.errors import HealthlibError
from healthlib.monitor.context import Monitor
from healthlib.ui import access, text
from healthlib.ui.access import Request, Role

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

_STYLE = Path(__file__).with_name("style.css")
_CLOSED = (
    "This dashboard is not shared. To share it, either set up Streamlit's sign-in and list viewers and editors "
    "under [dashboard] in healthlib.toml, or set public = true there for a read-only one. "
    "Otherwise run `healthlib dashboard` and open it on that machine, at 127.0.0.1."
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
    st.set_page_config(f"{title} · healthlib", page_icon=str(_STYLE.with_name("icon.svg")), layout="wide")
    st.html(_STYLE)
    request = access.current_request()
    try:
        config = _config()
    except HealthlibError as error:
        # Without the config nobody is known to be allowed, and its errors name paths and tables.
        trusted = request.is_local and not request.sign_in_ready
        text.notice(str(error) if trusted else "The config cannot be read. Run `healthlib config check`.", "error")
        return
    role = access.role_of(request, config.settings.dashboard)
    if role not in (Role.VIEWER, Role.EDITOR):
        _turn_away(role)
        return
    _sidebar(request, role, config.settings.dashboard)
    try:
        visit = Visit(Monitor.open(config), role is Role.EDITOR, request.email or "")
        (render if config.tables else without_tables or _point_to_add)(visit)
    except HealthlibError as error:
        text.notice(str(error), "error")


def page_link(title: str, label: str | None = None, **view: str) -> None:
    file, icon, _ = PAGES[title]
    st.page_link(file, label=label or title, icon=f":material/{icon}:", query_params=view)


def _config() -> Config:
    path = config_path()
    return _parse(read_text(path), path) if path.exists() else from_mapping({}, path)


_parse = lru_cache(maxsize=4)(parse)


def _sidebar(request: Request, role: Role, settings: DashboardSettings) -> None:
    table = st.query_params.get("table")
    with st.sidebar:
        st.html(text.tag("div", "hl-brand", "healthlib", text.tag("small", "", "Can I trust this table today?")))
        for title, (file, _, keeps_table) in PAGES.items():
            if (ROOT / file).exists():
                page_link(title, **({"table": table} if table and keeps_table else {}))
        if role is Role.VIEWER:
            text.caption("Read-only")
        if request.email is not None:
            text.caption(f"Signed in as {request.email or 'an unverified account'}")
            st.button("Sign out", on_click=st.logout)
        elif access.uses_sign_in(request, settings):
            _sign_in_buttons()


def _turn_away(role: Role) -> None:
    st.title("healthlib", anchor=False)
    if role is Role.CLOSED:
        text.notice(_CLOSED, "warning")
    elif role is Role.ANONYMOUS:
        text.line("Sign in to see this dashboard.")
        _sign_in_buttons()
    else:
        text.notice("Your account is not on this dashboard's list. Ask its owner to add your verified address.")
        st.button("Sign out", on_click=st.logout)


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
