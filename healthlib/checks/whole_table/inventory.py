"""The whole table against the last look at it: which days lost rows, and what has no time."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import date

from healthlib.checks.whole_table.damage import LOST_ROWS, UNDATED_ROWS
from healthlib.checks.whole_table.retention import STRAY, expire, first_day, typical
from healthlib.model.days import runs
from healthlib.model.tables import Damage, Inventory, TableCounts

FEW_ROWS = 10  # fewer than this may be one erased customer's
DAY_LOSS, TABLE_LOSS, SLOW_LOSS = 0.1, 0.05, 1 / 3  # shares of a day or a table in one run, and of a day over time
LATE_DAYS = 3  # rows that come to an older day may be repeats, and may go again
CLOSED_DAYS = 7  # on which no rows may come, while the oldest still expire
STRAY_UNDATED = 0.005  # of new rows


def update(old: Inventory, counts: TableCounts, latest: date, changing: Collection[date]) -> Inventory:
    """Rows may still leave the days that are `changing`."""
    latest, period, usual = max(latest, old.latest), old.period, typical(old.rows)
    rows = {day: count for day, count in old.rows.items() if not any(day in each for each in counts.covered)}
    rows |= {day: count for day, count in counts.rows.items() if day <= latest and count}
    # Retention goes by the newest rows too, so that a clock that is far ahead excuses no loss.
    newest = max((day for day, count in rows.items() if count > STRAY * usual), default=latest)
    new, expired = expire(old, rows, min(latest, newest + period * CLOSED_DAYS))
    had = {day: count for day, count in (old.rows | old.lost).items() if day not in expired}
    # A window of so many hours cuts into its oldest day.
    oldest = first_day(had, typical(old.rows | old.lost))
    if oldest and rows.get(oldest + period, 0) < (1 - TABLE_LOSS) * had.get(oldest + period, 0):
        oldest = None
    fewer = [day for day, count in had.items() if 0 < rows.get(day, 0) < count and day not in old.lost]
    excused = {day for day in fewer if day == oldest or day in changing or _had_too_many(old, rows, day)}
    had = {day: count for day, count in had.items() if day not in excused}
    peaks = {day: peak for day in had if (peak := max(had[day], old.peaks.get(day, 0))) > rows.get(day, 0)}
    lost = _lost(had, rows, peaks)
    grown = {day: count for day, count in had.items() if rows.get(day, 0) > (1 + DAY_LOSS) * count}
    swollen = {day: count for day, count in grown.items() if period.between(day, latest) > LATE_DAYS} | old.swollen
    new = replace(
        new,
        latest=latest,
        rows=rows,
        checksums={day: each for day, each in old.checksums.items() if day in rows},
        peaks={day: peak for day, peak in peaks.items() if day in rows and day not in lost},
        swollen={day: count for day, count in swollen.items() if rows.get(day, 0) > count},
        lost=lost,
        rewritten=tuple(each for each in old.rewritten if each.days[0].first not in expired),
        inherited=tuple(each for each in old.inherited if not _is_back(each, old, rows, counts)),
        total_rows=counts.total_rows,
        undated_rows=old.undated_rows if counts.undated_rows is None else counts.undated_rows,
        later_rows=sum(count for day, count in counts.rows.items() if day > latest),
        resume_at=counts.resume_at,
    )
    gone = sum(old.rows.get(day, 0) - rows.get(day, 0) for day in {*expired, *excused, *peaks} if day in old.rows)
    return _with_size_judged(new, max(gone, 0), period.between(old.latest, latest))


def accept(inventory: Inventory, damage: Iterable[Damage]) -> Inventory:
    """Take the table, as it was last seen, to be right in these respects."""
    for each in damage:
        inventory = replace(inventory, inherited=tuple(other for other in inventory.inherited if other != each))
        if each.metric == LOST_ROWS and each.days:
            start = first_day(inventory.rows)
            purged = start and any(day < start for day in inventory.lost)
            retention = (each.noticed - start).days if start and purged else inventory.retention
            inventory = replace(inventory, lost={}, retention=retention)
        elif each.metric in (LOST_ROWS, UNDATED_ROWS):
            share = max(inventory.undated_share, _new_undated_share(inventory))
            inventory = replace(inventory, good_size=_size(inventory), undated_share=share, size_damage=())
        else:
            rest = tuple(other for other in inventory.rewritten if other.series_key != each.series_key)
            inventory = replace(inventory, rewritten=rest)
    return inventory


def damage_in(inventory: Inventory, earlier: Iterable[Damage], due: date) -> tuple[Damage, ...]:
    """One for each series. What was `earlier` keeps the day on which it was noticed."""
    found, period = [*inventory.inherited, *inventory.size_damage], inventory.period
    if lost := inventory.lost:
        left = sum(inventory.rows.get(day, 0) for day in lost)
        found.append(Damage(None, LOST_ROWS, tuple(runs(lost, period)), sum(lost.values()), left))
    for key in dict.fromkeys(each.series_key for each in inventory.rewritten):
        days = sorted((each for each in inventory.rewritten if each.series_key == key), key=lambda each: each.after)
        found.append(replace(days[len(days) // 2], days=tuple(runs((each.days[0].first for each in days), period))))
    noticed = {each.series_key: each.noticed for each in earlier}
    by_key = {each.series_key: each for each in found}
    return tuple(replace(each, noticed=noticed.get(key, due)) for key, each in by_key.items())


def has_resumed(old: Inventory, counts: TableCounts) -> bool:
    """Whether rows have arrived for days after the last one, beyond a few strays."""
    later = sum(count for day, count in counts.rows.items() if day > old.latest)
    return later - old.later_rows > max(2, STRAY * typical(old.rows))


def is_same_table(old: Inventory, counts: TableCounts) -> bool | None:
    """By the days that both hold. None if they are too few to tell."""
    shared = [math.isclose(n, counts.rows[day], rel_tol=0.02) for day, n in old.rows.items() if day in counts.rows]
    return 2 * sum(shared) >= len(shared) if len(shared) >= 3 else None


def _had_too_many(old: Inventory, rows: Mapping[date, int], day: date) -> bool:
    """Whether a day is back at what it had before rows were added, or has come down to its weekday's level."""
    if day in old.swollen:
        return rows[day] >= (1 - TABLE_LOSS) * old.swollen[day]
    weekdays = (day + old.period * (7 * weeks) for weeks in (-3, -2, -1, 1, 2, 3))
    alike = [old.swollen.get(other, old.rows[other]) for other in weekdays if other in old.rows]
    return len(alike) > 1 and old.rows[day] > (1 + DAY_LOSS) * max(alike) and rows[day] >= (1 - DAY_LOSS) * min(alike)


def _lost(had: Mapping[date, int], rows: Mapping[date, int], peaks: Mapping[date, int]) -> dict[date, int]:
    short = {day: missing for day, count in had.items() if (missing := count - rows.get(day, 0)) > 0}
    if sum(short.values()) >= max(FEW_ROWS, TABLE_LOSS * sum(had.values())):
        return {day: had[day] for day, missing in short.items() if missing >= TABLE_LOSS / 2 * had[day]}
    emptied = {day: had[day] for day in short if day not in rows}
    lost = emptied if sum(emptied.values()) >= FEW_ROWS else {}
    lost |= {day: had[day] for day, missing in short.items() if missing >= max(FEW_ROWS, DAY_LOSS * had[day])}
    return lost | {day: n for day, n in peaks.items() if n - rows.get(day, 0) >= max(FEW_ROWS, SLOW_LOSS * n)}


def _is_back(damage: Damage, old: Inventory, rows: Mapping[date, int], counts: TableCounts) -> bool:
    """Rows that were lost under other settings cannot be counted against what they were, only seen to return."""
    if damage.metric == UNDATED_ROWS:
        return counts.undated_rows is not None and counts.undated_rows < (damage.before + damage.after) / 2
    days = [day for each in damage.days for day in each]
    if damage.metric != LOST_ROWS or not old.rows:
        return False
    if not days:
        return (counts.total_rows or 0) > (damage.before + damage.after) / 2
    return 2 * sum(rows.get(day, 0) > (1 + TABLE_LOSS / 2) * old.rows.get(day, 0) for day in days) > len(days)


def _with_size_judged(inventory: Inventory, gone: int, days_passed: int) -> Inventory:
    """What only the totals show: rows with no time, and a loss in days that could not be counted one by one.

    The rows that are `gone` have expired, or are told as lost already.
    """
    total, undated = _size(inventory)
    if not inventory.good_size:
        return replace(inventory, good_size=(total, undated))
    good_total, good_undated = inventory.good_size[0] - gone, inventory.good_size[1]
    inventory, found, usual_day = replace(inventory, good_size=(good_total, good_undated)), [], typical(inventory.rows)
    if inventory.total_rows is not None and good_total - total >= max(FEW_ROWS, DAY_LOSS * good_total, 2 * usual_day):
        found.append(Damage(None, LOST_ROWS, (), good_total, total))
    # Rows with no time may grow as the others do.
    share = max(inventory.undated_share, good_undated / max(good_total - good_undated, 1))
    added = max(total - undated - (good_total - good_undated), usual_day * days_passed)
    usual = 1.5 * share * added + 2 * math.sqrt(share * added)
    if undated - good_undated > max(2.5, TABLE_LOSS * usual_day, good_undated / 20) + usual:
        found.append(Damage(None, UNDATED_ROWS, (), good_undated, undated))
    if found:
        return replace(inventory, size_damage=tuple(found))
    # An excess that is too small for a finding adds up. A share that was accepted lapses if it does not go on.
    allowed = min(undated, good_undated + round(usual + STRAY_UNDATED * added))
    lapsing = inventory.undated_share * 0.9**days_passed
    share = max(lapsing, min(inventory.undated_share, _new_undated_share(inventory)))
    return replace(inventory, good_size=(total - undated + allowed, allowed), undated_share=share, size_damage=())


def _new_undated_share(inventory: Inventory) -> float:
    (total, undated), (good_total, good_undated) = _size(inventory), inventory.good_size or _size(inventory)
    return max(undated - good_undated, 0) / max(
        total - undated - (good_total - good_undated), typical(inventory.rows), 1
    )


def _size(inventory: Inventory) -> tuple[int, int]:
    undated = inventory.undated_rows or 0
    return sum(inventory.rows.values()) + undated if inventory.total_rows is None else inventory.total_rows, undated
