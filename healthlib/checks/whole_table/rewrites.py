"""Past days against themselves: what a backfill, a refresh or an update did to them."""

from collections.abc import Collection, Sequence
from datetime import date

import numpy as np

from healthlib.checks.auto.changes import SURE_SIGMAS, Change, changes
from healthlib.checks.harm import is_harm
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.windows import middle
from healthlib.checks.whole_table.restated import WasYoung, restatements
from healthlib.checks.whole_table.stamps import moved_on
from healthlib.config import Table
from healthlib.model.constants import STRAY_ROWS
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Damage


@np.errstate(all="ignore")
def rewrites(
    table: Table, stored: Sequence[DayProfile], again: Sequence[DayProfile], bad: Collection[date], was_young: WasYoung
) -> list[Damage]:
    """One for each series that got worse on a day. `stored` holds those days as they were, and others around them."""
    found = list(restatements(table, stored, again, bad, was_young))
    restated = {part.column for part in found}  # their typical size has moved with their sum
    in_order = moved_on(table, {each.day: each for each in stored}, again)
    for change in changes(table, stored, again):
        watch = change.was.watch
        if (watch.harm or watch.rewritten_from) and watch.rewritten_from != np.inf:
            for row, position in np.argwhere(_worse(change, bad)).tolist():
                day, key = change.days.at(position), change.was.keys[row]
                if not change.was.metric.condition and ((day, key.column) in in_order or key.column in restated):
                    continue
                if was_young(day, key.column):
                    continue
                before, after = (float(each.value[row, position]) for each in (change.was, change.now))
                found.append(Damage(key.column, key.metric, (DayRange(day, day, table.step),), before, after, key.item))
    return found


def _worse(change: Change, bad: Collection[date]) -> Mask:
    was, now, watch = change.was, change.now, change.was.watch
    worse = is_harm(watch, change.size) & (np.abs(change.size) > watch.floor)
    if watch.rewritten_from:  # the same rows are compared, so far less counts than from one day to the next
        worse = np.abs(change.size) > watch.rewritten_from
    if was.metric.per_value:
        worse = (now.scaled < was.scaled / 2) & (was.value * was.rows > 2 * STRAY_ROWS)
    if watch.follows_rows:
        worse &= np.abs(change.size) > watch.floor + np.abs(np.log(change.sizes / was.rows))
    # Rows that were drawn again, as a sample's are, differ by chance. A backfill moves many days the same way.
    chance = SURE_SIGMAS * was.chance * np.sqrt(2)
    touched = np.abs(change.size) > 1e-9
    together = np.nansum(np.where(touched, change.size / chance, 0), axis=1) / np.sqrt(touched.sum(axis=1))
    worse &= (np.abs(change.size) > chance) | (np.sign(change.size) * together[:, None] > 1)
    # A move towards the usual is a repair. Where every day was bad, nothing says what is usual.
    was_bad = np.array([day in bad for day in change.days])
    usual = middle(np.where(was_bad, np.nan, was.scaled))[:, None]
    worse &= ~was_bad | (np.abs(now.scaled - usual) > (watch.rewritten_from or watch.floor))
    found: Mask = worse & change.is_real & (np.abs(now.scaled - usual) > np.abs(was.scaled - usual))
    return found
