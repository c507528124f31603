"""The series of a table's totals that the automatic monitoring watches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

import numpy as np

from healthlib.checks.auto import excuses
from healthlib.checks.auto.categories import REGULAR_DAYS, category_blocks
from healthlib.checks.panel import ColumnDays, Figures, Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.windows import before, count_before, middle
from healthlib.config.windows import LEVEL_DAYS
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS, NEWEST_TIME, ROWS, Metric, metric_of
from healthlib.model.days import DAILY
from healthlib.model.details import FEWEST_ROWS
from healthlib.model.profiles import Kind
from healthlib.model.series import AUTO, SeriesKey

_WATCHED = [metric for metric in METRICS.values() if metric.watch and metric.public]
_SWAYED_BY_EXTREMES = ("magnitude", "spread", "mean_offset", "offset_spread")


def watched_blocks(
    panel: Panel, only: SeriesKey | None = None, watched_since: date | None = None, regular_days: int = REGULAR_DAYS
) -> Iterator[Block]:
    """All series, or those of one key's column and metric."""
    totals = _Totals(panel, panel.position(watched_since or date.max))
    blocks = [totals.block(metric) for metric in _WATCHED if not only or metric.name == only.metric]
    if not only or not metric_of(only.metric).public:
        blocks += category_blocks(panel, regular_days)
    for block in filter(None, blocks):
        if not only:
            yield block
        elif wanted := [at for at, key in enumerate(block.keys) if key[1:3] == only[1:3]]:
            yield block.part(np.array(wanted))


def aligned(blocks: Sequence[Block], others: Iterable[Block]) -> list[Array]:
    """For each block, the same series in another view of the table, or its own where that has none."""
    found = {key: series for other in others for key, series in zip(other.keys, other.baseline, strict=True)}
    return [np.array(list(map(found.get, block.keys, block.baseline))) for block in blocks]


def mart_days(panel: Panel) -> Mask:
    """The days on which a table is a mart: it has groups, or its few rows a period are no sample of anything."""
    is_daily = panel.days.period == DAILY
    # A sparse log has one row on most days that have any, so a daily table's empty days count against it.
    rows = np.where((panel.rows > 0) | (is_daily & (np.cumsum(panel.rows > 0) > 0)), panel.rows, np.nan)
    past = before(rows, LEVEL_DAYS)
    usual = middle(past)
    alike = ((past == usual[:, None]) & (past > 0)).sum(axis=-1)
    is_regular = alike >= np.fmax(0.6 * (past >= 0).sum(axis=-1), REGULAR_DAYS) if is_daily else True
    is_mart: Mask = _has_groups(panel) | (is_regular & (usual < FEWEST_ROWS) & (not panel.is_whole))
    return is_mart


def _has_groups(panel: Panel) -> Mask:
    return np.array([bool(day and day.details and day.details.by_group) for day in panel.profiles])


class _Totals:
    def __init__(self, panel: Panel, watched_from: int) -> None:
        self.panel, self.watched_from = panel, watched_from

    def block(self, metric: Metric) -> Block | None:
        panel = self.panel
        if not metric.kinds:
            figures = Figures({name: values[None] for name, values in panel.figures.items()})
            block = _block(metric, [SeriesKey(AUTO, None, metric.name)], figures, [0], figures.series(metric.name))
            return self._of_rows(block) if metric is ROWS else block
        columns = [column for column in panel.columns.values() if metric.kinds & column.kinds]
        if not columns or (metric.name == "sum" and not self._is_mart.any()):
            return None
        places = [column.index for column in columns]
        keys = [SeriesKey(AUTO, column.name, metric.name) for column in columns]
        value = np.where(self._unborn, np.nan, panel.stacked.series(metric.name))[places]
        block = _block(metric, keys, panel.stacked, places, value)
        if metric.name == "null_rate":
            return replace(block, is_mart=np.broadcast_to(self._is_mart, value.shape))
        block = replace(block, excuse=lambda: excuses.of_totals(panel, metric.name)[places])
        if metric.name == "sum":
            return self._of_a_mart(block, columns)
        if metric.name == "max_offset" and panel.is_whole:
            return replace(block, watch=NEWEST_TIME)
        if metric.name in _SWAYED_BY_EXTREMES:
            return replace(block, trimmed=self._without_extremes.series(metric.name)[places])
        return block

    def _of_rows(self, rows: Block) -> Block:
        """A mart's few rows are no sample, so their scale is a logarithm all the way. Groups tell of their own."""
        is_mart = (self._is_mart & ~_has_groups(self.panel))[None]
        return replace(rows, is_mart=is_mart, units=np.where(is_mart, 1.0, rows.unit)) if is_mart.any() else rows

    def _of_a_mart(self, sums: Block, columns: Sequence[ColumnDays]) -> Block:
        """A log's sums only echo its rows."""
        is_whole = np.array([[Kind.INTEGER in column.kinds] for column in columns])
        value = np.where(sums.rows > 0, sums.value, np.nan)  # an empty column is told by its nulls
        return replace(of_sums(sums, value, is_whole), value=np.where(self._is_mart, value, np.nan), past=value)

    @cached_property
    def _is_mart(self) -> Mask:
        return mart_days(self.panel)

    @cached_property
    def _unborn(self) -> Mask:
        """A column that was added reads as empty on all earlier days, which are no baseline for it."""
        figures = self.panel.stacked
        filled = figures["row_count"] > figures["null_count"]
        in_use = filled | (count_before(filled, LEVEL_DAYS) > 0)
        watched = np.arange(filled.shape[-1]) >= self.watched_from  # a column that goes empty then is not forgotten
        unborn: Mask = ~in_use & ~np.logical_or.accumulate(in_use & watched, axis=-1)
        return unborn

    @cached_property
    def _without_extremes(self) -> Figures:
        figures, rest = self.panel.stacked, Figures(self.panel.stacked)
        for end in ("min", "max"):
            size, offset = np.log(np.abs(figures[end])), figures[f"{end}_offset"]
            counts = np.isfinite(size) | np.isfinite(offset)
            rest["row_count"] = rest["row_count"] - counts
            for name, amount in (("size", np.where(np.isfinite(size), size, 0)), ("offset", offset)):
                rest[f"{name}_sum"] = rest[f"{name}_sum"] - amount
                rest[f"{name}_squares"] = rest[f"{name}_squares"] - amount**2
        return rest


def of_sums(block: Block, sums: Array, is_whole: Mask) -> Block:
    """A sum is seen on a logarithm down to a quarter of its usual size. One of whole numbers counts something."""
    units = np.where(sums == 0, np.nan, np.abs(sums) / 4)
    return replace(block, units=units, noise=np.broadcast_to(is_whole, sums.shape).astype(float))


def _block(metric: Metric, keys: Sequence[SeriesKey], figures: Figures, places: list[int], value: Array) -> Block:
    """`value` holds the series at the given places of `figures`."""
    watch = metric.watch
    assert watch
    rows = figures.basis(metric)[places]
    if metric.name == "sum":
        rows = figures.basis(METRICS["mean"])[places]
    value = np.where(rows >= watch.least, value, np.nan) if metric.of else value
    return Block(
        watch,
        keys,
        np.where(value > 0, value, np.nan) if metric is ROWS else value,  # an empty day is judged by itself
        rows,
        np.count_nonzero(~np.isnan(value), axis=0).astype(float),
        noise=watch.noise(figures)[places] if watch.noise else None,
        units=watch.unit(figures)[places] if callable(watch.unit) else None,
    )
