"""A rule on a series, as it is tried and as it is written."""

from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal, cast

from pydantic import ValidationError

from healthlib.checks.rules.metrics import same_rule
from healthlib.config import Check, Table, fold
from healthlib.config.explaining import explain
from healthlib.errors import ConfigError
from healthlib.model.series import SeriesKey

Rule = Literal["auto", "jump", "drop", "limit"]


@dataclass(frozen=True)
class Setting:
    """One rule on one series. Only the fields of its rule count."""

    column: str | None
    metric: str
    rule: Rule = "auto"
    multiplier: float = 2.0
    margin: float = 0.02
    days: int = 28
    drop: str = "30%"
    alert_if: str = "> 0"
    min_rows: int = 0
    sensitivity: float = 1.0
    since: date | None = None
    name: str | None = None
    warn_only: bool = False
    row_rule: tuple[tuple[str, Any], ...] = ()  # its keys, where the limit is a row rule's allowance
    place: int | None = field(default=None, compare=False)  # among the table's checks, of the one that it tunes

    @classmethod
    def of(cls, table: Table, place: int, column: str | None) -> "Setting":
        """One of a table's checks of a metric; or for one column of a "*" check, what would replace it there."""
        check = table.checks[place]
        is_part = fold(column or "") != fold(check.column or "")
        name = f"{check.name} ({column})" if check.name and is_part else check.name
        found = cls(column, check.metric or "", cast("Rule", check.rule), min_rows=check.min_rows, since=check.since)
        found = replace(
            found, name=name, warn_only=check.warn_only, row_rule=tuple(check.row_rule.items()), place=place
        )
        if check.jump:
            return replace(found, multiplier=check.jump.multiplier, margin=check.jump.margin, days=check.jump.days)
        return replace(found, alert_if=check.alert_if.text) if check.alert_if else replace(found, drop=str(check.drop))

    @property
    def key(self) -> SeriesKey:
        """Of the automatic monitoring on its series."""
        return SeriesKey("auto", self.column, self.metric)

    @property
    def selector(self) -> str:
        """Its series, as `ignore` and `sensitivity` name it."""
        return f"{self.column}.{self.metric}" if self.column else self.metric

    @property
    def knob(self) -> str:
        """The field that a sweep moves."""
        return {"auto": "sensitivity", "jump": "multiplier", "drop": "drop", "limit": "alert_if"}[self.rule]

    @property
    def value(self) -> float | str:
        value: float | str = getattr(self, self.knob)
        return value

    def keys(self, table: str) -> dict[str, Any]:
        """A written rule as the keys of its [[checks]] entry. None stands for a key that is left out."""
        drop = self.drop.strip()
        rule = {
            "jump": {"multiplier": self.multiplier, "margin": self.margin, "days": self.days},
            "drop": int(drop) if drop.isdecimal() and len(drop) < 18 else drop,
            "alert_if": self.alert_if,
        }
        key = "alert_if" if self.rule == "limit" else self.rule
        return {
            "name": self.name,
            "table": table,
            "column": self.column,
            "metric": None if self.row_rule else self.metric,
            **{key: list(value) if isinstance(value, tuple) else value for key, value in self.row_rule},
            key: None if self.row_rule and self.alert_if == "> 0" else rule[key],
            "min_rows": self.min_rows or None,
            "since": self.since,
            "warn_only": self.warn_only or None,
        }

    def check(self, table: str) -> Check:
        try:
            return Check.model_validate({key: value for key, value in self.keys(table).items() if value is not None})
        except ValidationError as error:
            raise ConfigError(explain(error, Check).lstrip(": ")) from None

    def with_limit(self, table: str, alert_if: str) -> "Setting":
        """A floor and a ceiling are two checks, so a limit that is turned round no longer tunes the one it began as."""
        moved = replace(self, alert_if=alert_if)
        is_turned = not same_rule(moved.check(table), self.check(table))
        return replace(moved, name=None, since=None, place=None) if is_turned else moved
