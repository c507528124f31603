"""The small languages inside the config."""

from contextlib import suppress
from datetime import datetime, time, timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from healthlib.config.queries import MAX_QUERY_CHARACTERS, bind, vet, vet_confined
from healthlib.config.values import parse_clock, parse_duration, parse_limit, parse_number, parse_zone
from healthlib.errors import ConfigError

DIALECTS = ["duckdb", "postgres", "bigquery"]
LITERALS = {"day": "D", "day_start": "S", "day_end": "E"}


@pytest.mark.parametrize(
    ("text", "op", "bound"),
    [
        ("<4", "<", 4),
        (" >= 5 % ", ">=", Decimal("0.05")),
        ("== -1.5e3", "=", -1500),
        ("<> 0", "!=", 0),
        ("≤ 1_000", "<=", 1000),
        ("> 9007199254740993", ">", 9007199254740993),
        ("< 2026-02-25", "<", datetime(2026, 2, 25)),
        ("Any  Rows", ">", 0),
    ],
)
def test_limits(text, op, bound):
    assert (parse_limit(text).op, parse_limit(text).bound) == (op, bound)


@pytest.mark.parametrize("text", ["4", "> nan", "> 1e999", "> 1,5", "=> 3", "> 1 or 2", "> 0001-01-01T00:00+09:00"])
def test_what_is_no_limit_is_refused(text):
    with pytest.raises(ValueError, match="is not a condition"):
        parse_limit(text)


@given(st.integers(-(10**20), 10**20), st.integers(-1, 1))
def test_each_operator_means_what_it_says(bound, step):
    truths = {">": step > 0, ">=": step >= 0, "<": step < 0, "<=": step <= 0, "=": step == 0, "!=": step != 0}
    assert {op: parse_limit(f"{op} {bound}").holds(Decimal(bound + step)) for op in truths} == truths


@given(st.integers(0, 400), st.integers(0, 99), st.integers(0, 99), st.integers(1, 99))
def test_a_duration_is_the_sum_of_its_parts(days, hours, minutes, seconds):
    wanted = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    assert parse_duration(f"{days}d{hours}h{minutes}m{seconds}s") == wanted
    assert parse_duration(f"{days} days {hours} Hours {minutes}min {seconds} seconds") == wanted


@pytest.mark.parametrize("text", ["", "24", "-1h", "0s", "1 month", "1h30", "1.2.3h", "9999999999999h", 24])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match=r"not a duration|must be from"):
        parse_duration(text)


@given(st.times())
def test_a_time_of_day_reads_back(clock):
    assert parse_clock(f"{clock:%H:%M:%S}") == clock.replace(microsecond=0)
    assert parse_clock(f"{clock.hour}:{clock:%M}") == time(clock.hour, clock.minute)


@given(st.text() | st.text("0123456789.:-+e%<>=hmsT _", max_size=12))
def test_any_text_is_parsed_or_refused(text):
    number = parse_number(text)
    assert number is None or number.is_finite()
    for parser, kind in ((parse_duration, timedelta), (parse_clock, time), (parse_zone, str)):
        with suppress(ValueError):
            assert isinstance(parser(text), kind)
    with suppress(ValueError):
        assert parse_limit(parse_limit(text).text) == parse_limit(text)


@pytest.mark.parametrize(
    ("sql", "bound"),
    [
        ("select 1 where d=:day or d between :DAY_START and :day_end", "select 1 where d=(D) or d between (S) and (E)"),
        ("select :day::timestamp, x::day, :days", "select (D)::timestamp, x::day, :days"),
        (
            "select ':day', \":day\", $$ :day $$, /* :day */ 'é😀', :day",
            "select ':day', \":day\", $$ :day $$, /* :day */ 'é😀', (D)",
        ),
        ("select x[1:day], {'a':day}, {'a': :day}", "select x[1:day], {'a':day}, {'a': (D)}"),
        ("-- :day\r\nselect :day; -- done\n;", "select (D)"),
        ("select 'a;'", "select 'a;'"),
    ],
)
def test_only_parameters_are_filled_in(sql, bound):
    assert bind(sql, "duckdb", LITERALS) == bound


@given(st.lists(st.sampled_from([":day", "''", "--", "/*", ";", "\n", '"', "é", "$$", " "])).map("".join))
def test_a_string_is_left_as_it_is(inside):
    for dialect in ("duckdb", "postgres"):
        assert bind(f"select '{inside}', :day", dialect, LITERALS) == f"select '{inside}', (D)"


def test_strings_end_where_the_engine_ends_them():
    assert bind(r"select 'a\', :day", "postgres", LITERALS) == r"select 'a\', (D)"
    assert bind(r"select 'a\', :day', :day # :day", "bigquery", LITERALS) == r"select 'a\', :day', (D)"


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "sql",
    [
        "delete from t",
        "drop table t",
        "create table u as select 1",
        "select 1; commit; begin read write; insert into t values (1)",
        "with gone as (delete from t returning *) select count(*) from gone",
        "with c as (copy t to 'out.csv') select 1",
        "copy t to 'out.csv'",
        "select * into u from t",
        "select * from t for update",
        "export data options (uri = 'gs://b/*') as select 1",
        "call p()",
        "set x = 1",
        "explain analyze delete from t",
        "select pg_catalog.pg_terminate_backend(1)",
        "select * from dblink('x', 'y')",
        "select 'open",
        "select (",
        "select :other",
        "-- nothing",
        "select " + "(" * 3000 + "1" + ")" * 3000,
        "select 1" + " " * MAX_QUERY_CHARACTERS,
    ],
    ids=lambda sql: sql[:30],
)
def test_only_one_reading_statement_passes(sql, dialect):
    with pytest.raises(ConfigError, match="The query"):
        vet(sql, dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "sql",
    [
        "select 'drop table t; --' as deleted;",
        "with a as (select 1 as n) select n from a union all select 2",
        "(select count(*) from t where d >= :day - interval '1' day and extract(year from :day) > 1)",
    ],
)
def test_ordinary_queries_pass(sql, dialect):
    assert vet(sql, dialect).selects


words = ["select", "from", "t", "with", "as", "(", ")", ",", ";", ":day", ":", "'", "1", "*", "[", "]", "{", "}", "."]


@given(st.lists(st.sampled_from(words), max_size=10).map(" ".join), st.sampled_from(DIALECTS))
def test_any_text_is_vetted_or_refused(sql, dialect):
    with suppress(ConfigError):
        vet(sql, dialect)
        assert not bind(sql, dialect, LITERALS).endswith(";")


@pytest.mark.parametrize(
    "sql",
    [
        "select count(*) from users",
        "select count(*) from other.orders",
        "select count(*) from orders where id in (select id from users)",
        "select count(*) from orders, read_csv('notes.csv')",
        "select count(*) from orders, 'notes.csv'",
        "select count(*) from orders, lateral read_parquet('a.parquet')",
        "select count(*) from orders, query('from users')",
        "select mystery(id) from orders",
        "with users as (select * from users) select count(*) from users, orders",
        "select (with users as (select 1) select count(*) from users) from users, orders",
        "select 1",
    ],
)
def test_a_confined_query_reads_one_table(sql):
    vet_confined("with a as (select * from Orders) select count(*) from a, main.orders", "duckdb", '"main"."orders"')
    with pytest.raises(ConfigError, match=r"nothing else|not known to be harmless"):
        vet_confined(sql, "duckdb", '"main"."orders"')
