"""Match the rows of two tables by a key, and count those that were added, removed and changed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from healthlib.config import match_name
from healthlib.model.days import DAILY
from healthlib.tasks.add.grain import key_of
from healthlib.tasks.add.survey import Survey
from healthlib.tasks.diff.pairs import Form, Pair, Side
from healthlib.tasks.diff.places import Axes, Group

JOINED_COLUMNS = 160  # of the rows between two cuts fit in memory. With fewer columns, more rows are joined at once
_BITS = 30  # that an integer of any engine holds

Counts = Counter[Group]


class KeyCount(NamedTuple):
    rows: int
    repeats: int  # rows beyond the first of their key
    has_nulls: bool


@dataclass(frozen=True)
class Key:
    pairs: Sequence[Pair]
    cuts: Sequence[str]  # in the range of its first column

    @classmethod
    def of(cls, pairs: Sequence[Pair], side: Side) -> "Key":
        return cls(pairs, side.source.cuts(side.rows, pairs[0].value(side)))

    def parts(self, side: Side, length: int = 1) -> list[Side]:
        """A table's rows, cut at every so many of the cuts."""
        value, cuts = self.pairs[0].value(side), self.cuts[length - 1 :: length]
        if not cuts:
            return [side]
        between = (f"{value} >= {low} AND {value} < {high}" for low, high in pairwise(cuts))
        return list(map(side.where, [f"({value} < {cuts[0]} OR {value} IS NULL)", *between, f"{value} >= {cuts[-1]}"]))

    def counted(self, side: Side) -> KeyCount:
        """No value counts as one value."""
        names = [f"k{at}" for at in range(len(self.pairs))]
        picked = ", ".join(f"{pair.value(side)} AS {name}" for pair, name in zip(self.pairs, names, strict=True))
        nulls = side.dialect.count_if.format(" OR ".join(f"{name} IS NULL" for name in names))
        found = []
        for rows in (part.rows for part in self.parts(side)):
            keys = f"SELECT {', '.join(names)}, COUNT(*) AS n FROM (SELECT {picked} FROM {rows}) AS picked"
            found += side.source.run(
                f"SELECT SUM(n), COUNT(*), {nulls} FROM ({keys} GROUP BY {', '.join(names)}) AS keyed"
            )
        count, distinct, empty = (sum(int(figure or 0) for figure in column) for column in zip(*found, strict=True))
        return KeyCount(count, count - distinct, bool(empty))


def named(names: Sequence[str], pairs: Sequence[Pair]) -> list[Pair]:
    """Empty unless both sides have all of them."""
    by_name = {pair.new.name: pair for pair in pairs if pair.form is not Form.FILLED}
    found = [match_name(name, by_name) for name in names]
    return [by_name[name] for name in dict.fromkeys(found) if name] if all(found) else []


def likely_keys(side: Side, pairs: Sequence[Pair]) -> Iterator[list[Pair]]:
    """Its identifiers, and only then what `add` would find, which takes further statements."""
    survey = Survey(side.source, side.relation, datetime.now(UTC))
    yield from (named([name], pairs) for name in survey.identifiers)
    yield named(key_of(survey, survey.today, DAILY, roster=True), pairs)


@dataclass(frozen=True)
class Changes:
    """Rows, by day and by segment."""

    added: Counts
    removed: Counts
    changed: Counts
    by_column: dict[Pair, Counts]


def total(counts: Counts) -> int:
    return sum(rows for (column, _), rows in counts.items() if column is None)


@dataclass(frozen=True)
class Join:
    """One source must be able to read both sides."""

    old: Side
    new: Side
    key: Key
    has_nulls: bool  # in the key

    def changes(self, pairs: Sequence[Pair], axes: Axes) -> Changes:
        compared, dialect = [pair for pair in pairs if pair not in self.key.pairs], self.old.dialect
        bits = (dialect.bit_and.format(f"m{at // _BITS}", 1 << at % _BITS) for at in range(len(compared)))
        conditions = ["how = 0", "how = 1", "how = 2", *(f"{bit} > 0" for bit in bits)]
        figures = [f"SUM(CASE WHEN {condition} THEN n ELSE 0 END)" for condition in conditions]
        kinds = ["how", *(f"m{at // _BITS}" for at in range(0, len(compared), _BITS))]
        counts: list[Counts] = [Counter() for _ in conditions]
        length = max(JOINED_COLUMNS // len(pairs), 1)
        for old, new in zip(self.key.parts(self.old, length), self.key.parts(self.new, length), strict=True):
            rows = replace(self, old=old, new=new)._differing(compared, axes)
            for group, row in axes.grouped(old, rows, figures, kinds):
                for own, count in zip(counts, row, strict=True):
                    own[group] += int(count or 0)
        added, removed, changed, *by_column = counts
        return Changes(
            added, removed, changed, {x: own for x, own in zip(compared, by_column, strict=True) if total(own)}
        )

    def _differing(self, compared: Sequence[Pair], axes: Axes) -> str:
        """A row counts for the day and the segment that it had, or else for those that it has.

        `how` is 0 for one that was added, 1 removed and 2 changed. `m0`, `m1` and so on have a bit for each column.
        """
        read = list(dict.fromkeys([*compared, *axes.segments]))
        differs = [pair.differs(f"o.c{at}", f"n.c{at}", self.old.dialect) for at, pair in enumerate(compared)]
        bits = [f"CASE WHEN {condition} THEN {1 << at % _BITS} ELSE 0 END" for at, condition in enumerate(differs)]
        masks = (" + ".join(bits[start : start + _BITS]) for start in range(0, len(bits), _BITS))
        segments = (f"CASE WHEN o.found IS NULL THEN n.c{at} ELSE o.c{at} END" for at in map(read.index, axes.segments))
        picked = [
            f"CASE WHEN o.found IS NULL THEN {axes.day(self.new, 'n.t')} ELSE {axes.day(self.old, 'o.t')} END AS d",
            *(f"{value} AS s{at}" for at, value in enumerate(segments)),
            "CASE WHEN o.found IS NULL THEN 0 WHEN n.found IS NULL THEN 1 ELSE 2 END AS how",
            *(
                f"CASE WHEN o.found IS NULL OR n.found IS NULL THEN 0 ELSE {mask} END AS m{at}"
                for at, mask in enumerate(masks)
            ),
        ]
        before, after = (
            [
                "TRUE AS found",
                f"{axes.time.of(side).sql if axes.time else 0} AS t",
                *(f"{pair.value(side)} AS c{at}" for at, pair in enumerate(read)),
            ]
            for side in (self.old, self.new)
        )
        is_different = " OR ".join(["o.found IS NULL", "n.found IS NULL", *differs])
        return f"SELECT {', '.join(picked)} FROM {self._joined(before, after)} WHERE {is_different}"

    def selection(self, changed: Sequence[Pair]) -> str:
        """The SQL for the rows that differ, with their key and the public columns that changed."""
        quote = self.old.dialect.quote
        before, after = (
            ["TRUE AS found", *(f"{pair.value(side)} AS c{at}" for at, pair in enumerate(changed))]
            for side in (self.old, self.new)
        )
        picked = [
            "CASE WHEN o.found IS NULL THEN 'added' WHEN n.found IS NULL THEN 'removed' ELSE 'changed' END AS diff"
        ]
        picked += [f"COALESCE(o.k{at}, n.k{at}) AS {quote(pair.name)}" for at, pair in enumerate(self.key.pairs)]
        picked += [
            f"o.c{at} AS {quote(f'old_{pair.name}')}, n.c{at} AS {quote(f'new_{pair.name}')}"
            for at, pair in enumerate(changed)
            if not pair.is_private
        ]
        differs = (pair.differs(f"o.c{at}", f"n.c{at}", self.old.dialect) for at, pair in enumerate(changed))
        is_different = "\n  OR ".join(["o.found IS NULL OR n.found IS NULL", *differs])
        listed = ",\n  ".join(picked)
        return f"SELECT {listed}\nFROM {self._joined(before, after)}\nWHERE {is_different}"

    def _joined(self, before: Sequence[str], after: Sequence[str]) -> str:
        """Not every engine can join on IS NOT DISTINCT FROM, or do so quickly."""
        part = f"COALESCE('=' || CAST({{0}} AS {self.old.dialect.text_type}), '')" if self.has_nulls else "{0}"
        matched = " AND ".join(
            f"{part.format(f'o.k{at}')} = {part.format(f'n.k{at}')}" for at in range(len(self.key.pairs))
        )
        old, new = (
            ", ".join([*(f"{pair.value(side)} AS k{at}" for at, pair in enumerate(self.key.pairs)), *picked])
            for side, picked in ((self.old, before), (self.new, after))
        )
        return (
            f"(SELECT {old} FROM {self.old.rows}) AS o\n"
            f"FULL JOIN (SELECT {new} FROM {self.new.rows}) AS n\n  ON {matched}"
        )
