"""What was found to differ."""

from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum

from healthlib.model.days import DayRange


class Outcome(StrEnum):
    """Worst first."""

    ERROR = "error"  # it could not be compared, or not in full
    DIFFERENT = "different"
    NEW = "new"
    GONE = "gone"
    ALIKE = "alike"


@dataclass(frozen=True)
class Segment:
    column: str
    values: tuple[str, ...]  # an empty text stands for no value
    is_only: bool  # else it holds nearly all of the difference


@dataclass(frozen=True)
class Place:
    """Where a difference lies."""

    days: tuple[DayRange, ...] = ()
    day_count: int = 0
    is_every_day: bool = False
    segment: Segment | None = None


@dataclass(frozen=True)
class Figure:
    name: str  # `null_rate`, `sum`, `mean`, `min` or `max`; or that of a custom metric
    old: float | None
    new: float | None
    is_of_many: bool  # else it may be one row's value
    group: str | None = None

    @property
    def change(self) -> float | None:
        """As a share of the old one."""
        return (self.new - self.old) / abs(self.old) if self.old and self.new is not None else None


@dataclass(frozen=True)
class ColumnDiff:
    name: str
    old_type: str | None  # None where that side lacks it
    new_type: str | None
    is_retyped: bool = False
    differs: bool = False  # its values are known to, beyond what rows that came or went explain
    changed: int | None = None  # rows, by key
    figures: tuple[Figure, ...] = ()  # those that differ
    place: Place = Place()

    @property
    def is_of_the_schema(self) -> bool:
        return self.is_retyped or self.old_type is None or self.new_type is None


@dataclass(frozen=True)
class TableDiff:
    table: str
    old_rows: int | None = None  # None where that side lacks the table
    new_rows: int | None = None
    rows_differ: bool = False
    key: tuple[str, ...] = ()  # by which its rows were matched
    added: int | None = None
    removed: int | None = None
    changed: int | None = None
    columns: tuple[ColumnDiff, ...] = ()  # those in which anything differs
    metrics: tuple[Figure, ...] = ()
    place: Place = Place()
    added_place: Place = Place()
    removed_place: Place = Place()
    sql: str | None = field(default=None, repr=False)
    since: date | None = None  # the first day that was compared, of a build that holds only recent ones
    has_lost_days: bool = False  # it lacks the earlier ones because of an edit
    notes: tuple[str, ...] = ()
    uncompared: tuple[str, ...] = ()  # a sentence on each part that could not be
    private: tuple[str, ...] = field(default=(), repr=False)  # columns
    error: str | None = None
    is_missing: bool = False  # the error is that a side has no such table
    is_edited: bool = False  # a dbt model whose own SQL changed
    exposures: tuple[str, ...] = ()

    @property
    def outcome(self) -> Outcome:
        if self.error:
            return Outcome.ERROR
        if self.old_rows is None or self.new_rows is None:
            return Outcome.NEW if self.new_rows is not None else Outcome.GONE
        if self.rows_differ or self.has_lost_days or any(column.is_of_the_schema for column in self.columns):
            return Outcome.DIFFERENT
        return Outcome.ERROR if self.uncompared else Outcome.ALIKE
