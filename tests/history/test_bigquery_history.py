"""What is particular to the history in BigQuery, on the emulator: loads, generations, expiry and the lease."""

import time
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import pandas as pd
import pandas_gbq
import pytest
from google.api_core import exceptions
from google.cloud.bigquery import Client, Table

from healthlib.api.project import Project
from healthlib.errors import HistoryError
from healthlib.history.bigquery import lease
from healthlib.history.bigquery import sql as bigquery_sql
from healthlib.history.bigquery import store as module
from healthlib.history.bigquery.store import BigQueryStore
from tests.history.test_histories import label
from tests.support.mock_bigquery import millis
from tests.support.project import day, morning_after, orders

FIRST, SECOND = "healthlib_entries_v3_000001", "healthlib_entries_v3_000002"
COLUMNS = ", ".join(field.name for field in bigquery_sql.FIELDS)


def entry(number, note=""):
    """With None, its deletion."""
    found = label("orders", day(number), note)
    return found.deletion if note is None else found


@pytest.fixture
def store(bigquery):
    return BigQueryStore(f"{bigquery.project}.shop")


@pytest.fixture
def destinations(bigquery, monkeypatch):
    """The emulator drops what a query appends to a destination table. Here it is inserted, as BigQuery would."""
    send = Client.query

    def query(client, sql, job_config, **options):
        job = send(client, sql, job_config=job_config, **options)
        if job_config.destination:
            assert job_config.write_disposition == "WRITE_APPEND"
            bigquery.sql(f"INSERT INTO `{job_config.destination}` ({COLUMNS}) {sql}")
        return job

    monkeypatch.setattr(Client, "query", query)


@pytest.fixture
def loads(bigquery, monkeypatch):
    """The table of each load job. `loads.before` holds what happens just before the next ones."""

    class Loads(list):
        def __init__(self):
            self.before = []

    seen, load = Loads(), Client.load_table_from_file

    def watched(client, data, destination, **options):
        if seen.before:
            seen.before.pop(0)()
        seen.append(destination.rpartition(".")[2])
        return load(client, data, destination, **options)

    monkeypatch.setattr(Client, "load_table_from_file", watched)
    return seen


def names(bigquery):
    return {each.table_id for each in bigquery.client.list_tables("shop")}


def labels(store):
    return set(store.read(["labels"], None, None))


def write_when_due(store, entries):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_is_due", lambda *_, **__: True)
        store.write(entries)


def test_a_write_is_one_load_into_a_partitioned_table_and_no_dml(bigquery, store, loads):
    store.write([entry(number) for number in range(200)])
    store.write([entry(0, None)])
    assert loads == [FIRST, FIRST]
    assert bigquery.client.get_table(f"shop.{FIRST}").time_partitioning.field == "day"
    assert all(sql.startswith("SELECT") for sql in bigquery.statements)


def test_200_tables_checked_hourly_stay_within_the_load_quota(bigquery, project, loads, monkeypatch):
    bigquery.create("orders", "day DATE")
    settings = 'source = "shop"\ntable = "shop.orders"\nprofile = false\nmax_age = "1h"\n'
    tables = "".join(f"[tables.t{n}]\n{settings}" for n in range(200))
    history = f'[history]\nbigquery = "{bigquery.project}.shop"\n'
    project.configure(f'{history}[sources.shop]\nbigquery = "{bigquery.project}"\n{tables}')
    project.alert(0)
    assert len(project.monitor().history.store.read(["table_states"], None, None)) == 200
    assert 0 < 24 * len(loads) < 1500 / 10


def test_a_load_that_hits_the_rate_limit_is_sent_again(store, loads):
    def refuse():
        raise exceptions.Forbidden("slow down", errors=[{"reason": "rateLimitExceeded"}])

    loads.before = [refuse, refuse]
    store.write([entry(0)])
    assert labels(store) == {entry(0)}


def test_compaction_keeps_the_latest_rows_and_the_view(bigquery, store, destinations, monkeypatch):
    monkeypatch.setattr(module, "BATCH_DAYS", 1)
    undated = entry(9)._replace(day=None)
    store.write([entry(0, "1"), entry(1), entry(2), undated])
    store.write([entry(0, "2"), entry(1, None)])
    write_when_due(store, [entry(3)])
    assert names(bigquery) == {SECOND, "table_health", "table_metrics", "table_metric_groups", "table_findings"}
    assert labels(store) == {entry(0, "2"), entry(2), entry(3), undated}
    assert bigquery.sql(f"SELECT COUNT(*) FROM `{store.place}.{SECOND}`") == [(5,)]
    assert bigquery.sql(f"SELECT COUNT(*) FROM `{store.place}.table_health`") == [(0,)]


def test_an_interrupted_compaction_loses_nothing(bigquery, store, destinations, monkeypatch):
    store.write([entry(0), entry(1)])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "_move", Mock(side_effect=KeyboardInterrupt))
        write_when_due(store, [entry(2)])
    store.write([entry(1, None)])
    assert names(bigquery) >= {FIRST, SECOND} and labels(store) == {entry(0)}
    monkeypatch.setattr(module, "MOVE_TIME", timedelta(0))
    store.write([entry(3)])
    assert sum(name.startswith("healthlib_entries") for name in names(bigquery)) == 1
    assert labels(store) == {entry(0), entry(3)}


def test_no_table_is_dropped_unless_its_rows_have_arrived(store):
    store.write([entry(0)])
    with pytest.raises(HistoryError, match="nothing is lost"):
        write_when_due(store, [entry(1)])
    assert labels(store) == {entry(0)}


@pytest.mark.parametrize("dropped_first", [True, False])
def test_a_write_that_races_a_compaction_is_kept(store, destinations, loads, monkeypatch, dropped_first):
    store.write([entry(0)])
    other, delete, late = BigQueryStore(store.place), Client.delete_table, []
    if not dropped_first:  # the old table is dropped only after this write has landed in it
        monkeypatch.setattr(
            Client,
            "delete_table",
            lambda client, table, **rest: late.append(table) if FIRST in str(table) else delete(client, table, **rest),
        )
    loads.before = [lambda: write_when_due(other, [entry(1)])]
    store.write([entry(2)])
    for table in late:
        delete(store._gateway.client, table)
    assert labels(store) == {entry(0), entry(1), entry(2)}


def test_in_a_sandbox_no_day_can_expire(bigquery, store, monkeypatch):
    find = Client.get_dataset

    def in_sandbox(*arguments, **options):  # the emulator does not keep these
        dataset = find(*arguments, **options)
        dataset.default_table_expiration_ms = dataset.default_partition_expiration_ms = 60 * 86_400_000
        return dataset

    monkeypatch.setattr(Client, "get_dataset", in_sandbox)
    store.write([entry(0)])
    assert bigquery.client.get_table(f"shop.{FIRST}").time_partitioning is None


@pytest.mark.parametrize(
    ("age", "size", "life", "due"),
    [(14, 1, 60, False), (16, 1, 60, True), (400, 1, None, False), (0.5, 10**9, None, False), (2, 10**9, None, True)],
)
def test_a_table_moves_on_before_it_expires_or_once_it_is_large(age, size, life, due):
    created = datetime(2026, 1, 1, tzinfo=UTC)
    expiry = {"expirationTime": millis(created + timedelta(life))} if life else {}
    reference = {"projectId": "p", "datasetId": "d", "tableId": "t"}
    table = Table.from_api_repr(
        {"tableReference": reference, "creationTime": millis(created), "numBytes": str(size), **expiry}
    )
    assert module._is_due(table, created + timedelta(age), unfinished=False) is due


def test_a_table_that_lacks_a_new_column_is_read_and_gains_it(bigquery, store):
    store.write([entry(0)])
    [(note,)] = bigquery.sql(f"SELECT labels__note FROM `{store.place}.{FIRST}`")
    bigquery.client.delete_table(f"shop.{FIRST}")
    fields = [field for field in bigquery_sql.FIELDS if field.name != "labels__author"]
    bigquery.client.create_table(Table(f"{store.place}.{FIRST}", fields))
    assert (note, labels(BigQueryStore(store.place))) == ("", set())
    BigQueryStore(store.place).write([entry(1)])
    assert labels(BigQueryStore(store.place)) == {entry(1)}


def test_someone_elses_table_health_is_left_alone(bigquery, store):
    bigquery.create("table_health", "id INT64", [(1,)])
    with pytest.raises(HistoryError, match="healthlib did not make"):
        store.write([entry(0)])
    assert names(bigquery) == {"table_health"}


def test_the_apis_frame_comes_through_pandas_gbq_and_equals_that_of_duckdb(store, project, monkeypatch):
    def history():
        found = Project(project.monitor()).history(first=day(1))
        return found.sort_values(["partition_date", "column_name"], ignore_index=True)

    frame, frames, read = orders([10, 4, 0]), [], Mock(wraps=pandas_gbq.read_gbq)
    monkeypatch.setattr(pandas_gbq, "read_gbq", read)
    for settings in ("", f'[history]\nbigquery = "{store.place}"'):
        project.watch(frame, settings)
        assert history().empty
        project.run("profile", "--now", morning_after(2))
        frames.append(history())
    assert read.call_count == 1
    pd.testing.assert_frame_equal(*frames)
    assert frames[1][:5].set_index("column_name")["num_unique_values"].to_dict() == frame[10:].nunique().to_dict()
    project.watch(frame, f'where = "id > 0"\n{settings}')
    assert history().empty


def test_the_lease_of_a_dead_run_frees_itself_and_that_run_may_not_write(bigquery, store, monkeypatch):
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(lease, "LIFE_SECONDS", 0.3)
    monkeypatch.setattr(lease.Lease, "_keep_renewing", lambda self: None)
    with store.exclusive(), BigQueryStore(store.place).exclusive(), pytest.raises(HistoryError, match="taken over"):
        store.write([entry(0)])
    assert names(bigquery) == set()


def test_a_living_run_renews_its_lease(bigquery, store, monkeypatch):
    monkeypatch.setattr(lease, "LIFE_SECONDS", 0.3)

    def until():
        return int(bigquery.client.get_table("shop.healthlib_lease_1").labels["until_ms"])

    with store.exclusive():
        first, deadline = until(), time.monotonic() + 30
        while until() == first and time.monotonic() < deadline:
            time.sleep(0.05)
        assert until() > first


def test_waiting_for_the_lease_ends(store, monkeypatch):
    monkeypatch.setattr(lease, "WAIT", timedelta(0))
    with store.exclusive(), pytest.raises(HistoryError, match="Another run"), BigQueryStore(store.place).exclusive():
        pass


def test_a_history_that_may_not_be_read_is_not_empty(mock_bigquery):
    mock_bigquery.fail("GET", "/tables", 403, "accessDenied", "Access Denied: Dataset p:health")
    with pytest.raises(HistoryError, match=r"p\.health\. Permission denied"):
        labels(BigQueryStore("p.health"))


@pytest.mark.parametrize("configured", [None, "US"])
def test_every_job_runs_where_the_dataset_is(mock_bigquery, configured):
    mock_bigquery.locations["health"] = "EU"
    mock_bigquery.add_table(f"p.health.{FIRST}", schema={"fields": [x.to_api_repr() for x in bigquery_sql.FIELDS]})
    mock_bigquery.answer(bigquery_sql.CLOCK, "micros INT64", [[1]])
    store = BigQueryStore("p.health", configured)
    assert (store._micros(), store.read(["profiles"], None, None)) == (1, [])
    assert [job["jobReference"]["location"] for job in mock_bigquery.jobs.values()] == ["EU", "EU"]
