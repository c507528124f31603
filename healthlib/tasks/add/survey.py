"""Ask a table that is new to healthlib about its size, its days and its likely key."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from statistics import median

from healthlib.checks.tuning import keys
from healthlib.config.settings import Versions
from healthlib.errors import QueryError
from healthlib.model.days import DAY, DayRange, Period, local_day
from healthlib.model.profiles import TIMES, Kind
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.targets import column_targets, key_target
from healthlib.sources.base import Column, Relation, Row, Source, find_column
from healthlib.sources.day_sql import day_number, rows_of
from healthlib.tasks.add import versions

ENDED_AFTER_DAYS = 30  # a shorter silence is a load that has stopped, which is a finding
SEARCHED_DAYS = (ENDED_AFTER_DAYS + 5, 400, 4000, 45_000)  # a wider search is made only if the last found too little
AHEAD = 32 * DAY  # a period in progress may be dated by its last day
KEY_DAYS, METERED_KEY_DAYS = 60, 7
COPIES = 7  # the latest days that are compared, to tell a snapshot
UNIQUE = 0.9  # a dimension may have some repeated keys already
VERSIONED_ROWS = 10_000_000  # in a larger table, versions are not looked for
CODE_LENGTH = 40
TURNOVER = 1.5  # all of them together hold at most this many times the values of one


@dataclass(frozen=True)
class Extent:
    """Where a table's rows end."""

    last_day: date  # of a day or a period that is over. Strays long after the rest do not count
    ended: bool


@dataclass
class Survey:
    """A table, as it looks by one time column or by none."""

    source: Source
    relation: Relation
    now: datetime

    @property
    def today(self) -> date:
        return local_day(self.now, self.source.table.zone)

    @property
    def horizon(self) -> date:
        """The first day that is not over, or not wanted."""
        return min(self.today, (self.source.table.until or self.today) + DAY)

    @cached_property
    def rows(self) -> dict[date, int]:
        """Of the latest days that have some."""
        return self._latest_rows(self.horizon, self.source.table.until or self.today + AHEAD)

    def _latest_rows(self, horizon: date, end: date) -> dict[date, int]:
        rows: dict[date, int] = {}
        # Without partitions, every search is billed for the whole column.
        for count in SEARCHED_DAYS[-1:] if self.source.metered and not self.relation.partition else SEARCHED_DAYS:
            days = DayRange(horizon - DAY * (count + 1), end)
            rows |= self._rows_by_day(days)
            past = _without_strays({day: each for day, each in rows.items() if day < self.today})
            gap = usual_gap(past)
            is_dense = gap < 5 or count > 10 * gap  # a few periods are too few to tell them by
            if len(past) >= 3 and sum(rows.values()) >= 30 and is_dense:
                break
            end = days.first - DAY
        return rows

    @cached_property
    def days(self) -> list[date]:
        return _without_strays(self.rows)

    def extent(self, period: Period) -> Extent | None:
        """None if no row lies in a period that is over."""
        current = period.start(self.today)
        past = {day: rows for day, rows in self.rows.items() if day < current}
        if self.rows and not past:  # the search may have ended within a long period
            past = self._latest_rows(current, current - DAY)
        if not (filled := _without_strays(past)):
            return None
        last_day = period.end(filled[-1])
        pause = max(usual_gap(filled), (last_day - period.start(last_day)).days + 1)
        return Extent(last_day, (self.today - DAY - last_day).days > max(ENDED_AFTER_DAYS, 3 * pause))

    def size(self, most: int) -> int | None:
        """Its rows, counted no further than just past `most`. None if even that would be a burden."""
        if (expected := self.source.expected_rows(self.relation, "TRUE")) > 2 * most:
            return expected
        found = self.source.run_cheaply(
            f"SELECT COUNT(*) FROM (SELECT 1 AS one FROM {self.relation.sql} LIMIT {most + 1}) AS counted"
        )
        return int(found[0][0]) if found else None

    def unique_share(self, name: str) -> float:
        """Of all rows."""
        found = self.source.run_cheaply(
            f"SELECT COUNT(*), COUNT(DISTINCT {self._value(name)}) FROM {self.relation.sql}"
        )
        return int(found[0][1]) / max(int(found[0][0]), 1) if found else 0

    def earliest(self) -> date | None:
        """Roughly. Only a small table is asked."""
        assert self.relation.time
        found = self.source.run_cheaply(
            f"SELECT MIN({self._seconds(self.relation.time)}) FROM {self.relation.sql} "
            f"WHERE {self._of(DayRange.ending(self.today, SEARCHED_DAYS[-1]))}"
        )
        return _moment(found[0][0]).date() if found and found[0][0] is not None else None

    def is_partial(self, share: float) -> bool:
        """Whether the latest day has under this share of the usual rows, or of the usual sum of some column.

        A sum of nothing is a fault more often than a sign.
        """
        days = self.days[-9:]
        numbers = [c for c in self.relation.columns if c.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT)][:20]
        sums = ["COUNT(*)", *(f"SUM({self.source.dialect.number(c.kind, c.sql)})" for c in numbers)]
        if len(found := self._by_day(", ".join(sums), DayRange(days[0], days[-1]))) < 2:
            return True
        series = ([float(each or 0) for each in column] for column in zip(*found, strict=True))
        return any(0 < last < min(share * median(earlier), *earlier) for *earlier, last in series)

    def recurs(self, name: str) -> bool:
        """Whether the latest days all hold much the same values of a column."""
        if len(days := self.days[-COPIES:]) < 2:
            return False
        span, distinct = DayRange(days[0], days[-1]), f"COUNT(DISTINCT {self._value(name)})"
        if len(each := [int(count) for (count,) in self._by_day(distinct, span)]) < 2:
            return False
        together = self.source.run_cheaply(f"SELECT {distinct} FROM {self.relation.sql} WHERE {self._of(span)}")
        return any(1 < int(count) <= TURNOVER * median(each) for (count,) in together or ())

    def is_copied(self, created: str) -> bool:
        """Whether each day holds the same old rows, going by another time column."""
        column = find_column(self.relation.columns, created, "time_column")
        if column.kind not in TIMES or len(days := self.days[-COPIES:]) < 2:
            return False
        oldest = [each for (each,) in self._by_day(f"MIN({self._seconds(column)})", DayRange(days[0], days[-1]))]
        is_old = len(oldest) > 1 and None not in oldest and _moment(max(oldest)).date() < days[0] - 7 * DAY
        return is_old and len(set(oldest)) <= (len(oldest) + 1) // 2 and self.recurs(created)

    @cached_property
    def identifiers(self) -> list[str]:
        columns = {column.name: column.kind for column in self.relation.columns if not column.nested}
        return keys.candidates(self.source.table, columns)

    @cached_property
    def code(self) -> str | None:
        """The natural key of a list with no id of its own. It is named as a code, or comes first and looks like one.

        Only a table that is watched whole is asked.
        """
        table, first = self.source.table, self.relation.columns[0]
        named = [column for column in self.relation.columns[:3] if keys.is_own_code(table, column.name)]
        column = next(iter(named), first)
        is_fit = column.kind is Kind.TEXT or (column.kind is Kind.INTEGER and bool(named))
        has_id = any(keys.is_own(table, name) or not named for name in self.identifiers)
        if has_id or not is_fit or policy_of(table).hides(column.name, column.kind):
            return None
        value = self._value(column.name)
        if not named:  # one word in capitals, and no number or time
            is_word = f"{value} NOT LIKE '% %' AND {value} NOT LIKE '%:%' AND LENGTH({value}) <= {CODE_LENGTH}"
            value = f"CASE WHEN {is_word} AND UPPER({value}) = {value} AND LOWER({value}) <> {value} THEN {value} END"
        for rows, codes in self._ask(f"SELECT COUNT(*), COUNT(DISTINCT {value}) FROM {self.relation.sql}") or ():
            if codes >= UNIQUE * rows and rows >= (keys.ROSTER_ROWS if named else keys.KEY_ROWS):
                return column.name
        return None

    @cached_property
    def versions(self) -> Versions | None:
        """How it keeps the versions of each thing, if it does."""
        if given := self.source.table.versions:
            return given
        validity = None if self.relation.time else versions.validity_of(self.relation, self.source.table)
        if not validity or not 0 < (self.size(VERSIONED_ROWS) or 0) <= VERSIONED_ROWS:
            return None
        return versions.find(self.source, self.relation, validity)

    def identifier(self, last_day: date, period: Period, roster: bool) -> str | None:
        """The first identifier that the data bears out. Only in a `roster` may another table's come back each day."""
        table = self.source.table
        metered = self.source.metered
        days = DayRange(
            last_day - (DAY * (METERED_KEY_DAYS - 1) if metered else period * (KEY_DAYS - 1)), last_day, period
        )
        try:
            for name in self.identifiers:
                by_day = bool(self.relation.time) and (roster or keys.is_own(table, name))
                if keys.holds(table, name, _counts(self.source.run(self._keyed([name], days, by_day))), roster):
                    return name
        except QueryError:
            pass  # the backfill reports a column that cannot be read
        return None

    def is_unique(self, key: Sequence[str]) -> bool:
        """And never empty, in a table that is watched whole."""
        return [faults for _, faults in self.faults(key, DayRange(self.today, self.today))] == [0]

    def faults(self, key: Sequence[str], days: DayRange, by_day: bool = False) -> list[tuple[int, int]]:
        """The rows, and those whose key is empty or repeated. Nothing, if that is too dear."""
        return _counts(self._ask(self._keyed(key, days, by_day)) or [])

    def ranks(self, names: Sequence[str], days: DayRange, most: int) -> list[Row]:
        """A sample of rows with each value's rank in its place, so that no value leaves the engine.

        With a time column, a row begins with its day, and the ranks of its time and of its time of day.
        """
        values, first = [self._value(name) for name in names], list[str]()
        if time := self.relation.time:
            seconds = self._seconds(time)
            values = [time.sql, f"{seconds} - 86400 * FLOOR({seconds} / 86400)", *values]
            first = [f"FLOOR({seconds} / 86400) AS d"]
        picked = ", ".join([*first, *(f"{value} AS v{at}" for at, value in enumerate(values))])
        columns = [f"v{at}" for at in range(len(values))]
        ranks = [f"CASE WHEN {name} IS NOT NULL THEN DENSE_RANK() OVER (ORDER BY {name}) END" for name in columns]
        sample = (
            f"SELECT * FROM (SELECT {picked} FROM {self.relation.sql} WHERE {self._of(days)}) AS picked "
            f"ORDER BY {self.source.dialect.hash_of(columns)} LIMIT {most}"
        )
        return self._ask(f"SELECT {', '.join(['d', *ranks] if time else ranks)} FROM ({sample}) AS sampled") or []

    def _ask(self, sql: str) -> list[Row] | None:
        """None if the source finds it too dear, or cannot read a column. The backfill reports that."""
        try:
            return self.source.run_cheaply(sql)
        except QueryError:
            return None

    def _keyed(self, names: Sequence[str], days: DayRange, by_day: bool) -> str:
        table, dialect = self.source.table, self.source.dialect
        key = key_target(self.relation, table, column_targets(self.relation, table, dialect), dialect, names)
        assert key
        return (
            f"SELECT COUNT(*), COUNT(DISTINCT CASE WHEN {key.is_filled('v')} THEN v END) "
            f"FROM (SELECT {self._day(days) if by_day else 0} AS d, {key.column.sql} AS v "
            f"FROM {self.relation.sql} WHERE {self._of(days)}) AS keyed GROUP BY d"
        )

    def _of(self, days: DayRange) -> str:
        return rows_of(self.relation, days, self.source.table.zone, self.source.dialect)

    def _day(self, days: DayRange) -> str:
        assert self.relation.time
        return day_number(self.relation.time, days, self.source.table.zone, self.source.dialect)

    def _seconds(self, column: Column) -> str:
        return self.source.dialect.epoch[column.kind].format(column.sql)

    def _value(self, name: str) -> str:
        column = find_column(self.relation.columns, name, "key")
        return f"NULLIF({column.sql}, {self.source.dialect.string('')})" if column.kind is Kind.TEXT else column.sql

    def _by_day(self, figures: str, days: DayRange) -> list[tuple[float, ...]]:
        """In the order of the days. Nothing, if the source finds it too dear or cannot read a column."""
        sql = (
            f"SELECT {self._day(days)}, {figures} FROM {self.relation.sql} WHERE {self._of(days)} GROUP BY 1 ORDER BY 1"
        )
        return [row[1:] for row in self._ask(sql) or ()]

    def _rows_by_day(self, days: DayRange) -> dict[date, int]:
        """Rows are grouped by UTC day, which needs no list of clock changes, and filed by the last one's local day."""
        assert self.relation.time
        seconds, is_instant = self._seconds(self.relation.time), self.relation.time.kind is Kind.INSTANT
        found = self.source.run(
            f"SELECT MAX(s), COUNT(*) FROM (SELECT {seconds} AS s, FLOOR({seconds} / 86400) AS d "
            f"FROM {self.relation.sql} WHERE {self._of(days)}) AS timed GROUP BY d"
        )
        rows: dict[date, int] = {}
        for latest, count in found:
            day = local_day(_moment(latest), self.source.table.zone) if is_instant else _moment(latest).date()
            rows[day] = rows.get(day, 0) + int(count)
        return rows


Surveys = Callable[[str | None], Survey]  # by time column


def _counts(found: list[Row]) -> list[tuple[int, int]]:
    return [(int(rows), int(rows - distinct)) for rows, distinct in found]


def _moment(seconds: float) -> datetime:
    """Times that stand for "always" or "never" are brought within reach."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=min(max(float(seconds), -3e10), 3e10))


def usual_gap(days: list[date]) -> float:
    return median([(later - earlier).days for earlier, later in pairwise(days)] or [1])


def _without_strays(rows: dict[date, int]) -> list[date]:
    """The days with rows, less those at the end that hold a few rows long after the rest: mistyped years."""
    days = sorted(rows)
    long_gap, few = max(ENDED_AFTER_DAYS, 5 * usual_gap(days)), max(2, sum(rows.values()) / 1000)
    kept, trailing = len(days), 0
    for position in range(len(days) - 1, 0, -1):
        trailing += rows[days[position]]
        if trailing > few or trailing * 2 >= sum(rows.values()):
            break
        if (days[position] - days[position - 1]).days > long_gap:
            kept = position
    return days[:kept]
