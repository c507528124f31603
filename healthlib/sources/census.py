"""Count the rows of every day of a table, with a checksum that tells which days have changed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import partial

from healthlib.config import fingerprint
from healthlib.errors import SourceDownError, SourceError
from healthlib.halving import failing_parts, halves
from healthlib.model.days import DAILY, DAY, DayRange, Period, local_day, runs
from healthlib.model.profiles import Kind
from healthlib.model.tables import TableCounts
from healthlib.sources.base import ALL_DAYS, Column, Relation, Row, Source, outside
from healthlib.sources.day_sql import REAL_DAYS, day_at, last_midnight, within

# Where statements have to be short:
CELLS_PER_STATEMENT = 10_000_000  # hashed in a few seconds
STATEMENTS_PER_RUN = 4
COUNTED_ROWS = 5_000_000  # up to here every day is counted on every run, index or not
BLIND_DAYS = 400  # that take turns where the table's first day is not known


@dataclass(frozen=True)
class Walk:
    """How a table that is too large for one short statement can be read in several."""

    by_day: bool = False  # a day's rows can be read without the others
    times: Sequence[float] | None = None  # seconds since 1970 of a row of each day that has any, filter aside
    pieces: Sequence[str] = ("TRUE",)  # conditions that share out all rows


def count_table(
    source: Source,
    relation: Relation,
    now: datetime,
    resume_at: date | None,
    walk_of: Callable[[str], Walk] = lambda _: Walk(),
    stated: Callable[[], TableCounts] = TableCounts,
) -> TableCounts:
    """Look at as much of the table as is cheap.

    Where that is not all of it, `stated` gives what the engine's metadata says. `walk_of` is given the condition for
    the rows of a recent day.
    """
    census, size = _Census(source, relation), source.expected_rows(relation, "TRUE")
    if size <= census.rows_per_statement and (whole := census.hashed("TRUE")):
        # On a server, a load may fall unseen between this statement and a day's profile. Only a bill is worth that.
        is_trusted = source.metered or (source.table.engine.local and relation.is_steady)
        return replace(whole.as_counts(), is_exact=is_trusted and census.has_every_column)
    metadata = stated()
    if metadata.covered or metadata.checksums:
        return metadata
    today = local_day(now, source.table.zone)
    walk = walk_of(census.within(DayRange(today - DAY, today - DAY)))
    counts = None if walk.by_day and size > COUNTED_ROWS else _all_counted(census, walk, resume_at)
    if not counts and walk.by_day:
        counts = _some_counted(census, walk, size, today, resume_at)
    return counts or metadata


def null_marks(columns: Iterable[Column]) -> list[str]:
    """To be hashed beside their values, as DuckDB gives an empty list or map the hash of NULL."""
    return [f"({column.sql} IS NULL)" for column in columns if column.kind is Kind.OTHER]


class _UnreadableError(Exception):
    """One of the columns may be at fault."""


def by_period(counts: TableCounts, period: Period) -> TableCounts:
    """Longer periods in place of days. One that was looked at only in part is unknown."""
    if period == DAILY:
        return counts
    rows: Counter[date] = Counter()
    checksums: defaultdict[date, list[str | None]] = defaultdict(list)
    for day in sorted({*counts.rows, *counts.checksums}):
        rows[period.start(day)] += counts.rows.get(day, 0)
        checksums[period.start(day)].append(counts.checksums.get(day))
    unseen = [DayRange(each.first, each.last, period) for each in outside(counts.covered)]
    known = [start for start in rows if not any(start in each for each in unseen)]
    return replace(
        counts,
        rows={start: rows[start] for start in known if rows[start]},
        checksums={start: fingerprint(checksums[start]) for start in known if all(checksums[start])},
        covered=tuple(outside(DayRange(x.first, date.max) if date.max in x else x.whole_days for x in unseen)),
    )


@dataclass
class _Sums:
    """They add up over any split of the rows, in any order."""

    rows: Counter[date] = field(default_factory=Counter)
    hashes: Counter[date] = field(default_factory=Counter)
    total: int = 0
    undated: int = 0

    @classmethod
    def of(cls, parts: Iterable["_Sums | None"]) -> "_Sums | None":
        """None as soon as a part is missing."""
        whole = cls()
        for part in parts:
            if part is None:
                return None
            whole.rows.update(part.rows)
            whole.hashes.update(part.hashes)
            whole.total += part.total
            whole.undated += part.undated
        return whole

    @property
    def checksums(self) -> dict[date, str]:
        return {day: f"{self.rows[day]:x}-{total:x}" for day, total in sorted(self.hashes.items())}

    def as_counts(self) -> TableCounts:
        return TableCounts(dict(sorted(self.rows.items())), self.checksums, (ALL_DAYS,), self.total, self.undated)


class _Census:
    """The statements. Each gives None where the source finds it too dear."""

    def __init__(self, source: Source, relation: Relation) -> None:
        assert relation.time
        self.source, self.relation, self.time = source, relation, relation.time
        self.zone, self.dialect = source.table.zone, source.dialect
        self.columns: Sequence[Column] = sorted(relation.columns, key=lambda column: column.name)
        self.rows_per_statement = CELLS_PER_STATEMENT // max(len(self.columns), 10)
        self.has_every_column = not relation.stamps  # until one has to be left out

    def within(self, days: DayRange) -> str:
        return within(self.time, days, self.zone, self.dialect)

    def counted(self, condition: str) -> _Sums | None:
        return self._sums(condition, [])

    def hashed(self, condition: str) -> _Sums | None:
        """With checksums of the columns that can be read."""
        try:
            return self._try(condition, self.columns)
        except _UnreadableError as error:
            self.has_every_column = False
            if self.source.metered:  # singling out the column would be paid for
                return None
            # If the rows cannot even be counted, the table is at fault, and that error goes up.
            counts = self.counted(condition)
            with suppress(_UnreadableError):
                return (counts and self._try(condition, self._readable(condition, error))) or counts
            return counts

    def _readable(self, condition: str, error: _UnreadableError) -> list[Column]:
        attempt = partial(self._try, condition)
        failures = failing_parts(self.columns, attempt, _UnreadableError, lambda columns, _: halves(columns), error)
        unreadable = [column for columns, _ in failures for column in columns]
        return [column for column in self.columns if column not in unreadable]

    def _try(self, condition: str, columns: Sequence[Column]) -> _Sums | None:
        try:
            return self._sums(condition, columns)
        except SourceDownError:
            raise
        except SourceError:  # a cast that fails, a damaged page of a file, a function that may not be called
            raise _UnreadableError from None

    def _sums(self, condition: str, columns: Sequence[Column]) -> _Sums | None:
        if (rows := self._fetch(condition, columns)) is None:
            return None
        sums = _Sums()
        for second, count, dated, total in rows:
            sums.total += int(count)
            sums.undated += int(count - dated)
            if second is not None:
                day = day_at(second, self.time.kind, self.zone)
                sums.rows[day] += int(count)
                if columns:
                    sums.hashes[day] += int(total)
        return sums

    def _fetch(self, condition: str, columns: Sequence[Column]) -> list[Row] | None:
        relation, time = self.relation, self.time
        if not relation.everything:
            return None
        values = [*map(self._hashed, columns), *null_marks(columns)]
        # Half of each hash, so that no engine's sum overflows.
        row = self.dialect.shift_right.format(self.dialect.hash_of(values), 32) if columns else "0"
        second = f"CASE WHEN {self.within(REAL_DAYS)} THEN {last_midnight(time, self.zone, self.dialect)} END"
        # Grouping by a date itself spares working out each row's day.
        key = time.sql if time.kind is Kind.DATE and time.sql == self.dialect.quote(time.name) else "1"
        conditions = " AND ".join(filter(None, [condition, relation.everything, relation.where]))
        return self.source.run_cheaply(
            f"SELECT {second} AS healthlib_second, COUNT(*), COUNT({time.sql}), SUM({row}) "
            f"FROM {relation.sql} WHERE {conditions} GROUP BY {key}"
        )

    def _hashed(self, column: Column) -> str:
        """A struct is hashed by its fields."""
        is_parent = column.kind is Kind.OTHER and any(
            each.nested and each.name.startswith(f"{column.name}.") for each in self.columns
        )
        return f"({column.sql} IS NULL)" if column.name in self.relation.stamps or is_parent else column.sql


def _all_counted(census: _Census, walk: Walk, resume_at: date | None) -> TableCounts | None:
    """The rows of every day, and the checksums of those whose turn it is."""
    pieces: dict[str, _Sums] = {}
    for piece in walk.pieces:
        if not (found := census.counted(piece)):
            return None
        pieces[piece] = found
    whole = _Sums.of(pieces.values()) or _Sums()
    if census.source.metered:  # a few days' checksums may cost as much as all
        return whole.as_counts()
    batches, resume_at = _turn(whole.rows, census.rows_per_statement, resume_at)
    checksums: dict[date, str] = {}
    for days in batches:
        holding = [piece for piece, sums in pieces.items() if any(day in days for day in sums.rows)]
        if found := _Sums.of(census.hashed(f"{census.within(days)} AND {piece}") for piece in holding):
            checksums |= found.checksums
    return replace(whole.as_counts(), checksums=checksums, resume_at=resume_at)


def _some_counted(census: _Census, walk: Walk, size: int, today: date, resume_at: date | None) -> TableCounts:
    """The days that an index shows to be empty, and the rows and checksums of those whose turn it is."""
    if walk.times is None:
        filled, covered = set(DayRange.ending(today, BLIND_DAYS)), []
    else:
        filled = {day_at(second, census.time.kind, census.zone) for second in walk.times}
        covered = outside(runs(filled))
    sizes = dict.fromkeys(filled, size // max(len(filled), 1))
    batches, resume_at = _turn(sizes, census.rows_per_statement, resume_at)
    rows: dict[date, int] = {}
    checksums: dict[date, str] = {}
    for days in batches:
        if found := census.hashed(census.within(days)) or census.counted(census.within(days)):
            rows |= found.rows
            checksums |= found.checksums
            covered.append(days)
    undated = census.counted(f"{census.time.sql} IS NULL")
    merged = outside(outside(covered))
    return TableCounts(rows, checksums, tuple(merged), None, undated.undated if undated else None, resume_at=resume_at)


def _turn(sizes: Mapping[date, int], limit: int, resume_at: date | None) -> tuple[list[DayRange], date | None]:
    """This run's batches of days, going back from `resume_at` or from the latest; and where the next run goes on."""
    days = sorted(sizes, reverse=True)
    batches: list[DayRange] = []
    load = 0
    for day in [day for day in days if resume_at and day <= resume_at] or days:
        load += sizes[day]
        if batches and load <= limit:
            batches[-1] = DayRange(day, batches[-1].last)
        elif len(batches) == STATEMENTS_PER_RUN:
            return batches, day
        else:
            batches.append(DayRange(day, day))
            load = sizes[day]
    return batches, None
