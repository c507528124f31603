"""Tell the oldest days going, as a source's retention takes them, from a loss."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from statistics import median

from healthlib.model.days import DAY
from healthlib.model.tables import Inventory

STRAY = 0.05  # of a typical day's rows. Days with fewer, such as a mistyped year, do not show where a table begins
PURGE_DAYS, PURGE_SHARE = 31, 0.1  # the most that a periodic purge takes at once, and of the table's days


def typical(rows: Mapping[date, int]) -> float:
    return median(rows.values()) if rows else 0


def first_day(rows: Mapping[date, int], usual: float | None = None) -> date | None:
    least = STRAY * (typical(rows) if usual is None else usual)
    return min((day for day, count in rows.items() if count > least), default=None)


def expire(
    old: Inventory, lost: Mapping[date, int], rows: Mapping[date, int], latest: date
) -> tuple[Inventory, set[date]]:
    """The days that have expired, and the inventory with what that shows of the source's retention."""
    had = {**old.rows, **lost}
    usual = typical(had)
    began, begins = first_day(had, usual), first_day(rows, usual)
    gone = {day for day in had if (begins is None or day < begins) and rows.get(day, 0) < had[day]}
    new = old if lost or not began else replace(old, reach=(old.latest - began).days)
    if began and begins and begins > began:
        span, reach = (begins - began).days, (latest - begins).days
        # However often the job runs, a purge takes no more days than have passed since the last.
        is_due = not old.purged_on or span <= (latest - old.purged_on).days + 3
        if not gone.isdisjoint(lost):  # a table that is restored begins later than it did, as time has passed
            is_restored = begins < (first_day(old.rows, usual) or date.max) and reach >= (old.reach or reach + 2) - 1
            if is_restored:
                return replace(new, retention=reach), gone
        elif sum(day >= began for day in gone) <= max(1, old.period.between(old.latest, latest)):
            return replace(new, retention=reach), gone
        elif (
            is_due and began.day == begins.day == 1 and span <= PURGE_DAYS
        ):  # a month's partition, or the month to date
            return replace(new, purged_on=latest), gone
        elif is_due and span <= min(PURGE_DAYS, PURGE_SHARE * (latest - began).days):
            return replace(new, retention=reach, purged_on=latest), gone
    if old.retention is None or (begins and (latest - begins).days > old.retention + PURGE_DAYS):  # or has outgrown it
        return replace(new, retention=None), {day for day in gone if began and day < began}
    return new, {day for day in gone if day < latest - DAY * old.retention}
