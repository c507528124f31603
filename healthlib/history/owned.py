"""One config's part of a store: its records, under the names that it gives its tables."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from healthlib.history.overlay import Overlay
from healthlib.history.owners import Claim, Owner, names_by_id
from healthlib.history.records import Records
from healthlib.history.schema import SCHEMA, entries_of
from healthlib.history.store import Entry, Store
from healthlib.model.days import DayRange
from healthlib.model.records import Record

_OF_TABLES = [kind for kind in SCHEMA if kind != Claim.KIND]


class OwnedStore:
    def __init__(self, store: Store, owner: Owner) -> None:
        self.store, self.owner = store, owner
        self._claims: dict[str, Claim] | None = None  # as last read
        self._held = threading.local()

    @property
    def claims(self) -> dict[str, Claim]:
        """By id, and of every config."""
        return self._reload() if self._claims is None else self._claims

    def ids(self, also: Iterable[str] = ()) -> dict[str, str]:
        return self.owner.ids(self.claims, also)

    def entries(self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> list[Entry]:
        def fetch(ids: Mapping[str, str]) -> list[Entry]:
            wanted = None if tables is None else list({"", *(ids[name] for name in tables)})
            return self.store.read([*kinds, Claim.KIND], wanted, days)

        # The claims come along with the rows. A second trip is needed only when they turn out to be news.
        guess = self.owner.ids(self._claims or {}, tables or ())
        entries = fetch(guess)
        ids = self.owner.ids(self._learn(entries), tables or ())
        if any(ids[name] != guess[name] for name in tables or ()):
            entries = fetch(ids)
        own = {ids[name] for name in (ids if tables is None else tables)}
        return [entry for entry in entries if entry.table in own and entry.kind != Claim.KIND]

    def records(self, entries: Iterable[Entry], tables: Iterable[str] = ()) -> Records:
        return Records(entries, names_by_id(self.claims, self.ids(tables)), self.store.place)

    def write(self, put: Sequence[Record], delete: Sequence[Record] = (), claims: Sequence[Claim] = ()) -> None:
        """The first write claims all the config's tables. `claims` are changes to those that it has."""
        tables = {record.table for record in (*put, *delete)}
        is_claiming = bool(self.owner.new_claims(self.claims, tables))
        with self.exclusive() if is_claiming else nullcontext():
            if is_claiming:  # another config may have claimed the same names meanwhile
                self._reload()
            known = self.claims | {claim.key: claim for claim in claims}
            self._store(self._changes(put, delete), [*claims, *self.owner.new_claims(known, tables)])

    def amend(self, put: Sequence[Record], delete: Sequence[Record], claims: Sequence[Claim]) -> None:
        """A write that claims no table, so that a reader may do it."""
        self._store(self._changes(put, delete), claims)

    def rename(self, old: str, new: str, put: Sequence[Record], delete: Sequence[Record]) -> None:
        """In one write, which applies `put` and `delete` first. Rows under the new name join where they are free to."""
        with self.exclusive():
            known = self._reload()
            known = known | {claim.key: claim for claim in self.owner.new_claims(known, [old, new])}
            ids, edited = self.ids([old, new]), Overlay(self.store)
            edited.write(self._changes(put, delete))
            has_joined = _move_rows(edited, ids[new], ids[old])
            former, later = known[ids[old]], known[ids[new]]
            known[former.key] = replace(
                former,
                name=new,
                former_names=(*former.former_names, *later.former_names, old),
                source=later.source,
                listed=later.listed,
                scrubbed_for="" if has_joined else former.scrubbed_for,
            )
            for claim in [claim for claim in known.values() if later.key in (claim.key, claim.merged_into)]:
                known[claim.key] = replace(claim, merged_into=former.key)
            if later.key not in self.claims:
                del known[later.key]
            self._store(edited.changes, [claim for claim in known.values() if self.claims.get(claim.key) != claim])

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """A thread that holds it may take it again."""
        before = getattr(self._held, "lock", False)
        with nullcontext() if before else self.store.exclusive():
            self._held.lock = True
            try:
                yield
            finally:
                self._held.lock = before

    def _changes(self, put: Sequence[Record], delete: Sequence[Record]) -> list[Entry]:
        """A row that is deleted and put again as it was is left alone."""
        ids = self.ids(record.table for record in (*put, *delete))

        def id_of(name: str) -> str:
            return ids.get(name, name)

        old, new = ({entry.identity: entry for entry in entries_of(records, id_of)} for records in (delete, put))
        gone = [entry.deletion for identity, entry in old.items() if identity not in new]
        return [*gone, *(entry for identity, entry in new.items() if old.get(identity) != entry)]

    def _store(self, entries: Sequence[Entry], claims: Collection[Claim]) -> None:
        latest = {claim.key: claim for claim in claims}
        if entries or latest:
            self.store.write([*entries, *entries_of(latest.values(), str)])
            self._claims = self.claims | latest

    def _reload(self) -> dict[str, Claim]:
        return self._learn(self.store.read([Claim.KIND], None, None))

    def _learn(self, entries: Iterable[Entry]) -> dict[str, Claim]:
        records = Records((entry for entry in entries if entry.kind == Claim.KIND), {"": ""}, self.store.place)
        self._claims = {claim.key: claim for claim in records.of(Claim)}
        return self._claims


def _move_rows(store: Store, source: str, target: str) -> bool:
    """From one id to another, but not onto a row that is there. Returns whether there were any."""
    if not (later := store.read(_OF_TABLES, [source], None)):
        return False
    taken = {entry.identity for entry in store.read(_OF_TABLES, [target], None)}
    moved = [entry._replace(table=target) for entry in later]
    store.write([*(entry.deletion for entry in later), *(entry for entry in moved if entry.identity not in taken)])
    return True
