"""Read the days of a plan."""

import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from math import inf
from time import monotonic

from healthlib.errors import (
    HealthlibError,
    LimitError,
    QueryError,
    SourceDownError,
    SourceError,
    TooLargeError,
    UnreadableRowsError,
)
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Slow, TableCounts
from healthlib.profiling.keys import reused_keys
from healthlib.profiling.profiler import Profiler
from healthlib.progress import Progress
from healthlib.sources.base import TooSlowError
from healthlib.tasks.measure import schedule
from healthlib.tasks.measure.plan import Known, Plan
from healthlib.tasks.measure.quoting import KEY_DAYS, Quote

MAX_FAILURES = 16  # of ranges in one run, in the search for the days that cannot be read
MAX_TOO_SLOW = 2  # single days in one run
UNSIZED_DAYS = 7  # are read at once, of a table that is too slow to count


@dataclass
class DaysRead:
    profiles: list[DayProfile] = field(default_factory=list)
    undated_rows: int | None = None
    failures: list[HealthlibError] = field(default_factory=list)  # of days that were left for later
    slow: Slow | None = None
    is_out_of_time: bool = False
    error: HealthlibError | None = None  # why a day that is due was not read

    def length(self, most: int) -> int:
        """Of the next range. After a timeout, the newest day alone shows whether fewer days can help at all."""
        if not self.slow:
            return most
        is_first_try = not self.profiles and any(isinstance(error, TooSlowError) for error in self.failures)
        return 1 if is_first_try else max(1, min(most, self.slow.days // 2))

    def timed_out(self, span: DayRange, error: TooSlowError, known: Known, seconds: float) -> None:
        given_up = self.slow.given_up if self.slow else ()
        if len(span) == 1 and span.last >= known.due:
            self.error = error
        elif len(span) == 1:
            given_up = (*given_up, span.last)
        self.failures.append(error)
        self.slow = Slow(len(span), seconds, known.today, given_up)

    @property
    def latest(self) -> list[DayProfile]:
        return sorted(self.profiles, key=lambda profile: profile.day)[-KEY_DAYS:]


def read_days(
    known: Known, profiler: Profiler, counts: TableCounts, days: Collection[date], progress: Progress | None
) -> DaysRead:
    """The newest first, some at a time. Days that fail, or find no time, are left for later runs where they may be."""
    table, is_paid_for = known.table, profiler.source.metered and not known.asked
    seconds = table.connection.timeout.total_seconds() if table.connection else inf
    slow = known.state.slow
    read = DaysRead(slow=slow if slow and slow.holds(seconds, known.today) else None)
    given_up = read.slow.given_up if read.slow and not known.asked else ()
    days = [day for day in days if day not in given_up]
    spans, most = Quote(profiler, known.wanted).ranges(days), _days_at_once(profiler, counts)
    started, slow_days = monotonic(), 0
    while spans and len(read.failures) < MAX_FAILURES and slow_days < MAX_TOO_SLOW and not read.error:
        span = spans.pop()
        if len(span) > (length := read.length(most)):
            newest = DayRange.ending(span.last, length, table.step)
            spans += [replace(span, last=newest.first - table.step), newest]
            continue
        if not any(day in span for day in days):
            continue
        try:
            found = profiler.measure(span, known.now, known.earlier or read.latest, progress)
        except TooSlowError as error:
            read.timed_out(span, error, known, seconds)
            spans += [span] if len(span) > 1 else []
            slow_days += len(span) == 1
            continue
        except (LimitError, SourceError) as error:
            read.failures.append(error)
            if is_paid_for and len(span) > 1 and isinstance(error, LimitError | TooLargeError | UnreadableRowsError):
                spans += span.halves
            elif not is_paid_for or isinstance(error, SourceDownError) or span.last >= known.due:
                raise
            continue
        read.profiles += [profile for profile in found.profiles if profile.day in days]
        read.undated_rows = found.undated_rows if read.undated_rows is None else read.undated_rows
        # What it takes to judge the day that is due is never put off.
        may_stop = not known.asked and span.first <= schedule.learning_days(table, known.now).first
        if spans and may_stop and profiler.dialect.cells_at_once and monotonic() - started > seconds:
            read.is_out_of_time = True
            break
    if spans and spans[-1].last >= known.due and read.failures:
        read.error = read.failures[-1]
    return read


def not_tried_again(error: TooSlowError, table: str, day: date) -> str:
    """What is stored for a past day on which a new metric or a reference was too slow."""
    return f"{error} Then run `healthlib profile --table {shlex.quote(table)} --from {day} --to {day}`."


def _days_at_once(profiler: Profiler, counts: TableCounts) -> int:
    source, relation = profiler.source, profiler.relation
    if not (cells := source.dialect.cells_at_once) or not relation.time:
        return schedule.MAX_DAYS
    rows = cells // max(len(relation.columns), 1)
    if filled := [count for count in counts.rows.values() if count]:
        return max(1, rows * len(filled) // sum(filled))
    return UNSIZED_DAYS if source.timeouts else schedule.MAX_DAYS


def with_reused_keys(
    known: Known, profiler: Profiler, counts: TableCounts, plan: Plan, profiles: Sequence[DayProfile]
) -> list[DayProfile]:
    """A change to any day may change which keys of the latest ones an earlier day has too."""
    filled = [profile.day for profile in profiles if profile.row_count]
    read = [day for day in filled if day not in plan.spared]
    if profiler.source.metered:
        told, searched = Quote(profiler, known.wanted).key_days(read)
    elif read or plan.stale_days or any(map(counts.is_empty, known.inventory.rows if known.inventory else ())):
        told = searched = set([day for day in filled if day in known.wanted][-KEY_DAYS:])
    else:
        return list(profiles)
    reused: dict[date, int] = {}
    with suppress(QueryError):  # the key's own column reports why
        reused = reused_keys(profiler.source, profiler.relation, searched)
    days = told.intersection(filled, reused)
    return [
        replace(profile, metrics=profile.metrics | {"reused_keys": reused[profile.day]})
        if profile.day in days
        else profile
        for profile in profiles
    ]
