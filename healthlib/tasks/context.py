"""What every use case works with: a config, its history, and a clock."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from healthlib.checks.rules.queries import query_key
from healthlib.config import Config, Table, load
from healthlib.history import History, open_store
from healthlib.history.migrations import UpToDateStore
from healthlib.history.scrubbing import Rules
from healthlib.model.days import parse_moment
from healthlib.model.tables import KeptShape
from healthlib.profiling.privacy import exposed_column, policy_of
from healthlib.sources.base import Budget


@dataclass(frozen=True)
class Monitor:
    config: Config
    history: History
    fixed_time: datetime | None = None

    @classmethod
    def open(cls, config: Config | str | Path | None = None, now: datetime | str | None = None) -> "Monitor":
        """`now` replaces the clock. Without an offset it is read in the config's zone."""
        loaded = config if isinstance(config, Config) else load(config)
        store = UpToDateStore(open_store(loaded.settings.history, loaded.folder), loaded, _rules_of)
        monitor = cls(loaded, History(store), parse_moment(str(now), loaded.zone) if now else None)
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


def _rules_of(table: Table) -> Rules:
    queries = [check for check in table.checks if check.sql]
    refused = [check for check in queries if exposed_column(table, check)]
    others = ["freshness", *(query_key(table, check) for check in queries if check not in refused)]
    return Rules(policy_of(table), [check.title for check in refused], others)
