"""The registry of engines, and what each tells of itself before its driver is loaded."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from healthlib.config.settings import SourceSettings

# Each package has an ENGINE, and imports its driver only in its module `source`.
REGISTRY = {
    "file": "healthlib.sources.files",
    "duckdb": "healthlib.sources.duckdb",
    "postgres": "healthlib.sources.postgres",
    "bigquery": "healthlib.sources.bigquery",
    "snowflake": "healthlib.sources.snowflake",
    "spark": "healthlib.sources.spark",
}


@dataclass(frozen=True)
class Address:
    """What an engine reads in the WHERE of `add`."""

    text: str  # the value of the engine's key under [sources]
    name: str  # for a new source
    container: str | None = None  # the dataset that tables are looked for in
    table: str | None = None  # a name or a pattern
    passwords: Sequence[re.Match[str]] = ()  # in `text`, each with the groups `key` and `value`

    def without(self, stand_ins: Sequence[str]) -> str:
        """The text with these in place of its passwords."""
        text = self.text
        for found, stand_in in sorted(zip(self.passwords, stand_ins, strict=True), key=lambda pair: -pair[0].start()):
            text = text[: found.start("value")] + stand_in + text[found.end("value") :]
        return text


@dataclass(frozen=True)
class Engine:
    name: str  # as in the registry, and its key under [sources]
    title: str
    dialect: str  # as sqlglot knows it
    source: str  # the name of its Source class
    example: str = ""  # of what `add` takes
    settings: "type[SourceSettings] | None" = None  # files have no section
    parse: Callable[[str], Address | None] = lambda where: None  # None for what is not its own
    server: Callable[[str], Sequence[object]] | None = None  # what in an address says where, not who signs in
    local: bool = False  # it runs in this process, and its address is a path
    metered: bool = False  # queries cost money
    bills_time: bool = False  # a query wakes a warehouse, whose time costs money
    reads_date_format: bool = False
    modified: str | None = "table"  # what has a last-modified time, if anything
    # For the dbt adapter of its name: its keys under [sources], given a look-up of a target's keys in profiles.yml
    from_dbt: Callable[[Callable[[str], str | None]], dict[str, str | None]] | None = None
    dbt_merges: bool = False  # that adapter's default strategy for an incremental model is merge


def engine(name: str) -> Engine:
    found: Engine = import_module(REGISTRY[name]).ENGINE
    return found


def engines() -> list[Engine]:
    return [engine(name) for name in REGISTRY]


def examples() -> list[str]:
    """Of what `add` takes besides files."""
    return [each.example for each in engines() if each.example]
