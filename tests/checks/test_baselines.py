"""The automatic monitoring, on series whose right answer is plain."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from healthlib.checks.ranges.course import at_the_new_normal
from healthlib.model.profiles import ColumnProfile, Kind
from healthlib.model.verdicts import Status
from tests.support.project import day
from tests.support.series import alert_days, category, judged, nulls, numbers, table_with

WEEK = [1000] * 5 + [100] * 2


def wobbly(levels, spread=0.04, seed=0):
    return [
        round(level * factor)
        for level, factor in zip(levels, np.random.default_rng(seed).normal(1, spread, 999), strict=False)
    ]


def test_an_empty_day_alerts_and_is_no_part_of_its_own_baseline():
    [finding] = judged([100] * 14 + [0]).findings()
    assert (finding.day, finding.metric, finding.value) == (day(14), "row_count", 0)
    assert finding.expected == pytest.approx(100)
    assert (finding.is_late, finding.expected) == (True, 100)


def test_one_incident_does_not_hide_the_next():
    evaluation = judged([100] * 15 + [0] + [100] * 4 + [40])
    assert alert_days(evaluation) == [15, 20]
    assert evaluation.find(None, "row_count")[0].verdict(day(15)).value == 0


def test_many_incidents_do_not_hide_the_next():
    counts = [30 if n in (20, 29, 38, 47, 56) else 0 for n in range(57)]
    assert alert_days(judged([100] * 57, [nulls(count) for count in counts])) == [20, 29, 38, 47, 56]


@pytest.mark.parametrize(("usual", "then"), [(82311.48, 82311.48000000001), (999_989, 999_968)])
def test_a_change_too_small_to_matter_is_quiet(usual, then):
    assert not judged([20] * 31, [numbers([usual] * 20)] * 30 + [numbers([then] * 20)]).findings()


def test_a_wild_weekly_cycle_still_notices_an_empty_day():
    evaluation = judged([20, 200, 50, 400, 30, 300, 100] * 4 + [0])
    assert alert_days(evaluation) == [28]
    assert np.nanmin(evaluation.find(None, "row_count")[0].low) >= 0


def test_a_rate_has_no_range_beyond_0_and_100_percent():
    [result] = judged([100] * 40, [nulls(count) for count in [5, 95, 50, 99, 1] * 8]).find("coupon", "null_rate")
    assert np.nanmin(result.low) >= 0
    assert np.nanmax(result.high) <= 1


@pytest.mark.parametrize("noise", [0, 0.04])
def test_weekdays_are_held_against_their_own(noise):
    assert alert_days(judged(wobbly([*WEEK * 4, 1000, 100, *WEEK[2:]], noise))) == [29]


def test_a_closed_day_is_quiet_and_an_open_one_is_not():
    week = [500] * 5 + [0, 400]
    evaluation = judged([*week * 5, 500, 0])
    assert alert_days(evaluation) == [36]
    assert "as on other Saturdays" in evaluation.find(None, "row_count")[0].verdict(day(33)).message


def test_an_outage_never_becomes_normal():
    assert alert_days(judged([100] * 30 + [0] * 120)) == list(range(30, 150))


def test_a_table_that_often_has_no_rows_is_quiet():
    counts = np.random.default_rng(1).poisson(1.2, 120).tolist()
    assert alert_days(judged(counts)) == []


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_table_that_always_has_its_few_rows_must_have_them(rows):
    assert alert_days(judged([rows] * 50 + [0])) == [50]


def test_one_row_each_working_day_must_come():
    assert alert_days(judged(([1] * 5 + [0, 0]) * 8 + [1, 0])) == [57]


def test_a_new_table_that_was_mostly_empty_may_go_on_so():
    assert alert_days(judged([40, 30, 0, 0, 0, 0, 0, 0, 0])) == alert_days(judged([40, 0, 0, 0, 0, 0, 30, 0, 0])) == []


def test_a_weekly_table_is_judged_on_its_mondays():
    week = [100, 0, 0, 0, 0, 0, 0]
    assert alert_days(judged([*week * 12, 1, *week[1:], 0])) == [84, 91]
    assert judged([*week * 3, 1]).status(day(21)) is Status.LEARNING


def test_fortnightly_and_monthly_loads_are_quiet_until_one_is_missed():
    assert alert_days(judged([100 * (n % 14 == 0 and n < 140) for n in range(143)])) == [140, 141, 142]
    monthly = [100 * (day(n).day == 1 and n < 200) for n in range(300)]
    assert alert_days(judged(monthly)) == list(range(215, 300))  # the last load was on day 183


def test_a_whole_table_that_is_emptied_alerts_at_once():
    assert alert_days(judged([100, 100, 0], table=table_with(time_column=None))) == [2]


def test_a_column_added_last_week_has_its_nulls_judged():
    assert alert_days(judged([200] * 37, [None] * 30 + [nulls(10)] * 6 + [nulls(200)])) == [36]


def test_growth_is_quiet_and_a_fault_during_it_is_not():
    ids = [numbers(list(range(100 * n + 1, 100 * n + 101)), "id") for n in range(80)]
    totals = [numbers([5000.0 + 300 * n + k for k in range(100)], "total") for n in range(80)]
    assert alert_days(judged([100] * 80, ids, totals)) == []
    rows = wobbly([1000 * 1.02**n for n in range(80)], 0.02)
    assert alert_days(judged([*rows[:-1], rows[-1] * 6 // 10])) == [79]


def test_a_short_history_is_learning_but_limits_apply():
    evaluation = judged([100, 100, 100, 5])
    assert evaluation.status(day(3)) is Status.LEARNING
    assert evaluation.find(None, "row_count")[0].verdict(day(3)).message == "Learning, 4 of 14 days."
    limited = table_with([{"metric": "row_count", "alert_if": "< 10"}])
    assert alert_days(judged([100, 100, 100, 5], table=limited)) == [3]


def test_days_before_the_first_row_are_not_history():
    evaluation = judged([0] * 40 + [100] * 5)
    assert not evaluation.findings()
    assert evaluation.status(day(44)) is Status.LEARNING


def test_a_lasting_change_is_one_run_of_findings_and_going_back_is_none_unless_it_is_a_loss():
    assert alert_days(judged([100] * 70 + [200] * 70)) == list(range(70, 77))
    assert alert_days(judged([200] * 70 + [100] * 10 + [200] * 20)) == list(range(70, 77))
    assert alert_days(judged([100] * 70 + [200] * 7 + [100] * 20)) == list(range(70, 77))
    assert alert_days(judged([100] * 70 + [200] * 10 + [100])) == [*range(70, 77), 80]


@pytest.mark.parametrize(("before", "since"), [(16, 14), (18, 22), (15, 45), (50, 32), (70, 10)])
@pytest.mark.parametrize("growth", [1.5, 3])
def test_growth_hides_no_loss_however_short_the_past(before, since, growth):
    sizes = [1] * before + [growth] * since + [0.6 * growth]
    rows = wobbly([round(10 * size * WEEK[number % 7]) for number, size in enumerate(sizes)])
    assert alert_days(judged(rows, first=len(rows) - 2)) == [len(rows) - 1]


@pytest.mark.parametrize("days_since", [1, 2, 5, 8, 20])
def test_a_new_normal_moves_the_baseline_at_once_and_may_end_within_its_week(days_since):
    def findings(last):
        return alert_days(judged([100] * 28 + [200] * days_since + [last], labels={28: "new_normal"}))

    assert (findings(200), findings(60)) == ([], [28 + days_since])
    assert findings(100) == ([28 + days_since] if days_since > 7 else [])


def test_a_new_normal_keeps_the_weekly_rhythm():
    rows = wobbly(WEEK * 5 + [2 * each for each in WEEK] * 2)
    assert alert_days(judged(rows, labels={35: "new_normal"})) == []


def test_a_label_in_a_weekly_table_s_season_expects_what_the_last_weeks_had():
    season = np.array([[100.0] * 57 + [400, 900, 1000, 1000, 950, 900]])
    moved, shifts = at_the_new_normal(np.log(season), np.array([1]), is_daily=False)
    assert np.exp(moved).max() <= 1000.001 and not shifts[0] > 0


def test_a_new_normal_can_be_an_empty_table():
    assert alert_days(judged([100] * 30 + [0] * 10, labels={32: "new_normal"})) == [30, 31]


def test_days_labelled_as_an_incident_stay_out_of_the_baseline():
    rows = [100] * 30 + [200] * 12
    assert alert_days(judged(rows, labels=dict.fromkeys(range(30, 41), "incident"))) == list(range(30, 42))


def test_an_expected_day_is_quiet_and_teaches_nothing():
    assert alert_days(judged([100] * 20 + [500, 100, 500], labels={20: "expected"})) == [22]


def test_month_ends_are_learnt():
    rows = wobbly([3000 if day(n + 1).day == 1 else 1000 for n in range(200)])
    assert alert_days(judged(rows)) == [29]  # the first one ever seen
    rows[165] = 3000
    assert alert_days(judged(rows)) == [29, 165]


def test_holidays_are_quiet():
    rows = [0 if str(day(n)) in ("2026-04-03", "2026-05-01") else 800 for n in range(70)]
    assert len(alert_days(judged(rows))) == 2
    assert alert_days(judged(rows, table=table_with(holidays="DE"))) == []


@pytest.mark.parametrize("before", [None, nulls(200)], ids=["absent", "all empty"])
def test_a_new_column_is_judged_on_its_own_days(before):
    column = [before] * 40 + [nulls(10)] * 20 + [nulls(120)]
    evaluation = judged([200] * 61, column)
    assert alert_days(evaluation) == [60]
    assert evaluation.findings()[0].expected == pytest.approx(0.05)


@pytest.mark.parametrize(("rows", "usual", "then"), [(40, 0, 1), (1_000_000, 1000, 3000)])
def test_a_few_more_nulls_are_quiet(rows, usual, then):
    assert not judged([rows] * 31, [nulls(usual)] * 30 + [nulls(then)]).findings()


@pytest.mark.parametrize("rows", [1000, 1_000_000])
def test_a_small_channel_that_goes_is_named(rows):
    ios = np.random.default_rng(0).poisson(10 if rows == 1000 else 800, 30).tolist()
    days = [category({"web": rows - count, "ios": count}) for count in [*ios, 0]]
    [finding] = judged([rows] * 31, days).findings()
    assert (finding.day, finding.item) == (day(30), "ios")
    assert "channel had no 'ios'" in finding.message


def test_a_new_category_is_named():
    days = [category({"web": 600, "ios": 400})] * 30 + [category({"web": 600, "IOS": 400})]
    messages = [each.message for each in judged([1000] * 31, days).findings()]
    assert any("had no 'ios'" in each for each in messages)
    assert any("New: 'IOS'" in each for each in messages)


def test_columns_that_follow_the_calendar_are_quiet():
    months = [numbers([float(day(n).month)] * 50, "month") for n in range(330)]
    assert alert_days(judged([50] * 330, months)) == []
    months[100] = numbers([600.0] * 50, "month")
    assert alert_days(judged([50] * 330, months)) == [100]


def test_a_column_that_is_gone_or_retyped_is_a_finding_and_a_new_one_is_not():
    text, number = nulls(0, "email"), ColumnProfile("email", "BIGINT", Kind.OTHER, {"null_count": 0})
    evaluation = judged(
        [50] * 24, [text] * 20 + [None, text, number, text], [None] * 20 + [nulls(0, "mail")] + [None] * 3
    )
    assert [each.message for each in evaluation.findings()] == [
        "The column email is gone, and mail is new.",
        "email changed its type from VARCHAR to BIGINT.",
    ]


def test_ignore_and_sensitivity_apply_by_column_and_metric():
    series = [1000] * 31, [nulls(0)] * 30 + [nulls(10)], [nulls(0, "note")] * 30 + [nulls(10, "note")]

    def columns(**settings):
        return {each.column for each in judged(*series, table=table_with(**settings)).findings()}

    assert columns() == {"coupon", "note"}
    assert columns(ignore=["Note"]) == columns(ignore=["note.null_rate"]) == {"coupon"}
    assert columns(sensitivity={"coupon": "low"}) == {"note"}
    assert columns(ignore=["*.null_rate"]) == columns(sensitivity="low") == columns(auto=False) == set()


histories = st.lists(
    st.none()
    | st.tuples(st.sampled_from([0, 3, 90, 100, 110, 400]), st.sampled_from([0, 0, 0, 0.02, 0.5, 1]), st.booleans()),
    min_size=100,
    max_size=130,
)
some_labels = st.dictionaries(st.integers(0, 129), st.sampled_from(["incident", "expected", "new_normal"]), max_size=4)


def as_series(history):
    rows = [each and each[0] for each in history]
    empty = [each and nulls(round(each[0] * each[1])) for each in history]
    mix = [each and each[0] and category({"a": each[0] - each[2] * 2, "b": each[2] * 2}) for each in history]
    amounts = [each and each[0] and numbers([1.5 + each[1] * 9, 7.0][: 1 + each[2]] * each[0]) for each in history]
    return rows, empty, mix, amounts


@given(histories, some_labels, st.integers(60, 99))
def test_a_verdict_depends_on_neither_later_days_nor_the_window(history, labels, number):
    """The backtest judges many days at once with later ones loaded. The alert command judges a few, with none."""
    checks = [{"column": "coupon", "jump": {}}, {"metric": "row_count", "drop": "30%"}]
    options = {"table": table_with(checks), "labels": labels}
    whole = judged(*as_series(history), **options)
    alone = judged(*as_series(history[: number + 1]), **options, first=number)
    assert whole.findings(day(number)) == alone.findings(day(number))
    assert whole.status(day(number)) == alone.status(day(number))


@given(histories, st.floats(0.2, 3), st.floats(1, 3))
def test_a_lower_sensitivity_never_adds_a_finding(history, low, factor):
    def found(level):
        evaluation = judged(*as_series(history), table=table_with(sensitivity=level))
        return {(each.day, each.series_key) for each in evaluation.findings()}

    assert found(low) <= found(low * factor)
