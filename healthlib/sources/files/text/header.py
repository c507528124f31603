"""Find the row of column names, under any title and details of the export."""

import re
from collections.abc import Sequence

from healthlib.config import Table, fold, match_name
from healthlib.errors import SourceError
from healthlib.privacy import is_personal
from healthlib.privacy.shapes import is_persons_name
from healthlib.sources.duckdb.cells.times import looks_like_time
from healthlib.sources.duckdb.cells.types import NO_VALUE
from healthlib.sources.files.text.footer import is_total
from healthlib.sources.files.text.grid import Cells, are_names, cells_at, filled, is_value, spelling


def find_header(rows: Sequence[Cells], table: Table, file: str) -> int | None:
    """The number of the row of column names, or 0 if the table has none. None if there are no cells at all."""
    if not any(map(filled, rows)):
        return None
    if (given := table.header_row) == 0:
        return 0
    if given and (given > len(rows) or not filled(rows[given - 1])):
        raise SourceError(f"Row {given} of {file} is empty. Set header_row to the row of column names.")
    position = given - 1 if given else _likely_header(rows, table.time_column)
    row, below = rows[position], rows[position + 1 :]
    values = [cell for cell in filled(row) if is_value(cell) and not re.fullmatch(r"(19|20)\d\d", cell)]
    dates = [at for at, cell in enumerate(row) if looks_like_time(cell.strip())]
    is_dated = any(looks_like_time(cell.strip()) for at in dates for cell in cells_at(below, at)[:3])
    if is_dated and not given and re.fullmatch(r"(column\d+)?", table.time_column or "") and not any(rows[:position]):
        return 0
    if not given and not is_dated and len(dates) > 2:
        raise SourceError(
            f"{file} has a column for each date, and healthlib needs a row for each. Unpivot it, or to watch it "
            f"whole, set header_row (--header-row for add) to {position + 1}."
        )
    if is_dated or (not given and (values or _is_like_those_below(row, below))):
        found = "a number or a date in it" if values else "values like those below it"
        raise SourceError(
            f"Row {position + 1} of {file} should hold the column names, but has {found}. Add a row of names, "
            "or set header_row (--header-row for add) to the row that has them, or to 0 if there is none."
        )
    if given and (earlier := _likely_header(rows, table.time_column)) < position and _is_data(rows, earlier, position):
        raise SourceError(
            f"header_row is {given}, but that row of {file} looks like data, and row {earlier + 1} like the column "
            "names. If a title has gone, correct header_row or remove it. If not, delete the rows above the names."
        )
    return position + 1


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
    units = units or [position for position, cell in enumerate(row) if cell == "-"]  # for "no unit"
    if not below or not units or all(row) or any(re.search(r"\d", cell) for cell in row):
        return False
    columns = [[other[each] for other in below if other[each]] for each in units]
    return all(cells and all(map(is_value, cells)) for cells in columns)


def _likely_header(rows: Sequence[Cells], time_column: str | None) -> int:
    """The first row that is about as full as any, unless a later one shows it to be a title or a detail."""
    fullest = max(len(filled(row)) for row in rows)
    wide = [position for position, row in enumerate(rows) if len(filled(row)) * 2 > fullest]
    named = [at for at, row in enumerate(rows[: wide[0] + 6]) if time_column and match_name(time_column, row)]
    if len(named) == 1 and (named[0] in wide or len(rows[named[0]]) >= fullest):
        return named[0]
    header = wide[0]
    for position in wide[1:6]:
        if _is_better_header(rows, header, position):
            header = position
    return header


def _is_better_header(rows: Sequence[Cells], first: int, later: int) -> bool:
    """Whether `first` is only a caption, a detail of the export, or the names of groups of columns."""
    old, new = filled(rows[first]), filled(rows[later])
    if len(new) < len(old) or len(set(new)) < len(new) or any(is_value(c) or fold(c) in NO_VALUE for c in new):
        return False
    between = [filled(row) for row in rows[first + 1 : later]]
    if spelling(old) == spelling(new) and any(any(map(is_value, cells)) and not is_total(cells) for cells in between):
        return False  # exports that were joined
    if old[0].endswith((":", "=")) or old[0].startswith("# "):
        return True
    values = sum(map(is_value, rows[later + 1] if later + 1 < len(rows) else ()))
    if between and all(map(are_names, between)) and 1 < values == len(new) == len(filled(rows[later + 1])):
        return True  # the last of several rows of words
    if not values or any(len(cells) >= len(new) for cells in between[-1:]):
        return False
    # An index has no name, and a header may repeat one. So a full first row stays, unless it is set apart.
    gaps = sum(not cell.strip() for cell in rows[first][1 : len(rows[later])]) + len(rows[later]) - len(rows[first])
    is_apart = bool(between) and not between[-1] and any(map(filled, rows[later + 1 : later + 2]))
    return (
        (gaps > 0 and len(new) > len(old))
        or (is_apart and (len(old) <= 2 or len(new) > len(old)))
        or (len(set(old)) < len(old) and values > 1)
    )


def _is_data(rows: Sequence[Cells], header: int, position: int) -> bool:
    """Whether a row continues a table whose names are in an earlier one, as it does once a title has gone."""
    names, row, below = filled(rows[header]), rows[position], rows[position + 1 :]
    has_index = not rows[header][0].strip()
    if len(set(names)) < len(names) or len(names) + has_index < len(filled(row)) or names[0].endswith((":", "=")):
        return False
    if not filled(rows[position - 1]) and any(map(filled, below[:1])):  # it is set apart
        return False
    # Names are words, also above numbers and dates.
    others = [*rows[header + 1 : position], *below]
    is_alike = [
        is_value(cell) or fold(cell) in NO_VALUE
        for at, cell in enumerate(row)
        if cell.strip() and 2 * sum(map(is_value, cells := cells_at(others, at))) > len(cells)
    ]
    return any(is_alike) or not is_alike


def _is_like_those_below(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether an export of text has lost its header, so that its first row would be shown as column names."""
    others = [other for other in below if filled(other) != filled(row)]  # exports that were joined repeat theirs
    for position, cell in enumerate(row):
        column = cells_at(others, position)
        is_alike = (is_personal(cell) and any(map(is_personal, column))) or column.count(cell.strip()) > 1
        if is_alike or (is_persons_name(cell) and sum(map(is_persons_name, column)) * 3 > len(column) > 0):
            return True
    return False
