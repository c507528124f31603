"""Harm of each kind, mild or complete, is still a finding after weeks of it. Nothing excuses it for having lasted."""

from dataclasses import replace

import numpy as np
import pytest

from healthlib.checks.evaluation import evaluate
from healthlib.model.profiles import ColumnProfile, Kind
from tests.support.project import day
from tests.support.series import alert_days, category, inputs_of, judged, nulls, numbers

BEFORE, AFTER = 42, 30
EMPTY = ColumnProfile("channel", "VARCHAR", Kind.TEXT, {"null_count": 0}, values={})
COUNTRIES = {"US": 420, "DE": 120, "PT": 30, "NL": 30}


def signs(negative):
    return ColumnProfile("amount", "DOUBLE", Kind.FLOAT, {"null_count": 0, "zero_count": 0, "negative_count": negative})


def lasting(before, after):
    return [before] * BEFORE + [after] * AFTER


def watched(rows, *columns):
    return alert_days(evaluate(replace(inputs_of(rows, *columns), watched_since=day(30))))


CASES = {
    "two values": (600, lasting(category(COUNTRIES), category({"US": 470, "DE": 130}))),
    "a fifth negative": (1000, lasting(signs(10), signs(200))),
    "a status": (50, lasting(category({"paid": 50}), category({"failed": 50}))),
}


@pytest.mark.parametrize("name", CASES)
def test_it_is_a_finding_by_its_third_day_and_stays_one(name):
    rows, column = CASES[name]
    assert set(watched([rows] * len(column), column)) >= set(range(BEFORE + 2, BEFORE + AFTER))


def test_a_value_of_a_table_that_rests_at_weekends():
    rows = [600 * (number % 7 < 5) for number in range(BEFORE + AFTER)]
    days = lasting(category(COUNTRIES), category({"US": 450, "DE": 120, "NL": 30}))
    assert watched(rows, [own if count else EMPTY for own, count in zip(days, rows, strict=True)]) == [
        number for number in range(BEFORE, BEFORE + AFTER) if rows[number]
    ]


def test_the_null_of_a_one_row_mart_however_often_it_has_come():
    empty = [int(number in (33, 37) or number >= BEFORE) for number in range(BEFORE + AFTER)]
    assert watched([1] * len(empty), list(map(nulls, empty))) == np.flatnonzero(empty).tolist()


def test_two_rows_of_a_small_mart():
    assert watched(lasting(6, 4)) == list(range(BEFORE, BEFORE + AFTER))


def test_a_running_total_that_is_too_high_for_a_day_is_wrong_on_that_day():
    totals = [1e5 * (1 + 0.002 * number) * (1.9 if number == BEFORE else 1) for number in range(BEFORE + AFTER)]
    assert watched([1] * len(totals), [numbers([total]) for total in totals]) == [BEFORE]


def one_value(values):
    return watched([50] * len(values), [category({value: 50}) for value in values])


def test_one_value_that_changes_on_the_first_of_a_month():
    assert day(60).day == 1
    assert one_value(["USD"] * 60 + ["XXX"] * 5) == list(range(60, 65))


def test_a_fault_and_its_repair_are_no_habit():
    assert one_value(["paid"] * 40 + ["failed"] + ["paid"] * 9 + ["failed"] * 3) == [40, 50, 51, 52]


@pytest.mark.parametrize("name", ["%B", "%A", "week %V", "season", "weekend"])
def test_a_name_from_the_calendar_moves_on(name):
    def of(each):
        special = {"season": "Spring" if each.month < 6 else "Summer", "weekend": "yes" if each.weekday() > 4 else "no"}
        return special.get(name) or each.strftime(name)

    assert one_value([of(day(number)) for number in range(100)]) == []


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("odd", [0, 2])
def test_one_odd_day_of_a_steady_table_excuses_no_gap(rows, odd):
    assert alert_days(judged([rows] * 30 + [odd * rows] + [rows] * 19 + [0])) == [30, 50]


def test_a_value_that_goes_round_is_a_habit():
    colours = [category({("red", "green", "blue", "grey")[(number + 3) // 14 % 4]: 50}) for number in range(96)]
    assert alert_days(judged([50] * 96, colours, first=95)) == []
