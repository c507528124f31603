"""One folder per engine, each listed in config/engines.py. A driver is imported only when its engine is used."""

from importlib import import_module

from healthlib.config import Table
from healthlib.config.engines import REGISTRY
from healthlib.config.values import expand, is_address
from healthlib.errors import ConfigError
from healthlib.sources.base import Budget, Source


def connect(table: Table, budget: Budget) -> Source:
    if table.problem:
        raise table.problem
    engine, setting = table.engine, f"sources.{table.source}"
    if table.connection and engine.local and is_address(expand(table.connection.address, setting)):
        raise ConfigError(f"{setting}: {engine.name} must be a path, but its variable holds an address. Correct it.")
    source: type[Source] = getattr(import_module(f"{REGISTRY[engine.name]}.source"), engine.source)
    return source(table, budget)
