"""Find the table in a grid of cells as people save it: under a title, and above totals and footnotes."""

import re
from collections.abc import Sequence

from healthlib.config import fold
from healthlib.errors import SourceError
from healthlib.privacy import is_personal
from healthlib.privacy.shapes import is_persons_name
from healthlib.sources.duckdb.cells.numbers import looks_like_number
from healthlib.sources.duckdb.cells.times import looks_like_time
from healthlib.sources.duckdb.cells.types import NO_VALUE

HEAD_ROWS = 100  # searched for the header
EDGE_ROWS = 12  # at each end of a table, searched for rows that are no data

Cells = Sequence[str]

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt(summe)?|totale|totaal|average)\b[^\d]{0,20}", re.I)


def find_header(rows: Sequence[Cells], header_row: int | None, file: str) -> int | None:
    """The position of the row of column names. None if there are no cells at all."""
    if not any(map(_filled, rows)):
        return None
    if header_row:
        if header_row > len(rows) or not _filled(rows[header_row - 1]):
            raise SourceError(f"Row {header_row} of {file} is empty. Set header_row to the row of column names.")
        return header_row - 1
    fullest = max(len(_filled(row)) for row in rows)
    wide = [position for position, row in enumerate(rows) if len(_filled(row)) * 2 > fullest]
    header = wide[0]
    for position in wide[1:6]:
        if _is_better_header(rows, header, position):
            header = position
    has_value = any(_is_value(cell) and not re.fullmatch(r"(19|20)\d\d", cell) for cell in _filled(rows[header]))
    if has_value or _is_like_those_below(rows[header], rows[header + 1 :]):
        found = "a number or a date in it" if has_value else "values like those below it"
        raise SourceError(
            f"Row {header + 1} of {file} should hold the column names, but has {found}. "
            "Add a row of names, or set header_row (--header-row for add) to the row that has them."
        )
    return header


def column_names(header: Cells) -> list[str]:
    """Each name once, without outer spaces. A column with no name gets its position."""
    names: dict[str, str] = {}
    for position, cell in enumerate(header, 1):
        first = name = " ".join(cell.strip().splitlines()) or unnamed(position)
        for number in range(2, len(header) + 2):
            if fold(name) not in names:
                break
            name = f"{first} ({number})"
        names[fold(name)] = name
    return list(names.values())


def unnamed(position: int) -> str:
    return f"(column {position})"


def is_units_row(row: Cells, below: Sequence[Cells]) -> bool:
    """Words such as kg, above columns of numbers and above nothing else."""
    units = [position for position, cell in enumerate(row) if cell and fold(cell) not in NO_VALUE]
    if not below or not units or all(row) or any(re.search(r"\d", cell) for cell in row):
        return False
    columns = [[other[each] for other in below if other[each]] for each in units]
    return all(cells and all(map(_is_value, cells)) for cells in columns)


def footer_length(rows: Sequence[Cells]) -> int:
    """How many of a table's last rows are totals or notes. `rows` has no blank ones."""
    body = [row for row in rows if len(_filled(row)) > 1 and not _TOTAL.fullmatch(_filled(row)[0])]
    count = 0
    while count < len(rows) - 1 and _is_footer(rows[-1 - count], body or rows[: -1 - count]):
        count += 1
    return count


def is_remark(cells: Cells) -> bool:
    """A short line that can only be a note or a total, where the last lines of a file may have them."""
    filled = _filled(cells)
    return not _is_value(filled[0]) and (len(filled) == 1 or bool(_TOTAL.fullmatch(filled[0])))


def _is_like_those_below(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether an export of text has lost its header, so that its first row would be shown as column names."""
    others = [other for other in below if _filled(other) != _filled(row)]  # exports that were joined repeat theirs
    for position, cell in enumerate(row):
        column = _filled([other[position] for other in others if position < len(other)])
        is_alike = (is_personal(cell) and any(map(is_personal, column))) or column.count(cell.strip()) > 1
        if is_alike or (is_persons_name(cell) and sum(map(is_persons_name, column)) * 3 > len(column) > 0):
            return True
    return False


def _is_footer(row: Cells, body: Sequence[Cells]) -> bool:
    position, label = next((position, cell) for position, cell in enumerate(row) if cell)
    if _is_value(label) or fold(label) in NO_VALUE:
        return False
    above = [other[position] for other in body if other[position]]
    out_of_place = bool(above) and all(map(_is_value, above))
    if _TOTAL.fullmatch(label):  # a category may be called Total, but its row is then as full as the others
        return out_of_place or any(not cell and all(other[at] for other in body) for at, cell in enumerate(row))
    if len(row) == 1 or len(_filled(row)) > 1:
        return False
    return out_of_place or (len(row) > 2 and " " in label and not any(" " in cell for cell in above))


def _is_better_header(rows: Sequence[Cells], first: int, later: int) -> bool:
    """Whether `first` is only a caption, a detail of the export, or the names of groups of columns."""
    old, new = _filled(rows[first]), _filled(rows[later])
    if len(new) < len(old) or len(set(new)) < len(new) or any(_is_value(c) or fold(c) in NO_VALUE for c in new):
        return False
    if old[0].endswith((":", "=")) or old[0].startswith("# "):
        return True
    below = rows[later + 1] if later + 1 < len(rows) else ()
    values_follow = any(map(_is_value, below))
    between = [_filled(row) for row in rows[first + 1 : later]]
    if between and not between[-1] and values_follow:
        return len(old) <= 2 or len(new) > len(old)
    if any(len(cells) >= len(new) for cells in between):
        return False
    caption = len(old) <= 2 and any(looks_like_time(cell.strip()) for cell in below)
    return caption or (values_follow and (len(new) > len(old) or len(set(old)) < len(old)))


def _filled(row: Cells) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_value(cell: str) -> bool:
    cell = cell.strip()
    return (looks_like_number(cell) and not cell.isalpha()) or looks_like_time(cell)
