"""Tell from the dates that a table holds whether it has a set of rows for each week or month."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from itertools import pairwise
from statistics import median

from healthlib.model.days import DAY, Period

RECENT = 26  # the dates that count, as a table may have changed its ways
MONDAY, FRIDAY, SATURDAY = 0, 4, 5


def recognise(days: Sequence[date], named: str | None) -> str:
    """`days` are those with rows, in order. `named` is the period that a name speaks of, which one date needs."""
    days = days[-RECENT:]
    gaps = [(later - earlier).days for earlier, later in pairwise(days)]
    most = len(days) - max(len(days) // 10, len(days) >= 5)  # a holiday may move a date, or a new year cut a week
    at_an_end = max(sum(day.day == 1 for day in days), sum((day + DAY).day == 1 for day in days)) >= most
    if not gaps:
        return named if days and named and (named == "week" or at_an_end) else "day"
    one_a_month = len({day.replace(day=1) for day in days}) >= most
    is_regular = len(days) >= 4 and sum(25 <= gap <= 35 for gap in gaps) >= 0.8 * len(gaps)
    if one_a_month and (at_an_end or is_regular):
        return "month"
    on_one_weekday = sum(day.weekday() == usual_weekday(days) for day in days) >= most
    return "week" if on_one_weekday and (median(gaps) <= (14 if len(days) >= 5 else 7) or named == "week") else "day"


def usual_weekday(days: Sequence[date]) -> int:
    return Counter(day.weekday() for day in days[-RECENT:]).most_common(1)[0][0]


def week_of(days: Sequence[date], today: date, is_last_day: bool | None, is_partial: Callable[[float], bool]) -> Period:
    """The weeks that these dates stand for. `is_partial` says if the latest holds under a share of what is usual.

    In doubt a date begins its week, which is then judged late at worst, and never before it is loaded.
    """
    weekday, age = usual_weekday(days), (today - days[-1]).days
    if is_last_day is None:
        if weekday == MONDAY:
            is_last_day = False
        elif age < 7:  # either that week is over, or it has only begun
            is_last_day = age < 0 or not is_partial((1 + age / 7) / 2)
        else:
            is_last_day = weekday in (FRIDAY, SATURDAY) and (age == 7 or age > 30)
    return Period("week", (weekday + is_last_day) % 7)
