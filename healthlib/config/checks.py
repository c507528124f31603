"""The entries under [[metrics]], [[checks]] and [[compare]], as they are written."""

import math
import re
import sys
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from healthlib import phrases
from healthlib.config.sections import EVERY, Cells, Day, Duration, Name, Names, Reference, Section, Share
from healthlib.config.values import ANY_ROWS, Limit, composed, fingerprint, fold, parse_limit, parse_number
from healthlib.model.catalogue import EXACT, FAILING_ROWS, PUBLIC, Unit, metric_of
from healthlib.model.checks import BUILT_IN, check_title
from healthlib.model.custom import MAX_BY

ROW_RULES = ("values", "pattern", "between", "require")
MAX_VALUES = 10_000  # of a rule

_TOKEN = re.compile(r"""('[^']*'|"[^"]*"|--.*)|(\w+|\S)""")

Bound = int | float | str | date


def _tokens(sql: str | None) -> list[str]:
    """Spaces and the case of what is not quoted make no other expression."""
    return [quoted or plain.lower() for quoted, plain in _TOKEN.findall(sql or "")]


def _limit(value: object) -> Limit:
    return value if isinstance(value, Limit) else parse_limit(str(value))


def _amount(value: object) -> object:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError('must be an amount, or a share such as "30%"')
    return value


def _metric(name: str) -> str:
    return name.strip().lower() if name.strip().lower() in PUBLIC else composed(name.strip())


def _own_name(name: str) -> str:
    name = composed(name.strip())
    if "." in name or EVERY in name or not name.isprintable() or not 0 < len(name) <= 80:
        raise ValueError("must have up to 80 characters, with no . or *, as it stands in ignore and only")
    if not metric_of(fold(name)).is_custom or fold(name) in BUILT_IN:
        raise ValueError(f"'{name}' is the name of a built-in metric or check. Choose another")
    return name


def _place(end: Bound, is_last: bool) -> float:
    """Of a number or a time, however it is written. A last date stands for the end of its day."""
    with suppress(ValueError, OverflowError):
        return float(str(end))
    with suppress(ValueError):
        is_whole_day = is_last and len(str(end)) <= len("2026-01-01")
        return datetime.fromisoformat(f"{end}T23:59:59" if is_whole_day else str(end)).replace(tzinfo=UTC).timestamp()
    return sys.float_info.max * (1 if is_last else -1)


def _bounds(value: object) -> tuple[Bound, Bound]:
    if not isinstance(value, list | tuple) or len(value) != 2 or not all(isinstance(end, Bound) for end in value):
        raise ValueError(
            "must be the lowest and the highest value, as in [0, 1000]. For an open end, write inf or -inf"
        )
    low, high = value
    first, last = _place(low, False), _place(high, True)
    if not first <= last or (math.isinf(first) and math.isinf(last)):
        raise ValueError("must have the lowest value first, and at most one open end")
    return low, high


class CustomMetric(Section):
    name: Annotated[str, AfterValidator(_own_name)]
    table: Reference
    sql: Name
    where: Name | None = None
    by: Annotated[Names, Field(max_length=MAX_BY)] = ()

    @property
    def key(self) -> str:
        """Names what is measured. Days of two definitions never share a series."""
        return fingerprint(self.name, _tokens(self.sql), _tokens(self.where), [fold(name) for name in self.by])

    @property
    def title(self) -> str:
        return self.name


class Jump(Section):
    """Fires when the rate is above `multiplier * baseline + margin`."""

    multiplier: Annotated[float, Field(gt=0)] = 2.0
    margin: Share = 0.02
    days: Annotated[int, Field(ge=1, le=365)] = 28


class Check(Section):
    name: Reference | None = None
    table: Reference | None = None
    column: Name | None = None
    metric: Annotated[str, AfterValidator(_metric)] | None = None
    alert_if: Annotated[Limit, BeforeValidator(_limit)] | None = None
    drop: Annotated[int | float | str, BeforeValidator(_amount)] | None = None
    jump: Jump | None = None
    min_rows: Annotated[int, Field(ge=0)] = 0
    since: Day | None = None
    warn_only: bool = False
    source: Reference | None = None
    sql: Name | None = None
    timeout: Duration = timedelta(minutes=2)
    # A row rule is a limit on the rows that break it.
    values: Annotated[Cells, Field(min_length=1, max_length=MAX_VALUES)] | None = None
    pattern: Name | None = None
    between: Annotated[tuple[Bound, Bound], PlainValidator(_bounds)] | None = None
    require: Name | None = None
    where: Name | None = None

    @property
    def row_rule(self) -> dict[str, Any]:
        """The keys that say which rows break it. Empty for any other check."""
        return {key: getattr(self, key) for key in (*ROW_RULES, "where") if getattr(self, key) is not None}

    @property
    def key(self) -> str:
        """Names what a row rule counts. Its allowance is no part of it, so stored days are judged again by another."""
        rule = {key: _tokens(x) if key in ("require", "where") else x for key, x in self.row_rule.items()}
        return fingerprint(None if self.require else fold(self.column or ""), rule)

    @property
    def rule(self) -> str:
        """`sql`, `limit`, `drop` or `jump`."""
        return "sql" if self.sql else self._one_of("alert_if", "drop", "jump").replace("alert_if", "limit")

    @property
    def title(self) -> str:
        """The name that findings and mutes know this check by."""
        if self.name or not self.row_rule:
            return check_title(self.name) if self.name else self.rule
        title = (self.require or next(iter(self.row_rule))) + f" where {self.where}" * bool(self.where)
        return check_title(phrases.shorten(" ".join(title.split()), 200))

    @property
    def drop_size(self) -> tuple[float, bool]:
        """The fall that fires, and whether it is a share of the day before."""
        text = str(self.drop).strip()
        amount, relative = parse_number(text), text.endswith("%")
        if amount is None or amount <= 0 or (relative and amount > 1):
            raise ValueError(f"drop = '{text}' must be an amount above 0, or a share up to 100% such as \"30%\"")
        return float(amount), relative

    @model_validator(mode="before")
    @classmethod
    def _usual_metric(cls, raw: Any) -> Any:
        if isinstance(raw, dict) and "metric" not in raw and "sql" not in raw:
            if any(key in raw for key in ROW_RULES):
                return {"alert_if": "> 0", **raw, "metric": FAILING_ROWS.name}
            if "jump" in raw:
                return {**raw, "metric": "null_rate"}
            if "drop" in raw and "column" not in raw:
                return {**raw, "metric": "row_count"}
        return raw

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.name in ("auto", "freshness"):
            raise ValueError(f"'{self.name}' is the name of a built-in check. Choose another")
        if self.row_rule:
            self._validate_row_rule()
        elif self.sql:
            self._validate_query()
        else:
            self._validate_metric()
        return self

    def _validate_row_rule(self) -> None:
        if list(self.row_rule) == ["where"]:
            raise ValueError("where goes with values, pattern, between or require, or under [[metrics]]")
        kind = self._one_of(*ROW_RULES)
        if self.metric != FAILING_ROWS.name or self.sql or self.source or self.drop is not None or self.jump:
            raise ValueError(f"a check with {kind} takes no metric, sql, source, drop or jump")
        if not self.table:
            raise ValueError(f"a check with {kind} needs a table")
        if self.column == EVERY or not (self.column or self.require):
            raise ValueError(f"{kind} needs the name of one column")
        limit = self.alert_if
        if not limit or limit.op not in (">", ">=") or not isinstance(limit.bound, Decimal) or limit.holds(Decimal(0)):
            raise ValueError('alert_if says how many rows may break a rule. Write it like "> 10" or "> 1%"')
        if limit.is_share and limit.bound > 1:
            raise ValueError("no more than 100% of the rows can break a rule")
        if not limit.is_share and 0 < limit.bound < 1:
            raise ValueError(f'{limit.bound} is less than one row. For a share, write "{limit.op} {limit.bound:%}"')

    def _validate_query(self) -> None:
        if self.metric or self.drop is not None or self.jump or self.min_rows or self.since:
            raise ValueError("a check with sql takes alert_if, and no metric, drop, jump or min_rows, nor since")
        if not self.name:
            raise ValueError("a check with sql needs a name")
        if not (self.source or self.table):
            raise ValueError("a check with sql needs a source or a table to run against")

    def _validate_metric(self) -> None:
        if not (self.table and self.metric) or self.source:
            raise ValueError("a check needs a table and a metric, or else a source and sql")
        if not (metric := PUBLIC.get(self.metric)):
            self._validate_custom()
            return
        if bool(metric.kinds) != bool(self.column):
            raise ValueError(
                f"{metric.name} {'needs a column' if metric.kinds else 'is for whole rows: remove column'}"
            )
        if self.rule == "jump" and metric.unit is not Unit.SHARE:
            raise ValueError(f"jump is for a rate such as null_rate. For {metric.name}, use drop or alert_if")
        if self.rule == "drop":
            amount, relative = self.drop_size
            if not relative and amount < 1 and metric.unit is Unit.COUNT:
                raise ValueError(f'drop = {self.drop} is less than one. For a share, write "{100 * amount:g}%"')
        if limit := self.alert_if:
            if limit.text == ANY_ROWS:
                raise ValueError('alert_if = "any rows" goes with sql')
            if not isinstance(limit.bound, Decimal):
                if metric.name not in EXACT:
                    raise ValueError(f"{metric.name} is a number and cannot be compared with a date")
            elif metric.unit is Unit.SHARE and not 0 <= limit.bound <= 1:
                raise ValueError(f'{metric.name} runs from 0 to 1. For a percentage, write "{limit.text}%"')
            elif metric.unit is not Unit.SHARE and limit.is_share:
                raise ValueError(f"{metric.name} is not a rate, so its limit takes no %")

    def _validate_custom(self) -> None:
        """Whether its table has such a metric is known once the tables are."""
        if self.rule == "drop":
            _ = self.drop_size
        if self.alert_if and (self.alert_if.text == ANY_ROWS or not isinstance(self.alert_if.bound, Decimal)):
            raise ValueError(f'the limit of {self.metric} must be a number, as in "< 2000"')


class Compare(Section):
    source: Reference
    target: Reference
    columns: dict[str, str] = Field(default_factory=dict)  # the source's name to the target's
    only: Names = ()  # selectors, as in `ignore`
    tolerance: Share | None = None
    warn_only: bool = False
