"""How far long work has come, for a bar or a line in a log."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    doing: str
    done: int
    total: int
    parts: str = "tables"

    def __str__(self) -> str:
        return f"{self.doing}: {self.done} of {self.total} {self.parts} done"


Progress = Callable[[Step], None]


def counted(tables: Iterable[T], total: int, doing: str, progress: Progress | None) -> Iterator[T]:
    """Each counts as done once the next is asked for. A single table is not worth counting."""
    if not progress or total < 2:
        yield from tables
        return
    progress(Step(doing, 0, total))
    for done, table in enumerate(tables, 1):
        yield table
        progress(Step(doing, done, total))
