"""`healthlib check`: a table is judged as it would be once a batch is published."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import healthlib
from healthlib.model.adding import added_up
from healthlib.model.days import DayRange
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from tests.support.project import day, morning_after
from tests.support.shop import HARMS, rows_of

NOW = morning_after(40)


def timed(first, last, **harms):
    rows = rows_of(first, last, **harms)
    seconds = pd.to_timedelta(rows.id * 7919 % 86400, unit="s")
    coupons = np.where(rows.id % 9 == 0, np.nan, rows.id % 3)
    return rows.assign(day=pd.to_datetime(rows.day) + seconds, items=coupons).drop(columns="n")


def publish(project, rows):
    project.save(rows, "load")
    load = f"'{project.folder / 'load.parquet'}'"
    project.sql(f"CREATE OR REPLACE TABLE orders AS SELECT * REPLACE (items::INT AS items) FROM {load}")


def codes(check, batches, *now, **more):
    return {name: check(rows, *now, **more).exit_code for name, rows in batches.items()}


def spoilt(rows):
    """The ways in which a rebuild goes wrong."""
    return {
        "cents": rows.assign(amount=rows.amount * 100),
        "a tenth off": rows.assign(amount=rows.amount * 0.9),
        "half the rows": rows[rows.id % 2 == 0],
        "a tenth of the rows": rows[rows.id % 10 != 3],
        "a column": rows.drop(columns="coupon"),
        "a category's rows": rows[rows.channel != "android"],
        "a category": rows.assign(channel=rows.channel.replace("android", "web")),
        "nulls": rows.assign(coupon=None),
        "repeats": pd.concat([rows, rows]),
    }


@pytest.fixture
def warehouse(project, webhook):
    def build(extra="", rows=None, watched=True):
        publish(project, timed(0, 39) if rows is None else rows)
        project.configure(
            f'[sources.shop]\nduckdb = "shop.duckdb"\n[tables.orders]\nsource = "shop"\ntime_column = "day"\n{extra}'
        )
        if watched:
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


def test_today_need_not_be_whole_but_its_values_are_judged(warehouse):
    check, late = warehouse(), f"{day(40)}T23:59:00Z"

    def part(hours, **harms):
        rows = timed(40, 40, **harms)
        return rows[rows.day.dt.hour.isin(hours)]

    for hours in (range(6), range(14, 16)):
        report = check(part(hours), late)
        assert (report.exit_code, report.partial_days) == (0, [day(40)])
    wrong = {harm: part(range(14, 16), **{harm: [40]}) for harm in ("empty column", "cents", "sign", "repeats")}
    assert codes(check, wrong, late) == dict.fromkeys(wrong, 1)
    assert check(pd.concat([timed(37, 37).head(3), part([23])]), late)
    assert not check(part(range(6)), late, partial=False)


def test_a_day_that_is_over_must_be_whole_with_the_rows_that_the_table_has(warehouse, project):
    check, rows = warehouse(), timed(40, 40)
    hour = rows.day.dt.hour
    last, web = rows[hour == 23], rows[rows.channel == "web"]
    parts = {"morning": rows[hour < 8], "last hour": last, "every other row": rows[rows.id % 2 == 0]}
    assert codes(check, parts) == dict.fromkeys(parts, 1)
    assert codes(check, parts, partial=True) == dict.fromkeys(parts, 0)

    publish(project, pd.concat([timed(0, 39), rows[hour < 23]]))
    batches = {"good": last, "cents": last.assign(amount=last.amount * 100), "nulls": last.assign(coupon=None)}
    assert codes(check, batches | {"again": rows}) == {"good": 0, "cents": 1, "nulls": 1, "again": 0}

    publish(project, pd.concat([timed(0, 39), rows[hour < 8]]))
    assert codes(check, {"rest": rows[hour >= 8], "last hour": last}) == {"rest": 0, "last hour": 1}

    publish(project, pd.concat([timed(0, 39), web]))
    others = {"both": rows[rows.channel != "web"], "one": rows[rows.channel == "ios"]}
    assert codes(check, others) == {"both": 0, "one": 1}

    publish(project, pd.concat([timed(0, 39), rows[rows.channel != "android"]]))
    assert check(rows[rows.channel == "android"])


def test_two_halves_add_up_to_the_figures_of_their_day(project):
    rows, profiles = timed(0, 0), []
    for name, some in {"first": rows[rows.id % 3 == 0], "second": rows[rows.id % 3 > 0], "whole": rows}.items():
        project.watch(some, name=name)
        with connect(project.monitor().config.table(name), Budget(0)) as source:
            profiles += Profiler(source).measure(DayRange(day(0), day(0)), datetime.now(UTC)).profiles
    added, whole = added_up(*profiles[:2]), profiles[2]
    assert (added.row_count, added.hours) == (len(rows), tuple(np.bincount(rows.day.dt.hour)))
    for column, expected in zip(added.columns, whole.columns, strict=True):
        assert (column.min, column.max) == (expected.min, expected.max)
        assert column.metrics == pytest.approx({name: expected.metrics[name] for name in column.metrics})
        assert "null_count" in column.metrics
    assert added.columns[2].values == rows.channel.value_counts().to_dict()


def test_days_that_are_delivered_again(warehouse):
    check, rows = warehouse(), timed(39, 39)
    good = {
        "one": rows,
        "a week and a new day": timed(33, 40),
        "two apart": pd.concat([timed(20, 20), timed(30, 30)]),
        "late rows": pd.concat([timed(37, 37).head(5), timed(40, 40)]),
    }
    assert codes(check, good) == dict.fromkeys(good, 0)
    week = timed(33, 39)
    bad = {
        "cut off": rows.head(20),
        "nine tenths": rows.head(len(rows) * 9 // 10),
        "one of several in cents": timed(36, 40, cents=[37]),
        "a tenth off": week.assign(amount=week.amount * 0.9),
        "a new day is missing": pd.concat([timed(39, 39), timed(41, 41)]),
    }
    assert codes(check, bad, morning_after(41)) == dict.fromkeys(bad, 1)


def test_a_backfill_of_a_missing_day_must_be_whole(warehouse):
    check = warehouse(rows=pd.concat([timed(0, 19), timed(21, 39)]))
    cut = pd.concat([timed(20, 20).head(100), timed(40, 40)])
    assert codes(check, {"whole": timed(20, 20), "cut off": cut}) == {"whole": 0, "cut off": 1}


@pytest.mark.parametrize(("first", "watched"), [(30, True), (37, False)])
def test_a_rebuild_is_compared_with_the_published_days(warehouse, first, watched):
    rows = timed(first, 39)
    check = warehouse(rows=rows, watched=watched)
    good = {"the same": rows, "with a new day": timed(first, 40), "a window moves on": timed(first + 1, 40)}
    assert codes(check, good) == dict.fromkeys(good, 0)
    bad = spoilt(rows) | {
        "old days": timed(first + 1, 39),
        "the last day": timed(first, 38),
        "a day between": rows[rows.day.dt.date != day(38)],
        "a new day in cents": timed(first, 40, cents=[40]),
    }
    assert codes(check, bad) == dict.fromkeys(bad, 1)


def test_the_caller_may_say_whether_it_is_a_rebuild(warehouse):
    check, week, month = warehouse(), timed(33, 39), timed(10, 39)
    assert [check(week).exit_code, check(week, rebuild=True).exit_code] == [0, 1]
    assert [check(month).exit_code, check(month, rebuild=False).exit_code] == [1, 0]
    assert f"{len(timed(0, 9)):,}" in check(month).findings[0].message
    assert [check(timed(0, 9)).exit_code, check(timed(0, 9), rebuild=False).exit_code] == [1, 0]


def test_a_few_late_rows_leave_the_size_of_a_private_column_alone(warehouse):
    def paid(rows):
        return rows.assign(salary=rows.amount * 1000)

    late = timed(39, 39).tail(20)
    check = warehouse(rows=paid(timed(15, 39).iloc[:-20]))
    assert check(paid(pd.concat([late, timed(40, 40)]))).findings == []


@pytest.mark.parametrize("watched", [True, False])
def test_a_rebuild_may_repair_bad_days_or_leave_them(warehouse, watched):
    harms = {"cents": [25], "repeats": [28], "lost_rows": [30], "nulls": [32, 33], "lost_value": [35]}
    check = warehouse(rows=timed(0, 39, **harms), watched=watched)
    batches = {"repaired": timed(0, 39), "left": timed(0, 39, **harms), "worse": timed(0, 39, empty_column=[32])}
    assert codes(check, batches) == {"repaired": 0, "left": 0, "worse": 1}


@pytest.mark.parametrize(
    ("period", "first", "last", "end"),
    [("week", "2026-03-02", "2026-05-25", "2026-06-01"), ("month", "2026-04-01", "2026-06-01", "2026-07-01")],
)
def test_weeks_and_months(project, period, first, last, end):
    rows = timed(0, 120).iloc[::4]
    rows = rows[rows.day.between(first, end, inclusive="left")]
    earlier, begun = rows[rows.day < last], rows.day < pd.Timestamp(last) + pd.Timedelta(days=2)

    def check(batch):
        return healthlib.check(batch, "orders", config=project.path, now=f"{end}T10:00Z")

    project.watch(rows, f'period = "{period}"')
    batches = {"same": rows, "off": rows.assign(amount=rows.amount * 0.9), "old": rows[rows.day >= "2026-05-01"]}
    assert codes(check, batches) == {"same": 0, "off": 1, "old": 1}
    project.save(rows[begun])
    assert check(rows[~begun]).findings == []
    project.save(earlier)
    assert check(rows[begun & (rows.day >= last)]).exit_code == 1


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


@pytest.mark.parametrize("runs", [(), (38, 39)])
def test_a_table_that_is_measured_whole(project, runs):
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    project.save(rows := rows_of(0, 3))
    for number in runs:
        project.alert(number)

    def check(batch):
        return healthlib.check(batch, "orders", config=project.path, now=NOW)

    assert codes(check, {"the same": rows, "grown": rows_of(0, 4).head(len(rows) + 50)}) == {"the same": 0, "grown": 0}
    assert codes(check, spoilt(rows)) == dict.fromkeys(spoilt(rows), 1)


def test_a_new_day_of_a_young_table_cannot_be_judged(warehouse):
    check = warehouse(rows=timed(37, 39))
    report = check(timed(40, 40))
    assert (report.exit_code, report.status, bool(report)) == (2, "learning", False)
    assert check(timed(40, 40, cents=[40])).exit_code == 1


def test_a_table_with_no_history_is_measured_and_one_out_of_reach_has_its_history(warehouse, project):
    check, batches = warehouse(watched=False), {"good": timed(40, 40), "bad": timed(40, 40, nulls=[40])}
    assert codes(check, batches) == {"good": 0, "bad": 1}
    assert [path.name for path in project.folder.rglob("*.duckdb")] == ["shop.duckdb"]
    project.alert(39)
    (project.folder / "shop.duckdb").unlink()
    assert codes(check, batches | {"rebuilt": timed(0, 39, cents=range(40))}) == {"good": 0, "bad": 1, "rebuilt": 1}
    assert "its history stands for it" in str(check(batches["good"]))


@pytest.mark.parametrize(
    "extra",
    [
        "auto = false",
        'key = "absent"',
        '[[checks]]\nname = "x"\ntable = "orders"\nsql = "SELECT absent FROM orders"\nalert_if = "any rows"',
    ],
)
def test_a_check_that_fails_or_none_at_all_does_not_pass(warehouse, extra):
    report = warehouse(extra, timed(20, 39), watched=False)(timed(40, 40))
    assert (report.exit_code, bool(report)) == (2, False)


def test_a_file_that_is_cut_short(warehouse, project):
    check, folder = warehouse(), project.folder / "batch"
    rows = timed(40, 40)
    text = rows.assign(amount=rows.pop("amount")).to_csv(index=False, float_format="%.2f")
    folder.mkdir()

    def code(text, where="batch/a.csv"):
        (folder / "a.csv").write_text(text)
        return check(project.folder / where).exit_code

    assert [code(text), code(text[:-1])] == [0, 0]
    assert [code(text[:-cut]) for cut in (2, 3, 4, 5)] == [2, 2, 2, 2]
    (folder / "b.csv").write_text(text[: text.index("\n") + 25])
    assert [code(text, "batch"), code(text, "batch/*.csv")] == [2, 2]


def test_what_cannot_be_checked_does_not_pass(project):
    project.watch(timed(0, 3))
    with pytest.raises(healthlib.HealthlibError, match="has no columns"):
        healthlib.check(pd.DataFrame(), "orders", config=project.path)
    batch = project.folder / "orders.parquet"
    for arguments, words in [
        ([batch, "--like", "order"], "Did you mean"),
        ([batch, "--like", "orders", "--partial", "--rebuild"], "cannot be partial"),
        (["absent.csv", "--like", "orders"], "There is no file"),
        ([project.folder / "shop.duckdb", "--like", "orders"], "--table"),
    ]:
        outcome = project.run("check", *arguments, "--now", morning_after(3))
        assert (outcome.code, words in outcome.err) == (2, True), outcome.text


def test_harm_that_no_run_has_seen_does_not_excuse_a_batch(warehouse):
    check = warehouse(rows=timed(0, 39, nulls=range(20, 40)), watched=False)
    assert codes(check, {"repaired": timed(40, 40), "bad": timed(40, 40, nulls=[40])}) == {"repaired": 0, "bad": 1}


@pytest.mark.parametrize("runs", [(), (38, 39)])
def test_a_rebuild_of_rows_that_change_as_they_age(project, runs):
    def seen_after(last, **harms):
        rows = timed(10, last, **harms)
        shipped = rows.day + pd.Timedelta(days=2)
        shipped = shipped.mask(shipped >= pd.Timestamp(day(last + 1)))
        return rows.assign(shipped_at=shipped, status=np.where(shipped.isna(), "open", "shipped"))

    def check(batch):
        return healthlib.check(batch, "orders", config=project.path, now=NOW)

    for number in runs:
        project.watch(seen_after(number))
        project.alert(number)
    project.watch(seen_after(39))
    assert codes(check, {"good": seen_after(40), "bad": seen_after(40, cents=[40])}) == {"good": 0, "bad": 1}


def test_a_table_that_is_not_there_and_has_no_history(project):
    project.configure('[tables.orders]\nfile = "absent.parquet"\ntime_column = "day"')
    with pytest.raises(healthlib.HealthlibError, match="to judge the batch by"):
        healthlib.check(timed(40, 40), "orders", config=project.path, now=NOW)


def test_days_to_come_pass_only_if_the_table_has_such_rows(warehouse, project):
    check = warehouse()
    assert "far from the table's days" in str(check(timed(60, 60)))
    assert check(timed(42, 42))  # tomorrow, by a clock in another zone
    project.sql(
        f"INSERT INTO orders SELECT * REPLACE (day + INTERVAL 40 DAY AS day) FROM orders WHERE day < '{day(9)}'"
    )
    project.alert(39)
    assert check(timed(60, 60))
