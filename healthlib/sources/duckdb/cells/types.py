"""Give the text columns of a staged file their types, going by every row.

A text file declares no types, so a column's reported type is only its family: a first 1.6 among whole numbers
changes how the column is measured, but is no change of schema.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace

from healthlib import phrases
from healthlib.config import EVERY, Table, fold
from healthlib.model.profiles import Kind
from healthlib.sources.base import Column, text_of
from healthlib.sources.duckdb.cells import numbers as cell_numbers
from healthlib.sources.duckdb.cells import times as cell_times
from healthlib.sources.duckdb.cells.numbers import Census, looks_like_number
from healthlib.sources.duckdb.cells.times import AmbiguousDatesError, DayOrder, Run, Times, looks_like_time

NUMBER, TIME, BOOLEAN, TEXT, EMPTY = "number", "time", "boolean", "text", "empty"

# Ways to write "no value". They count as empty among numbers, times and booleans, and stay text among text.
NO_VALUE = {"n/a", "na", "n.a.", "null", "none", "nil", "-", "--", "\u2013", "\u2014", "?", ".", "\\n", "nat", "<na>"}
NO_VALUE |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "missing", "unknown", "(null)"}
JSON = "json"  # in place of a likely decimal mark
SAMPLE_ROWS = 1000
STRAY_KINDS = 10  # with more distinct words than this among numbers, they are codes, and the column is text
STRAY_SHARE = 0.02

_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+(\s?[$€£¥%]|\s[^\W\d]{1,4})")


def type_columns(
    run: Run, rows: str, columns: list[Column], table: Table, habit: str | None, notes: list[str]
) -> list[Column]:
    """`columns` are those of the table `rows`, with text or JSON in them. `habit` is the likely decimal mark."""
    typist = _Typist(run, rows, table, habit, notes)
    texts = [column for column in columns if column.kind is Kind.TEXT]
    clocks = cell_times.clock_names(table, columns)
    samples = typist.samples(texts)
    families = {c: TIME if c.name in clocks else typist.family(samples[c]) for c in texts}
    typed = typist.numbers([column for column in texts if families[column] == NUMBER])
    typed |= typist.times([column for column in texts if families[column] == TIME], clocks)
    typed |= {column: typist.booleans(column) for column in texts if families[column] == BOOLEAN}
    for column in texts:
        if column not in typed:
            typed[column] = _as_text(column, families[column])
            if sum(bool(_WITH_UNIT.fullmatch(value)) for value in samples[column]) * 2 > len(samples[column]):
                notes.append(f"{column.name} is measured as text, as its numbers carry a unit or a sign.")
    return [typed.get(column, column) for column in columns]


def _as_text(column: Column, family: str) -> Column:
    return replace(column, type=family, sql=f"nfc_normalize({column.sql})")


@dataclass
class _Typist:
    run: Run
    rows: str
    table: Table
    habit: str | None
    notes: list[str]

    def samples(self, columns: list[Column]) -> dict[Column, list[str]]:
        """Values from all over the file. They choose which reading to try; all rows then decide."""
        if not columns:
            return {}
        [(count,)] = self.run(f"SELECT count(*) FROM {self.rows}")
        step = count // SAMPLE_ROWS | 1
        found = self.run(f"SELECT {', '.join(c.sql for c in columns)} FROM {self.rows} WHERE rowid % {step} = 0")
        samples = {}
        for position, column in enumerate(columns):
            blank = self._no_value(column) | {""}
            values = [row[position].strip() for row in found if fold(row[position] or "") not in blank]
            if len(values) < 20 and step > 1:
                sparse = f"SELECT {self._value(column)} AS v FROM {self.rows} WHERE v IS NOT NULL LIMIT {SAMPLE_ROWS}"
                values = [value for (value,) in self.run(sparse)]
            samples[column] = values
        return samples

    def family(self, values: list[str]) -> str:
        counts: Counter[str] = Counter()
        for value, count in Counter(values).items():
            counts[_family_of(value)] += count
        return next((family for family, count in counts.items() if count * 2 > len(values)), TEXT if values else EMPTY)

    def numbers(self, columns: list[Column]) -> dict[Column, Column]:
        values, found = {}, {}
        for column in columns:
            # Most columns hold numbers alone, and are spared the search for words that mean no value.
            values[column], found[column] = column.sql, cell_numbers.census(self.run, self.rows, column.sql)
            if found[column]["other"] or self._placeholders(column):
                values[column] = self._value(column)
                found[column] = cell_numbers.census(self.run, self.rows, values[column])
        marks = {each.mark for each in found.values() if each.mark and not each["other"]}
        return {column: self._number(column, values[column], found[column], marks) for column in columns}

    def times(self, columns: list[Column], clocks: set[str | None]) -> dict[Column, Column]:
        """A column that does not show whether the day or the month comes first follows one that does."""
        typed: dict[Column, Column] = {}
        orders: set[DayOrder] = set()
        for last_try in (False, True):
            order = next(iter(orders)) if len(orders) == 1 and last_try else None
            for column in (each for each in columns if each not in typed):
                value, decisive = self._value(column), column.name in clocks
                read = cell_times.time_column if decisive else cell_times.written_times
                try:
                    times = read(self.run, self.rows, value, column.name, self.table, order)
                except AmbiguousDatesError as error:
                    if last_try and decisive:
                        raise
                    if last_try:
                        self.notes.append(f"{column.name} is measured as text. {error}")
                        typed[column] = _as_text(column, TIME)
                    continue
                orders |= {times.order} if times and times.order else set()
                typed[column] = self._time(column, value, times, decisive)
        return typed

    def booleans(self, column: Column) -> Column:
        value = self._value(column)
        sql = f"CASE lower({value}) WHEN 'true' THEN true WHEN 'false' THEN false END"
        if not self._few_strays(column, value, f"{sql} IS NOT NULL", "true or false"):
            return _as_text(column, TEXT)
        return replace(column, type=BOOLEAN, kind=Kind.BOOLEAN, sql=sql)

    def _number(self, column: Column, value: str, found: Census, marks: set[str]) -> Column:
        if found["padded"]:
            self.notes.append(f"{column.name} is measured as text, to keep the 0 or + that some values begin with.")
            return _as_text(column, TEXT if found["other"] > STRAY_KINDS else NUMBER)
        if self.habit == JSON and not found["either ,"]:  # its own numbers have a point, whatever the setting
            mark = found.mark or "."
        else:
            mark = self.table.decimal or cell_numbers.decimal_mark(found, column.name, marks, self.habit)
        if found.strays(mark):
            if fold(column.name) in map(fold, self.table.key):  # an odd key is still a key, not an empty one
                return _as_text(column, NUMBER)
            if not self._few_strays(column, value, cell_numbers.is_number(value, mark), "a number"):
                return _as_text(column, TEXT)
        if not (read := cell_numbers.read_numbers(self.run, self.rows, value, found, mark)):
            self.notes.append(f"{column.name} is measured as text: it has over {cell_numbers.MAX_DIGITS} digits.")
            return _as_text(column, NUMBER)
        return replace(column, type=NUMBER, kind=read[1], sql=read[0])

    def _time(self, column: Column, value: str, times: Times | None, decisive: bool) -> Column:
        # Rows whose own time cannot be read are reported as having no day.
        if not times or not (decisive or self._few_strays(column, value, f"{times.sql} IS NOT NULL", "a date")):
            return _as_text(column, TEXT)
        self.notes += [times.note] if times.note else []
        return replace(column, type=TIME, kind=times.kind, sql=times.sql)

    def _few_strays(self, column: Column, value: str, fits: str, noun: str) -> bool:
        """Whether the values that do not fit are few enough to count as empty. Either way, a note tells of them."""
        [(filled, strays, kinds)] = self.run(
            f"SELECT count(v), count(v) FILTER (NOT fits), count(DISTINCT CASE WHEN NOT fits THEN v END) "
            f"FROM (SELECT {value} AS v, {fits} AS fits FROM {self.rows})"
        )
        few = kinds <= STRAY_KINDS and strays <= max(3, STRAY_SHARE * filled) and strays * 4 <= filled
        if strays:
            outcome = "counted as empty" if few else "so it is measured as text"
            count = phrases.plural(strays, "value is", "values are")
            self.notes.append(f"In {column.name}, {count} not {noun}, {'and ' * few}{outcome}.")
        return bool(few)

    def _placeholders(self, column: Column) -> set[str]:
        listed = (found for name, found in self.table.placeholders.items() if fold(name) in (fold(column.name), EVERY))
        return {fold(each) for found in listed for each in found if isinstance(each, str)}

    def _no_value(self, column: Column) -> set[str]:
        return NO_VALUE | self._placeholders(column)

    def _value(self, column: Column) -> str:
        """The column, with NULL for a word that means no value."""
        words = sorted({"", *self._no_value(column)})
        short = f"strlen({column.sql}) <= {max(len(word.encode()) for word in words)}"
        listed = f"lower({column.sql}) IN ({', '.join(map(text_of, words))})"
        return f"CASE WHEN {short} AND {listed} THEN NULL ELSE {column.sql} END"


def _family_of(value: str) -> str:
    if looks_like_number(value):
        return NUMBER
    if value.lower() in ("true", "false"):
        return BOOLEAN
    return TIME if looks_like_time(value) else TEXT
