"""The job, the overview, an incident's card and the digest name the same days as still wrong."""

import numpy as np
import pytest

from healthlib.frames.series import results_of, series
from healthlib.model.days import DayRange
from healthlib.tasks import incident_views, judging, status
from tests.support.project import day, morning_after
from tests.support.shop import rows_of

BAD = 21
LIMIT = '[[checks]]\ntable = "orders"\ncolumn = "coupon"\nmetric = "null_rate"\nalert_if = "> {}%"\n{}\n'.format
NAMED = "auto = false\n" + LIMIT(30, 'name = "first"')


def live(shop, *mornings):
    return [shop.morning(last, nulls=[BAD]) for last in mornings]


def label(shop, last, *arguments):
    assert shop.project.run("label", *arguments, "--table", "orders", "--now", morning_after(last)).code == 0


def assert_still_wrong(shop, last):
    monitor = shop.project.monitor(morning_after(last))
    [table], [card] = status.overview(monitor).tables, incident_views.incidents(monitor)
    digest = shop.project.run("digest", "--dry-run", "--now", morning_after(last)).out
    assert (shop.status, table.health) == ("warning", "warning")
    assert f"Still wrong: {day(BAD)}" in table.reason
    assert [list(days) for days in card.still_bad] == [[day(BAD)]]
    assert "not repaired" in digest.lower()
    assert "were repaired" not in digest


@pytest.mark.parametrize("order", [1, -1])
def test_a_limit_and_a_milder_warning_on_one_metric(shop, order):
    shop.configure("auto = false\n" + "".join([LIMIT(30, ""), LIMIT(10, "warn_only = true")][::order]))
    assert live(shop, 20, 21) == [0, 1]
    assert (shop.status, [finding["high"] for finding in shop.findings]) == ("alert", [0.3])
    assert live(shop, 22, 23) == [0, 0]
    assert_still_wrong(shop, 23)


def test_a_label_that_is_undone_days_later(shop):
    shop.configure()
    live(shop, 20, 21, 22)
    label(shop, 22, "expected", "--day", day(BAD))
    live(shop, 23, 27)
    assert shop.status == "ok"
    label(shop, 27, "--undo", "--day", day(BAD))
    live(shop, 28)
    assert_still_wrong(shop, 28)
    assert (shop.morning(29), shop.status) == (0, "ok")  # repaired


@pytest.mark.parametrize("later", [NAMED.replace("first", "second"), ""], ids=["renamed", "left to auto"])
def test_a_check_that_changes_after_its_incident(shop, later):
    shop.configure(NAMED)
    live(shop, 20, 21, 22)
    shop.configure(later)
    live(shop, 23)
    assert_still_wrong(shop, 23)


def test_an_incident_that_ends_because_another_check_is_removed(shop):
    live(shop, 20, 21)
    shop.configure('[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 5000"')
    live(shop, 22)
    shop.configure()
    live(shop, 23)
    assert_still_wrong(shop, 23)
    assert f"Still wrong: {day(BAD)}" in shop.webhook.texts[-1]


def test_a_label_under_another_config_leaves_no_verdict_for_the_job(shop):
    live(shop, 20, 21, 22)
    shop.configure('ignore = ["coupon"]')
    label(shop, 22, "incident", "--day", day(2))
    label(shop, 22, "--undo", "--day", day(2))
    shop.configure()
    shop.last = shop.project.alert(22, "--json")
    assert_still_wrong(shop, 22)


def test_the_chart_of_rewritten_days_has_each_days_own_figure(shop):
    shop.morning(24)
    shop.morning(25, cents=[5, 6])
    evaluation = judging.judge(shop.project.monitor(morning_after(25)), "orders", DayRange(day(0), day(25)))
    result = results_of(evaluation, "amount", "magnitude")["table"]
    rows = rows_of(0, 25, cents=[5, 6])
    typical = np.exp(np.log(rows.amount).groupby(rows.n).mean())
    assert series(evaluation.inputs, "amount", "magnitude", result).value.tolist() == pytest.approx(typical.tolist())
