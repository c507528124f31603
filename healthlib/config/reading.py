"""Find and read healthlib.toml, and say clearly what is wrong with it."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args
from zoneinfo import ZoneInfo

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from healthlib.config import tblmonit
from healthlib.config.resolved import Config, resolve
from healthlib.config.settings import Section, Settings
from healthlib.errors import ConfigError, LimitError, nearest
from healthlib.phrases import shorten
from healthlib.text import decode

CONFIG_VARIABLE = "HEALTHLIB_CONFIG"
MAX_CONFIG_BYTES = 2_000_000


def config_path(given: str | Path | None = None) -> Path:
    return Path(given or os.environ.get(CONFIG_VARIABLE) or "healthlib.toml").expanduser().absolute()


def load(given: str | Path | None = None) -> Config:
    path = config_path(given)
    if not path.exists():
        raise ConfigError(f"There is no config at {path}. Start one with `healthlib add FILE`, or pass --config.")
    return parse(read_text(path), path)


def read_text(path: Path) -> str:
    """A settings file's text, however the editor encoded it."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if len(raw) > MAX_CONFIG_BYTES:
        raise LimitError(
            f"{path} is over {MAX_CONFIG_BYTES // 10**6} MB, the limit for a config. Is it the right file?"
        )
    if (text := decode(raw)) is None:
        raise ConfigError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise LimitError(f"{path} nests too deeply to be a config. Is it the right file?") from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. {_toml_hint(text, str(error))}") from None


def parse(text: str, path: Path) -> Config:
    return from_mapping(parse_toml(text, path), path, text)


def from_mapping(raw: Mapping[str, Any], path: Path, text: str = "") -> Config:
    try:
        settings = Settings.model_validate(raw)
        files = dict.fromkeys(path.parent / Path(name).expanduser() for name in settings.tblmonit)
        included = [entry for file in files for entry in read_tblmonit(file, ZoneInfo(settings.timezone))]
        return resolve(settings, path, text, included)
    except ValidationError as error:
        raise ConfigError(f"{path.name}: {_without_secrets(explain(error, Settings))}") from None
    except ConfigError as error:
        raise ConfigError(f"{path.name}: {_without_secrets(str(error))}") from None


def read_tblmonit(path: Path, zone: ZoneInfo, patterns: bool = False) -> list[tblmonit.Entry]:
    raw = parse_toml(read_text(path), path)
    try:
        entries = tblmonit.entries_of(raw, zone)
        return entries if patterns else tblmonit.plain(entries)
    except ConfigError as error:
        raise ConfigError(f"{path.name}: {error}") from None


def read_tblmonit_zone(given: Path | None) -> ZoneInfo:
    """The zone in the given YAML file, or else in the one in the home folder, or else the machine's."""
    from tzlocal import get_localzone

    usual = (Path.home() / f".tblmonit.{ending}" for ending in ("yaml", "yml"))
    if path := given or next(filter(Path.exists, usual), None):
        text = read_text(path)
        try:
            if zone := tblmonit.zone_of(text):
                return zone
        except ConfigError as error:
            raise ConfigError(f"{path.name}: {error}") from None
    try:
        return ZoneInfo(get_localzone().key)
    except (LookupError, ValueError, TypeError):
        raise ConfigError("This machine's time zone has no name. Set timeZone in ~/.tblmonit.yaml.") from None


def explain(error: ValidationError, model: type[Section]) -> str:
    """The first problems, unknown keys before the rest. Values are left out, as one may be a password."""
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    return "\n".join(list(dict.fromkeys(_explain(problem, model) for problem in problems))[:5])


def _explain(problem: ErrorDetails, model: type[Section]) -> str:
    place, known = _locate(problem["loc"], model)
    if problem["type"] == "extra_forbidden":
        key = str(problem["loc"][-1])
        hint = nearest(key, known.known_keys())
        if key in model.model_fields and not isinstance(problem["input"], dict):
            hint = "It belongs at the top of the file, before the first [section]."
        elif isinstance(problem["input"], dict) and len(problem["loc"]) == 3 and not hint.startswith("Did"):
            section, name, _ = problem["loc"]
            hint = (
                f'A name with a dot needs quotes, as in [{section}."{name}.{key}"].' if isinstance(name, str) else hint
            )
        return f"unknown key '{shorten(key, 80)}'{f' in {place}' if place else ''}. {hint}"
    if problem["type"] == "missing":
        return f"{place} is missing. Add it."
    reason = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "tuple_type":
        reason = f"write each entry under [[{place}]], with two brackets"
    elif problem["type"] in ("model_type", "dict_type"):
        reason = "this must be a section or { key = value } pairs"
    elif problem["type"] == "string_too_short":
        reason = "it is empty. Fill it in, or remove it"
    elif problem["type"] == "string_type":
        reason = "this must be text, in quotes"
    elif problem["type"].startswith("byte_size"):
        reason = 'this must be a size, such as "100 GB"'
    return f"{place}: {reason.rstrip('.')}{'' if reason.endswith('?') else '.'}"


def _without_secrets(message: str) -> str:
    """A connection string or a webhook that was pasted under the wrong key is not repeated."""
    return re.sub(
        r"'[^'\n]*(?:://|\bpassword\s*=).*'(?=[ .]|$)", "(not shown)", message, flags=re.IGNORECASE | re.MULTILINE
    )


def _locate(steps: tuple[int | str, ...], model: type[Section]) -> tuple[str, type[Section]]:
    """Where in the file a problem is, and the section that holds it."""
    place, named = "", False
    for step in steps:
        if isinstance(step, int):
            place += f" (entry {step + 1})"
        elif named or step in model.known_keys():
            place += f".{step}"
            annotation = None if named else getattr(model.model_fields.get(step), "annotation", None)
            inner = [each for each in (annotation, *get_args(annotation)) if isinstance(each, type)]
            model = next((each for each in inner if issubclass(each, Section)), model)
            named = getattr(annotation, "__origin__", None) is dict
    return place.lstrip("."), model


def _toml_hint(text: str, message: str) -> str:
    found = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if re.search("\r(?!\n)", text):
        return "Its lines end as on an old Mac. Save it with Unix or Windows line ends."
    if line.lstrip().startswith("```"):
        return "Remove the ``` lines that were copied along with it."
    if "\\" in line:
        return "Write a Windows path with forward slashes or in 'single quotes'."
    if re.search("[\u201c\u201d\u2018\u2019\u00a0]", line):
        return "That line has curly quotes or a non-breaking space. Retype it with plain ones."
    return "Fix that line; text needs quotes around it."
