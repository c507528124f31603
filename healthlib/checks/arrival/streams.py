"""Rows that arrive all day: how far behind the clock they usually are, and whether they have stopped."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime
from itertools import groupby

import numpy as np

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.results import ALERT, LEARNING, OK, UNKNOWN, CheckResult
from healthlib.config import Table
from healthlib.model.days import local_day
from healthlib.model.profiles import DayProfile
from healthlib.model.reasons import Reason
from healthlib.model.tables import NewestRow, is_stream
from healthlib.model.verdicts import Verdict

NEWEST_ROW = "newest_row"
KEPT = 400  # runs
MISSING_ROWS, CHANCE_ROWS = 12, 3  # so many do not all stay away by chance; so few may
SLACK = 20 * 60  # seconds
STEP = 300
LONGEST = 3 * 86_400


def usual_hours(profiles: Sequence[DayProfile], day: date) -> list[float]:
    """The rows that each hour of a day can be counted on to have. One bad earlier day does not matter."""
    known = [(each.day, each.hours or (0,) * 24) for each in profiles if each.day < day]
    alike = [hours for other, hours in known if other.weekday() == day.weekday()]
    if not alike:
        return [0.0] * 24
    overall = np.median([hours for _, hours in known], axis=0)
    return list(np.maximum(np.min(alike, axis=0), np.minimum(overall, np.max(alike, axis=0))))


def observe(
    earlier: Sequence[NewestRow], table: Table, usual: Callable[[date], Sequence[float]], now: datetime, newest: int
) -> tuple[NewestRow, ...]:
    """Add this run's look at the newest row."""
    at = int(now.timestamp())
    earlier = [each for each in earlier if each.at < at]
    ends = np.arange(max(newest, at - LONGEST) + STEP, at + STEP, STEP)
    clocks = [datetime.fromtimestamp(int(end) - STEP // 2, table.zone) for end in ends]
    by_day = {day: usual(day) for day in {clock.date() for clock in clocks}}
    expected = np.cumsum([by_day[clock.date()][clock.hour] * STEP / 3600 for clock in clocks])
    delay = max(at - int(ends[np.argmax(expected >= CHANCE_ROWS)]), 0) if (expected >= CHANCE_ROWS).any() else 0
    allowed = _usual_delay([*earlier, NewestRow(at, newest, delay)])
    missing = 0 if allowed is None else int(expected[ends <= at - allowed - max(SLACK, allowed / 2)].max(initial=0))
    return (*earlier[-KEPT:], NewestRow(at, newest, delay, missing if missing >= MISSING_ROWS else 0))


def stream_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    table, days = inputs.table, inputs.days
    arrivals = inputs.state.arrivals if inputs.state else ()
    if not arrivals or table.max_age or table.ignores(None, NEWEST_ROW):
        return
    latest = {local_day(datetime.fromtimestamp(each.at, UTC), table.zone): each for each in arrivals}
    known = _usual_delay(arrivals) is not None
    if not known and not any(each.metric == NEWEST_ROW for each in inputs.open_findings):
        return
    seen = [latest.get(day) for day in days]
    status = [UNKNOWN if not each else ALERT if each.missing else OK if known else LEARNING for each in seen]

    def explain(verdict: Verdict) -> Reason:
        last = latest[verdict.day]
        newest = datetime.fromtimestamp(last.newest, table.zone)
        when = f"{newest:%H:%M}" if newest.date() == verdict.day else f"{newest:%Y-%m-%d %H:%M}"
        return Reason.of("newest_row", newest=when, age_seconds=last.at - last.newest, missing_rows=last.missing)

    hours = np.array([(each.at - each.newest) / 3600 if each else np.nan for each in seen])
    about = table.name, "auto", None, NEWEST_ROW, days
    yield CheckResult(*about, np.array(status, np.int8), hours, explain, live=True)


def _usual_delay(arrivals: Sequence[NewestRow]) -> float | None:
    """By the waits that have ended. None until rows have been seen to arrive between runs."""
    *ended, _ = [list(group) for _, group in groupby(arrivals, lambda each: each.newest)]
    if not is_stream(arrivals):
        return None
    ordinary = [each.delay for wait in ended if not any(each.missing for each in wait) for each in wait]
    # A wait that was a finding teaches only if it comes at this time on most days, as where loading pauses at night.
    by_day: dict[int, int] = {}
    for each in (each for wait in ended for each in wait):
        back, rest = divmod(arrivals[-1].at - each.at + 5400, 86_400)
        if back and rest <= 2 * 5400:
            by_day[back] = max(by_day.get(back, 0), each.delay)
    habitual = sorted(by_day.values())[(len(by_day) - 1) // 2] if by_day else 0
    return max([*ordinary, habitual])
