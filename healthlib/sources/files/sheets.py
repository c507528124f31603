"""Spreadsheets: one sheet of each workbook, with its cells spelt as in a clean CSV file."""

import re
import zipfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from healthlib import phrases
from healthlib.config import Table, match_name
from healthlib.errors import LimitError, SourceError, nearest
from healthlib.sources.files.grid import HEAD_ROWS
from healthlib.sources.files.stage import Stage

MAX_UNPACKED_BYTES = 1_000_000_000

Grid = list[list[str]]


def load(stage: Stage, files: Sequence[Path]) -> None:
    for file in files:
        grid = _read(stage, file)
        if (position := stage.header_of(file, grid[: max(HEAD_ROWS, stage.table.header_row or 0)])) is not None:
            stage.habits.add(None)
            stage.load_rows(file, grid[position], grid[position + 1 :])


def _read(stage: Stage, file: Path) -> Grid:
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as packed:
                if sum(part.file_size for part in packed.infolist()) > MAX_UNPACKED_BYTES:
                    raise LimitError(f"{file.name} unpacks to over {phrases.size(MAX_UNPACKED_BYTES)}. Save it as CSV.")
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            return _chosen_sheet(stage, workbook, file)
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, has a password, or has cells far outside its table"
        raise SourceError(f"Cannot read {file.name} as a workbook: {reason}. Save it again as .xlsx or .csv.") from None


def _chosen_sheet(stage: Stage, workbook: CalamineWorkbook, file: Path) -> Grid:
    """The sheet that is named, or else the first that holds a table: a cover or notes may come before it."""
    table = stage.table
    if table.sheet:
        if not (name := match_name(table.sheet, workbook.sheet_names)):
            raise SourceError(f"{file.name} has no sheet '{table.sheet}'. {nearest(table.sheet, workbook.sheet_names)}")
        return _grid(workbook, name, table)
    sheets = workbook.sheets_metadata
    names = [s.name for s in sheets if s.typ == SheetTypeEnum.WorkSheet and s.visible == SheetVisibleEnum.Visible]
    if not names:
        return []
    name = (
        max(names, key=lambda each: _promise(_grid(workbook, each, table, HEAD_ROWS), table)) if names[1:] else names[0]
    )
    if names[1:]:
        stage.notes.append(f"Of the {len(names)} sheets in {file.name}, '{name}' is read. Set sheet to read another.")
    return _grid(workbook, name, table)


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
