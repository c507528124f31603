"""Where features meet: nothing excuses harm, and nothing but a repair or a person ends it."""

import numpy as np
import pandas as pd
import pytest

from tests.support.project import day, morning_after
from tests.support.shop import rows_of

FOREVER = range(40, 999)
SCHEMA_CHANGES = {
    "renamed": lambda rows: rows.rename(columns={"amount": "euros"}),
    "dropped": lambda rows: rows.drop(columns="amount"),
    "retyped": lambda rows: rows.astype({"amount": str}),
}


def columns(shop):
    return {finding["column"] for finding in shop.findings}


@pytest.mark.parametrize("change", SCHEMA_CHANGES)
def test_a_column_that_changes_while_rows_do_is_a_finding(shop, change):
    def load(last):
        rows = rows_of(0, last)
        return rows.assign(status=np.where((rows.id % 4 == 0) & (rows.n > last - 2), "open", "paid"))

    assert [shop.morning(last, load(last)) for last in (20, 21)][-1] < 2
    assert [shop.morning(last, SCHEMA_CHANGES[change](load(last))) for last in (22, 23)] == [1, 1]
    assert ("amount", "schema") in {(finding["column"], finding["metric"]) for finding in shop.findings}


def test_a_rename_that_is_undone_after_weeks_recovers(shop):
    renamed = SCHEMA_CHANGES["renamed"]
    assert [shop.morning(39), shop.morning(40, renamed(rows_of(0, 40))), shop.morning(60, renamed(rows_of(0, 60)))] == [
        0,
        1,
        1,
    ]
    assert (shop.morning(61), shop.titles) == (0, ["is unwell", "has recovered"])


# The past excuses nothing.


@pytest.mark.parametrize("grew_on", [25, 39])
def test_growth_does_not_excuse_a_later_loss(shop, grew_on):
    def load(last):
        rows = rows_of(0, last)
        return rows[rows.n.between(grew_on, 49) | (rows.id % 3 > 0) & (rows.id % 7 > 0)]

    assert [shop.morning(last, load(last)) for last in (49, 50, 70)] == [0, 1, 1]


def test_a_value_that_came_lately_must_not_go(shop):
    def load(last):
        rows = rows_of(0, last)
        return rows.assign(channel=rows.channel.mask(rows.n.between(30, 49) & (rows.id % 9 == 0), "partner"))

    assert [shop.morning(last, load(last)) for last in (49, 50)] == [0, 1]
    assert shop.findings[0]["item"] == "partner"


def test_values_that_take_turns_may_go(shop):
    rows = rows_of(0, 60)
    campaign = ("sale " + (rows.n // 20).astype(str)).where((rows.id % 9 == 0) & (rows.n < 60), "organic")
    shop.morning(60, rows.assign(campaign=campaign))
    assert "sale 2" not in {finding["item"] for finding in shop.findings}


@pytest.mark.parametrize("harm", ["empty column", "lost rows", "cents"])
@pytest.mark.parametrize("added", [False, True])
def test_an_outage_from_before_the_watch_does_not_excuse_its_return(shop, harm, added):
    outages = {harm: (22, 23, 29, 30, 31, 32, 40, 41, 44, 60)}
    if added:
        shop.project.path.unlink()
        shop.project.save(rows_of(0, 59, **outages).drop(columns="n"))
        assert (
            "Now: ok" in shop.project.run("add", shop.project.folder / "orders.parquet", "--now", morning_after(59)).out
        )
    assert shop.morning(60, **outages) == 1


def test_a_young_whole_table_must_keep_its_values(shop):
    shop.project.configure('[tables.orders]\nfile = "orders.parquet"')
    rows = rows_of(0, 3)
    rows = rows.assign(region=np.where(rows.id % 12 == 0, "south", "north"))
    assert [shop.morning(0, rows), shop.morning(1, rows), shop.morning(2, rows[rows.region == "north"])] == [0, 0, 1]
    assert "south" in shop.webhook.texts[0]


# A run with no history.


@pytest.mark.parametrize("harm", ["nulls", "empty column", "lost rows", "cents", "lost value"])
def test_a_run_with_no_history_finds_harm_of_its_last_30_days(shop, harm):
    assert shop.morning(64, **{harm: FOREVER}) == 1
    assert shop.findings[0]["since"] == str(day(40))
    assert shop.last.json["no_history"] == ["orders"]
    assert (shop.morning(65, **{harm: FOREVER}), shop.last.json["no_history"]) == (1, [])


def test_a_run_with_no_history_says_so_and_takes_older_harm_as_normal(shop):
    shop.project.save(rows_of(0, 89, nulls=FOREVER).drop(columns="n"))
    first, second = shop.project.alert(89), shop.project.alert(89)
    assert (first.code, "no history of earlier runs for orders" in first.out) == (0, True)
    assert "no history" not in second.text


def test_add_lists_harm_that_has_crept_in(shop):
    rows = rows_of(0, 69)
    luck = np.random.default_rng(0).random(len(rows))
    shop.project.path.unlink()
    shop.project.save(rows.assign(coupon=rows.coupon.mask(luck < 0.004 * (rows.n - 30))).drop(columns="n"))
    added = shop.project.run("add", shop.project.folder / "orders.parquet", "--now", morning_after(69), "--json").json
    assert [change["column"] for change in added["lasting_changes"]] == ["coupon"]


# Past days that change.


def with_times(last, change=lambda times, rows: times, name="shipped_at"):
    rows = rows_of(0, last)
    times = pd.to_datetime(rows.day) + pd.to_timedelta(rows.id * 7919 % 86_400, "s")
    return rows.assign(**{name: change(times, rows)})


NOW = pd.Timestamp(day(41)) + pd.Timedelta(hours=3)
WRONG_TIMES = {
    "epoch": lambda times: pd.Timestamp("1970-01-01"),
    "never": lambda times: pd.Timestamp("2200-01-01"),
    "now": lambda times: NOW,
    "another zone": lambda times: times + pd.Timedelta(hours=5),
}


@pytest.mark.parametrize("wrong", WRONG_TIMES)
def test_old_times_that_are_overwritten_are_a_finding_until_they_are_back(shop, wrong):
    def overwritten(times, rows):
        return times.mask(rows.n.between(10, 19), WRONG_TIMES[wrong](times))

    assert [shop.morning(39, with_times(39)), shop.morning(40, with_times(40, overwritten))] == [0, 1]
    assert (columns(shop), f"({day(10)} to {day(19)})" in shop.webhook.texts[0]) == ({"shipped_at"}, True)
    assert (shop.morning(41, with_times(41)), shop.titles) == (0, ["is unwell", "has recovered"])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("loaded_at", lambda times, rows: NOW),
        ("seen_at", lambda times, rows: times.mask(rows.id % 10 == 0, NOW)),
        ("renews_at", lambda times, rows: times + pd.Timedelta(days=60)),
    ],
)
def test_old_times_may_move_on(shop, name, change):
    def moved_on(times, rows):
        return times.mask(rows.n.between(10, 19), change(times, rows))

    assert [shop.morning(39, with_times(39, name=name)), shop.morning(40, with_times(40, moved_on, name))] == [0, 0]


@pytest.mark.parametrize("name", ["shipped_at", "uploaded_at"])
@pytest.mark.parametrize("wrong", ["epoch", "now"])
def test_dates_and_times_with_gaps_are_not_overwritten_unseen(shop, name, wrong):
    def load(last, days=()):
        def change(times, rows):
            times = times.mask(rows.id % 6 == 0) if wrong == "epoch" else times.dt.floor("D")
            return times.mask(rows.n.isin(days), WRONG_TIMES[wrong](times))

        return with_times(last, change, name)

    assert [shop.morning(39, load(39)), shop.morning(40, load(40, range(10, 20)))] == [0, 1]


def test_rows_that_were_open_may_be_closed(shop):
    def load(last):
        def change(times, rows):
            ends = times + pd.to_timedelta(rows.id * 31 % 90, "D")
            return ends.where(ends < pd.Timestamp(day(last + 1)), pd.Timestamp("2199-12-31"))

        return with_times(last, change, "valid_to")

    assert [shop.morning(last, load(last)) for last in (39, 40, 41)][1:] == [0, 0]


@pytest.mark.parametrize("wrong", ["never", "now"])
def test_a_few_open_rows_excuse_no_overwriting(shop, wrong):
    def load(last, days=()):
        def change(times, rows):
            ends = times.mask(rows.id % 100 == 0, WRONG_TIMES["never"](times))
            return ends.mask(rows.n.isin(days), WRONG_TIMES[wrong](times))

        return with_times(last, change, "valid_to")

    assert [shop.morning(39, load(39)), shop.morning(40, load(40, range(10, 30)))] == [0, 1]


def test_a_time_that_is_named_like_a_stamp_may_not_move_into_the_future(shop):
    def moved(times, rows):
        return times.mask(rows.n.between(10, 29), times + pd.Timedelta(days=400))

    loads = with_times(39, name="processed_at"), with_times(40, moved, "processed_at")
    assert [shop.morning(39, loads[0]), shop.morning(40, loads[1])] == [0, 1]


def over_the_limit(shop, last, days, edited=None):
    shop.configure('[[checks]]\ntable = "orders"\ncolumn = "amount"\nmetric = "max"\nalert_if = "> 300"')
    rows = rows_of(0, last)[["day", "n", "id", "amount"]]
    amounts = rows.amount.mask(rows.n.isin(days) & (rows.id % 1000 == 5), 350.0)
    return shop.morning(last, rows.assign(amount=amounts.mask((rows.n == edited) & (rows.id % 1000 == 6), 21.0)))


def test_harm_to_a_past_day_outlasts_the_same_harm_on_a_new_one(shop):
    mornings = [(39, []), (40, [30]), (41, [30, 41]), (42, [30, 41])]
    assert [over_the_limit(shop, last, days) for last, days in mornings] == [0, 1, 1, 1]


def test_an_edit_to_a_day_that_was_bad_already_holds_no_incident_open(shop):
    mornings = [(35, [], None), (36, [36], None), (39, [36], None), (40, [30, 36], 36), (41, [30, 36], 36)]
    assert [over_the_limit(shop, *morning) for morning in (*mornings, (42, [36], 36))] == [0, 1, 0, 1, 1, 0]


def test_growth_that_was_accepted_weeks_ago_excuses_no_loss_in_a_weekly_table(shop):
    def week(number, loss=999):
        rows = rows_of(0, 7 * number + 6)[["day", "n", "id"]]
        return shop.morning(7 * number + 6, rows[rows.n.between(7 * 30, 7 * loss - 1) | (rows.id % 2 == 0)])

    shop.configure('period = "week"')
    assert [week(29), week(30)] == [0, 1]
    shop.label("new_normal", 7 * 30)
    assert [week(33), week(34, loss=34)] == [0, 1]


def test_a_stamp_that_each_rebuild_writes_has_no_old_day_read_again(shop):
    def measured(last):
        stamp = pd.Timestamp(day(last + 1)) + pd.Timedelta(hours=3)
        shop.project.save(rows_of(0, last).drop(columns="n").assign(stamp=stamp))
        return shop.project.run("profile", "--now", morning_after(last), "--json").json["tables"][0]["days"]

    assert [measured(last) for last in range(59, 63)][-1] < 40


def test_a_day_whose_times_are_repaired_later_is_good_again(shop):
    def broken(times, rows):
        return times.mask(rows.n == 40, pd.Timestamp("1970-01-01"))

    shop.configure('[[checks]]\ntable = "orders"\ncolumn = "shipped_at"\nmetric = "min"\nalert_if = "< 2020-01-01"')
    assert [shop.morning(last, with_times(last, broken)) for last in (39, 40, 41, 45)] == [0, 1, 0, 0]
    assert shop.status == "warning"
    assert (shop.morning(46, with_times(46)), shop.status) == (0, "ok")


def on_the_wrong_rows(last, days):
    rows = rows_of(0, last)
    net = (rows.amount * 0.8).round(2)
    return rows.assign(net=net.mask(rows.n.isin(days), net.groupby(rows.n).transform(np.roll, 3)))


@pytest.mark.parametrize("ending", ["has recovered", "is fine again"])
def test_past_days_whose_values_moved_to_other_rows_stay_a_finding(shop, ending):
    days = range(30, 33)
    assert shop.morning(39, on_the_wrong_rows(39, ())) == 0
    assert [shop.morning(last, on_the_wrong_rows(last, days)) for last in (40, 41, 90)] == [1, 1, 1]
    assert f"since {day(30)}" in shop.webhook.texts[0]
    if ending == "is fine again":
        shop.project.run("label", "expected", "--table", "orders", "--from", day(30), "--to", day(32))
    assert shop.morning(91, on_the_wrong_rows(91, days if ending == "is fine again" else ())) == 0
    assert shop.titles == ["is unwell", ending]


def test_a_wrong_join_stays_open_beside_an_older_fault_and_a_column_that_changes(shop):
    def load(last, days=()):
        rows = on_the_wrong_rows(last, days)
        status = np.where((rows.id % 4 == 0) & (rows.n > last - 10), "open", "paid")
        return rows.assign(status=status, coupon=rows.coupon.mask((rows.n == 36) & (rows.id % 2 == 0)))

    shop.configure('ignore = ["status"]')
    assert [shop.morning(last, load(last)) for last in (35, 36, 39)] == [0, 1, 0]
    assert [shop.morning(last, load(last, [36])) for last in (40, 41)] == [1, 1]
    assert columns(shop) <= {"amount", "net"}


def test_rows_that_are_all_alike_can_be_lost(shop):
    rows = rows_of(0, 40)
    loads = rows[rows.n < 40], rows[(rows.n != 30) | (rows.id % 10 == 0)]
    assert [shop.morning(last, load[["day", "n"]]) for last, load in enumerate(loads, 39)] == [0, 1]


def test_one_odd_row_that_comes_late_opens_no_incident(shop):
    rows = rows_of(0, 40)
    refund = rows[rows.n == 30].head(1).assign(id=5, amount=-9000.0)
    assert [shop.morning(39), shop.morning(40, pd.concat([rows, refund]))] == [0, 0]


def test_an_exact_repair_recovers_though_some_days_had_findings_of_their_own(shop):
    old = {"nulls": (20,), "lost_rows": (25,)}
    assert [shop.morning(59, **old), shop.morning(60, cents=range(61), **old), shop.morning(61, **old)] == [0, 1, 0]
    assert (shop.titles, shop.status) == (["is unwell", "has recovered"], "ok")


def test_days_that_broke_a_limit_keep_the_table_from_green(shop):
    limit = '[[checks]]\ntable = "orders"\ncolumn = "coupon"\nmetric = "null_rate"\nalert_if = "> 20%"'
    shop.configure(f"auto = false\n{limit}")
    assert [shop.morning(last, nulls=(40, 41)) for last in (39, 41, 42, 43, 50)] == [0, 1, 0, 0, 0]
    assert shop.status == "warning"
    shop.configure(f"auto = false\n{limit}\nwarn_only = true")
    assert (shop.morning(51, nulls=(40, 41)), shop.status) == (0, "ok")


# A label covers the days that it names.


def test_lost_days_are_accepted_by_labels_on_all_of_them_and_by_no_other(shop):
    rows = rows_of(0, 40).query("not 10 <= n <= 13")
    assert [shop.morning(39), shop.morning(40, rows)] == [0, 1]
    for label in (("expected", "orders", 40), ("new_normal", "*", 40), ("expected", "orders", 10)):
        assert shop.project.run("label", label[0], "--table", label[1], "--day", day(label[2])).code == 0
        assert shop.morning(40, rows) == 1
    shop.project.run("label", "expected", "--table", "orders", "--from", day(11), "--to", day(13))
    assert shop.morning(40, rows) == 0


@pytest.mark.parametrize("days", [range(40, 41), range(40, 45)], ids=["a day", "five days"])
@pytest.mark.parametrize("is_sale", [False, True])
def test_a_new_normal_that_ends_within_its_week_leaves_the_old_one(shop, days, is_sale):
    def morning(last, broken=()):
        rows = rows_of(0, last)
        is_full = rows.n.isin(days) == is_sale
        return shop.morning(last, rows[(is_full | (rows.id % 2 == 0)) & ~(rows.n.isin(broken) & (rows.id % 4 < 2))])

    assert [morning(39), morning(40)] == [0, 1]
    shop.label("new_normal", 40)
    assert [morning(last) for last in (41, 52)] + [morning(53, broken=[53])] == [0, 0, 1]
    assert [title for title in shop.titles if title != "is fine again"] == ["is unwell"] * 2


def test_labels_far_ahead_must_be_confirmed_and_go_in_one_step(shop):
    days = "--table", "orders", "--from", day(40), "--to", day(405), "--now", morning_after(39)
    refused = shop.project.run("label", "expected", *days)
    assert (refused.code, "--yes" in refused.err, shop.project.run("label", "--json").json["labels"]) == (2, True, [])
    assert "Saved 366 labels" in shop.project.run("label", "expected", *days, "--yes").out
    assert "Removed 366 labels" in shop.project.run("label", "--undo", *days).out


@pytest.mark.parametrize("name", ["references", "lost_rows", "undated_rows", "newest_row", "profile"])
def test_every_kind_of_check_can_be_muted(shop, name):
    shop.morning(39)
    assert shop.project.run("mute", "--table", "orders", "--check", name, "--until", "2099-01-01").code == 0
    assert shop.morning(40, rows_of(0, 40).query("not 10 <= n <= 13")) == (name != "lost_rows")


@pytest.mark.parametrize("name", ["table", "schema", "key"])
def test_a_check_that_is_named_like_one_of_ours_obeys_labels_and_mutes(shop, name):
    shop.configure(f'[[checks]]\ntable = "orders"\nname = "{name}"\nmetric = "row_count"\nalert_if = "< 1000"')
    assert shop.morning(5) == 1
    shop.label("expected", 5)
    assert [shop.morning(5), shop.morning(6)] == [0, 1]
    shop.project.run("mute", "--table", "orders", "--check", name, "--until", "2099-01-01")
    assert shop.morning(6) == 0
