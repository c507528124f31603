"""Notice a second table in a file, so that no rows are lost or counted as the other one's."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, groupby, islice, takewhile, zip_longest

from healthlib.config import fold, match_name
from healthlib.errors import SourceError
from healthlib.sources.duckdb.cells.numbers import looks_like_number
from healthlib.sources.duckdb.cells.types import NO_VALUE
from healthlib.sources.files.text.footer import NOTE, is_legend, is_total
from healthlib.sources.files.text.grid import EDGE_ROWS, Cells, Row, are_names, filled, is_value, spelling

FOOTER_PAIRS = 5  # under the first. More keys and values are a table

_IF_NO_TABLE = "If the rows from there are notes, delete them. If they are data, delete the empty rows above them."


def of_one_table(rows: Iterable[Row], header: Cells, file: str) -> Iterator[Row]:
    """The rows under a header, unless a gap in them is followed by another table's names and values."""
    above: list[Cells] = []  # some rows of the table so far
    words: list[Row] = []  # since those
    is_dense = False  # where every row is apart, a gap says nothing
    for number, (is_filled, block) in enumerate(groupby(rows, lambda row: bool("".join(row[1]).strip()))):
        start = list(islice(block, EDGE_ROWS))
        is_dense = is_dense or (is_filled and (number == 0 or len(start) > 1))
        if is_filled and (is_dense or not above):
            kept = [(line, cells) for line, cells in start if not is_total(cells)]
            leading = list(takewhile(lambda row: not any(map(is_value, row[1])), kept))
            words, below = [*words[-EDGE_ROWS:], *leading], [cells for _, cells in kept[len(leading) :]]
            if above and words and below and (line := _start_of_a_table(words, header, above, below)):
                raise several_tables(file, line)
            if below or not above:
                above, words = [cells for _, cells in kept], []
        yield from start
        yield from block


def require_no_table_above(rows: Sequence[Cells], time_column: str | None, file: str) -> None:
    """The `rows` above a header may be the details of an export, but not names over rows that begin with values."""
    wide = [cells for cells in map(filled, rows) if len(cells) > 1]
    could_be_meant = not time_column or any(match_name(time_column, cells) for cells in wide)
    blocks = groupby(dropwhile(lambda cells: not are_names(cells), wide), are_names)
    if could_be_meant and any(sum(is_value(cells[0]) for cells in block) > 1 for _, block in blocks):
        line = len(rows) + 1
        raise several_tables(
            file, line, f"To read only the lower one, set header_row (--header-row for add) to {line}."
        )


def several_tables(file: str, line: int, remedy: str = _IF_NO_TABLE) -> SourceError:
    return SourceError(
        f"{file} seems to hold several tables: another begins in row {line:,}. Give each a file or a sheet. {remedy}"
    )


def _start_of_a_table(words: Sequence[Row], header: Cells, above: Sequence[Cells], below: list[Cells]) -> int | None:
    """The number of the row of words that names the columns below, unless that is the header again, or a note."""
    label = filled(below[0])[0]
    if label.endswith(":") or NOTE.fullmatch(label) or any(spelling(row) == spelling(header) for _, row in words):
        return None
    has_legend = is_legend(label) or any(is_legend(filled(row)[0]) for _, row in words)
    figures = _columns_of_values(above) | _columns_of_values(below)
    for line, names in reversed(words):
        is_footer = (has_legend or len(filled(header)) > 2) and _are_keys_and_values(names, below)
        if _name_columns(names, header, below[0], figures) and are_names(names) and not is_footer:
            return line
    return None


def _columns_of_values(rows: Sequence[Cells]) -> set[int]:
    """Most cells decide: a code is a number now and then, and a note or a repeated header may stand among numbers."""
    across = zip_longest(*(row for row in rows if len(filled(row)) > 1), fillvalue="")  # a lone cell is a note
    columns = [[cell for cell in filled(column) if fold(cell) not in NO_VALUE] for column in across]
    return {at for at, cells in enumerate(columns) if 2 * sum(map(is_value, cells)) > len(cells)}


def _name_columns(names: Cells, header: Cells, below: Cells, figures: set[int]) -> bool:
    """A heading or a row of units leaves some cells unnamed, and one word among numbers is only an odd value."""
    columns = [[cell.strip() for cell in column] for column in zip_longest(names, header, below, fillvalue="")]
    is_all_named = all(name or not under for name, _, under in columns)
    signs = [(fold(name) == fold(old)) + (at in figures) for at, (name, old, _) in enumerate(columns) if name]
    return is_all_named and sum(signs) > 1


def _are_keys_and_values(first: Cells, below: Sequence[Cells]) -> bool:
    """A few pairs such as an author and a date, which do not make a column of several numbers."""
    is_column = len(below) > 2 and all(looks_like_number(filled(row)[-1]) for row in below)
    are_pairs = len(filled(first)) == 2 and all(sum(map(is_value, row)) < 2 for row in below)
    return are_pairs and len(below) <= FOOTER_PAIRS and not is_column
