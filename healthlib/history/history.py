"""A config's history. It is brought up to date before it is used: its format, and which of its columns are private."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import date

from healthlib.config import Config, Table, load
from healthlib.errors import HealthlibError, HistoryError
from healthlib.history import scrubbing
from healthlib.history.overlay import Overlay
from healthlib.history.owned import OwnedStore
from healthlib.history.owners import Owner, privacy_of
from healthlib.history.records import R, Records
from healthlib.history.schema import kinds_of
from healthlib.history.secrets import Rules
from healthlib.history.store import Convert, Database, Entry, OldFormatError
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.records import Record
from healthlib.model.tables import Spend, TableState


class History:
    def __init__(self, store: Database, config: Config, convert: Convert) -> None:
        self.store = store  # with the tables of other configs
        self._config, self._convert = config, convert
        self._own = OwnedStore(store, Owner(config, store.place))
        self._shown = self._own  # or a stand-in in memory, where the store cannot be brought up to date
        self._shown_revision: Hashable = None  # of the store, when that was made

    def read(
        self, kinds: Sequence[type[Record]], tables: Sequence[str] | None = None, days: DayRange | None = None
    ) -> Records:
        """One trip to the database. `days` does not filter records that have no day."""
        entries = self._entries(kinds_of(kinds), tables, days)
        return self._records(entries, tables or ())

    def read_spans(self, kinds: Sequence[type[Record]], spans: Mapping[str, DayRange]) -> Records:
        """Each table's records on at least its own days. Tables whose days end in the same month share a trip."""
        groups: dict[tuple[int, int], dict[str, DayRange]] = {}
        for name, days in spans.items():
            groups.setdefault((days.last.year, days.last.month), {})[name] = days
        entries = []
        for group in groups.values():
            first = min(days.first for days in group.values())
            last = max(days.whole_days.last for days in group.values())
            entries += self._entries(kinds_of(kinds), list(group), DayRange(first, last))
        return self._records(entries, spans)

    def outlines(self, tables: Sequence[str], days: DayRange | None = None) -> Records:
        """Their profiles without the columns, which are most of the cost of reading them."""
        return self._records(self._entries([DayProfile.KIND], tables, days), tables)

    def stored_days(self, tables: Sequence[Table], days: DayRange) -> dict[str, set[date]]:
        """Those under each bound table's definition."""
        outlines = self.outlines([table.name for table in tables], days)
        return {table.name: {profile.day for profile in outlines.profiles(table)} for table in tables}

    def get(self, kind: type[R], table: str | None = None, days: DayRange | None = None) -> list[R]:
        return self.read([kind], None if table is None else [table], days).of(kind)

    def profiles(self, table: Table, days: DayRange | None = None) -> list[DayProfile]:
        return self.read([DayProfile, TableState], [table.name], days).profiles(table)

    def write(self, put: Iterable[Record] = (), delete: Iterable[Record] = ()) -> None:
        """All or nothing. To replace a profile or an inventory, delete it as it was read. Only changes are written."""
        put, delete = list(put), list(delete)
        if not put and not delete:
            return
        self._update()
        self._own.write(put, delete, scrubbing.newly_private(self._own, put))
        self._update()  # a column may have shown by its values that it is private

    def rename(self, old: str, new: str, put: Iterable[Record] = (), delete: Iterable[Record] = ()) -> None:
        """In one write, which applies `put` and `delete` first. Where both names have a record, the old one's stays."""
        if old != new:
            self._update()
            self._own.rename(old, new, list(put), list(delete))

    def present_name(self, former: str) -> str | None:
        """Of the config's table that once had this name."""
        self._entries([], [former], None)
        claims, ids = self._shown.claims, self._shown.ids()
        stored = {name: claims[ids[name]] for name in self._config.tables if ids[name] in claims}
        return next((name for name, claim in stored.items() if former in (claim.key, *claim.former_names)), None)

    def exclusive(self) -> AbstractContextManager[object]:
        return self._own.exclusive()

    def ids(self, tables: Sequence[str]) -> dict[str, str] | None:
        """For SQL of one's own. None if the store holds what must not be shown."""
        self._entries([], tables, None)
        return self._own.ids(tables) if self._shown is self._own else None

    def _records(self, entries: Sequence[Entry], tables: Iterable[str]) -> Records:
        return self._shown.records(entries, tables) if entries else Records((), {}, self.store.place)

    def _entries(self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> list[Entry]:
        if tables is not None and not tables:
            return []
        if self._shown is not self._own and self.store.revision() != self._shown_revision:
            self._shown = self._own
        # What says that the store is up to date comes along with the rows, which spares a trip.
        with suppress(OldFormatError):
            entries = self._shown.entries(kinds, tables, days)
            if not scrubbing.due(self._shown):
                return entries
        try:
            self._update()
        except HealthlibError:  # it may be read-only. Any other fault is met again
            self._shown_revision, self._shown = self.store.revision(), self._stand_in()
        return self._shown.entries(kinds, tables, days)

    def _update(self) -> None:
        try:
            due = scrubbing.due(self._own)
        except OldFormatError:
            with self.exclusive():
                self.store.upgrade(self._convert)
            due = scrubbing.due(self._own)
        if due:
            self._require_present_privacy(due)
            self._scrub(self._own)
        self._shown = self._own

    def _require_present_privacy(self, names: Sequence[str]) -> None:
        """A notebook may hold a config that has been edited since. What that would scrub is gone for good."""
        path = self._config.path
        saved = load(path).tables if path.is_file() else {}
        if any(name in saved and privacy_of(saved[name]) != self._own.owner.privacy[name] for name in names):
            raise HistoryError(f"The private columns in {path} have changed since it was opened. Open it again.")

    def _stand_in(self) -> OwnedStore:
        stand_in = OwnedStore(Overlay(self.store), self._own.owner)
        try:
            self._scrub(stand_in)
        except OldFormatError:
            stand_in = OwnedStore(Overlay(self.store, hides=True), self._own.owner)
            stand_in.store.write(list(self._convert(self.store.old_entries())))
            self._scrub(stand_in)
        return stand_in

    def _scrub(self, store: OwnedStore) -> None:
        if names := scrubbing.due(store):
            scrubbing.scrub(store, {name: Rules.of(self._config.tables[name]) for name in names})


class Rehearsal(History):
    """For a dry run. It reads its own writes, and only the bytes that were billed are stored."""

    def __init__(self, real: History) -> None:
        super().__init__(real.store, real._config, real._convert)
        real.get(Spend, "")  # which brings it up to date
        self._real = real
        self._own = self._shown = OwnedStore(Overlay(real._shown.store), real._own.owner)

    def write(self, put: Iterable[Record] = (), delete: Iterable[Record] = ()) -> None:
        put = list(put)
        self._real.write(record for record in put if isinstance(record, Spend))
        super().write((record for record in put if not isinstance(record, Spend)), delete)
