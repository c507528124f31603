"""A session of Snowflake's own connector, whose errors quote no credential or cell."""

import json
import logging
import math
import os
import re
from contextlib import suppress
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl

from healthlib import phrases, stopping
from healthlib.errors import HealthlibError, QueryError, SourceDownError, SourceError, TooLargeError, nearest
from healthlib.extras import need
from healthlib.sources.base import Result, TooSlowError
from healthlib.sources.snowflake import FROM_DBT
from healthlib.sources.snowflake.types import shown
from healthlib.sources.warehouse import Session, awaited

QUERY_TAG = "healthlib"
SIGNING_IN = timedelta(minutes=3)  # which may wait for a person at a browser
LOGIN_SECONDS = 30  # for the server's part of that
GRACE = timedelta(seconds=5)  # for the server to say that it has stopped a statement at its limit
LONGEST = 604_800  # seconds, that a statement timeout can be

# No answer may depend on what the account or the user has set.
_PARAMETERS = {
    "TIMEZONE": "UTC",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "ROWS_PER_RESULTSET": 0,
    "MULTI_STATEMENT_COUNT": 1,
    "DATE_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "BINARY_OUTPUT_FORMAT": "HEX",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "TIME_OUTPUT_FORMAT": "HH24:MI:SS.FF6",
    "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF6",
    "TIMESTAMP_LTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF6TZH:TZM",
    "TIMESTAMP_TZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF6TZH:TZM",
    "ABORT_DETACHED_QUERY": True,  # so a process that is killed leaves no query running
    "CLIENT_TELEMETRY_ENABLED": False,
}
_JSON = (5, 9, 10)  # the connector's codes for VARIANT, OBJECT and ARRAY
# The connector's text is not shown, as it may repeat a setting.
_REFUSALS = (
    ("locked", "the user is locked. Wait, or ask an administrator"),
    ("(?i)incorrect username|390100", "it refused the user name or password. Check both"),
    ("JWT|(?i:private.key)", "the key pair did not work. Check the key file, its passphrase and the user's public key"),
    ("MFA|(?i:multi-factor)", "it asks for a second factor. For a scheduled job, use a key pair"),
    ("(?i)oauth|access token", "it refused the token. Check that it is still valid"),
    ("(?i)not allowed to access|network policy", "a network policy does not admit this machine"),
    (r"(?i)\brole\b", "the user does not have that role. Grant it, or choose another"),
    ("(?i)missing|required", "a setting of the connection is missing. Check its account, user and way to sign in"),
    ("", "it does not answer, or refused the sign-in. Check the account and the network"),
)

# Or Python would print the connector's remarks, which quote errors.
logging.getLogger("snowflake.connector").addHandler(logging.NullHandler())


class NotFoundError(QueryError):
    """Snowflake does not tell an object that is missing from one that the role may not see."""


def _connector(module: str = "") -> Any:
    # Else each sign-in probes the metadata addresses of three clouds. Only this variable switches that off.
    os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
    return need(f"snowflake.connector{module}", "snowflake")


def options_of(address: str, setting: str) -> dict[str, Any]:
    """The keys of a connection, by the connector's own reading of its files."""
    if address.startswith(FROM_DBT):
        return dict(parse_qsl(address.removeprefix(FROM_DBT)))
    files = _connector(".config_manager")
    try:
        files.CONFIG_MANAGER.read_config()
        known = dict(files.CONFIG_MANAGER["connections"])
    except (_connector().Error, OSError, ValueError):
        raise SourceDownError(
            f"{files.CONNECTIONS_FILE} could not be read. It must be valid TOML that only its owner can read or write."
        ) from None
    if not isinstance(known.get(address), dict):
        raise SourceDownError(f"{setting} names no connection in {files.CONNECTIONS_FILE}. {nearest(address, known)}")
    return dict(known[address])


class SnowflakeSession(Session):
    def __init__(self, address: str, setting: str, timeout: timedelta) -> None:
        self._setting, connector, given = setting, _connector(), options_of(address, setting)
        own = {key.upper(): value for key, value in given.get("session_parameters", {}).items()}
        tag = given.get("query_tag") or own.get("QUERY_TAG") or QUERY_TAG
        options = given if address.startswith(FROM_DBT) else {"connection_name": address}
        options |= {
            "session_parameters": own
            | _PARAMETERS
            | {"QUERY_TAG": tag, "STATEMENT_TIMEOUT_IN_SECONDS": _whole(timeout)},
            "client_out_of_band_telemetry_enabled": False,
            "enable_server_session_keep_alive_auto_detection": False,  # always sign out
            "serialize_session_operations": False,  # tables share the session, and cancelling must not queue
            "login_timeout": int(given.get("login_timeout") or min(LOGIN_SECONDS, _whole(timeout))),
        }
        try:
            self._connection = awaited(lambda: connector.connect(**options), SIGNING_IN)
        except Exception as error:
            reason = next(reason for pattern, reason in _REFUSALS if re.search(pattern, str(error)))
            raise SourceDownError(f"Cannot connect to Snowflake at {setting}: {reason}.") from None
        self._connection.telemetry_enabled = False
        # By default a user has the rights of all their roles. A session that a token holds to one refuses this.
        with suppress(QueryError):
            self.run("USE SECONDARY ROLES NONE", timeout)
        self.database: str | None = self._connection.database
        self.warehouse: str | None = self._connection.warehouse
        self.schema: str | None = self._connection.schema

    def run(self, sql: str, limit: timedelta) -> Result:
        def fetch() -> Result:
            with self._connection.cursor() as cursor:
                rows, columns = cursor.execute(sql, timeout=_whole(limit)).fetchall(), cursor.description
            if nested := {at for at, each in enumerate(columns) if each.type_code in _JSON}:
                rows = [tuple(_parsed(cell) if at in nested else cell for at, cell in enumerate(row)) for row in rows]
            return Result(tuple(shown([each.name for each in columns])), rows)

        with stopping.cancellable(self._cancel):
            try:
                return awaited(fetch, limit + GRACE)
            except TimeoutError:
                raise SourceDownError(
                    f"Snowflake at {self._setting} did not answer within {phrases.duration(limit)}. Check the network."
                ) from None
            except Exception as error:
                raise self._explained(error, limit) from None

    def close(self) -> None:
        self._connection.close()

    def _cancel(self) -> None:
        """The run is ending, so all that it has asked."""
        sql = f"SELECT SYSTEM$CANCEL_ALL_QUERIES({self._connection.session_id})"
        awaited(lambda: self._connection.cursor().execute(sql))

    def _explained(self, error: Exception, limit: timedelta) -> HealthlibError:
        code, state = getattr(error, "errno", None) or 0, getattr(error, "sqlstate", None) or ""
        said = re.sub(r" \(request_id=.*", "", " ".join(str(getattr(error, "raw_msg", "")).split()))[:400]
        if not isinstance(error, _connector().Error):
            return QueryError("A value in the result could not be read. Cast it to text or to a number.")
        if code == 630:
            return TooSlowError(limit)
        if code == 604:
            return SourceError("The query was cancelled in Snowflake. Run again.")
        if code == 606:
            return SourceDownError(
                f"{self._setting} has no warehouse. Name one in its connection, and grant USAGE on it."
            )
        if "cannot be resumed" in said:
            return SourceDownError(f"The warehouse of {self._setting} cannot start. Check its resource monitor.")
        if state.startswith("08") or code >= 250_000 or not isinstance(error, _connector().ProgrammingError):
            return SourceDownError(f"Snowflake at {self._setting} does not answer, or ended the session. Run again.")
        if state == "42501":
            return SourceError(f"Snowflake: {said} Grant the role USAGE on the schema and SELECT on the table.")
        if code in (2003, 2043):
            return NotFoundError(f"Snowflake: {said}")
        if re.match(r"(\d+ \(\w+\): )?SQL compilation error", said):  # no row has been read by then
            return QueryError(f"Snowflake: {said}")
        if state.startswith("53"):
            return TooLargeError("Snowflake ran out of memory. Use a larger warehouse, or measure fewer columns.")
        return QueryError(f"Snowflake failed on a value (error {code}). Its query history has the rest.")


def _whole(limit: timedelta) -> int:
    return min(math.ceil(limit.total_seconds()), LONGEST)


def _parsed(cell: str | None) -> object:
    try:
        return cell and json.loads(cell)
    except ValueError:  # Snowflake writes a NULL in an array as `undefined`
        return [cell]
