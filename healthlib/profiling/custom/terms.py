"""A custom metric or a row rule in an engine's SQL, with the table's columns looked up."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial

from healthlib.config import Check, CustomMetric, Table, fold, match_name
from healthlib.config.checks import Bound
from healthlib.config.regexes import portable
from healthlib.errors import ConfigError, nearest
from healthlib.model.custom import CustomFigure
from healthlib.model.days import DAY
from healthlib.model.profiles import MAX_VALUE_LENGTH, NUMBERS, TIMES, Kind
from healthlib.privacy.names import may_name_people
from healthlib.profiling.custom.release import refusal
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.targets import Target, literal_of
from healthlib.sources.dialect import Dialect

Operand = Callable[[Target], str]  # what stands for a column in the SQL

_GROUPED = frozenset({Kind.TEXT, Kind.BOOLEAN, Kind.INTEGER, Kind.DATE})


@dataclass(frozen=True)
class Term:
    """One figure, as parts of a statement."""

    blank: CustomFigure  # all that is known of it before it is measured
    value: str  # an aggregate
    rows: str  # the aggregate that counts the rows behind it
    where: str | None = None  # the rows that both are taken over
    labels: tuple[tuple[str, str], ...] = ()  # each column of its groups, and its value as a name
    behind: str = "TRUE"  # the rows to show for a finding


def as_it_is(target: Target) -> str:
    sql = target.column.sql
    return sql if re.fullmatch(r'[\w."`]+', sql) else f"({sql})"


def term_of(
    definition: CustomMetric | Check, table: Table, targets: Sequence[Target], dialect: Dialect, operand: Operand
) -> Term:
    """Raises a ConfigError that says what is wrong with it."""
    writer = _Writer(table, {target.column.name: target for target in targets}, dialect, operand)
    return writer.metric(definition) if isinstance(definition, CustomMetric) else writer.rule(definition)


class _Writer:
    def __init__(self, table: Table, targets: Mapping[str, Target], dialect: Dialect, operand: Operand) -> None:
        self.table, self.targets, self.dialect, self._operand = table, targets, dialect, operand
        self.written_for = table.written_for or dialect.name
        self.read: dict[str, None] = {}  # the columns so far

    def metric(self, metric: CustomMetric) -> Term:
        from healthlib.config import expressions  # slow to import, and most configs hold no SQL

        expression = expressions.aggregation(metric.sql, self.written_for)
        value = expression.sql(self.dialect.name, self._column_sql)
        where = self._condition(metric.where, "where") if metric.where else None
        by = list(dict.fromkeys(map(self._target, metric.by)))
        shown = self._shown([*map(self._target, expression.shown_columns), *by], expression.shown_keys)
        self._require_public(shown, by)
        if (extreme := expression.extreme_of) and (column := self._target(extreme).column).kind in TIMES:
            raise ConfigError(f"sql must give a number, and {column.name} holds {column.type}. Correct it.")
        labels = tuple(map(self._label, by))
        blank = CustomFigure(
            metric.name,
            aggregate=expression.aggregate,
            columns=tuple(self.read),
            shown=tuple(shown),
            by=tuple(target.column.name for target in by),
        )
        return Term(blank, value, "COUNT(*)", where, labels, where or "TRUE")

    def rule(self, check: Check) -> Term:
        """Its filter is part of its aggregates, so that all rules share one pass over the rows."""
        target = self._target(check.column) if check.column else None
        if check.require:
            breaks = f"NOT {self._condition(check.require, 'require')}"
        else:
            assert target
            breaks = f"{target.is_filled(self._sql(target))} AND NOT {self._holds(check, target)}"
        rows = "COUNT(*)"
        if check.where:
            where = self._condition(check.where, "where")
            breaks, rows = f"{where} AND {breaks}", self.dialect.count_if.format(where)
        return Term(CustomFigure(columns=tuple(self.read)), self.dialect.count_if.format(breaks), rows, behind=breaks)

    def _holds(self, check: Check, target: Target) -> str:
        column, value = target.column, self._sql(target)
        if check.values:
            return f"({value} IN ({', '.join(self._literal(accepted, target) for accepted in check.values)}))"
        if check.pattern and column.kind in (Kind.TEXT, Kind.INTEGER):
            text = value if column.kind is Kind.TEXT else f"CAST({value} AS {self.dialect.text_type})"
            return self.dialect.matches.format(text, self.dialect.string(portable(check.pattern)))
        if check.between and column.kind in NUMBERS | TIMES:
            ends = map(partial(self._within, target), (">=", "<="), check.between)
            return f"({' AND '.join(filter(None, [self.dialect.finite.get(column.kind, '').format(value), *ends]))})"
        wanted = "pattern is for text" if check.pattern else "between is for numbers and times"
        raise ConfigError(f"{wanted}, and {column.name} holds {column.type}. Write require instead.")

    def _within(self, target: Target, sign: str, bound: Bound) -> str | None:
        """The last of some days ends at the next midnight."""
        if isinstance(bound, float) and math.isinf(bound):
            return None
        is_day = target.column.kind in TIMES and re.fullmatch(r"\d{4}-\d\d-\d\d", str(bound))
        literal = self._literal(bound, target)
        if sign == "<=" and is_day and str(bound) < str(date.max):
            sign, literal = "<", self._literal((datetime.fromisoformat(str(bound)) + DAY).date(), target)
        return f"{self._sql(target)} {sign} {literal}"

    def _literal(self, value: object, target: Target) -> str:
        column = target.column
        if (literal := literal_of(value, column, self.dialect, self.table)) is None:
            raise ConfigError(f"'{value}' does not fit {column.name}, which holds {column.type}. Correct it.")
        return literal

    def _condition(self, text: str, key: str) -> str:
        from healthlib.config import expressions

        return expressions.condition(text, self.written_for, key).sql(self.dialect.name, self._column_sql)

    def _label(self, target: Target) -> tuple[str, str]:
        """An empty value names no group, and nor does a long text."""
        column, value = target.column, self._sql(target)
        if column.kind not in _GROUPED:
            raise ConfigError(f"by takes text, whole numbers, flags and dates, and {column.name} holds {column.type}.")
        text = f"CAST({value} AS {self.dialect.text_type})"
        return value, f"CASE WHEN {target.is_filled(value)} AND LENGTH({text}) < {MAX_VALUE_LENGTH} THEN {text} END"

    def _shown(self, targets: Sequence[Target], keys: Sequence[str]) -> dict[str, Kind]:
        """With a struct go all its fields, and with a document those that the expression names."""
        shown: dict[str, Kind] = {}
        for column in (target.column for target in targets):
            fields = {name: x.column.kind for name, x in self.targets.items() if name.startswith(f"{column.name}.")}
            if not fields and column.kind in (Kind.OTHER, Kind.TEXT):
                fields = {f"{column.name}.{key}": Kind.INTEGER for key in keys}
            shown |= {column.name: column.kind} | fields
        return shown

    def _require_public(self, shown: Mapping[str, Kind], by: Sequence[Target]) -> None:
        """The figures of a person are not stored, even under an id."""
        policy, groups = policy_of(self.table), [target.column.name for target in by]
        for name, kind in shown.items():
            if policy.hides(name, kind) or (name in groups and may_name_people(name) and not policy.keeps(name)):
                raise ConfigError(refusal(name))

    def _column_sql(self, name: str) -> str:
        return self._sql(self._target(name))

    def _sql(self, target: Target) -> str:
        self.read[target.column.name] = None
        return self._operand(target)

    def _target(self, name: str) -> Target:
        """The table's own name may stand before a column's."""
        owner, _, rest = name.partition(".")
        is_qualified = fold(owner) in (fold(self.table.name), fold(self.table.address.rpartition(".")[2]))
        if found := match_name(name, self.targets) or (is_qualified and match_name(rest, self.targets)):
            return self.targets[found]
        if not self.table.measures(name):
            raise ConfigError(f"'{name}' is not among the table's columns setting. Add it there.")
        raise ConfigError(f"There is no column '{name}'. {nearest(name, self.targets)}")
