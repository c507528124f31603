"""Which tables OLD and NEW stand for: files, watched tables, or those of two databases."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from healthlib.config import EVERY, Config, Table, fold
from healthlib.config.patterns import is_pattern
from healthlib.config.reading import from_mapping, parse_toml
from healthlib.errors import ConfigError, SourceError, nearest
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.tasks.add.choices import Choices
from healthlib.tasks.add.places import Place, locate, with_password

Matched = dict[str, tuple[Table | None, Table | None]]  # the old and the new, by the name that is shown


def matched(old: str, new: str, names: Sequence[str], choices: Choices, config: Config, budget: Budget) -> Matched:
    """`names` are those of --table: none, one for both sides, or one for each."""
    if len(names) > 2 or (len(names) == 2 and any(map(is_pattern, names))):
        raise ConfigError("Give --table once, as a name or a pattern; or twice, for the old table and the new one.")
    wanted = list(names) if len(names) == 2 else [next(iter(names), None)] * 2
    before, after = (_tables(*side, choices, config, budget) for side in zip((old, new), wanted, strict=True))
    if len(before) == len(after) == 1:
        [(_, first)], [(name, second)] = before.items(), after.items()
        return {name: (first, second)}
    if any(table.file for table in (*before.values(), *after.values())) or len(names) == 2:
        many = before if len(before) > 1 else after
        raise ConfigError(f"Say which table to compare, with --table. {nearest('', many)}")
    by_fold = {fold(name): table for name, table in before.items()}
    both: Matched = {name: (by_fold.pop(fold(name), None), table) for name, table in after.items()}
    return both | {name: (table, None) for name, table in before.items() if fold(name) in by_fold}


def _tables(where: str, wanted: str | None, choices: Choices, config: Config, budget: Budget) -> dict[str, Table]:
    if where in config.tables and where not in config.settings.sources and not Path(where).is_file():
        return {where: with_private(config.tables[where], config, choices.private)}
    place = locate(where, config, choices.source_keys)
    if place.file:
        keys = {"file": place.file, "sheet": choices.sheet or (wanted if place.is_workbook else None)}
        name = PurePosixPath(place.file).name
        return {name: _table(name.partition(".")[0] or name, keys, place, choices, config)}
    pattern = place.table or wanted or "*"
    if not is_pattern(pattern):
        listed = [pattern if "." in pattern or not place.container else f"{place.container}.{pattern}"]
    else:
        with connect(_table("listed", {"source": place.source}, place, choices, config), budget) as source:
            every = source.list_tables(place.container)
        glob = fold(pattern).replace("[", "[[]")
        if not (listed := [x for x in every if fnmatchcase(fold(x), glob) or fnmatchcase(fold(_last_part(x)), glob)]):
            raise SourceError(f"No table matches '{pattern}'. {nearest(pattern, every)}")
    counts = Counter(map(_last_part, listed))
    names = {address if counts[_last_part(address)] > 1 else _last_part(address): address for address in listed}
    return {
        name: _table(name, {"source": place.source, "table": x}, place, choices, config) for name, x in names.items()
    }


def _last_part(address: str) -> str:
    return address.rpartition(".")[2]


def _table(name: str, keys: dict[str, Any], place: Place, choices: Choices, config: Config) -> Table:
    """As `add` would write it down, with what the config says of sources, time zone and privacy."""
    given = {key: value for key, value in choices.keys.items() if place.file or key in ("timezone", "keep_values")}
    keys = given | keys | ({"time_column": choices.time_column} if choices.date_format and place.file else {})
    written = parse_toml(config.text, config.path)
    raw: dict[str, Any] = {key: written[key] for key in ("timezone", "sources") if key in written}
    if place.keys:
        raw["sources"] = {place.source: place.keys}
    raw["tables"] = {"side": {key: value for key, value in keys.items() if value is not None}}
    table = with_password(from_mapping(raw, config.path), place).tables["side"]
    return with_private(table.model_copy(update={"name": name}), config, choices.private)


def with_private(table: Table, config: Config, given: Sequence[str]) -> Table:
    """A name that is private anywhere in the project is private here. A `*` counts for a table of that name."""
    names = {*table.private, *given, *config.settings.defaults.private}
    for watched in config.tables.values():
        is_same = fold(_plain_name(watched)) == fold(_plain_name(table))
        names.update(name for name in watched.private if name != EVERY or is_same)
    return table.model_copy(update={"private": tuple(sorted(names))})


def _plain_name(table: Table) -> str:
    return PurePosixPath(table.file).name.partition(".")[0] if table.file else _last_part(table.address)
