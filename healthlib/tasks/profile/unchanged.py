"""A table that is as it was at an earlier run of the day is not read at all."""

from dataclasses import replace

from healthlib.config import fingerprint
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableState
from healthlib.profiling.custom.errors import errors_of
from healthlib.sources.base import Source
from healthlib.tasks.profile.jobs import Job
from healthlib.tasks.profile.keeping import Kept


def is_unchanged(job: Job, source: Source) -> bool:
    if job.asked or not job.state.unchanged_while or job.now < (job.last_run or job.now):
        return False
    return job.state.unchanged_while == _fingerprint(job, source.table_version())


def mark(job: Job, version: str | None, state: TableState, kept: Kept) -> str | None:
    """For `unchanged_while`. None where the next run has work to do even if the table stays as it is."""
    has_failed = state.error or state.failures or any(column.error for day in kept.profiles for column in day.columns)
    has_failed = has_failed or any(errors_of(job.table, day) for day in kept.profiles)
    given_up = state.slow.given_up if state.slow else ()
    if not version or job.asked or has_failed or any(day not in given_up for days in state.backlog for day in days):
        return None
    if inventory := kept.inventory:
        # Rows of times to come count as they pass.
        has_rows_to_come = bool(state.today) and inventory.later_rows > sum(state.today)
        if inventory.stale_days or inventory.has_moved or has_rows_to_come:
            return None
    return _fingerprint(job, version)


def seen_again(job: Job) -> list[DayProfile]:
    """The latest days, while a load is awaited: when it comes is learnt from the runs that miss it."""
    is_missing = job.inventory and job.latest not in job.inventory.rows and not job.table.until
    days = [profile for profile in job.earlier if profile.day in job.wanted and (is_missing or job.state.waiting)]
    return [replace(each, measured_at=job.now, seen_at=each.since) for each in days if each.measured_at < job.now]


def _fingerprint(job: Job, version: str | None) -> str:
    """It holds the day, so a change that the version cannot show is found by tomorrow."""
    return fingerprint(version, job.table.settings, job.table.definition, job.today)
