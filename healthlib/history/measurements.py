"""Measured days as rows. A new version of a day adds its own row, and one for each column that has changed."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from healthlib.history import custom
from healthlib.history.codecs import Rows
from healthlib.history.columns import Columns, Fields, Type
from healthlib.history.store import Entry
from healthlib.model.catalogue import METRICS, ROWS, Unit
from healthlib.model.details import Details
from healthlib.model.profiles import ColumnProfile, DayProfile, Kind
from healthlib.privacy import MARK

PROFILES, MEASUREMENTS, DETAILS = DayProfile.KIND, "measurements", "details"

# A figure that the catalogue gains is a new column, which the next write adds.
TABLE_FIGURES: Columns = {
    name: Type.INTEGER
    for name, metric in METRICS.items()
    if not metric.kinds and metric.unit is Unit.COUNT and metric is not ROWS
}
COLUMN_FIGURES: Columns = {
    **{name: Type.INTEGER if metric.is_whole else Type.FLOAT for name, metric in METRICS.items() if metric.sql},
    MARK: Type.INTEGER,
}

# Every row begins with these. `is_latest` spares the views a search for the newest.
_VERSION: Columns = {"listed_as": Type.TEXT, "version": Type.INTEGER, "is_latest": Type.BOOLEAN}
_COLUMN: Columns = {
    "position": Type.INTEGER,
    "column_name": Type.TEXT,
    "column_type": Type.TEXT,
    "column_kind": Type.TEXT,
    "min_value": Type.TEXT,
    "max_value": Type.TEXT,
    "rows_by_value": Type.TEXT,
    "error": Type.TEXT,
}
_PROFILE = Fields(
    DayProfile, leave_out=("table", "day", "metrics", "columns", "details", "listed_under", "previous", "custom")
)
_DETAILS = Fields(Details)
_KINDS = {kind.value: kind for kind in Kind}

Values = Sequence[Any]
Version = tuple[str, date | None, int]  # the definition that it is listed under, its day, and its number


class Profiles:
    def __init__(self) -> None:
        self.tables = {
            PROFILES: _VERSION | _PROFILE.columns | TABLE_FIGURES,
            MEASUREMENTS: _VERSION | _COLUMN | COLUMN_FIGURES,
            DETAILS: _VERSION | _DETAILS.columns,
            custom.CUSTOM: _VERSION | custom.COLUMNS,
        }

    def entries(self, record: DayProfile, table_id: str) -> Iterator[Entry]:
        def entry(kind: str, number: int, is_latest: bool, values: Values, name: str = "") -> Entry:
            key = f"{record.key}/{number}/{name}"
            return Entry(kind, table_id, record.day, key, (record.key, number, is_latest, *values))

        versions = record.versions
        for number, version in enumerate(versions):
            figures = _figures(version.metrics, TABLE_FIGURES)
            yield entry(PROFILES, number, version is record, (*_PROFILE.values(version), *figures))
            if version.details:
                yield entry(DETAILS, number, version is record, _DETAILS.values(version.details))
            for key, figure in version.custom.items():
                yield entry(custom.CUSTOM, number, version is record, custom.values_of(key, figure), key)
        for name, changes in _changes(versions).items():
            for number, position, column in changes:
                yield entry(MEASUREMENTS, number, number == changes[-1][0], _column_values(position, column), name)

    def records(self, rows: Rows, table: str) -> Iterator[DayProfile]:
        changed, details, figures = (_by_version(rows[kind]) for kind in (MEASUREMENTS, DETAILS, custom.CUSTOM))
        latest: dict[tuple[str, Any], DayProfile] = {}
        columns: defaultdict[tuple[str, Any], dict[str, tuple[int, ColumnProfile]]] = defaultdict(dict)
        for version, [values] in sorted(_by_version(rows[PROFILES]).items()):
            place = listed_as, day = version[:2]
            columns[place].update((row[1], (row[0], _column(row))) for row in changed[version])
            arguments = _PROFILE.arguments(values)
            latest[place] = DayProfile(
                table=table,
                day=day,  # type: ignore[arg-type]
                metrics=_named(TABLE_FIGURES, values[len(_PROFILE.columns) :]),
                columns=tuple(column for _, column in sorted(columns[place].values(), key=lambda pair: pair[0])),
                details=next((Details(**_DETAILS.arguments(row)) for row in details[version]), None),
                listed_under=None if listed_as == arguments["definition"] else listed_as,
                previous=latest.get(place),
                custom=dict(map(custom.figure_of, figures[version])),
                **arguments,
            )
        return iter(latest.values())


def _changes(versions: Sequence[DayProfile]) -> dict[str, list[tuple[int, int, ColumnProfile]]]:
    """For each column of the last version: each version's number that changed it, its position and its figures."""
    changes: dict[str, list[tuple[int, int, ColumnProfile]]] = {column.name: [] for column in versions[-1].columns}
    for number, version in enumerate(versions):
        for position, column in enumerate(version.columns):
            earlier = changes.get(column.name)
            if earlier is not None and not (earlier and earlier[-1][1:] == (position, column)):
                earlier.append((number, position, column))
    return changes


def _by_version(entries: Sequence[Entry]) -> defaultdict[Version, list[Values]]:
    grouped: defaultdict[Version, list[Values]] = defaultdict(list)
    for entry in entries:
        values = entry.values or ()
        grouped[values[0], entry.day, values[1]].append(values[len(_VERSION) :])
    return grouped


def _column_values(position: int, column: ColumnProfile) -> Values:
    counts = None if column.values is None else json.dumps(column.values, ensure_ascii=False, separators=(",", ":"))
    about = position, column.name, column.type, column.kind.value, column.min, column.max, counts, column.error
    return *about, *_figures(column.metrics, COLUMN_FIGURES)


def _column(values: Values) -> ColumnProfile:
    _, name, column_type, kind, low, high, counts, error = values[: len(_COLUMN)]
    metrics = _named(COLUMN_FIGURES, values[len(_COLUMN) :])
    return ColumnProfile(name, column_type, _KINDS[kind], metrics, low, high, counts and json.loads(counts), error)


def _figures(metrics: Mapping[str, float], columns: Columns) -> list[float | None]:
    assert metrics.keys() <= columns.keys(), "a figure has no column"
    return list(map(metrics.get, columns))


def _named(columns: Columns, values: Values) -> dict[str, Any]:
    return {name: value for name, value in zip(columns, values, strict=True) if value is not None}
