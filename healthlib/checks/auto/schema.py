"""Columns that are gone, that changed their type, or that could not be measured."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np

from healthlib.checks.harm import known_exclusions
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import ColumnDays, Panel
from healthlib.checks.results import ALERT, ERROR, OK, UNKNOWN, CheckResult
from healthlib.model.profiles import DayProfile, Schema
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Verdict

USUAL_DAYS = 13  # the usual schema is that of most of these days, so a new type is a finding for a week


@dataclass(frozen=True)
class SchemaChange:
    day: date
    column: str
    before: str | None  # its type; None where the column is absent
    after: str | None


def schema_changes(panel: Panel) -> list[SchemaChange]:
    """Every difference between one measured day and the next. A new column is a change, but never a finding."""
    seen = [(each.day, schema) for each in panel.profiles if each for schema in (each.first_schema, each.schema)]
    return [
        SchemaChange(day, name, before.get(name), after.get(name))
        for (_, before), (day, after) in pairwise(seen)
        for name in before | after
        if not _alike(before.get(name), after.get(name))
    ]


def schema_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    table, held = inputs.table, any(series_key.kind.is_of_the_schema for series_key in inputs.excluded)
    start = 0 if held else max(0, inputs.judged.start - USUAL_DAYS)
    recent = {position: each for position, each in enumerate(inputs.panel.profiles) if each and position >= start}
    schemas = [schema for each in recent.values() for schema in (each.first_schema, each.schema)]
    if all(schema == schemas[0] for schema in schemas):
        return
    for name in dict.fromkeys(name for schema in schemas for name in schema):
        varies = len({schema.get(name) for schema in schemas}) > 1
        if varies and table.measures(name) and not table.ignores(name, "schema"):
            yield _schema_result(inputs, name, recent)


def unmeasured_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    for column in inputs.panel.columns.values():
        if any(day and day.error for day in column.days[inputs.judged]):
            yield _unmeasured_result(inputs, column)


def _alike(one: str | None, other: str | None) -> bool:
    """A text file's column that has no value yet has the type "empty", and may turn out to be of any."""
    return one == other or (one is not None and other is not None and "empty" in (one, other))


def _schema_result(inputs: CheckInputs, name: str, profiles: dict[int, DayProfile]) -> CheckResult:
    series_key, marks, judged = SeriesKey("schema", name, "schema"), inputs.marks, inputs.judged
    excluded, accepted = known_exclusions(inputs, [series_key])[0], inputs.accepted(series_key)
    status, gone = np.full(len(excluded), UNKNOWN, np.int8), np.zeros_like(excluded)
    reasons: dict[date, Reason] = {}
    # A column that came while another was gone may be that one, renamed. Undoing this loses nothing.
    others = [key for key in inputs.excluded if key.kind.is_of_the_schema and key != series_key]
    unusual = inputs.panel.mask(days for key in others for days in inputs.excluded[key])
    for today, profile in profiles.items():
        if today < judged.start:
            continue
        gone[today] = name not in profile.schema
        window = np.flatnonzero(~(excluded | unusual)[: today + 1])
        earlier = [
            each.first_schema
            for position in window[window < today][-USUAL_DAYS:].tolist()
            if (each := profiles.get(position)) and position >= marks.restart[today] and marks.usable[position]
            if gone[today] or each.scope == profile.scope  # another way of reading it may give another type
        ]
        status[today], reasons[profile.day] = _judge(name, profile.schema, earlier or [profile.first_schema])
        watched = profile.day >= (inputs.watched_since or date.max) and not accepted[today]
        # A day that began with the column is evidence that it belongs there.
        excluded[today] = status[today] == ALERT and name not in profile.first_schema and gone[today] and watched
    about = inputs.table.name, "schema", name, "schema", inputs.days
    return CheckResult(
        *about,
        status[judged],
        np.full(len(inputs.days), np.nan),
        lambda verdict: reasons[verdict.day],
        harm=gone[judged],
        excluded=excluded[judged],
    )


def _judge(name: str, schema: Schema, earlier: Sequence[Schema]) -> tuple[int, Reason]:
    # Of types that are equally common, the older one comes first.
    [(usual, _)] = Counter(each.get(name) for each in earlier).most_common(1)
    if usual is None:
        return UNKNOWN, Reason.text("")
    if _alike(schema.get(name), usual):
        return OK, Reason.of("column_there")
    if name in schema:
        return ALERT, Reason.of("type_changed", before=usual, after=schema[name])
    added = [other for other in schema if other not in earlier[0]]
    return ALERT, Reason.of("column_gone", new_column=added[0] if len(added) == 1 else None)


def _unmeasured_result(inputs: CheckInputs, column: ColumnDays) -> CheckResult:
    errors = dict(zip(inputs.days, (day and day.error for day in column.days[inputs.judged]), strict=True))
    status = np.array([ERROR if error else UNKNOWN for error in errors.values()], np.int8)

    def explain(verdict: Verdict) -> Reason:
        return Reason.text(f"{column.name} could not be measured: {errors[verdict.day]}")

    about = inputs.table.name, "profile", column.name, "profile", inputs.days
    return CheckResult(*about, status, np.full(len(status), np.nan), explain)
