"""One table's records of an older format, and the parts that several kinds have."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from healthlib.history.store import OldEntry
from healthlib.model.days import DayRange
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Verdict

T = TypeVar("T")
Body = dict[str, Any]


class OldTable:
    def __init__(self, table_id: str, name: str, entries: Sequence[OldEntry], place: str) -> None:
        self.id, self.name, self.place = table_id, name, place
        self._entries = sorted(entries)
        self._bodies: dict[str, dict[str, Body]] = {}

    def keyed(self, kind: str) -> dict[str, Body]:
        """Raises TypeError or ValueError for one that cannot be read."""
        if kind not in self._bodies:
            own = (entry for entry in self._entries if entry.kind == kind)
            self._bodies[kind] = {entry.key: dict(json.loads(entry.body)) for entry in own}
        return self._bodies[kind]

    def all(self, kind: str) -> list[Body]:
        return list(self.keyed(kind).values())

    def one(self, kind: str) -> Body:
        """Empty if there is none."""
        return self.keyed(kind).get("", {})


def decoded(kind: type[T], body: object) -> T:
    """Fields that the type has no more are left out."""
    record: T = _adapter(kind).validate_python(body)  # type: ignore[arg-type]
    return record


def series_key(body: Sequence[Any]) -> SeriesKey:
    """A segment was one column and its value."""
    *about, segment = (*body, None, None)[: len(SeriesKey._fields)]
    return decoded(SeriesKey, (*about, segment and [segment]))


def verdict(body: Mapping[str, Any]) -> Verdict:
    reason = Reason.text(body["message"])
    # Sent as text, its figures would be rounded by a general sentence, which does not say that they are of past days.
    if not body.get("item") and (match := re.match(r"Rewritten on (\d+) past (\w+?)s? \((.+?)\)\.", body["message"])):
        reason = Reason.of("rewritten", count=int(match[1]), period=match[2], days=match[3])
    return decoded(Verdict, {**body, "reason": reason})


def verdicts(bodies: Iterable[Mapping[str, Any]]) -> tuple[Verdict, ...]:
    return tuple(map(verdict, bodies))


def days_of(ranges: Iterable[Mapping[str, Any]]) -> list[date]:
    return [day for body in ranges for day in decoded(DayRange, body)]


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
