"""The one query for the details of some days, from a sample of each day's rows that a hash picks.

It returns rows of (c, d, n, label, figures), where `c` tells the part: see `read`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import combinations

import numpy as np

from healthlib.model.catalogue import METRICS
from healthlib.model.days import DAY, EPOCH
from healthlib.model.details import COUNTED, FEWEST_ROWS, PAIR_FIGURES, PAIR_ROWS, SEGMENT_ROWS, Grid
from healthlib.model.profiles import MAX_VALUE_LENGTH, MAX_VALUES, NUMBERS, TIMES, Kind
from healthlib.profiling.privacy import MAX_CATEGORIES
from healthlib.profiling.query import SUMMED, Measured, Query
from healthlib.profiling.targets import Target
from healthlib.profiling.within.choice import Choice
from healthlib.sources.base import Row
from healthlib.sources.day_sql import utc_offset

FEWEST_PAIRS = 20  # rows, of which a relation says something

_HASHES = 2**30
_UNKNOWN = -9  # BigQuery returns no array that holds a NULL
_PAIRS, _REPEATS = 10_000, 20_000  # values of `c`, past those of the splits
_TERMS = re.compile(r"\b(filled|finite|x|t|octets)\b")


@dataclass
class Sampled:
    """What came back for one day. The figures of a segment begin with its rows."""

    choice: Choice
    pairs: Grid
    whole: list[float] = field(default_factory=list)
    segments: dict[tuple[str, str], list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class DetailsQuery:
    base: Query  # its one target is the hash
    choice: Choice
    rows: Mapping[date, int] | None = None  # of each day; without them, the query counts them

    @property
    def sql(self) -> str:
        parts, tables = [], [f"healthlib_sample AS ({self._sample()})"]
        if self.choice.splits:
            parts.append(self._segments())
        if self.choice.paired:
            tables.append(f"healthlib_ranks AS ({self._ranks()})")
            parts += [self._pairs(), *([self._repeats()] if self.choice.repeating else [])]
        return "WITH " + ",\n".join(tables) + "\n" + "\nUNION ALL\n".join(parts)

    def read(self, rows: Sequence[Row]) -> dict[date, Sampled]:
        choice, days = self.choice, sorted({int(row[1]) for row in rows})
        found = {day: Sampled(choice, pairs) for day, pairs in zip(days, self._read_pairs(rows, days), strict=True)}
        measured = iter(range(1, len(choice.figures) + 1))
        places = [None if each in choice.absent else next(measured) for each in choice.figures]  # in a row's list
        for part, day, count, label, listed in (row for row in rows if row[0] < _PAIRS):
            cells = [float(count), *[(listed[at] or 0.0) if at else 0.0 for at in places]]
            if part:
                found[int(day)].segments[choice.splits[part - 1].column.name, label] = cells
            else:
                found[int(day)].whole = cells
        return {EPOCH + DAY * day: sampled for day, sampled in found.items()}

    @np.errstate(all="ignore")
    def _read_pairs(self, rows: Sequence[Row], days: Sequence[int]) -> Grid:
        """(day, one of PAIR_FIGURES, column, other column)."""
        size, (first, second) = len(self.choice.paired), np.array(self._comparable, int).reshape(-1, 2).T
        figures = np.full((len(days), 2 * size + 3 * len(first)), np.nan)
        alike = np.full((len(days), size, 2 * size), np.nan)  # by the column that rows agree in
        places = {day: at for at, day in enumerate(days)}
        for part, day, _, _, listed in rows:
            if part == _PAIRS:
                figures[places[int(day)]] = listed
            elif part >= _REPEATS:
                alike[places[int(day)], self._repeating[part - _REPEATS]] = listed
        figures, alike = (np.where(each == _UNKNOWN, np.nan, each) for each in (figures, alike))
        counts, variances, of_pairs = np.split(figures, [size, 2 * size], axis=1)

        grid = np.full((len(PAIR_FIGURES), len(days), size, size), np.nan)
        are_enough = np.minimum(counts[:, first], counts[:, second]) >= FEWEST_PAIRS
        correlation, above, below = np.where(are_enough, np.split(of_pairs, 3, axis=1), np.nan)
        grid[0][:, first, second] = correlation
        # A number is neither before nor after a time. The share is stored in thousandths, to outlast rounding.
        is_time = np.array([each.column.kind in TIMES for each in self.choice.paired], bool)
        scale = np.where(is_time[first] == is_time[second], 1000, np.nan)
        grid[1][:, first, second], grid[1][:, second, first] = np.round(above * scale), np.round(below * scale)

        repeats, squares = np.split(alike, 2, axis=2)
        variances = np.where(counts >= FEWEST_PAIRS, variances, np.nan)[:, None]
        explained = np.clip(1 - squares / repeats / variances, 0, 1)
        is_known = (repeats >= FEWEST_ROWS) & (variances > 0) & ~np.eye(size, dtype=bool)
        grid[2:] = np.where(is_known, [explained, repeats], np.nan)
        return grid.swapaxes(0, 1)

    @cached_property
    def _columns(self) -> dict[Target, int]:
        choice = self.choice
        measured = (target for metric, target in choice.figures if (metric, target) not in choice.absent)
        return {each: at for at, each in enumerate(dict.fromkeys([*choice.splits, *measured, *choice.paired]))}

    @cached_property
    def _comparable(self) -> list[tuple[int, int]]:
        paired = enumerate(self.choice.paired)
        return list(combinations([at for at, each in paired if each.column.kind in NUMBERS | TIMES], 2))

    @cached_property
    def _repeating(self) -> list[int]:
        return [self.choice.paired.index(each) for each in self.choice.repeating]

    def _sample(self) -> str:
        """`place` is about where a row would stand among those of its day, were they sorted by their hash."""
        base, dialect = self.base, self.base.dialect
        day, source = f"CAST({base.day} AS {dialect.integer_type})", base.source
        hashed = dialect.bit_and.format(base.targets[0].column.sql, _HASHES - 1)
        values = ", ".join(f"{target.value} AS v{at}" for target, at in self._columns.items())
        size, sizes = (
            "day_rows",
            f" JOIN (SELECT {day} AS d, COUNT(*) AS day_rows {source} GROUP BY 1) AS sizes USING (d)",
        )
        if self.rows:
            alike: dict[int, list[str]] = {}
            for each, rows in self.rows.items():  # rounded, as every branch costs time on every row
                alike.setdefault(int(float(f"{rows:.1e}")), []).append(str((each - EPOCH).days))
            *rarer, usual = sorted(alike, key=lambda rows: len(alike[rows]))
            branches = " ".join(f"WHEN d IN ({', '.join(alike[rows])}) THEN {rows}" for rows in rarer)
            size, sizes = f"CASE {branches} ELSE {usual} END" if rarer else str(usual), ""
            if (least := min(alike)) > SEGMENT_ROWS:  # this much can be told before the rest is read
                source += f" AND {hashed} <= {_HASHES * SEGMENT_ROWS // least}"
        picked = f"(SELECT {day} AS d, {hashed} AS h, {values} {source}{dialect.fence}) AS picked{sizes}"
        placed = f"SELECT picked.*, CAST(h AS {dialect.float_type}) / {_HASHES} * {size} AS place FROM {picked}"
        return f"SELECT * FROM ({placed}) AS placed WHERE place < {SEGMENT_ROWS if self.choice.splits else PAIR_ROWS}"

    def _rows(self, most: int, used_in: Sequence[str]) -> str:
        used = set(re.findall(r"\w+", " ".join(used_in)))
        known = (self._terms(target, at) for target, at in self._columns.items())
        terms = ", ".join(f"{sql} AS {name}" for each in known for name, sql in each.items() if name in used)
        return f"(SELECT d, {terms}\nFROM healthlib_sample WHERE place < {most}{self.base.dialect.fence}) AS terms"

    def _terms(self, target: Target, at: int) -> dict[str, str]:
        """The names that the catalogue's conditions use, each with the column's number."""
        base, value, kind = self.base, f"v{at}", target.column.kind
        dialect, filled = base.dialect, target.is_filled(value)
        finite = dialect.finite.get(kind, "TRUE").format(value)
        terms = {"filled": filled}
        if kind in NUMBERS:
            terms |= {"finite": finite, "x": f"CASE WHEN {filled} AND {finite} THEN {dialect.number(kind, value)} END"}
        elif kind in TIMES:
            offset = f" + {utc_offset('d', base.days, base.zone)}" if kind is Kind.INSTANT else ""
            days = f"({dialect.epoch[kind].format(value)}{offset}) / 86400 - d"
            terms |= {"finite": finite, "x": f"CASE WHEN {filled} AND {finite} THEN {days} END"}
        if kind in (Kind.TEXT, Kind.BOOLEAN) or target in self.choice.splits:
            terms["t"] = f"CASE WHEN {filled} THEN CAST({value} AS {dialect.text_type}) END"
        return {f"{name}{at}": sql for name, sql in terms.items()}

    def _amount(self, metric: str, at: int) -> str:
        """What one row adds to a figure."""
        dialect, text = self.base.dialect, f"t{at}"
        if metric in COUNTED:
            names = {"octets": dialect.octets.format(text)}
            condition = _TERMS.sub(lambda name: names.get(name[0], f"{name[0]}{at}"), METRICS[metric].condition or "")
            return f"CASE WHEN {condition} THEN 1 ELSE 0 END"
        # A code for each value, from 0 to 100. Unlike a hash, it is the same on every engine and in every version.
        letters = (text, f"SUBSTR({text} || ' ', 2, 1)", f"RIGHT({text}, 1)")
        code = " + ".join(
            f"{k} * {dialect.code_point.format(each)}" for k, each in zip((37, 59, 17), letters, strict=True)
        )
        return {
            "magnitude": f"LN(ABS(NULLIF(x{at}, 0)))",
            "mean_length": f"LENGTH({text})",
            "mean_offset": f"x{at}",
            "value_mix": f"MOD({code} + 71 * LENGTH({text}), 101)",
        }[metric]

    def _segments(self) -> str:
        """Part 0 is the whole sample. Text leaves the engine only from a column of few values, or a named one."""
        choice, dialect = self.choice, self.base.dialect
        figures = [each for each in choice.figures if each not in choice.absent]
        picked = [f"{self._amount(metric, self._columns[each])} AS a{at}" for at, (metric, each) in enumerate(figures)]
        labels = [f"SUBSTR(t{self._columns[each]}, 1, {MAX_VALUE_LENGTH})" for each in choice.splits]
        picked += [f"{label} AS s{at}" for at, label in enumerate(labels, 1)]
        label = f"CASE c WHEN 0 THEN '' {' '.join(f'WHEN {at} THEN s{at}' for at in range(1, len(labels) + 1))} END"
        totals = [f"{'SUM' if metric in COUNTED else 'AVG'}(a{at})" for at, (metric, _) in enumerate(figures)]
        groups = (
            f"SELECT c, d, {label} AS label, COUNT(*) AS n, {self._array(['COUNT(*)', *totals], 0)} AS figures\n"
            f"FROM (SELECT d, {', '.join(picked)} FROM {self._rows(SEGMENT_ROWS, picked)}{dialect.fence}) AS picked "
            f"CROSS JOIN {dialect.series.format(len(labels))} GROUP BY 1, 2, 3"
        )
        return (
            "SELECT c, d, n, label, figures FROM (SELECT *, COUNT(*) OVER (PARTITION BY c, d) AS variety, "
            f"ROW_NUMBER() OVER (PARTITION BY c, d ORDER BY n DESC, label) AS place FROM ({groups}) AS segments "
            f"WHERE label IS NOT NULL) AS ranked WHERE n >= {FEWEST_ROWS} AND place <= {MAX_CATEGORIES}"
            + ("" if choice.named else f" AND variety <= {MAX_VALUES}")
        )

    def _ranks(self) -> str:
        """Ranks make any two columns comparable, and no outlier can sway them."""
        columns, dialect = [], self.base.dialect
        for at, target in enumerate(self.choice.paired):
            is_ordered = target.column.kind in NUMBERS | TIMES
            value = f"{'x' if is_ordered else 't'}{self._columns[target]}"
            rank = f"RANK() OVER (PARTITION BY d ORDER BY {value} NULLS LAST)"
            if not is_ordered:  # any number that stands for a text will do, and this one needs no sorting
                rank = (
                    f"CAST({dialect.bit_and.format(dialect.hash_of([value]), _HASHES - 1)} AS {dialect.integer_type})"
                )
            columns.append(f"CASE WHEN {value} IS NOT NULL THEN {rank} END AS r{at}")
            columns += [f"{value} AS y{at}"] * is_ordered
        return f"SELECT d, {', '.join(columns)} FROM {self._rows(PAIR_ROWS, columns)}"

    def _pairs(self) -> str:
        each = range(len(self.choice.paired))
        figures = [f"{function}(r{at})" for function in ("COUNT", "VAR_SAMP") for at in each]
        figures += [self.base.dialect.correlation.format(f"r{a}", f"r{b}") for a, b in self._comparable]
        whole = self.base.dialect.integer_type
        figures += [f"AVG(CAST(y{a} {sign} y{b} AS {whole}))" for sign in "><" for a, b in self._comparable]
        return (
            f"SELECT {_PAIRS} AS c, d, COUNT(*) AS n, '' AS label, {self._array(figures)} AS figures "
            "FROM healthlib_ranks GROUP BY d"
        )

    def _repeats(self) -> str:
        """Among rows that agree in one column, how far does each other one vary? Degrees of freedom, and squares."""
        each, series = range(len(self.choice.paired)), self.base.dialect.series.format(len(self._repeating) - 1)
        as_float = self.base.dialect.float_type
        shared = f"CASE c {' '.join(f'WHEN {part} THEN r{at}' for part, at in enumerate(self._repeating))} END"
        spreads = ", ".join(f"COUNT(r{at}) AS n{at}, VAR_POP(CAST(r{at} AS {as_float})) AS e{at}" for at in each)
        figures = [f"SUM(GREATEST(n{at} - 1, 0))" for at in each] + [f"SUM(n{at} * e{at})" for at in each]
        return (
            f"SELECT {_REPEATS} + c AS c, d, COUNT(*) AS n, '' AS label, {self._array(figures)} AS figures FROM (\n"
            f"SELECT c, d, {spreads} FROM (SELECT picked.*, c, {shared} AS shared FROM healthlib_ranks AS picked "
            f"CROSS JOIN {series}) AS stacked WHERE shared IS NOT NULL GROUP BY c, d, shared HAVING COUNT(*) > 1"
            ") AS alike GROUP BY 1, 2"
        )

    def _array(self, figures: Sequence[str], unknown: int = _UNKNOWN) -> str:
        dialect = self.base.dialect
        if dialect.plain_arrays:  # which takes less planning
            return f"CAST({dialect.array.format(', '.join(figures))} AS {dialect.float_type}[])"
        cells = (f"COALESCE(CAST({figure} AS {dialect.float_type}), {unknown})" for figure in figures)
        return dialect.array.format(", ".join(cells))


@dataclass(frozen=True)
class Joined:
    """The totals and the details in one statement. Only the rows of the details have figures in the last column."""

    totals: Query
    details: DetailsQuery

    @property
    def sql(self) -> str:
        blank = ", ".join(["NULL"] * (2 + len(SUMMED)))
        return (
            f"SELECT * FROM (SELECT *, NULL AS figures FROM ({self.totals.sql}) AS totals\nUNION ALL\n"
            f"SELECT c, d, n, label, {blank}, figures FROM ({self.details.sql}) AS details) AS parts"
        )

    @property
    def width(self) -> int:
        return self.totals.width + 1

    def read(self, rows: Sequence[Row]) -> tuple[Iterator[Measured], dict[date, Sampled]]:
        totals = (self.totals.read(row[:-1]) for row in rows if not row[-1])
        return totals, self.details.read([(*row[:4], row[-1]) for row in rows if row[-1]])
