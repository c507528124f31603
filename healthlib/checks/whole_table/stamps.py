"""Times that change on past days as a matter of course: a rebuild's stamp, a row's last change or next renewal."""

import re
from collections.abc import Sequence
from datetime import datetime

from healthlib.config import Table
from healthlib.model.days import DAY, instant
from healthlib.model.profiles import TIMES, DayProfile

# In days:
BATCH = 0.25  # the most that the times of one load lie apart
ZONES = 0.6  # a time with no zone may be this far from the table's
FAR_AHEAD = 3660  # a time that is later still stands for "never"

_OF_WRITING = re.compile(r"load|updat|modif|chang|ingest|sync|extract|insert|refresh|built|etl|dbt", re.IGNORECASE)


def load_stamps(table: Table, profiles: Sequence[DayProfile]) -> frozenset[str]:
    """The columns that each rebuild fills with its own time, on old days too. No checksum holds them."""
    filled = [profile for profile in profiles if profile.row_count]
    if not filled:
        return frozenset()
    oldest = filled[0]
    next_day = (oldest.day + table.step - oldest.day).days + 1
    return frozenset(
        column.name
        for column in oldest.columns
        if column.kind in TIMES and column.metrics.get("min_offset", 0) >= next_day
        if all(_is_one_load(table, profile, column.name) for profile in filled)
    )


def has_moved_on(table: Table, name: str | None, old: DayProfile, new: DayProfile) -> bool:
    """Whether a column holds times that changed in order: with its rows, or on to the present or near future."""
    was, now = _figures(old, name), _figures(new, name)
    if not name or "max_offset" not in was or "max_offset" not in now:
        return False
    had, has = old.row_count - was["null_count"], new.row_count - now["null_count"]
    if abs(has - had) > had / 10:
        return True
    if not was["max_offset"] <= now["max_offset"] < _offset(table, new, new.measured_at) + FAR_AHEAD:
        return False
    if now["min_offset"] < was["min_offset"] - BATCH:
        return False
    is_stamp = bool(_OF_WRITING.search(name)) or (_is_one_load(table, old, name) and was["min_offset"] >= 1)
    is_fresh = now["max_offset"] >= _offset(table, old, old.measured_at) - 1
    is_stuck = now["max_offset"] - now["min_offset"] < BATCH <= was["max_offset"] - was["min_offset"]
    return is_stamp or (is_fresh and not is_stuck)


def _is_one_load(table: Table, profile: DayProfile, name: str) -> bool:
    figures = _figures(profile, name)
    if "max_offset" not in figures:
        return False
    first, last = figures["min_offset"], figures["max_offset"]
    return last - first < BATCH and last <= _offset(table, profile, profile.measured_at) + ZONES


def _figures(profile: DayProfile, name: str | None) -> dict[str, float]:
    return next((column.metrics for column in profile.columns if column.name == name), {})


def _offset(table: Table, profile: DayProfile, moment: datetime) -> float:
    """In days since the start of the profile's own, as a time's figures are."""
    return (moment - instant(profile.day, table.zone)) / DAY
