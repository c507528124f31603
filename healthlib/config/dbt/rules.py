"""dbt's tests as checks: those of each row, and those of a key that allow some failures."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from healthlib.config.checks import Check
from healthlib.config.dbt.nodes import Json
from healthlib.config.explaining import explain
from healthlib.config.values import fold
from healthlib.errors import ConfigError

TAKEN = ("accepted_values", "not_null", "accepted_range", "expression_is_true")
_NAME = re.compile(r"""(\w+)|["`]([^"`]+)["`]""")
_THRESHOLD = re.compile(r"(>=?)\s*(\d+)|(?:!=|<>)\s*0")
_TEMPLATE = re.compile(r"\{[{%]|\b__\w+__\b")  # Jinja, or what a project's own macro fills in


@dataclass(frozen=True)
class RowTest:
    """As the manifest's extract keeps it."""

    keys: dict[str, Any]  # of a check
    warn_from: int  # failing rows
    error_from: int | None


@dataclass(frozen=True)
class KeyTest:
    """One that does not fail at the first row. Where it is of the table's key, the key is no stricter."""

    name: str
    columns: list[str]
    is_unique: bool  # else it is `not_null`, which is a row rule too
    warn_from: int
    error_from: int | None

    def is_of(self, key: Collection[str]) -> bool:
        return set(map(fold, self.columns)) == set(map(fold, key))

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("duplicate_keys", "reused_keys") if self.is_unique else ("null_keys",)

    @property
    def checks(self) -> list[RowTest]:
        name = self.name if self.is_unique else f"{self.name} (key)"
        keys = ({"name": name, "metric": metric} for metric in self.metrics)
        return [RowTest(each, self.warn_from, self.error_from) for each in keys]


def row_test(raw: Json, dialect: str) -> RowTest:
    """Raises a ConfigError that says why it cannot be taken."""
    from healthlib.config.expressions import condition  # slow to import

    about, config = raw["test_metadata"], raw.get("config") or {}
    arguments = {key: value for key, value in about["kwargs"].items() if key != "model"}
    if _TEMPLATE.search(repr([list(arguments.values()), config.get("where")])):
        raise ConfigError("It holds a template that only dbt can fill in.")
    if (config.get("fail_calc") or "count(*)").replace(" ", "").lower() != "count(*)":
        raise ConfigError("It has a fail_calc of its own.")
    keys = {"name": raw["name"], **_rule(about["name"], arguments)}
    if filters := [f"({text})" for text in (config.get("where"), arguments.get("condition")) if text]:
        keys["where"] = " and ".join(filters) if len(filters) > 1 else filters[0][1:-1]
    for key in ("require", "where"):
        if key in keys:
            condition(keys[key], dialect, f"Its {'condition' if key == 'require' else key}")
    try:
        Check.model_validate(keys | {"table": "model"})
    except ValidationError as error:
        raise ConfigError(explain(error, Check).lstrip(": ")) from None
    return RowTest(keys, *thresholds(config))


def thresholds(config: Json) -> tuple[int, int | None]:
    """The failures from which dbt warns, and from which it fails."""
    is_error = str(config.get("severity") or "error").lower() == "error"
    return _fewest(config, "warn_if"), _fewest(config, "error_if") if is_error else None


def checks_of(test: RowTest, table: str, notifies: bool) -> list[Check]:
    """What is a warning in dbt is one here, and so is an error, unless the config asks to be told."""

    def check(fewest: int, **keys: Any) -> Check:
        return Check.model_validate(test.keys | {"table": table, "alert_if": f"> {fewest - 1}"} | keys)

    if not (notifies and test.error_from):
        return [check(min(test.warn_from, test.error_from or test.warn_from), warn_only=True)]
    if test.warn_from >= test.error_from:
        return [check(test.error_from)]
    return [check(test.error_from), check(test.warn_from, warn_only=True, name=f"{test.keys['name']} (warning)")]


def _rule(kind: str, arguments: Json) -> dict[str, Any]:
    sql = str(arguments.get("column_name") or "").strip()
    named = _NAME.fullmatch(sql)
    column = {"column": named[1] or named[2]} if named else {}
    operand = sql if named else f"({sql})"
    if kind == "not_null":
        return column | {"require": f"{operand} is not null"}
    if kind == "expression_is_true":
        return column | {"require": f"{sql} {arguments.get('expression')}".strip()}
    if kind == "accepted_values":
        values = arguments.get("values") or []
        if not arguments.get("quote", True) and any(isinstance(value, str) for value in values):
            return column | {"require": f"{operand} in ({', '.join(map(str, values))})"}
        if not named:
            raise ConfigError("It tests an expression, and not a column.")
        return column | {"values": [value for value in values if value is not None]}
    low, high, is_inclusive = arguments.get("min_value"), arguments.get("max_value"), arguments.get("inclusive", True)
    if named and is_inclusive and all(isinstance(end, int | float | None) for end in (low, high)):
        return column | {"between": [-math.inf if low is None else low, math.inf if high is None else high]}
    ends = ((sign + "=" * bool(is_inclusive), end) for sign, end in ((">", low), ("<", high)) if end is not None)
    return column | {"require": " and ".join(f"{operand} {sign} {end}" for sign, end in ends)}


def _fewest(config: Json, key: str) -> int:
    """The failing rows from which a threshold holds."""
    if not (found := _THRESHOLD.fullmatch(str(config.get(key) or "!= 0").strip())):
        raise ConfigError(f"Its {key} is not of the form > 10.")
    return max(int(found[2] or 0) + (found[1] == ">"), 1)
