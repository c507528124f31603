"""A Postgres database as a source."""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, NamedTuple

from healthlib import phrases
from healthlib.config import Table, fingerprint, match_name
from healthlib.config.values import expand
from healthlib.errors import MissingTableError, QueryError, SourceError, nearest
from healthlib.model.days import DayRange
from healthlib.model.profiles import TIMES, Kind
from healthlib.model.tables import TableCounts
from healthlib.sources.base import (
    Layout,
    Relation,
    Result,
    Row,
    Source,
    TooSlowError,
    clock_names,
    distinct_names,
    find_column,
)
from healthlib.sources.budget import Budget
from healthlib.sources.census import Walk, count_table
from healthlib.sources.dialect import name_of
from healthlib.sources.postgres import plans, times
from healthlib.sources.postgres.client import Session
from healthlib.sources.postgres.types import ATTRIBUTES, COLLATION, DIALECT, Attribute, columns_of
from healthlib.sources.reads import reads

BRIEFLY = timedelta(seconds=10)
ROWS_WORTH_SKIPPING = 1_000_000
PAGES_PER_STATEMENT = 32_768  # 256 MB
ROWS_WORTH_SHARING = 100_000
INDEXED = 20  # a plan this many times cheaper than reading everything has found a short cut

_TABLES = """
SELECT c.oid, current_database(), nspname, relname, pg_table_is_visible(c.oid), relispartition
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema' ORDER BY 3, 4
"""

# Whether the schema may be used, whether policies hide rows, and the partition key.
_ACCESS = """
SELECT has_schema_privilege(relnamespace, 'USAGE'), row_security_active(c.oid),
    (SELECT attname FROM pg_catalog.pg_partitioned_table JOIN pg_catalog.pg_attribute
        ON attrelid = partrelid AND attnum = partattrs[0] WHERE partrelid = c.oid AND partstrat = 'r')
FROM pg_catalog.pg_class c WHERE c.oid = {0}
"""

# The pages of the table, or of each of its partitions. A view has none.
_PAGES = """
SELECT pg_relation_size(oid) / current_setting('block_size')::int FROM pg_catalog.pg_class
WHERE oid IN (SELECT {0}::oid UNION SELECT relid FROM pg_partition_tree({0}::oid))
"""

# What has been written to the table or its partitions. A standby counts nothing, and a view or a foreign table neither.
_WRITES = """
SELECT c.oid, relfilenode, pg_relation_size(c.oid), n_tup_ins, n_tup_upd, n_tup_del,
    relkind IN ('r', 'p', 'm') AND NOT (relrowsecurity OR relhassubclass AND relkind = 'r')
        AND NOT pg_is_in_recovery() AND current_setting('track_counts')::bool,
    CASE WHEN relkind <> 'p' THEN greatest(reltuples, 0) ELSE 0 END
FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_stat_all_tables ON relid = c.oid
WHERE c.oid IN (SELECT {0}::oid UNION SELECT relid FROM pg_partition_tree({0}::oid)) ORDER BY 1
"""

# Hop along the index. All rows between the two ends of a hop are on the day of one end, as no day is that short.
_HOPS = """
WITH RECURSIVE hops(healthlib_start) AS (
    SELECT MIN({time}) FROM {table} WHERE {time} >= '1000-01-02'
    UNION ALL
    SELECT (SELECT MIN({time}) FROM {table} WHERE {time} >= healthlib_start + INTERVAL '20 hours')
    FROM hops WHERE healthlib_start < '8999-12-30'
)
SELECT {start}, (SELECT {end} FROM {table} WHERE {time} < healthlib_start + INTERVAL '20 hours')
FROM hops WHERE healthlib_start < '8999-12-30'
"""


class _Listed(NamedTuple):
    oid: int
    database: str
    schema: str
    name: str
    on_search_path: bool
    is_partition: bool


class PostgresSource(Source):
    dialect = DIALECT

    def __init__(self, table: Table, budget: Budget) -> None:
        super().__init__(table, budget)
        assert table.connection
        setting = f"sources.{table.source}"
        self._session = Session(expand(table.connection.address, setting), setting, table.connection.timeout)
        self._idle: SimpleQueue[Session] = SimpleQueue()
        self._idle.put(self._session)
        self._second: Session | None = None
        self._required: set[str] = set()
        # This also connects, so that a server that is down is reported before any table is.
        [(self._collation, encoding)] = self.run(COLLATION)
        if encoding == "UTF8":
            self.dialect = replace(self.dialect, octets="octet_length({0})")

    def describe(self) -> Relation:
        found = self._find_table()
        [(usable, policies, partition_key)] = self.run(_ACCESS.format(found.oid))
        attributes = self._attributes(found.oid)
        readable = [each for each in attributes if each.readable]
        if not usable or not readable:
            raise SourceError(
                f"Permission denied for {found.schema}.{found.name}. "
                "Grant the user USAGE on the schema and SELECT on the table."
            )
        self._required = {each.name for each in attributes if each.required}
        columns = distinct_names([c for each in readable for c in columns_of(each, self._collation, self._attributes)])
        notes = ["Row-level security applies: only the rows that this user may see are measured."] if policies else []
        if hidden := len(attributes) - len(readable):
            notes.append(f"Left out: {phrases.plural(hidden, 'column')} that this user may not read.")
        sql, clocks = f"{name_of(found.schema)}.{name_of(found.name)}", clock_names(self.table, columns)
        written = {each.name for each in columns if each.name in clocks and each.kind is Kind.TEXT}
        columns = tuple(times.as_times(c, sql, self.table.zone, self.run) if c.name in written else c for c in columns)
        self._required -= written
        time = find_column(columns, self.table.time_column, "time_column") if self.table.time_column else None
        return Relation(
            sql,
            f"{found.database}.{found.schema}.{found.name}",
            columns,
            time,
            partial(times.near, time) if time and time.name in written and not time.nested else None,
            notes=tuple(notes),
            partition=next((c.name for c in columns if c.name == partition_key and c.kind in TIMES), None),
        )

    def run(self, sql: str) -> list[Row]:
        session = self._idle.get()
        try:
            return session.run(sql)
        finally:
            self._idle.put(session)

    def run_cheaply(self, sql: str) -> list[Row] | None:
        try:
            return self._session.run(sql, self.briefly(BRIEFLY))
        except TooSlowError:
            self.timeouts += 1
            return None

    def run_untrusted(self, sql: str, timeout: timedelta, max_rows: int) -> Result:
        return self._session.run_untrusted(sql, timeout, max_rows)

    def close(self) -> None:
        for session in filter(None, (self._session, self._second)):
            session.close()

    def list_tables(self, container: str | None) -> list[str]:
        tables = [each for each in self._catalogue() if not each.is_partition]
        if container is not None:
            schema = match_name(container, {each.schema for each in tables})
            tables = [each for each in tables if each.schema == schema]
        return [f"{each.schema}.{each.name}" for each in tables]

    def table_version(self) -> str | None:
        """The counts of writes may be seconds behind, so a table that is quick to read is read."""
        oid = self._find_table().oid
        parts = self.run(_WRITES.format(oid))
        if sum(rows for *_, rows in parts) < ROWS_WORTH_SKIPPING or not all(is_counted for *_, is_counted, _ in parts):
            return None
        where = self.table.where and reads(f"SELECT 1 WHERE {self.table.where}", DIALECT.name)
        if self.table.where and (not where or any(where)):  # it may read more than the row
            return None
        return fingerprint([part[:-1] for part in parts], self._attributes(oid))

    def layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        undated = None if relation.time and relation.time.name not in self._required else 0
        try:
            rows = max(1, self.expected_rows(relation, condition))  # an estimate of no rows is no proof of none
        except QueryError:
            return relation, Layout(undated=undated)  # the first query will say what is wrong
        # The server runs these statements on one core each. A second connection is a gain that may be refused.
        if rows > ROWS_WORTH_SHARING and not self._second and (second := self._session.another()):
            self._second = second
            self._idle.put(second)
        return relation, Layout(rows=rows, undated=undated, at_once=2 if self._second else 1)

    def batches(self, relation: Relation, days: DayRange, condition: Callable[[DayRange], str]) -> dict[DayRange, int]:
        # A cursor's plan is never parallel, and a further column keeps it from reading the index alone.
        other = next((each.sql for each in relation.columns if each != relation.time), "")
        select = f"DECLARE healthlib CURSOR FOR SELECT {other} FROM {relation.sql} WHERE"
        try:
            return plans.batches(
                days, lambda some: self._plan(f"{select} {condition(some)}"), self.dialect.rows_per_query
            )
        except QueryError:
            return {}

    def expected_rows(self, relation: Relation, condition: str) -> int:
        return int(self._plan(f"SELECT FROM {relation.sql} WHERE {condition}")["Plan Rows"])

    def day_versions(self, relation: Relation, now: datetime, resume_at: date | None) -> TableCounts:
        return count_table(self, relation, now, resume_at, partial(self._walk, relation))

    def _walk(self, relation: Relation, day: str) -> Walk:
        assert relation.time
        time, seconds = relation.time.sql, DIALECT.epoch[relation.time.kind].format
        everything, one_day, earliest = (
            self._plan(f"SELECT {what} FROM {relation.sql} WHERE {condition}")["Total Cost"]
            for what, condition in (("", "TRUE"), ("", day), (f"MIN({time})", "TRUE"))
        )
        times = None
        if earliest * INDEXED < everything:
            ends = {"start": seconds("healthlib_start"), "end": seconds(f"MAX({time})")}
            if (hops := self.run_cheaply(_HOPS.format(time=time, table=relation.sql, **ends))) is not None:
                times = [second for hop in hops for second in hop]
        return Walk(times is not None or one_day * INDEXED < everything, times, self._pieces())

    def _pieces(self) -> list[str]:
        """Ranges of pages, which need no index. Each takes its share of every partition."""
        pages = [count or 0 for (count,) in self.run(_PAGES.format(self._find_table().oid))]
        if (count := math.ceil(sum(pages) / PAGES_PER_STATEMENT)) < 2:
            return ["TRUE"]
        edges = [*range(0, max(pages), math.ceil(max(pages) / count)), 2**32 - 1]
        return [f"ctid >= '({first},0)' AND ctid < '({end},0)'" for first, end in pairwise(edges)]

    def _plan(self, sql: str) -> Any:
        [([plan],)] = self.run(f"EXPLAIN (FORMAT JSON) {sql}")
        return plan["Plan"]

    def _catalogue(self) -> list[_Listed]:
        return [_Listed(*row) for row in self.run(_TABLES)]

    def _attributes(self, oid: int) -> list[Attribute]:
        return [Attribute(*row) for row in self.run(ATTRIBUTES.format(oid))]

    def _find_table(self) -> _Listed:
        spellings: dict[str, _Listed] = {}
        for found in self._catalogue():
            for name in (found.name, name_of(found.name)):
                schemas = found.schema, name_of(found.schema), f"{found.database}.{found.schema}"
                spellings |= {f"{schema}.{name}": found for schema in schemas}
                if found.on_search_path:
                    spellings[name] = found
        if (spelling := match_name(self.table.address, spellings)) is None:
            hint = nearest(self.table.address, [name for name in spellings if '"' not in name])
            raise MissingTableError(f"The database has no table '{self.table.address}'. {hint}")
        return spellings[spelling]
