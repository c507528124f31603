"""The one query on a table that keeps each thing's versions: which have two current rows, and which overlap."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from healthlib.config import Table, match_name
from healthlib.config.settings import Versions
from healthlib.errors import QueryError
from healthlib.model.profiles import NUMBERS, TIMES
from healthlib.profiling.references import all_rows
from healthlib.profiling.targets import Target, column_targets, key_target
from healthlib.sources.base import Column, Relation, Row
from healthlib.sources.dialect import Dialect

FAR_FUTURE = int(datetime(2070, 1, 1, tzinfo=UTC).timestamp())  # an end from here on stands for "not yet"
FOREVER = "1e18"  # seconds
YES = "'true', 't', 'yes', 'y', '1', 'x', 'current'"

# Of one thing, by the metric that counts such things.
FAULTS = {"duplicate_current": "current_rows > 1", "overlapping_versions": "early_rows > 0"}


class VersionCounts(NamedTuple):
    things: int
    rows: int
    current_rows: int
    successors: int  # rows that begin as the one before ends
    duplicate_current: int
    overlapping_versions: int


@dataclass(frozen=True)
class VersionsQuery:
    relation: Relation
    dialect: Dialect
    thing: Target
    start: Target | None
    end: Target | None
    flag: Target | None

    @classmethod
    def of(cls, versions: Versions, relation: Relation, table: Table, dialect: Dialect) -> "VersionsQuery | None":
        """None if a column is gone."""
        targets = column_targets(relation, table, dialect)
        by_name = {target.column.name: target for target in targets}
        thing = key_target(relation, table, targets, dialect, versions.of)
        found = {name: by_name.get(match_name(name, by_name) or "") for name in versions.columns}
        if not thing or None in found.values():
            return None
        start, end, flag = (found[name] if name else None for name in (versions.start, versions.end, versions.current))
        return cls(relation, dialect, thing, start, end, flag)

    @property
    def sql(self) -> str:
        faults = ", ".join(f"COUNT(CASE WHEN {fault} THEN 1 END)" for fault in FAULTS.values())
        return f"SELECT COUNT(*), SUM(n), SUM(current_rows), SUM(successors), {faults} FROM ({self._things}) AS things"

    def read(self, rows: list[Row]) -> VersionCounts:
        return VersionCounts(*(int(count or 0) for count in rows[0]))

    def metrics(self, rows: list[Row]) -> dict[str, int]:
        counts = self.read(rows)
        if self.flag and counts.rows and not counts.current_rows:
            raise QueryError("No row is current. A current row's flag must be true, 1 or Y.")
        overlaps = {"overlapping_versions": counts.overlapping_versions} if self.end else {}
        return {"duplicate_current": counts.duplicate_current, **overlaps}

    def offending(self, metric: str) -> str:
        """The condition for the current rows of a thing that has several, or all rows of one whose spans overlap."""
        faulty = f"{self.thing.column.sql} IN (SELECT thing FROM ({self._things}) AS things WHERE {FAULTS[metric]})"
        return f"{faulty} AND {self._is_current}" if metric == "duplicate_current" else faulty

    @property
    def order(self) -> str:
        return ", ".join(each.column.sql for each in (self.thing, self.start) if each)

    @property
    def dated_by(self) -> str:
        return next(each.column.name for each in (self.flag, self.end) if each)

    @property
    def untimed(self) -> list[Column]:
        """The ends of the span that hold no times. They read as empty, as they are in a file that has no value yet."""
        return [each.column for each in (self.start, self.end) if each and each.column.kind not in TIMES]

    @property
    def _things(self) -> str:
        thing = self.thing.column.sql
        spans = (
            f"SELECT {thing} AS thing, {self._seconds(self.start, f'-{FOREVER}')} AS began, "
            f"{self._seconds(self.end, FOREVER)} AS ended, CASE WHEN {self._is_current} THEN 1 ELSE 0 END AS is_open\n"
            f"FROM {self.relation.sql} WHERE {all_rows(self.relation)} AND {self.thing.is_filled(thing)}"
        )
        earlier = "PARTITION BY thing ORDER BY began, ended ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
        gaps = f"SELECT thing, is_open, began - MAX(ended) OVER ({earlier}) AS gap FROM ({spans}) AS spans"
        # A span ends as the next begins, or on the last second or the last day before that.
        return (
            "SELECT thing, COUNT(*) AS n, SUM(is_open) AS current_rows,\n"
            "COUNT(CASE WHEN gap < 0 THEN 1 END) AS early_rows,\n"
            "COUNT(CASE WHEN gap BETWEEN 0 AND 1 OR gap = 86400 THEN 1 END) AS successors\n"
            f"FROM ({gaps}) AS gaps GROUP BY thing"
        )

    @property
    def _is_current(self) -> str:
        if not self.flag:
            return f"{self._seconds(self.end, FOREVER)} >= {FAR_FUTURE}"
        column = self.flag.column
        if column.kind in NUMBERS:
            return f"{column.sql} = 1"
        return f"LOWER(CAST({column.sql} AS {self.dialect.text_type})) IN ({YES})"

    def _seconds(self, time: Target | None, if_empty: str) -> str:
        unbounded = f"CAST({if_empty} AS {self.dialect.float_type})"
        if not time or time.column.kind not in TIMES:
            return unbounded
        kind, value = time.column.kind, time.column.sql
        is_known = f"{time.is_filled(value)} AND {self.dialect.finite.get(kind, 'TRUE').format(value)}"
        return f"CASE WHEN {is_known} THEN {self.dialect.epoch[kind].format(value)} ELSE {unbounded} END"
