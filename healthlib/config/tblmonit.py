"""tblmonit's files: the plain form, the form with patterns, and the time zone."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from difflib import get_close_matches
from itertools import groupby
from typing import Any
from zoneinfo import ZoneInfo

from healthlib.config import values
from healthlib.errors import ConfigError, nearest

SHARDS = {"TODAY": "today", "ONE_DAY_AGO": "yesterday", "FIRST_DAY_OF_THE_MONTH": "first_of_month"}

_TABLE_KEYS = ("Table", "FlexTable", "DateForShards", "TimeThreshold", "DurationThreshold")
# What Go's regular expressions have and Python's spell otherwise.
_GO_SPELLINGS = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:word:]": r"\w",
    r"\z": r"\Z",
}


@dataclass(frozen=True)
class Entry:
    """One `TableConfig`. In a file of patterns, the dataset or the table may be one."""

    project: str
    dataset: str | re.Pattern[str]
    table: str | re.Pattern[str]
    shard: str = ""  # a key of SHARDS
    due: time | None = None
    duration: str = ""  # as it was written

    @property
    def is_pattern(self) -> bool:
        return not (isinstance(self.dataset, str) and isinstance(self.table, str))

    @property
    def max_age(self) -> timedelta | None:
        return values.parse_duration(self.duration) if self.duration else None

    @property
    def source(self) -> dict[str, str]:
        """As a section of [sources]."""
        return {"bigquery": self.project}


def entries_of(raw: Mapping[str, Any], zone: ZoneInfo) -> list[Entry]:
    """The entries of a parsed file, of either form."""
    top = _keys(raw, ("Project", "FlexProject"), "the file")
    entries = []
    for _, written, place in _sections(top, ("Project", "FlexProject"), ""):
        project = _keys(written, ("ID", "Name", "Dataset", "FlexDataset"), place)
        project_id = _identifier(project.get("ID") or project.get("Name"), "ID", place)
        for kind, inner, dataset_place in _sections(project, ("FlexDataset", "Dataset"), place):
            entries += _dataset_entries(project_id, inner, kind == "FlexDataset", dataset_place, zone)
    if not entries:
        raise ConfigError("it lists no tables. Each goes under [[Project.Dataset.TableConfig]].")
    return entries


def plain(entries: list[Entry]) -> list[Entry]:
    if any(entry.is_pattern for entry in entries):
        raise ConfigError("it holds patterns. Turn them into tables first, with `healthlib config expand`.")
    return entries


def to_toml(entries: Iterable[Entry]) -> str:
    """The plain form."""
    import tomlkit

    def pair(depth: int, key: str, text: object) -> str:
        return f"{'  ' * depth}{key} = {tomlkit.string(str(text)).as_string()}"

    lines = []
    for project, of_project in groupby(entries, lambda entry: entry.project):
        lines += ["", "[[Project]]", pair(1, "ID", project)]
        for dataset, of_dataset in groupby(of_project, lambda entry: entry.dataset):
            lines += ["", "  [[Project.Dataset]]", pair(2, "ID", dataset)]
            for entry in of_dataset:
                lines += ["", "    [[Project.Dataset.TableConfig]]", pair(3, "Table", entry.table)]
                lines += [pair(3, "DateForShards", entry.shard)]
                lines += [pair(3, "TimeThreshold", f"{entry.due:%H:%M:%S}")] if entry.due else []
                lines += [pair(3, "DurationThreshold", entry.duration)] if entry.duration else []
    return "\n".join(lines[1:])


def zone_of(text: str) -> ZoneInfo | None:
    """The `timeZone` of tblmonit's YAML file, or None for the local zone."""
    import yaml

    try:
        raw = yaml.load(text, yaml.BaseLoader) or {}  # this loader builds nothing but text, lists and mappings
    except (yaml.YAMLError, RecursionError):
        raw = None
    if not isinstance(raw, dict):
        raise ConfigError("it is not tblmonit's YAML file, which holds a line such as `timeZone: Asia/Tokyo`.")
    name = _keys(raw, ("timeZone",), "the file").get("timeZone")
    try:
        return None if name in (None, "", "Local") else ZoneInfo(values.parse_zone(_text(name, "timeZone")))
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _dataset_entries(project: str, raw: Mapping[str, Any], flexible: bool, place: str, zone: ZoneInfo) -> list[Entry]:
    dataset = _keys(raw, ("ID", "TableConfig", "FlexTableConfig"), place)
    name = (_pattern if flexible else _identifier)(dataset.get("ID"), "ID", place)
    entries = []
    for kind, written, where in _sections(dataset, ("FlexTableConfig", "TableConfig"), place):
        keys = _keys(written, _TABLE_KEYS, where)
        key = "FlexTable" if keys.get("FlexTable") else "Table"
        is_pattern = key == "FlexTable" or kind == "FlexTableConfig"
        entry = Entry(project, name, (_pattern if is_pattern else _identifier)(keys.get(key), key, where))
        try:
            entries.append(_with_thresholds(entry, keys, zone))
        except ValueError as error:
            raise ConfigError(f"{where}: {str(error).rstrip('.')}{'' if str(error).endswith('?') else '.'}") from None
    return entries


def _with_thresholds(entry: Entry, keys: Mapping[str, Any], zone: ZoneInfo) -> Entry:
    shard = _text(keys.get("DateForShards", ""), "DateForShards").upper()
    if shard and shard not in SHARDS:
        raise ValueError(f"DateForShards cannot be '{shard}'. {nearest(shard, SHARDS)}")
    if (duration := keys.get("DurationThreshold", "")) != "":
        values.parse_duration(duration)
    due = keys.get("TimeThreshold", "")
    return replace(entry, shard=shard, due=None if due == "" else _clock(due, zone), duration=duration.strip())


def _clock(written: object, zone: ZoneInfo) -> time:
    """A time of day, or what clocks in `zone` showed at a full RFC 3339 time."""
    with suppress(ValueError, OverflowError):
        if re.match(r"\d{4}-\d\d-\d\d[T ]", text := str(written).strip()):
            moment = datetime.fromisoformat(text)
            return (moment.astimezone(zone) if moment.tzinfo else moment).time()
    return values.parse_clock(written)


def _keys(raw: Mapping[str, Any], known: tuple[str, ...], place: str) -> dict[str, Any]:
    """A section with its keys in their usual letter case. Like tblmonit, it passes over keys of the user's own."""
    spelling = {key.casefold(): key for key in known}
    found: dict[str, Any] = {}
    for written, value in raw.items():
        if (key := spelling.get(written.casefold())) is None:
            if meant := _meant(written.casefold(), spelling):
                raise ConfigError(f"unknown key '{written}' in {place}. Did you mean '{spelling[meant]}'?")
            continue
        if key in found and not (isinstance(value, list) and isinstance(found[key], list)):
            raise ConfigError(f"{key} is in {place} twice, in different letter case. Spell it one way.")
        found[key] = found[key] + value if key in found else value
    return found


def _meant(written: str, known: Collection[str]) -> str | None:
    """The key that this one misspells or cuts short. To pass it over would leave a table or a limit unchecked."""
    longer = [key for key in known if len(written) > 3 and written in key]
    return next(iter(get_close_matches(written, known, cutoff=0.8) or longer), None)


def _sections(parent: Mapping[str, Any], kinds: tuple[str, ...], place: str) -> Iterator[tuple[str, Any, str]]:
    for kind in kinds:
        sections = parent.get(kind, [])
        if not isinstance(sections, list) or not all(isinstance(each, dict) for each in sections):
            raise ConfigError(f"{kind}{f' in {place}' if place else ''} needs a heading with [[two brackets]].")
        for number, section in enumerate(sections, 1):
            yield kind, section, f"{place}, {kind} {number}".removeprefix(", ")


def _text(value: object, key: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{key} must be text, in quotes.")
    return value.strip()


def _identifier(value: object, key: str, place: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ConfigError(f'{place} needs {key} = "...".')
    return value.strip()


def _pattern(value: object, key: str, place: str) -> re.Pattern[str]:
    if not isinstance(value, str):
        raise ConfigError(f'{place} needs {key} = "...". Write "*" for all.')
    pattern = "" if value == "*" else value
    for go, python in _GO_SPELLINGS.items():
        pattern = pattern.replace(go, python)
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ConfigError(f"{place}: '{value}' is not a regular expression ({error}). For any text, write .*") from None
