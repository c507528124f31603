"""What is known of a table as a whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median_low
from typing import Any, ClassVar, NamedTuple

from healthlib.model.days import DAILY, DayRange, Period
from healthlib.model.series import Segment, SeriesKey

FREQUENT = timedelta(hours=3)  # a job that ran this recently will be back soon, so waiting costs little
AFRESH = "outdated"  # as a state's scope: every day is measured again, and none is compared with what it was


@dataclass(frozen=True)
class Damage:
    """Harm that a look at the whole table found: rows that are lost or have no time, or past days rewritten.

    It is derived from findings, of which each damaged day has its own.
    """

    column: str | None
    metric: str
    days: tuple[DayRange, ...]  # those that it concerns, where they are known
    before: float
    after: float
    item: str | None = None
    noticed: date = date.min  # the day that was due then
    keys: tuple[str, ...] = ()  # of those findings
    good_versions: tuple[tuple[date, datetime], ...] = ()  # each day, and when it was first seen as it was before
    segment: Segment | None = None  # the group of a mart that it is about
    is_one_way: bool = True  # all of its days rose, or all fell

    @property
    def series_key(self) -> SeriesKey:
        return SeriesKey("table", self.column, self.metric, self.item, self.segment)


class NewestRow(NamedTuple):
    """What one run saw of a table's newest row. Times are in seconds since 1970."""

    at: int
    newest: int
    delay: int  # how far behind the clock its rows would have to be, for no row to be missing
    missing: int = 0  # the rows that should have come by then, if they have stopped


def is_stream(arrivals: Sequence[NewestRow]) -> bool:
    """Whether two loads have been seen between runs that were close together."""
    gaps = (other.at - one.at for one, other in pairwise(arrivals) if other.newest > one.newest)
    return sum(gap <= FREQUENT.total_seconds() for gap in gaps) >= 2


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
class Slow:
    """So many days of a table could not be read at once, within a `timeout` of so many seconds."""

    days: int
    seconds: float
    on: date
    given_up: tuple[date, ...] = ()  # past days that could not be read even alone

    def holds(self, seconds: float, today: date) -> bool:
        """For a week, as the warehouse may only have been busy."""
        return seconds == self.seconds and (today - self.on).days < 7


@dataclass(frozen=True)
class TableState:
    """What the latest attempt to profile a table learnt of it."""

    KIND: ClassVar[str] = "table_states"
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
    slow: Slow | None = None
    unchecked: tuple[str, ...] = ()  # what the source was too slow for
    undated_rows: int = 0
    notes: tuple[str, ...] = ()
    error: str | None = None
    meaning: str = ""  # `Table.meaning`, as it was
    location: str = ""  # a fingerprint of the database and the table, as the config named them
    origin: str = ""  # a fingerprint of the real table that they led to
    path: str | None = None  # of its file, if it has one
    definitions: dict[str, str] = field(default_factory=dict)  # by "meaning/origin"
    former_name: str = ""  # whose history it took over
    changed: dict[date, datetime] = field(default_factory=dict)  # when each past day was last found to have changed
    resumed_after: date | None = None  # rows arrived after this `until`
    ageing: Ageing | None = None
    waiting: tuple[date, datetime] | None = None  # the first day that is not in yet, and is not late until then
    arrivals: tuple[NewestRow, ...] = ()  # of a job that runs several times a day
    today: tuple[int, ...] = ()  # its rows in each hour so far
    revision: int = 0  # counts the runs that read its rows, or got a new result from a query
    unchanged_while: str | None = None  # a fingerprint of its version, with all else that would make a run read it
    custom: tuple[str, ...] = ()  # the keys of the config's custom metrics and row rules, as they were
    unfilled: tuple[str, ...] = ()  # those of them that stored days are still to be measured for
    failures: dict[str, str] = field(default_factory=dict)  # of healthlib's own, by the check that each has cost

    @property
    def is_stream(self) -> bool:
        return is_stream(self.arrivals)

    @property
    def foreign_definitions(self) -> set[str]:
        """Those of other real tables, which its name has led to before."""
        own = {definition for key, definition in self.definitions.items() if key.endswith(self.origin)}
        return set(self.definitions.values()) - own


@dataclass(frozen=True)
class KeptShape:
    """The keys that were worked out for a dbt table, which has no section in the config to hold them."""

    KIND: ClassVar[str] = "shapes"
    KEYS: ClassVar[tuple[str, ...]] = (
        "time_column",
        "period",
        "week_start",
        "period_start",
        "key",
        "versions",
        "until",
    )
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    basis: str  # what had been decided for it. With other decisions it is worked out anew
    keys: dict[str, Any]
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
    is_exact: bool = False  # a checksum that stays the same proves that its day has, in every column
    version: str | None = None  # of the whole table
    resume_at: date | None = None  # where the next look goes on, if the table is looked at a part at a time

    def covers(self, day: date) -> bool:
        return any(day in days for days in self.covered)

    def is_empty(self, day: date) -> bool:
        return day not in self.rows and self.covers(day)


class DayVersion(NamedTuple):
    seen_at: datetime  # first
    rows: int


@dataclass(frozen=True)
class Inventory:
    """The whole table as it was last seen, for the next run to compare with."""

    KIND: ClassVar[str] = "inventories"
    day: ClassVar[None] = None

    table: str
    key: str  # the definition
    latest: date  # the last day that was over
    period: Period = DAILY
    versions: dict[date, tuple[DayVersion, ...]] = field(default_factory=dict)  # of each day up to `latest`
    checksums: dict[date, str] = field(default_factory=dict)  # of each day, when it was last profiled
    stale_days: frozenset[date] = frozenset()  # have changed since, and are still to be measured again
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

    @cached_property
    def rows(self) -> dict[date, int]:
        return {day: versions[-1].rows for day, versions in self.versions.items()}

    def most_rows(self, day: date) -> int:
        """Since the day was last taken to be right."""
        return max((version.rows for version in self.versions.get(day, ())), default=0)

    def before_swelling(self, day: date) -> DayVersion | None:
        """How a day was until rows were added to it, long after it had settled."""
        return next((version for version in self.versions.get(day, ()) if version.rows < self.rows[day]), None)


@dataclass(frozen=True)
class Remembered:
    """What a source keeps from one run to the next, such as the days that each file holds."""

    KIND: ClassVar[str] = "source_cache"
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    contents: dict[str, Any]


@dataclass(frozen=True)
class LastSql:
    """The statements that measured a table's newest day, for its page."""

    KIND: ClassVar[str] = "sql_cache"
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    text: str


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
