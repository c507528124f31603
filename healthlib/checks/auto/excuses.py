"""Days on which a figure may be anything, as (series, day), because of what its column is."""

import re
from datetime import date
from functools import lru_cache

import numpy as np

from healthlib.checks.panel import ColumnDays, Figures, Mask, Panel
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.config.windows import LEARNING_DAYS, LEVEL_DAYS, WINDOW
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DAILY, DayRange
from healthlib.model.profiles import NUMBERS

_OF_A_NAME = ("new_rate", "mean_length")


def of_totals(panel: Panel, metric: str) -> Mask:
    """For every column."""
    excused = _follows_calendar(panel.stacked, panel.days)
    if METRICS[metric].kinds & NUMBERS:
        excused |= is_month_to_date(panel)
    if metric in _OF_A_NAME:
        excused |= np.array([_moves_on(panel, column) for column in panel.columns.values()])
    if panel.is_whole and METRICS[metric].clock:
        excused |= _is_not_renewed(panel.stacked)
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


def is_month_to_date(panel: Panel) -> Mask:
    """A total that rises all month and begins again on the first. No range follows that, and it must only not fall."""
    steps = np.diff(panel.stacked["sum"], prepend=np.nan)
    is_first = np.array([day.day == 1 for day in panel.days]) & (panel.days.period == DAILY)
    resets, rises, falls = (steps < 0) & is_first, steps > 0, (steps < 0) & ~is_first
    has_reset = resets | (count_before(resets, WINDOW) > 0)
    is_to_date: Mask = (
        has_reset & ~falls & (count_before(rises, WINDOW) >= LEARNING_DAYS + 10 * count_before(falls, WINDOW))
    )
    return is_to_date


def _moves_on(panel: Panel, column: ColumnDays) -> Mask:
    """A quarter's name, a version or a load's id changes in all rows at once, where a status or a currency must not.

    It has changed before, changes with the month, or changes only in its digits.
    """
    single, filled = column.figures["cardinality"] == 1, column.figures["cardinality"] > 0
    has_one = single & (count_before(single, WINDOW) > 0.8 * count_before(filled, WINDOW))
    is_in_order, last, changes, in_order = np.zeros_like(single), None, 0, True
    for position in np.flatnonzero(single).tolist():
        day, values = panel.days.at(position), getattr(column.days[position], "values", None)
        value = next(iter(values or ()), "")
        if last and value != last[1]:
            is_next = last[0].month != day.month or _without_digits(value) == _without_digits(last[1])
            in_order, changes = is_next or changes > 1, changes + 1
        is_in_order[position], last = in_order, (day, value)
    moves_on: Mask = has_one & is_in_order
    return moves_on


def _without_digits(value: str) -> str:
    return re.sub(r"\d+", "", value)


def _comes_and_goes(counts: np.ndarray) -> Mask:
    """Where values have come and gone, as campaigns do, one that has not always been there may go too."""
    present, absent = counts > 0, counts == 0
    is_newcomer = count_before(absent, WINDOW) > 0.1 * count_before(present | absent, WINDOW)
    has_left = (count_before(present, WINDOW) >= 7) & (count_before(absent, 3) == 3)
    others_have_left = has_left.sum(axis=0) > has_left
    has_stayed = (count_before(absent, LEARNING_DAYS) == 0) & (count_before(present, WINDOW) > LEARNING_DAYS / 2)
    has_stayed = np.logical_or.accumulate(has_stayed & present, axis=-1) | has_stayed
    may_go: Mask = absent & is_newcomer & (others_have_left | ~has_stayed)
    return may_go


def _is_not_renewed(figures: Figures) -> Mask:
    """A column's latest time did not keep up with the clock, as in a table that gains few rows."""
    fresh, old = figures["max_offset"] > -2, figures["max_offset"] <= -2
    pauses = count_before(np.pad(old, ((0, 0), (1, 0)))[:, :-1] & fresh, WINDOW)
    return (pauses >= 2) | (count_before(old, WINDOW) > count_before(fresh, WINDOW))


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
