"""The key of a series."""

from typing import NamedTuple


class SeriesKey(NamedTuple):
    """One check on one series: what stays the same when the same thing is wrong on another day."""

    check: str
    column: str | None
    metric: str
    item: str | None = None
