"""Incidents as they stand, each with what was sent and said about it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from healthlib.checks.ranking import topic
from healthlib.history import Records
from healthlib.incidents.accepting import accepted_days
from healthlib.incidents.records import AlertState, Incident, Mute
from healthlib.incidents.transitions import REMEMBERED_DAYS, advance
from healthlib.model.days import DAILY, DayRange, Period, local_day, runs
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label, Verdict
from healthlib.notify import format1
from healthlib.notify.records import Delivery, Waiting
from healthlib.tasks import judging, status
from healthlib.tasks.context import Monitor


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    period: Period
    deliveries: list[Delivery]
    unsent: list[Waiting]
    labels: list[Label]
    mutes: list[Mute]  # those in force that cover any of its open findings
    still_bad: list[DayRange]  # neither repaired nor accepted since
    reached: list[str]  # the tables downstream that have its fault too
    unwell: list[str]  # while it is open, the others downstream that have a finding or an error
    spared: list[str]  # and those that have none
    is_stored: bool = True  # False where the alert command has yet to open it, or to close it

    @property
    def is_open(self) -> bool:
        return self.incident.closed_at is None

    @property
    def days(self) -> DayRange:
        return DayRange(self.incident.day, max(self.incident.day, self.incident.last_day), self.period)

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
    records = _read(monitor, names)
    found = format1.incidents_in(records)
    found.sort(key=lambda each: (each.closed_at is None, each.last_day, each.opened_at), reverse=True)
    return _views(monitor, records, found)


def present(monitor: Monitor, name: str) -> IncidentView | None:
    """A table's open incident as the next alert run would leave it, by today's labels and config. It writes nothing."""
    now, records = monitor.now(), _read(monitor, [name])
    table = records.bound(monitor.config.table(name))
    before, evaluation = (
        records.one(AlertState, name),
        judging.judge(monitor, name, status.strip_days(table, now)),
    )
    step, was_open = advance(before, evaluation, (), now), bool(before and before.incident)
    if not (incident := step.alert_state.incident or (step.closed if was_open else None)):
        return None
    [view] = _views(monitor, records, [incident])
    ranges = [*incident.bad_days, *(days for each in evaluation.inputs.damage for days in each.days)]
    bad = runs((day for each in ranges for day in each if table.time_column), table.step)
    return replace(view, still_bad=bad, is_stored=view.is_open == was_open)


def linked(
    views: Sequence[IncidentView], day: date | None, column: str | None, metric: str | None
) -> IncidentView | None:
    """The one among a table's incidents that a message's link is about."""

    def has_series(view: IncidentView) -> bool:
        found = (*view.incident.first_findings, *view.incident.findings)
        return any((each.column, each.metric) == (column, metric) for each in found)

    return max((each for each in views if day and day in each.days), key=has_series, default=None)


def _read(monitor: Monitor, names: Sequence[str] | None) -> Records:
    tables = [*(table.name for table in monitor.config.select(names)), format1.WordedMessage.table] if names else None
    return monitor.history.read(
        [AlertState, Incident, Delivery, Waiting, format1.WordedMessage, Label, Mute, TableState], tables
    )


def _views(monitor: Monitor, records: Records, found: Sequence[Incident]) -> list[IncidentView]:
    config, delivered = monitor.config, dict[tuple[str, str], list[Delivery]]()
    for delivery in sorted(records.of(Delivery), key=lambda each: each.sent_at):
        for about in delivery.incidents.items():
            delivered.setdefault(about, []).append(delivery)
    unsent = [*format1.convert(records.of(format1.WordedMessage), found)[0], *records.of(Waiting)]
    states = {each.table: each for each in records.of(AlertState)}
    if causes := {cause for each in found if not each.closed_at for cause in each.explained.values()} - states.keys():
        states |= {each.table: each for each in monitor.history.read([AlertState], sorted(causes)).of(AlertState)}
    feeds = {each.table: config.graph.below(each.table) for each in found if not each.closed_at}
    below = sorted({each for names in feeds.values() for each in names})
    # A table joins no incident that is muted, or that no alert run has opened yet.
    statuses = status.overview(monitor, below).tables if below else []
    unwell = {each.table.name for each in statuses if each.lead}

    def view(incident: Incident) -> IncidentView:
        name, table = incident.table, config.tables.get(incident.table)
        period = table.step if table else incident.bad_days[0].period if incident.bad_days else DAILY
        labels, today = records.of(Label, name), local_day(monitor.now(), (table or config).zone)
        mutes = [] if incident.closed_at else [each for each in records.of(Mute, name) if each.until >= today]
        bad = {day for each in incident.bad_days for day in each} - accepted_days(labels)
        if state := states.get(name):  # later runs have seen which were repaired
            bad = {day for day in bad if day in state.bad_days or day < state.through - period * REMEMBERED_DAYS}
        # Tables join the incident of the first one that broke, however many lie between.
        fed = [] if incident.closed_at else feeds[name]
        above = (states[each].incident for each in incident.explained.values() if each in states)
        joined = {other for each in above if each for other in each.affected}
        reached = list(dict.fromkeys([*incident.affected, *(each for each in fed if each in joined)]))
        return IncidentView(
            incident,
            period,
            delivered.get((name, incident.key), []),
            [each for each in unsent if (each.table, each.event.incident.key) == (name, incident.key)],
            [each for each in labels if incident.day <= each.day <= incident.last_day],
            [each for each in mutes if any(map(each.covers, incident.findings))],
            runs(bad, period),
            reached,
            [each for each in fed if each not in reached and each in unwell],
            [each for each in fed if each not in reached and each not in unwell],
        )

    return list(map(view, found))
