"""What is measured within a day, beside each column's totals: figures by segment, by group, and of pairs of columns.

There are thousands of them, so they are stored packed, and reading a day costs little until they are judged.
"""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from healthlib.model.groups import Groups

SEGMENT_ROWS, PAIR_ROWS = 2000, 300  # about this many rows of a larger day are sampled
FEWEST_ROWS = 8  # nothing is kept of a smaller segment, and no average of fewer values

COUNTED = ("null_rate", "not_finite_rate", "zero_rate", "negative_rate", "stand_in_rate")  # stored as rows
AVERAGED = ("magnitude", "mean_length", "mean_offset", "value_mix")  # the first as its logarithm
PAIR_FIGURES = ("correlation", "above_rate", "determines", "repeats")

_LEFT_OUT_OF = {"null_rate": (*COUNTED[1:], *AVERAGED), "not_finite_rate": AVERAGED, "zero_rate": ("magnitude",)}

Grid = NDArray[np.float64]
Segment = tuple[str, str]  # a column, and one of its values


@dataclass(frozen=True, slots=True)
class Details:
    segments: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the values of each column that splits the rows
    figures: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the columns that have each metric
    by_segment: bytes = b""
    paired: tuple[str, ...] = ()
    by_pair: bytes = b""
    by_group: bytes = b""  # of a mart

    @property
    def groups(self) -> Groups | None:
        return Groups.unpacked(self.by_group) if self.by_group else None

    @property
    def segment_names(self) -> list[Segment]:
        return [(by, value) for by, values in self.segments.items() for value in values]

    @property
    def figure_names(self) -> list[tuple[str, str]]:
        return [(metric, column) for metric, columns in self.figures.items() for column in columns]

    @property
    def segment_grid(self) -> Grid:
        """(figure, segment). The rows come before the figures, and the whole sample before the segments."""
        return _unpacked(self.by_segment).reshape(-1, 1 + sum(map(len, self.segments.values())))

    @property
    def pair_grid(self) -> Grid:
        """(one of PAIR_FIGURES, column, other column)."""
        return _unpacked(self.by_pair).reshape(len(PAIR_FIGURES), len(self.paired), len(self.paired))

    def without(self, private: Collection[str], strays: Collection[str] = ()) -> "Details":
        """Of a private column, only the empty values are still counted. `strays` are personal values in others."""
        named = enumerate(self.segment_names, 1)
        segments = {at: (by, value) for at, (by, value) in named if by not in private and value not in strays}
        figures = {
            at: (metric, column)
            for at, (metric, column) in enumerate(self.figure_names, 1)
            if column not in private or metric == "null_rate"
        }
        paired = {at: name for at, name in enumerate(self.paired) if name not in private}
        kept = details_of(
            segments.values(),
            figures.values(),
            self.segment_grid[[0, *figures]][:, [0, *segments]] if segments else np.zeros(0),
            paired.values(),
            self.pair_grid[:, list(paired)][:, :, list(paired)],
        )
        groups = self.groups
        return kept.with_groups(groups.without(private, strays) if groups else None)

    def without_determining(self) -> "Details":
        grid = self.pair_grid
        grid[PAIR_FIGURES.index("determines") :] = np.nan
        return replace(self, by_pair=_packed(grid))

    def with_groups(self, groups: Groups | None) -> "Details":
        return replace(self, by_group=groups.packed if groups else b"")


def details_of(
    segments: Collection[Segment],
    figures: Collection[tuple[str, str]],
    by_segment: Grid,
    paired: Collection[str],
    by_pair: Grid,
) -> Details:
    """The segments of one column must stand together, and so must the figures of one metric."""
    split = (_grouped(segments), _grouped(figures), _packed(by_segment)) if segments else ({}, {}, b"")
    return Details(*split, tuple(paired), _packed(by_pair))


def values_behind(figures: Sequence[tuple[str, str]], grid: Grid) -> Grid:
    """For each figure and segment of a `segment_grid`, how many values it rests on."""
    places = {each: at for at, each in enumerate(figures, 1)}
    behind = np.repeat(grid[:1], len(figures), axis=0)
    for at, (metric, column) in enumerate(figures):
        for left_out, metrics in _LEFT_OUT_OF.items():
            if metric in metrics and (left_out, column) in places:
                behind[at] -= np.fmax(grid[places[left_out, column]], 0)  # which takes an unknown count for none
    return behind


def _grouped(pairs: Collection[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    found: dict[str, list[str]] = {}
    for group, name in pairs:
        found.setdefault(group, []).append(name)
    return {group: tuple(names) for group, names in found.items()}


def _packed(grid: Grid) -> bytes:
    """Rounding leaves most bytes zero, and those of one significance compress best together."""
    rounded = np.where(np.isfinite(grid), np.round(grid * 256) / 256 + 0.0, np.nan).astype("<f4", order="C")
    return zlib.compress(rounded.reshape(-1, 1).view(np.uint8).T.tobytes()) if grid.size else b""


def _unpacked(packed: bytes) -> Grid:
    planes = np.frombuffer(zlib.decompress(packed) if packed else b"", np.uint8).reshape(4, -1)
    return np.frombuffer(planes.T.tobytes(), "<f4").astype(float)
