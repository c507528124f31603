"""Who is asking, and what they may do. Whatever is in doubt counts as coming from outside."""

import ipaddress
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import streamlit as st

from healthlib.config.settings import DashboardSettings
from healthlib.errors import ConfigError
from healthlib.privacy import dashboard_token

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "x-original-", "via", "cf-connecting-ip", "true-client-ip")
_OPENED, _TOKEN = "opened at", "dashboard token"

# Streamlit reads who is signed in once, when a tab opens, and signs out only the tab that asks.
_SIGNED_OUT: dict[str, float] = {}  # when each account last did
_ENDED: set[str] = set()  # the nonces of those sign-ins, as a copy of the cookie would still be taken

# Sign-in ends on the first page, so the tab keeps the address at which it began.
_KEEP_LINK = """<script>
window.healthlibKeep ??= () => sessionStorage.setItem("healthlib link", location.href);
document.addEventListener("click", window.healthlibKeep, true);
</script>"""
_OPEN_LINK = """<script>{
const link = sessionStorage.getItem("healthlib link");
sessionStorage.removeItem("healthlib link");
if (link && link !== location.href && link.startsWith(location.href)) location.replace(link);
}</script>"""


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
    port: int = 8501  # that the server listens on
    has_token: bool = False  # a program can fake all else that makes a request local

    @property
    def is_local(self) -> bool:
        """Whether it came straight from this machine to a server that nobody else can reach.

        A proxy adds its headers. One that does not, and a site that points its own name at 127.0.0.1, leave another
        name or port in Host and Origin.
        """
        own = f"localhost:{self.port}"
        sites = [self.headers.get("origin", f"http://{own}"), "http://" + self.headers.get("host", own)]
        is_direct = all(_is_own_site(each, self.port) for each in sites)
        is_proxied = any(name.startswith(_PROXY_HEADERS) for name in self.headers)
        return _is_loopback(self.address) and _is_loopback(self.peer or "localhost") and is_direct and not is_proxied


def current_request() -> Request:
    """Raises ConfigError if it cannot be told whether sign-in is set up."""
    sign_in_ready = _is_sign_in_ready()  # before st.user, which reads the same file
    email = None
    if _is_signed_in():
        unverified = str(st.user.get("email_verified")).lower() == "false"
        email = "" if unverified else str(st.user.get("email") or "")
    headers = {name.lower(): value for name, value in st.context.headers.items()}
    peer = st.context.ip_address  # a mock under AppTest, which has no connection
    peer = peer if isinstance(peer, str) else None
    address, port = st.get_option("server.address"), st.get_option("server.port")
    return Request(address, peer, headers, sign_in_ready, email, port, _has_token())


def keep_token(request: Request) -> None:
    """A cookie takes the token to the browser's other tabs, and over a reload."""
    if request.has_token and not _has_cookie():
        cookie = f"healthlib-{request.port}={quote(dashboard_token.token())}; path=/; SameSite=Strict"
        st.html(f'<script>document.cookie = "{cookie}"</script>', unsafe_allow_javascript=True)
    if request.is_local and not dashboard_token.is_made():  # `streamlit run` has no start that could print it
        link = dashboard_token.link(f"http://{request.headers.get('host', f'localhost:{request.port}')}")
        print(f"To edit, open {link}", file=sys.stderr, flush=True)


def keep_link(request: Request) -> None:
    """Bring a visitor back, after sign-in, to the link that they opened."""
    if request.sign_in_ready:
        st.html(_KEEP_LINK if request.email is None else _OPEN_LINK, unsafe_allow_javascript=True)


def sign_out() -> None:
    """In every tab that the account has open."""
    _SIGNED_OUT[_account()] = time.monotonic()
    _ENDED.update(map(str, filter(None, [st.user.get("nonce")])))
    st.logout()


def uses_sign_in(request: Request, settings: DashboardSettings) -> bool:
    return request.sign_in_ready and bool(settings.viewers or settings.editors)


def role_of(request: Request, settings: DashboardSettings) -> Role:
    # Once sign-in is set up it holds on loopback too, so that a proxy which hides itself opens nothing.
    if (settings.viewers or settings.editors) and not request.sign_in_ready:  # such as for a typo in [auth]
        return Role.VIEWER if settings.public else Role.UNREADY
    if not uses_sign_in(request, settings):
        if request.is_local and request.has_token:
            return Role.EDITOR
        return Role.VIEWER if request.is_local or settings.public else Role.CLOSED
    if _is_listed(request.email, settings.editors):
        return Role.EDITOR
    if settings.public or _is_listed(request.email, settings.viewers):
        return Role.VIEWER
    return Role.ANONYMOUS if request.email is None else Role.UNLISTED


def _has_token() -> bool:
    """It is taken out of the address, so that no link which is copied from there holds it."""
    if dashboard_token.is_token(given := st.query_params.pop(dashboard_token.PARAMETER, "")):
        st.session_state[_TOKEN] = given
    return dashboard_token.is_token(st.session_state.get(_TOKEN, "")) or _has_cookie()


def _has_cookie() -> bool:
    return any(dashboard_token.is_token(unquote(cookie)) for cookie in st.context.cookies.values())


def _is_signed_in() -> bool:
    """Streamlit's cookie lasts 30 days, whatever the provider has said and whoever it has since shut out."""
    opened, expires = st.session_state.setdefault(_OPENED, time.monotonic()), st.user.get("exp")
    has_expired = isinstance(expires, int | float) and expires <= time.time()
    has_left = opened <= _SIGNED_OUT.get(_account(), float("-inf")) or st.user.get("nonce") in _ENDED
    return st.user.get("is_logged_in") is True and not has_expired and not has_left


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


def _is_own_site(url: str, port: int) -> bool:
    try:
        parts = urlsplit(url)
        return _is_loopback(parts.hostname) and (parts.port or {"http": 80, "https": 443}.get(parts.scheme)) == port
    except ValueError:
        return False


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
