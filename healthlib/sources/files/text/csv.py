"""CSV and TSV files. DuckDB reads a tidy one as it is; any other is first written out tidily."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from healthlib import phrases
from healthlib.config import Table
from healthlib.errors import ConfigError, SourceError
from healthlib.sources.files.text.bytes import MAX_LINE_BYTES, is_packed, read_bytes
from healthlib.sources.files.text.footer import is_remark
from healthlib.sources.files.text.grid import HEAD_ROWS, Cells, Row, are_names, fitting
from healthlib.sources.files.text.header import find_header
from healthlib.sources.files.text.second_table import of_one_table, several_tables

if TYPE_CHECKING:
    from _csv import Reader

    from healthlib.sources.files.text.stage import Stage

HEAD_BYTES = 256_000
FILES_PER_QUERY = 100
NULL = "\\N"  # as MySQL, Postgres and Hive write it

_DELIMITERS = "\t;,|"  # in the order of preference: a comma may be a decimal mark
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n"])"?(?=[\r\n])', re.IGNORECASE)  # a hint for Excel
_GAP = re.compile(r'(\n|\r(?!\n))[\t ;,|"]*[\r\n]')


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'
    escape: str = '"'  # what comes before a quote inside quotes


def load(stage: "Stage", files: Sequence[Path]) -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    starts: dict[str, tuple[tuple[str, ...], Dialect]] = {}  # files that begin alike are written alike
    groups: dict[tuple[tuple[str, ...], Dialect, bool], list[Path]] = {}
    for file in files:
        with stage.blaming(file):
            raw = read_bytes(file, HEAD_BYTES)
            head = (raw if len(raw) < HEAD_BYTES else raw.rpartition(b"\n")[0]).decode("utf-8-sig", errors="replace")
            line = head.partition("\n")[0]
            stage.has_null_marker |= NULL in head
            if start := starts.get(line) or _tidy_start(stage.table, head, file):
                _require_one_table(head, *start, file)
                starts[line] = start
                groups.setdefault((*start, is_packed(file)), []).append(file)
            else:
                _tidy_up(stage, file)
    for (header, dialect, _), group in groups.items():
        for first in range(0, len(group), FILES_PER_QUERY):
            some = group[first : first + FILES_PER_QUERY]
            stage.load_or_mend(some, partial(_load_tidy, stage, header, dialect), partial(_tidy_up, stage))


def sniff(text: str, table: Table) -> Dialect:
    """The settings that are given, and for the others what fits the text."""
    head = text[:HEAD_BYTES]
    quoted = len(re.findall(r"(?m)(?:^|[,;\t|])'[^'\n]*'(?=[,;\t|]|\r?$)", head))
    quote = table.quote or ("'" if quoted > max(head.count("\n") // 2, head.count('"')) else '"')
    dialect = Dialect(",", quote, table.escape or quote)
    if not table.escape and f"\\{quote}" in text:
        both = (dialect, replace(dialect, escape="\\"))
        readings = [replace(each, delimiter=_delimiter(head, table, each)) for each in both]
        return next((each for each in readings if _parses(text, each)), readings[0])
    return replace(dialect, delimiter=_delimiter(head, table, dialect))


def _delimiter(head: str, table: Table, dialect: Dialect) -> str:
    if given := table.delimiter:
        given = _NAMED.get(given.lower(), given)
        if len(given) != 1 or given in f"{dialect.quote}\r\n":
            raise ConfigError(f'tables.{table.name}: delimiter must be one character, such as ";", or "tab".')
        return given
    if hint := _SEPARATOR_LINE.match(head):
        return hint[1]

    def fit(delimiter: str) -> tuple[float, bool, int]:
        """The share of rows that agree on a width of several cells; then a tab, which values seldom hold; the width.

        A count would favour a wrong delimiter, under which each line of a quoted cell is a row.
        """
        rows = _first_rows(head, replace(dialect, delimiter=delimiter))
        widths = [len(cells) for cells in rows if "".join(cells).strip()]
        several = Counter(width for width in widths if width > 1)
        width, count = several.most_common(1)[0] if several else (0, 0)
        return (count / len(widths), delimiter == "\t", width) if several.total() * 3 > len(widths) else (0, False, 0)

    best = max((each for each in _DELIMITERS if each in head), key=fit, default=",")
    return best if fit(best)[0] else ","


def _tidy_start(table: Table, head: str, file: Path) -> tuple[tuple[str, ...], Dialect] | None:
    """The header and the dialect of a file that begins as DuckDB expects: with its names, in UTF-8."""
    if "\ufffd" in head or "\0" in head or _SEPARATOR_LINE.match(head):
        return None
    dialect = sniff(head, table)
    rows = _first_rows(head, dialect)
    has_padded_quotes = f"{dialect.delimiter}  {dialect.quote}" in head  # DuckDB would keep them
    return None if has_padded_quotes or find_header(rows, table, file.name) != 1 else (tuple(rows[0]), dialect)


def _require_one_table(head: str, header: Cells, dialect: Dialect, file: Path) -> None:
    """DuckDB skips empty lines, and would read the rows of a second table as those of the first."""
    if _GAP.search(head):
        with suppress(csv.Error):  # the whole file is parsed later, and the error is then put in words
            reader = _reader(head, dialect, strict=False)
            rows = ((reader.line_num, cells) for cells in islice(reader, 1, None))
            list(of_one_table(rows, header, file.name))


def _load_tidy(stage: "Stage", header: Cells, dialect: Dialect, files: Sequence[Path]) -> None:
    stage.load_csv(files, files, header, dialect)
    stage.found(dialect, 1)


def _tidy_up(stage: "Stage", file: Path, fault: str = "") -> None:
    text = stage.text_of(file, fault)
    dialect, is_ended = sniff(text, stage.table), text.endswith(("\n", "\r"))
    if hint := _SEPARATOR_LINE.match(text):
        text = text[hint.end() :]
    rows = _numbered_rows(text, replace(dialect, quote="", escape="") if _is_unquoted(text, dialect) else dialect, file)
    head = list(islice(rows, HEAD_ROWS + (stage.table.header_row or 0)))
    if found := stage.header_of(file, [cells for _, cells in head]):
        row, header = found
        sample = [cells for _, cells in head[row:]]
        stage.load_rows(file, header, _even_rows(stage, chain(head[row:], rows), header, sample, file, is_ended))
        stage.found(dialect, row)


def _first_rows(head: str, dialect: Dialect) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the whole file is parsed later, and the error is then put in words
        rows.extend(islice(_reader(head, dialect, strict=False), HEAD_ROWS))
    return rows


def _parses(text: str, dialect: Dialect) -> bool:
    with suppress(csv.Error):
        return all(cells is not None for cells in _reader(text, dialect, strict=True))
    return False


def _is_unquoted(text: str, dialect: Dialect) -> bool:
    """Most programs write TSV with no quoting. Then a cell may begin with words in quotes, and none is all in them."""
    quote, start = dialect.quote, f"(?m)(^|\t){dialect.quote}"
    if dialect.delimiter != "\t" or re.search(f"{start}[^\t]*{quote}(\t|\r?$)", text):
        return False
    return bool(re.search(f"{start}[^{quote}\t\n]*{quote}", text)) and not _parses(text, dialect)


def _reader(text: str, dialect: Dialect, strict: bool) -> "Reader":
    delimiter, quote = dialect.delimiter, dialect.quote
    if dialect.escape != quote:  # as in DuckDB, and not in Python, a backslash escapes only inside quotes

        def standard(cell: re.Match[str]) -> str:
            return re.sub(r"(?s)\\(.)", lambda each: each[1] * (1 + (each[1] == quote)), cell[0])

        text = re.sub(rf"(?s){quote}(?:[^{quote}\\]++|\\.)*+{quote}", standard, text)
    lines = io.StringIO(text, newline="")
    return csv.reader(
        lines, delimiter=delimiter, quotechar=quote or None, skipinitialspace=delimiter != " ", strict=strict
    )


def _numbered_rows(text: str, dialect: Dialect, file: Path) -> Iterator[Row]:
    """Each row with the line that it starts on."""
    reader, line = _reader(text, dialect, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            cause = f"a cell of over {phrases.size(MAX_LINE_BYTES)}, or a quote that is never closed"
        else:
            cause = "a quote that is never closed, or text after a closing quote"
        raise SourceError(
            f"Line {line:,} of {file.name} has {cause}. "
            'If the file is being written, run again later. Inside quotes, write a quote as "".'
        ) from None


def _even_rows(
    stage: "Stage", rows: Iterator[Row], header: Cells, sample: list[Cells], file: Path, is_ended: bool
) -> Iterator[Cells]:
    """Rows as wide as the header. A row may leave off its last cells, unless the others seem to have shifted."""
    width, named = len(header), max(position for position, cell in enumerate(header, 1) if cell.strip())
    fits, short, is_apart = fitting([cells for cells in sample if len(cells) >= named]), list[int](), False
    remarks: list[Row] = []
    line, cells, another = 0, header, 0
    for line, cells in of_one_table(rows, header, file.name):
        is_short = len(cells) < named
        if is_apart and not another and are_names(cells):
            another = line
        if not "".join(cells).strip():
            is_apart = True
        elif is_short and is_remark(cells, is_apart or bool(remarks) or not fits(cells)):
            remarks.append((line, cells))
        elif remarks or "".join(cells[width:]).strip() or (is_short and not fits(cells)):
            line, cells = remarks[0] if remarks else (line, cells)
            if another >= line:
                raise several_tables(file.name, another)
            raise SourceError(
                f"Line {line:,} of {file.name} has {phrases.plural(len(cells), 'cell')}, and the header has {width}. "
                "Put quotes around text with the delimiter in it, mend the line, or set delimiter or header_row."
            )
        else:
            short += [line] * is_short
            is_apart = False
            yield [*cells[:width], *[""] * (width - len(cells))]
    if short == [line] and not is_ended:
        raise SourceError(f"The last line of {file.name} is cut short. If the file is being written, run again later.")
    if short:
        count = phrases.plural(len(short), "row ends", "rows end")
        stage.remarks.append(
            f"In {file.name}, {count} early, from line {short[0]:,}. The missing cells count as empty."
        )
    if remarks:
        count = phrases.plural(len(remarks), "row of totals or notes is", "rows of totals or notes are")
        stage.remarks.append(f"At the end of {file.name}, {count} left out.")
