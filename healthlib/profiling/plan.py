"""Cut the work into queries, by the engine and by how the rows lie.

Where a day's rows lie together, each query takes a few days of all columns, small enough to stay in the processor's
cache. Where they are scattered, each takes all days of a few columns, so that no byte is read twice.
"""

from collections.abc import Sequence
from dataclasses import replace

from healthlib.model.days import DayRange
from healthlib.profiling.targets import Role, Target
from healthlib.sources.base import Layout, Order
from healthlib.sources.dialect import Dialect

CELLS_PER_QUERY = 12_000_000  # in the hash tables of its branches. Postgres takes some seconds over as many
FEW_VALUES = 5000  # in a sample. Weeks of such a column fit in the cache
JOINED = 10


def day_batches(days: DayRange, layout: Layout, dialect: Dialect) -> list[DayRange]:
    if layout.batches:
        return list(layout.batches)
    if layout.order is not Order.BY_DAY or not layout.rows:
        return [days]
    return days.cut(min(len(days), max(1, dialect.rows_per_query * len(days) // layout.rows)))


def has_few_values(target: Target, layout: Layout) -> bool:
    if target.role is Role.HOUR:
        return bool(layout.variety)
    return target.role is Role.COLUMN and layout.variety.get(target.column.name, FEW_VALUES) < FEW_VALUES


def joined(batches: Sequence[DayRange]) -> list[DayRange]:
    """Longer batches, for columns of few values: there, planning a query costs as much as running it."""
    groups = (batches[start : start + JOINED] for start in range(0, len(batches), JOINED))
    return [replace(group[0], last=group[-1].last) for group in groups]


def sample_batches(days: DayRange, layout: Layout, dialect: Dialect, cells: int) -> list[DayRange]:
    """A day's sample has so many `cells` in memory, so even scattered rows are taken some months at a time."""
    if layout.batches:
        return list(layout.batches)
    step = -(-len(days) // layout.at_once) if dialect.columnar else len(day_batches(days, layout, dialect)[0])
    return days.cut(max(1, min(step, CELLS_PER_QUERY // max(cells, 1))))


def column_batches(targets: Sequence[Target], rows: int | None, dialect: Dialect) -> list[tuple[Target, ...]]:
    width = dialect.columns_per_query
    if dialect.branches and rows:
        width = max(1, min(width, CELLS_PER_QUERY // rows))
    return [tuple(targets[start : start + width]) for start in range(0, len(targets), width)]
