"""Which days of a table have changed, by the metadata of its partitions or shards."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from google.cloud import bigquery

from healthlib.config import fingerprint
from healthlib.errors import QueryError, SourceError
from healthlib.model.days import DAY, EPOCH, DayRange, local_day, runs
from healthlib.model.profiles import Kind
from healthlib.model.tables import TableCounts
from healthlib.sources.base import Column, Relation, Row, Source, outside
from healthlib.sources.bigquery.client import DeniedError
from healthlib.sources.bigquery.counts import partition_counts
from healthlib.sources.bigquery.meter import TRIFLE, Meter
from healthlib.sources.bigquery.partitions import Partitioning, Survey, day_checksums, family_of
from healthlib.sources.bigquery.types import name_of, text_of
from healthlib.sources.bigquery.versions import Address, stamp_of

MARKED_DAYS = 400  # that get a checksum by way of the partitions that hold them

_UTC = ZoneInfo("UTC")


def own_version(source: Source, address: Address) -> str | None:
    return source.version(f"SELECT 1 FROM {name_of(str(address))} WHERE ({source.table.where or 'TRUE'}\n)")


class Changes:
    """`table` is the newest shard of a family."""

    def __init__(
        self, source: Source, meter: Meter, address: Address, table: bigquery.Table, cut: Partitioning | None
    ) -> None:
        self._source, self._meter, self._address, self._table, self._cut = source, meter, address, table, cut
        self.survey: Survey | None = None
        self.day_marks: dict[date, str] | None = None  # once counted, where each day has partitions of its own

    def stated_counts(self, relation: Relation, now: datetime) -> TableCounts:
        assert relation.time
        table, partitioning, is_family = self._table, self._cut, self._address.name.endswith("*")
        if self._meter.is_unpriced or table.table_type != "TABLE":
            return TableCounts()
        by_day = partitioning and partitioning.column.name == relation.time.name
        is_direct = by_day and not relation.where
        # Other checksums only spare a run some reading. Where each day's rows can be counted, that says more.
        may_spare = self._source.now and partitioning and (by_day or partitioning.is_daily)
        is_needed = is_direct or (may_spare and self._is_large(relation))
        partitions = self.partitions() if is_needed or (is_family and not relation.where) else None
        total = (sum(each[1] for each in partitions) if partitions else None) if is_family else table.num_rows
        buffer = table.streaming_buffer
        if buffer and total is not None:
            total += buffer.estimated_rows or 0
        whole = TableCounts(total_rows=None if relation.where else total)
        # No partitions of a table that has rows means that they are hidden.
        if not is_needed or partitions is None or (total and not partitions):
            return whole
        since = (buffer.oldest_entry_time or now) if buffer else None
        if by_day:
            counts = self._days_of(partitions, relation.time, now, since)
        else:
            counts = TableCounts(checksums=self._days_in(partitions, relation.time, now, since))
        if relation.where:  # a day with no partition is still empty
            salt = self._source.version(f"SELECT 1 FROM UNNEST([1]) WHERE {relation.where}")
            marks = {day: fingerprint(each, salt) for day, each in counts.checksums.items() if salt}
            counts = TableCounts({}, marks, tuple(outside([*runs(counts.rows), *outside(counts.covered)])))
        return replace(counts, total_rows=whole.total_rows, is_exact=True)

    def partitions(self) -> list[Row] | None:
        """The ID, the rows and the last-modified time of each partition or shard."""
        address, table = self._address, self._table
        dataset, prefix = f"{address.project}.{address.dataset}", address.name[:-1]
        if address.name.endswith("*"):  # INFORMATION_SCHEMA.PARTITIONS refuses more than 1,000 tables
            sql = (
                f"SELECT table_id, row_count, last_modified_time FROM {name_of(f'{dataset}.__TABLES__')} "
                f"WHERE type = 1 AND STARTS_WITH(table_id, {text_of(prefix)})"
            )
            found = self._meter.recalled(sql, None, self._meter.if_a_trifle) or ()
            shards = [(x.removeprefix(prefix), *rest) for x, *rest in found if family_of(x, "TABLE") == address.name]
            return sorted(shards) or None
        sql, stamp = self._partitions_sql, stamp_of(table)
        partitions = self._meter.recalled(sql, stamp and f"{stamp} {table.modified}", self._meter.if_a_trifle)
        if partitions is not None and table.num_rows not in (None, sum(each[1] or 0 for each in partitions)):
            self._meter.remember(fingerprint(sql), None)  # the list may lag behind the table
        return partitions

    def are_partitions_denied(self) -> bool:
        if self._cut and self._table.table_type == "TABLE" and not self._address.name.endswith("*"):
            try:
                self._meter.trial(self._partitions_sql)
            except SourceError as error:
                return isinstance(error, DeniedError)
        return False

    @property
    def _partitions_sql(self) -> str:
        project, dataset, name = self._address
        return (
            "SELECT partition_id, total_rows, last_modified_time "
            f"FROM {name_of(f'{project}.{dataset}.INFORMATION_SCHEMA.PARTITIONS')} WHERE table_name = {text_of(name)}"
        )

    def _is_large(self, relation: Relation) -> bool:
        """Whether counting the rows of each day costs more than a trifle."""
        assert relation.time and self._cut
        rows = " AND ".join(filter(None, [self._cut.everything, relation.where]))
        sql = f"SELECT COUNT({relation.time.sql}) FROM {relation.sql} WHERE {rows}"
        with suppress(QueryError, DeniedError):  # measuring it meets the same fault
            return not relation.everything or self._meter.trial(sql)[1] > TRIFLE
        return False

    def _days_of(self, partitions: list[Row], time: Column, now: datetime, since: datetime | None) -> TableCounts:
        """Where the table is cut by its time column. `since` is when the oldest row of a streaming buffer came."""
        assert self._cut
        zone = self._source.table.zone if time.kind is Kind.INSTANT else _UTC
        counts = partition_counts(partitions, zone, now, since)
        if since and self._source.now:  # rows are still streaming in, so these differ on each run
            streaming = DayRange(local_day(min(since, now), zone), local_day(now, zone))
            counts = replace(counts, checksums=counts.checksums | dict.fromkeys(streaming, now.isoformat()))
        if self._cut.is_daily:
            # A day that has no count and no checksum may change whenever the table does.
            unsure = (each for each in outside(counts.covered) if date.min < each.first <= now.date())
            days = (day for each in unsure for day in DayRange(each.first, min(each.last, now.date())))
            version = own_version(self._source, self._address) or now.isoformat()
            self.day_marks = dict.fromkeys(days, version) | counts.checksums
        return counts

    def _days_in(self, partitions: list[Row], time: Column, now: datetime, since: datetime | None) -> dict[date, str]:
        """The checksums of days that lie in the daily partitions of another column, going by those that are over."""
        today, by_place = now.astimezone(UTC).date(), partition_counts(partitions, _UTC, now, since)
        first_open = min(today, since.astimezone(UTC).date() if since else today)
        marks = {(day - EPOCH).days: each for day, each in by_place.checksums.items() if day < first_open}
        is_filling = bool(since) or len(marks) < len(by_place.checksums)
        slack, zone = self._source.table.partition_slack_days or 0, self._source.table.zone
        dayless = sorted(each for each in partitions if each[1] and not (each[0] or "").isdigit())
        spans = [(place - slack, place + slack, mark) for place, mark in marks.items()]
        if survey := self.survey:
            key = fingerprint(survey.sql_of([(0, 0)]))
            rest = (first_open - EPOCH).days if is_filling or dayless else None
            kept = survey.resume(marks, self._source.remembered.get(key, ()), rest)
            if len(kept) < len(marks) and self._source.unsent is not None:
                return {}
            self._meter.remember(key, kept)
            spans = [(row[2], row[3], row[-1]) for row in kept if row[2] is not None]
        days = DayRange.ending(first_open - DAY * (2 + slack) if is_filling else today, MARKED_DAYS)
        salt = [each for each in dayless if each[0] == "__NULL__" and not since]
        return {day: fingerprint(x, salt) for day, x in day_checksums(spans, days, time, zone).items()}
