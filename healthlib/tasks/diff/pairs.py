"""The two sides, and the form in which each of their columns is compared."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import TypeVar

from healthlib.config import Table, fold
from healthlib.model.profiles import NUMBERS, TIMES, Kind
from healthlib.privacy import redacted
from healthlib.profiling.privacy import policy_of
from healthlib.sources.base import Column, Relation, Source
from healthlib.sources.dialect import Dialect
from healthlib.tasks.diff.results import ColumnDiff

TOLERANCE, SINGLE_TOLERANCE = 5e-12, 1e-6  # of a float's size: one of 64 bits, and one of 32

_ROW_NUMBERS = re.compile(r"__index_level_\d+__")  # which pandas saves of a frame that was sorted or filtered

T = TypeVar("T")


@dataclass(frozen=True)
class Side:
    table: Table
    source: Source  # that runs its statements, which may be the other side's
    relation: Relation
    is_new: bool

    @property
    def dialect(self) -> Dialect:
        return self.source.dialect

    @property
    def rows(self) -> str:
        """What follows FROM."""
        conditions = [part for part in (self.relation.everything, self.relation.where) if part and part != "TRUE"]
        return f"{self.relation.sql} WHERE {' AND '.join(conditions)}" if conditions else self.relation.sql

    def where(self, condition: str) -> "Side":
        both = " AND ".join(filter(None, [self.relation.where, condition]))
        return replace(self, relation=replace(self.relation, where=both))

    def batches(self, columns: Sequence[T]) -> Iterator[Sequence[T]]:
        """As many as one statement takes."""
        size = self.dialect.columns_per_query
        return (columns[start : start + size] for start in range(0, len(columns), size))


class Form(Enum):
    NATIVE = "native"  # one engine has both, in one type
    FLOAT = "float"
    DIGITS = "digits"  # whole numbers and decimals of any scale, exactly
    MICROSECONDS = "microseconds"
    TEXT = "text"
    HASH = "hash"  # of what has no equality, such as JSON
    FILLED = "filled"  # only whether it has a value


@dataclass(frozen=True)
class Pair:
    """A column that both sides have."""

    old: Column
    new: Column
    form: Form
    is_private: bool
    is_retyped: bool
    is_parent: bool  # of fields, which are compared one by one
    has_no_blanks: bool  # in a text file, spaces at the ends are ignored, and an empty text is no value
    tolerance: float
    scale: float = 1.0  # the size of a usual value. Nearer to 0 than that, rounding counts as it does there

    @property
    def name(self) -> str:
        return redacted(self.new.name)

    def of(self, side: Side) -> Column:
        return self.new if side.is_new else self.old

    def cell(self, side: Side) -> str:
        column = self.of(side)
        return f"NULLIF(TRIM({column.sql}), '')" if self.has_no_blanks and column.kind is Kind.TEXT else column.sql

    def value(self, side: Side) -> str:
        column, dialect = self.of(side), side.dialect
        sql = self.cell(side)
        match self.form:
            case Form.DIGITS:  # adding 0 has DuckDB write 0.5 for .5
                text = f"CAST({sql} + 0 AS {dialect.text_type})"
                return f"CASE WHEN {text} LIKE '%.%' THEN REGEXP_REPLACE({text}, '[.]?0*$', '') ELSE {text} END"
            case Form.FLOAT:
                return dialect.number(column.kind, sql)
            case Form.MICROSECONDS:
                count = f"CAST(ROUND({dialect.epoch[column.kind].format(sql)} * 1e6) AS {dialect.long_type})"
                return f"CASE WHEN {dialect.finite.get(column.kind, 'TRUE').format(sql)} THEN {count} END"
            case Form.TEXT:
                return sql if column.kind is Kind.TEXT else dialect.text(column.kind, sql)
            case Form.HASH:
                return f"CASE WHEN {sql} IS NOT NULL THEN {dialect.hash_of([sql])} END"
            case Form.FILLED:
                return f"CASE WHEN {sql} IS NOT NULL THEN 1 END"
        return sql

    def differs(self, old: str, new: str, dialect: Dialect) -> str:
        """The condition, for two of its values."""
        if self.form is not Form.FLOAT:
            return f"({old} IS DISTINCT FROM {new})"
        finite = " AND ".join(map(dialect.finite[Kind.FLOAT].format, (old, new)))
        is_near = f"ABS({old} - {new}) <= {self.tolerance:e} * GREATEST(ABS({old}), ABS({new}), {self.scale:e})"
        return f"({old} IS DISTINCT FROM {new} AND NOT COALESCE({finite} AND {is_near}, FALSE))"

    def as_diff(self) -> ColumnDiff:
        return ColumnDiff(self.name, self.old.type, self.new.type, self.is_retyped)


def paired(old: Side, new: Side, ignored: Collection[str]) -> tuple[list[Pair], list[ColumnDiff]]:
    """The columns of both, in any order and letter case; and those that only one has."""
    before, after = ([x for x in side.relation.columns if not _is_left_out(x, ignored)] for side in (old, new))
    left = {column.name: column for column in before}
    exact = {column.name: left.pop(column.name) for column in after if column.name in left}
    pairs, added = [], []
    for column in after:
        respelt = (name for name in left if fold(name) == fold(column.name))
        if match := exact.get(column.name) or left.pop(next(respelt, column.name), None):
            pairs.append(_pair(match, column, old, new))
        else:
            added.append(ColumnDiff(redacted(column.name), None, column.type))
    return pairs, [*(ColumnDiff(redacted(column.name), column.type, None) for column in left.values()), *added]


def _is_left_out(column: Column, ignored: Collection[str]) -> bool:
    is_row_number = column.kind is Kind.INTEGER and _ROW_NUMBERS.fullmatch(column.name)
    return bool(is_row_number) or any(f"{fold(column.name)}.".startswith(f"{fold(name)}.") for name in ignored)


def _pair(before: Column, after: Column, old: Side, new: Side) -> Pair:
    if not (old.relation.is_typed or new.relation.is_typed):
        before, after = _with_its_unit(before, old), _with_its_unit(after, new)
    both = (before, old), (after, new)
    is_parent = before.kind is Kind.OTHER and any(
        other.nested and other.name.startswith(f"{before.name}.") for other in old.relation.columns
    )
    return Pair(
        before,
        after,
        Form.FILLED if is_parent else _form(before, after, is_together=old.source is new.source),
        any(policy_of(side.table).hides(column.name, column.kind) for column, side in both),
        _is_retyped(before, after, old, new),
        is_parent,
        not (old.relation.is_typed and new.relation.is_typed),
        SINGLE_TOLERANCE if any(column.type == side.dialect.single_float for column, side in both) else TOLERANCE,
    )


def _with_its_unit(column: Column, side: Side) -> Column:
    unit = side.relation.units.get(column.name) if column.kind in NUMBERS else None
    return replace(column, type=f"{column.type} in {unit}") if unit else column


def _form(old: Column, new: Column, is_together: bool) -> Form:
    kinds = {old.kind, new.kind}
    if is_together and (old.kind, old.type, old.storage) == (new.kind, new.type, new.storage):
        return {Kind.FLOAT: Form.FLOAT, Kind.OTHER: Form.HASH}.get(old.kind, Form.NATIVE)
    if kinds <= NUMBERS and kinds != {Kind.INTEGER}:
        return Form.FLOAT if Kind.FLOAT in kinds else Form.DIGITS
    if kinds <= TIMES:
        return Form.MICROSECONDS
    # Each engine spells bytes, intervals, times of day and documents in its own way.
    odd = [x.kind for x in (old, new) if x.kind in (Kind.OPAQUE, Kind.CLOCK, Kind.OTHER) and x.type.lower() != "uuid"]
    return Form.FILLED if Kind.OTHER in odd or (odd and not is_together) else Form.TEXT


def _is_retyped(before: Column, after: Column, old: Side, new: Side) -> bool:
    """Engines name their types differently, and a text file has none. There, only another kind of value counts."""
    if old.relation.is_typed != new.relation.is_typed or "empty" in (before.type, after.type):
        return False
    if not old.relation.is_typed and before.kind is after.kind is Kind.TEXT:  # as codes with a leading 0 are
        return False
    if old.table.engine == new.table.engine:
        return before.type != after.type
    kinds = {Kind.TEXT if column.type.lower() == "uuid" else column.kind for column in (before, after)}
    return not (len(kinds) == 1 or kinds <= NUMBERS or kinds <= TIMES)
