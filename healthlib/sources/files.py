"""Files as a source, read by DuckDB."""

import glob
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb

from healthlib.errors import MissingTableError, SourceError
from healthlib.sources.base import Relation
from healthlib.sources.duckdb import BLOCK_ROWS, DuckDBSource, name_of, text_of

_READERS = {
    ".parquet": "read_parquet({0}, union_by_name = true)",
    ".csv": "read_csv({0}, union_by_name = true, sample_size = -1)",
    ".jsonl": "read_ndjson({0}, union_by_name = true, sample_size = -1)",
}


class FileSource(DuckDBSource):
    def describe(self) -> Relation:
        files = self._files()
        if files[0].suffix.lower() == ".parquet":
            self._block = f"file_index, file_row_number // {BLOCK_ROWS}"
        return self._relation(self._reader(files), self.table.address)

    def last_modified(self, shard: date | None = None) -> datetime:
        return datetime.fromtimestamp(max(file.stat().st_mtime for file in self._files()), UTC)

    def _attach(self, engine: duckdb.DuckDBPyConnection) -> None:
        """There is no database to attach."""

    def _expose(self, engine: duckdb.DuckDBPyConnection) -> None:
        engine.execute(f"CREATE TABLE {name_of(self.table.name)} AS FROM {self._reader(self._files())}")

    def _files(self) -> list[Path]:
        path = self.table.folder / Path(self.table.address).expanduser()
        if not (files := [path] if path.is_file() else sorted(map(Path, glob.glob(str(path), recursive=True)))):  # noqa: PTH207
            raise MissingTableError(f"There is no file at {path}. Check the table's file setting.")
        return files

    def _reader(self, files: list[Path]) -> str:
        if not (reader := _READERS.get(files[0].suffix.lower())):
            raise SourceError(f"Cannot read {files[0].name}. Use one of: {', '.join(_READERS)}.")
        return reader.format(f"[{', '.join(text_of(str(file)) for file in files)}]")
