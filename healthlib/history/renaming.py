"""Give a table's records a new name."""

import json
from dataclasses import replace
from itertools import chain
from typing import Any

from healthlib.history.records import History
from healthlib.history.store import Entry


def rename_table(history: History, old: str, new: str) -> None:
    """In one write. A record that is moved replaces one of the same kind and key under the new name."""
    if old == new:
        return
    entries: list[Entry] = []
    for entry in chain.from_iterable(history.store.everything()):
        if entry.table not in (old, ""):  # a message of format 1 is under no table, and names its own
            continue
        before = json.loads(entry.body or "")
        after = _renamed(before, old, new)
        body = json.dumps(after, ensure_ascii=False, separators=(",", ":"))
        if entry.table == old:
            entries += [replace(entry, body=None), replace(entry, table=new, body=body)]
        elif after != before:
            entries.append(replace(entry, body=body))
    if entries:
        history.store.write(entries)


def _renamed(value: Any, old: str, new: str, field: str = "") -> Any:
    if isinstance(value, list):
        return [_renamed(each, old, new) for each in value]
    if isinstance(value, dict):
        return {
            new if (field, key) == ("incidents", old) else key: _renamed(each, old, new, key)
            for key, each in value.items()
        }
    return new if (field, value) == ("table", old) else value
