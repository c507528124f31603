"""What is worth a person's time, what is only shown, and what is nothing at all."""

import math
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from healthlib.bundle import ROOT
from healthlib.checks.evaluation import evaluate
from healthlib.model.days import DayRange
from healthlib.model.verdicts import Status
from healthlib.tasks.judging import judge
from tests.checks.test_baselines import wobbly
from tests.support.project import day, morning_after
from tests.support.series import alert_days, category, inputs_of, judged, nulls, numbers

LAST = 49


def heard(evaluation):
    """The last day's findings and notices."""
    last = evaluation.inputs.days.last
    return [verdict.metric for verdict in evaluation.findings(last)], [x.metric for x in evaluation.notices(last)]


@pytest.fixture
def judged_rows(project):
    def evaluation(rows_of_day, last=LAST, first=LAST):
        days = [rows_of_day(number, np.random.default_rng(number)) for number in range(last + 1)]
        project.watch(pd.concat(days))
        assert project.run("profile", "--from", day(0), "--to", day(last)).code == 0
        return judge(project.monitor(morning_after(last)), "orders", DayRange(day(first), day(last)))

    return evaluation


def moments(number, rng, size):
    return pd.Timestamp(day(number)) + pd.to_timedelta(np.sort(rng.uniform(0, 24, size)), "h")


def test_the_worked_example_of_the_manual():
    cycle = [100_000.0, 106_000.0, 97_000.0, 103_000.0, 94_000.0]
    past = [numbers([cycle[number % 5]], "revenue") for number in range(77)]
    on_scale = {amount: math.asinh(amount / 25_000) for amount in cycle}
    below, above = (0.9 * 2 * abs(on_scale[end] - on_scale[100_000]) * (1 + 8 / 63) for end in (94_000, 106_000))
    edges = [25_000 * math.sinh(on_scale[100_000] + way) for way in (-below, above, -1.35 * below, 1.35 * above)]

    [result] = judged([1] * 77, past, first=76).find("revenue", "sum")
    assert [end[0] for end in (result.low, result.high, result.alert_low, result.alert_high)] == pytest.approx(edges)
    manual = (ROOT / "docs" / "detection.md").read_text(encoding="utf-8")
    assert [
        text
        for text in [*(f"{edge:,.0f}" for edge in np.round(edges, -2)), f"{below:.3f}", f"{above:.3f}"]
        if text not in manual
    ] == []
    outcomes = [
        heard(judged([1] * 77, [*past[:-1], numbers([last], "revenue")], first=76)) for last in (90e3, 87e3, 80e3)
    ]
    assert outcomes == [([], []), ([], ["sum"]), (["sum"], [])]


@pytest.mark.parametrize(
    ("rows", "outcome"), [(900, "nothing"), (845, "notice"), (800, "alert"), (1250, "notice"), (1400, "alert")]
)
def test_a_loss_is_an_alert_sooner_than_a_gain(rows, outcome):
    findings, notices = heard(judged([1000] * 40 + [rows]))
    assert (bool(findings), bool(notices)) == (outcome == "alert", outcome == "notice")


def test_a_loss_that_is_barely_outside_is_an_alert_on_its_third_day():
    assert alert_days(judged([1000] * 40 + [845] * 4)) == [42, 43]


def test_an_alert_lasts_while_its_figure_is_outside():
    assert alert_days(judged([1000] * 40 + [1400, 1250, 1250, 1000, 1250])) == [40, 41, 42]


@pytest.mark.parametrize(("empty", "outcome"), [(2, ([], [])), (4, ([], ["null_rate"])), (8, (["null_rate"], []))])
def test_what_rests_on_a_few_rows_is_no_alert(empty, outcome):
    assert heard(judged([24] * 41, [nulls(0)] * 40 + [nulls(empty)])) == outcome


def test_fewer_nulls_are_a_notice():
    assert heard(judged([1000] * 41, [nulls(400)] * 40 + [nulls(0)])) == ([], ["null_rate"])


def test_a_value_of_three_rows_a_day_may_be_absent():
    days = [category({"web": 997, "fax": 3})] * 40 + [category({"web": 1000})]
    assert not judged([1000] * 41, days).findings()


def test_an_outage_of_three_days_widens_no_range():
    calm = wobbly([2000] * 110)
    lows = [
        judged(rows, first=109).find(None, "row_count")[0].low[0]
        for rows in (calm, [*calm[:64], 700, 900, 1300, *calm[67:]])
    ]
    assert lows[1] == pytest.approx(lows[0], rel=0.04)


def test_a_day_with_a_finding_has_no_notices_and_a_label_removes_them():
    assert heard(judged([1000] * 40 + [845], [nulls(0)] * 40 + [nulls(500)])) == (["null_rate"], [])
    assert heard(judged([1000] * 40 + [845], labels={40: "expected"})) == ([], [])


def test_one_row_s_time_is_nothing(judged_rows):
    def trips(number, rng):
        start = moments(number, rng, 30)
        took = pd.to_timedelta(rng.uniform(10, 50, 30), "min")
        rows = pd.DataFrame({"day": start, "ended_at": start + took})
        if number == LAST:
            rows.loc[rows.day.dt.hour < 4, ["day", "ended_at"]] += timedelta(hours=4)
            rows.loc[20, "ended_at"] += timedelta(hours=30)
        return rows

    assert heard(judged_rows(trips)) == ([], [])


def test_a_few_rows_break_no_relation_and_repeat_no_rows(judged_rows):
    def flights(number, rng):
        rows = pd.DataFrame({"day": moments(number, rng, 600), "cancelled": np.arange(600) % 200 == 7})
        rows["gate"] = np.where(rows.cancelled, "none", rng.choice(["A", "B", "C"], 600))
        if number == LAST:
            rows.loc[7, "gate"] = "A"
            rows = pd.concat([rows, rows.iloc[[1, 300]]])
        return rows

    assert heard(judged_rows(flights)) == ([], [])


def test_twenty_rows_a_day_lose_no_hours(judged_rows):
    evaluation = judged_rows(lambda number, rng: pd.DataFrame({"day": moments(number, rng, 20)}), 150, 0)
    assert not [x for x in (*evaluation.findings(), *evaluation.notices()) if x.metric == "hours_rate"]


def test_a_step_in_every_row_is_one_notice(project):
    rows = pd.DataFrame({"day": [day(number) for number in range(LAST + 3) for _ in range(40)]})
    later = rows.day >= day(LAST)
    project.watch(
        rows.assign(capacity=np.where(later, 12_990, 12_916), quarter_name=np.where(later, "Q2 2026", "Q1 2026"))
    )
    outcome = project.alert(LAST + 2, "--json")
    assert (outcome.code, [notice["message"] for notice in outcome.json["notices"]]) == (
        0,
        [
            f"capacity rose by 0.57% in every row on {day(LAST)}.",
            f"quarter_name has a new value since {day(LAST)}: 'Q2 2026', on 100% of rows.",
        ],
    )


def test_a_column_that_is_filled_for_the_first_time_is_a_notice(project):
    rows = pd.DataFrame({"day": [day(number) for number in range(LAST + 1) for _ in range(40)]})
    project.watch(rows.assign(score=(rows.index % 9 + 0.5).where(rows.day == day(LAST))))
    outcome = project.alert(LAST, "--json")
    assert (outcome.code, outcome.json["notices"][0]["message"]) == (
        0,
        f"score has values since {day(LAST)}. It was empty before.",
    )


def test_a_temperature_cools_through_zero(judged_rows):
    weather = np.convolve(np.random.default_rng(5).normal(0, 1, 200), [1.5, 1.2, 0.8, 0.4])

    def readings(number, rng):
        hours = np.arange(24)
        degrees = 18 - 0.17 * number + weather[number] + 3 * np.sin(hours / 24 * 2 * np.pi) + rng.normal(0, 0.4, 24)
        return pd.DataFrame(
            {"day": pd.Timestamp(day(number)) + pd.to_timedelta(hours, "h"), "degrees": degrees.round(1)}
        )

    assert alert_days(judged_rows(readings, 160, 30)) == []


def test_a_day_with_other_totals_was_not_loaded_again(judged_rows):
    def doses(number, rng):
        regions = pd.DataFrame({"day": day(number), "region": [f"region {at}" for at in range(21)]})
        fixed = {f"fixed_{at}": np.arange(21) * (at + 0.7) for at in range(5)}
        return regions.assign(**fixed, doses=rng.integers(5_000, 40_000, 21))

    assert np.nanmax(judged_rows(doses, first=20).find(None, "row_count")[0].value) == 21
    assert not [x for x in judged_rows(doses, first=20).findings() if x.metric == "copied_rate"]


def test_the_usual_minimum_of_whole_numbers_is_one(judged_rows):
    def deliveries(number, rng):
        doses = np.append(rng.integers(50, 9000, 30), -260_000 if number == LAST else rng.choice([1, 1, 1, 2, 6]))
        return pd.DataFrame({"day": moments(number, rng, 31), "doses": doses})

    [finding] = [finding for finding in judged_rows(deliveries).findings() if finding.metric == "min"]
    assert "against a usual 1 (" in finding.message


def test_a_notice_is_shown_for_a_week_and_sends_nothing(project, webhook):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"day": [day(number) for number in range(LAST + 9) for _ in range(200)]})
    rows["amount"] = rng.uniform(80, 120, len(rows)).round(2)
    rows.loc[200 * LAST, "amount"] = 876.54
    seen = []
    for last in (LAST - 1, LAST, LAST + 3, LAST + 6, LAST + 7):
        project.watch(rows[rows.day <= day(last)])
        outcome = project.alert(last, "--json")
        seen.append((outcome.code, [notice["message"][:58] for notice in outcome.json["notices"]]))
    told = (0, [f"{day(LAST)}: In amount, the maximum was about 880, against "])
    assert (seen, webhook.texts) == ([(0, []), told, told, told, (0, [])], [])
    backtest = project.run("backtest", "--json", "--now", morning_after(LAST + 7)).json
    assert (backtest["findings"], [(x["day"], x["value"]) for x in backtest["notices"]]) == (
        [],
        [(str(day(LAST)), 876.54)],
    )


def test_fewer_rows_have_fewer_ids_and_that_is_one_finding(judged_rows):
    def rows(number, rng):
        size = 200 if number == LAST else 1000
        return pd.DataFrame({"day": day(number), "customer": rng.integers(0, 5000, size)})

    assert heard(judged_rows(rows))[0] == ["row_count"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda hours: np.delete(hours, np.s_[450:550]), ["None of the rows came from 09:00 to 11:00"]),
        (lambda hours: np.delete(hours, 900), []),
    ],
    ids=["two hours", "one row"],
)
def test_rows_that_come_evenly_round_the_clock_are_never_later(judged_rows, change, words):
    def rows(number, rng):
        seconds = np.arange(1200) * 72
        seconds = change(seconds) if number == LAST else seconds
        times = pd.Timestamp(day(number)) + pd.to_timedelta(seconds, "s")
        return pd.DataFrame({"day": times, "amount": rng.normal(50, 5, len(times))})

    evaluation = judged_rows(rows)
    assert [finding.message.partition(",")[0] for finding in evaluation.findings()] == words
    assert evaluation.status(day(LAST)) is (Status.ALERT if words else Status.OK)


def test_a_burst_at_night_is_no_shift(judged_rows):
    def rows(number, rng):
        hours = np.append(rng.uniform(8, 18, 1000), rng.uniform(22, 24, 400 * (number == LAST)))
        return pd.DataFrame({"day": pd.Timestamp(day(number)) + pd.to_timedelta(hours, "h"), "amount": hours * 0 + 1})

    [mean] = judged_rows(rows).find(None, "mean_hour")
    assert mean.verdict(day(LAST)).message == "The rows were spread over the hours of the day differently than usual."


def test_a_value_that_keeps_a_fifth_of_its_share_is_harm_for_good():
    days = [category({"web": 700, "ios": 300})] * 42 + [category({"web": 940, "ios": 60})] * 30
    assert alert_days(evaluate(replace(inputs_of([1000] * 72, days), watched_since=day(30)))) == list(range(42, 72))


def test_two_repaired_faults_in_a_column_of_one_value_excuse_no_third():
    values = {40: "XXX", 55: "EUR", 75: "GBP"}
    assert alert_days(judged([50] * 76, [category({values.get(n, "USD"): 50}) for n in range(76)])) == [40, 55, 75]


def test_a_shift_across_midnight_goes_the_short_way(judged_rows):
    def rows(number, rng):
        hours = rng.normal(23 + 4 * (number == LAST), 3, 1000) % 24
        return pd.DataFrame({"day": pd.Timestamp(day(number)) + pd.to_timedelta(hours, "h"), "amount": hours * 0 + 1})

    [mean] = judged_rows(rows).find(None, "mean_hour")
    assert mean.verdict(day(LAST)).message == "The rows came about 4 hours later in the day than usual."
