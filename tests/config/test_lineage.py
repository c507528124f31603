"""Which columns and rows are built from a column, by the SQL. DuckDB itself says which of them can change."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest

from healthlib.config import load
from healthlib.config.dbt.columns import result_of
from healthlib.config.lineage import Reach
from tests.support.models import manifest_of

RAW = "select 1"
ROWS = "rows"


def config_of(folder, models, more="", **options):
    (folder / "manifest.json").write_text(json.dumps(manifest_of(models, **options)))
    connection = '[sources.shop]\nduckdb = "shop.duckdb"\n[dbt]\nmanifest = "manifest.json"\nsource = "shop"\n'
    (folder / "healthlib.toml").write_text(connection + more)
    return load(folder / "healthlib.toml")


def reached(folder, sql, column="x"):
    reach = config_of(folder, {"a": RAW, "b": RAW, "model": sql}).lineage.below("a", column).get("model", Reach())
    return None if reach.is_unsure else {*reach.columns, *([ROWS] if reach.rows else ())}


CASES = [
    ("select id, y from {a}", set()),
    ("select id, X as Gross, y from {a}", {"gross"}),
    ("select * from {a}", {"x"}),
    ("select * exclude (x) from {a}", set()),
    ("select * replace (y as x) from {a}", set()),
    ("select * replace (x + y as y) from {a}", {"x", "y"}),
    ("select * rename (x as z) from {a}", {"z"}),
    ("select id, x + 1 as p, p * 2 as q, y from {a}", {"p", "q"}),
    ("with one as (select * from {a}), two as (select id, x as p from one) select id, p as q from two", {"q"}),
    ("with a as (select id, y as x from {a}) select * from a", set()),
    ("select id, q from (select id, x from {a}) t(id, q)", {"q"}),
    ("select id, y from {a} where x > 4", {ROWS}),
    ("select y, count(*) as n, sum(id) as total from {a} where x > 4 group by y", {ROWS, "n", "total"}),
    ("select y, sum(x) as total, count(*) as n from {a} group by 1", {"total"}),
    ("select x as bucket, count(*) as n from {a} group by all", {ROWS, "bucket", "n"}),
    ("select y from {a} group by y having max(x) > 8", {ROWS}),
    ("select distinct x, y from {a}", {ROWS, "x"}),
    ("select distinct on (y) y, id from {a} order by y, x, id", {ROWS}),
    ("select id from {a} order by x", set()),
    ("select id from {a} order by x, id limit 5", {ROWS}),
    ("select id, rank() over (order by x) as place, y from {a}", {"place"}),
    ("select id from {a} qualify row_number() over (partition by y order by x, id) = 1", {ROWS}),
    ("select l.id, r.x from {a} l join {b} r on l.id = r.id", set()),
    ("select l.id, r.y from {a} l join {b} r on l.x = r.x", {ROWS}),
    ("select l.id from {b} l join {a} r using (x)", {ROWS}),
    ("select l.id, r.y as other from {b} l left join {a} r on l.id = r.x", {ROWS, "other"}),
    ("select l.id, r.x as other from ({b} l join {a} r on l.id = r.id)", {"other"}),
    ("select r.* from {b} l join {a} r on l.id = r.id", {"x"}),
    ("select id from {b} where id in (select x from {a})", {ROWS}),
    ("select id from {b} l where exists (select * from {a} r where r.id = l.id)", set()),
    ("select id, (select sum(r.x) from {a} r where r.y = l.y) as total from {b} l", {"total"}),
    ("select id, y from {b} union all select id, x from {a}", {"y"}),
    ("select id, y from {b} union all by name select id, x from {a}", {"x"}),
    ("select id, 0 as p, 0 as q from {b} union all select 0, 0, x from {a}", {"q"}),
    ("select id, y from {b} union all select x, x from {a}", {"id", "y"}),
    ("select id, p from {a} t cross join lateral (values (t.x), (t.y)) v(p)", {"p"}),
    ("select id, x.abs() as p from {a}", {"p"}),
    ("select y, fsum(x) as total from {a} group by 1", {"total"}),
    ("select * from {b} union all select * from {a}", {"x"}),
    ("select y from {b} except select x from {a}", {ROWS, "y"}),
    ("select id, to_json(t) as whole from {a} t", {"whole"}),
    ("select id, part from {a}, unnest([x, x + 1]) as u(part)", {ROWS, "part"}),
    (
        "with recursive up as (select id, 0 as p, x as q from {a} union all select id + 100, q, q from up "
        "where id < 100) select id, p from up",
        {"p"},
    ),
]


@pytest.mark.parametrize(("sql", "expected"), CASES)
def test_what_a_column_reaches(tmp_path, sql, expected):
    assert reached(tmp_path, sql) == expected


@pytest.mark.parametrize(("sql", "expected"), [case for case in CASES if ROWS not in case[1]])
def test_nothing_else_changes_when_that_column_does(sql, expected):
    rng = np.random.default_rng(0)
    a, b = (pd.DataFrame({"id": range(30), "x": rng.integers(0, 10, 30), "y": rng.integers(0, 10, 30)}) for _ in "ab")
    with duckdb.connect() as database:
        database.register("b", b)
        before, after = (
            database.register("raw", rows).sql(sql.format(a="raw", b="b")).df()
            for rows in (a, a.assign(x=rng.integers(0, 7, 30)))
        )
    spared = [name for name in before if name.lower() not in expected]
    kept = [sorted(map(str, rows[spared].itertuples(index=False))) for rows in (before, after)]
    assert kept[0] == kept[1]


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("bigquery", "select i.sku, safe_divide(t.x, 2) as half from `p-1.d.a` t, unnest(t.items) i", {"half"}),
        ("snowflake", 'select X:city::string as city, "Y" from D.A', {"city"}),
        ("postgres", "select x ->> 'city' as city, count(*) filter (where y > 0) as n from d.a group by y", {"city"}),
        ("spark", "select id, stack(2, 'x', x, 'y', y) as (k, v) from d.a", {"k", "v"}),
    ],
)
def test_other_dialects(dialect, sql, expected):
    columns = result_of(sql, dialect).columns
    assert {name for name, inputs in columns.items() if any(read.column == "x" for read in inputs)} == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select id from {a}", {ROWS}),
        ("select y, sum(x) as total from {a} group by y", {ROWS, "total"}),
        ("select l.id, r.y from {b} l left join {a} r using (id)", {ROWS, "y"}),
        ("select id, (select max(x) from {a}) as top from {b}", {"top"}),
    ],
)
def test_what_the_rows_reach(tmp_path, sql, expected):
    assert reached(tmp_path, sql, None) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "select from where {a}",
        "pivot {a} on y using sum(x)",
        "select y, sum(x) from {a} group by y",
        "select id, y, 0 as z from {b} union all select * from {a}",
        "select columns('x.*') from {a}",
        "select id from somewhere_else -- depends_on: {a}",
        "select " + "(" * 3000 + "x" + ")" * 3000 + " from {a}",
        ("def model(dbt, session): return {a}", {"language": "python"}),
    ],
    ids=range(8),
)
def test_sql_that_cannot_be_followed_may_use_any_column(tmp_path, sql):
    assert reached(tmp_path, sql) is None


def test_a_field_is_read_through_its_struct(tmp_path):
    assert reached(tmp_path, "select t.address.city as city, id from {a} t", "Address.city") == {"city"}


def test_it_goes_through_models_that_are_not_watched(tmp_path):
    inlined = 'with __dbt__cte__brief as (select x as p from "shop"."main"."a") select p as q from __dbt__cte__brief'
    models = {
        "a": RAW,
        "brief": ("select x as p from {a}", {"relation_name": None}),
        "hidden": ("select p as q from {brief}", {"compiled_code": inlined}),
        "last": "select q as r, 1 as s from {hidden}",
    }
    config = config_of(tmp_path, models, 'exclude = ["hidden"]\n')
    assert config.lineage.below("a", "x") == {"last": Reach(frozenset("r"))}
    assert config.lineage.below("a", "y") == {}


def test_behind_sql_that_is_not_known_only_rows_are_certain(tmp_path):
    models = {"a": RAW, "b": ("select y from {a}", {"compiled_code": None}), "c": "select y from {b}"}
    lineage = config_of(tmp_path, models, '[tables.export]\nfile = "e.csv"\nupstream = ["a"]\n').lineage
    assert lineage.below("a", "x") == dict.fromkeys(("b", "c", "export"), Reach(is_unsure=True))
    assert lineage.below("a", None) == dict.fromkeys(("b", "c", "export"), Reach(rows=True, is_unsure=True))
