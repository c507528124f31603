"""Past days against themselves: what a backfill, a refresh or an update did to them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from healthlib.catalogue import METRICS, Array, Scale
from healthlib.checks.auto import SIGMAS, STRAY_ROWS
from healthlib.checks.bands import middle
from healthlib.checks.harm import is_harm
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.series import Block, watched_blocks
from healthlib.config import Table
from healthlib.days import DAY, DayRange
from healthlib.model import Damage, DayProfile, Subject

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
            now = replace(was, value=np.array([_series(new, blocks, subject) for subject in was.subjects]))
            sizes = np.array([new.figures_of(column).basis(was.metric) for column, _ in was.names])
            for row, position in np.argwhere(_worse(was, now, sizes)).tolist():
                day, (_, column, metric, item) = days.first + DAY * position, was.subjects[row]
                before, after = (float(each.value[row, position]) for each in (was, now))
                found.append(Damage(column, metric, (DayRange(day, day),), before, after, item))
    return found


def _series(panel: Panel, blocks: Mapping[str, Block], subject: Subject) -> Array:
    """A value that is gone has no series of its own any more."""
    if subject.item is not None:
        column = panel.columns[subject.column or ""]
        counts = [day.values.get(subject.item, 0) if day and day.values is not None else np.nan for day in column.days]
        return np.array(counts) / column.figures.basis(METRICS[subject.metric])
    block = blocks.get(subject.metric)
    found: Array = (
        block.value[block.subjects.index(subject)] if block and subject in block.subjects else panel.rows * np.nan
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
