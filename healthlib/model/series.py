"""The key of a series."""

from typing import NamedTuple


class SeriesKey(NamedTuple):
    """One check on one series: what stays the same when the same thing is wrong on another day."""

    check: str
    column: str | None
    metric: str
    item: str | None = None  # the value whose share it is, or the table or column that it is compared with
    segment: tuple[str, str] | None = None  # a category and one of its values, where only those rows count
