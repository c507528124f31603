"""What is private in one table's stored records, and each kind of record without it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from healthlib.config import Table
from healthlib.model.catalogue import metric_of
from healthlib.model.custom import CustomFigure
from healthlib.model.details import Details
from healthlib.model.findings import Finding
from healthlib.model.incidents import Event, Incident
from healthlib.model.messages import Delivery, Waiting
from healthlib.model.profiles import ColumnProfile, DayProfile, Reading, Schema, chained
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.tables import Ageing, TableState
from healthlib.model.verdicts import Label, Status, Verdict
from healthlib.privacy import REVEALING, Policy, redacted
from healthlib.privacy.figures import SIZES
from healthlib.privacy.shapes import HIDDEN, without_passwords
from healthlib.profiling.custom.release import withheld
from healthlib.profiling.freshness import FRESHNESS
from healthlib.profiling.privacy import exposed_column, fields_of, policy_of
from healthlib.profiling.readings import query_key, reference_key

V = TypeVar("V", bound=Verdict)
T = TypeVar("T")

WITHHELD = "Its values are private."


@dataclass(frozen=True)
class Rules:
    """What a table's config says of its privacy."""

    policy: Policy = field(default_factory=Policy)
    refused_checks: Collection[str] = ()  # the titles of the SQL checks that return a private value
    other_readings: Collection[str] = ()  # the `check` of the readings that are known not to be theirs

    @classmethod
    def of(cls, table: Table) -> "Rules":
        queries = [check for check in table.checks if check.sql]
        refused = [check for check in queries if exposed_column(table, check)]
        others = [FRESHNESS, *(query_key(table, check) for check in queries if check not in refused)]
        others += [reference_key(table, parent) for parent in table.parents]
        return cls(policy_of(table), [check.title for check in refused], others)


class Secrets:
    def __init__(self, table: str, rules: Rules, profiles: Sequence[DayProfile]) -> None:
        self.table, self._rules = table, rules
        self._marks: dict[str, int] = {}  # of its private columns
        self._names: set[str] = set()  # of columns, that are values themselves
        self._strays: set[str] = set()  # personal values in other columns
        self._exposed: set[str] = set()  # the private columns of which something is stored
        self._sized: set[str] = set()  # those that have always had values enough for a typical size to be kept
        versions = [version for profile in profiles for version in profile.versions]
        days: defaultdict[str, list[tuple[ColumnProfile, int]]] = defaultdict(list)
        for version in versions:
            for column in version.columns:
                days[column.name].append((column, version.row_count))
        for name, stored in days.items():
            self._look_at(name, stored)
        self._strays |= {f"{int(value):,}" for value in self._strays if value.isascii() and value.isdigit()}
        figures = (figure for version in versions for figure in version.custom.values())
        self._metrics = {figure.name for figure in figures if figure.name and self._private_column(figure)}

    def _look_at(self, name: str, stored: Sequence[tuple[ColumnProfile, int]]) -> None:
        policy, days = self._rules.policy, [fields_of(column) for column, _ in stored]
        if policy.hides_name(name):
            self._names.add(name)
        elif mark := policy.mark(days):
            self._marks[name] = mark
            released = [self._column(column, rows) for column, rows in stored]
            if released != [column for column, _ in stored]:
                self._exposed.add(name)
            if all("size_sum" in column.metrics for column in released if column.metrics.get("cardinality")):
                self._sized.add(name)
        else:
            self._strays.update(value for day in days for value in policy.strays(day))

    @property
    def are_none(self) -> bool:
        return not (self._marks or self._names or self._strays or self._rules.refused_checks)

    def profile(self, profile: DayProfile) -> DayProfile:
        return chained(map(self._version, profile.versions))

    def reading(self, reading: Reading) -> Reading:
        rules = self._rules
        if rules.refused_checks and not reading.check.startswith(tuple(rules.other_readings)):
            reading = replace(reading, value=None, exact=None)
        return replace(reading, error=self._error(reading.error))

    def state(self, state: TableState) -> TableState:
        ageing = state.ageing and Ageing(
            self._without_names(state.ageing.presumed),
            {day: self._without_names(ages) for day, ages in state.ageing.observed.items()},
        )
        notes, full_name = tuple(map(self.text, state.notes)), without_passwords(state.full_name)
        return replace(state, error=self._error(state.error), notes=notes, full_name=full_name, ageing=ageing)

    def series(self, series_key: SeriesKey) -> SeriesKey:
        _, column, metric, item, segment = series_key
        if metric_of(metric).per_value and column in self._marks:
            item = None
        if segment:
            segment = tuple((self.text(by), HIDDEN if by in self._marks else self.text(value)) for by, value in segment)
        return series_key._replace(column=column and self.text(column), item=item and self.text(item), segment=segment)

    def verdict(self, verdict: V) -> V:
        is_compared_with_it = verdict.kind.names_a_table and verdict.item == self.table
        if verdict.table != self.table and not is_compared_with_it:
            return verdict
        _, column, _, item, segment = self.series(verdict.series_key)
        named = replace(verdict, column=column, item=item, segment=dict(segment) if segment else None)
        if verdict.status is Status.ERROR:
            message = self._error(verdict.message) or ""
            return named if message == verdict.message else replace(named, reason=Reason.text(message))
        if not self._gives_a_value(verdict):
            return named
        subject = verdict.metric if verdict.metric in self._metrics else column or verdict.check
        reason = Reason.text(f"{subject} was unusual. {WITHHELD}")
        return replace(named, reason=reason, value=None, low=None, high=None, expected=None)

    def finding(self, finding: Finding) -> Finding:
        clean = self.verdict(finding)
        if clean == finding or not finding.sentence:
            return clean
        return replace(clean, sentence=clean.message, category=clean.item)

    def incident(self, incident: Incident) -> Incident:
        if incident.table != self.table:
            return incident
        return replace(
            incident,
            first_findings=self._verdicts(incident.first_findings),
            findings=self._verdicts(incident.findings),
            told={self.text(about): traits for about, traits in incident.told.items()},
            explained={self.text(about): cause for about, cause in incident.explained.items()},
            whys=tuple(
                replace(why, topic=self.text(why.topic), headline=headline)
                for why in incident.whys
                if (headline := self._why(why.headline))
            ),
        )

    def event(self, event: Event) -> Event:
        """Of this table, or of one upstream that tells of it."""
        return replace(
            event,
            incident=self.incident(event.incident),
            findings=self._verdicts(event.findings),
            missed=self._verdicts(event.missed),
            effects=self._verdicts(event.effects),
            why=self._why(event.why) if event.why and event.incident.table == self.table else event.why,
        )

    def message(self, text: str) -> str:
        """The copy of one that was sent. Nothing says which of its words are figures, so whole lines go."""
        headline, *lines = text.split("\n")
        if self._tells(headline):  # a channel that took nothing else was given the leading finding too
            headline = headline.partition(": ")[0]
        return "\n".join([self.text(headline), *(HIDDEN if self._tells(line) else self.text(line) for line in lines)])

    def text(self, text: str) -> str:
        for value in sorted(self._names | self._strays, key=len, reverse=True):
            text = text.replace(value, HIDDEN)
        return without_passwords(text)

    def _why(self, headline: str) -> str | None:
        """It ends in "column = value", and what follows that goes with the value."""
        if not self._tells(headline):
            return headline
        for name in self._exposed:
            start, found, _ = headline.partition(f" {name} = ")
            if found and not self._tells(start):
                return f"{start}{found}{HIDDEN}."
        return None

    def _tells(self, line: str) -> bool:
        """Whether finished words may give a private value."""
        names = (*self._exposed, *self._metrics, *self._rules.refused_checks)
        return self.text(line) != line or any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", line) for name in names)

    def _gives_a_value(self, verdict: Verdict) -> bool:
        metric, segment = metric_of(verdict.metric), verdict.segment or {}
        if segment or metric.within:  # of a private column in a segment, only the empty values are still counted
            columns = [*segment, verdict.item, None if metric.name == "null_rate" else verdict.column]
            if not self._marks.keys().isdisjoint(columns):
                return True
        if verdict.metric in self._metrics or (verdict.column in self._marks and "seen" in verdict.reason.facts):
            return True
        if verdict.column in self._marks and verdict.metric in REVEALING:
            return verdict.metric not in SIZES or verdict.column not in self._sized
        is_stray = verdict.value is not None and f"{verdict.value:.0f}" in self._strays
        return is_stray or verdict.check in self._rules.refused_checks or self.text(verdict.message) != verdict.message

    def _verdicts(self, verdicts: Iterable[Verdict]) -> tuple[Verdict, ...]:
        return tuple(map(self.verdict, verdicts))

    def _error(self, error: str | None) -> str | None:
        return error and self.text(redacted(error))

    def _version(self, version: DayProfile) -> DayProfile:
        columns = [self._column(column, version.row_count) for column in version.columns]
        schemas: tuple[Schema, Schema] | None = version.schemas and (
            self._without_names(version.schemas[0]),
            self._without_names(version.schemas[1]),
        )
        return replace(
            version,
            columns=tuple(column for column in columns if column.name not in self._names),
            schemas=schemas,
            details=version.details and self._details(version.details),
            custom={key: self._figure(figure) for key, figure in version.custom.items()},
        )

    def _private_column(self, figure: CustomFigure) -> str | None:
        return next((name for name in figure.shown if name in self._marks or name in self._names), None)

    def _figure(self, figure: CustomFigure) -> CustomFigure:
        if column := self._private_column(figure):
            return withheld(figure, self.text(column))
        groups = {group: amount for group, amount in figure.groups.items() if self._strays.isdisjoint(group)}
        return replace(figure, groups=groups, error=self._error(figure.error))

    def _column(self, column: ColumnProfile, rows: int) -> ColumnProfile:
        released = self._rules.policy.released(fields_of(column), rows, self._marks.get(column.name, 0))
        return replace(ColumnProfile(**released), error=column.error and redacted(column.error))

    def _details(self, details: Details) -> Details | None:
        figures, groups = details.figure_names, details.groups
        shown = {*details.segments, *details.paired, *(name for metric, name in figures if metric != "null_rate")}
        values = {value for _, value in details.segment_names}
        if groups:
            shown.update(groups.by, groups.sums)
            values.update(*groups.names)
        if not self._names.isdisjoint([*shown, *(name for _, name in figures)]):
            return None
        if shown.isdisjoint(self._marks) and self._strays.isdisjoint(values):
            return details
        return details.without(self._marks, self._strays)

    def _without_names(self, by_column: dict[str, T]) -> dict[str, T]:
        return {name: value for name, value in by_column.items() if name not in self._names}

    def record(self, record: T) -> T:
        """Of any kind."""
        clean: object = record
        match record:
            case DayProfile():
                clean = self.profile(record)
            case Reading():
                clean = self.reading(record)
            case TableState():
                clean = self.state(record)
            case Finding():
                clean = self.finding(record)
            case Incident():
                clean = self.incident(record)
            case Label():  # the user's own words stay
                clean = replace(record, unaccepted=tuple(map(self.series, record.unaccepted)))
            case Waiting():
                clean = replace(record, event=self.event(record.event))
            case Delivery():
                clean = replace(record, preview=self.message(record.preview))
        return cast(T, clean)
