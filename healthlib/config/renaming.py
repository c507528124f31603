"""Rename or remove tables wherever healthlib.toml names them. Comments and the order of sections stay."""

import re
import tomllib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import tomlkit
from tomlkit import TOMLDocument

from healthlib.config import patterns
from healthlib.config.editing import Edit, propose, sections, set_keys
from healthlib.config.resolved import Config
from healthlib.config.values import composed
from healthlib.errors import ConfigError

Successor = Callable[[str], str | None]  # of a name or a pattern; None if it is to go

_KEY = re.compile(r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[\w-]+""")
_LISTS = {"metrics": ["table"], "checks": ["table"], "compare": ["source", "target"]}  # with the keys that name tables
_MARK = "healthlib-is-renaming-this"


def renamed(config: Config, old: str, new: str) -> Edit:
    table = config.tables.get(old)
    if table and table.from_dbt and not table.is_absent:
        raise ConfigError(f"'{old}' has its name from dbt. Rename the model, run dbt, and then run this again.")

    def change(document: TOMLDocument) -> None:
        _repoint(document, config, lambda name: new if name == old else name)
        for check in document.get("checks", ()):
            if "table" not in check and composed(check["name"]) == old:
                check["name"] = new
        if "dbt" in document and table and table.is_absent:
            _replace_in(document["dbt"], "select", lambda name: new if name == old else name)
        if table and table.source and not (table.table or table.from_dbt) and old in config.settings.tables:
            set_keys("tables", new, {"table": old})(document)  # its name was its address too

    edit = Edit(config.text, propose(config.path, _with_key_renamed(config.text, old, new), change).config)
    return _checked(edit, [old])


def removed(config: Config, names: Collection[str]) -> Edit:
    """With the metrics, checks and comparisons that concern no other table."""
    left = {name: table.tags for name, table in config.tables.items() if name not in names}

    def successor(name: str) -> str | None:
        return name if patterns.matching(name, left) else None

    def is_gone(entry: dict[str, Any], section: str) -> bool:
        ends = [entry["source"], entry["target"]] if section == "compare" else [entry.get("table") or entry["name"]]
        return not all(successor(composed(each)) for each in ends)

    def change(document: TOMLDocument) -> None:
        for name in [each for each in document.get("tables", ()) if composed(each) in names]:
            del document["tables"][name]
        for section in _LISTS:
            for index, entry in reversed(list(enumerate(document.get(section, ())))):
                if is_gone(entry, section):
                    del document[section][index]
        _repoint(document, config, successor)
        if dbt := config.settings.dbt:
            tables = [config.tables[name] for name in names]
            absent = [table.name for table in tables if table.is_absent]
            if [each for each in dbt.select if each not in absent]:  # an empty list would select everything
                _replace_in(document["dbt"], "select", lambda name: None if name in absent else name)
            if models := [table.name for table in tables if table.from_dbt and not table.is_absent]:
                document["dbt"]["exclude"] = list(dict.fromkeys([*dbt.exclude, *models]))

    kept, drop = [], False
    for text, found in sections(config.text.removesuffix("\n") + "\n"):
        section, content = next(iter(found.items())) if text.lstrip(" \t").startswith("[") else ("", None)
        if section in _LISTS:  # what is no list, such as [checks.jump], goes with the entry before it
            drop = is_gone(content[0], section) if isinstance(content, list) else drop
        else:
            drop = section == "tables" and bool(content) and all(composed(name) in names for name in content or ())
        # The comments at a section's end are about the next one.
        kept.append(re.findall(r"(?m)^(?:[ \t]*(?:#.*)?\r?(?:\n|\Z))*\Z", text)[0].lstrip("\r\n") if drop else text)
    return _checked(Edit(config.text, propose(config.path, "".join(kept), change).config), names)


def _checked(edit: Edit, gone: Collection[str]) -> Edit:
    if name := next((each for each in gone if each in edit.config.tables), None):
        raise ConfigError(f"'{name}' is also named by a tblmonit file, by dbt or by dbt.select. Change it there.")
    return edit


def _with_key_renamed(text: str, old: str, new: str) -> str:
    """TOML has many ways to write a key, so the parser is asked about each place where the name stands."""
    places = []
    for found in _KEY.finditer(text):
        with suppress(tomllib.TOMLDecodeError):
            spelt = found[0] if found[0][0] not in "\"'" else next(iter(tomllib.loads(f"{found[0]} = 1")))
            if composed(spelt) == old:
                trial = tomllib.loads(text[: found.start()] + _MARK + text[found.end() :])
                places += [found] if _MARK in trial.get("tables", ()) else []
    for found in reversed(places):
        text = text[: found.start()] + tomlkit.key(new).as_string() + text[found.end() :]
    return text


def _repoint(document: TOMLDocument, config: Config, successor: Successor) -> None:
    for section, keys in _LISTS.items():
        for entry in document.get(section, ()):
            for key in keys:
                _replace_in(entry, key, successor)
    for channel in document.get("notify", {}).values():
        _replace_in(channel, "tables", successor)
    for table in (document.get("defaults", {}), *document.get("tables", {}).values()):
        _replace_in(table, "upstream", successor)
        for column, target in list(dict(table.get("references") or {}).items()):
            known = (name for name in config.tables if composed(target).startswith(f"{name}."))
            parent = max(known, key=len, default="")
            if (after := successor(parent)) is None:
                del table["references"][column]
            elif after != parent:
                table["references"][column] = after + composed(target).removeprefix(parent)


def _replace_in(section: Any, key: str, successor: Successor) -> None:
    """In a name or a list of names."""
    value = section.get(key)
    if isinstance(value, list):
        for index, name in reversed(list(enumerate(value))):
            if (after := successor(composed(name))) is None:
                del value[index]
            elif after != composed(name):
                value[index] = after
    elif value and (after := successor(composed(value))) != composed(value):
        section[key] = after or []
