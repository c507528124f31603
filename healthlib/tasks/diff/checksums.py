"""Sums that are equal for equal rows in any order, also where two engines work them out.

Exact values are hashed. A float cannot be, as its last digits must not count. So a row's hash and the logarithms of its
floats add up to an angle, whose sine and cosine are summed: rounding barely moves those, and any other change does.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from healthlib.model.profiles import Kind
from healthlib.sources.base import Row
from healthlib.sources.dialect import Dialect
from healthlib.tasks.diff.pairs import Form, Pair, Side
from healthlib.tasks.diff.places import Axes, Group

HASHES = 2**28
_PARTS = 50  # of one CONCAT, or one sum. Engines limit the arguments of a function, and the depth of an expression
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples give each column a weight that is no simple ratio of another's
_SPREAD = 10  # so that the angles of a column's values go all the way round
_USUAL_ROUNDING = 0.2  # of a float's tolerance


@dataclass(frozen=True)
class Checksum:
    pairs: Sequence[Pair]
    is_portable: bool  # another engine gives the same

    def terms(self, side: Side, name: str) -> list[str]:
        """What each row adds: its hash, and its angles."""
        dialect = side.dialect
        exact = [pair.value(side) for pair in self.pairs if pair.form is not Form.FLOAT] or ["1"]
        native = dialect.bit_and.format(dialect.hash_of(exact), HASHES - 1)
        terms = [_digest(exact, dialect) if self.is_portable else native]
        start = f"CAST({terms[0]} AS {dialect.float_type}) * {math.tau / HASHES:.15e}"
        for floats in self._angles:
            turns = [f"{_weight(at):.15e} * {_logarithm(pair, side)}" for at, pair in enumerate(floats)]
            terms.append(_joined([start, *turns], " + ", "({})"))
        return [f"{term} AS {name}_{at}" for at, term in enumerate(terms)]

    def sums(self, name: str) -> list[str]:
        angles = (f"{name}_{at + 1}" for at in range(len(self._angles)))
        return [f"SUM({name}_0)", *(f"SUM({function}({angle}))" for angle in angles for function in ("SIN", "COS"))]

    def differs(self, old: Row, new: Row) -> bool:
        """Each has its rows, and then its sums. Rounding grows with the root of the rows, or with rows that repeat."""
        if old[0] != new[0] or not old[0]:
            return bool(old[0] != new[0])
        for at, floats in enumerate(self._angles, 1):
            before, after = (sums[2 * at : 2 * at + 2] for sums in (old, new))
            rounding = _USUAL_ROUNDING * sum(_weight(place) * pair.tolerance for place, pair in enumerate(floats))
            if math.dist(before, after) > rounding * (math.sqrt(old[0]) + math.hypot(*before)):
                return True
        return int(old[1]) != int(new[1])

    @property
    def _angles(self) -> list[list[Pair]]:
        """The floats of each. Those of 64 bits have one to themselves, where no coarser ones hide their changes."""
        floats = [pair for pair in self.pairs if pair.form is Form.FLOAT]
        tolerances = sorted({pair.tolerance for pair in floats})
        return [[pair for pair in floats if pair.tolerance <= tolerance] for tolerance in tolerances]


def _weight(place: int) -> float:
    return _SPREAD * (1 + place * _GOLDEN % 1)


def _joined(parts: Sequence[str], separator: str, template: str) -> str:
    while len(parts) > 1:
        parts = [template.format(separator.join(parts[at : at + _PARTS])) for at in range(0, len(parts), _PARTS)]
    return parts[0]


def _digest(values: Sequence[str], dialect: Dialect) -> str:
    texts = [f"COALESCE(CAST({value} AS {dialect.text_type}) || '|', '~')" for value in values]
    return dialect.digest.format(_joined(texts, ", ", "CONCAT({})"))


def _logarithm(pair: Pair, side: Side) -> str:
    """It is linear below the column's usual size. What is no finite number gets an angle of its own."""
    value, dialect = pair.value(side), side.dialect
    size, infinite = f"GREATEST(ABS({value}), {pair.scale:e})", f"CAST('inf' AS {dialect.float_type})"
    return (
        f"CASE WHEN {value} IS NULL THEN 2001.1e0 WHEN {dialect.finite[Kind.FLOAT].format(value)} "
        f"THEN {value} / {size} * (1 + LN({size}) - LN({pair.scale:e})) "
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
        picked += checksum.terms(side, "term")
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
        terms = ", ".join(term for at, checksum in enumerate(batch) for term in checksum.terms(side, f"c{at}"))
        sums = [checksum.sums(f"c{at}") for at, checksum in enumerate(batch)]
        listed = ", ".join(sql for own in sums for sql in own)
        [(rows, *totals)] = side.source.run(
            f"SELECT COUNT(*), {listed} FROM (SELECT {terms} FROM {side.rows}{side.dialect.fence}) AS terms"
        )
        found += [(rows, *(totals.pop(0) for _ in own)) for own in sums]
    return found
