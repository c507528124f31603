"""What the WHERE of `add` points at: a file, or a source and the tables wanted of it."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from healthlib.config import Config
from healthlib.config.engines import Address, Engine, engines, examples
from healthlib.config.values import as_bucket, expand, is_bucket
from healthlib.errors import ConfigError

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

    @property
    def is_workbook(self) -> bool:
        return PurePosixPath(self.file or "").suffix.lower().startswith((".xls", ".ods"))


def locate(where: str, config: Config, source_keys: dict[str, str]) -> Place:
    """`source_keys` are further settings of the source. No message repeats a connection string."""
    where = as_bucket(unquoted(where))
    if is_bucket(where) and not source_keys:
        return Place(file=where.rstrip("/"))
    is_variable = bool(_REFERENCE.fullmatch(where))
    engine, address = _claimed(expand(where, "The connection") if is_variable else where, local=False)
    able = [each for each in engines() if each.settings and source_keys.keys() <= each.settings.model_fields.keys()]
    if source_keys and engine not in able:
        raise ConfigError(f"--location and --billing-project are for a {able[0].name}:// table. Leave them out.")
    if is_variable:  # if no engine knows its value, the first that connects says what is wrong with it
        engine = engine or next(each for each in engines() if not each.local)
        address = Address(where, address.name if address else engine.name)
    if engine and address:
        return _source(config, engine, address, source_keys)
    is_secret = re.search(r":.*@|password\s*=", where) and not os.path.lexists(where)
    if "://" in where or not where or is_secret:
        *some, last = "a file, a folder or a glob (also under s3:// or gs://)", *examples()
        raise ConfigError(f"healthlib cannot read that kind of address. Give {', '.join(some)} or {last}.")
    path = Path(os.path.normpath(Path(where).expanduser().absolute()))
    if where in config.settings.sources and not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        return Place(source=where)
    written = (path.relative_to(config.folder) if path.is_relative_to(config.folder) else path).as_posix()
    engine, address = _claimed(str(path), local=True)
    return _source(config, engine, replace(address, text=written), {}) if engine and address else Place(file=written)


def with_password(config: Config, place: Place) -> Config:
    """For this run alone: a saved config reads it from the environment."""
    ready = dict(config.tables)
    for name, table in config.tables.items():
        if place.secret and table.source == place.source and (connection := table.connection):
            connection = connection.model_copy(update={connection.engine.name: place.secret})
            ready[name] = table.model_copy(update={"connection": connection})
    return replace(config, tables=ready)


def unquoted(where: str) -> str:
    """Windows copies a path with quotes around it, and people paste those of a shell."""
    where = where.strip()
    is_quoted = len(where) > 2 and where[0] + where[-1] in ('""', "''", "\u201c\u201d") and not os.path.lexists(where)
    return where[1:-1].strip() if is_quoted else where


def plain_name(text: str, otherwise: str) -> str:
    """A name that needs no quotes in a shell."""
    return re.sub(r"[^\w-]+", "_", text).strip("_-") or otherwise


def unused(name: str, taken: set[str]) -> str:
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def _claimed(where: str, local: bool) -> tuple[Engine, Address] | tuple[None, None]:
    claims = ((each, address) for each in engines() if each.local == local and (address := each.parse(where)))
    return next(claims, (None, None))


def _source(config: Config, engine: Engine, address: Address, more: dict[str, str]) -> Place:
    """The source of the config that has this address, or else a new one. No password goes into the config."""
    sources, place = config.settings.sources, Place(container=address.container, table=address.table)
    stem = plain_name(address.name, engine.name)
    passwords = [each for each in address.passwords if not _REFERENCE.fullmatch(each["value"])]
    holders = sorted(variable for variable, value in os.environ.items() if value == address.text and variable != "_")

    def same(name: str, keys: dict[str, str]) -> bool:
        return all(getattr(sources[name], key, None) == value for key, value in keys.items())

    if holders or not passwords:  # `healthlib add "$DATABASE_URL"` keeps reading that variable
        keys = {engine.name: f"${{{holders[0]}}}" if passwords else address.text, **more}
        if known := [name for name in sources if same(name, keys)]:
            return replace(place, source=known[0])
        return replace(place, source=unused(stem, set(sources)), keys=keys)
    # Two servers can have a database of one name, and each needs its own variable.
    taken: set[str] = set()
    while True:
        source = unused(stem, taken)
        prefix = re.sub(r"^(?=\d)|\W", "_", source.upper(), flags=re.ASCII)
        variables = [f"{prefix}_{(each['key'] or 'password').upper()}" for each in passwords]
        keys = {engine.name: replace(address, passwords=passwords).without([f"${{{v}}}" for v in variables]), **more}
        free = all(
            os.environ.get(v, each["value"]) == each["value"] for v, each in zip(variables, passwords, strict=True)
        )
        if same(source, keys) if source in sources else free:
            exports = tuple(dict.fromkeys(variable for variable in variables if variable not in os.environ))
            new = {} if source in sources else keys
            return replace(place, source=source, keys=new, exports=exports, secret=address.text)
        taken.add(source)
