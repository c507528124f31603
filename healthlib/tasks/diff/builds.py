"""Two builds of a dbt project: the models whose SQL changed, and those below them."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path

from healthlib.config import Config, Table, patterns
from healthlib.config.dbt.manifest import Manifest
from healthlib.config.reading import from_mapping, parse_toml
from healthlib.config.resolved import tags_of
from healthlib.errors import ConfigError, SourceDownError
from healthlib.sources.budget import Budget
from healthlib.sources.location import path_of
from healthlib.tasks.diff.comparing import holds_recent_days
from healthlib.tasks.diff.results import Outcome, TableDiff
from healthlib.tasks.diff.sides import with_private


@dataclass(frozen=True)
class Build:
    manifest: Manifest
    tables: dict[str, Table]  # by their dbt ids

    @classmethod
    def at(cls, path: Path, config: Config, source: str) -> "Build":
        """With what the config says of its models and its connection."""
        raw = parse_toml(config.text, config.path)
        kept = {key: value for key, value in raw.get("dbt", {}).items() if key in ("source", "target", "profiles_dir")}
        raw["dbt"] = kept | {"manifest": str(path), "select": ["*"]} | ({"source": source} if source else {})
        own = from_mapping(raw, config.path)
        assert own.manifest
        tables = {table.node: with_private(table, own, ()) for table in own.tables.values() if table.node}
        return cls(own.manifest, {key: table if source else _found(table, path) for key, table in tables.items()})

    def exposures(self, key: str, compared: Container[str]) -> tuple[str, ...]:
        """A model on the way that was `compared` speaks for itself."""
        return tuple(
            name for name in self.manifest.exposures if key in self.manifest.graph.above(name, stop_at=compared)
        )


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
    """The nodes that only one has, and those whose file, macros or settings differ."""
    before, after = old.manifest.nodes, new.manifest.nodes
    if old.manifest.project != new.manifest.project:
        raise ConfigError(f"The manifests are of two projects, {old.manifest.project} and {new.manifest.project}.")
    rewritten = {key for key in before.keys() & after.keys() if before[key].code != after[key].code}
    return {key for key in rewritten | (before.keys() ^ after.keys()) if not key.startswith("source.")}


def recompiled(old: Build, new: Build) -> set[str]:
    """Those whose compiled SQL differs: by a variable, or only as a first or a development build does."""
    both = (key for key, node in new.manifest.nodes.items() if node.sql and key in old.manifest.nodes)
    return {key for key in both if old.manifest.nodes[key].sql and len({*_plain_sql(key, old, new)}) > 1}


def _plain_sql(key: str, *builds: Build) -> Iterator[str]:
    """Without the schemas that each was built into. A deferred model reads those of the other build."""
    read = [
        (other, node.relation)
        for build in builds
        for other in (key, *build.manifest.graph.above(key, stop_at=build.tables))
        if (node := build.manifest.nodes.get(other)) and node.relation
    ]
    for build in builds:
        sql = re.sub(r'["`]', "", build.manifest.nodes[key].sql or "")
        for other, relation in read:
            sql = re.sub(rf"(?<![\w.]){re.escape(relation)}\b", other.replace("\\", ""), sql)
        yield " ".join(sql.split())


def to_compare(old: Build, new: Build, changed: set[str], names: Sequence[str]) -> list[str]:
    """Their ids, upstream first. `names` are those of --table, which are compared whether or not they changed."""
    tables, graph = old.tables | new.tables, new.manifest.graph
    wanted = changed.union(*map(graph.below, changed))
    if names:
        tags = tags_of({table.name: table for table in tables.values()})
        chosen = {name for pattern in names for name in patterns.required(pattern, tags, "--table")}
        wanted = {key for key, table in tables.items() if table.name in chosen}
    return [key for key in dict.fromkeys([*graph.order(), *old.tables]) if key in wanted and key in tables]


def in_context(
    diffs: dict[str, TableDiff], old: Build, new: Build, changed: set[str], budget: Budget
) -> list[TableDiff]:
    """Each with the exposures that it reaches, and with what the models above it say of the days that it lacks."""
    found, compared = [], {key for key, diff in diffs.items() if not diff.error}
    dropping = {key for key, diff in diffs.items() if diff.since and _drops_days(key, old, new, budget)}
    for key, diff in diffs.items():
        build, notes = new if key in new.tables else old, list(diff.notes)
        above = build.manifest.graph.above(key)
        cut = [diffs[other].table for other in above if other in diffs and diffs[other].since]
        if cut and not diff.since and diff.outcome is Outcome.DIFFERENT:
            notes.append(f"It is built from {cut[0]}, which holds only recent days. That may be why it differs.")
        if key in new.manifest.nodes and key not in new.tables:
            notes.append("It is ephemeral now.")
        has_lost_days = bool(diff.since) and not dropping.isdisjoint([key, *above])
        diff = replace(diff, is_edited=key in changed, has_lost_days=has_lost_days, notes=tuple(notes))
        found.append(replace(diff, exposures=build.exposures(key, compared)))
    return found


def _drops_days(key: str, old: Build, new: Build, budget: Budget) -> bool:
    """Whether nothing but its edit explains that a model holds only recent days."""
    was, node = old.manifest.nodes[key], new.manifest.nodes[key]
    if was.code == node.code or node.is_conditional:
        return False
    parents = (x for x in new.manifest.graph.above(key, stop_at=new.tables) if x in old.tables and x in new.tables)
    return not any(holds_recent_days(old.tables[parent], new.tables[parent], budget) for parent in parents)
