"""Past days against themselves: what a backfill, a refresh or an update did to them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from healthlib.checks.auto.bands import middle
from healthlib.checks.auto.forecast import SIGMAS, STRAY_ROWS
from healthlib.checks.auto.series import Block, watched_blocks
from healthlib.checks.harm import is_harm
from healthlib.checks.panel import Mask, Panel
from healthlib.config import Table
from healthlib.model.catalogue import METRICS, Array, Scale
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.series import SeriesKey
from healthlib.model.tables import Damage

RESIZED = 0.08  # the same rows are compared, so a far smaller change of size counts than from one day to the next

# The rows are counted for the whole table, and what one odd value can move is judged by the daily checks.
_COMPARED = [name for name in METRICS if name not in ("row_count", "min", "max", "spread")]


@np.errstate(all="ignore")
def rewrites(table: Table, stored: Sequence[DayProfile], again: Collection[DayProfile]) -> list[Damage]:
    """One for each series that got worse on a day. `stored` holds those days as they were, and others around them."""
    days = DayRange(min(each.day for each in stored), max(each.day for each in stored))
    old, new = (Panel(table, each, days) for each in (stored, [*stored, *again]))
    blocks = {block.metric.name: block for block in watched_blocks(new, watched_since=date.min)}
    found = []
    for was in watched_blocks(old):
        if was.watch.harm and was.metric.name in _COMPARED:
            now = replace(was, value=np.array([_series(new, blocks, series_key) for series_key in was.series_keys]))
            sizes = np.array([new.figures_of(column).basis(was.metric) for column, _ in was.names])
            for row, position in np.argwhere(_worse(was, now, sizes)).tolist():
                day, (_, column, metric, item) = days.first + DAY * position, was.series_keys[row]
                before, after = (float(each.value[row, position]) for each in (was, now))
                found.append(Damage(column, metric, (DayRange(day, day),), before, after, item))
    return found


def _series(panel: Panel, blocks: Mapping[str, Block], series_key: SeriesKey) -> Array:
    """A value that is gone has no series of its own any more."""
    if series_key.item is not None:
        column = panel.columns[series_key.column or ""]
        counts = [
            day.values.get(series_key.item, 0) if day and day.values is not None else np.nan for day in column.days
        ]
        return np.divide(counts, column.figures.basis(METRICS[series_key.metric]))
    block = blocks.get(series_key.metric)
    found: Array = (
        block.value[block.series_keys.index(series_key)]
        if block and series_key in block.series_keys
        else panel.rows * np.nan
    )
    return found


def _worse(was: Block, now: Block, sizes: Array) -> Mask:
    watch, change, usual = was.watch, now.scaled - was.scaled, middle(was.scaled)[:, None]
    worse = is_harm(watch, change) & (np.abs(change) > watch.floor)
    if was.metric.name == "magnitude":
        worse = np.abs(change) > RESIZED
    if was.metric.name == "value_rate":
        worse = (now.scaled < was.scaled / 2) & (was.value * was.size > 2 * STRAY_ROWS)
    if watch.scale is Scale.SHARE:
        worse &= np.abs(now.value - was.value) * was.size > STRAY_ROWS
    # Rows that came or went move a figure by chance. A move towards the usual is a repair, or rows maturing.
    worse &= np.abs(change) > SIGMAS * np.nan_to_num(was.noise) * np.sqrt(np.abs(sizes - was.size)) / was.size
    found: Mask = worse & (np.abs(now.scaled - usual) > np.abs(was.scaled - usual)) & ~was.excused
    return found
