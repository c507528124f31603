"""Put the grids of many days into one array, though each day may have other rows and columns."""

from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from healthlib.model.arithmetic import Array

R = TypeVar("R", bound=Hashable)
C = TypeVar("C", bound=Hashable)


def stacked(days: Sequence[tuple[Sequence[R], Sequence[C], Array] | None]) -> tuple[list[R], list[C], Array]:
    """The names of all rows and columns, in order, and an array of (..., row, column, day)."""
    known = {at: each for at, each in enumerate(days) if each}
    rows = sorted({name for names, _, _ in known.values() for name in names})  # type: ignore[type-var]
    columns = sorted({name for _, names, _ in known.values() for name in names})  # type: ignore[type-var]
    row_of, column_of = ({name: at for at, name in enumerate(names)} for names in (rows, columns))
    layers = next((grid.shape[:-2] for _, _, grid in known.values()), ())
    found = np.full((len(days), *layers, len(rows), len(columns)), np.nan)
    for at, (down, across, grid) in known.items():
        found[at][..., np.array([row_of[name] for name in down])[:, None], [column_of[name] for name in across]] = grid
    return rows, columns, np.moveaxis(found, 0, -1)
