"""Ask a source for freshness and for the results of custom queries."""

from collections.abc import Sequence
from datetime import datetime

from healthlib.days import DayRange
from healthlib.model import Reading
from healthlib.sources.base import Source


def take_readings(source: Source, stored: Sequence[Reading], days: DayRange | None, now: datetime) -> list[Reading]:
    """`stored` holds the table's readings of its usual window, and `days` is an explicit --from and --to."""
    return []
