"""`period`, and the keys that say where one begins."""

from datetime import date

import pytest

from healthlib.config import fingerprint, parse
from healthlib.errors import ConfigError

SALES = '[tables.sales]\nfile = "sales.csv"\ntime_column = "day"\n'


@pytest.fixture
def sales(tmp_path):
    return lambda keys: parse(SALES + keys, tmp_path / "healthlib.toml").table("sales")


def test_weeks_and_months_keep_the_meaning_that_their_history_is_stored_under(sales):
    assert sales('period = "month"').meaning == fingerprint("day", "UTC", None, {}, "month", "monday")
    assert sales('period = "1 week"\nweek_start = "friday"').meaning == fingerprint(
        "day", "UTC", None, {}, "week", "friday"
    )


def test_only_an_anchor_that_moves_the_periods_changes_the_meaning(sales):
    def meaning(period, start):
        return sales(f'period = "{period}"\nperiod_start = {start}').meaning

    assert sales('period = "quarter"').meaning == meaning("quarter", "2020-07-01") != meaning("quarter", "2020-08-01")
    assert len({meaning("2 weeks", f"2026-01-{day:02}") for day in range(1, 29)}) == 14


def test_a_default_anchor_is_only_for_the_periods_that_take_one(sales):
    defaults = '\n[defaults]\nperiod_start = 2026-02-01\nweek_start = "friday"'
    starts = [sales(f'period = "{name}"{defaults}').step.start(date(2026, 6, 10)) for name in ("week", "month", "year")]
    assert starts == [date(2026, 6, 5), date(2026, 6, 1), date(2026, 2, 1)]


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        *(
            (f'period = "{text}"', "is not a period")
            for text in ("0 weeks", "53 weeks", "5 months", "3 days", "yearly")
        ),
        ("period = 2", "period"),
        ('period = "year"\nperiod_start = 2026-04-06', "must be the first of a month"),
        ('period = "month"\nperiod_start = 2026-04-01', "goes with a period of several"),
        ('period = "2 weeks"\nweek_start = "friday"', "takes period_start"),
        (
            f'period = "year"\n{SALES.replace("sales", "raw")}period = "year"\nperiod_start = 2026-04-01\n'
            '[[compare]]\nsource = "raw"\ntarget = "sales"',
            "years begin on different days",
        ),
    ],
)
def test_mistakes(sales, keys, error):
    with pytest.raises(ConfigError, match=error):
        sales(keys)
