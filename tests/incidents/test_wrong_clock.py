"""A run whose clock is wrong closes nothing, excuses nothing and silences nothing."""

from datetime import datetime

import pytest

from healthlib.tasks.context import Monitor
from tests.support.project import day, morning_after
from tests.support.shop import rows_of

LEAPS = pytest.mark.parametrize("leap", [10, 30_000], ids=["ten days", "decades"])


@LEAPS
def test_open_findings_outlast_it(shop, leap):
    def load(last):
        return rows_of(0, last, nulls=range(30, 999)).query("not 10 <= n <= 13")

    assert [shop.morning(29), shop.morning(45, load(45))] == [0, 1]
    shop.project.alert(45 + leap)
    assert shop.morning(46, load(46)) == 1
    assert {"null_rate", "lost_rows"} <= {finding["metric"] for finding in shop.findings}
    assert (shop.morning(47), shop.titles) == (0, ["is unwell", "got worse", "has recovered"])
    assert list(shop.stored()) == [str(day(number)) for number in range(48)]


@LEAPS
def test_what_it_found_is_withdrawn_and_the_next_fault_is_told(shop, leap):
    shop.morning(39)
    assert shop.project.alert(39 + leap).code == 1
    assert [shop.morning(40), shop.status, shop.morning(41, cents=[41])] == [0, "ok", 1]
    assert shop.titles[1:] == ["was judged by a wrong clock", "is unwell"]


def test_a_label_after_it_accepts_no_day_to_come(shop):
    assert [shop.morning(39), shop.morning(40, nulls=[40])] == [0, 1]
    shop.project.alert(30_000)
    shop.project.run("label", "new_normal", "--table", "orders", "--day", day(40), "--now", morning_after(40))
    assert shop.morning(41, nulls=[40, 41], cents=[41]) == 1


def test_it_does_not_take_lost_days_for_retention(shop):
    shop.morning(39)
    shop.project.save(rows_of(25, 39).drop(columns="n"))
    shop.project.alert(30_000)
    assert (shop.morning(40, first=25), shop.findings[0]["metric"]) == (1, "lost_rows")


@LEAPS
def test_a_whole_table_is_measured_again_after_it(shop, leap):
    shop.project.configure('[tables.orders]\nfile = "orders.parquet"')
    rows = rows_of(0, 3)
    assert [shop.morning(last, rows) for last in (0, leap, 1)] == [0, 0, 0]
    assert shop.morning(2, rows[::2]) == 1


def test_a_look_at_the_past_of_a_whole_table_replaces_no_day(shop):
    shop.project.configure('[tables.orders]\nfile = "orders.parquet"')
    rows = rows_of(0, 3)
    for last, loaded in ((1, rows), (2, rows), (12, rows[::2]), (2, rows[::2])):
        shop.morning(last, loaded)
    assert list(shop.stored().values()) == [len(rows), len(rows), len(rows[::2])]


def test_a_run_for_the_last_good_day_does_not_end_an_outage(shop):
    assert [shop.morning(last, rows_of(0, 39)) for last in (39, 42, 39, 43)] == [0, 1, 0, 1]
    assert shop.titles == ["is late"]


@pytest.mark.parametrize("behind", [35, -5000])
def test_a_machine_whose_clock_is_behind_fails_and_changes_no_incident(shop, monkeypatch, behind):
    assert [shop.morning(39), shop.morning(40, nulls=[40])] == [0, 1]
    clock = datetime.fromisoformat(morning_after(behind))
    monkeypatch.setattr(Monitor, "now", lambda monitor: monitor.fixed_time or clock)
    outcome = shop.project.run("alert")
    assert (outcome.code, "before the last run on orders" in outcome.err) == (2, True)
    assert (shop.morning(41, nulls=[40, 41]), shop.titles) == (1, ["is unwell"])
