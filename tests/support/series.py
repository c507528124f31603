"""Stored days made directly from numbers, for tests of the checks."""

import math
from datetime import UTC, datetime
from pathlib import Path

from healthlib.checks.evaluation import evaluate
from healthlib.checks.inputs import CheckInputs, with_warm_up
from healthlib.checks.panel import Panel
from healthlib.config import from_mapping
from healthlib.config.windows import warm_up
from healthlib.model.days import DayRange
from healthlib.model.profiles import ColumnProfile, DayProfile, Kind
from healthlib.model.tables import TableState
from healthlib.model.verdicts import Label, LabelKind
from tests.support.project import START, day

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def table_with(checks=(), **settings):
    raw = {
        "tables": {"t": {"file": "t.parquet", "time_column": "day", **settings}},
        "checks": [{"table": "t", **check} for check in checks],
    }
    return from_mapping(raw, Path("healthlib.toml")).table("t")


def nulls(count, name="coupon"):
    return ColumnProfile(name, "VARCHAR", Kind.OTHER, {"null_count": count})


def category(counts, name="channel"):
    counts = {value: count for value, count in counts.items() if count}
    metrics = {"null_count": 0, "cardinality": len(counts), "top_count": max(counts.values())}
    return ColumnProfile(name, "VARCHAR", Kind.TEXT, metrics, values=counts)


def numbers(values, name="amount"):
    logs = [math.log(abs(value)) for value in values if value]
    metrics = {
        "null_count": 0,
        "cardinality": len(set(values)),
        "zero_count": len(values) - len(logs),
        "sum": sum(values),
        "size_sum": sum(logs),
        "size_squares": sum(each * each for each in logs),
    }
    return ColumnProfile(name, "DOUBLE", Kind.FLOAT, metrics, repr(min(values)), repr(max(values)))


def inputs_of(rows, *columns, table=None, labels=None, first=0, last=None):
    """`rows[n]` is day n's row count, or None if not measured. Each of `columns` lists a profile for each day."""
    table = table or table_with()
    profiles = [
        DayProfile("t", day(n), table.definition, table.scope, NOW, count, {}, tuple(c[n] for c in columns if c[n]))
        for n, count in enumerate(rows)
        if count is not None
    ]
    days = DayRange(day(first), day(len(rows) - 1 if last is None else last))
    born = next((each.day for each in profiles if each.row_count), None)
    return CheckInputs(
        table,
        days,
        days.last,
        Panel(table, profiles, with_warm_up(days, warm_up(table))),
        [Label("t", day(n), LabelKind(kind)) for n, kind in (labels or {}).items()],
        state=TableState("t", table.definition, "t", "target", NOW, first_day=born),
    )


def judged(*arguments, **options):
    evaluation = evaluate(inputs_of(*arguments, **options))
    assert not evaluation.failed
    return evaluation


def alert_days(evaluation, check=None):
    assert not evaluation.failed  # a check that crashed finds nothing
    return sorted({(each.day - START).days for each in evaluation.findings() if check in (None, each.check)})
