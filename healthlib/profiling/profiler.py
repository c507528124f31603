"""Measure the days of one table: run the planned queries, single out bad columns, and assemble the profiles."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial

from healthlib.errors import LimitError, QueryError, TooLargeError, UnreadableRowsError
from healthlib.halving import failing_parts, halves
from healthlib.model.days import DayRange
from healthlib.model.details import Details
from healthlib.model.groups import Groups
from healthlib.model.profiles import DayProfile
from healthlib.profiling.custom.measuring import CustomFigures
from healthlib.profiling.custom.query import FIRST, WithCustom
from healthlib.profiling.groups.choice import Grouping, grouping
from healthlib.profiling.groups.measuring import measure_groups
from healthlib.profiling.groups.query import GroupsQuery
from healthlib.profiling.plan import column_batches, day_batches, has_few_values, joined, sample_batches
from healthlib.profiling.privacy import policy_of, released
from healthlib.profiling.query import Measured, Query
from healthlib.profiling.readings import private_columns
from healthlib.profiling.tally import Tally, identity
from healthlib.profiling.targets import (
    COUNT,
    Role,
    Target,
    Values,
    column_targets,
    hour_target,
    key_target,
    narrow,
    row_target,
    unknown_names,
)
from healthlib.profiling.versions import VersionsQuery
from healthlib.profiling.within.choice import Choice, Known
from healthlib.profiling.within.query import DetailsQuery, Joined
from healthlib.profiling.within.release import released_details
from healthlib.progress import Progress, Step
from healthlib.sources.base import Layout, Relation, Row, Source
from healthlib.sources.day_sql import rows_of
from healthlib.sources.dialect import Dialect

ROWS_WORTH_SPARING = 100_000

Planned = Query | Joined | WithCustom | GroupsQuery | VersionsQuery


@dataclass(frozen=True)
class Measurement:
    profiles: list[DayProfile]
    undated_rows: int


class Profiler:
    def __init__(self, source: Source, earlier: Sequence[DayProfile] = ()) -> None:
        """`earlier` days tell `queries` whether the table is a mart."""
        self._earlier = earlier
        self.source, self.table, self.dialect = source, source.table, source.dialect
        described = source.describe()
        self.unknown_names = unknown_names(described, self.table)
        self.relation = narrow(described, self.table, self.dialect)
        self.withheld = {x.name: x.type for x in described.withheld if not policy_of(self.table).hides_name(x.name)}

    def queries(self, days: DayRange) -> list[Planned]:
        """What would run, were the layout unknown. Planning them reads no rows."""
        targets, _ = self._targets(self.relation, days)
        whole_row = row_target(self.relation, self.dialect)
        queries = self._plan(self.relation, [days], [*targets, whole_row], {}, self.dialect, undated=True)
        first, custom = self._with_details(queries[0]), CustomFigures(self.source, self.relation)
        planned: list[Planned] = [WithCustom(first, custom.query(days)) if custom.terms else first, *queries[1:]]
        known = Known(self.table, self._earlier)
        shown = [target for target in targets if target.role is Role.COLUMN and not known.is_private(target)]
        if (chosen := grouping(self.table, shown, self._earlier)) and chosen.is_known:
            planned.append(GroupsQuery(Query(self.relation, self.dialect, self.table.zone, days, ()), chosen))
        if versions := self._versions(self.relation):
            planned.append(versions)
        return planned

    def measure(
        self, days: DayRange, now: datetime, earlier: Sequence[DayProfile] = (), progress: Progress | None = None
    ) -> Measurement:
        """`earlier` holds recently stored days, which tell what is a category."""
        profiles, undated = list[DayProfile](), 0
        for some, relation in self.source.parts(self.relation, days):
            found = self._measure(relation, some, now, [*earlier, *profiles], progress)
            profiles, undated = profiles + found.profiles, found.undated_rows
        return Measurement([self._with_fault(each).beside(self.withheld) for each in profiles], undated)

    def _with_fault(self, profile: DayProfile) -> DayProfile:
        """One column carries the error, as it would be told once for each."""
        if not (fault := self.relation.faults.get(profile.day)):
            return profile
        names, time = [column.name for column in profile.columns], self.relation.time
        return _with_error(profile, time.name if time and time.name in names else names[0], fault)

    def _measure(
        self, whole: Relation, days: DayRange, now: datetime, earlier: Sequence[DayProfile], progress: Progress | None
    ) -> Measurement:
        condition = rows_of(whole, days, self.table.zone, self.dialect, undated=True)
        relation, layout = self.source.layout(whole, condition)
        of_days = partial(rows_of, relation, zone=self.table.zone, dialect=self.dialect)
        layout = replace(layout, batches=self.source.batches(relation, days, of_days))
        targets, key = self._targets(relation, days)
        columns = [target for target in targets if target.role is Role.COLUMN]
        found = Tally(earlier, layout.variety)
        custom = CustomFigures(self.source, relation)
        self._run_plan(relation, days, layout, targets, found, custom, progress)
        table, policy, rows = self.table, policy_of(self.table), [found.rows.get(day, 0) for day in days]
        built = {
            target: released(
                policy,
                [found.column(target, day) for day in days],
                rows,
                found.earlier[target.column.name],
                target.values is Values.IF_FEW,
            )
            for target in columns
        }
        profiles_by_day = [
            DayProfile(
                table.name,
                day,
                table.definition,
                table.scope,
                now,
                found.rows.get(day, 0),
                found.table_metrics(day, key),
                tuple(profiles[position] for profiles in built.values()),
                hours=found.hours(day) if any(target.role is Role.HOUR for target in targets) else None,
            )
            for position, day in enumerate(days)
        ]
        known = Known(table, earlier, profiles_by_day)
        choice = known.choice(columns)
        if not self.source.metered:
            self._sample(relation, days, layout, choice, found)
        profiles_by_day = [
            replace(each, details=released_details(each, found.sampled[each.day], known, choice.splits))
            if each.day in found.sampled
            else each
            for each in profiles_by_day
        ]
        shown = [target for target in columns if not known.is_private(target) and not known.has_failed(target)]
        groups = self._groups(relation, grouping(table, shown, [*earlier, *profiles_by_day]), profiles_by_day)
        profiles_by_day = [
            replace(day, details=(day.details or Details()).with_groups(groups[day.day])) if day.day in groups else day
            for day in profiles_by_day
        ]
        if versions := self._versions(relation):
            profiles_by_day = [self._with_versions(day, versions) for day in profiles_by_day]
        figures = custom.released(list(days), private_columns(table, profiles_by_day))
        profiles_by_day = [replace(profile, custom=figures[profile.day]) for profile in profiles_by_day]
        return Measurement(profiles_by_day, layout.undated or found.rows.get(None, 0))

    def _versions(self, relation: Relation) -> VersionsQuery | None:
        versions = self.table.versions
        return VersionsQuery.of(versions, relation, self.table, self.dialect) if versions else None

    def _with_versions(self, profile: DayProfile, query: VersionsQuery) -> DayProfile:
        """If they cannot be compared, one of their columns has the error, and the other figures are kept."""
        untimed = {column.name for column in query.untimed}
        for column in profile.columns:
            if column.name in untimed and column.metrics.get("null_count") != profile.row_count:
                error = f"versions needs dates or times in it, and it holds {column.type}. Convert it in a view."
                return _with_error(profile, column.name, error)
        try:
            return replace(profile, metrics=profile.metrics | query.metrics(self.source.run(query.sql)))
        except (QueryError, LimitError) as error:
            return _with_error(profile, query.dated_by, f"The versions could not be compared. {error}")

    def _groups(
        self, relation: Relation, chosen: Grouping | None, profiles: Sequence[DayProfile]
    ) -> dict[date, Groups]:
        try:
            return measure_groups(self.source, relation, chosen, profiles) if chosen else {}
        except (QueryError, LimitError) as error:
            self._note(f"The sums of its groups could not be measured: {error}")
            return {}

    def _sample(self, relation: Relation, days: DayRange, layout: Layout, choice: Choice, found: Tally) -> None:
        """The details, once the totals have shown which are worth measuring."""
        unique = found.unique_column(days)
        hashed = row_target(replace(relation, columns=(unique,)) if unique else relation, self.dialect)
        queries = [
            DetailsQuery(Query(relation, self.dialect, self.table.zone, batch, (hashed,)), choice, rows)
            for batch in sample_batches(days, layout, self.dialect, choice.cells(max(found.rows.values(), default=0)))
            if (choice.splits or choice.paired)
            and (rows := {day: found.rows[day] for day in batch if day in found.rows})
        ]
        pool = ThreadPoolExecutor(layout.at_once)
        try:
            for sampled in pool.map(lambda query: query.read(self.source.run(query.sql)), queries):
                found.sampled |= sampled
        except QueryError as error:
            self._note_no_details(error)
        finally:
            pool.shutdown(cancel_futures=True)

    def _with_details(self, query: Query, earlier: Sequence[DayProfile] = ()) -> Query | Joined:
        """Where each statement is paid for by the columns that it reads, the details go into that of the totals."""
        if not self.source.metered:
            return query
        choice = Known(self.table, earlier).choice([each for each in query.targets if each.role is Role.COLUMN])
        base = replace(query, targets=(row_target(query.relation, self.dialect),), undated=False)
        return Joined(query, DetailsQuery(base, choice)) if choice.splits or choice.paired else query

    def _note_no_details(self, error: QueryError) -> None:
        self._note(f"Segments and relations could not be measured: {error}")

    def _note(self, note: str) -> None:
        self.relation = replace(self.relation, notes=tuple(dict.fromkeys([*self.relation.notes, note])))

    def _targets(self, relation: Relation, days: DayRange) -> tuple[list[Target], Target | None]:
        """The columns, the hour, and a key of several if there is one; and whichever of these is the key."""
        columns = column_targets(relation, self.table, self.dialect)
        key = key_target(relation, self.table, columns, self.dialect)
        hour = hour_target(relation, self.table, days, self.dialect)
        return [*columns, *(each for each in (hour, key) if each and each.role is not Role.COLUMN)], key

    def _run_plan(
        self,
        relation: Relation,
        days: DayRange,
        layout: Layout,
        targets: list[Target],
        found: Tally,
        custom: CustomFigures,
        progress: Progress | None,
    ) -> None:
        if layout.rows == 0:
            custom.add(custom.query(days), ())
            return
        whole_row = row_target(relation, self.dialect)
        dialect = replace(self.dialect, columnar=False) if layout.is_small else self.dialect
        batches = day_batches(days, layout, dialect)
        rows = layout.batches or dict.fromkeys(batches, math.ceil((layout.rows or 0) / len(batches)))
        # Hashing whole rows is dear, and needless on a day when some column is unique. A small table, or one
        # that is paid for by the scan, hashes them along with the rest.
        hash_later = dialect.branches and (layout.rows or 0) > ROWS_WORTH_SPARING
        if not hash_later:
            targets = [*targets, whole_row]
        pool, done = ThreadPoolExecutor(layout.at_once), 0

        def run(queries: list[Query], carriers: Collection[Query] = ()) -> None:
            nonlocal done
            total = done + len(queries)
            for _ in pool.map(lambda query: self._run(query, found, custom if query in carriers else None), queries):
                done += 1
                if progress:
                    progress(Step(f"Measuring {self.table.name}", done, total, "queries"))

        few = [each for each in targets if has_few_values(each, layout)]
        many = [each for each in targets if each not in few]
        of_few = self._plan(relation, joined(batches), few, {}, dialect)
        of_many = self._plan(relation, batches, many, rows, dialect, layout.undated is None)
        carriers = {query.days: query for query in reversed(of_few or of_many)} if custom.terms else {}
        try:
            run(of_few + of_many, list(carriers.values()))
            if hash_later:
                doubtful = [batch for batch in batches if not all(map(found.has_unique_column, batch))]
                run(self._plan(relation, doubtful, [whole_row], rows, dialect))
        finally:
            pool.shutdown(cancel_futures=True)

    def _plan(
        self,
        relation: Relation,
        batches: list[DayRange],
        targets: list[Target],
        rows: Mapping[DayRange, int],
        dialect: Dialect,
        undated: bool = False,
    ) -> list[Query]:
        return [
            Query(relation, dialect, self.table.zone, days, some, undated and days is batches[0])
            for days in batches
            for some in column_batches(targets, rows.get(days), dialect)
        ]

    def _run(self, query: Query, found: Tally, custom: CustomFigures | None) -> None:
        """Where a statement that has the custom figures too fails, each side is tried by itself."""
        query = _without_needless_values(query, found)
        if custom:
            with suppress(QueryError):
                both = WithCustom(self._with_details(query, found.stored), custom.query(query.days))
                rows = self.source.run(both.sql)
                _add(both.columns, [row for row in rows if row[0] < FIRST], found)
                custom.add(both.custom, [row for row in rows if row[0] >= FIRST])
                return
        self._run_columns(query, found)
        if custom:
            custom.measure_apart(query.days)

    def _run_columns(self, query: Query, found: Tally) -> None:
        attempt, halve = partial(self._attempt, found=found), partial(self._with_fewer_days, found=found)
        for failed, error in failing_parts(query, attempt, QueryError, halve):
            # If the rows cannot even be counted, the table is at fault, and that error goes up.
            found.add(self._fetch(replace(failed, targets=(COUNT,))))
            self._single_out(failed, error, found)

    def _attempt(self, query: Query, found: Tally) -> None:
        if isinstance(both := self._with_details(query, found.stored), Joined):
            try:
                _add(both, self.source.run(both.sql), found)
                return
            except QueryError as error:
                if self._has_too_many_days(query, error):
                    raise
                self._note_no_details(error)
        found.add(self._fetch(query))

    def _has_too_many_days(self, query: Query, error: QueryError) -> bool:
        """A warehouse shares out columns by itself, so what is too large for it has too many days."""
        return self.source.metered and len(query.days) > 1 and isinstance(error, TooLargeError)

    def _with_fewer_days(self, query: Query, error: QueryError, found: Tally) -> Iterator[Query]:
        """One half at a time, as the later days may show which values the earlier ones need not rank."""
        if self._has_too_many_days(query, error):
            earlier, later = query.days.halves
            yield _without_needless_values(replace(query, days=later), found)
            yield _without_needless_values(replace(query, days=earlier, undated=False), found)

    def _single_out(self, query: Query, error: QueryError, found: Tally) -> None:
        """Measure all that can be of a query that failed, and note the error of each column and day that cannot."""

        def attempt(part: Query) -> None:
            found.add(self._fetch(part))

        for failed, cause in failing_parts(query, attempt, QueryError, _by_columns_then_days, error):
            found.errors.update({(identity(failed.targets[0]), day): str(cause) for day in failed.days})

    def _fetch(self, query: Query) -> Iterator[Measured]:
        return map(query.read, self.source.run(query.sql))


def _add(query: Query | Joined, rows: Sequence[Row], found: Tally) -> None:
    if isinstance(query, Joined):
        totals, details = query.read(rows)
        found.add(totals)
        found.sampled |= details
    else:
        found.add(map(query.read, rows))


def _with_error(profile: DayProfile, name: str, error: str) -> DayProfile:
    return replace(profile, columns=tuple(replace(x, error=error) if x.name == name else x for x in profile.columns))


def _without_needless_values(query: Query, found: Tally) -> Query:
    return replace(query, targets=tuple(map(found.without_needless_values, query.targets)))


def _by_columns_then_days(query: Query, error: QueryError) -> list[Query]:
    if len(query.targets) > 1:
        return [replace(query, targets=tuple(half)) for half in halves(query.targets)]
    if isinstance(error, TooLargeError | UnreadableRowsError) and len(query.days) > 1:
        return [replace(query, days=half) for half in query.days.halves]
    return []
