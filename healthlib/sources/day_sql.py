"""SQL that says which day a row belongs to, and that picks the rows of some days."""

from bisect import bisect_left
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from healthlib.model.days import DAILY, DAY, EPOCH, DayRange, instant, local_day
from healthlib.model.profiles import Kind
from healthlib.sources.base import Column, Relation
from healthlib.sources.dialect import Dialect

REAL_DAYS = DayRange(date(1000, 1, 1), date(8999, 12, 31))  # any other time stands for "never" or "always"


def rows_of(relation: Relation, days: DayRange, zone: ZoneInfo, dialect: Dialect, undated: bool = False) -> str:
    """The condition for the rows of `days`, and with `undated` for those that have no time as well.

    The time column stands bare against constants, which is what lets partitions and indexes skip the rest.
    """
    conditions = []
    if column := relation.time:
        dated = within(column, days, zone, dialect)
        conditions.append(f"({dated} OR {column.sql} IS NULL)" if undated else dated)
    if relation.prune:
        conditions.append(relation.prune(days.whole_days))
    if relation.where:
        conditions.append(relation.where)
    return " AND ".join(conditions) or "TRUE"


def within(column: Column, days: DayRange, zone: ZoneInfo, dialect: Dialect) -> str:
    start, end = (
        dialect.time_literal(column.kind, datetime.combine(day, time.min, zone))
        for day in (days.first, days.last + days.period)
    )
    return f"{column.sql} >= {start} AND {column.sql} < {end}"


def day_number(column: Column, days: DayRange, zone: ZoneInfo, dialect: Dialect) -> str:
    """A row's local day, counted from 1970.

    Clock changes are spelt out rather than left to the engine: that is several times faster in DuckDB,
    and every engine then agrees with the bounds in `rows_of`.
    """
    seconds = dialect.epoch[column.kind].format(column.sql)
    if days.period != DAILY:  # a period is known by its first day
        ends = {
            day: dialect.time_literal(column.kind, datetime.combine(day + days.period, time.min, zone)) for day in days
        }
        return (
            f"CASE {' '.join(f'WHEN {column.sql} < {end} THEN {(day - EPOCH).days}' for day, end in ends.items())} END"
        )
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


def local_hour(column: Column, days: DayRange, zone: ZoneInfo, dialect: Dialect) -> str:
    """The hour that the local clock showed, from 0 to 23."""
    seconds = dialect.epoch[column.kind].format(column.sql)

    def offset(second: int) -> int:
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=second)
        return int((moment.astimezone(zone).utcoffset() or timedelta()).total_seconds())

    def change(start: int, end: int) -> int:
        return start + bisect_left(range(start, end), True, key=lambda second: offset(second) != offset(start))

    if column.kind is Kind.INSTANT:
        starts = [int(instant(day, zone).timestamp()) for day in DayRange(days.first, days.last + DAY)]
        changes = [change(start, end) for start, end in pairwise(starts) if offset(start) != offset(end)]
        branches = " ".join(f"WHEN {seconds} < {second} THEN {offset(second - 1)}" for second in changes)
        last = offset(starts[-1])
        seconds = f"({seconds} + CASE {branches} ELSE {last} END)" if changes else f"({seconds} + {last})"
    return f"(FLOOR({seconds} / 3600) - 24 * FLOOR({seconds} / 86400))"


def utc_offset(day_sql: str, days: DayRange, zone: ZoneInfo) -> str:
    """The zone's offset in seconds at noon of the day that `day_sql` numbers."""
    offsets = [
        ((day - EPOCH).days, int((datetime.combine(day, time(12), zone).utcoffset() or timedelta()).total_seconds()))
        for day in days
    ]
    branches = [f"WHEN {day_sql} <= {day} THEN {now}" for (day, now), (_, then) in pairwise(offsets) if now != then]
    return f"CASE {' '.join(branches)} ELSE {offsets[-1][1]} END" if branches else str(offsets[-1][1])


def last_midnight(column: Column, zone: ZoneInfo, dialect: Dialect) -> str:
    """A second of a row's local day, in any year, that most of that day's rows share. `day_at` tells the day.

    It is the latest midnight under any of the offsets that the zone has had, so no clock change need be listed.
    """
    seconds = dialect.epoch[column.kind].format(column.sql)
    offsets = _offsets(zone) if column.kind is Kind.INSTANT else [0]
    options = [f"FLOOR(({seconds} + {offset}) / 86400) * 86400 - ({offset})" for offset in offsets]
    return f"GREATEST({', '.join(options)})" if len(options) > 1 else options[0]


def day_at(seconds: float, kind: Kind, zone: ZoneInfo) -> date:
    """The day whose bounds in `rows_of` hold this time."""
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
    if kind is not Kind.INSTANT:
        return moment.date()
    day = local_day(moment, zone)  # which differs only where clocks change across midnight
    return day + DAY * ((moment >= instant(day + DAY, zone)) - (moment < instant(day, zone)))


@cache
def _offsets(zone: ZoneInfo) -> list[int]:
    days = (date(1840, 1, 1) + DAY * 14 * step for step in range(5500))
    return sorted(
        {int((datetime.combine(day, time.min, zone).utcoffset() or timedelta()).total_seconds()) for day in days}
    )
