"""What the columns and the rows of a query are made from. It needs no schema: a `*` stays a `*`."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from healthlib.config.values import fold

ROWS, ANY_COLUMN = "", "*"  # in the place of a column's name
UNNAMED = "#"  # begins the name of an output that has none of its own, which each engine makes up in its own way

TableName = tuple[str, ...]  # its parts, folded


class Input(NamedTuple):
    table: TableName
    column: str
    is_grouped: bool = False  # it has come through a GROUP BY


Inputs = frozenset[Input]
_NONE: Inputs = frozenset()
_OWN_ROWS = Input((), ROWS)  # those of the SELECT that is being read, which are known only at its end
_NOT_FOLLOWED = (exp.Pivot, exp.Columns, exp.PositionalColumn, exp.MatchRecognize, exp.Parameter, exp.DynamicIdentifier)
_OUTPUT_CLAUSES = ("with_", "expressions", "from_", "joins", "laterals", "order", "this", "expression", "alias")


@dataclass(frozen=True)
class Star:
    """The columns of a table that pass through under their own names."""

    table: TableName
    hidden: frozenset[str] = frozenset()
    also: Inputs = _NONE  # what else each of them depends on


@dataclass(frozen=True)
class Result:
    columns: Mapping[str, Inputs] = field(default_factory=dict)  # in their order
    stars: tuple[Star, ...] = ()
    rows: Inputs = _NONE  # what decides which rows it has

    def column(self, name: str) -> Inputs:
        passed = (star.also | {Input(star.table, name)} for star in self.stars if name not in star.hidden)
        return self.columns.get(name, _NONE).union(*passed)

    @property
    def all_columns(self) -> Inputs:
        return _NONE.union(*self.columns.values(), *(x.also | {Input(x.table, ANY_COLUMN)} for x in self.stars))

    @cached_property
    def tables(self) -> set[TableName]:
        return {read.table for read in self.rows | self.all_columns if read.table}

    def built_from(self, tables: Collection[TableName], columns: frozenset[str], rows: bool) -> tuple[set[str], bool]:
        """Its columns that some of a table's reach, or that table's rows; and whether its own rows are reached."""
        wrong = [*columns, *([ANY_COLUMN] if columns else ()), *([ROWS] if rows else ())]
        inputs = {Input(table, column) for table in tables for column in wrong}
        reached = {name for name, own in self.columns.items() if not inputs.isdisjoint(own)}
        reached.update(*(columns - star.hidden for star in self.stars if star.table in tables))
        return reached, not inputs.isdisjoint(self.rows)

    def grouped(self, tables: Collection[TableName], columns: frozenset[str]) -> set[str]:
        """Its columns that some of a table's reach through a GROUP BY."""
        inputs = {Input(table, column, is_grouped=True) for table in tables for column in columns}
        return {name for name, own in self.columns.items() if not inputs.isdisjoint(own)}

    def depending_on(self, inputs: Inputs) -> "Result":
        columns = {name: own | inputs for name, own in self.columns.items()}
        return Result(columns, tuple(replace(star, also=star.also | inputs) for star in self.stars), self.rows)


class _UnreadableError(Exception):
    pass


@lru_cache(maxsize=8192)
def result_of(sql: str, dialect: str) -> Result | None:
    """None if the query cannot be read, or names its columns only when it runs, as a pivot does."""
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would print what it cannot parse
    try:
        return _query(parse_one(sql, dialect), _Scope({}))
    except (SqlglotError, _UnreadableError, RecursionError, ValueError):
        return None


@dataclass
class _Scope:
    """The names that one SELECT can use."""

    ctes: dict[str, Result]
    outer: "_Scope | None" = None
    sources: dict[str, Result] = field(default_factory=dict)
    outputs: dict[str, Inputs] = field(default_factory=dict)  # so far. Most engines let a later part use them

    def inputs(self, expression: exp.Expr | None) -> Inputs:
        found: set[Input] = set()
        for node in expression.walk(prune=lambda x: isinstance(x, exp.Column | exp.Query)) if expression else ():
            if isinstance(node, _NOT_FOLLOWED):
                raise _UnreadableError
            if isinstance(node, exp.Column):
                found |= self.named([fold(part.name) for part in node.parts])
            elif isinstance(node, exp.Dot) and isinstance(node.this, exp.Identifier):  # as in name.lower()
                found |= self.named([fold(node.this.name)])
            elif isinstance(node, exp.Query):
                result = _query(node, self)
                found |= result.rows if isinstance(node.parent, exp.Exists) else result.rows | result.all_columns
            elif isinstance(node, exp.AggFunc | exp.Window):
                found.add(_OWN_ROWS)
            elif isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
                found.update(*(source.all_columns for source in self.sources.values()))
        return frozenset(found)

    def named(self, parts: list[str]) -> Inputs:
        """A column may have its table in front, and the fields of a struct behind."""
        for alias, name in pairwise(parts):
            if source := self._source(alias):
                return source.all_columns if name == "*" else source.column(name)
        name, sources = parts[0], self.sources.values()
        if known := [source for source in sources if name in source.columns]:
            return self.outputs.get(name, _NONE).union(*(source.column(name) for source in known))
        found = self.outputs.get(name, _NONE).union(*(source.column(name) for source in sources))
        whole_row = self.sources[name].all_columns if name in self.sources else _NONE
        return found | whole_row | (self.outer.named(parts) if self.outer else _NONE)

    def _source(self, alias: str) -> Result | None:
        return self.sources.get(alias) or (self.outer._source(alias) if self.outer else None)


def _query(query: exp.Expr, outer: _Scope) -> Result:
    scope = _Scope(dict(outer.ctes), outer)
    if with_clause := query.args.get("with_"):
        for cte in with_clause.expressions:
            scope.ctes[fold(cte.alias)] = _cte(cte, scope, bool(with_clause.args.get("recursive")))
    if isinstance(query, exp.Select):
        result = _select(query, scope)
    elif isinstance(query, exp.SetOperation | exp.Subquery):
        result = _query(query.this, scope)
        if isinstance(query, exp.SetOperation):
            result = _combined(query, result, _query(query.expression, scope))
        scope.sources[""] = result
    elif isinstance(query, exp.Values):
        cells = zip(*(row.expressions for row in query.expressions), strict=False)
        return Result({f"{UNNAMED}{place}": _NONE.union(*map(scope.inputs, x)) for place, x in enumerate(cells)})
    else:
        raise _UnreadableError
    rows = (result.rows | _filters(query, result, scope)) - {_OWN_ROWS}
    columns = {name: (x | rows) - {_OWN_ROWS} if _OWN_ROWS in x else x for name, x in result.columns.items()}
    if query.args.get("group"):
        columns = {name: own | {read._replace(is_grouped=True) for read in own} for name, own in columns.items()}
    return Result(columns, result.stars, rows)


def _cte(cte: exp.CTE, scope: _Scope, is_recursive: bool) -> Result:
    """One that reads itself is read again, until that adds nothing."""
    name, before = fold(cte.alias), Result()
    if not is_recursive:
        return _renamed(_query(cte.this, scope), cte)
    while (result := _renamed(_query(cte.this, _Scope(scope.ctes | {name: before})), cte)) != before:
        before = result
    return result


def _filters(query: exp.Expr, result: Result, scope: _Scope) -> Inputs:
    """What WHERE, GROUP BY, DISTINCT, LIMIT and their like read."""
    clauses = (clause for clause in query.iter_expressions() if clause.arg_key not in _OUTPUT_CLAUSES)
    found = _NONE.union(*map(scope.inputs, clauses))
    distinct = query.args.get("distinct")
    picks_first = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
    if (picks_first or query.args.get("limit")) and (order := query.args.get("order")):
        by_place = any(key.this.is_number or isinstance(key.this, exp.Var) for key in order.expressions)
        found |= scope.inputs(order) | (result.all_columns if by_place else _NONE)
    if group := query.args.get("group"):
        places = {int(literal.name) for literal in group.find_all(exp.Literal) if literal.is_int}
        for place, inputs in enumerate(result.columns.values(), 1):
            found |= inputs if place in places or (group.args.get("all") and _OWN_ROWS not in inputs) else _NONE
    compares_rows = isinstance(query, exp.Except | exp.Intersect) or (distinct and not picks_first)
    return found | result.all_columns if compares_rows else found


def _select(select: exp.Select, scope: _Scope) -> Result:
    first = select.args.get("from_")
    rows = _joined(first.this, select.args.get("joins") or (), scope) if first else _NONE
    for lateral in select.args.get("laterals") or ():
        rows |= _joined(lateral, (), scope)
    stars: list[Star] = []
    for output in select.expressions:
        if isinstance(output, exp.Star | exp.Column) and output.is_star:
            part = _starred(output, scope)
        else:
            part = Result(dict.fromkeys(_names_of(output, scope), scope.inputs(output)))
        stars += part.stars
        scope.outputs |= {name: scope.outputs.get(name, _NONE) | inputs for name, inputs in part.columns.items()}
    return Result(scope.outputs, tuple(dict.fromkeys(stars)), rows)


def _names_of(output: exp.Expr, scope: _Scope) -> list[str]:
    """A name may be missing or come twice in a later branch of a UNION, where only the place counts."""
    if isinstance(output, exp.Aliases):
        return [fold(alias.name) for alias in output.aliases]
    name = "" if isinstance(output.unnest(), exp.Literal | exp.Null) else fold(output.output_name)
    return [name if name and name not in scope.outputs else f"{UNNAMED}{len(scope.outputs)}"]


def _joined(first: exp.Expr, joins: Iterable[exp.Join], scope: _Scope) -> Inputs:
    """Puts the sources of a FROM into the scope. Returns what its rows depend on."""
    if isinstance(first, exp.Subquery) and not isinstance(first.this, exp.Select | exp.SetOperation | exp.Values):
        if first.alias:
            raise _UnreadableError
        rows = _joined(first.this, first.args.get("joins") or (), scope)  # joins in brackets
    else:
        alias, source = fold(first.alias_or_name) or f"_{len(scope.sources)}", _renamed(_source(first, scope), first)
        scope.sources[alias], rows = source, source.rows
    for join in (*(first.args.get("joins") or () if isinstance(first, exp.Table) else ()), *joins):
        left, left_rows = set(scope.sources), rows
        right_rows, matched = _joined(join.this, (), scope), _NONE.union(*_matched(join, scope))
        rows |= right_rows | matched
        # Where an outer join finds no row, the other side's columns are empty.
        for alias, source in scope.sources.items():
            if join.side in ("FULL", "RIGHT" if alias in left else "LEFT"):
                scope.sources[alias] = source.depending_on(matched | (left_rows if alias in left else right_rows))
    return rows


def _matched(join: exp.Join, scope: _Scope) -> Iterator[Inputs]:
    yield from (scope.inputs(join.args.get(key)) for key in ("on", "match_condition"))
    for source in scope.sources.values():
        yield from (source.column(fold(name.name)) for name in join.args.get("using") or ())
        if join.method == "NATURAL":
            yield source.all_columns


def _source(node: exp.Expr, scope: _Scope) -> Result:
    if node.args.get("pivots"):
        raise _UnreadableError
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        name = tuple(fold(part.name) for part in node.parts)
        if len(name) == 1 and name[0] in scope.ctes:
            return scope.ctes[name[0]]
        return Result(stars=(Star(name),), rows=frozenset({Input(name, ROWS)}))
    if isinstance(node, exp.Subquery | exp.Lateral) and isinstance(node.this, exp.Query):
        return _query(node.this, scope)
    inputs = scope.inputs(node)  # UNNEST, or another function that makes rows
    return Result(stars=(Star((), also=inputs),), rows=inputs)


def _renamed(result: Result, node: exp.Expr) -> Result:
    """By an alias that lists columns. Behind a `*`, their order is not known."""
    if not (names := [fold(name) for name in node.alias_column_names]):
        return result
    if result.stars:
        return Result(dict.fromkeys(names, result.all_columns), (), result.rows)
    in_order = [*names, *list(result.columns)[len(names) :]]
    return Result(dict(zip(in_order, result.columns.values(), strict=False)), (), result.rows)


def _starred(output: exp.Star | exp.Column, scope: _Scope) -> Result:
    star = output.this if isinstance(output, exp.Column) else output
    sources = list(scope.sources.values())
    if isinstance(output, exp.Column):
        if fold(output.table) not in scope.sources:  # the fields of a struct
            raise _UnreadableError
        sources = [scope.sources[fold(output.table)]]
    made = [*(star.args.get("replace") or ()), *(star.args.get("rename") or ())]
    gone = [*(star.args.get("except_") or ()), *(alias.this for alias in star.args.get("rename") or ())]
    hidden = frozenset(fold(node.alias_or_name) for node in (*made, *gone))
    names = (name for source in sources for name in source.columns if name not in hidden)
    columns = {name: _NONE.union(*(source.columns.get(name, _NONE) for source in sources)) for name in names}
    stars = (replace(each, hidden=each.hidden | hidden) for source in sources for each in source.stars)
    return Result(columns | {fold(alias.alias): scope.inputs(alias) for alias in made}, tuple(stars))


def _combined(operation: exp.SetOperation, first: Result, second: Result) -> Result:
    """Columns go together by their places or, where a `*` hides those on both sides, by their names."""
    if operation.args.get("by_name") or (first.stars and second.stars):
        columns = {name: first.column(name) | second.column(name) for name in (*first.columns, *second.columns)}
    elif first.stars or second.stars:
        raise _UnreadableError
    else:
        paired = dict(zip(first.columns, second.columns.values(), strict=False))
        columns = {name: inputs | paired.get(name, _NONE) for name, inputs in first.columns.items()}
    return Result(columns, tuple(dict.fromkeys(first.stars + second.stars)), first.rows | second.rows)
