"""Give the text columns of a staged file their types, going by every row.

A text file declares no types, so a column's reported type is only its family: a first 1.6 among whole numbers
changes how the column is measured, but is no change of schema.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from healthlib import phrases
from healthlib.config import EVERY, Table, fold
from healthlib.model.profiles import Kind
from healthlib.sources.base import Column, Row, clock_names
from healthlib.sources.dialect import text_of
from healthlib.sources.duckdb.cells import numbers as cell_numbers
from healthlib.sources.duckdb.cells import times as cell_times
from healthlib.sources.duckdb.cells.numbers import Census, looks_like_number
from healthlib.sources.duckdb.cells.survey import Survey
from healthlib.sources.duckdb.cells.times import AmbiguousDatesError, Run, Times, looks_like_time

NUMBER, TIME, BOOLEAN, TEXT, EMPTY = "number", "time", "boolean", "text", "empty"

# Ways to write "no value". They count as empty among numbers, times and booleans, and stay text among text.
NO_VALUE = {"n/a", "na", "n.a.", "null", "none", "nil", "-", "--", "\u2013", "\u2014", "?", ".", "\\n", "nat", "<na>"}
NO_VALUE |= {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "missing", "unknown", "(null)"}
JSON = "json"  # in place of a separator
SAMPLE_ROWS = 1000
STRAY_KINDS = 10  # with more distinct words than this among numbers, they are codes, and the column is text
STRAY_SHARE = 0.02

_WIDE = "".join(chr(ord(each) + 0xFEE0) for each in "0123456789.,-")  # as East Asian keyboards type them
_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+(\s?[$€£¥%]|\s[^\W\d]{1,4})")


@dataclass(frozen=True)
class Field:
    """A column of a file."""

    name: str
    type: str  # as shown to users
    storage: str  # DuckDB's type
    nested: bool = False
    form: str = ""  # the decimal mark or the date format that its values showed


@dataclass
class Typing:
    """Each by the column's folded name."""

    fields: dict[str, Field] = field(default_factory=dict)
    sql: dict[str, str] = field(default_factory=dict)
    odd: dict[str, set[int]] = field(default_factory=dict)  # the files in which it is text, unlike in the others
    doubts: dict[int, str] = field(default_factory=dict)  # by file: why its numbers could be read in two ways
    strays: dict[str, str] = field(default_factory=dict)  # the notes on values that count as empty, with their column
    units: dict[str, str] = field(default_factory=dict)
    clear: dict[str, str] = field(default_factory=dict)  # by name as written: the types that leave no doubt

    def settings(self, table: Table) -> dict[str, object]:
        marks = {each.form for each in self.fields.values() if each.type == NUMBER and each.form}
        clock = self.fields.get(fold(table.time_column or ""))
        found = {
            "decimal": marks.pop() if len(marks) == 1 else "",
            "date_format": clock.form if clock else "",
            "types": {name: type_ for name, type_ in self.clear.items() if not clock or name != clock.name},
        }
        return {name: value for name, value in found.items() if value}


def type_columns(
    run: Run,
    rows: str,
    columns: list[Column],
    surveys: Mapping[str, Survey],
    table: Table,
    habits: set[str | None],
    usual: Sequence[Field],
    notes: list[str],
) -> Typing:
    """`columns` are those of the table `rows`, with text or JSON in them. `usual` is what other files have shown."""
    known, pinned = {fold(each.name): each for each in usual if each.type != EMPTY}, table.pinned_types
    typist = _Typist(run, rows, surveys, table, habits, notes, known, pinned)
    texts = [column for column in columns if column.kind is Kind.TEXT]
    clocks = clock_names(table, columns)
    samples = typist.samples(texts)
    families = {c: TIME if c.name in clocks else typist.family(c, samples[c]) for c in texts}
    typed = typist.numbers([column for column in texts if families[column] == NUMBER])
    typed |= typist.times([column for column in texts if families[column] == TIME], clocks)
    typed |= {column: typist.booleans(column) for column in texts if families[column] == BOOLEAN}
    for column in texts:
        if column not in typed:
            was = known.get(fold(column.name))
            typed[column] = _as_text(column, was.type if was and was.storage == "VARCHAR" else families[column])
            if sum(bool(_WITH_UNIT.fullmatch(value)) for value in samples[column]) * 2 > len(samples[column]):
                notes.append(f"{column.name} is measured as text, as its numbers carry a unit, or several currencies.")
    # Objects are cast back to JSON, so that a filter or a user's query can look into them.
    found = [typed.get(column) or replace(column, sql=f"TRY_CAST({column.sql} AS JSON)") for column in columns]
    described = run(f"DESCRIBE SELECT {', '.join(each.sql for each in found)} FROM {rows}") if found else []
    fields = (
        Field(x.name, x.type, row[1], x.nested, typist.forms.get(x.name, ""))
        for x, row in zip(found, described, strict=True)
    )
    sql, units = {fold(x.name): x.sql for x in found}, {x.name: unit for x, (unit, _) in typist.units.items()}
    # Numbers or times that had to be measured as text may be spoilt, and will be repaired.
    clear = {x.name: families[x] for x in texts if families[x] == TEXT or typed[x].kind is not Kind.TEXT}
    return Typing({fold(x.name): x for x in fields}, sql, typist.odd, typist.doubts, typist.strays, units, clear)


def as_text(sql: str) -> str:
    return f"nfc_normalize({sql})"


def _as_text(column: Column, family: str) -> Column:
    return replace(column, type=family, sql=as_text(column.sql))


@dataclass
class _Typist:
    run: Run
    rows: str
    surveys: Mapping[str, Survey]  # by SQL, so of the columns that needed no cleaning
    table: Table
    habits: set[str | None]  # the files' separators, or None for one that suggests no decimal point
    notes: list[str]
    known: dict[str, Field]
    pinned: dict[str, str]
    forms: dict[str, str] = field(default_factory=dict)
    strays: dict[str, str] = field(default_factory=dict)
    odd: dict[str, set[int]] = field(default_factory=dict)
    doubts: dict[int, str] = field(default_factory=dict)
    shown: dict[int, set[str]] = field(default_factory=dict)  # the decimal marks of each file's columns
    units: dict[Column, tuple[str, str]] = field(default_factory=dict)  # with SQL for the values without it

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

    def family(self, column: Column, values: list[str]) -> str:
        bare = cell_numbers.without_unit(column.sql, values)
        if bare and 2 * sum(map(looks_like_number, bare[2])) > len(values):
            self.units[column], values = bare[:2], bare[2]
        if pinned := self.pinned.get(fold(column.name)):
            return pinned
        if was := self.known.get(fold(column.name)):
            if was.storage != "VARCHAR" and was.type in (NUMBER, TIME, BOOLEAN):
                return was.type
            return TEXT if values else EMPTY
        counts: Counter[str] = Counter()
        for value, count in Counter(values).items():
            counts[_family_of(value)] += count
        return next((family for family, count in counts.items() if count * 2 > len(values)), TEXT if values else EMPTY)

    def numbers(self, columns: list[Column]) -> dict[Column, Column]:
        values, found = {}, {}
        for column in columns:
            # Most columns hold numbers alone, and are spared the search for words that mean no value.
            values[column] = self.units[column][1] if column in self.units else column.sql
            if self._exact(column) == "BIGINT":
                found[column] = Census({"whole": self.surveys[column.sql].filled}, 0)
                continue
            repeats = column.sql in self.surveys and self.surveys[column.sql].repeats
            found[column] = cell_numbers.census(self.run, self.rows, values[column], repeats)
            if found[column]["other"] or self._placeholders(column):
                plain = f"translate({values[column]}, '{_WIDE}', '0123456789.,-')"
                is_wide = self.run(f"SELECT 1 FROM {self.rows} WHERE regexp_matches({column.sql}, '[{_WIDE}]') LIMIT 1")
                values[column] = self._value(replace(column, sql=plain if is_wide else values[column]))
                found[column] = cell_numbers.census(self.run, self.rows, values[column])
        marks = {each.mark for each in found.values() if each.mark and not each["other"]}
        marks = marks or {each.form for each in self.known.values() if each.type == NUMBER and each.form}
        for file, own in (pair for each in found.values() for pair in each.files.items()):
            self.shown.setdefault(file, set()).update([own.mark] if own.mark and not own["other"] else [])
        return {column: self._number(column, values[column], found[column], marks) for column in columns}

    def times(self, columns: list[Column], clocks: set[str | None]) -> dict[Column, Column]:
        """A column that does not show whether the day or the month comes first follows one that does."""
        kinds = {"DATE": Kind.DATE, "TIMESTAMP": Kind.DATETIME}
        typed = {
            column: replace(column, type=TIME, kind=kinds[exact], sql=f"TRY_CAST({column.sql} AS {exact})")
            for column in columns
            if (exact := self._exact(column)) in kinds and not self.table.date_format
        }
        orders = {x for each in self.known.values() if each.type == TIME and (x := cell_times.stated_order(each.form))}
        for last_try in (False, True):
            order = next(iter(orders)) if len(orders) == 1 and last_try else None
            for column in (each for each in columns if each not in typed):
                value, decisive = self._value(column), column.name in clocks
                was = self.known.get(fold(column.name))
                read = partial(cell_times.time_column, is_known=bool(was)) if decisive else cell_times.written_times
                try:
                    own = was and cell_times.stated_order(was.form)
                    times = read(self.run, self.rows, value, column.name, self.table, own or order)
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
        if self._exact(column) == "BOOLEAN":
            return replace(column, type=BOOLEAN, kind=Kind.BOOLEAN, sql=f"TRY_CAST({column.sql} AS BOOLEAN)")
        value = self._value(column)
        sql = f"CASE lower({value}) WHEN 'true' THEN true WHEN 'false' THEN false END"
        if not self._few_strays(column, value, sql, "true or false"):
            return _as_text(column, TEXT)
        return replace(column, type=BOOLEAN, kind=Kind.BOOLEAN, sql=sql)

    def _number(self, column: Column, value: str, found: Census, marks: set[str]) -> Column:
        if found["padded"]:
            self.notes.append(f"{column.name} is measured as text, to keep the 0 or + that some values begin with.")
            return _as_text(column, TEXT if found["other"] > STRAY_KINDS else NUMBER)
        habit = next(iter(self.habits)) if len(self.habits) == 1 else None
        if habit == JSON and not found["either ,"]:  # its own numbers have a point, whatever the setting
            mark = found.mark or "."
        else:
            mark = self.table.decimal or (was.form if (was := self.known.get(fold(column.name))) else "")
            is_euro = self.units.get(column, "-")[0] in ("€", "EUR")  # 1.200 € is a thousand, whatever the separator
            mark = mark or cell_numbers.decimal_mark(found, column.name, marks, None if is_euro else habit)
            self.forms[column.name] = mark if found.mark == mark else ""
        other = "," if mark == "." else "."
        if not self.table.decimal:
            self._doubt_borrowed_mark(column, found, mark)
        # Beside 3,5 it cannot be trusted that 1,125 is a thousand.
        if contrary := [file for file, own in found.files.items() if own.mark == other and own[f"either {other}"]]:
            self.notes.append(f'Some numbers in {column.name} have the decimal mark "{other}" in place of "{mark}".')
            doubted = f"file IN ({', '.join(map(str, contrary))}) AND {cell_numbers.is_either(value, other)}"
            value = f"CASE WHEN {doubted} THEN {value} || '?' ELSE {value} END"
            found = cell_numbers.census(self.run, self.rows, value)
        if found.strays(mark):
            if fold(column.name) in map(fold, self.table.key):  # an odd key is still a key, not an empty one
                return _as_text(column, NUMBER)
            has_others = column in self.units and self._has_other_units(value)
            fits = cell_numbers.is_number(value, mark)
            if has_others or not self._few_strays(column, value, f"nullif({fits}, false)", "a number"):
                return _as_text(column, TEXT)
        if not (read := cell_numbers.read_numbers(self.run, self.rows, value, found, mark)):
            self.notes.append(f"{column.name} is measured as text: it has over {cell_numbers.MAX_DIGITS} digits.")
            return _as_text(column, NUMBER)
        if column in self.units:
            self.notes.append(f"{column.name} is measured without its {self.units[column][0]}.")
        return replace(column, type=NUMBER, kind=read[1], sql=read[0])

    def _doubt_borrowed_mark(self, column: Column, found: Census, mark: str) -> None:
        """Another file's mark makes a thousand only if the separator agrees, and a fraction only of 3.450."""
        other = "," if mark == "." else "."
        is_usual = self.habits == {"," if mark == "." else None}
        is_grouping = is_usual and not any(other in marks for marks in self.shown.values())
        is_fraction = mark == "." and None not in self.habits  # as programs write it
        doubtful = [sign for sign, is_settled in ((other, is_grouping), (mark, is_fraction)) if not is_settled]
        for file, own in found.files.items():
            if own.mark or self.shown[file] == {mark}:
                continue
            if sign := next((sign for sign in doubtful if own[f"either {sign}"]), None):
                self.doubts[file] = (
                    f"'{column.name}' has numbers written like 1{sign}234, which could be a thousand or a fraction. "
                    f'Other files have the decimal mark "{mark}". If all do, set decimal (--decimal for add) to it. '
                    "If not, export them with one mark."
                )

    def _has_other_units(self, value: str) -> bool:
        """Amounts in another currency are not empty, and cannot be added to the rest."""
        signs = "[$€£¥₹₩₽₺₪]|[A-Z]{3} [0-9]|[0-9] [A-Z]{3}"
        return bool(self.run(f"SELECT 1 FROM {self.rows} WHERE regexp_matches({value}, '{signs}') LIMIT 1"))

    def _time(self, column: Column, value: str, times: Times | None, decisive: bool) -> Column:
        # Rows whose own time cannot be read are reported as having no day.
        if not times and self._is_settled(column):  # it should have dates, so these files are odd
            times = Times("CAST(NULL AS DATE)", Kind.DATE)
        if not times or not (decisive or self._few_strays(column, value, times.sql, "a date")):
            return _as_text(column, TEXT)
        self.notes += [times.note] if times.note else []
        self.forms[column.name] = times.format
        return replace(column, type=TIME, kind=times.kind, sql=times.sql)

    def _few_strays(self, column: Column, value: str, read: str, noun: str) -> bool:
        """Whether the values that do not fit are few enough to count as empty, or lie in a few odd files.

        Either way, a note tells of them.
        """
        # Most columns have none, which counting shows.
        if self.run(f"SELECT count({column.sql}) = count({read}) FROM {self.rows}")[0][0]:
            return True
        files = self.run(
            f"SELECT file, count(v), count(v) FILTER (NOT fits), "
            f"list(DISTINCT hash(v)) FILTER (NOT fits)[:{STRAY_KINDS + 1}] "
            f"FROM (SELECT file, {value} AS v, {read} IS NOT NULL AS fits FROM {self.rows}) "
            "WHERE v IS NOT NULL GROUP BY 1"
        )

        def are_few(some: list[Row]) -> bool:
            filled, strays = (sum(each[position] for each in some) for position in (1, 2))
            kinds = {kind for each in some for kind in each[3] or ()}
            return len(kinds) <= STRAY_KINDS and strays <= max(3, STRAY_SHARE * filled) and strays * 4 <= filled

        odd = {each[0] for each in files if not are_few([each])}
        rest = [each for each in files if each[0] not in odd]
        is_kept = self._is_settled(column) or (are_few(rest) and 2 * len(odd) <= len(files) and bool(rest or not odd))
        if is_kept and odd:
            self.odd[fold(column.name)] = odd
            self.notes.append(
                f"{column.name} is measured as text in {phrases.plural(len(odd), 'file')}, where it is not {noun}."
                + (" If that is intended, change it in types." if fold(column.name) in self.pinned else "")
            )
        if strays := sum(each[2] for each in (rest if is_kept else files)):
            outcome = "and counted as empty" if is_kept else "so it is measured as text"
            self.notes.append(
                f"In {column.name}, {phrases.plural(strays, 'value is', 'values are')} not {noun}, {outcome}."
            )
            if is_kept:
                self.strays[self.notes[-1]] = column.name
        return is_kept

    def _is_settled(self, column: Column) -> bool:
        """Whether the config or earlier files have said what its type is."""
        return fold(column.name) in self.pinned or fold(column.name) in self.known

    def _exact(self, column: Column) -> str:
        """The type that a plain cast gives, where there is nothing else to look for."""
        found = self.surveys.get(column.sql)
        return found.exact if found and found.exact and not self._placeholders(column) else ""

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
