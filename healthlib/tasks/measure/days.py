"""Read the days of a plan."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date

from healthlib.errors import (
    HealthlibError,
    LimitError,
    QueryError,
    SourceDownError,
    SourceError,
    TooLargeError,
    UnreadableRowsError,
)
from healthlib.halving import failing_parts
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableCounts
from healthlib.profiling.keys import reused_keys
from healthlib.profiling.profiler import Profiler, Progress
from healthlib.tasks.measure.plan import Known, Plan
from healthlib.tasks.measure.quoting import KEY_DAYS, Quote

MAX_FAILURES = 16  # of ranges in one run, in the search for the days that cannot be read


@dataclass
class DaysRead:
    profiles: list[DayProfile] = field(default_factory=list)
    undated_rows: int | None = None
    failures: list[HealthlibError] = field(default_factory=list)  # of days that were left for later


def read_days(known: Known, profiler: Profiler, days: Collection[date], progress: Progress | None) -> DaysRead:
    """The newest first. Where they are paid for, days that fail cost only themselves."""
    read, may_go_on = DaysRead(), profiler.source.metered and not known.asked

    def measure(span: DayRange) -> None:
        measurement = profiler.measure(span, known.now, known.earlier, progress)
        read.profiles += [profile for profile in measurement.profiles if profile.day in days]
        if read.undated_rows is None:
            read.undated_rows = measurement.undated_rows

    def halve(span: DayRange, error: HealthlibError) -> list[DayRange]:
        read.failures.append(error)
        may_help = isinstance(error, LimitError | TooLargeError | UnreadableRowsError)
        if may_go_on and may_help and len(span) > 1 and len(read.failures) < MAX_FAILURES:
            return [half for half in reversed(span.halves) if any(day in half for day in days)]
        return []

    for span in reversed(Quote(profiler, known.wanted).ranges(days)):
        for failed, error in failing_parts(span, measure, (LimitError, SourceError), halve):
            if not may_go_on or isinstance(error, SourceDownError) or failed.last >= known.due:
                raise error
    return read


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
