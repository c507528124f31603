"""Which days of a table to measure."""

from collections.abc import Collection
from datetime import UTC, date, datetime

from healthlib.checks.evidence import warm_up
from healthlib.config import Table
from healthlib.days import DAY, DayRange, runs
from healthlib.errors import ConfigError, LimitError
from healthlib.model import TableState

BACKTEST_DAYS = 90
RECENT_DAYS = 3  # measured again on every run, for late rows
INCIDENT_DAYS = 14  # of an open incident are measured again too, as a repair usually loads them anew
MAX_DAYS = 3660
MAX_RUNS = 4  # with more gaps than this, one pass over all of them is cheaper


def usual_window(table: Table, now: datetime, last: date | None = None) -> DayRange:
    """The days that a table's history should cover: those of a backtest, and its warm-up."""
    count = BACKTEST_DAYS + warm_up(table) + table.settle_days if table.time_column else 1
    return DayRange.ending(last or table.last_whole_day(now), count)


def within_limit(days: DayRange) -> DayRange:
    if len(days) > MAX_DAYS:
        raise LimitError(f"{days} is {len(days):,} days, and one run takes up to {MAX_DAYS:,}. Ask for fewer.")
    return days


def asked_days(table: Table, now: datetime, first: date | None, last: date | None) -> DayRange | None:
    """--from and --to, cut to the days that are over. None if neither was given."""
    if not first and not last:
        return None
    if first and last:
        within_limit(DayRange(first, last))
    latest = table.last_whole_day(now)
    if not table.time_column:
        return DayRange(latest, latest)  # only its present can be measured
    if first and first > latest:
        reason = "until is set to" if table.until == latest else "a day is measured once it is over, and the latest is"
        raise ConfigError(f"There is nothing to measure from {first} on: {reason} {latest}.")
    end = min(last or latest, latest)
    return within_limit(DayRange(first, end) if first else usual_window(table, now, end))


def recent_days(table: Table, now: datetime, state: TableState | None) -> DayRange:
    """The days that may have had late rows since they were last measured."""
    latest, count = table.last_whole_day(now), RECENT_DAYS + table.settle_days
    if not table.time_column:
        return DayRange(latest, latest)
    seen_young = state.last_day + DAY if state and state.last_day else latest
    return DayRange(max(min(latest, seen_young) - DAY * (count - 1), usual_window(table, now).first), latest)


def due_days(
    table: Table, now: datetime, state: TableState | None, stored: Collection[date], unwell_since: date | None = None
) -> set[date]:
    """The missing days of the usual window, the recent ones, and those of an open incident."""
    window = usual_window(table, now)
    if state and state.scope not in ("", table.scope):
        stored = ()
    blank = state.blank if state else None
    missing = {day for day in window if day not in stored and not (blank and day in blank)}
    unwell = {day for day in list(window)[-INCIDENT_DAYS:] if unwell_since and day >= unwell_since}
    return missing | unwell | set(recent_days(table, now, state))


def is_ahead_of_the_clock(then: datetime, now: datetime) -> bool:
    """Whether a record was made by a trial with a later --now, which must not mislead the real runs."""
    clock = datetime.now(UTC)
    return now <= clock < then - DAY


def as_ranges(days: Collection[date]) -> list[DayRange]:
    found = runs(days)
    return found if len(found) <= MAX_RUNS else [DayRange(found[0].first, found[-1].last)]
