"""Which stored table each name of a config means. Several configs may share a history, each with its own tables.

A table's id is the name under which it was first stored, or "orders [prod.toml]" where that was taken. What belongs to
no table, such as the last run, has the name "".
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, count
from pathlib import Path
from typing import ClassVar

from healthlib.config import Config, Table, fingerprint, load
from healthlib.errors import HealthlibError
from healthlib.privacy.names import EDITION


@dataclass(frozen=True)
class Claim:
    """A stored table's id, and whose it is."""

    KIND: ClassVar[str] = "tables"
    table: ClassVar[str] = ""
    day: ClassVar[None] = None

    key: str  # the id
    name: str
    config: str | None = None  # the file's path from the history's project folder. None until one names the table
    source: str = ""  # a fingerprint of where the config finds the table, by which it is known in another file
    listed: bool = False  # when the config last wrote
    scrubbed_for: str = ""  # the `privacy_of` that its rows obey
    private_columns: tuple[str, ...] = ()  # those whose values have shown it
    former_names: tuple[str, ...] = ()
    merged_into: str | None = None  # the id that has its rows. Rows of other tables may still name this one


Claims = Mapping[str, Claim]  # by id


def privacy_of(table: Table) -> str:
    return fingerprint(EDITION, sorted(table.private), sorted(table.keep_values))


class Owner:
    """One config among those of a history."""

    def __init__(self, config: Config, place: str) -> None:
        file = config.path.resolve()
        # A history on a server lies in no folder, and each machine has its own checkout, so the name alone counts.
        self._home = _project_folder(Path(place)) if config.settings.history.is_file else file.parent
        self._me = Path(os.path.relpath(file, self._home) if file.anchor == self._home.anchor else file).as_posix()
        self._sources = {
            name: fingerprint(name, table.address, table.connection and table.connection.model_dump(exclude_unset=True))
            for name, table in config.tables.items()
        }
        self.privacy = {name: privacy_of(table) for name, table in config.tables.items()}

    def ids(self, claims: Claims, also: Iterable[str] = ()) -> dict[str, str]:
        """Of each table that this config lists or once listed, and of those in `also`."""
        live, me = [claim for claim in claims.values() if not claim.merged_into], self._me
        owner = me if any(claim.config == me for claim in live) else self._former_name(live)
        ids = {claim.name: claim.key for claim in live if owner and claim.config == owner}
        for claim in self._moved_here([claim for claim in live if claim.name not in ids]):
            ids.setdefault(claim.name, claim.key)
        unowned, taken = {claim.name: claim.key for claim in live if not claim.config}, set(claims)
        for name in ("", *self._sources, *also):
            if name not in ids:
                choices = chain([name, f"{name} [{me}]"], (f"{name} [{me} {number}]" for number in count(2)))
                ids[name] = unowned[name] if name in unowned else next(key for key in choices if key not in taken)
                taken.add(ids[name])
        return ids

    def new_claims(self, claims: Claims, also: Iterable[str]) -> list[Claim]:
        """Those that a write must add or renew. Reading claims nothing."""
        wanted = []
        for name, key in self.ids(claims, also).items():
            # A table that has no rows yet has none to scrub.
            claim = claims.get(key) or Claim(key, name, scrubbed_for=self.privacy.get(name, ""))
            source = self._sources.get(name, claim.source)
            wanted.append(replace(claim, config=self._me, source=source, listed=name in self._sources))
        return [claim for claim in wanted if claims.get(claim.key) != claim]

    def _is_alike(self, claim: Claim) -> bool:
        return self._sources.get(claim.name) == claim.source

    def _moved_here(self, others: Iterable[Claim]) -> list[Claim]:
        """A table that has left another config for this one brings its history."""
        alike = [claim for claim in others if self._is_alike(claim)]
        listed = {config: self._listed_by(config) for config in {claim.config for claim in alike} if config}
        return [
            claim
            for claim in alike
            if (tables := listed.get(claim.config or "")) is not None and claim.name not in tables
        ]

    def _former_name(self, claims: list[Claim]) -> str | None:
        """A config that is new to the history was renamed, if it has half the tables of a file that is gone."""
        listed = Counter(claim.config for claim in claims if claim.listed)
        alike = Counter(claim.config for claim in claims if claim.listed and claim.config and self._is_alike(claim))
        # A history that was copied from a file elsewhere knows this very config by its path from there.
        own = (self._home / self._me).resolve()
        if same := next((name for name in listed if name and (self._home / name).resolve() == own), None):
            return same
        gone = [name for name in alike if 2 * alike[name] >= listed[name] and not (self._home / name).exists()]
        # After a move of several folders, dev/healthlib.toml is told from prod/healthlib.toml by how its path ends.
        ending = own.parts[-2:]
        return max(gone, key=lambda name: (alike[name], Path(name).parts[-2:] == ending), default=None)

    def _listed_by(self, config: str) -> Mapping[str, object] | None:
        """The tables of another config. None if it cannot be read, as a typo must not cost it a table."""
        path = self._home / config
        try:
            return load(path).tables if path.exists() else {}
        except HealthlibError:
            return None


def names_by_id(claims: Claims, ids: Mapping[str, str]) -> dict[str, str]:
    names = {key: name for name, key in ids.items()}
    return names | {claim.key: names[claim.merged_into] for claim in claims.values() if claim.merged_into in names}


def _project_folder(history: Path) -> Path:
    return history.parent.parent if history.parent.name == "data" else history.parent
