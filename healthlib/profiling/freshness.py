"""What a reading of freshness is called, and what it means."""

from datetime import date, datetime, timedelta

from healthlib.config import Table, fingerprint
from healthlib.model.days import DAY, instant, local_day

FRESHNESS = "freshness"
MISSING = "missing"  # a reading's `exact` where the table is not there; None is a table without rows
HOUR = timedelta(hours=1)


def reading_key(table: Table) -> str:
    """Names what is read. The limits are no part of it, so stored readings are judged again when they change."""
    read: list[object] = [table.definition, table.freshness_by, table.freshness_column, table.shard]
    if table.freshness_sql or (table.is_loaded_in_utc and table.freshness_by == "column" and table.zone.key != "UTC"):
        read.append(table.freshness_sql)
    return f"{FRESHNESS} {fingerprint(*read)}"


def asks_freshness(table: Table, due: date) -> bool:
    """Whether the source is asked for freshness, `due` being the table's latest due day."""
    return table.freshness_by in ("column", "query", "modified") and not (table.until and due >= table.until)


def is_due(table: Table, now: datetime) -> bool:
    return table.due is None or now >= instant(local_day(now, table.zone), table.zone, table.due)


def newest_of(table: Table, exact: str | None) -> datetime | None:
    """The instant that a reading found. A date covers its whole day, and a mart's time its whole period."""
    if exact is None or exact == MISSING:
        return None
    if table.period != "day" and _by_time_column(table):
        day = local_day(datetime.fromisoformat(exact), table.zone) if "T" in exact else date.fromisoformat(exact)
        return instant(day + table.step, table.zone)
    if "T" not in exact:
        return instant(date.fromisoformat(exact) + DAY, table.zone)
    return datetime.fromisoformat(exact)


def is_stale(table: Table, exact: str | None, moment: datetime) -> bool:
    """Whether what a reading found is too old at `moment`, were the table due by then."""
    if (newest := newest_of(table, exact)) is None:
        return True
    if table.max_age:
        return moment - newest > table.max_age
    if table.due is None or (table.shard and table.freshness_by == "modified"):  # a shard's name tells its day
        return False
    today = local_day(moment, table.zone)
    if _by_time_column(table):  # the rows that are due are yesterday's
        start = instant(today - DAY * table.settle_days - table.step, table.zone)
        return newest < start if "T" in (exact or "") and table.period == "day" else newest <= start
    return newest < instant(today, table.zone)


def _by_time_column(table: Table) -> bool:
    return table.freshness_by == "column" and table.freshness_column in (None, table.time_column)
