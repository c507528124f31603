"""What the WHERE of `add` points at: a file, or a source and the tables wanted of it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from healthlib.config import Config, SourceSettings
from healthlib.config.values import expand
from healthlib.errors import ConfigError

_POSTGRES_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
_POSTGRES_PAIRS = re.compile(r"(?:^|\s)(?:host|hostaddr|dbname|service|user|password)\s*=")
_PASSWORD_IN_QUERY = re.compile(r"[?&](?P<key>(?:ssl)?password)=(?P<value>[^&]+)", re.IGNORECASE)
_PASSWORD_IN_LOGIN = re.compile(r"^[^:]+://[^:/@?]*:(?P<key>)(?P<value>[^@/]+)@")
_PASSWORD_IN_PAIRS = re.compile(
    r"(?P<key>(?:ssl)?password)\s*=\s*(?P<mark>')?(?P<value>(?(mark)(?:\\.|[^'\\])+|(?:\\.|[^\s'])\S*))", re.IGNORECASE
)
_REFERENCE = re.compile(r"\$\{\w+\}")


@dataclass(frozen=True)
class Place:
    file: str | None = None  # as the config will hold it
    source: str | None = None  # its name in the config
    keys: dict[str, str] = field(default_factory=dict)  # of a source that is not in the config yet
    container: str | None = None  # the dataset that tables are looked for in
    table: str | None = None  # a name or a pattern that came with WHERE
    exports: tuple[str, ...] = ()  # the variables that the config will need, and that are not set
    secret: str | None = field(default=None, repr=False)  # the connection string with its password, for this run


def locate(where: str, config: Config, source_keys: dict[str, str]) -> Place:
    """`source_keys` are further settings of a BigQuery source. No message repeats a connection string."""
    where = where.strip()
    if where.lower().startswith("bigquery://"):
        return _bigquery(where[len("bigquery://") :], config, source_keys)
    if source_keys:
        raise ConfigError("--location and --billing-project are for a bigquery:// table. Leave them out.")
    if _REFERENCE.fullmatch(where):
        return _source(config, "postgres", where, _database(expand(where, "The connection")))
    if _POSTGRES_URL.fullmatch(where) or (_POSTGRES_PAIRS.search(where) and not re.search(r"\.\w+$|[/\\]\*", where)):
        return _postgres(where, config)
    if "://" in where or not where or (re.search(r":.*@|password\s*=", where) and not os.path.lexists(where)):
        raise ConfigError(
            "healthlib cannot read that kind of address. Give a local file or glob, a DuckDB file, "
            "postgresql://user@host/database or bigquery://project/dataset/table."
        )
    path = Path(os.path.normpath(Path(where).expanduser().absolute()))
    if where in config.settings.sources and not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        return Place(source=where)
    written = (path.relative_to(config.folder) if path.is_relative_to(config.folder) else path).as_posix()
    return _source(config, "duckdb", written, path.stem) if _is_duckdb(path) else Place(file=written)


def plain_name(text: str, otherwise: str) -> str:
    """A name that needs no quotes in a shell."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-") or otherwise


def unused(name: str, taken: set[str]) -> str:
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def _is_duckdb(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        if file.read(12)[8:] == b"DUCK" and path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            return True
    return path.suffix.lower() in (".duckdb", ".ddb", ".db")


def _bigquery(address: str, config: Config, source_keys: dict[str, str]) -> Place:
    parts = address.strip("/").split("/") if "/" in address.strip("/") else address.strip("/").rsplit(".", 2)
    if len(parts) == 2 and "." in parts[1]:
        parts[1:] = parts[1].split(".", 1)
    if len(parts) not in (2, 3) or not all(parts):
        raise ConfigError("Write a BigQuery table as bigquery://project/dataset/table. The table may be a pattern.")
    found = _source(config, "bigquery", parts[0], parts[0], source_keys)
    return Place(source=found.source, keys=found.keys, container=parts[1], table=parts[2] if parts[2:] else None)


def _postgres(given: str, config: Config) -> Place:
    dsn, table, patterns = given, None, [_PASSWORD_IN_PAIRS]
    if url := _POSTGRES_URL.fullmatch(given):
        login, at, _ = _PASSWORD_IN_QUERY.sub("", url[1]).rpartition("@")
        if ":" in login and re.search("[/@]", login):
            raise ConfigError("The URL has a / or an @ before its host. In a user or a password, write %2F and %40.")
        address, mark, query = url[1][len(login + at) :].partition("?")
        parts = address.split("/", 2)
        table = unquote(parts.pop()).replace("/", ".") or None if len(parts) == 3 else None
        dsn = f"postgresql://{login}{at}{'/'.join(parts)}{mark}{query}"
        patterns = [_PASSWORD_IN_LOGIN, _PASSWORD_IN_QUERY]
    passwords = [found for each in patterns for found in each.finditer(dsn) if not _REFERENCE.fullmatch(found["value"])]
    name = _database(_without(dsn, passwords, ["x"] * len(passwords)))
    holders = sorted(variable for variable, value in os.environ.items() if value == dsn and variable != "_")
    if holders or not passwords:  # `healthlib add "$DATABASE_URL"` keeps reading that variable
        found = _source(config, "postgres", f"${{{holders[0]}}}" if holders and passwords else dsn, name)
        return Place(source=found.source, keys=found.keys, table=table)
    # Two servers can have a database of one name, and each needs its own variable.
    taken: set[str] = set()
    while True:
        source = unused(name, taken)
        prefix = re.sub(r"^(?=\d)|\W", "_", source.upper(), flags=re.ASCII)
        variables = [f"{prefix}_{(each['key'] or 'password').upper()}" for each in passwords]
        written = _without(dsn, passwords, [f"${{{variable}}}" for variable in variables])
        known = config.settings.sources.get(source)
        free = all(
            os.environ.get(v, each["value"]) == each["value"] for v, each in zip(variables, passwords, strict=True)
        )
        if known.postgres == written if known else free:
            exports = tuple(dict.fromkeys(variable for variable in variables if variable not in os.environ))
            return Place(None, source, {} if known else {"postgres": written}, None, table, exports, dsn)
        taken.add(source)


def _without(dsn: str, passwords: list[re.Match[str]], stand_ins: list[str]) -> str:
    for found, stand_in in sorted(zip(passwords, stand_ins, strict=True), key=lambda pair: -pair[0].start()):
        dsn = dsn[: found.start("value")] + stand_in + dsn[found.end("value") :]
    return dsn


def _database(dsn: str) -> str:
    found = re.search(r"\bdbname\s*=\s*'?(\w+)|://[^/]*/([\w-]+)(?:\?|$)", dsn)
    return found[1] or found[2] if found else "postgres"


def _source(config: Config, engine: str, address: str, name: str, more: dict[str, str] | None = None) -> Place:
    """The source of the config that has this address, or else a new one."""
    keys = {engine: address, **(more or {})}

    def same(settings: SourceSettings) -> bool:
        return all(getattr(settings, key) == value for key, value in keys.items())

    if known := [each for each, settings in config.settings.sources.items() if same(settings)]:
        return Place(source=known[0])
    return Place(source=unused(plain_name(name, engine), set(config.settings.sources)), keys=keys)
