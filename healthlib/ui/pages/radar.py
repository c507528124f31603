"""The radar page: each table's shape on a day, over its healthy one."""

from collections.abc import Hashable
from datetime import date
from typing import Any

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from healthlib.charts.look import COLOURS
from healthlib.charts.radar import radar_chart
from healthlib.config import fingerprint
from healthlib.frames.radar import AXES, HEALTHY_DAYS, axis_of, has_shape, radar, radar_days
from healthlib.frames.series import problems
from healthlib.incidents.health import Health
from healthlib.markup import tag
from healthlib.tasks import captions
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, findings, links, pickers, text


def render(visit: Visit) -> None:
    text.heading("Radar", 1)
    ranked = [each.table.name for each in visit.known.overview().tables if each.table.profile]
    if not ranked:
        text.notice("A radar needs column profiles, and every table has profile = false. Remove that from one.")
        return
    with pickers.bar():
        names = links.several("Tables", "table", sorted(ranked, key=str.casefold), ranked[:1], len(COLOURS))
        latest = {name: pickers.latest_day(visit, visit.config.table(name)) for name in names}
        shared = next(iter(latest.values())) if len(set(latest.values())) == 1 else None
        day = links.get_day("day")
        links.day("Day", "day", day or shared, width=150, help="Left empty, each table shows its latest day.")
        if not day:
            links.hold("day", None)  # a table that is added next may have ended on another day
        links.share(day=day or shared)
    if not names:
        text.notice("Choose a table, or several to draw them over each other.")
    shapes = {name: shape(visit, name, day or latest[name]) for name in names}
    if len(shapes) > 1:
        with st.container(border=True):
            together(list(shapes.values()))
    for name, found in shapes.items():
        with st.container(border=True):
            _one(visit, name, day or latest[name], found)
    with st.expander("What the axes mean"):
        text.caption(
            f"100% is as it should be. The healthy shape is the median of the last {HEALTHY_DAYS} days, weeks or "
            "months without a finding. An axis that is unknown is drawn at the centre."
        )
        text.grid(("Axis", "Score"), AXES.items())


def shape(visit: Visit, table: str, day: date) -> pd.DataFrame:
    period = visit.config.table(table).step
    evaluation = visit.known.evaluation(table, radar_days(day, period))
    return radar(evaluation, day, visit.known.status(table).lead_on(period.start(day)))


def together(shapes: list[pd.DataFrame]) -> None:
    """Several tables on one radar, with their scores beside it."""
    with _beside(pd.concat(shapes, ignore_index=True), "together"):
        scores = [[_score(row) for row in each.to_dict("records")] for each in shapes]
        rows, days = list(zip(AXES, *scores, strict=True)), [f"{each['day'].iloc[0]:%Y-%m-%d}" for each in shapes]
        rows += [("As of", *days)] * (len(set(days)) > 1)
        text.grid(("Axis", *(each["table"].iloc[0] for each in shapes)), rows)


def _one(visit: Visit, table: str, day: date, found: pd.DataFrame) -> None:
    status = visit.known.status(table)
    period = status.table.step
    day, evaluation = period.start(day), visit.known.evaluation(table, radar_days(day, period))
    link, judged = tag("a", "hl-link", table, href=links.url("Table", table=table, day=day)), evaluation.status(day)
    wrong = problems(evaluation, day)
    pill = badges.verdict(status.on(day, judged), wrong)
    st.html(tag("div", "hl-title", tag("h3", "hl-heading", link), captions.long(day, period), pill))
    if status.health is not Health.OK:
        badges.reason(status, named=True)
    if judged is None:
        text.notice(f"Nothing is stored for this {period.name}. Choose another, or run `healthlib profile`.")
        return
    with _beside(found.assign(elsewhere=""), fingerprint(table)):  # the page names those
        rows = [(row["axis"], _score(row), _percent(row["target"]), row["detail"]) for row in found.to_dict("records")]
        text.grid(("Axis", f"This {period.name}", "Healthy", "Reading"), rows, "hl-readings")
        if has_shape(found):
            healthy = (
                "Dashed: the healthy shape." if found["target"].notna().any() else "No healthy shape is known yet."
            )
            text.caption(f"Solid: this {period.name}. {healthy} ◇ A finding.")
    if wrong:
        findings.show(evaluation, wrong, remark=lambda each: axis_of(each, status.table) or "on no axis")


def _beside(scores: pd.DataFrame, key: str) -> DeltaGenerator:
    """Draw a radar, which the style scales to its box, and give the place for its figures."""
    if not has_shape(scores):
        text.caption("There are too few figures for a shape. The other axes need earlier days to compare with.")
        return st.container()
    drawing, readings = st.columns([2, 3], vertical_alignment="center")
    drawing.container(key=f"radar-{key}").altair_chart(radar_chart(scores), width="content")
    return readings


def _score(row: dict[Hashable, Any]) -> str:
    return (
        tag("span", "hl-late", f"◆\N{NO-BREAK SPACE}{_percent(row['score'])}")
        if row["finding"]
        else _percent(row["score"])
    )


def _percent(score: float) -> str:
    return "unknown" if pd.isna(score) else f"{score:.0%}"
