"""The rows of the day that is not over yet."""

from datetime import UTC, datetime

from healthlib.model.days import DAY, DayRange, local_day
from healthlib.model.profiles import Kind
from healthlib.sources.base import Relation, Source
from healthlib.sources.day_sql import rows_of

_QUARTER = 900  # seconds. Every zone's hours begin on one


def rows_so_far(source: Source, relation: Relation, now: datetime) -> tuple[tuple[int, ...], int | None] | None:
    """Today's rows in each hour, and the second of the newest row since yesterday. None if that is dear to ask."""
    dialect, zone = source.dialect, source.table.zone
    today = local_day(now, zone)
    relation = source.part(relation, [DayRange(today - DAY, today)])
    time = relation.time
    assert time
    seconds = dialect.epoch[time.kind].format(time.sql)
    rows = rows_of(relation, DayRange(today - DAY, today), zone, dialect)
    found = source.run_cheaply(
        f"SELECT MAX(s) AS newest, COUNT(*) AS row_count "
        f"FROM (SELECT {seconds} AS s, FLOOR({seconds} / {_QUARTER}) AS q "
        f"FROM {relation.sql} WHERE {rows} AND {time.sql} <= {dialect.time_literal(time.kind, now.astimezone(zone))}) "
        "AS timed GROUP BY q"
    )
    if found is None:
        return None
    hours, moments = [0] * (now.astimezone(zone).hour + 1), []
    for second, count in found:
        moment = datetime.fromtimestamp(float(second), UTC)
        moment = moment.astimezone(zone) if time.kind is Kind.INSTANT else moment.replace(tzinfo=zone)
        moments.append(int(moment.timestamp()))
        if moment.date() == today:
            hours[min(moment.hour, len(hours) - 1)] += int(count)
    return tuple(hours), max(moments, default=None)
