"""Compare one table with another."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import product

from healthlib import phrases
from healthlib.config import Table, match_name
from healthlib.errors import ConfigError, HealthlibError, MissingTableError, SourceError
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import TIMES, Kind
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.targets import narrow
from healthlib.sources import connect
from healthlib.sources.base import Row, Source, find_column
from healthlib.sources.budget import Budget
from healthlib.sources.day_sql import REAL_DAYS, within
from healthlib.sources.location import database_of
from healthlib.tasks.add import naming
from healthlib.tasks.diff import checksums, figures, keyed
from healthlib.tasks.diff.checksums import Checksum
from healthlib.tasks.diff.keyed import Join, Key, KeyCount, total
from healthlib.tasks.diff.pairs import Form, Pair, Side, paired
from healthlib.tasks.diff.places import Axes, Group, TooManyGroupsError, place_of, sampled
from healthlib.tasks.diff.results import ColumnDiff, TableDiff
from healthlib.tasks.diff.wording import listed_names

RECENT_SHARE = 0.5  # of the old build's days, at most. A build that has more has lost the others

_AS_STORED = {"time_column": None, "period": "day", "period_start": None, "columns": (), "approximate": False}


@dataclass(frozen=True)
class Wishes:
    """What the user has said. The tables' own settings, and then their data, tell the rest."""

    key: Sequence[str] = ()
    no_key: bool = False
    time_column: str | None = None
    ignored: Sequence[str] = ()
    is_of_builds: bool = False  # of a dbt project. The new one may hold only the latest days


def compare(name: str, old: Table | None, new: Table | None, wishes: Wishes, budget: Budget) -> TableDiff:
    """A side that cannot be read is a result too."""
    try:
        if not (old and new):
            return _of_one(name, old, new, budget)
        with _connected(old, budget) as first, _connected(new, budget) as second:
            return _Comparison(name, _side(old, first, False), _side(new, second, True), wishes).result()
    except HealthlibError as error:
        return TableDiff(name, error=str(error), is_missing=isinstance(error, MissingTableError))


def holds_recent_days(old: Table, new: Table, budget: Budget) -> bool:
    """Whether the new build of a table holds only those."""
    with suppress(HealthlibError), _connected(old, budget) as first, _connected(new, budget) as second:
        return _Comparison(
            "", _side(old, first, False), _side(new, second, True), Wishes(is_of_builds=True)
        ).is_recent()
    return False


def _of_one(name: str, old: Table | None, new: Table | None, budget: Budget) -> TableDiff:
    table = old or new
    assert table
    with _connected(table, budget) as source:
        [(rows,)] = source.run(f"SELECT COUNT(*) FROM {_side(table, source, table is new).rows}")
    return TableDiff(name, int(rows) if old else None, int(rows) if new else None)


def _connected(table: Table, budget: Budget) -> Source:
    """Values are compared as they are stored. Only a date format has a time column read as one."""
    time = {"time_column": table.time_column} if table.date_format else {}
    return connect(table.model_copy(update=_AS_STORED | time), budget)


def _side(table: Table, source: Source, is_new: bool) -> Side:
    relation = source.describe()
    if relation.faults:
        raise SourceError(next(iter(relation.faults.values())))
    where = narrow(relation, source.table, source.dialect).where
    return Side(table, source, replace(relation, time=None, where=where), is_new)


class _Comparison:
    def __init__(self, name: str, old: Side, new: Side, wishes: Wishes) -> None:
        self.name, self.wishes = name, wishes
        self.own = old, new  # each in its own source
        if len({(database_of(side.table), side.relation.full_name) for side in self.own}) == 1 and wishes.is_of_builds:
            raise ConfigError(f"Both sides are {old.relation.full_name}. Build the new one into another schema.")
        if lent := old.source.beside(new.source, new.relation):
            new = replace(new, source=old.source, relation=lent)
        self.old, self.new = old, new
        self.pairs, self.lone_columns = paired(old, new, wishes.ignored)
        self.notes = [note for side in self.own for note in side.relation.notes if note not in side.relation.unread]

    def result(self) -> TableDiff:
        if not self.pairs:
            raise SourceError("The two have no column in common. Check that each has a row of column names.")
        time, since = self._time_column(), None
        if time and self.wishes.is_of_builds and (since := self._first_recent_day(time)):
            self.old, self.new = (_from(side, time, since) for side in (self.old, self.new))
        self.pairs, segments = sampled(self.old, self.pairs)
        key, counts = self._key()
        try:
            found = self._rows(key, counts, Axes(time, segments))
        except TooManyGroupsError:
            found = self._rows(key, counts, Axes(None, ()))
        metrics, problems = figures.of_metrics(self.old, self.new) if found.rows_differ else ([], [])
        unread = [pair.name for pair in self.pairs if pair.form is Form.FILLED and not pair.is_parent]
        unread += [column.name for side in self.own for column in side.relation.withheld]
        uncompared = [f"The values of {listed_names(unread)} could not be compared between the two."] if unread else []
        left_out = (entry for side in self.own for entry in side.relation.unread.items())
        uncompared += [note for note, column in left_out if not match_name(column, self.wishes.ignored)]
        if guessed := [x.name for x in found.columns if x.differs and x.name in self._guessed()]:
            self.notes.append(f"A text file has no types, so {listed_names(guessed)} may differ only in spelling.")
        return replace(
            found,
            columns=(*self.lone_columns, *found.columns),
            metrics=tuple(metrics),
            since=since,
            notes=tuple(dict.fromkeys([*self.notes, *problems])),
            uncompared=tuple(dict.fromkeys(uncompared)),
            private=tuple(
                x.name
                for side in self.own
                for x in side.relation.columns
                if policy_of(side.table).hides(x.name, x.kind)
            ),
        )

    def is_recent(self) -> bool:
        time = self._time_column()
        return bool(time and self._first_recent_day(time))

    def _guessed(self) -> list[str]:
        """The columns that are text on one side only, where a side's types were guessed."""
        return [
            x.name for x in self.pairs if x.has_no_blanks and (x.old.kind is Kind.TEXT) != (x.new.kind is Kind.TEXT)
        ]

    def _time_column(self) -> Pair | None:
        times = {x.new.name: x for x in self.pairs if {x.old.kind, x.new.kind} <= TIMES}
        if given := self.wishes.time_column:
            if not (name := match_name(find_column(self.new.relation.columns, given, "--time-column").name, times)):
                raise ConfigError(f"'{given}' does not hold dates or times on both sides. Pass another --time-column.")
            return None if times[name].is_private else times[name]
        public = [name for name, pair in times.items() if not pair.is_private]
        best = min(public, key=lambda name: naming.time_rank(name, self.new.table), default=None)
        name = match_name(self.new.table.time_column or "", public) or best
        return times[name] if name else None

    def _first_recent_day(self, time: Pair) -> date | None:
        """Of a build that holds only the latest days. Its very first may be cut short, and is left out."""
        old, new = (
            sorted(day for _, day in checksums.by_group(side, Axes(time, ())) if day) for side in (self.old, self.new)
        )
        first: date = min(new, default=date.max)
        if not 0 < sum(day >= first for day in old) <= RECENT_SHARE * len(old):
            return None
        return first + DAY if first < min(old[-1], new[-1]) else first

    def _key(self) -> tuple[Key | None, list[KeyCount]]:
        """With its count on each side. Only one that the user gave has to be unique."""
        for side, part in product(self.own, given := self.wishes.key):
            find_column(side.relation.columns, part, f"--key of the {_word(side)} table")
        known = keyed.named(given or self.new.table.key or self.old.table.key, self.pairs)
        if given and not known:
            raise ConfigError(f"{phrases.joined(given)} cannot be compared between the two. Pass another --key.")
        likely = [known] if known else keyed.likely_keys(self.old, self.pairs)
        for pairs in () if self.wishes.no_key else filter(None, likely):
            key = Key.of(pairs, self.old) if self.old.source is self.new.source else Key(pairs, ())
            if (before := key.counted(self.old)).repeats and not known:
                continue
            counts = [before, key.counted(self.new)]
            if not (repeats := self._repeats(pairs, counts)):
                return key, counts
            if given:
                raise ConfigError(f"{repeats} Pass --key for each column of a key, or --no-key.")
            self.notes.append(f"{repeats} So rows are not matched by it.")
            break
        return None, []

    def _repeats(self, key: Sequence[Pair], counts: Sequence[KeyCount]) -> str | None:
        repeats = [
            f"{phrases.plural(count.repeats, 'row')} of the {_word(side)} table"
            for side, count in zip(self.own, counts, strict=True)
            if count.repeats
        ]
        names = phrases.joined([pair.name for pair in key])
        return f"The key {names} is not unique: it is repeated in {phrases.joined(repeats)}." if repeats else None

    def _rows(self, key: Key | None, counts: Sequence[KeyCount], axes: Axes) -> TableDiff:
        if key and self.old.source is self.new.source:
            return self._by_key(Join(self.old, self.new, key, any(x.has_nulls for x in counts)), counts, axes)
        return self._by_checksums(key.pairs if key else (), axes)

    def _by_key(self, join: Join, counts: Sequence[KeyCount], axes: Axes) -> TableDiff:
        changes = join.changes(self.pairs, axes)
        added, removed, changed = map(total, (changes.added, changes.removed, changes.changed))
        key = tuple(pair.name for pair in join.key.pairs)
        found = TableDiff(self.name, counts[0].rows, counts[1].rows, False, key, added, removed, changed)
        if not (added or removed or changed):
            return replace(found, columns=self._columns((), {}))
        rows = _counts(checksums.by_group(self.old, axes)) + changes.added
        differing = {
            pair: replace(pair.as_diff(), differs=True, changed=total(own), place=place_of(own, rows, self.new))
            for pair, own in changes.by_column.items()
        }
        return replace(
            found,
            rows_differ=True,
            columns=self._columns(self.pairs if added or removed else list(differing), differing),
            place=place_of(changes.added + changes.removed + changes.changed, rows, self.new),
            added_place=place_of(changes.added, rows, self.new),
            removed_place=place_of(changes.removed, rows, self.new),
            sql=self._selection(join, list(differing)),
        )

    def _by_checksums(self, key: Sequence[Pair], axes: Axes) -> TableDiff:
        checksum = Checksum(self.pairs, is_portable=self.old.source is not self.new.source)
        before, after = (checksums.by_group(side, axes, checksum) for side in (self.old, self.new))
        old_rows, new_rows = total(_counts(before)), total(_counts(after))
        groups = before.keys() | after.keys()
        differing = {x: 1 for x in groups if checksum.differs(before.get(x, (0,)), after.get(x, (0,)))}
        if not differing:
            return TableDiff(self.name, old_rows, new_rows, columns=self._columns((), {}))
        if checksum.is_portable:
            self.notes.append("Two sources are compared by figures and checksums, which cannot tell which rows differ.")
        else:
            self.notes.append("With no key, it cannot be told which rows differ.")
        changed = []
        if old_rows == new_rows:
            changed = checksums.differing_columns(self.old, self.new, self.pairs, key)
            if not set(key).isdisjoint(changed):  # other rows have other values in every column
                changed = checksums.differing_columns(self.old, self.new, self.pairs, ())
            if not changed:
                self.notes.append("Each column has the same values as before, but in other rows.")
        columns = {pair: replace(pair.as_diff(), differs=True) for pair in changed}
        place = place_of(differing, _counts(before) | _counts(after), self.new, is_counted=False)
        measured = changed if old_rows == new_rows else self.pairs
        return TableDiff(self.name, old_rows, new_rows, True, columns=self._columns(measured, columns), place=place)

    def _columns(self, measured: Sequence[Pair], differing: Mapping[Pair, ColumnDiff]) -> tuple[ColumnDiff, ...]:
        found, columns = figures.of_columns(self.old, self.new, measured), []
        for pair in self.pairs:
            column, own = differing.get(pair) or pair.as_diff(), found.get(pair, ())
            if column.differs or column.is_retyped or own:
                columns.append(replace(column, figures=own))
        return tuple(columns)

    def _selection(self, join: Join, changed: Sequence[Pair]) -> str | None:
        """As a console can run it."""
        setup, sides = list[str](), []
        for own, side in zip(self.own, (join.old, join.new), strict=True):
            if not (sql := own.source.in_any_console(own.relation, setup)):
                self.notes.append("There is no SQL for its rows, as DuckDB cannot read the file as it is.")
                return None
            sides.append(replace(side, relation=replace(side.relation, sql=sql)))
        return "".join(f"{line};\n" for line in setup) + replace(join, old=sides[0], new=sides[1]).selection(changed)


def _from(side: Side, time: Pair, first: date) -> Side:
    return side.where(within(time.of(side), DayRange(first, REAL_DAYS.last), side.table.zone, side.dialect))


def _counts(groups: Mapping[Group, Row]) -> Counter[Group]:
    return Counter({group: int(row[0]) for group, row in groups.items()})


def _word(side: Side) -> str:
    return "new" if side.is_new else "old"
