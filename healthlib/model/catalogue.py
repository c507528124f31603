"""Every metric: how the engine counts it, how it is derived from what is stored, and how it is watched.

The SQL of a metric aggregates over a column's distinct values on one day. It may use:

    n        rows that hold the value
    filled   whether the value is not empty
    finite   whether a number or time is finite
    x        a finite number, or a time as days since the start of the row's day
    addend   the same number, unless a sum of it could overflow
    size     the logarithm of a number's magnitude, NULL for 0
    t        text, with `chars` and `octets` as its lengths
"""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np

from healthlib.model import constants
from healthlib.model.arithmetic import Arithmetic, Array, Stored, ratio
from healthlib.model.profiles import NUMBERS, TIMES, Kind
from healthlib.model.watches import Formula, Harm, Scale, Watch

TABLE: frozenset[Kind] = frozenset()
ANY = frozenset(Kind)
COUNTABLE = ANY - {Kind.OTHER}
TEXT = frozenset({Kind.TEXT})
FRACTIONS = frozenset({Kind.DECIMAL, Kind.FLOAT})


class Unit(StrEnum):
    COUNT = "count"
    SHARE = "share"
    NUMBER = "number"
    DAYS = "days"


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    unit: Unit
    kinds: frozenset[Kind]  # the columns that have it; TABLE for a metric of whole rows
    sql: str | None = None  # stored under the metric's name
    derive: Arithmetic | None = None
    of: Formula | None = None  # the number of values that a share or an average rests on
    needs_counts: bool = False  # it cannot be had where cardinality is approximate
    watch: Watch | None = None
    condition: str | None = None  # of the rows that a share counts
    public: bool = True  # whether a written check may name it
    exact: bool = False  # it is stored as text, to the digit, and may be a time
    needs: str | None = None  # the setting of the table without which it is not measured
    per_value: bool = False  # a category has a series of it for each value
    within: bool = False  # its only series are of segments, pairs of columns or hours
    clock: bool = False  # a time since the start of the row's day, and not a length of time
    sentence: str | None = None  # how a value is told, with {column}, {item} and {value}; by default by its label
    when_zero: str | None = None  # the same for a value of 0
    noun: str | None = None  # what a share counts
    is_custom: bool = False  # the config defines it

    @property
    def is_whole(self) -> bool:
        return self.unit is Unit.COUNT

    @property
    def watched(self) -> Watch:
        assert self.watch
        return self.watch

    @property
    def counted(self) -> str:
        return self.noun or self.label.removeprefix("share of ")

    def series(self, stored: Stored) -> Array:
        with np.errstate(all="ignore"):
            values = self.derive(stored) if self.derive else stored[self.name]
        return np.where(np.isfinite(values), values, np.nan)


_rows = Arithmetic("row_count")
_filled = Arithmetic("row_count - null_count")
_finite = Arithmetic(f"{_filled} - coalesce(not_finite_count, 0)")
_nonzero = Arithmetic(f"{_finite} - zero_count")
_magnitude = Arithmetic(f"exp({ratio('size_sum', _nonzero)})")


def _ratio(
    name: str, label: str, unit: Unit, kinds: frozenset[Kind], top: str, of: Arithmetic, watch: Watch | None = None
) -> Metric:
    return Metric(name, label, unit, kinds, derive=ratio(top, of), of=of, watch=watch)


def _share(
    stem: str,
    words: str,
    kinds: frozenset[Kind],
    condition: str,
    watch: Watch,
    of: Arithmetic = _filled,
    **telling: Any,
) -> list[Metric]:
    """A stored count of the rows that meet a condition, and the rate derived from it."""
    count = Metric(f"{stem}_count", words, Unit.COUNT, kinds, f"SUM(CASE WHEN {condition} THEN n ELSE 0 END)")
    rate = _ratio(f"{stem}_rate", f"share of {words}", Unit.SHARE, kinds, count.name, of, watch)
    return [
        replace(count, condition=condition, noun=telling.get("noun")),
        replace(rate, condition=condition, **telling),
    ]


def _sum(name: str, kinds: frozenset[Kind], sql: str) -> Metric:
    return Metric(name, name, Unit.NUMBER, kinds, sql, public=False)


def _within(name: str, label: str, unit: Unit, kinds: frozenset[Kind], watch: Watch) -> Metric:
    return Metric(name, label, unit, kinds, watch=watch, public=False, within=True)


def _deviation(total: str, squares: str, of: Arithmetic) -> Arithmetic:
    """Rounding can take a variance just below zero. GREATEST would lift it, but some databases have it skip NULL."""
    mean = ratio(total, of)
    variance = Arithmetic(f"{ratio(squares, of)} - {mean} * {mean}")
    return Arithmetic(f"sqrt(({variance} + abs({variance})) / 2)")


def _constant(value: float) -> Formula:
    return lambda stored: np.full_like(stored["row_count"], value)


_spread = _deviation("size_sum", "size_squares", _nonzero)
_offset_spread = _deviation("offset_sum", "offset_squares", _finite)
_length_spread = _deviation("length_sum", "length_squares", _filled)

_STAND_INS = "'n/a', 'na', 'null', 'none', 'nil', 'nan', 'unknown', 'undefined', 'missing', '#n/a', '-', '--', '?'"

STRONG = 0.7  # a weaker relation is no rule

_MISSING = Watch(
    Scale.SHARE,
    constants.MISSING_FLOOR,
    rank=4,
    at_once=True,
    harm=Harm.RISE,
    sharp=Harm.RISE,
    is_quiet=True,
    creeps=True,
)
_JUNK = Watch(Scale.SHARE, constants.JUNK_FLOOR, rank=5, falls=False)
_PLACEHOLDERS = replace(_JUNK, harm=Harm.RISE, sharp=Harm.RISE, creeps=True)
_FORM = Watch(Scale.SHARE, constants.FORM_FLOOR, rank=6)
_SIGN = Watch(Scale.SHARE, constants.JUNK_FLOOR, rank=6, harm=Harm.EITHER, sharp=Harm.EITHER)
_TOTAL = Watch(
    Scale.SIGNED_LOG,
    constants.SUM_FLOOR,
    rank=7,
    signed=True,
    harm=Harm.EITHER,
    applies=(0.1, math.inf),  # not a sum that is usually nothing
    gain_harm_from=math.log(5),
    sharp=Harm.EITHER,
    sharp_from=0,
    is_total=True,
    is_sum=True,
    rewritten_from=math.inf,
)
_EXTREME = Watch(
    Scale.SIGNED_LOG,
    constants.EXTREME_FLOOR,
    rank=8,
    unit=_magnitude,
    signed=True,
    harm_from=math.log(20),
    sharp=Harm.EITHER,
    is_quiet=True,
    rewritten_from=math.inf,
)
_EXTREME_TIME = replace(_EXTREME, rank=9, unit=1, harm_from=math.log(200))
_TIMING = Watch(Scale.SIGNED_LOG, constants.TIME_FLOOR, rank=9, least=8, signed=True)
NEWEST_TIME = replace(_TIMING, floor=2 * constants.TIME_FLOOR)  # in a table that is measured whole, it shows a load
_BREADTH = Watch(Scale.SIGNED_LOG, constants.SPREAD_FLOOR, rank=9, noise=_constant(0.5), least=15)

_ROWS_OF_SEGMENT = Watch(
    Scale.SHARE,
    constants.MISSING_FLOOR / 2,
    rank=4,
    least_loss=constants.LOSS_FLOOR,
    applies=(0.22, math.inf),
    harm=Harm.FALL,
    sharp=Harm.FALL,
)
_MIX = Watch(Scale.PLAIN, constants.VALUE_MIX_FLOOR, rank=8)  # of codes from 0 to 100
# Rows of a new kind weaken a relation, at worst to about half. A column on the wrong rows ends it.
_STRENGTH = Watch(
    Scale.PLAIN,
    constants.RELATION_FLOOR,
    rank=8,
    rises=False,
    applies=(STRONG, math.inf),
    leverage=constants.RELATION_LEVERAGE,
    harm=Harm.FALL,
    harm_share=0.6,
    is_quiet=True,
)
_ORDER = Watch(Scale.SHARE, constants.FORM_FLOOR, rank=8, falls=False, applies=(-math.inf, 0.1), harm=Harm.RISE)
_HOURS = Watch(
    Scale.SHARE, 0, rank=3, rises=False, least_loss=constants.HOURS_FLOOR, applies=(0.25, math.inf), harm=Harm.FALL
)
_SHIFT = Watch(Scale.CLOCK, 1.5, rank=3, leverage=12, harm=Harm.EITHER)  # summer time elsewhere moves a day by an hour
# People read a custom metric as they read a mart's sum, and so it leads a message.
CUSTOM_TOTAL = replace(_TOTAL, rank=0.5, applies=(-math.inf, math.inf))
CUSTOM_OTHER = Watch(
    Scale.SIGNED_LOG,
    constants.SUM_FLOOR,
    rank=0.5,
    signed=True,
    harm=Harm.EITHER,
    harm_from=math.log(1.5),
    sharp=Harm.EITHER,
)
_COPY = Watch(Scale.PLAIN, 0.02, rank=1, falls=False, harm=Harm.RISE, rewritten_from=math.inf)

_ENTRIES = [
    Metric(
        "row_count",
        "rows",
        Unit.COUNT,
        TABLE,
        watch=Watch(
            Scale.SIGNED_LOG,
            constants.ROWS_FLOOR,
            rank=3,
            unit=10,
            is_total=True,
            harm=Harm.FALL,
            sharp=Harm.FALL,
            rewritten_from=math.inf,
        ),
        when_zero="The table had no rows",
    ),
    Metric("duplicate_keys", "keys that occur more than once", Unit.COUNT, TABLE, needs="key"),
    Metric("reused_keys", "keys that an earlier day has too", Unit.COUNT, TABLE, needs="key"),
    Metric("null_keys", "rows with an empty key", Unit.COUNT, TABLE, needs="key"),
    Metric("duplicate_current", "keys with more than one current row", Unit.COUNT, TABLE, needs="versions"),
    Metric("overlapping_versions", "keys with versions that overlap", Unit.COUNT, TABLE, needs="versions"),
    Metric("repeated_rows", "rows that repeat another", Unit.COUNT, TABLE),
    _ratio(
        "repeated_rate",
        "share of rows that repeat another",
        Unit.SHARE,
        TABLE,
        "repeated_rows",
        _rows,
        replace(_MISSING, rank=2, falls=False, at_once=False),
    ),
    *_share(
        "null", "empty values", ANY, "NOT filled", _MISSING, _rows, noun="nulls", sentence="{column} was {value} empty"
    ),
    Metric(  # read for each of a table's `references`
        "orphan_rate",
        "share of keys with no parent",
        Unit.SHARE,
        COUNTABLE,
        watch=replace(_MISSING, falls=False),
        public=False,
        sentence="{value} of the rows with a {column} had no match in {item}",
    ),
    Metric("failing_rows", "rows that break a rule", Unit.COUNT, ANY, public=False),  # counted for each row rule
    Metric("density", "density", Unit.SHARE, ANY, derive=ratio(_filled, _rows), of=_rows),
    Metric(
        "cardinality",
        "distinct values",
        Unit.COUNT,
        COUNTABLE,
        "COUNT(CASE WHEN filled THEN 1 END)",
        of=_filled,
        watch=Watch(
            Scale.SIGNED_LOG,
            constants.VARIETY_FLOOR,
            rank=8,
            unit=6,
            harm=Harm.FALL,
            harm_from=math.log(2),
            follows_rows=True,
        ),
    ),
    _ratio("selectivity", "selectivity", Unit.SHARE, COUNTABLE, "cardinality", _rows),
    Metric(
        "duplicate_values",
        "values that occur more than once",
        Unit.COUNT,
        COUNTABLE,
        "COUNT(CASE WHEN filled AND n > 1 THEN 1 END)",
        needs_counts=True,
    ),
    Metric(
        "top_count",
        "rows with the most common value",
        Unit.COUNT,
        COUNTABLE,
        "MAX(CASE WHEN filled THEN n ELSE 0 END)",
        needs_counts=True,
    ),
    _ratio(
        "top_rate",
        "share of the most common value",
        Unit.SHARE,
        COUNTABLE,
        "top_count",
        _filled,
        Watch(Scale.SHARE, constants.MIX_FLOOR, rank=8, falls=False, harm=Harm.RISE, harm_from=0.35),
    ),
    # The exact minimum and maximum are stored as text. For numbers, these series are their nearest floats.
    Metric(
        "min",
        "minimum",
        Unit.NUMBER,
        NUMBERS | TIMES,
        of=_finite,
        watch=replace(_EXTREME, rises=False, harm=Harm.FALL),
        exact=True,
    ),
    Metric(
        "max",
        "maximum",
        Unit.NUMBER,
        NUMBERS | TIMES,
        of=_finite,
        watch=replace(_EXTREME, falls=False, harm=Harm.RISE),
        exact=True,
    ),
    *_share("not_finite", "infinite or NaN values", TIMES | FRACTIONS, "filled AND NOT finite", _PLACEHOLDERS),
    *_share("zero", "zeros", NUMBERS, "x = 0", replace(_PLACEHOLDERS, floor=constants.FORM_FLOOR, rank=6)),
    *_share("negative", "negative values", NUMBERS, "x < 0", _SIGN),
    *_share(
        "fraction",
        "values with decimals",
        FRACTIONS,
        "x <> ROUND(x)",  # an engine's FLOOR may return a 64-bit integer
        replace(_FORM, floor=constants.MIX_FLOOR, rises=False, harm=Harm.FALL),
    ),
    Metric("sum", "sum", Unit.NUMBER, NUMBERS, "COALESCE(SUM(n * addend), 0)", watch=_TOTAL),
    _ratio("mean", "mean", Unit.NUMBER, NUMBERS, "sum", _finite),
    _sum("size_sum", NUMBERS, "SUM(n * size)"),
    _sum("size_squares", NUMBERS, "SUM(n * size * size)"),
    Metric(
        "magnitude",
        "typical size",
        Unit.NUMBER,
        NUMBERS,
        derive=_magnitude,
        of=_nonzero,
        watch=Watch(
            Scale.LOG,
            constants.SIZE_FLOOR,
            rank=7,
            noise=_spread,
            least=8,
            harm=Harm.EITHER,
            harm_from=math.log(1.5),
            rewritten_from=0.08,
        ),
    ),
    Metric(
        "spread",
        "spread of sizes",
        Unit.NUMBER,
        NUMBERS,
        derive=_spread,
        of=_nonzero,
        watch=replace(_BREADTH, harm=Harm.RISE, harm_from=0.25, sharp=Harm.RISE, rewritten_from=math.inf),
    ),
    _sum("offset_sum", TIMES, "SUM(n * x)"),
    _sum("offset_squares", TIMES, "SUM(n * x * x)"),
    replace(
        _ratio(
            "mean_offset",
            "average time",
            Unit.DAYS,
            TIMES,
            "offset_sum",
            _finite,
            replace(
                _TIMING,
                noise=lambda s: _offset_spread(s) / np.hypot(1, s["offset_sum"] / _finite(s)),
                rewritten_from=0.02,
            ),
        ),
        clock=True,
    ),
    Metric(
        "min_offset",
        "earliest time",
        Unit.DAYS,
        TIMES,
        "MIN(x)",
        of=_finite,
        watch=replace(_EXTREME_TIME, harm=Harm.FALL),
        clock=True,
    ),
    Metric(
        "max_offset",
        "latest time",
        Unit.DAYS,
        TIMES,
        "MAX(x)",
        of=_finite,
        watch=replace(_EXTREME_TIME, harm=Harm.RISE),
        clock=True,
    ),
    Metric(
        "offset_spread",
        "spread of times",
        Unit.DAYS,
        TIMES,
        derive=_offset_spread,
        of=_finite,
        watch=replace(_BREADTH, floor=constants.FORM_FLOOR, unit=0.05, is_quiet=True),
    ),
    *_share(
        "stand_in",
        "stand-ins such as N/A",
        TEXT,
        f"LOWER(CASE WHEN octets < 10 THEN t END) IN ({_STAND_INS})",
        _PLACEHOLDERS,
    ),
    *_share("padded", "values with a space at either end", TEXT, "t LIKE ' %' OR t LIKE '% '", _JUNK),
    *_share("upper", "values with capitals", TEXT, "(t >= 'A' AND t < '[') OR t <> LOWER(t)", _FORM),
    *_share("lower", "values with small letters", TEXT, "(t >= 'a' AND t < '{') OR t <> UPPER(t)", _FORM),
    *_share("digit", "values that start with a digit", TEXT, "t >= '0' AND t < ':'", _FORM),
    *_share("non_ascii", "values with non-ASCII characters", TEXT, "octets > chars", _FORM),
    _sum("length_sum", TEXT, "SUM(n * chars)"),
    _sum("length_squares", TEXT, "SUM(n * chars * chars)"),
    _ratio(
        "mean_length",
        "average length",
        Unit.NUMBER,
        TEXT,
        "length_sum",
        _filled,
        Watch(
            Scale.LOG,
            constants.LENGTH_FLOOR,
            rank=8,
            least=8,
            noise=lambda s: _length_spread(s) * _filled(s) / s["length_sum"],
        ),
    ),
    # These two are worked out from a category's stored values, with the days before.
    Metric(
        "value_rate",
        "share",
        Unit.SHARE,
        COUNTABLE,
        of=_filled,
        watch=replace(
            _FORM,
            rank=7,
            least_loss=constants.LOSS_FLOOR,
            applies=(1e-6, math.inf),
            harm=Harm.FALL,
            harm_share=0.5,
            sharp=Harm.FALL,
        ),
        per_value=True,
        sentence="{column} was '{item}' in {value} of rows",
        when_zero="{column} had no '{item}'",
        public=False,
    ),
    Metric(
        "new_rate",
        "share of new values",
        Unit.SHARE,
        COUNTABLE,
        of=_filled,
        watch=replace(_JUNK, floor=constants.FORM_FLOOR),
        public=False,
    ),
    # The rest are of what lies within a day: see checks/within.
    _within("segment_rate", "share of the rows", Unit.SHARE, COUNTABLE, _ROWS_OF_SEGMENT),
    _within("value_mix", "mix of values", Unit.NUMBER, frozenset({Kind.TEXT, Kind.BOOLEAN}), _MIX),
    _within("correlation", "correlation with another column", Unit.NUMBER, NUMBERS | TIMES, _STRENGTH),
    _within("determines", "hold on another column", Unit.SHARE, COUNTABLE, _STRENGTH),
    _within("determined_by", "dependence on another column", Unit.SHARE, COUNTABLE, _STRENGTH),
    _within("above_rate", "share above another column", Unit.SHARE, NUMBERS | TIMES, _ORDER),
    _within("below_rate", "share below another column", Unit.SHARE, NUMBERS | TIMES, _ORDER),
    _within("hours_rate", "share of the rows in some hours", Unit.SHARE, TABLE, _HOURS),
    _within("mean_hour", "average hour", Unit.NUMBER, TABLE, _SHIFT),
    _within("copied_rate", "share of columns that repeat an earlier day", Unit.SHARE, TABLE, _COPY),
]

METRICS = {metric.name: metric for metric in _ENTRIES}
PUBLIC = {name: metric for name, metric in METRICS.items() if metric.public}
ROWS, FAILING_ROWS = METRICS["row_count"], METRICS["failing_rows"]
EXACT = tuple(name for name, metric in METRICS.items() if metric.exact)
OF_KEY = tuple(name for name, metric in METRICS.items() if metric.needs == "key")
OF_VERSIONS = tuple(name for name, metric in METRICS.items() if metric.needs == "versions")

# A verdict may also be about something that is not measured from a column.
UNMEASURED = frozenset(
    {"schema", "profile", "source", "failure", "freshness", "newest_row", "lost_rows", "undated_rows"}
    | {"sql", "sql_range", "unknown", ""}
)


@lru_cache(maxsize=1024)
def metric_of(name: str) -> Metric:
    """Any other name is that of a custom metric, which findings may still have once it has left the config."""
    if name in METRICS:
        return METRICS[name]
    if name in UNMEASURED:
        return Metric(name, name.replace("_", " "), Unit.NUMBER, TABLE, public=False)
    return Metric(name, name, Unit.NUMBER, TABLE, watch=CUSTOM_TOTAL, is_custom=True)


def of_a_group(watch: Watch) -> Watch:
    """One group has its good days, but seldom gains half again."""
    return replace(watch, floor=2 * watch.floor, sharp_from=math.log(1.5))
