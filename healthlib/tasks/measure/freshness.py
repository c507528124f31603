"""Ask a source when its table was last written: by a column's newest value, a query, or its last-modified time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from healthlib.config import Table, fingerprint
from healthlib.config.queries import bind, parameters, vet
from healthlib.errors import ConfigError, HealthlibError, MissingTableError, QueryError, SourceDownError, SourceError
from healthlib.model.days import DAY, DayRange, local_day
from healthlib.model.profiles import TIMES, Kind, Reading
from healthlib.profiling.freshness import HOUR, MISSING, is_due, is_stale, newest_of, reading_key
from healthlib.profiling.references import all_rows
from healthlib.profiling.targets import narrow
from healthlib.sources import connect
from healthlib.sources.base import Column, Relation, Source, find_column
from healthlib.sources.day_sql import rows_of
from healthlib.tasks.measure.marks import mark_of

CLOCK_SKEW = timedelta(hours=1)  # a time further ahead than this is a mistake, and says nothing of loading
METERED_DAYS = 90  # how far back the newest row is sought where scanning costs money
ALL_DAYS = 36_600
RULE = "Its freshness rule in dbt"


class _Found(NamedTuple):
    exact: str | None
    checksum: str | None = None


def read_freshness(source: Source, now: datetime, stored: Sequence[Reading] = ()) -> Reading:
    """`stored` holds the table's earlier readings."""
    table = source.table
    today = local_day(now, table.zone)
    blank = Reading(table.name, today, reading_key(table), now)
    earlier = (each for each in stored if each.check == blank.check and not each.error)
    last = max(earlier, key=lambda each: (bool(each.checksum) or source.metered, each.at), default=None)
    try:
        exact, checksum = _of_shard(source, today, now, last) if table.shard else _newest(source, now, last)
        if table.shard and exact == MISSING and not is_due(table, now):
            exact, checksum = _of_shard(source, today - DAY, now, last)  # the last one that was due
    except SourceDownError:
        raise
    except HealthlibError as error:
        return replace(blank, error=str(error))
    newest = newest_of(table, exact)
    hours = None if newest is None else max(0.0, (now - newest) / HOUR)
    return replace(blank, exact=exact, value=hours, checksum=checksum)


def shards(table: Table, today: date) -> Iterator[Table]:
    """The table under each name that today's shard may have."""
    day = table.shard_day(today)
    if table.file:
        stem, _, ending = table.file.rpartition("*")
        for stamp in (f"{day:%Y%m%d}", f"{day:%Y-%m-%d}"):
            yield table.model_copy(update={"file": f"{stem}{stamp}{ending}"})
    else:
        yield table.model_copy(update={"table": f"{table.address.removesuffix('*')}{day:%Y%m%d}"})


def freshness_column(relation: Relation, table: Table) -> Column:
    named = table.freshness_column
    if relation.time and named in (None, table.time_column):
        return relation.time
    column = find_column(relation.columns, named or table.time_column or "", "freshness_column")
    if column.kind not in TIMES:
        others = ", ".join(each.name for each in relation.columns if each.kind in TIMES)
        hint = f"Set freshness_column to one of: {others}." if others else "Convert it in a view."
        raise SourceError(f"The freshness column '{column.name}' holds {column.type}, not dates or times. {hint}")
    return column


def _of_shard(source: Source, today: date, now: datetime, last: Reading | None) -> _Found:
    found = (_newest_as(table, source, now, last) for table in shards(source.table, today))
    return next((each for each in found if each.exact != MISSING), _Found(MISSING))


def _newest_as(table: Table, source: Source, now: datetime, last: Reading | None) -> _Found:
    """Read a variant of the source's table, at the source's expense."""
    with connect(table, source.budget, now) as other:
        other.unsent = source.unsent
        try:
            return _newest(other, now, last)
        finally:
            source.bytes_billed += other.bytes_billed


def _newest(source: Source, now: datetime, last: Reading | None) -> _Found:
    try:
        if source.table.freshness_by == "query":
            return _queried(source, now, last)
        return _written(source, last) if source.table.freshness_by == "modified" else _newest_value(source, now, last)
    except MissingTableError:
        return _Found(MISSING)


def _written(source: Source, last: Reading | None) -> _Found:
    """A write to another table of the same file is none, and nor is a new description."""
    checksum = source.checksum()
    if last and checksum and last.checksum == checksum:  # asking for the time may wake a warehouse
        return _Found(last.exact, checksum)
    modified = source.last_modified()
    if last and last.checksum and checksum and (written := source.last_written(last.checksum)):
        modified = max(written, newest_of(source.table, last.exact) or written)
    return _Found(modified.astimezone(UTC).isoformat(), checksum)


def freshness_statement(table: Table) -> str:
    """dbt's query, once it is known to only read."""
    sql = table.freshness_sql or ""
    if re.search(r"\{[{%]", sql):
        raise ConfigError(f"{RULE} has Jinja other than this and source(). Simplify it, or set freshness_column.")
    try:
        vet(sql, table.dialect)
    except ConfigError as error:
        raise ConfigError(f"{RULE} cannot be used. {error}") from None
    if parameters(sql, table.dialect):
        raise ConfigError(f"{RULE} has a parameter, which only a check's query can have. Remove it.")
    return bind(sql, table.dialect, {})


def _queried(source: Source, now: datetime, last: Reading | None) -> _Found:
    """As dbt does, it takes the query's word, even for a time to come."""
    table, sql = source.table, freshness_statement(source.table)
    source.describe()  # a table that is gone is stale, whatever the query reads
    version, same = mark_of(source, sql, None, filter(None, [last]))
    if last and same and not _has_aged(table, last, now):
        return _Found(last.exact, version)
    assert table.connection
    try:
        result = source.run_untrusted(sql, table.connection.timeout, 2)
    except (QueryError, MissingTableError) as error:
        raise QueryError(f"{RULE} failed. {error}") from None
    match result.rows:
        case [] | [[None]]:
            return _Found(None, version)
        case [[datetime() as moment]] if MINYEAR < moment.year < MAXYEAR:
            return _Found(moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat(), version)
        case [[date() as day]] if MINYEAR < day.year < MAXYEAR:
            return _Found(day.isoformat(), version)
    raise QueryError(f"{RULE} must give one value, which is a time. Aggregate it, or cast it to a timestamp.")


def _zone_of(column: Column, table: Table) -> ZoneInfo:
    return ZoneInfo("UTC") if table.is_loaded_in_utc and column.kind is Kind.DATETIME else table.zone


def _newest_value(source: Source, now: datetime, last: Reading | None) -> _Found:
    """The recent days are read first, which for a table that is loading is all that it takes."""
    table = source.table
    own = None if source.metered else source.table_version()  # which a metered source says better of each statement
    own = own and fingerprint(own, table.settings, local_day(now + CLOCK_SKEW, table.zone))
    if last and own and last.checksum == own and not _has_aged(table, last, now):
        return _Found(last.exact, own)
    described = source.describe()
    column = freshness_column(described, table)
    if column != described.time:
        if source.metered:  # the source knows how to skip partitions for its time column alone
            return _newest_as(table.model_copy(update={"time_column": table.freshness_column}), source, now, last)
        described = replace(described, time=column, prune=None)
    relation = narrow(described, table, source.dialect)
    today = local_day(now + CLOCK_SKEW, _zone_of(column, table))
    everything = f"SELECT 1 FROM {relation.sql} WHERE {all_rows(relation)} LIMIT 0"
    version, same = mark_of(source, everything, today, filter(None, [last]))
    if last and same and not _has_aged(table, last, now):  # metadata alone never turns a table stale
        return _Found(last.exact, version)
    version = version or (own if described.is_steady else None)
    ranges = _ranges(source, relation, today, last)
    for days in ranges if source.unsent is None else ranges[:1]:
        newest, has_later = _maximum(source, relation, days, now)
        version = None if has_later else version  # those rows come to count as time passes
        if newest:
            return _Found(newest, version)
    return _Found(None, version)


def _ranges(source: Source, relation: Relation, today: date, last: Reading | None) -> list[DayRange]:
    """The days in which the newest row is sought, in turn."""
    table = source.table
    recent = DayRange.ending(today, (table.max_age or DAY).days + table.settle_days + 3)
    ranges = [recent, DayRange.ending(recent.first - DAY, METERED_DAYS if source.metered else ALL_DAYS)]
    if source.metered and relation.partition and last and last.exact not in (None, MISSING):
        first = min(max(date.fromisoformat(str(last.exact)[:10]), today - DAY), today)
        ranges[:1] = [DayRange(first, today), DayRange(recent.first, first - DAY)]
    elif table.file:  # each further day may be another file to read
        ranges.insert(0, DayRange(today - DAY, today))
    return ranges


def _has_aged(table: Table, last: Reading, now: datetime) -> bool:
    return bool(table.max_age) and is_stale(table, last.exact, now) and not is_stale(table, last.exact, last.at)


def _maximum(source: Source, relation: Relation, days: DayRange, now: datetime) -> tuple[str | None, bool]:
    """The newest time up to now. Where the rows are read anyway, also whether any is later."""
    relation = source.part(relation, [days])
    dialect, column = source.dialect, relation.time
    assert column
    zone = _zone_of(column, source.table)
    limit = (now if column.kind is Kind.DATE else now + CLOCK_SKEW).astimezone(zone)
    rows, is_past = (
        rows_of(relation, days, zone, dialect),
        f"{column.sql} <= {dialect.time_literal(column.kind, limit)}",
    )
    newest = dialect.epoch[column.kind].format
    if source.metered or source.table.engine.local:
        picked = (
            f"{newest(f'MAX(CASE WHEN {is_past} THEN {column.sql} END)')}, COUNT(CASE WHEN NOT {is_past} THEN 1 END)"
        )
    else:
        picked, rows = f"{newest(f'MAX({column.sql})')}, 0", f"{rows} AND {is_past}"
    seconds, later = next(iter(source.run(f"SELECT {picked} FROM {relation.sql} WHERE {rows}")), (None, 0))
    if seconds is None:
        return None, bool(later)
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=float(seconds))
    if column.kind is Kind.DATETIME:
        moment = moment.replace(tzinfo=zone).astimezone(UTC)
    return (moment.date() if column.kind is Kind.DATE else moment).isoformat(), bool(later)
