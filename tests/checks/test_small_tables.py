"""Small and sparse tables, quantities that drift, and notices."""

import numpy as np
import pandas as pd
import pytest

from healthlib.checks.notices import notices
from tests.support.project import day
from tests.support.series import alert_days, category, inputs_of, judged, numbers
from tests.support.shop import rows_of


def test_a_weekday_that_often_has_no_rows_may_have_none():
    rows = np.random.default_rng(0).poisson(10, 66).tolist()
    for wednesday in (9, 30, 44, 65):
        rows[wednesday] = 0
    assert 65 not in alert_days(judged(rows))
    assert 64 in alert_days(judged([*rows[:64], 0]))


@pytest.mark.parametrize("mean", [3, 10, 25])
def test_a_small_count_is_quiet_and_no_finding_lies_inside_its_range(mean):
    rows = np.random.default_rng(mean).poisson(mean, 1000).tolist()
    assert len(judged(rows).findings()) <= 5
    [finding] = judged([*rows[:80], 6 * mean], first=80).findings()
    assert finding.low == round(finding.low) and mean < finding.high == round(finding.high) < 5 * mean


def test_a_balance_that_drifts_through_zero_is_quiet_and_a_flipped_sign_is_not(project):
    rng = np.random.default_rng(0)
    number = np.repeat(np.arange(160), 200)
    frame = pd.DataFrame({"day": [day(int(n)) for n in number], "balance": rng.normal(200 - 2.5 * number, 40).round()})
    frame.loc[number == 30, "balance"] *= -1
    project.watch(frame)
    span = "--from", day(0), "--to", day(159)
    project.run("profile", *span)
    assert {each["day"] for each in project.run("backtest", "--json", *span).json["findings"]} == {str(day(30))}


@pytest.mark.parametrize("rows_a_day", [1, 4])
def test_a_daily_summary_is_judged_by_its_totals(project, rows_a_day):
    rng = np.random.default_rng(0)
    number = np.repeat(np.arange(150), rows_a_day)
    frame = pd.DataFrame({"day": [day(int(n)) for n in number], "refunds": rng.poisson(2, len(number))})
    frame["revenue"] = rng.lognormal(8, 0.1, len(number))
    faults = {80: 100, 95: np.nan, 96: np.nan, 125: 0, 140: 0.3}
    project.watch(frame.assign(revenue=frame.revenue * [faults.get(n, 1) for n in number]))
    project.run("profile", "--now", f"{day(150)}T10:00Z")
    found = project.run("backtest", "--json", "--now", f"{day(150)}T10:00Z").json["findings"]
    assert {each["day"] for each in found} == {str(day(n)) for n in faults}


def test_slow_drift_is_a_notice_and_no_finding():
    rows = [round(1000 * 0.99**n) for n in range(60)]
    amounts = [numbers([20.0 * 1.01**n * k for k in range(1, 11)]) for n in range(60)]
    assert not judged(rows).findings()
    assert notices(inputs_of(rows))[0].startswith("Rows have slowly fallen by 34%")
    assert notices(inputs_of([10] * 60, amounts))[0].startswith("The typical size of amount has slowly risen by 52%")
    assert notices(inputs_of([1000] * 60)) == notices(inputs_of([1000] * 40 + [2000] * 20)) == []


def test_a_rare_new_value_is_a_notice_and_no_finding():
    days = [category({"web": 600, "ios": 400})] * 30 + [category({"web": 590, "ios": 400, "tv": 10})]
    assert not judged([1000] * 31, days).findings()
    assert notices(inputs_of([1000] * 31, days)) == [f"channel has a new value since {day(30)}: 'tv', on 1% of rows."]


def test_a_settled_day_that_gains_rows_says_what_it_had(shop):
    shop.morning(49)
    rows = rows_of(0, 50)
    more = rows[rows.n == 42].head(200).assign(id=lambda each: each.id + 500)
    assert shop.morning(50, pd.concat([rows, more])) == 0
    had = (rows.n == 42).sum()
    assert shop.last.json["notices"][0]["message"] == f"{day(42)} has {had + 200} rows, changed from {had}."
    findings = shop.project.run("backtest", "--json").json["findings"]
    assert findings[0]["message"].endswith(f"Changed from {had}.")
