"""Who is asking, and what they may do. Whatever is in doubt counts as coming from outside."""

import ipaddress
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st

from healthlib.config.settings import DashboardSettings
from healthlib.errors import ConfigError

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "x-original-", "via", "cf-connecting-ip", "true-client-ip")
_OPENED = "opened at"

# Streamlit reads who is signed in once, when a tab opens, and signs out only the tab that asks.
_SIGNED_OUT: dict[str, float] = {}  # when each account last did


class Role(Enum):
    CLOSED = "closed"  # sharing is not set up
    UNREADY = "unready"  # people are listed, and cannot sign in
    ANONYMOUS = "anonymous"  # must sign in
    UNLISTED = "unlisted"
    VIEWER = "viewer"
    EDITOR = "editor"


@dataclass(frozen=True)
class Request:
    address: str | None  # that the server listens on; None for every interface
    peer: str | None = None  # None for this machine
    headers: Mapping[str, str] = field(default_factory=dict)  # by their names in lower case
    sign_in_ready: bool = False
    email: str | None = None  # None unless signed in; "" if the provider vouches for no address

    @property
    def is_local(self) -> bool:
        """Whether it came straight from this machine to a server that nobody else can reach.

        A proxy adds its headers. A site that points its own name at 127.0.0.1 leaves that name in Host and Origin.
        """
        sites = [self.headers.get("origin", "//localhost"), "//" + self.headers.get("host", "localhost")]
        hosts = [self.address, self.peer or "localhost", *map(_host_of, sites)]
        return all(map(_is_loopback, hosts)) and not any(name.startswith(_PROXY_HEADERS) for name in self.headers)


def current_request() -> Request:
    """Raises ConfigError if it cannot be told whether sign-in is set up."""
    sign_in_ready = _is_sign_in_ready()  # before st.user, which reads the same file
    email, opened = None, st.session_state.setdefault(_OPENED, time.monotonic())
    if st.user.get("is_logged_in") is True and opened > _SIGNED_OUT.get(_account(), float("-inf")):
        unverified = str(st.user.get("email_verified")).lower() == "false"
        email = "" if unverified else str(st.user.get("email") or "")
    headers = {name.lower(): value for name, value in st.context.headers.items()}
    peer = st.context.ip_address  # a mock under AppTest, which has no connection
    peer = peer if isinstance(peer, str) else None
    return Request(st.get_option("server.address"), peer, headers, sign_in_ready, email)


def sign_out() -> None:
    """In every tab that the account has open."""
    _SIGNED_OUT[_account()] = time.monotonic()
    st.logout()


def uses_sign_in(request: Request, settings: DashboardSettings) -> bool:
    return request.sign_in_ready and bool(settings.viewers or settings.editors)


def role_of(request: Request, settings: DashboardSettings) -> Role:
    # Once sign-in is set up it holds on loopback too, so that a proxy which hides itself opens nothing.
    if (settings.viewers or settings.editors) and not request.sign_in_ready:  # such as for a typo in [auth]
        return Role.VIEWER if settings.public else Role.UNREADY
    if not uses_sign_in(request, settings):
        return Role.EDITOR if request.is_local else Role.VIEWER if settings.public else Role.CLOSED
    if _is_listed(request.email, settings.editors):
        return Role.EDITOR
    if settings.public or _is_listed(request.email, settings.viewers):
        return Role.VIEWER
    return Role.ANONYMOUS if request.email is None else Role.UNLISTED


def _account() -> str:
    return str(st.user.get("email") or st.user.get("sub"))


def _is_sign_in_ready() -> bool:
    try:
        return "auth" in st.secrets
    except (OSError, ValueError) as error:  # Streamlit raises the same for a file with a typo as for none
        if not any(Path(file).exists() for file in st.get_option("secrets.files")):
            return False
        # The parser's own words could quote a secret.
        line = re.search(r"line \d+", str(error))
        raise ConfigError(
            f"The dashboard is shut, as its secrets.toml cannot be read{f' at {line[0]}' if line else ''}. "
            "Mend that file, which sets up sign-in."
        ) from None


def _is_listed(email: str | None, entries: Sequence[str]) -> bool:
    """An entry is an address, or a whole domain as `*@example.com`."""
    # Lowering other letters could turn one address into another: the Kelvin sign becomes k.
    if not email or not email.isascii() or email.count("@") != 1:
        return False
    domain = email.lower().partition("@")[2]
    return any(entry.strip().lower() in (email.lower(), f"*@{domain}", f"@{domain}") for entry in entries)


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
