"""The checks that a user writes: a fixed limit, a drop, a jump, and the table's key and versions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal

import numpy as np

from healthlib import privacy
from healthlib.checks.harm import exclusions, in_order, known_exclusions
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.windows import baseline_days
from healthlib.checks.results import ALERT, ERROR, LEARNING, OK, SKIPPED, UNKNOWN, CheckResult, Codes, codes
from healthlib.config import EVERY, Check, match_name
from healthlib.config.values import parse_limit
from healthlib.config.windows import NEW_COLUMN_DAYS
from healthlib.errors import nearest
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import EXACT, METRICS, OF_KEY, ROWS, metric_of
from healthlib.model.profiles import TIMES, Kind
from healthlib.model.reasons import Reason
from healthlib.model.series import Segment, SeriesKey
from healthlib.model.verdicts import Status, Verdict

JUMP_LEARNING_DAYS = 7
UNIQUE_DAYS, UNIQUE_SHARE = 3, 0.9  # a key is unique across days once so many, and this share, have shown it


def column_results(inputs: CheckInputs, check: Check) -> Iterator[CheckResult]:
    columns, metric = inputs.panel.columns, METRICS[check.metric or ""]
    names: list[str | None]
    if check.column == EVERY:
        own = {match_name(each.column or "", columns) for each in inputs.table.checks if same_rule(each, check)}
        names = [name for name, column in columns.items() if column.kinds & metric.kinds and name not in own]
    else:
        names = [check.column and (match_name(check.column, columns) or check.column)]
    for name in names:
        yield WrittenRule(inputs, check, name).result()


def key_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    key, versions = inputs.table.key, inputs.table.versions
    if key:
        for metric in (metric for metric in OF_KEY if metric not in inputs.table.key_allows):
            yield from _none_of(inputs, metric, Reason.of("key", columns=", ".join(key)))
    if versions:
        of = ", ".join(versions.of)
        reason = Reason.of("current_rows", of=of, flag=versions.current, end=versions.end)
        yield from _none_of(inputs, "duplicate_current", reason)
        if versions.end:
            reason = Reason.of("overlap", of=of, start=versions.start, end=versions.end)
            yield from _none_of(inputs, "overlapping_versions", reason)


def _none_of(inputs: CheckInputs, metric: str, reason: Reason) -> Iterator[CheckResult]:
    rule = WrittenRule(inputs, Check.model_construct(metric=metric, alert_if=parse_limit("> 0")), None, "key")
    result = rule.held(rule.unique_so_far) if metric == "reused_keys" else rule.result()
    if metric != "reused_keys" or (result.status <= OK).any():
        yield replace(result, explain=lambda _: reason)


def same_rule(one: Check, other: Check) -> bool:
    """Whether two checks differ only in their column and their values. A floor and a ceiling are two rules."""
    sides = [each.alert_if and each.alert_if.op[0] for each in (one, other)]
    return (one.rule, one.metric, sides[0]) == (other.rule, other.metric, sides[1])


def _beyond(value: Array, bound: Array) -> Array:
    """A limit's severity. It doubles where the value is four times past the bound, or, past 0, is ten."""
    with np.errstate(all="ignore"):
        times = np.fmax(value / bound, bound / np.where(value == 0, bound / 100, value))
        return np.where(bound == 0, 1 + np.log10(np.fmax(np.abs(value), 1)), np.sqrt(np.fmax(times, 1)))


@dataclass(frozen=True)
class _Round:
    result: CheckResult
    excluded: Mask


class WrittenRule:
    """One check on one column. Its arrays span the whole panel until `_trace` cuts out the judged days."""

    def __init__(self, inputs: CheckInputs, check: Check, column: str | None, title: str = "") -> None:
        self.inputs, self.check, self.column, self.title = inputs, check, column, title or check.title
        self.metric = metric_of(check.metric or "")
        self.segment: Segment | None = None
        panel = inputs.panel
        self.rows, self.period = panel.rows, inputs.table.step
        self.since = self.period.start(max(check.since or date.min, panel.days.first))
        self.nothing = np.full(len(panel.days), np.nan)
        known = column is None or column in panel.columns
        self.figures = panel.figures_of(column) if known else panel.figures
        self.value = self.metric.series(self.figures) if known else self.nothing
        self.profiles = panel.columns[column].days if known and column else [None] * len(panel.days)

    def result(self) -> CheckResult:
        rule = self.check.rule
        return self._limit() if rule == "limit" else self.held(self._drop if rule == "drop" else self._jump)

    def held(self, rule: Callable[[Mask], CheckResult]) -> CheckResult:
        """Judge by a rule that looks back, with the days on which it fired kept out of what it looks back on."""
        inputs, series_keys = self.inputs, [SeriesKey(self.title, self.column, self.metric.name, None, self.segment)]

        def judge(excluded: Mask) -> _Round:
            result = rule(excluded[0])
            seen, fired = np.isin(result.status, (ALERT, OK))[None], (result.status == ALERT)[None]
            return _Round(result, exclusions(inputs, series_keys, seen, fired, fired))

        last = in_order(known_exclusions(inputs, series_keys), judge)
        return replace(last.result, excluded=last.excluded[0, inputs.judged])

    def unique_so_far(self, excluded: Mask) -> CheckResult:
        """A key that many days share, such as a store's id in a daily summary, is unique within a day only."""
        past = baseline_days(self.value, excluded)[self.inputs.judged]
        clean = (past == 0).sum(axis=-1)
        unique = (clean >= UNIQUE_DAYS) & (clean >= UNIQUE_SHARE * (~np.isnan(past)).sum(axis=-1))
        result = self._limit()
        return replace(
            result, status=np.where(unique | (result.status == UNKNOWN), result.status, SKIPPED).astype(np.int8)
        )

    def bound(self, written: float) -> Array:
        """A limit's, on each day."""
        return np.full(len(self.value), written)

    def _limit(self) -> CheckResult:
        limit = self.check.alert_if
        assert limit
        limit = limit.in_zone(self.inputs.table.zone)
        bound = self.bound(float(limit.bound)) if isinstance(limit.bound, Decimal) else None
        if self.metric.exact:
            exact = [self._exact(position) for position in range(len(self.value))]
            fired = np.array([type(each) is type(limit.bound) and limit.holds(each) for each in exact])
            no_value = np.array([each is None for each in exact])
        else:
            fired, no_value = limit.compare(self.value, bound), np.isnan(self.value)
        # The fewer the rows, the more a limit on the rows has to say.
        rows = np.full(len(fired), np.inf) if self.metric is ROWS else self.rows
        status = self._status(fired, rows, no_value)

        def explain(verdict: Verdict) -> Reason:
            reason = Reason.of("limit", condition=limit.text)
            if self.metric.name not in EXACT:
                return reason
            profile = self.profiles[self.inputs.panel.position(verdict.day)]
            return reason.adding(exact=getattr(profile, self.metric.name))

        low = bound if limit.is_floor else None
        high = bound if limit.is_ceiling else None
        return self._result(status, explain, low, high, severity=None if bound is None else _beyond(self.value, bound))

    def _drop(self, excluded: Mask) -> CheckResult:
        size, relative = self.check.drop_size
        ordinary = np.flatnonzero(self.inputs.marks.usable & ~excluded)
        earlier = np.searchsorted(ordinary, np.arange(len(excluded)))
        before, rows_before = (np.append(np.nan, each[ordinary])[earlier] for each in (self.value, self.rows))
        for day in np.flatnonzero(excluded[:-1] & ~np.isnan(before[1:])) + 1:  # coming down from a spike does not last
            before[day] = min(before[day], np.nanmedian(self.value[ordinary[: earlier[day]][-7:]]))
        low = before - (np.abs(before) * size if relative else size)
        fired = (self.value < before) & ((self.value <= low) | np.isclose(self.value, low, rtol=1e-12, atol=0))
        rows = np.fmax(rows_before, self.rows) if self.metric is ROWS else self.rows
        status = self._status(fired, rows, np.isnan(self.value), learning=np.isnan(before))

        def explain(verdict: Verdict) -> Reason:
            is_next = self.inputs.panel.position(verdict.day) - 1 in ordinary
            return Reason.of("drop", size=size, is_relative=relative, period=self.period.name, is_next=is_next)

        with np.errstate(all="ignore"):
            severity = (before - self.value) / (before - low)
        low = np.where(before >= 0, np.maximum(low, 0), low)
        return self._result(status, explain, low, expected=before, severity=severity)

    def _jump(self, excluded: Mask) -> CheckResult:
        jump, marks = self.check.jump, self.inputs.marks
        assert jump
        basis = self.figures.basis(self.metric)
        counted = marks.usable & ~excluded & ~np.isnan(self.value)
        today = np.arange(len(basis))
        kept = np.append(0, np.flatnonzero(~excluded))
        start = kept[np.maximum(np.searchsorted(kept[1:], today) - jump.days + 1, 0)]
        start = np.maximum(start, marks.restart)
        # A column that was added reads as empty on all earlier days. Those are not its baseline.
        filled = np.flatnonzero(self.rows > self.figures["null_count"]) if self.column else today
        if len(filled):
            first = filled[np.minimum(np.searchsorted(filled, start - NEW_COLUMN_DAYS), len(filled) - 1)]
            start = np.where((first > start) & (first < today), first, start)

        def since_start(amounts: Array | Mask) -> Array:
            totals: Array = np.concatenate([[0.0], np.cumsum(amounts)])
            within: Array = totals[today] - totals[start]
            return within

        with np.errstate(all="ignore"):
            hits = since_start(np.where(counted, np.rint(self.value * basis), 0))
            baseline = hits / since_start(np.where(counted, basis, 0))
            high = jump.multiplier * baseline + jump.margin
            severity = (self.value - baseline) / np.maximum(high - baseline, 1e-9)
        have = since_start(self.inputs.born & ~np.isnan(self.figures["null_count" if self.column else "row_count"]))
        need = np.where(start == marks.restart, 1, min(JUMP_LEARNING_DAYS, jump.days))
        learning = (have < need) | np.isnan(baseline)
        status = self._status(self.value > high, self.rows, np.isnan(self.value), learning)

        def explain(verdict: Verdict) -> Reason:
            if verdict.status is not Status.LEARNING:
                return Reason.of("usual")
            position = self.inputs.panel.position(verdict.day)
            return Reason.of("learning", have=int(have[position]), need=int(need[position]), period=self.period.name)

        high, baseline = (np.where(learning, np.nan, each) for each in (np.minimum(high, 1), baseline))
        return self._result(status, explain, high=high, expected=baseline, severity=severity)

    def _exact(self, position: int) -> Decimal | datetime | None:
        """A day's value without the rounding of a float, which matters for large ids."""
        profile = self.profiles[position]
        if profile is None or profile.kind not in self.metric.kinds or not (text := getattr(profile, self.metric.name)):
            return None
        if profile.kind not in TIMES:
            return Decimal(text)
        try:
            moment = datetime.fromisoformat(text)
            local = moment.astimezone(self.inputs.table.zone) if profile.kind is Kind.INSTANT else moment
        except (ValueError, OverflowError):  # before the year 1 or after 9999
            return datetime.min if "BC" in text or text.startswith("000") else datetime.max  # noqa: DTZ901
        return local.replace(tzinfo=None)

    def fault(self, position: int) -> str | None:
        """Why the check cannot be applied to its column on a day."""
        if self.column is None:
            return None
        if (profile := self.profiles[position]) is None:
            measured = self.inputs.panel.profiles[position]
            others = [column.name for column in measured.columns] if measured else []
            return f"A check names the column '{self.column}', which was not measured. {nearest(self.column, others)}"
        if profile.error:
            return f"{self.column} could not be measured: {profile.error}"
        limit = self.check.alert_if
        wants_time = limit is not None and isinstance(limit.bound, datetime)
        is_end = self.metric.name in EXACT
        if profile.kind not in self.metric.kinds or (is_end and wants_time != (profile.kind in TIMES)):
            return f"This {self.metric.name} check does not fit {self.column}, which holds {profile.type}. Change it."
        if privacy.is_withheld(self.metric.name, profile.metrics):
            return privacy.refusal(self.column, self.metric.label)
        if self.metric.sql and self.metric.needs_counts and self.metric.name not in profile.metrics:
            return f"{self.metric.name} is not measured where cardinality is approximate. Change one of the two."
        return None

    @property
    def faulty(self) -> Mask:
        if self.column is None:
            return np.zeros(len(self.value), bool)
        return np.array([not profile or bool(self.fault(position)) for position, profile in enumerate(self.profiles)])

    def _status(self, fired: Mask, rows: Array, no_value: Mask, learning: Mask | None = None) -> Codes:
        too_few = (rows < self.check.min_rows) | ((self.rows == 0) & (self.column is not None))
        return codes(
            (np.isnan(self.rows), UNKNOWN),
            (np.arange(len(fired)) < self.inputs.panel.position(self.since), SKIPPED),
            (self.faulty, UNKNOWN if self.check.column == EVERY else ERROR),
            (too_few | no_value, SKIPPED),
            (np.zeros_like(fired) if learning is None else learning, LEARNING),
            (fired, ALERT),
        )

    def _result(
        self,
        status: Codes,
        explain: Callable[[Verdict], Reason],
        low: Array | None = None,
        high: Array | None = None,
        expected: Array | None = None,
        severity: Array | None = None,
    ) -> CheckResult:
        inputs, check = self.inputs, self.check

        def reason(verdict: Verdict) -> Reason:
            position = inputs.panel.position(verdict.day)
            if verdict.status is Status.ERROR:
                return Reason.text(self.fault(position) or "")
            if verdict.day < self.since:
                return Reason.of("before_start", since=str(check.since))
            if verdict.status is not Status.SKIPPED:
                return explain(verdict)
            if self.rows[position] < max(check.min_rows, 1):
                return Reason.of("few_rows", rows=int(self.rows[position]), period=self.period.name)
            return Reason.of("no_value", period=self.period.name)

        judged = inputs.judged
        low, high, expected, severity = (None if x is None else x[judged] for x in (low, high, expected, severity))
        about = inputs.table.name, self.title, self.column, self.metric.name, inputs.days
        figures = low, high, expected, severity
        return CheckResult(
            *about,
            status[judged],
            self.value[judged],
            reason,
            *figures,
            warn_only=check.warn_only,
            segment=self.segment,
        )
