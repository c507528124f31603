"""The radar page: each table's shape on a day, over its healthy one."""

from collections.abc import Hashable
from datetime import date
from typing import Any

import pandas as pd
import streamlit as st

from healthlib import phrases
from healthlib.charts.look import COLOURS
from healthlib.charts.radar import radar_chart
from healthlib.frames.radar import AXES, HEALTHY_DAYS, radar, radar_days
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, links, pickers, text
from healthlib.ui.parts.text import tag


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
    return radar(visit.known.evaluation(table, radar_days(day, period)), period.start(day))


def together(shapes: list[pd.DataFrame]) -> None:
    """Several tables on one radar, with their scores beside it."""
    drawing, readings = st.columns([2, 3], vertical_alignment="center")
    drawing.altair_chart(radar_chart(pd.concat(shapes, ignore_index=True)), width="content")
    with readings:
        scores = [[_score(row) for row in each.to_dict("records")] for each in shapes]
        text.grid(("Axis", *(each["table"].iloc[0] for each in shapes)), zip(AXES, *scores, strict=True))


def _one(visit: Visit, table: str, day: date, found: pd.DataFrame) -> None:
    period = visit.config.table(table).step
    status = visit.known.evaluation(table, radar_days(day, period)).status(period.start(day))
    when = f"{day:%A} {day}" if period.name == "day" else badges.heading(day, period)
    link = tag("a", "hl-link", table, href=links.url("Table", table=table, day=day))
    st.html(tag("div", "hl-title", tag("h3", "hl-heading", link), when, badges.verdict(status)))
    if status is None:
        text.notice(f"Nothing is stored for this {period.name}. Choose another, or run `healthlib profile`.")
        return
    drawing, readings = st.columns([2, 3], vertical_alignment="center")
    drawing.altair_chart(radar_chart(found), width="content")
    with readings:
        rows = [(row["axis"], _score(row), _percent(row["target"]), row["detail"]) for row in found.to_dict("records")]
        text.grid(("Axis", f"This {period.name}", "Healthy", "Reading"), rows)
        text.caption(f"Solid: this {period.name}. Dashed: the healthy shape. ◇ A finding.")


def _score(row: dict[Hashable, Any]) -> str:
    return (
        tag("span", "hl-late", f"◆\N{NO-BREAK SPACE}{_percent(row['score'])}")
        if row["finding"]
        else _percent(row["score"])
    )


def _percent(score: float) -> str:
    return "unknown" if pd.isna(score) else phrases.percent(score)
