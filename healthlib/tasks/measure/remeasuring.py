"""Stored days that are measured again: which ones, and what each keeps of the record that it replaces."""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import date

from healthlib.model.profiles import ColumnProfile, DayProfile
from healthlib.model.tables import Inventory, TableCounts
from healthlib.tasks.measure.jobs import AFRESH, Job
from healthlib.tasks.measure.unchanged import is_empty

# A rebuild may touch every day on every night, so each run takes a share of them, and later runs take the rest.
RECHECKED_ROWS, RECHECKED_DAYS, METERED_DAYS = 2_000_000, 14, 3
SUSPECT_DAYS = 30  # a bad day is looked at for a repair this long after its incident has closed


def changed_days(job: Job, inventory: Inventory, counts: TableCounts) -> set[date]:
    """Days of the history's reach whose rows are not those that were profiled."""
    first = job.state.first_day or date.max
    return {
        day
        for day in {*counts.rows, *(counts.checksums.keys() & inventory.rows)}
        if first <= day <= min(inventory.latest, job.table.last_whole_day(job.now))
        and (counts.rows.get(day) not in (None, inventory.rows.get(day)) or _checksum_differs(inventory, counts, day))
    }


def bad_days(job: Job) -> set[date]:
    """Those that people may be repairing: of the open incident, and recent ones."""
    if not (alert_state := job.alert_state):
        return set()
    first = min(
        alert_state.through - job.table.step * SUSPECT_DAYS,
        alert_state.incident.day if alert_state.incident else date.max,
    )
    recent = {day for day in alert_state.bad_days if day >= max(first, alert_state.watched_since)}
    return recent | set(alert_state.bad_days).intersection(alert_state.rewritten)


def days_to_recheck(
    job: Job, inventory: Inventory, counts: TableCounts, changed: set[date], metered: bool
) -> set[date]:
    bad = bad_days(job) | set(inventory.lost) | {each.days[0].first for each in inventory.rewritten}
    # Where the source cannot say whether a bad day has changed, only measuring it shows a repair.
    unknown = [day for day in bad - job.wanted if day not in counts.checksums and not is_empty(counts, day)]
    others = _in_turn(changed - bad - job.wanted, job)
    rows, affordable = 0, 0
    for day in others:
        rows += counts.rows.get(day) or inventory.rows[day]
        affordable += rows <= RECHECKED_ROWS
    share = METERED_DAYS if metered else max(affordable, RECHECKED_DAYS)
    if metered and not job.is_first_today:  # a share is paid for once a day, however often the job runs
        unknown, share = [], share if len(others) <= share else 0
    return (changed & bad - job.wanted) | set(_in_turn(unknown, job)[:RECHECKED_DAYS]) | set(others[:share])


def carried_over(job: Job, new: DayProfile, old: DayProfile | None) -> DayProfile:
    table = job.table
    if old is None:
        return new
    # A source shows only its present columns, whichever day is read. That says nothing of the earlier days.
    was = {column.name: column for column in old.columns if table.measures(column.name)}
    columns = [
        replace(was[each.name], error=each.error) if each.error and each.name in was else each for each in new.columns
    ]
    measured = {each.name for each in new.columns}
    columns += [replace(each, error=None) for name, each in was.items() if name not in measured]
    first, last = old.first_schema, new.schema if new.day == table.last_whole_day(job.now) else old.schema
    if job.state.scope == AFRESH:
        first = last = new.schema
    elif old.scope != new.scope:  # the types are those of the new way of reading it
        first, last = (each | new.schema if each is first else each for each in (first, last))
    kept = replace(new, columns=tuple(columns), schemas=None)
    kept = replace(kept, schemas=None if first == last == kept.schema else (first, last))
    if old.scope != new.scope:
        return kept
    keys = {name: figure for name, figure in old.metrics.items() if name == "reused_keys"}
    return replace(kept, metrics=keys | new.metrics)


def differs(old: DayProfile, new: DayProfile, checksum_differs: bool) -> bool:
    """Sums of floats differ in their last digits from one run to the next. Values may move and leave totals alike."""
    if checksum_differs and (old.details, old.hours) != (new.details, new.hours):
        return True
    was = {column.name: column for column in old.columns}
    return old.row_count != new.row_count or any(
        each.name in was and column_differs(was[each.name], each) for each in new.columns
    )


def column_differs(old: ColumnProfile, new: ColumnProfile | None) -> bool:
    if new is None or (old.min, old.max, old.values) != (new.min, new.max, new.values):
        return True
    return any(not math.isclose(x, old.metrics.get(name, x), abs_tol=1e-6) for name, x in new.metrics.items())


def _checksum_differs(inventory: Inventory, counts: TableCounts, day: date) -> bool:
    known = inventory.checksums.get(day)
    return known == "" or (known is not None and counts.checksums.get(day, known) != known)


def _in_turn(days: Collection[date], job: Job) -> list[date]:
    """Spread evenly, so that a few of them find a backfill of any month; and others first on each day."""
    turn = job.now.toordinal()
    return sorted(days, key=lambda day: (day.toordinal() * 0.618034 + turn * 0.414214) % 1)
