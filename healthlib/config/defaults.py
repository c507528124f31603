"""A table's keys, from `[defaults]` and from the layers that override it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from healthlib.config.sections import Reference, Section
from healthlib.config.settings import TableKeys
from healthlib.model.days import Period

Keys = dict[str, Any]  # of a table, as they are written

EMPTY = ""  # as a value, it undoes a lower layer's


class Refinements(Section):
    """`[tables]` before anything is inherited."""

    tables: dict[Reference, TableKeys]


def layered(*layers: Mapping[str, Any]) -> Keys:
    """Each layer wins over those before it. A file and a source displace each other."""
    keys: Keys = {}
    for layer in layers:
        displaced = ("source", "table") if layer.get("file") else ("file",) if layer.get("source") else ()
        keys = {key: value for key, value in keys.items() if key not in displaced} | dict(layer)
    return keys


def filled(keys: Mapping[str, Any]) -> Keys:
    """An unknown key stays, to be refused."""
    return {key: value for key, value in keys.items() if value != EMPTY or key not in TableKeys.model_fields}


def fitted(keys: Keys, own: Mapping[str, Any]) -> Keys:
    """Without the inherited keys that mean nothing for this table, such as a period where there is no time."""
    keys = dict(keys)
    if not keys.get("time_column") and "period" not in own:
        keys.pop("period", None)
    with suppress(ValueError):  # a wrong period is refused with the other keys
        period = Period.parse(str(keys.get("period", "day")))
        if period.name != "week" and "week_start" not in own:
            keys.pop("week_start", None)
        if period.length == 1 and "period_start" not in own:
            keys.pop("period_start", None)
    if keys.get("time_column") and "versions" not in own:
        keys.pop("versions", None)
    if keys.get("profile") is False and "references" not in own:
        keys.pop("references", None)
    return keys


def with_defaults(own: Mapping[str, Any], defaults: Mapping[str, Any]) -> Keys:
    return fitted(filled(layered(defaults, own)), own)
