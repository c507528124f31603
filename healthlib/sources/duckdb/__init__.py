"""DuckDB: a database as a source, and the engine that files are read with."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from healthlib.config.engines import Address, Engine
from healthlib.config.settings import FilePath, SourceSettings


class Settings(SourceSettings):
    duckdb: FilePath


def _parse(where: str) -> Address | None:
    path = Path(where)
    with suppress(OSError), path.open("rb") as file:
        if file.read(12)[8:] == b"DUCK" and path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            return Address(where, path.stem)
    return Address(where, path.stem) if path.suffix.lower() in (".duckdb", ".ddb", ".db") else None


def _from_dbt(target: Callable[[str], str | None]) -> dict[str, str | None]:
    path = target("path")
    return {"duckdb": None if not path or re.match(r":memory:|\w\w+:", path) else path}


ENGINE = Engine(
    "duckdb",
    "DuckDB",
    "duckdb",
    "DuckDBSource",
    "a DuckDB file",
    Settings,
    _parse,
    local=True,
    reads_date_format=True,
    from_dbt=_from_dbt,
)
