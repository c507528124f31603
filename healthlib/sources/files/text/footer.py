"""Tell totals, notes and legends from the last rows of a table."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import dropwhile

from healthlib.config import fold
from healthlib.sources.duckdb.cells.numbers import looks_like_number
from healthlib.sources.duckdb.cells.types import NO_VALUE
from healthlib.sources.files.text.grid import Cells, cells_at, filled, is_value

_TOTAL = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|summe|gesamt(summe)?|totale|totaal|average)\b[^\d]{0,20}", re.I)
NOTE = re.compile(
    r"\(\d+ rows?( affected)?\)|```|# .*|(sources?|notes?|legenda?): .*|(generated|exported|printed) (on|at|by)\b.*",
    re.I,
)
_LEGEND = re.compile(r"l[eé][gy]end[ae]?|(foot)?notes?|key|.*:", re.I)


def footer_length(rows: Sequence[Cells], is_sum: Callable[[int, int], bool]) -> int:
    """How many of a table's last rows cannot be data. `rows` has no blank ones.

    `is_sum` tells whether the cell so many rows from the end, at a position, is the sum of its column.
    """
    most = max((len(filled(row)) for row in rows if not _TOTAL.fullmatch(filled(row)[0])), default=0)
    body = [row for row in rows if 2 * len(filled(row)) > most and any(map(is_value, row))]
    body = [row for row in body if not _TOTAL.fullmatch(filled(row)[0])]
    body = list(dropwhile(lambda row: filled(row)[0].endswith(":"), reversed(body))) or body
    count = 0
    while count < len(rows) - 1 and _is_footer(rows[-1 - count], body, partial(is_sum, count)):
        count += 1
    # A row with several cells could be data, unless it is a total or stands in a legend.
    for position in range(len(rows) - count, len(rows)):
        label, *rest = filled(rows[position])
        if is_legend(label):
            break
        if rest and not _TOTAL.fullmatch(label):
            count = len(rows) - 1 - position
    return count


def is_remark(cells: Cells, stands_out: bool) -> bool:
    """Whether a short line is a note or a total. It `stands_out` after a blank line, or where it fits no column."""
    label = filled(cells)[0]
    is_words = _TOTAL.fullmatch(label) or label.endswith(":") or not any(map(is_value, cells))
    return bool(NOTE.fullmatch(label) or (stands_out and is_words))


def is_total(row: Cells) -> bool:
    """Without a figure, "Total sales" is a name."""
    return bool(_TOTAL.fullmatch(filled(row)[0])) and any(map(is_value, row))


def is_legend(label: str) -> bool:
    return bool(_LEGEND.fullmatch(label) or NOTE.fullmatch(label))


def _is_footer(row: Cells, body: Sequence[Cells], is_sum: Callable[[int], bool]) -> bool:
    position, label = next((position, cell) for position, cell in enumerate(row) if cell)
    if is_value(label) or fold(label) in NO_VALUE or len(row) == 1:
        return False
    above, rest = cells_at(body, position), [at for at, cell in enumerate(row) if cell and at != position]
    out_of_place = bool(above) and all(map(is_value, above))
    if _TOTAL.fullmatch(label):
        has_figures = not rest or any(re.search(r"\d", row[at]) for at in rest)
        return (out_of_place and has_figures) or any(is_sum(at) for at in rest if looks_like_number(row[at]))
    if (not rest and NOTE.fullmatch(label)) or (out_of_place and label.endswith(":")):
        return True
    # Words where the others have a date or a number, and little else. A code such as X17 is an odd value, and no note.
    is_sparse = 2 * len(rest) < len(row) and not all(row) and not any(is_value(row[at]) for at in rest)
    return out_of_place and is_sparse and not re.fullmatch(r"\S*\d\S*", label)
