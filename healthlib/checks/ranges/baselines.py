"""Give the rule the past of a block's figures, without the days that are no example."""

from collections.abc import Iterator
from dataclasses import fields

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.calendar import holidays_in, like_days
from healthlib.checks.ranges.expected import Past, Range, Traits, expected_range
from healthlib.checks.ranges.windows import Positions, at, baseline_positions, before, in_order, median_of
from healthlib.config.windows import LEVEL_DAYS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.days import DAILY

_CHUNK = 4_000  # figures at once, which bounds the memory
_FIELDS = [field.name for field in fields(Range)]


def ranges_of(inputs: CheckInputs, block: Block, excluded: Mask, wanted: Mask, known: Range | None = None) -> Range:
    """As (series, judged day). The figures that are not `wanted` keep the range that is `known`, or have none."""
    table = np.full((len(_FIELDS), *wanted.shape), np.nan)
    if known:
        table[:] = [getattr(known, name) for name in _FIELDS]
    series, days = np.nonzero(wanted)
    for some, (found, _) in _in_chunks(inputs, block, excluded, series, days + inputs.judged.start):
        table[:, series[some], days[some]] = [getattr(found, name) for name in _FIELDS]
    return Range(*table)


def past_severities(inputs: CheckInputs, block: Block, excluded: Mask, day: int) -> Array:
    """(series, earlier day): how far each day's figure lay from its centre, where 1 and -1 are today's edges."""
    series = np.arange(len(block.keys))
    chunks = _in_chunks(inputs, block, excluded, series, np.full(len(series), day))
    return np.concatenate([severities for _, (_, severities) in chunks])


def may_be_outside(inputs: CheckInputs, block: Block, widen: Array) -> Mask:
    """(series, judged day). A figure is ordinary if it is near both the recent days and those of its weekday.

    That is quick to tell, and spares the rule most figures of a block with thousands.
    """
    watch, judged = block.watch, inputs.judged
    own = block.scaled if block.others is None else block.scaled - block.others
    floor = watch.floor * widen
    suspects = np.zeros(own[:, judged].shape, bool)
    highest, lowest = np.fmax.reduce(own, axis=-1), np.fmin.reduce(own, axis=-1)
    least = floor.min(axis=-1) if watch.least_loss is None else 0
    if len(series := np.flatnonzero((highest - lowest > least) | watch.is_sum)):
        past, today = before(own[series], WINDOW, judged), own[series, judged]
        for alike in (past[..., -LEVEL_DAYS:], past[..., ::7]):
            ordered, count = in_order(alike)
            usual = median_of(ordered, count)
            near = (at(ordered, count - 2) - at(ordered, np.ones_like(count))) * widen[series]
            fall = floor[series] if watch.least_loss is None else watch.least_loss * widen[series] * usual
            suspects[series] |= watch.falls & (today < usual - np.fmax(fall, np.fmin(near, np.abs(usual) / 2)))
            suspects[series] |= watch.rises & (today > usual + np.fmax(floor[series], near))
    if watch.is_sum:
        totals = np.fmax.reduce(before(block.value, LEVEL_DAYS, judged), axis=-1)
        has_risen = totals == before(block.value, 1, judged)[..., 0]
        suspects |= has_risen & (block.value[:, judged] < totals)
    return suspects


def _in_chunks(
    inputs: CheckInputs, block: Block, excluded: Mask, series: Positions, days: Positions
) -> Iterator[tuple[slice, tuple[Range, Array]]]:
    values = np.where(inputs.marks.usable & ~holidays_in(inputs), block.baseline, np.nan)
    harmed = np.intersect1d(np.flatnonzero(excluded.any(axis=-1)), series).tolist() if excluded.any() else []
    positions = {row: baseline_positions(~np.isnan(values[row]), excluded[row]) for row in harmed}
    restart, pairs = inputs.marks.restart, like_days(inputs.panel.days)
    for start in range(0, len(series), _CHUNK):
        some = slice(start, start + _CHUNK)
        row, day = series[some], days[some]
        earlier = day[:, None] + np.arange(-WINDOW, 0)
        for harmed_row, own in positions.items():
            earlier[row == harmed_row] = own[day[row == harmed_row]]
        cells = row[:, None] * values.shape[1] + np.maximum(earlier, 0)
        past_values = np.where(earlier < 0, np.nan, values.take(cells))
        is_unknown = np.isnan(past_values)
        rows = np.where(is_unknown, np.nan, block.rows.take(cells))
        units = None if block.units is None else np.where(is_unknown, np.nan, block.units.take(cells))
        others = None if block.others is None else np.where(is_unknown, np.nan, block.others.take(cells))
        ages = np.where(restart[day] < 0, 0, day - restart[day])
        past = Past(past_values, rows, units, others, ages, pairs[day], inputs.days.period == DAILY)
        today = np.zeros(len(row)) if block.others is None else block.others[row, day]
        traits = Traits(block.watch, block.rows[row, day], block.row_noise[row, day], today, block.tests[day])
        yield some, expected_range(past, traits)
