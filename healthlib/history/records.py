"""The result of a read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypeVar

from healthlib.config import Table
from healthlib.history.definitions import bound
from healthlib.history.schema import codec_of
from healthlib.history.store import Entry, unreadable
from healthlib.model.profiles import DayProfile
from healthlib.model.records import Record
from healthlib.model.tables import TableState

R = TypeVar("R", bound=Record)


class Records:
    """Rows are decoded as they are asked for."""

    def __init__(self, entries: Iterable[Entry], names: Mapping[str, str], place: str) -> None:
        """`names` has each table's name by its id."""
        self._names, self._place = names, place
        self._rows: defaultdict[str, defaultdict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            self._rows[entry.table][entry.kind].append(entry)
        self._ids = {names[table_id]: table_id for table_id in self._rows}
        self._decoded: dict[tuple[type, str], list[Any]] = {}

    def of(self, kind: type[R], table: str | None = None) -> list[R]:
        """The records of one table, oldest first, or of all tables."""
        if table is None:
            return [record for name in sorted(self._ids) for record in self.of(kind, name)]
        if table not in self._ids:
            return []
        if (kind, table) not in self._decoded:
            self._decoded[kind, table] = sorted(self._decode(kind, table), key=_in_order)
        return list(self._decoded[kind, table])

    def one(self, kind: type[R], table: str, key: str | None = None) -> R | None:
        return next((record for record in self.of(kind, table) if key in (None, record.key)), None)

    def bound(self, table: Table) -> Table:
        """The table with its stored definition. The read must have included its state, unless it has one already."""
        return table if table.stored_as else bound(table, self.one(TableState, table.name))

    def state(self, table: Table) -> TableState | None:
        """None too if it is of another definition of the table."""
        state = self.one(TableState, table.name)
        return state if state and state.definition == bound(table, state).definition else None

    def profiles(self, table: Table) -> list[DayProfile]:
        """The days of the table's present definition."""
        definition = self.bound(table).definition
        return [profile for profile in self.of(DayProfile, table.name) if profile.key == definition]

    def _decode(self, kind: Any, table: str) -> list[Any]:
        table_id, codec = self._ids[table], codec_of(kind)
        try:
            if not hasattr(kind, "renamed"):
                return list(codec.records(self._rows[table_id], table))
            return [record.renamed(self._name_of) for record in codec.records(self._rows[table_id], table_id)]
        except (ValueError, TypeError, KeyError):
            raise unreadable(kind.KIND, table, self._place) from None

    def _name_of(self, table_id: str) -> str:
        return self._names.get(table_id, table_id)


def _in_order(record: Record) -> tuple[date, str]:
    return record.day or date.min, record.key
