"""The connection that dbt itself uses, from profiles.yml. No message repeats a value of that file."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from healthlib.config.engines import Engine, engines
from healthlib.config.settings import DbtSettings, SourceSettings
from healthlib.errors import ConfigError, nearest
from healthlib.text import decode

_ENV_VAR = re.compile(
    r"""\{\{-?\s*env_var\(\s*(['"])(?P<name>\w+)\1\s*"""
    r"""(?:,\s*(?:default\s*=\s*)?(?:(['"])(?P<text>.*?)\3|(?P<number>\d+))\s*)?\)"""
    r"""(?:\s*\|\s*(?:int|string|as_number|as_text|as_native|as_bool))*\s*-?\}\}"""
)
_OTHERWISE = "Or put the connection under [sources], and name it with --source or as source under [dbt]."


def engine_of(adapter: str) -> Engine:
    known = {each.name: each for each in engines() if each.from_dbt}
    if adapter not in known:
        raise ConfigError(
            f"The dbt manifest is for the adapter '{adapter}', and healthlib reads the profiles of {', '.join(known)}. "
            "Put the connection under [sources], and name it with --source or as source under [dbt]."
        )
    return known[adapter]


def files_of(settings: DbtSettings, manifest: Path, folder: Path) -> tuple[Path, Path]:
    """dbt_project.yml and profiles.yml, where dbt would look. They may not exist."""
    above = [*manifest.parents, folder]
    project = next((each for each in above if (each / "dbt_project.yml").is_file()), manifest.parent.parent)
    if settings.profiles_dir:
        profiles = folder / Path(settings.profiles_dir).expanduser()
    elif given := _option("PROFILES_DIR"):
        profiles = project / Path(given).expanduser()
    else:
        profiles = project if (project / "profiles.yml").is_file() else Path.home() / ".dbt"
    return project / "dbt_project.yml", profiles / "profiles.yml"


def connection(settings: DbtSettings, engine: Engine, project: Path, profiles: Path, folder: Path) -> SourceSettings:
    name = _option("PROFILE") or _rendered(_yaml(project), "profile", project) or ""
    profile = _entry(_yaml(profiles), name, "profile", profiles)
    target = settings.target or _option("TARGET") or _rendered(profile, "target", profiles) or "default"
    output = _entry(profile.get("outputs"), target, "target", profiles)
    if _rendered(output, "type", profiles) != engine.name:
        raise ConfigError(f"The dbt manifest is for {engine.title}, and the target '{target}' is not. Set dbt.target.")
    assert engine.from_dbt
    keys = {key: value for key, value in engine.from_dbt(lambda x: _rendered(output, x, profiles)).items() if value}
    if engine.local and (written := keys.get(engine.name)):  # dbt runs in its project's folder
        path = Path(os.path.normpath(project.parent / Path(written).expanduser()))
        keys[engine.name] = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    try:
        return SourceSettings.model_validate(keys)
    except ValidationError:
        raise ConfigError(
            f"The target '{target}' in {profiles} names no database that healthlib can open. Correct it. {_OTHERWISE}"
        ) from None


def _option(name: str) -> str | None:
    """dbt prefers a variable's newer name, and takes an empty one as not set."""
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


def _yaml(path: Path) -> Any:
    import yaml

    try:
        return yaml.safe_load(decode(path.read_bytes()) or "")
    except OSError as error:
        raise ConfigError(
            f"dbt's connection needs {path}: {error.strerror}. Check the path, or dbt.profiles_dir. {_OTHERWISE}"
        ) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise ConfigError(f"{path} is not valid YAML. Run `dbt debug` to see where.") from None


def _entry(entries: Any, name: str, noun: str, path: Path) -> dict[str, Any]:
    known = {str(k): v for k, v in entries.items() if isinstance(v, dict)} if isinstance(entries, dict) else {}
    if name not in known:
        raise ConfigError(f"{path} has no {noun} '{name}'. {nearest(name, known)}")
    return known[name]


def _rendered(section: Any, key: str, path: Path) -> str | None:
    """Of Jinja, only `env_var()` is understood. A key inside another is `outer/inner`."""

    def lookup(found: re.Match[str]) -> str:
        if (value := os.environ.get(found["name"], found["number"] or found["text"])) is None:
            raise ConfigError(f"{path} reads the environment variable {found['name']}, which is not set. Set it first.")
        return value

    outer, _, inner = key.partition("/")
    if not isinstance(section, dict) or section.get(outer) is None:
        return None
    if inner:
        return _rendered(section[outer], inner, path)
    if re.search(r"\{[{%]", _ENV_VAR.sub("", written := str(section[key]))):
        raise ConfigError(f"{path}: {key} has Jinja other than env_var(). Simplify it. {_OTHERWISE}")
    return _ENV_VAR.sub(lookup, written)
