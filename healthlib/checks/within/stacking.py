"""Put the grids of many days into one array, though each day may have other rows and columns."""

from collections.abc import Collection, Hashable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from healthlib.model.arithmetic import Array

R = TypeVar("R", bound=Hashable)
C = TypeVar("C", bound=Hashable)


def stacked(days: Sequence[tuple[Sequence[R], Sequence[C], Array] | None]) -> tuple[list[R], list[C], Array]:
    """The names of all rows and columns, in order, and an array of (..., row, column, day)."""
    known = {at: (tuple(day[0]), tuple(day[1]), day[2]) for at, day in enumerate(days) if day}
    rows, down_at = _places({down for down, _, _ in known.values()})
    columns, across_at = _places({across for _, across, _ in known.values()})
    layers = next((grid.shape[:-2] for _, _, grid in known.values()), ())
    whole = np.full((len(days), *layers, len(rows), len(columns)), np.nan)
    for at, (down, across, grid) in known.items():
        whole[at][..., down_at[down][:, None], across_at[across]] = grid
    return rows, columns, np.ascontiguousarray(np.moveaxis(whole, 0, -1))


def _places(orders: Collection[tuple[R, ...]]) -> tuple[list[R], dict[tuple[R, ...], NDArray[np.intp]]]:
    """All names in order, and where those of each day stand among them. Most days have the same ones."""
    names = sorted({name for order in orders for name in order})  # type: ignore[type-var]
    place_of = {name: at for at, name in enumerate(names)}
    return names, {order: np.array([place_of[name] for name in order], np.intp) for order in orders}
