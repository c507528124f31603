"""Whether two sets of measured days are those of one table. Alike is not enough: their figures must be the same."""

import math
from collections.abc import Collection, Sequence

from healthlib.config import fold
from healthlib.model.profiles import TIMES, ColumnProfile, DayProfile

ENOUGH_DAYS = 3


def share_most_columns(ours: Collection[str], theirs: Collection[str]) -> bool:
    ours, theirs = set(map(fold, ours)), set(map(fold, theirs))
    return 2 * len(ours & theirs) > len(ours | theirs)


def agree(stored: Sequence[DayProfile], fresh: Sequence[DayProfile], time_column: str | None) -> bool:
    """On half of the days that both hold, as others may have been repaired or have gained late rows.

    A table with no time column has one day on each side.
    """
    by_day = {profile.day: profile for profile in fresh if profile.row_count}
    pairs = (
        [(old, by_day[old.day]) for old in stored if old.day in by_day] if time_column else [(stored[-1], fresh[-1])]
    )
    same = sum(_is_same_day(old, new, time_column) for old, new in pairs)
    return same >= min(ENOUGH_DAYS, len(stored)) and 2 * same >= len(pairs)


def _is_same_day(old: DayProfile, new: DayProfile, time_column: str | None) -> bool:
    """Other times are left out, as each build may write a new `loaded_at`."""
    now = {fold(column.name): column for column in new.columns}
    shared = [
        (column, now[fold(column.name)])
        for column in old.columns
        if fold(column.name) in now and (column.kind not in TIMES or fold(column.name) == fold(time_column or ""))
    ]
    return old.row_count == new.row_count and bool(shared) and all(_is_same_column(*pair) for pair in shared)


def _is_same_column(old: ColumnProfile, new: ColumnProfile) -> bool:
    """In what is known of both. A sum of floats depends on the order of the rows."""
    exact = [(old.min, new.min), (old.max, new.max), (old.values, new.values)]
    figures = [(old.metrics[name], new.metrics[name]) for name in old.metrics.keys() & new.metrics.keys()]
    return (
        bool(figures)
        and all(was == now for was, now in exact if was is not None and now is not None)
        and all(was == now or math.isclose(was, now, rel_tol=1e-7, abs_tol=1e-9) for was, now in figures)
    )
