"""The history in a DuckDB file.

DuckDB lets either one process write or several read. Every access here therefore attaches the file briefly,
waiting its turn, so that the scheduled job can write while a dashboard is open.
"""

import os
import re
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property, lru_cache
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout
from tenacity import RetryError, Retrying, TryAgain, retry_if_exception, stop_after_delay, wait_random

from healthlib import phrases
from healthlib.errors import HistoryError
from healthlib.history.duckdb import sql
from healthlib.history.layout import edition
from healthlib.history.schema import SCHEMA
from healthlib.history.store import (
    FORMAT_VERSION,
    Convert,
    Entry,
    OldEntry,
    batches,
    damaged,
    require_known_format,
    require_present_format,
)
from healthlib.model.days import DayRange
from healthlib.sources.dialect import text_of
from healthlib.sources.duckdb.errors import is_locked

RUN_WAIT = timedelta(hours=1)


# The older storage format lets BI tools that embed DuckDB 1.x open the file.
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.0.0",
    "autoinstall_known_extensions": False,
}

# Each write packs anew every group of rows that it touches, and keeps the old one until it is done.
_OPTIONS = "TYPE duckdb, ROW_GROUP_SIZE 2048"

# DuckDB has no class of error for these.
_DAMAGE = {
    "not a valid DuckDB database": "it is empty, or has been overwritten with something else",
    "Could not read enough bytes": "it is cut short",
    "Corrupt database file|Serialization Error": "a block of it cannot be read",
    "replaying WAL|Corrupt WAL": "its .wal file cannot be read",
    r"healthlib_\w+ does not exist": "one of its tables is gone",
}

_DETACH = "USE memory; DETACH DATABASE IF EXISTS history"

# One process cannot open a file for reading and for writing at once, so its threads take turns too.
_TURNS: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


@lru_cache(maxsize=4)
def _engine(_path: Path, _process: int) -> duckdb.DuckDBPyConnection:
    """Starting an engine takes ten times as long as attaching a file to one."""
    return duckdb.connect(config=_CONFIG)


class DuckDBStore:
    def __init__(self, path: Path, wait: timedelta) -> None:
        self._path = path.resolve()
        self._wait = wait
        self.place = str(self._path)

    def read(self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> list[Entry]:
        if not self._path.exists() or tables == []:
            return []
        with self._connect(read_only=True) as (connection, is_laid_out):
            present = None if is_laid_out else sql.present_columns(connection)
            return [entry for kind in kinds for entry in sql.select(connection, kind, tables, days, present)]

    def write(self, entries: Sequence[Entry]) -> None:
        if not self._path.exists():
            self._create()
        with self._connect(read_only=False) as (connection, is_laid_out):
            if not is_laid_out:
                connection.begin()
                sql.lay_out(connection)
                connection.commit()
            connection.begin()
            sql.apply(connection, entries)
            connection.commit()

    def everything(self) -> Iterator[list[Entry]]:
        if not self._path.exists():
            return
        with self._connect(read_only=True) as (connection, _):
            kinds = [kind for kind, columns in sql.present_columns(connection).items() if columns]
            stored = " UNION ".join(f"SELECT table_id FROM {sql.DIALECT.rows(kind)}" for kind in kinds)
            tables = sorted(connection.execute(stored).fetchall())
        for (table,) in tables:
            yield self.read(list(SCHEMA), [table], None)

    def revision(self) -> Hashable:
        stamps = []
        for file in (self._path, Path(f"{self._path}.wal")):
            with suppress(OSError):
                stat = file.stat()
                stamps.append((stat.st_ino, stat.st_size, stat.st_mtime_ns))
        # A coarse file clock can give two writes the same time, so a file just written never counts as unchanged.
        return object() if any(0 <= time.time_ns() - stamp[2] < 2e9 for stamp in stamps) else tuple(stamps)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        lock = FileLock(f"{self._path}.lock", timeout=RUN_WAIT.total_seconds(), is_singleton=True)
        with self._translated():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise HistoryError(
                    f"Another run has held the history at {self._path} for {phrases.duration(RUN_WAIT)}. Stop it."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def compact(self) -> None:
        """Deleted rows linger in a file's free blocks, so a copy takes its place."""
        with self._connect(read_only=False) as (connection, _), self._draft(connection, "new") as draft:
            connection.execute("COPY FROM DATABASE history TO healthlib_new")
            self._swap(connection, draft)

    def confirm_lock(self) -> None:
        """A file's lock is lost only with its process."""

    def require_writable(self) -> None:
        existing = next(path for path in (self._path, *self._path.parents) if path.exists())
        if not os.access(existing, os.W_OK) or existing.is_dir() == (existing == self._path):
            raise HistoryError(f"{self._path} cannot be written. Check history.path and its permissions.")

    def old_entries(self) -> Iterator[list[OldEntry]]:
        with self._connect(read_only=True, may_be_old=True) as (connection, _):
            yield from sql.old_entries(connection)

    def upgrade(self, convert: Convert) -> None:
        """The work is done on a copy, so the file is either as it was or upgraded."""
        with self._connect(read_only=False, may_be_old=True) as (connection, _):
            if self._format(connection)[0] == FORMAT_VERSION:  # another run was first
                return
            with self._draft(connection, "new") as draft:
                with self._draft(connection, "work"):  # which holds the old records, so it goes before the swap
                    connection.execute("COPY FROM DATABASE history TO healthlib_work; USE healthlib_work")
                    sql.lay_out(connection)
                    for batch in batches(convert(sql.old_entries(connection))):
                        sql.apply(connection, batch)
                    connection.execute("DROP TABLE healthlib_entries")
                    connection.execute("COPY FROM DATABASE healthlib_work TO healthlib_new")
                self._swap(connection, draft)

    def _swap(self, connection: duckdb.DuckDBPyConnection, draft: Path) -> None:
        connection.execute("CHECKPOINT history; CHECKPOINT healthlib_new; DETACH healthlib_new")
        # While the old file is open, nobody can write to it what the copy lacks. Windows replaces no open file.
        if os.name == "nt":
            connection.execute(_DETACH)
        draft.replace(self._path)

    def _create(self) -> None:
        """Build the file under another name, so that a crash leaves no half-made history."""
        with self.exclusive(), self._translated():
            if self._path.exists():
                return
            Path(f"{self._path}.wal").unlink(missing_ok=True)
            with duckdb.connect(config=_CONFIG) as connection, self._draft(connection, "new") as draft:
                connection.execute("USE healthlib_new; BEGIN")
                sql.lay_out(connection)
                connection.execute("COMMIT; CHECKPOINT healthlib_new; USE memory; DETACH healthlib_new")
                draft.replace(self._path)

    @contextmanager
    def _draft(self, connection: duckdb.DuckDBPyConnection, name: str) -> Iterator[Path]:
        """An empty database beside the history, attached as healthlib_`name`. Unless it is moved, it is removed."""
        draft = Path(f"{self._path}.{name}")

        def remove() -> None:
            for file in (draft, Path(f"{draft}.wal")):
                file.unlink(missing_ok=True)

        remove()
        connection.execute(f"ATTACH {text_of(str(draft))} AS healthlib_{name} ({_OPTIONS})")
        try:
            if self._path.exists():
                shutil.copymode(self._path, draft)
            yield draft
        finally:
            with suppress(duckdb.Error):
                connection.execute(f"USE memory; DETACH DATABASE IF EXISTS healthlib_{name}")
            remove()

    @contextmanager
    def _connect(self, read_only: bool, may_be_old: bool = False) -> Iterator[tuple[duckdb.DuckDBPyConnection, bool]]:
        """Also gives whether the file has this healthlib's columns and views."""
        require = require_known_format if may_be_old else require_present_format
        with _TURNS[self._path], self._translated():
            engine = _engine(self._path, os.getpid())
            try:
                with engine.cursor() as connection:
                    if not read_only:  # opening to write may change the file, so the format is checked before
                        self._attach(connection, read_only=True)
                        require(self._format(connection)[0], self.place)
                        connection.execute(_DETACH)
                    self._attach(connection, read_only)
                    version, layout = self._format(connection)
                    require(version, self.place)
                    yield connection, layout == self._layout
                    connection.execute(_DETACH)
            except BaseException:
                _engine.cache_clear()
                engine.close()  # which lets go of the file, whatever state it is in
                raise

    @cached_property
    def _layout(self) -> str:
        return edition(sql.DIALECT)

    def _attach(self, connection: duckdb.DuckDBPyConnection, read_only: bool) -> None:
        def attempt() -> None:
            file, path = self._path.stat(), text_of(str(self._path))
            connection.execute(f"ATTACH {path} AS history ({_OPTIONS}, READ_ONLY {read_only}); USE history")
            if not os.path.samestat(file, self._path.stat()):
                connection.execute(_DETACH)  # it was compacted meanwhile, and this may be the old file
                raise TryAgain

        patiently = Retrying(
            retry=retry_if_exception(is_locked), stop=stop_after_delay(self._wait), wait=wait_random(0.005, 0.06)
        )
        try:
            patiently(attempt)
        except RetryError:
            raise HistoryError(
                f"The history at {self._path} stayed locked for {phrases.duration(self._wait)}. "
                "Close the program that has it open, such as a SQL client or a notebook."
            ) from None

    def _format(self, connection: duckdb.DuckDBPyConnection) -> tuple[int, str | None]:
        """Its version, and the `edition` of its layout."""
        try:
            version, *layout = connection.execute(sql.FORMAT).fetchone() or [None]
        except duckdb.CatalogException:
            raise HistoryError(
                f"{self._path} is a database, but not a healthlib history. Set history.path to a new file."
            ) from None
        if version is None:
            raise damaged(self.place, "it does not say which format it has")
        return version, next(iter(layout), None)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            for sign, what in _DAMAGE.items():
                if re.search(sign, str(error)):
                    raise damaged(self.place, what) from None
            reason = str(error).strip().partition("\n")[0]
            raise HistoryError(
                f"Cannot use the history at {self._path}: {reason.rstrip('.')}. "
                "Check the path, its permissions and the free disk space."
            ) from None
