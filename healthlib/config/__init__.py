"""The validated config."""

from healthlib.config.reading import config_path, from_mapping, load, parse
from healthlib.config.resolved import Config, Table, fingerprint, fold, match_name
from healthlib.config.settings import EVERY, Check, Compare, Jump, SourceSettings

__all__ = [
    "EVERY",
    "Check",
    "Compare",
    "Config",
    "Jump",
    "SourceSettings",
    "Table",
    "config_path",
    "fingerprint",
    "fold",
    "from_mapping",
    "load",
    "match_name",
    "parse",
]
