"""One folder per engine, each listed in config/engines.py. A driver is imported only when its engine is used."""

from collections.abc import Mapping
from datetime import datetime
from importlib import import_module
from typing import Any

from healthlib.config import Table
from healthlib.config.engines import REGISTRY
from healthlib.config.values import expand, is_address
from healthlib.errors import ConfigError
from healthlib.sources.base import Source
from healthlib.sources.budget import Budget


def connect(
    table: Table, budget: Budget, now: datetime | None = None, remembered: Mapping[str, Any] | None = None
) -> Source:
    if table.problem:
        raise table.problem
    engine, setting = table.engine, f"sources.{table.source}"
    if table.connection and engine.local and is_address(expand(table.connection.address, setting)):
        raise ConfigError(f"{setting}: {engine.name} must be a path, but its variable holds an address. Correct it.")
    source: Source = getattr(import_module(f"{REGISTRY[engine.name]}.source"), engine.source)(table, budget)
    source.now, source.remembered = now, remembered or {}
    return source
