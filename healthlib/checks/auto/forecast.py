"""The automatic monitoring: every series of a table compared with its own past."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from healthlib import phrases
from healthlib.checks.auto.bands import (
    SIGMAS,
    STRAY_ROWS,
    Band,
    BandInputs,
    bands,
    baseline_days,
    count_before,
    trial_of,
)
from healthlib.checks.auto.creep import CREEP_FLOORS, reference_levels
from healthlib.checks.auto.late_data import Young, young_days
from healthlib.checks.auto.series import REGULAR_DAYS, Block, aligned, is_summary, watched_blocks
from healthlib.checks.auto.volume import holidays_in, judge_empty_days
from healthlib.checks.harm import (
    CLEAR_SEVERITY,
    exclusions,
    follows,
    harmed_beside,
    in_order,
    is_harm,
    known_exclusions,
    without_lone_days,
)
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.rarity import is_common, named
from healthlib.checks.results import ALERT, LEARNING, SKIPPED, UNKNOWN, CheckResult, codes
from healthlib.config.windows import LEARNING_DAYS, LEARNING_PERIODS, LEVEL_DAYS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import ROWS, Harm, Scale
from healthlib.model.profiles import NUMBERS
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict

FEWEST_DAYS = 5
HOLIDAY_WIDENING = 2.0
MONTH_FLOOR = 0.15  # for times within a month, as months differ in length
TOTAL_FLOOR = 0.7  # a handful of totals must double or halve
STRAY_SHARE = 0.4  # of a summary's rows, however few they are
GONE_SEVERITY = 4.0
REGULAR = 0.1  # a value is regular if it is absent on no more than this share of days
GONE_VARIATIONS = 5.0  # it is always there if its share is this many variations above nothing
GONE_ROWS = 7  # of fewer, none may come by chance
SMALL_COUNT = 30  # rows, below which a day is judged as a count
RECOVERY = 0.6  # after days of harm, a value must come within this share of its range, or it would flap back in
EARLY_WIDENING = 2.0  # a table with no weekly rhythm is compared with its first days, for harm this many ranges out


Sensitivity = Callable[[str | None, str], float]  # of a column's metric


@dataclass(frozen=True)
class Ranges:
    """Arrays of (series, judged day), in the metric's own units. They are NaN while it is learning."""

    low: Array
    high: Array
    expected: Array
    severity: Array
    fired: Mask
    harm: Mask
    known: Array  # the earlier days that each range rests on
    needed: Array
    excluded: Mask  # of (series, day)


@dataclass(frozen=True)
class Forecast:
    """What a block's series should have been, before sensitivity is applied."""

    inputs: CheckInputs
    block: Block
    band: Band
    excluded: Mask  # the (series, day) that the band leaves out
    young: Young | None = None

    def ranges(self, sensitivity: Sensitivity) -> Ranges:
        levels = np.array([[sensitivity(key.column, key.metric)] for key in self.block.keys])
        widen = np.where(holidays_in(self.inputs)[self.inputs.judged], HOLIDAY_WIDENING, 1) / levels
        with np.errstate(all="ignore"):
            return in_order(self.excluded, lambda excluded: self._without(excluded)._ranges(widen))

    def _without(self, excluded: Mask) -> "Forecast":
        if not len(rows := np.flatnonzero((excluded != self.excluded).any(axis=1))):
            return self
        band, series = np.array(self.band), _band_inputs([self.block], [excluded])
        band[:, rows] = _bands(self.inputs, BandInputs(*(each[rows] for each in series)))  # type: ignore[arg-type]
        return replace(self, band=Band(*band), excluded=excluded)

    def _ranges(self, widen: Array) -> Ranges:
        inputs, block, band, judged = self.inputs, self.block, self.band, self.inputs.judged
        watch, seen = block.watch, block.scaled[:, judged]
        known, needed = band.known, np.broadcast_to(self._days_needed, seen.shape)
        early = (known > 0) & (known < needed) & inputs.table.is_judged_early
        centre, low, high = self._bounds(np.where(early, EARLY_WIDENING * widen, widen))
        if self.young:
            least, most, looks = self.young.limits(self.excluded, judged)
            is_young, has_baseline = self.young.days[:, judged], early | (known >= needed)
            margin = (
                np.fmax(self._margins(), 0.75 * SIGMAS * block.noise[:, judged] / np.sqrt(block.size[:, judged]))
                * widen
            )
            at_its_age = (
                band.centre + (least + most) / 2,
                band.centre + least - margin[0],
                band.centre + most + margin[1],
            )
            centre, low, high = np.where(is_young, at_its_age, (centre, low, high))
            known = np.where(is_young & has_baseline, looks, known)
            needed, early = np.where(is_young & has_baseline, self.young.needed, needed), early & ~is_young
        learnt = known >= needed
        severity = np.where(seen < centre, (centre - seen) / (centre - low), (seen - centre) / (high - centre))
        harm = self._is_harm(seen, centre)
        if block.metric.per_value:
            severity = np.where((seen == 0) & (low > 0), np.fmax(severity, GONE_SEVERITY), severity)
        excused = block.excused[:, judged]
        if self.excluded.any():
            recovering = self._recovering
            if block.metric.kinds <= NUMBERS or block.metric.exact:  # harm that lasts is no trend through zero
                excused = excused & ~recovering
            low = np.where(recovering & (Harm.FALL in watch.harm) & (low != 0), centre - RECOVERY * (centre - low), low)
            high = np.where(recovering & (Harm.RISE in watch.harm), centre + RECOVERY * (high - centre), high)
        low, high = (np.where(excused, end(bound, seen), bound) for end, bound in ((np.fmin, low), (np.fmax, high)))
        outside = ((seen < low) & watch.falls) | ((seen > high) & watch.rises)
        fired = outside & (learnt | (early & harm))
        harm &= fired
        has_value = ~np.isnan(seen)
        left_out = harm | (outside & (learnt | early) & harmed_beside(inputs, block.keys))
        excluded = exclusions(inputs, block.keys, has_value, left_out, early | (severity >= CLEAR_SEVERITY))
        if early.any():  # an early dip that ends may be the table's rhythm, which it has yet to learn
            excluded[:, judged] &= ~(early & np.flip(np.logical_or.accumulate(np.flip(has_value & ~outside, 1), 1), 1))
        low, high, expected = (
            np.where(learnt | fired, block.unscaled(each, judged), np.nan) for each in (low, high, centre)
        )
        severity = np.where(fired, np.fmax(severity, 1), severity)
        return Ranges(low, high, expected, severity, fired, harm, known, needed, excluded)

    def _is_harm(self, seen: Array, centre: Array) -> Mask:
        if self.block.metric.per_value:  # it is all but lost: a quarter of its share is left
            return seen < centre / 2
        return is_harm(self.block.watch, seen - centre)

    @cached_property
    def _way_back(self) -> Array:
        """The level before a change, where a return to it is in order. Growth that has lasted excuses no loss."""
        band, restart = self.band, self.inputs.marks.restart
        trial = trial_of(self.inputs.days.period)
        on_trial = ((restart >= 0) & (np.arange(len(restart)) - restart <= trial))[self.inputs.judged]
        if not self.inputs.table.is_judged_early:
            on_trial = on_trial | (band.lasted <= trial)
        return np.where(self._is_harm(band.earlier, band.centre) & ~on_trial, np.nan, band.earlier)

    def _margins(self) -> Array:
        """How far below and above the expected value a day is ordinary."""
        block = self.block
        floor = max(block.watch.floor, MONTH_FLOOR * (block.metric.clock and self.inputs.table.period == "month"))
        is_total = self.inputs.table.period != "day" or block.metric.name == "magnitude"
        few = (block.size < block.watch.least)[:, self.inputs.judged] & is_total
        return np.fmax(self._ordinary_variation(), np.where(few, TOTAL_FLOOR, floor))

    def _bounds(self, widen: Array) -> tuple[Array, Array, Array]:
        """The expected value and the ends of its range, on the metric's scale."""
        block, band, judged = self.block, self.band, self.inputs.judged
        watch, centre = block.watch, band.centre
        fall, rise = self._margins()
        # A small change that has held for some days is drift.
        drift = np.where((-watch.drift * fall < band.recent) & (band.recent < watch.drift * rise), band.recent, 0)
        centres = np.array([centre, band.also, self._way_back, centre + drift])
        low, high = np.fmin.reduce(centres) - fall * widen, np.fmax.reduce(centres) + rise * widen
        if block.metric.per_value:
            low, high = self._value_range(low, high, widen)
        if watch.follows_rows:  # half the rows have half the ids, which is no second finding
            change = np.nan_to_num(np.log(block.size[:, judged] / band.size), posinf=0, neginf=0)
            change *= np.clip(np.nan_to_num(block.unscaled(centre, judged) / band.size), 0, 1)
            low, high = low + np.minimum(change, 0), high + np.maximum(change, 0)
        if watch.creeps and self.inputs.watched_since:
            allowed = np.fmax(band.above * watch.reach, CREEP_FLOORS * watch.floor) * widen
            allowed = np.where(self._recovering, RECOVERY * allowed, allowed)
            if (centre > allowed).any():
                reference = reference_levels(self.inputs, block)
                crept = centre > reference + allowed
                limit = reference + np.fmax(rise * widen, RECOVERY * allowed)
                low, high = np.where(crept, reference - fall * widen, low), np.where(crept, limit, high)
                centre = np.where(crept, reference, centre)
        return centre, low, high

    @cached_property
    def _recovering(self) -> Mask:
        had_value = ~np.isnan(self.block.scaled)
        return follows(self.excluded & follows(self.excluded, had_value), had_value)[:, self.inputs.judged]

    @cached_property
    def _days_needed(self) -> Array:
        """Once a table is two weeks old, fewer days must do if it has rows on few days, or for a new column's nulls."""
        inputs = self.inputs
        usable = inputs.marks.usable & (inputs.panel.rows > 0)
        filled, age = (count_before(each, WINDOW)[inputs.judged] for each in (usable, inputs.born))
        needed = LEARNING_PERIODS[inputs.table.period]
        fewer = np.clip(np.ceil(0.8 * filled), FEWEST_DAYS, FEWEST_DAYS if self.block.watch.at_once else needed)
        return np.where(age < needed, needed, fewer)

    def _ordinary_variation(self) -> tuple[Array, Array]:
        """How far down and up a value may be by chance, given its past and the size of its day."""
        block, band, judged = self.block, self.band, self.inputs.judged
        is_count = block.metric is ROWS
        size = np.exp(band.centre) if is_count else block.size[:, judged]
        smaller = 1 if is_count else np.sqrt(np.fmax(band.size / size, 1))
        if block.watch.saturates:
            smaller = np.where(size < block.watch.saturates, smaller, 1)
        below = band.below * block.watch.reach * smaller
        above = np.fmin(band.above * block.watch.reach, band.peak + block.watch.ample) * smaller
        # Rows need not be a random sample: a table with one row for each state varies far less than one would.
        # So sampling noise counts only as far as the past shows some.
        noise = np.fmin(SIGMAS * block.noise[:, judged] / np.sqrt(size), below + above)
        if is_count:
            # On a logarithm, a few small days would open the range upwards too, and chance would be too little down.
            root = np.sqrt(size)
            down, up = (2 * np.abs(np.log(np.fmax(root + side * SIGMAS / 2, 0.7) / root)) for side in (-1, 1))
            is_small = (size < SMALL_COUNT) & (below + above > 0)
            above = np.where(is_small, np.fmax(np.fmin(above, 1.3 * band.peak), np.fmin(up, below + above)), above)
            below, noise = np.where(is_small, np.fmax(below, np.fmin(down, below + above)), below), noise * ~is_small
        below, above = np.fmax(below, noise), np.fmax(above, noise)
        few = np.where(below + above > 0, STRAY_ROWS, STRAY_ROWS - 1) / size
        if is_count or block.watch.creeps:
            strict = is_summary(self.inputs.panel)[judged] & (is_count or ~self._comes_and_goes())
            few = np.where(strict, 0 if is_count else np.fmin(few, STRAY_SHARE), few)
        if block.watch.scale is Scale.SHARE:
            share = np.sin(np.clip(band.centre, 0, np.pi / 2)) ** 2
            down, up = (np.arcsin(np.sqrt(np.clip(each, 0, 1))) for each in (share - few, share + few))
            return np.fmax(below, band.centre - down + 1e-9), np.fmax(above, up - band.centre + 1e-9)
        least = block.noise[:, judged] * few
        return np.fmax(below, least), np.fmax(above, least)

    def _comes_and_goes(self) -> Mask:
        """Whether a share has left zero twice of late. A count that has been as low as 1 may be 0 too."""
        seen = (self.block.value > 0) & self.inputs.marks.usable & ~self.excluded
        began = seen & ~np.pad(self.block.value > 0, ((0, 0), (1, 0)))[:, :-1]
        if self.block.metric.name == "zero_rate":
            panel = self.inputs.panel
            began |= np.array([panel.figures_of(key.column)["min"] == 1 for key in self.block.keys])
        found: Mask = count_before(began, WINDOW)[:, self.inputs.judged] >= 2
        return found

    def _value_range(self, low: Array, high: Array, widen: Array) -> tuple[Array, Array]:
        """A value that comes and goes is left to `new_rate`. One that is always there must not go, however rare."""
        band, size = self.band, self.block.size[:, self.inputs.judged]
        past = baseline_days(self.block.value, self.excluded, self.inputs.judged)
        absent = (past == 0).sum(axis=-1) / band.known
        regular, sampling = absent <= REGULAR, 0.5 / np.sqrt(size)
        # Where its rows come in clumps, it varies more than a sample would, and may well miss a day.
        variation = np.where(
            (band.quantile < 2 * sampling) & (absent <= REGULAR / 3), np.fmin(band.quantile, sampling), band.quantile
        )
        always = np.fmin.reduce([band.centre, band.also, self._way_back]) > GONE_VARIATIONS * variation * widen
        low = np.where(always, np.fmax(low, np.arcsin(np.sqrt(0.5 / size))), low)
        enough = size * np.sin(band.centre) ** 2 >= GONE_ROWS
        newcomer = self._has_stayed(past) & (size * np.sin(band.centre) ** 2 >= SMALL_COUNT)
        low = np.select([regular & enough, newcomer], [low, np.arcsin(np.sqrt(0.5 / size))], 0)
        return low, np.where(regular, high, np.pi / 2)

    def _has_stayed(self, past: Array) -> Mask:
        """Whether a value has been there on each day for two weeks, in a column that no other value has left."""
        lately, before = past[..., -LEARNING_DAYS:], past[..., :-LEARNING_DAYS]
        stayed = ~(lately == 0).any(axis=-1) & (before == 0).any(axis=-1)
        has_left = ((past > 0).sum(axis=-1) >= REGULAR_DAYS) & ~(past[..., -3:] > 0).any(axis=-1)
        columns = np.array([key.column for key in self.block.keys])
        found: Mask = stayed & ~((columns[:, None] == columns) @ has_left)
        return found

    def results(self, sensitivity: Sensitivity) -> list[CheckResult]:
        inputs, block, found = self.inputs, self.block, self.ranges(sensitivity)
        metric, watch, value = block.metric.name, block.watch, block.value[:, inputs.judged]
        status = codes(
            (np.broadcast_to(np.isnan(inputs.panel.rows[inputs.judged]), value.shape), UNKNOWN),
            (np.isnan(block.scaled[:, inputs.judged]), SKIPPED),
            (found.fired, ALERT),
            (found.known < found.needed, LEARNING),
        )
        results = [
            CheckResult(
                inputs.table.name,
                "auto",
                column,
                metric,
                inputs.days,
                status[index],
                value[index],
                partial(self._explain, found, index),
                found.low[index] if watch.falls else None,
                found.high[index] if watch.rises else None,
                found.expected[index],
                found.severity[index],
                item,
                segment=segment,
                settles_after=inputs.settling.get(column or "", 0),
                harm=found.harm[index],
                excluded=found.excluded[index, inputs.judged],
            )
            for index, (_, column, _, item, segment) in enumerate(block.keys)
        ]
        return [judge_empty_days(inputs, results[0], found.fired[0])] if block.metric is ROWS else results

    def _explain(self, found: Ranges, index: int, verdict: Verdict) -> Reason:
        at, period = (index, self.inputs.days.index(verdict.day)), self.inputs.table.period
        if verdict.status is Status.SKIPPED:
            return Reason.of("no_value", period=period)
        is_young = bool(self.young and self.young.days[:, self.inputs.judged][at])
        if verdict.status is Status.LEARNING:
            have, need = int(found.known[at]), int(found.needed[at])
            return Reason.of("learning", have=have, need=need, period=period, is_young=is_young)
        reason = named(self.inputs.panel, verdict, Reason.of("usual"))
        if is_young:
            reason = reason.adding(young_period=period)
        if verdict.metric == "new_rate" and verdict.status is Status.ALERT and (new := self._new_values(verdict)):
            reason = reason.adding(new_values=", ".join(repr(phrases.shorten(value, 30)) for value in new[:3]))
        return reason

    def _new_values(self, verdict: Verdict) -> list[str]:
        days = self.inputs.panel.columns[verdict.column or ""].days
        today = self.inputs.panel.position(verdict.day)
        seen = {value for day in days[max(0, today - LEVEL_DAYS) : today] if day for value in day.values or ()}
        new = [value for value in getattr(days[today], "values", None) or () if value not in seen]
        return [value for value in new if is_common(self.inputs.panel, verdict.column, value, verdict.day)]


def forecasts(inputs: CheckInputs, blocks: Sequence[Block]) -> list[Forecast]:
    if not blocks:
        return []
    excluded = [known_exclusions(inputs, block.keys) for block in blocks]
    with np.errstate(all="ignore"):
        band = _bands(inputs, _band_inputs(blocks, excluded))
    ends = np.cumsum([len(block.keys) for block in blocks])
    return [
        Forecast(inputs, block, band.rows(end - len(block.keys), end), left_out)
        for block, end, left_out in zip(blocks, ends, excluded, strict=True)
    ]


def _band_inputs(blocks: Sequence[Block], excluded: Sequence[Mask]) -> BandInputs:
    counts = [len(block.keys) for block in blocks]
    return BandInputs(
        np.concatenate([block.scaled if block.past is None else block.past for block in blocks]),
        np.concatenate([block.size for block in blocks]),
        np.repeat([block.watch.floor for block in blocks], counts),
        np.repeat([not block.metric.kinds for block in blocks], counts),
        np.repeat([block.watch.bursts for block in blocks], counts),
        np.concatenate(
            [without_lone_days(*each) for each in zip(excluded, (block.scaled for block in blocks), strict=True)]
        ),
    )


def _bands(inputs: CheckInputs, series: BandInputs) -> Band:
    marks = replace(inputs.marks, usable=inputs.marks.usable & ~holidays_in(inputs))
    return bands(series, marks, inputs.panel.days, inputs.judged)


def auto_forecasts(inputs: CheckInputs, only: SeriesKey | None = None) -> list[Forecast]:
    with np.errstate(all="ignore"):
        regular_days = 1 if inputs.table.is_judged_early else REGULAR_DAYS
        blocks = list(watched_blocks(inputs.panel, only, inputs.watched_since, regular_days))
        if inputs.undamaged:
            earlier = aligned(blocks, watched_blocks(inputs.undamaged, only, inputs.watched_since, regular_days))
            blocks = [replace(block, past=each) for block, each in zip(blocks, earlier, strict=True)]
        young = young_days(inputs, blocks) if inputs.settling else [None] * len(blocks)
    blocks = [
        replace(block, past=np.where(each.days, np.nan, block.scaled if block.past is None else block.past))
        if each
        else block
        for block, each in zip(blocks, young, strict=True)
    ]
    return [replace(forecast, young=each) for forecast, each in zip(forecasts(inputs, blocks), young, strict=True)]


def auto_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    table = inputs.table
    for forecast in auto_forecasts(inputs):
        yield from (
            each for each in forecast.results(table.sensitivity_of) if not table.ignores(each.column, each.metric)
        )
