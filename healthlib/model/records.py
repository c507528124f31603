"""What the history can keep."""

from datetime import date
from typing import ClassVar, Protocol


class Record(Protocol):
    """Anything kept in the history. A record replaces an earlier one of the same kind, table and key."""

    KIND: ClassVar[str]

    @property
    def table(self) -> str: ...

    @property
    def key(self) -> str: ...

    @property
    def day(self) -> date | None: ...
