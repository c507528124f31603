"""The config as the rest of healthlib uses it: each table with its source, zone and checks attached."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from pathlib import Path
from zoneinfo import ZoneInfo

from healthlib.config.settings import EVERY, Check, Compare, Settings, SourceSettings, TableSettings
from healthlib.days import DAY, instant, local_day
from healthlib.errors import ConfigError, nearest


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]


def fold(name: str) -> str:
    """A column's name without the differences that people do not see: letter case and outer spaces."""
    return name.strip().casefold()


def match_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name that `wanted` means: itself, or the only one that differs in letter case or outer spaces."""
    alike = [name for name in names if fold(name) == fold(wanted)]
    return wanted if wanted in alike else alike[0] if len(alike) == 1 else None


class Table(TableSettings):
    """One watched table. A custom query that names no table gets one of its own, with `profile` off."""

    name: str
    folder: Path  # what its paths are relative to
    zone: ZoneInfo
    connection: SourceSettings | None = None  # None for a file
    checks: tuple[Check, ...] = ()
    compares: tuple[Compare, ...] = ()  # those with this table as the target
    role: str = "target"

    @property
    def engine(self) -> str:
        return self.connection.engine if self.connection else "file"

    @property
    def address(self) -> str:
        """The file, or the table's name in its source."""
        return self.file or self.table or self.name

    @property
    def definition(self) -> str:
        """Names what a day's figures mean. Days measured under another definition are kept, but never used."""
        reading = [self.date_format, self.decimal, self.delimiter, self.header_row, self.sheet]
        placeholders = {fold(name): sorted(map(str, found)) for name, found in self.placeholders.items()}
        time_column = fold(self.time_column or "")
        return fingerprint(self.source, self.address, time_column, self.zone.key, self.where, placeholders, reading)

    @property
    def scope(self) -> str:
        """Names which figures a day holds. A day of another scope stays valid until it is measured again."""
        approximate = sorted(self.approximate) if isinstance(self.approximate, tuple) else self.approximate
        return fingerprint(sorted(self.columns), sorted(self.key), sorted(self.keep_values), approximate)

    def last_whole_day(self, now: datetime) -> date:
        """The latest day to measure: yesterday, or today for a table that is measured whole."""
        day = local_day(now, self.zone) - (DAY if self.time_column else 0 * DAY)
        return min(day, self.until) if self.until else day

    def due_at(self, day: date) -> datetime:
        """When a day's rows should all be there."""
        wait = 1 + self.settle_days if self.time_column else 0
        return instant(day + DAY * wait, self.zone, self.due or time.min)

    def last_due_day(self, now: datetime) -> date:
        """The latest day to judge. Later ones are pending."""
        day = self.last_whole_day(now)
        while self.due_at(day) > now:
            day -= DAY
        return day

    def ignores(self, column: str | None, metric: str) -> bool:
        return bool(self.ignore) and not self._ignored.isdisjoint(_selectors(column, metric))

    def sensitivity_of(self, column: str | None, metric: str) -> float:
        if not self.sensitivity:
            return 1.0
        levels = {fold(name): level for name, level in self.sensitivity.items()}
        return next((levels[name] for name in _selectors(column, metric) if name in levels), 1.0)

    @property
    def _ignored(self) -> set[str]:
        return {fold(name) for name in self.ignore}


def _selectors(column: str | None, metric: str) -> list[str]:
    """The ways in which `ignore` and `sensitivity` can name a series, the most exact first."""
    own = [] if column is None else [f"{fold(column)}.{metric}", fold(column)]
    return [*own, f"{EVERY}.{metric}", metric, EVERY]


@dataclass(frozen=True)
class Config:
    path: Path
    text: str  # the file as it was read
    settings: Settings
    tables: dict[str, Table]

    @property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    def table(self, name: str) -> Table:
        if name not in self.tables:
            raise ConfigError(f"{self.path.name} has no table '{name}'. {nearest(name, self.tables)}")
        return self.tables[name]

    def select(self, names: Sequence[str] | None = None) -> list[Table]:
        """The named tables, or all of them."""
        if not self.tables:
            raise ConfigError(f"{self.path} has no tables. Add one with: healthlib add FILE")
        return [self.table(name) for name in dict.fromkeys(names or self.tables)]


def resolve(settings: Settings, path: Path, text: str = "") -> Config:
    """Check the references between sections, and attach to each table what concerns it."""
    declared = dict(settings.tables)
    checks: dict[str, list[Check]] = {}
    for number, check in enumerate(settings.checks, 1):
        where = f"check {number}"
        if check.source:
            _require(check.source, settings.sources, "source", where)
        if check.table:
            _require(check.table, settings.tables, "table", where)
            _require_fit(check, settings.tables[check.table], where)
        elif check.title in declared:
            raise ConfigError(f"{where}: the name '{check.title}' is taken by a table or another check. Rename it.")
        else:
            declared[check.title] = TableSettings(source=check.source, profile=False)
        siblings = checks.setdefault(check.table or check.title, [])
        if check.name and any(other.name == check.name for other in siblings):
            raise ConfigError(f"{where}: another check of this table is named '{check.name}'. Rename one.")
        siblings.append(check)
    for number, pair in enumerate(settings.compare, 1):
        for name in (pair.source, pair.target):
            _require(
                name, [each for each, table in settings.tables.items() if table.profile], "table", f"compare {number}"
            )
        if pair.source == pair.target:
            raise ConfigError(f"compare {number}: source and target are the same table. Name two tables.")
    tables = {}
    for name, table in declared.items():
        if table.source:
            _require(table.source, settings.sources, "source", f"tables.{name}")
        tables[name] = Table.model_construct(
            **dict(table),
            name=name,
            folder=path.parent,
            zone=ZoneInfo(table.timezone or settings.timezone),
            connection=settings.sources[table.source] if table.source else None,
            checks=tuple(checks.get(name, ())),
            compares=tuple(pair for pair in settings.compare if pair.target == name),
            role="source" if any(pair.source == name for pair in settings.compare) else "target",
        )
    return Config(path, text, settings, tables)


def _require(name: str, known: Iterable[str], noun: str, where: str) -> None:
    if name not in known:
        raise ConfigError(f"{where}: there is no {noun} '{name}'. {nearest(name, known)}")


def _require_fit(check: Check, table: TableSettings, where: str) -> None:
    if not check.sql and not table.profile:
        raise ConfigError(f"{where}: '{check.table}' has profile = false, so it has no metrics. Remove that line.")
    if check.metric in ("duplicate_keys", "null_keys") and not table.key:
        raise ConfigError(f'{where}: {check.metric} needs a key. Add key = ["..."] to tables.{check.table}.')
