"""`healthlib check`: a batch is judged by the table that it will join."""

import numpy as np
import pandas as pd
import pytest

import healthlib
from tests.support.project import day, morning_after
from tests.support.shop import HARMS, rows_of

NOW = morning_after(40)


def timed(first, last, **harms):
    rows = rows_of(first, last, **harms)
    seconds = pd.to_timedelta(rows.id * 7919 % 86400, unit="s")
    coupons = np.where(rows.id % 9 == 0, np.nan, rows.id % 3)
    return rows.assign(day=pd.to_datetime(rows.day) + seconds, items=coupons).drop(columns="n")


@pytest.fixture
def warehouse(project, webhook):
    def build(extra=""):
        project.save(timed(0, 39), "load")
        load = f"'{project.folder / 'load.parquet'}'"
        project.sql(f"CREATE TABLE orders AS SELECT * REPLACE (items::INT AS items) FROM {load}")
        project.configure(
            f'[sources.shop]\nduckdb = "shop.duckdb"\n[tables.orders]\nsource = "shop"\ntime_column = "day"\n{extra}'
        )
        assert project.alert(39).code == 0
        return lambda rows, now=NOW, **more: healthlib.check(rows, "orders", config=project.path, now=now, **more)

    return build


def test_each_harm_stops_a_whole_day_and_nothing_is_stored(warehouse, project, webhook):
    check = warehouse()
    stored = {path: path.read_bytes() for path in project.folder.rglob("*.duckdb")}
    assert check(timed(40, 40)).status == "ok"
    passed = [harm for harm in HARMS if check(timed(40, 40, **{harm: [40]})).exit_code != 1]
    assert passed == []
    assert ([path.read_bytes() == stored[path] for path in stored], webhook.texts) == ([True, True], [])


@pytest.mark.parametrize("hours", [range(6), range(14, 16), range(12, 24)])
@pytest.mark.parametrize("now", [NOW, f"{day(40)}T23:59:00Z"])
def test_part_of_a_day_passes_unless_its_values_are_wrong(warehouse, hours, now):
    check = warehouse()

    def part(**harms):
        rows = timed(40, 40, **harms)
        return check(rows[rows.day.dt.hour.isin(hours)], now)

    assert (part().exit_code, part().partial_days) == (0, [day(40)])
    assert [harm for harm in ("empty column", "cents", "sign", "repeats") if part(**{harm: [40]})] == []


def test_the_caller_may_say_whether_it_is_a_whole_day(warehouse):
    check, rows = warehouse(), timed(40, 40)
    thin, cut = rows[rows.id % 2 == 0], rows[rows.day.dt.hour < 8]
    assert [bool(check(thin)), bool(check(thin, partial=True))] == [False, True]
    assert [bool(check(cut)), bool(check(cut, partial=False))] == [True, False]


def test_late_rows_and_a_rebuilt_table(warehouse):
    check = warehouse()
    assert check(pd.concat([timed(37, 37).head(5), timed(40, 40)]))
    assert check(timed(0, 40))
    assert {each.day for each in check(timed(0, 40, cents=[30])).findings} == {day(30)}
    assert not check(pd.concat([timed(38, 38), timed(40, 40)]))


def test_its_shape(warehouse):
    check, rows = warehouse(), timed(40, 40)
    assert check(rows.rename(columns=str.upper).assign(more=1))
    wrong = {
        "The column coupon is gone": rows.drop(columns="coupon"),
        "amount changed its type": rows.assign(amount=rows.amount.astype(str)),
        "The batch has no rows": rows.head(0),
        "whose day is empty": rows.assign(day=rows.day.mask(rows.id % 5 == 0)),
        "far from the table's days": rows.assign(day=pd.Timestamp("1970-01-01")),
        "amount was 100% empty": rows.assign(amount=None),
    }
    for words, batch in wrong.items():
        report = check(batch)
        assert (report.exit_code, words in str(report)) == (1, True), str(report)


CHECKS = """key = "id"
[[checks]]
table = "orders"
column = "amount"
metric = "max"
alert_if = "> 500"
[[checks]]
name = "no test orders"
table = "orders"
sql = "SELECT * FROM main.orders o WHERE o.id < 0 AND day::DATE = :day"
alert_if = "any rows"
[[checks]]
name = "all there"
table = "orders"
sql = "SELECT count(*) FROM orders"
alert_if = "< 5000"
"""


@pytest.mark.parametrize("form", ["csv", "staging"])
def test_written_checks_on_a_file_and_on_a_staging_table(warehouse, project, form):
    warehouse(CHECKS)

    def run(rows):
        rows.to_csv(path := project.folder / "batch.csv", index=False, sep=";")
        project.sql(f"CREATE OR REPLACE TABLE staging AS FROM '{path}'")
        where = [path] if form == "csv" else ["shop", "--table", "staging"]
        return project.run("check", *where, "--like", "orders", "--now", NOW, "--json")

    rows = timed(40, 40)
    good = run(rows)
    assert (good.code, good.json["findings"], "'all there' was not run" in str(good.json["notes"])) == (0, [], True)
    rows.loc[0, "amount"], rows.loc[[1, 2], "id"] = 501, -1
    bad = run(rows)
    assert bad.code == 1
    assert {("max", "limit"), ("duplicate_keys", "key"), ("sql", "no test orders")} <= {
        (each["metric"], each["check"]) for each in bad.json["findings"]
    }


def test_keys_with_no_parent(warehouse, project):
    project.sql("CREATE TABLE sizes AS SELECT range AS id FROM range(3)")
    check = warehouse('references = { items = "sizes.id" }\n[tables.sizes]\nsource = "shop"')
    rows = timed(40, 40)
    assert check(rows)
    assert "had no match in sizes.id" in str(check(rows.assign(items=rows["items"] + 1)))


def test_a_table_that_is_measured_whole(project):
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    project.save(rows := rows_of(0, 1))
    for number in (38, 39):
        project.alert(number)
    assert [healthlib.check(x, "orders", config=project.path, now=NOW).exit_code for x in (rows, rows[:99])] == [0, 1]


def test_what_cannot_be_checked_does_not_pass(project):
    project.watch(timed(0, 3))
    with pytest.raises(healthlib.HealthlibError, match="has no columns"):
        healthlib.check(pd.DataFrame(), "orders", config=project.path)
    batch = project.folder / "orders.parquet"
    for arguments, words in [
        ([batch, "--like", "order"], "Did you mean"),
        ([batch, "--like", "orders"], "Run `healthlib profile` first"),
        (["absent.csv", "--like", "orders"], "There is no file"),
        ([project.folder / "shop.duckdb", "--like", "orders"], "--table"),
    ]:
        outcome = project.run("check", *arguments, "--now", morning_after(3))
        assert (outcome.code, words in outcome.err) == (2, True), outcome.text


def test_a_few_stray_rows_do_not_make_an_hour_a_whole_day(warehouse):
    check, rows = warehouse(), timed(40, 40)
    hour = rows.day.dt.hour
    assert check(pd.concat([rows[hour == 0].head(1), rows[hour == 23]]))
    assert check(pd.concat([timed(37, 37).head(3), rows[hour == 23]]), f"{day(40)}T23:59:00Z")
    assert check(pd.concat([rows[hour < 6], timed(41, 41).head(1)]))
    assert not check(rows[rows.id % 10 == 0])
    assert not check(pd.concat([timed(39, 39), rows[rows.id % 20 == 0]]))


def test_days_to_come_pass_only_if_the_table_has_such_rows(warehouse, project):
    check = warehouse()
    assert "far from the table's days" in str(check(timed(60, 60)))
    assert check(timed(42, 42))  # tomorrow, by a clock in another zone
    project.sql(
        f"INSERT INTO orders SELECT * REPLACE (day + INTERVAL 40 DAY AS day) FROM orders WHERE day < '{day(9)}'"
    )
    project.alert(39)
    assert check(timed(60, 60))
