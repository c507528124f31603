"""Bring a table's stored findings up to date with an evaluation. No I/O and no clock."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from itertools import chain
from typing import Any
from uuid import uuid4

from healthlib.checks.evaluation import Evaluation, is_watched
from healthlib.incidents.state import AlertState
from healthlib.model.findings import Ending, Finding, Place, place_of
from healthlib.model.reasons import Reason
from healthlib.model.series import SeriesKey
from healthlib.model.verdicts import Status, Verdict


def recorded(state: AlertState, evaluation: Evaluation, wrong_now: Sequence[Verdict], now: datetime) -> AlertState:
    """A finding stands while it spoils its day, is kept out of a baseline, or is among what is wrong now."""
    standing = {place_of(finding): finding for finding in sorted(state.standing, key=lambda x: x.spoils_day)}
    seen, updated = _Seen(evaluation, wrong_now), {}
    for place in {*standing, *seen.spoiling, *seen.ranks, *seen.excluded}:
        finding = standing.get(place) or Finding.of(seen.verdict_at(place), now)
        updated[finding.key] = _updated(finding, place, seen, state, now)
    # Of two findings in one place, as a wrong clock can leave them, one is enough.
    doubles = [finding.ended(Ending.WITHDRAWN, now) for finding in state.standing if finding.key not in updated]
    return _with(state, [*updated.values(), *doubles])


class _Seen:
    """What an evaluation says, by place. Unnamed checks of one metric share a place, and the gravest speaks."""

    def __init__(self, evaluation: Evaluation, wrong_now: Sequence[Verdict]) -> None:
        self.evaluation, self.wrong_now = evaluation, wrong_now
        self.spoiling = {place_of(finding): finding for finding in reversed(spoiling_days(evaluation, wrong_now))}
        self.ranks = {place_of(finding): rank for rank, finding in reversed(list(enumerate(wrong_now)))}
        self.excluded = {(key, day, False) for key, ranges in evaluation.excluded.items() for day in chain(*ranges)}
        self.held = set(map(place_of, chain(*evaluation.held.values())))

    def verdict_at(self, place: Place) -> Verdict:
        if place in self.spoiling:
            return self.spoiling[place]
        if place in self.ranks:
            return self.wrong_now[self.ranks[place]]
        series_key, day, _ = place
        result = self.evaluation.result_of(series_key)
        verdict = result and result.verdict(day)
        if verdict and verdict.status is not Status.ERROR:
            return verdict
        return without_figures(self.evaluation.inputs.table.name, series_key, day)


def _updated(finding: Finding, place: Place, seen: _Seen, state: AlertState, now: datetime) -> Finding:
    evaluation = seen.evaluation
    is_judged = not evaluation.failed and evaluation.status(finding.day) is not None
    # Damage may hide what else was wrong with a day, which is no news when the damage is undone.
    is_hidden = not is_judged or finding.day in state.damaged_days
    spoils_day = place in seen.spoiling or (finding.spoils_day and is_hidden)
    facts: dict[str, Any] = {
        "spoils_day": spoils_day,
        "is_excluded": place in seen.excluded,
        "is_held": place in seen.held or (finding.is_held and not is_judged),
        "is_open": place in seen.ranks,
        "ended_at": None,
        "ending": None,
    }
    if (rank := seen.ranks.get(place)) is not None:
        return replace(finding.reported(seen.wrong_now[rank], now), rank=rank, **facts)
    if spoils_day or place in seen.excluded:
        return _changed(finding, facts | {"warn_only": _only_warns(finding, spoils_day, evaluation)})
    return finding.ended(_ending(finding, state, evaluation), now)


def spoiling_days(evaluation: Evaluation, wrong_now: Sequence[Verdict]) -> list[Verdict]:
    """The findings that say something of their day, by day. A column that is back is back on every day."""
    daily = {result.series_key for result in evaluation.results if not result.live}
    still_wrong = {finding.series_key for finding in wrong_now if not finding.warn_only}
    return [
        finding
        for finding in evaluation.findings()
        if finding.series_key in daily and not finding.warn_only
        if finding.series_key in still_wrong or not finding.kind.is_of_the_schema
    ]


def with_missed(state: AlertState, missed: Sequence[Verdict], now: datetime) -> AlertState:
    """Findings on earlier days that a run reports. They come after what is wrong now."""
    standing = {place_of(finding): finding for finding in state.standing}
    ranked = enumerate(missed, len(state.wrong_now))
    return _with(state, [replace(standing[place_of(x)].reported(x, now), rank=rank) for rank, x in ranked])


def joined(state: AlertState, findings: Sequence[Verdict], incident: str, now: datetime) -> AlertState:
    """They become the incident's. One that an earlier incident has stays on its card, and goes on as a new finding."""
    standing, changed = {place_of(finding): finding for finding in state.standing}, []
    for verdict in findings:
        finding = standing[place_of(verdict)]
        if finding.incident == incident:
            continue
        if finding.incident:
            changed.append(finding.ended(Ending.UNREPAIRED, now))
            finding = replace(finding, key=uuid4().hex)
        changed.append(replace(finding, incident=incident, reported_at=now))
    return _with(state, changed)


def _only_warns(finding: Finding, spoils_day: bool, evaluation: Evaluation) -> bool:
    """By the present config."""
    warns = [result.warn_only for result in evaluation.results_of(finding.series_key)] or [finding.warn_only]
    return all(warns) if spoils_day else any(warns)


def _changed(finding: Finding, facts: dict[str, Any]) -> Finding:
    """The very same one if nothing differs, so that it is not stored again."""
    return finding if all(getattr(finding, name) == fact for name, fact in facts.items()) else replace(finding, **facts)


def _with(state: AlertState, findings: Sequence[Finding]) -> AlertState:
    if not findings:
        return state
    by_key = {finding.key: finding for finding in (*state.findings, *findings)}
    return replace(state, findings=tuple(by_key.values()))


def without_figures(table: str, series_key: SeriesKey, day: date) -> Verdict:
    """For a day that is known to be bad, where nothing says how bad."""
    check, column, metric, item, segment = series_key
    reason = Reason.text(f"{column or 'The table'} was unusual.")
    return Verdict(
        table, day, column, metric, check, Status.ALERT, reason, item=item, segment=dict(segment) if segment else None
    )


def _ending(finding: Finding, state: AlertState, evaluation: Evaluation) -> Ending:
    inputs, series_key = evaluation.inputs, finding.series_key
    if finding.status is Status.ERROR:
        return Ending.RECOVERED
    if not is_watched(inputs.table, series_key):
        return Ending.UNWATCHED
    if state.is_accepted(finding):
        return Ending.LABELLED
    is_still_wrong = any(series_key == other.series_key for other in evaluation.current())
    return Ending.UNREPAIRED if is_still_wrong and not finding.spoils_day else Ending.RECOVERED
