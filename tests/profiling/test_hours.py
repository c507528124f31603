from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from healthlib.model.days import DayRange
from tests.support.project import day


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe"])
def test_hours_are_those_of_the_local_clock_when_it_changes(engine, zone):
    first = date(2026, 10, 31) if "York" in zone else date(2026, 10, 3)
    times = [datetime(2026, 10, first.day - 1, tzinfo=UTC) + timedelta(minutes=47 * step) for step in range(130)]
    engine.create({"day": "instant"}, [(each,) for each in times])
    found = engine.measure(f'timezone = "{zone}"', DayRange(first, first + timedelta(4))).profiles
    local = [each.astimezone(ZoneInfo(zone)) for each in times]
    for profile in found:
        hours = [each.hour for each in local if each.date() == profile.day]
        assert profile.hours == tuple(map(hours.count, range(24)))


def test_dates_have_no_hours(engine):
    engine.create({"day": "date"}, [(day(0),)])
    assert engine.measure().profiles[0].hours is None
