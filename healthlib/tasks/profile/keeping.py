"""From the days that a run has measured to what it stores of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from healthlib.checks.arrival.ageing import Days
from healthlib.checks.whole_table import retention
from healthlib.errors import contained
from healthlib.model.days import DAY, DayRange
from healthlib.model.findings import Finding
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import AFRESH, Ageing, Inventory, TableCounts
from healthlib.tasks.measure import schedule
from healthlib.tasks.measure.plan import Plan
from healthlib.tasks.profile import habits, versions
from healthlib.tasks.profile.damage import Review
from healthlib.tasks.profile.jobs import Job


@dataclass(frozen=True)
class Kept:
    stored: Days  # the days that were there, as they were read
    profiles: list[DayProfile]  # each with its earlier versions
    altered: set[date]  # stored days whose rows are not what they were
    first_day: date | None
    blank: DayRange | None
    ageing: Ageing | None
    inventory: Inventory | None  # None where the table has no days, or they could not be compared
    findings: list[Finding] = field(default_factory=list)  # of damage: new, changed or ended


def keep(
    job: Job,
    counts: TableCounts,
    plan: Plan,
    measured: Sequence[DayProfile],
    is_complete: bool,
    failures: dict[str, str],
) -> Kept:
    """`measured` are in the order of their days, and it `is_complete` if none was left for later."""
    stored = _stored(job, [profile.day for profile in measured])
    old = {day: versions.as_last_seen(job, profile) for day, profile in stored.items()}
    present = {new.day: new for new in measured if not is_dropped(new, old)}
    altered = _altered(old, present, plan.stale_days)
    ageing = job.state.ageing
    if ageing or is_complete:  # a first guess needs all the days
        with contained(failures, "auto"):
            ageing = habits.learn_ageing(job, old, present, altered)

    review, recount, findings = Review(job, old, ageing.ages if ageing else {}), None, []
    if job.table.time_column:
        with contained(failures, "table"):
            recount = review.recount(counts, measured)
    first_day = _first_day(job, measured)
    fresh, blank = _worth_storing(job, measured, old, recount.inventory if recount else job.inventory, first_day)
    fresh = [versions.carried_over(job, old[new.day], new) if new.day in old else new for new in fresh]
    altered &= {new.day for new in fresh}
    if recount:
        with contained(failures, "table"):
            findings = review.findings(recount, fresh, altered)
    if "table" in failures:  # past days stay as they were, so that a later run can still compare them
        settled = {day for day in altered if day < job.due and old[day].row_count}
        fresh = [new for new in fresh if new.day not in settled]
        altered, recount, findings = altered - settled, None, []

    profiles = _with_earlier_versions(job, old, fresh, altered, findings)
    inventory = _with_checksums(job, recount.inventory, counts, plan, measured) if recount else None
    return Kept(stored, profiles, altered, first_day, blank, ageing, inventory, findings)


def is_dropped(new: DayProfile, stored: Days) -> bool:
    """Whether the source has no rows any more for a day that had some."""
    return not new.row_count and new.day in stored and bool(stored[new.day].row_count)


def _altered(old: Days, present: Days, stale_days: set[date]) -> set[date]:
    return {day for day in present.keys() & old if versions.differs(old[day], present[day], day in stale_days)}


def _first_day(job: Job, measured: Sequence[DayProfile]) -> date | None:
    """The first that has ever had rows."""
    filled = [new.day for new in measured if new.row_count]
    return min(filter(None, [*filled, job.state.first_day]), default=None)


def _stored(job: Job, days: Sequence[date]) -> Days:
    """The days that these replace, with others around them that show what is usual."""
    at_hand = {profile.day: profile for profile in job.earlier}
    if any(day not in at_hand and (day in job.stored or day <= (job.state.last_day or date.min)) for day in days):
        first = min(schedule.usual_window(job.table, job.now).first, days[0])
        return {profile.day: profile for profile in job.history.profiles(job.table, DayRange(first, job.latest))}
    return at_hand


def _worth_storing(
    job: Job, measured: Sequence[DayProfile], old: Days, inventory: Inventory | None, first_day: date | None
) -> tuple[list[DayProfile], DayRange | None]:
    """A day that the source has dropped, wholly or in part, keeps its figures. One never seen stays unknown.

    Also gives the days before the first row that are known to be empty.
    """
    blank = job.state.blank
    if not job.table.time_column:
        return list(measured), blank
    begins = retention.first_day(inventory.rows if inventory else {}) or date.min
    profiles = [new for new in measured if not _has_expired(job, old.get(new.day), new, begins)]
    if not profiles or job.asked:
        return profiles, blank
    if not first_day:
        return [], blank  # its data may lie in other years
    if profiles[0].day < first_day:
        blank = DayRange(min(profiles[0].day, blank.first if blank else date.max), first_day - DAY)
    return [new for new in profiles if new.day >= first_day], blank


def _has_expired(job: Job, was: DayProfile | None, new: DayProfile, begins: date) -> bool:
    """`begins` is the first day that the source still has."""
    if not was or not was.row_count:
        return not new.row_count and (job.state.first_day or date.max) <= new.day < min(begins, job.due)
    if not new.row_count:
        return True
    had_swollen = job.inventory and job.inventory.before_swelling(new.day)
    is_cut = new.day <= begins and new.day < job.due and not had_swollen
    return is_cut and job.state.scope != AFRESH and new.row_count < was.row_count


def _with_earlier_versions(
    job: Job, old: Days, fresh: Sequence[DayProfile], altered: set[date], findings: Sequence[Finding]
) -> list[DayProfile]:
    parts = (part for part in (*job.alert_state.damage_parts, *findings) if part.good_version)
    good_versions = {(part.day, part.good_version) for part in parts}
    profiles = []
    for new in fresh:
        if was := old.get(new.day):
            is_good = any(day == new.day and moment and was.since <= moment for day, moment in good_versions)
            new = versions.following(job, was, new, has_changed=new.day in altered, keeps_old=is_good)
        profiles.append(new)
    return profiles


def _with_checksums(
    job: Job, inventory: Inventory, counts: TableCounts, plan: Plan, measured: Sequence[DayProfile]
) -> Inventory:
    """Each day's as it was when the day was last profiled, and what the run has seen of the table's own version."""
    days, recent = {profile.day for profile in measured}, schedule.recent_days(job.table, job.now, job.state)
    # A day that has none takes the present one, unless it was measured while rows could still come.
    checksums = {day: checksum for day, checksum in counts.checksums.items() if day not in recent}
    checksums |= {day: checksum for day, checksum in inventory.checksums.items() if day in inventory.rows}
    checksums = {day: checksum for day, checksum in checksums.items() if day not in days}
    checksums |= {day: checksum for day, checksum in counts.checksums.items() if day in days}
    stale_days = (plan.stale_days | (inventory.stale_days & inventory.rows.keys())) - days
    first = job.state.first_day or min(days, default=inventory.latest)
    inventory = replace(
        inventory,
        checksums={day: checksum for day, checksum in checksums.items() if first <= day <= inventory.latest},
        stale_days=frozenset(stale_days),
    )
    if job.asked or not job.table.engine.metered:
        return inventory
    is_read = plan.blind_days.isdisjoint(plan.spared)
    has_moved = not is_read and (inventory.has_moved or not plan.is_still)
    read_on = job.today if is_read and plan.blind_days else inventory.read_on
    return replace(inventory, version=counts.version, read_on=read_on, has_moved=has_moved)
