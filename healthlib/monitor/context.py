"""What every use case works with: a config, its history, and a clock."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from healthlib.config import Config, load
from healthlib.days import parse_moment
from healthlib.history import History, open_history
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
        return cls(loaded, open_history(loaded), parse_moment(str(now), loaded.zone) if now else None)

    def now(self) -> datetime:
        return self.fixed_time or datetime.now(UTC)

    def budget(self) -> Budget:
        """A new allowance of bytes, for one run."""
        return Budget(int(self.config.settings.max_bytes))
