"""Undo what a run concluded from a clock that was ahead. No day with rows is deleted."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from healthlib.config import Table
from healthlib.history import Records
from healthlib.incidents.resuming import first_watched
from healthlib.incidents.state import FACTS, AlertState, state_of
from healthlib.model.days import DAY, DayRange, instant, local_day
from healthlib.model.findings import Ending, Finding
from healthlib.model.incidents import Checkpoint
from healthlib.model.profiles import DayProfile, Reading, chained
from healthlib.model.records import Record
from healthlib.model.tables import Inventory, TableState
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile.versions import TICK

DRIFT = timedelta(hours=1)  # between the clocks of two machines
LEAP = 7 * DAY  # with no run in between. A shorter one may be a job that was down


def rewind(monitor: Monitor, tables: Sequence[Table]) -> None:
    """Before a run. If it is this run's time that is early, it shows the past, and nothing is undone."""
    history, now = monitor.history, monitor.now()
    states = history.read([TableState, Checkpoint], [table.name for table in tables])
    for table in tables:
        then = _last_run(states, table)
        if then and then > now + DRIFT:
            known = history.read([*FACTS, Inventory, DayProfile, Reading], [table.name])
            if _was_ahead(known.bound(table), known, then, now):
                history.write(*_rewound(known.bound(table), known, now))


def _last_run(states: Records, table: Table) -> datetime | None:
    state, checkpoint = states.one(TableState, table.name), states.one(Checkpoint, table.name)
    times = [
        state and state.profiled_at,
        state and state.last_day and instant(state.last_day, table.zone),
        checkpoint and checkpoint.judged_at,
    ]
    return max((time for time in times if isinstance(time, datetime)), default=None)


def _was_ahead(table: Table, known: Records, then: datetime, now: datetime) -> bool:
    """This machine's clock alone cannot tell, as it may be the one that is wrong."""
    is_still_to_come = now <= datetime.now(UTC) < then - DRIFT
    today, profiles = table.step.start(local_day(now, table.zone)), known.profiles(table)
    later = [profile for profile in profiles if profile.day >= today]
    if table.profile and table.time_column and not any(profile.row_count for profile in later):
        # Days with no rows are an outage if runs saw them come one by one.
        return is_still_to_come or (bool(later) and later[0].versions[0].since > max(now, table.due_at(today)) + LEAP)
    runs = {time for profile in profiles for time in (profile.versions[0].since, profile.measured_at)}
    runs |= {reading.at for reading in known.of(Reading, table.name)}
    has_leapt = not any(now < time <= now + LEAP for time in runs)
    has_run = any(now - LEAP <= time <= now for time in runs)
    if table.profile and table.time_column:  # it has rows of days to come
        return has_leapt and is_still_to_come and any(time <= now for time in runs)
    if is_still_to_come:
        return has_leapt and (has_run or len(runs) <= 1 or min(runs) <= now)
    # A gap may also be a job that was down. Then this is a look at the past, which must not replace a stored day.
    return has_leapt and has_run and bool(later) and later[0].day > today


def _rewound(table: Table, known: Records, now: datetime) -> tuple[list[Record], list[Record]]:
    """The records to write, and those to delete."""
    latest, due, profiles = table.last_whole_day(now), table.last_due_day(now), known.profiles(table)
    early = [profile for profile in profiles if profile.measured_at > now]
    empty = [profile for profile in early if not profile.row_count and profile.versions[0].since > now]
    gone = {profile.day for profile in empty}
    last_day = max((each.day for each in profiles if each.day <= latest and each.day not in gone), default=None)
    present = max(now, datetime.now(UTC))
    rewound = [profile for profile in early if profile.day <= latest and profile.day not in gone]
    inventories = known.of(Inventory, table.name)
    put: list[Record] = [_profile_as_of(profile, now) for profile in rewound]
    put += [_inventory_as_of(inventory, latest) for inventory in inventories]
    if state := known.one(TableState, table.name):
        put.append(replace(_state_as_of(state, latest, now), last_day=last_day))
    stored = state_of(known, table)
    judged, replaced = _alert_state_as_of(stored, table, min(due, last_day or due), now).changes_from(stored)
    readings = [reading for reading in known.of(Reading, table.name) if reading.at > present]
    return [*put, *judged], [*empty, *rewound, *inventories, *readings, *replaced]


def _profile_as_of(profile: DayProfile, now: datetime) -> DayProfile:
    versions = [*(version for version in profile.versions[:-1] if version.since <= now), profile]
    return chained(
        replace(version, measured_at=now, seen_at=min(version.since, now)) if version.measured_at > now else version
        for version in versions
    )


def _inventory_as_of(inventory: Inventory, latest: date) -> Inventory:
    return replace(
        inventory,
        latest=min(inventory.latest, latest),
        versions={day: versions for day, versions in inventory.versions.items() if day <= latest},
        purged_on=inventory.purged_on and min(inventory.purged_on, latest),
        read_on=None,
    )


def _state_as_of(state: TableState, latest: date, now: datetime) -> TableState:
    ageing = state.ageing
    if ageing:
        ageing = replace(ageing, observed={day: ages for day, ages in ageing.observed.items() if day <= latest})
    return replace(
        state,
        profiled_at=now,
        backlog=_through(state.backlog, latest),
        reach=state.reach if state.reach and state.reach <= latest else None,
        changed={day: min(at, now) for day, at in state.changed.items() if day <= latest},
        ageing=ageing,
        waiting=None,
        arrivals=tuple(arrival for arrival in state.arrivals if arrival.at <= now.timestamp()),
    )


def _alert_state_as_of(state: AlertState, table: Table, last_day: date, now: datetime) -> AlertState:
    due, checkpoint = table.last_due_day(now), state.checkpoint
    through = min(checkpoint.through, last_day) if checkpoint else last_day
    if incident := state.incident:
        incident = replace(incident, day=min(incident.day, due), last_day=min(incident.last_day, due))
        told_at = incident.told_at and min(incident.told_at, now)
        state = state.with_incident(replace(incident, opened_at=min(incident.opened_at, now), told_at=told_at))
    if checkpoint:
        since = checkpoint.since if checkpoint.since <= due else first_watched(table, due)
        checkpoint = replace(checkpoint, through=through, since=since, judged_at=now, basis=None)
    findings = tuple(_finding_as_of(finding, through, due, now) for finding in state.findings)
    return replace(state, findings=findings, checkpoint=checkpoint)


def _finding_as_of(finding: Finding, through: date, due: date, now: datetime) -> Finding:
    if finding.found_at > now:
        finding = replace(finding, found_at=now, reported_at=finding.reported_at and now)
    if finding.ended_at:
        return finding
    if finding.is_damage:
        good_version = finding.good_version and min(finding.good_version, now - TICK)
        day = finding.day if finding.spoils_day else min(finding.day, due)
        return replace(finding, day=day, since=min(finding.since or due, due), good_version=good_version)
    if finding.day <= through:
        return finding
    if not finding.is_open:
        return finding.ended(Ending.MISTIMED, now)
    # One that began after the last real day keeps its date, by which the next run drops it.
    day = min(finding.day, due) if (finding.since or finding.day) <= through else finding.day
    return replace(finding, day=day, spoils_day=False, is_excluded=False)


def _through(ranges: Sequence[DayRange], last: date) -> tuple[DayRange, ...]:
    return tuple(replace(days, last=min(days.last, last)) for days in ranges if days.first <= last)
