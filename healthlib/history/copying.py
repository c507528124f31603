"""Copy a whole history from one store to another."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from healthlib import phrases
from healthlib.errors import HistoryError
from healthlib.history.store import Database, Entry, batches


@dataclass(frozen=True)
class Copied:
    records: int
    already_there: int


def copy_history(source: Database, target: Database) -> Copied:
    """The target may be empty, or hold part of the source, as it does after a copy that was interrupted."""
    is_same = source.place == target.place
    if not is_same and not any(source.everything()):
        raise HistoryError(f"There is no history at {source.place} to copy. Check the place, or the config.")
    if is_same or source.revision() == target.revision():  # a server has several addresses
        raise HistoryError(f"{target.place} is the history that would be copied. Name another place.")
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

        for batch in batches(missing()):
            target.write(batch)
        if _digests(target) != wanted:
            raise HistoryError(
                f"The copy at {target.place} differs from the original, which is untouched. "
                "Stop whatever else writes to either, and copy again to a new place."
            )
    return Copied(len(wanted), len(present))


def _digests(store: Database) -> set[int]:
    """The entries themselves may not fit in memory."""
    return {hash(entry) for batch in store.everything() for entry in batch}
