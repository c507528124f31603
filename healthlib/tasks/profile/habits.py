"""What a run learns of how a table is loaded: how its days age, when they are complete, and if it is a stream."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import pairwise

from healthlib.checks.arrival import ageing, streams
from healthlib.checks.arrival.ageing import Days
from healthlib.checks.arrival.loads import KNOWN_DAYS, Loads, looks_short
from healthlib.checks.holidays import is_holiday
from healthlib.errors import LimitError, QueryError
from healthlib.model.days import DayRange, instant
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import FREQUENT, Ageing, TableState
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.today import rows_so_far
from healthlib.tasks.measure.plan import Known
from healthlib.tasks.profile.jobs import Job


def learn_ageing(job: Job, old: Days, new: Days, altered: set[date]) -> Ageing | None:
    table, known = job.table, job.state.ageing
    latest = table.last_whole_day(job.now)
    if not table.time_column or table.until or latest not in new:
        return known
    if known is None:
        known = ageing.presume(table, [each for _, each in sorted({**old, **new}.items())], job.now)
    youngest = [
        day for day, each in old.items() if day < latest and table.age(day, each.versions[0].since) <= table.settle_days
    ]
    # What happens during an incident is no habit, unless nothing else is known.
    state = job.alert_state
    is_bad = youngest and max(youngest) in state.bad_days - state.accepted_days
    if not youngest or ((is_bad or state.damage) and len(known.observed) >= 3):
        return known
    return ageing.observe(known, table, old, new, altered, table.step.between(max(youngest), latest))


def learn_timing(job: Job, state: TableState, days: Days, profiler: Profiler | None) -> TableState:
    """There is no `profiler` where the table has not changed since the last run."""
    table, latest = job.table, job.latest
    if latest not in days or job.asked:
        return state
    profiles = [profile for day, profile in sorted(days.items()) if day <= latest]
    state = replace(state, waiting=_awaited(job, profiles))
    if not (table.auto and not table.until and any(profile.hours for profile in profiles)):
        return replace(state, today=(), arrivals=())
    # A daily job sees nothing of when rows arrive.
    earlier = state.arrivals if is_frequent(job) or _was_frequent(job, state) else ()
    today, newest = _rows_today(job, state, profiler)
    if not today or not (newest := newest or (earlier[-1].newest if earlier else None)):
        return replace(state, today=today)

    def usual(day: date) -> list[float]:
        return [0.0] * 24 if is_holiday(table, day) else streams.usual_hours(profiles, day)

    return replace(state, today=today, arrivals=streams.observe(earlier, table, usual, job.now, newest))


def _awaited(job: Job, profiles: Sequence[DayProfile]) -> tuple[date, datetime] | None:
    """The first period that is neither in nor late, and from when it is late."""
    table, newest = job.table, profiles[-1]
    if table.due is not None or table.settle_days or table.until or not table.time_column:
        return None
    is_short = table.period == "day" and is_frequent(job) and looks_short(newest, profiles)
    if newest.row_count and not is_short:
        return None
    first = newest.day - table.step * KNOWN_DAYS
    known = {profile.day: profile for profile in (*job.history.profiles(table, DayRange(first, newest.day)), *profiles)}
    if newest.row_count:
        known[newest.day] = replace(newest, row_count=0, previous=None)
    loads = Loads(table, [known[day] for day in sorted(known)])
    # A day that has been judged is not waited for again.
    judged = job.state.waiting[0] - table.step if job.state.waiting else max(job.stored, default=date.min)
    for day in (day for day in loads.missing if day > judged):
        if not (job.last_run or job.is_attended) or (loads.is_learning and loads.first_expected <= judged):
            deadline = loads.deadline_with_no_history(day)
        else:
            deadline = loads.deadline(day, is_frequent(job))
        if table.max_age:
            deadline = max(deadline, instant(loads.loads[-1].day + table.step, table.zone) + table.max_age)
        if deadline > job.now:
            return day, deadline
    return None


def _rows_today(job: Job, state: TableState, profiler: Profiler | None) -> tuple[tuple[int, ...], int | None]:
    """In each hour so far, or none where that is not known; and the second of the newest row, if it was read."""
    if job.table.engine.metered and not is_frequent(job):  # the answer would be billed, and teach nothing
        return (), None
    if profiler:
        with suppress(LimitError, QueryError):
            return rows_so_far(profiler.source, profiler.relation, job.now) or ((), None)
    if profiler or not state.today:
        return (), None
    hours = job.now.astimezone(job.table.zone).hour + 1
    so_far = state.today if job.last_run and job.table.last_whole_day(job.last_run) == job.latest else ()
    return (*so_far, *[0] * hours)[:hours], state.arrivals[-1].newest if state.arrivals else None


def _was_frequent(job: Job, state: TableState) -> bool:
    """At some time in the last week."""
    return any(
        job.now.timestamp() - later.at < 7 * 86_400 and later.at - earlier.at <= FREQUENT.total_seconds()
        for earlier, later in pairwise(state.arrivals)
    )


def is_frequent(job: Known) -> bool:
    return bool(job.last_run and job.last_run < job.now <= job.last_run + FREQUENT)
