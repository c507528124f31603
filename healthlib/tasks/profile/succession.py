"""Hand a table's history over to its new name, under which runs may have stored things already."""

from dataclasses import replace
from datetime import datetime

from healthlib.config import fingerprint
from healthlib.history import History, Records
from healthlib.incidents.state import FACTS, AlertState, state_of
from healthlib.incidents.transitions import abandoned
from healthlib.model.findings import Ending
from healthlib.model.incidents import Mute
from healthlib.model.messages import Delivery
from healthlib.model.profiles import DayProfile, Reading, chained
from healthlib.model.records import Record
from healthlib.model.tables import AFRESH, Inventory, TableState
from healthlib.model.verdicts import Label

_LATER_WINS: tuple[type[Record], ...] = (Label, Mute, Reading)  # as a second one of the same key always does

Changes = tuple[list[Record], list[Record]]  # to put, and to delete


def hand_over(history: History, old: str, new: str, now: datetime) -> None:
    """The table goes on from where it was under the old name. Nothing measured under either is lost."""
    known = history.read([*FACTS, DayProfile, Inventory, Delivery, Mute, Reading], [old, new])
    put, delete = _days(known, old, new)
    if state := known.one(TableState, old):
        # A run may have taken it to have left the config, which would excuse whatever has happened to its days.
        put.append(replace(state, former_name=old, scope="" if state.scope == AFRESH else state.scope))
    for kind in _LATER_WINS:
        later = {(record.day, record.key) for record in known.of(kind, new)}
        delete += [record for record in known.of(kind, old) if (record.day, record.key) in later]
    delete += [inventory for inventory in known.of(Inventory, new) if known.one(Inventory, old, inventory.key)]
    history.rename(old, new, [*put, *_one_state(known, old, new, now)], delete)


def _days(known: Records, old: str, new: str) -> Changes:
    """The new name's days fill the gaps in the old one's. The rest are kept under a definition of their own."""
    before, since = known.one(TableState, old), known.one(TableState, new)
    if not (before and since):
        return [], []
    continued = before.definitions.get(f"{since.meaning}/{before.origin}")
    taken, days = {(profile.key, profile.day) for profile in known.of(DayProfile, old)}, known.of(DayProfile, new)
    put: list[Record] = []
    for profile in days:
        joined = _under(continued, profile) if continued and profile.key == since.definition else profile
        apart = _under(fingerprint(profile.key, since.profiled_at), profile)
        put.append(apart if (joined.key, joined.day) in taken else joined)
    return put, [*days]


def _under(definition: str, profile: DayProfile) -> DayProfile:
    return chained(replace(version, definition=definition, listed_under=None) for version in profile.versions)


def _one_state(known: Records, old: str, new: str, now: datetime) -> list[Record]:
    """Where both names have an open incident, the earlier goes on, and whoever heard of either hears of its end."""
    before, since = state_of(known, old), state_of(known, new)
    if not before.checkpoint:
        return []
    told: list[Record] = []
    following: AlertState = since
    if before.incident and since.incident:
        heard = (delivery for delivery in known.of(Delivery, new) if delivery.incident == since.incident.key)
        told, following = [replace(delivery, incident=before.incident.key) for delivery in heard], abandoned(since, now)
    # The next run finds anew what is still wrong with the days.
    findings = [
        x if x.ended_at or (x.is_open and following.incident) else x.ended(Ending.UNWATCHED, now)
        for x in following.findings
    ]
    earlier = before if before.incident or not since.incident else abandoned(before, now)
    return [*told, *findings, *following.incidents, *earlier.findings]
