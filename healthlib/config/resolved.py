"""The config as the rest of healthlib uses it: each table with its source, zone and checks attached."""

import hashlib
import json
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain, count
from pathlib import Path
from typing import get_args
from zoneinfo import ZoneInfo

from healthlib.config.engines import Engine, engine
from healthlib.config.queries import parameters
from healthlib.config.settings import EVERY, Check, Compare, Settings, SourceSettings, TableSettings, Weekday
from healthlib.config.tblmonit import SHARDS, Entry
from healthlib.config.values import composed
from healthlib.errors import ConfigError, nearest
from healthlib.model.catalogue import OF_KEY
from healthlib.model.days import DAILY, DAY, Period, instant, local_day

DAY_PARAMETER = ":day"  # the time column of the table that a query with this parameter gets for itself


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str, sort_keys=True).encode()).hexdigest()[:16]


def fold(name: str) -> str:
    """A column's name without what people do not see: letter case, outer spaces and how accents are stored."""
    return composed(name).strip().casefold()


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
    parents: tuple["Parent", ...] = ()  # its `references`
    role: str = "target"
    # These come from the history.
    stored_as: str | None = None
    resumed_after: date | None = None  # the `until` that new rows have ended
    waiting: tuple[date, datetime] | None = None  # a day that is not due until then, as its load usually comes later
    is_stream: bool = False  # runs have shown that its rows arrive all day
    column_names: frozenset[str] = frozenset()  # folded. A bare name means one of these rather than a metric

    @property
    def engine(self) -> Engine:
        return self.connection.engine if self.connection else engine("file")

    @property
    def dialect(self) -> str:
        return self.engine.dialect

    @property
    def address(self) -> str:
        """The file, or the table's name in its source."""
        return self.file or self.table or self.name

    @property
    def step(self) -> Period:
        """What a "day" of this table is: the period that it is measured and judged by."""
        return DAILY if self.period == "day" else Period(self.period, get_args(Weekday).index(self.week_start))

    @property
    def is_judged_early(self) -> bool:
        """Whether harm is a finding from the second day on. Its days have no weekly rhythm to learn first."""
        return not self.time_column or self.period != "day"

    @property
    def meaning(self) -> str:
        """Names the settings that decide which rows make a day, and what counts as empty."""
        placeholders = {fold(name): sorted(map(str, found)) for name, found in self.placeholders.items()}
        period = [] if self.period == "day" else [self.period, self.week_start]
        return fingerprint(fold(self.time_column or ""), self.zone.key, self.where, placeholders, *period)

    @property
    def definition(self) -> str:
        """Names a meaning and a real table. Days of two definitions never share a baseline."""
        return self.stored_as or self.meaning

    @property
    def scope(self) -> str:
        """Names which figures a day holds, and how they were read. After a change, days are measured again."""
        approximate = sorted(self.approximate) if isinstance(self.approximate, tuple) else self.approximate
        reading = [self.date_format, self.decimal, self.delimiter, self.header_row]
        rare = self.partition_slack_days, sorted(self.private) or None, reading if any(reading) else None, self.segments
        named = sorted(self.columns), sorted(self.key), sorted(self.keep_values)
        return fingerprint(*named, approximate, *(each for each in rare if each is not None))

    def measures(self, column: str) -> bool:
        """Whether the `columns` setting takes in a column, or the struct that it is a field of."""
        listed = [fold(name) for name in (*self.columns, *self.key)]
        return not self.columns or any(f"{fold(column)}.".startswith(f"{name}.") for name in listed)

    @property
    def freshness_by(self) -> str | None:
        """How freshness is told: by `column`, by `modified`, by the `rows` that profiling counts, or not at all."""
        asked = self.max_age or self.freshness or self.freshness_column or self.shard
        if not asked and self.due is None:
            return None
        if not asked and self.profile and (self.time_column or not self.engine.modified):
            return "rows" if self.time_column else None
        if self.freshness:
            return self.freshness
        by_time = self.time_column and (not self.shard or not self.engine.modified)
        return "column" if self.freshness_column or by_time else "modified"

    def shard_day(self, today: date) -> date | None:
        """The day in the name of the shard that should be there today."""
        days = {"today": today, "yesterday": today - DAY, "first_of_month": today.replace(day=1)}
        return days[self.shard] if self.shard else None

    def is_daily(self, check: Check) -> bool:
        """Whether a check's query asks about one day, rather than about the present."""
        return bool(check.sql and parameters(check.sql, self.dialect))

    def last_whole_day(self, now: datetime) -> date:
        """The latest day to measure: yesterday, or today for a table that is measured whole."""
        day = local_day(now, self.zone) - self.step * bool(self.time_column)
        return min(day, self.last_period or day)

    @property
    def last_period(self) -> date | None:
        return self.until and self.step.start(self.until)

    def due_at(self, day: date) -> datetime:
        """When a day's rows should all be there."""
        if self.waiting and day == self.waiting[0]:
            return self.waiting[1]
        return instant(
            day + self.step + DAY * self.settle_days if self.time_column else day, self.zone, self.due or time.min
        )

    def age(self, day: date, moment: datetime) -> int:
        """In periods. It is 0 while the day is the newest that is over."""
        return self.step.between(day, local_day(moment, self.zone)) - 1

    def last_due_day(self, now: datetime) -> date:
        """The latest day to judge. Later ones are pending."""
        day = self.last_whole_day(now)
        while self.due_at(day) > now:
            day -= self.step
        return day

    def ignores(self, column: str | None, metric: str) -> bool:
        return bool(self.ignore) and not {*map(fold, self.ignore)}.isdisjoint(self._selectors(column, metric))

    def sensitivity_of(self, column: str | None, metric: str) -> float:
        if not self.sensitivity:
            return 1.0
        levels = {fold(name): level for name, level in self.sensitivity.items()}
        return next((levels[name] for name in self._selectors(column, metric) if name in levels), 1.0)

    def _selectors(self, column: str | None, metric: str) -> list[str]:
        """The ways in which `ignore` and `sensitivity` can name a series, the most exact first."""
        own = [] if column is None else [f"{fold(column)}.{metric}", fold(column)]
        return [*own, f"{EVERY}.{metric}", *([] if metric in self.column_names else [metric]), EVERY]


@dataclass(frozen=True)
class Parent:
    """The table that one column's keys refer to."""

    column: str  # in the child
    table: Table = field(repr=False)
    key: str  # in the parent

    def __str__(self) -> str:
        return f"{self.table.name}.{self.key}"


@dataclass(frozen=True)
class Config:
    path: Path
    text: str = field(repr=False)  # the file as it was read
    settings: Settings
    tables: dict[str, Table]

    @property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    def table(self, name: str) -> Table:
        if (name := composed(name)) not in self.tables:
            raise ConfigError(f"{self.path.name} has no table '{name}'. {nearest(name, self.tables)}")
        return self.tables[name]

    def select(self, names: Sequence[str] | None = None) -> list[Table]:
        """The named tables, or all of them."""
        if not self.tables:
            raise ConfigError(f"{self.path} has no tables. Add one with: healthlib add FILE")
        return [self.table(name) for name in dict.fromkeys(map(composed, names or self.tables))]

    def upstream_first(self, names: Sequence[str] | None = None) -> list[Table]:
        order = TopologicalSorter({name: table.upstream for name, table in self.tables.items()}).static_order()
        places = {name: place for place, name in enumerate(order)}
        return sorted(self.select(names), key=lambda table: places[table.name])


def resolve(settings: Settings, path: Path, text: str = "", included: Sequence[Entry] = ()) -> Config:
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
            is_daily = parameters(check.sql or "", settings.sources[check.source or ""].engine.dialect)
            time_column = DAY_PARAMETER if is_daily else None
            declared[check.title] = TableSettings(source=check.source, profile=False, time_column=time_column)
        siblings = checks.setdefault(check.table or check.title, [])
        if check.name and any(other.name == check.name for other in siblings):
            raise ConfigError(f"{where}: another check of this table is named '{check.name}'. Rename one.")
        siblings.append(check)
    for number, pair in enumerate(settings.compare, 1):
        for name in (pair.source, pair.target):
            _require(
                name, [each for each, table in settings.tables.items() if table.profile], "table", f"compare {number}"
            )
        if settings.tables[pair.source].period != settings.tables[pair.target].period:
            raise ConfigError(f"compare {number}: the two tables have different periods. Give both the same one.")
        if pair.source == pair.target:
            raise ConfigError(f"compare {number}: source and target are the same table. Name two tables.")
    sources = dict(settings.sources)
    for name, table in declared.items():
        if table.source:
            _require(table.source, sources, "source", f"tables.{name}")
        for channel in table.notify:
            _require(channel, ["slack", *settings.notify], "channel", f"tables.{name}.notify")
    for entry in included:
        _include(entry, sources, declared)
    _require_lineage(declared)
    tables = {}
    for name, table in declared.items():
        tables[name] = Table.model_construct(
            **dict(table),
            name=name,
            folder=path.parent,
            zone=ZoneInfo(table.timezone or settings.timezone),
            connection=sources[table.source] if table.source else None,
            checks=tuple(checks.get(name, ())),
            compares=tuple(pair for pair in settings.compare if pair.target == name),
            role="source" if any(pair.source == name for pair in settings.compare) else "target",
        )
        _require_freshness(tables[name])
    linked = {name: _with_parents(table, tables) for name, table in tables.items() if table.references}
    return Config(path, text, settings, tables | linked)


def _with_parents(table: Table, tables: dict[str, Table]) -> Table:
    where, parents = f"tables.{table.name}.references", []
    if not table.profile:
        raise ConfigError(f"{where}: the table has profile = false, so its rows are not read. Remove that line.")
    watched = [name for name, each in tables.items() if each.time_column != DAY_PARAMETER]
    for column, target in table.references.items():
        # The name of a table may hold dots, and so may that of a nested column.
        name = max((each for each in watched if target.startswith(f"{each}.")), key=len, default=None)
        if name is None:
            name = target.rpartition(".")[0]
            raise ConfigError(
                f"{where}: there is no table '{name}'. A parent must be watched. {nearest(name, watched)}"
            )
        key = target.removeprefix(f"{name}.")
        if not key.strip() or (name, fold(key)) == (table.name, fold(column)):
            raise ConfigError(f"{where}: '{target}' must name the column that {column} refers to, as \"{name}.id\".")
        if not table.measures(column):
            raise ConfigError(f"{where}: '{column}' is not among the table's columns setting. Add it there.")
        parents.append(Parent(column, tables[name], key))
    return table.model_copy(update={"parents": tuple(parents)})


def _include(entry: Entry, sources: dict[str, SourceSettings], tables: dict[str, TableSettings]) -> None:
    """Add a table of a tblmonit file. It uses the config's source for its project, if there is one."""
    own = SourceSettings.model_validate(entry.source)
    source = next(
        (name for name, each in sources.items() if (each.engine, each.address) == (own.engine, own.address)), None
    )
    if source is None:
        source = _unused(entry.project, sources)
        sources[source] = own
    table = TableSettings(source=source, table=f"{entry.dataset}.{entry.table}", profile=False, freshness="modified")
    thresholds = {"due": entry.due, "max_age": entry.max_age, "shard": SHARDS.get(entry.shard)}
    tables[_unused(composed(f"{entry.project}.{table.table}"), tables)] = table.model_copy(update=thresholds)


def _require_lineage(tables: dict[str, TableSettings]) -> None:
    for name, table in tables.items():
        for other in table.upstream:
            _require(other, tables, "table", f"tables.{name}.upstream")
    try:
        TopologicalSorter({name: table.upstream for name, table in tables.items()}).prepare()
    except CycleError as error:
        raise ConfigError(
            f"upstream goes round in a circle: {' feeds '.join(error.args[1])}. Remove one step."
        ) from None


def _unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name} ({number})" for number in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def _require_freshness(table: Table) -> None:
    where, by = f"tables.{table.name}", table.freshness_by
    if not (by or table.profile or table.checks):
        raise ConfigError(f"{where}: with profile = false, nothing would be checked. Add max_age, due or a SQL check.")
    if by == "column" and not (table.freshness_column or table.time_column):
        raise ConfigError(f'{where}: freshness = "column" needs a column. Set freshness_column or time_column.')
    if by == "column" and not (table.max_age or table.due or table.shard):
        raise ConfigError(f'{where}: freshness needs a limit. Add max_age = "24h", or due = "09:00".')
    if by == "modified" and table.freshness_column:
        raise ConfigError(f'{where}: freshness = "modified" reads no column. Remove it, or freshness_column.')
    if by == "modified" and not table.engine.modified:
        title = table.engine.title
        raise ConfigError(f"{where}: {title} keeps no last-modified time. For freshness, set freshness_column.")
    if table.shard and table.file and "*" not in table.file:
        raise ConfigError(f"{where}: with shard, file needs a * where the day goes, as in orders_*.csv.")


def _require(name: str, known: Iterable[str], noun: str, where: str) -> None:
    if name not in known:
        raise ConfigError(f"{where}: there is no {noun} '{name}'. {nearest(name, known)}")


def _require_fit(check: Check, table: TableSettings, where: str) -> None:
    if check.source and check.source != table.source:
        raise ConfigError(f"{where}: '{check.table}' is not in the source '{check.source}'. Remove source or table.")
    if not check.sql and not table.profile:
        raise ConfigError(f"{where}: '{check.table}' has profile = false, so it has no metrics. Remove that line.")
    if check.metric in OF_KEY and not table.key:
        raise ConfigError(f'{where}: {check.metric} needs a key. Add key = ["..."] to tables.{check.table}.')
