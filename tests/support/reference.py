"""What the profiler should find, worked out row by row in pandas, with none of healthlib's code."""

import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

NUMBERS, TIMES = ("int", "decimal", "float"), ("date", "datetime", "instant")
STAND_INS = ["n/a", "na", "null", "none", "nil", "nan", "unknown", "undefined", "missing", "#n/a", "-", "--", "?"]
PARSERS = {
    "int": int,
    "decimal": Decimal,
    "float": float,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "instant": datetime.fromisoformat,
    "clock": time.fromisoformat,
}


def wall_time(value, zone):
    if not isinstance(value, datetime):
        return datetime.combine(value, time.min)
    return value.astimezone(zone).replace(tzinfo=None) if value.tzinfo else value


def column_figures(cells, kind, day, zone, placeholders=()):
    """The stored metrics of one column on one day, and its least and greatest value."""
    empty = cells.map(lambda cell: cell is None or cell == "" or cell in placeholders).astype(bool)
    filled = cells[~empty]
    counts = filled.map(lambda cell: "NaN" if cell != cell else cell).value_counts()
    figures = {
        "null_count": int(empty.sum()),
        "cardinality": len(counts),
        "duplicate_values": int((counts > 1).sum()),
        "top_count": int(max(counts, default=0)),
    }
    ordered = [cell for cell in filled if kind != "float" or math.isfinite(cell)]
    if kind in ("float", "decimal", *TIMES):
        figures["not_finite_count"] = len(filled) - len(ordered)
    if kind in NUMBERS:
        figures |= _of_numbers(pd.Series(ordered, dtype=float), kind)
    if kind in TIMES and ordered:
        figures |= _of_times(ordered, day, zone)
    if kind == "text":
        figures |= _of_text(filled.astype(object))
    return figures, min(ordered, default=None), max(ordered, default=None)


def _of_numbers(numbers, kind):
    sizes = np.log(numbers[numbers != 0].abs())
    figures = {"zero_count": int((numbers == 0).sum()), "negative_count": int((numbers < 0).sum())}
    if kind != "int":
        figures["fraction_count"] = int((numbers % 1 != 0).sum())
    if not (sizes >= 660).any():
        figures["sum"] = pytest.approx(math.fsum(numbers), abs=1e-9 * numbers.abs().sum())
    if len(sizes):
        figures |= {"size_sum": _about(sizes.sum()), "size_squares": _about((sizes**2).sum())}
    return figures


def _of_times(values, day, zone):
    # An instant is read with the offset that the zone has at noon, so that a clock change does not move it.
    midnight = datetime.combine(day, time.min)
    start = (midnight - datetime.combine(day, time(12), zone).utcoffset()).replace(tzinfo=UTC)
    spans = [each - start if getattr(each, "tzinfo", None) else wall_time(each, zone) - midnight for each in values]
    offsets = pd.Series([span.total_seconds() / 86400 for span in spans])
    figures = {"offset_sum": offsets.sum(), "offset_squares": (offsets**2).sum()}
    figures |= {"min_offset": offsets.min(), "max_offset": offsets.max()}
    return {name: _about(figure) for name, figure in figures.items()}


def _of_text(texts):
    tests = {
        "stand_in_count": lambda text: text.lower() in STAND_INS,
        "padded_count": lambda text: text != text.strip(" "),
        "upper_count": lambda text: text != text.lower(),
        "lower_count": lambda text: text != text.upper(),
        "digit_count": lambda text: text[0] in "0123456789",
        "non_ascii_count": lambda text: not text.isascii(),
    }
    figures = {name: int(texts.map(test).sum()) for name, test in tests.items()}
    if len(texts):
        figures |= {"length_sum": int(texts.map(len).sum()), "length_squares": int((texts.map(len) ** 2).sum())}
    return figures


def _about(figure):
    return pytest.approx(float(figure), rel=1e-9, abs=1e-7)


def assert_agrees(measurement, columns, rows, time_column="day", zone="UTC", placeholders=None, key=()):
    """Compare every figure of every measured day and column."""
    zone, placeholders = ZoneInfo(zone), placeholders or {}
    frame = pd.DataFrame(rows, columns=list(columns), dtype=object)
    if time_column:
        days = frame[time_column].map(lambda value: value and wall_time(value, zone).date())
        assert measurement.undated_rows == days.isna().sum()
    for profile in measurement.profiles:
        part = frame[days == profile.day] if time_column else frame
        assert profile.row_count == len(part), profile.day
        assert profile.metrics == _table_figures(part, placeholders, list(key)), profile.day
        if columns.get(time_column) in ("datetime", "instant") and profile.hours is not None:
            hours = [wall_time(value, zone).hour for value in part[time_column]]
            assert profile.hours == tuple(map(hours.count, range(24))), profile.day
        assert [column.name for column in profile.columns] == list(columns)
        for column, kind in zip(profile.columns, columns.values(), strict=True):
            assert column.error is None, (column.name, column.error)
            if part.empty:
                assert not any(column.metrics.values()) and column.min is column.max is None
                continue
            cells, empty = part[column.name], placeholders.get(column.name, ())
            figures, low, high = column_figures(cells, kind, profile.day, zone, empty)
            assert column.metrics == figures, (profile.day, column.name)
            if kind in PARSERS:
                found = [end and PARSERS[kind](end) for end in (column.min, column.max)]
                assert found == [low, high], (profile.day, column.name)


def _table_figures(part, placeholders, key):
    figures = {"repeated_rows": int(part.map(repr).duplicated().sum())}
    if key:
        empty = pd.DataFrame({n: part[n].isna() | part[n].isin(["", *placeholders.get(n, ())]) for n in key}).any(
            axis=1
        )
        figures |= {"null_keys": int(empty.sum()), "duplicate_keys": int((part[~empty].value_counts(key) > 1).sum())}
    return figures
