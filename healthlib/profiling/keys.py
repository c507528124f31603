"""Find the keys of a day that an earlier day has too."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from healthlib.config import match_name
from healthlib.errors import LimitError
from healthlib.model.days import DAY, EPOCH, DayRange, runs
from healthlib.profiling.privacy import policy_of
from healthlib.profiling.targets import column_targets, key_target
from healthlib.sources.base import Relation, Source
from healthlib.sources.day_sql import REAL_DAYS, day_number, rows_of

JOINED_ROWS = 2_000_000  # where statements have to be short
TRIES = 2


class Search(NamedTuple):
    sql: str
    days: list[date]  # that it tells of


def reused_keys(source: Source, relation: Relation, days: Iterable[date]) -> dict[date, int]:
    """How many distinct keys of each day occur on an earlier one. A day is left out if no earlier one could be read."""
    for search in key_searches(source, relation, days):
        try:
            rows = source.run(search.sql) if source.metered else source.run_cheaply(search.sql)
        except LimitError:
            break
        if rows is not None:
            return dict.fromkeys(search.days, 0) | {EPOCH + DAY * int(day): int(count) for day, count in rows}
    return {}


def key_searches(source: Source, relation: Relation, days: Iterable[date]) -> Iterator[Search]:
    """The statements to try, the longest reach first. Where they are paid for, there is one."""
    table, dialect, wanted = source.table, source.dialect, sorted(days)
    key = key_target(relation, table, column_targets(relation, table, dialect), dialect)
    if not (key and relation.time and wanted):
        return
    if match_name(relation.time.name, table.key):  # no other day can have such a key
        return
    policy = policy_of(table)
    if not any(policy.hides(x.name, x.kind) for x in relation.columns if match_name(x.name, table.key)):
        relation = source.part(relation, runs(wanted, table.step), key.column)  # it may remember the range of the keys
    time = relation.time
    assert time

    def keys(ranges: list[DayRange], told: list[date]) -> str:
        # Days before `told` may be numbered roughly, as long as they come before it.
        day = day_number(time, DayRange(told[0] - table.step, told[-1], table.step), table.zone, dialect)
        rows = " OR ".join(f"({rows_of(relation, each, table.zone, dialect)})" for each in ranges)
        filled = key.is_filled(key.column.sql)
        return f"{day} AS d, {key.column.sql} AS k FROM {relation.sql} WHERE ({rows}) AND {filled}"

    for _, searched in zip(range(TRIES), _reaches(source, relation, wanted), strict=False):
        if not (told := [day for day in wanted if day > searched[0].first]):
            break
        sql = (
            f"SELECT later.d, COUNT(DISTINCT later.k) AS reused FROM (SELECT {keys(searched, told)}) AS earlier\n"
            f"JOIN (SELECT DISTINCT {keys(runs(told, table.step), told)}) AS later\n"
            "ON earlier.k = later.k AND earlier.d < later.d GROUP BY 1"
        )
        yield Search(sql, told)


def _reaches(source: Source, relation: Relation, wanted: list[date]) -> Iterator[list[DayRange]]:
    """The days that can be searched."""
    if source.metered:
        yield runs(wanted, source.table.step)
        return
    last = wanted[-1] + source.table.step - DAY
    for days in (DayRange(REAL_DAYS.first, last), *(DayRange.ending(last, 2**power) for power in range(10, 0, -1))):
        if source.expected_rows(relation, rows_of(relation, days, source.table.zone, source.dialect)) <= JOINED_ROWS:
            yield [days]
