"""Snowflake as a source."""

import re
from collections.abc import Callable
from urllib.parse import unquote, urlencode

from pydantic import Field

from healthlib.config.engines import Address, Engine
from healthlib.config.sections import Name
from healthlib.config.settings import SourceSettings
from healthlib.errors import ConfigError

EXAMPLE = "snowflake://connection/database/schema/table"
FROM_DBT = "dbt?"  # begins an address that holds a dbt target's keys, and is never written anywhere

# The connector's name for each key of a dbt target
_DBT_KEYS = {
    **{key: key for key in ("account", "user", "password", "authenticator", "token", "role", "warehouse", "database")},
    **{key: key for key in ("schema", "host", "port", "protocol", "proxy_host", "proxy_port", "private_key")},
    **{key: key for key in ("oauth_client_id", "oauth_client_secret")},
    **{key: key for key in ("workload_identity_provider", "workload_identity_entra_resource")},
    "private_key_path": "private_key_file",
    "private_key_passphrase": "private_key_password",
}


class Settings(SourceSettings):
    snowflake: Name = Field(repr=False)


def _parse(where: str) -> Address | None:
    if not where.lower().startswith("snowflake://"):
        return None
    name, _, path = where.partition("://")[2].strip("/").partition("/")
    if not name or re.search("[:@]", name) or re.search("[@=]", path):  # as in SQLAlchemy's URL
        raise ConfigError(f"Write {EXAMPLE}, where `connection` is a name in Snowflake's connections.toml.")
    return Address(name, name, table=unquote(path.replace("/", ".")) or None)


def _server(address: str) -> list[object]:
    from healthlib.sources.snowflake.client import options_of

    options = options_of(address, "sources")
    return [str(options.get("account") or options.get("host")).lower()]


def _from_dbt(target: Callable[[str], str | None]) -> dict[str, str | None]:
    options = {ours: value for theirs, ours in _DBT_KEYS.items() if (value := target(theirs))}
    if options.get("authenticator") == "jwt":  # dbt's word for a token that is sent as it is
        options["authenticator"] = "oauth"
    # With a client, dbt's `token` is a refresh token, which the connector does not take.
    is_usable = "account" in options and not {"token", "oauth_client_id"} <= options.keys()
    return {"snowflake": FROM_DBT + urlencode(options) if is_usable else None}


ENGINE = Engine(
    "snowflake",
    "Snowflake",
    "snowflake",
    "SnowflakeSource",
    EXAMPLE,
    Settings,
    _parse,
    _server,
    bills_time=True,
    from_dbt=_from_dbt,
    dbt_merges=True,
)
