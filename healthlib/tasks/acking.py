"""Say who has an open incident. It stays open, and its reminders stop."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import uuid4

from healthlib.errors import ConfigError
from healthlib.incidents.state import FACTS, state_of
from healthlib.model.acks import Ack
from healthlib.model.findings import topic
from healthlib.model.incidents import Incident
from healthlib.tasks.context import Monitor
from healthlib.tasks.triage import MAX_NOTE

MAX_NAME = 100


def take(monitor: Monitor, names: Sequence[str], by: str, note: str = "") -> list[Ack]:
    """The open incidents of those tables that have one. Said again by the same person, it adds a note."""
    if not by.strip():
        raise ConfigError("Say who takes it.")
    return _say(monitor, names, by, note, gives_back=False)


def give_back(monitor: Monitor, names: Sequence[str], by: str = "", note: str = "") -> list[Ack]:
    """Those that someone has. Their reminders go on."""
    return _say(monitor, names, by, note, gives_back=True)


def taken(monitor: Monitor, names: Sequence[str] | None = None) -> list[Ack]:
    """Of each open incident that someone has."""
    return [held for _, held, _ in _open(monitor, names) if held]


def _say(monitor: Monitor, names: Sequence[str], by: str, note: str, gives_back: bool) -> list[Ack]:
    by, note = " ".join(by.split()), note.strip()
    if len(by) > MAX_NAME or len(note) > MAX_NOTE:
        raise ConfigError(f"A name has at most {MAX_NAME} characters, and a note {MAX_NOTE:,}. Shorten it.")
    if not (found := _open(monitor, names)) and not gives_back:
        raise ConfigError(f"No incident is open for {', '.join(names)}. `healthlib alert` opens one for a finding.")
    acks = []
    for incident, held, count in found:
        key, topics = f"{count:06}/{uuid4().hex}", tuple(dict.fromkeys(map(topic, incident.findings)))
        ack = Ack(incident.table, key, incident.key, monitor.now(), by, note, gives_back, topics)
        if not gives_back:
            acks.append(ack)
        elif held:
            acks.append(replace(ack, by=by or held.by))
    monitor.history.write(acks)
    return acks


def _open(monitor: Monitor, names: Sequence[str] | None) -> list[tuple[Incident, Ack | None, int]]:
    """Each incident with who has it, and how much has been said of its table."""
    tables = monitor.config.select(names)
    incidents = {incident.table: incident for incident in monitor.history.get(Incident) if not incident.closed_at}
    roots = dict.fromkeys(_told_as(table.name, incidents) for table in tables if table.name in incidents)
    facts = monitor.history.read(FACTS, list(roots))
    states = (state_of(facts, monitor.config.tables.get(name, name)) for name in roots)
    return [(state.incident, state.incident.ack, len(state.acks)) for state in states if state.incident]


def _told_as(name: str, incidents: Mapping[str, Incident]) -> str:
    """An incident that has joined another has no message and no reminder of its own, so it is that one."""
    cause = incidents[name].cause
    return cause if cause and cause in incidents else name
