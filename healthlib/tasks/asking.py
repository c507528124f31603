"""Ask a table's source outside a run's measuring."""

from collections.abc import Iterator
from contextlib import contextmanager

from healthlib.config import Table
from healthlib.model.days import local_day
from healthlib.model.tables import Remembered, Spend
from healthlib.sources import connect
from healthlib.sources.base import Source
from healthlib.sources.budget import Budget
from healthlib.tasks.context import Monitor


@contextmanager
def asking(monitor: Monitor, table: Table, purpose: str, budget: Budget | None = None) -> Iterator[Source]:
    """A connection under the byte cap, whose bill is recorded."""
    caches = monitor.history.get(Remembered, table.name)
    with connect(table, budget or monitor.budget(), remembered=caches[0].contents if caches else None) as source:
        try:
            yield source
        finally:
            if source.bytes_billed:
                now = monitor.now()
                monitor.history.write(
                    [Spend(table.name, local_day(now, table.zone), now, source.bytes_billed, purpose)]
                )
