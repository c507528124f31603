"""Count each day's keys that have no parent. A day's count changes with the parent, so each look is kept apart."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime

from healthlib.errors import HealthlibError, LimitError, SourceDownError
from healthlib.model.days import DayRange, runs
from healthlib.model.profiles import Reading
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.readings import attempt_key, reference_key
from healthlib.profiling.references import Link, count_orphans, link, orphans_sql
from healthlib.sources.base import Relation, Source, TooSlowError
from healthlib.sources.day_sql import rows_of
from healthlib.tasks.measure import quoting, schedule
from healthlib.tasks.measure.days import not_tried_again
from healthlib.tasks.measure.marks import mark_of


def read_references(source: Source, stored: Sequence[Reading], asked: DayRange | None, now: datetime) -> list[Reading]:
    table, readings, links = source.table, list[Reading](), list[Link]()
    for parent in table.parents:
        key = reference_key(table, parent)
        earlier = [reading for reading in stored if reading.check == key and reading.exact]
        known = {reading.day for reading in stored if reading.check == key and (reading.exact or reading.error)}
        days = set(asked) if asked else _due_days(source, known, now)
        if source.metered and not table.time_column and days <= known:
            continue  # a whole table is paid for once a day
        # The state of the latest attempt stands on the day that is judged.
        attempt = Reading(table.name, table.last_due_day(now), attempt_key(key), now)
        try:
            relation = Profiler(source).relation
            found = link(source, relation, parent, read_keys=source.unsent is None)
            links.append(found := replace(found, unmatched=found.unmatched or "TRUE"))
            counted = _read(source, relation, found, replace(attempt, check=key), days, None if asked else earlier)
        except SourceDownError:
            raise
        except HealthlibError as error:
            readings.append(replace(attempt, error=str(error)))
            continue
        if any(reading.day == attempt.day for reading in counted):
            readings.append(attempt)
        readings += counted
    source.bytes_billed += sum(found.bytes_billed for found in links)
    return readings


def _read(
    source: Source, relation: Relation, found: Link, blank: Reading, days: set[date], earlier: Sequence[Reading] | None
) -> list[Reading]:
    """`earlier` is None where the days were asked for. Then all are counted anew, or none."""
    recent = days.intersection(schedule.recent_days(source.table, blank.at, None))
    marks = {day: _mark(source, relation, found, day, blank.at, earlier or ()) for day in recent}
    same = {day: _counts_of(standing) for day, (_, standing) in marks.items() if standing}

    def readings_of(some: set[date]) -> list[Reading]:
        counts, readings = _counted(source, relation, found, some - same.keys()), []
        for day in sorted(some):
            orphans, rows = same.get(day) or counts.get(day, (0, 0))
            checksum, _ = marks.get(day, (None, None))
            value = orphans / rows if rows else None
            readings.append(replace(blank, day=day, value=value, exact=str(rows), checksum=checksum))
        return readings

    try:
        return readings_of(days)
    except (LimitError, TooSlowError) as error:
        if earlier is None or days == recent:
            raise
        if not isinstance(error, TooSlowError):
            return readings_of(recent)  # later runs catch up
    readings, older = readings_of(recent), days - recent
    for step in DayRange(min(older), max(older), source.table.step).doubling():
        try:
            readings += readings_of(older.intersection(step))
        except (LimitError, TooSlowError) as error:
            if len(step) == 1 and isinstance(error, TooSlowError):  # or it would hold up all others
                readings.append(replace(blank, day=step.last, error=not_tried_again(error, blank.table, step.last)))
            break
    return readings


def _counted(source: Source, relation: Relation, found: Link, days: set[date]) -> dict[date, tuple[int, int]]:
    step = source.table.step
    ranges = schedule.as_ranges(days, step)
    if source.metered and len(ranges) > 1:  # each statement pays for the parent's keys
        ranges = min(
            runs(days, step),
            [DayRange(min(days), max(days), step)],
            key=lambda option: quoting.price(source, (orphans_sql(source, relation, found, span) for span in option)),
        )
    return count_orphans(source, relation, found, ranges)


def _mark(
    source: Source, relation: Relation, found: Link, day: date, now: datetime, earlier: Sequence[Reading]
) -> tuple[str | None, Reading | None]:
    """A count stands while the day and the parent stay the same. If that cannot be told, bytes are paid once a day."""
    table, days = source.table, DayRange(day, day, source.table.step)
    is_cut = relation.time and relation.partition == relation.time.name
    rows = rows_of(relation, days, table.zone, source.dialect) if is_cut else relation.where or "TRUE"
    ours, last = f"SELECT 1 FROM {relation.sql} WHERE {rows} AND {found.keyed}", days.whole_days.last
    earlier, age = [each for each in earlier if each.day == day], table.age(day, now)
    both = f"{ours} AND {found.unmatched}" if found.is_joined else ours
    if not source.metered:
        return mark_of(source, both, last, earlier, found.unmatched)
    for sql, setting in ((both, found.unmatched), (ours, age)):
        if (mark := mark_of(source, sql, last, earlier, setting))[0]:
            return mark
    today = [each for each in earlier if each.value is not None and table.age(day, each.at) == age]
    return None, today[-1] if today else None


def _counts_of(reading: Reading) -> tuple[int, int]:
    rows = int(reading.exact or 0)
    return round((reading.value or 0) * rows), rows


def _due_days(source: Source, known: set[date], now: datetime) -> set[date]:
    """The recent days, and those that are missing or in doubt."""
    table = source.table
    window = schedule.usual_window(table, now)
    first = min(known, default=schedule.learning_days(table, now).first) if source.metered else window.first
    return {day for day in window if day >= first and day not in known} | set(schedule.recent_days(table, now, None))
