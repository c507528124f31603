"""What every use case works with: a config, its history, and a clock."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from healthlib.config import Config, load
from healthlib.history import History, open_store
from healthlib.history.store import Entry, OldEntry
from healthlib.model.days import parse_moment
from healthlib.model.tables import KeptShape
from healthlib.sources.budget import Budget


@dataclass(frozen=True)
class Monitor:
    config: Config
    history: History
    fixed_time: datetime | None = None

    @classmethod
    def open(cls, config: Config | str | Path | None = None, now: datetime | str | None = None) -> "Monitor":
        """`now` replaces the clock. Without an offset it is read in the config's zone."""
        loaded = config if isinstance(config, Config) else load(config)
        store = open_store(loaded.settings.history, loaded.folder)
        history = History(store, loaded, partial(_converted, loaded, store.place))
        monitor = cls(loaded, history, parse_moment(str(now), loaded.zone) if now else None)
        monitor.take_shapes()
        return monitor

    def take_shapes(self) -> None:
        """Give the dbt tables the shapes that the history keeps. In place, so that all who hold the config agree."""
        if self.config.with_shapes:
            shaped = self.config.with_shapes({each.table: each for each in self.history.get(KeptShape)}).tables
            self.config.tables.update({x: t for x, t in shaped.items() if t.from_dbt or t.parents or t.compares})

    def now(self) -> datetime:
        return self.fixed_time or datetime.now(UTC)

    def budget(self) -> Budget:
        """A new allowance of bytes, for one run."""
        return Budget(int(self.config.settings.max_bytes))


def _converted(config: Config, place: str, tables: Iterable[list[OldEntry]]) -> Iterable[Entry]:
    from healthlib.migration import convert  # few runs need it

    return convert(config, place, tables)
