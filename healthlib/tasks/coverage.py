"""What is not watched: tables of the sources and the dbt project, and watched ones with no key or freshness."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from healthlib import phrases
from healthlib.config import Config, Table, fold
from healthlib.config.dbt.tables import SOURCE, left_out
from healthlib.config.resolving import resolve
from healthlib.config.settings import Settings, TableSettings
from healthlib.errors import HealthlibError
from healthlib.history.views import VIEWS
from healthlib.model.tables import TableState
from healthlib.sources import connect
from healthlib.tasks.add.choices import Choices
from healthlib.tasks.context import Monitor

Name = tuple[str, ...]  # a table's, folded, with those of its schema and its database before it


@dataclass(frozen=True)
class Unwatched:
    source: str
    table: str
    why: str | None = None  # for a table of dbt's
    where: str | None = None  # what `add` takes for it. None if the config excludes it

    @property
    def choices(self) -> Choices:
        return Choices(select=(self.table,)) if self.why else Choices(table=self.table)

    @property
    def command(self) -> str | None:
        flag = "--select" if self.why else "--table"
        return self.where and shlex.join(["healthlib", "add", self.where, flag, self.table])


@dataclass(frozen=True)
class Coverage:
    watched: int
    unwatched: list[Unwatched]
    no_key: list[str]
    no_freshness: list[str]
    problems: dict[str, str] = field(default_factory=dict)  # why, for each source that could not be listed

    @property
    def headline(self) -> str:
        everything = phrases.plural(self.watched + len(self.unwatched), "table")
        unknown = f", and {phrases.plural(len(self.problems), 'source')} could not be listed" if self.problems else ""
        return f"{self.watched} of {everything} {'is' if self.watched == 1 else 'are'} watched{unknown}"


def coverage(monitor: Monitor) -> Coverage:
    """It asks each source for the names of its tables, and reads no row."""
    config, problems = monitor.config, {}
    full_names = {state.table: state.full_name for state in monitor.history.get(TableState)}
    unwatched = list(of_dbt(config))
    for source in config.settings.sources:
        if source == SOURCE and config.manifest:  # the connection of profiles.yml, of which dbt knows the tables
            continue
        try:
            listed = _listed(monitor, source)
        except HealthlibError as error:
            problems[source] = str(error)
            continue
        own = [table for table in config.tables.values() if table.source == source and table.table]
        known = [[full_names.get(table.name) or table.address, table.address] for table in own]
        if config.manifest and config.settings.dbt and config.settings.dbt.source == source:
            known += [[node.relation] for node in config.manifest.nodes.values() if node.relation]
        unwatched += [Unwatched(source, name, where=source) for name in _others(listed, known)]
    tables = [table for table in config.tables.values() if (table.file or table.table) and not table.is_absent]
    return Coverage(
        len(tables),
        unwatched,
        [table.name for table in tables if table.profile and not _has_key(table)],
        [table.name for table in tables if not _has_freshness(table)],
        problems,
    )


def gaps(found: Coverage) -> list[tuple[str, list[str]]]:
    """The watched tables that lack something, under a heading for each lack."""
    headings = {
        "No key, so only a row that repeats whole is noticed. `healthlib suggest` may draft one:": found.no_key,
        "No freshness, so a load that stops is not noticed. Set max_age:": found.no_freshness,
    }
    return [(heading, names) for heading, names in headings.items() if names]


def of_dbt(config: Config) -> Iterator[Unwatched]:
    if not (config.manifest and (dbt := config.settings.dbt)):
        return
    path = config.dbt_files[0]
    manifest = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    for name, (why, can_be_added) in left_out(config.manifest, dbt, config.tables).items():
        yield Unwatched(SOURCE, name, why, manifest if can_be_added else None)


def _listed(monitor: Monitor, source: str) -> list[str]:
    config = monitor.config
    alone = Settings(sources={source: config.settings.sources[source]}, tables={source: TableSettings(source=source)})
    probe = resolve(alone, config.path, "", []).tables[source]
    with connect(probe, monitor.budget()) as connection:
        return _without_history(connection.list_tables(None))


def _without_history(listed: Sequence[str]) -> list[str]:
    """A history may be kept in a database that is watched."""
    parts = {name: _parts(name) for name in listed}
    homes = {own[:-1] for own in parts.values() if own[-1].startswith(("healthlib_format", "healthlib_entries"))}
    return [
        name
        for name, own in parts.items()
        if not (own[:-1] in homes and (own[-1].startswith("healthlib_") or own[-1] in VIEWS))
    ]


def _others(listed: Sequence[str], known: Iterable[Sequence[str]]) -> list[str]:
    """`known` has the spellings of each watched table. One may leave out a database or a schema that the other has."""
    by_last: dict[str, list[tuple[Name, str]]] = {}
    for name in listed:
        by_last.setdefault(_parts(name)[-1], []).append((_parts(name), name))
    taken = set()
    for spellings in known:
        for own in map(_parts, spellings):
            fitting = [pair for pair in by_last.get(own[-1], ()) if _fits(pair[0], own)]
            if fitting:  # the one that says most of what is known, and nothing more
                taken.add(max(fitting, key=lambda pair: (len(pair[0]) <= len(own), len(pair[0])))[1])
                break
    return [name for name in listed if name not in taken]


def _fits(one: Name, other: Name) -> bool:
    return all(part == same for part, same in zip(reversed(one), reversed(other), strict=False))


def _parts(name: str) -> Name:
    """A family of shards is listed with a star."""
    return tuple(fold(part.strip('"`')) for part in name.rstrip("*").replace(":", ".").split("."))


def _has_key(table: Table) -> bool:
    return bool(table.key or any(check.metric == "duplicate_values" for check in table.checks))


def _has_freshness(table: Table) -> bool:
    is_learnt = table.profile and table.time_column and table.auto and not table.ignores(None, "row_count")
    return bool(table.freshness_by or is_learnt or table.until)
