"""Every run knows the whole table: what its past lost, what was rewritten, and what has no time."""

import pandas as pd
import pytest

from healthlib.frames.series import series
from healthlib.model.days import DayRange
from healthlib.tasks.judging import judge
from tests.support.project import day, morning_after
from tests.support.shop import rows_of

NO_ROWS = rows_of(0, 0).astype({"day": "date32[pyarrow]"}).head(0)


def test_a_deleted_month_is_named_and_stays_open_until_it_is_back(shop):
    def without_a_month(last):
        return rows_of(0, last).query("not 10 <= n < 40")

    shop.morning(69)
    before = shop.stored()
    assert [shop.morning(last, without_a_month(last)) for last in (70, 90)] == [1, 1]
    lost = len(rows_of(10, 39))
    assert (
        f"Rows were lost from 30 past days ({day(10)} to {day(39)}): 0 are left of {lost:,}." in shop.webhook.texts[0]
    )
    assert before.items() <= shop.stored().items()
    assert shop.morning(91) == 0
    assert shop.titles == ["is unwell", "has recovered"]


def test_a_loss_from_before_the_history_s_first_day_is_seen(shop):
    shop.morning(250)
    assert shop.morning(251, rows_of(0, 251).query("not 20 <= n < 25")) == 1


def test_a_truncated_table_with_one_good_day_has_not_recovered(shop):
    shop.morning(39)
    assert [shop.morning(40, NO_ROWS), shop.morning(41, first=41), shop.morning(42, first=41)] == [1] * 3
    assert [each["metric"] for each in shop.findings] == ["lost_rows"]
    shop.label("new_normal", 40)
    assert [shop.morning(last, first=41) for last in (42, 43)] == [0, 0]


@pytest.mark.parametrize("harm", ["cents", "nulls", "lost value", "repeats", "lost rows"])
@pytest.mark.parametrize("days", [range(20, 30), range(61)], ids=["some days", "all days"])
def test_a_backfill_that_harms_the_past_is_a_finding_until_it_is_undone(shop, harm, days):
    shop.morning(59)
    assert [shop.morning(last, **{harm: days}) for last in (60, 60)] == [1, 1]
    assert f"({day(days[0])} to {day(min(days[-1], 59))})" in shop.webhook.texts[0]
    assert shop.morning(61) == 0
    assert shop.titles == ["is unwell", "has recovered"]


def test_the_chart_of_a_rewritten_metric_has_each_day_s_own_figure(shop):
    assert [shop.morning(29), shop.morning(30, nulls=range(10, 15))] == [0, 1]
    evaluation = judge(shop.project.monitor(morning_after(30)), "orders", DayRange(day(0), day(30)))
    [result] = [result for result in evaluation.results if (result.check, result.metric) == ("table", "null_rate")]
    shares = rows_of(0, 30, nulls=range(10, 15)).groupby("day")[result.column].agg(lambda x: x.isna().mean())
    drawn = series(evaluation.inputs, result.column, "null_rate", result)
    assert drawn["value"].tolist() == pytest.approx(shares.tolist())


def test_the_repair_of_a_day_from_before_the_watch_is_no_finding(shop):
    assert [shop.morning(59, cents=(30,), repeats=(35,)), shop.morning(60)] == [0, 0]


@pytest.mark.parametrize(
    "first",
    [lambda last: last - 29, lambda last: last, lambda last: last - day(last).day + 1],
    ids=["30 days", "one day", "month to date"],
)
def test_retention_is_quiet_and_the_history_keeps_the_days(shop, first):
    lasts = [56, 57, 58, 59, 60, 61, 62]  # a month begins on day 60
    assert [shop.morning(last, first=first(last)) for last in lasts] == [0] * len(lasts)
    expected = rows_of(first(56), 62).groupby("day").size()
    assert shop.stored() == {str(each): rows for each, rows in expected.items()}


def test_days_that_an_export_never_showed_are_unknown_and_not_empty(shop):
    assert [shop.morning(last, first=last) for last in (*range(16), 20)] == [0] * 17
    assert len(shop.stored()) == 17


def test_erased_customers_and_a_new_load_time_are_quiet(shop):
    def load(last):
        return rows_of(0, last).assign(loaded_at=pd.Timestamp(day(0))).query("id % 300 >= @last - 39")

    assert [shop.morning(last, load(last)) for last in range(39, 45)] == [0] * 6


def test_rows_with_no_time_are_a_finding_unless_they_are_usual(shop):
    def load(last, lost=()):
        rows = rows_of(0, last)
        return rows.assign(day=rows.day.mask((rows.id % 50 == 0) | (rows.n.isin(lost) & (rows.id % 9 == 0))))

    assert [shop.morning(last, load(last)) for last in (39, 40, 45)] == [0, 0, 0]
    assert [shop.morning(last, load(last, range(46, 49))) for last in (48, 49)] == [1, 1]
    assert [each["metric"] for each in shop.findings] == ["undated_rows"]
    assert shop.morning(50, load(50)) == 0


def test_a_key_that_an_earlier_day_has_is_a_duplicate_where_it_never_was_before(shop):
    shop.configure('key = "id"')
    rows = rows_of(0, 40)
    assert shop.morning(39, rows) == 0
    rows.loc[rows.index[-3:], "id"] = rows.id[:3].to_numpy()
    assert shop.morning(40, rows) == 1
    assert [(each["metric"], each["value"]) for each in shop.findings if each["check"] == "key"] == [("reused_keys", 3)]


def test_a_key_that_every_day_has_is_no_duplicate(shop):
    shop.configure('key = "id"')
    assert shop.morning(40, rows_of(0, 40).assign(id=lambda rows: rows.id % 1000)) == 0


def test_an_ended_table_is_never_green_and_new_rows_end_that(shop):
    shop.configure(f"until = {day(39)}")
    assert (shop.morning(42, rows_of(0, 39)), shop.status) == (0, "ended")
    assert (shop.morning(43, nulls=(43,)), shop.findings[0]["column"]) == (1, "coupon")
    assert "Remove until" in shop.last.err


def test_an_ended_table_that_is_emptied_is_a_finding(shop):
    shop.configure(f"until = {day(39)}")
    shop.morning(90, rows_of(0, 39))
    shop.project.save(NO_ROWS.drop(columns="n"))
    outcome = shop.project.run("alert", "--json", "--now", morning_after(91))
    assert (outcome.code, outcome.json["findings"][0]["metric"]) == (1, "lost_rows")


@pytest.mark.parametrize("harm", ["lost rows", "cents"])
def test_an_edit_repairs_nothing(shop, harm):
    shop.morning(59)
    shop.morning(60, **{harm: range(20, 30)})
    shop.configure('timezone = "Europe/Berlin"')
    assert [shop.morning(last, **{harm: range(20, 30)}) for last in (60, 61)] == [1, 1]
    assert (shop.morning(62), shop.titles) == (0, ["is unwell", "has recovered"])


@pytest.mark.parametrize("harm", ["lost rows", "cents"])
def test_a_bad_day_can_be_damaged_again(shop, harm):
    assert [shop.morning(last, nulls=(50,)) for last in (49, 50, 55)] == [0, 1, 0]
    assert shop.morning(56, nulls=(50,), **{harm: (50,)}) == 1


def test_a_day_that_rolls_out_of_a_window_of_hours_keeps_its_figures(shop):
    def load(last):
        rows = rows_of(last - 20, last, nulls=(40,))
        return rows[(rows.n > last - 20) | (rows.id % 2 == 0)]

    assert [shop.morning(last, load(last)) for last in (39, 40, 41, 59, 60, 61)] == [0, 1, 0, 0, 0, 0]
    assert shop.stored()[str(day(40))] == len(rows_of(40, 40))


def test_a_table_cannot_be_eaten_away_a_tenth_at_a_time(shop):
    assert [shop.morning(79 + night, first=7 * night) for night in range(3)] == [0, 0, 1]


def test_a_rolling_table_that_is_restored_recovers(shop):
    assert [shop.morning(last, first=last - kept) for last, kept in ((50, 29), (51, 2), (53, 29), (54, 29))] == [
        0,
        1,
        0,
        0,
    ]


def test_a_weekly_purge_is_accepted_once(shop):
    def morning(last):
        return shop.morning(last, first=last // 7 * 7 - 28)

    assert [morning(last) for last in (41, 42, 45)] == [0, 1, 1]
    shop.label("new_normal", 42)
    assert [morning(last) for last in (46, 48, 49, 56)] == [0] * 4


def test_stray_rows_on_a_purged_day_are_not_compared_with_what_it_once_held(shop):
    def morning(last, strays):
        rows = rows_of(0, last)
        return shop.morning(last, rows[(rows.n > 9) | ((rows.n == 5) & (rows.id % 1000 < strays))])

    assert [shop.morning(40), morning(41, 1)] == [0, 1]
    shop.label("new_normal", 41)
    assert [morning(42, 1), morning(43, 30), morning(44, 25)] == [0] * 3


def test_rows_with_no_time_add_up_and_their_rate_can_be_accepted(shop):
    def morning(last):
        rows = rows_of(0, last)
        return shop.morning(last, rows.assign(day=rows.day.mask((rows.n > 40) & (rows.id % 25 == 0))))

    assert [morning(last) for last in range(40, 45)][::4] == [0, 1]
    shop.label("new_normal", 44)
    assert [morning(last) for last in (45, 46, 50, 60)] == [0] * 4


def test_removing_duplicates_from_days_before_the_history_is_no_loss(shop):
    assert [shop.morning(200), shop.morning(201, repeats=range(202)), shop.morning(202)] == [0, 1, 0]


def test_a_loss_from_the_day_that_has_just_passed_is_seen(shop):
    rows = rows_of(0, 49)
    assert [shop.morning(49), shop.morning(49, rows[(rows.n < 49) | (rows.id % 8 > 0)])] == [0, 1]
