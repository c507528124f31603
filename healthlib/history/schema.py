"""The tables of a history, and the records that each holds."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from healthlib.history.codecs import Cached, Codec, Inventories, OneRow
from healthlib.history.columns import Columns, Type
from healthlib.history.measurements import Profiles
from healthlib.history.owners import Claim
from healthlib.history.store import Entry
from healthlib.model.acks import Ack
from healthlib.model.findings import Finding
from healthlib.model.incidents import Checkpoint, Incident, Mute
from healthlib.model.messages import Delivery, Run, Waiting
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.records import Record, Rename
from healthlib.model.tables import Inventory, KeptShape, Spend, TableState
from healthlib.model.verdicts import Label

_MEASURED = (Claim, TableState, KeptShape, Reading, Spend)
_JUDGED = (Finding, Incident, Checkpoint, Run)
_SAID = (Label, Mute, Ack, Waiting, Delivery)
_CODECS: dict[type, Codec] = {
    DayProfile: Profiles(),
    Inventory: Inventories(),
    **{record_type: OneRow(record_type) for record_type in (*_MEASURED, *_JUDGED, *_SAID)},
}

# Deleting their rows costs only time.
CACHES = ("source_cache", "sql_cache", "summary_cache", "draft_cache", "reference_cache", "pattern_cache")

KEY: Columns = {"table_id": Type.TEXT, "day": Type.DATE, "key": Type.TEXT}  # the first columns of every table
SCHEMA: dict[str, Columns] = {
    **{kind: columns for codec in _CODECS.values() for kind, columns in codec.tables.items()},
    **dict.fromkeys(CACHES, Cached.COLUMNS),
}


@cache
def codec_of(record_type: Any) -> Codec:
    return Cached(record_type) if record_type.KIND in CACHES else _CODECS[record_type]


def kinds_of(record_types: Iterable[type[Record]]) -> list[str]:
    return [kind for record_type in record_types for kind in codec_of(record_type).tables]


def entries_of(records: Iterable[Record], id_of: Rename) -> Iterator[Entry]:
    for record in records:
        stored = record.renamed(id_of) if hasattr(record, "renamed") else record
        yield from codec_of(type(record)).entries(stored, id_of(record.table))
