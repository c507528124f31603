"""A sentence gives its figures as a person would say them."""

from datetime import date

import pytest

from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.wording.amounts import amount, rough_amount


def said(metric, value, reason=None, check="auto", **figures):
    reason = reason or Reason.of("usual")
    return Verdict("orders", date(2026, 3, 2), "x", metric, check, Status.ALERT, reason, value, **figures).message


def limited(metric, value, condition, **bound):
    return said(metric, value, Reason.of("limit", condition=condition), "limit", **bound)


def test_only_figures_that_would_read_the_same_get_another_digit():
    assert said("null_rate", 0.16221, expected=0.068906, low=0.012345, high=0.15781) == (
        "x was 16.2% empty, against a usual 6.9% (expected 1.2% to 15.8%)."
    )
    assert (
        said("mean_length", 12.0031, expected=12.0012) == "In x, the average length was 12.003, against a usual 12.001."
    )


@pytest.mark.parametrize(
    ("value", "limit", "shown"), [(0.0504, 0.05, "5.04%"), (0.0500001, 0.05, "5.00001%"), (0.0525, 0.0525, "5.25%")]
)
def test_a_value_never_seems_to_keep_the_limit_that_it_broke(value, limit, shown):
    assert limited("null_rate", value, ">= it", high=limit).startswith(f"x was {shown} empty;")


@pytest.mark.parametrize(
    ("days", "words"),
    [
        (-0.101, "2.4 h earlier"),
        (-0.00625, "9 min earlier"),
        (0.173, "04:09"),
        (1, "1 day later"),
        (1.101, "26 h later"),
        (-3.14, "3.1 days earlier"),
        (-26_000, "71 years earlier"),
    ],
)
def test_a_time_is_told_in_the_unit_that_fits(days, words):
    assert amount("min_offset", days) == words


def test_a_rough_time_has_two_digits():
    assert [rough_amount("min_offset", days) for days in (-0.1012, 123.4)] == ["2.4 h earlier", "120 days later"]


def test_a_sum_is_named_only_where_someone_asked_for_it():
    assert said("sum", 8_500, expected=17_000) == "x was 8,500, against a usual 17,000."
    assert limited("sum", 8_500, "< 9000", low=9_000) == "The sum of x was 8,500; the check alerts if it is < 9000."


def test_a_sum_that_is_five_times_off_is_a_change_of_scale():
    assert said("sum", 850, expected=17_000).startswith("x was about 1/20 of its usual size, at around 850")
    assert said("sum", 85_000, expected=17_000).startswith("x was about 5 times its usual size")
