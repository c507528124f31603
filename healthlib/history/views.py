"""The views that BI tools read, written once for every database that holds a history."""

from collections.abc import Sequence

from healthlib.history.columns import Type
from healthlib.history.custom import CUSTOM
from healthlib.history.dialect import HistoryDialect
from healthlib.history.measurements import MEASUREMENTS, PROFILES
from healthlib.history.owners import Claim
from healthlib.model.catalogue import PUBLIC, Metric
from healthlib.model.custom import MAX_BY
from healthlib.model.findings import Finding
from healthlib.model.profiles import NUMBERS
from healthlib.model.tables import TableState

VIEWS = ("table_health", "table_metrics", "table_metric_groups", "table_findings")
PRESENT = "days.listed_as = states.definition"


def views(dialect: HistoryDialect) -> dict[str, str]:
    return dict(zip(VIEWS, (query(dialect) for query in (health, _metrics, _groups, _findings)), strict=True))


def health(dialect: HistoryDialect, wanted: str = PRESENT) -> str:
    """`wanted` is a condition on `days` and `states`."""
    rows = f"NULLIF(CAST(days.row_count AS {dialect.types[Type.FLOAT]}), 0)"
    return f"""SELECT days.day AS partition_date, states.full_name AS table_full_name, states.role AS table_type,
    days.row_count AS num_rows, cells.column_name, cells.min_value, cells.max_value,
    cells.null_count AS num_empty_values, cells.cardinality AS num_unique_values,
    cells.cardinality / {rows} AS selectivity, (days.row_count - cells.null_count) / {rows} AS density,
    names.name AS table_name
FROM {_cells(dialect, wanted)}"""


def _metrics(dialect: HistoryDialect) -> str:
    of_rows = [metric for metric in PUBLIC.values() if not metric.kinds]
    of_columns = [metric for metric in PUBLIC.values() if metric.kinds]
    no_column = f"CAST(NULL AS {dialect.types[Type.TEXT]})"
    whole = _measured(dialect, of_rows, "days", no_column, _days(dialect, PRESENT))
    columns = _measured(dialect, of_columns, "cells", "cells.column_name", _cells(dialect, PRESENT))
    custom = (
        f"SELECT names.name, days.day, {no_column}, custom.name, custom.value, names.config FROM {_custom(dialect)}"
    )
    return f"SELECT * FROM ({whole}\nUNION ALL {columns}\nUNION ALL {custom}) AS measured WHERE value IS NOT NULL"


def _groups(dialect: HistoryDialect) -> str:
    """An element is a group's value, its rows, and then its names."""
    value, rows, *names = (dialect.json_value.format("element", f"$[{at}]") for at in range(2 + MAX_BY))
    by = (dialect.json_value.format(f"custom.{dialect.quote('by')}", f"$[{at}]") for at in range(MAX_BY))
    groups = (
        f"{column} AS by_{at}, {name} AS group_{at}" for at, (column, name) in enumerate(zip(by, names, strict=True), 1)
    )
    return f"""SELECT names.name AS table_name, days.day, custom.name AS metric, {", ".join(groups)},
    CAST({value} AS {dialect.types[Type.FLOAT]}) AS value, CAST({rows} AS {dialect.types[Type.INTEGER]}) AS row_count,
    names.config AS config_name
FROM {_custom(dialect)}
CROSS JOIN {dialect.elements.format("custom.by_group")}"""


def _custom(dialect: HistoryDialect) -> str:
    """The custom metrics, as the config defined them at the last run."""
    return f"""{_days(dialect, PRESENT)}
JOIN {dialect.rows(CUSTOM)} AS custom ON custom.table_id = days.table_id
    AND custom.day = days.day AND custom.listed_as = days.listed_as AND custom.is_latest
    AND custom.name IS NOT NULL AND STRPOS(states.custom, custom.figure) > 0"""


def _findings(dialect: HistoryDialect) -> str:
    """Of a finding that ended and came back, the latest."""
    column, check = map(dialect.quote, ("column", "check"))
    series = f"table_id, day, {check}, {column}, metric, item, segment"
    return f"""SELECT names.name AS table_name, reported.day, reported.{column} AS column_name, reported.metric,
    reported.value, reported.low, reported.high, reported.expected, reported.sentence AS message,
    reported.{check} AS check_name, reported.category, reported.segment, names.config AS config_name
FROM (
    SELECT *, ROW_NUMBER() OVER (PARTITION BY {series} ORDER BY ended_at IS NULL DESC, reported_at DESC) AS recency
    FROM {dialect.rows(Finding.KIND)} AS findings WHERE reported_at IS NOT NULL AND status = 'alert'
) AS reported
JOIN {dialect.rows(Claim.KIND)} AS names ON names.key = reported.table_id
WHERE reported.recency = 1"""


def _days(dialect: HistoryDialect, wanted: str) -> str:
    return f"""{dialect.rows(PROFILES)} AS days
JOIN {dialect.rows(TableState.KIND)} AS states ON states.table_id = days.table_id AND days.is_latest AND {wanted}
JOIN {dialect.rows(Claim.KIND)} AS names ON names.key = days.table_id"""


def _cells(dialect: HistoryDialect, wanted: str) -> str:
    return f"""{_days(dialect, wanted)}
JOIN {dialect.rows(MEASUREMENTS)} AS cells ON cells.table_id = days.table_id
    AND cells.day = days.day AND cells.listed_as = days.listed_as AND cells.is_latest"""


def _measured(dialect: HistoryDialect, metrics: Sequence[Metric], holder: str, column: str, rows: str) -> str:
    """A row for each of the metrics and each of `rows`, whose figures are in the table `holder`."""
    figures = dict.fromkeys(
        name for metric in metrics for name in (metric.derive.figures if metric.derive else [metric.name])
    )
    stored = ", ".join(f"{_figure(dialect, holder, name)} AS {name}" for name in figures)
    names = " UNION ALL ".join(f"SELECT '{metric.name}' AS metric" for metric in metrics)
    values = "\n    ".join(f"WHEN '{metric.name}' THEN {metric.derive or metric.name}" for metric in metrics)
    return f"""SELECT table_name, day, column_name, metric, CASE metric
    {values}
END AS value, config_name
FROM (SELECT names.name AS table_name, days.day, {column} AS column_name, names.config AS config_name, {stored}
FROM {rows}) AS figures
CROSS JOIN ({names}) AS metrics"""


def _figure(dialect: HistoryDialect, holder: str, name: str) -> str:
    number = f"CAST({{}} AS {dialect.types[Type.FLOAT]})".format
    if name in PUBLIC and PUBLIC[name].exact:  # it is stored as text, whatever the kind of column
        kinds = ", ".join(f"'{kind}'" for kind in sorted(NUMBERS))
        return f"CASE WHEN {holder}.column_kind IN ({kinds}) THEN {number(f'{holder}.{name}_value')} END"
    return number(f"{'days' if name == 'row_count' else holder}.{name}")
