"""When rows are late: a stream that stops, and loads that come every few hours, nightly or weekly."""

from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest

import healthlib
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
    assert shop.titles == ["is late", "has recovered"]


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


def mornings(shop, numbers, newest):
    """The exit codes, where `newest` gives the last day that has rows on the morning after a day."""
    return [run(shop, at(number + 1, 6), at(newest(number) + 1, 0)) for number in numbers]


def add(shop, number, newest):
    shop.project.path.unlink()
    shop.project.save(ROWS[ROWS.day < at(newest + 1, 0)])
    return shop.project.run("add", shop.project.folder / "orders.parquet", "--now", at(number + 1, 6).isoformat())


def test_a_feed_that_runs_behind_is_learning_then_quiet_and_then_late(shop):
    assert "Now: learning" in add(shop, 25, 22).out
    assert mornings(shop, range(26, 30), lambda number: number - 3) == [0] * 4
    assert mornings(shop, [30], lambda _: 26) == [1]
    [message] = shop.webhook.texts
    assert f"Sunday usually comes by Thursday 06:00, and {day(27)} has no rows yet." in message
    assert "accept" not in message
    assert mornings(shop, [31], lambda _: 28) == [0]
    assert shop.titles == ["is late", "has recovered"]


def test_days_that_are_awaited_are_not_drawn_as_empty(shop):
    add(shop, 25, 22)
    rows = healthlib.open_project(shop.project.path, now=at(26, 7)).series(metric="row_count", last=day(25)).value
    assert rows.tail(4).isna().tolist() == [False, True, True, True]


def test_a_feed_that_was_behind_from_the_start_is_late_after_a_still_week(shop):
    add(shop, 25, 22)
    assert mornings(shop, [32, 33], lambda _: 22) == [0, 1]


def test_a_job_with_no_history_excuses_no_missing_day(shop):
    assert mornings(shop, [25, 26], lambda _: 22) == [1, 1]


def test_days_that_come_together_each_week_are_late_when_their_load_is(shop):
    def newest(number):  # each Thursday brings the days up to Monday
        return (number - 2) // 7 * 7

    add(shop, 17, newest(17))
    assert not any(mornings(shop, range(18, 30), newest))
    assert mornings(shop, [30], lambda _: 21) == [1]


def test_a_rest_on_sundays_is_told_once(shop):
    codes = mornings(shop, range(18, 34), lambda number: number - (number % 7 == 5))
    assert [number for number, code in enumerate(codes, 18) if code] == [19]


def test_one_outage_in_midweek_excuses_no_other(shop):
    codes = mornings(shop, range(21, 32), lambda number: number - (number % 7 == 2))
    assert [number for number, code in enumerate(codes, 21) if code] == [23, 30]


def test_a_day_that_was_skipped_is_not_late(shop):
    mornings(shop, [28], lambda number: number)
    shop.project.save(ROWS[(ROWS.day < at(31, 0)) & (ROWS.day.dt.date != day(29))])
    shop.project.run("alert", "--now", at(31, 6).isoformat())
    assert "The table had no rows" in shop.webhook.texts[0]


def test_two_runs_close_together_make_no_stream(shop):
    for hour in (6, 7):
        run(shop, at(30, hour), at(30, 0))
    evaluation = judging.judge(shop.project.monitor(at(30, 7)), "orders", DayRange(day(29), day(29)))
    assert not evaluation.inputs.table.is_stream


def test_several_late_days_are_told_once_and_one_label_ends_them(shop):
    mornings(shop, [25], lambda number: number)
    assert mornings(shop, [28], lambda _: 25) == [1]
    [message] = shop.webhook.texts
    assert message.count("no rows yet") == 1 and f"{day(26)} to {day(28)} have no rows yet." in message
    command = message.partition("none to come: healthlib ")[2].split("\n")[0].split()
    assert shop.project.run(*command, "--now", at(29, 7).isoformat()).code == 0
    assert mornings(shop, [28], lambda _: 25) == [0]


def test_a_loader_that_pauses_at_night_is_told_on_its_first_night(shop):
    def code(hour):
        return run(shop, at(30, hour), at(30, hour - max(hour % 24 - 18, 0)))

    hours = [15, 16, 17, 18, 21, 23, 25, 27, 41, 42, 45, 47]
    assert [hour for hour in hours if code(hour)] == [21, 23]


def test_a_source_that_is_yet_to_come_is_not_gone(shop):
    """A quarter of each day's rows come a day after the others."""
    rows = rows_of(0, 34)
    rows["channel"] = np.where(rows.id % 10 == 0, "mail", np.where(rows.id % 2, "web", "app"))

    def morning(last, awaited):
        is_in = (rows.n < last) | ((rows.n == last) & (rows.id % 4 != 1) & (rows.channel != awaited))
        return shop.morning(last, rows[is_in])

    codes = [morning(last, None) for last in range(24, 33)]
    assert [*codes[-2:], morning(33, "mail"), morning(34, "app")] == [0, 0, 0, 1]


@pytest.fixture
def feed(shop):
    """The mornings that exit 1, of a small table whose newest day on each is given."""

    def late(newest, hour=6):
        codes = {}
        for number, last in newest.items():
            shop.project.save(pd.DataFrame({"day": [day(each) for each in range(last + 1) for _ in range(50)]}))
            codes[number] = shop.project.run("alert", "--now", at(number + 1, hour).isoformat()).code
        return [number for number, code in codes.items() if code]

    return late


@pytest.mark.parametrize("outage", [range(32, 36), range(32, 40), range(32, 48)])
def test_an_outage_excuses_no_later_one(feed, outage):
    feed({number: outage[0] - 1 if number in outage else number for number in range(30, outage[-1] + 5)})
    stopped = outage[-1] + 4
    assert feed({stopped + 1: stopped}) == [stopped + 1]


def test_a_job_that_was_down_teaches_no_wait(shop, feed):
    add(shop, 28, 26)
    feed({number: number - 2 for number in (29, 30, 31, 32, 39, 40)})
    assert feed({41: 38}) == [41]


def test_one_run_by_hand_does_not_make_a_job_hourly(feed):
    feed({30: 30, 31: 31, 32: 31})
    feed({32: 32}, hour=8)
    assert feed({33: 33, 34: 34, 35: 35, 36: 35}) == [36]


def test_a_load_on_every_second_day_is_learnt(feed):
    assert max(feed({number: number // 2 * 2 for number in range(30, 42)})) <= 33
    assert feed({42: 40}) == [42]


def test_a_lag_that_varies_is_learnt(feed):
    slow = {31, 33, 36, 39, 43, 44}
    assert feed({number: number - (number in slow) for number in range(29, 46)}) == [31, 33, 36]


def test_max_age_overrules_the_usual_time(shop, feed):
    shop.configure('max_age = "3d"')
    assert feed({30: 30, 31: 30, 32: 30, 33: 30}) == [33]


def test_a_weekday_that_was_twice_labelled_empty_is_closed(shop):
    def morning(last):
        rows = rows_of(0, last)
        return shop.morning(last, rows[(rows.n < 28) | (rows.n % 7 != 2)])

    for last in (30, 37):
        assert [morning(last - 1), morning(last)] == [0, 1]
        shop.label("expected", last)
    assert [morning(last) for last in (43, 44, 50, 51)] == [0] * 4


def test_an_outage_that_catches_up_in_steps_is_one_example(feed):
    behind = dict.fromkeys(range(32, 36), 31) | {36: 33, 37: 35, 38: 37}
    feed({number: behind.get(number, number) for number in range(30, 46)})
    assert feed({46: 45}) == [46]


def test_a_labelled_shutdown_closes_no_weekday(shop):
    def morning(last):
        rows = rows_of(0, last)
        return shop.morning(last, rows[(rows.n < 42) | (rows.n == 56)])

    assert [morning(41), morning(55)] == [0, 1]
    shop.project.run("label", "expected", "--table", "orders", "--from", day(42), "--to", day(55))
    assert [morning(56), morning(57)] == [0, 1]
