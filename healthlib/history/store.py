"""What a database must do to hold a history: keep typed rows by key, and write several at once or none."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import Any, NamedTuple, Protocol

from healthlib.errors import HistoryError
from healthlib.model.days import DayRange

FORMAT_VERSION = 3

# One write is one load job in BigQuery, which takes 1,500 a day, of up to 4,000 partitions each.
BATCH_ROWS = 100_000
BATCH_DAYS = 3900

Identity = tuple[str, str, date | None, str]


class Entry(NamedTuple):
    """A row of the table `kind`. Its values are in the order of that table's columns. None means: delete it."""

    kind: str
    table: str  # the id of a watched table
    day: date | None
    key: str
    values: tuple[Any, ...] | None

    @property
    def identity(self) -> Identity:
        return self.kind, self.table, self.day, self.key

    @property
    def deletion(self) -> "Entry":
        return self._replace(values=None)


class OldEntry(NamedTuple):
    """A record of format 1 or 2, as JSON."""

    kind: str
    table: str
    key: str
    body: str


# From each table's old records, in the order of the tables' names, to its rows.
Convert = Callable[[Iterable[list[OldEntry]]], Iterable[Entry]]


class OldFormatError(HistoryError):
    """It has to be upgraded before it is used."""


class TakenOverError(HistoryError):
    """This run has lost the lock to another, which does its work."""


class Store(Protocol):
    """Every method raises HistoryError on failure. A store that does not exist yet reads as empty."""

    place: str  # where it is, for messages

    def read(self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> list[Entry]:
        """In any order. `days` does not filter rows that have no day."""

    def write(self, entries: Sequence[Entry]) -> None:
        """All or nothing. No two of the entries share an identity."""

    def revision(self) -> Hashable:
        """Cheap to ask for, and different after every write by any process. No two histories share one."""

    def exclusive(self) -> AbstractContextManager[object]:
        """Held by one run at a time. It waits for the holder, and frees itself if the holder dies."""

    def compact(self) -> None:
        """Write it anew, with no trace of what was replaced. The caller holds `exclusive`."""


class Database(Store, Protocol):
    """A store that lasts."""

    def everything(self) -> Iterator[list[Entry]]:
        """All rows of all kinds, a batch at a time."""

    def confirm_lock(self) -> None:
        """Raise TakenOverError if this thread held `exclusive`, and has lost it."""

    def require_writable(self) -> None:
        """As far as that shows without writing."""

    def old_entries(self) -> Iterator[list[OldEntry]]:
        """Of an older format: each table's, in the order of their names."""

    def upgrade(self, convert: Convert) -> None:
        """All or nothing, and nothing if its format is the present one. The caller holds `exclusive`."""


def batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """As many as one write can take."""
    batch: list[Entry] = []
    days: set[date | None] = set()
    for entry in entries:
        batch.append(entry)
        days.add(entry.day)
        if len(batch) >= BATCH_ROWS or len(days) >= BATCH_DAYS:
            yield batch
            batch, days = [], set()
    if batch:
        yield batch


def damaged(place: str, what: str) -> HistoryError:
    return HistoryError(
        f"The history at {place} is damaged: {what}. It was left as it is. Move it aside, with any .wal file beside "
        "it, and restore a backup in its place. With no backup, the next run starts again from what the sources still "
        "hold, without labels, mutes or incidents."
    )


def unreadable(kind: str, table: str, place: str) -> HistoryError:
    whose = f" of {table}" if table else ""
    return damaged(place, f"a record{whose} in {kind} cannot be decoded")


def require_known_format(version: int, place: str) -> None:
    if version > FORMAT_VERSION:
        raise HistoryError(
            f"The history at {place} has format {version}, and this healthlib reads up to {FORMAT_VERSION}. "
            "It was left untouched. Upgrade healthlib."
        )


def require_present_format(version: int, place: str) -> None:
    require_known_format(version, place)
    if version < FORMAT_VERSION:
        raise OldFormatError(
            f"The history at {place} has an older format, which may hold personal values. "
            "Run `healthlib history` with its config, which upgrades it, and try again."
        )
