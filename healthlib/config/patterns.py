"""What may stand for tables: a name, a pattern such as `fct_*`, or `tag:NAME`."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from healthlib.config.values import composed
from healthlib.errors import ConfigError, nearest

TAG = "tag:"

Tagged = Mapping[str, Collection[str]]  # the tags of each table


def is_pattern(text: str) -> bool:
    return text.startswith(TAG) or "*" in text or "?" in text


def matching(wanted: str, tables: Tagged) -> list[str]:
    """A table's own name means that table alone, whatever characters it has."""
    if (wanted := composed(wanted)) in tables:
        return [wanted]
    if not is_pattern(wanted):
        return []
    glob = wanted.removeprefix(TAG).replace("[", "[[]")
    by_tag = wanted.startswith(TAG)
    return [name for name, tags in tables.items() if any(fnmatchcase(x, glob) for x in (tags if by_tag else [name]))]


def required(wanted: str, tables: Tagged, where: str) -> list[str]:
    if found := matching(wanted, tables):
        return found
    if wanted.startswith(TAG):
        tag, tags = wanted.removeprefix(TAG), sorted({tag for each in tables.values() for tag in each})
        raise ConfigError(f"{where}: no table has the tag '{tag}'. {nearest(tag, tags)}")
    lack = "no table matches" if is_pattern(wanted) else "there is no table"
    raise ConfigError(f"{where}: {lack} '{wanted}'. {nearest(wanted, tables)}")
