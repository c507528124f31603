"""Which columns split the rows into segments, which are measured in each, and which are paired.

What was chosen for the latest stored day comes first, so that a series goes on from run to run.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from healthlib.config import Table, match_name
from healthlib.model.catalogue import METRICS
from healthlib.model.details import AVERAGED, COUNTED, PAIR_ROWS, SEGMENT_ROWS, Details
from healthlib.model.profiles import NUMBERS, TIMES, ColumnProfile, DayProfile, Kind
from healthlib.privacy import MARK
from healthlib.profiling.privacy import MAX_CATEGORIES, policy_of
from healthlib.profiling.targets import Target, Values

MAX_SPLITS, MAX_SEGMENTS = 8, 120  # columns, and their values in all
MAX_CANDIDATES = 30  # where nothing is known of the columns yet, the engine tells which of these have few values
MAX_MEASURED, MAX_PAIRED = 40, 24
UNIQUE = 0.99  # a column with so many distinct values for each row tells the rows apart

_MANY, _COMMON = PAIR_ROWS**2 // 20, 100  # so many values hardly meet in a sample, unless some are this common
_PAIRED = NUMBERS | TIMES | {Kind.TEXT, Kind.BOOLEAN}


@dataclass(frozen=True)
class Choice:
    splits: tuple[Target, ...]
    named: bool  # the settings name the splits, which may then have any number of values
    figures: tuple[tuple[str, Target], ...]  # metrics of columns
    absent: frozenset[tuple[str, Target]]  # those of them that count rows of which there are known to be none
    paired: tuple[Target, ...]
    repeating: tuple[Target, ...]  # those of them that may determine another

    def cells(self, rows: int) -> int:
        """About how many values the engine holds for a day of so many rows."""
        measured = {target for _, target in self.figures}
        of_pairs = len(self.paired) * (len(self.paired) + len(self.repeating))
        return min(rows, SEGMENT_ROWS) * len(measured) + min(rows, PAIR_ROWS) * of_pairs


class Known:
    """What measured days say of a table's columns. With none, anything is possible."""

    def __init__(self, table: Table, earlier: Sequence[DayProfile], new: Sequence[DayProfile] = ()) -> None:
        self.table, self.policy, self.new = table, policy_of(table), _by_column(new)
        self.days, self.rows = _by_column([*earlier, *new]), [day.row_count for day in new if day.row_count]
        self.latest = next((each.details for each in reversed(earlier) if each.details), Details())
        latest_days = {**self.days, **self.new}
        self._marked = {name for name, days in latest_days.items() if any(MARK in day.metrics for day in days)}

    def choice(self, targets: Sequence[Target]) -> Choice:
        usable = [each for each in targets if not self.has_failed(each)]
        shown = [each for each in usable if not self.is_private(each)]
        splits = self.splits(shown)
        measured = _preferring(self.latest.figures.get("null_rate", ()), filter(self._is_filled, usable))
        figures = [
            (metric, target)
            for metric in (*COUNTED, *AVERAGED)
            for target in measured[: MAX_MEASURED if splits else 0]
            if target.column.kind in METRICS[metric].kinds and (metric == "null_rate" or target in shown)
            if metric != "value_mix" or self._is_category(target)
        ]
        varied = (each for each in shown if each.column.kind in TIMES or self._varies(each))
        fitting = (each for each in varied if each.column.kind in _PAIRED and not self._is_text_id(each))
        paired = _preferring(self.latest.paired, fitting)[:MAX_PAIRED]
        paired = [each for each in shown if each in paired and len(paired) > 1]
        absent = frozenset(each for each in figures if self._is_absent(*each))
        named = self.table.segments is not None
        return Choice(splits, named, tuple(figures), absent, tuple(paired), tuple(filter(self._repeats, paired)))

    def splits(self, targets: Sequence[Target]) -> tuple[Target, ...]:
        by_name = {each.column.name: each for each in targets if each.column.kind not in (Kind.OTHER, Kind.OPAQUE)}
        if self.table.segments is not None:
            names = (match_name(name, by_name) for name in self.table.segments)
            return tuple(by_name[name] for name in dict.fromkeys(names) if name)
        fitting = [each for each in by_name.values() if self._is_category(each) and self._varies(each)]
        fitting = _preferring(self.latest.segments, sorted(fitting, key=lambda each: each.column.kind is not Kind.TEXT))
        if not self.days:
            return tuple(fitting[:MAX_CANDIDATES])
        chosen, room = [], float(MAX_SEGMENTS)
        for target in fitting:
            values = min(median(self._counts(target, "cardinality") or [0]), MAX_CATEGORIES)
            if values <= room or target.column.name in self.latest.segments:
                chosen.append(target)
                room -= values
        return tuple(chosen[:MAX_SPLITS])

    def has_failed(self, target: Target) -> bool:
        return any(day.error for day in self.new.get(target.column.name, ()))

    def is_private(self, target: Target) -> bool:
        return target.column.name in self._marked or self.policy.hides(target.column.name, target.column.kind)

    def _counts(self, target: Target, metric: str) -> list[float]:
        return [day.metrics.get(metric, 0) for day in self.days.get(target.column.name, ())]

    def _is_filled(self, target: Target) -> bool:
        return target.column.kind is Kind.OTHER or max(self._counts(target, "cardinality"), default=1) > 0

    def _varies(self, target: Target) -> bool:
        return max(self._counts(target, "cardinality"), default=2) > 1

    def _is_text_id(self, target: Target) -> bool:
        """It has no relations: no two rows share a value, and the values have no order."""
        days = zip(self.new.get(target.column.name, ()), self.rows, strict=False)
        is_unique = [day.metrics.get("cardinality", 0) >= UNIQUE * rows for day, rows in days]
        return target.column.kind is Kind.TEXT and bool(is_unique) and all(is_unique)

    def _repeats(self, target: Target) -> bool:
        days = self.new.get(target.column.name)
        return not days or any(map(may_repeat, days))

    def _is_category(self, target: Target) -> bool:
        days = [day for day in self.days.get(target.column.name, ()) if day.metrics.get("cardinality")]
        return target.values is not Values.NEVER and 2 * sum(bool(day.values) for day in days) >= len(days)

    def _is_absent(self, metric: str, target: Target) -> bool:
        days, count = self.new.get(target.column.name), metric.replace("_rate", "_count")
        return metric in COUNTED and days is not None and not any(day.metrics.get(count) for day in days)


def may_repeat(day: ColumnProfile) -> bool:
    """Whether a sample may hold enough rows that share a value, and others that do not."""
    distinct = day.metrics.get("cardinality", 0)
    meet = distinct < _MANY or day.metrics.get("top_count", _MANY) > _COMMON
    return bool(distinct > 1 and meet and day.metrics.get("duplicate_values", 1))


def _by_column(profiles: Sequence[DayProfile]) -> Mapping[str, list[ColumnProfile]]:
    found: dict[str, list[ColumnProfile]] = {}
    for column in (column for profile in profiles if profile.row_count for column in profile.columns):
        found.setdefault(column.name, []).append(column)
    return found


def _preferring(names: Collection[str], targets: Iterable[Target]) -> list[Target]:
    return sorted(targets, key=lambda each: each.column.name not in names)
