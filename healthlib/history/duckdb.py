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
from functools import lru_cache
from pathlib import Path
from typing import Any

import duckdb
from filelock import FileLock, Timeout
from tenacity import RetryError, Retrying, TryAgain, retry_if_exception, stop_after_delay, wait_random

from healthlib import phrases
from healthlib.config import fingerprint
from healthlib.errors import HistoryError
from healthlib.history.store import FORMAT_VERSION, Entry, damaged, require_known_format
from healthlib.history.views import Views
from healthlib.model.days import DayRange
from healthlib.sources.base import text_of
from healthlib.sources.duckdb.errors import is_locked

RUN_WAIT = timedelta(hours=1)


# The older storage format lets BI tools that embed DuckDB 1.x open the file.
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.0.0",
    "autoinstall_known_extensions": False,
}

_SCHEMA = f"""
CREATE TABLE healthlib_format AS SELECT {FORMAT_VERSION} AS version;
CREATE TABLE healthlib_entries (
    kind VARCHAR NOT NULL, table_name VARCHAR NOT NULL, key VARCHAR NOT NULL, day DATE, body VARCHAR NOT NULL
);
"""

# DuckDB has no class of error for these.
_DAMAGE = {
    "not a valid DuckDB database": "it is empty, or has been overwritten with something else",
    "Could not read enough bytes": "it is cut short",
    "Corrupt database file|Serialization Error": "a block of it cannot be read",
    "replaying WAL|Corrupt WAL": "its .wal file cannot be read",
    "healthlib_entries does not exist": "its table of records is gone",
}

_VERSION = "SELECT max(version) FROM healthlib_format"
_DETACH = "USE memory; DETACH DATABASE IF EXISTS history"
_INCOMING = (
    "SELECT unnest(?::VARCHAR[]) AS kind, unnest(?::VARCHAR[]) AS table_name, unnest(?::VARCHAR[]) AS key, "
    "unnest(?::DATE[]) AS day, unnest(?::VARCHAR[]) AS body"
)

_VIEWS = Views(
    entries="SELECT * FROM healthlib_entries WHERE {}".format,
    text="json_extract_string({0}, '$.{1}')",
    json="json_extract_string({0}, '$.{1}')",
    items="json_extract({0}, '$.{1}[*]')",
    each="SELECT *, unnest({1}) AS item FROM ({0})",
    float_type="DOUBLE",
    leave_out="EXCLUDE",
)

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

    def read(
        self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None, bodies: bool = True
    ) -> list[Entry]:
        if not self._path.exists() or tables == []:
            return []
        conditions = [f"kind IN ({', '.join('?' * len(kinds))})"]
        parameters: list[object] = [*kinds]
        if tables is not None:
            conditions.append(f"table_name IN ({', '.join('?' * len(tables))})")
            parameters += tables
        if days:
            conditions.append("(day IS NULL OR day BETWEEN ? AND ?)")
            parameters += [days.first, days.last]
        body = "body" if bodies else "''"
        # Finding the rows first spares loading the bodies of their neighbours.
        wanted = f"SELECT rowid FROM healthlib_entries WHERE {' AND '.join(conditions)}"
        sql = f"SELECT kind, table_name, key, day, {body} FROM healthlib_entries WHERE rowid IN ({wanted})"
        with self._connect(read_only=True) as connection:
            return [Entry(*row) for row in connection.execute(sql, parameters).fetchall()]

    def write(self, entries: Sequence[Entry]) -> None:
        if not self._path.exists():
            self._create()
        with self._connect(read_only=False) as connection:
            connection.begin()
            _renew_views(connection)
            _load(connection, "incoming", entries)
            connection.execute(
                "DELETE FROM healthlib_entries AS old USING incoming "
                "WHERE old.kind = incoming.kind AND old.table_name = incoming.table_name AND old.key = incoming.key;"
                "INSERT INTO healthlib_entries SELECT * FROM incoming WHERE body IS NOT NULL"
            )
            connection.commit()

    def everything(self) -> Iterator[list[Entry]]:
        if not self._path.exists():
            return
        with self._connect(read_only=True) as connection:
            groups = connection.execute(
                "SELECT table_name, list(DISTINCT kind) FROM healthlib_entries GROUP BY 1 ORDER BY 1"
            ).fetchall()
        for table, kinds in groups:
            yield self.read(kinds, [table], None)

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

    def version(self) -> int | None:
        if not self._path.exists():
            return None
        with self._connect(read_only=True) as connection:
            return int(connection.execute(_VERSION).fetchall()[0][0])

    def compact(self) -> None:
        """Deleted rows linger in a file's free blocks, so a copy takes its place."""
        draft = Path(f"{self._path}.new")
        with self._connect(read_only=False) as connection:
            for leftover in (draft, Path(f"{draft}.wal")):
                leftover.unlink(missing_ok=True)
            _renew_views(connection)
            connection.execute(
                f"CHECKPOINT; ATTACH {text_of(str(draft))} AS healthlib_draft (TYPE duckdb);"
                "COPY FROM DATABASE history TO healthlib_draft;"
                f"UPDATE healthlib_draft.healthlib_format SET version = {FORMAT_VERSION};"
                "CHECKPOINT healthlib_draft; DETACH healthlib_draft"
            )
            shutil.copymode(self._path, draft)
            # While the old file is open, nobody can write to it what the copy lacks. Windows replaces no open file.
            if os.name == "nt":
                connection.execute(_DETACH)
            draft.replace(self._path)

    def _create(self) -> None:
        """Build the file under another name, so that a crash leaves no half-made history."""
        draft = Path(f"{self._path}.new")
        with self.exclusive(), self._translated():
            if not self._path.exists():
                for leftover in (draft, Path(f"{draft}.wal"), Path(f"{self._path}.wal")):
                    leftover.unlink(missing_ok=True)
                with duckdb.connect(draft, config=_CONFIG) as connection:
                    connection.execute(f"{_SCHEMA} CHECKPOINT")
                draft.replace(self._path)

    @contextmanager
    def _connect(self, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
        with _TURNS[self._path], self._translated():
            engine = _engine(self._path, os.getpid())
            try:
                with engine.cursor() as connection:
                    if not read_only:  # opening to write may change the file, so the format is checked before
                        self._attach(connection, read_only=True)
                        connection.execute(_DETACH)
                    self._attach(connection, read_only)
                    yield connection
                    connection.execute(_DETACH)
            except BaseException:
                _engine.cache_clear()
                engine.close()  # which lets go of the file, whatever state it is in
                raise

    def _attach(self, connection: duckdb.DuckDBPyConnection, read_only: bool) -> None:
        def attempt() -> None:
            file, path = self._path.stat(), text_of(str(self._path))
            connection.execute(f"ATTACH {path} AS history (TYPE duckdb, READ_ONLY {read_only}); USE history")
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
        try:
            [(version,)] = connection.execute(_VERSION).fetchall()
        except duckdb.CatalogException:
            raise HistoryError(
                f"{self._path} is a database, but not a healthlib history. Set history.path to a new file."
            ) from None
        if version is None:
            raise damaged(self.place, "it does not say which format it has")
        require_known_format(version, self.place)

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


def health_rows(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """What `table_health` would show of these entries, by day."""
    with duckdb.connect(config=_CONFIG) as connection:
        _load(connection, "healthlib_entries", entries)
        found = connection.sql(_VIEWS.health())
        names = found.columns
        return [dict(zip(names, row, strict=True)) for row in sorted(found.fetchall(), key=lambda row: row[0])]


def _load(connection: duckdb.DuckDBPyConnection, name: str, entries: Sequence[Entry]) -> None:
    fields = [[getattr(entry, field) for entry in entries] for field in ("kind", "table", "key", "day", "body")]
    connection.execute(f"CREATE TEMP TABLE {name} AS {_INCOMING}", fields)


def _renew_views(connection: duckdb.DuckDBPyConnection) -> None:
    """They follow the catalogue. A user's own table or view of such a name is left alone."""
    listed = "SELECT lower(table_name), table_comment FROM information_schema.tables WHERE table_schema = 'main'"
    marks = dict(connection.execute(listed).fetchall())
    marks["table_health"] = marks.get("table_health") or "healthlib"  # format 1 did not mark it
    for name, sql in _VIEWS.all().items():
        mark = f"healthlib {fingerprint(sql)}"
        if (old := marks.get(name, "healthlib") or "") != mark and old.startswith("healthlib"):
            connection.execute(f"CREATE OR REPLACE VIEW {name} AS {sql}; COMMENT ON VIEW {name} IS '{mark}'")
