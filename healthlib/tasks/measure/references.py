"""Count each day's keys that have no parent. A day's count changes with the parent, so each look is kept apart."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime

from healthlib.checks.rules.references import reference_key
from healthlib.errors import HealthlibError, SourceDownError
from healthlib.model.days import DayRange
from healthlib.model.profiles import Reading
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.references import count_orphans, link
from healthlib.sources.base import Source
from healthlib.tasks.measure import schedule

METERED_DAYS = 28  # of a first run, where each costs money


def read_references(source: Source, stored: Sequence[Reading], asked: DayRange | None, now: datetime) -> list[Reading]:
    table, readings, billed = source.table, list[Reading](), 0
    recent = schedule.recent_days(table, now, None)
    for parent in table.parents:
        key = reference_key(table, parent)
        known = {each.day for each in stored if each.check == key and each.exact}
        days = set(asked) if asked else _due_days(source, known, now)
        if source.metered and not table.time_column and days <= known:
            continue  # a whole table is paid for once a day
        # The state of the latest attempt stands on the day that is judged.
        attempt = Reading(table.name, table.last_due_day(now), key, now, slot="attempt")
        try:
            relation = Profiler(source).relation
            found = link(source, relation, parent)
            billed += found.bytes_billed
            counts = count_orphans(source, relation, found, schedule.as_ranges(days, table.step))
        except SourceDownError:
            raise
        except HealthlibError as error:
            readings.append(replace(attempt, error=str(error)))
            continue
        readings += [attempt] * (attempt.day in days)
        for day in sorted(days):
            orphans, rows = counts.get(day, (0, 0))
            slot = str(table.age(day, now)) if day in recent else "again" if known else "first"
            share = orphans / rows if rows else None
            readings.append(Reading(table.name, day, key, now, share, str(rows), slot=slot if rows else "empty"))
    source.bytes_billed += billed
    return readings


def _due_days(source: Source, known: set[date], now: datetime) -> set[date]:
    """The recent days, and those that are missing or in doubt."""
    table = source.table
    window = schedule.usual_window(table, now)
    first = min(known, default=window.last - table.step * (METERED_DAYS - 1)) if source.metered else window.first
    return {day for day in window if day >= first and day not in known} | set(schedule.recent_days(table, now, None))
