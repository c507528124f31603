"""The table of text that CSV, JSON and spreadsheet files are read into, once, and joined by column name."""

import csv
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cache
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import IO

from healthlib import phrases
from healthlib.config import Table, fold
from healthlib.errors import LimitError, SourceError
from healthlib.halving import failing_parts, halves
from healthlib.model.profiles import Kind
from healthlib.sources.base import MAX_COLUMNS, Column
from healthlib.sources.dialect import name_of, text_of
from healthlib.sources.duckdb.cells.survey import Survey, survey
from healthlib.sources.duckdb.cells.times import Run, looks_like_period
from healthlib.sources.duckdb.cells.types import TEXT, Field, Typing, as_text, type_columns
from healthlib.sources.files.reader import Reader, paths_sql
from healthlib.sources.files.schemas import FILE, ROW, Schema, cast
from healthlib.sources.files.text.bytes import MAX_LINE_BYTES, WORKBOOKS, compression, is_packed, read_bytes, whole_text
from healthlib.sources.files.text.csv import NULL, Dialect
from healthlib.sources.files.text.footer import footer_length
from healthlib.sources.files.text.grid import EDGE_ROWS, Cells
from healthlib.sources.files.text.header import column_names, find_header, is_units_row, unnamed
from healthlib.sources.files.text.second_table import require_no_table_above
from healthlib.text import WESTERN

ROWS = "memory.main.cells"
# DuckDB copies rows twice if a thread's share of its buffer fills no row group. Two such buffers fit in memory.
BUFFER_BYTES = 128_000_000

_REPEATED = ("{}", " {}", "\ufeff{}", '\ufeff"{}"')


class NotCleanError(SourceError):
    """DuckDB cannot read a file as it is."""


class Stage(Reader):
    def __init__(self, run: Run, table: Table, scratch: Path) -> None:
        super().__init__()
        self.run, self.table, self.scratch = run, table, scratch
        self.columns: dict[str, Column] = {}  # by folded name
        self.remarks: list[str] = []  # on the rows; those on the values join them in `notes`
        self.other_sheets: list[str] = []  # those of the remarks that tell of them
        self.habits: set[str | None] = set()  # the decimal marks that the kinds of file suggest
        self.has_null_marker = False
        self.formats: set[str] = set()
        self.files: list[Path] = []  # by number
        self._numbers: dict[Path, int] = {}
        self._slots: dict[Path, set[str]] = {}  # that each file has filled
        self._faults: dict[Path, SourceError] = {}
        self._found: dict[str, set[object]] = {}  # the values that the files gave each setting
        self._typed_in: set[str] = set()  # the slots that CSV files or sheets have filled
        self._ask = cache(run)  # of the rows that are there now
        self._typing = Typing()
        run(f"CREATE OR REPLACE TABLE {ROWS} (file INTEGER)")

    def read(self, files: Mapping[Path, str]) -> dict[Path, SourceError]:
        by_format: dict[str, list[Path]] = {}
        for file, format_ in files.items():
            self._numbers[file], self._slots[file] = len(self.files), set()
            self.files.append(file)
            with self.blaming(file):
                if format_ != "json" and not is_packed(file):  # many programs call their CSV files .xls
                    format_ = "sheets" if read_bytes(file, 4) in WORKBOOKS else "csv"
                by_format.setdefault(format_, []).append(file)
        for format_, group in by_format.items():
            import_module(f"{__package__}.{format_}").load(self, group)
        self.formats.update(by_format)
        self._ask = cache(self.run)
        return {file: fault for file, fault in self._faults.items() if file in files}

    def drop_ambiguous(self, table: Table, usual: Schema) -> dict[Path, SourceError]:
        doubts = {self.files[number]: doubt for number, doubt in self._typed(table, usual, []).doubts.items()}
        for file, doubt in doubts.items():
            self._drop(file, SourceError(f"In {file.name}, {doubt}"))
            self._ask = cache(self.run)
        return {file: self._faults[file] for file in doubts}

    def schemas(self, table: Table, usual: Schema) -> dict[Path, Schema]:
        notes: list[str] = []
        typing = self._typing = self._typed(table, usual, notes)
        self.notes, self.unread, self.units = (
            [*self.remarks, *notes],
            dict.fromkeys(self.other_sheets, "") | typing.strays,
            typing.units,
        )
        return {
            file: tuple(
                Field(each.name, TEXT, "VARCHAR", each.nested)
                if self._numbers[file] in typing.odd.get(key, ())
                else each
                for key, each in typing.fields.items()
                if self.columns[key].sql in slots
            )
            for file, slots in self._slots.items()
            if file not in self._faults
        }

    def has(self, file: Path, column: str) -> bool:
        return fold(column) in self.columns and self.columns[fold(column)].sql in self._slots[file]

    def select(self, files: Sequence[Path], schema: Schema, table: Table) -> tuple[str, dict[Path, int]]:
        typing, raw, cells = self._typed(table, schema, []), self._cleaned([]), []
        in_ascii = {slot for slot, found in self._surveys().items() if found.is_ascii}
        for field in schema:
            if not (typed := typing.fields.get(key := fold(field.name))):
                cell = f"CAST(NULL AS {field.storage})"
            elif field.storage == "VARCHAR":
                cell = raw[key].sql if raw[key].sql in in_ascii else as_text(raw[key].sql)
            else:
                cell = cast(typing.sql[key], typed.storage, field.storage, table.zone.key)
            cells.append(f"{cell} AS {name_of(field.name)}")
        numbers = {file: self._numbers[file] for file in files}
        some = f" WHERE file IN ({', '.join(map(str, numbers.values()))})" * (len(numbers) < len(self._numbers))
        slots = f"(SELECT file AS {FILE}, * FROM {ROWS}{some}) AS cells"
        return f"SELECT {', '.join(cells)}, {FILE}, 0 AS {ROW} FROM {slots}", numbers

    def settings(self, table: Table) -> dict[str, object]:
        found = {name: next(iter(values)) for name, values in self._found.items() if len(values) == 1}
        # What is standard goes without saying.
        standard = {"quote": '"', "escape": found.get("quote"), "header_row": 1, "encoding": WESTERN}
        found = {name: "tab" if x == "\t" else x for name, x in found.items() if x != standard.get(name)}
        nulls = {"null_values": [NULL]} if self.has_null_marker else {}
        return found | nulls | self._typing.settings(table)

    @contextmanager
    def blaming(self, file: Path) -> Iterator[None]:
        """A file that cannot be read is left out whole, and stops no other."""
        try:
            yield
        except SourceError as error:
            self._drop(file, error)

    def load_or_mend(
        self, files: Sequence[Path], load: Callable[[Sequence[Path]], None], mend: Callable[[Path, str], None]
    ) -> None:
        """Load files together, halving a group that DuckDB refuses until the files at fault stand alone."""
        for [file], error in failing_parts(files, load, NotCleanError, lambda group, _: halves(group)):
            with self.blaming(file):
                mend(file, str(error))

    def text_of(self, file: Path, fault: str) -> str:
        """For a file that has to pass through memory. The first guess of an encoding holds for the others."""
        given = self.table.encoding
        text, encoding = whole_text(file, fault, next(iter(map(str, self._found.get("encoding", ()))), given))
        if encoding:
            self._found["encoding"] = {encoding}
        if encoding and not given:
            name = "Windows-1252" if encoding == WESTERN else encoding
            self.remarks.append(f"{file.name} is not UTF-8, and is read as {name}. If it is not that, set encoding.")
        return text

    def found(self, dialect: Dialect | None, header_row: int) -> None:
        """Take note of how a CSV file or a sheet is written."""
        for name, value in {**(asdict(dialect) if dialect else {}), "header_row": header_row}.items():
            self._found.setdefault(name, set()).add(value)
        # Semicolons are used where the comma marks decimals, but not only there.
        self.habits.add(None if not dialect or dialect.delimiter == ";" else dialect.delimiter)

    def slots(self, columns: Sequence[Column], files: Iterable[Path]) -> list[str]:
        """Where each column is kept. A name that an earlier file had, in any letter case, is the same column."""
        new = [column for column in columns if fold(column.name) not in self.columns]
        if len(self.columns) + len(new) > MAX_COLUMNS:
            raise LimitError(f"It has over {MAX_COLUMNS:,} columns, which is the limit. Export fewer.")
        first = not self.columns
        added = [replace(column, sql=f"c{number}") for number, column in enumerate(new, len(self.columns))]
        self.columns |= {fold(column.name): column for column in added}
        if added and first:
            self.run(f"CREATE OR REPLACE TABLE {ROWS} (file INTEGER, {', '.join(f'{c.sql} VARCHAR' for c in added)})")
        elif added:
            self.run(";".join(f"ALTER TABLE {ROWS} ADD COLUMN {column.sql} VARCHAR" for column in added))
        slots = [self.columns[fold(column.name)].sql for column in columns]
        for file in files:
            self._slots[file].update(slots)
        return slots

    def number_sql(self, files: Sequence[Path]) -> str:
        """Each row's file, in a statement that reads these or their stand-ins."""
        return f"{[self._numbers[file] for file in files]}[CAST(file_index AS BIGINT) + 1]"

    def insert(self, rest: str) -> None:
        """Run an INSERT that reads files. It loads all of their rows or none."""
        try:
            self.run(f"INSERT INTO {rest}")
        except SourceError as error:
            if re.search("(?i)Out of Memory|No space left", str(error)):
                remedy = f"Free some space in {self.scratch.parent}, or export fewer columns."
                raise LimitError(f"There is no room to read it. {remedy}") from None
            raise NotCleanError(str(error)) from None

    def header_of(self, file: Path, head: Sequence[Cells]) -> tuple[int, Cells] | None:
        """The number of its row, or 0 if it has none, and the names. None for an empty file."""
        if (row := find_header(head, self.table, file.name)) is None:
            self.remarks.append(f"{file.name} is empty.")
            return None
        if not row:
            self.remarks += [f"{file.name} has no row of names."] * (self.table.header_row is None)
            return 0, [f"column{number + 1}" for number in range(max(map(len, head)))]
        if self.table.header_row is None:
            require_no_table_above(head[: row - 1], self.table.time_column, file.name)
        if above := sum(bool("".join(cells).strip()) for cells in head[: row - 1]):
            left_out = phrases.plural(above, "row above it is", "rows above it are")
            self.remarks.append(f"The column names of {file.name} are taken from row {row}, and {left_out} left out.")
        return row, head[row - 1]

    def load_csv(self, files: Sequence[Path], paths: Sequence[Path], header: Cells, dialect: Dialect) -> None:
        """The `paths` of files begin with `header`. DuckDB refuses any that is ragged or not UTF-8."""
        slots = self.slots([Column(name, "", Kind.TEXT, "") for name in column_names(header)], files)
        nulls = ["", *((NULL,) if self.table.null_values is None else self.table.null_values)]
        options = (
            f"""columns = {{{", ".join(f"{slot}: 'VARCHAR'" for slot in slots)}}}, header = true, """
            f"delim = {text_of(dialect.delimiter)}, quote = {text_of(dialect.quote)}, "
            f"escape = {text_of(dialect.escape)}, nullstr = [{', '.join(map(text_of, nulls))}], "
            f"{compression(paths[0])}, max_line_size = {MAX_LINE_BYTES}, "
            "auto_detect = false, strict_mode = true, hive_partitioning = false"
        )
        if len(paths) == 1 and not is_packed(paths[0]) and BUFFER_BYTES / 4 < _size(paths[0]) <= 2 * BUFFER_BYTES:
            options += f", buffer_size = {BUFFER_BYTES}"
        [(start,)] = self.run(f"SELECT coalesce(max(rowid) + 1, 0) FROM {ROWS}")
        # In one scan of several files, DuckDB 2.0 drops what follows a quote that is never closed, with no error.
        scans = " UNION ALL ".join(
            f"SELECT {self._numbers[file]}, * FROM read_csv({paths_sql([path])}, {options})"
            for file, path in zip(files, paths, strict=True)
        )
        self.insert(f"{ROWS} (file, {', '.join(slots)}) FROM ({scans}) WHERE {_has_text(slots)}")
        self._typed_in.update(slots)
        name = files[0].name if len(files) == 1 else "its files"
        if sum(looks_like_period(cell.strip()) for cell in header) > 2:
            self.remarks.append(f"In {name}, periods are columns. To have each judged, unpivot them to rows.")
        # Files that were joined end to end repeat their header, with its byte-order mark and its spaces.
        named = [
            f"{slot} IN ({', '.join(text_of(each.format(cell)) for each in _REPEATED)})"
            for slot, cell in zip(slots, header, strict=True)
            if cell
        ]
        if len(named) > 1:
            [(repeats,)] = self.run(f"DELETE FROM {ROWS} WHERE rowid >= {start} AND {' AND '.join(named)}")
            count = phrases.plural(repeats, "repeat of the header is", "repeats of the header are")
            self.remarks += [f"In {name}, {count} left out."] * bool(repeats)
        self._trim_edges(slots, f"FROM {ROWS} WHERE rowid >= {start}", name)

    def load_rows(self, file: Path, header: Cells, rows: Iterable[Cells]) -> None:
        """Rows as wide as the header, which pass through a tidy CSV file."""
        with self.draft(file) as (path, stream):
            writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writerow(column_names(header))
            writer.writerows(rows)
        self.load_csv([file], [path], header, Dialect())
        path.unlink()

    @contextmanager
    def draft(self, file: Path) -> Iterator[tuple[Path, IO[str]]]:
        """A scratch file that stands in for `file`."""
        try:
            path = Path(tempfile.mkdtemp(dir=self.scratch)) / "draft"
            with path.open("w", encoding="utf-8", newline="") as stream:
                yield path, stream
        except OSError as error:
            raise LimitError(
                f"Cannot write a scratch copy of {file.name}: {error.strerror}. Free some space."
            ) from None

    def _drop(self, file: Path, fault: SourceError) -> None:
        self._faults[file] = fault
        self.run(f"DELETE FROM {ROWS} WHERE file = {self._numbers[file]}")

    def _typed(self, table: Table, usual: Schema, notes: list[str]) -> Typing:
        columns = list(self._cleaned(notes).values())
        return type_columns(self._ask, ROWS, columns, self._surveys(), table, self.habits, usual, notes)

    def _surveys(self) -> dict[str, Survey]:
        return survey(self._ask, ROWS, [column.sql for column in self.columns.values()])

    def _cleaned(self, notes: list[str]) -> dict[str, Column]:
        """The columns, without the spaces that nobody sees and the nameless column that a last separator leaves."""
        surveys = self._surveys()
        nameless = {unnamed(position + 1) for position in range(len(self.columns))}
        kept = {}
        for key, column in self.columns.items():
            found = surveys[column.sql]
            filled, padded = found.filled, found.padded
            # In JSON, a string's spaces are there on purpose.
            if (padded or found.unbreakable) and column.sql in self._typed_in:
                column = replace(column, sql=_trimmed(f"replace({column.sql}, chr(160), ' ')"))
                if 0 < padded < filled:
                    count = phrases.plural(padded, "value has", "values have")
                    notes.append(f"In {column.name}, {count} a space at an end, which is ignored.")
                [(filled,)] = self._ask(f"SELECT count({column.sql}) FROM {ROWS}")
            if filled or column.name not in nameless:
                kept[key] = column
        return kept

    def _trim_edges(self, slots: list[str], new: str, name: str) -> None:
        """Drop a row of units from the top of each new file, and totals and notes from its end."""
        near = f"SELECT unnest(min(rowid, {EDGE_ROWS}) || max(rowid, {EDGE_ROWS})) {new} GROUP BY file"
        found = self.run(f"SELECT file, rowid, {', '.join(slots)} {new} AND rowid IN ({near}) ORDER BY file, rowid")
        units: list[int] = []
        footers: list[int] = []
        for number, group in groupby(found, key=lambda row: row[0]):
            ids, rows = zip(*((row[1], [(cell or "").strip() for cell in row[2:]]) for row in group), strict=True)

            def is_sum(back: int, position: int, number: int = number, ids: tuple[int, ...] = ids) -> bool:
                return self._is_sum(slots[position], f"{new} AND file = {number}", ids[-1 - back])

            footer = footer_length(rows[-EDGE_ROWS:], is_sum)
            footers += ids[len(ids) - footer :]
            units += [ids[0]] if is_units_row(rows[0], rows[1 : len(rows) - footer]) else []
        if units or footers:
            self.run(f"DELETE FROM {ROWS} WHERE rowid IN ({', '.join(map(str, units + footers))})")
        if units:
            count = phrases.plural(len(units), "row of units is", "rows of units are")
            self.remarks.append(f"Under the header of {name}, {count} left out.")
        if footers:
            count = phrases.plural(len(footers), "row of totals or notes is", "rows of totals or notes are")
            self.remarks.append(f"At the end of {name}, {count} left out.")

    def _is_sum(self, slot: str, rows: str, rowid: int) -> bool:
        """Whether a cell is the sum of the several above it, with either decimal mark."""
        readings = (
            f"TRY_CAST(replace(regexp_replace({slot}, '[^-0-9{x}]', '', 'g'), ',', '.') AS DOUBLE)" for x in ".,"
        )
        tests = (  # a column of zeros adds up in every row
            f"abs(sum(if(rowid = {rowid}, -{x}, {x}))) < 0.011 AND count({x}) > 2 AND max(abs({x})) > 0.011"
            for x in readings
        )
        return any(self.run(f"SELECT {', '.join(tests)} {rows} AND rowid <= {rowid}")[0])


def _size(path: Path) -> int:
    with suppress(OSError):  # reading it then names the cause
        return path.stat().st_size
    return 0


def _has_text(slots: Sequence[str]) -> str:
    """Whether a row holds more than what Python takes for spaces. Its first letter mostly tells, and costs less."""
    searches = (rf"regexp_matches({slot}, '[^\pZ\t-\r\x1c-\x1f\x85]')" for slot in slots)
    tests = [f"ascii({slots[0]}) BETWEEN 33 AND 126", *searches]
    return f"coalesce({', '.join(f'nullif({test}, false)' for test in tests)})"


def _trimmed(sql: str) -> str:
    """Looking for a space costs less than trimming."""
    is_padded = " OR ".join(f"{end}({sql}, {blank})" for end in ("prefix", "suffix") for blank in ("' '", "chr(9)"))
    return f"CASE WHEN {is_padded} THEN nullif(trim(trim({sql}, ' ' || chr(9))), '') ELSE {sql} END"
