"""Drafts of row rules."""

import uuid

import numpy as np
import pytest

from healthlib.tasks.suggest.patterns import pattern_of
from tests.support.project import day, morning_after, orders

LAST = 39
NOW = "--now", morning_after(LAST)


def sales():
    rows, rng = orders([120] * (LAST + 1)), np.random.default_rng(1)
    return rows.assign(
        sku=[f"SKU-{number:05}" for number in rng.integers(0, 9000, len(rows))],
        stars=rng.integers(1, 6, len(rows)),
        margin=rng.normal(0, 1, len(rows)),
        campaign="c" + (rows.index // 600).astype(str),
    )


def rules(project):
    drafts = project.run("suggest", "--json", *NOW).json["suggestions"]
    return {(each["column"], each["kind"]): each for each in drafts if each["kind"] in ("values", "pattern", "between")}


def test_what_has_held_on_every_fine_day_is_drafted_and_then_holds(project):
    project.watch(sales())
    assert {key: draft["check"][key[1]] for key, draft in rules(project).items()} == {
        ("channel", "values"): ["android", "ios", "web"],
        ("amount", "between"): [0, None],
        ("stars", "between"): [0, 5],
        ("sku", "pattern"): "SKU-[0-9]{5}",
    }
    assert project.run("suggest", "--accept", "all", *NOW).code == 0
    assert {draft["state"] for draft in rules(project).values()} == {"covered"}
    assert project.alert(LAST).code == 0
    assert project.run("backtest", "--json", *NOW).json["findings"] == []


def test_a_day_that_broke_it_must_be_known_to_be_bad(project):
    rows = sales()
    rows.loc[rows.index[rows.day == day(30)][:3], ["channel", "amount", "sku"]] = "fax", -1.0, "SKU-1"
    project.watch(rows)
    assert list(rules(project)) == [("stars", "between")]
    project.run("label", "incident", "--table", "orders", "--day", day(30), *NOW)
    days = {column: draft["alert_days"] for (column, _), draft in rules(project).items()}
    assert days == {"stars": []} | {column: [str(day(30))] for column in ("channel", "amount", "sku")}


@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        ([first + second for first in "ABCD" for second in "XYZ"], "[A-Z]{2}"),
        ([f"v{number}.{number % 3}" for number in range(980, 999)], r"v[0-9]+\.[0-9]+"),
        ([str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))) for n in range(20)], "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
        (["x" * length + "q" for length in range(1, 20)], None),
        ([f"Store {number}" for number in range(20)], None),
        (["A1", "B2"], None),
    ],
)
def test_codes_have_a_pattern_and_words_have_none(values, pattern):
    assert pattern_of(values) == pattern
