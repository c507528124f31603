"""Columns that are gone, that changed their type, or that could not be measured."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np

from healthlib.checks.evidence import Evidence
from healthlib.checks.panel import ColumnDays, Panel
from healthlib.checks.trace import ALERT, ERROR, OK, UNKNOWN, Trace
from healthlib.model import Verdict

USUAL_DAYS = 13  # the usual schema is that of most of these days, so a change is a finding for a week


@dataclass(frozen=True)
class SchemaChange:
    day: date
    column: str
    before: str | None  # its type; None where the column is absent
    after: str | None


def schema_changes(panel: Panel) -> list[SchemaChange]:
    """Every difference between one measured day and the next. A new column is a change, but never a finding."""
    changes = []
    for old, new in pairwise(profile for profile in panel.profiles if profile):
        before, after = ({column.name: column.type for column in each.columns} for each in (old, new))
        names = [name for name in before | after if not _alike(before.get(name), after.get(name))]
        changes += [SchemaChange(new.day, name, before.get(name), after.get(name)) for name in names]
    return changes


def schema_traces(evidence: Evidence) -> Iterator[Trace]:
    measured = [position for position, profile in enumerate(evidence.panel.profiles) if profile]
    for column in evidence.panel.columns.values():
        types = [day.type if day else None for day in column.days]
        if len({types[position] for position in measured}) > 1 and not evidence.table.ignores(column.name, "schema"):
            yield _schema_trace(evidence, column.name, types)


def unmeasured_traces(evidence: Evidence) -> Iterator[Trace]:
    for column in evidence.panel.columns.values():
        if any(day and day.error for day in column.days[evidence.judged]):
            yield _unmeasured_trace(evidence, column)


def _alike(one: str | None, other: str | None) -> bool:
    """A text file's column that has no value yet has the type "empty", and may turn out to be of any."""
    return one == other or (one is not None and other is not None and "empty" in (one, other))


def _schema_trace(evidence: Evidence, name: str, types: list[str | None]) -> Trace:
    panel, marks = evidence.panel, evidence.marks
    status = np.full(len(evidence.days), UNKNOWN, np.int8)
    sentences = {}
    for offset, day in enumerate(evidence.days):
        today = panel.position(day)
        if not (profile := panel.profiles[today]):
            continue
        earlier = [
            position
            for position in range(max(today - USUAL_DAYS, marks.restart[today], 0), today)
            if (other := panel.profiles[position]) and other.scope == profile.scope and marks.usable[position]
        ]
        # Of types that are equally common, the older one comes first.
        usual = Counter(types[position] for position in earlier).most_common(1)[0][0] if earlier else None
        if usual is None:
            continue
        status[offset] = OK if _alike(types[today], usual) else ALERT
        if status[offset] == OK:
            sentences[day] = f"{name} is there, as usual."
        elif types[today]:
            sentences[day] = f"{name} changed its type from {usual} to {types[today]}."
        else:
            known = {column.name for column in getattr(panel.profiles[earlier[0]], "columns", ())}
            added = [column.name for column in profile.columns if column.name not in known]
            sentences[day] = f"The column {name} is gone" + (f", and {added[0]} is new." if len(added) == 1 else ".")
    nothing = np.full(len(status), np.nan)
    about = evidence.table.name, "schema", name, "schema", evidence.days
    return Trace(*about, status, nothing, lambda verdict: sentences[verdict.day])


def _unmeasured_trace(evidence: Evidence, column: ColumnDays) -> Trace:
    errors = dict(zip(evidence.days, (day and day.error for day in column.days[evidence.judged]), strict=True))
    status = np.array([ERROR if error else UNKNOWN for error in errors.values()], np.int8)

    def explain(verdict: Verdict) -> str:
        return f"{column.name} could not be measured: {errors[verdict.day]}"

    about = evidence.table.name, "profile", column.name, "profile", evidence.days
    return Trace(*about, status, np.full(len(status), np.nan), explain)
