"""What the calendar says of a day: whether it is a holiday, and which earlier days are like it."""

from datetime import date
from functools import cache, lru_cache

import numpy as np

from healthlib.checks.holidays import holidays_among
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.windows import Positions
from healthlib.config.windows import WINDOW
from healthlib.model.days import DAY, DayRange

Pair = tuple[int, int]  # how many periods back two like days are. The same twice, where one is proof enough

_MOST_PAIRS = 4
# A month is like the same month of last year, and a week like those around it a year before.
_YEAR_BEFORE = {"day": (), "week": (51, 52, 53), "month": (12,)}


def holidays_in(inputs: CheckInputs) -> Mask:
    return holidays_among(inputs.table.holidays if inputs.table.period == "day" else None, inputs.panel.days)


@lru_cache(maxsize=256)
def like_days(days: DayRange) -> Positions:
    """(day, pair, 2). A day with fewer pairs than others has its first one again."""
    backs = sorted({round(units / days.period.length) for units in _YEAR_BEFORE[days.period.unit]})
    last_year = [(back, back) for back in backs]
    pairs = [last_year or _in_earlier_months(day) or [(7, 14)] for day in days]
    return np.array([(own + own[:1] * _MOST_PAIRS)[:_MOST_PAIRS] for own in pairs])


@cache
def _in_earlier_months(day: date) -> list[Pair]:
    """Of a month's first or last day, one is proof enough."""
    earlier = {back: _roles(day - DAY * back) for back in (*range(26, 36), *range(56, WINDOW + 1))}
    matches = {role: [back for back, theirs in earlier.items() if role in theirs] for role in sorted(_roles(day))}
    return [(backs[0], backs[0 if count == 1 else 1]) for (_, count), backs in matches.items() if len(backs) == 2]


@cache
def _roles(day: date) -> set[tuple[str, int]]:
    roles = {("day", day.day)}
    left = ((day.replace(day=28) + 4 * DAY).replace(day=1) - day).days
    if left <= 3:
        roles.add(("from the end", left))
    if day.weekday() < 5 and (left == 1 or (day.weekday() == 4 and left <= 3)):
        roles.add(("last working day", 1))
    if day.weekday() < 5 and (day.day == 1 or (day.weekday() == 0 and day.day <= 3)):
        roles.add(("first working day", 1))
    return roles
