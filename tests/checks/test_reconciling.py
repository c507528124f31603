"""A total against the source that it is built from."""

import pandas as pd
import pytest

from tests.support.project import day, morning_after, orders

LAST = 90  # a Sunday, and the last of May
ROWS = orders([60] * (LAST + 1))[["day", "channel", "amount"]]
PAID = '[[metrics]]\nname = "{}"\ntable = "{}"\nsql = "{}"\nby = "{}"\n'


def mart(period="day"):
    start = pd.to_datetime(ROWS.day).dt.to_period(period[0].upper()).dt.start_time.dt.date.rename("start")
    totals = ROWS.groupby([start, ROWS.channel.rename("way")]).amount.agg(revenue="sum", orders="size")
    return totals.reset_index()


def alert(project, built, pair, period="day", rows=ROWS):
    project.save(built, "mart")
    tables = 'auto = false\n[tables.mart]\nfile = "mart.parquet"\ntime_column = "start"\nauto = false\n'
    tables += f'period = "{period}"\n'
    project.watch(rows, f'{tables}[[compare]]\nsource = "orders"\ntarget = "mart"\n{pair}')
    return project.alert(LAST, "--json")


@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_only_a_sum_is_compared_with_the_days_that_make_it(project, period):
    built, pair = mart(period), 'columns = { amount = "revenue" }\nonly = "amount.sum"\ntolerance = "0.1%"'
    assert alert(project, built, pair, period).code == 0
    last = built.start == built.start.max()
    whole = built.revenue[last].sum()
    built.loc[last, "revenue"] *= 0.99
    [finding] = alert(project, built, pair, period).json["findings"]
    assert (finding["column"], finding["value"], finding["expected"]) == (
        "revenue",
        pytest.approx(0.99 * whole),
        pytest.approx(whole),
    )


def test_a_day_that_the_target_lacks_is_told_by_its_sum(project):
    built = mart()
    pair = 'columns = { amount = "revenue" }\nonly = "revenue.sum"\ntolerance = "1%"'
    alert(project, built[built.start != day(LAST - 5)], pair)
    findings = project.run("backtest", "--json", "--now", morning_after(LAST)).json["findings"]
    assert [(finding["day"], finding["value"]) for finding in findings] == [(str(day(LAST - 5)), 0)]


@pytest.mark.parametrize("tolerance", ['tolerance = "1%"', ""])
def test_metrics_of_one_name_are_compared_group_by_group(project, tolerance):
    metrics = PAID.format("sales", "orders", "sum(amount)", "channel") + PAID.format(
        "Sales", "mart", "sum(revenue)", "way"
    )
    built, pair = mart(), f'only = "sales"\n{tolerance}\n{metrics}'
    assert alert(project, built, pair).code == 0
    built.loc[built.start == day(LAST), "way"] = ["web", "ios", "android"]  # the total stays
    findings = alert(project, built, pair).json["findings"]
    assert sorted(finding["segment"]["way"] for finding in findings) == ["android", "web"]


def test_a_target_that_is_wrong_in_every_group_is_told_by_its_total(project):
    built = ROWS.rename(columns={"day": "start"})
    built.loc[built.start == day(LAST), "amount"] /= 2
    metrics = "".join(PAID.format("sales", table, "sum(amount)", "channel") for table in ("orders", "mart"))
    metrics = metrics.replace('"channel"', '["channel", "is_even"]', 1).replace(
        '= "channel"', '= ["is_even", "channel"]'
    )
    built, rows = (each.assign(is_even=each.index % 2 == 0) for each in (built, ROWS))
    findings = alert(project, built, f'only = "sales"\ntolerance = "1%"\n{metrics}', rows=rows).json["findings"]
    assert [(finding["segment"], finding["since"]) for finding in findings] == [(None, str(day(LAST)))]


@pytest.mark.parametrize("only", ["average", "amount.sum"])
def test_a_figure_that_the_target_has_no_values_for_is_a_finding(project, only):
    built = ROWS.rename(columns={"day": "start"})
    built.loc[built.start == day(LAST), "amount"] = None
    metrics = "".join(PAID.format("average", table, "avg(amount)", "channel") for table in ("orders", "mart"))
    outcome = alert(project, built, f'only = "{only}"\ntolerance = "1%"\n{metrics}')
    assert outcome.code == 1 and all(
        " in orders; the tolerance" in each["message"] for each in outcome.json["findings"]
    )


def test_a_negative_total_is_reconciled(project):
    rows = ROWS.assign(amount=-ROWS.amount)
    built = rows.rename(columns={"day": "start"})
    assert alert(project, built, 'only = "amount.sum"', rows=rows).code == 0
    built.loc[built.start == day(LAST), "amount"] /= 10
    assert alert(project, built, 'only = "amount.sum"', rows=rows).code == 1


def test_the_rows_or_a_metric_against_a_column(project):
    built = mart("week")
    pair = 'columns = { row_count = "orders", sales = "revenue" }\nonly = ["orders", "sales"]\ntolerance = 0\n'
    pair += PAID.format("sales", "orders", "sum(amount)", "channel")
    assert alert(project, built, pair, "week").code == 0
    built.loc[built.index[-1], ["orders", "revenue"]] += 1
    assert sorted(finding["column"] for finding in alert(project, built, pair, "week").json["findings"]) == [
        "orders",
        "revenue",
    ]


@pytest.mark.parametrize(
    ("only", "period", "said"),
    [
        ("amuont.sum", "day", "Did you mean 'amount.sum'?"),
        ("amount.cardinality", "week", "Only what adds up over days"),
    ],
)
def test_a_selector_that_compares_nothing_is_an_error(project, only, period, said):
    outcome = alert(project, mart(period), f'columns = {{ amount = "revenue" }}\nonly = "{only}"', period)
    assert outcome.code == 2 and said in outcome.text
    assert said in project.run("config", "check").out
