"""Find the rows whose key has no parent. No key leaves its source: another source is sent digests of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

from healthlib.config.resolved import Parent
from healthlib.errors import HealthlibError, LimitError, QueryError, SourceError
from healthlib.model.days import DAY, EPOCH, DayRange
from healthlib.model.profiles import NUMBERS, Kind
from healthlib.profiling.targets import column_targets, narrow
from healthlib.sources import connect
from healthlib.sources.base import Column, Relation, Source, find_column
from healthlib.sources.day_sql import day_number, rows_of
from healthlib.sources.dialect import Dialect

MAX_KEYS, MAX_LOCAL_KEYS = 50_000, 1_000_000  # of a parent in another source; a server limits a statement's length
LISTED = 16_000  # values after one IN. Snowflake has been known to refuse more than 16,384
DIGITS = 14  # of a digest

_AS_TEXT = NUMBERS | {Kind.TEXT, Kind.DATE, Kind.OPAQUE}  # kinds that every engine spells alike


@dataclass(frozen=True)
class Link:
    """Conditions on the rows of the child."""

    keyed: str
    unmatched: str | None  # None where the parent's keys were needed, and not read
    is_joined: bool = True
    bytes_billed: int = 0  # by the parent's source


def link(source: Source, relation: Relation, parent: Parent, read_keys: bool = True) -> Link:
    """Whatever is wrong with the parent is a plain SourceError, as it says nothing of the child's source."""
    table, dialect = source.table, source.dialect
    child = find_column(relation.columns, parent.column, "references")
    [target] = (each for each in column_targets(relation, table, dialect) if each.column == child)
    keyed = target.is_filled(child.sql)
    try:
        with connect(parent.table, source.budget) as other:
            other.payer = source.payer
            described = other.describe()
            key = find_column(described.columns, parent.key, "references")
            theirs = narrow(described, parent.table, other.dialect)
            if table.source and table.source == parent.table.source:
                return Link(keyed, unmatched(child, key, theirs, dialect))
            _require_text(child, key)
            if not read_keys:
                return Link(keyed, None, is_joined=False)
            digests = _digests(other, theirs, key, MAX_LOCAL_KEYS if table.engine.local else MAX_KEYS)
    except HealthlibError as error:
        raise SourceError(f"{child.name} could not be looked up in {parent}: {error}") from None
    if table.engine.local:  # a list of literals is slow to parse
        lists = [f"SELECT unnest(string_split({dialect.string(','.join(digests))}, ','))"]
    else:
        texts = [dialect.string(each) for each in digests or [""]]
        lists = [",".join(texts[start : start + LISTED]) for start in range(0, len(texts), LISTED)]
    absent = " AND ".join(f"{_digest(child, dialect)} NOT IN ({listed})" for listed in lists)
    return Link(keyed, absent, False, other.bytes_billed)


def unmatched(child: Column, key: Column, parent: Relation, dialect: Dialect) -> str:
    """The condition, where one engine can read both tables."""
    ours, theirs = child.sql, key.sql
    is_alike = child.kind is key.kind is not Kind.OTHER and (child.kind is not Kind.OPAQUE or child.type == key.type)
    if not (is_alike or {child.kind, key.kind} <= NUMBERS):
        _require_text(child, key)
        ours, theirs = _text(child, dialect), _text(key, dialect)
    return (
        f"NOT EXISTS (SELECT 1 FROM (SELECT {theirs} AS healthlib_key FROM {parent.sql} WHERE {all_rows(parent)}) "
        f"AS healthlib_parent WHERE healthlib_key = {ours})"
    )


def all_rows(relation: Relation) -> str:
    return " AND ".join(each for each in (relation.everything, relation.where) if each and each != "TRUE") or "TRUE"


def count_orphans(
    source: Source, relation: Relation, found: Link, ranges: Iterable[DayRange], cheaply: bool = False
) -> dict[date, tuple[int, int]]:
    """Of each day that has rows with a key: how many have no parent, and how many there are."""
    counts: dict[date, tuple[int, int]] = {}
    for days in ranges:
        sql = orphans_sql(source, relation, found, days)
        try:
            result = source.run_cheaply(sql) if cheaply else source.run(sql)
        except QueryError as error:
            if found.is_joined:
                raise
            # Its text may quote the statement.
            raise type(error)("The source refused the query that looks up the keys of another source.") from None
        counts |= {EPOCH + DAY * int(number): (int(orphans), int(keyed)) for number, orphans, keyed in result or ()}
    return counts


def orphans_sql(source: Source, relation: Relation, found: Link, days: DayRange) -> str:
    zone, dialect, part = source.table.zone, source.dialect, source.part(relation, [days])
    day = day_number(part.time, days, zone, dialect) if part.time else str((days.first - EPOCH).days)
    rows = f"FROM {part.sql} WHERE {rows_of(part, days, zone, dialect)} AND {found.keyed}"
    # Apart, the second is an anti-join, which an engine plans well with or without an index.
    return (
        f"SELECT d, SUM(orphan) AS orphans, SUM(1 - orphan) AS keyed FROM (SELECT {day} AS d, 0 AS orphan {rows}\n"
        f"UNION ALL SELECT {day} AS d, 1 AS orphan {rows} AND {found.unmatched}) AS marked GROUP BY 1"
    )


def _digests(source: Source, relation: Relation, key: Column, limit: int) -> list[str]:
    found = source.run(
        f"SELECT DISTINCT {_digest(key, source.dialect)} AS digest FROM {relation.sql} "
        f"WHERE {all_rows(relation)} AND {key.sql} IS NOT NULL LIMIT {limit + 1}"
    )
    if len(found) > limit:
        raise LimitError(f"It has over {limit:,} keys, the limit for a parent elsewhere. Put both in one source.")
    return [digest for (digest,) in found]


def _digest(column: Column, dialect: Dialect) -> str:
    from sqlglot import exp  # slow to import

    template = exp.MD5(this=exp.column("value")).sql(dialect.name)
    return f"SUBSTR({template.replace('value', _text(column, dialect))}, 1, {DIGITS})"


def _text(column: Column, dialect: Dialect) -> str:
    """7, 7.0 and '7' are one key."""
    value, text = column.sql, f"CAST({{0}} AS {dialect.text_type})".format
    if column.kind not in NUMBERS - {Kind.INTEGER}:
        return text(value)
    whole = text(f"CAST({value} AS BIGINT)")
    return f"CASE WHEN {value} = FLOOR({value}) AND ABS({value}) < 9e18 THEN {whole} ELSE {text(value)} END"


def _require_text(child: Column, key: Column) -> None:
    if not {child.kind, key.kind} <= _AS_TEXT:
        raise SourceError(f"{child.type} cannot be matched with {key.type} there. Refer to a number, a text or a date.")
