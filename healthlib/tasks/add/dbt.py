"""The `[dbt]` section that `add` writes for a manifest."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit import TOMLDocument

from healthlib.config import Config, patterns
from healthlib.config.dbt.manifest import read
from healthlib.config.dbt.tables import USUAL, exclusions_of, left_out, open_project
from healthlib.config.editing import Edit, propose
from healthlib.config.settings import DbtSettings
from healthlib.errors import ConfigError, nearest


def dbt_edit(config: Config, manifest: Path, source: str | None, select: Sequence[str]) -> Edit:
    """On a project that is watched already, `select` adds to what is selected."""
    path, folder, before = Path(os.path.normpath(manifest.absolute())), config.folder, config.settings.dbt
    keys: dict[str, Any] = {"manifest": (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()}
    if before and (folder / Path(before.manifest).expanduser()).resolve() != path.resolve():
        raise ConfigError(f"{config.path.name} watches {before.manifest}. Edit [dbt], or pass another --config.")
    # To select some would leave out all others. A section of its own has a seed or a snapshot watched as well.
    sections = [name for name in select if name not in config.tables] if before and not before.select else None
    if sections is not None and select and (not sections or any(map(patterns.is_pattern, sections))):
        raise ConfigError(
            "All its models and sources are watched already. Name a seed or a snapshot to add it, "
            "or set select or exclude under [dbt] to watch less."
        )
    wanted = (before or DbtSettings()).model_copy(update=keys | ({"source": source} if source else {}))
    if source or not before:
        project = open_project(config.settings.model_copy(update={"dbt": wanted}), folder)
        if project.problem:
            raise project.problem
        # Tables that were added one by one keep their names and their history.
        own, sources = (project.connection.engine, project.connection.address), config.settings.sources
        keys["source"] = source or next((x for x, each in sources.items() if (each.engine, each.address) == own), None)
    keys["select"] = list(dict.fromkeys([*wanted.select, *select])) if select and sections is None else None

    returning = [name for name in select if name in wanted.exclude]
    nodes = left_out(config.manifest, config.tables) if config.manifest else {}
    for name in nodes.keys() & select:
        if pattern := next((entry for entry in exclusions_of(wanted, name, nodes[name]) if entry != name), None):
            raise ConfigError(f"{name} is left out by '{pattern}' in exclude, under [dbt]. Change that.")

    def change(document: TOMLDocument) -> None:
        if returning:
            document["dbt"]["exclude"] = [entry for entry in wanted.exclude if entry not in returning]
        document.setdefault("dbt", tomlkit.table()).update({key: value for key, value in keys.items() if value})
        for name in (name for name in sections or () if name not in nodes or nodes[name].kind not in USUAL):
            document.setdefault("tables", tomlkit.table(True))[name] = tomlkit.table()

    edit = propose(config.path, config.text, change)
    tables = edit.config.tables
    if unknown := next((name for name in select if name in tables and tables[name].is_absent), None):
        names = [node.name for node in read(path).nodes.values() if node.relation]
        raise ConfigError(f"--select: dbt has no table or view '{unknown}'. {nearest(unknown, names)}")
    if not any(table.from_dbt for table in tables.values()):
        raise ConfigError(f"{path} has no source or model that is a table or a view. Run `dbt build` in its project.")
    return edit
