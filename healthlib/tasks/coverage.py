"""What is not watched: tables of the sources and the dbt project, and watched ones with no key or freshness."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from healthlib import phrases
from healthlib.config import Config, Table, fold
from healthlib.config.dbt.nodes import Node
from healthlib.config.dbt.tables import SOURCE, exclusions_of, left_out
from healthlib.config.resolving import resolve
from healthlib.config.settings import Settings, TableSettings
from healthlib.errors import HealthlibError
from healthlib.history.views import VIEWS
from healthlib.model.tables import TableState
from healthlib.sources import connect
from healthlib.sources.location import database_of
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
    unread: list[str]  # they are in the config, and no run could read them
    no_key: list[str]
    no_freshness: list[str]
    problems: dict[str, str] = field(default_factory=dict)  # why, for each source that could not be listed

    @property
    def headline(self) -> str:
        everything = phrases.plural(count := self.watched + len(self.unwatched) + len(self.unread), "table")
        unknown = f", and {phrases.plural(len(self.problems), 'source')} could not be listed" if self.problems else ""
        return f"{self.watched} of {everything} {'is' if 1 in (self.watched, count) else 'are'} watched{unknown}"


def coverage(monitor: Monitor) -> Coverage:
    """It asks each database for the names of its tables, and reads no row."""
    config, problems = monitor.config, {}
    states = {state.table: state for state in monitor.history.get(TableState)}
    tables = [table for table in config.tables.values() if (table.file or table.table) and not table.is_absent]
    unread = [x.name for x in tables if (state := states.get(x.name)) and state.error and not state.last_day]
    of_dbt_itself = config.manifest and config.settings.dbt and (config.settings.dbt.source or SOURCE)
    relations = {name: node.relation or "" for name, node in _unwatched_nodes(config).items()}
    unwatched = {table.table: table for table in of_dbt(config)}
    listed_ones: list[Unwatched] = []
    for probes in _by_database(config):
        own = [table for table in tables if table.source in probes and table.name not in unread]
        known = [[states[x.name].full_name, x.address] if x.name in states else [x.address] for x in own]
        if of_dbt_itself in probes:
            by_hand = [spellings for table, spellings in zip(own, known, strict=True) if not table.from_dbt]
            left = _others(list(relations.values()), by_hand)
            unwatched = {name: table for name, table in unwatched.items() if relations[name] in left}
            known += [[relation] for relation in left]
        # Of the connection in profiles.yml, dbt knows the tables.
        if not (source := next((name for name in probes if not (config.manifest and name == SOURCE)), None)):
            continue
        try:
            with connect(probes[source], monitor.budget()) as connection:
                listed = _without_history(connection.list_tables(None))
            listed_ones += [Unwatched(source, name, where=source) for name in _others(listed, known)]
        except HealthlibError as error:
            problems[source] = str(error)
    watched = [table for table in tables if table.name not in unread]
    return Coverage(
        len(watched),
        [*unwatched.values(), *listed_ones],
        unread,
        [table.name for table in watched if table.profile and not _has_key(table)],
        [table.name for table in watched if not _has_freshness(table)],
        problems,
    )


def gaps(found: Coverage) -> list[tuple[str, list[str]]]:
    """The config's tables that lack something, under a heading for each lack."""
    headings = {
        "In the config, but never read. `healthlib config check` says why:": found.unread,
        "No key, so only a row that repeats whole is noticed. `healthlib suggest` may draft one:": found.no_key,
        "No freshness, so a load that stops is not noticed. Set max_age:": found.no_freshness,
    }
    return [(heading, names) for heading, names in headings.items() if names]


def of_dbt(config: Config) -> Iterator[Unwatched]:
    if not (dbt := config.settings.dbt):
        return
    path = config.dbt_files[0]
    manifest = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    for name, node in _unwatched_nodes(config).items():
        why = "It is not selected under [dbt]." if dbt.select else f"A {node.kind} is watched only if it is selected."
        exclusions = exclusions_of(dbt, name, node)
        can_be_added = set(exclusions) <= {name}  # which takes its name out of `exclude`
        yield Unwatched(
            SOURCE, name, "It is excluded under [dbt]." if exclusions else why, manifest if can_be_added else None
        )


def _unwatched_nodes(config: Config) -> dict[str, Node]:
    return left_out(config.manifest, config.tables) if config.manifest else {}


def _by_database(config: Config) -> Iterable[dict[str, Table]]:
    """The sources that lead to each database, each with a table that stands for it."""
    databases: dict[object, dict[str, Table]] = {}
    for name, source in config.settings.sources.items():
        alone = Settings(sources={name: source}, tables={name: TableSettings(source=name)})
        probe = resolve(alone, config.path, "", []).tables[name]
        try:
            database: object = probe.engine.name, database_of(probe)
        except HealthlibError:  # listing it says why
            database = name
        databases.setdefault(database, {})[name] = probe
    return databases.values()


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
    taken: set[str] = set()
    for spellings in known:
        if exact := set(spellings).intersection(listed):
            taken |= exact
            continue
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
