"""The one evaluation that the backtest, the pages and the alert command share."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from enum import Enum
from functools import cached_property, partial
from itertools import compress

import numpy as np

from healthlib.checks.arrival.streams import NEWEST_ROW, stream_results
from healthlib.checks.auto.schema import schema_results, unmeasured_results
from healthlib.checks.auto.totals import auto_results
from healthlib.checks.custom.ranges import custom_results, unmeasured_metrics
from healthlib.checks.custom.series import has_left
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.panel import Mask
from healthlib.checks.ranges.calendar import holidays_in
from healthlib.checks.ranking import ranked
from healthlib.checks.results import (
    ALERT,
    ERROR,
    LEARNING,
    OK,
    PENDING,
    SKIPPED,
    STATUSES,
    UNKNOWN,
    CheckResult,
    Codes,
    codes,
)
from healthlib.checks.rules.compare import compare_results, is_compared
from healthlib.checks.rules.freshness import freshness_results
from healthlib.checks.rules.metrics import key_results
from healthlib.checks.rules.queries import metric_of_query, query_results
from healthlib.checks.rules.references import reference_results
from healthlib.checks.rules.written import rule_results
from healthlib.checks.whole_table.damage import LOST_ROWS, UNDATED_ROWS, damage_results
from healthlib.checks.within import within_results
from healthlib.config import EVERY, Table, fold, match_name
from healthlib.errors import contained
from healthlib.model.catalogue import UNMEASURED, metric_of
from healthlib.model.checks import SQL
from healthlib.model.days import DayRange, listed, runs
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import FAILURE, Label, LabelKind, Status, Verdict

# A finding stays open over days with no rows, such as a closed weekend or the wait for a monthly load...
CARRY_DAYS = 35
CARRY_SKIPPED_DAYS = 4  # ...and over a few on which its check is skipped.
UNMEASURED_METRICS = (LOST_ROWS, UNDATED_ROWS, NEWEST_ROW, SQL, FAILURE)  # findings have these beside the catalogue's
UNSEEN_DAYS = 2  # the next run judges these again anyway
ARCHIVED_AFTER = timedelta(days=7)
SETTLED_AFTER = timedelta(days=7)


class Outcome(Enum):
    """What has become of a finding that was open."""

    WRONG = "wrong"
    UNKNOWN = "unknown"  # it could not be looked at, which is no reason to think it over
    FINE = "fine"
    ACCEPTED = "accepted"
    WITHDRAWN = "withdrawn"  # its day was only young
    UNWATCHED = "unwatched"  # its check has left the config


@dataclass(frozen=True)
class Evaluation:
    inputs: CheckInputs
    results: tuple[CheckResult, ...]

    def findings(self, day: date | None = None) -> list[Verdict]:
        """Those of one day or of all, by day, with the likeliest cause first."""
        return self._with(ALERT, day) if day else list(self._findings)

    def notices(self, first: date = date.min) -> list[Verdict]:
        """Figures outside their range that are no finding, on the days that have none. They are worded as findings."""
        inputs, by_day = self.inputs, dict[date, list[Verdict]]()
        is_quiet = (self._day_codes > ERROR) & np.array([first <= day <= inputs.due for day in inputs.days])
        for result in (result for result in self.results if result.notices is not None and result.notices.any()):
            days = result.notices & is_quiet & ~inputs.accepted(result.series_key)[inputs.judged]
            as_findings = replace(result, status=codes((days, ALERT)), harm=np.zeros_like(days))
            for day in compress(inputs.days, days):
                by_day.setdefault(day, []).extend(filter(None, [as_findings.verdict(day)]))
        return [notice for day in sorted(by_day) for notice in self._ranked(by_day[day])]

    def errors(self, day: date | None = None) -> list[Verdict]:
        return self._with(ERROR, day)

    def find(self, column: str | None, metric: str) -> list[CheckResult]:
        """The results of every check that watches a series."""
        return [result for result in self.results if (result.column, result.metric) == (column, metric)]

    def status(self, day: date) -> Status | None:
        """A day's worst verdict, or None if nothing judged it. Warn-only checks do not count."""
        code = self._day_codes[self.inputs.days.index(day)] if day in self.inputs.days else UNKNOWN
        return None if code == UNKNOWN else STATUSES[code]

    def current(self) -> list[Verdict]:
        """What is wrong now: on the day that is due, in the latest readings, or as last known."""
        return list(self._current)

    @cached_property
    def _findings(self) -> list[Verdict]:
        return self._with(ALERT, None)

    @cached_property
    def _current(self) -> list[Verdict]:
        earlier = self.inputs.open_findings
        since = {each.series_key: each.since or each.day for each in earlier}
        seen = [
            replace(each, since=min(each.since or each.day, since.get(each.series_key, date.max)))
            for each in self._seen
        ]
        return self._ranked([*seen, *(each for each in earlier if self.outcome(each) is Outcome.UNKNOWN)])

    def outcome(self, finding: Verdict) -> Outcome:
        inputs, series_key = self.inputs, finding.series_key
        if any(each.series_key == series_key and each.status is finding.status for each in self._seen):
            return Outcome.WRONG
        if finding.status is Status.ERROR:
            return Outcome.FINE  # whatever kept it from looking is among the errors of this run, or is over
        if not is_watched(inputs.table, series_key) or (finding.since or finding.day) > (
            inputs.table.until or date.max
        ):
            return Outcome.UNWATCHED
        if series_key.kind.is_of_the_past:
            accepted = (damage for damage in inputs.accepted_damage if damage.series_key == series_key)
            if any(damage.noticed >= (finding.since or finding.day) for damage in accepted):
                return Outcome.ACCEPTED
            return Outcome.UNKNOWN if not inputs.state or inputs.state.error or "table" in self.failed else Outcome.FINE
        kind = inputs.table.kind_of(series_key)
        if any((days := x.accepts(series_key, kind)) and self._settles(x, days, finding) for x in inputs.labels):
            return Outcome.ACCEPTED
        if series_key.check in self.failed:
            return Outcome.UNKNOWN
        if series_key.kind.has_learnt_range and self._was_young(finding):
            return Outcome.WITHDRAWN
        return Outcome.FINE if self._passes(finding) else Outcome.UNKNOWN

    @cached_property
    def failed(self) -> set[str]:
        """The checks that healthlib itself failed in."""
        return {result.check for result in self.results if result.metric == FAILURE}

    @cached_property
    def excluded(self) -> dict[SeriesKey, list[DayRange]]:
        """The days of harm that stay out of each baseline: as judged now, and otherwise as they were known."""
        inputs = self.inputs
        found = {series_key: {day for each in days for day in each} for series_key, days in inputs.excluded.items()}
        for series_key, results in self._by_series.items():
            masks = [harmed for harmed in map(self._harmed, results) if harmed is not None]
            if masks and (series_key in found or any(harmed.any() for harmed in masks)):
                earlier = {day for day in found.get(series_key, ()) if day not in inputs.days}
                found[series_key] = earlier.union(*(compress(inputs.days, harmed) for harmed in masks))
        return {
            series_key: runs(days, inputs.days.period)
            for series_key, days in found.items()
            if days and is_watched(inputs.table, series_key)
        }

    def result_of(self, series_key: SeriesKey) -> CheckResult | None:
        return next(iter(self.results_of(series_key)), None)

    def results_of(self, series_key: SeriesKey) -> list[CheckResult]:
        """Several, where unnamed checks watch one metric."""
        return self._by_series.get(series_key, [])

    @cached_property
    def _by_series(self) -> dict[SeriesKey, list[CheckResult]]:
        by_series: dict[SeriesKey, list[CheckResult]] = {}
        for result in self.results:
            by_series.setdefault(result.series_key, []).append(result)
        return by_series

    def _harmed(self, result: CheckResult) -> Mask | None:
        """The days of clear harm. A check that has no baseline is clear whenever it fires."""
        if result.excluded is not None or result.live:
            return result.excluded
        harmed: Mask = (result.status == ALERT) & self.inputs.watched[self.inputs.judged]
        return harmed if result.harm is None else harmed & result.harm

    @cached_property
    def held(self) -> dict[SeriesKey, list[Verdict]]:
        """Clear harm that a change has brought to past days. It stays open, as it would be on the newest."""
        results = self.results if self.inputs.rewritten else ()
        return {result.series_key: harm for result in results if (harm := self._harm_of_rewriting(result))}

    def _harm_of_rewriting(self, result: CheckResult) -> list[Verdict]:
        inputs, harmed = self.inputs, self._harmed(result)
        if harmed is None or result.series_key.kind.is_of_the_schema:
            return []
        watch = metric_of(result.metric).watch
        # One late row can move an extreme, or make a small day look like another.
        if result.series_key.kind.has_learnt_range and watch and watch.rewritten_from == math.inf and not watch.is_sum:
            return []
        is_new = ~inputs.panel.mask(inputs.old_harm.get(result.series_key, ()))[inputs.judged]
        settled = inputs.due - inputs.days.period * result.settles_after
        days = compress(inputs.days, harmed & is_new & (result.status == ALERT))
        findings = [result.verdict(day) for day in days if day in inputs.rewritten and day < settled]
        return [finding for finding in findings if finding and finding.harm]

    def _on_rewritten_days(self, result: CheckResult) -> Verdict | None:
        if not (harm := self.held.get(result.series_key)):
            return None
        changed = listed(runs((finding.day for finding in harm), self.inputs.days.period))
        return replace(harm[-1], since=harm[0].day, reason=harm[-1].reason.adding(changed_days=changed))

    def _settles(self, label: Label, days: DayRange, finding: Verdict) -> bool:
        """Whether a label speaks for a finding's latest day, or declares a new normal since it began."""
        lasting = label.kind is LabelKind.NEW_NORMAL and label.day >= (finding.since or finding.day)
        return lasting or finding.day in days

    def _was_young(self, finding: Verdict) -> bool:
        """Whether its column has since been seen to go on changing, and no earlier day is known at that age."""
        inputs, result = self.inputs, self.result_of(finding.series_key)
        if not inputs.still_changing(finding.column)[inputs.panel.position(min(inputs.due, inputs.days.last))]:
            return False
        verdict = result and result.verdict(inputs.due)
        return not verdict or verdict.status in (Status.LEARNING, Status.SKIPPED)

    def _passes(self, finding: Verdict) -> bool:
        inputs, series_key, result = self.inputs, finding.series_key, self.result_of(finding.series_key)
        is_pending = min(finding.day, inputs.table.until or date.max) > inputs.due and not (result and result.live)
        is_unjudged = finding.day in inputs.rewritten and finding.day not in inputs.days
        if inputs.due not in inputs.days or is_pending or is_unjudged:
            return False
        due = inputs.panel.position(inputs.due)
        if series_key.kind.is_of_the_schema and not (result and result.verdict(inputs.due)):
            return bool((profile := inputs.panel.profiles[due]) and series_key.column in profile.schema)
        if has_left(inputs, finding, due) and not (result and result.status[inputs.days.index(inputs.due)] == ALERT):
            return True
        if not result or (result.status == UNKNOWN).all() or (position := self._latest_word(result)) is None:
            return False
        if series_key.metric in ("row_count", "sum") and holidays_in(inputs)[due] and finding.day < inputs.due:
            return False  # a holiday's totals say nothing of an ordinary day's
        # A table that is measured whole is compared with its first days while it learns.
        compared = inputs.table.is_judged_early and (inputs.panel.rows[:due] > 0).any()
        paired = series_key.metric == "orphan_rate"  # a day's keys are compared with what they were
        return bool(result.status[position] == OK or (result.status[position] == LEARNING and (compared or paired)))

    @cached_property
    def _seen(self) -> list[Verdict]:
        inputs = self.inputs
        fired = [self.results[index] for index in np.flatnonzero((self._codes <= ERROR).any(axis=1))]
        latest = [(result, self._latest_word(result)) for result in fired]
        found = [
            result.verdict(inputs.days.at(at))
            if at is not None and result.status[at] <= ERROR
            else self._on_rewritten_days(result)
            for result, at in latest
        ]
        until, state = inputs.table.until, inputs.state
        if until and state and state.profiled_at.date() > until + ARCHIVED_AFTER:
            # An export often stops in the middle of its last day. That is worth seeing, and nothing to act on.
            found = [replace(each, warn_only=True) if each and each.kind.has_learnt_range else each for each in found]
        if (
            state
            and inputs.table.period != "day"
            and state.profiled_at > inputs.table.due_at(inputs.due) + SETTLED_AFTER
        ):
            # A busy month is not worth a month of failing runs.
            found = [
                replace(each, warn_only=True) if each and each.kind.has_learnt_range and not each.harm else each
                for each in found
            ]
        if inputs.state and (error := inputs.state.error):
            reason = Reason.text(error)
            found.append(Verdict(inputs.table.name, inputs.due, None, "source", "source", Status.ERROR, reason))
        return list(filter(None, found))

    def _latest_word(self, result: CheckResult) -> int | None:
        """The position of the verdict that says how things stand."""
        if result.live:
            return int(np.flatnonzero(result.status != UNKNOWN)[-1])
        inputs = self.inputs
        rows, due = (
            inputs.panel.rows[inputs.judged],
            inputs.days.index(min(inputs.due, inputs.days.last)),
        )
        fine = inputs.accepted(result.series_key)[inputs.judged]
        # A day may go wrong until it has settled, but one from before the watch is no news.
        watched_from = min(inputs.days.index(inputs.watched_since), due) if inputs.watched_since else 0
        unsettled = max(due - result.settles_after, watched_from, 0)
        if len(wrong := np.flatnonzero(result.status[unsettled : due + 1] == ALERT)):
            return unsettled + int(wrong[-1])
        may_skip = max(CARRY_SKIPPED_DAYS, due - unsettled)
        for position in range(due, max(due - CARRY_DAYS, 0) - 1, -1):
            skipped = result.status[position] == SKIPPED and due - position < may_skip
            # A custom query's answer for a day holds whatever the table's rows.
            idle = rows[position] == 0 and result.status[position] > ERROR and result.metric not in UNMEASURED
            if fine[position] or not (skipped or idle):
                return position
        return None

    def _with(self, code: int, day: date | None) -> list[Verdict]:
        by_day: dict[date, list[Verdict]] = {}
        for index in np.flatnonzero((self._codes == code).any(axis=1)):
            result = self.results[index]
            for each in result.days_with(code):
                if day in (None, each) and (verdict := result.verdict(each)):
                    by_day.setdefault(each, []).append(verdict)
        return [verdict for each in sorted(by_day) for verdict in self._ranked(by_day[each])]

    def _ranked(self, verdicts: Iterable[Verdict]) -> list[Verdict]:
        return ranked(verdicts, list(self.inputs.panel.columns))

    @cached_property
    def _codes(self) -> Codes:
        return _stacked(self.results, len(self.inputs.days))

    @cached_property
    def _day_codes(self) -> Codes:
        warns = np.array([result.warn_only for result in self.results], bool)[:, None]
        worst = np.where(warns & (self._codes == ALERT), OK, self._codes).min(axis=0, initial=UNKNOWN)
        # While the rows themselves cannot be judged, a passing key or schema does not make a day healthy.
        for result in self.find(None, "row_count"):
            if result.series_key.kind.has_learnt_range:
                worst = np.where((worst == OK) & np.isin(result.status, (LEARNING, PENDING)), result.status, worst)
        measured = ~np.isnan(self.inputs.panel.rows[self.inputs.judged])
        if backlog := self.inputs.state and self.inputs.state.backlog:  # a SQL check alone does not make a day healthy
            worst = np.where(
                self.inputs.panel.mask(backlog)[self.inputs.judged] & ~measured & (worst > ERROR), UNKNOWN, worst
            )
        return np.where((worst == UNKNOWN) & measured, SKIPPED, worst).astype(np.int8)


def evaluate(inputs: CheckInputs) -> Evaluation:
    first = Evaluation(inputs, settled(inputs, _results(inputs)))
    # Evaluate again when new days of harm appear, so that related metrics leave them out too.
    known = {key: sum(map(len, days)) for key, days in inputs.excluded.items()}
    if all(sum(map(len, days)) <= known.get(key, 0) + UNSEEN_DAYS for key, days in first.excluded.items()):
        return first
    inputs = replace(inputs, excluded=first.excluded)
    return Evaluation(inputs, settled(inputs, _results(inputs)))


def settled(inputs: CheckInputs, results: Iterable[CheckResult]) -> tuple[CheckResult, ...]:
    """Apply what overrides every check: a day that is not due is pending, and one labelled as fine is fine."""
    early = np.array([day > inputs.due for day in inputs.days])
    found = list(results)
    before = _stacked(found, len(inputs.days))
    daily = np.array([not result.live for result in found], bool)[:, None]
    after = before.copy()
    for index in np.flatnonzero((before == ALERT).any(axis=1)) if inputs.labels else ():
        if not found[index].series_key.kind.is_of_the_past:  # a label accepts damage by name
            after[index, inputs.accepted(found[index].series_key)[inputs.judged] & (before[index] == ALERT)] = OK
    after = np.where(daily & early & (after != UNKNOWN), PENDING, after).astype(np.int8)
    for index in np.flatnonzero((after != before).any(axis=1)):
        found[index] = replace(found[index], status=after[index])
    return tuple(found)


def is_watched(table: Table, series_key: SeriesKey) -> bool:
    """Whether the config still has the check."""
    check, column, metric, item, segment = series_key
    if metric_of(metric).is_custom:
        custom = table.custom_metric(metric)
        if (
            not custom
            or custom.name != metric
            or (segment and [fold(by) for by, _ in segment] != list(map(fold, custom.by)))
        ):
            return False
        segment = None
    for by, _ in segment or ():
        is_listed = table.segments is None or match_name(by, table.segments)
        if not is_listed or not table.measures(by) or match_name(by, table.private):
            return False
    if check == "freshness":
        return bool(table.freshness_by) and not table.until
    if any(each.title == check and each.sql and metric in (metric_of_query(each), FAILURE) for each in table.checks):
        return True
    if not table.profile or (column is not None and not table.measures(column)):
        return False
    if series_key.kind.is_automatic:
        return table.auto and not table.ignores(column, metric)
    if check == "compare":
        return any(pair.source == item and is_compared(table, pair, column, metric) for pair in table.compares)
    if (check, metric) == ("references", "orphan_rate"):
        return any((fold(each.column), str(each)) == (fold(column or ""), item) for each in table.parents)
    written = ((each.title, each.metric, fold(each.column or "")) for each in table.checks)
    return (check == "key" and table.has(metric)) or not {
        (check, metric, EVERY),
        (check, metric, fold(column or "")),
    }.isdisjoint(written)


def _stacked(results: Iterable[CheckResult], days: int) -> Codes:
    return np.array([result.status for result in results], np.int8).reshape(-1, days)


def _results(inputs: CheckInputs) -> Iterator[CheckResult]:
    failures = dict(inputs.state.failures) if inputs.state else {}
    for check, results_of in _checks(inputs.table):
        with contained(failures, check):
            yield from results_of(inputs)
    for check, message in failures.items():
        yield _failure(inputs, check, message)


def _checks(table: Table) -> Iterator[tuple[str, Callable[[CheckInputs], Iterable[CheckResult]]]]:
    """Each by its name, with what gives its results."""
    yield "freshness", freshness_results
    for check in table.checks:
        if check.sql:
            yield check.title, partial(query_results, check=check)
    if not table.profile:
        return
    yield "profile", unmeasured_results
    yield "profile", unmeasured_metrics
    yield "key", key_results
    for check in table.checks:
        if not check.sql:
            yield check.title, partial(rule_results, check=check)
    for pair in table.compares:
        yield "compare", partial(compare_results, pair=pair)
    yield "references", reference_results
    if table.auto:
        yield "table", damage_results
        yield "schema", schema_results
        totals: list[CheckResult] = []  # which tell the series within the day what is known already
        yield "auto", partial(_collected, auto_results, totals)
        yield "auto", stream_results
        yield "auto", custom_results
        yield "auto", partial(within_results, totals=totals)


def _collected(
    results_of: Callable[[CheckInputs], Iterable[CheckResult]], into: list[CheckResult], inputs: CheckInputs
) -> Iterator[CheckResult]:
    for result in results_of(inputs):
        into.append(result)
        yield result


def _failure(inputs: CheckInputs, check: str, message: str) -> CheckResult:
    days = inputs.days
    status = np.full(len(days), UNKNOWN, np.int8)
    status[min(max(days.index(inputs.due), 0), len(days) - 1)] = ERROR
    nothing, reason = np.full(len(days), np.nan), Reason.text(message)
    return CheckResult(inputs.table.name, check, None, FAILURE, days, status, nothing, lambda _: reason, live=True)
