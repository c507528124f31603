"""Give a table a new name in its records, and in those of other tables."""

import json
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from healthlib.history.migrations import SCRUBBED
from healthlib.history.records import History, entries_of
from healthlib.history.store import Entry, fields_of
from healthlib.model.profiles import DayProfile, Reading
from healthlib.model.records import Record

_ACROSS = ("compare", "references")  # the checks whose item is another table, or a column of one


def rename_table(
    history: History, old: str, new: str, put: Iterable[Record] = (), delete: Iterable[Record] = ()
) -> None:
    """In one write, which applies `put` and `delete` first.

    A record that is moved replaces one of the same kind and key under the new name.
    """
    if old == new:
        return
    edits = {_identity(entry): entry for entry in entries_of(put, delete)}
    # That the new name's records were scrubbed says nothing of those that join them.
    edits[SCRUBBED, new, ""] = Entry(SCRUBBED, new, "", None, None)
    stored = (entry for batch in history.store.everything() for entry in batch if _identity(entry) not in edits)
    changed, moved = list(edits.values()), []
    for entry in chain(stored, (entry for entry in edits.values() if entry.body)):
        if entry.table != old and entry.kind in (DayProfile.KIND, Reading.KIND):  # these name no other table
            continue
        before = fields_of(entry, history.store.place)
        after = _renamed(before, old, new)
        body = json.dumps(after, ensure_ascii=False, separators=(",", ":"))
        if entry.table == old:
            changed.append(replace(entry, body=None))
            moved.append(replace(entry, table=new, body=body))
        elif after != before:
            changed.append(replace(entry, body=body))
    history.store.write(list({_identity(entry): entry for entry in (*changed, *moved)}.values()))


def _identity(entry: Entry) -> tuple[str, str, str]:
    return entry.kind, entry.table, entry.key


def _renamed(value: Any, old: str, new: str, field: str = "") -> Any:
    if isinstance(value, list) and len(value) >= 4 and value[0] in _ACROSS and field != "affected":  # a series' key
        return [*value[:3], _item(value[0], value[3], old, new), *value[4:]]
    if isinstance(value, list):
        return [_renamed(each, old, new, field if field == "affected" else "") for each in value]
    if isinstance(value, dict) and field != "segment":
        if value.get("check") in _ACROSS and "item" in value:
            value = value | {"item": _item(value["check"], value["item"], old, new)}
        return {
            new if (field, key) == ("incidents", old) else key: _renamed(
                each, old, new, "cause" if field == "explained" else key
            )
            for key, each in value.items()
        }
    return new if field in ("table", "cause", "affected") and value == old else value


def _item(check: str, item: Any, old: str, new: str) -> Any:
    name = item.rpartition(".")[0] if check == "references" and isinstance(item, str) else item
    return new + item.removeprefix(old) if name == old else item
