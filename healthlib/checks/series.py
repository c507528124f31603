"""The series that the automatic monitoring watches, and the scales that it sees them on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache

import numpy as np

from healthlib.catalogue import METRICS, Array, Metric, Scale, Watch
from healthlib.checks.bands import LEVEL_DAYS, WINDOW, count_before
from healthlib.checks.panel import ColumnDays, Figures, Mask, Panel
from healthlib.days import DayRange

REGULAR_DAYS = 7  # a category's value gets a series of its own once it has appeared on this many days

_WATCHED = [metric for metric in METRICS.values() if metric.watch and metric.public]
_ABOUT_PRESENCE = ("null_rate", "cardinality", "stand_in_rate", "padded_rate")

Name = tuple[str | None, str | None]  # a column, and for one value's share that value


@dataclass(frozen=True)
class Block:
    """Series of one metric, as arrays of (series, day)."""

    metric: Metric
    names: Sequence[Name]
    value: Array
    size: Array  # how many values each figure rests on
    noise: Array  # the standard deviation that one of them contributes, on the scale
    unit: Array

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
        return np.sinh(position) * self.unit[:, days]


def watched_blocks(panel: Panel, only: tuple[str | None, str] | None = None) -> Iterator[Block]:
    """All series, or those of one (column, metric)."""
    columns = [column for column in panel.columns.values() if not only or column.name == only[0]]
    whole = Figures({name: values[None] for name, values in panel.figures.items()})
    calendar = _follows_calendar(panel.stacked, panel.days)
    unborn = _not_yet_filled(panel.stacked)
    for metric in _WATCHED:
        if only and metric.name != only[1]:
            continue
        if not metric.kinds and not (only and only[0]):
            yield block_of(metric, [(None, None)], whole, [0], whole.series(metric.name))
        elif fitting := [column for column in columns if metric.kinds & column.kinds]:
            rows = [column.index for column in fitting]
            hidden = unborn if metric.name in _ABOUT_PRESENCE else unborn | calendar
            value = np.where(hidden, np.nan, panel.stacked.series(metric.name))[rows]
            yield block_of(metric, [(column.name, None) for column in fitting], panel.stacked, rows, value)
    if not only or only[1] in ("value_rate", "new_rate"):
        yield from (
            each for each in _category_blocks(panel, columns, calendar) if not only or each.metric.name == only[1]
        )


def block_of(metric: Metric, names: Sequence[Name], figures: Figures, rows: list[int], value: Array) -> Block:
    """`value` holds the series of the given rows of `figures`."""
    watch = metric.watch
    assert watch
    size = figures.basis(metric)[rows]
    noise = watch.noise(figures)[rows] if watch.noise else np.full(size.shape, 0.5 * (watch.scale is Scale.SHARE))
    return Block(metric, names, value, size, noise, watch.unit(figures)[rows] if watch.unit else size)


def _not_yet_filled(figures: Figures) -> Mask:
    """A column that was added reads as empty on all earlier days, which are no baseline for it."""
    filled = figures["row_count"] > figures["null_count"]
    unborn: Mask = ~filled & (count_before(filled, LEVEL_DAYS) == 0)
    return unborn


def _follows_calendar(figures: Figures, days: DayRange) -> Mask:
    """Days on which a column is just a part of the date, such as its month. Its value must change, then."""
    parts = [_parts(day) for day in days]
    found: Mask = ((figures["min"] == figures["max"])[..., None] & (figures["min"][..., None] == np.array(parts))).any(
        -1
    )
    return found


@lru_cache(maxsize=4096)
def _parts(day: date) -> tuple[int, ...]:
    weekdays = day.weekday(), day.isoweekday(), day.isoweekday() % 7, day.isoweekday() % 7 + 1
    periods = day.isocalendar().week, (day.month + 2) // 3, day.year * 100 + day.month
    return day.year, day.month, day.day, day.timetuple().tm_yday, *weekdays, *periods


def _category_blocks(panel: Panel, columns: list[ColumnDays], calendar: Mask) -> Iterator[Block]:
    """The share of each regular value, and the share of values that the last days did not have."""
    categories = [column for column in columns if column.values[0]]
    if not categories:
        return
    filled = panel.stacked.basis(METRICS["value_rate"])
    names: list[Name] = []
    rows, shares, novel = [], [], []
    for column in categories:
        values, counts = column.values
        # With one value a day, which changes, the column names the batch rather than sorting rows into kinds.
        single = column.figures["cardinality"] == 1
        usable = (filled[column.index] > 0) & ~calendar[column.index]
        batch = single & ((count_before((counts > 0) & single, WINDOW) > 0).sum(axis=0) > 1)
        batch &= count_before(single, LEVEL_DAYS) > count_before(usable, LEVEL_DAYS) / 2
        share = np.where(usable & ~batch, counts / filled[column.index], np.nan)
        for index in np.flatnonzero(np.count_nonzero(share > 0, axis=1) >= REGULAR_DAYS):
            names.append((column.name, values[index]))
            rows.append(column.index)
            shares.append(share[index])
        seen = count_before(counts > 0, LEVEL_DAYS) > 0
        known = ~np.isnan(share).all(axis=0) & (count_before(np.nansum(counts, axis=0) > 0, LEVEL_DAYS) >= 3)
        novel.append(np.where(known, np.clip(1 - np.nansum(share * seen, axis=0), 0, 1).round(12), np.nan))
    if names:
        yield block_of(METRICS["value_rate"], names, panel.stacked, rows, np.array(shares))
    names, rows = [(column.name, None) for column in categories], [column.index for column in categories]
    yield block_of(METRICS["new_rate"], names, panel.stacked, rows, np.array(novel))
