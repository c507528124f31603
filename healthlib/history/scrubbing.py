"""Take the values of private columns out of what is stored of a table.

Every step can be repeated, and what says that it is done is written last. A run that dies leaves the rest to the next.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from healthlib.history.owned import OwnedStore
from healthlib.history.owners import Claim
from healthlib.history.records import Records
from healthlib.history.schema import CACHES, kinds_of
from healthlib.history.secrets import Rules, Secrets
from healthlib.model.findings import Finding
from healthlib.model.incidents import Incident
from healthlib.model.messages import Delivery, Waiting
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.records import Record
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label
from healthlib.privacy.figures import BY_VALUES, MARK

_UNFINISHED = "unfinished"  # its rows are scrubbed, and those that they replaced may linger in the database
_OWN: tuple[type[Record], ...] = (DayProfile, Reading, TableState, Finding, Incident, Label)
_MESSAGES: tuple[type[Record], ...] = (Waiting, Delivery)  # one about another table may tell of this one too


def due(store: OwnedStore) -> list[str]:
    """The config's tables that were stored under other settings, or other lists of words."""
    claims, ids = store.claims, store.ids()
    stored = {name: claims[ids[name]] for name in store.owner.privacy if ids[name] in claims}
    return [name for name, claim in stored.items() if claim.scrubbed_for != store.owner.privacy[name]]


def newly_private(store: OwnedStore, records: Sequence[Record]) -> list[Claim]:
    """Claims that make tables due, where new days show by a column's values that it is private."""
    marked: defaultdict[str, set[str]] = defaultdict(set)
    for profile in (record for record in records if isinstance(record, DayProfile)):
        marked[profile.table].update(column.name for column in profile.columns if column.metrics.get(MARK) == BY_VALUES)
    ids, claims = store.ids(marked), []
    for name, columns in marked.items():
        claim = store.claims.get(ids[name])
        if claim and not columns.issubset(claim.private_columns):
            claims.append(
                replace(claim, scrubbed_for="", private_columns=tuple(sorted({*columns, *claim.private_columns})))
            )
    return claims


def scrub(store: OwnedStore, rules: Mapping[str, Rules]) -> None:
    """Of the tables that have `rules`."""

    def claim_of(name: str) -> Claim:
        return store.claims[store.ids()[name]]

    # Looking takes no lock, so a reader waits for a run only where there is something to remove.
    exposed = [name for name in rules if _changes(store, name, rules[name])]
    if exposed or any(claim_of(name).scrubbed_for == _UNFINISHED for name in rules):
        with store.exclusive():
            for name in exposed:
                changes = _changes(store, name, rules[name])
                clean, stored = [new for _, new in changes], [old for old, _ in changes]
                store.amend(clean, stored, [replace(claim_of(name), scrubbed_for=_UNFINISHED)])
            if cached := store.entries(CACHES, list(rules), None):
                store.store.write([entry.deletion for entry in cached])
            store.store.compact()
    store.amend([], [], [replace(claim_of(name), scrubbed_for=store.owner.privacy[name]) for name in rules])


def _changes(store: OwnedStore, name: str, rules: Rules) -> list[tuple[Record, Record]]:
    """Each record that holds something private, with what should replace it."""
    own = _read(store, _OWN, [name])
    secrets = Secrets(name, rules, own.of(DayProfile))
    records = [record for kind in _OWN for record in own.of(kind)]
    if not secrets.are_none:
        messages = _read(store, (*_MESSAGES, Incident, Finding), None)
        reached = {(incident.table, incident.key) for incident in messages.of(Incident) if name in incident.affected}
        records += messages.of(Waiting)
        records += [finding for finding in messages.of(Finding) if finding.item == name != finding.table]
        sent = messages.of(Delivery)  # each table of a message has a copy of its text
        texts = {copy.preview for copy in sent if copy.table == name or (copy.table, copy.incident) in reached}
        records += [copy for copy in sent if copy.preview in texts]
    return [(record, clean) for record in records if (clean := secrets.record(record)) != record]


def _read(store: OwnedStore, kinds: Sequence[type[Record]], tables: Sequence[str] | None) -> Records:
    return store.records(store.entries(kinds_of(kinds), tables, None))
