"""The messages of an older format, sent and unsent, and the drafts that it showed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from healthlib.checks.tuning.drafts import Shown, Tried
from healthlib.migration.judged import incident_of
from healthlib.migration.old import Body, OldTable, decoded, verdicts
from healthlib.model.incidents import Event, Incident, MessageKind
from healthlib.model.messages import Delivery, Waiting
from healthlib.model.reasons import Reason
from healthlib.model.records import Record
from healthlib.model.verdicts import Status, Verdict


def records(table: OldTable, shared: OldTable, incidents: Sequence[Incident]) -> Iterator[Record]:
    """Format 1 kept one record of a message for all its tables, under none of them."""
    if not table.id:
        return
    yield from map(_waiting, table.all("event"))
    for body in table.all("delivery"):
        yield decoded(Delivery, body | {"incident": next(iter(body["incidents"].values()))})
    for body in shared.all("delivery"):
        if key := body["incidents"].get(table.id):
            own = {"table": table.name, "incident": key, "preview": _own_lines(body, table.name)}
            yield decoded(Delivery, body | own)
    for body in shared.all("message"):
        for incident in incidents:
            if incident.key == body["incidents"].get(table.id):
                event = _event_behind(MessageKind(body["news"]), body["preview"], incident)
                yield decoded(Waiting, body | {"key": f"{body['key']}/{table.name}", "event": event, "channel": ""})


def drafts(table: OldTable) -> Iterator[Record]:
    yield from (decoded(Shown, body) for body in table.all("shown"))
    yield from (decoded(Tried, body) for body in table.all("tried"))


def _own_lines(message: Body, table: str) -> str:
    """Those of other tables may hold their private values."""
    headline, *lines = message["preview"].split("\n")
    if len(message["incidents"]) > 1:
        lines = [line for line in lines if re.match(rf"• {re.escape(table)}[,: ]", line)]
    return "\n".join([headline, *lines])


def _waiting(body: Body) -> Waiting:
    old = body["event"]
    findings = {name: verdicts(old.get(name, ())) for name in ("findings", "missed", "effects")}
    event = decoded(Event, old | findings | {"incident": incident_of(old["incident"])})
    return decoded(Waiting, body | {"event": event})


def _event_behind(news: MessageKind, text: str, incident: Incident) -> Event:
    """Format 1 kept a waiting message ready worded. Only its text has the reason, and the findings of earlier days."""
    in_digest = f"|{re.escape(incident.table)}, " if news is MessageKind.MISSED else ""
    lines = re.findall(rf"^• (?:On {in_digest})(\d{{4}}-\d\d-\d\d): (.+)", text, re.MULTILINE)
    missed = tuple(_finding_behind(date.fromisoformat(day), sentence, incident) for day, sentence in lines)
    if news is MessageKind.MISSED:
        return Event(news, incident, missed=missed or incident.first_findings)
    if news is MessageKind.RECOVERED:
        return Event(news, incident, missed=missed)
    event = Event(news, incident, incident.first_findings if news is MessageKind.OPENED else incident.findings, missed)
    why = re.search(r"^Why: (.+)", text, re.MULTILINE)
    return replace(event, why=why[1]) if why else event


def _finding_behind(day: date, sentence: str, incident: Incident) -> Verdict:
    known = (finding for finding in incident.first_findings if (finding.day, finding.message) == (day, sentence))
    return next(known, Verdict(incident.table, day, None, "", "auto", Status.ALERT, Reason.text(sentence)))
