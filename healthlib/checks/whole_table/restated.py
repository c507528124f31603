"""A mart's past sums against themselves. People have read those figures, so a small change of many days matters."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from healthlib.checks.auto.series import mart_days
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.windows import middle, quantile
from healthlib.checks.within.groups import group_sums
from healthlib.checks.within.signals import MOST_NAMED
from healthlib.config import Table
from healthlib.model.arithmetic import Array
from healthlib.model.days import DayRange
from healthlib.model.profiles import NUMBERS, DayProfile
from healthlib.model.series import Segment
from healthlib.model.tables import Damage

LEAST_CHANGE = 0.02  # of a day's sum


class Bar(NamedTuple):
    """Data that comes late revises a few days, each by its own share. A restatement moves many alike, or far."""

    even_days: int  # that changed by about the same share
    net: float  # or all changes together, in usual days' sums


OF_THE_TOTAL, OF_A_GROUP = Bar(5, 2), Bar(10, 20)
EVEN = 0.5  # of the middle change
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
    was_bad = np.array([day in bad for day in days])
    for name, column in old.columns.items():
        if not column.kinds & NUMBERS or name not in new.columns:
            continue
        # Rows that have come or gone are told as such, and so is a column that has gone empty.
        is_comparable = (old.rows == new.rows) & ~np.array(
            [old.rows[at] > 0 and was_young(day, name) for at, day in enumerate(days)]
        )
        is_comparable &= column.figures["null_count"] == new.figures_of(name)["null_count"]
        was, now = (np.where(is_comparable, panel.figures_of(name)["sum"], np.nan)[None] for panel in (old, new))
        parts = list(_parts(name, days, [None], was, now, was_bad, OF_THE_TOTAL))
        if not parts:
            segments, was, now = _by_group(old, new, name)
            parts = list(_parts(name, days, segments, np.where(is_comparable, was, np.nan), now, was_bad, OF_A_GROUP))
        yield from parts


def _by_group(old: Panel, new: Panel, column: str) -> tuple[list[Segment], Array, Array]:
    was, now = (dict(zip(*group_sums(panel, column), strict=True)) for panel in (old, new))
    shared = [segment for segment in was if segment in now]
    before, after = (np.reshape([sums[segment] for segment in shared], (-1, len(old.days))) for sums in (was, now))
    return shared, before, after


def _parts(
    column: str, days: DayRange, segments: Sequence[Segment | None], was: Array, now: Array, was_bad: Mask, bar: Bar
) -> Iterator[Damage]:
    """Of the few series that changed most. The arrays are (series, day)."""
    usual = middle(np.abs(np.where(was_bad, np.nan, was)))[:, None]
    off_before, off_now = (np.abs(np.log(np.abs(sums) / usual)) for sums in (was, now))
    is_repair = (was_bad & ~(off_now > off_before)) | ((off_before > np.log(FAR_OFF)) & (off_now < off_before / 2))
    shares = (now - was) / np.fmax(np.abs(was), usual / 4)
    shares = np.where((np.abs(shares) >= LEAST_CHANGE) & np.isfinite(shares) & ~is_repair, shares, np.nan)
    is_even = np.abs(shares / middle(shares)[:, None] - 1) < EVEN
    large_day = quantile(np.abs(was), 0.9)
    net = np.abs(np.where(np.isnan(shares), 0, now - was).sum(axis=-1)) / large_day
    is_even_enough = is_even.sum(axis=-1) >= np.fmax(bar.even_days, 0.8 * np.count_nonzero(~np.isnan(shares), axis=-1))
    restated = np.flatnonzero(is_even_enough | (net >= bar.net)).tolist()
    for series in sorted(restated, key=lambda series: -net[series] * large_day[series])[:MOST_NAMED]:
        for at in np.flatnonzero(~np.isnan(shares[series])).tolist():
            span, before, after = DayRange(days.at(at), days.at(at), days.period), was[series, at], now[series, at]
            yield Damage(column, "sum", (span,), float(before), float(after), segment=segments[series])
