"""What is particular to Postgres, on a real server: its types, plans, permissions, faults and passwords."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta

import pytest

from healthlib.errors import QueryError, SourceError
from healthlib.model.days import DayRange
from healthlib.profiling.profiler import Profiler
from healthlib.sources.postgres import client as postgres_client
from healthlib.sources.postgres import source as module
from tests.support.engines import ENGINES, NOW, by_name, open_source
from tests.support.project import day, morning_after
from tests.support.servers import free_port

MINUTE = timedelta(minutes=1)

SAMPLES = {
    "1": "smallint, integer, bigint, real, double precision, numeric, numeric(5,2), money, oid, bit, varbit, boolean, "
    'xid, xid8, cid, text, varchar(3), char(3), name, "char", bytea, json, jsonb, jsonpath, xml, tsvector, tsquery',
    "2026-03-02 10:00": "date, timestamp, timestamp(0), timestamptz, time, timetz",
    "1 day": "interval",
    "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11": "uuid",
    "10.0.0.0/8": "inet, cidr",
    "08:00:2b:01:02:03": "macaddr, macaddr8",
    "(1,1)": "point, tid",
    "((0,0),(1,1))": "line, lseg, box, path, polygon",
    "<(0,0),1>": "circle",
    "empty": "int4range, int8range, numrange, tsrange, tstzrange, daterange",
    "{}": "int4multirange, datemultirange, integer[], text[], json[]",
    "16/B374D848": "pg_lsn",
    "10:20:10": "pg_snapshot",
    "pg_class": "regclass",
    "glad": "mood, mood_of_the_day",
    "5": "positive",
}


@pytest.fixture
def pg(project, postgres, monkeypatch):
    monkeypatch.setattr("healthlib.sources.postgres.connecting.FIRST_PAUSE", 0.01)
    return ENGINES["postgres"](project, postgres)


def watch_as(project, dsn):
    project.configure(f'[sources.shop]\npostgres = "{dsn}"\n[tables.orders]\nsource = "shop"\ntime_column = "day"')


def test_every_built_in_type(pg):
    typed = {type_: text for text, types in SAMPLES.items() for type_ in types.split(", ")}
    row = "('2026-03-02', " + ", ".join(f"'{text}'" for text in typed.values()) + ")"
    pg.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN mood_of_the_day AS mood;"
        "CREATE DOMAIN whole AS integer; CREATE DOMAIN positive AS whole CHECK (VALUE > 0);"
        f"CREATE TABLE orders (day date, {', '.join(f'{pg.quote(type_)} {type_}' for type_ in typed)});"
        f"INSERT INTO orders VALUES {row}, {row}; INSERT INTO orders (day) VALUES ('2026-03-02')"
    )
    [profile] = pg.measure().profiles
    found = by_name(profile)
    assert {name: (found[name].error, found[name].metrics.get("null_count")) for name in typed} == dict.fromkeys(
        typed, (None, 1)
    )
    assert {column.metrics.get("cardinality") for column in profile.columns} == {1, None}
    assert all("cardinality" in found[name].metrics for name in ("uuid", "bytea", "inet", "daterange", "mood"))
    assert (found["positive"].max, found["money"].max, found["timestamp"].max) == ("5", "1.00", "2026-03-02 10:00:00")
    assert profile.metrics["repeated_rows"] == 1


def test_values_beyond_what_python_or_a_float_holds(pg):
    pg.sql(
        "CREATE TABLE orders (day date, n numeric, at timestamptz, far date, r real); INSERT INTO orders VALUES "
        "('2026-03-02', 1e400, 'infinity', '5874897-12-31', 0.1), ('2026-03-02', 1e-400, '-infinity', 'infinity', 2),"
        "('2026-03-02', 'NaN', '2026-03-02 10:00+00', '4713-01-01 BC', 3), ('infinity', 1, NULL, NULL, NULL)"
    )
    found = by_name(pg.measure("placeholders = { r = [0.1] }").profiles[0])
    assert [found[name].metrics["not_finite_count"] for name in ("n", "at", "far")] == [1, 2, 1]
    assert (found["n"].max, found["far"].max, found["r"].min) == ("1" + "0" * 400, "5874897-12-31", "2.0")
    with pg.connect() as source:
        assert source.run_untrusted("SELECT min(far), max(far) FROM orders", MINUTE, 1).rows == [(date.min, date.max)]


def test_schemas_views_and_partitioned_tables(pg):
    pg.sql(
        'CREATE SCHEMA "Sales"; CREATE TABLE "Sales".orders (day date) PARTITION BY RANGE (day);'
        """CREATE TABLE "Sales".march PARTITION OF "Sales".orders FOR VALUES FROM ('2026-03-01') TO ('2026-04-01');"""
        """INSERT INTO "Sales".orders VALUES ('2026-03-02'); CREATE VIEW seen AS TABLE "Sales".orders;"""
        'CREATE MATERIALIZED VIEW kept AS TABLE "Sales".orders'
    )
    for table in ("sales.orders", '"Sales".orders', "Sales.march", "seen", "public.kept"):
        assert pg.measure(table=table).profiles[0].row_count == 1
    with pg.connect(table="Sales.orders") as source:
        assert source.list_tables(None) == ["Sales.orders", "public.kept", "public.seen"]
        assert source.describe().partition == "day"


def scans(node):
    own = [node] if node.get("Relation Name") else []
    return own + [scan for child in node.get("Plans", ()) for scan in scans(child)]


def test_a_query_uses_the_index_and_scans_once(pg):
    pg.sql(
        "CREATE TABLE orders AS SELECT TIMESTAMPTZ '2026-01-01Z' + n * INTERVAL '10 min' AS at, n, n::text AS s "
        "FROM generate_series(1, 30000) n; CREATE INDEX ON orders (at); ANALYZE orders"
    )
    with pg.connect('timezone = "Europe/Berlin"', time_column="at") as source:
        [query] = Profiler(source).queries(DayRange(day(0), day(1)))
        [([plan],)] = source.run(f"EXPLAIN (ANALYZE, FORMAT JSON) {query.sql}")
    [scan] = scans(plan["Plan"])
    assert scan["Node Type"] != "Seq Scan" and (scan["Actual Loops"], scan["Actual Rows"]) == (1, 2 * 144)


ROWS = "SELECT DATE '2025-12-01' + n / 300 AS day, n, md5(n::text) AS note FROM generate_series(0, 17999) n"
YEARS = "CREATE TABLE orders (day date, n int, note text) PARTITION BY RANGE (day);" + "".join(
    f"CREATE TABLE y{year} PARTITION OF orders FOR VALUES FROM ('{year}-01-01') TO ('{year + 1}-01-01');"
    for year in (2025, 2026)
)


@pytest.mark.parametrize(
    ("layout", "statements"),
    [
        (f"CREATE TABLE orders AS {ROWS}", 1),
        (f"CREATE TABLE raw AS {ROWS}; CREATE VIEW orders AS SELECT DISTINCT * FROM raw", 1),
        (f"{YEARS} INSERT INTO orders {ROWS}", 2),
        (f"CREATE TABLE orders AS {ROWS}; CREATE INDEX ON orders (day)", 20),
        (f"CREATE TABLE raw AS {ROWS}; CREATE INDEX ON raw (day); CREATE VIEW orders AS TABLE raw", 20),
        (f"{YEARS} INSERT INTO orders {ROWS}; CREATE INDEX ON orders (day)", 21),
    ],
    ids=["plain", "view", "by year", "indexed", "indexed view", "by year, indexed"],
)
def test_a_backfill_is_cut_only_where_no_row_is_then_read_again(pg, monkeypatch, layout, statements):
    monkeypatch.setattr(module.PostgresSource, "dialect", replace(module.DIALECT, rows_per_query=1000))
    monkeypatch.setattr(module, "ROWS_WORTH_SHARING", 1000)
    pg.sql(f"{layout}; ANALYZE")
    with pg.connect() as source:
        sent, run = [], source.run
        source.run = lambda sql: sent.append(sql) or run(sql)
        found = Profiler(source).measure(DayRange.ending(date(2026, 1, 29), 60), NOW)
        plans = [run(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}") for sql in sent if "healthlib_rows" in sql]
    read = [scan for [([plan],)] in plans for scan in scans(plan["Plan"])]
    rows = sum((each["Actual Rows"] + each.get("Rows Removed by Filter", 0)) * each["Actual Loops"] for each in read)
    assert [profile.row_count for profile in found.profiles] == [300] * 60
    assert (len(plans), rows) == (statements, 18_000)


def test_a_user_with_one_connection_is_measured_on_that(pg, project, monkeypatch):
    monkeypatch.setattr(module, "ROWS_WORTH_SHARING", 0)
    user = pg.server.new_user()
    pg.sql(f"CREATE TABLE orders AS {ROWS}; GRANT SELECT ON orders TO {user}; ALTER USER {user} CONNECTION LIMIT 1")
    watch_as(project, pg.server.dsn_of(user))
    with open_source(project) as source:
        assert Profiler(source).measure(DayRange.ending(date(2026, 1, 29), 1), NOW).profiles[0].row_count == 300


def once_it_sleeps(pg):
    """The process of the statement that is in pg_sleep."""
    while not (found := pg.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'")):
        time.sleep(0.01)
    return found[0][0]


def test_a_statement_gives_way_to_a_migration_and_runs_again(pg, monkeypatch):
    monkeypatch.setattr(postgres_client, "PATIENCE_SECONDS", 0.05)
    pg.sql("CREATE TABLE orders AS SELECT 60 AS seconds")
    with pg.connect(time_column=None) as source, ThreadPoolExecutor(1) as pool:
        running = pool.submit(source.run, "SELECT seconds FROM orders, pg_sleep(seconds)")
        once_it_sleeps(pg)
        pg.sql("SET lock_timeout = '20s'; ALTER TABLE orders ADD note text; UPDATE orders SET seconds = 0")
        assert running.result() == [(0,)]


@pytest.mark.parametrize("method", ["run", "run_cheaply"])
def test_a_cancelled_statement_is_not_called_slow(pg, method):
    with pg.connect() as source, ThreadPoolExecutor(1) as pool:
        running = pool.submit(getattr(source, method), "SELECT pg_sleep(60)")
        pg.sql(f"SELECT pg_cancel_backend({once_it_sleeps(pg)})")
        with pytest.raises(SourceError, match="An administrator or another program cancelled"):
            running.result()


WRITTEN = {
    "2026-03-02": 0,
    " 2026-03-02 23:59 ": 0,
    "2026-03-02T14:59:59.5Z": 0,
    "2026-03-02T15:00:00Z": 1,
    "2026-03-01 23:00:00-05:00": 0,
    "2026-03-04T01:00+1400": 1,
    "2024-02-29 00:00:00 UTC": -732,
    **dict.fromkeys(["2026-02-29", "2026-03-02 25:00", "yesterday", "", None]),
}


def test_iso_times_in_text_are_read_in_the_tables_zone(pg):
    pg.create({"day": "text"}, [(text,) for text in WRITTEN])
    with pg.connect('timezone = "Asia/Tokyo"') as source:
        profiler = Profiler(source)
        found = profiler.measure(DayRange(day(0), day(1)), NOW)
        counts = source.day_versions(profiler.relation, NOW, None)
    assert [each.row_count for each in found.profiles] == [4, 2]
    assert (counts.rows, counts.undated_rows) == (Counter(day(n) for n in WRITTEN.values() if n is not None), 5)


def test_every_day_of_the_calendar_in_text_is_read_and_no_other(pg):
    days = [f"{year}-{m:02}-{d:02}" for year in (1900, 2000, 2024, 2026) for m in range(14) for d in range(33)]
    real = set()
    for text in days:
        with suppress(ValueError):
            real.add(date.fromisoformat(text))
    pg.create({"day": "text"}, [(text,) for text in days])
    with pg.connect() as source:
        assert set(source.day_versions(Profiler(source).relation, NOW, None).rows) == real


def test_add_finds_iso_times_in_text_and_refuses_others(pg, project, monkeypatch):
    monkeypatch.setenv("SHOP_DSN", pg.server.dsn)
    pg.sql(
        "CREATE TABLE orders AS SELECT to_char(DATE '2026-03-02' + n / 9, 'YYYY-MM-DD') AS created_at, n "
        "FROM generate_series(0, 89) n; CREATE TABLE sales AS SELECT '2/3/2026' AS created_at"
    )
    assert project.run("add", pg.server.dsn, "--table", "orders", "--now", morning_after(9)).code == 0
    assert project.monitor().config.table("orders").time_column == "created_at"
    refused = project.run("add", pg.server.dsn, "--table", "sales", "--time-column", "created_at")
    assert refused.code == 2 and "no ISO time" in refused.text


@pytest.mark.parametrize(
    ("login", "words"),
    [
        ("ann:right@{0}/shop", None),
        ("ann:wrong@{0}/shop", "refused the user name or password"),
        ("ann:right@{0}/other", "its pooler knows no database of that name"),
        ("ann:right@{0}/gone", "it has no database of that name"),
    ],
)
def test_through_pgbouncer(pg, project, pgbouncer, login, words):
    pg.sql("CREATE TABLE orders AS SELECT DATE '2026-03-02' AS day")
    watch_as(project, f"postgresql://{login.format(pgbouncer)}")
    outcome = project.run("profile", "--now", morning_after(0))
    assert (outcome.code == 2 and words in outcome.text) if words else outcome.code == 0


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM orders; COMMIT",
        "WITH gone AS (DELETE FROM orders RETURNING 1) SELECT count(*) FROM gone",
        "SELECT empty_it()",
        "SELECT set_config('transaction_read_only', 'off', true), empty_it()",
        "SELECT * INTO copied FROM orders",
        "COPY orders TO STDOUT",
        "DO $$ BEGIN DELETE FROM orders; END $$",
    ],
)
def test_no_query_writes_even_as_a_superuser(pg, sql):
    pg.sql(
        "CREATE TABLE orders AS SELECT DATE '2026-03-02' AS day;"
        "CREATE FUNCTION empty_it() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1'"
    )
    with pg.connect() as source:
        with pytest.raises(QueryError):
            source.run_untrusted(sql, MINUTE, 2)
        assert source.run("SELECT count(*) FROM orders") == [(1,)]
        assert source.list_tables(None) == ["public.orders"]


def test_a_function_that_writes_is_named_as_the_cause(pg):
    pg.sql("CREATE TABLE orders (); CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING 1'")
    with pg.connect() as source, pytest.raises(QueryError, match="a function that it calls would write"):
        source.run_untrusted("SELECT f()", MINUTE, 2)


def test_healthlibs_own_statements_are_read_only_and_single_too(pg):
    with pg.connect() as source:
        for sql in ("CREATE TABLE made ()", "SELECT 1; COMMIT; CREATE TABLE made ()"):
            with pytest.raises(QueryError):
                source.run(sql)
        assert source.list_tables(None) == []


def test_a_slow_query_is_stopped(pg):
    with pg.connect() as source, pytest.raises(SourceError, match="raise timeout"):
        source.run_untrusted("SELECT set_config('statement_timeout', '0', false), pg_sleep(60)", MINUTE / 600, 2)


def test_a_dropped_connection_is_retried(pg):
    with pg.connect() as source:
        [(first,)] = source.run("SELECT pg_backend_pid()")
        pg.sql(f"SELECT pg_terminate_backend({first}, 10000)")
        assert source.run("SELECT pg_backend_pid()") != [(first,)]


def test_permissions(pg, project):
    user = pg.server.new_user()
    pg.sql("CREATE TABLE orders AS SELECT DATE '2026-03-02' AS day, 1 AS salary")
    watch_as(project, pg.server.dsn_of(user))
    assert "Permission denied for public.orders" in project.run("profile", "--now", morning_after(0)).err
    pg.sql(f"GRANT SELECT (day) ON orders TO {user}")
    outcome = project.run("profile", "--now", morning_after(0))
    assert outcome.code == 0 and "1 column that this user may not read" in outcome.err
    pg.sql("ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    with open_source(project) as source:
        assert "Row-level security" in source.describe().notes[0]


@pytest.mark.parametrize(
    ("dsn", "words"),
    [
        ("postgresql://postgres:hunter2@127.0.0.1:{port}/postgres", "refused the user name or password"),
        ("postgresql://postgres@127.0.0.1:{port}/postgres", "asks for a password"),
        ("postgresql://postgres:{password}@127.0.0.1:{port}/hunter2", "no database of that name"),
        ("postgresql://postgres:hunter2@127.0.0.1:{closed}/postgres", "does not answer"),
        ("postgresql://postgres:hunter2%zz@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("host=127.0.0.1 port=hunter2", "invalid"),
        ("host=127.0.0.1 port={port} password=my hunter2", "not a Postgres connection string"),
    ],
)
def test_a_failed_connection_says_why_and_shows_no_password(pg, project, webhook, dsn, words):
    watch_as(project, dsn.format(port=pg.server.port, password=pg.server.password, closed=free_port()))
    outcome = project.alert(0)
    assert outcome.code == 2 and words in outcome.text
    told = outcome.text + json.dumps(webhook.requests) + repr(list(project.monitor().history.store.everything()))
    assert "hunter2" not in told and pg.server.password not in told


@pytest.mark.parametrize("value", ["note::int", "note::regclass", "complain(note)"])
def test_an_error_quotes_no_cell(pg, value):
    pg.sql(
        "CREATE TABLE orders AS SELECT 'ann' AS note;"
        "CREATE FUNCTION complain(text) RETURNS int LANGUAGE plpgsql AS 'BEGIN RAISE ''bad: %'', $1; END'"
    )
    with pg.connect() as source, pytest.raises(QueryError) as caught:
        source.run_untrusted(f"SELECT {value} FROM orders", MINUTE, 2)
    assert "ann" not in str(caught.value)
