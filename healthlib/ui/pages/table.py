"""The table page: how the table is now, one series on one day, and why."""

from datetime import date

import streamlit as st

from healthlib import phrases
from healthlib.charts.lines import series_chart, sides_chart
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.results import CheckResult
from healthlib.errors import HealthlibError
from healthlib.frames import series as frames
from healthlib.model.catalogue import EXACT
from healthlib.model.profiles import TIMES
from healthlib.model.verdicts import Status, Verdict
from healthlib.profiling.slices import can_split
from healthlib.tasks import tuning
from healthlib.tasks.rows.sample import sample
from healthlib.tasks.rows.statements import may_have_rows
from healthlib.tasks.status import Health, TableStatus
from healthlib.tasks.why import why
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.pages import table_details
from healthlib.ui.parts import badges, labelling, links, pickers, text
from healthlib.ui.parts.text import Html, tag

LISTED_FINDINGS = 50
_WITHOUT_VALUES = ("schema", "profile", "source")
_HEIGHT = 280
_WHY = "why it happened"
_QUIET_DAYS: dict[Status | None, str] = {
    Status.OK: "No check has a finding on this day.",
    Status.LEARNING: "There were too few earlier days to judge this one. The automatic checks start by themselves.",
    Status.PENDING: "This day is not due yet. It will be judged by the next run after it is.",
    Status.SKIPPED: "No check could judge this day: it has too few rows, or none applies. Add one in the backtest.",
}
_KEY = "Shaded: the expected range. ◆ A finding. Click a day to look at it or label it."


def render(visit: Visit) -> None:
    bar = pickers.bar()
    with bar:
        table = pickers.table(visit)
        days = pickers.window(visit, table, readings=True)
        [status] = visit.known.overview(table.name).tables
        lead = status.summary.lead if status.summary else None
        day = pickers.day_in(days, lead.day if lead else pickers.latest_day(visit, table))
    _header(visit, status)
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
        _series(evaluation, column, metric, result, day)
    if table.profile and metric not in ("row_count", *_WITHOUT_VALUES):
        with left.container(border=True):
            table_details.row_count(evaluation, day, "rows")
    with right.container(border=True, height="stretch"):
        _day(visit, evaluation, day, result)
    _rows(visit, evaluation, day, result)
    table_details.render(visit, evaluation, column, day, result)
    with bar:
        links.share()


def _header(visit: Visit, status: TableStatus) -> None:
    table, state = status.table, visit.known.state(status.table.name)
    pill = badges.pill(status.health, f"{badges.word(status.health)} now")
    st.html(tag("div", "hl-title", tag("h1", "hl-heading", table.name), pill))
    if status.health is Health.OK:
        when = f"{badges.heading(status.summary.judged_day, table.step)}: " if status.summary else ""
        text.line(f"{'On ' * bool(when and table.period == 'day')}{when}{status.reason}")
    else:
        calm = status.health in (Health.LEARNING, Health.UNCHECKED, Health.ENDED)
        bad = status.health in (Health.ALERT, Health.ERROR)
        advice = " Written checks apply already; `healthlib profile --from DAY` adds earlier ones."
        reason = status.reason + advice * (status.health is Health.LEARNING and bool(table.time_column))
        text.notice(reason, "info" if calm else "error" if bad else "warning")
    words, remark, _ = badges.freshness(status)
    facts = [
        f"{table.engine.name} {state.full_name if state else table.address}",
        (f"{table.period}s by {table.time_column}, {table.zone.key}" if table.time_column else "measured whole")
        * table.profile,
        f"key {', '.join(table.key)}" if table.key else "",
        f"freshness: {words}{f' ({remark})' if remark else ''}" if table.freshness_by else "",
        f"owner {table.owner}" if table.owner else "",
        f"measured {badges.ago(state.profiled_at, visit.monitor.now())}" if state else "",
        *(f"{mute.check or 'Messages'} muted through {mute.until}" for mute in status.mutes),
    ]
    text.caption("  ·  ".join(filter(None, facts)))
    for notice in status.summary.notices if status.summary else ():
        text.caption(f"Notice: {notice}")
    if state and state.undated_rows:
        text.notice(f"{phrases.plural(state.undated_rows, 'row')} without a readable time belong to no day.", "warning")


def _pick_series(evaluation: Evaluation, day: date) -> tuple[str | None, str, CheckResult | None]:
    """The series that the link names; without one, that of the day's leading finding."""
    names = dict.fromkeys([*evaluation.inputs.panel.columns, *(result.column for result in evaluation.results)])
    problems = frames.problems(evaluation, day)
    leads: list[Verdict | CheckResult] = [*problems, *(() if evaluation.inputs.table.profile else evaluation.results)]
    default = leads[0].column if leads and not links.get("metric") else None
    with pickers.bar():
        column = pickers.column(list(filter(None, names)), default)
        metrics = frames.metrics_of(evaluation, column) or ["source"]
        # A fault that has passed leaves no check behind, and its link must still open.
        metrics += [each for each in _WITHOUT_VALUES if each == links.get("metric") and each not in metrics]
        usual = next((each.metric for each in problems if each.column == column), metrics[0])
        metric = links.choice("Metric", "metric", metrics, usual, frames.metric_title, ["check"])
        results = frames.results_of(evaluation, column, metric, day)
        if len(results) < 2:
            return column, metric, next(iter(results.values()), None)
        return column, metric, results[links.choice("Check", "check", sorted(results), next(iter(results)))]


def _series(evaluation: Evaluation, column: str | None, metric: str, result: CheckResult | None, day: date) -> None:
    inputs = evaluation.inputs
    known = inputs.panel.columns.get(column or "")
    if result and (verdict := result.verdict(day)) and verdict not in frames.problems(evaluation, day)[:3]:
        st.html(tag("p", "hl-line", badges.verdict(verdict.status), " ", text.sentence(verdict.message)))
    if metric in _WITHOUT_VALUES:
        if not result:
            text.line("No such fault is on record for these dates. The Incidents page keeps what was reported.")
        if inputs.table.profile:
            table_details.row_count(evaluation, day, "focus")
        return
    if known and metric in EXACT and known.kinds & TIMES:
        pickers.chart(sides_chart(frames.extremes(inputs, known.name), metric, day, _HEIGHT), "focus")
        return
    series = frames.series(inputs, column, metric, result)
    if not result:
        reading = series["message"].iloc[inputs.days.index(day)]
        text.line(f"{frames.metric_title(metric)} on {day}: {reading}. No check watches this metric.")
    pickers.chart(series_chart(series, metric, day, _HEIGHT), "focus")
    with st.container(horizontal=True, vertical_alignment="center"):
        text.caption(inputs.table.step.reword(_KEY if result else "Click a day to look at it or label it."))
        tunable = tuning.choices(inputs, column) if inputs.table.profile and (known or not column) else {}
        if metric in tunable:
            rule = next((each.rule for each in inputs.table.checks if result and each.title == result.check), "auto")
            view = {"table": inputs.table.name, "column": column or "", "metric": metric}
            view |= {"from": str(inputs.days.first), "to": str(inputs.days.last)}
            view |= {"rule": rule} if rule in tunable[metric] else {}
            frame.page_link("Backtest", "Tune in the backtest", **view)


def _day(visit: Visit, evaluation: Evaluation, day: date, result: CheckResult | None) -> None:
    inputs, problems = evaluation.inputs, frames.problems(evaluation, day)
    focused = result.verdict(day) if result else None
    title = tag(
        "h3",
        "hl-heading",
        f"{day:%A} {day}" if inputs.table.period == "day" else inputs.days.period.title(day).capitalize(),
    )
    st.html(tag("div", "hl-title", title, badges.verdict(evaluation.status(day))))
    if problems:
        entries = [_entry(evaluation, each, each == focused) for each in problems[:LISTED_FINDINGS]]
        if len(problems) > LISTED_FINDINGS:
            entries.append(tag("li", "", f"and {len(problems) - LISTED_FINDINGS} more, in the heat map below"))
        text.caption(phrases.plural(len(problems), "finding") + ", the likeliest cause first" * (len(problems) > 1))
        st.html(tag("ul", "hl-list hl-tall", *entries))
    else:
        quiet = _QUIET_DAYS.get(evaluation.status(day), "Nothing is stored for this day. Run `healthlib profile`.")
        text.line(inputs.table.step.reword(quiet))
    if findings := [each for each in problems if each.status is Status.ALERT and can_split(each.metric)]:
        _why(visit, focused if focused and focused in findings else findings[0])
    labelling.controls(visit, inputs, day)


def _why(visit: Visit, finding: Verdict) -> None:
    """The source is asked only at an editor's click, as it may cost money."""
    asked, answer = st.session_state.get(_WHY, (None, None))
    if asked != finding or not visit.can_edit:
        if not visit.button("Why? Ask the source", "why", primary=True):
            return
        try:
            with st.spinner("Asking the source for this day and its baseline"):
                st.session_state[_WHY] = finding, why(visit.monitor, finding)
        except HealthlibError as error:
            text.notice(str(error), "error")
            return
        st.rerun()
    text.notice(f"{finding.column or 'Rows'}: {answer.headline}")
    if answer.segments:
        rows = [
            (f"{each.column} = {phrases.shorten(each.value, 24)}", f"{each.share:.0%}", f"{each.weight:.0%}")
            for each in answer.segments[:4]
        ]
        text.grid(("Segment", "Of the change", "Of the rows"), rows)


def _rows(visit: Visit, evaluation: Evaluation, day: date, result: CheckResult | None) -> None:
    """Rows are read at an editor's click, and are gone with the next one."""
    findings = [each for each in evaluation.findings(day) if may_have_rows(evaluation.inputs.table, each)]
    focused = result.verdict(day) if result else None
    if not findings or not visit.button("Show the rows", "show rows"):
        return
    try:
        with st.spinner("Asking the source for the rows"):
            found = sample(visit.monitor, sorted(findings, key=lambda each: each != focused))
    except HealthlibError as error:
        text.notice(str(error), "error")
        return
    if not found:
        text.notice("No row of the table is to blame for this day's findings.")
        return
    with st.container(border=True):
        text.heading(found.finding.message, 4)
        cells = (["NULL" if cell is None else phrases.shorten(cell, 80) for cell in row] for row in found.rows)
        text.grid(found.columns, cells)
        count = (
            f"{'The first ' * found.has_more}{phrases.plural(len(found.rows), 'row')}, read just now and not stored."
        )
        masked = f" Masked: {', '.join(found.masked)}." if found.masked else ""
        text.caption(f"{count}{masked} This selects them all in the source's own console:")
        text.listing(found.sql or "")


def _entry(evaluation: Evaluation, finding: Verdict, focused: bool) -> Html:
    """A finding, as a link to its chart."""
    days, results = evaluation.inputs.days, frames.results_of(evaluation, finding.column, finding.metric)
    check = next((name for name, each in results.items() if each.verdict(finding.day) == finding), None)
    view = {"table": finding.table, "from": days.first, "to": days.last, "day": finding.day, "column": finding.column}
    link = links.url("Table", **view, metric=finding.metric, check=check if len(results) > 1 else None)
    sign = tag("span", "hl-late", "✕ " if finding.status is Status.ERROR else "▲ " if finding.warn_only else "◆ ")
    words = tag("a", "", sign, finding.message, href=link)
    return tag("li", "hl-current" * focused, words, " ", tag("small", "", finding.check))
