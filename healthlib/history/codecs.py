"""How records become rows, and rows records."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol

from pydantic import TypeAdapter, ValidationError

from healthlib.history.columns import Columns, Fields, Type, read_time, stored_time
from healthlib.history.store import Entry
from healthlib.model.tables import DayVersion, Inventory

Rows = Mapping[str, Sequence[Entry]]  # of one watched table, by kind

IDENTITY = ("table", "day", "key")


class Codec(Protocol):
    tables: dict[str, Columns]  # that hold its records

    def entries(self, record: Any, table_id: str) -> Iterator[Entry]: ...

    def records(self, rows: Rows, table: str) -> Iterator[Any]:
        """Raises ValueError or TypeError for rows that make no record."""


class OneRow:
    """A row for each record, and a column for each field."""

    def __init__(self, record_type: Any, leave_out: Sequence[str] = ()) -> None:
        self._type, self._kind = record_type, record_type.KIND
        self._fields = Fields(record_type, {*IDENTITY, *leave_out, *getattr(record_type, "DERIVED", ())})
        self._identity = [field.name for field in fields(record_type) if field.name in IDENTITY]
        self.tables = {self._kind: self._fields.columns}

    def entries(self, record: Any, table_id: str) -> Iterator[Entry]:
        yield Entry(self._kind, table_id, record.day, record.key, self._fields.values(record))

    def records(self, rows: Rows, table: str) -> Iterator[Any]:
        return (self._record(entry, table) for entry in rows[self._kind])

    def _record(self, entry: Entry, table: str, **more: Any) -> Any:
        identity = {"table": table, "day": entry.day, "key": entry.key}
        named = {name: identity[name] for name in self._identity}
        return self._type(**named, **self._fields.arguments(entry.values or ()), **more)


class Cached:
    """What can be worked out again is one column of JSON, and counts as absent if it cannot be read."""

    COLUMNS: Columns = {"contents": Type.TEXT}  # noqa: RUF012

    def __init__(self, record_type: Any) -> None:
        self._type = record_type
        self.tables = {record_type.KIND: self.COLUMNS}

    def entries(self, record: Any, table_id: str) -> Iterator[Entry]:
        contents = self._json.dump_json(record, exclude_defaults=True).decode()
        yield Entry(record.KIND, table_id, None, "", (contents,))

    def records(self, rows: Rows, table: str) -> Iterator[Any]:
        for entry in rows[self._type.KIND]:
            with suppress(ValidationError):
                yield replace(self._json.validate_json((entry.values or ("",))[0]), table=table)

    @cached_property
    def _json(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._type)


class Inventories(OneRow):
    """A row for the table, and one for each version of each day. The last has the day's checksum."""

    VERSIONS = "day_versions"

    def __init__(self) -> None:
        super().__init__(Inventory, leave_out=("versions", "checksums", "stale_days"))
        self.tables[self.VERSIONS] = {
            "definition": Type.TEXT,
            "seen_at": Type.TIME,
            "row_count": Type.INTEGER,
            "checksum": Type.TEXT,
            "is_stale": Type.BOOLEAN,
        }

    def entries(self, record: Inventory, table_id: str) -> Iterator[Entry]:
        yield from super().entries(record, table_id)
        for day in {*record.versions, *record.checksums, *record.stale_days}:
            # A source may give a checksum for a day that has no rows.
            counts: list[tuple[datetime | None, int]] = [
                (stored_time(at), rows) for at, rows in record.versions.get(day, ())
            ]
            counts = counts or [(None, 0)]
            for number, count in enumerate(counts, 1):
                is_last = number == len(counts)
                checked = (record.checksums.get(day), day in record.stale_days) if is_last else (None, False)
                yield Entry(self.VERSIONS, table_id, day, f"{record.key}/{number}", (record.key, *count, *checked))

    def records(self, rows: Rows, table: str) -> Iterator[Inventory]:
        in_order = sorted(rows[self.VERSIONS], key=lambda entry: (entry.day, int(entry.key.rpartition("/")[2])))
        for head in rows[Inventory.KIND]:
            versions: dict[Any, tuple[DayVersion, ...]] = {}
            checksums, stale_days = {}, set()
            for entry in in_order:
                definition, seen_at, count, checksum, is_stale = entry.values or ()
                if definition != head.key:
                    continue
                if count:
                    versions[entry.day] = (*versions.get(entry.day, ()), DayVersion(read_time(seen_at), count))
                if checksum:
                    checksums[entry.day] = checksum
                if is_stale:
                    stale_days.add(entry.day)
            yield self._record(head, table, versions=versions, checksums=checksums, stale_days=frozenset(stale_days))
