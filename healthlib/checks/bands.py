"""The one rule of the automatic monitoring: from a series' past, the range in which its next value should lie.

Everything works on arrays of (series, judged day, earlier day), on scales where ordinary wobble is about even.
docs/detection.md gives the method in words.
"""

from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from healthlib.catalogue import Array
from healthlib.checks.panel import Marks, Mask
from healthlib.days import DAY, DayRange

WEEKS = 9  # enough to hold two earlier month ends
WINDOW = 7 * WEEKS
LEVEL_DAYS = 13  # the recent level is their median, so a lasting change is a finding for a week
LOOKBACK = WINDOW + LEVEL_DAYS
LEARNING_DAYS = 14

TRIM = 0.04  # of the days at each end, which may be earlier incidents
REACH = 2.6  # how many times further than the trimmed range a value may go
SIGMAS = 4.2  # of sampling noise

_CHUNK = 8_000  # series times days at once, which bounds the memory


@dataclass(frozen=True)
class Band:
    """Arrays of (series, judged day). A value is ordinary from `centre - below` to `centre + above`."""

    centre: Array
    below: Array
    above: Array
    known: Array  # the earlier days that it rests on
    also: Array  # a second centre: the level before a recent change, or this day in earlier months; else NaN

    def rows(self, start: int, end: int) -> "Band":
        return Band(*(each[start:end] for each in (self.centre, self.below, self.above, self.known, self.also)))


def bands(values: Array, sizes: Array, marks: Marks, days: DayRange, judged: slice) -> Band:
    """`values` and `sizes`, the number of rows behind each value, are (series, day) over `days`."""
    known = count_before(~np.isnan(values) & marks.usable, WINDOW)[:, judged]
    lowest = np.fmin.reduce(values, axis=-1, keepdims=True)
    found = np.zeros((4, *known.shape))
    found[0], found[3] = np.where(known > 0, lowest, np.nan), np.nan
    # Most series never move, such as the share of nulls in a column that has none, and need no more work.
    varying = np.flatnonzero((values > lowest).any(axis=-1))
    step = max(1, _CHUNK // known.shape[1])
    for some in (varying[start : start + step] for start in range(0, len(varying), step)):
        found[:, some] = _bands(values[some], sizes[some], marks, days, judged)
    return Band(found[0], found[1], found[2], known, found[3])


def _bands(values: Array, sizes: Array, marks: Marks, days: DayRange, judged: slice) -> tuple[Array, ...]:
    usable = np.where(marks.usable, values, np.nan)
    past = _rebased(before(usable, LOOKBACK, judged), marks, judged)
    window = past[..., -WINDOW:]
    known = np.count_nonzero(~np.isnan(window), axis=-1)
    rhythm, doubt = _rhythm(past)
    plain = past - rhythm[..., (np.arange(LOOKBACK) - LOOKBACK) % 7]
    steady = _Fit(plain[..., -WINDOW:], 0.0)
    levels = middle(sliding_window_view(plain, LEVEL_DAYS, axis=-1))
    moving = _Fit(plain[..., -WINDOW:] - levels[..., :-1], levels[..., -1])
    moved = np.abs(levels[..., -1] - steady.centre) > np.maximum(steady.below, steady.above)
    moves = (moving.width < 0.8 * steady.width) | moved
    centre, below, above = (
        np.where(moves & ~np.isnan(moving.centre), getattr(moving, name), getattr(steady, name))
        for name in ("centre", "below", "above")
    )
    with np.errstate(all="ignore"):
        smaller = np.sqrt(np.fmax(middle(before(sizes, WINDOW, judged)) / sizes[:, judged], 1))
        widen = REACH * doubt * smaller * (1 + 8 / known)
    stepped = moves & (np.abs(centre - steady.centre) > 10 * middle(np.abs(steady.errors - steady.centre[..., None])))
    monthly = _monthly(
        np.where(moves[..., None], moving.errors, steady.errors - steady.centre[..., None]), days, judged
    )
    also = np.where(stepped, steady.centre, centre + monthly) + rhythm[..., 0]
    return centre + rhythm[..., 0], below * widen, above * widen, also


class _Fit:
    """A way to predict, judged by its errors on the earlier days."""

    def __init__(self, errors: Array, level: Array | float) -> None:
        self.errors = errors
        ordered, count = np.sort(errors, axis=-1), np.count_nonzero(~np.isnan(errors), axis=-1)
        trim = np.maximum(1, np.floor(TRIM * count)).astype(int)
        median = _median(ordered, count)
        below, above = median - _at(ordered, trim), _at(ordered, count - 1 - trim) - median
        self.centre = level + median
        self.width = below + above
        self.below, self.above = np.maximum(below, 0.4 * above), np.maximum(above, 0.4 * below)


def before(values: Array, count: int, judged: slice) -> Array:
    """For each judged day, the `count` days before it, oldest first."""
    padded = np.concatenate([np.full((*values.shape[:-1], count), np.nan), values[..., :-1]], axis=-1)
    return sliding_window_view(padded, count, axis=-1)[..., judged, :]


def count_before(flags: Mask, count: int) -> Array:
    """For each day, on how many of the `count` days before it the flag was set."""
    totals: Array = np.cumsum(flags, axis=-1, dtype=float) - flags
    totals[..., count:] -= totals[..., :-count].copy()
    return totals


def middle(values: Array) -> Array:
    """The median along the last axis, of the values that are known."""
    return _median(np.sort(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1))


def _median(ordered: Array, count: NDArray[np.intp]) -> Array:
    return (_at(ordered, (count - 1) // 2) + _at(ordered, count // 2)) / 2


def _at(ordered: Array, positions: NDArray[np.intp]) -> Array:
    return np.take_along_axis(ordered, np.clip(positions, 0, ordered.shape[-1] - 1)[..., None], axis=-1)[..., 0]


def _rhythm(past: Array) -> tuple[Array, Array]:
    """Each weekday's offset, the judged weekday first, where that explains much; and the doubt in that estimate."""
    weeks = past[..., -WINDOW:].reshape(*past.shape[:-1], WEEKS, 7)
    plain = weeks - middle(weeks)[..., None]
    offsets = np.nan_to_num(middle(np.swapaxes(plain, -1, -2)))
    times = np.count_nonzero(~np.isnan(plain), axis=(-1, -2)) / np.maximum((~np.isnan(plain)).any(-2).sum(-1), 1)
    doubt = np.sqrt((times + 1) / np.maximum(times - 1, 0.5))

    def scatter(errors: Array) -> Array:
        ordered = np.sort(np.abs(errors.reshape(*errors.shape[:-2], WINDOW)), axis=-1)
        return _at(ordered, (np.count_nonzero(~np.isnan(ordered), axis=-1) * 0.9).astype(int))

    weekly = scatter(plain - offsets[..., None, :]) * doubt < 0.8 * scatter(plain)
    return offsets * weekly[..., None], np.where(weekly, doubt, 1.0)


def _rebased(past: Array, marks: Marks, judged: slice) -> Array:
    """Move the days before a new normal to its level, so that their rhythm and wobble still count."""
    ages = np.arange(judged.start, len(marks.restart)) - marks.restart[judged]
    for day in np.flatnonzero((marks.restart[judged] >= 0) & (ages > 0) & (ages < LOOKBACK)):
        past = past if past.flags.writeable else past.copy()
        old, new = past[:, day, : -ages[day]], past[:, day, -ages[day] :]
        # Each new day is held against the same weekday of the last old weeks.
        weekdays = np.concatenate([np.full((len(old), 21), np.nan), old], axis=-1)[:, -21:].reshape(-1, 3, 7)
        usual = middle(np.swapaxes(weekdays, -1, -2))
        shift = middle(new - usual[:, np.arange(new.shape[-1]) % 7])
        wobble = np.nan_to_num(middle(np.abs(old[:, 7:] - old[:, :-7]))) if old.shape[-1] > 7 else 0
        old += np.where(np.abs(shift) > 3 * wobble, shift, 0)[:, None]
    return past


def _monthly(errors: Array, days: DayRange, judged: slice) -> Array:
    """How far the same day of earlier months lay from its prediction, where they agree."""
    found = np.full(errors.shape[:-1], np.nan)
    for offset, day in enumerate(list(days)[judged]):
        for first, second, alone in _counterparts(day):
            last, earlier = errors[:, offset, -first], errors[:, offset, -second]
            agreed = np.where(last * earlier > 0, np.where(np.abs(last) < np.abs(earlier), last, earlier), np.nan)
            if alone:
                agreed = np.where(np.isnan(earlier), last, agreed)
            found[:, offset] = np.where(
                np.abs(agreed) > np.nan_to_num(np.abs(found[:, offset])), agreed, found[:, offset]
            )
    return found


@cache
def _counterparts(day: date) -> list[tuple[int, int, bool]]:
    """How many days back the like days of the last two months are, and whether one of them is proof enough."""

    def roles(each: date) -> set[tuple[str, int]]:
        found = {("day", each.day)}
        left = ((each.replace(day=28) + 4 * DAY).replace(day=1) - each).days
        if left <= 3:
            found.add(("from the end", left))
        if each.weekday() < 5 and (left == 1 or (each.weekday() == 4 and left <= 3)):
            found.add(("last working day", 1))
        if each.weekday() < 5 and (each.day == 1 or (each.weekday() == 0 and each.day <= 3)):
            found.add(("first working day", 1))
        return found

    earlier = {back: roles(day - DAY * back) for back in (*range(26, 36), *range(56, WINDOW + 1))}
    matches = {role: [back for back, theirs in earlier.items() if role in theirs] for role in sorted(roles(day))}
    return [(backs[0], backs[-1], role[1] == 1) for role, backs in matches.items() if len(backs) == 2]
