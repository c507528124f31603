"""When the newest day is late, where no setting says: by when the loads of earlier days arrived."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from statistics import median

from healthlib.config import Table
from healthlib.model.days import DAY, PERIODS, Period, instant
from healthlib.model.profiles import DayProfile

HOUR = timedelta(hours=1)
FREQUENT = 3 * HOUR  # a job that ran this recently will be back soon, so waiting costs little
LOADS = 7
UNKNOWN_WAIT = {name: DAY * max(2, Period(name).days / 6) for name in PERIODS} | {"day": 12 * HOUR}
SLACK = {name: DAY * max(1.5, Period(name).days / 20) for name in PERIODS} | {"day": 2 * HOUR}


def wait_until(table: Table, profiles: Sequence[DayProfile], is_frequent: bool) -> datetime | None:
    """For the last of `profiles`, if its load may be still to come."""
    *earlier, newest = profiles
    is_daily = table.period == "day"
    if table.due is not None or table.settle_days or table.until or not table.time_column:
        return None
    if newest.row_count and not (is_daily and is_frequent and _looks_short(newest, earlier)):
        return None

    def lag(profile: DayProfile, moment: datetime) -> timedelta:
        return moment - instant(profile.day + table.step, table.zone)

    watched = [each for each in earlier if each.row_count and table.age(each.day, each.versions[0].since) == 0][-LOADS:]
    waits = [lag(each, each.short_at) for each in watched if each.short_at]
    seen = [lag(each, each.versions[0].since) for each in watched if not each.short_at]
    if waits and len(waits) >= sum(
        each <= max(waits) + HOUR for each in seen
    ):  # one load that came very late was an incident
        usual = timedelta(seconds=median(each.total_seconds() for each in waits))
        wait = min(max(waits), usual + 1.5 * SLACK[table.period]) + SLACK[table.period]
    elif is_daily and not (is_frequent and watched):
        return None
    else:  # no run has looked this early before
        wait = min([*(each - (0 if is_frequent else 2) * HOUR for each in seen), UNKNOWN_WAIT[table.period]])
    return instant(newest.day + table.step, table.zone) + min(wait, 23 * HOUR if is_daily else wait)


def _looks_short(newest: DayProfile, earlier: Sequence[DayProfile]) -> bool:
    week_before = next((each for each in earlier if each.day == newest.day - 7 * DAY), None)
    if not week_before:
        return False
    ends_early = newest.hours and week_before.hours and _last_hour(newest.hours) < _last_hour(week_before.hours)
    return bool(ends_early) or newest.row_count < 0.9 * week_before.row_count


def _last_hour(hours: Sequence[int]) -> int:
    return max((hour for hour, rows in enumerate(hours) if rows), default=-1)
