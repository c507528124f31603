"""Ask a source for freshness, for the results of custom queries, and for keys that have no parent."""

from collections.abc import Sequence
from datetime import datetime

from healthlib.checks.rules.freshness import is_watched
from healthlib.checks.rules.queries import with_private
from healthlib.errors import contained
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile, Reading
from healthlib.sources.base import Source
from healthlib.tasks.measure.freshness import read_freshness
from healthlib.tasks.measure.queries import read_query
from healthlib.tasks.measure.references import read_references


def take_readings(
    source: Source, stored: Sequence[Reading], days: DayRange | None, now: datetime, profiles: Sequence[DayProfile] = ()
) -> tuple[list[Reading], dict[str, str]]:
    """`stored` holds the table's readings of its usual window, and `days` is an explicit --from and --to.
    `profiles` are its latest days, which know the columns that are private by their values.

    A failure is a reading too, but those of healthlib's own are given apart, by check. Only a source that is out of
    reach raises.
    """
    table, readings, failures = source.table, list[Reading](), dict[str, str]()
    if is_watched(table, table.last_due_day(now)):
        with contained(failures, "freshness"):
            readings.append(read_freshness(source, now, stored))
    source.table = with_private(table, profiles)
    for check in table.checks:
        if check.sql:
            with contained(failures, check.title):
                readings += read_query(source, check, stored, days, now)
    with contained(failures, "references"):
        readings += read_references(source, stored, days, now)
    return readings, failures
