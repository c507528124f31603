"""One table's records of an older format, and the parts that several kinds have."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from healthlib.history.store import OldEntry, unreadable
from healthlib.model.days import DayRange
from healthlib.model.verdicts import Verdict

T = TypeVar("T")
Body = dict[str, Any]


class OldTable:
    def __init__(self, table_id: str, name: str, entries: Sequence[OldEntry], place: str) -> None:
        self.id, self.name, self.place = table_id, name, place
        self._bodies: dict[str, dict[str, Body]] = {}
        for entry in sorted(entries):
            try:
                self._bodies.setdefault(entry.kind, {})[entry.key] = dict(json.loads(entry.body))
            except (TypeError, ValueError):
                raise unreadable("healthlib_entries", name, place) from None

    def keyed(self, kind: str) -> dict[str, Body]:
        return self._bodies.get(kind, {})

    def all(self, kind: str) -> list[Body]:
        return list(self.keyed(kind).values())

    def one(self, kind: str) -> Body:
        """Empty if there is none."""
        return self.keyed(kind).get("", {})


def decoded(kind: type[T], body: object) -> T:
    """Fields that the type has no more are left out."""
    record: T = _adapter(kind).validate_python(body)  # type: ignore[arg-type]
    return record


def verdict(body: Mapping[str, Any]) -> Verdict:
    return decoded(Verdict, {**body, "reason": {"code": "text", "facts": {"text": body["message"]}}})


def verdicts(bodies: Iterable[Mapping[str, Any]]) -> tuple[Verdict, ...]:
    return tuple(map(verdict, bodies))


def days_of(ranges: Iterable[Mapping[str, Any]]) -> list[date]:
    return [day for body in ranges for day in decoded(DayRange, body)]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
