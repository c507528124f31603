"""Connect to Postgres, and say why that failed without quoting a password. A source and a history both do."""

import logging
import os
import re
from datetime import timedelta
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from healthlib.errors import ConfigError
from healthlib.sources.base import Row
from healthlib.sources.postgres import ENGINE

ATTEMPTS = 3
FIRST_PAUSE = 0.5  # seconds; the next is four times as long
CONNECT_SECONDS = 10

Connection = psycopg.Connection[Row]

# The driver's own text is never shown: a password with an unescaped @ or / comes back in it as a host or a port.
# Each entry is a pattern, what it means, and whether it may pass.
_REFUSALS = (
    ("no password supplied", "it asks for a password, and none was given. Add one, or set PGPASSWORD", False),
    ("database .* does not exist", "it has no database of that name. Check the name", False),
    ("no such database", "its pooler knows no database of that name. Check the name, and [databases] there", False),
    ("wrong password type", "its pooler holds the password in a form that the server does not take", False),
    (
        "auth(entication)? failed|role .* does not exist|no such user",
        "it refused the user name or password. Check both",
        False,
    ),
    (
        "query_wait_timeout|client_login_timeout|server login",
        "its pooler got no connection to the server. Check the pooler's log and its pool size",
        True,
    ),
    ("permission denied|not permitted to log in", "the user may not connect. Grant it LOGIN and CONNECT", False),
    ("pg_hba", "its pg_hba.conf does not admit this user from this machine, or not without SSL", False),
    (
        "too many|slots are reserved|no more connections",
        "it has no free connection. Lower concurrency, or raise its limit",
        True,
    ),
    ("starting up|shutting down|recovery mode", "it is starting or stopping. Run again shortly", True),
    ("resolve host|translate host", "its host was not found. Check it, and write an @ in a password as %40", True),
    ("invalid .*value|invalid port", "an option is invalid. In a URL, write a / in a password as %2F", False),
    ("SSL|certificate", "no secure connection could be made. Check sslmode and the certificates", True),
    ("", "it does not answer. Check the host and port, and that the server is running", True),
)
PASSING = ("40001", "40P01", "57P01", "57P02", "57P03")  # conflicts, also on a replica, and restarts

# Or Python would print the driver's remarks on a connection that was cut.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


def options_of(dsn: str, setting: str, timeout: timedelta) -> dict[str, Any]:
    try:
        given = conninfo_to_dict(dsn)
    except (psycopg.Error, UnicodeError):
        raise ConfigError(
            f"{setting} is not a Postgres connection string. Write it like postgresql://user@host/database, "
            "with any special character in the password percent-encoded."
        ) from None
    defaults: dict[str, Any] = {
        "fallback_application_name": "healthlib",
        "keepalives_idle": 60,
        "keepalives_interval": 10,
        "tcp_user_timeout": 150_000,  # milliseconds. Keepalives are not sent while data waits for its answer
    }
    if "PGCONNECT_TIMEOUT" not in os.environ:
        defaults["connect_timeout"] = max(2, min(CONNECT_SECONDS, int(timeout.total_seconds())))
    return defaults | given | {"client_encoding": "UTF8"}


def server_of(dsn: str) -> str:
    """Its host and database, for messages."""
    ENGINE.parse(dsn)  # which refuses a URL whose password would be read as either
    assert ENGINE.server
    service, host, port, database = ENGINE.server(dsn)
    address = f"{service or host or 'localhost'}:{port}" if str(port).isdecimal() else service or host or "localhost"
    return f"postgresql://{address}/{database or ''}"


def connect(options: dict[str, Any]) -> Connection:
    """Nothing is prepared, as a pooler may give each transaction another server connection."""
    return psycopg.connect(autocommit=True, prepare_threshold=None, **options)


def refusal(error: BaseException) -> tuple[str, bool]:
    """Why there is no connection, and whether that may pass."""
    reason, passes = next(each[1:] for each in _REFUSALS if re.search(each[0], str(error)))
    return reason, passes and not isinstance(error, psycopg.errors.ConnectionTimeout)  # that was the wait


def may_pass(error: BaseException) -> bool:
    """Whether the same statements may succeed on a new connection."""
    if isinstance(error, psycopg.OperationalError) and error.sqlstate in (None, "08P01"):  # the last is a pooler's
        return refusal(error)[1]
    return isinstance(error, psycopg.Error) and error.sqlstate in (*PASSING, "25P03")  # or it was idle too long


def condition(error: BaseException) -> str:
    """The kind of an error in words, which quote no value."""
    return re.sub("(?<!^)(?=[A-Z])", " ", type(error).__name__).lower()
