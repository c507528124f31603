"""Incidents, each with what was sent and said about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from healthlib.incidents.records import AlertState, Incident
from healthlib.model.verdicts import Label
from healthlib.notify import format1
from healthlib.notify.records import Delivery, Waiting
from healthlib.tasks.context import Monitor


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    deliveries: list[Delivery]
    unsent: list[Waiting]
    labels: list[Label]


def incidents(monitor: Monitor, names: Sequence[str] | None = None) -> list[IncidentView]:
    """The open ones, then the past ones, newest first."""
    tables = [*(table.name for table in monitor.config.select(names)), format1.WordedMessage.table] if names else None
    records = monitor.history.read([AlertState, Incident, Delivery, Waiting, format1.WordedMessage, Label], tables)
    found = format1.incidents_in(records)
    found.sort(key=lambda each: (each.closed_at is None, each.last_day, each.opened_at), reverse=True)
    delivered: dict[tuple[str, str], list[Delivery]] = {}
    for delivery in sorted(records.of(Delivery), key=lambda each: each.sent_at):
        for about in delivery.incidents.items():
            delivered.setdefault(about, []).append(delivery)
    unsent = [*format1.convert(records.of(format1.WordedMessage), found)[0], *records.of(Waiting)]
    marks = records.of(Label)
    return [
        IncidentView(
            each,
            delivered.get((each.table, each.key), []),
            [one for one in unsent if (one.table, one.event.incident.key) == (each.table, each.key)],
            [mark for mark in marks if mark.table == each.table and each.day <= mark.day <= each.last_day],
        )
        for each in found
    ]
