"""Which days of a table to measure."""

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime
from itertools import pairwise

from healthlib.config import Table
from healthlib.config.windows import JUDGED_DAYS, LEARNING_PERIODS, warm_up
from healthlib.errors import ConfigError, LimitError
from healthlib.model.days import DayRange, Period, runs
from healthlib.model.tables import TableState

BACKTEST_DAYS = JUDGED_DAYS
OUTAGE_DAYS = 400  # the most that a run catches up on
MAX_DAYS = 3660
MAX_RUNS, SHORT_GAP = 4, 7  # with more ranges than this, one pass over the short gaps between them is cheaper


def usual_window(table: Table, now: datetime, last: date | None = None) -> DayRange:
    """The days that a table's history should cover: those of a backtest, and its warm-up."""
    count = BACKTEST_DAYS + warm_up(table) + table.settle_days if table.time_column else 1
    return DayRange.ending(last or table.last_whole_day(now), count, table.step)


def within_limit(days: DayRange) -> DayRange:
    if len(days) > MAX_DAYS:
        raise LimitError(
            f"{days} is {len(days):,} {days.period.name}s, and one run takes up to {MAX_DAYS:,}. Ask for fewer."
        )
    return days


def asked_days(table: Table, now: datetime, first: date | None, last: date | None) -> DayRange | None:
    """--from and --to, cut to the days that are over. None if neither was given."""
    if not first and not last:
        return None
    if first and last:
        within_limit(DayRange(first, last, table.step))
    latest = table.last_whole_day(now)
    if not table.time_column:
        return DayRange(latest, latest)  # only its present can be measured
    if first and table.step.start(first) > latest:
        reason = (
            "until is set to" if table.last_period == latest else "a day is measured once it is over, and the latest is"
        )
        raise ConfigError(f"There is nothing to measure from {first} on: {reason} {latest}.")
    first, end = first and table.step.start(first), min(last or latest, latest)
    return within_limit(DayRange(first, end, table.step) if first else usual_window(table, now, end))


def recent_days(table: Table, now: datetime, state: TableState | None) -> DayRange:
    """The days that may have had late rows since they were last measured."""
    latest, count = table.last_whole_day(now), table.recent_days
    if not table.time_column:
        return DayRange(latest, latest)
    count = max(count, 1 + max(state.ageing.ages.values(), default=0) if state and state.ageing else 0)
    seen_young = state.last_day + table.step if state and state.last_day else latest
    first = min(min(latest, seen_young) - table.step * (count - 1), table.waiting[0] if table.waiting else latest)
    return DayRange(max(first, usual_window(table, now).first), latest, table.step)


def due_days(table: Table, now: datetime, state: TableState, stored: Collection[date]) -> set[date]:
    """The missing days of the usual window, those since the last run or left by it, and the recent ones."""
    window = usual_window(table, now)
    if state.scope not in ("", table.scope):
        stored = ()
    elif state.reach:
        window = replace(window, first=min(max(window.first, state.reach), window.last))
    if table.time_column and state.last_day and state.last_day < window.first:
        window = replace(window, first=max(state.last_day + table.step, window.last - table.step * OUTAGE_DAYS))
    missing = {day for day in window if day not in stored and not (state.blank and day in state.blank)}
    backlog = {day for days in state.backlog for day in days if day <= window.last}
    return missing | backlog | set(recent_days(table, now, state))


def learning_days(table: Table, now: datetime) -> DayRange:
    """The days that it takes to judge the one that is due."""
    count = LEARNING_PERIODS[table.period] + 1
    return DayRange(table.last_due_day(now) - table.step * (count - 1), table.last_whole_day(now), table.step)


def beyond_learning(table: Table, now: datetime, state: TableState, days: Collection[date]) -> list[date]:
    """Those that are only good to have, the newest first: from before the table was watched as it is now."""
    first = min(learning_days(table, now).first, recent_days(table, now, state).first)
    first = min(first, state.last_day or first)
    return sorted((day for day in days if day < first and not any(day in each for each in state.backlog)), reverse=True)


def as_ranges(days: Collection[date], period: Period) -> list[DayRange]:
    found = runs(days, period)
    if len(found) <= MAX_RUNS:
        return found
    gaps = (DayRange(one.last, other.first, period) for one, other in pairwise(found))
    return runs([*days, *(day for gap in gaps if len(gap) <= SHORT_GAP + 2 for day in gap)], period)
