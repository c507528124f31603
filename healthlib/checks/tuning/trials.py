"""Try one rule on one series: what it would have done, what other values would do, and what it could catch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from healthlib import phrases
from healthlib.checks.auto.forecast import auto_forecasts
from healthlib.checks.evaluation import Evaluation, settled
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.results import ALERT, OK, CheckResult
from healthlib.checks.rules.metrics import rule_results
from healthlib.checks.within import Within
from healthlib.config import EVERY, Check
from healthlib.config.explaining import explain
from healthlib.config.values import parse_limit
from healthlib.errors import ConfigError
from healthlib.model.catalogue import METRICS, Array, Unit
from healthlib.model.days import runs
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import LabelKind, Verdict

Rule = Literal["auto", "jump", "drop", "limit"]

MULTIPLIERS = (1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 15.0, 20.0)
SENSITIVITIES = (3.0, 2.5, 2.0, 1.75, 1.5, 1.25, 1.0, 0.8, 0.6, 0.5, 0.4, 0.25)
DROPS = (2, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 95)  # percent
SUSPECT_SENSITIVITY = 0.7
QUIET_SERIES = 12  # of segments or pairs, shown though they never fire
POWER_DAYS = 0.9  # a fault counts as caught if it would be on this share of days


@dataclass(frozen=True)
class Setting:
    """One rule on one series. Only the fields of its rule count."""

    column: str | None
    metric: str
    rule: Rule = "auto"
    multiplier: float = 2.0
    margin: float = 0.02
    days: int = 28
    drop: str = "30%"
    alert_if: str = "> 0"
    min_rows: int = 0
    sensitivity: float = 1.0

    @property
    def key(self) -> SeriesKey:
        """Of the automatic monitoring on its series."""
        return SeriesKey("auto", self.column, self.metric)

    @property
    def knob(self) -> str:
        """The field that a sweep moves."""
        return {"auto": "sensitivity", "jump": "multiplier", "drop": "drop", "limit": "alert_if"}[self.rule]

    def keys(self, table: str) -> dict[str, Any]:
        """A written rule as the keys of its [[checks]] entry. None stands for a key that is left out."""
        drop = self.drop.strip()
        rule = {
            "jump": {"multiplier": self.multiplier, "margin": self.margin, "days": self.days},
            "drop": int(drop) if drop.isdecimal() and len(drop) < 18 else drop,
            "alert_if": self.alert_if,
        }
        key = "alert_if" if self.rule == "limit" else self.rule
        return {
            "table": table,
            "column": self.column,
            "metric": self.metric,
            key: rule[key],
            "min_rows": self.min_rows or None,
        }

    def check(self, table: str) -> Check:
        try:
            return Check.model_validate({key: value for key, value in self.keys(table).items() if value is not None})
        except ValidationError as error:
            raise ConfigError(explain(error, Check).lstrip(": ")) from None


@dataclass(frozen=True)
class Outcome:
    """What a setting would have done. Days labelled as fine count as alerts here, for the rule alone is on trial."""

    setting: Setting
    alert_days: list[date]
    messages: int  # an opening and a recovery for each run of alert days
    caught: int  # labelled incidents, each a run of days
    missed: int
    false_alarms: int  # alert days that are taken to be fine

    @property
    def value(self) -> float | str:
        value: float | str = getattr(self.setting, self.setting.knob)
        return value


@dataclass(frozen=True)
class Recommendation:
    setting: Setting | None
    reason: str


@dataclass(frozen=True)
class Power:
    """The smallest fault that would have been caught on nine {period}s in ten; None where none would."""

    fall: float | None  # a share of the value, or for a rate its points
    rise: float | None
    sentence: str


@dataclass(frozen=True)
class Trial:
    evaluation: Evaluation  # of this rule alone, exactly as the alert command would judge it
    outcome: Outcome
    sweep: list[Outcome]  # the most sensitive first
    recommendation: Recommendation
    power: Power

    @property
    def results(self) -> tuple[CheckResult, ...]:
        """One for each value, pair or column that the rule is on, and for each segment in which it fired."""
        return self.evaluation.results

    @property
    def findings(self) -> list[Verdict]:
        return self.evaluation.findings()


@np.errstate(all="ignore")  # values near the edge of a float
def trial(inputs: CheckInputs, setting: Setting) -> Trial:
    replay = _replayer(inputs, setting)
    results = replay(setting)
    suspect = _suspect_days(inputs, setting)
    if setting.rule == "auto":
        clear = replay(replace(setting, sensitivity=SUSPECT_SENSITIVITY))
        suspect |= {day for result in clear for day in result.days_with(ALERT)}
    labels = {label.day: label.kind for label in inputs.labels}
    fine = {
        day
        for day in inputs.days
        if labels.get(day) is not LabelKind.INCIDENT and (day in labels or day not in suspect)
    }
    sweep = [_outcome(inputs, each, replay(each), fine) for each in _candidates(setting, results)]
    unlabelled = sorted(suspect - set(labels))
    return Trial(
        Evaluation(inputs, settled(inputs, results)),
        _outcome(inputs, setting, results, fine),
        sweep,
        _recommend(sweep, unlabelled, _judged_days(results, fine), inputs.table.period),
        _power(
            setting, [each for each in results if not each.segment] or results, [day in fine for day in inputs.days]
        ),
    )


def _suspect_days(inputs: CheckInputs, setting: Setting) -> set[date]:
    """Days so far from usual that they cannot be taken to be fine just because nobody labelled them."""
    series = {setting.key, SeriesKey("auto", None, "row_count"), setting.key._replace(metric="null_rate")}
    level = SUSPECT_SENSITIVITY if setting.rule == "auto" else 1.0  # the automatic rule cannot be its own judge
    found = (
        auto_forecasts(inputs)
        if setting.column == EVERY
        else [x for each in series for x in auto_forecasts(inputs, each)]
    )
    results = (result for forecast in found for result in forecast.results(lambda column, metric: level))
    return {day for result in results for day in result.days_with(ALERT)}


def _replayer(inputs: CheckInputs, setting: Setting) -> Callable[[Setting], list[CheckResult]]:
    if setting.rule != "auto":
        return cache(lambda each: list(rule_results(inputs, each.check(inputs.table.name))))
    if not 0.1 <= setting.sensitivity <= 10:
        raise ConfigError("A sensitivity runs from 0.1 to 10.")
    within = Within(inputs)
    own = [key for key in within.series(setting.column) if key.metric == setting.metric]
    if not (found := auto_forecasts(inputs, setting.key)) and not own:
        raise ConfigError(
            f"The automatic monitoring does not watch {setting.metric} here. Choose another metric or rule."
        )

    @cache
    def replay(tried: Setting) -> list[CheckResult]:
        def level(*series: Any) -> float:
            return tried.sensitivity if series == tried.key[1:3] else inputs.table.sensitivity_of(*series)

        parts = within.results(level, () if found else own[:QUIET_SERIES]) if own else []
        whole = found[0].results(level) if found else []
        return [*whole, *(each for each in parts if (each.column, each.metric) == tried.key[1:3])]

    return replay


def _candidates(setting: Setting, results: Sequence[CheckResult]) -> list[Setting]:
    """The settings of a sweep, the most sensitive first."""
    if setting.rule == "auto":
        return [
            replace(setting, sensitivity=each) for each in sorted({*SENSITIVITIES, setting.sensitivity}, reverse=True)
        ]
    if setting.rule == "jump":
        return [replace(setting, multiplier=each) for each in sorted({*MULTIPLIERS, setting.multiplier})]
    values = np.concatenate([result.value[np.isfinite(result.value)] for result in results] or [np.zeros(0)])
    if not len(values):
        return [setting]
    unit, usual = METRICS[setting.metric].unit, float(np.median(values))
    if setting.rule == "drop":
        if setting.drop.strip().endswith("%") or not usual:
            return [replace(setting, drop=f"{each}%") for each in DROPS]
        amounts = {_round(abs(usual) * each / 100, unit) for each in DROPS} - {0}
        return [replace(setting, drop=_plain(each)) for each in sorted(amounts)]
    limit = parse_limit(setting.alert_if)
    if limit.op in ("=", "!=") or not isinstance(limit.bound, Decimal):
        return [setting]
    sign = 1 if limit.op.startswith(">") else -1
    reach = max(np.quantile(sign * (values - usual), 0.9), abs(usual) * 0.02, 0.005 if unit is Unit.SHARE else 0) or 1
    bounds = {_round(usual + sign * reach * each, unit) for each in (0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 48)}
    top = 1 if unit is Unit.SHARE else np.inf
    possible = [each for each in bounds if unit not in (Unit.SHARE, Unit.COUNT) or 0 < each < top]
    return [replace(setting, alert_if=f"{limit.op} {_plain(each)}") for each in sorted(possible, reverse=sign < 0)] or [
        setting
    ]


def _round(value: float, unit: Unit) -> float:
    return float(f"{round(value) if unit is Unit.COUNT else value:.{2 if unit is Unit.SHARE else 3}g}")


def _plain(value: float) -> str:
    return np.format_float_positional(value, trim="-")


def _outcome(inputs: CheckInputs, setting: Setting, results: Sequence[CheckResult], fine: set[date]) -> Outcome:
    fired = {day for result in results for day in result.days_with(ALERT) if day <= inputs.due}
    judged = sorted(fired | {day for result in results for day in result.days_with(OK) if day <= inputs.due})
    changes = sum((day in fired) != (before in fired) for before, day in zip([None, *judged], judged, strict=False))
    labelled = (label.day for label in inputs.labels if label.kind is LabelKind.INCIDENT and label.day in inputs.days)
    incidents = runs(labelled, inputs.days.period)
    caught = sum(not fired.isdisjoint(incident) for incident in incidents)
    return Outcome(setting, sorted(fired), changes, caught, len(incidents) - caught, len(fired & fine))


def _judged_days(results: Sequence[CheckResult], fine: set[date]) -> int:
    return len(fine & {day for result in results for code in (OK, ALERT) for day in result.days_with(code)})


def _recommend(sweep: Sequence[Outcome], suspect: Sequence[date], fine_days: int, period: str) -> Recommendation:
    if fine_days < 7:
        return Recommendation(
            None, f"Only {phrases.plural(fine_days, f'ordinary {period}')} could be judged, which is too few."
        )
    known = f"the {fine_days} {period}s taken to be fine"
    quiet = next((position for position, each in enumerate(sweep) if not each.false_alarms), None)
    if quiet is None:
        return Recommendation(
            None, f"Every value fires on some of {known}. Label the real incidents, or try another rule."
        )
    best = sweep[quiet]
    reason = f"It is the most sensitive value that stays quiet on {known}"
    if quiet:
        keener = sweep[quiet - 1]
        shown = keener.value if isinstance(keener.value, str) else f"{keener.value:g}"
        reason += f"; {shown} would fire on {keener.false_alarms} of them"
    reason += "."
    if best.caught or best.missed:
        reason += f" It catches {best.caught} of {phrases.plural(best.caught + best.missed, 'labelled incident')}."
    if suspect:
        listed = ", ".join(map(str, suspect[:3])) + (" and more" if len(suspect) > 3 else "")
        reason += f" Left out as far from usual, though not labelled: {listed}."
    return Recommendation(best.setting, reason)


def _width(result: CheckResult, usable: Mask) -> float:
    end = result.high if result.low is None else result.low
    if end is None or result.expected is None or not usable.any():
        return np.inf
    return float(np.median(np.abs(end - result.expected)[usable]))


def _power(setting: Setting, results: Sequence[CheckResult], fine: Sequence[bool]) -> Power:
    """Plant faults of growing size in each ordinary day in turn. A day is never part of its own range."""
    metric = METRICS[setting.metric]
    is_rate, period = metric.unit is Unit.SHARE, results[0].days.period.name if results else "day"
    days = [(result, np.isin(result.status, (OK, ALERT)) & fine & np.isfinite(result.value)) for result in results]
    if metric.within:  # most of its series are too weak or too small to break, so the steadiest stands for it
        days = sorted(days, key=lambda each: _width(*each))[:1]
    if not any(usable.any() for _, usable in days):
        return Power(None, None, f"No {period} could be judged, so its power is unknown.")
    value = np.concatenate([result.value[usable] for result, usable in days])

    def smallest(side: str, sizes: Array, sign: int) -> float | None:
        ends = [
            np.full(len(usable), np.nan) if (end := getattr(result, side)) is None else end for result, usable in days
        ]
        end = np.concatenate([each[usable] for each, (_, usable) in zip(ends, days, strict=True)])
        planted = value + sign * sizes[:, None] * (1 if is_rate else np.abs(value))
        caught = sign * ((np.clip(planted, 0, 1) if is_rate else planted) - end) > 0
        enough = np.flatnonzero(caught.mean(axis=1) >= POWER_DAYS)
        return float(sizes[enough[0]]) if len(enough) else None

    shares = np.concatenate([np.arange(1, 10) / 1000, np.arange(1, 101) / 100])
    fall = smallest("low", shares, -1)
    rise = smallest("high", shares if is_rate else np.concatenate([shares, np.geomspace(1.1, 1e4, 100)]), 1)
    faults = []
    if is_rate:
        noun = metric.counted
        countable = metric.condition is not None
        faults += (
            [f"{phrases.percent(rise)} more {noun}" if countable else f"a rise of {100 * rise:g} points"]
            if rise
            else []
        )
        faults += (
            [f"{phrases.percent(fall)} fewer {noun}" if countable else f"a fall of {100 * fall:g} points"]
            if fall
            else []
        )
    else:
        faults += [f"a drop of {phrases.percent(fall)}"] if fall else []
        faults += [f"a rise of {phrases.percent(rise)}"] if rise else []
    if not faults:
        return Power(None, None, f"No fault, however large, would have been caught on nine {period}s in ten.")
    return Power(fall, rise, f"It would have caught {' or '.join(faults)} on nine {period}s in ten.")
