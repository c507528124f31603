"""`healthlib add`: what it picks, what it asks, and what it leaves alone."""

import os
import tomllib
from datetime import date
from urllib.parse import quote

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from healthlib.config import parse
from healthlib.errors import ConfigError
from healthlib.tasks.add.places import locate
from tests.support.project import day, morning_after, orders

COLUMNS = "day DATE, id INT64, channel STRING, amount FLOAT64, email STRING"


@pytest.fixture
def add(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return lambda *arguments, after=9: project.run("add", *arguments, "--now", morning_after(after))


def saved(project, section="tables"):
    return tomllib.loads(project.path.read_text())[section]


def test_it_writes_the_config_backfills_and_says_what_it_found(project, add):
    project.save(orders([100] * 40 + [0] + [100] * 4))
    outcome = add("orders.parquet", after=44)
    assert outcome.code == 0
    assert saved(project) == {"orders": {"file": "orders.parquet", "time_column": "day", "key": ["id"]}}
    for words in ("Time column: day", "Key: id", "45 days", "4,400 rows", f"{day(40)}  ", "healthlib dashboard"):
        assert words in outcome.out
    assert len({row["partition_date"] for row in project.run("history", "--json").json}) == 45
    assert project.alert(44).code == 0


def test_comments_stay_and_a_table_is_not_added_twice(project, add):
    project.configure('# mine\ntimezone = "Europe/Berlin"  # home\n')
    project.save(orders([20] * 10))
    assert add("orders.parquet", "--json").json["tables"][0]["rows"] == 200
    before = project.path.read_text()
    assert before.startswith('# mine\ntimezone = "Europe/Berlin"  # home\n')
    assert "already watched, as orders" in add("./orders.parquet").err
    assert project.path.read_text() == before
    assert add("orders.parquet", "--name", "all of it", "--whole", "--key", "DAY", "--key", "id").code == 0
    assert saved(project)["all of it"] == {"file": "orders.parquet", "key": ["day", "id"]}


@pytest.mark.parametrize(
    ("times", "picked"),
    [
        (["updated_at", "created_at", "paid_at"], "created_at"),
        (["ShipDate", "OrderDate", "paid_on"], "OrderDate"),
        (["birth_date", "seen"], "seen"),
        (["paid_at", "packed_at"], None),
        (["birth_date"], None),
    ],
)
def test_the_time_column_is_picked_or_asked_for(project, add, times, picked):
    frame = orders([5] * 10)
    project.save(frame.drop(columns="day").assign(**dict.fromkeys(times, frame["day"])))
    outcome = add("orders.parquet")
    if picked:
        assert saved(project)["orders"]["time_column"] == picked
    else:
        assert (outcome.code, project.path.exists()) == (2, False)
        assert all(words in outcome.err for words in ("--time-column", *times))


def test_a_table_without_times_is_measured_whole(project, add):
    project.save(orders([20]).drop(columns="day").assign(response_time=45_000))
    assert "measured once a day" in add("orders.parquet").out
    assert "time_column" not in saved(project)["orders"]


def test_a_time_in_numbers_is_found(project, add):
    project.save(orders([5] * 10).assign(day=lambda frame: [int(f"{each:%Y%m%d}") for each in frame["day"]]))
    assert add("orders.parquet", "--json").json["tables"][0]["days"] == 10


def test_unclear_dates_are_asked_about(project, add):
    frame = orders([5] * 10).assign(day=lambda frame: [f"{each:%d/%m/%Y}" for each in frame["day"]])
    frame.to_csv(project.folder / "orders.csv", index=False)
    assert "--date-format" in add("orders.csv").err
    assert add("orders.csv", "--date-format", "%d/%m/%Y", "--json").json["tables"][0]["days"] == 10


@pytest.mark.parametrize(
    ("table", "name", "values", "is_key"),
    [
        ("orders_raw", "OrderID", range(300), True),
        ("export", "invoice_no", range(300), True),
        ("orders", "id", [*range(299), 298], True),  # one real duplicate
        ("orders", "amount", range(300), False),
        ("orders", "customer_id", range(300), False),
        ("product_views", "product_id", [*range(290), *range(10)], False),
        ("orders", "order_id", [number // 2 for number in range(300)], False),
        ("orders", "id", [None if number % 7 == 0 else str(number) for number in range(300)], False),
    ],
)
def test_only_an_identifier_is_a_key(project, add, table, name, values, is_key):
    project.save(pd.DataFrame({name: values, "day": orders([10] * 30)["day"]}), table)
    add(f"{table}.parquet", after=29)
    assert saved(project)[table].get("key") == ([name] if is_key else None)


@pytest.mark.parametrize("stray", [None, date(2099, 1, 1), day(250), day(499)])
def test_data_that_has_ended_gets_its_last_day(project, add, stray):
    frame = orders([30] * 20)
    project.save(pd.concat([frame, frame[:1].assign(day=stray, id=1)]) if stray else frame)
    outcome = add("orders.parquet", "--json", after=499)
    assert saved(project)["orders"]["until"] == day(19)
    assert outcome.json["tables"][0]["rows"] == 600
    assert project.alert(499).code == 0


def test_the_last_day_is_a_local_one(project, add):
    project.save(pd.DataFrame({"at": pd.date_range(end="2025-06-30 22:30Z", periods=100, freq="h")}))
    add("orders.parquet", "--timezone", "Europe/Berlin")
    assert saved(project)["orders"]["until"] == date(2025, 7, 1)


def test_a_load_that_stopped_days_ago_is_late_after_a_week(project, add):
    frame = orders([100] * 40)
    project.save(pd.concat([frame, frame[:1].assign(day=date(2099, 1, 1))]))
    outcome = add("orders.parquet", after=43)
    assert "until" not in saved(project)["orders"]
    assert f"no rows after {day(39)}" in outcome.out
    assert [project.alert(number).code for number in (43, 52)] == [0, 1]


def test_a_glob_is_named_and_kept_relative_to_the_config(project, add, monkeypatch):
    (folder := project.folder / "in").mkdir()
    for number in range(3):
        orders([0] * number + [5]).to_csv(folder / f"sales_{day(number)}.csv", index=False)
    monkeypatch.chdir(folder)
    assert "quotes" in add("a.csv", "b.csv").err
    assert add("sales_2026-*.csv", "--json", after=2).json["tables"][0]["rows"] == 15
    assert saved(project)["sales"]["file"] == "in/sales_2026-*.csv"


def test_a_pattern_adds_the_tables_that_it_can(project, add):
    project.save(orders([5] * 10))
    project.sql(
        "CREATE TABLE orders_eu AS FROM 'orders.parquet'; CREATE VIEW orders_us AS FROM orders_eu;"
        "CREATE TABLE orders_odd AS SELECT day AS a, day AS b FROM orders_eu; CREATE TABLE users AS FROM orders_eu"
    )
    assert "orders_eu, orders_odd, orders_us, users" in add("shop.duckdb").err
    outcome = add("shop.duckdb", "--table", "orders_*")
    assert (outcome.code, list(saved(project))) == (2, ["orders_eu", "orders_us"])
    assert "orders_odd was not added" in outcome.err
    outcome = add("shop", "--table", "*", "--whole", "--json")
    assert (outcome.code, outcome.json["already_watched"]) == (0, ["orders_eu", "orders_us"])
    assert saved(project, "sources") == {"shop": {"duckdb": "shop.duckdb"}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing.csv"], "There is no file"),
        (["nothing.duckdb"], "There is no DuckDB database"),
        (["shop.duckdb", "--table", "order"], "Did you mean 'orders'"),
        (["shop.duckdb", "--table", "x*"], "No table matches"),
        (["orders.parquet", "--time-column", "dya"], "Did you mean 'day'"),
        (["orders.parquet", "--time-column", "email"], "can be read as dates"),
        (["orders.parquet", "--key", "ids"], "Did you mean 'id'"),
        (["orders.parquet", "--until", "2020-01-01"], "no day to measure"),
        (["orders.parquet", "--timezone", "Berlin"], "not a time zone"),
        (["orders.parquet", "--whole", "--time-column", "day"], "--whole"),
        (["bigquery://project"], "bigquery://project/dataset/table"),
        (["mysql://ann:hunter2@127.0.0.1/shop"], "cannot read that kind of address"),
        (["ann:hunter2@127.0.0.1/shop"], "cannot read that kind of address"),
        (["postgresql://ann:hunter2/@x@127.0.0.1/shop"], "%2F"),
    ],
)
def test_a_failed_add_changes_nothing(project, add, arguments, message):
    project.configure("# mine\n")
    project.save(orders([5] * 10))
    project.sql("CREATE TABLE orders AS FROM 'orders.parquet'")
    outcome = add(*arguments)
    assert (outcome.code, project.path.read_text()) == (2, "# mine\n")
    assert message in outcome.err
    assert "hunter2" not in outcome.text


@given(
    st.text(st.sampled_from("Zq:/@?&=#%' \\$"), min_size=1, max_size=10).map(lambda text: f"Z{text}Z"),
    st.sampled_from(["login", "query", "pairs"]),
    st.booleans(),
)
def test_no_password_is_written(tmp_path, password, style, escaped):
    if style == "pairs":
        written = password.replace("\\", "\\\\").replace("'", "\\'")
        where = f"host=db password='{written}' dbname=shop"
    else:
        written = quote(password, safe="") if escaped or style == "query" else password
        where = f"postgres://ann:{written}@db/shop" if style == "login" else f"postgresql://db/shop?password={written}"
    try:
        place = locate(where, parse("", tmp_path / "healthlib.toml"), {})
    except ConfigError as error:
        assert not escaped and "Z" not in str(error)
    else:
        assert "Z" not in repr(place)
        assert place.keys["postgres"].replace("${SHOP_PASSWORD}", written) == place.secret


@pytest.fixture
def shop(postgres):
    postgres.sql(
        "CREATE SCHEMA sales; CREATE TABLE sales.orders AS SELECT n AS order_id, n % 7 AS items, "
        f"timestamptz '{day(0)} 00:00Z' + n * interval '1 hour' AS created_at FROM generate_series(0, 239) AS n;"
        "CREATE VIEW sales.big_orders AS SELECT * FROM sales.orders WHERE items > 2; CREATE TABLE other (x int)"
    )
    return postgres


def test_postgres_keeps_its_password_out_of_the_config(project, add, shop, monkeypatch):
    outcome = add(shop.dsn, "--table", "sales.*")
    variable = f"{shop.name.upper()}_PASSWORD"
    assert outcome.code == 0, outcome.text
    assert list(saved(project)) == ["big_orders", "orders"]
    expected = {"source": shop.name, "table": "sales.orders", "time_column": "created_at", "key": ["order_id"]}
    assert saved(project)["orders"] == expected
    assert f"export {variable}" in outcome.err
    assert variable not in os.environ
    again = add(f"{shop.dsn}/sales.orders", "--name", "again")
    assert (again.code, list(saved(project, "sources"))) == (0, [shop.name])
    written = b"".join(file.read_bytes() for file in project.folder.rglob("*") if file.is_file())
    assert shop.password not in outcome.text + again.text + written.decode("latin-1")
    monkeypatch.setenv(variable, shop.password)
    assert project.alert(9).code == 0


def test_postgres_from_a_variable_and_with_a_wrong_password(project, add, shop, monkeypatch):
    outcome = add(shop.dsn_of("postgres", "wr0ng-one"), "--table", "sales.orders")
    assert (outcome.code, project.path.exists(), "wr0ng-one" in outcome.text) == (2, False, False)
    monkeypatch.setenv("DATABASE_URL", shop.dsn)
    assert add(shop.dsn, "--table", "sales.orders").code == 0
    assert saved(project, "sources") == {shop.name: {"postgres": "${DATABASE_URL}"}}


def test_bigquery_goes_by_the_partition_column(project, add, bigquery):
    frame = orders([6] * 10)
    columns = f"{COLUMNS}, created_at DATE"
    bigquery.create("orders", columns, frame.assign(created_at=day(0)), partition="day", require_filter=True)
    outcome = add(f"bigquery://{bigquery.project}/shop/orders", "--json")
    assert (outcome.code, outcome.json["tables"][0]["rows"]) == (0, 60)
    expected = {"source": bigquery.project, "table": "shop.orders", "time_column": "day", "key": ["id"]}
    assert saved(project)["orders"] == expected
    exploring = {sql for sql in bigquery.statements if "AS timed" in sql or "AS keyed" in sql}
    assert len(exploring) == 2
    assert not any("email" in sql for sql in exploring)


def test_bigquery_by_pattern_with_shards_and_ended_data(project, add, bigquery):
    bigquery.create("orders", COLUMNS, orders([6] * 3))
    for number in range(2):
        bigquery.create(f"events_{day(number):%Y%m%d}", "name STRING", [("open",), ("close",)])
    outcome = add(f"bigquery://{bigquery.project}/shop/*", after=200)
    assert outcome.code == 0, outcome.text
    found = {name: (keys["table"], keys["time_column"], keys["until"]) for name, keys in saved(project).items()}
    assert found == {"events": ("shop.events_*", "_TABLE_SUFFIX", day(1)), "orders": ("shop.orders", "day", day(2))}


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_a_table_is_watched_once_however_it_is_spelt(project, request, engine):
    server = request.getfixturevalue("postgres") if engine == "postgres" else project
    where, schema = (server.dsn, "public") if engine == "postgres" else (project.folder / "shop.duckdb", "main")
    rows = f"SELECT DATE '{day(0)}' AS day"
    server.sql(f"CREATE SCHEMA old; CREATE TABLE old.orders AS {rows}; CREATE TABLE orders AS {rows}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POSTGRES_PASSWORD", getattr(server, "password", ""))
        assert project.run("add", where, "--table", "orders").code == 0
        for spelling in (f"{schema}.orders", "ORDERS"):
            assert "already watched, as orders" in project.run("add", where, "--table", spelling).err
        found = project.run("add", where, "--table", "*", "--json").json
    assert (found["already_watched"], len(found["tables"])) == (["orders"], 1)
    assert [each.address for each in project.monitor().config.select()] == ["orders", "old.orders"]


def test_a_private_column_adds_to_the_default_ones(project):
    project.configure('[defaults]\nprivate = ["channel"]\n')
    project.save(orders([50] * 3))
    assert project.run("add", project.folder / "orders.parquet", "--private", "amount").code == 0
    monitor = project.monitor()
    columns = [x for each in monitor.history.profiles(monitor.config.table("orders")) for x in each.columns]
    assert {each.name for each in columns if each.max or each.values} == {"day", "id"}
