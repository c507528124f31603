"""Send a source's statements: each is priced by a dry run and capped, and none is paid for twice without need."""

import math
from collections.abc import Callable
from datetime import UTC, date, timedelta
from typing import Any, TypeVar

from google.cloud import bigquery

from healthlib.config import fingerprint
from healthlib.errors import LimitError, QueryError, SourceDownError, SourceError
from healthlib.sources.base import Result, Row, Source
from healthlib.sources.bigquery.client import CapError, DeniedError, Gateway

MIB = 2**20
MIN_BILLED = 10 * MIB  # for each table that a query reads
TRIFLE = 3 * MIN_BILLED  # the most that is paid for a look at the whole table
TRIFLE_SHARE = 0.1  # of what the run has left, so that profiling comes first
HEADROOM = 0.05  # for rows that arrive between the dry run and the query
REMEMBERED = 5  # results: the partitions, the survey and the counts

T = TypeVar("T")


class Meter:
    def __init__(
        self, source: Source, gateway: Gateway, timeout: timedelta, home: Callable[[], bigquery.DatasetReference | None]
    ) -> None:
        self._source, self._gateway, self._timeout, self._home = source, gateway, timeout, home
        self._trials: dict[str, tuple[int, int]] = {}  # the bytes that a statement would read, and be billed
        self.is_unpriced = False  # a query read more than its dry run said, as under row-level security

    def trial(self, sql: str) -> tuple[int, int]:
        """The dry run also vets the statement: nothing but one SELECT gets a price, and nothing runs without one."""

        def ask() -> tuple[int, int]:
            trial = self._gateway.dry_run(sql, default_dataset=self._home())
            if trial.statement_type != "SELECT":
                found = (trial.statement_type or "something else").replace("_", " ")
                raise QueryError(f"The query must be a single SELECT, and BigQuery reads it as {found}.")
            return trial.total_bytes_processed or 0, _billable(trial)

        if sql not in self._trials:
            self._trials[sql] = self.once(("trial", self._source.table.name, fingerprint(sql)), ask)
        return self._trials[sql]

    def once(self, key: object, ask: Callable[[], T]) -> T:
        """A run looks at a table to price it, and again to measure it. Both looks see the same."""
        if not self._source.now:
            return ask()
        if key not in self._source.budget.known:
            self._source.budget.known[key] = ask()
        found: T = self._source.budget.known[key]
        return found

    def recalled(self, sql: str, version: str | None, fetch: Callable[[str], list[Row] | None]) -> list[Row] | None:
        """A result is paid for again once the table has changed, and once a day in case its metadata missed that."""
        if not self._source.now:
            return fetch(sql)
        key, version = fingerprint(sql), version and f"{version} {self._source.now.astimezone(UTC).date()}"
        was, rows = self._source.remembered.get(key, (None, None))
        if not version or was != version:
            rows = self._source.budget.known.get(key)
        if rows is None:
            if (rows := fetch(sql)) is None or self._source.unsent is not None:
                return rows
            rows = self._source.budget.known[key] = [
                [str(x) if isinstance(x, date) else x for x in row] for row in rows
            ]
        if version:
            self.remember(key, [version, rows])
        return list(map(tuple, rows))

    def remember(self, key: str, value: Any) -> None:
        others = [each for each in self._source.remembered.items() if each[0] != key]
        self._source.remembered = dict([*others, *([(key, value)] if value else [])][-REMEMBERED:])

    def if_a_trifle(self, sql: str) -> list[Row] | None:
        try:
            price = self.trial(sql)[1]
        except SourceError as error:  # such as a view that needs a partition filter
            if isinstance(error, SourceDownError) and not isinstance(error, DeniedError):
                raise
            return None
        if price > min(TRIFLE, self._source.budget.left * TRIFLE_SHARE):
            return None
        if self._source.unsent is not None:
            self._source.unsent.append(sql)
            return None
        try:
            return self._capped(sql, self._source.budget.reserve(price, spare=TRIFLE - price), self._timeout).rows
        except CapError:
            self.is_unpriced = True
        except (LimitError, DeniedError):
            pass
        return None

    def paid(self, sql: str, timeout: timedelta, max_rows: int | None = None) -> Result:
        estimate = self.trial(sql)[1]
        if self._source.unsent is not None:
            self._source.unsent.append(sql)
            return Result((), [])
        while True:
            cap = self._source.budget.reserve(estimate, int(estimate * HEADROOM), self._source.payer)
            try:
                return self._capped(sql, cap, timeout, max_rows)
            except CapError as error:
                # A dry run cannot price external tables or row-level security. The refused job cost nothing.
                estimate = max(error.needed, cap + 1, min(2 * cap, cap + self._source.budget.left))

    def _capped(self, sql: str, cap: int, timeout: timedelta, max_rows: int | None = None) -> Result:
        before = self._gateway.billed
        try:
            found = self._gateway.query(sql, cap, timeout, max_rows, default_dataset=self._home())
            with self._gateway.translated():
                rows = [tuple(row) for row in found]
            return Result(tuple(field.name for field in found.schema), rows[:max_rows])
        finally:
            self._source.bytes_billed = self._gateway.billed
            self._source.budget.refund(cap - (self._source.bytes_billed - before))


def _billable(trial: bigquery.QueryJob) -> int:
    rounded = math.ceil((trial.total_bytes_processed or 0) / MIB) * MIB
    return max(rounded, MIN_BILLED * max(1, len(trial.referenced_tables)))
