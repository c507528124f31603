"""The validated config."""

from healthlib.config.checks import Check, Compare, CustomMetric, Jump
from healthlib.config.reading import config_path, from_mapping, load, parse
from healthlib.config.resolved import Config, Table
from healthlib.config.sections import EVERY
from healthlib.config.settings import SourceSettings
from healthlib.config.values import fingerprint, fold, match_name

__all__ = [
    "EVERY",
    "Check",
    "Compare",
    "Config",
    "CustomMetric",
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
