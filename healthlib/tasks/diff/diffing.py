"""Compare whatever `add` takes with another of its kind."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from healthlib.config import Config, config_path, load
from healthlib.config.dbt.manifest import is_manifest
from healthlib.config.reading import from_mapping
from healthlib.errors import ConfigError
from healthlib.sources.base import Budget
from healthlib.tasks.add.choices import Choices
from healthlib.tasks.add.places import unquoted
from healthlib.tasks.diff import builds, markdown, sides, wording
from healthlib.tasks.diff.builds import Build
from healthlib.tasks.diff.comparing import Wishes, compare
from healthlib.tasks.diff.results import Outcome, TableDiff

Progress = Callable[[str, int, int], None]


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


def diff(
    old: str,
    new: str,
    tables: Sequence[str] = (),
    choices: Choices | None = None,
    sources: Sequence[str] = (),
    config: Path | None = None,
    progress: Progress | None = None,
) -> Diff:
    """A config is not needed. If there is one, it lends its sources, its private columns and `max_bytes`."""
    choices = choices or Choices()
    project = load(config) if config or config_path().exists() else from_mapping({}, config_path())
    budget, paths = Budget(int(project.settings.max_bytes)), [Path(unquoted(x)).expanduser() for x in (old, new)]
    if any(map(is_manifest, paths)):
        return _of_builds(paths, tables, choices, sources, project, budget, progress)
    if sources:
        raise ConfigError("--source is for two dbt manifests. Otherwise give the source's name as OLD or NEW.")
    pairs = sides.matched(old, new, tables, choices, project, budget)
    wishes = Wishes(choices.key, choices.no_key, choices.time_column, choices.private if len(pairs) == 1 else ())
    return Diff(_compared(pairs, wishes, budget, progress))


def _of_builds(
    paths: Sequence[Path],
    tables: Sequence[str],
    choices: Choices,
    sources: Sequence[str],
    project: Config,
    budget: Budget,
    progress: Progress | None,
) -> Diff:
    if missing := [path for path in paths if not is_manifest(path)]:
        raise ConfigError(
            f"{missing[0]} is no dbt manifest, and the other side is one. Give the manifest of each build."
        )
    if len(sources) > 2:
        raise ConfigError("Give --source once, or twice: for the old build and for the new one.")
    named = [*sources, *sources] if sources else ["", ""]
    old, new = (
        Build.at(path.absolute(), project, name, choices.private) for path, name in zip(paths, named, strict=False)
    )
    changed = builds.edited(old, new)
    keys = builds.to_compare(old, new, changed, tables)
    pairs = {(new.tables.get(key) or old.tables[key]).name: (old.tables.get(key), new.tables.get(key)) for key in keys}
    found = _compared(
        pairs, Wishes(choices.key, choices.no_key, choices.time_column, is_of_builds=True), budget, progress
    )
    return Diff(builds.in_context(dict(zip(keys, found, strict=True)), old, new, changed), is_of_builds=True)


def _compared(pairs: sides.Matched, wishes: Wishes, budget: Budget, progress: Progress | None) -> list[TableDiff]:
    found = []
    for done, (name, (old, new)) in enumerate(pairs.items()):
        if progress:
            progress(name, done, len(pairs))
        found.append(compare(name, old, new, wishes, budget))
    return found
