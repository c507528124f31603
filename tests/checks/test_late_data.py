"""Rows that change or arrive late: yesterday is compared with earlier yesterdays."""

import numpy as np
import pandas as pd
import pytest

from tests.support.project import day
from tests.support.shop import rows_of


def in_progress(last, stamps=True, stuck_since=999, **harms):
    """Orders ship on the next working day or the one after, and are delivered three days later."""
    rows = rows_of(0, last, **harms)
    shipped = pd.to_datetime(rows.day) + pd.to_timedelta(1 + rows.id % 2, "D")
    shipped += pd.to_timedelta(np.where(shipped.dt.day_of_week > 4, 7 - shipped.dt.day_of_week, 0), "D")
    delivered, now = shipped + pd.Timedelta(days=3, hours=9), pd.Timestamp(day(min(last, stuck_since) + 1))
    status = np.select([delivered < now, shipped < now], ["delivered", "shipped"], "placed")
    rows = rows.assign(status=status, parcel=(rows.id % 997 + 1.0).where(shipped < now))
    return (
        rows.assign(shipped_at=shipped.where(shipped < now), delivered_at=delivered.where(delivered < now))
        if stamps
        else rows
    )


def test_a_later_timestamp_shows_it_on_the_first_run_and_faults_still_show(shop):
    assert [shop.morning(last, in_progress(last)) for last in range(50, 64)] == [0] * 14
    assert shop.morning(64, in_progress(64, cents=(64,))) == 1
    assert {each["column"] for each in shop.findings} == {"amount"}


def test_a_column_that_is_filled_days_later_all_at_once_is_quiet(shop):
    def load(last):
        rows = rows_of(0, last)
        return rows.assign(paid_at=(pd.to_datetime(rows.day) + pd.Timedelta(days=4, hours=9)).where(rows.n < last - 3))

    assert [shop.morning(last, load(last)) for last in range(50, 59)] == [0] * 9


def test_the_other_columns_are_judged_at_once(shop):
    assert shop.morning(50, in_progress(50, nulls=(50,))) == 1
    assert {each["column"] for each in shop.findings} == {"coupon"}


def test_without_one_the_first_finding_is_withdrawn_on_the_second_run(shop):
    assert [shop.morning(last, in_progress(last, stamps=False)) for last in range(50, 60)] == [1] + [0] * 9
    assert shop.titles == ["is unwell", "was not broken"]


def test_orders_that_stop_moving_on_are_a_finding(shop):
    codes = [shop.morning(last, in_progress(last, stuck_since=63)) for last in range(50, 70)]
    assert (codes[:14], codes[-3:]) == ([0] * 14, [1] * 3)


def test_late_rows_are_allowed_for_and_too_few_are_not(shop):
    def load(last, late=0.25):
        rows = rows_of(0, last)
        return rows[(rows.n < last) | (rows.id % 20 >= 20 * late)]

    assert [shop.morning(last, load(last)) for last in range(42, 49)][1:] == [0] * 6
    assert (shop.morning(49, load(49, late=0.6)), shop.findings[0]["metric"]) == (1, "row_count")
    assert "of this age" in shop.findings[0]["message"]


@pytest.mark.parametrize("quiet_days", [0, 8])
def test_a_repair_is_no_habit(shop, quiet_days):
    for last in range(50 - quiet_days, 50):
        shop.morning(last)
    assert [shop.morning(50, nulls=(50,)), shop.morning(51), shop.morning(52, nulls=(52,))] == [1, 0, 1]
    assert shop.titles == ["is unwell", "has recovered", "is unwell"]


def test_a_fault_that_is_mended_by_hand_each_day_does_not_become_a_habit(shop):
    codes = [shop.morning(last, nulls=(last,) * (last >= 50)) for last in range(42, 60)]
    assert codes == [0] * 8 + [1] * 10
