"""The secret that lets whoever started the dashboard edit without signing in."""

import os
import secrets
from urllib.parse import urlencode

VARIABLE = "HEALTHLIB_DASHBOARD_TOKEN"
PARAMETER = "token"


def is_made() -> bool:
    return bool(os.environ.get(VARIABLE))


def token() -> str:
    """It lasts as long as the process, unless the environment gave it."""
    if not is_made():
        os.environ[VARIABLE] = secrets.token_urlsafe(24)
    return os.environ[VARIABLE]


def is_token(offered: str) -> bool:
    return is_made() and secrets.compare_digest(offered.encode(errors="replace"), token().encode(errors="replace"))


def link(address: str) -> str:
    return f"{address.rstrip('/')}/?{urlencode({PARAMETER: token()})}"
