"""What every source provides: a description of a table, and a way to run SQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import Enum
from types import MappingProxyType
from typing import Any, Self

from healthlib import phrases
from healthlib.config import Table, match_name
from healthlib.config.settings import SourceSettings
from healthlib.errors import LimitError, SourceError, nearest
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import Kind
from healthlib.model.tables import TableCounts
from healthlib.sources.budget import Budget
from healthlib.sources.dialect import Dialect
from healthlib.sources.location import database_of
from healthlib.sources.log import logged

MAX_COLUMNS = 5000
MAX_NESTING = 15
CUT_ROWS = 250_000
ALL_DAYS = DayRange(date.min, date.max)

Row = tuple[Any, ...]


class TooSlowError(SourceError):
    """A statement was stopped at its time limit. Fewer days may still work."""

    def __init__(self, limit: timedelta) -> None:
        super().__init__(
            f"The query ran past its limit of {phrases.duration(limit)}. Make it cheaper, or raise timeout."
        )


@dataclass(frozen=True)
class Column:
    name: str  # a nested field is `parent.child`
    type: str  # as shown to users
    kind: Kind
    sql: str  # an expression of that kind: an enum, say, is already cast to text
    nested: bool = False  # its parent is listed too
    storage: str = ""  # the engine's type, where `type` says less. Columns of one type and kind share a CASE expression


@dataclass(frozen=True)
class Relation:
    """A table, ready to be queried."""

    sql: str  # what follows FROM
    full_name: str
    columns: tuple[Column, ...]
    time: Column | None = None  # of a kind in TIMES; it need not be among `columns`
    prune: Callable[[DayRange], str] | None = None  # a further condition that spares reading other days
    where: str | None = None  # the table's filter
    notes: tuple[str, ...] = ()  # what a user should know of how it was read
    partition: str | None = None  # the time_column by which its days are cheapest to read
    respelt: tuple[str, str] | None = None  # a pseudo column that a filter may name, and what must stand for it
    everything: str | None = "TRUE"  # a condition for the rows of all days; None if no one condition picks them
    faults: Mapping[date | None, str] = field(default_factory=dict)  # why a day lacks rows; None where any day may
    like_dates: tuple[str, ...] = ()  # columns that spell a date or a period, as 20260310 and 2026-Q1 do
    withheld: tuple[Column, ...] = ()  # it has these too, and they may not be read
    stamps: frozenset[str] = frozenset()  # times that each rebuild writes anew, which checksums leave out
    is_typed: bool = True  # else its types were guessed from text
    unread: Mapping[str, str] = field(default_factory=dict)  # notes on cells or sheets left out, with their column
    units: Mapping[str, str] = field(default_factory=dict)  # that were taken off a column's numbers
    is_priced: bool = True  # else `Source.estimate` knows nothing of it
    is_clustered: bool = False  # it may be billed for each time that a statement names it
    is_steady: bool = True  # else its rows may change while `Source.table_version` does not, as a view's may


class Order(Enum):
    BY_DAY = "by day"  # a day's rows can be read without the others
    SCATTERED = "scattered"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Layout:
    """How the rows of the wanted days lie, as far as the source can tell cheaply."""

    order: Order = Order.UNKNOWN
    rows: int | None = None
    undated: int | None = None  # rows with no time; None leaves them to be counted with the first query
    at_once: int = 1  # queries that are best run side by side
    variety: Mapping[str, int] = field(default_factory=dict)  # each column's distinct values in a sample, roughly
    batches: Mapping[DayRange, int] = field(default_factory=dict)  # see `Source.batches`
    is_small: bool = False  # planning a branch for each column would take longer than stacking them


@dataclass(frozen=True)
class Result:
    columns: tuple[str, ...]
    rows: list[Row]


@dataclass(frozen=True)
class Uptime:
    """How a warehouse is billed for the time that it is awake."""

    size: str | None  # None where the role is not shown it, and the rest is the default
    credits: int  # an hour
    idle: int | None  # the seconds after which it stops. None for never


class Source(ABC):
    """A read-only connection on behalf of one table. It raises only healthlib's own errors."""

    dialect: Dialect
    bytes_billed = 0
    timeouts = 0  # of the statements that were to be cheap
    unsent: list[str] | None = None  # during a `dry_run`
    now: datetime | None = None  # of the run, which lets a metered source repeat what it was told before
    # JSON that the history keeps from one run to the next, such as the days that each file holds. A run gives it to
    # `connect`, and stores what it is afterwards. No cell's value belongs in it.
    remembered: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, table: Table, budget: Budget) -> None:
        self.table = table
        self.budget = budget
        self.payer = table.name  # whose grant in the budget it spends
        self.metered = table.engine.metered
        for name in ("run", "run_cheaply", "run_untrusted"):
            setattr(self, name, logged(getattr(self, name), table, is_own=name != "run_untrusted"))

    @contextmanager
    def dry_run(self) -> Iterator[list[str]]:
        """Meanwhile, a statement that would be billed is not sent and has no rows. It is added to the list."""
        outer = self.unsent
        self.unsent = []
        try:
            yield self.unsent
        finally:
            self.unsent = outer

    @abstractmethod
    def describe(self) -> Relation:
        """Raises MissingTableError if the table is not there."""

    @abstractmethod
    def run(self, sql: str) -> list[Row]:
        """Run one of healthlib's own statements. As many threads may call it at once as the layout says."""

    @abstractmethod
    def run_untrusted(self, sql: str, timeout: timedelta, max_rows: int) -> Result:
        """Run a user's query so that the engine itself refuses writes. At most `max_rows` rows come back."""

    @abstractmethod
    def close(self) -> None: ...

    def list_tables(self, container: str | None) -> list[str]:
        """The tables and views of a schema or dataset, as the `table` setting names them."""
        return []

    def last_modified(self) -> datetime:
        """When the table last changed."""
        raise SourceError("This source keeps no last-modified time. Set freshness_column instead.")

    def last_written(self, earlier_checksum: str) -> datetime | None:
        """Where `last_modified` may have moved by a change of metadata alone: when rows were last written."""
        return None

    def version(self, sql: str, through: date | None = None) -> str | None:
        """It stays the same while all that a statement reads does. None if the source cannot tell for free.

        With `through`, the statement is about that day or earlier ones, so later days of the table do not count.
        """
        return None

    def table_version(self) -> str | None:
        """It stays the same while the table does, if that `is_steady`. None if metadata cannot tell."""
        return None

    def changed_while_read(self) -> bool:
        """Whether what it has read of a table in this process may have changed meanwhile."""
        return False

    def day_versions(self, relation: Relation, now: datetime, resume_at: date | None) -> TableCounts:
        """The rows and the checksum of each day, as far as they are cheap to have. A day may get one without the other.

        `resume_at` is that of the last look, where a table is looked at a part at a time.
        """
        from healthlib.sources.census import count_table  # which imports this module

        return count_table(self, relation, now, resume_at)

    def console_sql(self, relation: Relation) -> str | None:
        """What follows FROM in the engine's own console. None if the rows have to be loaded there first."""
        return relation.sql

    def in_any_console(self, relation: Relation, setup: list[str]) -> str | None:
        """As `console_sql`, for a statement that reads another source too. What must run first is added to `setup`."""
        return self.console_sql(relation)

    def beside(self, other: "Source", relation: Relation) -> Relation | None:
        """Another source's table, as this one's statements can read it. None if they cannot."""
        is_same = self.table.engine == other.table.engine and database_of(self.table) == database_of(other.table)
        return relation if is_same else None

    def cuts(self, rows: str, value: str) -> list[str]:
        """Literals that cut a value's range into parts of CUT_ROWS, where joining part by part spares memory."""
        return []

    def checksum(self) -> str | None:
        """Of the table's rows, where writes to other tables move `last_modified` too."""
        return None

    def cut_short(self) -> list[str]:
        """A message for each of its files that seems to end too soon, though it can be read."""
        return []

    def guesses(self) -> tuple[dict[str, Any], list[str]]:
        """The settings that `describe` worked out, for `add` to write down, and sentences on what was read."""
        return {}, []

    def part(self, relation: Relation, ranges: Sequence[DayRange], key: Column | None = None) -> Relation:
        """A cheaper relation with the same columns, which holds at least the rows of these days.

        With `key`, it holds at least those of their rows whose key another day has too, and the other day's rows.
        """
        return relation

    def parts(self, relation: Relation, days: DayRange) -> list[tuple[DayRange, Relation]]:
        """The days, cut where the types of their columns change, as they may from file to file."""
        return [(days, relation)]

    def layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        """Look at the rows that meet `condition`: the wanted days, and rows with no time.

        The relation that is returned may be a faster copy of those rows.
        """
        return relation, Layout()

    def batches(self, relation: Relation, days: DayRange, condition: Callable[[DayRange], str]) -> dict[DayRange, int]:
        """The days cut into ranges that each take one statement, with about their rows. Empty to leave it open."""
        return {}

    def run_cheaply(self, sql: str) -> list[Row] | None:
        """Run a statement over much of the table, unless that would burden a server or cost more than a trifle."""
        return self.run(sql)

    def briefly(self, usually: timedelta) -> timedelta:
        """The limit of such a statement. It grows with a `timeout` that is longer than the default."""
        assert self.table.connection
        timeout = self.table.connection.timeout
        return min(timeout, usually * max(1, timeout / SourceSettings.model_fields["timeout"].default))

    def expected_rows(self, relation: Relation, condition: str) -> int:
        """Roughly how many rows meet `condition`, where statements have to be kept short. Else 0."""
        return 0

    def estimate(self, sql: str) -> int | None:
        """The bytes that a statement would be billed, where the source is metered."""
        return None

    def missing_rights(self) -> list[str]:
        """A sentence on each permission that a run can do without, at a price. It follows `describe`."""
        return []

    def uptime(self) -> Uptime | None:
        """Where the engine `bills_time`."""
        return None

    def preparations(self, days: DayRange | None = None) -> list[str]:
        """The billed statements that the source sends of its own accord before the table's days are read.

        With `days`, those of a later run, when only these have arrived.
        """
        return []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def find_column(columns: Sequence[Column], wanted: str, setting: str) -> Column:
    by_name = {column.name: column for column in columns}
    if (name := match_name(wanted, by_name)) is None:
        raise SourceError(f"There is no column '{wanted}', which {setting} names. {nearest(wanted, by_name)}")
    return by_name[name]


def clock_names(table: Table, columns: Sequence[Column]) -> set[str | None]:
    """The columns that the settings say hold times."""
    names = [column.name for column in columns]
    return {match_name(name, names) for name in (table.time_column, table.freshness_column) if name}


def distinct_names(columns: Sequence[Column]) -> tuple[Column, ...]:
    """Check the column limit, and part a nested field `a.b` from a column that is called `a.b`."""
    if len(columns) > MAX_COLUMNS:
        raise LimitError(f"It has {len(columns):,} columns, and the limit is {MAX_COLUMNS:,}. Watch a view of fewer.")
    taken = {column.name for column in columns if not column.nested}
    parted = []
    for column in columns:
        name = column.name
        while column.nested and name in taken:
            name += " (field)"
        taken.add(name)
        parted.append(replace(column, name=name))
    return tuple(parted)


def outside(ranges: Iterable[DayRange]) -> list[DayRange]:
    """The fewest ranges that hold all other days."""
    found, first = [], date.min
    for days in sorted(ranges, key=lambda days: days.first):
        if days.first > first:
            found.append(DayRange(first, days.first - DAY))
        if days.last == date.max:
            return found
        first = max(first, days.last + DAY)
    return [*found, DayRange(first, date.max)]
