"""One table in the report: its findings, its charts and its columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from healthlib import phrases
from healthlib.checks.evaluation import Evaluation
from healthlib.checks.ranking import distinct
from healthlib.checks.results import CheckResult
from healthlib.frames import radar
from healthlib.frames import series as frames
from healthlib.incidents.health import Health
from healthlib.markup import Html, sentence, tag
from healthlib.model.catalogue import metric_of
from healthlib.model.checks import QUERIES
from healthlib.model.profiles import DayProfile
from healthlib.model.verdicts import Status, Verdict
from healthlib.tasks.report import drawing
from healthlib.tasks.report.columns import ColumnFacts, column_facts
from healthlib.tasks.status import TableStatus

HEAT_MAP_COLUMNS = 60


@dataclass(frozen=True)
class Room:
    """How much of a table is shown. What is left out is counted."""

    days: int  # with findings
    findings: int  # of each day
    charts: int  # beside the row count
    columns: int
    values: int  # of each category


FULL = Room(days=400, findings=30, charts=6, columns=5000, values=5)
AMPLE = Room(days=30, findings=10, charts=3, columns=100, values=3)
BRIEF = Room(days=3, findings=3, charts=0, columns=20, values=2)


def line(message: str, classes: str = "") -> Html:
    return tag("p", classes, sentence(message))


def fold(summary: str, *hidden: Html) -> Html:
    return tag("details", "", tag("summary", "", summary), *hidden)


def finding_list(found: Sequence[Verdict], most: int, shown: int, since: bool = False) -> list[Html]:
    """All but the first `shown` are folded away."""
    items = []
    for each in found[:most]:
        sign, tone = (
            ("✕", "error") if each.status is Status.ERROR else ("▲", "warning") if each.warn_only else ("◆", "alert")
        )
        remarks = [each.check] * (each.check != "auto") + [f"since {each.since}"] * bool(since and each.since)
        message = sentence(phrases.shorten(each.message, 1000))
        items.append(tag("li", "", tag("b", tone, sign), " ", message, " ", tag("small", "", ", ".join(remarks))))
    items += [tag("li", "quiet", f"and {len(found) - most} more")] * (len(found) > most)
    more = [fold(f"{len(found) - shown} more", tag("ul", "", *items[shown:]))] * (len(found) > shown)
    return [tag("ul", "", *items[:shown]), *more]


def findings(evaluation: Evaluation, room: Room) -> list[Html]:
    """By day, the newest first, each with its likeliest cause."""
    step = evaluation.inputs.table.step
    found = sorted([*evaluation.findings(), *evaluation.errors()], key=lambda each: each.day)
    days = [(day, list(each)) for day, each in groupby(found, lambda each: each.day)][::-1]
    rows = [
        tag("div", "day", tag("time", "", step.title(day)), tag("div", "", *finding_list(each, room.findings, 1)))
        for day, each in days[: room.days]
    ]
    if (left := len(days) - len(rows)) > 0:
        rows.append(line(f"`healthlib backtest` lists {phrases.plural(left, f'earlier {step.name}')} too.", "quiet"))
    if not rows:
        return []
    earlier = [fold(f"{phrases.plural(len(days) - 8, f'earlier {step.name}')}", *rows[8:])] * (len(days) > 8)
    return [tag("h3", "", "Findings"), *(rows[:8] if earlier else rows), *earlier]


def charts(evaluation: Evaluation, room: Room, state: TableStatus | None) -> list[Html]:
    """The row count, the series behind the newest days' leading findings and, given the table's `state`, its radar."""
    inputs = evaluation.inputs
    if sum(evaluation.status(day) is not None for day in inputs.days) < 2:
        return []
    drawn: list[Html | None] = []
    rows = frames.own_result(evaluation, None, "row_count")
    if inputs.table.profile:
        drawn.append(
            drawing.series_chart(
                frames.series(inputs, None, "row_count", rows), "row_count", "Row count", inputs.table.step
            )
        )
    results = {id(each): each for each in _telling(evaluation) if each is not rows and not np.isnan(each.value).all()}
    for each in list(results.values())[: room.charts or int(not inputs.table.profile)]:
        title = each.check if each.metric in QUERIES else frames.metric_title(each.metric)
        part = "against " * (each.check == "compare") + frames.series_name(each)
        title = ", ".join(filter(None, [title + f" of {each.column}" * bool(each.column), part]))
        drawn.append(
            drawing.series_chart(
                frames.series(inputs, each.column, each.metric, each), each.metric, title, inputs.table.step
            )
        )
    day = min(inputs.due, inputs.days.last)
    is_known = state and state.health not in (Health.STALE, Health.ERROR) and inputs.table.profile
    if state and is_known and room.charts and evaluation.status(day) in (Status.OK, Status.ALERT):
        shape = radar.radar(evaluation, day, state.lead_on(day))
        drawn.append(drawing.radar_chart(shape, f"Shape of {inputs.table.step.title(day)}"))
    return [tag("div", "charts", *drawn)]


def columns(evaluation: Evaluation, room: Room, all_rows: DayProfile | None) -> list[Html]:
    """Of `all_rows`, or else of the judged days. A table that is measured whole has all its rows in the last."""
    inputs = evaluation.inputs
    table, stored = inputs.table, list(filter(None, inputs.panel.profiles[inputs.judged]))
    profiles = [all_rows] if all_rows else stored if table.time_column else stored[-1:]
    if not (found := column_facts(table, profiles, stored)):
        return []
    by_day = bool(table.time_column) and not all_rows
    has_lanes = room.charts > 0 and len(stored) > 1
    lanes = drawing.heat_lanes(frames.heat_map(evaluation, limit=HEAT_MAP_COLUMNS)) if has_lanes else {}
    header = ["Column", "Empty", f"Distinct a {table.period}" if by_day else "Distinct", "Range", "Most common"]
    header += [f"By {table.period}"] * bool(lanes)
    rows = (tag("tr", "", *_cells(each, room, lanes, header)) for each in found[: room.columns])
    head = tag("thead", "", tag("tr", "", *(tag("th", "", name) for name in header)))
    span = (
        f"of {table.step.title(stored[0].day)} to {table.step.title(stored[-1].day)}"
        if by_day
        else "in all"
        if all_rows
        else f"on {stored[-1].day}"
    )
    about = f"Of {phrases.plural(sum(each.row_count for each in profiles), 'row')} {span}."
    about += f" These are the first {room.columns} columns." * (len(found) > room.columns)
    about += f" The {HEAT_MAP_COLUMNS} with most findings have a lane." * (len(found) > HEAT_MAP_COLUMNS and has_lanes)
    parts = [line(about, "quiet"), tag("table", "columns", head, tag("tbody", "", *rows))]
    title = phrases.plural(len(found), "column")
    return [tag("h3", "", title), *parts] if room.charts else [fold(title, *parts)]


def _cells(column: ColumnFacts, room: Room, lanes: Mapping[str, Html], header: list[str]) -> list[Html]:
    """Each cell carries its heading, for a screen that is too narrow for a table."""
    name = tag("th", "", column.name, tag("small", "", phrases.shorten(column.type, 60)))
    share = phrases.percent(column.empty / column.rows) if column.rows else ""
    ends = list(dict.fromkeys(column.ends or ()))
    filled = column.rows - column.empty
    values = [
        tag(
            "div",
            "bar",
            tag("span", "", phrases.shorten(value, 60)),
            phrases.percent(count / filled),
            style=f"--share:{count / filled:.0%}",
        )
        for value, count in column.top[: room.values]
    ]
    remark = f"Could not be measured: {column.error}" if column.error else "Private" * column.is_private
    cells: list[list[str | None]] = [
        [share, tag("small", "", f"{column.empty:,}") if column.empty else None],
        [None if column.distinct is None else f"{column.distinct:,}"],
        [
            *([tag("span", "", ends[0]), " to ", tag("span", "", ends[1])] if len(ends) > 1 else ends),
            None if column.mean is None or len(ends) < 2 else tag("small", "", f"mean {phrases.number(column.mean)}"),
        ],
        [tag("span", "error" if column.error else "quiet", remark)] if remark else [*values],
        [lanes.get(column.name)],
    ]
    pairs = zip(header[1:], cells, strict=False)
    return [name, *(tag("td", "", *cell, data_h=title * any(cell)) for title, cell in pairs)]


def _telling(evaluation: Evaluation) -> Iterator[CheckResult]:
    """What is wrong now, then each earlier day's likeliest cause, and then the checks that ask the source."""
    leads = {each.day: each for each in reversed(evaluation.findings())}
    now = distinct(evaluation.current())
    for finding in (*now[:2], *sorted(leads.values(), key=lambda each: each.day, reverse=True), *now[2:]):
        results = frames.results_of(evaluation, finding.column, finding.metric).values()
        yield from (each for each in results if each.series_key == finding.series_key)
    yield from (each for each in evaluation.results if each.metric in (*QUERIES, "freshness"))
    yield from (each for each in evaluation.results if metric_of(each.metric).is_custom and not each.segment)
