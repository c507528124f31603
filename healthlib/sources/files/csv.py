"""CSV and TSV files. DuckDB reads a clean one as it is; any other is first mended row by row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from healthlib import phrases
from healthlib.errors import ConfigError, SourceError
from healthlib.sources.files import grid
from healthlib.sources.files.grid import HEAD_ROWS, Cells
from healthlib.sources.files.stage import (
    HEAD_BYTES,
    MAX_LINE_BYTES,
    Stage,
    is_packed,
    load_or_mend,
    read_bytes,
    whole_text,
)

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = "\t;,|"  # in the order of preference: a comma may be a decimal mark
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n"])"?(?=[\r\n])', re.IGNORECASE)  # a hint for Excel


def load(stage: Stage, files: Sequence[Path]) -> None:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    groups: dict[tuple[tuple[str, ...], str, bool] | Path, list[Path]] = {}
    for file in files:
        plain = _plain_start(stage, file)
        groups.setdefault((*plain, is_packed(file)) if plain else file, []).append(file)
    for start, group in groups.items():
        if isinstance(start, Path):
            _mend(stage, start)
        else:
            load_or_mend(group, partial(_load_plain, stage, start[0], start[1]), partial(_mend, stage))


def _plain_start(stage: Stage, file: Path) -> tuple[tuple[str, ...], str] | None:
    """The header and the delimiter of a file that begins as DuckDB expects: with its names, in UTF-8."""
    raw = read_bytes(file, HEAD_BYTES)
    head = (raw if len(raw) < HEAD_BYTES else raw.rpartition(b"\n")[0]).decode("utf-8-sig", errors="replace")
    if "\ufffd" in head or "\0" in head or _SEPARATOR_LINE.match(head):
        return None
    delimiter = _delimiter(stage, head)
    if f'{delimiter}  "' in head:  # DuckDB would keep these quotes
        return None
    rows = _first_rows(head, delimiter)
    if grid.find_header(rows, stage.table.header_row, file.name) != 0:
        return None
    return tuple(rows[0]), delimiter


def _load_plain(stage: Stage, header: Cells, delimiter: str, files: list[Path]) -> None:
    stage.load_csv(files, header, delimiter)
    stage.habits.add(_habit(delimiter))


def _mend(stage: Stage, file: Path, fault: str = "") -> None:
    text = whole_text(file, fault, stage.notes)
    delimiter = _delimiter(stage, text[:HEAD_BYTES])
    if hint := _SEPARATOR_LINE.match(text):
        text = text[hint.end() :]
    rows = _numbered_rows(text, delimiter, file)
    head = list(islice(rows, max(HEAD_ROWS, stage.table.header_row or 0)))
    if (position := stage.header_of(file, [cells for _, cells in head])) is None:
        return
    header = head[position][1]
    stage.habits.add(_habit(delimiter))
    stage.load_rows(file, header, _even_rows(stage, chain(head[position + 1 :], rows), len(header), file))


def _habit(delimiter: str) -> str | None:
    """Semicolons are used where the comma marks decimals, but not only there."""
    return None if delimiter == ";" else "."


def _delimiter(stage: Stage, head: str) -> str:
    if given := stage.table.delimiter:
        given = _NAMED.get(given.lower(), given)
        if len(given) != 1 or given in '"\r\n':
            raise ConfigError(f'tables.{stage.table.name}: delimiter must be one character, such as ";", or "tab".')
        return given
    if hint := _SEPARATOR_LINE.match(head):
        return hint[1]

    def fit(delimiter: str) -> tuple[int, int]:
        """How many rows agree on a width of several cells, and that width."""
        widths = [len(cells) for cells in _first_rows(head, delimiter) if "".join(cells).strip()]
        several = Counter(width for width in widths if width > 1)
        width, count = several.most_common(1)[0] if several else (0, 0)
        return (count, width) if several.total() * 3 > len(widths) else (0, 0)

    present = [each for each in _DELIMITERS if each in head]
    best = max(present, key=fit, default=",")
    return best if fit(best)[0] else ","


def _first_rows(head: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the whole file is parsed later, and the error is then put in words
        rows.extend(islice(_reader(head, delimiter, strict=False), HEAD_ROWS))
    return rows


def _reader(text: str, delimiter: str, strict: bool) -> "Reader":
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != " ", strict=strict
    )


def _numbered_rows(text: str, delimiter: str, file: Path) -> Iterator[tuple[int, Cells]]:
    """Each row with the line that it starts on."""
    reader, line = _reader(text, delimiter, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            cause = f"a cell of over {phrases.size(MAX_LINE_BYTES)}, or a quote that is never closed"
        else:
            cause = "a quote that is never closed, or text after a closing quote"
        raise SourceError(f'Line {line:,} of {file.name} has {cause}. Inside quotes, write a quote as "".') from None


def _even_rows(stage: Stage, rows: Iterator[tuple[int, Cells]], width: int, file: Path) -> Iterator[Cells]:
    """A row of another width is refused, as its cells may have shifted. Only the last lines may be short notes."""
    remarks: list[tuple[int, int]] = []
    for line, cells in rows:
        if not "".join(cells).strip():
            continue
        if len(cells) < width and grid.is_remark(cells):
            remarks.append((line, len(cells)))
            continue
        if remarks or len(cells) < width or "".join(cells[width:]).strip():
            line, count = remarks[0] if remarks else (line, len(cells))
            raise SourceError(
                f"Line {line:,} of {file.name} has {phrases.plural(count, 'cell')}, and the header has {width}. "
                "Put quotes around text with the delimiter in it, mend the line, or set delimiter or header_row."
            )
        yield cells[:width]
    if remarks:
        stage.notes.append(f"From line {remarks[0][0]:,} on, {file.name} has totals or notes, which are left out.")
