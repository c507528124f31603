"""Read a batch as the table that it will join would be read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from healthlib.config import Config, Table, match_name
from healthlib.config.settings import SourceSettings
from healthlib.errors import ConfigError
from healthlib.model.profiles import NUMBERS, TIMES, ColumnProfile, DayProfile, Kind
from healthlib.sources.base import Column, Relation, Source
from healthlib.sources.day_sql import REAL_DAYS, day_at, last_midnight, within
from healthlib.tasks.add.places import locate

NOT_OF_A_BATCH = ("until", "shard", "due", "max_age", "freshness", "freshness_column", "waiting")


def batch_table(like: Table, where: str, name: str | None, config: Config) -> Table:
    """The table's settings at the batch's address. `name` is the staging table, or a workbook's sheet."""
    place = locate(where, config, {})
    keys = {"file": place.file, "sheet": name}
    if not place.file:
        if not (name := name or place.table):
            raise ConfigError("Say which table of that database is the batch, with --table.")
        keys = {"table": name if "." in name or not place.container else f"{place.container}.{name}"}
    connection = config.settings.sources.get(place.source or "")
    if place.keys:
        connection = SourceSettings.model_validate(place.keys)
    if connection and place.secret:
        connection = connection.model_copy(update={connection.engine.name: place.secret})
    address = dict.fromkeys(("file", "table", "sheet", *NOT_OF_A_BATCH)) | keys | {"source": place.source}
    return like.model_copy(
        update=address
        | {"connection": connection, "folder": config.folder, "stored_as": like.definition, "written_for": like.dialect}
    )


def rows_by_day(source: Source, relation: Relation) -> Counter[date | None]:
    """Rows with no time that can be read are under None."""
    table, time = source.table, relation.time
    day = "NULL"
    if time:
        dated = within(time, REAL_DAYS, table.zone, source.dialect)
        day = f"CASE WHEN {dated} THEN {last_midnight(time, table.zone, source.dialect)} END"
    condition = " AND ".join(filter(None, [relation.everything, relation.where])) or "TRUE"
    rows: Counter[date | None] = Counter()
    counted = f"SELECT {day} AS d, COUNT(*) AS n FROM {relation.sql} WHERE {condition}" + " GROUP BY 1" * bool(time)
    for seconds, count in source.run(counted):
        first = (
            table.step.start(day_at(float(seconds), time.kind, table.zone)) if time and seconds is not None else None
        )
        rows[first] += int(count)
    return +rows


def as_published(source: Source, relation: Relation, usual: Mapping[str, ColumnProfile]) -> Relation:
    """With the table's names, and with the conversions that loading it would make."""
    dialect = source.dialect

    def converted(column: Column) -> Column:
        if not (name := match_name(column.name, usual)):
            return column
        kind, column = usual[name].kind, replace(column, name=name)
        if kind is Kind.TEXT and column.kind is Kind.INTEGER and source.table.file:  # a file's digits may be text
            return replace(column, kind=kind, type=usual[name].type, sql=f"CAST({column.sql} AS {dialect.text_type})")
        if {kind, column.kind} <= NUMBERS and (kind is Kind.INTEGER) != (column.kind is Kind.INTEGER):
            # pandas holds integers with gaps as floats, and a file may have no decimals to show.
            to, kind = ("BIGINT", kind) if kind is Kind.INTEGER else (dialect.float_type, Kind.FLOAT)
            return replace(column, kind=kind, type=to, sql=f"CAST({column.sql} AS {to})")
        return column

    return replace(relation, columns=tuple(map(converted, relation.columns)))


def as_stored(profile: DayProfile, like: Table, latest: DayProfile) -> DayProfile:
    """Engines name their types differently, so only another kind of value is a change of type.

    Each day begins with the schema of the `latest` published one, which a rebuild would otherwise leave no trace of.
    """
    usual = {column.name: column for column in latest.columns}

    def typed(column: ColumnProfile) -> ColumnProfile:
        if not (known := usual.get(column.name)):
            return column
        kinds, is_empty = {known.kind, column.kind}, column.metrics.get("null_count") == profile.row_count
        fits = len(kinds) == 1 or kinds <= NUMBERS or kinds <= TIMES or is_empty
        return replace(column, type=known.type) if fits else column

    columns = tuple(map(typed, profile.columns))
    schema = profile.schema | {column.name: column.type for column in columns}
    return replace(profile, scope=like.scope, columns=columns, schemas=(latest.schema, schema))
