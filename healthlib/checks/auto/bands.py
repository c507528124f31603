"""The one rule of the automatic monitoring: from a series' past, the range in which its next value should lie.

Everything works on arrays of (series, judged day, earlier day), on scales where ordinary variation is about even.
docs/detection.md gives the method in words.
"""

import math
from datetime import date
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from healthlib.checks.panel import Marks, Mask
from healthlib.config.windows import LEVEL_DAYS, WEEKS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.days import DAILY, DAY, DayRange, Period

QUANTILE = 0.15  # of the days at each end lie outside the core of a series
TRIM = 0.03  # and this share may be earlier incidents
FREQUENT = 0.05  # what happens on more than CORE less this share of days is no incident, however far out
GAP = 3.0  # a day this many times further out than the one before it
TAIL_CAP = 2.5  # where incidents may be many, the tail counts up to this many cores
REACH = 1.6  # a value may stray this many times the core and the tail together
BURST_REACH = 0.5
CLEAN_STEP = 3.0  # times the core of the variation on either side of it
RECENT_DAYS = 3
TRIAL_DAYS = 7  # a change that ends this soon was a passing one, such as a holiday or a sale
SIGMAS = 4.0  # of sampling noise
STRAY_ROWS = 2.5  # this few never make a finding; one fewer in a series that never moves

# A month is like the same month of earlier years, and a week like those around it a year before.
_LAST_YEAR = {"month": [(12, 24, True)], "week": [(back, back, True) for back in (51, 52, 53)]}
_CHUNK = 8_000  # series times days at once, which bounds the memory


class Band(NamedTuple):
    """Arrays of (series, judged day). A value is ordinary from `centre - below` to `centre + above`."""

    centre: Array
    below: Array
    above: Array
    quantile: Array  # how far most days fell below the centre
    peak: Array  # how far above it the tail reached
    also: Array  # a second centre: this day in earlier months; else NaN
    recent: Array  # how far all of the last few days lay to one side of the centre; else 0
    size: Array  # the usual number of rows behind a value
    known: Array  # the earlier days that it rests on
    earlier: Array  # the level before a recent step or a new normal; else NaN
    lasted: Array  # on how many days a series that has stepped was at its new level; else NaN

    def rows(self, start: int, end: int) -> "Band":
        return Band(*(each[start:end] for each in self))


class BandInputs(NamedTuple):
    values: Array  # (series, day)
    sizes: Array  # the rows behind each value
    floors: Array  # each series' smallest change that matters
    capped: Mask  # the series that most faults show in, so that their past may hold many incidents
    bursts: Mask  # the series whose rare days, such as rainy ones, are no fault
    excluded: Mask  # (series, day): harm, which is no part of a baseline


class _Fit(NamedTuple):
    """A way to predict, and how far the earlier days strayed from it."""

    centre: Array
    below: Array
    above: Array
    quantile: Array
    peak: Array


def bands(series: BandInputs, marks: Marks, days: DayRange, judged: slice) -> Band:
    known = count_before(~np.isnan(series.values) & marks.usable, WINDOW)[:, judged]
    lowest = np.fmin.reduce(series.values, axis=-1, keepdims=True)
    band = Band(*np.zeros((len(Band._fields), *known.shape)))
    band.centre[:], band.also[:], band.size[:], band.known[:] = (
        np.where(known > 0, lowest, np.nan),
        np.nan,
        np.nan,
        known,
    )
    band.earlier[:] = band.lasted[:] = np.nan
    # Most series never move, such as the share of nulls in a column that has none, and need no more work.
    varying = np.flatnonzero(((series.values > lowest) | series.excluded).any(axis=-1))
    step = max(1, _CHUNK // known.shape[1])
    for some in (varying[start : start + step] for start in range(0, len(varying), step)):
        chunk = BandInputs(*(each[some] for each in series))  # type: ignore[arg-type]
        for whole, part in zip(band, _band(chunk, marks, days, judged), strict=True):
            whole[some] = part
    return band


def _band(series: BandInputs, marks: Marks, days: DayRange, judged: slice) -> Band:
    past, accepted = _rebased(
        baseline_days(np.where(marks.usable, series.values, np.nan), series.excluded, judged),
        marks,
        judged,
        trial_of(days.period),
    )
    known = np.count_nonzero(~np.isnan(past), axis=-1).astype(float)
    rhythm, doubt = _rhythm(past, days.period == DAILY)
    plain = past - np.tile(rhythm, WEEKS)
    steps = np.full(known.shape, np.nan)
    if series.capped.any():
        least = TRIAL_DAYS + 1 if days.period == DAILY else LEVEL_DAYS // 2 + 1
        plain[series.capped], steps[series.capped] = _without_step(plain[series.capped], least)
    levels = middle(sliding_window_view(plain, LEVEL_DAYS, axis=-1))
    steady = _fit(plain, 0.0, series)
    moving = _fit(plain[..., LEVEL_DAYS:] - levels[..., :-1], levels[..., -1], series)
    moved = np.abs(levels[..., -1] - steady.centre) > np.maximum(steady.below, steady.above) / 2
    moves = ((moving.below + moving.above < 0.8 * (steady.below + steady.above)) | moved) & ~np.isnan(moving.centre)
    fit = _Fit(*np.where(moves, moving, steady))
    stepped = moves & (np.abs(fit.centre - steady.centre) > 10 * middle(np.abs(plain - steady.centre[..., None])))
    around = np.clip(np.arange(WINDOW) - LEVEL_DAYS // 2, 0, WINDOW - LEVEL_DAYS)
    also = np.where(stepped, np.nan, fit.centre + _monthly(plain - levels[..., around], days, judged))
    earlier = np.where(stepped, steady.centre, fit.centre - np.where(np.isnan(steps), accepted, steps))
    at_new_level = np.abs(plain - fit.centre[..., None]) < np.abs(plain - steady.centre[..., None])
    lasted = np.where(stepped, at_new_level.sum(axis=-1), np.nan)
    latest = plain[..., -RECENT_DAYS:] - fit.centre[..., None]
    recent = np.fmax(latest.min(axis=-1), 0) + np.fmin(latest.max(axis=-1), 0)
    size = middle(before(np.where(series.sizes > 0, series.sizes, np.nan), WINDOW, judged))
    doubt *= 1 + 8 / np.maximum(known, 1)  # a short past has not shown its whole range yet
    below, above, quantile, peak = (
        REACH * doubt * fit.below,
        REACH * doubt * fit.above,
        doubt * fit.quantile,
        doubt * fit.peak,
    )
    centre, also, earlier = (each + rhythm[..., 0] for each in (fit.centre, also, earlier))
    return Band(centre, below, above, quantile, peak, also, recent, size, known, earlier, lasted)


def _without_step(plain: Array, least: int) -> tuple[Array, Array]:
    """Move the days before a clean step that has lasted to the level after it, and give the step, or NaN.

    In a short past, the step would otherwise pass for variation, and hide a loss of its own size.
    """
    is_known = ~np.isnan(plain)
    mean = np.nansum(plain, axis=-1, keepdims=True) / is_known.sum(axis=-1, keepdims=True)
    is_after = np.arange(WINDOW) > np.abs(np.nancumsum(plain - mean, axis=-1)).argmax(axis=-1)[..., None]
    level = middle(np.where(is_after, plain, np.nan))
    step = level - middle(np.where(is_after, np.nan, plain))
    moved = np.where(is_after, plain, plain + step[..., None])
    ordered, count = _sorted(np.abs(moved - level[..., None]))
    is_clean = np.abs(step) > CLEAN_STEP * _at(ordered, (count * (1 - QUANTILE)).astype(int))
    at_level = is_after & (np.abs(plain - level[..., None]) < np.abs(step[..., None]) / 2)
    is_step = is_clean & (at_level.sum(axis=-1) >= least) & ((is_known & ~is_after).sum(axis=-1) > 2)
    return np.where(is_step[..., None], moved, plain), np.where(is_step, step, np.nan)


def _fit(errors: Array, level: Array | float, series: BandInputs) -> _Fit:
    ordered, count = _sorted(errors)
    median = _median(ordered, count)

    def strayed(left_out: NDArray[np.intp]) -> Array:
        return np.array([median - _at(ordered, left_out), _at(ordered, count - 1 - left_out) - median])

    outside, trimmed = (np.maximum(count > 1, np.rint(share * count)).astype(int) for share in (QUANTILE, TRIM))
    quantile = tail = strayed(outside)
    # The tail reaches out from the core, day by day, until a gap. What lies past that was an incident.
    for step in range(1, round((QUANTILE - TRIM) * WINDOW) + 1):
        further = strayed(np.maximum(outside - step, trimmed))
        joined = (step <= FREQUENT * count) | (further <= GAP * np.fmax(tail, series.floors[:, None]))
        tail = np.where(joined, further, tail)
    tail = np.where(series.capped[:, None], np.minimum(tail, TAIL_CAP * quantile.mean(axis=0)), tail)
    # A series that is mostly still and sometimes far out has not shown its furthest day yet.
    burstiness = np.clip(1 - 2 * quantile / tail, 0, 1) * series.bursts[:, None] * (tail > series.floors[:, None] / 2)
    below, above = (quantile + tail) * (1 + BURST_REACH * np.nan_to_num(burstiness))
    return _Fit(level + median, np.maximum(below, 0.4 * above), np.maximum(above, 0.4 * below), quantile[0], tail[1])


def before(values: Array, count: int, judged: slice) -> Array:
    """For each judged day, the `count` days before it, oldest first."""
    padded = np.concatenate([np.full((*values.shape[:-1], count), np.nan), values[..., :-1]], axis=-1)
    return sliding_window_view(padded, count, axis=-1)[..., judged, :]


def baseline_days(values: Array, excluded: Mask, judged: slice) -> Array:
    """As `before`, without the excluded days. Whole weeks of them are stepped over, so that weekdays stay in place."""
    values = np.where(excluded, np.nan, values)
    past = before(values, WINDOW, judged)
    for row in np.flatnonzero(excluded.any(axis=-1)):
        past = past if past.flags.writeable else past.copy()
        kept, run = [np.nan] * WINDOW, 0
        for position, (value, out) in enumerate(zip(values[row].tolist(), excluded[row].tolist(), strict=True)):
            if position >= judged.start:
                past[row, position - judged.start] = kept[-WINDOW:]
            kept.append(value)
            run = run + 1 if out or (run and math.isnan(value)) else 0
            if run and run % 7 == 0:
                del kept[-7:]
    return past


def count_before(flags: Mask, count: int) -> Array:
    """For each day, on how many of the `count` days before it the flag was set."""
    totals: Array = np.cumsum(flags, axis=-1, dtype=float) - flags
    totals[..., count:] -= totals[..., :-count].copy()
    return totals


def middle(values: Array) -> Array:
    """The median along the last axis, of the values that are known."""
    return _median(*_sorted(values))


def _sorted(values: Array) -> tuple[Array, NDArray[np.intp]]:
    """Along the last axis, with the unknown ones last; and how many are known."""
    ordered = np.array(values, order="C")
    ordered.sort(axis=-1)
    count = np.full(ordered.shape[:-1], ordered.shape[-1])
    gappy = np.isnan(ordered[..., -1])
    count[gappy] -= np.isnan(ordered[gappy]).sum(axis=-1)
    return ordered, count


def _median(ordered: Array, count: NDArray[np.intp]) -> Array:
    return (_at(ordered, (count - 1) // 2) + _at(ordered, count // 2)) / 2


def _at(ordered: Array, positions: NDArray[np.intp]) -> Array:
    width = ordered.shape[-1]
    starts = np.arange(0, ordered.size, width).reshape(positions.shape)
    found: Array = ordered.reshape(-1)[starts + np.minimum(np.maximum(positions, 0), width - 1)]
    return found


def _rhythm(past: Array, by_weekday: bool) -> tuple[Array, Array]:
    """Each weekday's offset, the judged weekday first, where that explains much; and the doubt in that estimate."""
    weeks = past.reshape(*past.shape[:-1], WEEKS, 7)
    plain = weeks - middle(weeks)[..., None]
    offsets = np.nan_to_num(middle(np.swapaxes(plain, -1, -2)))
    times = np.count_nonzero(~np.isnan(plain), axis=(-1, -2)) / np.maximum((~np.isnan(plain)).any(-2).sum(-1), 1)
    doubt = np.sqrt((times + 1) / np.maximum(times - 1, 0.5))

    def scatter(errors: Array) -> Array:
        ordered, count = _sorted(np.abs(errors.reshape(*errors.shape[:-2], WINDOW)))
        return np.array([_at(ordered, (count * share).astype(int)) for share in (0.9, 0.75)])

    # A step or a sale spoils a week or two. A strong rhythm still shows in the other days.
    most_days, other_days = scatter(plain - offsets[..., None, :]) * doubt / scatter(plain)
    weekly = by_weekday & (times > 1.8) & ((most_days < 0.8) | (other_days < 0.4))
    return offsets * weekly[..., None], np.where(weekly, doubt, 1.0)


def trial_of(period: Period) -> int:
    """For how many periods a change may still be a passing one."""
    return TRIAL_DAYS if period == DAILY else 1


def _rebased(past: Array, marks: Marks, judged: slice, trial: int) -> tuple[Array, Array]:
    """Move the days before a new normal to its level, so that their rhythm and variation still count.

    Also gives how far they were moved, or NaN, for each series and judged day.
    """
    shifts = np.full(past.shape[:-1], np.nan)
    ages = np.arange(judged.start, len(marks.restart)) - marks.restart[judged]
    for day in np.flatnonzero((marks.restart[judged] >= 0) & (ages > 0) & (ages < WINDOW)):
        past = past if past.flags.writeable else past.copy()
        old, new = past[:, day, : -ages[day]], past[:, day, -ages[day] :]
        # Each new day is compared with the same weekday of the last old weeks.
        weekdays = np.concatenate([np.full((len(old), 21), np.nan), old], axis=-1)[:, -21:].reshape(-1, 3, 7)
        usual = middle(np.swapaxes(weekdays, -1, -2))
        moves = new - usual[:, np.arange(new.shape[-1]) % 7]
        # A table that is younger than a week may have no like weekday yet.
        moves = np.where(np.isnan(moves).all(axis=-1, keepdims=True), new - middle(old)[:, None], moves)
        shift = middle(moves)
        variation = np.nan_to_num(middle(np.abs(old[:, 7:] - old[:, :-7]))) if old.shape[-1] > 7 else 0
        is_over = _last_known(moves[:, : trial + 1]) / shift < 0.5
        shifts[:, day] = np.where((np.abs(shift) > 3 * variation) & ~is_over, shift, np.nan)
        old += np.nan_to_num(shifts[:, day])[:, None]
    return past, shifts


def _last_known(values: Array) -> Array:
    """Of each row."""
    back = np.argmax(~np.isnan(values[:, ::-1]), axis=-1)
    found: Array = values[np.arange(len(values)), -1 - back]
    return found


def _monthly(errors: Array, days: DayRange, judged: slice) -> Array:
    """How far the same day of earlier months, or the same period of earlier years, lay
    from its prediction, where they agree."""
    found = np.full(errors.shape[:-1], np.nan)
    for offset, day in enumerate(list(days)[judged]):
        for first, second, alone in _LAST_YEAR.get(days.period.name) or _counterparts(day):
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
