"""Try failed work again in halves, so that what is at fault costs only itself."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Work = TypeVar("Work")
Item = TypeVar("Item")
Error = TypeVar("Error", bound=Exception)


def failing_parts(
    work: Work,
    attempt: Callable[[Work], object],
    caught: type[Error] | tuple[type[Error], ...],
    halve: Callable[[Work, Error], Iterable[Work]],
    error: Error | None = None,
) -> Iterator[tuple[Work, Error]]:
    """Attempt the work, and then the halves of whatever fails. Yield each failed part that is not halved further.

    `halve` gives the halves in the order to try them, or none where that cannot help. Give `error` if the whole has
    failed already, and it is not attempted again. The work goes on only as the result is read, so the caller can
    mend a part, or give up, before the next is attempted.
    """
    if error is None:
        try:
            attempt(work)
            return
        except caught as failure:
            error = failure
    is_halved = False
    for half in halve(work, error):
        is_halved = True
        yield from failing_parts(half, attempt, caught, halve)
    if not is_halved:
        yield work, error


def halves(items: Sequence[Item]) -> list[Sequence[Item]]:
    """The first half and the rest. A single item has no halves."""
    if len(items) < 2:
        return []
    middle = len(items) // 2
    return [items[:middle], items[middle:]]
