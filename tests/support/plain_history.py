"""A stand-in for the DuckDB history, which spares a third of each run. It passes the suite that all stores pass.

It is one file in the same place, so a test can copy, delete or search it. Only this process can open it, and it has
no SQL: a test that needs either is marked `real_history`.
"""

import pickle
import threading
from datetime import date

from healthlib.errors import HistoryError
from healthlib.history.duckdb import DuckDBStore
from healthlib.history.store import FORMAT_VERSION, Entry, require_known_format

_MAGIC = b"plain history\n"
_WRITING = threading.Lock()


def open_history(path, wait):
    """A file that something else made, such as the history of an older release, goes to the real store."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                return DuckDBStore(path, wait)
    return PlainStore(path, wait)


class PlainStore:
    def __init__(self, path, wait):
        self._path, real = path.resolve(), DuckDBStore(path, wait)
        self.place, self.revision, self.exclusive = real.place, real.revision, real.exclusive

    def read(self, kinds, tables, days, bodies=True):
        return [
            Entry(kind, table, key, day, body if bodies else "")
            for (kind, table, key), (day, body) in self._rows().items()
            if kind in kinds
            and (tables is None or table in tables)
            and (not days or day is None or days.first <= day <= days.last)
        ]

    def write(self, entries):
        with _WRITING:
            rows = self._rows()
            for entry in entries:
                if not isinstance(entry.day, date | None):
                    raise HistoryError(f"Cannot use the history at {self.place}: {entry.day!r} is not a day.")
                rows.pop(identity := (entry.kind, entry.table, entry.key), None)
                if entry.body is not None:
                    rows[identity] = entry.day, entry.body
            self.save(FORMAT_VERSION, rows)

    def everything(self):
        rows = self._rows()
        for table in sorted({table for _, table, _ in rows}):
            yield [Entry(*identity, *rest) for identity, rest in rows.items() if identity[1] == table]

    def version(self):
        return FORMAT_VERSION if self._path.exists() else None

    def compact(self):
        """Each write leaves nothing of what it replaced."""

    def save(self, version, rows):
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f"{self._path.name}.new")
        draft.write_bytes(_MAGIC + pickle.dumps((version, rows)))
        draft.replace(self._path)

    def _rows(self):
        if not self._path.exists():
            return {}
        version, rows = pickle.loads(self._path.read_bytes().removeprefix(_MAGIC))
        require_known_format(version, self.place)
        return rows
