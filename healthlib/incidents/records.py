"""What the history keeps about incidents."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import ClassVar

from healthlib.checks.ranking import topic
from healthlib.config.settings import check_title
from healthlib.model.days import DayRange
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Verdict


class MessageKind(StrEnum):
    OPENED = "opened"
    WORSE = "worse"
    CHANGED = "changed"  # what was told is over, and something else is wrong
    REMINDER = "reminder"
    MISSED = "missed"  # an earlier day turned out to be bad
    RECOVERED = "recovered"


class Ending(StrEnum):
    RECOVERED = "recovered"  # its days are good now
    UNREPAIRED = "unrepaired"  # the new days are good, and its own are not
    SETTLED = "settled"  # the change did no harm and lasted, and is now the baseline
    WITHDRAWN = "withdrawn"  # its days were young, and went on changing as this table's do
    MISTIMED = "mistimed"  # a run whose clock was ahead found it, on days that have not come yet
    LABELLED = "labelled"
    UNWATCHED = "unwatched"  # the table or its check left the config


@dataclass(frozen=True)
class StoredWhy:
    """The Why that a message gave. It is kept, so that a reader needs no query."""

    topic: str
    day: date
    headline: str


@dataclass(frozen=True)
class Incident:
    """A table's findings from the first bad day on. While open it is part of the table's `AlertState`."""

    KIND: ClassVar[str] = "incident"

    table: str
    day: date  # the first bad day
    last_day: date
    opened_at: datetime
    first_findings: tuple[Verdict, ...]  # the leading ones, as they were when it opened
    findings: tuple[Verdict, ...]  # and as they were last; all of them while it is open
    finding_count: int
    told: dict[str, dict[str, float]] = field(default_factory=dict)  # severities heard of, by topic and trait
    told_at: datetime | None = None
    closed_at: datetime | None = None
    ending: Ending | None = None
    bad_days: tuple[DayRange, ...] = ()  # those that were still wrong when it was last judged
    affected: tuple[str, ...] = ()  # the tables downstream whose findings have joined it
    explained: dict[str, str] = field(default_factory=dict)  # by topic, the table upstream whose incident has it
    cause: str | None = None  # that table, if this incident has had no message of its own
    whys: tuple[StoredWhy, ...] = ()
    bad_before: tuple[DayRange, ...] = ()  # past days that it has changed, and that had findings of their own
    first_key: str = ""  # where its days have been corrected since people heard of it

    @property
    def key(self) -> str:
        return self.first_key or self.opened_at.isoformat() + f"/{self.day}"

    def why_of(self, finding: Verdict) -> StoredWhy | None:
        """The latest that was found for its column, or its trait of the table."""
        return next((each for each in self.whys if each.topic == topic(finding)), None)


@dataclass(frozen=True)
class AlertState:
    """Where the alert command left off with a table."""

    KIND: ClassVar[str] = "standing"
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    through: date  # the last day judged
    bad_days: tuple[date, ...] = ()  # recent ones that need no further message
    incident: Incident | None = None
    since: date | None = None  # the first day watched
    excluded: tuple[tuple[SeriesKey, tuple[DayRange, ...]], ...] = ()  # harm, which stays out of baselines
    judged_at: datetime | None = None
    rewritten: tuple[date, ...] = ()  # past days that changed during the open incident
    held: tuple[tuple[SeriesKey, date], ...] = ()  # the harm that those changes brought

    @property
    def watched_since(self) -> date:
        """Format 1 did not record it."""
        return self.since or min(self.through, self.incident.day if self.incident else date.max)


@dataclass(frozen=True)
class Mute:
    KIND: ClassVar[str] = "mute"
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
