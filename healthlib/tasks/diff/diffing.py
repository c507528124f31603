"""Compare whatever `add` takes with another of its kind."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from healthlib.config import EVERY, Config, config_path, load, match_name
from healthlib.config.dbt.manifest import is_manifest
from healthlib.config.reading import from_mapping
from healthlib.errors import ConfigError
from healthlib.progress import Progress, counted
from healthlib.sources.budget import Budget
from healthlib.tasks.add.choices import Choices
from healthlib.tasks.add.places import unquoted
from healthlib.tasks.diff import builds, markdown, sides, wording
from healthlib.tasks.diff.builds import Build
from healthlib.tasks.diff.comparing import Wishes, compare
from healthlib.tasks.diff.results import Outcome, TableDiff


@dataclass(frozen=True, repr=False)
class Diff:
    tables: list[TableDiff]
    is_of_builds: bool = False

    def __repr__(self) -> str:
        return wording.text(self.tables, self.is_of_builds)

    @property
    def alike(self) -> bool:
        return self.exit_code == 0

    @property
    def exit_code(self) -> int:
        outcomes = {table.outcome for table in self.tables}
        return 2 if Outcome.ERROR in outcomes else int(bool(outcomes - {Outcome.ALIKE}))

    @property
    def markdown(self) -> str:
        return markdown.comment(self.tables, self.is_of_builds)


@dataclass(frozen=True)
class Options:
    tables: Sequence[str] = ()
    sources: Sequence[str] = ()  # of two dbt builds
    ignored: Sequence[str] = ()  # columns
    choices: Choices = field(default_factory=Choices)


def diff(old: str, new: str, options: Options, config: Path | None = None, progress: Progress | None = None) -> Diff:
    """A config is not needed. If there is one, it lends its sources, its private columns and `max_bytes`."""
    project = load(config) if config or config_path().exists() else from_mapping({}, config_path())
    budget, paths = Budget(int(project.settings.max_bytes)), [Path(unquoted(x)).expanduser() for x in (old, new)]
    choices = options.choices
    wishes = Wishes(choices.key, choices.no_key, choices.time_column, options.ignored)
    if any(map(is_manifest, paths)):
        return _of_builds(*_builds(paths, options, project), options.tables, wishes, budget, progress)
    if options.sources:
        raise ConfigError("--source is for two dbt manifests. Otherwise give the source's name as OLD or NEW.")
    found = _compared(sides.matched(old, new, options.tables, choices, project, budget), wishes, budget, progress)
    hidden = [name for table in found for name in table.private]
    for name in set(choices.private) - {EVERY}:  # after a typo, its values would be shown
        if not match_name(name, hidden) and not all(table.error for table in found):
            raise ConfigError(f"There is no column '{name}', which --private names. Check its spelling.")
    return Diff(found)


def _of_builds(
    old: Build, new: Build, names: Sequence[str], wishes: Wishes, budget: Budget, progress: Progress | None
) -> Diff:
    """A model that was only compiled anew need not have been built."""
    edited, tables = builds.edited(old, new), old.tables | new.tables
    required = builds.to_compare(old, new, edited, names)
    keys = builds.to_compare(old, new, edited | builds.recompiled(old, new), names)
    pairs = {tables[key].name: (old.tables.get(key), new.tables.get(key)) for key in keys}
    found = zip(keys, _compared(pairs, replace(wishes, is_of_builds=True), budget, progress), strict=True)
    built = {key: table for key, table in found if key in required or not table.is_missing}
    return Diff(builds.in_context(built, old, new, edited, budget), is_of_builds=True)


def _builds(paths: Sequence[Path], options: Options, project: Config) -> tuple[Build, Build]:
    if missing := [path for path in paths if not is_manifest(path)]:
        raise ConfigError(
            f"{missing[0]} is no dbt manifest, and the other side is one. Give the manifest of each build."
        )
    if options.choices.private:
        raise ConfigError("In a dbt project, set private in a model's meta.healthlib, or under [defaults].")
    if len(sources := options.sources or [""]) > 2:
        raise ConfigError("Give --source once, or twice: for the old build and for the new one.")
    return Build.at(paths[0].absolute(), project, sources[0]), Build.at(paths[1].absolute(), project, sources[-1])


def _compared(pairs: sides.Matched, wishes: Wishes, budget: Budget, progress: Progress | None) -> list[TableDiff]:
    listed = counted(pairs.items(), len(pairs), "Comparing", progress)
    return [compare(name, old, new, wishes, budget) for name, (old, new) in listed]
