"""The table page: how the table is now, one series on one day, and why."""

from dataclasses import replace
from datetime import date
from functools import lru_cache, partial
from typing import Any

import pandas as pd
import streamlit as st

from healthlib import phrases
from healthlib.charts.lines import series_chart, sides_chart
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.results import CheckResult
from healthlib.errors import HealthlibError
from healthlib.frames import series as frames
from healthlib.incidents.health import Health
from healthlib.markup import tag
from healthlib.model.catalogue import EXACT
from healthlib.model.days import DayRange
from healthlib.model.profiles import TIMES
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.slices import can_split
from healthlib.tasks import captions, tuning
from healthlib.tasks.incident_views import IncidentView
from healthlib.tasks.rows.statements import may_have_rows
from healthlib.tasks.status import TableStatus
from healthlib.tasks.why import why
from healthlib.ui import frame
from healthlib.ui.cache import Known
from healthlib.ui.frame import Visit
from healthlib.ui.pages import table_details
from healthlib.ui.parts import badges, findings, incident, labelling, links, pickers, rows, text

_WITHOUT_VALUES = ("schema", "profile", "source")
_HEIGHT = 280
_WHY = "why it happened"
_QUIET_DAYS: dict[Status | None, str] = {
    Status.OK: "No check has a finding for this day.",
    Status.LEARNING: "There were too few earlier days to judge this one. The automatic checks start by themselves.",
    Status.PENDING: "This day is not due yet. It will be judged by the next run after it is.",
    Status.SKIPPED: "No check could judge this day: it has too few rows, or none applies. Add one in the backtest.",
}
_RANGE, _CLICK = "Shaded: the expected range. ◆ A finding. ◇ A notice. ", "Click a day to look at it or label it."


def render(visit: Visit) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        title = st.container()
        table = pickers.table(visit, label_visibility="collapsed", width=330)
    status = visit.known.status(table.name)
    title.html(tag("div", "hl-title", tag("h1", "hl-heading", table.name), badges.verdict(status.health)))
    shown = _trouble(visit, status)  # before the other controls, so that it is on a phone's first screen
    with (bar := pickers.bar()):
        _facts(visit, status)
        days = pickers.window(visit, table, readings=True)
        day = pickers.day_in(days, status.lead.day if status.lead else pickers.latest_day(visit, table))
    evaluation = visit.known.evaluation(table.name, days)
    if not any(map(evaluation.status, days)):
        text.notice(
            f"Nothing is stored for {days} under the table's present settings. "
            "Choose other dates, or run `healthlib profile` with --from and --to."
        )
        return
    left, right = st.columns([2, 1])
    with left.container(border=True, height="stretch"):
        column, metric, result = _pick_series(evaluation, day)
        _series(visit, evaluation, column, metric, result, day)
    focused = result.verdict(day) if result else None
    with right.container(border=True, height="stretch"):
        _day(visit, evaluation, status, day, focused, shown)
        found = [each for each in evaluation.findings(day) if may_have_rows(table, each)]
        is_on_card = shown and any(each.day == day for each in shown.findings)
        wants_rows = found and not is_on_card and visit.button("Show the rows", "show rows")
        labelling.controls(visit, evaluation.inputs, day)
    if wants_rows:
        with st.container(border=True):
            rows.show(visit, sorted(found, key=lambda each: each != focused))
    table_details.render(visit, evaluation, column, metric, day, result)
    with bar:
        links.share()


def _trouble(visit: Visit, status: TableStatus) -> IncidentView | None:
    """Returns the incident that it shows."""
    table, state = status.table, visit.known.state(status.table.name)
    reason, shown = st.container(), incident.of_link(visit, table.name)
    if status.health is Health.LEARNING and table.time_column:
        advice = "Written checks apply already; `healthlib profile --from DAY` adds earlier ones."
        status = replace(status, reason=f"{status.reason} {advice}")
    if status.health is not Health.OK and not (shown and shown.is_open and status.lead):
        with reason:
            badges.reason(status)
    elif status.health is Health.OK and status.summary:
        with reason:
            text.line(f"{captions.long(status.summary.judged_day, table.step)}: {status.reason}")
    for notice in status.notices:
        text.caption(f"Notice: {notice}")
    if state and state.undated_rows:
        text.notice(
            f"{phrases.plural(state.undated_rows, 'row')} without a readable time belong to no {table.period}.",
            "warning",
        )
    return shown


def _facts(visit: Visit, status: TableStatus) -> None:
    table, state = status.table, visit.known.state(status.table.name)
    words, remark, _ = badges.freshness(status)
    facts = [
        f"{table.engine.name} {state.full_name if state else table.address}",
        *captions.shape(table),
        f"freshness: {words}{f' ({remark})' if remark else ''}" if table.freshness_by else "",
        *captions.people(table),
        f"{'tried' if state.error else 'measured'} {badges.ago(state.profiled_at, visit.monitor.now())}"
        if state
        else "",
        *captions.mutes(status),
    ]
    st.container(key="facts").html(tag("p", "hl-line hl-quiet", " · ".join(filter(None, facts))))


def _pick_series(evaluation: Evaluation, day: date) -> tuple[str | None, str, CheckResult | None]:
    """The series that the link names; without one, that of the day's leading finding."""
    names = dict.fromkeys([*evaluation.inputs.panel.columns, *(result.column for result in evaluation.results)])
    problems = frames.problems(evaluation, day)
    leads: list[Verdict | CheckResult] = [*problems, *(() if evaluation.inputs.table.profile else evaluation.results)]
    default = leads[0].column if leads and not links.get("metric") else None
    with pickers.bar():
        column = pickers.column(list(filter(None, names)), default, partial(frames.metrics_of, evaluation))
        metrics = frames.metrics_of(evaluation, column) or ["source"]
        # A fault that has passed leaves no check behind, and its link must still open.
        metrics += [each for each in _WITHOUT_VALUES if each == links.get("metric") and each not in metrics]
        usual = next((each.metric for each in problems if each.column == column), metrics[0])
        metric = links.choice("Metric", "metric", metrics, usual, frames.metric_title, ["check"])
        results = frames.results_of(evaluation, column, metric, day)
        if len(results) < 2:
            return column, metric, next(iter(results.values()), None)
        return column, metric, results[links.choice("Check", "check", sorted(results), next(iter(results)))]


def _series(
    visit: Visit, evaluation: Evaluation, column: str | None, metric: str, result: CheckResult | None, day: date
) -> None:
    inputs = evaluation.inputs
    known = inputs.panel.columns.get(column or "")
    if (
        result
        and (verdict := result.verdict(day))
        and verdict not in frames.problems(evaluation, day)[: findings.SHOWN]
    ):
        pill = None if verdict.status is Status.OK else badges.verdict(verdict.status)
        st.html(tag("p", "hl-line", pill, " ", text.sentence(verdict.message)))
    if metric in _WITHOUT_VALUES:
        if not result:
            text.line("No such fault is on record for these dates. The Incidents page keeps what was reported.")
        if inputs.table.profile:
            table_details.row_count(evaluation, day, "focus")
        return
    if known and metric in EXACT and known.kinds & TIMES:
        pickers.chart(sides_chart(frames.extremes(inputs, known.name), metric, day, _HEIGHT), "focus")
        return
    place = next(at for at, each in enumerate(evaluation.results) if each is result) if result else None
    series, spec = _drawn(visit.known, inputs.table.name, inputs.days, inputs.due, column, metric, place, day)
    if not result:
        reading = series["message"].iloc[inputs.days.index(day)]
        text.line(
            f"{frames.metric_title(metric)}, {inputs.days.period.title(day)}: {reading}. No check watches this metric."
        )
    pickers.chart(spec, "focus")
    with st.container(horizontal=True, vertical_alignment="center"):
        key = _RANGE * bool(result) + "○ Still changing. " * bool(series["changing"].any()) + _CLICK
        text.caption(inputs.table.step.reword(key))
        is_stored = inputs.table.profile and (known or not column)
        tunable = visit.known.tunable(inputs.table.name, inputs.days, column) if is_stored else {}
        if metric in tunable:
            frame.page_link("Backtest", "Tune in the backtest", **tuning.view_of(evaluation, column, metric, result))


@lru_cache(maxsize=16)
def _drawn(
    known: Known, table: str, days: DayRange, _due: date, column: str | None, metric: str, place: int | None, day: date
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """This is most of a redraw's work, and the browser loads its chart library only once it has the answer."""
    evaluation = known.evaluation(table, days)
    series = frames.series(evaluation.inputs, column, metric, None if place is None else evaluation.results[place])
    return series, pickers.spec_of(series_chart(series, metric, day, _HEIGHT))


def _day(
    visit: Visit,
    evaluation: Evaluation,
    status: TableStatus,
    day: date,
    focused: Verdict | None,
    shown: IncidentView | None,
) -> None:
    inputs, problems, judged = evaluation.inputs, frames.problems(evaluation, day), evaluation.status(day)
    state, period = status.on(day, judged), inputs.days.period
    st.html(
        tag("div", "hl-title", tag("h3", "hl-heading", captions.long(day, period)), badges.verdict(state, problems))
    )
    if problems:
        text.caption(phrases.plural(len(problems), "finding") + ", the likeliest cause first" * (len(problems) > 1))
        findings.show(evaluation, problems, focused)
    elif state is Health.WARNING and (fault := status.built_from(day)):
        text.line(period.reword("This day has no finding of its own. ") + fault.message)
    elif isinstance(state, Health):
        text.line(period.reword("This day had no finding when it was last measured. " * bool(judged)) + status.reason)
    else:
        text.line(period.reword(_QUIET_DAYS.get(judged, "Nothing is stored for this day. Run `healthlib profile`.")))
    if young := frames.still_changing(inputs, day):
        text.caption(young)
    if found := [each for each in problems if each.status is Status.ALERT and can_split(each.metric)]:
        finding = focused if focused and focused in found else found[0]
        stored = shown.incident.why_of(finding) if shown else None
        if inputs.table.time_column and not (stored and stored.day == day):  # the card has that one
            _why(visit, finding)


def _why(visit: Visit, finding: Verdict) -> None:
    """The source is asked only at an editor's click, as it may cost money."""
    asked, answer = st.session_state.get(_WHY, (None, None))
    if asked != finding or not visit.can_edit:
        if not visit.button("Why? Ask the source", "why", primary=True):
            return
        try:
            with st.spinner("Asking the source"):
                st.session_state[_WHY] = finding, why(visit.monitor, finding)
        except HealthlibError as error:
            text.notice(str(error), "error")
            return
        st.rerun()
    text.notice(f"{finding.column or 'Rows'}: {answer.headline}")
    if answer.segments:
        cells = [
            (f"{each.column} = {phrases.shorten(each.value, 24)}", f"{each.share:.0%}", f"{each.weight:.0%}")
            for each in answer.segments[:4]
        ]
        text.grid(("Segment", "Of the change", "Of the rows"), cells)
