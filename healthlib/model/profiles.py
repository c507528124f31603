"""What is measured of a day."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any, ClassVar

from healthlib.model.custom import CustomFigure
from healthlib.model.details import Details


class Kind(StrEnum):
    """What can be measured of a column, whatever its engine calls the type."""

    INTEGER = "integer"
    DECIMAL = "decimal"
    FLOAT = "float"
    TEXT = "text"
    BOOLEAN = "boolean"
    DATE = "date"
    DATETIME = "datetime"  # no zone: it never shifts
    INSTANT = "instant"
    CLOCK = "clock"  # a time of day
    OPAQUE = "opaque"  # values can be told apart, no more: bytes, intervals
    OTHER = "other"  # only nulls can be counted: arrays, JSON, structs, unknown types


Schema = dict[str, str]  # each column's type


NUMBERS = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT})


TIMES = frozenset({Kind.DATE, Kind.DATETIME, Kind.INSTANT})


MAX_VALUES = 100  # kept for a column on a day
MAX_VALUE_LENGTH = 200


@dataclass(frozen=True, slots=True)
class ColumnProfile:
    """One column on one day. `metrics` holds counts and sums, from which the catalogue derives rates."""

    name: str
    type: str
    kind: Kind
    metrics: dict[str, Any] = field(default_factory=dict)  # int or float; checking which would slow every read
    min: str | None = None
    max: str | None = None
    values: dict[str, int] | None = None  # rows by value; None unless the column's values may be kept
    error: str | None = None


@dataclass(frozen=True, slots=True)
class DayProfile:
    """One version of a table's day, with the `Table.definition` and `Table.scope` that it was measured under."""

    KIND: ClassVar[str] = "profiles"

    table: str
    day: date
    definition: str
    scope: str
    measured_at: datetime  # when it was last seen like this
    row_count: int
    metrics: dict[str, int | float]
    columns: tuple[ColumnProfile, ...]
    schemas: tuple[Schema, Schema] | None = None  # `first_schema` and `schema`, where they are not that of `columns`
    hours: tuple[int, ...] | None = None  # its rows in each hour of the local clock, where its times have one
    details: Details | None = None
    seen_at: datetime | None = None  # since when it has looked like this, if that is before `measured_at`
    short_at: datetime | None = None  # when it was last seen with its load still to come
    listed_under: str | None = None  # a later definition, under which the source no longer had this day
    previous: "DayProfile | None" = None  # the version before
    custom: dict[str, CustomFigure] = field(default_factory=dict)  # by the key of their definition

    @property
    def versions(self) -> list["DayProfile"]:
        """The earliest first, and itself last."""
        return [*self.previous.versions, self] if self.previous else [self]

    def as_of(self, moment: datetime) -> "DayProfile":
        """The day as it was known then. Before it was first measured, its first version."""
        return self.previous.as_of(moment) if self.previous and self.since > moment else self

    @property
    def since(self) -> datetime:
        return self.seen_at or self.measured_at

    @property
    def first_schema(self) -> Schema:
        """The table's schema when the day was first measured."""
        return self.schemas[0] if self.schemas else self.schema

    @property
    def schema(self) -> Schema:
        """The table's schema when this was last its latest day."""
        return self.schemas[1] if self.schemas else {column.name: column.type for column in self.columns}

    def beside(self, unread: Schema) -> "DayProfile":
        """With columns that the table has, and that have no figures."""
        return replace(self, schemas=(self.first_schema | unread, self.schema | unread)) if unread else self

    @property
    def key(self) -> str:
        return self.listed_under or self.definition


def chained(versions: Iterable[DayProfile]) -> DayProfile:
    """The last of a day's versions, with the others before it."""
    latest = None
    for version in versions:
        latest = replace(version, previous=latest)
    assert latest
    return latest


@dataclass(frozen=True)
class Reading:
    """One result of a check that asks the source directly: freshness or a custom query."""

    KIND: ClassVar[str] = "readings"

    table: str
    day: date
    check: str  # "freshness", or a query's fingerprint
    at: datetime
    value: float | None = None
    exact: str | None = None  # the value to the digit, or the newest time found
    error: str | None = None
    checksum: str | None = None  # of what was read: while it stays the same, so does the result

    @property
    def key(self) -> str:
        return f"{self.check}/{self.at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}"


@dataclass(frozen=True)
class Slice:
    """The rows of one segment on one day."""

    by: str
    segment: int  # a position in the listed values, or a negative code for the rest
    day: date
    rows: int
    counted: int  # those that have something to add to `total`
    total: float


def column_differs(old: ColumnProfile, new: ColumnProfile | None) -> bool:
    """Sums of floats differ in their last digits from one run to the next."""
    if new is None or (old.min, old.max, old.values) != (new.min, new.max, new.values):
        return True
    figures = new.metrics.items()
    return any(not math.isclose(figure, old.metrics.get(name, figure), abs_tol=1e-6) for name, figure in figures)
