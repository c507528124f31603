"""On each engine, and between it and a file, `diff` agrees with a comparison in pandas over random edits."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.support.engines import on_engines
from tests.support.project import day

COLUMNS = {"id": "int", "day": "date", "channel": "text", "amount": "float", "price": "decimal", "paid": "bool"}
COLUMNS |= {"seen": "instant"}
SEEDS = 6


def random_row(rng, number):
    values = (
        day(int(rng.integers(20))),
        str(rng.choice(["web", "ios", "café's", "WEB"])),
        float(rng.choice([0, rng.normal(0, 50), rng.lognormal(10, 3)])),
        Decimal(int(rng.integers(10**6))) / 100,
        bool(rng.integers(2)),
        datetime(2026, 3, 2, tzinfo=UTC)
        + timedelta(seconds=int(rng.integers(10**6)), microseconds=int(rng.integers(9))),
    )
    return [number, *(None if rng.random() < 0.1 else value for value in values)]


def edited(seed):
    """The old rows, the new ones as meant, and the new ones shuffled and with their floats' last bits changed."""
    rng = np.random.default_rng(seed)
    old = [random_row(rng, number) for number in range(40)]
    new = [list(row) for row in old]
    for edit in rng.choice(["change", "swap", *(["remove", "add"] if seed % 2 else ())], seed**2 % 11 * 2):
        one, other, column = *rng.choice(len(new), 2, replace=False), rng.integers(1, len(COLUMNS))
        if edit == "remove":
            del new[one]
        elif edit == "add":
            new.append(random_row(rng, 100 + max(row[0] for row in new)))
        elif edit == "change":
            new[one][column] = random_row(rng, 0)[column]
        else:
            new[one][column], new[other][column] = new[other][column], new[one][column]
    noisy = [[*row[:3], row[3] and row[3] * (1 + 4e-16), *row[4:]] for row in new]
    return old, new, [noisy[at] for at in rng.permutation(len(noisy))]


def by_pandas(old, new):
    before, after = (pd.DataFrame(rows, columns=list(COLUMNS), dtype=object).set_index("id") for rows in (old, new))
    both = before.index.intersection(after.index)
    differs = before.loc[both].map(repr) != after.loc[both].map(repr)
    added, removed = after.drop(both), before.drop(both)
    changed = before.loc[both][differs.any(axis=1)]
    return {
        "counts": [len(added), len(removed), len(changed)],
        "columns": {name: int(count) for name, count in differs.sum().items() if count},
        "days": {str(day) for rows in (added, removed, changed) for day in rows.day if day},
        "moved": {str(day) for day in after.loc[changed.index].day if day},
        "ids": sorted([*added.index, *removed.index, *changed.index]),
    }


def days_of(table, rows):
    """A range goes on over days that have no rows."""
    days = {str(row[1]) for row in rows}
    return {day for span in table["where"]["days"] for day in days if span["from"] <= day <= span["to"]}


def places(engine, *tables):
    """Watched tables may be given by their names."""
    source = f"[sources.shop]\n{engine.source()}\n" if engine.is_database else ""
    engine.project.configure(source + "".join(f"[tables.{name}]\n{engine.place(name)}\n" for name in tables))


def test_two_tables_of_one_engine(engine):
    for seed in range(SEEDS):
        old, new, noisy = edited(seed)
        before, after = f"old{seed}", f"new{seed}"
        engine.create(COLUMNS, map(tuple, old), before)
        engine.create(dict(reversed(COLUMNS.items())), [tuple(reversed(row)) for row in noisy], after)
        places(engine, before, after)
        expected = by_pandas(old, new)
        outcome = engine.project.run("diff", before, after, "--key", "id", "--json")
        [table] = outcome.json["tables"]
        assert (outcome.code, table["error"]) == (int(any(expected["counts"])), None), (seed, table["error"])
        assert [table[name] for name in ("added", "removed", "changed")] == expected["counts"]
        assert {x["name"]: x["changed"] for x in table["columns"] if x["differs"]} == expected["columns"]
        assert days_of(table, old) | days_of(table, [x for x in new if x[0] >= 100]) == expected["days"]
        if table["sql"] and engine.is_database:
            query = table["sql"].rpartition(";\n")[2]
            selected = engine.sql(f"SELECT {engine.quote('id')} FROM ({query}) AS selected")
            assert sorted(int(number) for (number,) in selected) == expected["ids"]

        keyless = engine.project.run("diff", before, after, "--no-key", "--json")
        assert (keyless.code, keyless.json["tables"][0]["changed"]) == (outcome.code, None), (seed, table["error"])
        assert days_of(keyless.json["tables"][0], old + new) == expected["days"] | expected["moved"]


@on_engines(is_database=True)
def test_a_table_and_a_file(engine):
    for seed in range(SEEDS):
        old, new, noisy = edited(seed)
        engine.create(COLUMNS, map(tuple, noisy), f"new{seed}")
        engine.project.save(pd.DataFrame(old, columns=list(COLUMNS)), "old")
        places(engine, f"new{seed}")
        expected = by_pandas(old, new)
        outcome = engine.project.run("diff", engine.project.folder / "old.parquet", f"new{seed}", "--json")
        [table] = outcome.json["tables"]
        assert (outcome.code, table["error"]) == (int(any(expected["counts"])), None), (seed, table["error"])
        assert (table["old_rows"], table["new_rows"]) == (len(old), len(new))
        assert days_of(table, old + new) == expected["days"] | expected["moved"]
        if not any(expected["counts"][:2]):
            assert {column["name"] for column in table["columns"] if column["differs"]} == set(expected["columns"])


@pytest.mark.parametrize("options", [("--key", "id"), ("--no-key",)])
def test_what_is_no_finite_number_is_told_apart(engine, options):
    odd = [None, float("nan"), float("inf"), float("-inf"), 0.0, 1.5]
    tables = {"old": odd, "same": odd, "turned": [*odd[1:], odd[0]]}
    for name, values in tables.items():
        engine.create({"id": "int", "amount": "float"}, enumerate(values), name)
    places(engine, *tables)
    assert [engine.project.run("diff", "old", name, *options).code for name in ("same", "turned")] == [0, 1]


@on_engines(has_structs=True, is_database=True)
def test_nested_columns_can_be_read(engine):
    engine.create_nested()
    places(engine, "orders")
    outcome = engine.project.run("diff", "orders", "orders")
    assert (outcome.code, "Both have the same 3 rows" in outcome.out) == (0, True), outcome.text


@on_engines("duckdb", "postgres")
@pytest.mark.parametrize("change", ["\"user\" = ROW('B')", "tags = ARRAY['b', 'a']", "extra = '{\"a\": 2}'"])
def test_a_change_inside_a_nested_column_differs(engine, change):
    engine.create_nested()
    engine.sql("CREATE TABLE other AS SELECT * FROM orders")
    engine.sql(f"UPDATE other SET {change} WHERE extra IS NOT NULL")
    places(engine, "orders", "other")
    assert engine.project.run("diff", "orders", "other").code == 1
