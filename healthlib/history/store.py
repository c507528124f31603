"""What a database must do to hold a history: keep entries by key, and write several at once or none."""

import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import Any, Protocol

from healthlib.errors import HistoryError
from healthlib.model.days import DayRange

FORMAT_VERSION = 2


@dataclass(frozen=True, slots=True)
class Entry:
    """A record as JSON. (kind, table, key) identifies it, and fixes its day. No body means: delete it."""

    kind: str
    table: str
    key: str
    day: date | None
    body: str | None


class Store(Protocol):
    """Every method raises HistoryError on failure. A store that does not exist yet reads as empty."""

    place: str  # where it is, for messages

    def read(
        self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None, bodies: bool = True
    ) -> list[Entry]:
        """The live entries, in any order. `days` does not filter entries that have no day.

        Without `bodies`, a store may spare the cost of reading them and give "" for each.
        """

    def write(self, entries: Sequence[Entry]) -> None:
        """All or nothing. No two of the entries share an identity."""

    def everything(self) -> Iterator[list[Entry]]:
        """All live entries of all kinds, a batch at a time."""

    def revision(self) -> Hashable:
        """Cheap to ask for, and different after every write by any process."""

    def exclusive(self) -> AbstractContextManager[object]:
        """Held by one alert run at a time. It waits for the holder, and frees itself if the holder dies."""


class Database(Store, Protocol):
    """A store as a whole, and what its upkeep needs."""

    def version(self) -> int | None:
        """Its format. None if it does not exist yet."""

    def compact(self) -> None:
        """Write it anew in the present format, with no result of what was replaced. The caller holds `exclusive`."""


def damaged(place: str, what: str) -> HistoryError:
    return HistoryError(
        f"The history at {place} is damaged: {what}. It was left as it is. Move it aside, with any .wal file beside "
        "it, and restore a backup in its place. With no backup, the next run starts again from what the sources still "
        "hold, without labels, mutes or incidents."
    )


def unreadable(entry: Entry, place: str) -> HistoryError:
    return damaged(place, f"a {entry.kind} record{f' of {entry.table}' if entry.table else ''} cannot be decoded")


def fields_of(entry: Entry, place: str) -> dict[str, Any]:
    """Its body, for code that does not know its kind's type."""
    try:
        fields = json.loads(entry.body or "")
    except ValueError:
        fields = None
    if not isinstance(fields, dict):
        raise unreadable(entry, place)
    return fields


def require_known_format(version: int, place: str) -> None:
    if version > FORMAT_VERSION:
        raise HistoryError(
            f"The history at {place} has format {version}, and this healthlib reads up to {FORMAT_VERSION}. "
            "It was left untouched. Upgrade healthlib."
        )
