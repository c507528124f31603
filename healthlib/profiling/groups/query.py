"""The one query for the sums of a mart's groups, and what may be stored of its answer."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from statistics import median

from healthlib.model.days import DAY, EPOCH
from healthlib.model.groups import Groups, Name
from healthlib.model.profiles import MAX_VALUE_LENGTH
from healthlib.privacy import Policy
from healthlib.profiling.groups.choice import Grouping
from healthlib.profiling.query import Query
from healthlib.profiling.targets import Target
from healthlib.sources.base import Row

UNIQUE = 0.9  # of a mart's rows are the only one of their group
RECURRING = 0.6  # of its groups were there the day before


@dataclass(frozen=True)
class GroupsQuery:
    base: Query
    grouping: Grouping

    @property
    def sql(self) -> str:
        base, by = self.base, self.grouping.by
        day = f"CAST({base.day} AS {base.dialect.integer_type})"
        picked = [f"{day} AS d", *(f"{self._label(target)} AS g{at}" for at, target in enumerate(by))]
        picked += [f"{self._number(target)} AS x{at}" for at, target in enumerate(self.grouping.summed)]
        labels = [f"g{at}" for at in range(len(by))]
        sums = [f"SUM(x{at}) AS s{at}" for at in range(len(self.grouping.summed))]
        return (
            f"SELECT {', '.join(['d', *labels, *sums])} FROM (SELECT {', '.join(picked)} {base.source}) AS picked\n"
            f"WHERE {' AND '.join(f'{label} IS NOT NULL' for label in labels)} GROUP BY d, {', '.join(labels)}"
        )

    def read(self, rows: Iterable[Row]) -> dict[date, Groups]:
        count, by_day = len(self.grouping.by), defaultdict[date, dict[Name, Row]](dict)
        for number, *cells in rows:
            by_day[EPOCH + DAY * int(number)][tuple(cells[:count])] = tuple(cells[count:])
        return {day: self._groups(sums) for day, sums in by_day.items()}

    def _groups(self, sums: Mapping[Name, Row]) -> Groups:
        names = sorted(sums)
        by_column = {
            target.column.name: [_finite(sums[name][at]) for name in names]
            for at, target in enumerate(self.grouping.summed)
        }
        return Groups(tuple(target.column.name for target in self.grouping.by), names, by_column)

    def _label(self, target: Target) -> str:
        text = f"SUBSTR(CAST({target.value} AS {self.base.dialect.text_type}), 1, {MAX_VALUE_LENGTH})"
        return f"CASE WHEN {target.is_filled(target.value)} THEN {text} END"

    def _number(self, target: Target) -> str:
        dialect, kind, value = self.base.dialect, target.column.kind, target.value
        usable = f"{target.is_filled(value)} AND {dialect.finite.get(kind, 'TRUE').format(value)}"
        return f"CASE WHEN {usable} THEN {dialect.number(kind, value)} END"


def is_mart(days: Mapping[date, Groups], rows: Mapping[date, int]) -> bool:
    """Whether the groups tell the rows apart, and come again."""
    names = [set(groups.names) for _, groups in sorted(days.items())]
    recurring = [len(earlier & later) / len(later) for earlier, later in pairwise(names)]
    if not recurring or median(recurring) < RECURRING:
        return False
    return median(len(groups.names) / rows[day] for day, groups in days.items()) >= UNIQUE


def released_groups(days: Mapping[date, Groups], grouping: Grouping, policy: Policy) -> dict[date, Groups]:
    """Nothing, if the groups' names turn out to be personal. Else all but those with a stray personal value."""
    strays: set[str] = set()
    for at, target in enumerate(grouping.by):
        values = {name[at]: 1 for groups in days.values() for name in groups.names}
        column = {"name": target.column.name, "kind": target.column.kind, "values": values}
        if policy.mark([column]):
            return {}
        strays |= policy.strays(column)
    return {day: kept for day, groups in days.items() if (kept := groups.without((), strays)) and kept.names}


def _finite(total: float | None) -> float | None:
    return float(total) if total is not None and math.isfinite(total) else None
