"""Draft patterns: the form that a column of codes has, read from some of its values and tried on all stored days."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from healthlib.checks.evaluation import evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.tuning.drafts import Patterns, Suggestion, latest_columns
from healthlib.checks.tuning.rule_drafts import FEWEST_DAYS, drafted, fine_days, rule_drafts
from healthlib.config import Check
from healthlib.errors import HealthlibError
from healthlib.model.days import DayRange
from healthlib.model.profiles import Kind
from healthlib.profiling.profiler import Profiler
from healthlib.profiling.targets import column_targets
from healthlib.profiling.within.choice import Known
from healthlib.sources.day_sql import rows_of
from healthlib.tasks import judging
from healthlib.tasks.asking import asking
from healthlib.tasks.context import Monitor
from healthlib.tasks.drafting import with_figures

KIND = "pattern"
READ_VALUES, FEWEST_VALUES = 500, 10  # distinct ones
MOST_RUNS = 8
_RUN = re.compile(r"[0-9]+|[A-Z]+|[a-z]+|.", re.DOTALL)
_SETS = ("[0-9]", "[A-Z]", "[a-z]")
_UUID = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def try_patterns(monitor: Monitor, names: Sequence[str] | None) -> list[Patterns]:
    """Not where that would be billed."""
    tables = [table for table in monitor.config.select(names) if table.profile and not table.engine.metered]
    tried = []
    for inputs in judging.gather(monitor, judging.window(monitor, tables)):
        with suppress(HealthlibError):  # a run reports what is wrong with the source
            tried.append(Patterns(inputs.table.name, _drafts(monitor, inputs)))
    return tried


def pattern_of(values: Sequence[str]) -> str | None:
    """The one form of some distinct values, if they are codes and not words."""
    if len(values) < FEWEST_VALUES:
        return None
    runs = [_RUN.findall(value) for value in values]
    if len({len(some) for some in runs}) == 1 and len(runs[0]) <= MOST_RUNS:
        parts = [_part(set(alike)) for alike in zip(*runs, strict=True)]
        is_code = any(part and (part.startswith("[0-9]") or part.endswith("}")) for part in parts)
        if all(parts) and is_code:
            return "".join(filter(None, parts))
    length = len(values[0])
    mixed = (_UUID, f"[0-9a-f]{{{length}}}", f"[A-Z0-9]{{{length}}}")
    return next((form for form in mixed if all(re.fullmatch(form, value) for value in values)), None)


def _part(runs: set[str]) -> str | None:
    """A number may gain a digit, unless it is filled with zeros."""
    first = min(runs)
    if len(runs) == 1 and not first.isdigit():
        return None if first.isspace() else first if first == "-" else re.escape(first)
    if not (members := next((form for form in _SETS if all(re.fullmatch(f"{form}+", run) for run in runs)), None)):
        return None
    is_fixed = len(set(map(len, runs))) == 1 and (not first.isdigit() or (first[0] == "0" and len(first) > 1))
    return f"{members}{{{len(first)}}}" if is_fixed else f"{members}+"


def _drafts(monitor: Monitor, inputs: CheckInputs) -> list[Suggestion]:
    evaluation, table = evaluate(inputs), inputs.table
    has_values = {draft.column for draft in rule_drafts(evaluation)}
    texts = (column.name for column in latest_columns(inputs) if column.kinds == {Kind.TEXT})
    fine = {name: fine_days(evaluation, name) for name in texts if name not in has_values}
    fine = {name: days for name, days in fine.items() if days.sum() >= (FEWEST_DAYS if table.time_column else 1)}
    checks = [
        Check.model_validate({"table": table.name, "column": name, KIND: pattern})
        for name, values in (_some_values(monitor, inputs, fine) if fine else {}).items()
        if (pattern := pattern_of(values))
    ]
    trying = replace(inputs, table=table.model_copy(update={"checks": tuple(checks)}))
    panel, drafts = with_figures(monitor, trying, [check.key for check in checks]).panel, []
    for check in checks:
        broken, name = panel.custom(check.key).value[0, inputs.judged], check.column or ""
        if (broken[fine[name]] == 0).any() and not (broken[fine[name]] > 0).any():
            drafts.append(drafted(inputs, name, {KIND: check.pattern}, f"{name} matches {check.pattern}", broken > 0))
    return drafts


def _some_values(monitor: Monitor, inputs: CheckInputs, fine: Mapping[str, Mask]) -> dict[str, list[str]]:
    """Of each column's latest fine day. They are not stored, and those of a private column are not read."""
    table, found = inputs.table, {}
    known = Known(table, list(filter(None, inputs.panel.profiles)))
    with asking(monitor, table, "suggest") as source:
        relation = Profiler(source).relation
        for target in column_targets(relation, table, source.dialect):
            if (
                (name := target.column.name) in fine
                and target.column.kind is Kind.TEXT
                and not known.is_private(target)
            ):
                day = inputs.days.at(int(np.flatnonzero(fine[name])[-1]))
                rows = rows_of(relation, DayRange(day, day, table.step), table.zone, source.dialect)
                rows += f" AND {target.is_filled(target.value)}"
                values = f"SELECT DISTINCT {target.value} FROM {relation.sql} WHERE {rows}"
                found[name] = [value for (value,) in source.run(f"{values} LIMIT {READ_VALUES}")]
    return found
