"""The details of the table page: rows, readings, the heat map, one column, the schema, and the SQL."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import TypeVar

import streamlit as st

from healthlib import phrases
from healthlib.charts.grids import heat_map_chart, mix_chart
from healthlib.charts.hours import hours_chart
from healthlib.charts.lines import series_chart, sides_chart
from healthlib.checks.auto.schema import schema_changes
from healthlib.checks.auto.streams import NEWEST_ROW
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.inputs import CheckInputs
from healthlib.checks.results import CheckResult
from healthlib.checks.rules.queries import SQL
from healthlib.frames import hours
from healthlib.frames import series as frames
from healthlib.model.catalogue import EXACT, METRICS
from healthlib.model.days import DayRange
from healthlib.tasks import audit
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, labelling, links, pickers, text
from healthlib.ui.parts.text import tag

T = TypeVar("T")

HEAT_MAP_COLUMNS = 60
HEAT_MAP_DAYS = 180
SMALL = 190  # the height of a chart in a grid

_SHADES = {"": "Distance from usual", "null_rate": "Null rate", "selectivity": "Selectivity"}
_COLUMN_METRICS = ("null_rate", "density", "cardinality", "selectivity")


def render(visit: Visit, evaluation: Evaluation, column: str | None, day: date, focus: CheckResult | None) -> None:
    inputs = evaluation.inputs
    _today(evaluation)
    _readings(evaluation, day, focus)
    if columns := inputs.panel.columns:
        _heat_map(evaluation, day)
        _column(evaluation, column if column in columns else None, day)
    text.heading("Behind the numbers", 2)
    _records(visit, inputs)


def row_count(evaluation: Evaluation, day: date, key: str) -> None:
    series = frames.series(evaluation.inputs, None, "row_count", frames.own_result(evaluation, None, "row_count", day))
    pickers.chart(series_chart(series, "row_count", day, 200, "Row count"), key, column="", metric="row_count")


def in_grid(items: Sequence[T], across: int) -> Iterator[T]:
    """Yields each item inside a box of its own."""
    for start in range(0, len(items), across):
        for item, cell in zip(items[start : start + across], st.columns(across), strict=False):
            with cell.container(border=True, height="stretch"):
                yield item


def _today(evaluation: Evaluation) -> None:
    if not (found := hours.today(evaluation.inputs)):
        return
    day, frame = found
    with st.container(border=True):
        text.heading(f"{day:%A} {day}, by the hour", 4)
        st.altair_chart(hours_chart(frame), width="stretch")
        newest = [each.message for result in evaluation.find(None, NEWEST_ROW) if (each := result.verdict(day))]
        key = f"Bars: the rows at the last run. Dashed and shaded: the last {hours.WEEKS} {day:%A}s."
        text.caption(" ".join([*newest, key]))


def _readings(evaluation: Evaluation, day: date, focus: CheckResult | None) -> None:
    results = [each for each in evaluation.results if each.metric in ("freshness", SQL) and each is not focus]
    if results:
        text.heading("Freshness and custom queries", 2)
    for number, result in in_grid(list(enumerate(results)), min(len(results), 2) or 1):
        verdict = result.verdict(day)
        title = tag("h4", "hl-heading", result.check if result.metric == SQL else "Age of the newest data")
        st.html(tag("div", "hl-title", title, badges.verdict(verdict.status if verdict else None)))
        text.caption(verdict.message if verdict else f"It was not read on {day}.")
        series = frames.series(evaluation.inputs, result.column, result.metric, result)
        pickers.chart(series_chart(series, result.metric, day, SMALL), f"reading {number}")


def _heat_map(evaluation: Evaluation, day: date) -> None:
    inputs = evaluation.inputs
    with pickers.bar():
        text.heading(f"Columns by {inputs.table.period}", 2)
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
        notes.append("It shows half a year around the chosen day.")
    text.caption(" ".join(notes))


def _column(evaluation: Evaluation, name: str | None, day: date) -> None:
    inputs = evaluation.inputs
    columns = inputs.panel.columns
    column = columns[name or next((each for each in columns if each != inputs.table.time_column), next(iter(columns)))]
    profile = column.days[inputs.panel.position(day)]
    text.heading(f"Column {column.name}", 2)
    if not name:
        text.caption("Choose another column above, or click its row in the heat map.")
    if profile:
        figures = [(metric, frames.value_text(inputs, column.name, metric, day)) for metric in _COLUMN_METRICS]
        ends = [(end, phrases.shorten(value, 60)) for end in EXACT if (value := getattr(profile, end))]
        text.facts([(f"Type on {day}", profile.type), *((frames.metric_title(m), v) for m, v in (*figures, *ends))])
    metrics = [metric for metric in _COLUMN_METRICS if column.kinds & METRICS[metric].kinds]
    for metric in in_grid(metrics, 2):
        series = frames.series(inputs, column.name, metric, frames.own_result(evaluation, column.name, metric, day))
        drawing = series_chart(series, metric, day, SMALL, frames.metric_title(metric))
        pickers.chart(drawing, f"column {metric}", column=column.name, metric=metric)
    if column.kinds & METRICS["min"].kinds:
        with st.container(border=True):
            drawing = sides_chart(frames.extremes(inputs, column.name), "min", day, 220, "Minimum and maximum")
            pickers.chart(drawing, "extremes")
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
                text.grid(("Day", "Column", "Before", "After"), rows)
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
        if state and state.sql:
            text.caption(f"What measures one {table.period}. It runs in the source; only its results are stored.")
            text.listing(state.sql)
        for check in table.checks:
            if check.sql:
                text.caption(check.title)
                text.listing(check.sql)
        if not (state and state.sql) and not any(check.sql for check in table.checks):
            text.caption("No query has measured this table's rows.")
    if spending := visit.known.spending(table.name)[::-1]:
        with st.expander(f"Bytes billed ({phrases.size(sum(each.bytes_billed for each in spending))} in all)"):
            bills = [(f"{each.at:%Y-%m-%d %H:%M %Z}", phrases.size(each.bytes_billed)) for each in spending[:60]]
            text.grid(("Run", "Billed"), bills)
    if table.profile:
        name = re.sub(r"[^\w.-]+", "_", table.name)
        st.download_button(
            "Download these days as CSV",
            lambda: audit.to_csv(audit.audit_rows(visit.monitor, [table.name], days.first, days.last)).encode(
                "utf-8-sig"
            ),
            f"{name}_{days.first}_{days.last}.csv",
            "text/csv",
            icon=":material/download:",
            on_click="ignore",
        )
