"""When rows are late: a stream that stops, and loads that come every few hours, nightly or weekly."""

from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest

from healthlib.frames import hours
from healthlib.model.days import DayRange
from healthlib.tasks import judging
from tests.support.project import day
from tests.support.shop import rows_of


def at(number, hour):
    return datetime.combine(day(number), time.min) + timedelta(hours=hour)


ROWS = rows_of(0, 34).drop(columns="n")
ROWS["day"] = pd.to_datetime(ROWS.day) + pd.to_timedelta(np.random.default_rng(0).integers(0, 86_400, len(ROWS)), "s")


def run(shop, now, loaded_until):
    shop.project.save(ROWS[ROWS.day < loaded_until])
    shop.last = shop.project.run("alert", "--json", "--now", now.isoformat())
    return shop.last.code


@pytest.mark.parametrize(("every", "delay"), [(1, 0), (0.5, 0.25), (1, 1)])
def test_a_stream_that_stops_is_noticed_within_two_hours_and_recovers(shop, every, delay):
    def live(hour, stop=99):
        return run(shop, at(30, hour), at(30, min(hour, stop) - delay))

    assert not any(live(14 - every * back) for back in (3, 2, 1, 0))
    assert [live(hour, stop=14) for hour in np.arange(14 + every, 16.1 + delay, every)][-1] == 1
    assert "Rows stopped arriving at 1" in shop.findings[0]["message"]
    assert live(18) == 0
    assert shop.titles == ["is unwell", "has recovered"]


def test_today_is_shown_against_the_usual_day(shop):
    run(shop, at(30, 9.5), at(30, 9.5))
    evaluation = judging.judge(shop.project.monitor(at(30, 9.5)), "orders", DayRange(day(29), day(29)))
    today, frame = hours.today(evaluation.inputs)
    by_hour = ROWS.groupby([ROWS.day.dt.date, ROWS.day.dt.hour]).size()
    assert (today, frame.value[:9].tolist()) == (day(30), by_hour[day(30)][:9].tolist())
    assert frame.usual[12] == np.median([by_hour[day(number), 12] for number in (2, 9, 16, 23)])


@pytest.mark.parametrize(
    "loaded",
    [lambda hour: (hour - 1) // 6 * 6 + 0.5, lambda hour: (hour - 4) // 24 * 24],
    ids=["every six hours", "at four each night"],
)
def test_an_hourly_job_is_quiet_on_a_table_that_is_loaded_in_batches(shop, loaded):
    runs = [*range(10, 32, 2), 47, 48, 49, 51, 53, 55]
    assert [run(shop, at(30, hour + 0.25), at(30, loaded(hour))) for hour in runs] == [0] * len(runs)


def test_a_nightly_load_that_misses_its_usual_time_is_a_finding(shop):
    for number in (30, 31):
        assert not any(
            run(shop, at(number, hour), at(number - (hour < 4), 0)) for hour in ([5] if number == 30 else [-1, 1, 3, 5])
        )
    assert [run(shop, at(32, hour), at(31, 0)) for hour in (1, 3, 6)] == [0, 0, 1]


def test_a_daily_job_never_waits_for_a_missing_day(shop):
    assert [run(shop, at(30, 9), at(30, 0)), run(shop, at(31, 6), at(30, 0))] == [0, 1]
