"""Tell from the dates that a table holds whether it has a set of rows for each period, and where those begin."""

import calendar
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise
from statistics import median, median_low

from healthlib.model.days import DAILY, DAY, PERIODS, Period

RECENT = 26  # the dates that count, as a table may have changed its ways
MONDAY, FRIDAY, SATURDAY = 0, 4, 5
MOST_WEEKS = 8  # longer gaps are those of a retail calendar, whose 53rd week would shift every period after it
DRIFT = 7  # days by which a date may move, as a quarter's last Saturday does

WEEK, MONTH = Period("week"), Period("month")
_PLAIN = {"week", "fortnight", "month", "quarter", "year"}  # others are rare, and need more dates to be believed


def recognise(days: Sequence[date], named: str | None) -> str:
    """`days` are those with rows, in order. `named` is the period that a name speaks of, which one date needs."""
    days = days[-RECENT:]
    if len(days) < 2:
        return named if days and named and (Period(named).unit == "week" or _at_an_end(days)) else "day"
    periods = [period for period in map(Period, PERIODS) if period.unit == "month" or period.length <= MOST_WEEKS]
    fitting = [period for period in periods if fits(days, period) and _is_believed(days, period, named)]
    # Dates that are 28 days apart also fall in a month each, nearly always.
    exact = [period for period in fitting if period.unit == "week" and period.length > 1 and not _at_an_end(days)]
    return max(exact or fitting, key=lambda period: period.days, default=DAILY).name


def fits(days: Sequence[date], period: Period) -> bool:
    """Whether the dates are one to a period, each at the same place in it."""
    days = days[-RECENT:]
    if period.unit == "day" or not days:
        return False
    gaps = _gaps(days) or [period.days]
    in_step = Counter(map(period.beginning, days)).most_common(1)[0][1] >= _most(days)
    if period.unit == "week":
        return in_step and (period.length == 1 or median_low(gaps) == period.days)
    drift = 5 if period.length == 1 else DRIFT
    is_regular = len(days) >= 4 and sum(abs(gap - period.days) <= drift for gap in gaps) >= 0.8 * len(gaps)
    is_apart = period.length == 1 or median_low(gaps) >= period.days - drift
    one_a_month = len(set(map(MONTH.start, days))) >= _most(days)
    return one_a_month and (is_regular or (in_step and is_apart and _at_an_end(days)))


def anchored(
    period: Period, days: Sequence[date], today: date, is_last_day: bool | None, is_partial: Callable[[float], bool]
) -> Period:
    """The periods that these dates stand for. `is_partial` says if the latest holds under a share of what is usual.

    In doubt a date begins its period, which is then judged late at worst, and never before it is loaded.
    """
    days = days[-RECENT:]
    if period.unit == "month":
        return _of_months(period, days, is_last_day)
    usual = Counter(map(period.beginning, days)).most_common(1)[0][0]
    age = (today - days[-1]).days
    if is_last_day is None:
        if usual.weekday == MONDAY:
            is_last_day = False
        elif age < period.days:  # either that period is over, or it has only begun
            is_last_day = age < 0 or not is_partial((1 + age / period.days) / 2)
        else:
            is_last_day = usual.weekday in (FRIDAY, SATURDAY) and (age == period.days or age > 30 * period.length)
    return period.beginning(usual.start(days[-1]) + DAY) if is_last_day else usual


def start_to_write(period: Period, today: date) -> date | None:
    """Its `period_start`, where the calendar does not say."""
    return period.start(today) if period.phase or (period.unit == "week" and period.length > 1) else None


def described(period: Period, today: date) -> str:
    """With where it begins, unless the calendar says."""
    first, last = period.start(today), period.end(today)
    if period.unit == "month":
        span = f", such as {calendar.month_name[first.month]} to {calendar.month_name[last.month]}"
        return f"a {period.name}{span if period.phase else ''}"
    span = f"a {period.name}, {calendar.day_name[first.weekday()]} to {calendar.day_name[last.weekday()]}"
    return span if period.length == 1 else f"{span}, such as {first} to {last}"


def _of_months(period: Period, days: Sequence[date], is_last_day: bool | None) -> Period:
    """A date early in its month begins a period, a late one ends it, and any other lies in one of the calendar's."""
    usual = Counter(map(period.beginning, days)).most_common(1)[0][0]
    day_of_month = median_low(day.day for day in days if period.beginning(day) == usual)
    if is_last_day is None and (day_of_month <= DRIFT or day_of_month >= 31 - DRIFT):
        is_last_day = day_of_month > DRIFT
    phase = 0 if is_last_day is None else usual.phase + is_last_day
    # Dates that drift across the turn of a month must not fall on both sides of a boundary.
    options = [replace(period, phase=(phase + later) % period.length) for later in range(period.length)]
    return max(options, key=lambda option: sum(option.between(*pair) == 1 for pair in pairwise(days)))


def _is_believed(days: Sequence[date], period: Period, named: str | None) -> bool:
    """A few dates may fit a period by chance."""
    if period.name == named:
        return True
    if period == WEEK:
        return median(_gaps(days)) <= (14 if len(days) >= 5 else 7)
    if period.name not in _PLAIN:
        return len(days) >= (5 if period.unit == "week" or _at_an_end(days) else 8)
    return len(days) >= 3 or period == MONTH or (period.unit == "month" and not named)


def _gaps(days: Sequence[date]) -> list[int]:
    return [(later - earlier).days for earlier, later in pairwise(days)]


def _most(days: Sequence[date]) -> int:
    """A holiday may move a date, or a new year cut a week."""
    return len(days) - max(len(days) // 10, len(days) >= 5)


def _at_an_end(days: Sequence[date]) -> bool:
    """Of their months."""
    return max(sum(day.day == 1 for day in days), sum((day + DAY).day == 1 for day in days)) >= _most(days)
