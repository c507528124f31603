"""A table's files as one run sees them: each is fetched and read once, and only when it is needed."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from healthlib.config import Table, fold
from healthlib.config.values import is_bucket
from healthlib.errors import HealthlibError, SourceError
from healthlib.sources.dialect import name_of, text_of
from healthlib.sources.duckdb.cells.times import Run
from healthlib.sources.duckdb.cells.types import NUMBER, TEXT, TIME, Field
from healthlib.sources.files.listing import PARQUET, list_files, store_of
from healthlib.sources.files.parquet import ParquetReader
from healthlib.sources.files.reader import Reader
from healthlib.sources.files.schemas import FILE, ROW, Schema, are_related, cast
from healthlib.sources.files.store import File
from healthlib.sources.files.text.stage import Stage

_AS_IN_TEXT = {"BIGINT": NUMBER, "DATE": TIME, "TIMESTAMP": TIME, "VARCHAR": TEXT}


class FileSet:
    def __init__(self, table: Table, run: Run, scratch: Path) -> None:
        self._table, self._run, self._scratch, self._store = table, run, scratch, store_of(table)
        self.listing = listing = list_files(self._store, table)
        self.paths: dict[File, Path] = {}  # of those that were read
        self.faults: dict[File, SourceError] = {}
        self.is_parquet = not listing.files or listing.format(listing.files[0]) == PARQUET
        self._typed: dict[object, dict[str, dict[File, int]]] = {}  # for each schema: tables, and their files
        if not listing.files:
            self._stand_in()

    @cached_property
    def reader(self) -> Reader:
        """Listing the files needs no engine, and this does."""
        return ParquetReader(self._run) if self.is_parquet else Stage(self._run, self._table, self._scratch)

    def read(self, files: Iterable[File]) -> None:
        if not (new := [file for file in files if file not in self.paths and file not in self.faults]):
            return
        folder, paths = Path(tempfile.mkdtemp(dir=self._scratch)), dict[Path, File]()
        for number, (file, path) in enumerate(zip(new, self._store.fetch(new, folder), strict=True)):
            paths[self._resolved(file, path, folder / f"{number}.parquet")] = file
        faults = self.reader.read({path: self.listing.format(file) for path, file in paths.items()})
        for path, file in paths.items():
            if not (fault := faults.get(path)):
                self.paths[file] = path
            elif self.listing.lake:
                raise self._damaged(file)
            elif not self._is_as_listed(file):
                raise SourceError(f"{self.listing.name(file)} is being written: it changed as it was read. Run again.")
            else:
                self._blame(file, path, fault)

    def have_changed(self) -> bool:
        """Since they were listed. The files of a lake never do, and text and a bucket's were copied."""
        is_in_place = self.is_parquet and not self.listing.lake and not is_bucket(self._table.address)
        return is_in_place and not all(map(self._is_as_listed, self.paths))

    def _is_as_listed(self, file: File) -> bool:
        now = self._store.file(file.path)
        return now is not None and now.stamp == file.stamp

    def schemas(self, table: Table, usual: Schema) -> dict[File, Schema]:
        """Of the files that were read. A partition is a column only of a file that has none of that name."""
        ambiguous = self.reader.drop_ambiguous(table, usual)
        for file in [file for file, path in self.paths.items() if path in ambiguous]:
            path = self.paths.pop(file)
            self._blame(file, path, ambiguous[path])
        own, types = self.reader.schemas(table, usual), self.listing.partition_types
        extra = [Field(name, kind if self.is_parquet else _AS_IN_TEXT[kind], kind) for name, kind in types.items()]
        added: dict[Schema, Schema] = {}
        for schema in set(own.values()):
            names = {fold(field.name) for field in schema}
            added[schema] = schema and (*schema, *(field for field in extra if fold(field.name) not in names))
        return {file: added[own[path]] for file, path in self.paths.items()}

    def rows(self, files: Sequence[File], schema: Schema, table: Table) -> tuple[str, dict[File, int]]:
        """As `select`, but text is given its types once, however many statements follow."""
        if self.is_parquet or not files:
            return self.select(files, schema, table)
        made = self._typed.setdefault(tuple((field.name, field.storage) for field in schema), {})
        if not (name := next((name for name, held in made.items() if all(file in held for file in files)), None)):
            sql, numbers = self.select(files, schema, table)
            name = f"memory.main.typed{sum(map(len, self._typed.values()))}"
            self._run(f"CREATE TABLE {name} AS SELECT * EXCLUDE ({ROW}) FROM {sql}")
            made[name] = numbers
        numbers = {file: made[name][file] for file in files}
        some = f" WHERE {FILE} IN ({', '.join(map(str, numbers.values()))})" * (len(numbers) < len(made[name]))
        row = "0" if any(fold(field.name) == "rowid" for field in schema) else "rowid"
        return f"(SELECT *, {row} AS {ROW} FROM {name}{some})", numbers

    def select(self, files: Sequence[File], schema: Schema, table: Table) -> tuple[str, dict[File, int]]:
        """What follows FROM, with the columns FILE and ROW; and the number that FILE has for each file."""
        if not files:
            blank = ", ".join(f"CAST(NULL AS {field.storage}) AS {name_of(field.name)}" for field in schema)
            return f"(SELECT {blank}, 0 AS {FILE}, 0 AS {ROW} WHERE false)", {}
        self.read(files)
        if fault := next(filter(None, map(self.faults.get, files)), None):
            raise fault
        sql, by_path = self.reader.select([self.paths[file] for file in files], schema, table)
        numbers = {file: by_path[self.paths[file]] for file in files}
        filled = []
        for name, kind in self.listing.partition_types.items():
            values = {
                n: file.partitions.get(name)
                for file, n in numbers.items()
                if not self.reader.has(self.paths[file], name)
            }
            if values and (field := next((each for each in schema if fold(each.name) == fold(name)), None)):
                listed = (text_of(x) if (x := values.get(n)) is not None else "NULL" for n in range(max(values) + 1))
                value = cast(
                    f"TRY_CAST([{', '.join(listed)}] AS {kind}[])[{FILE} + 1]", kind, field.storage, table.zone.key
                )
                filled.append(f"coalesce({name_of(field.name)}, {value}) AS {name_of(field.name)}")
        return f"(SELECT * REPLACE ({', '.join(filled)}) FROM ({sql}))" if filled else f"({sql})", numbers

    def strangers(self, schemas: Mapping[File, Schema]) -> dict[File, SourceError]:
        """Files of another table: both their names and their columns are unlike those of most."""

        def series(file: File) -> str:
            return re.sub(r"[\da-f]{8,}|[\d\W_]+", "", self.listing.name(file).partition(".")[0].lower())

        if self.listing.lake or not schemas:
            return {}
        [(usual, _)] = Counter(schemas.values()).most_common(1)
        alike = [file for file, schema in schemas.items() if schema == usual]
        names, example = set(map(series, alike)), self.listing.name(alike[0])
        return {
            file: SourceError(
                f"{self.listing.name(file)} has other columns than {example}, so they are not one table. "
                "Add each by itself, or give a pattern that matches one table's files."
            )
            for file, schema in schemas.items()
            if schema != usual and series(file) not in names and not are_related(schema, usual)
        }

    def _blame(self, file: File, path: Path, fault: SourceError) -> None:
        self.faults[file] = type(fault)(str(fault).replace(path.name, self.listing.name(file), 1))

    def _resolved(self, file: File, path: Path, copy: Path) -> Path:
        try:
            return file.resolve(path, copy) if file.resolve else path
        except HealthlibError:
            raise
        except (OSError, ValueError, TypeError, NotImplementedError):  # Arrow's, whose text may quote a cell
            raise self._damaged(file) from None

    def _damaged(self, file: File) -> SourceError:
        return SourceError(
            f"{self.listing.name(file)} is in {self.listing.lake}, but is missing, is damaged, or has types that "
            "cannot be read. Restore it, or an earlier version of the table."
        )

    def _stand_in(self) -> None:
        """A lake table with no files still has columns."""
        from pyarrow import parquet

        parquet.write_table(self.listing.empty, path := self._scratch / "empty.parquet")
        self.listing = replace(self.listing, files=[file := File(str(path), "")])
        self.reader.read({path: PARQUET})
        self.paths[file] = path
