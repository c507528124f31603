"""What is known of a table as a whole."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import ClassVar

from healthlib.model.days import DAILY, DayRange, Period
from healthlib.model.series import SeriesKey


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
    def series_key(self) -> SeriesKey:
        return SeriesKey("table", self.column, self.metric, self.item)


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
    period: Period = DAILY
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
