"""Times that change on past days as a matter of course: a rebuild's stamp, a row's last change or next renewal."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime

from healthlib.config import Table
from healthlib.model.days import DAY, instant
from healthlib.model.names import words
from healthlib.model.profiles import TIMES, DayProfile

# In days:
BATCH = 0.25  # the most that the times of one load lie apart
ZONES = 0.6  # a time with no zone may be this far from the table's
FAR_AHEAD = 3660  # a time that is later still stands for "never"

RECENT = 14  # stored days show whether a column is a rebuild's stamp

_OF_WRITING = frozenset(
    words(
        "load loaded update updated modified changed ingest ingested ingestion sync synced extracted inserted imported "
        "exported refresh refreshed built batch run processed etl dbt"
    )
)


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


def moved_on(table: Table, old: Mapping[date, DayProfile], again: Sequence[DayProfile]) -> set[tuple[date, str]]:
    """The days and columns whose times changed in order: with their rows, or on to the present or the near future."""
    rebuilt = load_stamps(table, [old[day] for day in sorted(old)[-RECENT:]])
    pairs = [(old[new.day], new) for new in again if new.day in old]
    found = set()
    for name in {column.name for new in again for column in new.columns if column.kind in TIMES}:
        timed = [pair for pair in pairs if all("max_offset" in _figures(profile, name) for profile in pair)]
        is_stamp = name in rebuilt or not _OF_WRITING.isdisjoint(words(name))
        stuck = _stuck_days(timed, name)
        found |= {
            (new.day, name) for was, new in timed if _is_in_order(table, name, was, new, is_stamp, new.day in stuck)
        }
    return found


def _is_in_order(table: Table, name: str, old: DayProfile, new: DayProfile, is_stamp: bool, is_stuck: bool) -> bool:
    was, now, present = _figures(old, name), _figures(new, name), _offset(table, new, new.measured_at)
    never = present + FAR_AHEAD
    if now["min_offset"] < min(was["min_offset"], 0) - BATCH or was["max_offset"] < never <= now["max_offset"]:
        return False
    had, has = old.row_count - was["null_count"], new.row_count - now["null_count"]
    if abs(has - had) > had / 10:  # rows have come
        return True
    if was["max_offset"] >= never:  # closing open rows gives each a time of its own, and lowers the average
        return not is_stuck and now["offset_sum"] / has <= was["offset_sum"] / had
    if now["min_offset"] < was["min_offset"] - BATCH or now["max_offset"] < was["max_offset"]:
        return False
    if is_stamp:  # the loader's clock need not be the run's, but one load has one time
        return now["max_offset"] <= present + ZONES or now["max_offset"] - now["min_offset"] < BATCH
    return now["max_offset"] >= _offset(table, old, old.measured_at) - 1 and not is_stuck


def _stuck_days(pairs: Sequence[tuple[DayProfile, DayProfile]], name: str) -> set[date]:
    """Those whose times used to differ, within the day or from other days', and are all one now."""
    were: dict[str | None, set[str | None]] = {}
    now_at: dict[date, str | None] = {}
    for old, new in pairs:
        was, now = (next(column for column in profile.columns if column.name == name) for profile in (old, new))
        if now.min == now.max:
            were.setdefault(now.min, set()).update((was.min, was.max))
            now_at[new.day] = now.min
    return {day for day, time in now_at.items() if len(were[time]) > 1}


def _is_one_load(table: Table, profile: DayProfile, name: str) -> bool:
    figures = _figures(profile, name)
    if "max_offset" not in figures:
        return False
    first, last = figures["min_offset"], figures["max_offset"]
    return last - first < BATCH and last <= _offset(table, profile, profile.measured_at) + ZONES


def _figures(profile: DayProfile, name: str) -> dict[str, float]:
    return next((column.metrics for column in profile.columns if column.name == name), {})


def _offset(table: Table, profile: DayProfile, moment: datetime) -> float:
    """In days since the start of the profile's own, as a time's figures are."""
    return (moment - instant(profile.day, table.zone)) / DAY
