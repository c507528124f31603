"""What a digest tells of each table, from the history alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from healthlib import phrases
from healthlib.history import Records
from healthlib.incidents.health import Health
from healthlib.incidents.state import FACTS, state_of
from healthlib.model.acks import Ack
from healthlib.model.days import DAY, DayRange, runs
from healthlib.model.findings import Ending
from healthlib.model.incidents import Incident
from healthlib.model.messages import Run
from healthlib.model.verdicts import Status
from healthlib.notify.rounding import sendable
from healthlib.tasks.context import Monitor
from healthlib.tasks.status import TableStatus, overview

RUN_OVERDUE = DAY * 1.25


@dataclass(frozen=True)
class Open:
    since: date  # the first bad day
    opened_at: datetime
    message: str
    cause: str | None  # the upstream table that explains it
    muted_until: date | None  # if every finding is muted
    ack: Ack | None = None


@dataclass(frozen=True)
class Closed:
    first: date
    last: date
    ending: Ending


@dataclass(frozen=True)
class TableNews:
    table: str
    open: Open | None
    closed: list[Closed]
    unrepaired: list[DayRange]
    unchecked: str | None  # why nothing recent is known, or why a check could not run
    warning: str | None  # a finding that has no incident
    notices: Sequence[str]


def gather(monitor: Monitor, names: Sequence[str] | None, days: int) -> tuple[list[TableNews], str | None]:
    """Each table's news, and what is wrong with the monitor itself."""
    now, seen = monitor.now(), overview(monitor, names)
    records = monitor.history.read(FACTS, [each.table.name for each in seen.tables])
    return [_news(each, records, now - DAY * days, now) for each in seen.tables], _lapse(seen.last_run, now)


def _news(status: TableStatus, records: Records, start: datetime, now: datetime) -> TableNews:
    name, summary = status.table.name, status.summary
    state = state_of(records, status.table)
    incident, bad = state.incident, state.unrepaired_days
    closed = [
        Closed(each.day, each.last_day, each.ending or Ending.RECOVERED)
        for each in state.incidents
        if each.closed_at and start < each.closed_at <= now
        if not any(each.day <= day <= each.last_day for day in bad)
    ]
    is_unknown = status.health in (Health.STALE, Health.UNCHECKED)
    still_open = _open(incident, status) if incident else None
    unchecked = [status.reason] if is_unknown else []
    if incident and still_open:
        unchecked += _errors(incident, still_open)
    warning = None
    if summary and summary.lead and not incident and not is_unknown:
        # The stored reason gives the lead's figures unrounded. What follows it says when the table was last checked.
        warning = sendable(summary.lead, status.table) + status.reason.removeprefix(summary.reason)
    elif status.health is Health.WARNING and status.cause:  # it is built from harm
        warning = status.reason
    return TableNews(
        name,
        still_open,
        closed,
        runs(bad, status.table.step),
        " ".join(dict.fromkeys(unchecked)) or None,
        warning,
        summary.notices if summary else (),
    )


def _open(incident: Incident, status: TableStatus) -> Open:
    ends = {
        sendable(finding, status.table): max(
            (mute.until for mute in status.mutes if mute.covers(finding)), default=None
        )
        for finding in incident.findings
    }
    unmuted = [message for message, until in ends.items() if not until]
    until = None if unmuted else min(filter(None, ends.values()))
    message = (unmuted or list(ends))[0]
    return Open(incident.since or incident.day, incident.opened_at, message, incident.cause, until, status.ack)


def _errors(incident: Incident, still_open: Open) -> list[str]:
    """Those that the incident's own line does not give. A table that another one explains has no such line."""
    errors = [finding.message for finding in incident.findings if finding.status is Status.ERROR]
    return [error for error in errors if still_open.cause or error != still_open.message]


def _lapse(run: Run | None, now: datetime) -> str | None:
    if run is None:
        return "The monitor has never run. Schedule `healthlib alert`."
    if now - run.at > RUN_OVERDUE:
        ago = phrases.duration(now - run.at)
        return f"The monitor has not run for {ago}, so this is out of date. Check the schedule of `healthlib alert`."
    return "The monitor's last run could not do all of its job." if run.exit_code == 2 else None
