"""Typed records, read from and written to a store as JSON entries."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from healthlib.config import Table
from healthlib.history.definitions import bound
from healthlib.history.store import Entry, Store, unreadable
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.records import Record
from healthlib.model.tables import TableState

R = TypeVar("R", bound=Record)


@cache
def _codec(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def entries_of(put: Iterable[Record], delete: Iterable[Record]) -> list[Entry]:
    """For one write. Of records with one identity, the last that is put counts."""
    bodies = [(record, None) for record in delete] + [
        (record, _codec(type(record)).dump_json(record, exclude_defaults=True).decode()) for record in put
    ]
    return list({(r.KIND, r.table, r.key): Entry(r.KIND, r.table, r.key, r.day, body) for r, body in bodies}.values())


class Records:
    """The result of one read, which is decoded as it is asked for."""

    def __init__(self, entries: Iterable[Entry], place: str) -> None:
        self._place = place
        self._entries: dict[str, dict[str, list[Entry]]] = {}
        for entry in sorted(entries, key=lambda entry: (entry.day or date.min, entry.key)):
            self._entries.setdefault(entry.kind, {}).setdefault(entry.table, []).append(entry)

    def of(self, kind: type[R], table: str | None = None, prefix: str = "") -> list[R]:
        """The records of one table, oldest first, or of all tables. `prefix` narrows them by key."""
        by_table = self._entries.get(kind.KIND, {})
        groups = by_table.values() if table is None else [by_table.get(table, [])]
        return [self._decoded(kind, entry) for group in groups for entry in group if entry.key.startswith(prefix)]

    def _decoded(self, kind: type[R], entry: Entry) -> R:
        try:
            record: R = _codec(kind).validate_json(entry.body or "")
        except ValidationError:
            raise unreadable(entry, self._place) from None
        return record

    def one(self, kind: type[R], table: str) -> R | None:
        return next(iter(self.of(kind, table)), None)

    def bound(self, table: Table) -> Table:
        """The table with its stored definition. The read must have included its state, unless it has one already."""
        return table if table.stored_as else bound(table, self.one(TableState, table.name))

    def state(self, table: Table) -> TableState | None:
        """None too if it is of another definition of the table."""
        state = self.one(TableState, table.name)
        return state if state and state.definition == bound(table, state).definition else None

    def profiles(self, table: Table) -> list[DayProfile]:
        """The days of the table's present definition."""
        return self.of(DayProfile, table.name, f"{self.bound(table).definition}/")


class History:
    def __init__(self, store: Store) -> None:
        self.store = store

    def read(
        self, kinds: Sequence[type[Record]], tables: Sequence[str] | None = None, days: DayRange | None = None
    ) -> Records:
        """One trip to the database. `days` does not filter records that have no day."""
        return Records(self.store.read([kind.KIND for kind in kinds], tables, days), self.store.place)

    def read_spans(self, kinds: Sequence[type[Record]], spans: Mapping[str, DayRange]) -> Records:
        """Each table's records on at least its own days. Tables whose days end in the same month share a trip."""
        groups: dict[tuple[int, int], dict[str, DayRange]] = {}
        for name, days in spans.items():
            groups.setdefault((days.last.year, days.last.month), {})[name] = days
        entries = []
        for group in groups.values():
            days = DayRange(
                min(each.first for each in group.values()), max(each.whole_days.last for each in group.values())
            )
            entries += self.store.read([kind.KIND for kind in kinds], list(group), days)
        return Records(entries, self.store.place)

    def stored_days(self, tables: Sequence[Table], days: DayRange) -> dict[str, set[date]]:
        """The days that are stored under each bound table's definition, without the cost of reading them."""
        prefixes = {table.name: f"{table.definition}/" for table in tables}
        found: dict[str, set[date]] = {name: set() for name in prefixes}
        for entry in self.store.read([DayProfile.KIND], list(prefixes), days, bodies=False):
            if entry.day and entry.key.startswith(prefixes[entry.table]):
                found[entry.table].add(entry.day)
        return found

    def get(self, kind: type[R], table: str | None = None, days: DayRange | None = None) -> list[R]:
        return self.read([kind], None if table is None else [table], days).of(kind)

    def profiles(self, table: Table, days: DayRange | None = None) -> list[DayProfile]:
        return self.read([DayProfile, TableState], [table.name], days).profiles(table)

    def write(self, put: Iterable[Record] = (), delete: Iterable[Record] = ()) -> None:
        """All or nothing."""
        if entries := entries_of(put, delete):
            self.store.write(entries)

    def exclusive(self) -> AbstractContextManager[object]:
        return self.store.exclusive()
