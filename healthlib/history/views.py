"""The views that BI tools read, written once for every database that holds a history."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

from numpy.lib.mixins import NDArrayOperatorsMixin

from healthlib.model.catalogue import PUBLIC, Metric, Stored
from healthlib.model.profiles import NUMBERS

# What a formula of the catalogue may call. NULL stands for NaN.
_FUNCTIONS = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / NULLIF({1}, 0))",
    "negative": "(-({0}))",
    "absolute": "ABS({0})",
    "power": "POWER({0}, {1})",
    "exp": "EXP({0})",
    "sqrt": "SQRT(CASE WHEN {0} >= 0 THEN {0} END)",
    "log": "LN(CASE WHEN {0} > 0 THEN {0} END)",
    "maximum": "CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END",
    "minimum": "CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END",
    "nan_to_num": "COALESCE({0}, 0)",
}


class _Sql(NDArrayOperatorsMixin):
    """Passed to a formula in place of an array, it comes back as that formula in SQL."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text

    def __array_ufunc__(self, function: Any, method: str, *operands: Any, **options: Any) -> "_Sql":
        return _Sql(_FUNCTIONS[function.__name__].format(*operands))

    def __array_function__(self, function: Any, types: object, operands: Any, options: object) -> "_Sql":
        return self.__array_ufunc__(function, "", *operands)


class _Figures(dict[str, _Sql]):
    """It notes the stored figures that formulas ask for."""

    def __missing__(self, name: str) -> _Sql:
        return self.setdefault(name, _Sql(f"stored_{name}"))


@dataclass(frozen=True)
class Views:
    """The statements, from how a database spells things."""

    entries: Callable[[str], str]  # the live entries that meet a condition
    text: str  # the text at the path {1} in the JSON {0}
    json: str  # the JSON there, as text
    items: str  # the array at the path {1} in the JSON {0}
    each: str  # the rows of the query {0}, once for each `item` of the array {1}
    float_type: str
    leave_out: str  # the keyword after * for columns to leave out

    def all(self) -> dict[str, str]:
        return {"table_health": self.health(), "table_metrics": self.metrics(), "table_findings": self.findings()}

    def health(self, condition: str = "TRUE") -> str:
        rows, empty, unique = (
            f"CAST({self.text.format(*place)} AS INT64)"
            for place in (("body", "row_count"), ("item", "metrics.null_count"), ("item", "metrics.cardinality"))
        )
        days = f"SELECT *, {rows} AS num_rows FROM ({self._profiles(condition)}) AS profiles"
        return f"""SELECT day AS partition_date, table_full_name, table_type, num_rows,
    {self._texts("item", column_name="name", min_value="min", max_value="max")},
    {empty} AS num_empty_values, {unique} AS num_unique_values,
    {unique} / NULLIF(num_rows, 0) AS selectivity, (num_rows - {empty}) / NULLIF(num_rows, 0) AS density, table_name
FROM ({self.each.format(days, self.items.format("body", "columns"))}) AS cells"""

    def metrics(self) -> str:
        days = f"SELECT *, {self._number('body', 'row_count')} AS row_count FROM ({self._profiles()}) AS profiles"
        cells = self.each.format(days, self.items.format("body", "columns"))
        whole = self._measured(days, "body", (each for each in PUBLIC.values() if not each.kinds))
        columns = self._measured(cells, "item", (each for each in PUBLIC.values() if each.kinds))
        return self._with_config(f"SELECT * FROM ({whole} UNION ALL {columns}) AS measured WHERE value IS NOT NULL")

    def findings(self) -> str:
        days = self.entries("kind = 'findings'")
        numbers = ", ".join(f"{self._number('item', name)} AS {name}" for name in ("value", "low", "high", "expected"))
        return self._with_config(f"""SELECT table_name AS stored_as, {self._texts("item", table_name="table")}, day,
    {self._texts("item", column_name="column", metric="metric")}, {numbers},
    {self._texts("item", message="message", check_name="check", category="item")},
    {self.json.format("item", "segment")} AS segment
FROM ({self.each.format(days, self.items.format("body", "verdicts"))}) AS found""")

    def _profiles(self, condition: str = "TRUE") -> str:
        """The days that are listed under each table's present definition."""
        return f"""SELECT profile.table_name AS stored_as, profile.day, profile.body,
    {self._texts("state.body", table_name="table", table_full_name="full_name", table_type="role")}
FROM ({self.entries(f"kind = 'profile' AND {condition}")}) AS profile
JOIN ({self.entries("kind = 'table' AND day IS NULL")}) AS state ON profile.table_name = state.table_name
    AND STARTS_WITH(profile.key, {self.text.format("state.body", "definition")} || '/')"""

    def _measured(self, rows: str, json: str, metrics: Iterable[Metric]) -> str:
        """A row for each metric of each of `rows`, whose figures are in the column `json`."""
        figures = _Figures(row_count=_Sql("row_count"))
        values = {
            each.name: each.derive(cast(Stored, figures)) if each.derive else figures[each.name] for each in metrics
        }
        stored = {name: self._number(json, f"metrics.{name}") for name in figures if name != "row_count"}
        is_number = f"{self.text.format(json, 'kind')} IN ({', '.join(repr(kind.value) for kind in sorted(NUMBERS))})"
        # These are stored as text, whatever the kind of column.
        stored |= {end: f"CASE WHEN {is_number} THEN {self._number(json, end)} END" for end in ("min", "max")}
        wide = f"""SELECT stored_as, table_name, day, {self._texts(json, column_name="name")}, row_count,
    {", ".join(f"{sql} AS stored_{name}" for name, sql in stored.items())} FROM ({rows}) AS cells"""
        return f"""SELECT stored_as, table_name, day, column_name, item AS metric,
    CASE item {" ".join(f"WHEN '{name}' THEN {sql}" for name, sql in values.items())} END AS value
FROM ({self.each.format(wide, list(values))}) AS figures"""

    def _with_config(self, rows: str) -> str:
        """Two configs that share a history may each have a table of one name."""
        return f"""SELECT listed.* {self.leave_out} (stored_as), {self._texts("claim.body", config_name="config")}
FROM ({rows}) AS listed
LEFT JOIN ({self.entries("kind = 'owner' AND day IS NULL")}) AS claim ON claim.key = listed.stored_as"""

    def _texts(self, json: str, **paths: str) -> str:
        return ", ".join(f"{self.text.format(json, path)} AS {name}" for name, path in paths.items())

    def _number(self, json: str, path: str) -> str:
        return f"CAST({self.text.format(json, path)} AS {self.float_type})"
