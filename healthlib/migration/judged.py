"""What an older format kept of findings in six places, as one row for each."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, date, datetime, time
from itertools import pairwise

from healthlib.incidents.news import as_told
from healthlib.incidents.recording import without_figures
from healthlib.migration import damage, measured
from healthlib.migration.old import Body, OldTable, days_of, decoded, series_key, verdicts
from healthlib.model.catalogue import metric_of
from healthlib.model.days import DAY
from healthlib.model.findings import Ending, Finding, Place, place_of
from healthlib.model.incidents import Checkpoint, Incident
from healthlib.model.profiles import DayProfile
from healthlib.model.records import Record
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Verdict

_ANY_SERIES = SeriesKey("auto", None, "unknown")  # of a day of which only that it was bad is known


def incident_of(body: Body) -> Incident:
    key = body.get("first_key") or Incident.key_of(*_opening(body))
    incident = decoded(Incident, body | {"key": key, "first_findings": (), "findings": ()})
    return replace(
        incident,
        first_findings=verdicts(body["first_findings"]),
        findings=verdicts(body["findings"]),
        has_settled=incident.ending is Ending.SETTLED,
        changed_through=max(days_of(body.get("bad_before", ())), default=None),
    )


def _opening(body: Body) -> tuple[datetime, date]:
    return datetime.fromisoformat(body["opened_at"]), date.fromisoformat(body["day"])


class Judged:
    def __init__(self, table: OldTable) -> None:
        self._table, self._standing = table, table.one("standing")
        self.incidents = [incident_of(body) for body in table.all("incident")]
        if body := self._standing.get("incident"):
            self.incidents.append(self._with_told_values(incident_of(body)))
        self._bad_days = set(decoded(list[date], self._standing.get("bad_days", [])))
        self._latest: dict[Place, Finding] = {}
        self._earlier: list[Finding] = []  # that a later incident has found again

    def records(self) -> Iterator[Record]:
        for body in self._table.all("findings"):
            for verdict in verdicts(body["verdicts"]):
                self._add(verdict, self._found(verdict).reported(verdict, self._found_at(verdict.day)))
        for incident in sorted(self.incidents, key=lambda incident: (not incident.closed_at, incident.opened_at)):
            self._add_incident(incident)
        self._add_bad_days()
        yield from self.incidents
        yield from map(self._ended_unless_standing, self._latest.values())
        yield from self._earlier
        yield from self._wrong_looks()
        parts, labels = damage.findings_and_labels(self._table)
        yield from parts
        yield from labels
        if self._standing:
            yield self._checkpoint()

    def _add(self, verdict: Verdict, finding: Finding) -> None:
        self._latest[place_of(verdict)] = finding

    def _found(self, verdict: Verdict) -> Finding:
        return self._latest.get(place_of(verdict)) or Finding.of(verdict, self._found_at(verdict.day))

    def _found_at(self, day: date) -> datetime:
        """When the incident that it is a bad day of opened, or else as soon as the day was over."""
        over = datetime.combine(day + DAY, time.min, UTC)
        own = (x.opened_at for x in reversed(self.incidents) if any(day in days for days in x.bad_days))
        return next(own, over)

    def _add_incident(self, incident: Incident) -> None:
        """What it opened with comes first, as the time of reporting tells those apart."""
        later = incident.closed_at or incident.told_at or incident.opened_at
        for findings, at in ((incident.first_findings, incident.opened_at), (incident.findings, later + DAY / 86_400)):
            for rank, verdict in enumerate(findings):
                finding = self._found(verdict)
                if finding.incident not in (None, incident.key):
                    self._earlier.append(finding.ended(Ending.UNREPAIRED, incident.opened_at))
                    finding = Finding.of(verdict, finding.found_at)
                if finding.incident is None:
                    finding = replace(finding, incident=incident.key, reported_at=at)
                is_open = findings is incident.findings and not incident.closed_at
                if is_open or not finding.sentence:
                    finding = finding.reported(verdict, at)
                self._add(verdict, replace(finding, rank=rank, is_open=is_open))

    def _add_bad_days(self) -> None:
        for key, ranges in self._standing.get("excluded", ()):
            for day in days_of(ranges):
                verdict = without_figures(self._table.name, series_key(key), day)
                self._add(verdict, replace(self._found(verdict), is_excluded=True))
        rewritten = self._standing.get("rewritten", ())
        held = {x.series_key for x in self._latest.values() if x.is_open and str(x.day) in rewritten}
        for finding in list(self._latest.values()):
            spoils_day = finding.day in self._bad_days and _may_spoil_its_day(finding)
            is_held = finding.series_key in held and str(finding.day) in rewritten
            self._add(finding, replace(finding, spoils_day=spoils_day, is_held=is_held))
        for day in self._bad_days - {finding.day for finding in self._latest.values() if finding.spoils_day}:
            verdict = without_figures(self._table.name, _ANY_SERIES, day)
            self._add(verdict, replace(self._found(verdict), spoils_day=True))

    def _ended_unless_standing(self, finding: Finding) -> Finding:
        if finding.spoils_day or finding.is_excluded or finding.is_open:
            return finding
        return finding.ended(Ending.RECOVERED, finding.reported_at or finding.found_at)

    def _wrong_looks(self) -> Iterable[Finding]:
        """A look that was no example had a finding until the next one came."""
        for body in self._table.all("profile"):
            for look, later in pairwise([*measured.looks_of(body), body]):
                if look.get("was_wrong"):
                    began, ended = (decoded(DayProfile, x | {"details": None}) for x in (look, later))
                    verdict = without_figures(self._table.name, _ANY_SERIES, began.day)
                    yield Finding.of(verdict, began.since, spoils_day=True).ended(Ending.RECOVERED, ended.since)

    def _checkpoint(self) -> Checkpoint:
        """Format 1 did not record since when a table was watched."""
        starts = [self._standing["through"], *(str(x.day) for x in self.incidents if not x.closed_at)]
        return decoded(Checkpoint, {"since": min(starts)} | self._standing)

    def _with_told_values(self, incident: Incident) -> Incident:
        """Format 1 did not note which of a column's values people had been told of."""
        if "since" in self._standing:
            return incident
        known = [finding for finding in incident.findings if metric_of(finding.metric).per_value]
        return as_told(incident, [replace(finding, harm=True) for finding in known])


def _may_spoil_its_day(finding: Finding) -> bool:
    is_of_a_moment = finding.kind.is_of_the_past or finding.metric in ("freshness", "newest_row")
    return finding.status == "alert" and not finding.warn_only and not is_of_a_moment
