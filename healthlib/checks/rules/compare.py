"""A target table compared with the source that it is built from.

The relation between the two, such as "2% fewer rows" or "one row for every 40", is a series like any other, and is
judged by the same rule. It is much steadier than either table, so it shows losses that each hides in its own variation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import groupby

import numpy as np

from healthlib.checks.auto.volume import EMPTY_SEVERITY
from healthlib.checks.custom.groups import told_once
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask, Panel
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.forecast import Forecast
from healthlib.checks.ranges.windows import before, middle
from healthlib.checks.rarity import named
from healthlib.checks.results import ALERT, LEARNING, SKIPPED, UNKNOWN, CheckResult, codes, error_results
from healthlib.checks.rules.pairing import Figure, Side, figure_pairs, mistakes
from healthlib.config import Compare, CustomMetric, Table, fold
from healthlib.config.windows import WINDOW
from healthlib.model.adding import added_up
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import ROWS, Unit, metric_of
from healthlib.model.constants import COMPARISON_FLOOR, STRAY_ROWS
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile, Kind
from healthlib.model.reasons import Reason
from healthlib.model.series import Segment, SeriesKey
from healthlib.model.verdicts import Verdict
from healthlib.model.watches import Harm, Scale, Watch

CHECK = "compare"
_RATIO = Watch(Scale.LOG, COMPARISON_FLOOR, rank=0, harm=Harm.EITHER, sharp=Harm.EITHER)
_DIFFERENCE = Watch(Scale.PLAIN, 2 / 3 * COMPARISON_FLOOR, rank=0, harm=Harm.RISE, sharp=Harm.RISE, is_quiet=True)

Columns = tuple[tuple[str, frozenset[Kind]], ...]


@dataclass(frozen=True)
class Pairing:
    """One figure of both tables, as (series, day of the panel): that of all rows, and then those of any groups."""

    column: str | None
    metric: str
    segments: Sequence[Segment | None]
    source: Array
    target: Array
    rows: Array  # behind each figure, in the table that has more
    may_lack: Mask  # the days on which the target, if it has no such figure, has no values for one

    @property
    def is_rate(self) -> bool:
        return metric_of(self.metric).unit is Unit.SHARE

    @property
    def is_amount(self) -> bool:
        return metric_of(self.metric).unit is Unit.NUMBER


def partner_panel(source: Table, profiles: Sequence[DayProfile], days: DayRange) -> Panel:
    """The source on the target's days. A daily table's week or month has what adds up, once all of it is stored."""
    if source.step == days.period or source.period != "day":
        return Panel(source, profiles, days)
    own = sorted((profile for profile in profiles if profile.definition == source.definition), key=lambda x: x.day)
    periods = {start: list(some) for start, some in groupby(own, lambda profile: days.period.start(profile.day))}
    whole = {start: some for start, some in periods.items() if len(some) == (start + days.period - start).days}
    return Panel(source, [replace(reduce(added_up, some), day=start) for start, some in whole.items()], days)


def is_compared(table: Table, pair: Compare, column: str | None, metric: str) -> bool:
    """As far as the target's config tells."""
    olds = [old for old, new in pair.columns.items() if fold(new) == fold(column or metric)]
    names = {fold(metric), *map(fold, olds)}.union(*(table.selectors(name, metric) for name in (column, *olds)))
    return not table.ignores(column, metric) and (not pair.only or not names.isdisjoint(map(fold, pair.only)))


def sides(inputs: CheckInputs, pair: Compare) -> tuple[Side, Side]:
    """The source and the target."""
    source, target = (
        Side(panel.table, {name: column.kinds for name, column in panel.columns.items()})
        for panel in (inputs.partners[pair.source], inputs.panel)
    )
    return source, replace(target, table=inputs.table)


def pairings(inputs: CheckInputs, pair: Compare) -> Iterator[Pairing]:
    source, target = inputs.partners[pair.source], inputs.panel
    figures = figure_pairs(pair, *sides(inputs, pair))
    # A day with no rows is told once: by their number where that is compared, and else by its totals of 0.
    tells_rows = Figure(None, ROWS.name) in figures and not inputs.table.ignores(None, ROWS.name)
    is_told = ((source.rows == 0) | (target.rows == 0)) & tells_rows
    for ours, theirs in figures.items():
        if not inputs.table.ignores(*ours):
            pairing = _pairing(pair, source, theirs, target, ours)
            yield (
                pairing
                if ours.metric == ROWS.name
                else replace(pairing, source=np.where(is_told, np.nan, pairing.source))
            )


def compare_results(inputs: CheckInputs, pair: Compare) -> Iterator[CheckResult]:
    yield from _errors(inputs, pair)
    with np.errstate(all="ignore"):
        results = [
            result for pairing in pairings(inputs, pair) for result in told_once([*_results(inputs, pair, pairing)])
        ]
    yield from results


def _pairing(pair: Compare, source: Panel, theirs: Figure, target: Panel, ours: Figure) -> Pairing:
    one, other = source.table.custom_metric(theirs.metric), target.table.custom_metric(ours.metric)
    if other:
        may_lack = ~np.isnan(target.custom(other.key).rows[0])
    else:
        is_all_empty = target.figures_of(ours.column).series("null_count") == target.rows
        may_lack = is_all_empty & (ours.metric in ("sum", "mean"))
    if not (one and other and one.by and len(one.by) == len(other.by)):
        rows = np.fmax(source.rows, target.rows)[None]
        return Pairing(*ours, [None], _values(source, theirs)[None], _values(target, ours)[None], rows, may_lack)
    theirs_by_day, order = source.custom(one.key), _order(pair, one, other)
    in_order = [segment and tuple(segment[at] for at in order) for segment in theirs_by_day.segments]
    by = tuple((theirs_by_day.latest.by or one.by)[at] for at in order)
    both = (
        replace(theirs_by_day, segments=in_order, latest=replace(theirs_by_day.latest, by=by)),
        target.custom(other.key),
    )
    groups = sorted({tuple(value for _, value in segment) for days in both for segment in days.segments if segment})
    segments, values, rows = list[Segment | None](), [], []
    for days, metric in zip(both, (one, other), strict=True):
        segments = [None, *(tuple(zip(days.latest.by or metric.by, group, strict=True)) for group in groups)]
        values.append(days.aligned(segments, 0 if days.latest.aggregate.is_total else np.nan))
        rows.append(replace(days, value=days.rows).aligned(segments, 0))
    return Pairing(*ours, segments, values[0], values[1], np.fmax(*rows), may_lack)


def _order(pair: Compare, theirs: CustomMetric, ours: CustomMetric) -> list[int]:
    """For each column of the target's `by`, its place in the source's: by name, or else as they are written."""
    renamed = {fold(old): fold(new) for old, new in pair.columns.items()}
    names, wanted = [renamed.get(fold(name), fold(name)) for name in theirs.by], list(map(fold, ours.by))
    others = (at for at, name in enumerate(names) if name not in wanted)
    return [names.index(name) if name in names else next(others, 0) for name in wanted]


def _values(panel: Panel, figure: Figure) -> Array:
    if custom := panel.table.custom_metric(figure.metric):
        value: Array = panel.custom(custom.key).value[0]
        return value
    return np.where(
        panel.rows == 0,
        0 if figure.metric in ("sum", ROWS.name) else np.nan,
        panel.figures_of(figure.column).series(figure.metric),
    )


def _results(inputs: CheckInputs, pair: Compare, pairing: Pairing) -> Iterator[CheckResult]:
    shape, excluded = pairing.target[:, inputs.judged].shape, None
    if pair.tolerance is None:
        judged = Forecast(inputs, _relation(inputs, pair, pairing)).judged(inputs.table.sensitivity_of)
        low, high, usual, excluded = (
            judged.alert_low,
            judged.alert_high,
            judged.expected,
            judged.excluded[:, inputs.judged],
        )
    else:
        usual = np.full(shape, 0.0 if pairing.is_rate else 1.0)
        slack = pair.tolerance + 1e-9  # sums of floats differ in their last digits
        low, high = usual - slack, usual + slack
    for series in range(shape[0]):
        result = _result(inputs, pair, pairing, series, low[series], high[series], usual[series])
        yield result if excluded is None else replace(result, excluded=excluded[series])


def _relation(inputs: CheckInputs, pair: Compare, pairing: Pairing) -> Block:
    """The target over the source; for a rate, the target less the source."""
    value = pairing.target - pairing.source if pairing.is_rate else pairing.target / pairing.source
    value = np.where(np.isfinite(value), value, np.nan)
    rows = np.vstack([inputs.partners[pair.source].rows, pairing.rows[1:]])
    keys = [SeriesKey(CHECK, pairing.column, pairing.metric, pair.source, segment) for segment in pairing.segments]
    return Block(
        _DIFFERENCE if pairing.is_rate else _RATIO, keys, value, rows, np.full(value.shape[1], float(len(keys)))
    )


def _result(
    inputs: CheckInputs, pair: Compare, pairing: Pairing, series: int, low: Array, high: Array, usual: Array
) -> CheckResult:
    """Turn the range of the relation into a range for the target."""
    sources, targets = pairing.source[series], pairing.target[series]
    source, target = sources[inputs.judged], targets[inputs.judged]
    if pairing.is_rate:
        low, high, expected = (np.clip(source + each, 0, 1) for each in (low, high, usual))
    else:
        low, high, expected = np.fmin(source * low, source * high), np.fmax(source * low, source * high), source * usual
    is_lost = np.isnan(target) & pairing.may_lack[inputs.judged]
    skipped = np.isnan(source) | (np.isnan(target) & ~is_lost)
    if pair.tolerance is None:
        # A row or two more than usual are dropped or empty now and then. On a small day that is a large share.
        fewer = np.fmin(inputs.panel.rows, inputs.partners[pair.source].rows)
        size = (fewer if pairing.is_rate else pairing.rows[series])[inputs.judged]
        few = STRAY_ROWS * (1 / size if pairing.is_rate else np.abs(expected) / size if pairing.is_amount else 1)
        low, high = np.minimum(low, np.maximum(expected - few, 0)), np.maximum(high, expected + few)
        if pairing.metric == ROWS.name:  # a target may have rows of its own on days when its source has none
            own = np.where(sources == 0, targets, np.nan)
            skipped |= (source == 0) & (middle(before(own, WINDOW, inputs.judged)) > 0)
        elif pairing.is_amount:  # the ratio of two sums near zero means nothing
            skipped |= ~(np.abs(source) > 0.2 * middle(before(np.abs(sources), WINDOW, inputs.judged)))
    fired = is_lost | (target < low) | (target > high) | ((target == 0) & (expected > 1) & (pair.tolerance is None))
    severity = np.abs(target - expected) / np.where(target < expected, expected - low, high - expected)
    unmeasured = np.isnan(inputs.panel.rows[inputs.judged])
    status = codes((unmeasured, UNKNOWN), (skipped, SKIPPED), (np.isnan(expected), LEARNING), (fired, ALERT))

    def explain(verdict: Verdict) -> Reason:
        if skipped[inputs.days.index(verdict.day)]:
            return Reason.of("nothing_to_compare")
        reason = Reason.of("compared", source_value=source[inputs.days.index(verdict.day)], tolerance=pair.tolerance)
        return named(inputs.panel, verdict, reason)

    about = inputs.table.name, CHECK, pairing.column, pairing.metric, inputs.days
    severity = np.where(np.isfinite(severity), np.fmin(severity, EMPTY_SEVERITY), 1.0)
    result = CheckResult(*about, status, target, explain, low, high, expected, severity, pair.source, pair.warn_only)
    return replace(result, harm=(target > expected) | (not pairing.is_rate), segment=pairing.segments[series])


def _errors(inputs: CheckInputs, pair: Compare) -> Iterator[CheckResult]:
    """Of each day, by the columns that the two tables had then."""
    if not (pair.columns or pair.only):
        return
    (source, target), partner = sides(inputs, pair), inputs.partners[pair.source]

    @cache
    def mistake_of(theirs: Columns, ours: Columns) -> str:
        return " ".join(mistakes(pair, replace(source, columns=dict(theirs)), replace(target, columns=dict(ours))))

    days = zip(inputs.days, partner.profiles[inputs.judged], inputs.panel.profiles[inputs.judged], strict=True)
    errors = {day: mistake_of(_columns(theirs), _columns(ours)) for day, theirs, ours in days if theirs and ours}
    yield from error_results(inputs.table.name, CHECK, "schema", inputs.days, errors)


def _columns(profile: DayProfile) -> Columns:
    return tuple((column.name, frozenset({column.kind})) for column in profile.columns)
