"""Incidents, and what people hear and say of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from enum import StrEnum
from typing import ClassVar

from healthlib.model.acks import Ack, in_force
from healthlib.model.checks import check_title
from healthlib.model.days import DayRange
from healthlib.model.findings import Ending, topic
from healthlib.model.records import Rename
from healthlib.model.verdicts import Verdict

NO_SEGMENT = "No segment stands out."  # the Why of a change that is spread evenly


class MessageKind(StrEnum):
    OPENED = "opened"
    WORSE = "worse"
    CHANGED = "changed"  # what was told is over, and something else is wrong
    REMINDER = "reminder"
    MISSED = "missed"  # an earlier day turned out to be bad
    RECOVERED = "recovered"


@dataclass(frozen=True)
class StoredWhy:
    """The Why that a message gave. It is kept, so that a reader needs no query."""

    topic: str
    day: date
    headline: str


@dataclass(frozen=True)
class Incident:
    """A table's findings from the first bad day on, and what its people have heard of them."""

    KIND: ClassVar[str] = "incidents"
    DERIVED: ClassVar[tuple[str, ...]] = ("first_findings", "findings", "bad_days", "since", "ack")  # by `state_of`

    table: str
    key: str
    day: date  # the first bad day
    last_day: date
    opened_at: datetime
    first_findings: tuple[Verdict, ...] = ()  # those that it opened with
    findings: tuple[Verdict, ...] = ()  # what is wrong now, or the last of each series once it is over
    bad_days: tuple[DayRange, ...] = ()  # neither repaired nor accepted
    since: date | None = None  # while it is open, the first day of what is still wrong
    ack: Ack | None = None  # who has it
    told: dict[str, dict[str, float]] = field(default_factory=dict)  # severities heard of, by topic and trait
    told_at: datetime | None = None
    closed_at: datetime | None = None
    ending: Ending | None = None
    has_settled: bool = False  # as the baseline, so that only its days of harm are bad
    changed_through: date | None = None  # it changed the past up to this day. What was wrong there before is not its
    affected: tuple[str, ...] = ()  # the tables downstream whose findings have joined it
    explained: dict[str, str] = field(default_factory=dict)  # by topic, the table upstream whose incident has it
    cause: str | None = None  # that table, if this incident has had no message of its own
    whys: tuple[StoredWhy, ...] = ()
    acks_after: str = ""  # the key of the last ack whose faults were over while something else was wrong

    @staticmethod
    def key_of(opened_at: datetime, day: date) -> str:
        return f"{opened_at.isoformat()}/{day}"

    def held_by(self, acks: Iterable[Ack]) -> Ack | None:
        return in_force(ack for ack in acks if ack.incident == self.key and ack.key > self.acks_after)

    def why_of(self, finding: Verdict) -> StoredWhy | None:
        """The latest that was found for its column, or its trait of the table."""
        return next((why for why in self.whys if why.topic == topic(finding)), None)

    def renamed(self, rename: Rename) -> "Incident":
        return replace(
            self,
            table=rename(self.table),
            first_findings=_renamed(self.first_findings, rename),
            findings=_renamed(self.findings, rename),
            affected=tuple(map(rename, self.affected)),
            explained={about: rename(cause) for about, cause in self.explained.items()},
            cause=self.cause and rename(self.cause),
        )


@dataclass(frozen=True)
class Event:
    """Something to tell a table's people."""

    news: MessageKind
    incident: Incident  # as it was then
    findings: tuple[Verdict, ...] = ()  # what is wrong now, the cause first
    missed: tuple[Verdict, ...] = ()  # findings on earlier days that nobody has heard of
    why: str | None = None
    affected: tuple[str, ...] = ()  # tables downstream, whose people hear of it too
    effects: tuple[Verdict, ...] = ()  # the leading finding of each that it is news of, or that is still wrong

    def renamed(self, rename: Rename) -> "Event":
        return replace(
            self,
            incident=self.incident.renamed(rename),
            findings=_renamed(self.findings, rename),
            missed=_renamed(self.missed, rename),
            affected=tuple(map(rename, self.affected)),
            effects=_renamed(self.effects, rename),
        )


@dataclass(frozen=True)
class Checkpoint:
    """Where the alert command left off with a table."""

    KIND: ClassVar[str] = "checkpoints"
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    through: date  # the last day judged
    since: date  # the first day watched
    judged_at: datetime | None = None
    rewritten: tuple[date, ...] = ()  # past days that changed during the open incident
    basis: str | None = None  # a fingerprint of all that its days were judged by


@dataclass(frozen=True)
class Mute:
    KIND: ClassVar[str] = "mutes"
    day: ClassVar[None] = None

    table: str
    until: date  # the last day of silence, in the table's zone
    check: str | None = None  # a check's name or kind, or a column; None for the whole table
    note: str = ""
    is_column: bool = False  # the table has a column of that name, so a metric or a check of that name is not meant

    @property
    def key(self) -> str:
        return self.check or ""

    def covers(self, finding: Verdict) -> bool:
        if self.is_column:
            return self.check == finding.column
        if self.check and check_title(self.check) == finding.check:
            return True
        return self.check in (None, finding.check, finding.column, finding.metric, f"*.{finding.metric}")


def _renamed(findings: Iterable[Verdict], rename: Rename) -> tuple[Verdict, ...]:
    return tuple(finding.renamed(rename) for finding in findings)
