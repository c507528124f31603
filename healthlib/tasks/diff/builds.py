"""Two builds of a dbt project: the models whose SQL changed, and those below them."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from glob import escape
from pathlib import Path

from healthlib.config import Config, Table, patterns
from healthlib.config.dbt.manifest import Manifest
from healthlib.config.reading import from_mapping, parse_toml
from healthlib.config.resolved import tags_of
from healthlib.errors import ConfigError, SourceDownError
from healthlib.graph import Graph
from healthlib.sources.location import path_of
from healthlib.tasks.diff.results import Outcome, TableDiff
from healthlib.tasks.diff.sides import with_private


@dataclass(frozen=True)
class Build:
    manifest: Manifest
    tables: dict[str, Table]  # by their dbt ids

    @classmethod
    def at(cls, path: Path, config: Config, source: str, private: Sequence[str]) -> "Build":
        """With what the config says of its models and its connection."""
        raw = parse_toml(config.text, config.path)
        kept = {key: value for key, value in raw.get("dbt", {}).items() if key in ("source", "target", "profiles_dir")}
        raw["dbt"] = kept | {"manifest": str(path), "select": ["*"]} | ({"source": source} if source else {})
        own = from_mapping(raw, config.path)
        assert own.manifest
        tables = {table.node: with_private(table, own, private) for table in own.tables.values() if table.node}
        return cls(own.manifest, {key: table if source else _found(table, path) for key, table in tables.items()})

    @cached_property
    def graph(self) -> Graph:
        return Graph({key: node.parents for key, node in self.manifest.nodes.items()} | self.manifest.exposures)

    def exposures(self, key: str, compared: Container[str]) -> tuple[str, ...]:
        """A model on the way that was `compared` speaks for itself."""
        return tuple(name for name in self.manifest.exposures if key in self.graph.above(name, stop_at=compared))


def _found(table: Table, manifest: Path) -> Table:
    """A database that is a file is named after it. It may lie beside the manifest, or beside that of the profile."""
    if not (table.connection and table.engine.local):
        return table
    usual = table.folder / (path_of(table) or "")
    folders = [
        manifest.parent,
        *([] if isinstance(table.problem, SourceDownError) else [usual.parent]),
        manifest.parent.parent,
    ]
    name = table.address.partition(".")[0]
    files = (path for folder in folders for path in sorted(folder.glob(f"{escape(name)}.*")) if path.stem == name)
    if not (path := next((path for path in files if table.engine.parse(str(path))), None)):
        return table
    connection = table.connection.model_copy(update={table.engine.name: str(path)})
    problem = None if isinstance(table.problem, SourceDownError) else table.problem
    return table.model_copy(update={"connection": connection, "problem": problem})


def edited(old: Build, new: Build) -> set[str]:
    """The nodes that only one has, and those whose file, macros or compiled SQL differ."""
    before, after = old.manifest.nodes, new.manifest.nodes
    if old.manifest.project != new.manifest.project:
        raise ConfigError(f"The manifests are of two projects, {old.manifest.project} and {new.manifest.project}.")
    found = before.keys() ^ after.keys()
    for key in before.keys() & after.keys():
        is_compiled = before[key].sql and after[key].sql
        if before[key].code != after[key].code or (is_compiled and len({*_plain_sql(key, old, new)}) > 1):
            found.add(key)
    return {key for key in found if (after.get(key) or before[key]).kind != "source"}


def _plain_sql(key: str, *builds: Build) -> Iterator[str]:
    """Without the schemas that each was built into. A deferred model reads those of the other build."""
    read = [
        (other, node.relation)
        for build in builds
        for other in (key, *build.graph.above(key, stop_at=build.tables))
        if (node := build.manifest.nodes.get(other)) and node.relation
    ]
    for build in builds:
        sql = re.sub(r'["`]', "", build.manifest.nodes[key].sql or "")
        for other, relation in read:
            sql = re.sub(rf"(?<![\w.]){re.escape(relation)}\b", other.replace("\\", ""), sql)
        yield " ".join(sql.split())


def to_compare(old: Build, new: Build, changed: set[str], names: Sequence[str]) -> list[str]:
    """Their ids, upstream first. `names` are those of --table, which are compared whether or not they changed."""
    tables, graph = old.tables | new.tables, new.graph
    wanted = changed.union(*map(graph.below, changed))
    if names:
        tags = tags_of({table.name: table for table in tables.values()})
        chosen = {name for pattern in names for name in patterns.required(pattern, tags, "--table")}
        wanted = {key for key, table in tables.items() if table.name in chosen}
    return [key for key in dict.fromkeys([*graph.order(), *old.tables]) if key in wanted and key in tables]


def in_context(diffs: dict[str, TableDiff], old: Build, new: Build, changed: set[str]) -> list[TableDiff]:
    """Each with the exposures that it reaches, and with a note if it cannot be cut to the days of a table above."""
    found, compared = [], {key for key, diff in diffs.items() if not diff.error}
    for key, diff in diffs.items():
        build, notes = new if key in new.tables else old, diff.notes
        cut = [diffs[above].table for above in build.graph.above(key) if above in diffs and diffs[above].since]
        if cut and not diff.since and diff.outcome is Outcome.DIFFERENT:
            notes = (f"It is built from {cut[0]}, which holds only recent days. That may be why it differs.", *notes)
        found.append(replace(diff, is_edited=key in changed, exposures=build.exposures(key, compared), notes=notes))
    return found
