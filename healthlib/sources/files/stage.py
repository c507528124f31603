"""The table of text that CSV, JSON and spreadsheet files are read into, once, and joined by column name."""

import csv
import glob
import gzip
import re
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import IO

from healthlib import phrases
from healthlib.config import Table, fold
from healthlib.errors import LimitError, SourceError
from healthlib.model.profiles import Kind
from healthlib.sources.base import MAX_COLUMNS, Column, text_of
from healthlib.sources.duckdb.cells.times import Run
from healthlib.sources.files import grid
from healthlib.sources.files.grid import EDGE_ROWS, Cells
from healthlib.text import decode

ROWS = "memory.main.cells"
HEAD_BYTES = 256_000
MAX_MENDED_BYTES = 200_000_000  # of a file that DuckDB cannot read as it is, and that passes through memory
MAX_LINE_BYTES = 2_000_000
COLUMNS_PER_QUERY = 50  # DuckDB plans many aggregates in quadratic time

_BINARY = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")  # workbooks, Parquet and gzip


class NotCleanError(SourceError):
    """DuckDB cannot read a file as it is."""


def paths_sql(files: Iterable[Path]) -> str:
    """A list for DuckDB, which would take brackets and stars in a name for a pattern."""
    return f"[{', '.join(text_of(glob.escape(str(file))) for file in files)}]"


def is_packed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def compression(file: Path) -> str:
    return f"compression = '{'gzip' if is_packed(file) else 'none'}'"


def read_bytes(file: Path, limit: int) -> bytes:
    try:
        with gzip.open(file) if is_packed(file) else file.open("rb") as stream:
            return stream.read(limit)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is cut short, or is no gzip file"
        raise SourceError(f"Cannot read {file.name}: {reason}. Check the file, or export it again.") from None


def whole_text(file: Path, fault: str, notes: list[str]) -> str:
    """`fault` is why DuckDB refused the file."""
    if len(raw := read_bytes(file, MAX_MENDED_BYTES + 1)) > MAX_MENDED_BYTES:
        line = re.search(r"(?i)line:? (\d+)", fault)
        raise LimitError(
            f"{file.name} is over {phrases.size(MAX_MENDED_BYTES)}, so it must be plain UTF-8 with one kind of line "
            f"end, no title and the same cells in every row. {f'Line {line[1]}' if line else 'It'} is not. "
            "Export it that way, or as Parquet."
        )
    text = None if raw.startswith(_BINARY) else decode(raw)
    if text is None or "\0" in text.partition("\n")[0]:
        raise SourceError(
            f"{file.name} is not text, or its encoding is none of UTF-8, UTF-16 and Windows-1252. "
            "Give it the ending of its format, or save it as UTF-8."
        )
    if len(text) == len(raw) and not raw.isascii():  # the bytes alone cannot tell it from Turkish or Czech
        notes.append(f"{file.name} is not UTF-8, and is read as Windows-1252. If it is not that, save it as UTF-8.")
    return text


def load_or_mend(files: list[Path], load: Callable[[list[Path]], None], mend: Callable[[Path, str], None]) -> None:
    """Load files together, halving a group that DuckDB refuses until the files at fault stand alone."""
    try:
        load(files)
    except NotCleanError as error:
        if len(files) == 1:
            mend(files[0], str(error))
            return
        for half in (files[: len(files) // 2], files[len(files) // 2 :]):
            load_or_mend(half, load, mend)


def _trimmed(sql: str) -> str:
    """Looking for a space costs less than trimming."""
    return f"CASE WHEN prefix({sql}, ' ') OR suffix({sql}, ' ') THEN nullif(trim({sql}), '') ELSE {sql} END"


@dataclass
class Stage:
    run: Run
    table: Table
    scratch: Path
    columns: dict[str, Column] = field(default_factory=dict)  # by folded name
    notes: list[str] = field(default_factory=list)
    habits: set[str | None] = field(default_factory=set)  # the decimal marks that the kinds of file suggest
    _files: int = 0
    _typed_in: set[str] = field(default_factory=set)  # the slots that CSV files or sheets have filled

    def __post_init__(self) -> None:
        self.run(f"CREATE OR REPLACE TABLE {ROWS} (file INTEGER)")

    def slots(self, columns: Sequence[Column]) -> list[str]:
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
        return [self.columns[fold(column.name)].sql for column in columns]

    def insert(self, rest: str) -> None:
        """Run an INSERT that reads files. It loads all of their rows or none."""
        try:
            self.run(f"INSERT INTO {rest}")
        except SourceError as error:
            if re.search("Out of Memory|No space left", str(error)):
                raise SourceError(f"There is no room to read it. Free some space in {self.scratch.parent}.") from None
            raise NotCleanError(str(error)) from None

    def header_of(self, file: Path, head: Sequence[Cells]) -> int | None:
        """Its position among a file's first rows, with a note if that is not the top. None for an empty file."""
        position = grid.find_header(head, self.table.header_row, file.name)
        if position is None:
            self.notes.append(f"{file.name} is empty.")
        elif any("".join(cells).strip() for cells in head[:position]) and not self.table.header_row:
            self.notes.append(f"The column names of {file.name} are taken from row {position + 1}.")
        return position

    def load_csv(self, files: Sequence[Path], header: Cells, delimiter: str) -> None:
        """Files whose first line is `header`. DuckDB refuses any that is ragged or not UTF-8."""
        names = grid.column_names(header)
        slots = self.slots([Column(name, "", Kind.TEXT, "") for name in names])
        types = ", ".join(f"{slot}: 'VARCHAR'" for slot in slots)
        options = (
            f"columns = {{{types}}}, delim = {text_of(delimiter)}, "
            f"{compression(files[0])}, max_line_size = {MAX_LINE_BYTES}, header = true, auto_detect = false, "
            """quote = '"', escape = '"', strict_mode = true, hive_partitioning = false"""
        )
        blank = f"coalesce({', '.join(map(_trimmed, slots))}) IS NULL"
        # Files that were joined end to end repeat their header.
        named = [f"{slot} = {text_of(cell)}" for slot, cell in zip(slots, header, strict=True) if cell]
        repeated = f"({' AND '.join(named)}) IS TRUE" if len(named) > 1 else "false"
        self.insert(
            f"{ROWS} (file, {', '.join(slots)}) SELECT file_index + {self._files}, * "
            f"FROM read_csv({paths_sql(files)}, {options}) WHERE NOT ({blank} OR {repeated})"
        )
        self._typed_in.update(slots)
        self._trim_edges(slots, files[0].name if len(files) == 1 else "its files")
        self._files += len(files)

    def load_rows(self, file: Path, header: Cells, rows: Iterable[Cells]) -> None:
        """Rows as wide as the header, which pass through a clean CSV file."""
        with self.draft(file) as (path, stream):
            writer = csv.writer(stream, quoting=csv.QUOTE_ALL, lineterminator="\n")
            writer.writerow(grid.column_names(header))
            writer.writerows(rows)
        self.load_csv([path], header, ",")
        path.unlink()

    @contextmanager
    def draft(self, file: Path) -> Iterator[tuple[Path, IO[str]]]:
        """A scratch file that stands in for `file`, under a like name for messages."""
        try:
            path = Path(tempfile.mkdtemp(dir=self.scratch)) / (file.stem if is_packed(file) else file.name)
            with path.open("w", encoding="utf-8", newline="") as stream:
                yield path, stream
        except OSError as error:
            raise SourceError(
                f"Cannot write a scratch copy of {file.name}: {error.strerror}. Free some space."
            ) from None

    def finish(self) -> list[Column]:
        """The columns, without the spaces that nobody sees and the nameless column that a last separator leaves."""
        columns = list(self.columns.values())
        counts = [
            f"[count({c}), count_if(prefix({c}, ' ') OR suffix({c}, ' ')), count_if(contains({c}, chr(160)))]"
            for c in (column.sql for column in columns)
        ]
        found: list[list[int]] = []
        for start in range(0, len(counts), COLUMNS_PER_QUERY):
            found += self.run(f"SELECT {', '.join(counts[start : start + COLUMNS_PER_QUERY])} FROM {ROWS}")[0]
        nameless = {grid.unnamed(position + 1) for position in range(len(columns))}
        kept = []
        for column, (filled, padded, unbreakable) in zip(columns, found, strict=True):
            # In JSON, a string's spaces are there on purpose.
            if (padded or unbreakable) and column.sql in self._typed_in:
                column = replace(column, sql=_trimmed(f"replace({column.sql}, chr(160), ' ')"))
                if 0 < padded < filled:
                    count = phrases.plural(padded, "value has", "values have")
                    self.notes.append(f"In {column.name}, {count} a space at an end, which is ignored.")
                [(filled,)] = self.run(f"SELECT count({column.sql}) FROM {ROWS}")
            if filled or column.name not in nameless:
                kept.append(column)
        return kept

    def _trim_edges(self, slots: list[str], name: str) -> None:
        """Drop a row of units from the top of each new file, and totals and notes from its end."""
        ends = self.run(f"SELECT min(rowid), max(rowid) FROM {ROWS} WHERE file >= {self._files} GROUP BY file")
        wanted = {row for low, high in ends for step in range(EDGE_ROWS) for row in (low + step, high - step)}
        found = self.run(
            f"SELECT file, rowid, {', '.join(slots)} FROM {ROWS} WHERE file >= {self._files} "
            f"AND rowid IN (SELECT unnest({sorted(wanted)}::BIGINT[])) ORDER BY file, rowid"
        )
        units: list[int] = []
        footers: list[int] = []
        for _, group in groupby(found, key=lambda row: row[0]):
            ids, rows = zip(*((row[1], [(cell or "").strip() for cell in row[2:]]) for row in group), strict=True)
            footer = grid.footer_length(rows[-EDGE_ROWS:])
            footers += ids[len(ids) - footer :]
            units += [ids[0]] if grid.is_units_row(rows[0], rows[1 : len(rows) - footer]) else []
        if units or footers:
            self.run(f"DELETE FROM {ROWS} WHERE rowid IN ({', '.join(map(str, units + footers))})")
        if units:
            self.notes.append(f"The row of units under the header of {name} is left out.")
        if footers:
            count = phrases.plural(len(footers), "row of totals or notes is", "rows of totals or notes are")
            self.notes.append(f"At the end of {name}, {count} left out.")
