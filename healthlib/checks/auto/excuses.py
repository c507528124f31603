"""Days on which a figure may be anything, as (series, day), because of what its column is."""

import re
from datetime import date
from functools import lru_cache
from itertools import pairwise

import numpy as np

from healthlib.checks.panel import ColumnDays, Figures, Mask, Panel
from healthlib.checks.ranges.to_date import is_to_date
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.config.windows import LEARNING_DAYS, LEVEL_DAYS, WINDOW
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DayRange
from healthlib.model.profiles import NUMBERS

_OF_A_NAME = ("new_rate", "mean_length")
_OFTEN = 6  # changes of a column's one value


def of_totals(panel: Panel, metric: str) -> Mask:
    """For every column."""
    excused = _follows_calendar(panel.stacked, panel.days)
    if METRICS[metric].kinds & NUMBERS and metric != "sum":
        excused |= is_to_date(panel.stacked["sum"], panel.days)
    if metric in _OF_A_NAME:
        excused |= np.array([_moves_on(panel, column) for column in panel.columns.values()])
    if panel.is_whole and METRICS[metric].clock:
        excused |= _is_not_renewed(panel.stacked) | _draws_nearer(panel.stacked)
    return excused


def of_values(panel: Panel, column: ColumnDays) -> Mask:
    """For each value of a category."""
    figures = Figures({name: days[None] for name, days in column.figures.items()})
    counts = np.where(panel.rows > 0, column.values[1], np.nan)
    excused = _follows_calendar(figures, panel.days) | _moves_on(panel, column) | _comes_and_goes(counts)
    if column.kinds & NUMBERS:  # a number that another has replaced is judged by its size
        distinct = figures["cardinality"]
        excused |= (counts == 0) & (distinct >= middle(before(distinct, WINDOW)))
    return excused


def _moves_on(panel: Panel, column: ColumnDays) -> Mask:
    """A quarter's name, a version or a load's id changes in all rows at once, where a status or a currency must not.

    It has often changed, changes with each month, or changes only in its digits or its season.
    """
    single, filled = column.figures["cardinality"] == 1, column.figures["cardinality"] > 0
    has_one = single & (count_before(single, WINDOW) > 0.8 * count_before(filled, WINDOW))
    days = [
        (position, panel.days.at(position).month, next(iter(getattr(column.days[position], "values", None) or ()), ""))
        for position in np.flatnonzero(single).tolist()
    ]
    is_in_order, in_order, is_monthly = np.ones_like(single), True, True
    changes, left = 0, list[str]()  # the values that it has left for good: a fault and its repair are no habit
    for (_, last_month, last), (position, month, value) in pairwise(days):
        if value != last:
            is_habit = changes >= _OFTEN or len(left) >= 2
            in_order = is_habit or (is_monthly and month != last_month) or _stem(value) == _stem(last)
            changes, left = changes + 1, left[:-1] if left[-1:] == [value] else [*left, last]
        is_monthly &= month == last_month or value != last
        is_in_order[position] = in_order
    moves_on: Mask = has_one & is_in_order
    return moves_on


def _stem(value: str) -> str:
    return re.sub(r"\d+|spring|summer|autumn|fall|winter", "", value.lower())


def _comes_and_goes(counts: np.ndarray) -> Mask:
    """Where values have come and gone, as campaigns do, one that has not always been there may go too."""
    present, absent = counts > 0, counts == 0
    is_newcomer = count_before(absent, WINDOW) > 0.1 * count_before(present | absent, WINDOW)
    has_left = (count_before(present, WINDOW) >= 7) & (count_before(absent, 3) == 3)
    others_have_left = has_left.sum(axis=0) > has_left
    is_regular = (count_before(absent, LEARNING_DAYS) == 0) & (count_before(present, WINDOW) > LEARNING_DAYS / 2)
    was_regular = np.logical_or.accumulate(is_regular, axis=-1)
    may_go: Mask = absent & is_newcomer & (others_have_left | ~was_regular)
    return may_go


def _is_not_renewed(figures: Figures) -> Mask:
    """A column's latest time did not keep up with the clock, as in a table that gains few rows."""
    fresh, old = figures["max_offset"] > -2, figures["max_offset"] <= -2
    pauses = count_before(np.pad(old, ((0, 0), (1, 0)))[:, :-1] & fresh, WINDOW)
    return (pauses >= 2) | (count_before(old, WINDOW) > count_before(fresh, WINDOW))


def _draws_nearer(figures: Figures) -> Mask:
    """A column's latest time is still to come, as a due date is, so it does not tell when the table was loaded."""
    ahead = figures["max_offset"]
    nearer: Mask = (ahead > 1) & (ahead <= middle(before(ahead, WINDOW)))
    return nearer


def _follows_calendar(figures: Figures, days: DayRange) -> Mask:
    """A column is just a part of the date, such as its month. Its value must change, then."""
    constant = np.where(figures["min"] == figures["max"], figures["min"], np.nan)
    equal = constant[:, None, :] == np.array([_parts(day) for day in days]).T
    filled = count_before(~np.isnan(figures["min"]), LEVEL_DAYS)[:, None, :]
    follows: Mask = (equal & (count_before(equal, LEVEL_DAYS) > filled / 2)).any(axis=1)
    return follows


@lru_cache(maxsize=4096)
def _parts(day: date) -> tuple[int, ...]:
    weekdays = day.weekday(), day.isoweekday(), day.isoweekday() % 7, day.isoweekday() % 7 + 1
    periods = day.isocalendar().week, (day.month + 2) // 3, day.year * 100 + day.month
    return day.year, day.month, day.day, day.timetuple().tm_yday, *weekdays, *periods
