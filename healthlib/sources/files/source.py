"""Files as a source, read by DuckDB: Parquet where it lies, and other formats through a table of text."""

import glob
import os
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module
from pathlib import Path

import duckdb

from healthlib.errors import LimitError, MissingTableError, SourceError
from healthlib.model.profiles import Kind
from healthlib.sources.base import Relation, find_column, name_of, text_of
from healthlib.sources.duckdb.cells.types import type_columns
from healthlib.sources.duckdb.source import BLOCK_ROWS, DuckDBSource
from healthlib.sources.files.console import plain_reading
from healthlib.sources.files.stage import ROWS, Stage, is_packed, paths_sql

MAX_FILES = 50_000
MAX_NOTES = 20

_PARQUET = "parquet"
_TEXT_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".psv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
}
_READERS = {
    **dict.fromkeys([".parquet", ".pq"], _PARQUET),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "sheets"),
    **_TEXT_READERS,
}


class FileSource(DuckDBSource):
    def last_modified(self) -> datetime:
        return datetime.fromtimestamp(max(file.stat().st_mtime for file in self._files()), UTC)

    def checksum(self) -> None:
        """A file's time is its own."""

    def console_sql(self, relation: Relation) -> str | None:
        reader = _reader_of((files := self._files())[0])
        return relation.sql if reader == _PARQUET else plain_reading(self, self.describe(), files, reader)

    def _attach(self, engine: duckdb.DuckDBPyConnection) -> None:
        """There is no database to attach."""

    def _expose(self, engine: duckdb.DuckDBPyConnection) -> None:
        engine.execute(f"ATTACH {text_of(str(self._exported))} AS exported (READ_ONLY)")
        engine.execute(f"CREATE VIEW {name_of(self.table.name)} AS FROM exported.main.rows")

    @cached_property
    def _exported(self) -> Path:
        """A copy for users' queries. Their engine may open no file: one that it could read, it could overwrite."""
        path = Path(self._scratch.name) / "exported.duckdb"
        rows = self.describe().sql
        self.run(f"ATTACH {text_of(str(path))} AS exported; CREATE TABLE exported.rows AS FROM {rows}; DETACH exported")
        return path

    def _describe(self) -> Relation:
        by_reader: dict[str, list[Path]] = {}
        for file in self._files():
            if not (reader := _reader_of(file)):
                raise SourceError(
                    f"Cannot tell the format of {file.name}. healthlib reads {', '.join(_READERS)}, "
                    "and text with .gz added. Rename the file, or narrow the pattern."
                )
            by_reader.setdefault(reader, []).append(file)
        if _PARQUET not in by_reader:
            return self._text_files(by_reader)
        if len(by_reader) > 1:
            raise SourceError(f"{self.table.address} matches Parquet and other files. End the pattern with .parquet.")
        return self._parquet_files(by_reader[_PARQUET])

    def _files(self) -> list[Path]:
        folder, written = self.table.folder, os.path.expanduser(self.table.address)  # noqa: PTH111 (it never raises)
        path = folder / written
        if os.path.isfile(path):  # noqa: PTH113 (it never raises)
            return [path]
        if os.path.isdir(path):  # noqa: PTH112
            found = [file for file in _matches("**/*", path) if _reader_of(file)]
        else:  # brackets may be part of a name, as in "orders [old]/*.csv"
            found = _matches(written, folder) or _matches(written.replace("[", "[[]"), folder)
        if not found:
            raise MissingTableError(f"There is no file at {path}. Check the path, or the table's file setting.")
        if len(found) > MAX_FILES:
            raise LimitError(f"{path} matches {len(found):,} files, and the limit is {MAX_FILES:,}. Narrow it.")
        return found

    def _parquet_files(self, files: list[Path]) -> Relation:
        self._block = f"file_index, file_row_number // {BLOCK_ROWS}"
        # Under a pattern, folders such as day=2026-02-25 give a column.
        hive = ", hive_partitioning = false" if files == [self.table.folder / self.table.address] else ""
        sql = f"read_parquet({paths_sql(files)}, union_by_name = true{hive})"
        try:
            self.run(f"DESCRIBE FROM {sql}")
        except SourceError as error:
            name = next((file.name for file in files if not self._is_parquet(file)), None)
            if name is None:
                raise SourceError(f"The files of {self.table.address} do not fit together: {error}") from None
            raise SourceError(f"{name} is not a whole Parquet file, or may not be read. Export it again.") from None
        return self._relation(sql, self.table.address)

    def _is_parquet(self, file: Path) -> bool:
        try:
            self.run(f"DESCRIBE FROM read_parquet({paths_sql([file])})")
        except SourceError:
            return False
        return True

    def _text_files(self, by_reader: dict[str, list[Path]]) -> Relation:
        table = self.table
        stage = Stage(self.run, table, Path(self._scratch.name))
        for reader, files in by_reader.items():
            import_module(f"{__package__}.{reader}").load(stage, files)
        if not (staged := stage.finish()):
            raise SourceError(f"{table.address} is empty. Check the export that writes it.")
        if table.time_column:
            find_column(staged, table.time_column, "time_column")
        habit, notes = next(iter(stage.habits)) if len(stage.habits) == 1 else None, stage.notes
        typed = type_columns(self.run, ROWS, staged, table, habit, notes)
        # Objects are cast back to JSON, so that a filter or a user's query can look into them.
        select = [
            f"{f'TRY_CAST({c.sql} AS JSON)' if c.kind is Kind.OTHER else c.sql} AS {name_of(c.name)}" for c in typed
        ]
        self.run(f"CREATE OR REPLACE VIEW memory.main.file AS SELECT {', '.join(select)} FROM {ROWS}")
        columns = tuple(replace(column, sql=name_of(column.name)) for column in typed)
        time = find_column(columns, table.time_column, "time_column") if table.time_column else None
        if len(notes) > MAX_NOTES:
            notes[MAX_NOTES:] = [f"And {len(notes) - MAX_NOTES:,} more notes on how it was read."]
        return Relation("memory.main.file", table.address, columns, time, notes=tuple(notes))


def _reader_of(file: Path) -> str | None:
    if is_packed(file):
        return _TEXT_READERS.get(Path(file.stem).suffix.lower())
    return _READERS.get(file.suffix.lower())


def _matches(pattern: str, folder: Path) -> list[Path]:
    """Without Excel's lock files, and the markers that Spark leaves."""
    found = (folder / name for name in glob.iglob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return sorted(
        file
        for file in found
        if file.is_file() and not file.name.startswith("~$") and (file.suffix or file.name[0] != "_")
    )
