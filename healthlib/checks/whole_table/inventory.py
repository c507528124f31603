"""The whole table against the last look at it: which days lost rows, and what has no time."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime

from healthlib.checks.whole_table.damage import LOST_ROWS, UNDATED_ROWS, lost_days
from healthlib.checks.whole_table.retention import STRAY, expire, first_day, typical
from healthlib.checks.whole_table.size import DAY_LOSS, FEW_ROWS, TABLE_LOSS, size_judged, with_size_accepted
from healthlib.model.tables import Damage, DayVersion, Inventory, TableCounts

SLOW_LOSS = 1 / 3  # of a day's rows, over time
LATE_DAYS = 3  # rows that come to an older day may be repeats, and may go again
CLOSED_DAYS = 7  # on which no rows may come, while the oldest still expire

Rows = Mapping[date, int]


@dataclass(frozen=True)
class Recount:
    inventory: Inventory
    damage: list[Damage]  # each day that has lost rows, and what only the totals show
    expired: set[date]  # the days that the source's retention has taken


def recount(
    old: Inventory, lost: Rows, counts: TableCounts, latest: date, changing: Collection[date], now: datetime
) -> Recount:
    """`lost` has the rows that days had before they lost them. Rows may still leave the days that are `changing`."""
    latest = max(latest, old.latest)
    rows = _rows_now(old, counts, latest)
    inventory, expired = expire(old, lost, rows, _retention_day(old, rows, latest))
    had = {day: count for day, count in {**old.rows, **lost}.items() if day not in expired}
    excused = _excused(old, lost, had, rows, changing)
    had = {day: count for day, count in had.items() if day not in excused}
    most = {day: max(count, old.most_rows(day)) for day, count in had.items()}
    shrunk = {day: count for day, count in most.items() if count > rows.get(day, 0)}

    def versions_of(day: date) -> tuple[DayVersion, ...]:
        is_settled = old.period.between(day, latest) > LATE_DAYS
        has_swollen = is_settled and day in had and rows[day] > (1 + DAY_LOSS) * had[day]
        return _versions(old, day, DayVersion(now, rows[day]), day in shrunk, has_swollen)

    inventory = replace(
        inventory,
        latest=latest,
        versions={day: versions_of(day) for day in sorted(rows)},
        total_rows=counts.total_rows,
        undated_rows=old.undated_rows if counts.undated_rows is None else counts.undated_rows,
        later_rows=sum(count for day, count in counts.rows.items() if day > latest),
        resume_at=counts.resume_at,
    )
    gone = sum(old.rows[day] - rows.get(day, 0) for day in {*expired, *excused, *shrunk} if day in old.rows)
    inventory, size_damage = size_judged(inventory, max(gone, 0), old.period.between(old.latest, latest))
    return Recount(inventory, [*size_damage, *lost_days(_lost(had, rows, shrunk), rows, old.period)], expired)


def accept(inventory: Inventory, damage: Damage) -> Inventory:
    """Take the table, as it was last seen, to be right in this respect."""
    if damage.metric not in (LOST_ROWS, UNDATED_ROWS):
        return inventory
    if not damage.days:
        return with_size_accepted(inventory)
    days, start = {day for days in damage.days for day in days}, first_day(inventory.rows)
    versions = {day: own[-1:] if day in days else own for day, own in inventory.versions.items()}
    if start and min(days) < start:  # a purge
        return replace(inventory, versions=versions, retention=(damage.noticed - start).days)
    return replace(inventory, versions=versions)


def is_back(damage: Damage, old: Inventory, new: Inventory) -> bool:
    """Rows that were lost under other settings cannot be counted against what they were, only seen to return."""
    halfway = (damage.before + damage.after) / 2
    if damage.metric == UNDATED_ROWS:
        return new.undated_rows is not None and new.undated_rows < halfway
    if damage.metric != LOST_ROWS or not old.rows:
        return False
    if not (days := [day for days in damage.days for day in days]):
        return (new.total_rows or 0) > halfway
    return 2 * sum(new.rows.get(day, 0) > (1 + TABLE_LOSS / 2) * old.rows.get(day, 0) for day in days) > len(days)


def has_resumed(old: Inventory, counts: TableCounts) -> bool:
    """Whether rows have arrived for days after the last one, beyond a few strays."""
    later = sum(count for day, count in counts.rows.items() if day > old.latest)
    return later - old.later_rows > max(2, STRAY * typical(old.rows))


def is_same_table(old: Rows, new: Rows) -> bool | None:
    """By the days that both hold. None if they are too few to tell."""
    shared = [math.isclose(count, new[day], rel_tol=0.02) for day, count in old.items() if day in new]
    return 2 * sum(shared) >= len(shared) if len(shared) >= 3 else None


def _rows_now(old: Inventory, counts: TableCounts, latest: date) -> dict[date, int]:
    """A day that was not looked at is taken to be as it was."""
    rows = {day: count for day, count in old.rows.items() if not counts.covers(day)}
    return rows | {day: count for day, count in counts.rows.items() if day <= latest and count}


def _retention_day(old: Inventory, rows: Rows, latest: date) -> date:
    """Retention goes by the newest rows too, so that a clock that is far ahead excuses no loss."""
    least = STRAY * typical(old.rows)
    newest = max((day for day, count in rows.items() if count > least), default=latest)
    return min(latest, newest + old.period * CLOSED_DAYS)


def _excused(old: Inventory, lost: Rows, had: Rows, rows: Rows, changing: Collection[date]) -> set[date]:
    """The days that have fewer rows than they had, for a good reason."""
    # A window of so many hours cuts into its oldest day, and leaves the next one whole.
    oldest = first_day(had, typical({**old.rows, **lost}))
    if oldest and rows.get(oldest + old.period, 0) < (1 - TABLE_LOSS) * had.get(oldest + old.period, 0):
        oldest = None
    fewer = (day for day, count in had.items() if 0 < rows.get(day, 0) < count and day not in lost)
    return {day for day in fewer if day == oldest or day in changing or _had_too_many(old, rows, day)}


def _had_too_many(old: Inventory, rows: Rows, day: date) -> bool:
    """Whether a day is back at what it had before rows were added, or has come down to its weekday's level."""
    if before := old.before_swelling(day):
        return rows[day] >= (1 - TABLE_LOSS) * before.rows
    weekdays = (day + old.period * (7 * weeks) for weeks in (-3, -2, -1, 1, 2, 3))
    alike = [(old.before_swelling(other) or old.versions[other][-1]).rows for other in weekdays if other in old.rows]
    return len(alike) > 1 and old.rows[day] > (1 + DAY_LOSS) * max(alike) and rows[day] >= (1 - DAY_LOSS) * min(alike)


def _versions(
    old: Inventory, day: date, new: DayVersion, has_shrunk: bool, has_swollen: bool
) -> tuple[DayVersion, ...]:
    """Of a day's earlier versions, those that can still matter: its largest, and the one before it swelled."""
    earlier = old.versions.get(day, ())
    if not earlier or earlier[-1].rows == new.rows:
        return earlier or (new,)
    kept = set()
    if has_shrunk:
        kept.add(max(earlier, key=lambda version: version.rows))
    if before := old.before_swelling(day) or (has_swollen and earlier[-1]):
        kept.add(before)
    matter = (x for x in earlier if x in kept and (x.rows < new.rows or (has_shrunk and x.rows > new.rows)))
    return *matter, new


def _lost(had: Rows, rows: Rows, shrunk: Rows) -> dict[date, int]:
    """The rows that each day had, where it has lost too many."""
    short = {day: missing for day, count in had.items() if (missing := count - rows.get(day, 0)) > 0}
    if sum(short.values()) >= max(FEW_ROWS, TABLE_LOSS * sum(had.values())):
        return {day: had[day] for day, missing in short.items() if missing >= TABLE_LOSS / 2 * had[day]}
    emptied = {day: had[day] for day in short if day not in rows}
    lost = emptied if sum(emptied.values()) >= FEW_ROWS else {}
    lost |= {day: had[day] for day, missing in short.items() if missing >= max(FEW_ROWS, DAY_LOSS * had[day])}
    slowly = {day: most for day, most in shrunk.items() if most - rows.get(day, 0) >= max(FEW_ROWS, SLOW_LOSS * most)}
    return lost | slowly
