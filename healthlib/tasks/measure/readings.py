"""Ask a source for freshness and for the results of custom queries."""

from collections.abc import Sequence
from datetime import datetime

from healthlib.checks.rules.freshness import is_watched
from healthlib.model.days import DayRange
from healthlib.model.profiles import Reading
from healthlib.sources.base import Source
from healthlib.tasks.measure.freshness import read_freshness
from healthlib.tasks.measure.queries import read_query


def take_readings(source: Source, stored: Sequence[Reading], days: DayRange | None, now: datetime) -> list[Reading]:
    """`stored` holds the table's readings of its usual window, and `days` is an explicit --from and --to.

    A failure is a reading too. Only a source that is out of reach raises.
    """
    table = source.table
    readings = [read_freshness(source, now, stored)] if is_watched(table, table.last_due_day(now)) else []
    for check in table.checks:
        if check.sql:
            readings += read_query(source, check, stored, days, now)
    return readings
