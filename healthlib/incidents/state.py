"""How a table stands, derived from its stored findings and labels. No I/O and no clock."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property

from healthlib.checks.whole_table.damage import damage_of, summed
from healthlib.config import Table
from healthlib.history import Records
from healthlib.model.acks import Ack
from healthlib.model.days import DAILY, DayRange, Period, runs
from healthlib.model.findings import Ending, Finding, topic
from healthlib.model.incidents import Checkpoint, Incident
from healthlib.model.records import Record
from healthlib.model.series import SeriesKey
from healthlib.model.tables import AFRESH, Damage, TableState
from healthlib.model.verdicts import Label, LabelKind, Verdict

FACTS: tuple[type[Record], ...] = (Finding, Label, Incident, Ack, Checkpoint, TableState)  # what `state_of` reads

_NOTHING_TO_REPAIR = (Ending.WITHDRAWN, Ending.MISTIMED)


@dataclass(frozen=True)
class AlertState:
    """Its fields are what is stored, and all else follows from them."""

    table: str
    period: Period = DAILY
    has_days: bool = True  # to repair. A table that is measured whole has none, nor has one that has left the config
    findings: tuple[Finding, ...] = ()
    labels: tuple[Label, ...] = ()
    incidents: tuple[Incident, ...] = ()
    acks: tuple[Ack, ...] = ()
    checkpoint: Checkpoint | None = None  # None until the alert command or `add` has judged it
    measured: TableState | None = None
    settings: Table | None = field(default=None, compare=False, repr=False)  # None once it has left the config

    @classmethod
    def of_new(cls, table: Table) -> "AlertState":
        return cls(table.name, table.step, bool(table.time_column), settings=table)

    @cached_property
    def standing(self) -> list[Finding]:
        """The findings that have not ended, the parts of damage aside."""
        unended = [finding for finding in self.findings if not finding.ended_at and not finding.is_damage]
        return [*self.unlabelled, *unended]

    @cached_property
    def unlabelled(self) -> list[Finding]:
        """Those that ended by a label that has since been undone. They stand again."""
        labelled = (finding for finding in self.findings if finding.ending is Ending.LABELLED and not finding.is_damage)
        return [finding for finding in labelled if not self.is_accepted(finding)]

    @cached_property
    def wrong_now(self) -> list[Verdict]:
        """Findings, errors and warnings, the likeliest cause first."""
        return _ranked(finding for finding in self.standing if finding.is_open)

    @cached_property
    def bad_days(self) -> set[date]:
        return {finding.day for finding in self.standing if finding.spoils_day}

    @cached_property
    def accepted_days(self) -> set[date]:
        """Those that labels call fine as a whole."""
        days: set[date] = set()
        for label in self.labels:
            if label.kind is not LabelKind.INCIDENT:
                days.update(DayRange(label.day, label.through if label.through and not label.unaccepted else label.day))
        return days

    @cached_property
    def labelled_days(self) -> set[date]:
        """Those that someone has spoken for, if only to say that they are bad."""
        return {day for label in self.labels for day in DayRange(label.day, label.last_day)}

    @cached_property
    def excluded(self) -> dict[SeriesKey, list[DayRange]]:
        """The harm that stays out of each baseline."""
        return self._days_by_series(finding for finding in self.standing if finding.is_excluded)

    @cached_property
    def old_harm(self) -> dict[SeriesKey, list[DayRange]]:
        """That which no change to the past has brought."""
        return self._days_by_series(finding for finding in self.standing if finding.is_excluded and not finding.is_held)

    @cached_property
    def harmed_days(self) -> set[date]:
        """Those that someone should repair. A column that is back is back on every day."""
        harm = (finding for finding in self.standing if finding.is_excluded and not finding.warn_only)
        return {finding.day for finding in harm if self.has_days and not finding.kind.is_of_the_schema}

    @cached_property
    def unrepaired_days(self) -> set[date]:
        """Those of past incidents, and other harm since it has been watched, that nobody has repaired or labelled."""
        since = self.checkpoint.since if self.checkpoint else date.max
        until = self.incident.day if self.incident else date.max
        days = {day for day in self.harmed_days if since <= day < until}
        days.update(*(self.bad_days_of(incident) for incident in self.incidents if incident.closed_at))
        return days - self.labelled_days

    @cached_property
    def damage_parts(self) -> list[Finding]:
        """The damage that no run has seen end, day by day. What a label accepts is among it until the next run."""
        state = self.measured
        if not state or state.scope == AFRESH:
            return []
        parts = (finding for finding in self.findings if finding.is_damage and not finding.ended_at)
        return [part for part in parts if part.definition not in state.foreign_definitions]

    @cached_property
    def all_damage(self) -> list[Damage]:
        """One for each series. That of the present settings comes before what they inherited."""
        parts, definition = self.damage_parts, self.measured.definition if self.measured else None
        own = [part for part in parts if part.definition == definition]
        inherited = [part for part in parts if part.definition != definition]
        return list({damage.series_key: damage for some in (inherited, own) for damage in self.summed(some)}.values())

    @cached_property
    def damage(self) -> list[Damage]:
        """That which no label accepts."""
        return [damage for damage in self.all_damage if not self.accepted_parts.issuperset(damage.keys)]

    @cached_property
    def accepted_parts(self) -> set[str]:
        return {key for label in self.labels for key in label.damage}

    @cached_property
    def accepted_damage(self) -> list[Damage]:
        parts = {finding.key: finding for finding in self.findings if finding.is_damage}
        by_label = ([parts[key] for key in label.damage if key in parts] for label in self.labels)
        return [damage for some in by_label for damage in self.summed(some)]

    @cached_property
    def damaged_days(self) -> set[date]:
        return {part.day for part in self.damage_parts if part.spoils_day}

    @cached_property
    def times_wrong(self) -> dict[date, list[tuple[datetime, datetime | None]]]:
        """For each day, from when until when each of its findings stood."""
        times: dict[date, list[tuple[datetime, datetime | None]]] = {}
        for finding in self.findings:
            if finding.spoils_day and not finding.is_damage:
                times.setdefault(finding.day, []).append((finding.found_at, finding.ended_at))
        return times

    @cached_property
    def incident(self) -> Incident | None:
        """The open one."""
        return next((self.in_full(incident) for incident in self.incidents if not incident.closed_at), None)

    @cached_property
    def past_incidents(self) -> list[Incident]:
        return [self.in_full(incident) for incident in self.incidents if incident.closed_at]

    def is_accepted(self, finding: Verdict) -> bool:
        kind = self.settings.kind_of(finding.series_key) if self.settings else finding.kind
        return any(finding.day in (label.accepts(finding.series_key, kind) or ()) for label in self.labels)

    def in_full(self, incident: Incident) -> Incident:
        """With its findings, and the days that are still bad."""
        own = [finding for finding in self.findings if finding.incident == incident.key]
        began = min((finding.reported_at for finding in own if finding.reported_at), default=None)
        if incident.closed_at:
            by_day = sorted(own, key=lambda finding: finding.day)
            latest = _ranked({finding.series_key: finding for finding in by_day}.values())
        else:
            latest = [finding for finding in self.wrong_now if not finding.warn_only]
        bad_days = self.bad_days_of(incident)
        return replace(
            incident,
            first_findings=tuple(_ranked(finding for finding in own if finding.reported_at == began)),
            findings=tuple(latest),
            bad_days=tuple(runs(bad_days, self.period)),
            since=None if incident.closed_at else max(incident.day, self._since(own, latest, bad_days)),
            ack=incident.held_by(self.acks),
        )

    def _since(self, own: Iterable[Finding], wrong_now: Sequence[Verdict], bad_days: Iterable[date]) -> date:
        """An earlier fault that has been accepted or repaired does not count."""
        topics = set(map(topic, wrong_now))
        going_on = (finding for finding in own if topic(finding) in topics and not self.is_accepted(finding))
        return min([*bad_days, *(x.since or x.day for x in (*going_on, *wrong_now))], default=date.min)

    def bad_days_of(self, incident: Incident) -> set[date]:
        """Those that are neither repaired nor accepted."""
        if not self.has_days or incident.ending in _NOTHING_TO_REPAIR:
            return set()
        days = {finding.day for finding in self.standing if finding.spoils_day and _is_part_of(incident, finding)}
        if incident.has_settled:
            days &= {finding.day for finding in self.standing if finding.is_excluded}
        return days - self.accepted_days

    def summed(self, parts: Iterable[Finding]) -> list[Damage]:
        return summed((damage_of(part, self.period) for part in parts), self.period)

    def with_incident(self, incident: Incident) -> "AlertState":
        others = [other for other in self.incidents if other.key != incident.key]
        return replace(self, incidents=(*others, incident))

    def changes_from(self, stored: "AlertState") -> tuple[list[Record], list[Record]]:
        """What to put and what to delete, so that the history holds this state."""
        before, after = ({id(record): record for record in state._records} for state in (stored, self))
        put = [record for identity, record in after.items() if identity not in before]
        return put, [record for identity, record in before.items() if identity not in after]

    @property
    def _records(self) -> list[Record]:
        return [*self.findings, *self.incidents, *filter(None, [self.checkpoint])]

    def _days_by_series(self, findings: Iterable[Finding]) -> dict[SeriesKey, list[DayRange]]:
        days: dict[SeriesKey, list[date]] = {}
        for finding in findings:
            days.setdefault(finding.series_key, []).append(finding.day)
        return {series_key: runs(own, self.period) for series_key, own in days.items()}


def state_of(records: Records, table: Table | str) -> AlertState:
    """`records` must hold its FACTS. A table that has left the config goes by its name."""
    blank = AlertState(table, has_days=False) if isinstance(table, str) else AlertState.of_new(table)
    return replace(
        blank,
        findings=tuple(records.of(Finding, blank.table)),
        labels=tuple(records.of(Label, blank.table)),
        incidents=tuple(records.of(Incident, blank.table)),
        acks=tuple(records.of(Ack, blank.table)),
        checkpoint=records.one(Checkpoint, blank.table),
        measured=records.one(TableState, blank.table),
    )


def _is_part_of(incident: Incident, finding: Finding) -> bool:
    if finding.incident == incident.key:
        return True
    if finding.day < incident.day:
        return False
    if incident.closed_at and finding.found_at > incident.closed_at:  # as by a check that has been renamed since
        return incident.ending is Ending.UNREPAIRED and finding.day <= incident.last_day
    return finding.found_at >= incident.opened_at or finding.day > (incident.changed_through or date.min)


def _ranked(findings: Iterable[Finding]) -> list[Verdict]:
    return [finding.verdict for finding in sorted(findings, key=lambda finding: (finding.rank, finding.day))]
