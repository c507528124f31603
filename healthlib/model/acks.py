"""Who has an incident."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import ClassVar

from healthlib import phrases


@dataclass(frozen=True)
class Ack:
    """Someone takes an incident, adds a note to it, or gives it back. None is ever changed or removed."""

    KIND: ClassVar[str] = "acks"
    day: ClassVar[None] = None

    table: str
    key: str  # sorts in the order in which they were said, whatever the clocks say
    incident: str  # its key
    at: datetime
    by: str
    note: str = ""
    gives_back: bool = False
    topics: tuple[str, ...] = ()  # of the findings that were open

    def is_of(self, topics: Collection[str]) -> bool:
        return not (self.topics and topics) or any(about in topics for about in self.topics)

    def described(self, now: datetime) -> str:
        span = now - self.at
        length = f"for {phrases.duration(span, 2)}" if span.total_seconds() >= 90 else "just now"
        return self._said(f"Taken by {self.by} {length}")

    def __str__(self) -> str:
        return self._said(f"{'Given back' if self.gives_back else 'Taken'} by {self.by}")

    def _said(self, start: str) -> str:
        return f"{start}: {self.note}" if self.note else start


def in_force(acks: Iterable[Ack]) -> Ack | None:
    """Of an incident's acks, that of whoever has it now: from when they took it, with their latest note."""
    held = None
    for ack in sorted(acks, key=lambda ack: ack.key):
        if ack.gives_back:
            held = None
        elif held and held.by == ack.by:
            held = replace(ack, at=held.at, note=ack.note or held.note)
        else:
            held = ack
    return held
