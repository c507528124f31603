"""What is known of a table as a whole."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from statistics import median_low
from typing import Any, ClassVar, NamedTuple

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


class Arrival(NamedTuple):
    """What one run saw of a table's newest row. Times are in seconds since 1970."""

    at: int
    newest: int
    delay: int  # how far behind the clock its rows would have to be, for no row to be missing
    missing: int = 0  # the rows that should have come by then, if they have stopped


@dataclass(frozen=True)
class Ageing:
    """Until which age, in periods, each column goes on changing. The rows themselves are under ""."""

    presumed: dict[str, int] = field(default_factory=dict)  # from one look at the data
    observed: dict[date, dict[str, int]] = field(default_factory=dict)  # by the day that was the newest then

    @property
    def ages(self) -> dict[str, int]:
        """For the columns that changed on half of the days or more. One long backfill does not stretch it.

        Until a whole week has been seen, a weekend may yet add two days.
        """
        looks, found = list(self.observed.values()), {}
        for name in {name for each in (self.presumed, *looks) for name in each}:
            ages = [each[name] for each in (self.presumed, *looks) if name in each]
            if 2 * len(ages) >= len(looks) + (name in self.presumed):
                found[name] = min(max(ages), 2 * median_low(ages) + 1) + 2 * (len(looks) < 7)
        return found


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
    backlog: tuple[DayRange, ...] = ()  # days that were due and could not be read, which later runs catch up on
    reach: date | None = None  # earlier days would cost too much, and are measured only on request
    undated_rows: int = 0
    notes: tuple[str, ...] = ()
    sql: str = ""
    error: str | None = None
    meaning: str = ""  # `Table.meaning`, as it was
    location: str = ""  # a fingerprint of the database and the table, as the config named them
    origin: str = ""  # a fingerprint of the real table that they led to
    path: str | None = None  # of its file, if it has one
    definitions: dict[str, str] = field(default_factory=dict)  # by "meaning/origin"
    former_name: str = ""  # whose history it took over
    damage: tuple[Damage, ...] = ()
    changed: dict[date, datetime] = field(default_factory=dict)  # when each past day was last found to have changed
    resumed_after: date | None = None  # rows arrived after this `until`
    ageing: Ageing | None = None
    waiting: tuple[date, datetime] | None = None  # the newest day is not in yet, and is not late until then
    arrivals: tuple[Arrival, ...] = ()  # of a job that runs several times a day
    today: tuple[int, ...] = ()  # its rows in each hour so far
    failures: dict[str, str] = field(default_factory=dict)  # of healthlib's own, by the check that each has cost


@dataclass(frozen=True)
class KeptShape:
    """The keys that were worked out for a dbt table, which has no section in the config to hold them."""

    KIND: ClassVar[str] = "shape"
    KEYS: ClassVar[tuple[str, ...]] = ("time_column", "period", "week_start", "key", "until")
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    basis: str  # what had been decided for it. With other decisions it is worked out anew
    keys: dict[str, str]
    reasons: tuple[str, ...] = ()
    is_final: bool = True  # else the table held too little to tell

    @staticmethod
    def basis_of(decided: Mapping[str, object]) -> str:
        return repr([decided.get("time_column"), decided.get("period")])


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
    swollen: dict[date, int] = field(default_factory=dict)  # what a settled day had before it gained rows
    lost: dict[date, int] = field(default_factory=dict)  # the rows that a day had before it lost them
    rewritten: tuple[Damage, ...] = ()  # one for each day and series
    inherited: tuple[Damage, ...] = ()  # what was open when the settings changed, and has not been seen to mend
    size_damage: tuple[Damage, ...] = ()
    reach: int | None = None  # in days, before rows were lost
    purged_on: date | None = None
    retention: int | None = None  # the age, in days, past which the source has been seen to drop rows
    total_rows: int | None = None  # as it last was
    undated_rows: int | None = None
    good_size: tuple[int, int] | None = None  # those two, when nothing was last wrong with them
    undated_share: float = 0.0  # of new rows, that a label accepted
    later_rows: int = 0  # of the days after `latest`
    resume_at: date | None = None
    version: str | None = None  # of the whole table, as the source tells it
    read_on: date | None = None  # when the recent days that have no checksum were last read
    has_moved: bool = False  # the version has changed since then
    remembered: dict[str, Any] = field(default_factory=dict)  # for the source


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
