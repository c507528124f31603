"""What `diff` says of two files or frames."""

import re

import duckdb
import numpy as np
import pandas as pd
import pytest

import healthlib
from healthlib.errors import HealthlibError
from healthlib.tasks.diff.markdown import escaped
from tests.support.project import day, orders

ROWS = orders([200] * 10)


@pytest.fixture
def diff(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.configure("")

    def run(old, new, *options):
        for name, rows in (("old", old), ("new", new)):
            rows.to_parquet(f"{name}.parquet")
        return project.run("diff", "old.parquet", "new.parquet", *options)

    return run


def dearer(rows=ROWS, where=lambda rows: rows.channel == "android"):
    return rows.assign(amount=rows.amount.mask(where(rows), rows.amount * 1.1))


@pytest.mark.parametrize("options", [(), ("--no-key",)])
def test_order_letter_case_and_rounding_are_no_difference(diff, options):
    new = ROWS.sample(frac=1, random_state=0).iloc[:, ::-1].assign(amount=lambda rows: rows.amount / 7 * 7)
    assert diff(ROWS, new.rename(columns=str.upper), *options).code == 0


@pytest.mark.parametrize("options", [(), ("--no-key",)])
def test_it_names_the_column_the_segment_and_the_days(diff, options):
    new = dearer(where=lambda rows: (rows.channel == "android") & (rows.day >= day(7)))
    outcome = diff(ROWS, new, *options)
    assert (outcome.code, f"only where channel is android, on {day(7)} to {day(9)}." in outcome.out) == (1, True)
    [column] = diff(ROWS, new, *options, "--json").json["tables"][0]["columns"]
    assert column["name"] == "amount"
    assert column["figures"]["sum"] == pytest.approx({"old": ROWS.amount.sum(), "new": new.amount.sum()})


def test_a_change_to_all_rows_has_no_segment(diff):
    assert "amount changed in 2,000 rows (100%) on every day. Sum" in diff(ROWS, dearer(where=lambda x: x.id > 0)).out


@pytest.mark.parametrize("columns", [["channel", "amount"], ["amount", "tax"]])
def test_values_that_moved_between_rows_differ_with_no_key(diff, columns):
    old = ROWS.assign(tax=ROWS.amount * 0.19)[columns]
    outcome = diff(old, old.assign(amount=np.roll(old.amount, 1)))
    assert (outcome.code, "in other rows" in outcome.out) == (1, True)


def test_one_cent_in_many_rows_differs_with_no_key(diff):
    old = orders([20_000] * 10)[["channel", "amount"]]
    assert diff(old, old.assign(amount=old.amount.mask(old.index == 7, old.amount + 0.01))).code == 1
    assert diff(old, pd.concat([old, old.head(2)])).code == 1


def test_rounding_near_zero_counts_by_the_size_of_the_column(diff):
    balances = pd.DataFrame({"id": [1, 2, 3], "balance": [0.0, 120.0, 80.0]})
    assert diff(balances, balances.replace(0.0, 0.1 + 0.2 - 0.3)).code == 0
    chances = pd.DataFrame({"id": [1, 2, 3], "chance": [1e-20, 2e-20, 3e-20]})
    assert diff(chances, chances.replace(1e-20, 1e-21)).code == 1


def test_columns_and_types(diff):
    outcome = diff(ROWS, ROWS.drop(columns="channel").assign(tax=1, id=ROWS.id.astype("int32")))
    said = (
        "Columns removed: channel.",
        "Columns added: tax.",
        "Types changed: id (BIGINT → INTEGER).",
        "same 2,000 rows",
    )
    assert (outcome.code, [part for part in said if part not in outcome.out]) == (1, [])


def test_the_sql_selects_the_rows(diff):
    new = pd.concat([dearer(where=lambda rows: rows.id == 100_005).iloc[2:], ROWS.head(1).assign(id=7)])
    rows = duckdb.sql(diff(ROWS, new, "--json").json["tables"][0]["sql"]).fetchall()
    assert sorted(row[:2] for row in rows) == [
        ("added", 7),
        ("changed", 100_005),
        ("removed", 100_000),
        ("removed", 100_001),
    ]


def test_a_key_of_several_columns_is_found_and_may_be_empty(diff):
    mart = orders([100] * 40).groupby(["day", "channel"], as_index=False).amount.sum()
    [table] = diff(mart, dearer(mart), "--json").json["tables"]
    assert (table["key"], table["changed"]) == (["day", "channel"], 40)
    mart = mart.assign(channel=mart.channel.mask(mart.channel == "web"))
    [table] = diff(mart, dearer(mart), "--key", "day", "--key", "channel", "--json").json["tables"]
    assert [table[name] for name in ("added", "removed", "changed")] == [0, 0, 40]


def test_a_key_that_repeats_is_an_error_only_if_it_was_given(diff):
    doubled = pd.concat([ROWS, ROWS.head(3)])
    given, found = diff(ROWS, doubled, "--key", "id"), diff(ROWS, doubled)
    assert (given.code, found.code) == (2, 1)
    assert all("repeated in 3 rows of the new table" in outcome.text for outcome in (given, found))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("old.parquet", "gone.csv"), "gone.csv"),
        (("old.parquet", "new.parquet", "--key", "idd"), "Did you mean 'id'?"),
        (("old.parquet", "new.parquet", "--private", "amuont"), "no column 'amuont'"),
        (("old.parquet", "new.parquet", "--time-column", "amount"), "does not hold dates"),
        (("old.parquet", "target/manifest.json"), "is no dbt manifest"),
    ],
)
def test_what_cannot_be_compared_says_why(diff, project, arguments, cause):
    diff(ROWS, ROWS)
    outcome = project.run("diff", *arguments)
    assert (outcome.code, cause in outcome.text) == (2, True), outcome.text


def test_an_empty_side(diff):
    [table] = diff(ROWS, ROWS.head(0), "--json").json["tables"]
    assert (table["status"], table["removed"]) == ("different", len(ROWS))
    assert [diff(ROWS.head(0), rows, "--no-key").code for rows in (ROWS.head(0), ROWS)] == [0, 1]


def test_a_text_file_equals_the_table_that_it_was_saved_from(diff, project):
    rows = ROWS.assign(channel=ROWS.channel.replace("ios", ""), paid=ROWS.amount > 20)
    diff(rows, rows)
    rows.to_csv("saved.csv", index=False, sep=";", decimal=",")
    dearer(rows).to_csv("dearer.csv", index=False)
    assert [project.run("diff", "old.parquet", name).code for name in ("saved.csv", "dearer.csv")] == [0, 1]
    assert "only where channel is android" in project.run("diff", "saved.csv", "dearer.csv").out


def test_two_databases_are_compared_table_by_table(diff, project):
    diff(ROWS, dearer())
    for name in ("old", "new"):
        project.sql(
            f"CREATE TABLE orders AS FROM '{name}.parquet';"
            f"CREATE VIEW few AS FROM {name}.main.orders WHERE amount > 40;"
            f"CREATE TABLE same AS SELECT 1 AS one; CREATE TABLE only_{name} AS FROM same",
            f"{name}.duckdb",
        )
    tables = project.run("diff", "old.duckdb", "new.duckdb", "--json").json["tables"]
    statuses = {"few": "different", "only_new": "new", "orders": "different", "same": "alike", "only_old": "gone"}
    assert {table["table"]: table["status"] for table in tables} == statuses
    with duckdb.connect() as console:
        assert len(console.execute(tables[2]["sql"]).fetchall()) == (ROWS.channel == "android").sum()
    assert project.run("diff", "old.duckdb", "old.duckdb", "--table", "same", "--table", "only_old").code == 0
    assert project.run("diff", "old.duckdb", "new.parquet").code == 2
    assert not (project.folder / "data").exists()


@pytest.mark.parametrize("form", [(), ("--json",), ("--markdown",)])
def test_private_columns_are_counted_and_not_shown(diff, project, form):
    old = ROWS.assign(salary=77_123.0, contact=np.where(ROWS.channel == "android", "ann@example.com", "bo@example.com"))
    new = old.assign(salary=old.salary.mask(old.channel == "android", 88_456.0))
    project.configure('[defaults]\nprivate = ["channel"]')
    outcome = diff(old, new, *form)
    assert (outcome.code, str((old.channel == "android").sum()) in outcome.out, "salary" in outcome.out) == (
        1,
        True,
        True,
    )
    assert not re.search("android|example|77,?123|88,?456|77,000", outcome.text)


def test_a_comment_names_no_rare_value_and_no_one_row_s_figure(diff):
    old = ROWS.assign(channel=ROWS.channel.mask(ROWS.index < 6, "rare"), fee=np.where(ROWS.index < 1, 1234.56, None))
    new = dearer(old, lambda rows: rows.channel == "rare").replace(1234.56, 6543.21)
    comment = diff(old, new, "--markdown").out
    assert ("1,200 → 6,500" in comment, "rare" in comment, "SELECT" in comment) == (True, False, False)


def test_users_text_stays_text_in_a_comment(diff):
    odd = "a|b <img src=x> [c](http://d.example) @team #12 `e` *f* :+1:\n# g"
    old = ROWS.replace("android", "**@all**").rename(columns={"amount": odd})
    comment = diff(old, old.assign(**{odd: old[odd].mask(old.channel == "**@all**", 0)}), "--markdown").out
    assert not re.search(r"<img|\[c]|@\w|(?<!&)#12|`e|\*f|:\+1|://|a\|b|\n# g", comment)
    assert escaped("order_id -10% (1.5)") == "order_id -10% (1.5)"


def test_frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert healthlib.diff(ROWS, ROWS.sort_values("amount")).alike
    found = healthlib.diff(ROWS, dearer(), key="id")
    assert (found.alike, found.tables[0].changed) == (False, (ROWS.channel == "android").sum())
    assert "android" in repr(found) and "android" in found.markdown
    with pytest.raises(HealthlibError, match="not unique"):
        healthlib.diff(ROWS, ROWS, key="channel")
    assert not list(tmp_path.iterdir())


def test_an_index_that_means_something_is_compared(diff):
    by_country = pd.DataFrame({"sales": [1, 2, 3]}, index=["DE", "FR", "NL"])
    turned = by_country.set_axis(["NL", "DE", "FR"])
    assert (diff(by_country, turned).code, healthlib.diff(by_country, turned).alike) == (1, False)


def test_a_column_can_be_left_out(diff):
    old, new = (ROWS.assign(built_at=pd.Timestamp(day(number))) for number in (20, 21))
    assert [diff(old, new, *options).code for options in ((), ("--ignore", "Built_At"))] == [1, 0]


@pytest.mark.parametrize("options", [("--key", "id"), ("--no-key",)])
def test_decimals_of_two_types_are_compared_exactly(project, options):
    project.configure("")
    for name, more, scale in (("old", 0, 2), ("same", 0, 6), ("more", 1, 6)):
        amount = f"CAST({10**15 + more} + range * 0.25 AS DECIMAL(30, {scale}))"
        project.sql(f"CREATE TABLE {name} AS SELECT range AS id, {amount} AS amount FROM range(9)")
    database = project.folder / "shop.duckdb"
    for name, differs in (("same", False), ("more", True)):
        outcome = project.run("diff", database, database, "--table", "old", "--table", name, "--json", *options)
        assert [column["differs"] for column in outcome.json["tables"][0]["columns"]] == [differs]


def test_floats_of_32_bits_hide_no_change_with_no_key(diff):
    rng = np.random.default_rng(0)
    old = pd.DataFrame({"single": rng.lognormal(3, 1, 50_000).astype("f4"), "double": rng.lognormal(3, 1, 50_000)})
    for name, factor in (("single", 1.01), ("double", 1 + 1e-7)):
        new = old.copy()
        new.loc[old[name].idxmax(), name] *= new[name].dtype.type(factor)
        assert diff(old, new).code == 1, name


def test_what_reading_a_text_file_leaves_out_is_never_alike(diff, project):
    def saved(name, last, unit=""):
        cells = [*(f"{unit}{number}.50" for number in range(300)), last]
        pd.DataFrame({"id": range(301), "amount": cells}).to_csv(name, index=False)
        return name

    outcome = project.run("diff", saved("a.csv", "pending"), saved("b.csv", "oops"))
    assert (outcome.code, "not a number" in outcome.out) == (2, True)
    assert project.run("diff", "a.csv", "b.csv", "--ignore", "amount").code == 0
    assert project.run("diff", saved("a.csv", "", "$"), saved("b.csv", "", "€")).code == 1


def test_a_large_table_is_joined_in_parts(diff, monkeypatch):
    monkeypatch.setattr("healthlib.sources.duckdb.source.CUT_ROWS", 20)
    old = ROWS.assign(id=ROWS.id.astype("Int64").mask(ROWS.index == 0))
    new = pd.concat([dearer(old).iloc[:-7], old.iloc[1:6].assign(id=[1, 2, 3, 10**7, 10**8])])
    [table] = diff(old, new, "--key", "id", "--json").json["tables"]
    changed = (old.channel.iloc[:-7] == "android").sum()
    assert [table[name] for name in ("added", "removed", "changed")] == [5, 7, changed]


def test_many_columns(diff):
    old = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 70))).add_prefix("c").assign(id=range(20))
    [table] = diff(old, old.assign(c1=0.0, c65=old.c65.mask(old.id == 3)), "--json").json["tables"]
    assert {column["name"]: column["changed"] for column in table["columns"]} == {"c1": 20, "c65": 1}
