"""The config as the rest of healthlib uses it: each table with its source, zone and checks attached."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from functools import cached_property
from pathlib import Path
from typing import Any, get_args
from zoneinfo import ZoneInfo

from pydantic import ConfigDict

from healthlib.config import patterns
from healthlib.config.checks import Check, Compare, CustomMetric
from healthlib.config.dbt.manifest import Manifest
from healthlib.config.engines import Engine, engine
from healthlib.config.lineage import ColumnLineage
from healthlib.config.queries import parameters
from healthlib.config.sections import EVERY
from healthlib.config.settings import Settings, SourceSettings, TableSettings, Weekday
from healthlib.config.values import composed, fingerprint, fold
from healthlib.errors import ConfigError, HealthlibError, nearest
from healthlib.graph import Graph
from healthlib.model.catalogue import metric_of
from healthlib.model.checks import CheckKind, kind_of
from healthlib.model.days import DAY, instant, local_day
from healthlib.model.series import SeriesKey
from healthlib.model.tables import KeptShape

RECENT_DAYS = 3
DAY_PARAMETER = ":day"  # the time column of the table that a query with this parameter gets for itself

_OF_TELLING = ("owner", "notify", "upstream", "exposures", "tags", "webhook_env")
_OF_REACHING = ("folder", "problem", "undecided", "connection", "node")
_LEARNT = ("stored_as", "resumed_after", "column_names", "waiting", "is_stream")
_NO_SETTINGS = frozenset({*_OF_TELLING, *_OF_REACHING, *_LEARNT})


class DbtTable(TableSettings):
    """A table that the dbt manifest gives, or should give. It is built from keys that are valid already."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    from_dbt: bool = False
    node: str | None = None  # its id there
    is_absent: bool = False  # the config names it, and the manifest does not
    undecided: dict[str, Any] | None = None  # while its shape is to be worked out: the keys of it that are given
    problem: HealthlibError | None = None  # why it cannot be read
    freshness_sql: str | None = None  # gives the time of its last load, as it does for `dbt source freshness`
    is_loaded_in_utc: bool = False  # a time of loading that has no zone is UTC, as dbt takes it
    dbt_metrics: tuple[CustomMetric, ...] = ()  # of its `meta.healthlib`
    dbt_rules: tuple[Check, ...] = ()  # its tests
    key_allows: tuple[str, ...] = ()  # the metrics of its key that dbt's tests judge, with their own thresholds
    left_out: tuple[str, ...] = ()  # the tests and settings that could not be taken, each with why


class Table(DbtTable):
    """One watched table. A custom query that names no table gets one of its own, with `profile` off."""

    name: str
    folder: Path  # what its paths are relative to
    zone: ZoneInfo
    connection: SourceSettings | None = None  # None for a file
    metrics: tuple[CustomMetric, ...] = ()
    checks: tuple[Check, ...] = ()
    compares: tuple[Compare, ...] = ()  # those with this table as the target
    parents: tuple["Parent", ...] = ()  # its `references`
    role: str = "target"
    written_for: str | None = None  # the dialect of its metrics and rules, where it is read by another engine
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
    def is_judged_early(self) -> bool:
        """Whether harm is a finding from the second day on. Its days have no weekly rhythm to learn first."""
        return not self.time_column or self.period != "day"

    @property
    def recent_days(self) -> int:
        """How many of its latest periods are looked at again on every run, for late rows."""
        return RECENT_DAYS + (self.settle_days if self.period == "day" else 0)

    @property
    def pinned_types(self) -> dict[str, str]:
        """`types`, by folded name."""
        return {fold(name): type_ for name, type_ in (self.types or {}).items()}

    @property
    def meaning(self) -> str:
        """Names the settings that decide which rows make a day, and what counts as empty."""
        placeholders = {fold(name): sorted(map(str, found)) for name, found in self.placeholders.items()}
        period = [] if self.period == "day" else [self.period, get_args(Weekday)[self.step.weekday]]
        phase = [self.step.phase] if self.step.phase else []
        return fingerprint(fold(self.time_column or ""), self.zone.key, self.where, placeholders, *period, *phase)

    @property
    def definition(self) -> str:
        """Names a meaning and a real table. Days of two definitions never share a baseline."""
        return self.stored_as or self.meaning

    @property
    def scope(self) -> str:
        """Names which figures a day holds, and how they were read. After a change, days are measured again."""
        approximate = sorted(self.approximate) if isinstance(self.approximate, tuple) else self.approximate
        reading: list[object] = [self.date_format, self.decimal, self.delimiter, self.header_row]
        reading += [each for each in (self.quote, self.null_values) if each is not None]
        # Since 0.1, text files give other types, as for "$12.50". Days of then must not be compared as if they did not.
        is_text = bool(self.file) and not self.address.lower().endswith((".parquet", ".pq"))
        is_set = is_text or any(each is not None for each in reading)
        always = sorted(self.columns), sorted(self.key), sorted(self.keep_values), approximate
        # A setting that is not set is left out, so that a new one measures no stored day again. These three can be
        # told apart by their types. Any other goes by its name.
        by_type = self.partition_slack_days, sorted(self.private) or None, reading if is_set else None
        by_name = {
            "segments": self.segments,
            "escape": self.escape,
            "encoding": self.encoding if is_text else None,
            "types": sorted(self.pinned_types.items()) if is_text and self.types else None,
            "versions": self.versions and self.versions.written,
        }
        by_name = {name: value for name, value in by_name.items() if value is not None}
        return fingerprint(*always, *(each for each in (*by_type, by_name or None) if each is not None))

    @property
    def settings(self) -> str:
        """Names all that its config says of how it is measured and judged."""
        written = dict(self) | {"until": self.until or self.resumed_after}
        return fingerprint({name: repr(value) for name, value in written.items() if name not in _NO_SETTINGS})

    @property
    def key_columns(self) -> tuple[str, ...]:
        """Those that the checks of its key and its versions read."""
        return (*self.key, *(self.versions.columns if self.versions else ()))

    @property
    def custom(self) -> dict[str, CustomMetric | Check]:
        """Its custom metrics and row rules, by their keys."""
        metrics: dict[str, CustomMetric | Check] = {metric.key: metric for metric in self.metrics}
        rules = sorted((check for check in self.checks if check.row_rule), key=self.is_left_to_dbt)
        for rule in rules:  # of those that count the same rows, one that notifies stands for all
            metrics.setdefault(rule.key, rule)
        return metrics

    @property
    def titles(self) -> list[str]:
        """Of its written checks and custom metrics."""
        return [*(check.title for check in self.checks), *(metric.name for metric in self.metrics)]

    def kind_of(self, series_key: SeriesKey) -> CheckKind:
        """A written check goes by its rule, whatever it is named."""
        rule = next((check.rule for check in self.checks if check.title == series_key.check), series_key.check)
        return kind_of(rule, series_key.metric)

    def custom_metric(self, name: str) -> CustomMetric | None:
        return next((metric for metric in self.metrics if fold(metric.name) == fold(name)), None)

    def has(self, metric: str) -> bool:
        """Whether it has the setting that a metric needs, such as a key, or its entry under [[metrics]]."""
        entry = metric_of(metric)
        if entry.is_custom:
            return any(each.name == metric for each in self.metrics)
        return not entry.needs or bool(getattr(self, entry.needs))

    def is_left_to_dbt(self, check: CustomMetric | Check) -> bool:
        """Whether dbt tells of its failures, so that not even an error in it is worth a message."""
        return isinstance(check, Check) and check.warn_only and check in self.dbt_rules

    def measures(self, column: str) -> bool:
        """Whether the `columns` setting takes in a column, or the struct that it is a field of."""
        listed = [fold(name) for name in (*self.columns, *self.key_columns)]
        return not self.columns or any(f"{fold(column)}.".startswith(f"{name}.") for name in listed)

    @property
    def freshness_by(self) -> str | None:
        """How freshness is told: by `column`, `query`, `modified`, the `rows` that profiling counts, or not at all."""
        if self.freshness_sql and (self.max_age or self.due is not None):
            return "query"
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
        if self.waiting and day >= self.waiting[0]:  # later days run as far behind
            return self.waiting[1] + ((day + self.step) - (self.waiting[0] + self.step))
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
        return bool(self.ignore) and not {*map(fold, self.ignore)}.isdisjoint(self.selectors(column, metric))

    def sensitivity_of(self, column: str | None, metric: str) -> float:
        if not self.sensitivity:
            return 1.0
        levels = {fold(name): level for name, level in self.sensitivity.items()}
        return next((levels[name] for name in self.selectors(column, metric) if name in levels), 1.0)

    def selectors(self, column: str | None, metric: str) -> list[str]:
        """The ways in which `ignore`, `sensitivity` and `only` can name a series, the most exact first."""
        metric = fold(metric)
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
    manifest: Manifest | None = field(default=None, repr=False, compare=False)
    dbt_files: tuple[Path, ...] = ()  # those that it was read from too
    with_shapes: "Callable[[Mapping[str, KeptShape]], Config] | None" = field(default=None, repr=False, compare=False)

    @property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.settings.timezone)

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.tables)

    @cached_property
    def lineage(self) -> ColumnLineage:
        nodes = {name: table.node for name, table in self.tables.items() if table.node}
        return ColumnLineage(self.graph, self.manifest, nodes)

    def table(self, name: str) -> Table:
        """By its name, or by a pattern or a tag that fits it alone."""
        if found := self.tables.get(composed(name)):
            return found
        if len(names := self._matching(name)) > 1:
            raise ConfigError(f"'{name}' matches {len(names)} tables, and one is needed. {nearest('', names)}")
        return self.tables[names[0]]

    def select(self, names: Sequence[str] | None = None) -> list[Table]:
        """The tables of these names, patterns and tags, or all of them."""
        if not self.tables:
            raise ConfigError(f"{self.path} has no tables. Add one with: healthlib add FILE")
        found = (name for each in names for name in self._matching(each)) if names else self.tables
        return [self.tables[name] for name in dict.fromkeys(found)]

    def _matching(self, wanted: str) -> list[str]:
        if (wanted := composed(wanted)) in self.tables:
            return [wanted]
        if not patterns.is_pattern(wanted):
            raise ConfigError(f"{self.path.name} has no table '{wanted}'. {nearest(wanted, self.tables)}")
        return patterns.required(wanted, tags_of(self.tables), self.path.name)

    def upstream_first(self, names: Sequence[str] | None = None) -> list[Table]:
        places = {name: place for place, name in enumerate(self.graph.order())}
        return sorted(self.select(names), key=lambda table: places[table.name])


def graph_of(tables: Mapping[str, TableSettings]) -> Graph:
    return Graph({name: table.upstream for name, table in tables.items()})


def tags_of(tables: Mapping[str, TableSettings]) -> patterns.Tagged:
    return {name: table.tags for name, table in tables.items()}
