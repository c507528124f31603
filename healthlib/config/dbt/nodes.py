"""What is kept of a node of a dbt manifest, and how dbt spells the parts of one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from healthlib.config.engines import engines

SOURCE_CALL = re.compile(r"""source\(\s*['"](.+?)['"]\s*,\s*['"](.+?)['"]\s*\)""")
_COLUMN = re.compile(r"""(?:cast\s*\(\s*)?(?:(\w+)|["`]([^"`]+)["`])(?:\s*::[\w ]+|\s+as\s[\w ]+\))?""", re.IGNORECASE)

Json = Mapping[str, Any]


@dataclass
class Node:
    """A model, a source, a seed or a snapshot. Other nodes are named by their dbt ids."""

    name: str
    kind: str
    package: str
    relation: str | None  # None if the database holds no table or view of it
    parents: list[str]
    tags: list[str]
    keys: dict[str, Any]  # of a table, as far as dbt's own settings and tests give them
    meta: Any  # `meta.healthlib`, unchecked
    references: dict[str, list[str]] = field(default_factory=dict)  # a column's parent, and the column there
    freshness_sql: str | None = None  # where its freshness is more than the newest value of a column
    row_tests: list[dict[str, Any]] = field(default_factory=list)  # the fields of each `RowTest`
    left_out: dict[str, str] = field(default_factory=dict)  # why, by the name of the test
    unread: dict[str, str] = field(default_factory=dict)  # why, by the name of the setting
    lenient: list[dict[str, Any]] = field(default_factory=list)  # the fields of each `KeyTest`
    sql: str | None = None  # compiled. `dbt parse` leaves none
    code: str = ""  # a fingerprint of what it is written with: its file, its macros and its settings
    is_conditional: bool = False  # on the target or a variable, so a development build may have fewer days


def parents_of(raw: Json) -> list[str]:
    return list((raw.get("depends_on") or {}).get("nodes") or ())


def column_in(sql: object) -> str | None:
    """The column, where dbt takes any expression."""
    found = _COLUMN.fullmatch(sql.strip()) if isinstance(sql, str) else None
    return found[1] or found[2] if found else None


def columns_in(given: object) -> list[str]:
    found = [column_in(each) for each in (given if isinstance(given, list) else [given])]
    return list(filter(None, found)) if all(found) else []


def dialect_of(adapter: object) -> str:
    """An adapter that is no engine here, such as redshift, may be a dialect that sqlglot knows."""
    if found := next((each.dialect for each in engines() if each.name == adapter), ""):
        return found
    from sqlglot import Dialect  # slow to import

    return str(adapter) if Dialect.get(str(adapter)) else ""
