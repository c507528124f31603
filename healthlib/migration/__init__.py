"""The one way from a history of format 1 or 2 to the present one. Nothing else reads their records.

Those formats kept each record as JSON. Format 1 also kept the values of private columns, and did not say which config
a table belongs to.
"""

from collections.abc import Iterable, Iterator

from healthlib.config import Config
from healthlib.history.owners import Claim
from healthlib.history.schema import entries_of
from healthlib.history.secrets import Rules, Secrets
from healthlib.history.store import Entry, OldEntry, unreadable
from healthlib.migration import measured, messages
from healthlib.migration.judged import Judged
from healthlib.migration.neighbours import with_neighbours
from healthlib.migration.old import OldTable, decoded
from healthlib.model.incidents import Mute
from healthlib.model.messages import Run
from healthlib.model.profiles import DayProfile
from healthlib.model.records import Record
from healthlib.model.tables import KeptShape, Spend


def convert(config: Config, place: str, tables: Iterable[list[OldEntry]]) -> Iterator[Entry]:
    """What belongs to no table comes first, as its name is ""."""
    shared, claims = OldTable("", "", [], place), dict[str, Claim]()
    for entries in tables:
        table_id = entries[0].table
        if not table_id:
            shared = OldTable("", "", entries, place)
            claims = _claims(shared)
        claim = claims.setdefault(table_id, Claim(table_id, table_id))
        table = OldTable(table_id, claim.name, entries, place)
        try:
            records = _records(table, shared)
        except (KeyError, TypeError, ValueError):
            raise unreadable("healthlib_entries", claim.name, place) from None
        if not claim.config:  # so no release that knew of private columns has written it
            records = _without_private_values(config, claim.name, records)
        ids = {other.name: other.key for other in claims.values() if other.config == claim.config}
        rows = entries_of(records, lambda name, ids=ids: ids.get(name, name))  # type: ignore[misc]
        yield from {entry.identity: entry for entry in rows}.values()
    yield from entries_of(claims.values(), str)


def _claims(shared: OldTable) -> dict[str, Claim]:
    """They say of no table that it has been scrubbed, so each config looks through its own once more."""
    try:
        return {key: decoded(Claim, body | {"key": key}) for key, body in shared.keyed("owner").items()}
    except (TypeError, ValueError):
        raise unreadable("healthlib_entries", "", shared.place) from None


def _records(table: OldTable, shared: OldTable) -> list[Record]:
    judged = Judged(table)
    return [
        *measured.records(table),
        *judged.records(),
        *messages.records(table, shared, judged.incidents),
        *(decoded(Mute, body) for body in table.all("mute")),
        *(decoded(KeptShape, body) for body in table.all("shape")),
        *(decoded(Spend, body) for body in table.all("spend")),
        *(decoded(Run, body) for body in table.all("run")),
        *messages.drafts(table),
    ]


def _without_private_values(config: Config, name: str, records: list[Record]) -> list[Record]:
    table = with_neighbours(config).get(name)
    profiles = [record for record in records if isinstance(record, DayProfile)]
    secrets = Secrets(name, Rules.of(table) if table else Rules(), profiles)
    return list(map(secrets.record, records))
