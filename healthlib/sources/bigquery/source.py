"""A BigQuery project as a source."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial

from google.cloud import bigquery

from healthlib import phrases
from healthlib.config import Table, fingerprint
from healthlib.config.values import expand
from healthlib.errors import (
    ConfigError,
    LimitError,
    MissingTableError,
    SourceDownError,
    SourceError,
    nearest,
)
from healthlib.model.days import EPOCH, DayRange
from healthlib.model.profiles import TIMES
from healthlib.model.tables import TableCounts
from healthlib.sources.base import Column, Layout, Relation, Result, Row, Source, distinct_names, find_column
from healthlib.sources.bigquery import Settings, access
from healthlib.sources.bigquery.changes import Changes, own_version
from healthlib.sources.bigquery.client import PROJECT, DeniedError, Gateway, PolicyTagError
from healthlib.sources.bigquery.meter import Meter
from healthlib.sources.bigquery.partitions import (
    INGESTED,
    SUFFIX,
    Partitioning,
    Survey,
    any_value,
    family_of,
    hive_keys,
    near,
    partitioning_of,
    shards,
)
from healthlib.sources.bigquery.types import DIALECT, columns_of, name_of, text_of
from healthlib.sources.bigquery.versions import Address, stamp_of, version_of
from healthlib.sources.budget import Budget
from healthlib.sources.census import count_table

HEADS = "", "2", "20"  # digits that may go before the wildcard of shards
VERSIONED_DAYS = 35  # before a statement's day. Older ones may expire, which is no reason to run it again

_ADDRESS = re.compile(rf"(?:(?P<project>{PROJECT})[.:])?(?P<dataset>\w+)\.(?P<name>[^\x00-\x1f./\\`?#%$@*:]+\*?|\*)")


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
        self._meter = Meter(self, self._gateway, settings.timeout, self._home)
        self._changes: Changes | None = None  # once it is described
        self._survey: Survey | None = None
        self._is_surveyed_daily = False  # only partitions that have changed are surveyed again

    def describe(self) -> Relation:
        address = queried = self._address()
        partitioning, notes, respelt = None, list[str](), None
        if address.name.endswith("*"):
            newest, head, notes = self._find_shards(address)
            table, partitioning = self._metadata(newest), shards(head)
            queried = address._replace(name=f"{address.name[:-1]}{head}*")
            respelt = (SUFFIX, f"CONCAT('{head}', {SUFFIX})") if head else None
        else:
            table = self._metadata(address)
        columns = distinct_names([column for field in table.schema for column in columns_of(field)])
        if not columns:
            raise SourceError(f"{address} has no columns yet. Load some rows into it first.")
        partitioning = partitioning or partitioning_of(table, columns)
        self._changes = self._changes or Changes(self, self._meter, address, table, partitioning)
        self._is_surveyed_daily = bool(partitioning and partitioning.is_daily and table.table_type == "TABLE")
        # Without an alias, a column that is called like its table would mean the whole row.
        relation = Relation(f"{name_of(str(queried))} AS healthlib_row", str(address), columns, respelt=respelt)
        time = self._time_column(columns, partitioning)
        relation = replace(relation, time=time, is_priced=table.table_type != "EXTERNAL")
        relation = replace(relation, is_clustered=bool(table.clustering_fields))
        if partitioning:
            relation = self._pruned(relation, partitioning)
        elif keys := hive_keys(table, columns):
            everything = any_value(keys[0])
            relation = replace(relation, everything=everything, prune=lambda days: everything)
            notes.append("None of its folders is named by a DATE or a TIMESTAMP, so each query reads all its files.")
        rows = partitioning.everything if partitioning else relation.everything
        return self._readable(replace(relation, notes=(*relation.notes, *notes)), table, rows or "TRUE")

    def run(self, sql: str) -> list[Row]:
        return self._meter.paid(sql, self._timeout).rows

    def run_cheaply(self, sql: str) -> list[Row] | None:
        return self._meter.recalled(sql, own_version(self, self._address()), self._meter.if_a_trifle)

    def day_versions(self, relation: Relation, now: datetime, resume_at: date | None) -> TableCounts:
        assert self._changes
        self._changes.survey = self._survey
        return count_table(self, relation, now, resume_at, stated=partial(self._changes.stated_counts, relation, now))

    def table_version(self) -> str | None:
        return own_version(self, self._address()) if self.describe() else None

    def version(self, sql: str, through: date | None = None) -> str | None:
        if not self.now or not self.table.table:
            return None
        own, changes = self._address(), self._changes
        marks = changes.day_marks if changes and through else None
        heads = HEADS if own.name.endswith("*") else ()
        spellings = {own, *(own._replace(name=f"{own.name[:-1]}{head}*") for head in heads)}

        def look_up(address: Address) -> bigquery.Table | str | None:
            if through and marks is not None and address in spellings:
                # A statement that reads later days after all grows as they arrive.
                days = [each for each in sorted(marks.items()) if each[0] <= through][-VERSIONED_DAYS:]
                return fingerprint(days, self._meter.trial(sql)[0])
            if not address.name.endswith("*"):
                return self._metadata(address, hint=False)
            is_listed = address in spellings and self.table.profile and stamp_of(self._newest_table())
            return fingerprint(listed) if changes and is_listed and (listed := changes.partitions()) else None

        try:
            found = version_of(sql, own, self.now, self.table.zone, look_up)
            return found and fingerprint(found, through if marks is None else None)
        except SourceError as error:  # such as a view of tables that these credentials may not see
            if isinstance(error, SourceDownError):
                raise
            return None

    def run_untrusted(self, sql: str, timeout: timedelta, max_rows: int) -> Result:
        return self._meter.paid(sql, timeout, max_rows)

    def close(self) -> None:
        self._gateway.close()

    def list_datasets(self) -> list[str]:
        return self._gateway.datasets(self._project)

    def list_tables(self, container: str | None) -> list[str]:
        if container is None:
            return [name for dataset in self.list_datasets() for name in self.list_tables(dataset)]
        project, dataset, _ = self._parse(f"{container}.*")
        names = [family_of(each.table_id, each.table_type) for each in self._gateway.tables(project, dataset)]
        return [f"{container}.{name}" for name in sorted(set(names))]

    def last_modified(self) -> datetime:
        table = self._newest_table()
        modified: datetime | None = table.mview_last_refresh_time or table.modified
        if table.table_type in ("VIEW", "EXTERNAL") or not modified:
            raise SourceError(
                f"{table.reference} is a view or an external table: BigQuery knows when its definition changed, "
                "but not its rows. Set freshness_column instead."
            )
        if not table.streaming_buffer:
            return modified
        # Streamed rows may not move the table's own time. With the right to read metadata alone, the buffer's oldest
        # row is the best there is.
        return max(filter(None, [modified, self._written(table), table.streaming_buffer.oldest_entry_time]))

    def checksum(self) -> str | None:
        table = self._newest_table()
        return (stamp := stamp_of(table)) and f"{stamp} {table.modified}"

    def last_written(self, earlier_checksum: str) -> datetime | None:
        """A table whose size has changed was written to. Else only its partitions can tell."""
        table = self._newest_table()
        return self._written(table) if earlier_checksum.partition(" ")[0] == stamp_of(table) else None

    def layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        """All days go into one query. A survey has seen the undated rows of every partition, but not the filter."""
        return relation, Layout(undated=self._survey.undated if self._survey and not relation.where else None)

    def beside(self, other: Source, relation: Relation) -> Relation | None:
        """One query reads the tables of any project, if they lie in one location."""
        is_near = isinstance(other, BigQuerySource) and other._newest_table().location == self._newest_table().location
        return relation if is_near else None

    def estimate(self, sql: str) -> int:
        return self._meter.trial(sql)[1]

    def missing_rights(self) -> list[str]:
        if self._changes and self._changes.are_partitions_denied():
            return ["Its partitions cannot be listed, so unchanged days are read again. Grant bigquery.tables.list."]
        return []

    def preparations(self, days: DayRange | None = None) -> list[str]:
        if not (survey := self._survey):
            return []
        if days and self._is_surveyed_daily:
            return [survey.sql_of([((days.first - EPOCH).days, (days.last - EPOCH).days)])]
        return [survey.sql] if survey.sql else []

    def _readable(self, relation: Relation, table: bigquery.Table, everything: str) -> Relation:
        """Without the columns that a policy tag keeps from these credentials."""

        def dry_run(columns: Sequence[Column]) -> None:
            picked = ", ".join(f"{column.sql} AS c{number}" for number, column in enumerate(columns))
            try:
                self.estimate(f"SELECT {picked} FROM {relation.sql} WHERE {everything}")
            except PolicyTagError:
                raise
            except SourceError as error:  # any other fault is met again, where it has its own message
                if isinstance(error, SourceDownError) and not isinstance(error, DeniedError):
                    raise

        suspects = set(access.suspects_of(table))
        columns = [
            each
            for each in relation.columns
            if each.name in suspects and (self.table.measures(each.name) or each == relation.time)
        ]
        if not (
            denied := self._meter.once(
                ("denied", self.table.name, relation.sql), lambda: access.denied(columns, dry_run)
            )
        ):
            return relation
        remedy = "Grant the credentials roles/datacatalog.categoryFineGrainedReader on the tag"
        if relation.time in denied or len(denied) == len(relation.columns):
            what = (
                f"its time column, {relation.time.name}"
                if relation.time in denied and relation.time
                else "all its columns"
            )
            raise DeniedError(f"A policy tag protects {what}. {remedy}.")
        names = phrases.shorten(", ".join(column.name for column in denied), 300)
        note = f"Left out, as a policy tag protects them: {names}. {remedy} to watch them."
        kept = tuple(column for column in relation.columns if column not in denied)
        return replace(relation, columns=kept, withheld=tuple(denied), notes=(*relation.notes, note))

    def _newest_table(self) -> bigquery.Table:
        address = self._address()
        return self._metadata(self._find_shards(address)[0] if address.name.endswith("*") else address, hint=False)

    def _written(self, table: bigquery.Table) -> datetime | None:
        """This reads metadata, and none of the table."""
        partitions = name_of(f"{table.project}.{table.dataset_id}.INFORMATION_SCHEMA.PARTITIONS")
        with suppress(DeniedError):
            sql = f"SELECT MAX(last_modified_time) FROM {partitions} WHERE table_name = {text_of(table.table_id)}"
            return next((moment for (moment,) in self.run(sql)), None)
        return None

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
            return self._meter.once(address, lambda: self._gateway.table(*address))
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

    def _find_shards(self, family: Address) -> tuple[Address, str, list[str]]:
        """The newest shard, the digits to put before the wildcard so that it matches only shards, and any note.

        A wildcard fails if it matches a view, and takes its columns from the match that was created last.
        """
        prefix, dataset = family.name[:-1], family[:2]
        listed = self._meter.once(dataset, lambda: self._gateway.tables(*dataset))
        tables = [each for each in listed if each.table_id.startswith(prefix)]
        names = {each.table_id for each in tables if family_of(each.table_id, each.table_type) == family.name}
        if not names:
            raise MissingTableError(f"BigQuery has no table {str(family)[:-1]}YYYYMMDD. {self._hint(family)}")
        heads = [x for x in HEADS if all(name.startswith(prefix + x) for name in names)]
        others = {
            x: [t for t in tables if t.table_id.startswith(prefix + x) and t.table_id not in names] for x in heads
        }
        head, notes = min(heads, key=lambda each: len(others[each])), []
        newest = max((each.created for each in tables if each.table_id in names and each.created), default=None)
        for other in others[head]:
            if other.table_type != "TABLE" or (newest and other.created and other.created > newest):
                effect = "fail" if other.table_type != "TABLE" else "have its columns"
                notes.append(
                    f"No wildcard can leave out {other.table_id}, so queries of the shards {effect}. Rename it."
                )
        return family._replace(name=max(names)), head, notes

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
        note = (
            f"It is cut by {cut.name}, not {time.name}, so these two columns are read first, to find each day's rows."
        )
        if not partitioning.bucket:
            note += " Set partition_slack_days to spare that."
        # A dry run may not survey, and so prices the usual case: rows within a day of their partition.
        usual = (lambda days: partitioning.everything) if partitioning.bucket else near(partitioning, time, zone, 1)
        return replace(
            relation,
            prune=lambda days: survey.prune(days) if self.unsent is None or survey.is_done else usual(days),
            notes=(note,),
        )

    def _run_survey(self, sql: str) -> list[Row]:
        try:
            return self._meter.recalled(sql, own_version(self, self._address()), self.run) or []
        except LimitError as error:
            raise LimitError(f"{error} Or set partition_slack_days, which spares looking up the partitions.") from None


def _project(written: str, setting: str) -> str:
    if not re.fullmatch(PROJECT, project := expand(written, setting).strip(), re.ASCII):
        raise ConfigError(f'{setting} must be the ID of a project, such as "my-project". The dataset goes in table.')
    return project
