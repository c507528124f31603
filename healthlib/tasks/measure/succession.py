"""Hand a table's history over to its new name, under which runs may have stored things already."""

from dataclasses import replace
from datetime import datetime

from healthlib.config import fingerprint
from healthlib.history import History, Records
from healthlib.history.renaming import rename_table
from healthlib.incidents.records import AlertState, Ending, Mute
from healthlib.incidents.transitions import close
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.records import Record
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label
from healthlib.notify.records import Delivery
from healthlib.tasks.measure.jobs import AFRESH

_LATER_WINS: tuple[type[Record], ...] = (Label, Mute, Reading)  # as a second one of the same key always does


def hand_over(history: History, old: str, new: str, now: datetime) -> None:
    """The table goes on from where it was under the old name. Nothing measured under either is lost."""
    known = history.read([TableState, DayProfile, AlertState, Delivery, *_LATER_WINS], [old, new])
    put, delete = _days(known, old, new)
    if state := known.one(TableState, old):
        # A run may have taken it to have left the config, which would excuse whatever has happened to its days.
        put.append(replace(state, former_name=old, scope="" if state.scope == AFRESH else state.scope))
    for kind in _LATER_WINS:
        later = {record.key for record in known.of(kind, new)}
        delete += [record for record in known.of(kind, old) if record.key in later]
    rename_table(history, old, new, [*put, *_one_incident(known, old, new, now)], delete)


def _days(known: Records, old: str, new: str) -> tuple[list[Record], list[Record]]:
    """The new name's days fill the gaps in the old one's. The rest are kept under a definition of their own."""
    before, since = known.one(TableState, old), known.one(TableState, new)
    if not (before and since):
        return [], []
    continued = before.definitions.get(f"{since.meaning}/{before.origin}")
    taken, days = {profile.key for profile in known.of(DayProfile, old)}, known.of(DayProfile, new)
    put: list[Record] = []
    for profile in days:
        is_present = profile.key.startswith(since.definition)
        joined = replace(profile, definition=continued, listed_under=None) if continued and is_present else profile
        apart = replace(
            profile, definition=fingerprint(profile.key.partition("/")[0], since.profiled_at), listed_under=None
        )
        put.append(apart if joined.key in taken else joined)
    return put, [*days]


def _one_incident(known: Records, old: str, new: str, now: datetime) -> list[Record]:
    """Where both names have one open, the earlier goes on, and whoever heard of either hears of its end."""
    before, since = known.one(AlertState, old), known.one(AlertState, new)
    if not (before and since and (later := since.incident)):
        return []
    if not (earlier := before.incident):
        return [replace(before, incident=later)]
    told = (delivery for delivery in known.of(Delivery, new) if delivery.incidents.get(new) == later.key)
    return [
        close(replace(later, bad_days=()), Ending.UNWATCHED, now),
        *(replace(delivery, incidents={new: earlier.key}) for delivery in told),
    ]
