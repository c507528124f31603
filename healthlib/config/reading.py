"""Find and read healthlib.toml, and say clearly what is wrong with it."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from healthlib.config import tblmonit
from healthlib.config.dbt import tables as dbt
from healthlib.config.defaults import Refinements, filled, with_defaults
from healthlib.config.explaining import explain, without_secrets
from healthlib.config.resolved import Config
from healthlib.config.resolving import resolve
from healthlib.config.settings import Settings
from healthlib.config.values import composed
from healthlib.errors import ConfigError, LimitError
from healthlib.model.tables import KeptShape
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
        if "defaults" not in raw and "dbt" not in raw:
            settings = Settings.model_validate(raw)
            return resolve(settings, path, text, _included(settings, path))
        return _inheriting(raw, path, text)
    except ValidationError as error:
        raise ConfigError(f"{path.name}: {without_secrets(explain(error, Settings))}") from None
    except ConfigError as error:
        raise ConfigError(f"{path.name}: {without_secrets(str(error))}") from None


def _inheriting(raw: Mapping[str, Any], path: Path, text: str) -> Config:
    """A config whose `[tables]` are not complete by themselves."""
    shared = Settings.model_validate({**raw, "tables": {}})
    written, defaults = raw.get("tables", {}), raw.get("defaults", {})
    if not isinstance(written, dict) or not all(isinstance(each, dict) for each in written.values()):
        Settings.model_validate(raw)  # refuses it
    Refinements.model_validate({"tables": {name: filled(own) for name, own in written.items()}})
    sections = {composed(name): own for name, own in written.items()}
    project, included = shared.dbt and dbt.open_project(shared, path.parent), _included(shared, path)

    def build(shapes: Mapping[str, KeptShape]) -> Config:
        models = dbt.tables_of(project, shared, defaults, sections, shapes) if project else {}
        others = {name: with_defaults(own, defaults) for name, own in sections.items() if name not in models}
        tables = {**Settings.model_validate({"tables": others}).tables, **models}
        sources = shared.sources | ({project.source: project.connection} if project else {})
        settings = shared.model_copy(update={"tables": tables, "sources": sources})
        if not project:
            return resolve(settings, path, text, included)
        config = resolve(settings, path, text, included, partial(dbt.absent, project, defaults))
        return replace(config, manifest=project.manifest, dbt_files=project.files, with_shapes=build)

    return build({})


def _included(settings: Settings, path: Path) -> list[tblmonit.Entry]:
    files = dict.fromkeys(path.parent / Path(name).expanduser() for name in settings.tblmonit)
    return [entry for file in files for entry in read_tblmonit(file, ZoneInfo(settings.timezone))]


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
