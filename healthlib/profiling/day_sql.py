"""SQL that says which day a row belongs to, and that picks the rows of some days."""

from datetime import datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from healthlib.days import DAY, EPOCH, DayRange, instant
from healthlib.model import Kind
from healthlib.sources.base import Column, Dialect, Relation


def rows_of(relation: Relation, days: DayRange, zone: ZoneInfo, dialect: Dialect, undated: bool = False) -> str:
    """The condition for the rows of `days`, and with `undated` for those that have no time as well.

    The time column stands bare against constants, which is what lets partitions and indexes skip the rest.
    """
    conditions = []
    if column := relation.time:
        start, end = (
            dialect.time_literal(column.kind, datetime.combine(day, time.min, zone))
            for day in (days.first, days.last + DAY)
        )
        within = f"{column.sql} >= {start} AND {column.sql} < {end}"
        conditions.append(f"({within} OR {column.sql} IS NULL)" if undated else within)
    if relation.prune:
        conditions.append(relation.prune(days))
    if relation.where:
        conditions.append(relation.where)
    return " AND ".join(conditions) or "TRUE"


def day_number(column: Column, days: DayRange, zone: ZoneInfo, dialect: Dialect) -> str:
    """A row's local day, counted from 1970.

    Clock changes are spelt out rather than left to the engine: that is several times faster in DuckDB,
    and every engine then agrees with the bounds in `rows_of`.
    """
    seconds = dialect.epoch[column.kind].format(column.sql)
    if column.kind is not Kind.INSTANT:
        return f"FLOOR({seconds} / 86400)"
    # A day that is not 24 hours long gets a branch of its own, so the moment of the change does not matter.
    starts = [(day, int(instant(day, zone).timestamp())) for day in DayRange(days.first, days.last + DAY)]
    branches, shift = [], (days.first - EPOCH).days * 86400 - starts[0][1]
    for (day, start), (_, end) in pairwise(starts):
        if end - start != 86400:
            number = (day - EPOCH).days
            branches.append(f"WHEN {seconds} < {start} THEN FLOOR(({seconds} + {shift}) / 86400)")
            branches.append(f"WHEN {seconds} < {end} THEN {number}")
            shift = (number + 1) * 86400 - end
    last = f"FLOOR(({seconds} + {shift}) / 86400)"
    return f"CASE {' '.join(branches)} ELSE {last} END" if branches else last


def utc_offset(day_sql: str, days: DayRange, zone: ZoneInfo) -> str:
    """The zone's offset in seconds at noon of the day that `day_sql` numbers."""
    offsets = [
        ((day - EPOCH).days, int((datetime.combine(day, time(12), zone).utcoffset() or timedelta()).total_seconds()))
        for day in days
    ]
    branches = [f"WHEN {day_sql} <= {day} THEN {now}" for (day, now), (_, then) in pairwise(offsets) if now != then]
    return f"CASE {' '.join(branches)} ELSE {offsets[-1][1]} END" if branches else str(offsets[-1][1])
