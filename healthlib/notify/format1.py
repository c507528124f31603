"""Format 1 kept a waiting message ready worded. This finds the events that it was made from."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import ClassVar

from healthlib.history import Records
from healthlib.incidents.records import AlertState, Incident, MessageKind
from healthlib.incidents.transitions import Event
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify.records import Waiting


@dataclass(frozen=True)
class WordedMessage:
    KIND: ClassVar[str] = "message"
    table: ClassVar[str] = ""
    day: ClassVar[None] = None

    key: str
    created_at: datetime
    news: MessageKind
    incidents: dict[str, str]  # the key of each, by table
    preview: str
    printed: bool = False
    error: str | None = None


def incidents_in(records: Records) -> list[Incident]:
    return [*(each.incident for each in records.of(AlertState) if each.incident), *records.of(Incident)]


def convert(
    messages: Sequence[WordedMessage], incidents: Iterable[Incident]
) -> tuple[list[Waiting], list[WordedMessage]]:
    """The events, and what is left of messages that are also about the tables of another config."""
    known = {(each.table, each.key): each for each in incidents}
    waiting, left = [], []
    for message in messages:
        for incident in (known[about] for about in message.incidents.items() if about in known):
            key, event = f"{message.key}/{incident.table}", _event(message, incident)
            waiting.append(Waiting(key, message.created_at, event, printed=message.printed, error=message.error))
        if others := {table: key for table, key in message.incidents.items() if (table, key) not in known}:
            left.append(replace(message, incidents=others))
    return waiting, left


def _event(message: WordedMessage, incident: Incident) -> Event:
    # Only the text has the reason, and the findings of earlier days.
    why = re.search(r"^Why: (.+)", message.preview, re.MULTILINE)
    in_digest = f"|{re.escape(incident.table)}, " if message.news is MessageKind.MISSED else ""
    earlier = rf"^• (?:On {in_digest})(\d{{4}}-\d\d-\d\d): (.+)"
    missed = tuple(
        next(
            (each for each in incident.first_findings if (str(each.day), each.message) == (day, text)),
            Verdict(incident.table, date.fromisoformat(day), None, "", "auto", Status.ALERT, Reason.text(text)),
        )
        for day, text in re.findall(earlier, message.preview, re.MULTILINE)
    )
    if message.news is MessageKind.MISSED:
        return Event(message.news, incident, missed=missed or incident.first_findings)
    if message.news is MessageKind.RECOVERED:
        return Event(message.news, incident, missed=missed)
    findings = incident.first_findings if message.news is MessageKind.OPENED else incident.findings
    return Event(message.news, incident, findings, missed, why[1] if why else None)
