"""Incidents as they stand, each with what was sent and said about it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from healthlib.config.lineage import Reach
from healthlib.incidents.faults import reached_by
from healthlib.incidents.lineage import still_holds
from healthlib.incidents.state import FACTS, AlertState, state_of
from healthlib.incidents.transitions import advance
from healthlib.model.acks import Ack
from healthlib.model.days import DayRange, Period, local_day, runs
from healthlib.model.findings import Finding, topic
from healthlib.model.incidents import Incident, Mute
from healthlib.model.messages import Delivery, Waiting
from healthlib.model.verdicts import Label, Verdict
from healthlib.tasks import judging, status, summaries
from healthlib.tasks.context import Monitor


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    period: Period
    deliveries: list[Delivery]
    unsent: list[Waiting]
    labels: list[Label]
    acks: list[Ack]
    reported: list[Finding]  # by the runs, in all its time
    mutes: list[Mute]  # those in force that cover any of its open findings
    still_bad: list[DayRange]  # neither repaired nor accepted since
    reached: list[str]  # the tables downstream that have its fault too
    unwell: list[str]  # while it is open, the others downstream that have a finding or an error
    spared: list[str]  # and those that have none, and are not known to be built from what is wrong
    built_from: dict[str, Reach]  # while it is open, those that are
    is_stored: bool = True  # False where the alert command has yet to open it, or to close it

    @property
    def is_open(self) -> bool:
        return self.incident.closed_at is None

    @property
    def days(self) -> DayRange:
        """While it is open, those of what is still wrong."""
        first = self.incident.since or self.incident.day
        return DayRange(first, max(first, self.incident.last_day), self.period)

    @property
    def findings(self) -> tuple[Verdict, ...]:
        """What is wrong, or what was. The likeliest cause is first."""
        incident = self.incident
        if self.is_open:
            return incident.findings
        first = set(map(topic, incident.first_findings))
        return (*incident.first_findings, *(each for each in incident.findings if topic(each) not in first))

    @property
    def is_muted(self) -> bool:
        return all(any(mute.covers(each) for mute in self.mutes) for each in self.findings)


def incidents(monitor: Monitor, names: Sequence[str] | None = None) -> list[IncidentView]:
    """As the last alert run left them: the open ones, then the past ones, newest first."""
    stored, views = _Stored(monitor, names), []
    for name in dict.fromkeys(incident.table for incident in stored.records.of(Incident)):
        state = state_of(stored.records, monitor.config.tables.get(name, name))
        own = [stored.view(state, incident) for incident in (*state.past_incidents, state.incident) if incident]
        views += _with_reopened(monitor, state, own)
    return sorted(views, key=lambda view: (view.is_open, view.incident.last_day, view.incident.opened_at), reverse=True)


def _with_reopened(monitor: Monitor, state: AlertState, views: list[IncidentView]) -> list[IncidentView]:
    """One that a label closed is open again once the label is gone, if the next run would find it so."""
    undone = {finding.incident for finding in state.unlabelled}
    if state.incident or not state.settings or not any(view.incident.key in undone for view in views):
        return views
    if not (now := present(monitor, state.table)):
        return views
    return [now, *(view for view in views if view.incident.key not in undone or view.days.last < now.days.first)]


def present(monitor: Monitor, name: str) -> IncidentView | None:
    """A table's open incident as the next alert run would leave it, by today's labels and config. It writes nothing."""
    now, stored = monitor.now(), _Stored(monitor, [name])
    table = stored.records.bound(monitor.config.table(name))
    before = state_of(stored.records, table)
    step = advance(before, judging.judge(monitor, name, summaries.strip_days(table, now)), (), now)
    if not step.incident or (step.incident.closed_at and not before.incident):
        return None
    view = stored.view(step.state, step.incident)
    return replace(view, is_stored=view.is_open == bool(before.incident))


def linked(
    views: Sequence[IncidentView], day: date | None, column: str | None, metric: str | None
) -> IncidentView | None:
    """The one among a table's incidents that a message's link is about."""

    def has_series(view: IncidentView) -> bool:
        found = (*view.incident.first_findings, *view.incident.findings)
        return any((each.column, each.metric) == (column, metric) for each in found)

    on_the_day = (view for view in views if day and day in replace(view.days, first=view.incident.day))
    return max(on_the_day, key=has_series, default=None)


class _Stored:
    def __init__(self, monitor: Monitor, names: Sequence[str] | None) -> None:
        tables = [table.name for table in monitor.config.select(names)] if names else None
        self.monitor, self.records = monitor, monitor.history.read([*FACTS, Delivery, Waiting, Mute], tables)

    def view(self, state: AlertState, incident: Incident) -> IncidentView:
        name, records, is_open = incident.table, self.records, not incident.closed_at
        deliveries = [delivery for delivery in records.of(Delivery, name) if delivery.incident == incident.key]
        damaged = {day for damage in state.damage if is_open for days in damage.days for day in days}
        return IncidentView(
            incident,
            state.period,
            sorted(deliveries, key=lambda delivery: delivery.sent_at),
            [waiting for waiting in records.of(Waiting, name) if waiting.event.incident.key == incident.key],
            [label for label in state.labels if incident.day <= label.day <= incident.last_day],
            [ack for ack in state.acks if ack.incident == incident.key],
            [finding for finding in records.of(Finding, name) if finding.incident == incident.key],
            self._mutes_of(incident) if is_open else [],
            runs(state.bad_days_of(incident) | damaged, state.period),
            *self._downstream(state, incident),
        )

    def _downstream(
        self, state: AlertState, incident: Incident
    ) -> tuple[list[str], list[str], list[str], dict[str, Reach]]:
        """As the fields of a view."""
        below = [] if incident.closed_at else self.monitor.config.graph.below(incident.table)
        joined = [table for table in below if self._has_joined(table, incident)]
        reached = list(dict.fromkeys([*incident.affected, *joined]))
        unwell = self._unwell(below)
        if not incident.closed_at:
            config, reached = self.monitor.config, [table for table in reached if table in unwell]
            known = self.monitor.history.read(FACTS, reached)
            reached = [x for x in reached if still_holds(config, state, state_of(known, config.tables[x]))]
        others = [table for table in below if table not in reached]
        reaches = reached_by(self.monitor.config, incident.table, incident.findings) if below else {}
        built_from = {table: reach for table, reach in reaches.items() if reach.is_certain}
        return (
            reached,
            [table for table in others if table in unwell],
            [table for table in others if table not in unwell and table not in built_from],
            built_from,
        )

    def _mutes_of(self, incident: Incident) -> list[Mute]:
        config = self.monitor.config
        today = local_day(self.monitor.now(), config.tables.get(incident.table, config).zone)
        in_force = (mute for mute in self.records.of(Mute, incident.table) if mute.until >= today)
        return [mute for mute in in_force if any(map(mute.covers, incident.findings))]

    def _has_joined(self, table: str, incident: Incident) -> bool:
        """Tables join the incident of the first one that broke, however many lie between."""
        causes = incident.explained.values()
        return bool(causes) and any(table in other.affected for other in self._open if other.table in causes)

    def _unwell(self, tables: Sequence[str]) -> set[str]:
        """A table joins no incident that is muted, or that no alert run has opened yet."""
        statuses = status.overview(self.monitor, tables).tables if tables else []
        return {table_status.table.name for table_status in statuses if table_status.lead}

    @cached_property
    def _open(self) -> list[Incident]:
        return [incident for incident in self.monitor.history.get(Incident) if not incident.closed_at]
