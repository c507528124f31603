"""From the settings as they are written to the tables: names, patterns and tags are looked up and checked."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from zoneinfo import ZoneInfo

from healthlib.config import patterns
from healthlib.config.checks import Check, Compare, CustomMetric
from healthlib.config.queries import parameters
from healthlib.config.resolved import DAY_PARAMETER, Config, DbtTable, Parent, Table, graph_of, tags_of
from healthlib.config.settings import Settings, SourceSettings, TableSettings
from healthlib.config.tblmonit import SHARDS, Entry
from healthlib.config.values import composed, fold
from healthlib.errors import ConfigError, nearest
from healthlib.model.catalogue import OF_KEY, OF_VERSIONS, PUBLIC

Metrics = dict[str, dict[str, CustomMetric]]  # each table's, by their folded names


@dataclass
class _Declared:
    """The tables while their references are checked."""

    tables: dict[str, TableSettings]
    absent: Callable[[str], TableSettings] | None  # what stands in for a name that dbt may have had

    def find(self, wanted: str, where: str) -> list[str]:
        if self.absent and wanted not in self.tables and not patterns.is_pattern(wanted):
            self.tables[wanted] = self.absent(wanted)
        return [wanted] if wanted in self.tables else patterns.required(wanted, tags_of(self.tables), where)

    def change(self, name: str, **keys: object) -> None:
        self.tables[name] = self.tables[name].model_copy(update=keys)

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """A dbt table changes with no edit of the config, so what does not fit it costs only that table."""
        try:
            yield
        except ConfigError as error:
            if not isinstance(table := self.tables[name], DbtTable):
                raise
            if not table.problem and table.undecided is None:
                self.change(name, problem=error)


def resolve(
    settings: Settings,
    path: Path,
    text: str = "",
    included: Sequence[Entry] = (),
    absent: Callable[[str], TableSettings] | None = None,
) -> Config:
    """Check the references between sections, and attach to each table what concerns it."""
    declared, sources = _Declared(dict(settings.tables), absent), dict(settings.sources)
    metrics = _metrics(settings, declared)
    checks, compares = _checks(settings, declared, metrics), _compares(settings, declared)
    for name, table in declared.tables.items():
        if table.source:
            with declared.blaming(name):
                _require(table.source, sources, "source", f"tables.{name}")
    for entry in included:
        _include(entry, sources, declared.tables)
    _link(settings, declared)
    _route(settings, declared)
    tables = {
        name: Table.model_construct(
            **dict(table),
            name=name,
            folder=path.parent,
            zone=ZoneInfo(table.timezone or settings.timezone),
            connection=sources.get(table.source or ""),
            metrics=tuple(metrics.get(name, {}).values()),
            checks=tuple(_told_apart(_with_dbt_rules(table, checks.get(name, [])))),
            compares=tuple(pair for pair in compares if pair.target == name),
            role="source" if any(pair.source == name for pair in settings.compare) else "target",
        )
        for name, table in declared.tables.items()
    }
    linked = {}
    for name, each in tables.items():
        with declared.blaming(name):
            _require_freshness(each)
            linked[name] = _with_parents(each, tables) if each.references else each
        if name not in linked:
            linked[name] = each.model_copy(update={"problem": dict(declared.tables[name])["problem"]})
    return Config(path, text, settings, linked)


def _metrics(settings: Settings, declared: _Declared) -> Metrics:
    """One in the config takes the place of dbt's of the same name."""
    written: Metrics = {}
    for number, metric in enumerate(settings.metrics, 1):
        where = f"metric {number}"
        names = declared.find(metric.table, where)
        for name in [name for name in names if declared.tables[name].profile] or names:
            with declared.blaming(name):
                _require_profile(name, declared.tables[name], where)
            if fold(metric.name) in written.setdefault(name, {}):
                raise ConfigError(f"{where}: another metric of this table is named '{metric.name}'. Rename one.")
            written[name][fold(metric.name)] = metric.model_copy(update={"table": name})
    return {
        name: {fold(metric.name): metric for metric in getattr(table, "dbt_metrics", ())} | written.get(name, {})
        for name, table in declared.tables.items()
    }


def _with_dbt_rules(table: TableSettings, checks: Sequence[Check]) -> tuple[Check, ...]:
    """A check in the config takes the place of dbt's test of the same name."""
    names = {check.name for check in checks}
    return (*checks, *(rule for rule in getattr(table, "dbt_rules", ()) if rule.name not in names))


def _told_apart(checks: Iterable[Check]) -> Iterator[Check]:
    """A finding knows its row rule by its title and its column. Further rules with the same are numbered."""
    keys: dict[tuple[str, str], list[str]] = {}
    for check in checks:
        alike = keys.setdefault((check.title, fold(check.column or "")), [])
        if check.row_rule and check.key not in alike:
            alike.append(check.key)
        number = alike.index(check.key) + 1 if check.row_rule else 1
        yield check if number == 1 else check.model_copy(update={"name": f"{check.title} {number}"})


def _checks(settings: Settings, declared: _Declared, metrics: Metrics) -> dict[str, list[Check]]:
    """Each table's. A check with a pattern is on each of its tables, or if it is of a metric on those that have it."""
    checks: dict[str, list[Check]] = {}
    queries: dict[str, TableSettings] = {}
    for number, check in enumerate(settings.checks, 1):
        where = f"check {number}"
        if check.source:
            _require(check.source, settings.sources, "source", where)
        if check.table:
            names = declared.find(check.table, where)
            names = [name for name in names if check.sql or declared.tables[name].profile] or names
            names = [name for name in names if _custom_metric(check, metrics.get(name, {}))] or names
            for name in names:
                with declared.blaming(name):
                    _require_fit(check.model_copy(update={"table": name}), declared.tables[name], where)
                    _require_metric(check, metrics.get(name, {}), where)
        elif check.title in declared.tables or check.title in queries:
            raise ConfigError(f"{where}: the name '{check.title}' is taken by a table or another check. Rename it.")
        else:
            is_daily = parameters(check.sql or "", settings.sources[check.source or ""].engine.dialect)
            names, time_column = [check.title], DAY_PARAMETER if is_daily else None
            queries[check.title] = TableSettings(source=check.source, profile=False, time_column=time_column)
        for name in names:
            siblings = checks.setdefault(name, [])
            if check.name and any(other.name == check.name for other in siblings):
                raise ConfigError(f"{where}: another check of this table is named '{check.name}'. Rename one.")
            custom = _custom_metric(check, metrics.get(name, {}))
            resolved = {"table": name, "metric": custom.name if custom else check.metric}
            siblings.append(check.model_copy(update=resolved) if check.table else check)
    declared.tables |= queries
    return checks


def _custom_metric(check: Check, metrics: dict[str, CustomMetric]) -> CustomMetric | None:
    return metrics.get(fold(check.metric or ""))


def _require_metric(check: Check, metrics: dict[str, CustomMetric], where: str) -> None:
    if not check.metric or check.metric in PUBLIC or check.row_rule:
        return
    if not _custom_metric(check, metrics):
        known = [*(metric.name for metric in metrics.values()), *PUBLIC]
        raise ConfigError(f"{where}: there is no metric '{check.metric}'. {nearest(check.metric, known)}")
    if check.column:
        raise ConfigError(f"{where}: {check.metric} is for whole rows: remove column.")
    if check.jump:
        raise ConfigError(f"{where}: jump is for a rate such as null_rate. For {check.metric}, use drop or alert_if.")


def _compares(settings: Settings, declared: _Declared) -> list[Compare]:
    """Those whose tables have one period, or whose source is daily."""
    fitting = []
    for number, pair in enumerate(settings.compare, 1):
        where, tables = f"compare {number}", declared.tables
        for name in (pair.source, pair.target):
            declared.find(name, where)
            _require(name, [each for each, table in tables.items() if table.profile], "table", where)
        if pair.source == pair.target:
            raise ConfigError(f"{where}: source and target are the same table. Name two tables.")
        if getattr(tables[pair.source], "undecided", None) is not None and tables[pair.source].period == "day":
            fitting.append(pair)
            continue
        with declared.blaming(pair.target if isinstance(tables[pair.target], DbtTable) else pair.source):
            source, target = tables[pair.source], tables[pair.target]
            if source.period != target.period and not (source.period == "day" and source.time_column):
                raise ConfigError(
                    f"{where}: the two tables have different periods. Give both the same one, or take a daily source."
                )
            is_decided = all(getattr(table, "undecided", None) is None for table in (source, target))
            if is_decided and source.step.length > 1 and source.step != target.step:
                raise ConfigError(f"{where}: their {source.period}s begin on different days. Set one period_start.")
            fitting.append(pair)
    return fitting


def _link(settings: Settings, declared: _Declared) -> None:
    """Turn each `upstream` into names. A pattern or a default leaves out the table itself."""
    for name, table in list(declared.tables.items()):
        found: list[str] = []
        for wanted in table.upstream:
            is_shared = wanted != name or table.upstream == settings.defaults.upstream
            with declared.blaming(name):
                found += [x for x in declared.find(wanted, f"tables.{name}.upstream") if x != name or not is_shared]
        if tuple(found) != table.upstream:
            declared.change(name, upstream=tuple(dict.fromkeys(found)))
        for target in table.references.values() if declared.absent else ():
            if not any(target.startswith(f"{each}.") for each in declared.tables):
                with declared.blaming(name):
                    declared.find(target.rpartition(".")[0], f"tables.{name}.references")
    if cycle := graph_of(declared.tables).cycle():
        raise ConfigError(f"upstream goes round in a circle: {' feeds '.join(cycle)}. Remove one step.")


def _route(settings: Settings, declared: _Declared) -> None:
    """Turn each `notify` into names, with the channels that ask for the table."""
    if "slack" in settings.notify:
        raise ConfigError("notify.slack: that name stands for the webhook in [slack]. Give this channel another.")
    known = ["slack", *settings.notify]
    for name, table in list(declared.tables.items()):
        found: list[str] = []
        for wanted in table.notify:
            found += (fitting := patterns.matching(wanted, dict.fromkeys(known, ())))
            with declared.blaming(name):
                _require(fitting[0] if fitting else wanted, known, "channel", f"tables.{name}.notify")
        if tuple(found) != table.notify:
            declared.change(name, notify=tuple(dict.fromkeys(found)))
    for channel, each in settings.notify.items():
        for name in (name for wanted in each.tables for name in declared.find(wanted, f"notify.{channel}.tables")):
            declared.change(name, notify=tuple(dict.fromkeys([*(declared.tables[name].notify or known[:1]), channel])))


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
            raise ConfigError(f"{where}: '{target}' must name another column, the one that {column} refers to.")
        if not table.measures(column):
            raise ConfigError(f"{where}: '{column}' is not among the table's columns setting. Add it there.")
        parent = tables[name]
        if isinstance(parent.problem, ConfigError) and not parent.is_absent:  # its keys can be read all the same
            parent = parent.model_copy(update={"problem": None})
        parents.append(Parent(column, parent, key))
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


def _require_profile(name: str, table: TableSettings, where: str) -> None:
    if not table.profile:
        raise ConfigError(f"{where}: '{name}' has profile = false, so it has no metrics. Remove that line.")


def _require_fit(check: Check, table: TableSettings, where: str) -> None:
    if check.source and check.source != table.source:
        raise ConfigError(f"{where}: '{check.table}' is not in the source '{check.source}'. Remove source or table.")
    if not check.sql:
        _require_profile(check.table or "", table, where)
    if check.metric in OF_KEY and not table.key:
        raise ConfigError(f'{where}: {check.metric} needs a key. Add key = ["..."] to tables.{check.table}.')
    if check.metric in OF_VERSIONS and not table.versions:
        raise ConfigError(f"{where}: {check.metric} needs versions. Set them under tables.{check.table}.")
