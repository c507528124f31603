"""What the history keeps about messages."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import ClassVar

from healthlib.model.incidents import Event, MessageKind
from healthlib.model.records import Rename


@dataclass(frozen=True)
class Waiting:
    """An event that a channel has not taken yet. Each run addresses it afresh, and it is worded when it is sent."""

    KIND: ClassVar[str] = "waiting"
    day: ClassVar[None] = None

    key: str  # sorts in the order of sending
    created_at: datetime
    event: Event
    held: bool = False  # by a mute, or since one ended, until its findings are seen again
    printed: bool = False  # no channel was set up, so it went to the terminal instead
    error: str | None = None
    channel: str = ""
    audience: tuple[str, ...] = ()  # every channel that was given a copy. Those with none left have had it

    @property
    def table(self) -> str:
        return self.event.incident.table

    def renamed(self, rename: Rename) -> "Waiting":
        return replace(self, event=self.event.renamed(rename))


@dataclass(frozen=True)
class Delivery:
    """A message that a channel took. Each of its tables has a record."""

    KIND: ClassVar[str] = "deliveries"

    table: str
    key: str
    day: date
    sent_at: datetime
    news: MessageKind
    incident: str  # its key
    preview: str  # the text that was taken
    channel: str = ""
    pages: tuple[str, ...] = ()  # the keys of those that it opened or resolved

    @property
    def is_headline(self) -> bool:
        """Whether the channel refused the rest of the message."""
        return "\n" not in self.preview


@dataclass(frozen=True)
class Run:
    """The latest complete run of the alert command."""

    KIND: ClassVar[str] = "runs"
    table: ClassVar[str] = ""
    key: ClassVar[str] = ""
    day: ClassVar[None] = None

    at: datetime
    exit_code: int
