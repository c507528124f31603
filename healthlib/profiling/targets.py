"""What to measure: a table's settings applied to the columns that its source describes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from enum import Enum

from healthlib import phrases
from healthlib.config import EVERY, Table
from healthlib.errors import ConfigError, SourceError
from healthlib.model.days import DAILY, DayRange
from healthlib.model.profiles import NUMBERS, TIMES, Kind
from healthlib.profiling.privacy import policy_of
from healthlib.sources.base import Column, Relation, find_column
from healthlib.sources.day_sql import local_hour
from healthlib.sources.dialect import Dialect

_LABELLED = frozenset({Kind.TEXT, Kind.BOOLEAN, Kind.INTEGER})


class Role(Enum):
    """Keys, hours and whole rows are measured as if each were one more column."""

    COLUMN = "column"
    COUNT = "count"
    HOUR = "hour"
    KEY = "key"
    ROW = "row"


class Values(Enum):
    """Whether the engine returns a column's most common values."""

    NEVER = "never"
    IF_FEW = "if few"
    ALWAYS = "always"


@dataclass(frozen=True)
class Target:
    role: Role
    column: Column
    empty: tuple[str, ...] = ()  # SQL literals that count as empty
    values: Values = Values.NEVER
    approximate: bool = False
    unless: str | None = None  # a template for a further condition under which a value is empty

    @property
    def value(self) -> str:
        sql = self.column.sql
        return f"CASE WHEN {sql} IS NOT NULL THEN TRUE END" if self.column.kind is Kind.OTHER else sql

    def is_filled(self, operand: str) -> str:
        listed = f" AND {operand} NOT IN ({', '.join(self.empty)})" if self.empty else ""
        further = f" AND NOT {self.unless.format(operand)}" if self.unless else ""
        return f"({operand} IS NOT NULL{listed}{further})"


COUNT = Target(Role.COUNT, Column("", "BOOLEAN", Kind.OTHER, "TRUE"))


def narrow(relation: Relation, table: Table, dialect: Dialect) -> Relation:
    """The relation with the table's filter, and only the columns to be measured."""
    if relation.time and relation.time.kind not in TIMES:
        options = ", ".join(column.name for column in relation.columns if column.kind in TIMES)
        raise SourceError(
            f"The time column '{relation.time.name}' holds {relation.time.type}, not dates or times. "
            + (f"Set time_column to one of: {options}." if options else "Convert it in a view, or leave it out.")
        )
    columns = relation.columns
    if table.columns:
        # A listed column that is gone is a finding about the schema, not a reason to stop measuring the others.
        wanted = {column.name for name in (*table.columns, *table.key_columns) if (column := _lookup(relation, name))}
        if not wanted:
            find_column(columns, table.columns[0], "columns")
        fields = tuple(f"{name}." for name in wanted)
        columns = tuple(c for c in columns if c.name in wanted or (c.nested and c.name.startswith(fields)))
    policy, notes = policy_of(table), relation.notes
    if hidden := {column.name for column in columns if policy.hides_name(column.name)}:
        count = phrases.plural(len(hidden), "column")
        columns = tuple(column for column in columns if column.name not in hidden)
        notes = tuple(note for note in notes if not any(name in note for name in hidden))
        notes += (f"Left out: {count} named by a personal value, such as an email address.",)
        if not columns:
            raise SourceError("Its columns are named by personal values. Check that it has a row of column names.")
    if (where := _filter(table, dialect)) and relation.respelt:
        where = re.sub(rf"(?i)`?\b{relation.respelt[0]}\b`?", relation.respelt[1], where)
    return replace(relation, columns=columns, where=where, notes=notes)


def unknown_names(relation: Relation, table: Table) -> dict[str, str]:
    """The columns that the settings name and the table lacks, each with a message."""
    approximate = table.approximate if isinstance(table.approximate, tuple) else ()
    settings = {
        "key": table.key,
        "versions": table.versions.columns if table.versions else (),
        "columns": table.columns,
        "placeholders": table.placeholders,
        "keep_values": table.keep_values,
        "private": table.private,
        "approximate": approximate,
        "segments": table.segments or (),
    }
    unknown: dict[str, str] = {}
    for setting, names in settings.items():
        columns = relation.columns if setting in ("key", "versions") else (*relation.columns, *relation.withheld)
        for name in set(names) - {EVERY}:
            try:
                column = find_column(columns, name, setting)
                if setting == "segments" and policy_of(table).hides(column.name, column.kind):
                    raise SourceError(
                        f"{name} is private, so it has no segments. To allow them, add it to keep_values."
                    )
            except SourceError as error:
                unknown.setdefault(name, str(error))
    return unknown


def column_targets(relation: Relation, table: Table, dialect: Dialect) -> list[Target]:
    def named(names: tuple[str, ...]) -> set[Column | None]:
        return set(relation.columns) if EVERY in names else {_lookup(relation, name) for name in names}

    kept, keys = named(table.keep_values), named(table.key)
    rough = named((EVERY,) if table.approximate is True else table.approximate or ()) - keys - kept
    if rough and not dialect.approximate_count:
        raise ConfigError(f"tables.{table.name}: this source has no approximate count. Remove approximate.")
    placeholders = {_lookup(relation, name): found for name, found in table.placeholders.items()}
    policy, targets = policy_of(table), []
    for column in relation.columns:
        empty = [dialect.string("")] if column.kind is Kind.TEXT else []
        empty += filter(
            None, (literal_of(value, column, dialect, table) for value in table.placeholders.get(EVERY, ()))
        )
        for value in placeholders.get(column, ()):
            if (literal := literal_of(value, column, dialect, table)) is not None:
                empty.append(literal)
            elif not isinstance(value, str):  # text such as "N/A" is already empty in a column read as numbers
                raise ConfigError(f"tables.{table.name}: the placeholder {value} does not fit '{column.name}'.")
        approximate = column in rough and column.kind not in (Kind.BOOLEAN, Kind.OTHER)
        values = Values.IF_FEW if column.kind in _LABELLED and not approximate else Values.NEVER
        if column in kept and column.kind not in (Kind.OPAQUE, Kind.OTHER):
            values = Values.ALWAYS
        if policy.hides(column.name, column.kind):
            values = Values.NEVER
        unless = dialect.is_nan if _nan(dialect) in empty else None
        targets.append(Target(Role.COLUMN, column, tuple(dict.fromkeys(empty)), values, approximate, unless))
    return targets


def key_target(
    relation: Relation, table: Table, targets: list[Target], dialect: Dialect, names: Sequence[str] = ()
) -> Target | None:
    """The column that is the key, or a stand-in for a key of several. None if there is none, or a part is gone.

    `names` are those of another key than the table's.
    """
    by_column: dict[Column | None, Target] = {target.column: target for target in targets}
    found = [by_column.get(_lookup(relation, name)) for name in names or table.key]
    parts = [part for part in found if part]
    if not parts or len(parts) < len(found):
        return None
    if unfit := [part.column for part in parts if part.column.kind is Kind.OTHER]:
        raise ConfigError(f"tables.{table.name}: '{unfit[0].name}' holds {unfit[0].type}, which cannot be a key.")
    if len(parts) == 1:
        return parts[0]
    complete = " AND ".join(part.is_filled(part.column.sql) for part in parts)
    whole = dialect.row.format(", ".join(part.column.sql for part in parts))
    return Target(Role.KEY, Column("", "KEY", Kind.OPAQUE, f"CASE WHEN {complete} THEN {whole} END"))


def hour_target(relation: Relation, table: Table, days: DayRange, dialect: Dialect) -> Target | None:
    clock = relation.time
    if not clock or clock.kind is Kind.DATE or days.period != DAILY or policy_of(table).hides(clock.name, clock.kind):
        return None
    hour = Column("", "HOUR", Kind.FLOAT, local_hour(clock, days, table.zone, dialect))
    return Target(Role.HOUR, hour, values=Values.ALWAYS)


def row_target(relation: Relation, dialect: Dialect) -> Target:
    outer = [column for column in relation.columns if not column.nested] or relation.columns
    return Target(Role.ROW, Column("", "ROW", Kind.OPAQUE, dialect.hash_of(c.sql for c in outer)))


def _lookup(relation: Relation, name: str) -> Column | None:
    try:
        return find_column(relation.columns, name, "")
    except SourceError:
        return None


def literal_of(value: object, column: Column, dialect: Dialect, table: Table) -> str | None:
    """A value of the config as SQL of the column's kind, or None if the column cannot hold it."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    try:
        if column.kind is Kind.TEXT:
            return dialect.string(text)
        if column.kind is Kind.BOOLEAN:
            return text.upper() if text.lower() in ("true", "false") else None
        if column.kind in NUMBERS:
            if column.kind is Kind.FLOAT and text.lower() == "nan":
                return _nan(dialect)
            digits = format(Decimal(text), "f") if Decimal(text).is_finite() else None
            # Not every engine takes a literal of more digits than a decimal has.
            return format(Decimal(text), "e") if column.kind is Kind.FLOAT and len(digits or "") > 38 else digits
        if column.kind in TIMES and isinstance(value, str | date):
            moment = datetime.fromisoformat(text)
            if column.kind is Kind.DATE and moment.time() != time.min:
                return None
            return dialect.time_literal(column.kind, moment if moment.tzinfo else moment.replace(tzinfo=table.zone))
    except (InvalidOperation, ValueError, OverflowError):
        pass
    return None


def _nan(dialect: Dialect) -> str:
    return f"CAST('NaN' AS {dialect.float_type})"


def _filter(table: Table, dialect: Dialect) -> str | None:
    """The `where` setting, once it is known to stay inside its brackets."""
    if not table.where:
        return None
    from sqlglot import TokenType, tokenize  # slow to import, and most tables have no filter
    from sqlglot.errors import SqlglotError

    problem = ConfigError(f"tables.{table.name}: where must be one SQL condition, with its quotes and brackets closed.")
    try:
        tokens = tokenize(table.where, dialect.name)
    except SqlglotError:
        raise problem from None
    depth = 0
    for token in tokens:
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
        if depth < 0 or token.token_type is TokenType.SEMICOLON:
            raise problem
    if depth or not tokens:
        raise problem
    return f"({table.where}\n)"  # the line break ends a trailing comment
