"""The kinds of check, each with the traits that decide what becomes of its findings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CheckKind:
    is_automatic: bool = False  # nobody wrote it. `auto` and `ignore` switch it off
    has_learnt_range: bool = False  # so a figure can be just outside by chance
    has_echoes: bool = False  # one fault moves several figures of its column
    can_be_accepted: bool = False  # a new normal moves what it expects, where a fixed limit would fire again
    is_of_the_past: bool = False  # its finding is about other days than its own, and is accepted by name
    is_of_the_schema: bool = False  # what it finds, and the repair, hold for all days at once
    holds_of_any_rows: bool = False  # further rows cannot put it right
    names_a_table: bool = False  # its finding's item is another table...
    names_a_column: bool = False  # ...or a column of one, as table.column


BUILT_IN = {
    "auto": CheckKind(is_automatic=True, has_learnt_range=True, has_echoes=True, can_be_accepted=True),
    "schema": CheckKind(is_automatic=True, can_be_accepted=True, is_of_the_schema=True, holds_of_any_rows=True),
    "table": CheckKind(is_automatic=True, has_echoes=True, can_be_accepted=True, is_of_the_past=True),
    "key": CheckKind(holds_of_any_rows=True),
    "freshness": CheckKind(),
    "compare": CheckKind(can_be_accepted=True, names_a_table=True),
    "references": CheckKind(can_be_accepted=True, names_a_column=True),
    "profile": CheckKind(),
    "source": CheckKind(),
}
_RULES = {"jump": CheckKind(can_be_accepted=True), "drop": CheckKind(can_be_accepted=True)}
_WRITTEN = CheckKind()
QUERIES = SQL, SQL_RANGE = "sql", "sql_range"  # the metric of a custom query: with a limit, and with a learnt range
_OF_A_RANGE = CheckKind(has_learnt_range=True, can_be_accepted=True)


def kind_of(check: str, metric: str) -> CheckKind:
    """By a check's title, or by the rule of a written one."""
    if metric == SQL_RANGE:
        return _OF_A_RANGE
    return BUILT_IN.get(check) or _RULES.get(check, _WRITTEN)


def check_title(name: str) -> str:
    """A written check is never taken for one of healthlib's own."""
    return f"{name} (written)" if name in BUILT_IN else name
