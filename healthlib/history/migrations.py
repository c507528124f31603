"""Bring a history up to date before it is used: its format, and which of its columns are private.

Format 2 is format 1 without the values of private columns. Every step can be repeated, and what says that it is done
is written last, so a run that dies leaves the rest to the next.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from healthlib.config import Config, Table, fingerprint, load
from healthlib.config.reading import read_text
from healthlib.errors import HealthlibError, HistoryError
from healthlib.history.owners import OwnedStore
from healthlib.history.scrubbing import Rules, scrubbed
from healthlib.history.store import FORMAT_VERSION, Database, Entry, fields_of
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.tables import Inventory, TableState
from healthlib.model.verdicts import Label
from healthlib.privacy.figures import BY_VALUES, MARK
from healthlib.privacy.names import EDITION

SCRUBBED = "scrubbed"  # the kind of the record that says what a table's entries were last scrubbed for


class UpToDateStore(OwnedStore):
    """A config's store, which shows no private value. It does nothing until it is first read or written."""

    def __init__(self, store: Database, config: Config, rules_of: Callable[[Table], Rules]) -> None:
        super().__init__(store, config)
        self._config, self._tables, self._rules_of = config, config.tables, rules_of
        self._done: dict[str, dict[str, Any]] | None = None  # each table's record, once all is up to date
        self._masks: dict[Entry, Entry] | None = None  # what stands in for entries that could not be replaced
        self._seen: int | None = None  # its format
        self._clean: set[str] = set()  # tables that a read has shown to be up to date
        self._recorded: set[str] = set()  # those of them that have a record to say so

    def read(
        self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None, bodies: bool = True
    ) -> list[Entry]:
        if self._done is None and self._masks is None and bodies and self._version == FORMAT_VERSION:
            # What says that nothing is to be done comes along with the records, which spares a trip.
            entries = super().read([*kinds, SCRUBBED], tables, days)
            if not self._due(entries, names := self._tables if tables is None else tables):
                self._clean.update(names)
                self._recorded.update(_records(entries, self.place))
                return [each for each in entries if each.kind != SCRUBBED]
        self._before_reading()
        return self._masked(super().read(kinds, tables, days, bodies))

    def write(self, entries: Sequence[Entry]) -> None:
        marked, news = _known_by_values(entries), {}
        measured = {each.table for each in entries if each.kind == TableState.KIND and each.body}
        unknown = (measured & self._tables.keys()) - self._recorded
        done = self._update() if marked or unknown or any(each.table not in self._clean for each in entries) else {}
        # A table's first days need no scrubbing, and say so as they are written.
        first = {name: _record(self._tables[name], []) for name in unknown - done.keys()}
        super().write([*_entries(first), *entries])
        done |= first
        for table, columns in marked.items():
            if table in self._tables and not columns <= set(known := done.get(table, {}).get("columns", ())):
                news[table] = _record(self._tables[table], sorted(columns.union(known)))
        self._scrub(news)
        done |= news

    def everything(self) -> Iterator[list[Entry]]:
        self._before_reading()
        return map(self._masked, super().everything())

    def is_masked(self) -> bool:
        """Whether the database still holds private values, which only a read through this store hides."""
        self._before_reading()
        return bool(self._masks)

    @property
    def _rules(self) -> dict[str, Rules]:
        return {name: self._rules_of(table) for name, table in self._tables.items()}

    @property
    def _version(self) -> int | None:
        if self._seen != FORMAT_VERSION:  # any other may have changed since
            self._seen = self.whole.version()
        return self._seen

    def _due(self, entries: Sequence[Entry], names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """A new record for each of these tables that was stored under other settings, or other lists of words."""
        done, stored = _records(entries, self.place), {each.table for each in entries if each.kind != Label.KIND}
        tables = [self._tables[name] for name in names if name in self._tables]
        wanted = {table.name: _record(table, []) for table in tables if table.name in stored or table.private}
        return {name: new for name, new in wanted.items() if done.get(name, {}).get("settings") != new["settings"]}

    def _masked(self, entries: list[Entry]) -> list[Entry]:
        return [self._masks.get(each, each) for each in entries] if self._masks else entries

    def _before_reading(self) -> None:
        if self._done is None and self._masks is None:
            version = self._version  # if this fails, nothing can be read either
            try:
                self._update(version)
            except HistoryError:  # it is read-only, so each reader hides the values anew
                self._masks = scrubbed(super().everything(), self._rules)

    def _update(self, version: int | None = None) -> dict[str, dict[str, Any]]:
        if self._done is None:
            version, done = version or self._version, {}
            if version and version < FORMAT_VERSION:
                self._upgrade()
            if version:
                entries = super().read([SCRUBBED, TableState.KIND], None, None)
                done, news = _records(entries, self.place), self._due(entries, self._tables)
                self._scrub(news, unfinished=any(done.get(name, {}).get("unfinished") for name in news))
                done |= news
            self._done, self._masks = done, None
        return self._done

    def _upgrade(self) -> None:
        with self.exclusive():
            if self.whole.version() == FORMAT_VERSION:  # another run was first
                return
            rules = {name: self._rules_of(table) for name, table in _with_neighbours(self._config).items()}
            # An older healthlib can write without the lock until the format has changed, hence the second look.
            for is_first in (True, False):
                if changes := scrubbed(self.whole.everything(), rules):
                    self.whole.write(list(changes.values()))
                if changes or is_first:
                    self.whole.compact()

    def _scrub(self, records: Mapping[str, dict[str, Any]], unfinished: bool = False) -> None:
        """Of tables whose private columns may have changed."""
        if not records:
            return
        rules = self._rules
        kinds = [DayProfile.KIND, Reading.KIND, Inventory.KIND]
        if unfinished or scrubbed([super().read(kinds, list(records), None)], rules):
            with self.exclusive():
                begun = _entries({name: {"settings": None, "unfinished": True} for name in records})
                super().write([*scrubbed(super().everything(), rules).values(), *begun])
                self.whole.compact()
        super().write(_entries(records))


def _with_neighbours(config: Config) -> dict[str, Table]:
    """Its tables, and those of the configs around it that share its history and keep values.

    Format 1 does not say which configs wrote it, and a value that the upgrade removes is gone for all of them.
    """

    def place(of: Config) -> object:
        history = of.settings.history
        dataset = re.split("[.:/]", history.bigquery.strip("` ")) if history.bigquery else None
        return dataset or (of.folder / Path(history.path).expanduser()).resolve()

    tables, folder = dict(config.tables), config.folder.resolve()
    roots = product((folder, folder.parent), ("*.toml", "*/*.toml"))
    for file in (file for root, pattern in roots for file in root.glob(pattern)):
        with suppress(HealthlibError, OSError):  # most such files are no configs
            if file.is_file() and "keep_values" in read_text(file) and place(other := load(file)) == place(config):
                for name, table in other.tables.items():
                    first = tables.get(name, table)  # format 1 has one set of records for a name
                    tables[name] = first.model_copy(update={"keep_values": (*first.keep_values, *table.keep_values)})
    return tables


def _record(table: Table, columns: list[str]) -> dict[str, Any]:
    """`columns` are those that are private for what they hold."""
    return {"settings": fingerprint(EDITION, sorted(table.private), sorted(table.keep_values)), "columns": columns}


def _records(entries: Iterable[Entry], place: str) -> dict[str, dict[str, Any]]:
    return {each.table: fields_of(each, place) for each in entries if each.kind == SCRUBBED}


def _entries(records: Mapping[str, dict[str, Any]]) -> list[Entry]:
    return [Entry(SCRUBBED, table, "", None, json.dumps(record)) for table, record in records.items()]


def _known_by_values(entries: Sequence[Entry]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for entry in entries:
        if entry.kind == DayProfile.KIND and entry.body and f'"{MARK}":{BY_VALUES}' in entry.body:
            columns = json.loads(entry.body)["columns"]
            marked = (each["name"] for each in columns if each.get("metrics", {}).get(MARK) == BY_VALUES)
            found.setdefault(entry.table, set()).update(marked)
    return found
