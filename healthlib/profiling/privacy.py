"""Which values may be stored: those of categories that are not private, and of the columns in `keep_values`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from healthlib.config import EVERY, Check, Table, fold, match_name
from healthlib.config.queries import vet
from healthlib.config.values import ANY_ROWS
from healthlib.errors import ConfigError
from healthlib.model.profiles import ColumnProfile, Kind
from healthlib.privacy import Policy

MAX_CATEGORIES = 60
MAX_CODES = 20  # a column of more whole numbers than this is a quantity
REPEATS = 3  # a value that no other day has is kept only if this many rows hold it


def policy_of(table: Table) -> Policy:
    """The days of the time column are the history's own, so it is private only where it is listed."""
    clocks = [name for name in (table.time_column, table.freshness_column) if name]
    return Policy(table.private, (*table.keep_values, *(c for c in clocks if not match_name(c, table.private))))


def released(
    policy: Policy, days: Sequence[ColumnProfile], rows: Sequence[int], earlier: Sequence[ColumnProfile], if_few: bool
) -> list[ColumnProfile]:
    """What may be stored of a column's newly measured days. `earlier` are recently stored ones."""
    mark = policy.mark([fields_of(day) for day in (*days, *earlier)])
    days = _screened(days, earlier) if if_few and not mark else days
    return [
        ColumnProfile(**policy.released(fields_of(day), count, mark)) for day, count in zip(days, rows, strict=True)
    ]


def exposed_column(table: Table, check: Check) -> str | None:
    """A private column whose values a check's query may return. It is free to count, compare and filter them."""
    return _returned_column(table, check, policy_of(table))


def returns_values(table: Table, check: Check) -> bool:
    """Whether a check's query may return more than counts of rows, or times of the time column."""
    everything = Policy([EVERY], [table.time_column] if table.time_column else [])
    return _returned_column(table, check, everything) is not None


def _returned_column(table: Table, check: Check, policy: Policy) -> str | None:
    from sqlglot import exp  # slow to import, and most configs hold no query

    from healthlib.config.expressions import HARMLESS

    if check.alert_if and check.alert_if.text == ANY_ROWS:
        return None
    try:
        tree = vet(check.sql or "", table.dialect)
    except ConfigError:
        return None  # it never runs
    carried: dict[str, str] = {}  # the private column behind each alias
    unnamed = (exp.Columns, exp.PositionalColumn)
    clauses = (exp.Where, exp.Join, exp.Group, exp.Having, exp.Qualify, exp.Order, exp.From, exp.With)

    def private(name: str) -> str | None:
        hidden = policy.hides(name, Kind.DECIMAL) or policy.hides(name, Kind.DATE)
        return carried.get(fold(name), name if hidden else None)

    def behind(node: exp.Expr) -> str | None:
        inside = node.walk(prune=lambda each: isinstance(each, (*HARMLESS, *clauses)))
        # Columns that are taken by their place or by a pattern have no name here.
        columns = (each for each in inside if isinstance(each, (exp.Column, *unnamed)))
        names = (each.name if isinstance(each, exp.Column) else EVERY for each in columns)
        return next(filter(None, map(private, names)), None)

    aliases = list(tree.find_all(exp.Alias))
    for alias in aliases * len(aliases):  # in whichever order they build on each other
        if column := behind(alias):
            carried[fold(alias.alias)] = column
    named = [each for each in getattr(tree, "selects", ()) if fold(each.output_name) == fold(check.column or "\0")]
    if named and isinstance(tree, exp.Select):
        return behind(named[0])
    if not tree.is_star:
        return behind(tree)
    selects = list(tree.find_all(exp.Select))
    if check.column or all(select.is_star for select in selects):
        return private(check.column or EVERY)
    return next(filter(None, map(behind, selects)), None)


def fields_of(day: ColumnProfile) -> dict[str, Any]:
    return {name: getattr(day, name) for name in ColumnProfile.__slots__}


def _screened(days: Sequence[ColumnProfile], earlier: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Text is stored only for a category."""
    if not _is_category(days, earlier):
        return [_keeping(day, None) for day in days]
    if days[0].kind is not Kind.TEXT:
        return list(days)
    # A category can hold one-off text beside its common values, or fill with it for a day when columns shift.
    days_seen = Counter(value for day in days for value in day.values or ())
    familiar = {value for value, seen in days_seen.items() if seen > 1}
    familiar.update(value for day in earlier for value in day.values or ())

    def kept(values: dict[str, int]) -> dict[str, int]:
        return {value: rows for value, rows in values.items() if rows >= REPEATS or value in familiar}

    return [_keeping(day, None if day.values is None else kept(day.values)) for day in days]


def _is_category(days: Sequence[ColumnProfile], earlier: Sequence[ColumnProfile]) -> bool:
    """Whether a column holds few values that repeat.

    A single day cannot tell: three customers with twenty order lines each look like a category until the next day
    brings three others.
    """
    if days[0].kind is Kind.BOOLEAN:
        return True
    known = [day for day in earlier if day.metrics.get("cardinality")]
    if known and sum(day.values is not None for day in known) * 2 > len(known):
        return True
    filled = [day for day in days if day.metrics.get("cardinality")]
    most = MAX_CODES if days[0].kind is Kind.INTEGER else MAX_CATEGORIES
    if not filled or median(day.metrics["cardinality"] for day in [*known, *filled]) > most:
        return False
    counts = [day.values for day in filled if day.values]
    if not counts:
        return False
    repeats = median(sum(values.values()) / len(values) for values in counts)
    if len(counts) == 1:
        return repeats >= 5 and len(known) < 3
    days_seen = Counter(value for values in counts for value in values)
    regular = {value for value, seen in days_seen.items() if seen >= max(2, len(counts) / 4)}
    share = median(sum(values[value] for value in regular & set(values)) / sum(values.values()) for values in counts)
    return repeats >= 2 and share >= 0.8


def _keeping(day: ColumnProfile, values: dict[str, int] | None) -> ColumnProfile:
    if day.kind is not Kind.TEXT:
        return replace(day, values=values)
    low, high = (end if values and end in values else None for end in (day.min, day.max))
    return replace(day, values=values, min=low, max=high)
