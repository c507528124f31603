"""A message that can be acted on from a phone, and what a channel must do to carry one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from healthlib import phrases

MAX_LINES = 10
MAX_LINE = 280


@dataclass(frozen=True)
class Message:
    """A message's parts, as plain text."""

    title: str
    context: str = ""
    lines: Sequence[str] = ()
    more: int = 0
    notes: Sequence[str] = ()
    link: str | None = None
    owners: Sequence[str] = ()
    tone: Literal["failure", "success", "warning", "info"] = "failure"  # a warning closes, and leaves something wrong
    pages: Sequence[str] = ()  # the keys of the pages that it opens or, as a closing, resolves
    gist: str = ""  # what its title is about, for where there is room for one line

    @property
    def is_closing(self) -> bool:
        return self.tone in ("success", "warning")

    @property
    def headline(self) -> str:
        return f"{self.title}: {self.gist}" if self.gist else self.title

    @property
    def bullets(self) -> list[str]:
        return [f"• {phrases.shorten(' '.join(line.split()), MAX_LINE)}" for line in self.lines]

    @property
    def rest(self) -> str:
        return f"and {self.more} more" if self.more else ""

    @property
    def preview(self) -> str:
        parts = [self.title, self.context, *self.owners, self.link or "", *self.bullets, self.rest, *self.notes]
        return "\n".join(filter(None, parts))


class Channel(Protocol):
    """A place where people read messages. Two that lead to the same place are equal, and hash alike."""

    @property
    def name(self) -> str:
        """The variable that holds its URL. It is shown, so it is never a secret."""

    @property
    def key(self) -> str:
        """What the history calls it."""

    @property
    def title(self) -> str:
        """What people call it."""

    @property
    def is_pager(self) -> bool:
        """Whether a message opens a page, which stays open until it is resolved."""

    @property
    def problem(self) -> str | None:
        """Why nothing can be sent, as far as that shows without trying."""

    def send(self, draft: Message) -> str:
        """Returns the text that was taken. Raises RefusedError if others may still be, and else DeliveryError."""
