"""Files as a source: their rows as one relation, of which a statement reads only the files that it needs."""

import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import count, groupby
from pathlib import Path
from typing import Any

import duckdb

from healthlib import phrases
from healthlib.config import Table, fingerprint, fold
from healthlib.config.values import is_bucket
from healthlib.errors import SourceError
from healthlib.model.days import DayRange
from healthlib.model.tables import TableCounts
from healthlib.sources.base import Column, Layout, Relation, Row
from healthlib.sources.budget import Budget
from healthlib.sources.dialect import name_of, text_of
from healthlib.sources.duckdb.cells.times import AmbiguousDatesError, compact_dates
from healthlib.sources.duckdb.cells.types import Field
from healthlib.sources.duckdb.source import BLOCK_ROWS, SHUT, DuckDBSource, columns_of, is_by_the_clock, limit_time
from healthlib.sources.files import index
from healthlib.sources.files.console import console_reading
from healthlib.sources.files.fileset import FileSet
from healthlib.sources.files.index import Entry
from healthlib.sources.files.schemas import FILE, ROW, Schema, Types
from healthlib.sources.files.store import File
from healthlib.sources.files.text.endings import cut_files

MAX_NOTES = 20

# The settings that healthlib changes even once the engine is shut.
_STILL_SET = [
    "threads",
    "memory_limit",
    "max_execution_time",
    "disabled_optimizers",
    "enable_optimizer",
    "parquet_metadata_cache",
]


class FileSource(DuckDBSource):
    def __init__(self, table: Table, budget: Budget) -> None:
        super().__init__(table, budget)
        self._first = self  # of the sources that share an engine, and the files that were read into it
        if budget.keeps_sources:
            self._first = budget.shared(fingerprint(table.folder, table.address, table.sheet), lambda: self) or self
        self._views: Iterator[int] = count()
        self._view = f'memory.main."file{next(self._first._views) or ""}"'  # of all files. It is made at its first use
        self._has_view = self._is_locked = False
        self._is_partial = False  # some files are known only by their entries
        self._schemas: dict[File, Schema] = {}  # of the files that make the table
        self._entries: dict[File, Entry] = {}

    def run(self, sql: str) -> list[Row]:
        if self._view in sql and not self._has_view:
            rows, _ = self._files.rows(list(self._schemas), self._types.whole, self.table)
            super().run(f"CREATE VIEW {self._view} AS SELECT * EXCLUDE ({FILE}, {ROW}) FROM {rows}")
            self._has_view = True
        return super().run(sql)

    def close(self) -> None:
        if not (self.budget.keeps_sources and self._first is self):
            super().close()

    def last_modified(self) -> datetime:
        return self._files.listing.modified

    def checksum(self) -> None:
        """A file's time is its own."""

    def console_sql(self, relation: Relation) -> str | None:
        return console_reading(self, self._files, list(self._schemas), self._types.whole)

    def in_any_console(self, relation: Relation, setup: list[str]) -> str | None:
        return self.console_sql(relation)

    def _lent(self, relation: Relation, host: DuckDBSource) -> str:
        if not self._files.is_parquet:
            return super()._lent(relation, host)
        rows, _ = self._files.rows(list(self._schemas), self._types.whole, self.table)
        return f"(SELECT * EXCLUDE ({FILE}, {ROW}) FROM {rows})"

    def cut_short(self) -> list[str]:
        return list(cut_files(self.table))

    def guesses(self) -> tuple[dict[str, Any], list[str]]:
        listing = self._files.listing
        found = {k: x for k, x in self._files.reader.settings(self.table).items() if getattr(self.table, k) is None}
        if not listing.is_single:  # setting it would vouch for every file to come
            found.pop("decimal", None)
        files = phrases.plural(len(self._files.paths), "file") + (f" in {listing.lake}" if listing.lake else "")
        pinned = f" So that later ones are read alike, it sets {phrases.joined(list(found))}." if found else ""
        return found, [f"Read {files}.{pinned}"]

    def table_version(self) -> str | None:
        return fingerprint([(file.path, file.stamp) for file in self._files.listing.files], self._files.listing.lake)

    def changed_while_read(self) -> bool:
        return self._files.have_changed()

    def day_versions(self, relation: Relation, now: datetime, resume_at: date | None) -> TableCounts:
        if not (self._remembers and self._index(relation)):
            return super().day_versions(relation, now, resume_at)
        self._remember()
        odd = (day for entry in self._entries.values() if self._is_odd(entry.schema) for day in entry.days)
        counts = index.as_counts(self._entries.values(), {*odd, *filter(None, relation.faults)})
        is_shown = not index.differ_in_times_alone(self._stored.values(), self._entries.values())
        return replace(counts, is_exact=is_shown and (bool(self._stored) or not relation.stamps))

    def part(self, relation: Relation, ranges: Sequence[DayRange], key: Column | None = None) -> Relation:
        if not (self._entries and relation.time and relation.time == self.describe().time and self._index(relation)):
            return relation
        files = self._holding(ranges, self._schemas)
        return self._over(relation, self._sharing(relation, files, key) if key else files, self._types.whole)[0]

    def parts(self, relation: Relation, days: DayRange) -> list[tuple[DayRange, Relation]]:
        if not relation.time and relation.faults:  # the rest must not be taken for the whole table
            raise SourceError(relation.faults[None])
        has_odd = any(map(self._is_odd, set(self._schemas.values())))
        if not (relation.time and (self._entries or has_odd) and self._index(relation)):
            return [(days, self._over(relation, list(self._schemas), self._types.whole)[0])]
        odd: dict[date, list[Schema]] = {}
        for entry in (each for each in self._entries.values() if has_odd and self._is_odd(each.schema)):
            for day in entry.days:
                odd.setdefault(days.period.start(day), []).append(entry.schema)
        usual, found = self._types.of(()), []
        for schema, group in groupby(days, lambda day: self._types.of(odd[day]) if day in odd else usual):
            some = list(group)
            run = replace(days, first=some[0], last=some[-1])
            # A file that can no longer be read is among these, so that its day is not measured without it.
            found.append((run, self._over(relation, self._holding([run], self._entries), schema)[0]))
        return found

    def layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        block = f"{FILE}, " * self._files.is_parquet + f"{ROW} // {BLOCK_ROWS}"
        self._block = None if relation.sql == self._view else block
        relation, layout = super().layout(relation, condition)
        undated = sum(entry.undated for entry in self._entries.values())
        return relation, replace(layout, undated=undated) if self._entries else layout

    @cached_property
    def _files(self) -> FileSet:
        return FileSet(self.table, self.run, Path(self._scratch.name)) if self._first is self else self._first._files

    @cached_property
    def _types(self) -> Types:
        return Types(self.run, self._schemas.values())

    @cached_property
    def _basis(self) -> str:
        return fingerprint(self.table.meaning, self.table.scope, self.table.sheet, duckdb.__version__)

    @cached_property
    def _remembers(self) -> bool:
        """One local file is read whole in any case. A filter with a clock or a query picks other rows each day."""
        table, listing = self.table, self._files.listing
        is_plain = len(listing.files) == 1 and not listing.lake and not is_bucket(table.address)
        return bool(table.time_column) and not is_plain and not is_by_the_clock(table)

    @cached_property
    def _stored(self) -> dict[str, Entry]:
        return index.loaded(self.remembered, self._basis) if self._remembers else {}

    def _open(self) -> duckdb.DuckDBPyConnection:
        return super()._open() if self._first is self else self._first._connection.cursor()

    def _attach(self, engine: duckdb.DuckDBPyConnection) -> None:
        """There is no database to attach."""

    @contextmanager
    def _guarded(self, sql: str, timeout: timedelta) -> Iterator[duckdb.DuckDBPyConnection]:
        """The engine that holds the rows, from now on shut off from all other files.

        It could overwrite the Parquet files that it may read, but not in a statement that can be a subquery.
        """
        if not self._is_locked:
            self.run(f"DESCRIBE {self.describe().sql}")
            paths = self._files.paths.values() if self._files.is_parquet else ()
            allowed = ", ".join(text_of(each) for path in paths for each in {str(path), glob.escape(str(path))})
            self.run(f"SET allowed_paths = [{allowed}]; SET allowed_configs = {_STILL_SET}; {SHUT}")
            self._is_locked = True
        with self._connection.cursor() as engine:
            engine.execute(f"RESET threads; CREATE TEMP VIEW {name_of(self.table.name)} AS FROM {self._view}")
            limit_time(engine, timeout)
            try:
                if len(engine.extract_statements(sql)) == 1:
                    engine.execute("DESCRIBE FROM query(?)", [sql])
                yield engine
            finally:
                engine.execute("RESET max_execution_time")

    def _describe(self) -> Relation:
        table, files, listing = self.table, self._files, self._files.listing
        stored = self._stored
        known = {file: entry for file in listing.files if (entry := stored.get(self._key(file)))}
        kept = {file: entry for file, entry in known.items() if entry.stamp == fingerprint(file.stamp)}
        self.remembered, self._is_partial = self.remembered if kept else {}, bool(kept)
        # Only the time column's days are remembered.
        files.read(file for file in listing.files if file not in kept or table.freshness_column)
        read = files.schemas(table, Types(self.run, (entry.schema for entry in kept.values())).whole)
        schemas = {x: found for x in listing.files if (found := kept[x].schema if x in kept else read.get(x))}
        faults = files.faults | files.strangers(schemas)
        faults = self._without_time({x: found for x, found in schemas.items() if x not in faults}) | faults
        self._schemas = {file: schema for file, schema in schemas.items() if file not in faults}
        if not self._schemas:
            raise next(
                iter(faults.values()), SourceError(f"{table.address} is empty. Check the export that writes it.")
            )
        # A file that could be read before has lost no rows, as far as anyone knows.
        self._entries = {
            x: entry for x, entry in known.items() if x in files.faults or (x in kept and x in self._schemas)
        }
        sample = [file for file in self._schemas if file in files.paths]
        if not sample and self._has_written_times(self._types.whole):
            sample = list(self._schemas)[-1:]
        relation, _ = self._typed(sample, self._types.whole)
        notes = [*listing.notes, *map(str, faults.values()), *files.reader.notes, *relation.notes]
        if len(notes) > MAX_NOTES:
            notes[MAX_NOTES:] = [f"And {len(notes) - MAX_NOTES:,} more notes on how it was read."]
        return replace(
            relation,
            sql=self._view,
            notes=tuple(notes),
            faults={self._day_at_fault(file): str(fault) for file, fault in faults.items()},
            is_typed=files.is_parquet,
            unread=files.reader.unread,
            units=files.reader.units,
            like_dates=() if relation.time else compact_dates(self.run, relation.sql, relation.columns),
        )

    def _without_time(self, schemas: dict[File, Schema]) -> dict[File, SourceError]:
        if not (name := self.table.time_column) or not schemas:
            return {}
        has = {
            each: any(f"{fold(name)}.".startswith(f"{fold(x.name)}.") for x in each) for each in set(schemas.values())
        }
        lacks = "{} has no column '{}'. Check its header row and its separator."
        named = self._files.listing.name
        return {
            x: SourceError(lacks.format(named(x), name))
            for x, each in schemas.items()
            if not has[each] and any(has.values())
        }

    def _day_at_fault(self, file: File) -> date | None:
        """None makes it an error of the table: the file's day is not in its name, or its rows were measured before."""
        day = self._files.listing.day_in_name(file) if self.table.time_column and file not in self._entries else None
        return day and self.table.step.start(day)

    def _has_written_times(self, schema: Schema) -> bool:
        """Whether the time column is of a type whose reading depends on its values."""
        held = (field.storage for field in schema if fold(field.name) == fold(self.table.time_column or ""))
        return not next(held, "").startswith(("DATE", "TIMESTAMP"))

    def _typed(self, files: Sequence[File], schema: Schema) -> tuple[Relation, dict[File, int]]:
        rows, numbers = self._files.rows(files, schema, self.table)
        columns = [column for field in schema for column in self._columns(field)]
        try:
            return self._with_times(rows, self.table.address, columns), numbers
        except AmbiguousDatesError:
            if len(files) == len(self._schemas):
                raise
        return replace(self._typed(list(self._schemas), schema)[0], sql=rows), numbers

    def _columns(self, field: Field) -> Iterable[Column]:
        found = list(columns_of(field.name, name_of(field.name), self._connection.sqltype(field.storage)))
        if self._files.is_parquet:
            return found
        return [Column(field.name, field.type, found[0].kind, name_of(field.name), field.nested, field.storage)]

    def _over(self, relation: Relation, files: Sequence[File], schema: Schema) -> tuple[Relation, dict[File, int]]:
        """The relation with only these files' rows, and the number of each file."""
        is_described = [x.storage for x in schema] == [x.storage for x in self._types.whole]
        if is_described and not (self._is_partial and files and self._has_written_times(schema)):
            rows, numbers = self._files.rows(files, schema, self.table)
            part = replace(relation, sql=rows)
        else:
            (own, numbers), names = self._typed(files, schema), {column.name for column in relation.columns}
            part = replace(
                relation, sql=own.sql, time=own.time, columns=tuple(x for x in own.columns if x.name in names)
            )

        def prune(days: DayRange) -> str:
            return f"{FILE} IN ({', '.join(str(numbers[x]) for x in self._holding([days], files)) or -1})"

        can_prune = self._files.is_parquet and len(files) > 1 and all(file in self._entries for file in files)
        return replace(part, prune=prune if can_prune else None), numbers

    def _holding(self, ranges: Sequence[DayRange], files: Iterable[File]) -> list[File]:
        spans = [(each.whole_days.first, each.whole_days.last) for each in ranges]
        return [
            file
            for file in files
            if any(first <= day <= last for day in self._entries[file].days for first, last in spans)
        ]

    def _is_odd(self, schema: Schema) -> bool:
        return bool(self._types.odd(schema))

    def _index(self, relation: Relation) -> bool:
        """Count the rows of the files that have no entry yet. False if a column cannot be read."""
        if new := [file for file in self._schemas if file not in self._entries]:
            part, numbers = self._over(relation, new, self._types.whole)
            blank = {number: Entry(fingerprint(file.stamp), self._schemas[file]) for file, number in numbers.items()}
            try:
                found = index.counted(self.run, part, blank, self.table.zone)
            except SourceError:  # the run then counts for itself, and singles that column out
                return False
            self._entries |= {file: found[number] for file, number in numbers.items()}
        return True

    def _sharing(self, relation: Relation, files: list[File], key: Column) -> list[File]:
        """The files in which a key of these files may occur on two days."""
        entries, kind = self._entries, index.key_kind(key)
        if new := [file for file in self._schemas if not (keys := entries[file].keys) or keys.kind != kind]:
            part, numbers = self._over(relation, new, self._types.whole)
            found = index.keys_of(self.run, part, key, numbers.values())
            entries |= {file: replace(entries[file], keys=found[number]) for file, number in numbers.items()}
            self._remember()
        known = {file: keys for file in self._schemas if (keys := entries[file].keys)}
        if not self._is_partial:
            return list(known)
        needed = set()
        for one in files:
            days = entries[one].days.keys()
            others = (
                x
                for x, keys in known.items()
                if len(days | entries[x].days.keys()) > 1 and index.may_share(known[one], keys)
            )
            if sharing := set(others):
                needed |= {one, *sharing}
        return [file for file in self._schemas if file in needed]

    def _key(self, file: File) -> str:
        """A folder's name may be a cell's value."""
        return fingerprint(self._files.listing.name(file))

    def _remember(self) -> None:
        if self._remembers:
            self.remembered = index.dumped({self._key(x): entry for x, entry in self._entries.items()}, self._basis)
