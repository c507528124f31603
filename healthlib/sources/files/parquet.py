"""Parquet files, which DuckDB reads where they lie."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from healthlib.config import Table, fold
from healthlib.errors import SourceError
from healthlib.sources.dialect import name_of
from healthlib.sources.duckdb.cells.times import Run
from healthlib.sources.duckdb.cells.types import EMPTY, Field
from healthlib.sources.files.reader import Reader, paths_sql
from healthlib.sources.files.schemas import FILE, ROW, Schema, cast


class ParquetReader(Reader):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._schemas: dict[Path, Schema] = {}
        self._names: dict[Path, set[str]] = {}  # folded

    def read(self, files: Mapping[Path, str]) -> dict[Path, SourceError]:
        faults = {}
        for file in files:
            try:
                found = self._run(f"DESCRIBE FROM {scan([file])}")
            except SourceError:
                faults[file] = SourceError(
                    f"{file.name} is not a whole Parquet file, or may not be read. "
                    "If it is being written, run again later. Else export it again."
                )
            else:
                self._schemas[file] = tuple(
                    Field(name, EMPTY if kind == '"NULL"' else kind, kind) for name, kind, *_ in found
                )
                self._names[file] = {fold(name) for name, *_ in found}
        return faults

    def schemas(self, table: Table, usual: Schema) -> dict[Path, Schema]:
        return self._schemas

    def has(self, file: Path, column: str) -> bool:
        return fold(column) in self._names[file]

    def select(self, files: Sequence[Path], schema: Schema, table: Table) -> tuple[str, dict[Path, int]]:
        groups: dict[tuple[Schema, Path | None], list[Path]] = {}
        for file in files:
            hides_index = self.has(file, "file_index")
            groups.setdefault((self._schemas[file], file if hides_index else None), []).append(file)
        selects, numbers = [], dict[Path, int]()
        for (own, alone), group in groups.items():
            held = {fold(field.name): field for field in own}
            cells = [
                cast(name_of(found.name), found.storage, field.storage, table.zone.key)
                if (found := held.get(fold(field.name)))
                else f"CAST(NULL AS {field.storage})"
                for field in schema
            ]
            named = ", ".join(f"{cell} AS {name_of(field.name)}" for cell, field in zip(cells, schema, strict=True))
            number = str(len(numbers)) if alone else f"CAST(file_index AS BIGINT) + {len(numbers)}"
            row = "0" if "file_row_number" in held else "file_row_number"
            selects.append(f"SELECT {named}, {number} AS {FILE}, {row} AS {ROW} FROM {scan(group)}")
            numbers |= {file: position for position, file in enumerate(group, len(numbers))}
        return " UNION ALL ".join(selects), numbers


def scan(files: Sequence[Path]) -> str:
    return f"read_parquet({paths_sql(files)}, hive_partitioning = false)"
