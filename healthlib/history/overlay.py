"""A store whose writes stay in memory, for work that must leave no trace, or cannot."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext

from healthlib.history.store import Entry, Identity, Store
from healthlib.model.days import DayRange


class Overlay:
    """It reads as `store` would after the writes. If it `hides` that store, it holds only what is written."""

    def __init__(self, store: Store, hides: bool = False) -> None:
        self.place = store.place
        self._store, self._hides = store, hides
        self._written: dict[Identity, Entry] = {}
        self._writes = 0

    @property
    def changes(self) -> list[Entry]:
        return list(self._written.values())

    def read(self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> list[Entry]:
        written = self._written
        stored = [] if self._hides else self._store.read(kinds, tables, days)
        own = [
            entry
            for entry in written.values()
            if entry.values is not None and entry.kind in kinds and (tables is None or entry.table in tables)
            if days is None or entry.day is None or days.first <= entry.day <= days.last
        ]
        return [*(entry for entry in stored if entry.identity not in written), *own]

    def write(self, entries: Sequence[Entry]) -> None:
        self._written = self._written | {entry.identity: entry for entry in entries}
        self._writes += 1

    def revision(self) -> Hashable:
        return self._store.revision(), self._writes

    def exclusive(self) -> AbstractContextManager[object]:
        return nullcontext()

    def compact(self) -> None:
        """Memory keeps nothing of what was replaced."""
