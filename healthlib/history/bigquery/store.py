"""The history in a BigQuery dataset, with no DML, so that it works in a sandbox project.

A write is one load job that appends rows, and the latest row of an entry wins. Now and then the latest rows move on to
a table of the next generation, which keeps reads cheap and outruns a dataset's expiry of tables. Rows keep their time
when they move, so writing one twice is harmless, and no step needs a lock.
"""

import io
import re
import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import groupby, islice, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from google.cloud import bigquery

from healthlib import phrases
from healthlib.config import fingerprint
from healthlib.errors import ConfigError, HealthlibError, HistoryError, MissingTableError, SourceError
from healthlib.history.bigquery import sql
from healthlib.history.bigquery.lease import Lease
from healthlib.history.schema import SCHEMA
from healthlib.history.store import (
    BATCH_DAYS,
    FORMAT_VERSION,
    Convert,
    Entry,
    OldEntry,
    batches,
    require_known_format,
    require_present_format,
)
from healthlib.history.views import health, views
from healthlib.model.days import DAY, DayRange
from healthlib.sources.bigquery.client import PROJECT, REQUEST_SECONDS, CapError, DeniedError, Gateway

if TYPE_CHECKING:
    import pandas as pd

VIEW = "table_health"
MAX_BYTES = 100 * 10**9  # for one job
TIMEOUT = timedelta(minutes=10)
BATCH_ENTRIES = 5000
LARGE_BYTES = 100 * 10**6  # past this, a table is compacted once a day
MOVE_TIME = timedelta(hours=1)  # a move that is older and unfinished was interrupted

T = TypeVar("T")

_UPGRADED = "upgraded"  # the label of a table that holds all of an older format's
_GENERATION = re.compile(r"healthlib_entries_v(\d+)_(\d+)")  # the format, and the generation


class BigQueryStore:
    def __init__(self, dataset: str, location: str | None = None) -> None:
        if not (found := re.fullmatch(rf"({PROJECT})[.:/](\w+)", dataset.strip("` "), re.ASCII)):
            raise ConfigError(f"'{dataset}' is not a BigQuery dataset. Write it like my-project.table_health.")
        self._project, self._dataset = found.groups()
        self.place = f"{self._project}.{self._dataset}"
        self._location = location
        self._is_located = False
        self._fields: dict[int, list[bigquery.SchemaField]] = {}  # of each generation, as last seen
        self._held = threading.local()  # the lease, in the thread that holds it

    def read(self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> list[Entry]:
        if not kinds or (tables is not None and not tables):
            return []
        with self._translated():
            return list(self._live(kinds, sql.wanted(kinds, tables, days)))

    def write(self, entries: Sequence[Entry]) -> None:
        with self._translated():
            self.confirm_lock()
            micros, write_id = self._micros(), uuid.uuid4().hex
            data = b"".join(sql.line_of(entry, micros, write_id) for entry in entries)
            now = datetime.fromtimestamp(micros / 1e6, UTC)
            self._despite_a_move(lambda: self._append(data, self._prepare(now)))

    def everything(self) -> Iterator[list[Entry]]:
        with self._translated():
            entries = self._live(list(SCHEMA), sql.wanted(list(SCHEMA), None, None))
            while batch := list(islice(entries, BATCH_ENTRIES)):
                yield batch

    def revision(self) -> Hashable:
        def stamps() -> Hashable:
            tables = [self._gateway.table(self._project, self._dataset, name) for name in self._listed()]
            return tuple((table.table_id, table.modified, table.num_rows) for table in tables)

        with self._translated():
            return self._despite_a_move(stamps)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._translated():
            if not self._listed():  # which also refuses a newer format, before anything is touched
                self._ensure_dataset()
            lease = Lease(self._gateway, self._project, self._dataset, lambda: self._micros() / 1e6)
            lease.acquire()
        self._held.lease = lease
        try:
            yield
        finally:
            self._held.lease = None
            lease.release()

    def compact(self) -> None:
        with self._translated():
            while (old := self._generations()) and not self._create(old[-1] + 1, old):
                pass  # a write began a move of its own
            if old:
                new = old[-1] + 1
                self._despite_a_move(lambda: self._move([n for n in self._generations() if n < new], new, self._reload))

    def require_writable(self) -> None:
        """Only a load job would tell."""

    def old_entries(self) -> Iterator[list[OldEntry]]:
        with self._translated():
            rows = self._query(sql.old_entries([f"{self.place}.{name}" for name in _older(self._listed())]))
            for _, own in groupby((OldEntry(*row) for row in rows), lambda entry: entry.table):
                yield list(own)

    def upgrade(self, convert: Convert) -> None:
        """The new table counts once it has its label. As soon as it exists, an older healthlib writes no more."""
        with self._translated():
            listed = self._listed()
            if _older(listed) and not self._is_upgraded(listed):
                self._drop_unfinished()
                try:
                    self._fill(convert)
                except HealthlibError:
                    self._drop_unfinished()  # so that the older healthlib can go on
                    raise
            self._drop_older(self._names())

    def _drop_unfinished(self) -> None:
        self.confirm_lock()
        listed = self._listed()
        if _older(listed) and not self._is_upgraded(listed):
            for name in listed.keys() - _older(listed):
                self._delete(name)

    def _fill(self, convert: Convert) -> None:
        self._create(1)
        micros, write_id, count = self._micros(), uuid.uuid4().hex, 0
        for batch in batches(convert(self.old_entries())):
            self._append(b"".join(sql.line_of(entry, micros, write_id) for entry in batch), 1)
            count += len(batch)
        if sum(self._counts([1]).values()) < count:
            raise self._not_all_rows(1)
        self.confirm_lock()
        table = self._metadata(1)
        table.labels = table.labels | {_UPGRADED: "true"}
        self._gateway.call(self._gateway.client.update_table, table, ["labels"])

    def _drop_older(self, names: Mapping[str, Mapping[str, str]]) -> bool:
        """Returns whether there were any."""
        if older := _older(self._listed(names)):
            self._point_views(self._generations(names)[-1], names)
        for name in older:
            self._delete(name)
        return bool(older)

    def _is_upgraded(self, listed: Mapping[str, int]) -> bool:
        present = (name for name in listed if name not in _older(listed))
        return any(_UPGRADED in self._gateway.table(self._project, self._dataset, name).labels for name in present)

    def confirm_lock(self) -> None:
        if lease := getattr(self._held, "lease", None):
            lease.confirm()

    def frame(self, definitions: Mapping[str, str], days: DayRange | None = None) -> "pd.DataFrame":
        """The `table_health` rows of some tables, each under one definition. Only these figures are downloaded."""
        import pandas as pd
        import pandas_gbq

        with self._translated(), warnings.catch_warnings():
            # The client tells pandas-gbq itself to use pandas-gbq.
            warnings.filterwarnings("ignore", "Retrieving DataFrames via", PendingDeprecationWarning)
            if not (tables := self._tables(self._generations())):
                return pd.DataFrame()
            try:
                frame: pd.DataFrame = pandas_gbq.read_gbq(
                    f"{health(sql.dialect(tables), sql.defined(definitions, days))} "
                    "ORDER BY table_full_name, table_name, partition_date, column_name",
                    bigquery_client=self._gateway.client,  # without one, it may start a browser login
                    location=self._located(),
                    configuration={"query": {"maximumBytesBilled": str(MAX_BYTES)}, "labels": self._gateway.labels},
                    progress_bar_type=None,
                )
            except ValueError as error:  # the base of its own errors
                raise HistoryError(f"Cannot read the history at {self.place}: {error}") from None
        return frame

    @cached_property
    def _gateway(self) -> Gateway:
        gateway = Gateway(self._project, self._location, guard_cells=False)
        weakref.finalize(self, gateway.close)
        return gateway

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            with self._gateway.translated():
                yield
        except HistoryError:
            raise
        except CapError:
            raise HistoryError(
                f"One query of the history at {self.place} would read over {phrases.size(MAX_BYTES)}. Ask for less."
            ) from None
        except HealthlibError as error:
            raise HistoryError(f"Cannot use the history at {self.place}. {error}") from None

    def _located(self) -> str | None:
        """Every job runs where the dataset is. One that reads no table would else run in the US."""
        if not self._is_located:
            with suppress(MissingTableError):  # it is then created at the configured location
                with suppress(DeniedError):  # a reader may lack the right, and its queries name their tables
                    dataset = self._gateway.call(self._gateway.client.get_dataset, self.place)
                    self._gateway.location = dataset.location or self._location
                self._is_located = True
        return self._gateway.location

    def _query(self, statement: str, **options: Any) -> Iterator[Any]:
        self._located()
        rows: Iterable[Any] = self._gateway.query(statement, MAX_BYTES, TIMEOUT, **options)
        return iter(rows)

    def _micros(self) -> int:
        """The time by BigQuery's clock. By their own, a machine that runs fast would outrank all later writers."""
        [(micros,)] = self._query(sql.CLOCK, use_query_cache=False)
        return int(micros)

    def _live(self, kinds: Sequence[str], condition: str) -> Iterator[Entry]:
        def rows() -> Iterator[Any]:
            tables = self._tables(self._generations())
            return self._query(sql.live(tables, kinds, condition)) if tables else iter(())

        return map(sql.entry_of, self._despite_a_move(rows))

    def _despite_a_move(self, work: Callable[[], T]) -> T:
        """Another process may drop a generation between its being listed and its being used."""
        with suppress(MissingTableError):
            return work()
        return work()

    def _names(self) -> dict[str, dict[str, str]]:
        """Each with its labels."""
        try:
            return {each.table_id: each.labels for each in self._gateway.tables(self._project, self._dataset)}
        except MissingTableError:
            return {}

    def _listed(self, names: Iterable[str] | None = None) -> dict[str, int]:
        """The tables that hold a history, each with its format."""
        matches = filter(None, map(_GENERATION.fullmatch, self._names() if names is None else names))
        formats = {match[0]: int(match[1]) for match in matches}
        require_known_format(max(formats.values(), default=FORMAT_VERSION), self.place)
        return formats

    def _generations(self, names: Iterable[str] | None = None) -> list[int]:
        listed = self._listed(names)
        if _older(listed) and not self._is_upgraded(listed):
            require_present_format(min(listed.values()), self.place)
        return sorted(int(name.rpartition("_")[2]) for name in listed if name not in _older(listed))

    def _name(self, generation: int) -> str:
        return f"healthlib_entries_v{FORMAT_VERSION}_{generation:06}"

    def _path(self, generation: int) -> str:
        return f"{self.place}.{self._name(generation)}"

    def _metadata(self, generation: int) -> bigquery.Table:
        table = self._gateway.table(self._project, self._dataset, self._name(generation))
        self._fields[generation] = list(table.schema)
        return table

    def _fields_of(self, generations: Sequence[int]) -> list[bigquery.SchemaField]:
        """A later healthlib may have added columns, and an earlier one has fewer."""
        fields = (
            field for number in generations for field in self._fields.get(number) or self._metadata(number).schema
        )
        return list({field.name: field for field in fields}.values())

    def _tables(self, generations: Sequence[int]) -> sql.Generations:
        return {self._path(number): {field.name for field in self._fields_of([number])} for number in generations}

    def _delete(self, name: str) -> None:
        self._gateway.call(self._gateway.client.delete_table, f"{self.place}.{name}", not_found_ok=True)

    def _append(self, data: bytes, generation: int) -> None:
        client, destination = self._gateway.client, self._path(generation)
        config = bigquery.LoadJobConfig(
            schema=self._fields_of([generation]),
            source_format="NEWLINE_DELIMITED_JSON",
            write_disposition="WRITE_APPEND",
            create_disposition="CREATE_NEVER",
            labels=self._gateway.labels,
        )
        try:
            self._gateway.run_job(
                lambda: client.load_table_from_file(
                    io.BytesIO(data), destination, location=self._located(), job_config=config, timeout=REQUEST_SECONDS
                ),
                lambda job: self._gateway.wait(job, TIMEOUT),
            )
        except SourceError:
            if not self._exists(generation + 1):  # else the table was dropped under it
                raise
        # If there is no next generation yet, its move starts later and takes these rows along.
        if self._exists(generation + 1):
            self._append(data, generation + 1)

    def _exists(self, generation: int) -> bool:
        try:
            self._metadata(generation)
        except MissingTableError:
            return False
        return True

    def _prepare(self, now: datetime) -> int:
        """Create or compact what needs it. Returns the generation to write to."""
        names = self._names()
        generations = self._generations(names)
        if not generations:
            if VIEW in names and self._labels(VIEW, names).get("tool") != "healthlib":
                raise HistoryError(
                    f"{self.place} already has a {VIEW} that healthlib did not make. Rename it, or use another dataset."
                )
            self._create(1)
            self._point_views(1, names)
            return 1
        if self._drop_older(names):  # which an upgrade may have left
            names = self._names()
        current = generations[-1]
        table = self._metadata(current)
        lacks_columns = _with_all_fields(table.schema) != table.schema  # as when the catalogue has gained a metric
        if lacks_columns or _is_due(table, now, unfinished=len(generations) > 1):
            if self._create(current + 1, generations):
                self._move(generations, current + 1, self._copy)
            return current + 1
        if len(generations) == 1:
            self._point_views(current, names)
        return current

    def _ensure_dataset(self) -> bigquery.Dataset:
        client = self._gateway.client
        try:
            return self._gateway.call(client.get_dataset, self.place)
        except MissingTableError:
            return self._gateway.call(client.create_dataset, self.place, exists_ok=True)

    def _create(self, generation: int, earlier: Sequence[int] = ()) -> bool:
        """Returns False if another process was first."""
        dataset, mark = self._ensure_dataset(), uuid.uuid4().hex
        table = bigquery.Table(self._path(generation), _with_all_fields(self._fields_of(earlier)))
        table.labels = {"tool": "healthlib", "created_by": mark}
        table.clustering_fields = ["kind", "table_id", "day"]
        # Where partitions expire, as in a sandbox after 60 days, older days would vanish as soon as they are written.
        if not (dataset.default_partition_expiration_ms or dataset.default_table_expiration_ms):
            table.time_partitioning = bigquery.TimePartitioning(field="day")
        created = self._gateway.call(self._gateway.client.create_table, table, exists_ok=True)
        return bool(created.labels.get("created_by") == mark)

    def _copy(self, rows: str, generation: int) -> None:
        options = {"write_disposition": "WRITE_APPEND", "create_disposition": "CREATE_NEVER"}
        self._query(rows, destination=self._path(generation), max_rows=0, **options)

    def _reload(self, rows: str, generation: int) -> None:
        """The same through a load job, so that scrubbing asks no more of a server than any write does."""
        if data := b"".join(sql.line(dict(row)) for row in self._query(rows)):
            self._append(data, generation)

    def _move(self, old: Sequence[int], new: int, copy: Callable[[str, int], None]) -> None:
        counts, columns = self._counts(old), [field.name for field in self._fields_of([new])]
        for condition in _day_conditions(sorted(filter(None, counts))):
            # Deletions move too, as a write that is repeated late could else bring its entry back.
            copy(sql.newest(self._tables(old), columns, condition), new)
        moved = self._counts([new])
        if any(moved.get(day, 0) < count for day, count in counts.items()):
            raise self._not_all_rows(new)
        self._point_views(new, self._names())
        for generation in old:
            self._delete(self._name(generation))

    def _counts(self, generations: Sequence[int]) -> dict[date | None, int]:
        return dict(map(tuple, self._query(sql.entries_by_day(self._tables(generations)))))

    def _not_all_rows(self, generation: int) -> HistoryError:
        return HistoryError(
            f"Not all rows reached {self._path(generation)}, so the older tables were kept and nothing is lost. "
            "Check that its partitions do not expire."
        )

    def _labels(self, name: str, listed: Mapping[str, Mapping[str, str]]) -> Mapping[str, str]:
        """Not every server lists them."""
        return listed[name] or self._gateway.table(self._project, self._dataset, name).labels

    def _point_views(self, generation: int, listed: Mapping[str, Mapping[str, str]]) -> None:
        """Make those that are missing or out of date. Something else of such a name is not healthlib's to replace."""
        client = self._gateway.client
        for name, query in views(sql.dialect(self._tables([generation]))).items():
            view = bigquery.Table(f"{self.place}.{name}")
            view.view_query, view.labels = query, {"tool": "healthlib", "version": fingerprint(query)}
            if name in listed:
                labels = self._labels(name, listed)
                if labels.get("tool") != "healthlib" or labels.get("version") == view.labels["version"]:
                    continue
                self._gateway.call(client.delete_table, view, not_found_ok=True)  # an update would keep its expiry
            self._gateway.call(client.create_table, view, exists_ok=True)


def _is_due(table: bigquery.Table, now: datetime, unfinished: bool) -> bool:
    """Whether it is time for the next generation."""
    created = table.created or now
    if table.expires and now - created > (table.expires - created) / 4:
        return True
    if unfinished:
        return now - created > MOVE_TIME
    return now - created > DAY and (table.num_bytes or 0) > LARGE_BYTES


def _day_conditions(days: Sequence[date]) -> list[str]:
    """Conditions that between them cover every row, each for as many days as one job may write."""
    cuts = [f"DATE '{day}'" for day in days[BATCH_DAYS::BATCH_DAYS]]
    if not cuts:
        return ["TRUE"]
    middle = [f"day >= {first} AND day < {end}" for first, end in pairwise(cuts)]
    return [f"(day IS NULL OR day < {cuts[0]})", *middle, f"day >= {cuts[-1]}"]


def _older(listed: Mapping[str, int]) -> list[str]:
    return [name for name, version in listed.items() if version < FORMAT_VERSION]


def _with_all_fields(fields: Sequence[bigquery.SchemaField]) -> list[bigquery.SchemaField]:
    present = {field.name for field in fields}
    return [*fields, *(field for field in sql.FIELDS if field.name not in present)]
