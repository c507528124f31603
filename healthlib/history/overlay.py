"""A store whose writes stay in memory, for a run that must leave no trace."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager

from healthlib.history.store import Entry, Store
from healthlib.model.days import DayRange


class Overlay:
    """It reads as `store` would after the writes. Only entries of the kinds that it `keeps` reach that store."""

    def __init__(self, store: Store, keeps: Collection[str] = ()) -> None:
        self.place = store.place
        self._store, self._keeps = store, keeps
        self._written: dict[tuple[str, str, str], Entry] = {}
        self._writes = 0

    def read(
        self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None, bodies: bool = True
    ) -> list[Entry]:
        own = [
            entry
            for entry in self._live()
            if entry.kind in kinds and (tables is None or entry.table in tables)
            if days is None or entry.day is None or days.first <= entry.day <= days.last
        ]
        return [*self._unchanged(self._store.read(kinds, tables, days, bodies)), *own]

    def write(self, entries: Sequence[Entry]) -> None:
        if kept := [entry for entry in entries if entry.kind in self._keeps]:
            self._store.write(kept)
        self._written = self._written | {(entry.kind, entry.table, entry.key): entry for entry in entries}
        self._writes += 1

    def everything(self) -> Iterator[list[Entry]]:
        yield from map(self._unchanged, self._store.everything())
        yield self._live()

    def revision(self) -> Hashable:
        return self._store.revision(), self._writes

    def exclusive(self) -> AbstractContextManager[object]:
        return self._store.exclusive()

    def _live(self) -> list[Entry]:
        return [entry for entry in self._written.values() if entry.body is not None]

    def _unchanged(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if (entry.kind, entry.table, entry.key) not in self._written]
