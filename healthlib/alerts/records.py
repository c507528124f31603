"""What the history keeps about incidents and their messages."""

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from typing import Any, ClassVar

from healthlib.model import Verdict


class News(StrEnum):
    OPENED = "opened"
    WORSE = "worse"
    CHANGED = "changed"  # what was told is over, and something else is wrong
    REMINDER = "reminder"
    MISSED = "missed"  # an earlier day turned out to be bad
    RECOVERED = "recovered"


class Ending(StrEnum):
    RECOVERED = "recovered"
    SETTLED = "settled"  # the change lasted, and is now the baseline
    LABELLED = "labelled"
    UNWATCHED = "unwatched"  # the table or its check left the config


@dataclass(frozen=True)
class Incident:
    """A table's findings from the first bad day on. While open it is part of the table's `Standing`."""

    KIND: ClassVar[str] = "incident"

    table: str
    day: date  # the first bad day
    last_day: date
    opened_at: datetime
    first_findings: tuple[Verdict, ...]  # the leading ones, as they were when it opened
    findings: tuple[Verdict, ...]  # and as they were last
    finding_count: int
    told: dict[str, dict[str, float]] = field(default_factory=dict)  # severities heard of, by topic and trait
    told_at: datetime | None = None
    closed_at: datetime | None = None
    ending: Ending | None = None

    @property
    def key(self) -> str:
        return self.opened_at.isoformat() + f"/{self.day}"


@dataclass(frozen=True)
class Standing:
    """Where the alert command left off with a table."""

    KIND: ClassVar[str] = "standing"
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    table: str
    through: date  # the last day judged
    bad_days: tuple[date, ...] = ()  # recent ones that need no further message
    incident: Incident | None = None


@dataclass(frozen=True)
class Mute:
    KIND: ClassVar[str] = "mute"
    day: ClassVar[None] = None

    table: str
    until: date  # the last day of silence, in the table's zone
    check: str | None = None  # a check's name or kind, or a column; None for the whole table
    note: str = ""

    @property
    def key(self) -> str:
        return self.check or ""

    def covers(self, finding: Verdict) -> bool:
        return self.check in (None, finding.check, finding.column, finding.metric)


@dataclass(frozen=True)
class Message:
    """A message that Slack has not accepted yet. It names its webhook's variable, never the URL."""

    KIND: ClassVar[str] = "message"
    table: ClassVar[str] = ""
    day: ClassVar[None] = None

    key: str  # sorts in the order of sending
    created_at: datetime
    news: News
    webhook_env: str
    incidents: dict[str, str]  # the key of each, by table
    payload: dict[str, Any]
    preview: str  # the same as plain text
    printed: bool = False  # there was no webhook, so it went to the terminal instead
    attempts: int = 0
    error: str | None = None


@dataclass(frozen=True)
class Delivery:
    """A message that Slack accepted."""

    KIND: ClassVar[str] = "delivery"
    table: ClassVar[str] = ""

    key: str
    day: date
    sent_at: datetime
    news: News
    incidents: dict[str, str]
    preview: str


@dataclass(frozen=True)
class Run:
    """The latest complete run of the alert command."""

    KIND: ClassVar[str] = "run"
    table: ClassVar[str] = ""
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    at: datetime
    exit_code: int
