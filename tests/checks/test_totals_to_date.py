"""A total that rises all month, quarter or year, and then begins again."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from healthlib.checks.evaluation import evaluate
from tests.support.project import day
from tests.support.series import alert_days, inputs_of, numbers

DAYS = 160
MAY, JUNE, JULY, AUGUST = 60, 91, 121, 152  # the first day of each
FOR_GOOD = 1000  # months


def totals_of(months, gains=()):
    """Each day adds about 1,000, times its factor in `gains`."""
    added = np.random.default_rng(0).normal(1000, 40, DAYS) * [dict(gains).get(number, 1) for number in range(DAYS)]
    return pd.Series(added).groupby([(day(number).month - 1) // months for number in range(DAYS)]).cumsum()


def times(totals, factor, first, last=DAYS):
    return totals.mask((totals.index >= first) & (totals.index <= last), totals * factor)


def alerts(totals):
    inputs = inputs_of([1] * DAYS, [numbers([total]) for total in totals], first=40)
    return alert_days(evaluate(replace(inputs, watched_since=day(40))))


@pytest.mark.parametrize("months", [1, 3, 6])
def test_it_may_begin_again_with_a_month_or_a_quarter(months):
    assert alerts(totals_of(months)) == []


@pytest.mark.parametrize(
    ("months", "number", "factor"),
    [(1, 71, 2), (1, 62, 10), (1, JUNE, 20), (1, JUNE, 0), (3, JULY, 0), (3, AUGUST, 0.05), (3, AUGUST, 0.6)],
)
def test_one_wrong_figure_is_told_on_its_day_alone(months, number, factor):
    assert alerts(times(totals_of(months), factor, number, number)) == [number]


@pytest.mark.parametrize(("number", "factor"), [(62, 15), (JUNE, 0)])
def test_it_goes_on_from_one_odd_gain(number, factor):
    assert alerts(totals_of(1, {number: factor})) == [number]


def test_a_billing_day_is_learnt():
    ends = [first - 1 for first in (30, MAY, JUNE, JULY, AUGUST)]
    assert alerts(totals_of(1, dict.fromkeys(ends, 10))) == [MAY - 1]


@pytest.mark.parametrize("factor", [0, 0.01, 100])
def test_a_change_of_units_with_a_new_month_stays_open(factor):
    assert alerts(times(totals_of(1), factor, JUNE)) == list(range(JUNE, DAYS))


def test_one_that_stands_still_stays_open_until_its_month_ends():
    assert alerts(totals_of(1, dict.fromkeys(range(70, JUNE), 0))) == list(range(70, JUNE))


@pytest.mark.parametrize("factor", [0.001, 0.4])
def test_one_that_is_too_large_for_a_quarter_does_not_begin_again_with_it(factor):
    assert alerts(times(totals_of(FOR_GOOD) + 1e6, factor, JULY)) == list(range(JULY, DAYS))


def test_one_that_fails_to_begin_again_is_told_and_the_next_month_is_not():
    totals = totals_of(1)
    totals[JUNE:JULY] += totals[JUNE - 1]
    found = alerts(totals)
    assert found[:5] == list(range(JUNE, JUNE + 5)) and found[-1] < JULY


def test_a_day_without_a_row_at_the_start_makes_no_total_begin_again():
    totals = totals_of(FOR_GOOD)
    totals[30] = 0
    assert alerts(totals) == []
