"""Several configs in one history, each with its own tables.

The history records which config file owns each table name, and the name "" of what belongs to no table. A name that
another config owns already is stored as "orders [prod.toml]". Bodies always have the name that the config uses.
"""

import json
import os
import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import chain, count
from pathlib import Path

from healthlib.config import Config, load
from healthlib.config.resolved import fingerprint
from healthlib.errors import HealthlibError
from healthlib.history.store import Database, Entry, fields_of, unreadable
from healthlib.model.days import DayRange

OWNER = "owner"  # the kind of a claim. Its key is the name that the table is stored under
_MESSAGES = ("message", "delivery")  # format 1 kept those of every config under ""


@dataclass(frozen=True)
class Claim:
    config: str  # the file's path from the history's project folder, which is the same after a move
    name: str
    source: str  # a fingerprint of where the config finds the table, by which it is known in another file
    listed: bool  # when the config last wrote


class OwnedStore:
    """One config's part of a store. Reading claims nothing; the first write claims all the config's tables."""

    def __init__(self, store: Database, config: Config) -> None:
        self.whole = store  # with the tables of other configs
        self.place = store.place
        file = config.path.resolve()
        # A history in BigQuery lies in no folder, and each machine has its own checkout, so the name alone counts.
        self._home = file.parent if config.settings.history.bigquery else _project_folder(Path(store.place))
        self._me = Path(os.path.relpath(file, self._home) if file.anchor == self._home.anchor else file).as_posix()
        self._sources = {
            name: fingerprint(name, table.address, table.connection and table.connection.model_dump(exclude_unset=True))
            for name, table in config.tables.items()
        }
        self._claims: dict[str, Claim] | None = None  # as last read
        self._held = threading.local()

    def read(
        self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None, bodies: bool = True
    ) -> list[Entry]:
        if tables is not None and not tables:
            return []

        def fetch(names: Mapping[str, str]) -> list[Entry]:
            stored = None if tables is None else list({"", *(names[name] for name in tables)})
            return self.whole.read([*kinds, OWNER] if bodies else kinds, stored, days, bodies)

        # The claims come along with the records. A second trip is needed only when they turn out to be news.
        guess = self._names((self._claims or {}) if bodies else self._known(), tables or ())
        entries = fetch(guess)
        names = self._names(self._learn(entries), tables or ()) if bodies else guess
        if any(names[name] != guess[name] for name in tables or ()):
            entries = fetch(names)
        return [each for each in _own(entries, names, self.place) if tables is None or each.table in tables]

    def write(self, entries: Sequence[Entry]) -> None:
        tables = {entry.table for entry in entries}
        with nullcontext() if not self._unclaimed(self._known(), tables) else self.exclusive():
            # Read again under the lock, as another config may be claiming the same names.
            claims = self._reload() if self._unclaimed(self._known(), tables) else self._known()
            new, names = self._unclaimed(claims, tables), self._names(claims, tables)
            stored = [
                each if each.kind == OWNER or _is_shared(each) else replace(each, table=names[each.table])
                for each in entries
            ]
            stored += [Entry(OWNER, "", key, None, json.dumps(asdict(claim))) for key, claim in new.items()]
            self.whole.write(list({(each.kind, each.table, each.key): each for each in stored}.values()))
            self._claims = claims | new

    def everything(self) -> Iterator[list[Entry]]:
        names = self._names(self._reload())
        for batch in self.whole.everything():
            claims = [each for each in batch if each.kind == OWNER and each.key in names.values()]
            if own := [*claims, *_own(batch, names, self.place)]:
                yield own

    def stored_names(self, tables: Iterable[str]) -> dict[str, str]:
        return self._names(self._known(), tables)

    def revision(self) -> Hashable:
        return self.whole.revision()

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """A thread that holds it may take it again."""
        before = getattr(self._held, "lock", False)
        with nullcontext() if before else self.whole.exclusive():
            self._held.lock = True
            try:
                yield
            finally:
                self._held.lock = before

    def _known(self) -> dict[str, Claim]:
        return self._reload() if self._claims is None else self._claims

    def _reload(self) -> dict[str, Claim]:
        return self._learn(self.whole.read([OWNER], [""], None))

    def _learn(self, entries: Iterable[Entry]) -> dict[str, Claim]:
        claims = {}
        for entry in (each for each in entries if each.kind == OWNER):
            try:
                claims[entry.key] = Claim(**fields_of(entry, self.place))
            except TypeError:
                raise unreadable(entry, self.place) from None
        self._claims = claims
        return claims

    def _unclaimed(self, claims: Mapping[str, Claim], tables: Iterable[str]) -> dict[str, Claim]:
        """The claims that a write must add or renew."""
        wanted = {}
        for name, key in self._names(claims, tables).items():
            source = self._sources.get(name, claims[key].source if key in claims else "")
            wanted[key] = Claim(self._me, name, source, name in self._sources)
        return {key: claim for key, claim in wanted.items() if claims.get(key) != claim}

    def _names(self, claims: Mapping[str, Claim], also: Iterable[str] = ()) -> dict[str, str]:
        """The stored name of each table that this config lists or once listed, and of those in `also`."""
        me = self._me
        owner = me if any(claim.config == me for claim in claims.values()) else self._former_name(claims)
        names = {claim.name: key for key, claim in claims.items() if claim.config == owner}
        alike = {key: claim for key, claim in claims.items() if claim.name not in names and self._is_alike(claim)}
        listed = {config: self._listed_by(config) for config in {claim.config for claim in alike.values()}}
        for key, claim in alike.items():  # a table that moved here from another config brings its history
            if (tables := listed[claim.config]) is not None and claim.name not in tables:
                names.setdefault(claim.name, key)
        taken = {*claims}
        for name in (each for each in ("", *self._sources, *also) if each not in names):
            choices = chain([name, f"{name} [{me}]"], (f"{name} [{me} {number}]" for number in count(2)))
            names[name] = next(each for each in choices if each not in taken)
            taken.add(names[name])
        return names

    def _is_alike(self, claim: Claim) -> bool:
        return self._sources.get(claim.name) == claim.source

    def _former_name(self, claims: Mapping[str, Claim]) -> str | None:
        """A config that is new to the history was renamed, if it has half the tables of a file that is gone."""
        listed = Counter(claim.config for claim in claims.values() if claim.listed)
        alike = Counter(claim.config for claim in claims.values() if claim.listed and self._is_alike(claim))
        gone = [name for name in alike if 2 * alike[name] >= listed[name] and not (self._home / name).exists()]
        # After a move of several folders, dev/healthlib.toml is told from prod/healthlib.toml by how its path ends.
        ending = (self._home / self._me).resolve().parts[-2:]
        return max(gone, key=lambda name: (alike[name], Path(name).parts[-2:] == ending), default=None)

    def _listed_by(self, config: str) -> Mapping[str, object] | None:
        """The tables of another config. None if it cannot be read, as a typo must not cost it a table."""
        path = self._home / config
        try:
            return load(path).tables if path.exists() else {}
        except HealthlibError:
            return None


def _project_folder(history: Path) -> Path:
    return history.parent.parent if history.parent.name == "data" else history.parent


def _is_shared(entry: Entry) -> bool:
    return entry.kind in _MESSAGES and not entry.table


def _own(entries: Iterable[Entry], names: Mapping[str, str], place: str) -> Iterator[Entry]:
    """The entries that are stored under these names, as the config calls them."""
    called = {key: name for name, key in names.items()}
    for entry in entries:
        if _is_shared(entry):
            tables = fields_of(entry, place).get("incidents", ()) if entry.body else ()
            if any(names.get(table) == table for table in tables):
                yield entry
        elif entry.kind != OWNER and entry.table in called:
            yield entry if called[entry.table] == entry.table else replace(entry, table=called[entry.table])
