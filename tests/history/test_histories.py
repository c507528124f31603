"""What every history must get right, on DuckDB, Postgres and the BigQuery emulator, and copying between them."""

import threading
from datetime import date, datetime, timedelta

import duckdb
import pytest
from psycopg.rows import dict_row

from healthlib.errors import HistoryError
from healthlib.history import copying
from healthlib.history.bigquery import lease
from healthlib.history.bigquery.store import BigQueryStore
from healthlib.history.columns import Type
from healthlib.history.duckdb.store import DuckDBStore
from healthlib.history.postgres import lock
from healthlib.history.postgres.store import PostgresStore
from healthlib.history.schema import SCHEMA
from healthlib.history.store import Entry
from healthlib.model.days import DayRange
from healthlib.sources.dialect import name_of
from healthlib.sources.postgres import connecting
from tests.support import old_history
from tests.support.plain_history import PlainStore
from tests.support.project import day, morning_after, orders

ODD = 'it\'s "odd" \\ `é`\n日本'


def label(table, when, note):
    return Entry("labels", table, when, "", ("expected", note, "", None, None, None, None, None))


ENTRIES = [
    label("orders", day(0), "first"),
    label("orders", day(1), "second"),
    label(ODD, date(1999, 1, 1), ODD)._replace(key=ODD),
    Entry("runs", "", None, "", (datetime(2026, 3, 2, 1, 2, 3, 4), 0)),
]


class Place:
    """Where a history can be kept. Each `open` stands for another machine."""

    def __init__(self, folder, emulator):
        self.path, self.emulator = folder / "kept.duckdb", emulator
        self.dataset = emulator and f"{emulator.project}.health"
        self.settings = f'[history]\nbigquery = "{self.dataset}"' if emulator else '[history]\npath = "kept.duckdb"'

    def open(self):
        return BigQueryStore(self.dataset) if self.emulator else DuckDBStore(self.path, timedelta(seconds=20))

    def view(self, name="table_health"):
        if self.emulator:
            found = self.emulator.client.query_and_wait(f"SELECT * FROM `{self.dataset}.{name}`")
            return [dict(row) for row in found]
        with duckdb.connect(self.path, read_only=True) as connection:
            return connection.sql(f"SELECT * FROM {name}").to_arrow_table().to_pylist()

    def write_old(self, version, rows):
        if self.emulator:
            old_history.write_to_bigquery(self.emulator.client, self.dataset, version, rows)
        else:
            old_history.write_to_file(self.path, version, rows)

    def pretend_newer_format(self):
        if self.emulator:
            self.emulator.client.create_table(f"{self.dataset}.healthlib_entries_v99_000002")
        else:
            with duckdb.connect(self.path) as connection:
                connection.execute("UPDATE healthlib_format SET version = 99")


class PlainPlace(Place):
    """The stand-in that most quick tests use."""

    def open(self):
        return PlainStore(self.path, timedelta(seconds=20))

    def pretend_newer_format(self):
        self.open().save(99, {})


class PostgresPlace(Place):
    """Its user owns one schema, and has no other right."""

    SCHEMA = 'Team "a" 100%'

    def __init__(self, server, monkeypatch):
        self.server, self.emulator, self.user = server, None, server.new_user()
        self.schema, self.dsn = name_of(self.SCHEMA), server.dsn_of(self.user)
        server.sql(f"CREATE SCHEMA {self.schema} AUTHORIZATION {self.user}")
        monkeypatch.setenv("HISTORY_DSN", self.dsn)
        monkeypatch.setattr(lock, "POLL_SECONDS", 0.05)
        monkeypatch.setattr(connecting, "FIRST_PAUSE", 0.01)
        self.settings = f"[history]\npostgres = '${{HISTORY_DSN}}'\nschema = '{self.SCHEMA}'"

    def open(self, dsn=None, wait=20):
        return PostgresStore(dsn or self.dsn, self.SCHEMA, timedelta(seconds=wait))

    def view(self, name="table_health"):
        with self.server.connect() as connection:
            return connection.cursor(row_factory=dict_row).execute(f"SELECT * FROM {self.schema}.{name}").fetchall()

    def pretend_newer_format(self):
        self.server.sql(f"UPDATE {self.schema}.healthlib_format SET version = 99")


OLDER = ["duckdb", pytest.param("bigquery", marks=pytest.mark.full)]  # those that have held an older format
REAL = [*OLDER, "postgres"]
on_every_store = pytest.mark.parametrize("place", [*REAL, "plain"], indirect=True)


@pytest.fixture(params=REAL)
def place(request, tmp_path, monkeypatch):
    return place_of(request, tmp_path, monkeypatch)


@pytest.fixture(params=OLDER)
def older_place(request, tmp_path, monkeypatch):
    return place_of(request, tmp_path, monkeypatch)


def place_of(request, tmp_path, monkeypatch):
    if request.param == "postgres":
        return PostgresPlace(request.getfixturevalue("postgres"), monkeypatch)
    if request.param == "plain":
        return PlainPlace(tmp_path, None)
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.05)
    return Place(tmp_path, request.getfixturevalue("bigquery") if request.param == "bigquery" else None)


def held(store):
    return {entry for batch in store.everything() for entry in batch}


@on_every_store
def test_a_history_that_does_not_exist_reads_as_empty(place):
    assert place.open().read(["labels"], None, None) == []
    assert held(place.open()) == set()


@on_every_store
def test_reads_are_narrowed_by_kind_table_and_day(place):
    first, second, odd, run = ENTRIES
    place.open().write(ENTRIES)
    store = place.open()
    assert held(store) == set(ENTRIES)
    assert store.read(["labels"], [ODD], None) == [odd]
    assert store.read(["labels"], [], None) == []
    assert set(store.read(["labels", "runs"], None, DayRange(day(1), date.max))) == {second, run}
    assert store.read(["labels"], ["orders"], DayRange(date.min, day(0))) == [first]


@on_every_store
def test_every_column_gives_back_what_it_was_given(place):
    examples = {
        Type.TEXT: [f"{ODD}\0\uffff0\uffff", ""],
        Type.INTEGER: [2**62 + 1, 0],
        Type.FLOAT: [0.1 + 0.2, -1e300],
        Type.BOOLEAN: [True, False],
        Type.DATE: [date(1000, 1, 1), date(8999, 12, 31)],
        Type.TIME: [datetime(2026, 3, 2, 1, 2, 3, 4), datetime(1970, 1, 1)],
        Type.BYTES: [bytes(range(256)), b""],
    }
    entries = {
        Entry(kind, "orders", None, str(n), tuple([*examples[type_], None][n] for type_ in columns.values()))
        for kind, columns in SCHEMA.items()
        for n in range(3)
    }
    place.open().write(list(entries))
    assert held(place.open()) == entries


@on_every_store
def test_the_latest_write_wins_and_changes_the_revision(place):
    first, second = ENTRIES[:2]
    revisions = [place.open().revision()]
    for entries in ([first, second], [label("orders", day(0), "new"), second.deletion]):
        place.open().write(entries)
        revisions.append(place.open().revision())
    assert held(place.open()) == {label("orders", day(0), "new")}
    assert len(set(revisions)) == 3
    place.open().write([second])
    assert second in held(place.open())


@on_every_store
def test_a_write_that_fails_leaves_nothing(place):
    place.open().write(ENTRIES[:1])
    with pytest.raises(HistoryError):
        place.open().write([ENTRIES[1], ENTRIES[2]._replace(day="not a day")])
    assert held(place.open()) == {ENTRIES[0]}


@on_every_store
def test_a_newer_format_is_refused(place):
    place.open().write(ENTRIES)
    place.pretend_newer_format()
    for use in (held, lambda store: store.write(ENTRIES)):
        with pytest.raises(HistoryError, match=r"has format 99.*Upgrade healthlib"):
            use(place.open())


@on_every_store
def test_one_run_at_a_time(place):
    events, waiting = [], threading.Event()

    def second_run():
        waiting.set()
        with place.open().exclusive():
            events.append("second")

    other = threading.Thread(target=second_run)
    with place.open().exclusive():
        other.start()
        waiting.wait()
        other.join(0.7)
        events.append("first")
    other.join()
    assert events == ["first", "second"]


def test_runs_on_other_machines_share_incidents_and_the_view(place, project, webhook):
    frame = orders([30, 30, 2])
    limit = '[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 5"\n'
    project.watch(frame, f"{limit}{place.settings}")
    assert [project.alert(2).code, project.alert(2).code] == [1, 1]
    assert len(webhook.accepted) == 1
    viewed = [{**row, "partition_date": str(row["partition_date"])} for row in place.view()]
    printed = project.run("history", "--json").json
    assert len(viewed) == 3 * len(frame.columns)
    assert sorted(viewed, key=lambda row: repr(sorted(row.items()))) == sorted(
        printed, key=lambda row: repr(sorted(row.items()))
    )
    assert list(viewed[0]) == list(printed[0])
    amount = next(row for row in viewed if row["column_name"] == "amount" and row["partition_date"] == str(day(0)))
    assert (amount["num_rows"], float(amount["max_value"])) == (30, frame["amount"][:30].max())


def test_a_history_is_copied_to_bigquery_and_back(bigquery, project):
    project.watch(orders([20, 20]))
    project.run("profile", "--now", morning_after(1))
    original = project.monitor().history.store
    original.write(ENTRIES[2:])
    there, back = f"bigquery://{bigquery.project}/health", project.folder / "back.duckdb"
    copied = project.run("copy-history", there)
    assert copied.code == 0 and f'bigquery = "{bigquery.project}.health"' in copied.out
    assert project.run("copy-history", back, "--source", there).code == 0
    assert held(DuckDBStore(back, timedelta(seconds=5))) == held(original) >= set(ENTRIES[2:])


@on_every_store
def test_an_interrupted_copy_resumes_but_other_histories_are_refused(place, tmp_path, monkeypatch):
    monkeypatch.setattr("healthlib.history.store.BATCH_DAYS", 2)
    source = DuckDBStore(tmp_path / "source.duckdb", timedelta(seconds=5))
    source.write(ENTRIES)
    place.open().write(ENTRIES[:1])
    assert copying.copy_history(source, place.open()) == copying.Copied(4, 1)
    source.write([label("orders", day(0), "new"), label("orders", day(5), "more")])
    with pytest.raises(HistoryError, match=r"holds 1 record .* cannot be mixed"):
        copying.copy_history(source, place.open())
    assert held(place.open()) == set(ENTRIES)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("my-project.table_health", "bigquery://PROJECT/DATASET"),
        ("bigquery://my-project", "not a BigQuery dataset"),
        ("{folder}/new.duckdb", "There is no history at"),
        ("{folder}/data/history.duckdb", "Name another place"),
    ],
)
def test_copying_names_a_wrong_place(project, target, message):
    project.watch(orders([1]))
    outcome = project.run("copy-history", target.format(folder=project.folder))
    assert outcome.code == 2 and message in outcome.err
    assert not list(project.folder.rglob("*.duckdb"))
