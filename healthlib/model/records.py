"""What the history can keep."""

from collections.abc import Callable
from datetime import date
from typing import ClassVar, Protocol

Rename = Callable[[str], str]


class Record(Protocol):
    """Anything kept in the history. A record replaces an earlier one of the same kind, table, day and key.

    The history knows a table by an id, which outlives its name. So a record that names tables anywhere but in `table`
    has a method `renamed(rename)`, which gives it with every such name replaced, and `table` too.
    """

    KIND: ClassVar[str]

    @property
    def table(self) -> str: ...

    @property
    def key(self) -> str: ...

    @property
    def day(self) -> date | None: ...
