"""A target table compared with the source that it is built from.

The relation between the two, such as "2% fewer rows" or "one row for every 40", is a series like any other, and is
judged by the same rule. It is much steadier than either table, so it shows losses that each hides in its own variation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from healthlib.checks.auto.volume import EMPTY_SEVERITY
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast
from healthlib.checks.ranges.windows import before, middle
from healthlib.checks.results import ALERT, ERROR, LEARNING, SKIPPED, UNKNOWN, CheckResult, codes
from healthlib.config import Compare, match_name
from healthlib.config.windows import WINDOW
from healthlib.errors import nearest
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS, Unit
from healthlib.model.constants import COMPARISON_FLOOR, STRAY_ROWS
from healthlib.model.profiles import NUMBERS
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict
from healthlib.model.watches import Harm, Scale, Watch

CHECK = "compare"
COLUMN_METRICS = ("null_rate", "cardinality", "sum")
_RATIO = Watch(Scale.LOG, COMPARISON_FLOOR, rank=0, harm=Harm.EITHER, sharp=Harm.EITHER)
_DIFFERENCE = Watch(Scale.PLAIN, 2 / 3 * COMPARISON_FLOOR, rank=0, harm=Harm.RISE, sharp=Harm.RISE, is_quiet=True)


@dataclass(frozen=True)
class _Pairing:
    """One metric of both tables, over the panel's days."""

    column: str | None
    metric: str
    source: Array
    target: Array

    @property
    def is_rate(self) -> bool:
        return METRICS[self.metric].unit is Unit.SHARE


def column_pairs(pair: Compare, source: Panel, target: Panel) -> dict[str, str]:
    """Each source column's name in the target: as mapped, or else its own."""
    mapped = {match_name(name, source.columns): new for name, new in pair.columns.items()}
    found = {name: match_name(mapped.get(name, name), target.columns) for name in source.columns}
    claimed = {found[name] for name in mapped if name}
    return {name: new for name, new in found.items() if new and (name in mapped or new not in claimed)}


def compare_results(inputs: CheckInputs, pair: Compare) -> Iterator[CheckResult]:
    source = inputs.partners[pair.source]
    yield from _mapping_errors(inputs, pair, source)
    pairings = [
        each for each in _pairings(inputs.panel, source, pair) if not inputs.table.ignores(each.column, each.metric)
    ]
    with np.errstate(all="ignore"):
        if pair.tolerance is None:
            blocks = [_relation(each, pair.source, source.rows) for each in pairings]
            relations = [Forecast(inputs, block).judged(inputs.table.sensitivity_of) for block in blocks]
            results = [
                replace(
                    _result(inputs, pair, each, found.alert_low[0], found.alert_high[0], found.expected[0]),
                    excluded=found.excluded[0, inputs.judged],
                )
                for each, found in zip(pairings, relations, strict=True)
            ]
        else:
            days = len(inputs.days)
            results = [_result(inputs, pair, each, *_stated(each, pair.tolerance, days)) for each in pairings]
    yield from results


def _pairings(target: Panel, source: Panel, pair: Compare) -> Iterator[_Pairing]:
    yield _Pairing(None, "row_count", source.rows, target.rows)
    for old, new in column_pairs(pair, source, target).items():
        theirs, ours = source.columns[old], target.columns[new]
        for metric in COLUMN_METRICS:
            if metric != "sum" or (theirs.kinds & NUMBERS and ours.kinds & NUMBERS):
                both = (
                    np.where((source.rows > 0) & (target.rows > 0), c.figures.series(metric), np.nan)
                    for c in (theirs, ours)
                )
                yield _Pairing(new, metric, *both)


def _relation(pairing: _Pairing, source: str, rows: Array) -> Block:
    """The target over the source; for a rate, the target less the source."""
    value = pairing.target - pairing.source if pairing.is_rate else pairing.target / pairing.source
    value, size = np.where(np.isfinite(value), value, np.nan)[None], rows[None]
    keys = [SeriesKey(CHECK, pairing.column, pairing.metric, source)]
    return Block(_DIFFERENCE if pairing.is_rate else _RATIO, keys, value, size, np.ones_like(rows))


def _stated(pairing: _Pairing, tolerance: float, count: int) -> tuple[Array, Array, Array]:
    same = np.full(count, 0.0 if pairing.is_rate else 1.0)
    slack = tolerance + 1e-9  # sums of floats differ in their last digits
    return same - slack, same + slack, same


def _result(
    inputs: CheckInputs, pair: Compare, pairing: _Pairing, low: Array, high: Array, usual: Array
) -> CheckResult:
    """Turn the range of the relation into a range for the target."""
    source, target = pairing.source[inputs.judged], pairing.target[inputs.judged]
    if pairing.is_rate:
        low, high, expected = (np.clip(source + each, 0, 1) for each in (low, high, usual))
    else:
        low, high, expected = np.fmin(source * low, source * high), np.fmax(source * low, source * high), source * usual
    skipped = np.isnan(source) | np.isnan(target)
    if pair.tolerance is None:
        # A row or two more than usual are dropped or empty now and then. On a small day that is a large share.
        rows = np.fmin if pairing.is_rate else np.fmax
        size = rows(inputs.panel.rows, inputs.partners[pair.source].rows)[inputs.judged]
        few = STRAY_ROWS * (1 / size if pairing.is_rate else np.abs(expected) / size if pairing.metric == "sum" else 1)
        low, high = np.minimum(low, np.maximum(expected - few, 0)), np.maximum(high, expected + few)
        if pairing.metric == "row_count":  # a target may have rows of its own on days when its source has none
            own = np.where(pairing.source == 0, pairing.target, np.nan)
            skipped |= (source == 0) & (middle(before(own, WINDOW, inputs.judged)) > 0)
        elif pairing.metric == "sum":  # the ratio of two sums near zero means nothing
            skipped |= ~(source > 0.2 * middle(before(np.abs(pairing.source), WINDOW, inputs.judged)))
    fired = (target < low) | (target > high) | ((target == 0) & (expected > 1) & (pair.tolerance is None))
    severity = np.abs(target - expected) / np.where(target < expected, expected - low, high - expected)
    unmeasured = np.isnan(inputs.panel.rows[inputs.judged])
    status = codes((unmeasured, UNKNOWN), (skipped, SKIPPED), (np.isnan(expected), LEARNING), (fired, ALERT))
    explain = partial(_explain, pair.tolerance, dict(zip(inputs.days, source, strict=True)))
    about = inputs.table.name, CHECK, pairing.column, pairing.metric, inputs.days
    severity = np.where(np.isfinite(severity), np.fmin(severity, EMPTY_SEVERITY), 1.0)
    harm = (target > expected) | (not pairing.is_rate)
    return CheckResult(
        *about, status, target, explain, low, high, expected, severity, pair.source, pair.warn_only, harm=harm
    )


def _explain(tolerance: float | None, source_values: dict[object, float], verdict: Verdict) -> Reason:
    if verdict.status is Status.SKIPPED or verdict.value is None:
        return Reason.of("nothing_to_compare")
    return Reason.of("compared", source_value=source_values[verdict.day], tolerance=tolerance)


def _mapping_errors(inputs: CheckInputs, pair: Compare, source: Panel) -> Iterator[CheckResult]:
    """A mapped name that a table lacks would otherwise leave that column unchecked, silently."""
    for old, new in pair.columns.items():
        for name, table, panel in ((old, pair.source, source), (new, pair.target, inputs.panel)):
            found = match_name(name, panel.columns)
            days = panel.columns[found].days if found else [None] * len(panel.days)
            lacks = np.array([bool(profile and not day) for profile, day in zip(panel.profiles, days, strict=True)])
            if lacks[inputs.judged].any():
                text = f"The comparison names the column '{name}', which {table} lacks. {nearest(name, panel.columns)}"
                status = codes((lacks[inputs.judged], ERROR), default=UNKNOWN)
                about = inputs.table.name, CHECK, new, "schema", inputs.days
                yield CheckResult(*about, status, np.full(len(status), np.nan), lambda _, text=text: Reason.text(text))  # type: ignore[misc]
