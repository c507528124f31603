"""The tables of a dbt project. What is wrong with one model is that table's problem, and costs no other."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from healthlib.config import patterns
from healthlib.config.checks import CustomMetric
from healthlib.config.dbt import manifest, profiles
from healthlib.config.dbt.manifest import Manifest
from healthlib.config.dbt.nodes import Node
from healthlib.config.dbt.rules import KeyTest, RowTest, checks_of
from healthlib.config.defaults import EMPTY, Keys, filled, fitted, layered
from healthlib.config.explaining import explain, without_secrets
from healthlib.config.resolved import DbtTable
from healthlib.config.sections import Section, listed
from healthlib.config.settings import DbtSettings, Settings, SourceSettings, TableKeys, TableSettings
from healthlib.errors import ConfigError, HealthlibError, SourceDownError, nearest
from healthlib.graph import Graph
from healthlib.model.tables import KeptShape

SOURCE = "dbt"  # the name of the connection from profiles.yml
USUAL = ("model", "source")  # the kinds that are watched with no `select`
_OWN_FRESHNESS = ("freshness", "freshness_column", "shard", "file")  # with one of these, dbt's rule is not read


@dataclass(frozen=True)
class Project:
    """The manifest and the connection, as they are now."""

    manifest: Manifest
    source: str
    connection: SourceSettings
    files: tuple[Path, ...]
    problem: HealthlibError | None = None  # with the connection. The history can be read all the same


class _Metrics(Section):
    metrics: tuple[CustomMetric, ...]


def open_project(settings: Settings, folder: Path) -> Project:
    assert settings.dbt
    dbt, sources = settings.dbt, settings.sources
    found = manifest.read(path := folder / Path(dbt.manifest).expanduser())
    if dbt.source:
        if dbt.source not in sources:
            raise ConfigError(f"dbt.source: there is no source '{dbt.source}'. {nearest(dbt.source, sources)}")
        return Project(found, dbt.source, sources[dbt.source], (path,))
    engine = profiles.engine_of(found.adapter)
    files, problem = profiles.files_of(dbt, path, folder), None
    try:
        own = profiles.connection(dbt, engine, *files, folder)
    except ConfigError as error:
        own, problem = SourceSettings.model_validate({engine.name: "unknown"}), SourceDownError(str(error))
    if SOURCE in sources:
        raise ConfigError(f"The source '{SOURCE}' is the connection in profiles.yml. Rename yours, or set dbt.source.")
    return Project(found, SOURCE, own, (path, *files), problem)


def tables_of(
    project: Project,
    settings: Settings,
    defaults: Keys,
    sections: Mapping[str, Keys],
    shapes: Mapping[str, KeptShape],
) -> dict[str, DbtTable]:
    """`sections` is `[tables]`. Those that are not among the result are tables of their own."""
    assert settings.dbt
    nodes = project.manifest.nodes
    apart = {
        name for name, own in sections.items() if own.get("file") or own.get("source") not in (None, project.source)
    }
    names = _names(project.manifest, apart)
    tags = {name: _tags(nodes[key], sections.get(name, {}), defaults) for key, name in names.items()}
    usual = [name for key, name in names.items() if nodes[key].kind in USUAL]
    chosen = _matches(settings.dbt.select, tags, "dbt.select") if settings.dbt.select else set(usual)
    chosen = chosen.union(sections) - _matches(settings.dbt.exclude, tags, "dbt.exclude")
    watched = {key: name for key, name in names.items() if name in chosen}
    graph = project.manifest.graph
    exposures: dict[str, list[str]] = {}
    for exposure in project.manifest.exposures:
        for name in _nearest_watched(exposure, graph, watched):
            exposures.setdefault(name, []).append(exposure)
    tables = {}
    for key, name in watched.items():
        node = nodes[key]
        derived = {
            "source": project.source,
            "table": node.relation,
            "tags": node.tags,
            "upstream": _nearest_watched(key, graph, watched),
            "exposures": exposures.get(name),
            "references": {own: f"{watched[to]}.{at}" for own, (to, at) in node.references.items() if to in watched},
            **node.keys,
        }
        unread = dict(node.unread)
        if derived.get("freshness") == "modified" and project.connection.engine.modified != "table":
            del derived["freshness"], derived["max_age"]
            unread["freshness"] = "It has no loaded_at_field, and this database keeps no time of change."
        derived = {key: value for key, value in derived.items() if value}
        table = _table(project, name, node, defaults, derived, sections.get(name, {}), shapes.get(name))
        table = table.model_copy(update={"node": key, "left_out": tuple(f"{x}: {why}" for x, why in unread.items())})
        tables[name] = _with_metrics_and_rules(table, name, node, settings.dbt.tests, watched)
    standing = {name for name, own in sections.items() if {"file", "source"} & {*own, *defaults}}
    selected = (each for each in settings.dbt.select if each not in tags and not patterns.is_pattern(each))
    for name in (each for each in (*sections, *selected) if each not in tables and each not in standing):
        tables[name] = absent(project, defaults, name, sections.get(name))
    return tables


def left_out(found: Manifest, tables: Mapping[str, DbtTable]) -> dict[str, Node]:
    """The project's tables and views that are not watched as its own, by the names that they would have."""
    watched = {table.node for table in tables.values()}
    names = _names(found, [name for name, table in tables.items() if not table.from_dbt])
    return {name: found.nodes[key] for key, name in names.items() if key not in watched}


def exclusions_of(dbt: DbtSettings, name: str, node: Node) -> list[str]:
    """The entries of `exclude` that leave it out."""
    return [entry for entry in dbt.exclude if patterns.matching(entry, {name: _tags(node, {}, {})})]


def _names(found: Manifest, taken: Collection[str]) -> dict[str, str]:
    """A model that shares its name has its package in front, unless it is the project's own."""
    stored = {key: node for key, node in found.nodes.items() if node.relation}
    counts = Counter(node.name for node in stored.values())
    return {
        key: f"{node.package}.{node.name}"
        if node.name in taken or (counts[node.name] > 1 and node.package != found.project)
        else node.name
        for key, node in stored.items()
    }


def _tags(node: Node, own: Keys, defaults: Keys) -> list[str]:
    meta = node.meta if isinstance(node.meta, dict) else {}
    tags = layered(defaults, {"tags": node.tags} if node.tags else {}, meta, own).get("tags") or []
    return [str(each) for each in (tags if isinstance(tags, list) else [tags])]


def _matches(wanted: Iterable[str], tags: patterns.Tagged, where: str) -> set[str]:
    """A plain name may be that of a model that has been deleted."""
    sought = (each for each in wanted if patterns.is_pattern(each) or each in tags)
    return {name for each in sought for name in patterns.required(each, tags, where)}


def _nearest_watched(reader: str, graph: Graph, watched: Mapping[str, str]) -> list[str]:
    """Lineage goes on through what is ephemeral or not selected."""
    return sorted(watched[key] for key in graph.above(reader, stop_at=watched) if key in watched)


def _table(
    project: Project, name: str, node: Node, defaults: Keys, derived: Keys, own: Keys, shape: KeptShape | None
) -> DbtTable:
    meta, problem = _meta(node)
    written = layered(meta, own)
    given = layered(defaults, derived, written)
    if "references" not in written and given.get("columns"):
        measured = {each.casefold() for each in TableKeys.model_validate({"columns": given["columns"]}).columns}
        given["references"] = {key: x for key, x in given.get("references", {}).items() if key.casefold() in measured}
    # A section that names its source is complete, as it would be without dbt.
    is_open = "source" not in own and given.get("profile") is not False
    decided = {key: given[key] for key in KeptShape.KEYS if key in given}
    shape = shape if is_open and shape and shape.basis == KeptShape.basis_of(decided) else None
    keys = fitted(filled({**(shape.keys if shape else {}), **given}), {} if is_open else written)
    try:
        table: TableKeys = TableSettings.model_validate(keys)
    except ValidationError as error:
        problem = problem or f"Its settings do not fit together{explain(error, TableSettings)}"
        table = TableKeys.model_validate(fitted(keys, {}) | {"file": None, "source": project.source, "table": None})
    is_as_in_dbt = "max_age" in derived and not any(key in written for key in _OWN_FRESHNESS)
    lenient = [] if "key" in written else [KeyTest(**fields) for fields in node.lenient]
    lenient = [test for test in lenient if table.key and test.is_of(table.key)]
    return DbtTable.model_construct(
        **dict(table),
        from_dbt=True,
        dbt_rules=tuple(x for test in lenient for each in test.checks for x in checks_of(each, name, notifies=True)),
        key_allows=tuple(metric for test in lenient for metric in test.metrics),
        freshness_sql=node.freshness_sql if is_as_in_dbt else None,
        is_loaded_in_utc=is_as_in_dbt,
        undecided=decided if is_open and not (shape and shape.is_final) else None,
        problem=project.problem or (ConfigError(without_secrets(problem)) if problem else None),
    )


def _with_metrics_and_rules(table: DbtTable, name: str, node: Node, tests: str, watched: Collection[str]) -> DbtTable:
    if not table.profile:
        return table
    taken = [RowTest(**fields) for fields in node.row_tests] if tests != "off" else []
    rules = tuple(check for test in taken for check in checks_of(test, name, notifies=tests == "notify"))
    orphaned = (f"relationships of {column}" for column, (to, _) in node.references.items() if to not in watched)
    reasons = node.left_out | dict.fromkeys(orphaned, "The other table is not watched.")
    left_out = tuple(f"{test}: {why}" for test, why in reasons.items() if tests != "off")
    table = table.model_copy(update={"dbt_rules": table.dbt_rules + rules, "left_out": table.left_out + left_out})
    written = (node.meta.get("metrics") if isinstance(node.meta, dict) else None) or []
    written = [{**metric, "table": name} if isinstance(metric, dict) else metric for metric in listed(written)]
    try:
        return table.model_copy(update={"dbt_metrics": _Metrics.model_validate({"metrics": written}).metrics})
    except ValidationError as error:
        problem = ConfigError(without_secrets(f"Its meta.healthlib in dbt is wrong: {explain(error, _Metrics)}"))
        return table.model_copy(update={"problem": table.problem or problem})


def _meta(node: Node) -> tuple[Keys, str | None]:
    """Its valid keys stay in force, as `private` and `keep_values` decide what the history may hold."""
    if not isinstance(node.meta, dict):
        return {}, "Its meta.healthlib in dbt must hold keys, such as `time_column: created_at`. Correct it."
    meta = {key: EMPTY if value is None else value for key, value in node.meta.items() if key != "metrics"}
    try:
        TableKeys.model_validate(filled(meta))
    except ValidationError as error:
        wrong = {each["loc"][0] for each in error.errors()}
        valid = {key: value for key, value in meta.items() if key not in wrong}
        return valid, f"Its meta.healthlib in dbt is wrong: {explain(error, TableKeys)}"
    return meta, None


def absent(project: Project, defaults: Keys, name: str, own: Keys | None = None) -> DbtTable:
    """A model may be deleted while the config still names it, and that must not stop the watch on the others."""
    known, remove = [node.name for node in project.manifest.nodes.values() if node.relation], f"remove --table {name}"
    problem = (
        f"The config names '{name}', which [dbt] does not select. Select it, or run `healthlib {remove}`."
        if name in known
        else f"The config names '{name}', and dbt has no such table or view. {nearest(name, known)} "
        f"If it was renamed, run `healthlib rename {name} NEW`. If it is gone, run `healthlib {remove}`."
    )
    kept = ("private", "keep_values", "tags", "notify", "webhook_env", "owner")
    table = TableKeys.model_validate(filled({key: x for key, x in (defaults | (own or {})).items() if key in kept}))
    keys: Keys = dict(table) | {"source": project.source}
    return DbtTable.model_construct(**keys, from_dbt=True, is_absent=True, problem=ConfigError(problem))
