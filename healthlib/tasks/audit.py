"""The audit rows: the same as the history's `table_health` view."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, cast

from healthlib.config import Table
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableState
from healthlib.tasks.context import Monitor

if TYPE_CHECKING:
    import pandas as pd

    from healthlib.history.bigquery.store import BigQueryStore

FIELDS = (
    "partition_date",
    "table_full_name",
    "table_type",
    "num_rows",
    "column_name",
    "min_value",
    "max_value",
    "num_empty_values",
    "num_unique_values",
    "selectivity",
    "density",
    "table_name",
)
_NUMBER = re.compile(r"-(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)


def audit_rows(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> Iterator[dict[str, object]]:
    for table in monitor.config.select(names):
        records = monitor.history.read(
            [DayProfile, TableState], [table.name], _span(first and table.step.start(first), last)
        )
        state = records.one(TableState, table.name)
        # The config may have changed since the last run, and it decides which days are the table's.
        for profile in records.profiles(table):
            yield from _rows_of(table, state.full_name if state else table.address, profile)


def _rows_of(table: Table, full_name: str, profile: DayProfile) -> Iterator[dict[str, object]]:
    rows = profile.row_count
    for column in profile.columns:
        empty, unique = column.metrics.get("null_count"), column.metrics.get("cardinality")
        selectivity = unique / rows if rows and unique is not None else None
        density = (rows - empty) / rows if rows and empty is not None else None
        about = profile.day, full_name, table.role, rows, column.name, column.min, column.max
        yield dict(zip(FIELDS, (*about, empty, unique, selectivity, density, table.name), strict=True))


def audit_frame(
    monitor: Monitor, names: Sequence[str] | None = None, first: date | None = None, last: date | None = None
) -> "pd.DataFrame":
    """The same rows as a frame. A history in BigQuery is read with pandas-gbq."""
    import pandas as pd

    history, tables = monitor.history, monitor.config.select(names)
    if monitor.config.settings.history.bigquery and (ids := history.ids([table.name for table in tables])):
        states = history.read([TableState], [table.name for table in tables])
        definitions = {ids[table.name]: states.bound(table).definition for table in tables}
        frame = cast("BigQueryStore", history.store).frame(definitions, _span(first, last))
        frame = frame.reindex(columns=FIELDS).astype(object)
    else:
        frame = pd.DataFrame(audit_rows(monitor, names, first, last), columns=list(FIELDS), dtype=object)
    counts = dict.fromkeys(("num_rows", "num_empty_values", "num_unique_values"), "Int64")
    types = {"partition_date": "datetime64[us]", "selectivity": "float64", "density": "float64", **counts}
    return frame.astype(types).infer_objects()


def _span(first: date | None, last: date | None) -> DayRange | None:
    return DayRange(first or date.min, last or date.max) if first or last else None


def to_csv(rows: Iterable[Mapping[str, object]], fields: Sequence[str] = FIELDS) -> str:
    """CSV that is safe to open in a spreadsheet: text that would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_inert, fields))
    writer.writerows([_inert(row[name]) for name in fields] for row in rows)
    return buffer.getvalue()


def _inert(cell: object) -> object:
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell):
        return cell
    # A spreadsheet that splits at semicolons or tabs starts a new cell after each.
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell)
