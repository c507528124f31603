"""Custom metrics and row rules on every engine, against pandas."""

import json
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from healthlib.config.regexes import portable
from healthlib.errors import ConfigError
from healthlib.model.days import DayRange
from healthlib.profiling.profiler import Profiler
from tests.support.engines import NOW, on_engines, open_source, toml
from tests.support.project import day, orders

DAYS = DayRange(day(0), day(3))  # the last has no rows
COLUMNS = {"day": "date", "shop": "text", "till": "int", "price": "decimal", "weight": "float", "gift": "bool"}
COLUMNS |= {"due": "date", "paid_at": "instant"}


def sales(count=90):
    rng = np.random.default_rng(5)

    def some(values, empty=0.15):
        return [None if rng.random() < empty else values[rng.integers(len(values))] for _ in range(count)]

    rows = {
        "day": [day(number % 3) for number in range(count)],
        "shop": some(["l'eau", "thé", "2:1", "N\\A", ""]),
        "till": some([1, 2, 30]),
        "price": some([Decimal(cents) / 100 for cents in range(-200, 3000, 37)]),
        "weight": some([0.5, 1.25, 8.0, 0.0, 1e-7]),
        "gift": some([True, False]),
        "due": some([day(number) for number in range(-1, 5)]),
        "paid_at": some([datetime(2026, 3, 2, 23, tzinfo=UTC) + timedelta(hours=hours) for hours in range(0, 60, 5)]),
    }
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in rows.items()})


def entries(section, listed):
    lines = ([f"[[{section}]]", 'table = "orders"', *(f"{k} = {toml(v)}" for k, v in keys.items())] for keys in listed)
    return "\n".join(line for entry in lines for line in entry).replace("Infinity", "inf") + "\n"


def measured(engine, rows, settings, columns=COLUMNS):
    engine.create(columns, rows.itertuples(index=False, name=None))
    profiles = engine.measure(settings, DAYS).profiles
    keys = list(engine.project.monitor().config.table("orders").custom)
    return {profile.day: [profile.custom[key] for key in keys] for profile in profiles}


def numbers(column):
    return column.astype(float)


def ratio(top, bottom):
    return top / bottom if bottom else None


METRICS = [
    ({"sql": "sum(price)"}, lambda rows: numbers(rows.price).sum()),
    ({"sql": "count(*)", "by": "shop"}, len),
    ({"sql": "count(distinct till)", "where": "price > 10"}, lambda rows: rows.till.nunique()),
    ({"sql": "sum(PRICE * weight)", "by": ["shop", "till"]}, lambda x: (numbers(x.price) * numbers(x.weight)).sum()),
    ({"sql": "max(weight)", "by": "gift", "where": "price > 10"}, lambda rows: numbers(rows.weight).max()),
    ({"sql": "avg(orders.weight)", "by": "due"}, lambda rows: numbers(rows.weight).mean()),
    (
        {"sql": "sum(weight) / sum(case when gift then weight else 0 end)", "by": "till"},
        lambda rows: ratio(numbers(rows.weight).sum(), numbers(rows.weight)[rows.gift.eq(True)].sum()),
    ),
]


def test_metrics_for_all_rows_and_each_group(engine):
    rows = sales()
    listed = [{"name": f"m{number}", **keys} for number, (keys, _) in enumerate(METRICS)]
    for when, figures in measured(engine, rows, entries("metrics", listed)).items():
        for (keys, expected), figure in zip(METRICS, figures, strict=True):
            own = rows[(rows.day == when) & (numbers(rows.price) > 10 if "where" in keys else True)]
            by = [keys["by"]] if isinstance(keys.get("by"), str) else keys.get("by", [])
            wanted = {(): own} | {
                tuple(str(value).lower() if isinstance(value, bool) else str(value) for value in names): some
                for names, some in (own.groupby(by) if by else ())
                if "" not in names
            }
            found = {(): (figure.value, figure.rows), **figure.groups}
            assert figure.error is None
            assert found.keys() == wanted.keys()
            for group, some in wanted.items():
                value = pytest.approx(np.array(expected(some), float), rel=1e-9, nan_ok=True)
                assert (np.array(found[group][0], float), found[group][1]) == (value, len(some)), (keys, group)


def outside(column, low, high):
    return column.map(lambda value: value is not None and not low <= value <= high)


RULES = [
    ({"column": "shop", "values": ["l'eau", "N\\A"]}, lambda x: x.shop.isin(["thé", "2:1"])),
    ({"column": "till", "values": [1, "2"], "where": "gift"}, lambda x: x.till.eq(30)),
    ({"column": "gift", "values": [True]}, lambda x: x.gift.eq(False)),
    ({"column": "shop", "pattern": r"\d:\d|th."}, lambda x: x.shop.isin(["l'eau", "N\\A"])),
    ({"column": "till", "pattern": "[0-9]"}, lambda x: x.till.eq(30)),
    ({"column": "price", "between": [0, 12.43]}, lambda x: outside(x.price, 0, Decimal("12.43"))),
    ({"column": "weight", "between": [0.5, np.inf], "where": "gift"}, lambda x: outside(x.weight, 0.5, np.inf)),
    ({"column": "due", "between": ["2026-03-02", "2026-03-04"]}, lambda x: outside(x.due, day(0), day(2))),
    (
        {"column": "paid_at", "between": ["2026-03-03", "2026-03-04"]},
        lambda x: outside(x.paid_at.map(lambda at: at and at.date()), date(2026, 3, 3), date(2026, 3, 4)),
    ),
    ({"require": "due >= day"}, lambda x: pd.to_datetime(x.due) < pd.to_datetime(x.day)),
    ({"require": "till is not null or price < 0", "where": "gift"}, lambda x: x.till.isna() & (numbers(x.price) >= 0)),
    ({"require": "till / weight > 1 -- a comment"}, lambda x: numbers(x.till) / numbers(x.weight) <= 1),
]


def test_rules_count_the_rows_that_break_them(engine):
    rows = sales()
    for when, figures in measured(engine, rows, entries("checks", [keys for keys, _ in RULES])).items():
        for (keys, breaks), figure in zip(RULES, figures, strict=True):
            applies = (rows.day == when) & (rows.gift.eq(True) if "where" in keys else True)
            expected = None, (breaks(rows).astype(bool) & applies).sum(), applies.sum()
            assert (figure.error, figure.value, figure.rows) == expected, keys
    assert all(breaks(rows).any() for _, breaks in RULES)


TEXTS = [
    "DE",
    "DE\n",
    "de",
    "DEU",
    "a\nb",
    "a\rb",
    "a.b",
    "a-b",
    "é",
    "٣",
    "3",
    "a b",
    "a\u00a0b",
    "[x]",
    "a&b",
    "\\",
    "😀",
]
PATTERNS = ["[A-Z]{2}", "^DE$|de", "a.b", r"a\.b", r"\d", r"\w+", r"a\sb", r"a[\s.-]b", "[^a-z]", r"\[x]", r"\S\W\S"]
PATTERNS += ["(?:DE|de)U??", r"\\", ".", "D{,1}E.?", "a[&-]b", "[à-ü]"]


def test_a_pattern_means_on_each_engine_what_it_does_in_python(engine):
    rows = pd.DataFrame({"day": day(0), "code": TEXTS})
    listed = [{"name": pattern, "column": "code", "pattern": pattern} for pattern in PATTERNS]
    figures = measured(engine, rows, entries("checks", listed), {"day": "date", "code": "text"})[day(0)]
    expected = [sum(not re.fullmatch(pattern, text, re.ASCII) for text in TEXTS) for pattern in PATTERNS]
    assert [(figure.error, figure.value) for figure in figures] == [(None, count) for count in expected]


@pytest.mark.parametrize(
    "pattern",
    [
        r"(a)\1",
        "(?=a)a",
        "(?i)a",
        r"\ba",
        "a*+",
        "[[:alpha:]]",
        r"\p{L}",
        "[a&&b]",
        r"[\D]",
        "a{256}",
        "a^b",
        "(a",
        "[b-a]",
        "*",
    ],
)
def test_a_pattern_that_engines_read_differently_is_refused(pattern):
    with pytest.raises(ConfigError, match="The pattern"):
        portable(pattern)


def test_what_is_wrong_costs_only_itself(engine):
    listed = [
        {"name": "typo", "sql": "sum(prize)"},
        {"name": "text", "sql": "sum(cast(shop as integer))"},
        {"name": "fine", "sql": "count(*)"},
    ]
    rows = sales()
    engine.create(COLUMNS, rows.itertuples(index=False, name=None))
    [profile] = engine.measure(entries("metrics", listed)).profiles
    figures = [profile.custom[key] for key in engine.project.monitor().config.table("orders").custom]
    assert figures[0].error == "There is no column 'prize'. Did you mean 'price'?"
    assert figures[1].error
    assert "eau" not in figures[1].error or engine.name == "bigquery"  # whose emulator reads rows in a dry run
    assert (figures[2].error, figures[2].value) == (None, 30)
    assert not any(column.error for column in profile.columns) and profile.details


@on_engines(scans_once=True)
def test_they_take_no_further_statement_where_each_is_billed(engine):
    engine.create(COLUMNS, sales().itertuples(index=False, name=None))
    counts = []
    for settings in ("", entries("metrics", [{"name": "m", **METRICS[3][0]}]) + entries("checks", [RULES[1][0]])):
        before = len(engine.server.statements)
        engine.measure(settings, DAYS)
        counts.append(len(engine.server.statements) - before)
    assert counts[0] == counts[1]


def error_of(project, section, keys, rows=None, settings=""):
    project.watch(
        orders([40] * 2) if rows is None else rows, settings + "\n" + entries(section, [{"name": "it", **keys}])
    )
    with open_source(project) as source:
        [figure] = Profiler(source).measure(DayRange(day(0), day(1)), NOW).profiles[-1].custom.values()
    assert not figure.error or (figure.value is None and not figure.groups)
    return figure.error or ""


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("sum(amount); drop table orders", "no second statement"),
        ("(select max(amount) from other)", "only its own table"),
        ("count(*) filter (where id in (from 'other.csv'))", "only its own table"),
        ("sum(amount)) from x union select (1", "is not duckdb SQL"),
        ("max(len(read_text('healthlib.toml')))", "calls read_text"),
        ("max(len(read_csv('a.csv')))", "calls read_csv"),
        ("max(len(getenv('HOME')))", "calls getenv"),
        ("max(mine.strlen(channel))", "calls strlen"),
        ("sum(amount) over ()", "no window function"),
        ("max(#4)", "must name each column"),
        ("max(columns('am'))", "must name each column"),
        ("count(orders)", "There is no column 'orders'"),
        ("checkpoint", "in an aggregate"),
        ("set threads = 1", "no statement"),
        ("amount", "in an aggregate"),
        ("max(day)", "must give a number, and day holds DATE"),
        ("sum(amount) / id", "in an aggregate"),
        ("sum(" + "1+" * 5000 + "1)", "10,000 characters"),
        ("sum(" + "(" * 2000 + "1" + ")" * 2000 + ")", "is not duckdb SQL"),
    ],
    ids=lambda text: text[:20],
)
def test_an_expression_only_computes_from_its_own_table(project, sql, said):
    assert said in error_of(project, "metrics", {"sql": sql})


def test_a_condition_is_about_one_row(project):
    assert "takes no aggregate" in error_of(project, "checks", {"require": "sum(amount) > 0"})
    assert "only its own table" in error_of(project, "metrics", {"sql": "count(*)", "where": "exists (select 1)"})


@pytest.mark.parametrize(
    ("keys", "settings", "column"),
    [
        ({"sql": "max(ascii(email))"}, "", "email"),
        ({"sql": "count(*)", "by": "email"}, "", "email"),
        ({"sql": "sum(case when channel = 'web' then amount end)"}, 'private = ["amount"]', "amount"),
        ({"sql": "count(*)", "by": "customer_id"}, "", "customer_id"),
        ({"sql": "count(*)", "by": "origin"}, "", "origin"),  # which only its values show
        ({"sql": "count(*)", "by": "customer_id"}, 'keep_values = ["customer_id"]', None),
        ({"sql": "count(distinct email)", "where": "email like '%.com'"}, "", None),
        ({"sql": "sum(case when amount > 20 then 1 else 0 end)"}, 'private = ["amount"]', None),
    ],
)
def test_no_private_value_is_given_out(project, keys, settings, column):
    rows = orders([150] * 2).assign(customer_id=lambda rows: rows.id % 7, origin=lambda rows: rows.email)
    error = error_of(project, "metrics", keys, rows, settings)
    assert f"values of {column}, which is private" in error if column else not error


@pytest.mark.parametrize(
    ("sql", "column"),
    [
        ("max(info['salary'])", "info.salary"),
        ("max(struct_extract(info, 'salary'))", "info.salary"),
        ("max((payload->>'salary')::int)", "payload.salary"),
        ("max(json_extract(payload, '$.staff.salary')::int)", "payload.salary"),
        ("max((payload->>'items')::int)", None),
        ("max(info.items)", None),
        ("sum(case channel when 'phone' then 1 else 0 end)", None),
    ],
)
def test_no_private_field_is_given_out_through_its_parent(project, sql, column):
    rows = orders([40] * 2)
    rows["info"] = [{"salary": 70_000 + number, "items": number % 5} for number in range(len(rows))]
    rows["payload"] = rows["info"].map(json.dumps)
    error = error_of(project, "metrics", {"sql": sql}, rows)
    assert f"values of {column}, which is private" in error if column else not error


def test_everyday_functions_are_taken(project):
    assert not error_of(project, "checks", {"require": "day <= now()"})
    assert not error_of(project, "metrics", {"sql": "mean(amount)"})


@pytest.mark.parametrize(("groups", "is_refused"), [(1000, False), (1001, True)])
def test_the_limit_on_groups(project, groups, is_refused):
    rows = orders([groups] * 2).assign(store=lambda rows: rows.index % groups)
    assert (
        "more than 1,000 groups" in error_of(project, "metrics", {"sql": "count(*)", "by": "store"}, rows)
    ) == is_refused
