"""The whole table against the last look at it: which days expired, which lost rows, and what has no time."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import date
from statistics import median

from healthlib.checks.whole_table.damage import LOST_ROWS, UNDATED_ROWS
from healthlib.model.days import DAY, runs
from healthlib.model.tables import Damage, Inventory, TableCounts

FEW_ROWS = 10  # fewer than this may be one erased customer's
DAY_LOSS, TABLE_LOSS, SLOW_LOSS = 0.1, 0.05, 1 / 3  # shares of a day or a table in one run, and of a day over time
STRAY = 0.05  # of a typical day's rows. Days with fewer, such as a mistyped year, do not show where a table begins
PURGE_DAYS, PURGE_SHARE = 31, 0.1  # the most that a periodic purge takes at once, and of the table's days


def first_day(rows: Mapping[date, int], typical: float | None = None) -> date | None:
    least = STRAY * (_typical(rows) if typical is None else typical)
    return min((day for day, count in rows.items() if count > least), default=None)


def update(old: Inventory, counts: TableCounts, latest: date, due: date, bad_days: Collection[date]) -> Inventory:
    """`bad_days` were known to be wrong, so a change to them may be their repair."""
    latest = max(latest, old.latest)
    rows = {day: count for day, count in old.rows.items() if not any(day in each for each in counts.covered)}
    rows |= {day: count for day, count in counts.rows.items() if day <= latest and count}
    had = old.rows | old.lost
    expired, retention = _expired(old, rows, latest)
    # A window of so many hours cuts into its oldest day. The latest days are for the daily checks to judge.
    oldest = first_day({day: count for day, count in had.items() if day not in expired}, _typical(had))
    if oldest and rows.get(oldest + old.period, 0) < (1 - TABLE_LOSS) * had.get(oldest + old.period, 0):
        oldest = None
    wrong = {*bad_days, *(each.days[0].first for each in old.rewritten)}
    excused = {day for day in rows if day == oldest or day >= due or day in wrong} - set(old.lost)
    had = {day: count for day, count in had.items() if day not in expired and day not in excused}
    peaks = {day: peak for day in had if (peak := max(had[day], old.peaks.get(day, 0))) > rows.get(day, 0)}
    lost = _lost(had, rows, peaks)
    new = replace(
        old,
        latest=latest,
        rows=rows,
        checksums={day: each for day, each in old.checksums.items() if day in rows},
        peaks={day: peak for day, peak in peaks.items() if day in rows and day not in lost},
        lost=lost,
        rewritten=tuple(each for each in old.rewritten if each.days[0].first not in expired),
        retention=retention,
        total_rows=counts.total_rows,
        undated_rows=old.undated_rows if counts.undated_rows is None else counts.undated_rows,
        later_rows=sum(count for day, count in counts.rows.items() if day > latest),
        resume_at=counts.resume_at,
    )
    if new.good_size:  # what expired, or is told as lost, is not missing a second time
        gone = sum(old.rows.get(day, 0) - rows.get(day, 0) for day in {*expired, *excused, *peaks} if day in old.rows)
        new = replace(new, good_size=(new.good_size[0] - max(gone, 0), new.good_size[1]))
    return new if any(_size_damage(new, old.period.between(old.latest, latest))) else _with_good_size(new)


def accept(inventory: Inventory, damage: Iterable[Damage]) -> Inventory:
    """Take the table, as it was last seen, to be right in these respects."""
    for each in damage:
        if each.metric == LOST_ROWS and each.days:
            start = first_day(inventory.rows)
            purged = start and any(day < start for day in inventory.lost)
            retention = (inventory.latest - start).days if start and purged else inventory.retention
            inventory = replace(inventory, lost={}, retention=retention)
        elif each.metric in (LOST_ROWS, UNDATED_ROWS):
            inventory = _with_good_size(inventory)
        else:
            rest = tuple(other for other in inventory.rewritten if other.series_key != each.series_key)
            inventory = replace(inventory, rewritten=rest)
    return inventory


def damage_in(inventory: Inventory, earlier: Iterable[Damage], due: date) -> tuple[Damage, ...]:
    """One for each series. What was `earlier` keeps the day on which it was noticed."""
    found = _size_damage(inventory) if inventory.good_size != _with_good_size(inventory).good_size else []
    if lost := inventory.lost:
        left = sum(inventory.rows.get(day, 0) for day in lost)
        found = [Damage(None, LOST_ROWS, tuple(runs(lost, inventory.period)), sum(lost.values()), left)] + [
            each for each in found if each.metric != LOST_ROWS
        ]
    for series_key in dict.fromkeys(each.series_key for each in inventory.rewritten):
        days = sorted(
            (each for each in inventory.rewritten if each.series_key == series_key), key=lambda each: each.after
        )
        found.append(
            replace(days[len(days) // 2], days=tuple(runs((each.days[0].first for each in days), inventory.period)))
        )
    noticed = {each.series_key: each.noticed for each in earlier}
    return tuple(replace(each, noticed=noticed.get(each.series_key, due)) for each in found)


def has_resumed(old: Inventory, counts: TableCounts) -> bool:
    """Whether rows have arrived for days after the last one, beyond a few strays."""
    later = sum(count for day, count in counts.rows.items() if day > old.latest)
    return later - old.later_rows > max(2, STRAY * _typical(old.rows))


def is_same_table(old: Inventory, counts: TableCounts) -> bool | None:
    """By the days that both hold. None if they are too few to tell."""
    shared = [
        math.isclose(count, counts.rows[day], rel_tol=0.02) for day, count in old.rows.items() if day in counts.rows
    ]
    return 2 * sum(shared) >= len(shared) if len(shared) >= 3 else None


def _expired(old: Inventory, rows: Mapping[date, int], latest: date) -> tuple[set[date], int | None]:
    """The oldest days, if they went as retention takes them; and the age at which it does."""
    had, retention = old.rows | old.lost, old.retention
    typical = _typical(had)
    began, begins = first_day(had, typical), first_day(rows, typical)
    gone = {day for day in had if (begins is None or day < begins) and rows.get(day, 0) < had[day]}
    if began and begins and begins > began and gone.isdisjoint(old.lost):
        count, span = sum(day >= began for day in gone), (begins - began).days
        if began.day == begins.day == 1 and span <= 31:  # a month's partition, or an export of the month to date
            return gone, retention
        if count <= max(1, old.period.between(old.latest, latest)) or span <= min(
            PURGE_DAYS, PURGE_SHARE * (latest - began).days
        ):
            return gone, (latest - begins).days
    if retention is not None and begins and (latest - begins).days > retention + PURGE_DAYS:
        retention = None  # it has outgrown that
    if retention is not None:
        return {day for day in gone if day < latest - DAY * retention}, retention
    return {day for day in gone if began and day < began}, None


def _lost(had: Mapping[date, int], rows: Mapping[date, int], peaks: Mapping[date, int]) -> dict[date, int]:
    short = {day: missing for day, count in had.items() if (missing := count - rows.get(day, 0)) > 0}
    if sum(short.values()) >= max(FEW_ROWS, TABLE_LOSS * sum(had.values())):
        return {day: had[day] for day, missing in short.items() if missing >= TABLE_LOSS / 2 * had[day]}
    emptied = {day: had[day] for day in short if day not in rows}
    lost = emptied if sum(emptied.values()) >= FEW_ROWS else {}
    lost |= {day: had[day] for day, missing in short.items() if missing >= max(FEW_ROWS, DAY_LOSS * had[day])}
    return lost | {
        day: peak for day, peak in peaks.items() if peak - rows.get(day, 0) >= max(FEW_ROWS, SLOW_LOSS * peak)
    }


def _size_damage(inventory: Inventory, days_passed: int = 1) -> list[Damage]:
    """What only the totals show: rows with no time, and a loss in days that could not be counted one by one."""
    if not inventory.good_size:
        return []
    (good_total, good_undated), (total, undated) = inventory.good_size, _size(inventory)
    found, typical = [], _typical(inventory.rows)
    if inventory.total_rows is not None and good_total - total >= max(FEW_ROWS, DAY_LOSS * good_total, 2 * typical):
        found.append(Damage(None, LOST_ROWS, (), good_total, total))
    # Rows with no time may grow as the others do.
    share = good_undated / max(good_total - good_undated, 1)
    usual = share * max(total - undated - (good_total - good_undated), typical * days_passed)
    if undated - good_undated > max(2.5, TABLE_LOSS * typical, 2 * usual + 4 * math.sqrt(usual), good_undated / 20):
        found.append(Damage(None, UNDATED_ROWS, (), good_undated, undated))
    return found


def _size(inventory: Inventory) -> tuple[int, int]:
    undated = inventory.undated_rows or 0
    return sum(inventory.rows.values()) + undated if inventory.total_rows is None else inventory.total_rows, undated


def _with_good_size(inventory: Inventory) -> Inventory:
    return replace(inventory, good_size=_size(inventory))


def _typical(rows: Mapping[date, int]) -> float:
    return median(rows.values()) if rows else 0
