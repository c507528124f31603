"""The plain records that pass between measuring, storing, judging and telling."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple, Protocol

from healthlib.days import DayRange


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


class Status(StrEnum):
    """A verdict's outcome, worst first."""

    ALERT = "alert"
    ERROR = "error"
    OK = "ok"
    LEARNING = "learning"
    SKIPPED = "skipped"
    PENDING = "pending"


class LabelKind(StrEnum):
    INCIDENT = "incident"
    EXPECTED = "expected"
    NEW_NORMAL = "new_normal"


class Subject(NamedTuple):
    """One check on one series: what stays the same when the same thing is wrong on another day."""

    check: str
    column: str | None
    metric: str
    item: str | None = None


class Record(Protocol):
    """Anything kept in the history. A record replaces an earlier one of the same kind, table and key."""

    KIND: ClassVar[str]

    @property
    def table(self) -> str: ...

    @property
    def key(self) -> str: ...

    @property
    def day(self) -> date | None: ...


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
    """One table on one day, with the `Table.definition` and `Table.scope` that it was measured under."""

    KIND: ClassVar[str] = "profile"

    table: str
    day: date
    definition: str
    scope: str
    measured_at: datetime
    row_count: int
    metrics: dict[str, int | float]
    columns: tuple[ColumnProfile, ...]
    first_look: "DayProfile | None" = None  # the day as it was when first due, if it has changed since
    schemas: tuple[Schema, Schema] | None = None  # `first_schema` and `schema`, where they are not that of `columns`
    before: "DayProfile | None" = None  # the day as it was until it was damaged
    listed_under: str | None = None  # a later definition, under which the source no longer had this day

    @property
    def first_schema(self) -> Schema:
        """The table's schema when the day was first measured."""
        return self.schemas[0] if self.schemas else self.schema

    @property
    def schema(self) -> Schema:
        """The table's schema when this was last its latest day."""
        return self.schemas[1] if self.schemas else {column.name: column.type for column in self.columns}

    @property
    def key(self) -> str:
        return f"{self.listed_under or self.definition}/{self.day}"


@dataclass(frozen=True)
class Damage:
    """Harm that a look at the whole table found: rows that are lost or have no time, or past days rewritten."""

    column: str | None
    metric: str
    days: tuple[DayRange, ...]  # those that it concerns, where they are known
    before: float
    after: float
    item: str | None = None
    noticed: date = date.min  # the day that was due then

    @property
    def subject(self) -> Subject:
        return Subject("table", self.column, self.metric, self.item)


@dataclass(frozen=True)
class TableState:
    """What the latest attempt to profile a table learnt of it."""

    KIND: ClassVar[str] = "table"
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    definition: str
    full_name: str
    role: str  # "source" or "target"
    profiled_at: datetime
    scope: str = ""  # that all of the usual window has been measured under
    first_day: date | None = None  # the earliest day found to hold rows
    last_day: date | None = None  # the latest day stored
    blank: DayRange | None = None  # days before `first_day` that were searched and are not stored
    undated_rows: int = 0
    notes: tuple[str, ...] = ()
    sql: str = ""
    error: str | None = None
    meaning: str = ""  # `Table.meaning`, as it was
    location: str = ""  # a fingerprint of the database and the table, as the config named them
    origin: str = ""  # a fingerprint of the real table that they led to
    path: str | None = None  # of its file, if it has one
    definitions: dict[str, str] = field(default_factory=dict)  # by "meaning/origin"
    damage: tuple[Damage, ...] = ()
    changed: dict[date, datetime] = field(default_factory=dict)  # when each past day was last found to have changed
    resumed_after: date | None = None  # rows arrived after this `until`


@dataclass(frozen=True)
class TableCounts:
    """What a cheap look at the whole table saw. Whatever the source cannot tell cheaply is None."""

    rows: dict[date, int] = field(default_factory=dict)  # of each day that has some, today and later ones too
    checksums: dict[date, str] = field(default_factory=dict)  # a day's changes whenever its rows do
    covered: tuple[DayRange, ...] = ()  # the days that were looked at. One that is not in `rows` has none
    total_rows: int | None = None
    undated_rows: int | None = None
    resume_at: date | None = None  # where the next look goes on, if the table is looked at a part at a time


@dataclass(frozen=True)
class Inventory:
    """The whole table as it was last seen, for the next run to compare with."""

    KIND: ClassVar[str] = "inventory"
    day: ClassVar[None] = None

    table: str
    key: str  # the definition
    latest: date  # the last day that was over
    rows: dict[date, int] = field(default_factory=dict)  # of each day up to `latest`
    checksums: dict[date, str] = field(default_factory=dict)  # of each day, when it was last profiled
    peaks: dict[date, int] = field(default_factory=dict)  # the most that a day had, where it has fewer now
    lost: dict[date, int] = field(default_factory=dict)  # the rows that a day had before it lost them
    rewritten: tuple[Damage, ...] = ()  # one for each day and series
    retention: int | None = None  # the age, in days, past which the source has been seen to drop rows
    total_rows: int | None = None  # as it last was
    undated_rows: int | None = None
    good_size: tuple[int, int] | None = None  # those two, when nothing was last wrong with them
    later_rows: int = 0  # of the days after `latest`
    resume_at: date | None = None


@dataclass(frozen=True)
class Spend:
    """The bytes that one run was billed for one table."""

    KIND: ClassVar[str] = "spend"

    table: str
    day: date
    at: datetime
    bytes_billed: int
    purpose: str = "profile"

    @property
    def key(self) -> str:
        return f"{self.at.isoformat()}/{self.purpose}"


@dataclass(frozen=True)
class Label:
    """A user's word on one day of one table."""

    KIND: ClassVar[str] = "label"

    table: str
    day: date
    kind: LabelKind
    note: str = ""
    author: str = ""
    # What was open when it was made. A change may take days to roll out, and another fault may have begun since.
    through: date | None = None  # a new normal accepts the days up to this one too...
    unaccepted: tuple[Subject, ...] = ()  # ...but not for these
    damage: tuple[Damage, ...] = ()  # that it accepts

    @property
    def key(self) -> str:
        return self.day.isoformat()

    def accepts(self, subject: Subject) -> DayRange | None:
        """The days on which it says that a series is fine."""
        if self.kind is LabelKind.INCIDENT:
            return None
        return DayRange(self.day, self.through if self.through and subject not in self.unaccepted else self.day)


@dataclass(frozen=True)
class Reading:
    """One result of a check that asks the source directly: freshness or a custom query."""

    KIND: ClassVar[str] = "reading"

    table: str
    day: date
    check: str  # "freshness", or a query's fingerprint
    at: datetime
    value: float | None = None
    exact: str | None = None  # the value to the digit, or the newest time found
    error: str | None = None
    slot: str = ""  # readings of one day replace each other unless their slots differ

    @property
    def key(self) -> str:
        return f"{self.check}/{self.day}/{self.slot}"


@dataclass(frozen=True)
class Slice:
    """The rows of one segment on one day."""

    by: str
    segment: int  # a position in the listed values, or a negative code for the rest
    day: date
    rows: int
    counted: int  # those that have something to add to `total`
    total: float


@dataclass(frozen=True)
class Verdict:
    """What one check says of one metric on one day. One whose status is `alert` is a finding."""

    table: str
    day: date
    column: str | None
    metric: str
    check: str
    status: Status
    message: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    expected: float | None = None
    item: str | None = None  # the category, where the metric is one value's share
    severity: float = 0.0  # the distance from the expected value, where 1 is the edge of the range
    warn_only: bool = False
    harm: bool = False  # it never becomes normal by itself
    since: date | None = field(default=None, compare=False)  # the first day of a finding's run

    @property
    def subject(self) -> Subject:
        return Subject(self.check, self.column, self.metric, self.item)
