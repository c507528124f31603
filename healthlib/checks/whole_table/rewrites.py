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
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.series import SeriesKey
from healthlib.model.tables import Damage


@np.errstate(all="ignore")
def rewrites(table: Table, stored: Sequence[DayProfile], again: Collection[DayProfile]) -> list[Damage]:
    """One for each series that got worse on a day. `stored` holds those days as they were, and others around them."""
    days = DayRange(min(each.day for each in stored), max(each.day for each in stored), table.step)
    old, new = (Panel(table, each, days) for each in (stored, [*stored, *again]))
    blocks = {block.metric.name: block for block in watched_blocks(new, watched_since=date.min)}
    found = []
    for was in watched_blocks(old):
        if was.watch.harm and was.watch.rewritten_from != np.inf:
            now = replace(was, value=np.array([_series(new, blocks, key) for key in was.keys]))
            sizes = np.array([new.figures_of(key.column).basis(was.metric) for key in was.keys])
            for row, position in np.argwhere(_worse(was, now, sizes)).tolist():
                day, (_, column, metric, item, _) = days.at(position), was.keys[row]
                before, after = (float(each.value[row, position]) for each in (was, now))
                found.append(Damage(column, metric, (DayRange(day, day, days.period),), before, after, item))
    return found


def _series(panel: Panel, blocks: Mapping[str, Block], key: SeriesKey) -> Array:
    """A value that is gone has no series of its own any more."""
    if key.item is not None:
        column = panel.columns[key.column or ""]
        counts = [day.values.get(key.item, 0) if day and day.values is not None else np.nan for day in column.days]
        return np.divide(counts, column.figures.basis(METRICS[key.metric]))
    block = blocks.get(key.metric)
    found: Array = block.value[block.keys.index(key)] if block and key in block.keys else panel.rows * np.nan
    return found


def _worse(was: Block, now: Block, sizes: Array) -> Mask:
    watch, change, usual = was.watch, now.scaled - was.scaled, middle(was.scaled)[:, None]
    worse = is_harm(watch, change) & (np.abs(change) > watch.floor)
    if watch.rewritten_from:  # the same rows are compared, so far less counts than from one day to the next
        worse = np.abs(change) > watch.rewritten_from
    if was.metric.per_value:
        worse = (now.scaled < was.scaled / 2) & (was.value * was.size > 2 * STRAY_ROWS)
    if watch.scale is Scale.SHARE:
        worse &= np.abs(now.value - was.value) * was.size > STRAY_ROWS
    # Rows that came or went move a figure by chance. A move towards the usual is a repair, or rows maturing.
    worse &= np.abs(change) > SIGMAS * np.nan_to_num(was.noise) * np.sqrt(np.abs(sizes - was.size)) / was.size
    found: Mask = worse & (np.abs(now.scaled - usual) > np.abs(was.scaled - usual)) & ~was.excused
    return found
