"""The same days as they were and as they are, series by series."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from healthlib.checks.auto.categories import REGULAR_DAYS
from healthlib.checks.auto.series import watched_blocks
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.config import Table
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import ROWS
from healthlib.model.constants import STRAY_ROWS
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.watches import Scale

SURE_SIGMAS = 4.0  # of chance, which every series and day of a table has


class Change(NamedTuple):
    days: DayRange
    was: Block
    now: Block
    sizes: Array  # the values behind each figure now
    is_real: Mask  # it is more than the rows that came or went would make by chance

    @property
    def size(self) -> Array:
        return self.now.scaled - self.was.scaled


def changes(
    table: Table, stored: Sequence[DayProfile], again: Sequence[DayProfile], regular_days: int = REGULAR_DAYS
) -> Iterator[Change]:
    """`stored` holds the days of `again` as they were, and may hold others."""
    days = DayRange(min(each.day for each in stored), max(each.day for each in (*stored, *again)), table.step)
    old, new = (Panel(table, each, days) for each in (stored, [*stored, *again]))
    for block in watched_blocks(old, regular_days=regular_days):
        if block.metric.public or block.metric.per_value:
            was, now = seen_in(old, block), seen_in(new, block)  # a column may be empty on all of these days
            sizes = np.array([new.figures_of(key.column).basis(was.metric) for key in was.keys])
            chance = SURE_SIGMAS * was.chance * np.sqrt(np.abs(sizes - was.rows) / was.rows)
            is_real = np.abs(now.scaled - was.scaled) > (0 if was.metric is ROWS else chance)
            if was.watch.scale is Scale.SHARE:
                is_real &= np.abs(now.value - was.value) * was.rows > STRAY_ROWS
            yield Change(days, was, now, sizes, is_real & ~was.excused)


def seen_in(panel: Panel, block: Block) -> Block:
    """A block's series in another view of the same days. A value that is gone has a share of 0 there."""
    value = np.full(block.value.shape, np.nan)
    for row, (_, name, _, item, _) in enumerate(block.keys):
        if name is not None and name not in panel.columns:
            continue
        figures = panel.figures_of(name)
        if block.metric.public:
            value[row] = np.where(
                figures.basis(block.metric) >= block.watch.least, figures.series(block.metric.name), np.nan
            )
        else:
            days = panel.columns[name or ""].days
            counts = [day.values.get(item or "", 0) if day and day.values is not None else np.nan for day in days]
            value[row] = np.divide(counts, figures.basis(block.metric))
    return replace(block, value=np.where(value == 0, np.nan, value) if block.metric is ROWS else value)
