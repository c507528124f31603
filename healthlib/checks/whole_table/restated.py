"""A mart's past sums against themselves. People have read those figures, so a small change of many days matters."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

import numpy as np

from healthlib.checks.auto.series import mart_days
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.windows import middle, quantile
from healthlib.checks.within.groups import groupings
from healthlib.checks.within.signals import MOST_NAMED
from healthlib.config import Table
from healthlib.model.arithmetic import Array
from healthlib.model.days import DayRange, instant
from healthlib.model.profiles import NUMBERS, DayProfile
from healthlib.model.series import Segment
from healthlib.model.tables import Damage

LEAST_CHANGE, LEAST_UNEVEN_CHANGE = 0.02, 0.05  # of a day's sum


class Bar(NamedTuple):
    """Data that comes late revises a few days, each by its own share. A restatement moves many alike, or far."""

    even_days: int  # or longer periods, that changed by about the same share
    net: float  # or all changes together, in days' worth: a month's sum is thirty
    net_days: int  # on at least so many days


class _Past(NamedTuple):
    days: DayRange
    was_bad: Mask
    was_full: Mask  # it had had time to fill in


FILLING_IN = timedelta(days=2)  # which any table's newest figures may take, before that is known as its habit
OF_THE_TOTAL, OF_A_GROUP = Bar(5, 2, 1), Bar(10, 20, 10)
AS_MUCH = 0.8
EVEN = 0.1  # of the middle change, as a new rate or formula moves them
UNCHANGED = 0.002  # a group's sums are kept to four digits
FAR_OFF = 3.0  # a sum that was this many times off the usual may be repaired, though nobody had found it wrong

WasYoung = Callable[[date, str | None], bool]  # whether a day's column was still changing when it was stored


@np.errstate(all="ignore")
def restatements(
    table: Table, stored: Sequence[DayProfile], again: Sequence[DayProfile], bad: Collection[date], was_young: WasYoung
) -> Iterator[Damage]:
    """A part for each day of a column whose total was restated, or else of the groups that were."""
    days = DayRange(min(day.day for day in stored), max(day.day for day in (*stored, *again)), table.step)
    old, new = Panel(table, stored, days), Panel(table, [*stored, *again], days)
    if not mart_days(old).any():
        return
    was_bad, stored_at = np.array([day in bad for day in days]), {each.day: each.measured_at for each in stored}
    ends = {day: instant(day + table.step, table.zone) for day in stored_at}
    past = _Past(days, was_bad, np.array([day in ends and stored_at[day] - ends[day] >= FILLING_IN for day in days]))
    for name, column in old.columns.items():
        if not column.kinds & NUMBERS or name not in new.columns:
            continue
        is_settled = np.array(
            [bool(rows > 0) and not was_young(day, name) for day, rows in zip(days, old.rows, strict=True)]
        )
        # Where rows or values have come or gone, only the groups can tell what has changed.
        is_alike = (old.rows == new.rows) & (column.figures["null_count"] == new.figures_of(name)["null_count"])
        was, now = (
            np.where(is_settled & is_alike, panel.figures_of(name)["sum"], np.nan)[None] for panel in (old, new)
        )
        yield from list(_parts(name, past, [None], was, now, OF_THE_TOTAL)) or _of_groups(
            old, new, name, is_settled, past
        )


def _of_groups(old: Panel, new: Panel, column: str, is_settled: Mask, past: _Past) -> list[Damage]:
    """A store is named for all of its products, if it has changed as much as they have."""
    now = {
        segment: days
        for segments, sums in groupings(new, column)
        for segment, days in zip(segments, np.nan_to_num(sums), strict=True)
    }
    is_known = is_settled & np.array([bool(groups and any(groups.sums.get(column, ()))) for groups in new.groups])
    gone = np.where(new.rows < old.rows, 0, np.nan)  # or else it has a new name
    told: list[Damage] = []
    for segments, sums in groupings(old, column):
        was = np.where(is_known & (sums != 0), sums, np.nan)  # a figure that is filled in has only come late
        after = np.array([now.get(segment, gone) for segment in segments])
        parts = list(_parts(column, past, segments, was, after, OF_A_GROUP))
        if parts and (not told or _share(parts) > AS_MUCH * _share(told)):
            told = parts
    return told


def _share(parts: Sequence[Damage]) -> float:
    return median(abs(part.after / part.before - 1) for part in parts)


def _parts(
    column: str, past: _Past, segments: Sequence[Segment | None], was: Array, now: Array, bar: Bar
) -> Iterator[Damage]:
    """Of the few series that changed most. The arrays are (series, day)."""
    days, was_bad, was_full = past
    usual = middle(np.abs(np.where(was_bad, np.nan, was)))[:, None]
    off_before, off_now = (np.abs(np.log(np.abs(sums) / usual)) for sums in (was, now))
    is_repair = (was_bad & ~(off_now > off_before)) | ((off_before > np.log(FAR_OFF)) & (off_now < off_before / 2))
    shares = (now - was) / np.fmax(np.abs(was), usual / 4)
    shares = np.where((np.abs(shares) >= LEAST_CHANGE) & np.isfinite(shares) & ~is_repair, shares, np.nan)
    factors = np.where((np.abs(now / was - 1) > UNCHANGED) & ~is_repair, now / was - 1, np.nan)
    is_even = (np.abs(factors / middle(factors)[:, None] - 1) < EVEN) & (np.abs(factors) >= LEAST_CHANGE)
    large_day = quantile(np.abs(was), 0.9)
    is_large = np.abs(shares) >= LEAST_UNEVEN_CHANGE
    length = len(DayRange(days.first, days.first, days.period).whole_days)
    net = length * np.abs(np.where(is_large & was_full, now - was, 0).sum(axis=-1)) / large_day
    is_even_enough = is_even.sum(axis=-1) >= np.fmax(bar.even_days, 0.8 * np.count_nonzero(~np.isnan(factors), axis=-1))
    is_far = (net >= bar.net) & (length * is_large.sum(axis=-1) >= bar.net_days)
    is_told = np.where(is_even_enough[:, None], ~np.isnan(shares), is_large & is_far[:, None])
    amounts = np.abs(np.where(is_told, now - was, 0).sum(axis=-1))
    for series in sorted(np.flatnonzero(is_told.any(axis=-1)).tolist(), key=lambda at: -amounts[at])[:MOST_NAMED]:
        for at in np.flatnonzero(is_told[series]).tolist():
            span, before, after = DayRange(days.at(at), days.at(at), days.period), was[series, at], now[series, at]
            yield Damage(column, "sum", (span,), float(before), float(after), segment=segments[series])
