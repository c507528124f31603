"""The SQL for custom metrics and row rules. It goes into the statement that measures the columns, or stands alone.

Figures that have the same filter and groups share a SELECT, and those are joined by UNION ALL. It returns rows of
(c, d, rows, group, value), where `c` tells the figure.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from healthlib.model.custom import MAX_GROUPS, TOO_MANY_GROUPS, Amount, CustomFigure, Group
from healthlib.model.days import DAY, EPOCH
from healthlib.model.profiles import Kind
from healthlib.profiling.custom.terms import Term
from healthlib.profiling.query import KEPT_ROWS, Query, pick
from healthlib.profiling.targets import Target
from healthlib.profiling.within.query import Joined
from healthlib.sources.base import Row

FIRST = 100_000  # value of `c`, past those of columns and details
_WIDTH = 5

Numbered = Sequence[tuple[int, Term]]
Labels = tuple[tuple[str, str], ...]
Figures = dict[date, dict[str, CustomFigure]]


@dataclass(frozen=True)
class CustomQuery:
    base: Query  # which has the days
    terms: Mapping[str, Term]  # by key
    operands: Mapping[str, Target]  # the columns, by what the terms call them

    @property
    def sql(self) -> str:
        return f"SELECT * FROM ({self.parts(_WIDTH, self.named_rows)}) AS parts"

    def parts(self, width: int, rows: str) -> str:
        """`rows` has the day as `d`, and the operands."""
        alike: defaultdict[tuple[str | None, Labels], list[tuple[int, Term]]] = defaultdict(list)
        for number, term in enumerate(self.terms.values()):
            alike[term.where, ()].append((2 * number, term))
            if term.labels:
                alike[term.where, term.labels].append((2 * number + 1, term))
        padding = ", NULL" * (width - _WIDTH)
        return "\nUNION ALL\n".join(self._part(terms, rows, *shared, padding) for shared, terms in alike.items())

    def read(self, rows: Iterable[Row]) -> Figures:
        """For each of its days, also one that has no rows."""
        amounts: defaultdict[tuple[int, date], dict[str, Amount]] = defaultdict(dict)
        for number, day, count, label, value, *_ in rows:
            if day is not None:
                amounts[int(number) - FIRST, EPOCH + DAY * int(day)][label] = value and float(value), int(count or 0)
        return {
            day: {
                key: _figure(term.blank, amounts[2 * number, day].get("", (None, 0)), amounts[2 * number + 1, day])
                for number, (key, term) in enumerate(self.terms.items())
            }
            for day in self.base.days
        }

    @property
    def selected(self) -> list[str]:
        """The operands that its terms read."""
        read = {name for term in self.terms.values() for name in term.blank.columns}
        return [
            f"{target.column.sql} AS {name}" for name, target in self.operands.items() if target.column.name in read
        ]

    @property
    def named_rows(self) -> str:
        base = replace(self.base, undated=False)
        day = f"CAST({base.day} AS {base.dialect.integer_type}) AS d"
        return f"(SELECT {', '.join([day, *self.selected])} {base.source}) AS named"

    def _part(self, terms: Numbered, rows: str, where: str | None, labels: Labels, padding: str) -> str:
        dialect, places = self.base.dialect, range(len(terms))
        figures = [f"{term.rows} AS n{at}" for at, (_, term) in enumerate(terms)]
        figures += [f"CAST({term.value} AS {dialect.float_type}) AS c{at}" for at, (_, term) in enumerate(terms)]
        filtered = f"{rows} WHERE {where}" if where else rows
        grouped = f"SELECT d, '' AS label, {', '.join(figures)} FROM {filtered} GROUP BY d"
        if labels:
            grouped = self._by_group(", ".join(figures), filtered, labels)
        number = f"CASE c {' '.join(f'WHEN {at} THEN {FIRST + number}' for at, (number, _) in enumerate(terms))} END"
        value = dialect.text(Kind.FLOAT, pick(places))
        return (
            f"SELECT {number} AS c, d, {pick(places, 'n')} AS n, label, {value} AS figure{padding}\n"
            f"FROM ({grouped}) AS picked CROSS JOIN {dialect.series.format(len(terms) - 1)}"
        )

    def _by_group(self, figures: str, rows: str, labels: Labels) -> str:
        """A day gives one group more than is allowed, at most. Each name but the last comes after its length."""
        names, text = [f"g{at}" for at in range(len(labels))], self.base.dialect.text_type
        label = " || ".join([*(f"CAST(LENGTH({name}) AS {text}) || ':' || {name}" for name in names[:-1]), names[-1]])
        named = ", ".join(f"{sql} AS {name}" for (_, sql), name in zip(labels, names, strict=True))
        grouped = f"SELECT d, {named}, {figures} FROM {rows} GROUP BY d, {', '.join(column for column, _ in labels)}"
        place = f"ROW_NUMBER() OVER (PARTITION BY d ORDER BY {names[0]})"
        return (
            f"SELECT * FROM (SELECT *, {label} AS label, {place} AS place "
            f"FROM ({grouped}) AS by_group WHERE {' AND '.join(f'{name} IS NOT NULL' for name in names)}) AS ranked "
            f"WHERE place <= {MAX_GROUPS + 1}"
        )


@dataclass(frozen=True)
class WithCustom:
    """One statement for the columns and the custom figures. An engine that keeps the rows of a scan reads them once."""

    columns: Query | Joined
    custom: CustomQuery

    @property
    def sql(self) -> str:
        columns, rows = self.columns, self.custom.named_rows
        if isinstance(columns, Query) and columns.dialect.keeps_rows:
            columns, rows = replace(columns, also_kept=tuple(self.custom.selected)), KEPT_ROWS
        return f"SELECT * FROM ({columns.sql}\nUNION ALL\n{self.custom.parts(columns.width, rows)}) AS parts"


def _figure(blank: CustomFigure, whole: Amount, groups: Mapping[str, Amount]) -> CustomFigure:
    def finite(amount: Amount) -> Amount:
        value, rows = amount
        if value is None:
            return 0.0 if blank.aggregate.is_total else None, rows
        return value + 0.0 if math.isfinite(value) else None, rows

    if len(groups) > MAX_GROUPS:
        return replace(blank, error=TOO_MANY_GROUPS)
    value, rows = finite(whole)
    named = {_group(label, len(blank.by)): finite(amount) for label, amount in groups.items()}
    return replace(blank, value=value, rows=rows, groups=dict(sorted(named.items())))


def _group(label: str, count: int) -> Group:
    if count == 1:
        return (label,)
    length, _, rest = label.partition(":")
    return (rest[: int(length)], *_group(rest[int(length) :], count - 1))
