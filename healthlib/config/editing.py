"""Change healthlib.toml: validated first, with its comments kept, atomically, and never over another's edit."""

import difflib
import os
import re
import shutil
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from filelock import FileLock
from tomlkit import TOMLDocument
from tomlkit.items import AoT, InlineTable

from healthlib.config.reading import parse, parse_toml, read_text
from healthlib.config.resolved import Config
from healthlib.config.values import composed
from healthlib.errors import ConfigError

Change = Callable[[TOMLDocument], None]

# The comments that end a section and are not its own: those after a blank line, or else right above the next header.
_PREFACE = re.compile(r"^(?:[ \t]*\n(?:[ \t]*(?:#.*)?\n)*|(?:[ \t]*#.*\n)*)\Z", re.MULTILINE)
_MARK, _END = " #healthlib-preface-", "[healthlib-end]\n"


@dataclass(frozen=True)
class Edit:
    """A valid change that is not saved yet."""

    before: str
    config: Config  # as it will be

    @property
    def diff(self) -> str:
        """The changed lines alone: their neighbours may hold a connection string."""
        lines = difflib.unified_diff(self.before.splitlines(), self.config.text.splitlines(), n=0, lineterm="")
        return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))

    def save(self) -> Config:
        path = self.config.path.resolve()
        draft = path.with_name(f".{path.name}.new")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(f".{path.name}.lock"), timeout=10):
                if (read_text(path) if path.exists() else "") != self.before:
                    raise ConfigError(f"{path.name} has changed since it was read, so nothing was saved. Try again.")
                if path.exists() and not path.stat().st_mode & 0o222:  # a rename would pass over that
                    raise ConfigError(f"{path.name} is read-only, so nothing was saved. Make it writable.")
                with draft.open("wb") as file:
                    if path.exists():
                        shutil.copymode(path, draft)
                    file.write(self.config.text.encode())
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror or error}. It is unchanged.") from None
        return self.config


def propose(path: Path, before: str, *changes: Change) -> Edit:
    """Apply changes to `before`, the file's text as it was read; "" for a file that does not exist yet."""
    parse_toml(before, path)
    bare, prefaces = _without_prefaces(before.replace("\r\n", "\n"))
    document = tomlkit.parse(bare)
    for change in changes:
        change(document)
    after = re.sub(rf"(?m)^(.*){_MARK}(\d+)$", lambda line: prefaces[int(line[2])] + line[1], tomlkit.dumps(document))
    after = after.replace(_END, "")
    return Edit(before, parse(after.replace("\n", "\r\n") if "\r\n" in before else after, path))


def sections(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The text from one header to the next, and what it says. A line within a string or a list is no header."""
    held = ""
    for piece in re.split(r"(?m)^(?=[ \t]*\[)", text):
        held += piece
        with suppress(tomllib.TOMLDecodeError):
            yield held, tomllib.loads(held)
            held = ""


def _without_prefaces(text: str) -> tuple[str, list[str]]:
    """tomlkit takes the comments above a header for part of the section before it, and would add keys below them.

    So they are taken out while it works, and a comment on each header says which to put back.
    """
    parts, prefaces = [*(each for each, _ in sections(text)), ""], list[str]()
    for at in range(1, len(parts)):
        found = _PREFACE.search(parts[at - 1])
        if found and found.start() and "#" in found[0] and not re.search("\"{3}|'{3}", found[0]):  # or it ends a string
            header, end, rest = (parts[at] or _END).partition("\n")
            parts[at - 1], parts[at] = parts[at - 1][: found.start()], f"{header}{_MARK}{len(prefaces)}{end}{rest}"
            prefaces.append(found[0])
    return "".join(parts), prefaces


def set_keys(section: str, name: str, keys: Mapping[str, Any]) -> Change:
    """Set keys under `[section.name]`, which is created if need be. None removes a key."""

    def change(document: TOMLDocument) -> None:
        parent = document.setdefault(section, tomlkit.table(is_super_table=True))
        if written := next((each for each in parent if composed(each) == composed(name)), None):
            _update(parent[written], keys)
        else:
            parent[name] = _update(tomlkit.inline_table() if isinstance(parent, InlineTable) else tomlkit.table(), keys)

    return change


def put_check(keys: Mapping[str, Any], index: int | None = None) -> Change:
    return put_entry("checks", keys, index)


def put_entry(section: str, keys: Mapping[str, Any], index: int | None = None) -> Change:
    """Append a `[[section]]` entry, or update the one at `index`. None removes a key."""

    def change(document: TOMLDocument) -> None:
        entries = document.setdefault(section, tomlkit.aot())
        if index is not None:
            _update(entries[index], keys)
        elif isinstance(entries, AoT):
            entry = _update(tomlkit.table(), keys)
            entry.trivia.indent = "\n" * (bool(entries) and not entries[-1].as_string().endswith("\n\n"))
            entries.append(entry)
        else:
            entries.append(_update(tomlkit.inline_table(), keys))

    return change


def _update(target: Any, keys: Mapping[str, Any]) -> Any:
    for key, value in keys.items():
        if value is None:
            target.pop(key, None)
        elif isinstance(value, Mapping):
            if isinstance(current := target.get(key), Mapping):
                _update(current, dict.fromkeys(current) | dict(value))
            else:
                target[key] = _update(tomlkit.inline_table(), value)
        elif target.get(key) != value:
            target[key] = tomlkit.string(value, multiline=True) if isinstance(value, str) and "\n" in value else value
    return target
