"""The damage that an older format knew of, as findings."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime

from healthlib.checks.whole_table.damage import LOST_ROWS, finding_of, lost_days
from healthlib.migration import old
from healthlib.migration.old import Body, OldTable, decoded
from healthlib.model.days import DayRange, Period
from healthlib.model.findings import Ending, Finding
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import Damage
from healthlib.model.verdicts import Label

_EARLIER = "earlier"  # the definition of what was found under other settings


def findings_and_labels(table: OldTable) -> tuple[list[Finding], list[Label]]:
    """A label named the damage that it accepted by a copy of it."""
    state = table.one("table")
    standing = list(_standing(table, state)) if state else []
    findings, labels = list(standing), []
    for body in table.all("label"):
        keys = []
        for copy in body.get("damage", ()):
            damage = decoded(Damage, copy)
            if copy in state.get("damage", ()):  # no run has taken it in yet
                parts = [part for part in standing if part.series_key == damage.series_key]
            else:
                at = datetime.fromisoformat(state["profiled_at"])
                parts = [finding_of(x, table.name, _EARLIER, at).ended(Ending.LABELLED, at) for x in _by_day(damage)]
                findings += parts
            keys += [part.key for part in parts]
        unaccepted = list(map(old.series_key, body.get("unaccepted", ())))
        labels.append(decoded(Label, body | {"damage": keys, "unaccepted": unaccepted}))
    return findings, labels


def _standing(table: OldTable, state: Body) -> Iterator[Finding]:
    at, definition = datetime.fromisoformat(state["profiled_at"]), state["definition"]
    shown = {damage.series_key: damage for damage in decoded(list[Damage], state.get("damage", []))}
    own = [part for part in _parts(table.keyed("inventory").get(definition, {})) if part.series_key in shown]
    for part in own:
        versions = tuple((days.first, _good_version(table, definition, days.first) or at) for days in part.days)
        part = replace(part, noticed=shown[part.series_key].noticed, good_versions=versions)
        yield finding_of(part, table.name, definition, at)
    for series_key in shown.keys() - {part.series_key for part in own}:
        yield from (finding_of(part, table.name, _EARLIER, at) for part in _by_day(shown[series_key]))


def _parts(inventory: Body) -> list[Damage]:
    lost, rows = (decoded(dict[date, int], inventory.get(name, {})) for name in ("lost", "rows"))
    others = decoded(list[Damage], [*inventory.get("rewritten", ()), *inventory.get("size_damage", ())])
    return [*lost_days(lost, rows, decoded(Period, inventory.get("period", {}))), *others]


def _by_day(damage: Damage) -> list[Damage]:
    """Where only their sum is known, lost rows are shared out evenly."""
    days = [DayRange(day, day, days.period) for days in damage.days for day in days]
    share = len(days) if damage.metric == LOST_ROWS else 1
    parts = [replace(damage, days=(day,), before=damage.before / share, after=damage.after / share) for day in days]
    return parts or [damage]


def _good_version(table: OldTable, definition: str, day: date) -> datetime | None:
    body = table.keyed("profile").get(f"{definition}/{day}")
    return decoded(DayProfile, (body.get("before") or body) | {"details": None}).since if body else None
