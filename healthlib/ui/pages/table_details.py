"""The tabs of the table page. Only the open one is drawn, as each chart takes a browser about a tenth of a second."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import TypeVar

import pandas as pd
import streamlit as st

from healthlib import phrases
from healthlib.charts.grids import heat_map_chart, mix_chart
from healthlib.charts.hours import hours_chart
from healthlib.charts.lines import series_chart, sides_chart
from healthlib.checks.arrival.late import habit
from healthlib.checks.arrival.streams import NEWEST_ROW
from healthlib.checks.auto.schema import schema_changes
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.results import ALERT, CheckResult
from healthlib.checks.within.hours import HOURS_RATE, MEAN_HOUR
from healthlib.frames import hours
from healthlib.frames import series as frames
from healthlib.frames.arrivals import Came, arrivals
from healthlib.markup import tag
from healthlib.model.catalogue import EXACT, FAILING_ROWS, METRICS
from healthlib.model.checks import QUERIES
from healthlib.model.days import DayRange
from healthlib.model.verdicts import Status
from healthlib.tasks import audit, captions, tuning
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, findings, labelling, links, pickers, text

T = TypeVar("T")

SECTIONS = {
    "custom": "Metrics and rules",
    "columns": "Columns",
    "heat_map": "Heat map",
    "column": "One column",
    "hours": "Hours",
    "arrival": "Arrival",
    "readings": "Freshness and queries",
    "findings": "All findings",
    "records": "Schema, labels and SQL",
}
HEAT_MAP_COLUMNS = 60
HEAT_MAP_DAYS = 180
SMALL = 190  # the height of a chart in a grid

_SHADES = {"": "Distance from usual", "null_rate": "Null rate", "selectivity": "Selectivity"}
_OF_HOURS = (NEWEST_ROW, HOURS_RATE, MEAN_HOUR)
_COLUMN_METRICS = ("null_rate", "density", "cardinality", "selectivity")


def render(
    visit: Visit, evaluation: Evaluation, column: str | None, metric: str, day: date, focus: CheckResult | None
) -> None:
    inputs = evaluation.inputs
    columns, by_hour = inputs.panel.columns, list(filter(None, [hours.today(inputs), hours.of_day(inputs, day)]))
    readings = [each for each in evaluation.results if each.metric in ("freshness", *QUERIES) and each is not focus]
    applies = dict.fromkeys(("columns", "heat_map", "column"), bool(columns))
    applies |= {"hours": bool(by_hour), "arrival": bool(came := arrivals(inputs)), "readings": bool(readings)}
    applies["custom"] = bool(inputs.table.custom)
    titles = {name: title for name, title in SECTIONS.items() if applies.get(name, True)}
    is_hourly = by_hour and (metric in _OF_HOURS or inputs.table.is_stream)
    usual = "hours" if is_hourly else "records" if metric == "schema" else next(iter(titles))
    if usual == "custom" and column and metric != FAILING_ROWS.name:
        usual = "columns"
    if came and not is_hourly and any(finding.is_late for finding in evaluation.findings(day)):
        usual = "arrival"
    name, place = links.tab("section", titles, usual)
    with place:
        match name:
            case "custom":
                _custom(evaluation, day)
            case "columns":
                _columns(evaluation, column, day)
            case "heat_map":
                _heat_map(evaluation, day)
            case "column":
                _column(evaluation, column if column in columns else None, day)
            case "hours":
                _hours(evaluation, by_hour)
            case "arrival":
                _arrival(inputs, came)
            case "readings":
                _readings(evaluation, readings, day)
            case "findings":
                _findings(evaluation)
            case _:
                _records(visit, inputs)
    if inputs.table.profile:
        _download(visit, inputs)


def row_count(evaluation: Evaluation, day: date, key: str) -> None:
    series = frames.series(evaluation.inputs, None, "row_count", frames.own_result(evaluation, None, "row_count", day))
    pickers.chart(series_chart(series, "row_count", day, 200, "Row count"), key, column="", metric="row_count")


def in_grid(items: Sequence[T], across: int) -> Iterator[T]:
    """Yields each item inside a box of its own."""
    for start in range(0, len(items), across):
        for item, cell in zip(items[start : start + across], st.columns(across), strict=False):
            with cell.container(border=True, height="stretch"):
                yield item


def _columns(evaluation: Evaluation, chosen: str | None, day: date) -> None:
    inputs = evaluation.inputs
    if not (measured := frames.profile_day(inputs, day)):
        text.caption(f"No column was measured up to {inputs.days.period.title(day)}.")
        return
    leads, rows = {each.column: each for each in reversed(frames.problems(evaluation, measured))}, []
    view = {"table": inputs.table.name, "from": inputs.days.first, "to": inputs.days.last, "day": measured}
    for name, column in inputs.panel.columns.items():
        if profile := column.days[inputs.panel.position(measured)]:
            lead, link = leads.get(name), links.url("Table", **view, column=name, section="column")
            title = tag(
                "a",
                "hl-link" + " hl-current" * (name == chosen),
                findings.sign(lead) if lead else None,
                name,
                href=link,
            )
            figures = (frames.value_text(inputs, name, metric, measured) for metric in _COLUMN_METRICS)
            ends = (phrases.shorten(getattr(profile, end) or "", 26) for end in EXACT)
            rows.append((title, phrases.shorten(profile.type, 26), *figures, *ends))
    count = phrases.plural(inputs.panel.rows[inputs.panel.position(measured)], "row")
    text.caption(f"{captions.long(measured, inputs.days.period)}: {count}. A column's name opens its charts.")
    text.grid(("Column", "Type", *map(frames.metric_title, (*_COLUMN_METRICS, *EXACT))), rows, "hl-figures")


def _custom(evaluation: Evaluation, day: date) -> None:
    inputs = evaluation.inputs
    for metric in in_grid(inputs.table.metrics, 2):
        own = frames.own_result(evaluation, None, metric.name, day)
        drawing = series_chart(frames.series(inputs, None, metric.name, own), metric.name, day, SMALL, metric.name)
        pickers.chart(drawing, f"custom {metric.name}", column="", metric=metric.name)
        where, by = f" where {metric.where}" * bool(metric.where), f", by {', '.join(metric.by)}" * bool(metric.by)
        text.caption(f"{metric.sql}{where}{by}." + " Click it to choose a group above." * bool(metric.by))
    rows = []
    for result in (result for result in evaluation.results if result.metric == FAILING_ROWS.name):
        link = links.url("Backtest", **tuning.view_of(evaluation, result.column, result.metric, result))
        verdict, title = result.verdict(day), tag("a", "hl-link", phrases.shorten(result.check, 60), href=link)
        sign = findings.sign(verdict) if verdict and verdict.status in (Status.ALERT, Status.ERROR) else None
        said = tag("span", "", sign, verdict.message if verdict else "Not measured.")
        rows.append((title, said, str(len(result.days_with(ALERT)))))
    if rows:
        text.grid(
            ("Rule", captions.long(day, inputs.days.period), f"{inputs.table.period.capitalize()}s that fired"), rows
        )


def _hours(evaluation: Evaluation, found: Sequence[tuple[date, pd.DataFrame]]) -> None:
    for day, frame in in_grid(found, len(found)):
        is_whole = frame["value"].notna().all() and day <= evaluation.inputs.due
        text.heading(f"{day:%A} {day}" + ", up to the last run" * (not is_whole), 4)
        st.altair_chart(hours_chart(frame), width="stretch")
        newest = [each.message for result in evaluation.find(None, NEWEST_ROW) if (each := result.verdict(day))]
        key = f"Bars: each hour's rows. Dashed and shaded: the {hours.WEEKS} {day:%A}s before."
        text.caption(" ".join([*(() if is_whole else newest), key]))


def _arrival(inputs: CheckInputs, came: Sequence[Came]) -> None:
    step = inputs.table.step
    usually = habit(inputs, inputs.loads.loads[-1].day + step) or "No load has been seen yet"
    text.caption(f"{usually}. The times are those of the runs, in {inputs.table.zone.key}.")
    rows = [(captions.long(each.day, step), each.when, each.delay) for each in came]
    text.grid((step.name.capitalize(), "Came", "After its end, at most"), rows)


def _readings(evaluation: Evaluation, results: Sequence[CheckResult], day: date) -> None:
    inputs = evaluation.inputs
    for number, result in in_grid(list(enumerate(results)), min(len(results), 2)):
        # From the day that is due on, a reading of the present is its latest.
        days = DayRange(day, inputs.days.last, inputs.days.period) if result.live and day >= inputs.due else [day]
        verdict = next(filter(None, map(result.verdict, reversed(list(days)))), None)
        title = tag("h4", "hl-heading", result.check if result.metric in QUERIES else "Age of the newest data")
        st.html(tag("div", "hl-title", title, badges.verdict(verdict.status if verdict else None)))
        when = captions.heading(verdict.day if verdict else day, inputs.days.period)
        text.caption(f"{when}: {verdict.message if verdict else 'It was not read.'}")
        series = frames.series(inputs, result.column, result.metric, result)
        pickers.chart(series_chart(series, result.metric, day, SMALL), f"reading {number}")


def _findings(evaluation: Evaluation) -> None:
    inputs, entries = evaluation.inputs, []
    view = {"table": inputs.table.name, "from": inputs.days.first, "to": inputs.days.last, "section": "findings"}
    found = sorted([*evaluation.findings(), *evaluation.errors()], key=lambda each: each.day, reverse=True)
    for day, (lead, *more) in groupby(found, lambda each: each.day):
        when, rest = tag("b", "", captions.long(day, inputs.days.period)), tag("small", "", f"and {len(more)} more")
        said = findings.sign(lead), when, " ", lead.message, " ", rest if more else None
        entries.append(tag("li", "", tag("a", "", *said, href=links.url("Table", **view, day=day))))
    text.caption(f"{phrases.plural(len(entries), inputs.table.period)} with findings, from {inputs.days}.")
    st.html(tag("ul", "hl-list hl-whole", *entries))


def _heat_map(evaluation: Evaluation, day: date) -> None:
    inputs = evaluation.inputs
    with pickers.bar():
        text.heading(f"Columns by {inputs.table.period}")
        style = {"label_visibility": "collapsed", "width": 210}
        shade = links.choice("Shade", "shade", list(_SHADES), "", lambda each: _SHADES[each], (), **style)
    cells = frames.heat_map(evaluation, shade or None, HEAT_MAP_COLUMNS)
    last = min(inputs.days.last, inputs.days.at(max(inputs.days.index(day) + HEAT_MAP_DAYS // 2, HEAT_MAP_DAYS)))
    cells = cells[cells["day"].isin(frames.calendar(DayRange.ending(last, HEAT_MAP_DAYS + 1, inputs.days.period)))]
    pickers.chart(heat_map_chart(cells, day), "heat map")
    stronger = f"a higher {_SHADES[shade].lower()}" if shade else "nearer the edge of the expected range"
    notes = [f"◆ A finding. ✕ An error. Stronger blue: {stronger}. Blank: not judged. Click a cell to look at it."]
    if len(inputs.panel.columns) > HEAT_MAP_COLUMNS:
        notes.append(f"These are the {HEAT_MAP_COLUMNS} of {len(inputs.panel.columns)} columns with most findings.")
    if len(inputs.days) > HEAT_MAP_DAYS + 1:
        notes.append(f"It shows {HEAT_MAP_DAYS} {inputs.table.period}s around the chosen one.")
    text.caption(" ".join(notes))


def _column(evaluation: Evaluation, name: str | None, day: date) -> None:
    inputs = evaluation.inputs
    columns = inputs.panel.columns
    column = columns[name or next((each for each in columns if each != inputs.table.time_column), next(iter(columns)))]
    profile = column.days[inputs.panel.position(day)]
    text.heading(f"Column {column.name}")
    if not name:
        text.caption("Choose another column above.")
    if profile:
        figures = [(metric, frames.value_text(inputs, column.name, metric, day)) for metric in _COLUMN_METRICS]
        ends = [(end, phrases.shorten(value, 60)) for end in EXACT if (value := getattr(profile, end))]
        text.facts(
            [
                (f"Type, {inputs.days.period.title(day)}", profile.type),
                *((frames.metric_title(m), v) for m, v in (*figures, *ends)),
            ]
        )
    metrics = [metric for metric in _COLUMN_METRICS if column.kinds & METRICS[metric].kinds]
    for metric in in_grid(metrics, 2):
        series = frames.series(inputs, column.name, metric, frames.own_result(evaluation, column.name, metric, day))
        drawing = series_chart(series, metric, day, SMALL, frames.metric_title(metric))
        pickers.chart(drawing, f"column {metric}", column=column.name, metric=metric)
    if column.kinds & METRICS["min"].kinds:
        with st.container(border=True):
            drawing = sides_chart(frames.extremes(inputs, column.name), "min", day, 220, "Minimum and maximum")
            pickers.chart(drawing, "extremes")
    with st.container(border=True):
        row_count(evaluation, day, "rows")
    if (mix := frames.mix(inputs, column.name)).empty:
        text.caption("Its values are not kept, as it is no category. To see their mix, list it under keep_values.")
        return
    with st.container(border=True):
        text.heading("Mix of values", 4)
        pickers.chart(mix_chart(mix, day), "mix")
        text.caption(
            "Each value's share of the rows, on a scale of its own. The figure is its share over all these dates."
        )


def _records(visit: Visit, inputs: CheckInputs) -> None:
    table, days, state = inputs.table, inputs.days, inputs.state
    if table.profile:
        changes = [each for each in schema_changes(inputs.panel) if each.day in days][::-1]
        with st.expander(f"Schema changes ({len(changes)})", expanded=bool(changes)):
            rows = [(str(x.day), x.column, x.before or "(not there)", x.after or "(gone)") for x in changes[:200]]
            if rows:
                text.grid((table.period.capitalize(), "Column", "Before", "After"), rows)
            else:
                text.caption(f"No column was added, dropped or retyped from {days}.")
    labels = [each for each in inputs.labels if each.day in days][::-1]
    with st.expander(f"Labels ({len(labels)})"):
        for label in labels[:200]:
            link = tag("a", "hl-link", str(label.day), href=links.url("Table", table=table.name, day=label.day))
            st.html(tag("p", "hl-line", link, "  ", labelling.describe(label)))
        if not labels:
            text.caption(
                f"Click a {table.period} on a chart, then Label. Labels shape the baseline and score the backtest."
            )
    with st.expander("SQL"):
        for note in state.notes if state else ():
            text.caption(note)
        if sql := visit.known.sql(table.name):
            text.caption(f"What measures one {table.period}. It runs in the source; only its results are stored.")
            text.listing(sql)
        for check in table.checks:
            if check.sql:
                text.caption(check.title)
                text.listing(check.sql)
        if not sql and not any(check.sql for check in table.checks):
            text.caption("No query has measured this table's rows.")
    if spending := visit.known.spending(table.name)[::-1]:
        with st.expander(f"Bytes billed ({phrases.size(sum(each.bytes_billed for each in spending))} in all)"):
            bills = [(f"{each.at:%Y-%m-%d %H:%M %Z}", phrases.size(each.bytes_billed)) for each in spending[:60]]
            text.grid(("Run", "Billed"), bills)


def _download(visit: Visit, inputs: CheckInputs) -> None:
    table, days = inputs.table, inputs.days
    name = re.sub(r"[^\w.-]+", "_", table.name)
    st.download_button(
        f"Download these {table.period}s as CSV",
        lambda: audit.to_csv(audit.audit_rows(visit.monitor, [table.name], days.first, days.last)).encode("utf-8-sig"),
        f"{name}_{days.first}_{days.last}.csv",
        "text/csv",
        icon=":material/download:",
        on_click="ignore",
    )
