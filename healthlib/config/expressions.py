"""The SQL of a custom metric or a row rule: one expression that only computes, from the columns of one table."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from sqlglot import exp, parse
from sqlglot.errors import ParseError, SqlglotError

from healthlib.errors import ConfigError
from healthlib.model.custom import Aggregate

MAX_CHARACTERS = 10_000
# Of the functions that SQLGlot knows, these read files, models, sequences or the session, or make rows.
_REACHING = re.compile(
    r"^(AI|ML|Read|Generate|Current(?!Date|Time)|Session|Predict|Secret|NextValue|Vector|Features|Dynamic)"
    r"|File|Table$|Explode|Inline|Stack|GapFill"
)
# A function that it does not know may be anything, such as a user's own. These only compute.
_AGGREGATES = frozenset(
    {"mad", "product", "fsum", "favg", "entropy", "geomean", "weighted_avg", "try_sum", "try_avg", "mean"}
)
_FUNCTIONS = _AGGREGATES | {
    *("age", "date_part", "datepart", "try_strptime", "isfinite", "strlen", "octet_length", "prefix", "suffix"),
    *("num_nonnulls", "num_nulls", "json_valid", "jsonb_typeof", "json_typeof", "json_array_length", "strip_accents"),
    *("now", "date_sub", "timezone", "list_sum", "round_even", "pmod", "isnull", "isnotnull"),
}
HARMLESS = (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Length, exp.Predicate)  # they give out no value
_OF_OTHER_ROWS = (exp.Query, exp.Table, exp.Values)
_NOT_OF_A_COLUMN = (exp.Placeholder, exp.Parameter, exp.Columns, exp.PositionalColumn, exp.Operator, exp.Alias)


@dataclass(frozen=True)
class Expression:
    tree: exp.Expr  # shared, and so never changed

    @property
    def columns(self) -> list[str]:
        return [name_of(column) for column in self.tree.find_all(exp.Column)]

    @property
    def shown_columns(self) -> list[str]:
        """Those whose values it may give out. It is free to count, compare and filter any."""
        return [name_of(node) for node in self._shown if isinstance(node, exp.Column)]

    @property
    def shown_keys(self) -> list[str]:
        """The words by which it may reach into one of those, if that is a document."""
        named = (node.name for node in self._shown if node.is_string or isinstance(node, exp.JSONPathKey))
        dotted = (node.expression.name for node in self._shown if isinstance(node, exp.Dot))
        return re.findall(r"\w[\w -]*", ",".join([*named, *dotted]))

    @property
    def _shown(self) -> list[exp.Expr]:
        return [node for node in self.tree.walk(prune=_is_harmless) if not _is_harmless(node)]

    @property
    def extreme_of(self) -> str | None:
        """The column, if it is just that one's minimum or maximum."""
        is_extreme = isinstance(self.tree, exp.Min | exp.Max) and isinstance(self.tree.this, exp.Column)
        return name_of(self.tree.this) if is_extreme else None

    @property
    def aggregate(self) -> Aggregate:
        return _aggregate_of(self.tree)

    def sql(self, dialect: str, column_sql: Callable[[str], str]) -> str:
        """It is written anew from its tree, so nothing but what was vetted is sent. A division by zero gives NULL."""
        tree = exp.Paren(this=self.tree.copy())
        for column in list(tree.find_all(exp.Column)):
            column.replace(exp.var(column_sql(name_of(column))))
        for division in list(tree.find_all(exp.Div, exp.IntDiv, exp.Mod)):
            if not division.expression.is_number:
                division.set("expression", exp.Nullif(this=division.expression, expression=exp.Literal.number(0)))
        return tree.sql(dialect, comments=False)


def name_of(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts)


def condition(text: str, dialect: str, key: str) -> Expression:
    """`key` is the one that holds it in the config."""
    tree = _vetted(text, dialect, key)
    if any(map(_is_aggregate, tree.walk())):
        raise ConfigError(f"{key} is about one row, so it takes no aggregate. For that, write a metric.")
    return Expression(tree)


def aggregation(text: str, dialect: str) -> Expression:
    tree = _vetted(text, dialect, "sql")
    outside = list(tree.walk(prune=_is_aggregate))
    if not any(map(_is_aggregate, outside)) or any(isinstance(node, exp.Column) for node in outside):
        raise ConfigError("sql must give one number for many rows. Put each column in an aggregate, as in sum(amount).")
    return Expression(tree)


@lru_cache(maxsize=4096)
def _vetted(text: str, dialect: str, key: str) -> exp.Expr:
    if len(text) > MAX_CHARACTERS:
        raise ConfigError(f"{key} is over {MAX_CHARACTERS:,} characters, the limit. Move it into a view.")
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would print what it cannot parse
    try:
        trees = [tree for tree in parse(text, dialect) if tree and not isinstance(tree, exp.Semicolon)]
    except (SqlglotError, RecursionError, ValueError) as error:
        first = error.errors[0] if isinstance(error, ParseError) and error.errors else None
        place = f" near column {first['col']}" if first else ""
        raise ConfigError(f"{key} is not {dialect} SQL that healthlib can read{place}. Correct it.") from None
    if len(trees) != 1:
        raise ConfigError(f"{key} must be one expression, with no second statement. Correct it.")
    tree = trees[0].unalias()
    if problem := next(filter(None, map(_problem, tree.walk())), None):
        raise ConfigError(f"{key} {problem}")
    if not isinstance(tree, exp.Condition | exp.Filter | exp.WithinGroup | exp.IgnoreNulls):
        raise ConfigError(f"{key} must be an expression of the table's columns, and no statement. Correct it.")
    return tree


def _problem(node: exp.Expr) -> str | None:
    if isinstance(node, _OF_OTHER_ROWS):
        return "may read only its own table, with no SELECT or subquery. For that, write a SQL check."
    if isinstance(node, exp.Window):
        return "takes no window function, as days are measured apart. For that, write a SQL check."
    if isinstance(node, _NOT_OF_A_COLUMN) or (isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count)):
        return "must name each column that it reads, and takes no parameter or alias. Correct it."
    if isinstance(node, exp.Func):
        is_unknown = isinstance(node, exp.Anonymous | exp.AnonymousAggFunc)
        name = node.name.lower() if is_unknown else node.sql_name().lower()
        is_qualified = isinstance(node.parent, exp.Dot) and node.arg_key == "expression"
        if is_qualified or (name not in _FUNCTIONS if is_unknown else _REACHING.search(type(node).__name__)):
            return f"calls {name}, which is not known to only compute. Put it in a view."
    return None


def _is_harmless(node: exp.Expr) -> bool:
    is_compared = node.arg_key == "this" and isinstance(node.parent, exp.Case | exp.If)
    return is_compared or isinstance(node, (*HARMLESS, exp.Where))


def _is_aggregate(node: exp.Expr) -> bool:
    is_listed = isinstance(node, exp.Anonymous) and node.name.lower() in _AGGREGATES
    return is_listed or isinstance(node, exp.AggFunc | exp.Filter | exp.WithinGroup)


def _aggregate_of(node: exp.Expr) -> Aggregate:
    """A total stays one where it is rounded, scaled or added to another."""
    match node:
        case exp.Paren() | exp.Cast() | exp.Round() | exp.Filter() | exp.Coalesce():
            return _aggregate_of(node.this)
        case exp.ApproxDistinct():
            return Aggregate.DISTINCT
        case exp.Count() | exp.CountIf():
            return Aggregate.DISTINCT if isinstance(node.this, exp.Distinct) else Aggregate.COUNT
        case exp.Sum():
            adds_up = not isinstance(node.this, exp.Distinct)
        case exp.Neg():
            adds_up = _aggregate_of(node.this).adds_up
        case exp.Add() | exp.Sub():
            adds_up = all(_aggregate_of(term).adds_up for term in (node.this, node.expression))
        case exp.Mul() if node.this.is_number:
            adds_up = _aggregate_of(node.expression).adds_up
        case exp.Mul() | exp.Div():
            adds_up = node.expression.is_number and _aggregate_of(node.this).adds_up
        case _:
            adds_up = False
    return Aggregate.SUM if adds_up else Aggregate.OTHER
