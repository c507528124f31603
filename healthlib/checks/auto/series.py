"""The series that the automatic monitoring watches, and the scales that it sees them on."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, lru_cache
from statistics import median

import numpy as np

from healthlib.checks.auto.bands import before, count_before, middle
from healthlib.checks.auto.signs import DAYS, near_zero
from healthlib.checks.panel import ColumnDays, Figures, Mask, Panel
from healthlib.config.windows import LEVEL_DAYS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS, Metric, Scale, Watch
from healthlib.model.days import DAILY, DayRange
from healthlib.model.profiles import NUMBERS, Kind
from healthlib.model.series import SeriesKey

AUTO = "auto"
REGULAR_DAYS = 7  # a category's value gets a series of its own once it has appeared on this many days
RESCALED = 3.0  # a day whose values are this many times larger or smaller sets no unit for later ones

_WATCHED = [metric for metric in METRICS.values() if metric.watch and metric.public]


@dataclass(frozen=True)
class Block:
    """Series of one metric, as arrays of (series, day)."""

    metric: Metric
    keys: Sequence[SeriesKey]
    value: Array
    size: Array  # how many values each figure rests on
    noise: Array  # the standard deviation that one of them contributes, on the scale
    unit: Array
    excused: Mask  # whatever the value, it is in order
    past: Array | None = None  # the baseline, where it is not `scaled`: without young days, and as it was before damage

    @property
    def watch(self) -> Watch:
        assert self.metric.watch
        return self.metric.watch

    @cached_property
    def scaled(self) -> Array:
        with np.errstate(all="ignore"):
            if self.watch.scale is Scale.SHARE:
                return np.arcsin(np.sqrt(self.value))
            scaled = np.log(self.value) if self.watch.scale is Scale.LOG else np.arcsinh(self.value / self.unit)
        return np.where(np.isfinite(scaled), scaled, np.nan)

    def unscaled(self, position: Array, days: slice) -> Array:
        if self.watch.scale is Scale.SHARE:
            return np.sin(np.clip(position, 0, np.pi / 2)) ** 2
        if self.watch.scale is Scale.LOG:
            return np.exp(position)
        return np.sinh(position if self.watch.signed else np.maximum(position, 0)) * self.unit[:, days]


def watched_blocks(
    panel: Panel, only: SeriesKey | None = None, watched_since: date | None = None, regular_days: int = REGULAR_DAYS
) -> Iterator[Block]:
    """All series, or those of one key's column and metric."""
    columns = [column for column in panel.columns.values() if not only or column.name == only.column]
    whole = Figures({name: values[None] for name, values in panel.figures.items()})
    calendar = _follows_calendar(panel.stacked, panel.days)
    drifts, strays = near_zero(panel.stacked)
    dated = _is_not_renewed(panel.stacked) & panel.is_whole
    drifts = drifts & ~_has_stepped(panel.stacked)
    watched_from = panel.position(watched_since or date.max)
    unborn = _not_yet_filled(panel.stacked, watched_from)
    for metric in _WATCHED:
        if only and metric.name != only.metric:
            continue
        if not metric.kinds and not (only and only.column):
            yield block_of(metric, [SeriesKey(AUTO, None, metric.name)], whole, [0], whole.series(metric.name))
        elif fitting := [column for column in columns if metric.kinds & column.kinds]:
            rows = [column.index for column in fitting]
            value = np.where(unborn, np.nan, panel.stacked.series(metric.name))[rows]
            keys = [SeriesKey(AUTO, column.name, metric.name) for column in fitting]
            block = block_of(metric, keys, panel.stacked, rows, value, watched_from)
            if metric.name == "magnitude":  # one total says as much as many values
                block = replace(
                    block, value=np.where(is_summary(panel) | (panel.days.period != DAILY), value, block.value)
                )
            excused = calendar | _of_sign(metric, drifts, strays) | (dated & metric.clock)
            yield block if block.watch.at_once else replace(block, excused=excused[rows])
    if not only or only.metric in ("value_rate", "new_rate"):
        yield from (
            each
            for each in _category_blocks(panel, columns, calendar, regular_days)
            if not only or each.metric.name == only.metric
        )


def aligned(blocks: Sequence[Block], others: Iterable[Block]) -> list[Array]:
    """For each block, the same series on their scale in another view of the table, or its own where that has none."""
    found = {series_key: series for each in others for series_key, series in zip(each.keys, each.scaled, strict=True)}
    return [np.array(list(map(found.get, block.keys, block.scaled))) for block in blocks]


def block_of(
    metric: Metric,
    keys: Sequence[SeriesKey],
    figures: Figures,
    rows: list[int],
    value: Array,
    watched_from: int = sys.maxsize,
) -> Block:
    """`value` holds the series of the given rows of `figures`."""
    watch = metric.watch
    assert watch
    size = figures.basis(metric)[rows]
    noise = watch.noise(figures)[rows] if watch.noise else np.full(size.shape, 0.5 * (watch.scale is Scale.SHARE))
    enough = np.where(size >= watch.least, value, np.nan) if metric.of else value
    unit = watch.unit(figures)[rows] if watch.unit else size
    if watch.unit and (unit != unit.flat[0]).any():
        unit = _usual_unit(unit, watched_from)
    return Block(metric, keys, enough, size, noise, unit, np.zeros(size.shape, bool))


def _of_sign(metric: Metric, drifts: Mask, strays: Mask) -> Mask:
    return (drifts & (metric.kinds <= NUMBERS or metric.exact)) | (
        strays & bool(metric.watch and metric.watch.of_lowest)
    )


def is_summary(panel: Panel) -> Mask:
    """The days before which nearly all had as many rows. Those are totals, and no sample of anything."""
    # A sparse log has one row on most days that have any, so a daily table's empty days count against it.
    is_daily = panel.days.period == DAILY
    rows = np.where((panel.rows > 0) | (is_daily & (np.cumsum(panel.rows > 0) > 0)), panel.rows, np.nan)
    past = before(rows, LEVEL_DAYS, slice(0, None))
    alike = ((past == middle(past)[:, None]) & (past > 0)).sum(axis=-1)
    enough = np.fmax(0.8 * (past >= 0).sum(axis=-1), REGULAR_DAYS if is_daily else 1)
    found: Mask = (alike >= enough) & (not panel.is_whole)
    return found


def _is_not_renewed(figures: Figures) -> Mask:
    """Days before which a column's latest time did not keep up with the clock, as in a table that gains few rows."""
    fresh, old = figures["max_offset"] > -2, figures["max_offset"] <= -2
    pauses = count_before(np.pad(old, ((0, 0), (1, 0)))[:, :-1] & fresh, WINDOW)
    found: Mask = (pauses >= 2) | (count_before(old, WINDOW) > count_before(fresh, WINDOW))
    return found


def _has_stepped(figures: Figures) -> Mask:
    """Days before which a column's mean made nearly all of its way at once. That is a change of scale, and no trend."""
    past = before(figures.series("mean"), DAYS, slice(0, None))
    step = np.fmax.reduce(np.abs(np.diff(past)), axis=-1)
    found: Mask = step > 0.75 * (np.fmax.reduce(past, axis=-1) - np.fmin.reduce(past, axis=-1))
    return found


def _usual_unit(unit: Array, watched_from: int) -> Array:
    """The size of a column's values on earlier days. By the day's own, any maximum would look usual."""
    usual = middle(before(unit, LEVEL_DAYS, slice(0, None)))
    usual = np.where(np.isnan(usual), unit, usual)
    rescaled = np.fmax(unit / usual, usual / unit) > RESCALED
    rescaled[:, : max(watched_from, 0)] = False
    for row in np.flatnonzero(rescaled.any(axis=1)):  # a change of scale that lasts does not become usual
        first = int(rescaled[row].argmax())
        kept = [usual[row, first]] * LEVEL_DAYS
        for position in range(first, unit.shape[1]):
            level = usual[row, position] = median(kept[-LEVEL_DAYS:])
            if 1 / RESCALED <= unit[row, position] / level <= RESCALED:
                kept.append(unit[row, position])
    return usual


def _not_yet_filled(figures: Figures, watched_from: int) -> Mask:
    """A column that was added reads as empty on all earlier days, which are no baseline for it."""
    filled = figures["row_count"] > figures["null_count"]
    in_use = filled | (count_before(filled, LEVEL_DAYS) > 0)
    watched = np.arange(filled.shape[-1]) >= watched_from  # a column that goes empty then is not forgotten
    unborn: Mask = ~in_use & ~np.logical_or.accumulate(in_use & watched, axis=-1)
    return unborn


def _follows_calendar(figures: Figures, days: DayRange) -> Mask:
    """Days on which a column is just a part of the date, such as its month. Its value must change, then."""
    constant = np.where(figures["min"] == figures["max"], figures["min"], np.nan)
    equal = constant[:, None, :] == np.array([_parts(day) for day in days]).T
    filled = count_before(~np.isnan(figures["min"]), LEVEL_DAYS)[:, None, :]
    found: Mask = (equal & (count_before(equal, LEVEL_DAYS) > filled / 2)).any(axis=1)
    return found


@lru_cache(maxsize=4096)
def _parts(day: date) -> tuple[int, ...]:
    weekdays = day.weekday(), day.isoweekday(), day.isoweekday() % 7, day.isoweekday() % 7 + 1
    periods = day.isocalendar().week, (day.month + 2) // 3, day.year * 100 + day.month
    return day.year, day.month, day.day, day.timetuple().tm_yday, *weekdays, *periods


def _category_blocks(panel: Panel, columns: list[ColumnDays], calendar: Mask, regular_days: int) -> Iterator[Block]:
    """The share of each regular value, and the share of values that the last days did not have."""
    filled = panel.stacked.basis(METRICS["value_rate"])
    found: dict[str, list[tuple[SeriesKey, int, Array, Mask]]] = {"value_rate": [], "new_rate": []}
    passing: dict[str, list[str]] = {}  # values that rows have only while they are young are not new
    for profile in filter(None, panel.profiles):
        for version in profile.versions[:-1]:
            for was in (was for was in version.columns if was.values and was not in profile.columns):
                passing.setdefault(was.name, []).extend(was.values or ())
    for column in columns:
        values, counts = column.values
        if not values:
            continue
        share = counts / filled[column.index]
        kept = ~np.isnan(share).all(axis=0)
        excused = calendar[column.index] | _names_the_batch(column, counts)
        for index in np.flatnonzero(np.count_nonzero(share > 0, axis=1) >= regular_days):
            found["value_rate"].append(
                (SeriesKey(AUTO, column.name, "value_rate", values[index]), column.index, share[index], excused)
            )
        if Kind.TEXT in column.kinds:
            unseen = count_before((counts != 0) & kept, LEVEL_DAYS) == 0
            unseen[np.isin(values, passing.get(column.name, []))] = False
            known = kept & (count_before(kept, LEVEL_DAYS) >= 3)
            novel = np.where(known, 1 - np.nansum(counts * ~unseen, axis=0) / filled[column.index], np.nan)
            found["new_rate"].append((SeriesKey(AUTO, column.name, "new_rate"), column.index, novel, excused))
    for metric, series in found.items():
        if series:
            keys, rows, shares, excuses = zip(*series, strict=True)
            block = block_of(METRICS[metric], keys, panel.stacked, list(rows), np.array(shares))
            yield replace(block, excused=np.array(excuses))


def _names_the_batch(column: ColumnDays, counts: Array) -> Mask:
    """Days on which a column has its one value of the day, which has changed before: a month's name, a load's id."""
    single = column.figures["cardinality"] == 1
    mostly = count_before(single, WINDOW) > 0.8 * count_before(column.figures["cardinality"] > 0, WINDOW)
    # A value that was there on just a day or two was a fault, unless all are as short-lived.
    days_held = count_before((counts > 0) & single, WINDOW)
    batch: Mask = single & mostly & (days_held.max(axis=0) <= 0.9 * days_held.sum(axis=0))
    return batch
