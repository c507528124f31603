"""A stand-in for the DuckDB history, which spares a third of each run. It passes the suite that all stores pass.

It is one file in the same place, so a test can copy, delete or search it. Only this process can open it, and it has
no SQL: a test that needs either is marked `real_history`.
"""

import pickle
import threading
from datetime import date

from healthlib.errors import HistoryError
from healthlib.history.duckdb.store import DuckDBStore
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
        self.require_writable, self.confirm_lock = real.require_writable, real.confirm_lock

    def read(self, kinds, tables, days):
        stored = self._kinds()
        return [
            entry
            for kind in kinds
            for entry in self._rows(stored, kind).values()
            if (tables is None or entry.table in tables)
            and (not days or entry.day is None or days.first <= entry.day <= days.last)
        ]

    def write(self, entries):
        with _WRITING:
            stored = self._kinds()
            changed = {kind: self._rows(stored, kind) for kind in {entry.kind for entry in entries}}
            for entry in entries:
                if not isinstance(entry.day, date | None):
                    raise HistoryError(f"Cannot use the history at {self.place}: {entry.day!r} is not a day.")
                changed[entry.kind].pop(entry.identity, None)
                if entry.values is not None:
                    changed[entry.kind][entry.identity] = entry
            packed = {kind: pickle.dumps(list(map(tuple, rows.values()))) for kind, rows in changed.items()}
            self.save(FORMAT_VERSION, stored | packed)

    def everything(self):
        if entries := self.read(list(self._kinds()), None, None):
            yield entries

    def compact(self):
        """Each write leaves nothing of what it replaced."""

    def save(self, version, kinds):
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_name(f"{self._path.name}.new")
        draft.write_bytes(_MAGIC + pickle.dumps((version, kinds)))
        draft.replace(self._path)

    def _kinds(self):
        """Each kind's rows, still packed."""
        if not self._path.exists():
            return {}
        version, kinds = pickle.loads(self._path.read_bytes().removeprefix(_MAGIC))
        require_known_format(version, self.place)
        return kinds

    def _rows(self, stored, kind):
        return {row[:4]: Entry(*row) for row in pickle.loads(stored[kind])} if kind in stored else {}
