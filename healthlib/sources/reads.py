"""What the result of a statement depends on: the tables that it reads, and perhaps the date."""

import re
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

Part = tuple[str, bool]  # of a name, and whether it is in quotes

_VOLATILE = re.compile(
    r"\b(CURRENT_(TIMESTAMP|DATETIME|TIME)|LOCALTIME(STAMP)?|SYS(DATE|TIMESTAMP|TEM_TIME)|GETDATE|NOW(?= *\()"
    r"|RAND(OM)?|GENERATE_UUID|UUID_STRING|TABLESAMPLE|SAMPLE(?=[ \w]*\())\b|'now'",
    re.IGNORECASE,
)


class Reads(NamedTuple):
    tables: list[tuple[Part, Part, Part]]  # a part that is left out is empty
    zones: list[ZoneInfo | None]  # in which it asks for today
    calls: list[str]  # the functions that sqlglot does not know


@lru_cache(256)
def reads(sql: str, dialect: str) -> Reads | None:
    """Of a query, or of the one in a CREATE VIEW. None if anything else has a say in its result."""
    from sqlglot import exp, parse_one  # slow to import
    from sqlglot.errors import SqlglotError
    from sqlglot.optimizer.scope import traverse_scope

    def part(name: exp.Identifier | None) -> Part:
        return (name.name, name.quoted) if name else ("", False)

    try:
        tree = parse_one(sql, dialect)
        if not isinstance(query := tree.expression if isinstance(tree, exp.Create) else tree, exp.Query):
            return None
        zones = [ZoneInfo(each.this.name) if each.this else None for each in query.find_all(exp.CurrentDate)]
        # A name of a WITH holds only after it: in its own query, it still means the table.
        named = {id(x) for each in traverse_scope(query) for x in each.tables if x.name in each.cte_sources}
    except (SqlglotError, RecursionError, ZoneInfoNotFoundError, ValueError):
        return None
    # A function of the user's own may read any table.
    tables, calls = list(query.find_all(exp.Table)), [each.name for each in query.find_all(exp.Anonymous)]
    if (
        _VOLATILE.search(sql)
        or any(isinstance(each.expression, exp.Func) for each in query.find_all(exp.Dot))
        or any("." in name for name in calls)
        or not all(isinstance(x.this, exp.Identifier) for x in tables)
    ):
        return None
    stored = (x for x in tables if x.db or id(x) not in named)
    return Reads(
        sorted({(part(x.args.get("catalog")), part(x.args.get("db")), part(x.this)) for x in stored}), zones, calls
    )
