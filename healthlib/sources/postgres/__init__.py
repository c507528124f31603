"""Postgres as a source."""

import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from pydantic import Field

from healthlib.config.engines import Address, Engine
from healthlib.config.sections import Name
from healthlib.config.settings import SourceSettings
from healthlib.errors import ConfigError

_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
_PAIRS = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|service|user|password)\s*=")
_PASSWORD_IN_QUERY = re.compile(r"[?&](?P<key>(?:ssl)?password)=(?P<value>[^&]+)", re.IGNORECASE)
_PASSWORD_IN_LOGIN = re.compile(r"^[^:]+://[^:/@?]*:(?P<key>)(?P<value>[^@/]+)@")
_PASSWORD_IN_PAIRS = re.compile(
    r"(?P<key>(?:ssl)?password)\s*=\s*(?P<mark>')?(?P<value>(?(mark)(?:\\.|[^'\\])+|(?:\\.|[^\s'])\S*))", re.IGNORECASE
)


class Settings(SourceSettings):
    postgres: Name = Field(repr=False)


def _parse(where: str) -> Address | None:
    """Passwords are found in the text, not by `conninfo`: the rest is saved as it was typed, with any `${NAME}`."""
    dsn, table, patterns = where, None, [_PASSWORD_IN_PAIRS]
    if url := _URL.fullmatch(where):
        login, at, _ = _PASSWORD_IN_QUERY.sub("", url[1]).rpartition("@")
        if ":" in login and re.search("[/@]", login):
            raise ConfigError("The URL has a / or an @ before its host. In a user or a password, write %2F and %40.")
        address, mark, query = url[1][len(login + at) :].partition("?")
        parts = address.split("/", 2)
        table = unquote(parts.pop()).replace("/", ".") or None if len(parts) == 3 else None
        dsn = f"postgresql://{login}{at}{'/'.join(parts)}{mark}{query}"
        patterns = [_PASSWORD_IN_LOGIN, _PASSWORD_IN_QUERY]
    elif not _PAIRS.search(where) or re.search(r"\.\w+$|[/\\]\*", where):
        return None
    passwords = [found for each in patterns for found in each.finditer(dsn)]
    bare = Address(dsn, "", passwords=passwords).without(["x"] * len(passwords))
    return Address(dsn, _options(bare).get("dbname") or "postgres", table=table, passwords=passwords)


def _options(dsn: str) -> dict[str, Any]:
    from psycopg import Error, conninfo

    try:
        return conninfo.conninfo_to_dict(dsn)
    except (Error, UnicodeError):
        return {}  # connecting says what is wrong with it


def _server(dsn: str) -> list[object]:
    variables = {"service": "PGSERVICE", "host": "PGHOST", "port": "PGPORT", "dbname": "PGDATABASE"}
    return [_options(dsn).get(name) or os.environ.get(variable) for name, variable in variables.items()]


def _from_dbt(target: Callable[[str], str | None]) -> dict[str, str | None]:
    options = {key: target(key) for key in ("host", "port", "user", "sslmode", "sslcert", "sslkey", "sslrootcert")}
    options |= {"dbname": target("dbname") or target("database"), "password": target("password") or target("pass")}
    if role := target("role"):
        options["options"] = "-c role=" + re.sub(r"[\\ ]", r"\\\g<0>", role)
    # A brace is escaped too, so that no password is taken for ${NAME}.
    quoted = {key: re.sub(r"[\\'{]", r"\\\g<0>", value) for key, value in options.items() if value}
    return {"postgres": " ".join(f"{key}='{value}'" for key, value in quoted.items())}


ENGINE = Engine(
    "postgres",
    "Postgres",
    "postgres",
    "PostgresSource",
    "postgresql://user@host/database",
    Settings,
    _parse,
    _server,
    modified=None,
    from_dbt=_from_dbt,
)
