"""What the history keeps about messages."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, ClassVar

from healthlib.incidents.records import News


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
