"""The one rule for the series within a day, of which a table may have thousands, most of them small.

A range is wide enough that all series of a kind together should stray by chance on about one day in 1 / CHANCE. Few
values can be outside it at all, which is quick to tell, and only their series are judged in full.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from healthlib.checks.auto.bands import baseline_days, before, middle
from healthlib.checks.auto.forecast import HOLIDAY_WIDENING, Sensitivity
from healthlib.checks.auto.volume import holidays_in
from healthlib.checks.harm import exclusions, in_order, is_harm, known_exclusions
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.rarity import named
from healthlib.checks.results import ALERT, LEARNING, SKIPPED, UNKNOWN, CheckResult, codes
from healthlib.config.windows import LEARNING_PERIODS, LEVEL_DAYS, WINDOW
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import METRICS
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict

CHANCE = 0.002
CORE, CORE_SIGMAS = 0.9, 1.645  # this share of days shows how far a series strays, as so many standard deviations
EXACT = 60  # a series is exact as far as this many times its variation stays within the floor
SIBLINGS = 1.8  # a segment may stray this many times as far as others of its column lately have
WITH_THE_REST = 3  # and this many times as far as the other rows moved that day
_CHUNK = 20_000  # series times days at once, which bounds the memory

Positions = NDArray[np.intp]


class Scale(NamedTuple):
    to: Callable[[Array], Array]
    back: Callable[[Array], Array]


PLAIN = Scale(np.positive, np.positive)
LOG = Scale(np.log, np.exp)
NEAR_NOTHING = Scale(lambda x: np.log(np.maximum(x, 0) + 0.01), lambda x: np.maximum(np.exp(x) - 0.01, 0))
SIGNED_LOG = Scale(np.arcsinh, np.sinh)
SHARE = Scale(lambda x: np.arcsin(np.sqrt(np.clip(x, 0, 1))), lambda x: np.sin(np.clip(x, 0, np.pi / 2)) ** 2)


@dataclass(frozen=True)
class Rule:
    """How one kind of series is judged. Amounts are on its scale."""

    scale: Scale
    floor: float = 0.0  # the smallest change that matters...
    relative: float = 0.0  # ...and the same as a share of the usual value
    loose: float = 0.0  # the floor of a series that is not exact, as that strays far on a rare day
    is_share: bool = False  # of rows, so that chance alone moves it by a known amount
    stray: float = 0.0  # how far a few odd rows can move the sum of all
    wild: float = 0.0  # the range reaches this many times as far as the second wildest day did
    freedom: int = 16  # of Student's t at most, as real series have heavy tails however long they are known
    falls: bool = True
    rises: bool = True
    usual: tuple[float, float] = (-np.inf, np.inf)  # a series whose usual value is outside this is no rule to keep
    least_high: float = -np.inf
    harm_from: float = 0.0  # a change of less than this share of the usual value is no harm
    cycle: float | None = None  # values this far apart are the same


@dataclass(frozen=True)
class Family:
    """Series of one metric, as arrays of (series, day) in its own units."""

    rule: Rule
    keys: Sequence[SeriesKey]
    value: Array
    size: Array  # the rows behind each value
    tests: Array  # for each day, how many series share the chance of a false finding
    explain: Callable[[Verdict], Reason]
    rest: Array | None = None  # the same figure of all other rows, which a segment's may move with


class _Limits(NamedTuple):
    centre: Array
    low: Array
    high: Array
    known: Array


@dataclass(frozen=True)
class Judged:
    """One series on the judged days. Of those that are `outside` on a day, a signal picks which are findings."""

    inputs: CheckInputs
    key: SeriesKey
    family: Family
    value: Array
    limits: _Limits
    severity: Array
    evidence: Array  # comparable among the series of one metric
    outside: Mask
    harm: Mask
    excluded: Mask

    def result(self, told: Mask) -> CheckResult:
        inputs, rule, (expected, low, high, known) = self.inputs, self.family.rule, self.limits
        status = codes(
            (np.isnan(inputs.panel.rows[inputs.judged]), UNKNOWN),
            (self.outside & told, ALERT),
            (self.outside | np.isnan(self.value), SKIPPED),
            (known < LEARNING_PERIODS[inputs.table.period], LEARNING),
        )
        check, column, metric, item, segment = self.key
        return CheckResult(
            *(inputs.table.name, check, column, metric, inputs.days, status, self.value, self._explain),
            low=low if rule.falls else None,
            high=high if rule.rises else None,
            expected=expected,
            severity=self.severity,
            item=item,
            segment=segment,
            settles_after=max(
                inputs.settling.get(name or "", 0) for name in (None, column, item, segment and segment[0])
            ),
            harm=self.harm,
            excluded=self.excluded,
        )

    def _explain(self, verdict: Verdict) -> Reason:
        period, position = self.inputs.table.period, self.inputs.days.index(verdict.day)
        if verdict.status is Status.LEARNING:
            have = int(self.limits.known[position])
            return Reason.of("learning", have=have, need=LEARNING_PERIODS[period], period=period)
        if verdict.status is not Status.SKIPPED:
            return named(self.inputs.panel, verdict, self.family.explain(verdict))
        return Reason.of("explained") if self.outside[position] else Reason.of("too_little")


class _Round(NamedTuple):
    limits: _Limits
    outside: Mask
    severity: Array
    harm: Mask
    excluded: Mask


class Judge:
    def __init__(self, inputs: CheckInputs, family: Family) -> None:
        self.inputs, self.family, self.rule, self.keys = inputs, family, family.rule, family.keys
        self.value, unwatched = family.value, cache(self._unwatched)
        if inputs.settling or inputs.table.ignore:
            off = [unwatched(name, metric, name and item, by and by[0]) for _, name, metric, item, by in self.keys]
            self.value = np.where(off, np.nan, family.value)
        self.scaled = _finite(self.rule.scale.to(self.value))
        self.rest = np.zeros_like(self.scaled) if family.rest is None else _finite(self.rule.scale.to(family.rest))
        self.own = self.scaled - self.rest
        self.past = np.where(inputs.marks.usable & ~holidays_in(inputs), self.own, np.nan)
        self._judged: dict[object, list[Judged]] = {}

    def judged(self, sensitivity: Sensitivity, wanted: Collection[SeriesKey]) -> list[Judged]:
        """The series that are `wanted`, and all that are out of range on some day."""
        level = cache(sensitivity)
        asked = tuple(row for row, key in enumerate(self.keys) if key in wanted) if wanted else ()
        setting = tuple(level(key.column, key.metric) for key in self.keys), asked
        if setting not in self._judged:  # a sweep changes the sensitivity of few series
            self._judged[setting] = self._judge(*setting)
        return self._judged[setting]

    def _judge(self, levels: Sequence[float], asked: Sequence[int]) -> list[Judged]:
        inputs, keys, days = self.inputs, self.keys, self.inputs.judged
        widen = np.where(holidays_in(inputs)[days], HOLIDAY_WIDENING, 1) / np.array(levels)[:, None]
        rows = np.array(sorted({*asked, *self._straying(widen)}), np.intp)
        if not len(rows):
            return []
        some = [keys[row] for row in rows]
        found = in_order(known_exclusions(inputs, some), lambda out: self._round(rows, some, widen[rows], out))
        centre, low, high, known = found.limits
        evidence = np.abs(self.scaled[rows, days] - centre) * np.sqrt(self.family.size[rows, days])
        shown = np.array([*map(self.rule.scale.back, (centre, low, high)), known])
        value = np.where(np.isnan(self.own), np.nan, self.value)[rows, days]
        arrays = zip(found.severity, evidence, found.outside, found.harm, found.excluded[:, days], strict=True)
        return [
            Judged(inputs, some[at], self.family, value[at], _Limits(*shown[:, at]), *each)
            for at, each in enumerate(arrays)
        ]

    def _unwatched(self, column: str | None, metric: str, other: str | None, by: str | None) -> Mask:
        inputs, names = self.inputs, [column, *filter(None, [other])]
        young = np.any([inputs.still_changing(name) for name in {None, *names, by}], axis=0)
        found: Mask = young | any(inputs.table.ignores(name, metric) for name in names)
        return found

    def _straying(self, widen: Array) -> list[int]:
        """The usual value is a median. So a value can be far from it only if it is as far from half of the days."""
        inputs, rule, days = self.inputs, self.rule, self.inputs.judged
        highest, lowest = np.fmax.reduce(self.own, axis=1), np.fmin.reduce(self.own, axis=1)
        may = (
            (highest - lowest > rule.floor * widen.min(axis=1)) & (highest >= rule.usual[0]) & (lowest <= rule.usual[1])
        )
        varied, step, found = np.flatnonzero(may), max(1, _CHUNK // len(inputs.days)), set()
        positions = np.arange(self.own.shape[1])
        restarted = (inputs.marks.restart >= 0) & (positions - inputs.marks.restart < WINDOW)
        for some in (varied[start : start + step] for start in range(0, len(varied), step)):
            own, past = self.own[some, days], before(self.past[some], WINDOW, days)
            least = widen[some] * np.fmax(rule.floor, rule.stray / self.family.size[some, days])
            half, share = np.count_nonzero(~np.isnan(past), axis=-1) / 2, rule.relative * widen[some]
            far = restarted[days] | np.full(own.shape, rule.cycle is not None)
            if rule.falls:
                edge = np.fmax(own + least, np.fmax(own / (1 - share) if rule.relative else -np.inf, rule.usual[0]))
                far |= np.count_nonzero(past >= edge[..., None], axis=-1) >= half
            if rule.rises:
                edge = np.fmin(own - least, np.fmin(own / (1 + share) if rule.relative else np.inf, rule.usual[1]))
                far |= np.count_nonzero(past <= edge[..., None], axis=-1) >= half
            row, day = np.nonzero(far & ~np.isnan(own) & (half > 0))
            row, at = some[row], day + days.start
            for sigmas in (_fewest_sigmas, _sigmas):  # the first spares a quiet table the import of scipy
                if len(row):
                    earlier = at[:, None] + np.arange(-WINDOW, 0)
                    limits = self._limits(row, at, earlier, widen[row, at - days.start], sigmas)
                    outside = self._is_outside(self.scaled[row, at], limits)
                    row, at = row[outside], at[outside]
            found.update(row.tolist())
        return list(found)

    def _round(self, rows: Positions, keys: Sequence[SeriesKey], widen: Array, excluded: Mask) -> _Round:
        inputs, days, scaled = self.inputs, self.inputs.judged, self.scaled[rows, self.inputs.judged]
        positions = np.where(np.isnan(self.own[rows]), np.nan, np.arange(self.own.shape[1]))
        earlier = np.nan_to_num(baseline_days(positions, excluded, days), nan=-1).astype(np.intp)
        row, at = np.broadcast_arrays(rows[:, None], np.arange(self.own.shape[1])[days])
        least = self._among_siblings(rows, excluded).ravel()
        flat = self._limits(row.ravel(), at.ravel(), earlier.reshape(-1, WINDOW), widen.ravel(), _sigmas, least)
        limits = _Limits(*(each.reshape(scaled.shape) for each in flat))
        outside, change = self._is_outside(scaled, limits), scaled - limits.centre
        severity = change / (np.where(change < 0, limits.low, limits.high) - limits.centre)
        watch = METRICS[keys[0].metric].watch
        assert watch
        harm = outside & is_harm(watch, change) & (np.abs(change) >= self.rule.harm_from * np.abs(limits.centre))
        # These ranges are too wide for chance, so that all harm is clear.
        return _Round(limits, outside, severity, harm, exclusions(inputs, keys, ~np.isnan(change), harm, harm))

    def _among_siblings(self, rows: Positions, excluded: Mask) -> Array:
        """Where rows come in clumps, what one segment did lately another may do, though it never has."""
        days, size = self.inputs.judged, self.family.size
        if self.family.rest is None:
            return np.zeros_like(self.own[rows, days])
        past, groups = self.past.copy(), [(key.column, key.segment and key.segment[0]) for key in self.keys]
        past[rows] = np.where(excluded, np.nan, past[rows])

        @cache
        def second_wildest(group: tuple[str | None, str | None]) -> Array:
            some = [row for row, each in enumerate(groups) if each == group]
            strayed = np.abs(past[some] - middle(before(past[some], LEVEL_DAYS, slice(0, None))))
            daily = np.fmax.reduce([strayed, strayed * np.sqrt(size[some])], axis=1)
            return np.sort(np.nan_to_num(before(daily, WINDOW, days)))[..., -2]

        plain, scaled = np.array([second_wildest(groups[row]) for row in rows]).swapaxes(0, 1)
        found: Array = SIBLINGS * np.minimum(plain, scaled / np.sqrt(size[rows, days]))
        return found

    def _is_outside(self, scaled: Array, limits: _Limits) -> Mask:
        return ((scaled < limits.low) & self.rule.falls) | ((scaled > limits.high) & self.rule.rises)

    def _limits(
        self,
        row: Positions,
        at: Positions,
        earlier: Positions,
        widen: Array,
        tail: Callable[[int, int], Array],
        least: Array | float = 0,
    ) -> _Limits:
        """For cells of (row, at), each with the positions of the days that it is compared with."""
        inputs, rule, size = self.inputs, self.rule, self.family.size[row, at]
        cells = row[:, None], np.maximum(earlier, 0)
        past = np.where(earlier >= np.maximum(inputs.marks.restart[at], 0)[:, None], self.past[cells], np.nan)
        unknown = np.isnan(past)
        if rule.cycle:
            mean = np.angle(np.nansum(np.exp(2j * np.pi * past / rule.cycle), axis=1)) * rule.cycle / (2 * np.pi)
            mean += rule.cycle * np.round((np.nan_to_num(self.own[row, at]) - mean) / rule.cycle)
            past += rule.cycle * np.round((mean[:, None] - past) / rule.cycle)
        known, sizes = WINDOW - unknown.sum(axis=1), np.where(unknown, np.nan, self.family.size[cells])
        usual, usual_size = middle(past), middle(sizes)
        # Small days stray further, both the earlier ones and this one.
        strayed = np.sort(np.abs(past - usual[:, None]) * np.sqrt(np.minimum(sizes / usual_size[:, None], 1)))
        core, wildest = (
            np.take_along_axis(strayed, np.maximum(place, 0)[:, None], 1)[:, 0] * np.sqrt(np.fmax(usual_size / size, 1))
            for place in (np.minimum(CORE * known, known - 2).astype(np.intp), known - 2)
        )
        sigmas = np.array([tail(int(tests).bit_length(), rule.freedom) for tests in self.family.tests])[at]
        reach = np.fmax.reduce(
            [
                core / CORE_SIGMAS * sigmas[np.arange(len(at)), known],
                np.minimum(EXACT * core, rule.loose),
                rule.wild * wildest,
                rule.stray / size,
                np.fmax(rule.floor, rule.relative * usual),
            ]
        )
        reach, rest = np.fmax(reach, least), self.rest[row, at]
        if rule.is_share:
            angle, chance = SHARE.to(rule.scale.back(usual + rest)), sigmas[:, -1] / (2 * np.sqrt(size))
            for side in [-1] * rule.falls + [1] * rule.rises:
                reach = np.fmax(reach, np.abs(rule.scale.to(SHARE.back(angle + side * chance)) - usual - rest) + 1e-6)
        reach *= widen
        if self.family.rest is not None:
            reach += WITH_THE_REST * np.abs(rest - middle(np.where(unknown, np.nan, self.rest[cells])))
        centre = np.where(known >= LEARNING_PERIODS[inputs.table.period], usual + rest, np.nan)
        reach = np.where((rule.usual[0] <= usual) & (usual <= rule.usual[1]), reach, np.inf)
        return _Limits(centre, centre - reach, np.maximum(centre + reach, rule.least_high), known.astype(float))


@cache
def _sigmas(doublings: int, most: int) -> Array:
    """How far one of so many series may stray, by the days that its variation is known from; last, if it is exact."""
    from scipy.special import stdtrit  # slow to import

    freedom = np.append(np.clip(np.arange(WINDOW + 1) / 2, 1, most), 1e6)  # a quantile uses half the days
    found: Array = -stdtrit(freedom, CHANCE / 2**doublings)
    return found


@cache
def _fewest_sigmas(doublings: int, most: int) -> Array:
    return np.full(WINDOW + 2, -NormalDist().inv_cdf(CHANCE / 2**doublings))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)
