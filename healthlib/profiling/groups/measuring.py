"""Read the sums of each group, once the totals have shown that a table may be a mart."""

from collections.abc import Iterable, Sequence
from datetime import date
from statistics import median

from healthlib.model.days import DayRange, runs
from healthlib.model.groups import MAX_GROUPS, Groups
from healthlib.model.profiles import DayProfile
from healthlib.profiling.groups.choice import Grouping
from healthlib.profiling.groups.query import UNIQUE, GroupsQuery, is_mart, released_groups
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.query import Query
from healthlib.sources.base import Relation, Source

MOST_ROWS = 3 * MAX_GROUPS  # a mart's day may have been loaded more than once
PROBED_DAYS = 7  # enough to show that a table is no mart
PROBE_BYTES = 250_000_000  # a mart is small, so a table whose probe would be billed more is none


def measure_groups(
    source: Source, relation: Relation, chosen: Grouping, profiles: Sequence[DayProfile]
) -> dict[date, Groups]:
    table = source.table
    rows = {profile.day: profile.row_count for profile in profiles if profile.row_count <= MOST_ROWS}
    if not (filled := sorted(day for day in rows if rows[day])):
        return {}

    def query_of(days: DayRange) -> GroupsQuery:
        return GroupsQuery(Query(relation, source.dialect, table.zone, days, ()), chosen)

    def read(days: Iterable[date]) -> dict[date, Groups]:
        found: dict[date, Groups] = {}
        for query in map(query_of, runs(days, table.step)):
            found |= query.read(source.run(query.sql))
        return {day: groups for day, groups in found.items() if rows.get(day)}  # rows may have come meanwhile

    if chosen.is_known:
        return released_groups(read(rows), chosen, policy_of(table))
    first, last = _most_usual_week([(day, rows[day]) for day in filled])
    if (source.estimate(query_of(DayRange(first, last, table.step)).sql) or 0) > PROBE_BYTES:
        return {}
    probed = read(day for day in rows if first <= day <= last)
    if not is_mart(probed, rows):
        return {}
    others = read(day for day in rows if filled[0] <= day < first or last < day <= filled[-1])
    return released_groups(probed | others, chosen, policy_of(table))


def _most_usual_week(days: Sequence[tuple[date, int]]) -> tuple[date, date]:
    """The ends of the latest days that have about the usual rows, since a table may be added while it is broken."""
    usual = median(rows for _, rows in days)
    weeks = [days[start : start + PROBED_DAYS] for start in range(max(len(days) - PROBED_DAYS, 0), -1, -1)]
    week = min(weeks, key=lambda week: sum(rows > usual / UNIQUE for _, rows in week))
    return week[0][0], week[-1][0]
