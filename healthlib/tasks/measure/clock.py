"""Undo what a run concluded from a clock that was ahead. No day with rows is deleted."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from healthlib.config import Table
from healthlib.history import Records
from healthlib.incidents.records import AlertState, Incident
from healthlib.incidents.starting import first_watched
from healthlib.model.days import DAY, DayRange, instant, local_day
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.records import Record
from healthlib.model.tables import Inventory, TableState
from healthlib.tasks.context import Monitor

DRIFT = timedelta(hours=1)  # between the clocks of two machines
LEAP = 7 * DAY  # with no run in between. A shorter one may be a job that was down


def rewind(monitor: Monitor, tables: Sequence[Table]) -> None:
    """Before a run. If it is this run's time that is early, it shows the past, and nothing is undone."""
    history, now = monitor.history, monitor.now()
    states = history.read([TableState, AlertState], [table.name for table in tables])
    for table in tables:
        then = _last_run(states, table)
        if then and then > now + DRIFT:
            known = history.read([TableState, AlertState, Inventory, DayProfile, Reading], [table.name])
            if _was_ahead(known.bound(table), known, then, now):
                history.write(*_rewound(known.bound(table), known, now))


def _last_run(states: Records, table: Table) -> datetime | None:
    state, alert_state = states.one(TableState, table.name), states.one(AlertState, table.name)
    times = [
        state and state.profiled_at,
        state and state.last_day and instant(state.last_day, table.zone),
        alert_state and alert_state.judged_at,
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
    put: list[Record] = [_profile_as_of(each, now) for each in early if each.day <= latest and each.day not in gone]
    put += [_inventory_as_of(inventory, latest) for inventory in known.of(Inventory, table.name)]
    if state := known.one(TableState, table.name):
        put.append(replace(_state_as_of(state, due, latest, now), last_day=last_day))
    if alert_state := known.one(AlertState, table.name):
        put.append(_alert_state_as_of(alert_state, table, min(alert_state.through, due, last_day or due), now))
    present = max(now, datetime.now(UTC))
    return put, [*empty, *(reading for reading in known.of(Reading, table.name) if reading.at > present)]


def _profile_as_of(profile: DayProfile, now: datetime) -> DayProfile:
    looks = tuple(replace(look, measured_at=min(look.measured_at, now)) for look in profile.looks if look.since <= now)
    return replace(profile, measured_at=now, seen_at=profile.since if profile.since < now else None, looks=looks)


def _inventory_as_of(inventory: Inventory, latest: date) -> Inventory:
    return replace(
        inventory,
        latest=min(inventory.latest, latest),
        rows={day: rows for day, rows in inventory.rows.items() if day <= latest},
        purged_on=inventory.purged_on and min(inventory.purged_on, latest),
        read_on=None,
    )


def _state_as_of(state: TableState, due: date, latest: date, now: datetime) -> TableState:
    ageing = state.ageing
    if ageing:
        ageing = replace(ageing, observed={day: ages for day, ages in ageing.observed.items() if day <= latest})
    return replace(
        state,
        profiled_at=now,
        backlog=_through(state.backlog, latest),
        reach=state.reach if state.reach and state.reach <= latest else None,
        damage=tuple(replace(damage, noticed=min(damage.noticed, due)) for damage in state.damage),
        changed={day: min(at, now) for day, at in state.changed.items() if day <= latest},
        ageing=ageing,
        waiting=None,
        arrivals=tuple(arrival for arrival in state.arrivals if arrival.at <= now.timestamp()),
    )


def _alert_state_as_of(alert_state: AlertState, table: Table, through: date, now: datetime) -> AlertState:
    due, since = table.last_due_day(now), alert_state.watched_since
    excluded = ((series_key, _through(ranges, through)) for series_key, ranges in alert_state.excluded)
    return replace(
        alert_state,
        through=through,
        bad_days=tuple(day for day in alert_state.bad_days if day <= through),
        incident=alert_state.incident and _incident_as_of(alert_state.incident, through, due, now),
        since=since if since <= due else first_watched(table, due),
        excluded=tuple((series_key, ranges) for series_key, ranges in excluded if ranges),
        judged_at=now,
    )


def _incident_as_of(incident: Incident, through: date, due: date, now: datetime) -> Incident:
    """A finding that began after the last real day keeps its date, by which the next run drops it."""
    findings = tuple(
        replace(finding, day=min(finding.day, due)) if (finding.since or finding.day) <= through else finding
        for finding in incident.findings
    )
    return replace(
        incident,
        first_key=incident.key,
        day=min(incident.day, due),
        last_day=min(incident.last_day, due),
        opened_at=min(incident.opened_at, now),
        told_at=incident.told_at and min(incident.told_at, now),
        findings=findings,
        bad_days=_through(incident.bad_days, due),
    )


def _through(ranges: Sequence[DayRange], last: date) -> tuple[DayRange, ...]:
    return tuple(replace(days, last=min(days.last, last)) for days in ranges if days.first <= last)
