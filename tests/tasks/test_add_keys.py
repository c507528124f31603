"""The key that `add` finds where no id is one: several columns, or a code."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from healthlib.tasks.add import combinations
from tests.support.engines import on_engines
from tests.support.shapes import NOW, TODAY, mart, things

DAYS = [TODAY - timedelta(back) for back in range(40, 0, -1)]
HOURS = pd.date_range(DAYS[0], TODAY, freq="h", inclusive="left")
CHANNELS = ["web", "app", "till"]


def grid(share=1.0, **columns):
    """A row for each combination, or for a share of them, with an amount."""
    random = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)
    return rows.assign(amount=random.lognormal(3, 1, len(rows)).round(2))[random.random(len(rows)) < share]


def sales(share=1.0):
    return grid(share, day=DAYS, store=range(20), channel=CHANNELS)


def events(size, seed=0):
    """Nothing keeps these rows apart but chance."""
    random = np.random.default_rng(seed)
    columns = {
        "created_at": pd.Timestamp(DAYS[0]) + pd.to_timedelta(random.integers(0, 40 * 86400, size), "s"),
        "channel": random.choice(CHANNELS, size),
        "customer_id": random.integers(0, 20 * size, size),
        "product_id": random.integers(0, size // 3, size),
        "cents": random.integers(1, 10**6, size),
        "note": [f"note {number}" for number in range(size)],
    }
    return pd.DataFrame(columns)


def lines():
    orders = events(900).assign(order_id=range(900))[["order_id", "created_at"]]
    rows = orders.loc[orders.index.repeat(1 + orders.order_id % 4)]
    return rows.assign(line_no=rows.groupby("order_id").cumcount() + 1)


def again(rows, repeated):
    return pd.concat([rows, repeated(rows)])


@pytest.mark.parametrize(
    ("rows", "key"),
    [
        (sales(), "day store channel"),
        (sales(0.2), "day store channel"),
        (sales().assign(region=lambda x: "r" + (x.store // 5).astype(str), currency="EUR"), "day store channel"),
        (again(sales(), lambda x: x[x.day == DAYS[-1]]), "day store channel"),
        (grid(0.3, day=DAYS, user_id=range(300)), "day user_id"),
        (grid(day=DAYS), "day"),
        (grid(time=HOURS), "time"),
        (grid(0.9, station=["north", "south"], time=HOURS.tz_localize("UTC")), "time station"),
        (grid(day=DAYS, hour=range(24)), "day hour"),
        (mart("M", TODAY, 12, column="month"), "month country"),
        (lines(), "order_id line_no"),
        (grid(country=["Costa Rica", "Peru", "Chile"], year=range(2000, 2020)), "year country"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_columns_that_are_unique_by_design(chosen, rows, key):
    assert chosen(rows, "figures").key == tuple(key.split())


@pytest.mark.parametrize(
    "rows",
    [
        events(300),
        events(300).assign(created_at=lambda x: x.created_at.dt.date),
        lines().drop(columns="order_id"),
        again(sales(), lambda x: x[:1]),
        sales().assign(channel=lambda x: x.channel.replace("till", None)),
        grid(day=DAYS, last_name=["Meier", "Rossi", "Novak"]),
        grid(day=DAYS, size=range(10)).assign(size=lambda x: 100 * x["size"] + x.index * 7919 % 97 % 15),
        grid(day=DAYS[-5:]),
    ],
    ids=["events", "dated events", "shared times", "one repeat", "empty part", "private", "counts", "too few"],
)
def test_columns_that_are_not_or_may_not_stay_so(chosen, rows):
    assert chosen(rows, "figures").key == ()


def test_a_small_log_that_has_had_no_collision_yet(chosen):
    for seed in range(4):
        rows = events(60, seed).assign(created_at=lambda x: x.created_at.dt.date)
        assert chosen(rows.drop_duplicates(["created_at", "product_id"]), "figures").key == ()


def test_the_work_is_bounded(chosen, monkeypatch):
    monkeypatch.setattr(combinations, "SAMPLED_ROWS", 200)
    assert chosen(sales(), "figures").key == ("day", "store", "channel")
    monkeypatch.setattr(combinations, "MOST_ROWS", 400)
    assert chosen(sales(), "figures").key == ()


def test_a_repeated_combination_alerts(engine):
    rows = [(day, store, channel) for day in DAYS[-7:] for store in range(3) for channel in ("web", "l'app")]
    engine.create({"day": "date", "store": "int", "channel": "text"}, rows)
    assert engine.add("orders", "--now", NOW, "--json").json["tables"][0]["key"] == ["day", "store", "channel"]
    engine.append(rows[-2:])
    said = engine.project.run("alert", "--now", NOW.replace("T06", "T09"), "--json").json["findings"][0]["message"]
    assert said.startswith("The table had 2 keys that occur more than once (key: day, store, channel)")


@on_engines("bigquery")
def test_no_search_takes_more_than_a_trifle_of_the_budget(engine):
    engine.create({"day": "date", "store": "int"}, [(day, store) for day in DAYS[-7:] for store in range(6)])
    outcome = engine.add("orders", "--now", NOW, "--json", top='max_bytes = "90MB"')
    assert (outcome.code, outcome.json["tables"][0]["key"]) == (0, [])


def listing(code="code", size=500, a_day=0.2):
    rows = things(TODAY, size, a_day)
    columns = {code: "C" + rows.id.astype(str), "title": rows.name, "Date added": rows.created_at.dt.date}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("name", "rows", "time_column", "key"),
    [
        ("constituents", listing(), None, "code"),
        ("constituents", listing("Symbol")[["title", "Symbol", "Date added"]], None, "Symbol"),
        ("constituents", listing("kürzel"), None, "kürzel"),
        ("constituents", listing(a_day=1 / 7), None, "code"),
        ("constituents", listing(a_day=5), None, "code"),
        ("constituents", listing().assign(amount=9.5), "Date added", None),
        ("constituents", listing(size=3000, a_day=300), "Date added", None),
        ("constituents", listing().drop(columns="code"), "Date added", None),
        ("orders", listing(), "Date added", None),
        ("export", listing().drop(columns="Date added").rename(columns={"code": "password"}), None, None),
        ("export", pd.DataFrame({"total": [f"{number}.50" for number in range(99)]}), None, None),
        ("export", listing("postal_code", 20)[["postal_code", "title"]], None, None),
        ("export", pd.DataFrame({"city": [f"Town{number}" for number in range(60)], "size": 1.5}), None, None),
        ("wishlist", listing("id", 3000, 70).drop(columns="title"), "Date added", "id"),
        ("export", listing("zip_code", 20)[["title", "zip_code"]], None, None),
    ],
)
def test_a_list_is_a_dimension_with_its_code_as_the_key(chosen, name, rows, time_column, key):
    table = chosen(rows, name)
    assert (table.time_column, table.key) == (time_column, (key,) if key else ())


def test_a_due_date_draws_nearer_while_a_list_gains_nothing_and_may_not_leap(project):
    def morning(number, due):
        project.save(listing(size=60).assign(due=TODAY + timedelta(due)), "constituents")
        return project.run("alert", "--now", f"{TODAY + timedelta(number)}T06:00:00Z").code

    project.configure('[tables.constituents]\nfile = "constituents.parquet"\ncolumns = ["due"]')
    assert not any(morning(number, number + 21) for number in range(15))
    assert morning(22, 35) == 0
    assert morning(23, 9000) == 1
