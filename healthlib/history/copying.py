"""Copy a whole history from one store to another."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import chain

from healthlib import phrases
from healthlib.errors import HistoryError
from healthlib.history.store import FORMAT_VERSION, Database, Entry, Store

# One write is one load job in BigQuery, which takes 1,500 a day, of up to 4,000 partitions each.
BATCH_CHARACTERS = 50_000_000
BATCH_DAYS = 3900


@dataclass(frozen=True)
class Copied:
    records: int
    already_there: int


def copy_history(source: Database, target: Store) -> Copied:
    """The target may be empty, or hold part of the source, as it does after a copy that was interrupted."""
    if source.place == target.place:
        raise HistoryError(f"{target.place} is the history that would be copied. Name another place.")
    if not any(source.everything()):
        raise HistoryError(f"There is no history at {source.place} to copy. Check the place, or the config.")
    if (source.version() or 0) < FORMAT_VERSION:
        raise HistoryError(
            f"The history at {source.place} has an older format, which may hold personal values. Nothing was copied. "
            "Run `healthlib history` with its config, which upgrades it, and copy again."
        )
    with source.exclusive(), target.exclusive():
        present = _digests(target)
        if present and (foreign := present - _digests(source)):
            raise HistoryError(
                f"The history at {target.place} holds {phrases.plural(len(foreign), 'record')} that the one at "
                f"{source.place} does not, and two histories cannot be mixed. Nothing was copied. Name a new place."
            )
        wanted: set[int] = set()

        def missing() -> Iterator[Entry]:
            for entry in chain.from_iterable(source.everything()):
                wanted.add(digest := hash(entry))
                if digest not in present:
                    yield entry

        for batch in _batches(missing()):
            target.write(batch)
        if _digests(target) != wanted:
            raise HistoryError(
                f"The copy at {target.place} differs from the original, which is untouched. "
                "Stop whatever else writes to either, and copy again to a new place."
            )
    return Copied(len(wanted), len(present))


def _digests(store: Store) -> set[int]:
    """The entries themselves may not fit in memory."""
    return {hash(entry) for batch in store.everything() for entry in batch}


def _batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    days: set[date | None] = set()
    size = 0
    for entry in entries:
        batch.append(entry)
        days.add(entry.day)
        size += len(entry.body or "")
        if size >= BATCH_CHARACTERS or len(days) >= BATCH_DAYS:
            yield batch
            batch, days, size = [], set(), 0
    if batch:
        yield batch
