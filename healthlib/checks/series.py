"""The series that the automatic monitoring watches, and the scales that it sees them on."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from healthlib.catalogue import METRICS, Array, Metric, Scale, Watch
from healthlib.checks.bands import LEVEL_DAYS, before
from healthlib.checks.panel import ColumnDays, Figures, Panel

_WATCHED = [metric for metric in METRICS.values() if metric.watch and metric.public]


@dataclass(frozen=True)
class Series:
    """Arrays over a panel's days."""

    column: str | None
    metric: Metric
    watch: Watch
    value: Array
    size: Array  # how many values each day's figure rests on
    noise: Array  # the standard deviation that one of them contributes, on the scale
    unit: Array
    item: str | None = None

    def scaled(self, value: Array) -> Array:
        if self.watch.scale is Scale.SHARE:
            return np.arcsin(np.sqrt(value))
        if self.watch.scale is Scale.LOG:
            return np.log(np.where(value > 0, value, np.nan))
        return np.arcsinh(value / self.unit)

    def unscaled(self, position: Array, days: slice) -> Array:
        if self.watch.scale is Scale.SHARE:
            return np.sin(np.clip(position, 0, np.pi / 2)) ** 2
        if self.watch.scale is Scale.LOG:
            return np.exp(position)
        return np.sinh(position) * self.unit[days]


def watched_series(panel: Panel, only: tuple[str | None, str] | None = None) -> Iterator[Series]:
    """All series, or those of one (column, metric)."""
    for name, column in [(None, None), *panel.columns.items()]:
        if only and name != only[0]:
            continue
        figures = panel.figures_of(name)
        for metric in _WATCHED:
            fits = bool(metric.kinds & column.kinds) if column else not metric.kinds
            if fits and (not only or metric.name == only[1]):
                yield _series(name, metric, figures, figures.series(metric.name))
        if column and (not only or only[1] in ("value_rate", "new_rate")):
            yield from (each for each in _category_series(column) if not only or each.metric.name == only[1])


def _series(column: str | None, metric: Metric, figures: Figures, value: Array, item: str | None = None) -> Series:
    watch = metric.watch
    assert watch
    size = figures.basis(metric)
    noise = watch.noise(figures) if watch.noise else np.full(len(size), 0.5 * (watch.scale is Scale.SHARE))
    return Series(column, metric, watch, value, size, noise, watch.unit(figures) if watch.unit else size, item)


def _category_series(column: ColumnDays) -> Iterator[Series]:
    names, counts = column.values
    if not names:
        return
    filled = column.figures.basis(METRICS["value_rate"])
    shares = counts / np.where(filled > 0, filled, np.nan)
    for name, share in zip(names, shares, strict=True):
        if np.count_nonzero(share > 0) >= 7:
            yield _series(column.name, METRICS["value_rate"], column.figures, share, name)
    recent = before(counts, LEVEL_DAYS, slice(0, None))
    seen = (recent > 0).any(axis=-1)
    kept = np.array([day is not None and day.values is not None for day in column.days])
    enough = kept & (filled > 0) & ((recent > 0).any(axis=0).sum(axis=-1) >= 3)
    familiar = np.nansum(np.where(seen, shares, 0), axis=0)
    yield _series(
        column.name, METRICS["new_rate"], column.figures, np.where(enough, np.clip(1 - familiar, 0, 1), np.nan)
    )
