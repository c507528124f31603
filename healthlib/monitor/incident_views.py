"""Incidents, each with what was sent and said about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from healthlib.incidents.records import Incident, Standing
from healthlib.model import Label
from healthlib.monitor.context import Monitor
from healthlib.notify.records import Delivery, Message


@dataclass(frozen=True)
class IncidentView:
    incident: Incident
    deliveries: list[Delivery]
    unsent: list[Message]
    labels: list[Label]


def incidents(monitor: Monitor, names: Sequence[str] | None = None) -> list[IncidentView]:
    """The open ones, then the past ones, newest first."""
    tables = [*(table.name for table in monitor.config.select(names)), Message.table] if names else None
    records = monitor.history.read([Standing, Incident, Delivery, Message, Label], tables)
    found = [*(each.incident for each in records.of(Standing) if each.incident), *records.of(Incident)]
    found.sort(key=lambda each: (each.closed_at is None, each.last_day, each.opened_at), reverse=True)
    delivered: dict[tuple[str, str], list[Delivery]] = {}
    for delivery in sorted(records.of(Delivery), key=lambda each: each.sent_at):
        for about in delivery.incidents.items():
            delivered.setdefault(about, []).append(delivery)
    unsent, marks = records.of(Message), records.of(Label)
    return [
        IncidentView(
            each,
            delivered.get((each.table, each.key), []),
            [message for message in unsent if message.incidents.get(each.table) == each.key],
            [mark for mark in marks if mark.table == each.table and each.day <= mark.day <= each.last_day],
        )
        for each in found
    ]
