"""Rows of cells as people save them, and which of the cells are words, numbers or dates."""

from collections.abc import Callable, Sequence

from healthlib.config import fold
from healthlib.sources.duckdb.cells.numbers import looks_like_number
from healthlib.sources.duckdb.cells.times import looks_like_time
from healthlib.sources.duckdb.cells.types import NO_VALUE

HEAD_ROWS = 100  # searched for the header
EDGE_ROWS = 12  # at each end of a table, searched for rows that are no data

Cells = Sequence[str]
Row = tuple[int, Cells]  # with its number


def filled(row: Cells) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def cells_at(rows: Sequence[Cells], position: int) -> list[str]:
    return filled([row[position] for row in rows if position < len(row)])


def is_value(cell: str) -> bool:
    cell = cell.strip()
    return (looks_like_number(cell) and not cell.isalpha()) or looks_like_time(cell)


def are_names(row: Cells) -> bool:
    """Several words, each of them once."""
    cells = filled(row)
    return len(set(cells)) == len(cells) > 1 and not any(is_value(cell) or fold(cell) in NO_VALUE for cell in cells)


def spelling(names: Cells) -> list[str]:
    """Exports that were joined repeat their header, with its byte-order mark."""
    return [fold(cell.strip('\ufeff"')) for cell in filled(names)]


def fitting(rows: Sequence[Cells]) -> Callable[[Cells], bool]:
    """A test of whether a row has its numbers and dates, and its words, in the same columns as these."""
    width = max(map(len, rows), default=0)
    kinds = [{is_value(cell) for cell in cells_at(rows, at) if fold(cell) not in NO_VALUE} for at in range(width)]
    return lambda row: all(
        not seen or is_value(cell) in seen or fold(cell) in {"", *NO_VALUE}
        for cell, seen in zip(row, kinds, strict=False)
    )
