"""Learn which columns go on changing as a day ages, and for how long: rows arrive late, orders ship, statuses move."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from statistics import median

import numpy as np

from healthlib.checks.auto.changes import changes
from healthlib.config import Table, fold
from healthlib.model.profiles import TIMES, ColumnProfile, DayProfile
from healthlib.model.tables import Ageing

OBSERVED_DAYS = 14
MAX_AGE = 30
MATERIAL, SLIGHT = 0.3, 0.05  # shares of a metric's floor: a change that shows a habit, and one that shows its end

Days = Mapping[date, DayProfile]


def observe(ageing: Ageing, table: Table, old: Days, new: Days, altered: Collection[date], gap: int) -> Ageing:
    """Add what a run shows. `gap` is the periods that have passed since the last run on an earlier day."""
    newest = max(new)
    days = [day for day in altered if old[day].row_count and old[day].scope == new[day].scope]
    days = sorted(day for day in days if gap <= table.step.between(day, newest) <= MAX_AGE)
    habits = _habits(table, old, new, days, gap) if days else set()
    ages = dict.fromkeys(habits, 1)
    if habits:
        for day, columns in moved(table, list(old.values()), [new[day] for day in days]).items():
            ages |= {name: max(ages[name], table.age(day, old[day].measured_at) + 1) for name in columns & habits}
    today = ageing.observed.get(newest, {})
    observed = ageing.observed | {
        newest: {name: max(ages.get(name, 0), today.get(name, 0)) for name in {*ages, *today}}
    }
    observed = dict(sorted(observed.items())[-OBSERVED_DAYS:])
    return Ageing(ageing.presumed if len(observed) < 3 else {}, observed)


@np.errstate(all="ignore")
def moved(table: Table, old: Sequence[DayProfile], new: Sequence[DayProfile]) -> dict[date, set[str]]:
    """The columns of each day that have changed at all, beyond what a few erased rows would do."""
    found: dict[date, set[str]] = {}
    for change in changes(table, old, new, regular_days=1) if old else ():
        if not (change.was.watch.follows_rows or change.was.metric.exact):
            changed = change.is_real & (np.abs(change.size) > SLIGHT * change.was.watch.floor)
            for row, position in np.argwhere(changed).tolist():
                found.setdefault(change.days.at(position), set()).add(change.was.keys[row].column or "")
    return found


def presume(table: Table, profiles: Sequence[DayProfile], now: datetime) -> Ageing:
    """From one look: a time that lies days after its row's own, and never in the future, is written later."""
    days = [{column.name: column for column in each.columns} for each in profiles if each.row_count]
    rows = [each.row_count for each in profiles if each.row_count]
    if len(days) < 7 or table.period != "day":
        return Ageing()
    settled = slice(-min(len(days), 2 * MAX_AGE), -min(len(days) // 2, MAX_AGE // 2))
    later = {}
    for name, column in days[-1].items():
        offsets = [offset for day in days[settled] if name in day and (offset := day[name].metrics.get("max_offset"))]
        reach = column.metrics.get("max_offset", 0) - table.age(profiles[-1].day, now)
        if column.kind in TIMES and offsets and 1.3 < median(offsets) < 90 and reach < min(2, median(offsets)):
            later[name] = min(math.floor(np.quantile(offsets, 0.9)), MAX_AGE)
    later = {name: age for name, age in later.items() if fold(name) != fold(table.time_column or "")}
    if not later:
        return Ageing()
    shares = {name: [_shares(day.get(name), n) for day, n in zip(days, rows, strict=True)] for name in days[-1]}
    waiting = [shares[name][-1].get("null", 0) for name in later]
    others = [name for name in shares if name not in later and _moves_too(shares[name], settled, waiting)]
    return Ageing(later | dict.fromkeys(others, max(later.values())))


@np.errstate(all="ignore")
def _habits(table: Table, old: Days, new: Days, days: Sequence[date], gap: int) -> set[str]:
    """The columns in which a day has come nearer to older ones, while the day that now has its age looks as it did.

    If it moved away from them it was rewritten, and it was repaired if the younger day is like them, or the
    day before it is still as it was.
    """
    known, newest = {**old, **new}, max(new)

    def as_it_was(day: date) -> DayProfile:
        age = table.step.between(day, newest) - gap
        return next((x for x in old[day].versions if table.age(day, x.since) >= age), old[day])

    def older(day: date) -> DayProfile:
        weeks = (day - table.step * back for back in (14, 7))
        return next((old[each] for each in weeks if each in old and old[each].row_count), old[min(old)])

    younger = [known.get(day + table.step * gap, new[day]) for day in days]
    previous = [known.get(day - table.step, new[day]) for day in days]
    beside_younger = [older(profile.day) for profile in younger]
    views = [list(map(as_it_was, days)), younger, list(map(older, days)), previous, beside_younger]
    views = [[replace(each, day=day) for each, day in zip(view, days, strict=True)] for view in views]
    base, found = list(known.values()), set()  # the other days show what kind of table it is
    compared = zip(*(changes(table, base, view, regular_days=1) for view in views), strict=True)
    for was, like, settled, before, usual in compared:
        block, side, half = was.was, np.sign(was.size), np.abs(was.size) / 2
        if block.watch.follows_rows or block.metric.exact:
            continue
        is_material = was.is_real & (2 * half > MATERIAL * block.watch.floor)
        habit = is_material & ~(settled.size * side > half)
        if block.watch.is_total:  # those of two days differ anyway, as their weekdays do
            habit &= (like.size - usual.size) * side > half
        else:
            habit &= (like.size * side > half) & ~(before.size * side > half)
        # Of the many days of a restatement, some look like a habit by chance.
        needed = is_material.sum(axis=1) / 2 if block.watch.is_sum else 0
        found |= {block.keys[row].column or "" for row in np.flatnonzero(habit.sum(axis=1) > needed)}
    return found


def _shares(column: ColumnProfile | None, rows: int) -> dict[str, float]:
    if column is None:
        return {}
    counts = {"null": column.metrics.get("null_count", 0), "zero": column.metrics.get("zero_count", 0)}
    return {
        name: count / rows for name, count in (counts | {f"={x}": n for x, n in (column.values or {}).items()}).items()
    }


def _moves_too(shares: list[dict[str, float]], settled: slice, waiting: Sequence[float]) -> bool:
    """Whether the newest day differs as a row's progress would make it, rather than as a fault would."""
    newest, before = shares[-1], shares[-2]
    for share in {*newest, *shares[settled][-1]}:
        usual = median(day.get(share, 0) for day in shares[settled])
        if abs(change := newest.get(share, 0) - usual) > 0.02:
            # As many rows are open, or have no parcel, as have no time of shipping. A few end otherwise.
            near = 0.02 if share == "null" else 0.1
            is_waiting = change > 0 and any(abs(newest[share] - each) < near and each > 0.02 for each in waiting)
            if is_waiting or (abs(change) > 0.1 and (before.get(share, 0) - usual) / change > 0.3):
                return True
    return False
