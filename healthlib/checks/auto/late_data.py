"""How a young day usually differs from what it becomes: rows arrive late, orders ship, statuses move on."""

from collections.abc import Sequence

import numpy as np

from healthlib.checks.auto.bands import before, middle
from healthlib.checks.auto.series import Block, aligned, watched_blocks
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.model.catalogue import Array
from healthlib.model.days import DAY
from healthlib.model.series import SeriesKey

HABIT_DAYS = 7  # most of these must have changed in the same direction, or it was an incident and no habit
YOUNG = 2 * DAY  # a day is measured for the last time once it has been due this long
MARGIN = 1.15


def late_shifts(inputs: CheckInputs, blocks: Sequence[Block], only: SeriesKey | None) -> list[Array] | None:
    """For each block, how far a day that is still young may lie from the settled ones, as (series, judged day)."""
    panel, table = inputs.panel, inputs.table
    profiles = [each for each in panel.profiles if each]
    if sum(each.first_look is not None for each in profiles) <= HABIT_DAYS // 2:
        return None
    looks = Panel(table, [each.first_look or each for each in profiles], panel.days)
    young = np.array([bool(each and each.measured_at < table.due_at(each.day) + YOUNG) for each in panel.profiles])
    shifts = []
    for block, at_first in zip(blocks, aligned(blocks, watched_blocks(looks, only)), strict=True):
        change = at_first - block.scaled
        past = before(change, HABIT_DAYS, inputs.judged)
        usual = np.nan_to_num(middle(past))
        furthest = np.where(usual > 0, np.fmax.reduce(past, axis=-1), np.fmin.reduce(past, axis=-1))
        # One very late day among the habitual ones does not double the allowance.
        shift = np.sign(usual) * np.fmin(np.abs(furthest), 1.5 * np.abs(usual))
        shifts.append(MARGIN * shift * young[inputs.judged])
    return shifts
