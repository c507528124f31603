"""`healthlib copy-history`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from healthlib import phrases
from healthlib.cli.options import (
    ConfigFile,
    option,
)
from healthlib.cli.output import say

if TYPE_CHECKING:
    from healthlib.config.settings import HistorySettings

BIGQUERY = "bigquery://"
PLACES = f"postgresql://USER@HOST/DATABASE, {BIGQUERY}PROJECT/DATASET, or a file whose name ends in .duckdb"


def copy_history(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=f"{PLACES}.")],
    source: Annotated[str | None, option("--source", "PLACE", "The history to copy. Default: the config's.")] = None,
    location: Annotated[
        str | None, option("--location", "NAME", "Where a new BigQuery dataset is made, such as EU.")
    ] = None,
    schema: Annotated[
        str | None, option("--schema", "NAME", "Of the target in Postgres, or else of the source. Default: healthlib.")
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Copy the whole history to Postgres or BigQuery, or back to a DuckDB file. The original is left as it is.

    Example: healthlib copy-history "$HISTORY_DSN"
    """
    from healthlib.config import load
    from healthlib.history import copying, open_store
    from healthlib.model.verdicts import Label
    from healthlib.tasks.context import Monitor

    settings = _settings(target, location, schema)
    if source:
        original = open_store(_settings(source, None, None if settings.postgres else schema), Path.cwd())
    else:  # with the records of every config that shares it
        loaded = load(config)
        Monitor.open(loaded).history.get(Label)  # which brings an older format up to date
        original = open_store(loaded.settings.history, loaded.folder)
    copy = open_store(settings, Path.cwd())
    done = copying.copy_history(original, copy)
    before = f" ({done.already_there:,} were there already)" if done.already_there else ""
    say(f"Copied {phrases.plural(done.records, 'record')} from {original.place} to {copy.place}{before}.")
    say(f"To use the copy, make this the config's [history] section:\n\n[history]\n{_section(settings, copy.place)}")


def _section(settings: "HistorySettings", place: str) -> str:
    import tomlkit

    if not settings.postgres:
        return tomlkit.dumps({"bigquery": place} if settings.bigquery else {"path": Path(place).as_posix()}).strip()
    variable = next((name for name, value in os.environ.items() if value == settings.postgres), "HISTORY_DSN")
    keys = {"postgres": f"${{{variable}}}", "schema": settings.schema_name}
    return f"{tomlkit.dumps(keys)}\nWherever healthlib runs, {variable} must hold the address."


def _settings(place: str, location: str | None, schema: str | None) -> "HistorySettings":
    from healthlib.config.engines import engine
    from healthlib.config.settings import HistorySettings
    from healthlib.config.values import expand

    if (address := engine("postgres").parse(expand(place, "The place"))) and not address.table:
        return HistorySettings.model_validate({"postgres": address.text} | ({"schema": schema} if schema else {}))
    if place.startswith(BIGQUERY) and (dataset := place.removeprefix(BIGQUERY).strip("/")):
        return HistorySettings(bigquery=dataset, location=location or None)
    # Without this, my-project.table_health would quietly become a file of that name.
    if "://" in place or not place.isprintable() or Path(place).suffix.lower() not in (".duckdb", ".db", ".ddb"):
        raise typer.BadParameter(f"A history is {PLACES}.")
    return HistorySettings(path=place)
