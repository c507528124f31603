"""The history in a DuckDB file.

DuckDB lets either one process write or several read. Every access here is therefore a short connection that
waits its turn, so that the scheduled job can write while a dashboard is open.
"""

import os
import random
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from healthlib import phrases
from healthlib.errors import HistoryError
from healthlib.history.store import FORMAT_VERSION, Entry, require_known_format
from healthlib.model.days import DayRange
from healthlib.sources.base import quoted

RUN_WAIT = timedelta(hours=1)

name_of, text_of = quoted('"'), quoted("'")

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
CREATE VIEW table_health AS
SELECT
    day AS partition_date,
    full_name AS table_full_name,
    role AS table_type,
    num_rows,
    c.name AS column_name,
    c.min AS min_value,
    c.max AS max_value,
    c.metrics.null_count AS num_empty_values,
    c.metrics.cardinality AS num_unique_values,
    c.metrics.cardinality / nullif(num_rows, 0) AS selectivity,
    (num_rows - c.metrics.null_count) / nullif(num_rows, 0) AS density
FROM (
    SELECT
        profile.day,
        json_extract_string(state.body, '$.full_name') AS full_name,
        json_extract_string(state.body, '$.role') AS role,
        CAST(json_extract_string(profile.body, '$.row_count') AS BIGINT) AS num_rows,
        unnest(from_json(json_extract(profile.body, '$.columns'), '[{{"name": "VARCHAR", "min": "VARCHAR",
            "max": "VARCHAR", "metrics": {{"null_count": "BIGINT", "cardinality": "BIGINT"}}}}]')) AS c
    FROM healthlib_entries AS profile
    JOIN (SELECT table_name, body FROM healthlib_entries WHERE kind = 'table') AS state
        ON profile.table_name = state.table_name
        AND split_part(profile.key, '/', 1) = json_extract_string(state.body, '$.definition')
    WHERE profile.kind = 'profile'
);
"""

_VERSION = "SELECT max(version) FROM healthlib_format"
_INCOMING = (
    "SELECT unnest(?::VARCHAR[]) AS kind, unnest(?::VARCHAR[]) AS table_name, unnest(?::VARCHAR[]) AS key, "
    "unnest(?::DATE[]) AS day, unnest(?::VARCHAR[]) AS body"
)

# One process cannot open a file for reading and for writing at once, so its threads take turns too.
_TURNS: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


class DuckDBStore:
    def __init__(self, path: Path, wait: timedelta) -> None:
        self._path = path.resolve()
        self._wait = wait

    @property
    def place(self) -> str:
        return str(self._path)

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
        fields = [[getattr(entry, name) for entry in entries] for name in ("kind", "table", "key", "day", "body")]
        with self._connect(read_only=False) as connection:
            connection.begin()
            connection.execute(f"CREATE TEMP TABLE incoming AS {_INCOMING}", fields)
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
            [(name,)] = connection.execute("SELECT current_database()").fetchall()
            connection.execute(
                f"CHECKPOINT; ATTACH {text_of(str(draft))} AS healthlib_draft (TYPE duckdb);"
                f"COPY FROM DATABASE {name_of(name)} TO healthlib_draft;"
                f"UPDATE healthlib_draft.healthlib_format SET version = {FORMAT_VERSION};"
                "CHECKPOINT healthlib_draft; DETACH healthlib_draft"
            )
            shutil.copymode(self._path, draft)
            # While the old file is open, nobody can write to it what the copy lacks. Windows replaces no open file.
            if os.name == "nt":
                connection.close()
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
            if not read_only:  # opening to write may change the file, so the format is checked before
                self._open(read_only=True).close()
            with self._open(read_only) as connection:
                yield connection

    def _open(self, read_only: bool) -> duckdb.DuckDBPyConnection:
        deadline = time.monotonic() + self._wait.total_seconds()
        while True:
            try:
                file = self._path.stat()
                connection = duckdb.connect(self._path, read_only=read_only, config=_CONFIG)
                if os.path.samestat(file, self._path.stat()):
                    break
                connection.close()  # it was compacted meanwhile, and this may be the old file
            except duckdb.IOException as error:
                if not any(sign in str(error) for sign in ("Could not set lock", "another process")):
                    raise
                if time.monotonic() > deadline:
                    raise HistoryError(
                        f"The history at {self._path} stayed locked for {phrases.duration(self._wait)}. "
                        "Close the program that has it open, such as a SQL client or a notebook."
                    ) from None
                time.sleep(random.uniform(0.005, 0.06))
        try:
            [(version,)] = connection.execute(_VERSION).fetchall()
            require_known_format(version, self.place)
        except BaseException as error:
            connection.close()
            if isinstance(error, duckdb.CatalogException):
                raise HistoryError(
                    f"{self._path} is a database, but not a healthlib history. Set history.path to a new file."
                ) from None
            raise
        return connection

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise HistoryError(
                f"Cannot use the history at {self._path}: {reason.rstrip('.')}. "
                "Check the path, its permissions and the free disk space."
            ) from None
