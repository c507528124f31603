"""A mart has a row for each country, store or product and period. Each of these groups has its own sums."""

import json
import zlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

MAX_GROUPS = 2000
MAX_SUMS = 5000  # of all groups and columns on one day, which bounds the history's size
DIGITS = 4  # that are kept of a sum

Name = tuple[str, ...]  # a group's value in each of the columns that tell the groups apart


@dataclass(frozen=True)
class Groups:
    """Those of one day."""

    by: tuple[str, ...]
    names: list[Name]
    sums: Mapping[str, list[float | None]]  # for each column, in the order of the names. None where it was empty

    @classmethod
    def unpacked(cls, packed: bytes) -> "Groups":
        by, values, sums = json.loads(zlib.decompress(packed))
        return cls(tuple(by), list(zip(*values, strict=True)), sums)

    @property
    def packed(self) -> bytes:
        values = list(zip(*self.names, strict=True))  # those of one column compress best together
        sums = {column: list(map(_rounded, sums)) for column, sums in self.sums.items()}
        return zlib.compress(json.dumps([self.by, values, sums], separators=(",", ":")).encode())

    def has(self, segment: Mapping[str, str]) -> bool:
        """Whether some group has these values."""
        places = {self.by.index(column): value for column, value in segment.items() if column in self.by}
        is_of_groups = len(places) == len(segment)
        return is_of_groups and any(all(name[at] == value for at, value in places.items()) for name in self.names)

    def without(self, columns: Collection[str], values: Collection[str]) -> "Groups | None":
        """None if one of the columns tells the groups apart."""
        if any(column in columns for column in self.by):
            return None
        kept = [at for at, name in enumerate(self.names) if not any(value in values for value in name)]
        sums = {column: [sums[at] for at in kept] for column, sums in self.sums.items() if column not in columns}
        return Groups(self.by, [self.names[at] for at in kept], sums)


def _rounded(total: float | None) -> float | int | None:
    if total is None:
        return None
    rounded = float(f"{total:.{DIGITS}g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e15 else rounded
