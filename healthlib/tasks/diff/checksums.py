"""Sums that are equal for equal rows in any order, also where two engines work them out.

Exact values are hashed. A float cannot be, as its last digits must not count. So a row's hash and the logarithms of its
floats add up to an angle, whose sine and cosine are summed: rounding barely moves those, and any other change does.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from healthlib.model.profiles import Kind
from healthlib.sources.base import Dialect, Row
from healthlib.tasks.diff.pairs import Form, Pair, Side
from healthlib.tasks.diff.places import Axes, Group

HASHES = 2**28
_ARGUMENTS = 50  # of one CONCAT. Postgres takes 100
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples give each column a weight that is no simple ratio of another's


@dataclass(frozen=True)
class Checksum:
    pairs: Sequence[Pair]
    is_portable: bool  # another engine gives the same

    def term(self, side: Side) -> str:
        """For one row."""
        dialect = side.dialect
        exact = [pair.value(side) for pair in self.pairs if pair.form is not Form.FLOAT]
        hashed = (
            _digest(exact, dialect) if self.is_portable else dialect.bit_and.format(dialect.hash_of(exact), HASHES - 1)
        )
        if not self._floats:
            return hashed
        turns = [f"{1 + at * _GOLDEN % 1:.15e} * {_logarithm(pair, side)}" for at, pair in enumerate(self._floats)]
        return " + ".join(
            [*turns, f"CAST({hashed} AS {dialect.float_type}) * {math.tau / HASHES:.15e}"] if exact else turns
        )

    def sums(self, term: str) -> list[str]:
        return [f"SUM(SIN({term}))", f"SUM(COS({term}))"] if self._floats else [f"SUM({term})"]

    def differs(self, old: Row, new: Row) -> bool:
        """Each has its rows, and then its sums. Rounding grows with the root of the rows, or with rows that repeat."""
        if old[0] != new[0] or not old[0]:
            return bool(old[0] != new[0])
        if not self._floats:
            return int(old[1]) != int(new[1])
        allowed = 2 * sum(pair.tolerance for pair in self._floats) * (math.sqrt(old[0]) + math.hypot(*old[1:]))
        return math.dist(old[1:], new[1:]) > allowed

    @property
    def _floats(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.form is Form.FLOAT]


def _digest(values: Sequence[str], dialect: Dialect) -> str:
    texts = [f"COALESCE(CAST({value} AS {dialect.text_type}) || '|', '~')" for value in values]
    while len(texts) > 1:
        some = (texts[start : start + _ARGUMENTS] for start in range(0, len(texts), _ARGUMENTS))
        texts = [f"CONCAT({', '.join(parts)})" for parts in some]
    return dialect.digest.format("".join(texts))


def _logarithm(pair: Pair, side: Side) -> str:
    """It is linear near 0. What is no finite number gets an angle of its own."""
    value, dialect = pair.value(side), side.dialect
    infinite = f"CAST('inf' AS {dialect.float_type})"
    return (
        f"CASE WHEN {value} IS NULL THEN 2001.1e0 WHEN {dialect.finite[Kind.FLOAT].format(value)} "
        f"THEN SIGN({value}) * (LN(ABS({value}) + {pair.scale:e}) - LN({pair.scale:e})) "
        f"WHEN {value} = {infinite} THEN 2002.2e0 WHEN {value} = -{infinite} THEN 2003.3e0 ELSE 2004.4e0 END"
    )


def by_group(side: Side, axes: Axes, checksum: Checksum | None = None) -> dict[Group, Row]:
    """The rows of each day and each segment, with the checksum's sums."""
    picked = [
        f"{axes.day(side)} AS d",
        *(f"{x.value(side)} AS s{at}" for at, x in enumerate(axes.segments)),
    ]
    figures = ["COUNT(*)"]
    if checksum:
        picked.append(f"{checksum.term(side)} AS term")
        figures += checksum.sums("term")
    totals: dict[Group, Row] = defaultdict(lambda: (0,) * len(figures))
    for group, row in axes.grouped(side, f"SELECT {', '.join(picked)} FROM {side.rows}{side.dialect.fence}", figures):
        totals[group] = tuple(total + part for total, part in zip(totals[group], row, strict=True))
    return dict(totals)


def differing_columns(old: Side, new: Side, pairs: Sequence[Pair], key: Sequence[Pair]) -> list[Pair]:
    """Those that hold other values or, given a key, hold them in other rows."""
    checksums = {pair: Checksum(list(dict.fromkeys([*key, pair])), old.source is not new.source) for pair in pairs}
    before, after = (_of_columns(side, list(checksums.values())) for side in (old, new))
    return [pair for pair, *sums in zip(pairs, before, after, strict=True) if checksums[pair].differs(*sums)]


def _of_columns(side: Side, checksums: Sequence[Checksum]) -> list[Row]:
    found = []
    for batch in side.batches(checksums):
        terms = ", ".join(f"{checksum.term(side)} AS c{at}" for at, checksum in enumerate(batch))
        sums = [checksum.sums(f"c{at}") for at, checksum in enumerate(batch)]
        listed = ", ".join(sql for own in sums for sql in own)
        [(rows, *totals)] = side.source.run(
            f"SELECT COUNT(*), {listed} FROM (SELECT {terms} FROM {side.rows}{side.dialect.fence}) AS terms"
        )
        found += [(rows, *(totals.pop(0) for _ in own)) for own in sums]
    return found
