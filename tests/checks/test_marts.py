"""A mart's few numbers: each group is a series, one that breaks is named, and a restated past is told with its size."""

import json
from datetime import date

import numpy as np
import pytest

from tests.support.marts import WEEK, revenue, times
from tests.support.project import day, morning_after

LAST = 45
PRODUCTS = ("tea", "coffee", "cocoa", "juice")


@pytest.fixture
def morning(project):
    """The findings of the morning after the last of these rows."""

    def run(rows, settings=""):
        project.watch(rows.drop(columns="n"), settings)
        return project.alert(int(rows.n.max()), "--json").json["findings"]

    return run


def about(findings):
    return [(finding["column"], finding["metric"], finding["segment"]) for finding in findings]


def of_groups(findings):
    return [finding["segment"] for finding in findings if finding["segment"]]


@pytest.mark.parametrize(("stores", "factor"), [(2, 0.6), (6, 0.7), (6, 1.8), (300, 0.5), (300, 2)])
def test_one_group_that_breaks_is_named(morning, webhook, stores, factor):
    rows = times(revenue(LAST, stores), factor, f"n == {LAST} and store == 'store {stores - 1}'")
    [finding] = [finding for finding in morning(rows) if finding["segment"]]
    assert (finding["segment"], finding["harm"]) == ({"store": f"store {stores - 1}"}, factor < 1)
    assert finding["value"] == pytest.approx(rows.revenue.iloc[-1], rel=1e-3)
    assert f"store = 'store {stores - 1}'" in webhook.texts[0]
    assert f"{finding['value']:,.0f}" not in webhook.texts[0]  # it is one row's value


def test_a_group_is_judged_beside_the_others_however_they_move_together(morning):
    rows = revenue(LAST, 20, stray=0.02, together=0.12, seed=2)
    assert of_groups(morning(times(rows, 0.45, f"n == {LAST} and store == 'store 7'"))) == [{"store": "store 7"}]


@pytest.mark.parametrize("stores", [1, 6, 40])
def test_all_groups_moving_together_are_the_total_s_finding(morning, stores):
    findings = morning(times(revenue(LAST, stores), 1.35, f"n == {LAST}"))
    assert (about(findings)[0], of_groups(findings)) == (("revenue", "sum", None), [])


@pytest.mark.parametrize(
    ("where", "segment"),
    [
        ("store == 'store 3'", {"store": "store 3"}),
        ("product == 'cocoa'", {"product": "cocoa"}),
        ("store == 'store 3' and product == 'cocoa'", {"store": "store 3", "product": "cocoa"}),
    ],
)
def test_of_several_columns_the_one_that_explains_it_is_named(morning, where, segment):
    assert of_groups(morning(times(revenue(LAST, 8, PRODUCTS), 0.3, f"n == {LAST} and {where}"))) == [segment]


def test_a_group_that_has_no_row_is_told_once(morning):
    rows = revenue(LAST, 30).assign(orders=lambda rows: (rows.revenue / 20).astype(int))
    [finding] = morning(rows.query(f"n < {LAST} or store != 'store 20'"))
    assert finding["message"] == "There was no row with store = 'store 20'."


def test_a_broken_group_stays_open_until_it_is_repaired_and_excuses_no_other(morning):
    def broken(last, until=999):
        return times(revenue(last), 0.6, f"{LAST} <= n <= {until} and store == 'store 4'")

    assert [of_groups(morning(broken(last))[:1]) for last in (LAST - 1, LAST, LAST + 20)] == [
        [],
        *[[{"store": "store 4"}]] * 2,
    ]
    second = times(broken(LAST + 22, LAST + 20), 0.6, f"n == {LAST + 22} and store == 'store 5'")
    assert {"store": "store 5"} in of_groups(morning(second))


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_mart_is_quiet(project, seed):
    rows = revenue(120, 25, PRODUCTS, stray=0.08, together=0.05, seed=seed)
    rows["refunds"] = np.random.default_rng(seed).poisson(3, len(rows))
    project.watch(rows.drop(columns="n").sample(frac=0.97, random_state=seed))
    project.run("profile", "--now", morning_after(120))
    findings = project.run("backtest", "--json", "--now", morning_after(120)).json["findings"]
    assert len({finding["day"] for finding in findings}) <= 1


@pytest.mark.parametrize("stores", [1, 6])
def test_a_total_that_has_only_risen_must_not_fall(morning, stores):
    rows = revenue(LAST, stores)
    rows = rows.assign(to_date=rows.groupby("store").revenue.cumsum()).drop(columns="revenue")
    assert not morning(rows[rows.n < LAST])
    fallen = times(rows, 0.9, f"n == {LAST} and store == 'store {stores - 1}'", "to_date")
    [finding] = morning(fallen)
    fall = 1 - fallen.to_date.iloc[-1] / rows.to_date.iloc[-1 - stores]
    assert finding["message"].startswith(f"to_date fell by {100 * fall:.2g}%")


def test_a_restated_past_is_told_with_its_size_until_it_is_undone(morning, webhook):
    rows = revenue(LAST + 1)
    assert not morning(rows[rows.n < LAST])
    [finding] = morning(times(rows[rows.n <= LAST], 1.04, "n >= 0"))
    assert finding["message"] == f"revenue of {LAST} past days rose by 4% ({day(0)} to {day(LAST - 1)})."
    assert not morning(rows)
    assert [title.split(":")[0] for title in webhook.titles] == ["orders is unwell", "orders has recovered"]


def test_one_group_s_restated_past_is_named(morning):
    rows = revenue(LAST, 30)
    morning(rows[rows.n < LAST])
    [finding] = morning(times(rows, 0.85, "store == 'store 25'"))
    assert finding["message"].startswith(f"revenue of {LAST} past days fell by 15% in the rows with store = 'store 25'")


@pytest.mark.parametrize(
    "before",
    [lambda rows: times(rows, 0.97, "30 <= n < 33"), lambda rows: times(rows, 100, "n == 3")],
    ids=["a small revision", "a repair"],
)
def test_other_changes_to_the_past_are_quiet(morning, before):
    rows = revenue(LAST)
    morning(before(rows[rows.n < LAST]))
    assert not morning(rows)


@pytest.mark.parametrize("private", ["store", "revenue"])
def test_a_column_that_becomes_private_leaves_the_groups(project, morning, private):
    rows = times(revenue(LAST), 0.3, f"n == {LAST} and store == 'store 5'").assign(orders=lambda x: x.index % 17)
    morning(rows)
    morning(rows, f'private = ["{private}"]')
    monitor = project.monitor(morning_after(LAST))
    groups = [
        profile.details and profile.details.groups
        for profile in monitor.history.profiles(monitor.config.table("orders"))
    ]
    assert {some and tuple(some.sums) for some in groups} == {None if private == "store" else ("orders",)}
    assert private != "store" or "store 5" not in project.stored_text()


def test_a_new_group_is_not_named_while_few_rows_have_held_it(morning, webhook):
    rows = revenue(12, 4)
    rows = rows.assign(day=[day(7 * n) for n in rows.n], revenue=rows.revenue / WEEK[rows.n % 7])
    rows = rows[(rows.store != "store 3") | (rows.n >= 4)]
    rows = times(rows, 0.1, "n == 12 and store == 'store 3'").assign(n=7 * rows.n + 6)
    assert of_groups(morning(rows, 'period = "week"')) == [{"store": "store 3"}]
    assert "store 3" not in json.dumps(webhook.accepted)


def test_its_rows_are_the_group_s(project, morning):
    rows = times(revenue(LAST, 8, PRODUCTS), 0.3, f"n == {LAST} and store == 'store 3' and product == 'tea'")
    morning(rows)
    shown = project.run("rows", "--table", "orders", "--csv", "--now", morning_after(LAST)).out.splitlines()
    assert [line.split(",")[:3] for line in shown[1:]] == [["store 3", "tea", str(day(LAST))]]


@pytest.mark.real_history
def test_a_thousand_groups_add_little_to_the_history(project):
    rows = revenue(29, 1000).assign(cost=lambda rows: rows.revenue * 0.7, orders=lambda rows: rows.revenue // 23)
    project.watch(rows.drop(columns="n"))
    project.run("profile", "--now", morning_after(29))
    monitor = project.monitor(morning_after(29))
    sizes = [len(profile.details.by_group) for profile in monitor.history.profiles(monitor.config.table("orders"))]
    assert len(sizes) == 30 and 1e6 < 365 * max(sizes) < 4e6


@pytest.mark.parametrize("so_far", [[0.8], [0.8, 0.9, 0.97]])
def test_latest_days_that_are_revised_every_night_are_no_restatement(morning, so_far):
    def as_of(last):
        rows = revenue(LAST + 3).query("n <= @last")
        return rows.assign(revenue=rows.revenue * (last - rows.n).map(dict(enumerate(so_far))).fillna(1))

    morning(as_of(LAST))
    assert [morning(as_of(last)) for last in (LAST + 1, LAST + 2)] == [[], []]


def test_ten_restated_days_are_no_habit(morning):
    rows = revenue(LAST)
    morning(rows[rows.n < LAST])
    assert morning(times(rows, 1.1, f"n >= {LAST - 10}"))[0]["message"].startswith(
        "revenue of 10 past days rose by 10%"
    )


@pytest.mark.parametrize(("factor", "told"), [(0.95, "fell by 5%"), (np.nan, "fell by 100%")])
def test_a_store_s_past_is_told_as_the_store(morning, factor, told):
    rows = revenue(LAST, 30, PRODUCTS[:2])
    morning(rows[rows.n < LAST])
    findings = morning(times(rows, factor, f"store == 'store 9' and n < {LAST}"))
    assert [finding["message"].partition(" (")[0] for finding in findings if finding["metric"] == "sum"][:1] == [
        f"revenue of {LAST} past days {told} in the rows with store = 'store 9'"
    ]


def test_each_group_that_breaks_is_told(morning, webhook):
    rows = times(revenue(LAST + 1, 12), 0.5, f"n >= {LAST} and store in ('store 10', 'store 11')")
    morning(rows[rows.n <= LAST])
    morning(times(rows, 0.5, f"n > {LAST} and store == 'store 8'"))
    assert [[name in text for name in ("store 10", "store 11", "store 8")] for text in webhook.texts] == [
        [True, True, False],
        [True, True, True],
    ]


def to_date(rows):
    return rows.assign(revenue=rows.groupby(["store", [each.month for each in rows.day]]).revenue.cumsum())


@pytest.mark.parametrize("days_a_week", [7, 5])
def test_a_total_that_begins_again_each_month_is_quiet(project, days_a_week):
    project.watch(to_date(revenue(120).query(f"n % 7 < {days_a_week}")).drop(columns="n"))
    project.run("profile", "--now", morning_after(120))
    assert project.run("backtest", "--json", "--now", morning_after(120)).json["findings"] == []


@pytest.mark.parametrize(
    ("factor", "where", "segment"),
    [(0.8, "n == 75", None), (100, "n == 75", None), (0.5, "n == 75 and store == 'store 5'", {"store": "store 5"})],
)
def test_such_a_total_is_still_watched(morning, factor, where, segment):
    assert ("revenue", "sum", segment) in about(morning(times(to_date(revenue(75)), factor, where)))


def test_small_corrections_hide_no_restatement(morning):
    rows = revenue(LAST, 12)
    morning(rows[rows.n < LAST])
    [finding] = morning(times(times(rows, 0.7, "7 <= n <= 18"), 1.03, "20 <= n <= 34"))
    assert finding["message"].startswith("revenue of 12 past days fell by 30%")


def test_a_running_total_that_is_wiped_on_the_first_of_a_month(morning):
    rows = revenue(60)
    assert day(60).day == 1
    findings = morning(rows.assign(revenue=rows.groupby(["store", rows.n == 60]).revenue.cumsum()))
    assert ("revenue", "sum", None) in about(findings)


def test_a_group_is_watched_on_a_quiet_weekday(morning):
    rows = times(times(revenue(47, 12), 0.35, "n % 7 > 4"), 0.02, "n == 47 and store == 'store 1'")
    assert of_groups(morning(rows)) == [{"store": "store 1"}]


def test_a_group_that_is_renamed_was_not_restated(morning):
    rows = revenue(LAST, 12)
    morning(rows[rows.n < LAST])
    findings = morning(rows.assign(store=rows.store.replace("store 3", "store three")))
    assert [finding for finding in findings if finding["metric"] == "sum"] == []


def test_a_holiday_closes_no_finding_on_a_sum(morning, webhook):
    rows = times(revenue(61), 0.6, "n >= 58")
    assert [bool(morning(rows[rows.n <= last], 'holidays = "DE"')) for last in (59, 60, 61)] == [True] * 3
    assert len(webhook.texts) == 1


def test_two_groups_may_be_small_on_a_holiday(morning):
    assert morning(times(revenue(60, 2), 0.35, "n in (32, 35, 60)"), 'holidays = "DE"') == []


def test_a_mart_may_be_small_on_a_holiday_and_must_be_there(morning):
    rows = times(revenue(60), 0.35, "n in (32, 35, 60)")  # Good Friday, Easter Monday and the first of May
    assert about(morning(rows[rows.n < 60].assign(n=60), 'holidays = "DE"')) == [(None, "row_count", None)]
    assert morning(rows, 'holidays = "DE"') == []


def test_add_says_which_groups_it_watches(project):
    project.save(revenue(LAST, 3, PRODUCTS).drop(columns="n"))
    added = project.run("add", project.folder / "orders.parquet", "--now", morning_after(LAST))
    assert "a row for each store and product, so each of 12 groups is watched in revenue." in added.out


def test_small_corrections_all_over_a_group_s_past_are_no_restatement(morning):
    rows = revenue(LAST, 12)
    morning(rows[rows.n < LAST])
    corrections = 1 + np.random.default_rng(0).uniform(0, 0.05, len(rows))
    assert morning(times(rows, corrections, f"store == 'store 3' and n < {LAST}")) == []


@pytest.mark.parametrize("where", ["n >= 0", "store == 'store 9'"])
def test_a_restatement_is_accepted_by_the_command_in_its_message(project, morning, webhook, where):
    rows = revenue(LAST + 2, 12).assign(cost=lambda rows: rows.revenue * 0.7)
    morning(rows[rows.n < LAST])
    for column in ("revenue", "cost"):
        rows = times(rows, 1.15, where, column)
    assert {finding["column"] for finding in morning(rows[rows.n <= LAST])} == {"revenue", "cost"}
    assert morning(rows[rows.n <= LAST + 1])
    assert project.run(*webhook.texts[0].rpartition("healthlib ")[2].split()).code == 0
    assert morning(rows) == []


def test_one_group_s_restated_months(project):
    rows = revenue(24, 12)
    rows["day"] = [date(2024 + number // 12, number % 12 + 1, 1) for number in rows.n]

    def messages(rows, now):
        project.watch(rows.drop(columns="n"), 'period = "month"')
        return [finding["message"] for finding in project.run("alert", "--now", now, "--json").json["findings"]]

    assert messages(rows[rows.n < 24], "2026-01-10T10:00:00Z") == []
    [message] = messages(times(rows, 0.8, "store == 'store 9' and 15 <= n < 24"), "2026-02-10T10:00:00Z")
    assert message.startswith("revenue of 9 past months fell by 20% in the rows with store = 'store 9'")


def test_a_restatement_that_was_accepted_twice_is_a_habit_up_to_its_size(project, morning):
    rows, told = revenue(LAST + 5, 12), []
    morning(rows[rows.n < LAST])
    for last, (factor, store) in enumerate([(1.1, 3), (1.12, 3), (1.1, 3), (1.1, 4), (1.4, 3), (0.9, 3)], LAST):
        rows = times(rows, factor, f"store == 'store {store}' and n < 30")
        told.append(bool(morning(rows[rows.n <= last])))
        project.run("label", "new_normal", "--table", "orders", "--day", day(last), "--now", morning_after(last))
    assert told == [True, True, False, True, True, True]


def test_yesterday_s_figure_that_fills_in_is_no_restatement(morning):
    rows = times(revenue(LAST + 1), 4, f"n == {LAST}")
    morning(times(rows[rows.n <= LAST], 1 / 4, f"n == {LAST}"))
    assert "table" not in [finding["check"] for finding in morning(rows)]


def test_a_group_that_begins_to_use_a_column_is_told_and_is_no_harm(morning):
    rows = revenue(LAST, 12)
    has_refunds = (rows.store != "store 3") | (rows.n == LAST)
    findings = morning(rows.assign(refunds=(rows.revenue * 10).where(has_refunds, rows.n % 2).astype(int)))
    assert [each["harm"] for each in findings if each["segment"] == {"store": "store 3"}] == [False]


def test_where_groups_often_have_no_row_one_says_nothing(morning):
    rows = revenue(LAST, 30)
    reports = rows.store != [f"store {number % 30}" for number in rows.n]
    assert morning(rows[reports]) == []


def test_a_store_that_closes_on_sundays_excuses_no_other(morning):
    rows = revenue(71, 30).query("(store != 'store 1' or n % 7 != 6) and (store != 'store 0' or n < 71)")
    assert {"store": "store 0"} in of_groups(morning(rows))


def test_one_day_on_which_many_groups_were_missing_excuses_no_other(morning):
    rows = revenue(71, 30).query("(n != 50 or store > 'store 18') and (n < 71 or store != 'store 20')")
    assert [bool(morning(rows[rows.n <= last])) for last in (49, 50)] == [False, True]
    assert {"store": "store 20"} in of_groups(morning(rows))
