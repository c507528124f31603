"""What an older format measured."""

from base64 import b64decode
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

from healthlib.migration.old import Body, OldTable, decoded
from healthlib.model.profiles import DayProfile, Reading, chained
from healthlib.model.records import Record
from healthlib.model.tables import DayVersion, Inventory, LastSql, Remembered, TableState
from healthlib.profiling.readings import attempt_key

_UNKNOWN = datetime.fromtimestamp(0, UTC)  # when a day's rows were counted
_TICK = timedelta(microseconds=1)


def records(table: OldTable) -> Iterator[Record]:
    yield from map(profile, table.all("profile"))
    yield from map(_reading, table.all("reading"))
    yield from map(_inventory, table.all("inventory"))
    if state := table.one("table"):
        yield decoded(TableState, state)
        if state.get("sql"):
            yield LastSql(table.name, state["sql"])
        remembered = table.keyed("inventory").get(state["definition"], {}).get("remembered")
        if remembered and not _has_digests(remembered):
            yield Remembered(table.name, remembered)


def looks_of(body: Body) -> list[Body]:
    """A day's earlier looks, each with only the columns that changed next."""
    return body.get("looks") or list(filter(None, [body.get("first_look")]))


def profile(body: Body) -> DayProfile:
    latest = _version(body)
    looks, columns = [], {column.name: column for column in latest.columns}
    for look in map(_version, reversed(looks_of(body))):
        columns |= {column.name: column for column in look.columns}
        looks.append(replace(look, columns=tuple(columns.values())))
    earlier = {look.since: look for look in looks}
    if before := body.get("before"):
        earlier |= {(good := _version(before)).since: good}
    versions = [earlier[since] for since in sorted(earlier)]
    if versions and versions[-1].since >= latest.since:
        latest = replace(latest, seen_at=versions[-1].since + _TICK)
    return chained([*versions, latest])


def _version(body: Body) -> DayProfile:
    if details := body.get("details"):
        body = body | {
            "details": details | {name: b64decode(details.get(name, "")) for name in ("by_segment", "by_pair")}
        }
    version = decoded(DayProfile, body)
    # JSON wrote a figure that was not finite as null.
    columns = (
        replace(column, metrics={name: figure for name, figure in column.metrics.items() if figure is not None})
        for column in version.columns
    )
    # Equal rows were compared with each other first, so that any column seemed to determine the others.
    if version.details and version.metrics.get("repeated_rows"):
        version = replace(version, details=version.details.without_determining())
    return replace(version, columns=tuple(columns))


def _reading(body: Body) -> Reading:
    reading = decoded(Reading, body)
    return replace(reading, check=attempt_key(reading.check)) if body.get("slot") == "attempt" else reading


def _inventory(body: Body) -> Inventory:
    rows, peaks, swollen = (decoded(dict[date, int], body.get(name, {})) for name in ("rows", "peaks", "swollen"))
    counts = {day: filter(None, (swollen.get(day), peaks.get(day), rows[day])) for day in rows}
    checksums = decoded(dict[date, str], body.get("checksums", {}))
    return replace(
        decoded(Inventory, body),
        versions={day: tuple(DayVersion(_UNKNOWN, count) for count in own) for day, own in counts.items()},
        checksums={day: checksum for day, checksum in checksums.items() if checksum},
        stale_days=frozenset(day for day, checksum in checksums.items() if not checksum),
    )


def _has_digests(remembered: Body) -> bool:
    """Whether it is from when a folder's index kept a third thing of each file's keys: their digests."""
    return any(isinstance(file[-1], list) and len(file[-1]) == 3 for file in remembered.get("files", {}).values())
