"""What only a table's totals show: rows with no time, and a loss in days that could not be counted one by one."""

import math
from dataclasses import replace

from healthlib.checks.whole_table.damage import LOST_ROWS, UNDATED_ROWS
from healthlib.checks.whole_table.retention import typical
from healthlib.model.tables import Damage, Inventory

FEW_ROWS = 10  # fewer than this may be one erased customer's
DAY_LOSS, TABLE_LOSS = 0.1, 0.05  # shares of a day or a table, in one run
STRAY_UNDATED = 0.005  # of new rows


def size_judged(inventory: Inventory, gone: int, days_passed: int) -> tuple[Inventory, list[Damage]]:
    """The rows that are `gone` have expired, or are told as lost already."""
    total, undated = _size(inventory)
    if not inventory.good_size:
        return replace(inventory, good_size=(total, undated)), []
    good_total, good_undated = inventory.good_size[0] - gone, inventory.good_size[1]
    inventory = replace(inventory, good_size=(good_total, good_undated))
    damage, usual_day = [], typical(inventory.rows)
    if inventory.total_rows is not None and good_total - total >= max(FEW_ROWS, DAY_LOSS * good_total, 2 * usual_day):
        damage.append(Damage(None, LOST_ROWS, (), good_total, total))
    # Rows with no time may grow as the others do.
    share = max(inventory.undated_share, good_undated / max(good_total - good_undated, 1))
    added = max(total - undated - (good_total - good_undated), usual_day * days_passed)
    usual = 1.5 * share * added + 2 * math.sqrt(share * added)
    if undated - good_undated > max(2.5, TABLE_LOSS * usual_day, good_undated / 20) + usual:
        damage.append(Damage(None, UNDATED_ROWS, (), good_undated, undated))
    if damage:
        return inventory, damage
    # An excess that is too small for a finding adds up. A share that was accepted lapses if it does not go on.
    allowed = min(undated, good_undated + round(usual + STRAY_UNDATED * added))
    lapsing = inventory.undated_share * 0.9**days_passed
    share = max(lapsing, min(inventory.undated_share, _new_undated_share(inventory)))
    return replace(inventory, good_size=(total - undated + allowed, allowed), undated_share=share), []


def with_size_accepted(inventory: Inventory) -> Inventory:
    share = max(inventory.undated_share, _new_undated_share(inventory))
    return replace(inventory, good_size=_size(inventory), undated_share=share)


def _new_undated_share(inventory: Inventory) -> float:
    (total, undated), (good_total, good_undated) = _size(inventory), inventory.good_size or _size(inventory)
    added = max(total - undated - (good_total - good_undated), typical(inventory.rows), 1)
    return max(undated - good_undated, 0) / added


def _size(inventory: Inventory) -> tuple[int, int]:
    undated = inventory.undated_rows or 0
    return sum(inventory.rows.values()) + undated if inventory.total_rows is None else inventory.total_rows, undated
