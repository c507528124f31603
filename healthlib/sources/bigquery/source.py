"""A BigQuery project as a source. Every statement is priced by a dry run, and capped, before it is sent."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from google.cloud import bigquery

from healthlib import phrases
from healthlib.config import Table
from healthlib.config.values import expand
from healthlib.errors import (
    ConfigError,
    LimitError,
    MissingTableError,
    QueryError,
    SourceDownError,
    SourceError,
    nearest,
)
from healthlib.model.profiles import TIMES, Kind
from healthlib.model.tables import TableCounts
from healthlib.sources.base import Budget, Column, Layout, Relation, Result, Row, Source, distinct_names, find_column
from healthlib.sources.bigquery import Settings
from healthlib.sources.bigquery.client import PROJECT, CapError, DeniedError, Gateway
from healthlib.sources.bigquery.counts import partition_counts
from healthlib.sources.bigquery.partitions import INGESTED, SUFFIX, Partitioning, Survey, near, partitioning_of, shards
from healthlib.sources.bigquery.types import DIALECT, columns_of, name_of, text_of

MIB = 2**20
MIN_BILLED = 10 * MIB  # for each table that a query reads
TRIFLE = 3 * MIN_BILLED  # the most that is paid for a look at the whole table
TRIFLE_SHARE = 0.1  # of what the run has left, so that profiling comes first
HEADROOM = 0.05  # for rows that arrive between the dry run and the query

_ADDRESS = re.compile(rf"(?:(?P<project>{PROJECT})[.:])?(?P<dataset>\w+)\.(?P<name>[^\x00-\x1f./\\`?#%$@*:]+\*?|\*)")
_SHARDED = re.compile(r"(.*?)((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))")


class Address(NamedTuple):
    project: str
    dataset: str
    name: str  # ends in * for a family of shards

    def __str__(self) -> str:
        return ".".join(self)


class BigQuerySource(Source):
    dialect = DIALECT

    def __init__(self, table: Table, budget: Budget) -> None:
        super().__init__(table, budget)
        assert isinstance(table.connection, Settings)
        settings, where = table.connection, f"sources.{table.source}"
        self._project = _project(settings.bigquery, f"{where}.bigquery")
        billing = _project(settings.billing_project or self._project, f"{where}.billing_project")
        label = re.sub(r"[^a-z0-9_-]", "_", table.name.lower())[:63]
        labels = {"healthlib_table": label, **settings.labels}
        self._gateway = Gateway(billing, settings.location, labels, timeout=settings.timeout)
        self._timeout = settings.timeout
        self._estimates: dict[str, int] = {}
        self._set_aside = 0
        self._survey: Survey | None = None
        self._described: tuple[bigquery.Table, Partitioning | None] | None = None
        self._unpriced = False  # a query read more than its dry run said, as under row-level security

    def describe(self) -> Relation:
        address = queried = self._address()
        partitioning = None
        if address.name.endswith("*"):
            newest, head = self._find_shards(address)
            table, partitioning = self._metadata(newest), shards(head)
            queried = address._replace(name=f"{address.name[:-1]}{head}*")
        else:
            table = self._metadata(address)
        columns = distinct_names([column for field in table.schema for column in columns_of(field)])
        if not columns:
            raise SourceError(f"{address} has no columns yet. Load some rows into it first.")
        partitioning = partitioning or partitioning_of(table, columns)
        self._described = table, partitioning
        # Without an alias, a column that is called like its table would mean the whole row.
        relation = Relation(f"{name_of(str(queried))} AS healthlib_row", str(address), columns)
        relation = replace(relation, time=self._time_column(columns, partitioning))
        return self._pruned(relation, partitioning) if partitioning else relation

    def run(self, sql: str) -> list[Row]:
        return self._paid(sql, self._timeout).rows

    def run_cheaply(self, sql: str) -> list[Row] | None:
        try:
            price = self.estimate(sql)
        except SourceError as error:  # such as a view that needs a partition filter
            if isinstance(error, SourceDownError) and not isinstance(error, DeniedError):
                raise
            return None
        if self.planning or price > min(TRIFLE, self.budget.left * TRIFLE_SHARE):
            return None
        try:
            return self._capped(sql, self.budget.reserve(price, spare=TRIFLE - price), self._timeout).rows
        except CapError:
            self._unpriced = True
        except (LimitError, DeniedError):
            pass
        return None

    def stated_counts(self, relation: Relation, now: datetime) -> TableCounts:
        assert self._described and relation.time
        (table, partitioning), address = self._described, self._address()
        if relation.where or self._unpriced or table.table_type != "TABLE":
            return TableCounts()
        by_day = partitioning and partitioning.column.name == relation.time.name
        dataset, total, partitions = f"{address.project}.{address.dataset}", table.num_rows, None
        if address.name.endswith("*"):  # INFORMATION_SCHEMA.PARTITIONS refuses more than 1,000 tables
            prefix = address.name[:-1]
            found = self.run_cheaply(
                f"SELECT table_id, row_count, last_modified_time FROM {name_of(f'{dataset}.__TABLES__')} "
                f"WHERE type = 1 AND STARTS_WITH(table_id, {text_of(prefix)})"
            )
            named = [
                (name.removeprefix(prefix), *rest)
                for name, *rest in found or ()
                if _family(name, "TABLE") == address.name
            ]
            total, partitions = (sum(each[1] for each in named), named) if named else (None, None)
        elif by_day:
            partitions = self.run_cheaply(
                "SELECT partition_id, total_rows, last_modified_time "
                f"FROM {name_of(f'{dataset}.INFORMATION_SCHEMA.PARTITIONS')} WHERE table_name = {text_of(address.name)}"
            )
        buffer = table.streaming_buffer
        if buffer and total is not None:
            total += buffer.estimated_rows or 0
        # No partitions of a table that has rows means that they are hidden.
        if not by_day or partitions is None or (total and not partitions):
            return TableCounts(total_rows=total)
        zone = self.table.zone if relation.time.kind is Kind.INSTANT else ZoneInfo("UTC")
        since = (buffer.oldest_entry_time or now) if buffer else None
        return replace(partition_counts(partitions, zone, now, since), total_rows=total)

    def run_untrusted(self, sql: str, timeout: timedelta, max_rows: int) -> Result:
        return self._paid(sql, timeout, max_rows)

    def close(self) -> None:
        self.budget.refund(self._set_aside)
        self._set_aside = 0
        self._gateway.close()

    def list_datasets(self) -> list[str]:
        return self._gateway.datasets(self._project)

    def list_tables(self, container: str | None) -> list[str]:
        if container is None:
            return [name for dataset in self.list_datasets() for name in self.list_tables(dataset)]
        project, dataset, _ = self._parse(f"{container}.*")
        names = [_family(each.table_id, each.table_type) for each in self._gateway.tables(project, dataset)]
        return [f"{container}.{name}" for name in sorted(set(names))]

    def last_modified(self) -> datetime:
        address = self._address()
        if address.name.endswith("*"):
            address, _ = self._find_shards(address)
        table = self._metadata(address, hint=False)
        modified: datetime | None = table.mview_last_refresh_time or table.modified
        if table.table_type in ("VIEW", "EXTERNAL") or not modified:
            raise SourceError(
                f"{address} is a view or an external table: BigQuery knows when its definition changed, "
                "but not its rows. Set freshness_column instead."
            )
        if not table.streaming_buffer:
            return modified
        # Streamed rows may not move the table's own time. This reads metadata, and none of the table.
        partitions = name_of(f"{address.project}.{address.dataset}.INFORMATION_SCHEMA.PARTITIONS")
        try:
            [(streamed,)] = self.run(
                f"SELECT MAX(last_modified_time) FROM {partitions} WHERE table_name = {text_of(address.name)}"
            )
        except DeniedError:  # with the right to read metadata alone, the buffer's oldest row is the best there is
            streamed = None
        return max(filter(None, [modified, streamed, table.streaming_buffer.oldest_entry_time]))

    def layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        """All days go into one query. A survey has seen the undated rows of every partition, but not the filter."""
        return relation, Layout(undated=self._survey.undated if self._survey and not relation.where else None)

    def estimate(self, sql: str) -> int:
        """The dry run also vets the statement: nothing but one SELECT gets a price, and nothing runs without one."""
        if sql not in self._estimates:
            trial = self._gateway.dry_run(sql, default_dataset=self._home)
            if trial.statement_type != "SELECT":
                found = (trial.statement_type or "something else").replace("_", " ")
                raise QueryError(f"The query must be a single SELECT, and BigQuery reads it as {found}.")
            self._estimates[sql] = _billable(trial)
        return self._estimates[sql]

    def preparations(self) -> list[str]:
        return [self._survey.sql] if self._survey else []

    def set_aside(self, statements: Iterable[str]) -> None:
        total = 0
        for sql in statements:
            try:
                total += self.estimate(sql)
            except QueryError:  # one column may be at fault. The queries that single it out are capped one by one
                continue
        self._set_aside += self.budget.reserve(total)

    def _paid(self, sql: str, timeout: timedelta, max_rows: int | None = None) -> Result:
        assert not self.planning
        estimate = self.estimate(sql)
        while True:
            cap = self._reserve(estimate)
            try:
                return self._capped(sql, cap, timeout, max_rows)
            except CapError as error:
                # A dry run cannot price external tables or row-level security. The refused job cost nothing.
                estimate = max(error.needed, cap + 1, min(2 * cap, cap + self.budget.left))

    def _capped(self, sql: str, cap: int, timeout: timedelta, max_rows: int | None = None) -> Result:
        before = self._gateway.billed
        try:
            found = self._gateway.query(sql, cap, timeout, max_rows, default_dataset=self._home)
            with self._gateway.translated():
                rows = [tuple(row) for row in found]
            return Result(tuple(field.name for field in found.schema), rows[:max_rows])
        finally:
            self.bytes_billed = self._gateway.billed
            self.budget.refund(cap - (self.bytes_billed - before))

    def _reserve(self, estimate: int) -> int:
        """The cap for one job, taken from what was set aside, and then from the run's budget."""
        own = min(estimate, self._set_aside)
        cap = own + self.budget.reserve(estimate - own, spare=int(estimate * HEADROOM))
        self._set_aside -= own
        return cap

    @property
    def _home(self) -> bigquery.DatasetReference | None:
        """The table's dataset, whose tables a user's query may name plainly."""
        return bigquery.DatasetReference(*self._address()[:2]) if self.table.table else None

    def _address(self) -> Address:
        return self._parse(self.table.address)

    def _parse(self, written: str) -> Address:
        if not (found := _ADDRESS.fullmatch(written.replace("`", "").strip())):
            raise ConfigError(
                f"tables.{self.table.name}: '{written}' is not a BigQuery table. "
                "Write dataset.table, project.dataset.table, or dataset.events_* for date shards."
            )
        return Address(found["project"] or self._project, found["dataset"], found["name"])

    def _metadata(self, address: Address, hint: bool = True) -> bigquery.Table:
        try:
            return self._gateway.table(*address)
        except MissingTableError:
            advice = self._hint(address) if hint else ""
            raise MissingTableError(f"BigQuery has no table {address}. {advice}".strip()) from None

    def _hint(self, address: Address) -> str:
        try:
            names = self.list_tables(f"{address.project}.{address.dataset}")
        except MissingTableError:
            return f"There is no dataset {address.dataset} in {address.project} either."
        except SourceError:
            return "Check its name and letter case."
        return nearest(address.name, [name.rpartition(".")[2] for name in names])

    def _find_shards(self, family: Address) -> tuple[Address, str]:
        """The newest shard, and the digits to put before the wildcard, which fails if it also matches a view."""
        tables = self._gateway.tables(family.project, family.dataset)
        names = [each.table_id for each in tables if _family(each.table_id, each.table_type) == family.name]
        if not names:
            raise MissingTableError(f"BigQuery has no table {str(family)[:-1]}YYYYMMDD. {self._hint(family)}")
        views = any(each.table_id.startswith(family.name[:-1]) and each.table_type != "TABLE" for each in tables)
        return family._replace(name=max(names)), "2" if views else ""

    def _time_column(self, columns: tuple[Column, ...], partitioning: Partitioning | None) -> Column | None:
        if not (wanted := self.table.time_column):
            return None
        name = wanted.strip().upper().replace("_PARTITIONDATE", INGESTED.name)
        if name not in (INGESTED.name, SUFFIX):
            return find_column(columns, wanted, "time_column")
        if not partitioning or partitioning.column.name != name:
            needs = 'date shards, written as table = "dataset.events_*"' if name == SUFFIX else "ingestion time"
            raise SourceError(f"Only a table cut by {needs} has {wanted}. Set time_column to one of its own columns.")
        return partitioning.as_time()

    def _pruned(self, relation: Relation, partitioning: Partitioning) -> Relation:
        time, cut, zone = relation.time, partitioning.column, self.table.zone
        relation = replace(relation, everything=partitioning.everything)
        if not partitioning.bucket and (cut is not INGESTED or partitioning.unit in ("DAY", "HOUR")):
            relation = replace(relation, partition=cut.name)
        if not time or time.kind not in TIMES:
            return replace(relation, prune=lambda days: partitioning.everything)
        if time.name == cut.name:  # the condition on the days prunes by itself, unless it wraps a pseudo column
            bare = time is cut and cut.name != SUFFIX
            return relation if bare else replace(relation, prune=near(partitioning, time, zone, 0))
        if (slack := self.table.partition_slack_days) is not None:
            if partitioning.bucket:
                raise ConfigError(f"tables.{self.table.name}: {cut.name} is not a time. Remove partition_slack_days.")
            gap = phrases.plural(slack, "day")
            note = f"Rows whose {cut.name} is more than {gap} from their {time.name} are not measured."
            return replace(relation, prune=near(partitioning, time, zone, slack), everything=None, notes=(note,))
        # The table may be described again for its freshness, which must not pay for a second survey.
        survey = self._survey = self._survey or Survey(relation.sql, partitioning, time, zone, self._run_survey)
        note = f"It is cut by {cut.name}, not {time.name}, so each run first reads these two columns in full."
        if not partitioning.bucket:
            note += " Set partition_slack_days to spare that."
        # A dry run may not survey, and so prices the usual case: rows within a day of their partition.
        usual = (lambda days: partitioning.everything) if partitioning.bucket else near(partitioning, time, zone, 1)
        return replace(relation, prune=lambda days: usual(days) if self.planning else survey.prune(days), notes=(note,))

    def _run_survey(self, sql: str) -> list[Row]:
        try:
            return self.run(sql)
        except LimitError as error:
            raise LimitError(f"{error} Or set partition_slack_days, which spares looking up the partitions.") from None


def _project(written: str, setting: str) -> str:
    if not re.fullmatch(PROJECT, project := expand(written, setting).strip(), re.ASCII):
        raise ConfigError(f'{setting} must be the ID of a project, such as "my-project". The dataset goes in table.')
    return project


def _family(name: str, table_type: str) -> str:
    """`events_*` for `events_20260101`; any other name as it is."""
    found = _SHARDED.fullmatch(name)
    return f"{found[1]}*" if found and table_type == "TABLE" else name


def _billable(trial: bigquery.QueryJob) -> int:
    rounded = math.ceil((trial.total_bytes_processed or 0) / MIB) * MIB
    return max(rounded, MIN_BILLED * max(1, len(trial.referenced_tables)))
