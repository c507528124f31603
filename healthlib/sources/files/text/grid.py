"""Find the table in a grid of cells as people save it: under a title, and above totals and footnotes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice, takewhile, zip_longest

from healthlib.config import Table, fold, match_name
from healthlib.errors import SourceError
from healthlib.privacy import is_personal
from healthlib.privacy.shapes import is_persons_name
from healthlib.sources.duckdb.cells.numbers import looks_like_number
from healthlib.sources.duckdb.cells.times import looks_like_time
from healthlib.sources.duckdb.cells.types import NO_VALUE

HEAD_ROWS = 100  # searched for the header
EDGE_ROWS = 12  # at each end of a table, searched for rows that are no data
FOOTER_PAIRS = 5  # under the first. More keys and values are a table

Cells = Sequence[str]
Row = tuple[int, Cells]  # with its number

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt(summe)?|totale|totaal|average)\b[^\d]{0,20}", re.I)
_NOTE = re.compile(
    r"\(\d+ rows?( affected)?\)|```|# .*|(sources?|notes?|legenda?): .*|(generated|exported|printed) (on|at|by)\b.*",
    re.I,
)
_LEGEND = re.compile(r"l[eé][gy]end[ae]?|(foot)?notes?|key|.*:", re.I)


def find_header(rows: Sequence[Cells], table: Table, file: str) -> int | None:
    """The number of the row of column names, or 0 if the table has none. None if there are no cells at all."""
    if not any(map(_filled, rows)):
        return None
    if (given := table.header_row) == 0:
        return 0
    if given and (given > len(rows) or not _filled(rows[given - 1])):
        raise SourceError(f"Row {given} of {file} is empty. Set header_row to the row of column names.")
    position = given - 1 if given else _likely_header(rows, table.time_column)
    row, below = rows[position], rows[position + 1 :]
    values = [cell for cell in _filled(row) if _is_value(cell) and not re.fullmatch(r"(19|20)\d\d", cell)]
    dates = [at for at, cell in enumerate(row) if looks_like_time(cell.strip())]
    is_dated = any(looks_like_time(cell.strip()) for at in dates for cell in _column(below, at)[:3])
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
    if not given and _is_under_a_table(rows, position, table.time_column):
        raise SourceError(
            f"{file} seems to hold several tables: another begins in row {position + 1}. Give each a file or a sheet, "
            "or set header_row (--header-row for add) to the row of column names."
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


def of_one_table(rows: Iterable[Row], header: Cells, file: str) -> Iterator[Row]:
    """The rows under a header, unless a gap in them is followed by another table's names and values."""
    above: list[Cells] = []  # some rows of the table so far
    words: list[Row] = []  # since those
    is_dense = False  # where every row is apart, a gap says nothing
    for number, (is_filled, block) in enumerate(groupby(rows, lambda row: bool("".join(row[1]).strip()))):
        start = list(islice(block, EDGE_ROWS))
        is_dense = is_dense or (is_filled and (number == 0 or len(start) > 1))
        if is_filled and (is_dense or not above):
            kept = [(line, cells) for line, cells in start if not _is_total(cells)]
            leading = list(takewhile(lambda row: not any(map(_is_value, row[1])), kept))
            words, below = [*words[-EDGE_ROWS:], *leading], [cells for _, cells in kept[len(leading) :]]
            if above and below and (line := _start_of_a_table(words, header, above, below)):
                raise several_tables(file, line)
            if below or not above:
                above, words = [cells for _, cells in kept], []
        yield from start
        yield from block


def several_tables(file: str, line: int) -> SourceError:
    return SourceError(
        f"{file} seems to hold several tables: another begins in row {line:,}. Give each a file or a sheet. "
        "If the rows from there are notes, delete them. If they are data, delete the empty rows above them."
    )


def are_names(row: Cells) -> bool:
    """Several words, each of them once."""
    cells = _filled(row)
    return len(set(cells)) == len(cells) > 1 and not any(_is_value(cell) or fold(cell) in NO_VALUE for cell in cells)


def unnamed(position: int) -> str:
    return f"(column {position})"


def is_units_row(row: Cells, below: Sequence[Cells]) -> bool:
    """Words such as kg, above columns of numbers and above nothing else."""
    units = [position for position, cell in enumerate(row) if cell and fold(cell) not in NO_VALUE]
    units = units or [position for position, cell in enumerate(row) if cell == "-"]  # for "no unit"
    if not below or not units or all(row) or any(re.search(r"\d", cell) for cell in row):
        return False
    columns = [[other[each] for other in below if other[each]] for each in units]
    return all(cells and all(map(_is_value, cells)) for cells in columns)


def footer_length(rows: Sequence[Cells], is_sum: Callable[[int, int], bool]) -> int:
    """How many of a table's last rows cannot be data. `rows` has no blank ones.

    `is_sum` tells whether the cell so many rows from the end, at a position, is the sum of its column.
    """
    most = max((len(_filled(row)) for row in rows if not _TOTAL.fullmatch(_filled(row)[0])), default=0)
    body = [row for row in rows if 2 * len(_filled(row)) > most and any(map(_is_value, row))]
    body = [row for row in body if not _TOTAL.fullmatch(label := _filled(row)[0]) and not label.endswith(":")]
    count = 0
    while count < len(rows) - 1 and _is_footer(rows[-1 - count], body, partial(is_sum, count)):
        count += 1
    # A row with several cells could be data, unless it is a total or stands in a legend.
    for position in range(len(rows) - count, len(rows)):
        label, *rest = _filled(rows[position])
        if _is_legend(label):
            break
        if rest and not _TOTAL.fullmatch(label):
            count = len(rows) - 1 - position
    return count


def is_remark(cells: Cells, stands_out: bool) -> bool:
    """Whether a short line is a note or a total. It `stands_out` after a blank line, or where it fits no column."""
    label = _filled(cells)[0]
    is_words = _TOTAL.fullmatch(label) or label.endswith(":") or not any(map(_is_value, cells))
    return bool(_NOTE.fullmatch(label) or (stands_out and is_words))


def fitting(rows: Sequence[Cells]) -> Callable[[Cells], bool]:
    """A test of whether a row has its numbers and dates, and its words, in the same columns as these."""
    width = max(map(len, rows), default=0)
    kinds = [{_is_value(cell) for cell in _column(rows, at) if fold(cell) not in NO_VALUE} for at in range(width)]
    return lambda row: all(
        not seen or _is_value(cell) in seen or fold(cell) in {"", *NO_VALUE}
        for cell, seen in zip(row, kinds, strict=False)
    )


def _spelling(names: Cells) -> list[str]:
    """Exports that were joined repeat their header, with its byte-order mark."""
    return [fold(cell.strip('\ufeff"')) for cell in _filled(names)]


def _start_of_a_table(words: Sequence[Row], header: Cells, above: Sequence[Cells], below: list[Cells]) -> int | None:
    """The number of the row of words that names the columns below, unless that is the header again, or a note."""
    label = _filled(below[0])[0]
    if label.endswith(":") or _NOTE.fullmatch(label) or any(_spelling(row) == _spelling(header) for _, row in words):
        return None
    has_legend = _is_legend(label) or any(_is_legend(_filled(row)[0]) for _, row in words)
    figures = _columns_of_values(above) | _columns_of_values(below) if words else set()
    for line, names in reversed(words):
        is_footer = (has_legend or len(_filled(header)) > 2) and _are_keys_and_values(names, below)
        if _name_columns(names, header, below[0], figures) and are_names(names) and not is_footer:
            return line
    return None


def _columns_of_values(rows: Sequence[Cells]) -> set[int]:
    """Codes and sizes are numbers now and then, and do not make such a column."""
    across = zip_longest(*(row for row in rows if len(_filled(row)) > 1), fillvalue="")  # a lone cell is a note
    columns = [[cell for cell in _filled(column) if fold(cell) not in NO_VALUE] for column in across]
    return {at for at, cells in enumerate(columns) if cells and all(map(_is_value, cells))}


def _name_columns(names: Cells, header: Cells, below: Cells, figures: set[int]) -> bool:
    """A heading or a row of units leaves some cells unnamed, and one word among numbers is only an odd value."""
    columns = [[cell.strip() for cell in column] for column in zip_longest(names, header, below, fillvalue="")]
    is_all_named = all(name or not under for name, _, under in columns)
    signs = [(fold(name) == fold(old)) + (at in figures) for at, (name, old, _) in enumerate(columns) if name]
    return is_all_named and sum(signs) > 1


def _are_keys_and_values(first: Cells, below: Sequence[Cells]) -> bool:
    """A few pairs such as an author and a date, which do not make a column of several numbers."""
    is_column = len(below) > 2 and all(looks_like_number(_filled(row)[-1]) for row in below)
    are_pairs = len(_filled(first)) == 2 and all(sum(map(_is_value, row)) < 2 for row in below)
    return are_pairs and len(below) <= FOOTER_PAIRS and not is_column


def _is_total(row: Cells) -> bool:
    """Without a figure, "Total sales" is a name."""
    return bool(_TOTAL.fullmatch(_filled(row)[0])) and any(map(_is_value, row))


def _is_legend(label: str) -> bool:
    return bool(_LEGEND.fullmatch(label) or _NOTE.fullmatch(label))


def _likely_header(rows: Sequence[Cells], time_column: str | None) -> int:
    """The first row that is about as full as any, unless a later one shows it to be a title or a detail."""
    fullest = max(len(_filled(row)) for row in rows)
    wide = [position for position, row in enumerate(rows) if len(_filled(row)) * 2 > fullest]
    named = [at for at, row in enumerate(rows[: wide[0] + 6]) if time_column and match_name(time_column, row)]
    if len(named) == 1 and (named[0] in wide or len(rows[named[0]]) >= fullest):
        return named[0]
    header = wide[0]
    for position in wide[1:6]:
        if _is_better_header(rows, header, position):
            header = position
    return header


def _is_under_a_table(rows: Sequence[Cells], position: int, time_column: str | None) -> bool:
    """The details of an export begin with words. Full rows that begin with a number or a date may be the data."""
    above = [cells for cells in map(_filled, rows[:position]) if len(cells) >= len(_filled(rows[position]))]
    if not above or not are_names(above[0]) or (time_column and not match_name(time_column, above[0])):
        return False
    return any(_is_value(cells[0]) for cells in above[1:])


def _is_data(rows: Sequence[Cells], header: int, position: int) -> bool:
    """Whether a row continues a table whose names are in an earlier one, as it does once a title has gone."""
    names, row, below = _filled(rows[header]), rows[position], rows[position + 1 :]
    has_index = not rows[header][0].strip()
    if len(set(names)) < len(names) or len(names) + has_index < len(_filled(row)) or names[0].endswith((":", "=")):
        return False
    if not _filled(rows[position - 1]) and any(map(_filled, below[:1])):  # it is set apart
        return False
    # Names are words, also above numbers and dates.
    others = [*rows[header + 1 : position], *below]
    is_alike = [
        _is_value(cell) or fold(cell) in NO_VALUE
        for at, cell in enumerate(row)
        if cell.strip() and 2 * sum(map(_is_value, cells := _column(others, at))) > len(cells)
    ]
    return any(is_alike) or not is_alike


def _is_like_those_below(row: Cells, below: Sequence[Cells]) -> bool:
    """Whether an export of text has lost its header, so that its first row would be shown as column names."""
    others = [other for other in below if _filled(other) != _filled(row)]  # exports that were joined repeat theirs
    for position, cell in enumerate(row):
        column = _column(others, position)
        is_alike = (is_personal(cell) and any(map(is_personal, column))) or column.count(cell.strip()) > 1
        if is_alike or (is_persons_name(cell) and sum(map(is_persons_name, column)) * 3 > len(column) > 0):
            return True
    return False


def _is_footer(row: Cells, body: Sequence[Cells], is_sum: Callable[[int], bool]) -> bool:
    position, label = next((position, cell) for position, cell in enumerate(row) if cell)
    if _is_value(label) or fold(label) in NO_VALUE or len(row) == 1:
        return False
    above, rest = _column(body, position), [at for at, cell in enumerate(row) if cell and at != position]
    out_of_place = bool(above) and all(map(_is_value, above))
    if _TOTAL.fullmatch(label):
        has_figures = not rest or any(re.search(r"\d", row[at]) for at in rest)
        return (out_of_place and has_figures) or any(is_sum(at) for at in rest if looks_like_number(row[at]))
    if (not rest and _NOTE.fullmatch(label)) or (out_of_place and label.endswith(":")):
        return True
    # Words where the others have a date or a number, and little else. A code such as X17 is an odd value, and no note.
    is_sparse = 2 * len(rest) < len(row) and not all(row) and not any(_is_value(row[at]) for at in rest)
    return out_of_place and is_sparse and not re.fullmatch(r"\S*\d\S*", label)


def _is_better_header(rows: Sequence[Cells], first: int, later: int) -> bool:
    """Whether `first` is only a caption, a detail of the export, or the names of groups of columns."""
    old, new = _filled(rows[first]), _filled(rows[later])
    if len(new) < len(old) or len(set(new)) < len(new) or any(_is_value(c) or fold(c) in NO_VALUE for c in new):
        return False
    if _spelling(old) == _spelling(new):  # exports that were joined
        return False
    if old[0].endswith((":", "=")) or old[0].startswith("# "):
        return True
    between = [_filled(row) for row in rows[first + 1 : later]]
    values = sum(map(_is_value, rows[later + 1] if later + 1 < len(rows) else ()))
    if between and all(map(are_names, between)) and 1 < values == len(new) == len(_filled(rows[later + 1])):
        return True  # the last of several rows of words
    if not values or any(len(cells) >= len(new) for cells in between[-1:]):
        return False
    # An index has no name, and a header may repeat one. So a full first row stays, unless it is set apart.
    gaps = sum(not cell.strip() for cell in rows[first][1 : len(rows[later])]) + len(rows[later]) - len(rows[first])
    is_apart = bool(between) and not between[-1] and any(map(_filled, rows[later + 1 : later + 2]))
    return (
        (gaps > 0 and len(new) > len(old))
        or (is_apart and (len(old) <= 2 or len(new) > len(old)))
        or (len(set(old)) < len(old) and values > 1)
    )


def _column(rows: Sequence[Cells], position: int) -> list[str]:
    return _filled([row[position] for row in rows if position < len(row)])


def _filled(row: Cells) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_value(cell: str) -> bool:
    cell = cell.strip()
    return (looks_like_number(cell) and not cell.isalpha()) or looks_like_time(cell)
