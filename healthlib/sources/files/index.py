"""What one run remembers of each file for the next, so that a file that has not changed need not be read."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from healthlib.model.days import local_day
from healthlib.model.profiles import NUMBERS, TIMES, Kind
from healthlib.model.tables import TableCounts
from healthlib.privacy import is_personal
from healthlib.sources.base import ALL_DAYS, Column, Relation
from healthlib.sources.census import null_marks
from healthlib.sources.duckdb.cells.times import Run
from healthlib.sources.duckdb.cells.types import Field
from healthlib.sources.files.schemas import FILE, Schema

DENSE = 20  # numbers that fill one in this many places of their range count up, as ids do

_EPOCH = datetime.fromtimestamp(0, UTC)
_QUARTER = 900  # seconds. Every zone's days begin on one
_REAL = "BETWEEN TIMESTAMP '1000-01-01' AND TIMESTAMP '8999-12-31'"  # any other time stands for "never" or "always"


class Sums(NamedTuple):
    """Of a day. Its times are also hashed apart, as `values` leaves out the stamp that each rebuild writes anew."""

    rows: int
    values: int
    times: int

    def plus(self, other: "Sums | None") -> "Sums":
        return Sums(*map(sum, zip(self, other, strict=True))) if other else self


@dataclass(frozen=True)
class Keys:
    """Enough of a file's keys to rule out that another file has one of them.

    It holds no digest of a key: one of a phone number is undone by trying them all.
    """

    kind: str
    span: tuple[float, float] | None = None  # which the profiles of its days show too


@dataclass(frozen=True)
class Entry:
    stamp: str
    schema: Schema
    days: dict[date, Sums] = field(default_factory=dict)
    rows: int = 0
    undated: int = 0
    keys: Keys | None = None


def dumped(entries: Mapping[str, Entry], basis: str) -> dict[str, Any]:
    schemas = {schema: number for number, schema in enumerate(dict.fromkeys(x.schema for x in entries.values()))}
    return {
        "basis": basis,
        "schemas": [
            [list(astuple(each)) for each in schema if not is_personal(each.name) and not is_personal(each.storage)]
            for schema in schemas
        ],
        "files": {
            name: [
                each.stamp,
                schemas[each.schema],
                {str(day): list(figures) for day, figures in each.days.items()},
                each.rows,
                each.undated,
                each.keys and [each.keys.kind, each.keys.span and list(each.keys.span)],
            ]
            for name, each in entries.items()
        },
    }


def loaded(remembered: Mapping[str, Any], basis: str) -> dict[str, Entry]:
    """Nothing, if it was worked out under other settings."""
    if remembered.get("basis") != basis:
        return {}
    schemas = [tuple(Field(*each) for each in schema) for schema in remembered["schemas"]]
    return {
        name: Entry(
            stamp,
            schemas[schema],
            {date.fromisoformat(day): Sums(*sums) for day, sums in days.items()},
            rows,
            undated,
            keys and Keys(keys[0], keys[1] and tuple(keys[1])),
        )
        for name, (stamp, schema, days, rows, undated, keys) in remembered["files"].items()
    }


def counted(run: Run, relation: Relation, blank: Mapping[int, Entry], zone: ZoneInfo) -> dict[int, Entry]:
    """The entries of the relation's files, by their number, with their rows filled in."""
    assert relation.time
    time, is_instant = relation.time.sql, relation.time.kind is Kind.INSTANT
    moment = f"epoch_us({time}) // {_QUARTER * 10**6}" if is_instant else f"CAST({time} AS DATE)"
    columns = sorted(relation.columns, key=lambda each: each.name)
    cells = (f"{each.sql} IS NULL" if each.name in relation.stamps else each.sql for each in columns)
    values = ", ".join([*cells, *null_marks(columns)])
    times = ", ".join([time, *(each.sql for each in columns if each.kind in TIMES)])
    found = run(
        f"SELECT {FILE}, CASE WHEN {time} {_REAL} THEN {moment} END, count({time}), count(*), "
        f"sum(hash({values}) >> 32), sum(hash({times}) >> 32) "
        f"FROM {relation.sql} WHERE {relation.where or 'true'} GROUP BY 1, 2"
    )
    entries = {number: replace(entry, days={}) for number, entry in blank.items()}
    for number, when, dated, *figures in found:
        entry, sums = entries[number], Sums(*figures)
        entries[number] = replace(entry, rows=entry.rows + sums.rows, undated=entry.undated + sums.rows - dated)
        if when is not None:
            day = local_day(_EPOCH + timedelta(seconds=when * _QUARTER), zone) if is_instant else when
            entry.days[day] = sums.plus(entry.days.get(day))
    return entries


def as_counts(entries: Collection[Entry], marked: Collection[date]) -> TableCounts:
    """Sums do not change when the same rows are written again, in other files. `marked` days have an odd file."""
    days = _by_day(entries)
    checksums = {day: f"{each.rows:x}-{each.values:x}{'-odd' * (day in marked)}" for day, each in days.items()}
    totals = sum(entry.rows for entry in entries), sum(entry.undated for entry in entries)
    return TableCounts({day: each.rows for day, each in days.items()}, checksums, (ALL_DAYS,), *totals)


def differ_in_times_alone(old: Iterable[Entry], new: Iterable[Entry]) -> bool:
    """Whether a day has changed in a way that its checksum does not show."""
    before = _by_day(old)
    return any(day in before and now != before[day] and now[:2] == before[day][:2] for day, now in _by_day(new).items())


def _by_day(entries: Iterable[Entry]) -> dict[date, Sums]:
    days: dict[date, Sums] = {}
    for day, sums in (pair for entry in entries for pair in entry.days.items()):
        days[day] = sums.plus(days.get(day))
    return dict(sorted(days.items()))


def key_kind(key: Column) -> str:
    return "number" if key.kind in NUMBERS else f"{key.kind}"


def keys_of(run: Run, relation: Relation, key: Column, numbers: Collection[int]) -> dict[int, Keys]:
    """Of the relation's files, by their number. Nothing is kept of text, or of numbers that look personal."""
    found = dict.fromkeys(numbers, Keys(key_kind(key)))
    if key.kind not in NUMBERS:
        return found
    rows = f"FROM {relation.sql} WHERE {relation.where or 'true'} AND {key.sql} IS NOT NULL"
    ends = run(f"SELECT {FILE}, count(*), min({key.sql})::VARCHAR, max({key.sql})::VARCHAR {rows} GROUP BY 1")
    for number, count, low, high in ends:
        span = float(low), float(high)
        is_dense = span[1] - span[0] < DENSE * count and count > 1
        # Scattered numbers of 9 to 16 digits may be those of phones, cards or people.
        is_private = is_personal(low) or is_personal(high) or (not is_dense and 1e8 <= span[1] < 1e16)
        if not is_private and all(map(math.isfinite, span)):
            found[number] = Keys(key_kind(key), span)
    return found


def may_share(one: Keys, other: Keys) -> bool:
    return not (one.span and other.span and (one.span[1] < other.span[0] or other.span[1] < one.span[0]))
