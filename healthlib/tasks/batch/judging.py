"""Judge the table as it would be with a batch in it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from healthlib.checks.evaluation import Evaluation, evaluate
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.checks.partial import holds_of_a_part
from healthlib.checks.results import CheckResult
from healthlib.config import Table
from healthlib.model.adding import added_up
from healthlib.model.catalogue import metric_of
from healthlib.model.profiles import DayProfile, Reading, column_differs
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.readings import reference_key
from healthlib.tasks.batch.joining import Days, Joining, following
from healthlib.tasks.batch.reading import NOT_OF_A_BATCH

ALIKE = 0.1  # a figure that moves by less than this share is as it was


class _JudgedEarly(Table):
    """While a table is learning, clear harm to its values still shows against the days that it has."""

    @property
    def is_judged_early(self) -> bool:
        return True


@dataclass(frozen=True)
class Outlook:
    published: CheckInputs
    batch: Days  # every day from its first to its last
    orphans: Sequence[Reading]
    joining: Joining
    parts: set[date]  # the days that need not be whole

    @cached_property
    def before(self) -> Evaluation:
        return self._evaluate(self.published.table, (), self.published.readings)

    @cached_property
    def after(self) -> Evaluation:
        return self._evaluate(self.published.table, self._changed.values(), self._readings)

    @cached_property
    def unjudged(self) -> set[date]:
        """The batch's days that the table has too little history for."""
        judged = (Status.OK, Status.ALERT, Status.ERROR)
        return {day for day in self._filled if self.after.status(day) not in judged}

    def verdicts(self) -> list[Verdict]:
        """The findings and errors that the batch brings."""
        whole = [verdict for verdict in _wrong(self.after) if verdict.day in self._changed.keys() - self.parts]
        last = max(self._filled - self.parts or self._filled)
        new = [verdict for verdict in whole if verdict.day >= last or not self._is_published(verdict)]
        return [
            verdict
            for verdict in (*new, *self._of_parts())
            if not verdict.kind.is_of_the_schema or verdict.day == max(self._filled)  # all of its days have one schema
        ]

    def _of_parts(self) -> list[Verdict]:
        """Rows that join others are judged by themselves too: a day's figures would hide an hour's fault."""
        early = self.unjudged - self.joining.replaced
        if not (days := self.parts | self.joining.extended | early):
            return []
        evaluation, table = self.after, self.published.table
        if self.joining.extended or early:
            table = _JudgedEarly.model_construct(**dict(table)) if early else table
            alone = {**self._changed, **{day: self.batch[day] for day in self.joining.extended}}
            evaluation = self._evaluate(table, alone.values(), self._readings)
        return [
            verdict
            for verdict in _wrong(evaluation)
            if verdict.day in days and holds_of_a_part(verdict) and not self._is_one_segment(verdict)
            if not (verdict.day in early and verdict.metric == "row_count")  # its weekdays may differ
        ]

    def _is_one_segment(self, verdict: Verdict) -> bool:
        """One region's rows all name that region. The day that they complete shows whether its mix is right."""
        if verdict.day not in self.joining.extended or not verdict.kind.has_learnt_range:
            return False
        categories = {column.name for column in self._changed[verdict.day].columns if column.values}
        return verdict.metric in ("top_rate", "mean_length") and verdict.column in categories

    def _is_published(self, verdict: Verdict) -> bool:
        """Whether the table has this day as it is already, or this finding with about the same figure."""
        was = self._published.get(verdict.day)
        is_same = was and _is_unchanged(was, self._changed[verdict.day])
        if is_same and verdict.kind.has_learnt_range and not metric_of(verdict.metric).within:
            return True
        result = self._results_before.get(verdict.series_key)
        known = result and result.verdict(verdict.day)
        if not known or known.status is not verdict.status:
            return False
        return math.isclose(known.value or 0, verdict.value or 0, rel_tol=ALIKE)

    @cached_property
    def _results_before(self) -> dict[SeriesKey, CheckResult]:
        return {result.series_key: result for result in self.before.results}

    @cached_property
    def _published(self) -> Days:
        return {profile.day: profile for profile in self.published.panel.profiles if profile}

    @cached_property
    def _filled(self) -> set[date]:
        return {day for day, profile in self.batch.items() if profile.row_count}

    @cached_property
    def _changed(self) -> dict[date, DayProfile]:
        """The days as they will be. One that the batch has no rows for stays as it is, if the table has it."""
        published = self._published
        changed = {
            day: added_up(published[day], profile) if day in self.joining.extended else profile
            for day, profile in self.batch.items()
            if profile.row_count or day not in published or (self.joining.is_rebuild and published[day].row_count)
        }
        return {day: following(published.get(day), profile) for day, profile in changed.items()}

    @property
    def _readings(self) -> list[Reading]:
        kept = (reading for reading in self.published.readings if reading.day not in self.batch)
        return [*kept, *self.orphans]

    def _evaluate(self, table: Table, profiles: Iterable[DayProfile], readings: Iterable[Reading]) -> Evaluation:
        """With these days in the place of the table's, and without what is known of it as a whole."""
        inputs = self.published
        table = table.model_copy(update=dict.fromkeys(NOT_OF_A_BATCH) | {"is_stream": False})
        keys = {reference_key(table, parent) for parent in table.parents}
        return evaluate(
            replace(
                inputs,
                table=table,
                panel=Panel(table, [*filter(None, inputs.panel.profiles), *profiles], inputs.panel.days),
                due=inputs.days.last,
                readings=[reading for reading in readings if reading.check in keys],
                state=inputs.state and replace(inputs.state, error=None),
                damage=(),
                open_findings=(),
            )
        )


def _is_unchanged(was: DayProfile, now: DayProfile) -> bool:
    columns = {column.name: column for column in now.columns}
    is_alike = not any(column_differs(column, columns.get(column.name)) for column in was.columns)
    return is_alike and was.row_count == now.row_count


def _wrong(evaluation: Evaluation) -> list[Verdict]:
    return [*evaluation.errors(), *evaluation.findings()]
