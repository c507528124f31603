"""tblmonit's two jobs: list the stale tables of a file, and turn a file's patterns into tables."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

from healthlib.checks.rules.freshness import describe_stale
from healthlib.config import Table
from healthlib.config.resolving import resolve
from healthlib.config.settings import Settings
from healthlib.config.tblmonit import Entry
from healthlib.errors import ConfigError, SourceDownError
from healthlib.model.days import local_day
from healthlib.profiling.freshness import is_due, is_stale
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.tasks.measure.freshness import read_freshness, shards

THREADS = 8
USUAL_SHARD = "ONE_DAY_AGO"

_SHARD_SUFFIX = re.compile(r"(?<=.)[0-9]{8}$")


@dataclass(frozen=True)
class Lapse:
    """A table that is stale, or that could not be checked."""

    table: str  # project.dataset.table, with a shard's day
    reason: str
    is_error: bool = False


def lapses(entries: Sequence[Entry], zone: ZoneInfo, now: datetime) -> list[Lapse]:
    """In the order of the file. Nothing is stored, and no table is scanned."""
    tables = resolve(Settings(timezone=zone.key), Path(), included=entries).tables.values()
    down: dict[str | None, str] = {}

    def check(table: Table) -> Lapse | None:
        assert table.connection
        dated = next(shards(table, local_day(now, zone))) if table.shard else table
        name = f"{table.connection.address}.{dated.address}"
        if table.source not in down:  # else each of its tables would wait for it in turn
            try:
                with connect(table, Budget(Settings().max_bytes)) as source:
                    reading = read_freshness(source, now)
            except SourceDownError as error:
                down[table.source] = str(error)
        if table.source in down:
            return Lapse(table.connection.address, down[table.source], is_error=True)
        if reading.error:
            return Lapse(name, reading.error, is_error=True)
        return Lapse(name, describe_stale(table, reading)) if is_stale(table, reading.exact, now) else None

    with ThreadPoolExecutor(THREADS) as pool:
        return list(dict.fromkeys(filter(None, pool.map(check, [each for each in tables if is_due(each, now)]))))


def expand(entries: Sequence[Entry]) -> tuple[list[Entry], list[str]]:
    """The entries with their patterns matched against BigQuery, and what a user should know of the result."""
    from healthlib.sources.bigquery.client import Gateway

    @cache
    def datasets(project: str) -> list[str]:
        with closing(Gateway(project)) as gateway:
            return sorted(gateway.datasets(project))

    @cache
    def tables(project: str, dataset: str) -> dict[str, str]:
        with closing(Gateway(project)) as gateway:
            return {each.table_id: each.table_type for each in gateway.tables(project, dataset)}

    found: list[Entry] = []
    notes: list[str] = []
    for entry in entries:
        before, project = len(found), entry.project
        wanted = entry.dataset
        for dataset in [wanted] if isinstance(wanted, str) else filter(wanted.search, datasets(project)):
            inside = replace(entry, dataset=dataset)
            found += _matches(inside, tables(project, dataset), notes) if inside.is_pattern else [inside]
        if len(found) == before:
            dataset, table = (each if isinstance(each, str) else each.pattern or "*" for each in (wanted, entry.table))
            notes.append(f"No table of {project} matches dataset '{dataset}' and table '{table}'.")
    if not found:
        raise ConfigError(f"{notes[-1]} Check the patterns, and that this account may list the datasets.")
    return list(dict.fromkeys(found)), list(dict.fromkeys(notes))


def _matches(entry: Entry, types: dict[str, str], notes: list[str]) -> Iterator[Entry]:
    assert isinstance(entry.table, re.Pattern)
    for name in filter(entry.table.search, sorted(types)):
        family = _SHARD_SUFFIX.sub("", name)
        place = f"{entry.project}.{entry.dataset}.{family}"
        if types[name] in ("VIEW", "EXTERNAL"):
            notes.append(f"{place} is left out: a view or an external table does not say when its data changed.")
        elif family == name:
            yield replace(entry, table=name, shard="")
        else:
            if not entry.shard:
                notes.append(f"{place} has shards, and its pattern no DateForShards, so it gets {USUAL_SHARD}.")
            yield replace(entry, table=family, shard=entry.shard or USUAL_SHARD)
