"""Read the sums of each group, once the totals have shown that a table may be a mart."""

from collections.abc import Iterable, Sequence
from datetime import date

from healthlib.model.days import runs
from healthlib.model.groups import MAX_GROUPS, Groups
from healthlib.model.profiles import DayProfile
from healthlib.profiling.groups.choice import Grouping
from healthlib.profiling.groups.query import GroupsQuery, is_mart, released_groups
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.query import Query
from healthlib.sources.base import Relation, Source

MOST_ROWS = 3 * MAX_GROUPS  # a mart's day may have been loaded more than once
PROBED_DAYS = 7  # enough to show that a table is no mart


def measure_groups(
    source: Source, relation: Relation, chosen: Grouping, profiles: Sequence[DayProfile]
) -> dict[date, Groups]:
    table = source.table
    rows = {profile.day: profile.row_count for profile in profiles if profile.row_count <= MOST_ROWS}
    if not (filled := sorted(day for day in rows if rows[day])):
        return {}

    def read(days: Iterable[date]) -> dict[date, Groups]:
        found: dict[date, Groups] = {}
        for span in runs(days, table.step):
            query = GroupsQuery(Query(relation, source.dialect, table.zone, span, ()), chosen)
            found |= query.read(source.run(query.sql))
        return {day: groups for day, groups in found.items() if rows.get(day)}  # rows may have come meanwhile

    first = filled[0] if chosen.is_known else filled[-PROBED_DAYS:][0]
    latest = read(day for day in rows if first <= day <= filled[-1])
    if not (chosen.is_known or is_mart(latest, rows)):
        return {}
    earlier = read(day for day in rows if filled[0] <= day < first)
    return released_groups(earlier | latest, chosen, policy_of(table))
