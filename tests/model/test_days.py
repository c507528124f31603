"""The arithmetic and the titles of periods."""

from datetime import date, timedelta

import pandas as pd
import pytest

from healthlib.model.days import PERIODS, DayRange, Period

DAYS = [date(2023, 12, 25) + timedelta(5 * step) for step in range(100)]


@pytest.mark.parametrize(
    ("name", "begins", "frequency"),
    [
        ("week", "2026-01-03", "W-FRI"),
        ("month", "2026-02-01", "M"),
        ("quarter", "2026-01-01", "Q"),
        ("quarter", "2026-02-01", "Q-JAN"),
        ("year", "2026-01-01", "Y"),
        ("year", "2019-10-01", "Y-SEP"),
    ],
)
def test_periods_are_those_of_pandas(name, begins, frequency):
    period = Period(name).beginning(date.fromisoformat(begins))
    for day in DAYS:
        theirs = pd.Period(day, frequency)
        assert (period.start(day), period.end(day)) == (theirs.start_time.date(), theirs.end_time.date())
        assert day - period * 5 == (theirs - 5).start_time.date()
        assert period.between(DAYS[40], day) == (theirs - pd.Period(DAYS[40], frequency)).n


@pytest.mark.parametrize("weeks", [2, 3, 13])
def test_several_weeks_count_from_their_anchor(weeks):
    for anchor in DAYS[30:45]:
        period = Period.parse(f"{weeks} Weeks").beginning(anchor)
        assert [period.start(day) for day in DAYS] == [
            day - timedelta((day - anchor).days % (7 * weeks)) for day in DAYS
        ]


def test_steps_stop_at_the_ends_of_the_calendar():
    for name in PERIODS.keys() - {"day"}:
        period = Period(name).beginning(date(2026, 2, 1))
        assert (date(1000, 1, 1) - period * 60_000, date.max + period) == (date.min, date.max)
        assert date(2026, 1, 1) in DayRange(date.min, date.max, period)


@pytest.mark.parametrize(
    ("text", "begins", "heading"),
    [
        ("quarter", "2026-04-01", "Q2 2026"),
        ("12 months", "2025-01-01", "2025"),
        ("quarter", "2025-11-01", "The quarter ending January 2026"),
        ("year", "2025-04-01", "The year ending March 2026"),
        ("2 weeks", "2026-01-05", "The fortnight of 2026-01-05"),
        ("4 weeks", "2026-01-05", "The 4-week period of 2026-01-05"),
    ],
)
def test_titles(text, begins, heading):
    day = date.fromisoformat(begins)
    assert Period.parse(text).beginning(day).heading(day) == heading
