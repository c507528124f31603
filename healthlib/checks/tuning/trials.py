"""Try one rule on one series: what it would have done, what other values would do, and which of them is best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from healthlib import phrases
from healthlib.checks.auto.totals import totals
from healthlib.checks.custom.ranges import MetricRanges
from healthlib.checks.evaluation import Evaluation, settled
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.results import ALERT, LEARNING, OK, PENDING, SKIPPED, CheckResult
from healthlib.checks.rules.written import rule_results
from healthlib.checks.tuning.levels import Level, present_level
from healthlib.checks.tuning.power import Power, power_of
from healthlib.checks.tuning.settings import Setting
from healthlib.checks.within import Within
from healthlib.config import EVERY, fold
from healthlib.config.values import parse_limit
from healthlib.errors import ConfigError
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.constants import CLEAR_SEVERITY
from healthlib.model.days import runs
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import LabelKind, Verdict

MULTIPLIERS = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 15.0, 20.0)
SENSITIVITIES = (3.0, 2.5, 2.0, 1.75, 1.5, 1.25, 1.0, 0.8, 0.6, 0.5, 0.4, 0.25)
DROPS = (2, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 95)  # percent
REACHES = (0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 48)  # of limits, in units of how far a series usually strays
_ROWS = ("> 0", "> 1", "> 2", "> 5", "> 10", "> 20", "> 50", "> 100", "> 1000")  # that may break a row rule
_SHARES = ("> 0", "> 0.01%", "> 0.1%", "> 0.5%", "> 1%", "> 2%", "> 5%", "> 10%", "> 20%", "> 50%")
SUSPECT_SENSITIVITY = 0.7
FEWEST_DAYS = 7  # for a recommendation
QUIET_SERIES = 12  # of segments or pairs, shown though they never fire

Replayer = Callable[[Setting], Evaluation]


@dataclass(frozen=True)
class Outcome:
    """What the alert command would have done with a setting as the table's only check."""

    setting: Setting
    alert_days: list[date]
    messages: int
    caught: int  # labelled incidents, each a run of days
    missed: int
    false_alarms: int  # alert days that are taken to be fine

    @property
    def value(self) -> float | str:
        return self.setting.value

    def counts(self, period: str) -> str:
        days = phrases.plural(len(self.alert_days), f"{'warning' if self.setting.warn_only else 'alert'} {period}")
        return f"{days} and {phrases.plural(self.messages, 'message')}"


@dataclass(frozen=True)
class Recommendation:
    setting: Setting | None
    reason: str


@dataclass(frozen=True)
class Trial:
    evaluation: Evaluation  # of this rule alone, exactly as the alert command would judge it
    outcome: Outcome
    sweep: list[Outcome]  # the most sensitive first
    recommendation: Recommendation
    power: Power
    # Harm from before the watch may settle. This is the outcome had the job run all along, where that differs.
    if_watched: Outcome | None = None
    moved_on: date | None = None  # the new normal to whose level the sweep, the advice and the power move earlier days

    @property
    def results(self) -> tuple[CheckResult, ...]:
        """One for each value, pair or column that the rule is on, and for each segment in which it fired."""
        return self.evaluation.results

    @property
    def findings(self) -> list[Verdict]:
        return self.evaluation.findings()

    @property
    def unmeasured(self) -> str | None:
        """A sentence on the stored days that lack the figure, if there are any."""
        inputs = self.evaluation.inputs
        is_seen = fired_on(self.evaluation, ALERT, OK, LEARNING, SKIPPED, PENDING)
        count = int(((inputs.panel.rows[inputs.judged] > 0) & ~is_seen).sum()) if self.results else 0
        return f"It could not be measured on {phrases.plural(count, inputs.table.period)}." if count else None

    @property
    def at_its_level(self) -> str | None:
        """A sentence, where a new normal makes the days that were replayed unlike those to come."""
        if not self.moved_on:
            return None
        count = next(each.false_alarms for each in self.sweep if each.setting == self.outcome.setting)
        period = self.evaluation.inputs.table.step
        return (
            f"At the level since {period.title(self.moved_on)}, it would fire on {phrases.plural(count, period.name)} "
            "taken to be fine. The other values, the advice and the power are for that level."
        )

    @property
    def unwatched(self) -> str | None:
        """`if_watched` in a sentence."""
        if not self.if_watched:
            return None
        inputs = self.evaluation.inputs
        held = f"from {inputs.watched_since} on" if inputs.watched_since else "once it is watched"
        return (
            f"Harm stays open {held}. Had `healthlib alert` run all along, earlier harm would not have become normal: "
            f"{self.if_watched.counts(inputs.table.period)}."
        )


@np.errstate(all="ignore")  # values near the edge of a float
def trial(whole: Evaluation, setting: Setting, messages: Callable[[Evaluation], int]) -> Trial:
    """`whole` has what the table's checks say of the days as they are now."""
    inputs = whole.inputs
    replay = replayer(inputs, setting)
    evaluation, suspect = replay(setting), _suspect_days(whole, setting, replay)
    fine = ordinary_days(inputs) & ~suspect

    def outcome(tried: Setting, found: Evaluation) -> Outcome:
        fired, first = fired_on(found), tried.since or date.min
        labelled = (
            x.day for x in inputs.labels if x.kind is LabelKind.INCIDENT and x.day in inputs.days and x.day >= first
        )
        incidents, days = runs(labelled, inputs.days.period), list(compress(inputs.days, fired))
        caught = sum(any(day in each for day in days) for each in incidents)
        return Outcome(tried, days, messages(found), caught, len(incidents) - caught, int((fired & fine).sum()))

    level = None
    if setting.rule == "limit" and len(evaluation.results) == 1 and not setting.row_rule:
        level = present_level(
            inputs, np.where(fine, evaluation.results[0].value, np.nan), metric_of(setting.metric).unit
        )
    is_number = setting.rule == "limit" and isinstance(parse_limit(setting.alert_if).bound, Decimal)
    moved_on = level.moved_on if level and is_number else None

    def from_now_on(tried: Setting) -> Evaluation:
        """A limit has to fit the days to come, which are like the last ones at their level."""
        found = replay(tried)
        if not (level and moved_on):
            return found
        return Evaluation(found.inputs, (level.judged(found.results[0], parse_limit(tried.alert_if)),))

    sweep = {each: outcome(each, from_now_on(each)) for each in _candidates(setting, evaluation.results, level)}
    own, if_watched = outcome(setting, evaluation) if moved_on else sweep[setting], None
    if setting.rule != "limit" and (inputs.watched_since or date.max) > inputs.days.first:
        if_watched = outcome(setting, replayer(replace(inputs, watched_since=inputs.days.first), setting)(setting))
    advice = _recommend(list(sweep.values()), from_now_on(setting), fine, moved_on)
    if best := advice.setting:
        power, is_blind = power_of(best, from_now_on(best).results, fine)
        unlabelled = [inputs.days.period.title(day) for day in compress(inputs.days, suspect & ordinary_days(inputs))]
        listed = ", ".join(unlabelled[:3]) + " and more" * (len(unlabelled) > 3)
        reason = advice.reason + f" {power.sentence}" * (best != setting)
        advice = Recommendation(best, reason + f" Left out as unusual, though not labelled: {listed}." * bool(listed))
        if is_blind and setting.rule != "auto":
            advice = Recommendation(None, "The values that stay quiet would catch no fault. Try another rule.")
    power, _ = power_of(setting, from_now_on(setting).results, fine)
    if_watched = None if if_watched == own else if_watched
    return Trial(evaluation, own, list(sweep.values()), advice, power, if_watched, moved_on)


def replayer(inputs: CheckInputs, setting: Setting) -> Replayer:
    """Judges by a setting, or by another value of it, as if it were saved."""
    table = inputs.table
    if setting.rule != "auto":

        @cache
        def written(tried: Setting) -> Evaluation:
            check = tried.check(table.name)
            saved = replace(inputs, table=table.model_copy(update={"checks": (*table.checks, check)}))
            return Evaluation(saved, settled(saved, rule_results(saved, check)))

        return written
    if not 0.1 <= setting.sensitivity <= 10:
        raise ConfigError("A sensitivity runs from 0.1 to 10.")
    ignore = tuple(each for each in table.ignore if fold(each) != fold(setting.selector))
    inputs = replace(inputs, table=table.model_copy(update={"auto": True, "ignore": ignore}))
    if custom := table.custom_metric(setting.metric):
        ranges = MetricRanges(inputs, custom)
        return cache(lambda tried: Evaluation(inputs, settled(inputs, ranges.results(lambda *_: tried.sensitivity))))
    within = Within(inputs)
    own = [key for key in within.series(setting.column) if key.metric == setting.metric]
    if not (found := totals(inputs, setting.key)) and not own:
        raise ConfigError(
            f"The automatic monitoring does not watch {setting.metric} here. Choose another metric or rule."
        )

    @cache
    def automatic(tried: Setting) -> Evaluation:
        def level(*series: Any) -> float:
            return tried.sensitivity if series == tried.key[1:3] else table.sensitivity_of(*series)

        parts = within.results(level, () if found else own[:QUIET_SERIES]) if own else []
        results = [
            *(found[0].results(level) if found else []),
            *(x for x in parts if x.series_key[1:3] == tried.key[1:3]),
        ]
        return Evaluation(inputs, settled(inputs, results))

    return automatic


def fired_on(evaluation: Evaluation, *codes: int) -> Mask:
    """The judged days on which any series has a finding, or else one of these codes."""
    found = np.zeros(len(evaluation.inputs.days), bool)
    for result in evaluation.results:
        found |= np.isin(result.status, codes or ALERT)
    return found


def ordinary_days(inputs: CheckInputs) -> Mask:
    """The judged days that are due, and that no label sets apart as an incident or as a one-off."""
    found: Mask = (inputs.marks.usable & inputs.born)[inputs.judged] & np.array(
        [day <= inputs.due for day in inputs.days]
    )
    return found


def _suspect_days(whole: Evaluation, setting: Setting, replay: Replayer) -> Mask:
    """Days so far from usual that they cannot be taken to be fine just because nobody labelled them."""
    inputs = whole.inputs
    series = {setting.key, SeriesKey("auto", None, "row_count"), setting.key._replace(metric="null_rate")}
    level = SUSPECT_SENSITIVITY if setting.rule == "auto" else 1.0  # the automatic rule cannot be its own judge
    forecasts = totals(inputs) if setting.column == EVERY else [x for each in series for x in totals(inputs, each)]
    results = settled(inputs, (result for each in forecasts for result in each.results(lambda column, metric: level)))
    found = fired_on(Evaluation(inputs, results))
    if custom := inputs.table.custom_metric(setting.metric):
        found |= fired_on(Evaluation(inputs, settled(inputs, MetricRanges(inputs, custom).results(lambda *_: level))))
    for each in (x for x in whole.results if (x.column, x.metric) != setting.key[1:3] and not (x.live or x.warn_only)):
        if each.severity is not None:  # a day that another check finds clearly harmed
            found |= (each.status == ALERT) & (each.severity >= CLEAR_SEVERITY) & (each.harm is None or each.harm)
    if setting.row_rule:  # a rule that mostly holds was not meant to be broken
        broken = fired_on(replay(replace(setting, alert_if="> 0")))
        found |= broken & (2 * broken.sum() < fired_on(replay(setting), OK, ALERT).sum())
    if setting.rule == "auto":
        found |= fired_on(replay(replace(setting, sensitivity=SUSPECT_SENSITIVITY)))
    if setting.rule == "drop":  # a day is no better than the one that it is compared with
        found[1:] |= (found & ordinary_days(inputs))[:-1]
    return found


def _candidates(setting: Setting, results: Sequence[CheckResult], level: Level | None) -> list[Setting]:
    """The settings of a sweep, the given one among them, the most sensitive first."""
    if setting.rule == "auto":
        return [
            replace(setting, sensitivity=each) for each in sorted({*SENSITIVITIES, setting.sensitivity}, reverse=True)
        ]
    if setting.rule == "jump":
        return [replace(setting, multiplier=each) for each in sorted({*MULTIPLIERS, setting.multiplier})]
    values = level.values if level else _nearest_values(setting, results)
    if not len(values):
        return [setting]
    unit, usual, check = metric_of(setting.metric).unit, float(np.median(values)), setting.check("table")
    if setting.rule == "drop":
        size, is_share = check.drop_size
        amounts = {_round(abs(usual) * each / 100, unit) for each in DROPS} - {0}
        drops = {each / 100: f"{each}%" for each in DROPS} if is_share else {each: _plain(each) for each in amounts}
        return [replace(setting, drop=text) for _, text in sorted((drops | {size: setting.drop}).items())]
    limit = parse_limit(setting.alert_if)
    if setting.row_rule:
        allowed = {parse_limit(text).bound: text for text in (_SHARES if limit.is_share else _ROWS)}
        return [
            replace(setting, alert_if=text) for _, text in sorted((allowed | {limit.bound: setting.alert_if}).items())
        ]
    if limit.op in ("=", "!=") or not isinstance(limit.bound, Decimal):
        return [setting]
    sign = -1 if limit.is_floor else 1
    reach = max(np.quantile(sign * (values - usual), 0.9), abs(usual) * 0.02, 0.005 if unit is Unit.SHARE else 0) or 1
    furthest = float(np.max(sign * (values - usual)))
    bounds = {_round(usual + sign * each, unit) for each in (*(reach * x for x in REACHES), 1.1 * furthest)}
    if unit in (Unit.SHARE, Unit.COUNT):  # leave out those that no value can pass
        top = 1 if unit is Unit.SHARE else np.inf
        bounds = {each for each in bounds if 0 <= each <= top and each != (0 if limit.is_floor else top)}
    since = max(filter(None, [setting.since, level.since(limit.is_floor) if level else None]), default=None)
    texts = {
        each: f"{_plain(round(100 * each, 9))}%" if unit is Unit.SHARE and each else _plain(each) for each in bounds
    }
    found = [(sign * each, replace(setting, alert_if=f"{limit.op} {texts[each]}", since=since)) for each in bounds]
    others = [each for each in found if (sign * each[0], since) != (float(limit.bound), setting.since)]
    return [each for _, each in sorted([(sign * float(limit.bound), setting), *others], key=lambda each: each[0])]


def _nearest_values(setting: Setting, results: Sequence[CheckResult]) -> Array:
    """A limit for all groups must fit the group that is nearest to it."""
    series = [values for result in results if len(values := result.value[np.isfinite(result.value)])]
    if series and setting.rule == "limit" and results[0].segment:
        return (min if parse_limit(setting.alert_if).is_floor else max)(
            series, key=lambda values: float(np.median(values))
        )
    return np.concatenate(series or [np.zeros(0)])


def _round(value: float, unit: Unit) -> float:
    return float(f"{round(value) if unit is Unit.COUNT else value:.{2 if unit is Unit.SHARE else 3}g}") + 0.0


def _plain(value: float) -> str:
    return np.format_float_positional(value, trim="-")


def _recommend(sweep: Sequence[Outcome], evaluation: Evaluation, fine: Mask, moved_on: date | None) -> Recommendation:
    period, count = evaluation.inputs.table.period, int((fired_on(evaluation, OK, ALERT) & fine).sum())
    alarms = [each.false_alarms for each in sweep]
    known = "taken to be fine, at the level of the new normal" if moved_on else "taken to be fine"
    if count < FEWEST_DAYS:
        return Recommendation(
            None, f"Only {phrases.plural(count, f'ordinary {period}')} could be judged, which is too few."
        )
    known = f"the {count} {period}s {known}"
    if all(alarms):
        return Recommendation(
            None, f"Every value fires on some of {known}. Label the real incidents, or try another rule."
        )
    best = sweep[quiet := alarms.index(0)]
    reason = f"It is the most sensitive value that stays quiet on {known}"
    if quiet:
        keener = sweep[quiet - 1].value
        reason += f"; {keener if isinstance(keener, str) else f'{keener:g}'} would fire on {alarms[quiet - 1]} of them"
    reason += f". It applies since {best.setting.since}." if best.setting.since else "."
    if best.caught or best.missed:
        reason += f" It catches {best.caught} of {phrases.plural(best.caught + best.missed, 'labelled incident')}."
    return Recommendation(best.setting, reason)
