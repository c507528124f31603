"""Which columns are private, and what is left of their figures.

A column's day is a mapping here, as the history stores it, so that new days and stored ones pass the same rules.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

from healthlib.privacy.names import NUMBERS, TIMES, names_a_figure, names_a_thing, sounds_personal
from healthlib.privacy.shapes import is_card, is_personal, is_persons_name

Day = Mapping[str, Any]  # the fields of a ColumnProfile

MARK = "private"  # among a day's metrics, it says why its values are missing
BY_NAME, BY_VALUES = 1, 2
CROWD = 30  # distinct values, among which a typical size gives none away
COMMON = 10  # rows must hold a text, for a message to name it
RARE = "(rare, not shown)"  # in the place of any other text
DIGITS = 2  # that a message gives of a figure which may be one row's

SIZES = frozenset({"magnitude", "spread"})
_TIMINGS = frozenset({"mean_offset", "min_offset", "max_offset", "offset_spread"})
REVEALING = frozenset({"min", "max", "sum", "mean", "value_rate", "new_rate"}) | SIZES | _TIMINGS

# What is kept is listed, and not what is dropped, so that a new metric is safe before anyone has thought of it.
_COUNTS = re.compile(r"\w+_count|cardinality|duplicate_values|length_sum|length_squares")
_PHONE = re.compile(r"1?[2-9]\d\d[2-9]\d{6}|(?:447|33[67]|34[67]|316|614|91[6-9]|491[5-7]|861|55\d\d9)\d{8,10}")
_SSN = re.compile(r"(?!000|666|9)\d{3}(?!00)\d\d(?!0000)\d{4}")


@dataclass(frozen=True)
class Policy:
    """A table's `private` and `keep_values`."""

    private: Collection[str] = ()
    keep_values: Collection[str] = ()

    def keeps(self, name: str) -> bool:
        """Of the two settings, one that names the column outranks a `*`."""
        return _among(name, self.keep_values) or ("*" in self.keep_values and not self._lists(name))

    def hides(self, name: str, kind: str) -> bool:
        """Whether the settings or the name make a column private, whatever it holds."""
        return not self.keeps(name) and ("*" in self.private or self._lists(name) or sounds_personal(name, kind))

    def hides_name(self, name: str) -> bool:
        """Whether the name is itself a value, as the keys of a map and the columns of a pivot are."""
        return any(map(is_personal, {name, name.partition(".")[2]})) and not self.keeps(name)

    def mark(self, days: Sequence[Day]) -> int:
        """Why a column is private, or 0. Once its values have shown it, they are gone, so that mark stays."""
        name = days[0]["name"]
        if self.keeps(name):
            return 0
        if any(day.get("metrics", {}).get(MARK) == BY_VALUES for day in days):
            return BY_VALUES
        if any(self.hides(name, kind) for kind in {day["kind"] for day in days}):
            return BY_NAME
        return BY_VALUES if _holds_personal_text(name, days) or _holds_personal_numbers(name, days) else 0

    def released(self, day: Day, rows: int, mark: int) -> dict[str, Any]:
        """What may be stored of a day on which the table has so many rows."""
        if mark:
            counts = {key: value for key, value in day.items() if key not in ("min", "max", "values")}
            if day.get("error") or (mark == BY_NAME and day["kind"] not in NUMBERS + TIMES):
                return counts  # it has no other figures whose absence needs explaining
            return counts | {"metrics": _counts(day, rows) | {MARK: mark}}
        kept, strays = dict(day), self.strays(day)
        if strays and day.get("values"):
            kept["values"] = {value: count for value, count in day["values"].items() if value not in strays}
        for end in (each for each in ("min", "max") if day.get(each) in strays):
            if day["kind"] in NUMBERS:  # its size is still a finding
                kept |= {end: f"{float(f'{float(day[end]):.1e}'):.0f}", "metrics": _counts(day, rows)}
            else:
                del kept[end]
        return kept

    def strays(self, day: Day) -> set[str]:
        """The personal values that an ordinary column holds by accident, as when columns shift."""
        values = set() if self.keeps(day["name"]) else {day.get("min"), day.get("max"), *(day.get("values") or ())}
        if day["kind"] == "text":
            return {value for value in values if value and is_personal(value)}
        # Where all numbers are long, one in ten passes for a card's. One that was rounded is no longer any.
        low, high = (_digits(day.get(end) or "") for end in ("min", "max"))
        if day["kind"] in NUMBERS and (len(low) < 13 or (is_card(low) and is_card(high))):
            return {value for value in values if value and is_card(_digits(value)) and _digits(value)[2:].strip("0")}
        return set()

    def _lists(self, name: str) -> bool:
        """The fields of a private object are private too."""
        parts = name.split(".")
        return any(_among(".".join(parts[: end + 1]), self.private) for end in range(len(parts)))


def is_withheld(metric: str, stored: Mapping[str, float]) -> bool:
    """Whether a day lacks a metric because its column is private."""
    if metric in SIZES and ("size_sum" in stored or not stored.get("cardinality")):
        return False
    return MARK in stored and metric in REVEALING


def refusal(column: str, figure: str) -> str:
    return f"{column} is private, so its {figure} is not kept. To check that, add the column to keep_values."


def _among(name: str, names: Collection[str]) -> bool:
    return any(_folded(name) == _folded(each) for each in names)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _counts(day: Day, rows: int) -> dict[str, float]:
    """The counts, and of many numbers their typical size to a hundredth, which shows a change of scale."""
    metrics = day.get("metrics", {})
    kept = {name: figure for name, figure in metrics.items() if _COUNTS.fullmatch(name)}
    rows -= sum(metrics.get(name, 0) for name in ("null_count", "not_finite_count", "zero_count"))
    distinct = metrics.get("cardinality", 0)
    if "size_sum" in metrics and min(rows, distinct) >= CROWD and metrics.get("top_count", rows - distinct) <= rows / 2:
        mean = metrics["size_sum"] / rows
        spread = round(math.sqrt(max(metrics["size_squares"] / rows - mean**2, 0)), 2)
        mean = round(mean, 2)
        kept |= {"size_sum": rows * mean, "size_squares": rows * (spread**2 + mean**2)}
    return kept


def _holds_personal_text(name: str, days: Sequence[Day]) -> bool:
    """Most rows do, on most days."""
    people, phones = not names_a_thing(name), not names_a_figure(name)

    def is_mostly(values: Mapping[str, int]) -> bool:
        shaped = sum(n for value, n in values.items() if is_personal(value) or (phones and _PHONE.fullmatch(value)))
        named = sum(map(is_persons_name, values)) if people else 0
        # The list of given names is short, so a third of a column's values is a lot.
        return shaped * 2 > sum(values.values()) or (named * 3 >= len(values) and named >= min(2, len(values)))

    found = [is_mostly(day["values"]) for day in days if day["kind"] == "text" and day.get("values")]
    return sum(found) * 2 > len(found)


def _holds_personal_numbers(name: str, days: Sequence[Day]) -> bool:
    """Judged by each day's smallest and largest number, which are all that leaves the engine."""
    ends = [(_digits(day["min"]), _digits(day["max"])) for day in days if day["kind"] in NUMBERS and day.get("min")]
    seen = {end for pair in ends for end in pair if len(end) > 6}  # a short one stands in for none, like 0 or -1
    if sum(len(high) > 6 for _, high in ends) * 2 <= len(ends):
        return False
    is_figure = names_a_figure(name)
    if sum(map(is_card, seen)) >= max(0.75 * len(seen), 4 * is_figure):
        return True
    # A counter passes through every shape, but each of its days begins where the last one ended.
    spans = sorted((int(low or 0), int(high or 0)) for low, high in set(ends))
    counts_up = sum(before[1] < after[0] for before, after in pairwise(spans)) * 2 >= len(spans)
    if is_figure or counts_up:
        return False
    if sum(bool(_PHONE.fullmatch(end)) for end in seen) >= 0.9 * len(seen) and median(s[0] for s in spans) > 1e9:
        return True
    # Social security numbers fill most of the range from 001-01-0001 to 899-99-9999, and never leave it.
    low, high = (median(each) for each in zip(*spans, strict=True))
    return 1e6 < low < 2.5e8 and high > 6e8 and sum(bool(_SSN.fullmatch(e.zfill(9))) for e in seen) >= 0.95 * len(seen)


def _digits(number: str) -> str:
    """Of a whole number that is not negative, however its type spells it."""
    found = re.fullmatch(r"(\d+)(?:\.0*)?", number)
    return found[1] if found else ""
