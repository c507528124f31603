"""What the sources of one run have in common: the bytes that they may be billed, and what is slow to start."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from healthlib import phrases
from healthlib.errors import LimitError

T = TypeVar("T")


class Budget:
    """The bytes that one run may still be billed, shared by its threads."""

    def __init__(self, cap: int) -> None:
        self.cap = cap
        self.left = cap
        self.waited_for: set[str] = set()  # the databases that stayed locked, which the run waits for no more
        self.known: dict[object, Any] = {}  # what the run's sources have asked already, and need not ask again
        self.keeps_sources = False  # see `sharing`
        self._shared: dict[object, Any] | None = None
        self._granted: dict[str, int] = {}  # by table: set aside for it alone, and so not in `left`
        self._lock = threading.Lock()

    @contextmanager
    def sharing(self, keeps_sources: bool = False) -> Iterator[None]:
        """Sources may share what is slow to start, which is closed at the end. An inner call joins the outer one.

        For work that connects to one table many times, a source may itself be kept open, with what it has read.
        """
        if self._shared is not None:
            yield
            return
        shared = self._shared = {}
        self.keeps_sources = keeps_sources
        try:
            yield
        finally:
            self._shared, self.keeps_sources = None, False
            for resource in shared.values():
                resource.close()

    def shared(self, key: object, make: Callable[[], T]) -> T | None:
        """What the run's sources share under that key, or None outside `sharing`."""
        with self._lock:
            if self._shared is not None and key not in self._shared:
                self._shared[key] = make()
            return None if self._shared is None else self._shared[key]

    def grant(self, table: str, count: int) -> None:
        self._granted[table] = self.reserve(count)

    def release(self, table: str) -> None:
        """What the table has not spent of its grant is free for the others."""
        self.refund(self._granted.pop(table, 0))

    def reserve(self, count: int, spare: int = 0, table: str = "") -> int:
        """Take `count` bytes, from the table's grant first, and up to `spare` more. Returns what was taken."""
        with self._lock:
            own = min(count, self._granted.get(table, 0))
            count -= own
            if count > self.left:
                raise LimitError(
                    f"This would read {phrases.size(count)}, and the run has {phrases.size(max(self.left, 0))} left of "
                    f"its {phrases.size(self.cap)}. Raise max_bytes in the config, or ask for fewer days or columns."
                )
            taken = min(count + spare, self.left)
            self.left -= taken
            if own:
                self._granted[table] -= own
            return own + taken

    def refund(self, count: int) -> None:
        with self._lock:
            self.left += count
