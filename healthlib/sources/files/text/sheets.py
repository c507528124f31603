"""Spreadsheets: the sheets of each workbook that hold its table, with their cells spelt as in a clean CSV file."""

import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from healthlib import phrases
from healthlib.config import Table, fold, match_name
from healthlib.errors import LimitError, SourceError, nearest
from healthlib.sources.files.text.grid import HEAD_ROWS
from healthlib.sources.files.text.header import find_header
from healthlib.sources.files.text.second_table import of_one_table
from healthlib.sources.files.text.stage import Stage

MAX_UNPACKED_BYTES = 1_000_000_000

Grid = list[list[str]]


def load(stage: Stage, files: Sequence[Path]) -> None:
    for file in files:
        with stage.blaming(file):
            for grid in _read(stage, file):
                if found := stage.header_of(file, grid[: HEAD_ROWS + (stage.table.header_row or 0)]):
                    row, header = found
                    rows = of_one_table(enumerate(grid[row:], row + 1), header, file.name)
                    stage.load_rows(file, header, (cells for _, cells in rows))
                    stage.found(None, row)


def _read(stage: Stage, file: Path) -> list[Grid]:
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as packed:
                if sum(part.file_size for part in packed.infolist()) > MAX_UNPACKED_BYTES:
                    raise LimitError(f"{file.name} unpacks to over {phrases.size(MAX_UNPACKED_BYTES)}. Save it as CSV.")
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            return _chosen_sheets(stage, workbook, file)
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        reason = (
            getattr(error, "strerror", None)
            or "it is damaged or being written, has a password, or has cells far outside its table"
        )
        raise SourceError(f"Cannot read {file.name} as a workbook: {reason}. Save it again as .xlsx or .csv.") from None


def _chosen_sheets(stage: Stage, workbook: CalamineWorkbook, file: Path) -> list[Grid]:
    """The sheet that is named. Else the first that holds a table, after any cover, and those that continue it."""
    table = stage.table
    if table.sheet:
        if not (name := match_name(table.sheet, workbook.sheet_names)):
            raise SourceError(f"{file.name} has no sheet '{table.sheet}'. {nearest(table.sheet, workbook.sheet_names)}")
        return [_grid(workbook, name, table)]
    sheets = workbook.sheets_metadata
    names = [s.name for s in sheets if s.typ == SheetTypeEnum.WorkSheet and s.visible == SheetVisibleEnum.Visible]
    if len(names) < 2:
        return [_grid(workbook, name, table) for name in names] or [[]]
    heads = {name: _grid(workbook, name, table, HEAD_ROWS) for name in names}
    header = _names(heads[best := max(names, key=lambda name: _promise(heads[name], table))], table)
    grids, seen = dict[str, Grid](), set[tuple[str, ...]]()
    for name in (each for each in names if each == best or (header and _names(heads[each], table) == header)):
        grid = _grid(workbook, name, table)
        rows = {tuple(row) for row in grid[find_header(heads[name], table, file.name) :] if any(row)}
        if 2 * len(rows & seen) <= len(rows):  # else it is a copy, or a selection
            grids[name], seen = grid, seen | rows
    read = f"'{best}' is" if len(grids) == 1 else f"{len(grids)} with the same columns are"
    stage.remarks.append(f"Of the {len(names)} sheets in {file.name}, {read} read. Set sheet to choose one.")
    stage.other_sheets.append(stage.remarks[-1])
    return list(grids.values())


def _names(head: Grid, table: Table) -> set[str]:
    with suppress(SourceError):
        if row := find_header(head, table, ""):
            return {fold(cell) for cell in head[row - 1] if cell}
    return set()


def _promise(head: Grid, table: Table) -> tuple[bool, bool, bool]:
    full = [row for row in head if sum(map(bool, row)) > 1]
    has_time = any(match_name(table.time_column, row) for row in full) if table.time_column else False
    return has_time, len(full) > 5, len(full) > 1


def _grid(workbook: CalamineWorkbook, name: str, table: Table, rows: int | None = None) -> Grid:
    cells = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False, nrows=rows)
    return [[_spelt(cell, table.decimal or ".") for cell in row] for row in cells]


def _spelt(cell: object, mark: str) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e38:
            return str(int(cell))
        # A true number must not look like 1.234 typed for a thousand.
        return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(cell)).replace(".", mark)
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
