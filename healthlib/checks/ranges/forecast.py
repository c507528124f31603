"""A block's figures against their ranges: which are alerts, which notices, and which stay out of the baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from healthlib.checks.harm import exclusions, follows, harmed_beside, in_order, known_exclusions
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.baselines import past_severities, ranges_of
from healthlib.checks.ranges.block import Block
from healthlib.checks.ranges.calendar import holidays_in
from healthlib.checks.ranges.creep import against_the_start
from healthlib.checks.ranges.edges import FALL, LASTING_DAYS, RISE, Edges, edges
from healthlib.checks.ranges.expected import Range
from healthlib.checks.ranges.to_date import from_the_day_before, restarts
from healthlib.checks.ranges.windows import count_before
from healthlib.config.windows import LEARNING_PERIODS, WINDOW
from healthlib.model import constants
from healthlib.model.arithmetic import Array
from healthlib.model.watches import Scale

FEWEST_DAYS = 5

Sensitivity = Callable[[str | None, str], float]  # of a column's metric
# Changes ranges and the days that they need, given the days that are left out.
Adjustment = Callable[[Range, Array, Mask], tuple[Range, Array]]


@dataclass(frozen=True)
class Judged:
    """Arrays of (series, judged day), in the metric's own units. A range is NaN while it is learning."""

    low: Array
    high: Array
    alert_low: Array
    alert_high: Array
    expected: Array
    severity: Array
    evidence: Array  # comparable among the series of one block
    outside: Mask
    fired: Mask  # the others that are outside are notices
    harm: Mask
    known: Array  # the earlier days that each range rests on
    needed: Array
    has_fallen: Mask  # it is a total that had only risen
    excluded: Mask  # of (series, day)


class Forecast:
    """What a block's figures should have been, ready to be judged at any sensitivity."""

    @np.errstate(all="ignore")
    def __init__(self, inputs: CheckInputs, block: Block, wanted: Mask | None = None, adjust: Adjustment | None = None):
        """Only the `wanted` figures get a range; by default all do."""
        self.inputs, self.block, self._adjust = inputs, block, adjust
        self._wanted = np.ones(block.value[:, inputs.judged].shape, bool) if wanted is None else wanted
        self._excluded = known_exclusions(inputs, block.keys)
        self._range = ranges_of(inputs, block, self._excluded, self._wanted)
        self._precedents: dict[tuple[object, int], tuple[float, float]] = {}

    @np.errstate(all="ignore")
    def judged(self, sensitivity: Sensitivity) -> Judged:
        widen = widening(self.inputs, self.block, sensitivity)
        return in_order(self._excluded, lambda excluded: self._judge(self._without(excluded), excluded, widen))

    def _without(self, excluded: Mask) -> Range:
        """The ranges that follow a change in the days that are left out."""
        if not (changed := excluded != self._excluded).any():
            return self._range
        is_later = count_before(changed, changed.shape[-1])[:, self.inputs.judged] > 0
        return ranges_of(self.inputs, self.block, excluded, is_later, self._range)

    def _judge(self, expected: Range, excluded: Mask, widen: Array) -> Judged:
        inputs, block, judged = self.inputs, self.block, self.inputs.judged
        needed = np.broadcast_to(self._days_needed, expected.known.shape)
        # A table with no weekly rhythm to learn is compared with its first days, for harm only.
        is_early = (expected.known > 0) & (expected.known < needed) & inputs.table.is_judged_early
        widen, harmed_days = np.where(is_early, constants.WIDENING * widen, widen), self._harmed_days(excluded)
        recovering = harmed_days >= LASTING_DAYS
        expected = from_the_day_before(block, inputs.panel.days, judged, expected, excluded)
        expected = self._on_holidays(self._following_rows(expected))
        expected = against_the_start(inputs, block, expected, widen, recovering)
        if self._adjust:
            expected, adjusted = self._adjust(expected, needed, excluded)
            is_early, needed = is_early & (adjusted == needed), adjusted
        is_learnt = expected.known >= needed

        change = block.watch.scale.to(block.value[:, judged], expected.unit) - expected.centre
        fall, rise = (edges(block, judged, expected, side, widen, harmed_days) for side in (FALL, RISE))
        edge = Edges(*np.where(change < 0, fall, rise))
        distance = self._without_extremes(change, expected)
        strays = (distance > edge.range) & (is_learnt | is_early)
        outside = strays & (is_learnt | (distance > edge.harm))
        if outside.any() and block.excuse:
            outside &= ~block.excused[:, judged] | (harmed_days > 0)  # a fault must not excuse itself by lasting
        severity = np.fmax(np.abs(change) / edge.unit, np.where(outside, 1, np.nan))
        fired = outside & (distance > edge.alert)
        fired &= ~self._has_precedent(fired & (harmed_days == 0), np.sign(change) * severity)
        outside &= is_learnt | fired
        harm = fired & (distance > edge.harm)

        has_value = ~np.isnan(change)
        left_out = harm | (strays & harmed_beside(inputs, block.keys))
        if block.metric.per_value and harm.any():  # the others take up a lost value's share, and must give it back
            columns = np.array([key.column for key in block.keys])
            left_out |= (columns[:, None] == columns) @ harm
        # A lone day that is less far out may be chance. Among siblings, it would be a precedent for the next fault.
        is_clear = is_early | (severity >= constants.CLEAR_SEVERITY) | bool(block.siblings)
        excluded = exclusions(inputs, block.keys, has_value, left_out, is_clear)
        if is_early.any():  # an early dip that ends may be the table's rhythm, which it has yet to learn
            has_ended = np.logical_or.accumulate((has_value & ~strays)[:, ::-1], axis=-1)[:, ::-1]
            excluded[:, judged] &= ~(is_early & has_ended)

        is_let_pass = has_value & ~outside  # the range that is shown holds a figure that was excused
        low = np.where(is_let_pass, np.fmin(-fall.range, change), -fall.range)
        high = np.where(is_let_pass, np.fmax(rise.range, change), rise.range)
        distances = np.array([low, high, -fall.alert, rise.alert, np.zeros_like(low)])
        shown = self._unscaled(expected.centre + distances, expected.unit)
        low, high, alert_low, alert_high, centre = np.where(is_learnt | fired, shown, np.nan)
        return Judged(
            low=low,
            high=high,
            alert_low=alert_low,
            alert_high=alert_high,
            expected=centre,
            severity=severity,
            evidence=np.abs(change) * np.sqrt(block.rows[:, judged]),
            outside=outside,
            fired=fired,
            harm=harm,
            known=expected.known,
            needed=needed,
            has_fallen=(expected.has_only_risen > 0) & (change < 0),
            excluded=excluded,
        )

    def _unscaled(self, positions: Array, unit: Array) -> Array:
        watch = self.block.watch
        figures = watch.scale.back(positions, unit)
        if watch.is_sum:
            has_been_negative = np.logical_or.accumulate(self.block.value < 0, axis=-1)[:, self.inputs.judged]
            return np.where(has_been_negative, figures, np.maximum(figures, 0))
        return np.maximum(figures, 0) if watch.scale is Scale.SIGNED_LOG and not watch.signed else figures

    def _following_rows(self, expected: Range) -> Range:
        """Half the rows have half the ids, which is no second finding."""
        if not self.block.watch.follows_rows:
            return expected
        change = np.nan_to_num(np.log(self.block.rows[:, self.inputs.judged] / expected.usual_rows), neginf=0)
        change *= np.clip(np.nan_to_num(self._unscaled(expected.centre, expected.unit) / expected.usual_rows), 0, 1)
        return replace(expected, least=expected.least + np.fmin(change, 0), most=expected.most + np.fmax(change, 0))

    def _on_holidays(self, expected: Range) -> Range:
        """A mart's totals may change on a holiday as a log's rows may, short of a change of scale.

        So may a group, where too few others show what the day did.
        """
        if not self.block.watch.is_sum:
            return expected
        is_alone = True if self.block.others is None else self.block.others[:, self.inputs.judged] == 0
        is_free = holidays_in(self.inputs)[self.inputs.judged] & is_alone & (expected.has_only_risen == 0)
        margin = np.where(is_free, self.block.watch.gain_harm_from / constants.WIDENING, 0)
        return replace(expected, below=np.fmax(expected.below, margin), above=np.fmax(expected.above, margin))

    def _without_extremes(self, change: Array, expected: Range) -> Array:
        """How far a figure is from its centre, as far as that is not the doing of its lowest or highest row."""
        if (trimmed := self.block.trimmed) is None:
            return np.abs(change)
        rest = self.block.watch.scale.to(trimmed[:, self.inputs.judged], expected.unit) - expected.centre
        return np.where(np.isnan(rest), np.abs(change), np.minimum(np.abs(change), np.sign(change) * rest))

    def _harmed_days(self, excluded: Mask) -> Array:
        """How many days of harm each judged day follows, up to two."""
        if not excluded.any():
            return np.zeros(excluded[:, self.inputs.judged].shape)
        had_value = ~np.isnan(self.block.value)
        after_one = follows(excluded, had_value)
        return np.add(after_one, follows(excluded & after_one, had_value), dtype=float)[:, self.inputs.judged]

    def _has_precedent(self, fired: Mask, severity: Array) -> Mask:
        """Where rows come in clumps, one segment may do what another has lately done, though it never has itself."""
        has_precedent, siblings = np.zeros_like(fired), self.block.siblings or ()
        for series, day in np.argwhere(fired).tolist() if siblings else ():
            lowest, highest = self._precedent(siblings[series], day)
            has_precedent[series, day] = lowest <= severity[series, day] / constants.PRECEDENT <= highest
        return has_precedent

    def _precedent(self, mark: object, day: int) -> tuple[float, float]:
        """How far some siblings have been outside their ranges on each side, on days that were no harm."""
        if (mark, day) not in self._precedents:
            whole = self.block.whole or self.block
            siblings = whole.part(np.flatnonzero([mark == other for other in whole.siblings or ()]))
            excluded = known_exclusions(self.inputs, siblings.keys) | restarts(siblings, self.inputs.panel.days)
            severities = past_severities(self.inputs, siblings, excluded, self.inputs.judged.start + day)
            strays = severities[np.abs(severities) > constants.SHARP_SEVERITY]
            self._precedents[mark, day] = strays.min(initial=0), strays.max(initial=0)
        return self._precedents[mark, day]

    @cached_property
    def _days_needed(self) -> Array:
        """Once a table is two weeks old, fewer days must do if it has rows on few days, or for a new column's nulls."""
        inputs = self.inputs
        usable = inputs.marks.usable & (inputs.panel.rows > 0)
        filled, age = (count_before(flags, WINDOW)[inputs.judged] for flags in (usable, inputs.born))
        needed = LEARNING_PERIODS[inputs.table.period]
        fewer = np.clip(np.ceil(0.8 * filled), FEWEST_DAYS, FEWEST_DAYS if self.block.watch.at_once else needed)
        return np.where(age < needed, needed, fewer)


def widening(inputs: CheckInputs, block: Block, sensitivity: Sensitivity) -> Array:
    """(series, judged day): the factor of each range's width."""
    metric = block.keys[0].metric
    levels = {column: sensitivity(column, metric) for column in {key.column for key in block.keys}}
    on_holidays = np.where(holidays_in(inputs)[inputs.judged], constants.WIDENING, 1)
    widen: Array = on_holidays / np.array([[levels[key.column]] for key in block.keys])
    return widen
