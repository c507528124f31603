"""Charts with one lane for each column or value, and the days across."""

from datetime import date

import altair as alt
import pandas as pd

from healthlib import phrases
from healthlib.charts import look
from healthlib.charts.look import BLUE, RED, VIOLET

_AXIS_HEIGHT = 45
_HALF_CELL = 0.44  # of a period, which leaves a gap between cells


def heat_map_chart(frame: pd.DataFrame, day: date | None = None) -> alt.LayerChart:
    """Columns by days, from `frames.heat_map`. The stronger the shade, the higher the level."""
    marked = frame["status"].isin(["alert", "error"])
    data = _as_cells(frame).assign(shade=(0.1 + 0.8 * frame["level"]).fillna(0.001).where(~marked, 1))
    data["summary"] = (data["date"] + ": " + data["text"]).where(marked, "")
    fill = f"datum.status == 'alert' ? '{RED}' : datum.status == 'error' ? '{VIOLET}' : '{BLUE}'"
    cells = look.mark("rect", cornerRadius=2, color=alt.ExprRef(fill), cursor="pointer").encode(
        x=_cell_axis(data),
        x2=alt.X2("end:T"),
        y=_lanes(),
        opacity=alt.Opacity("shade:Q", scale=None),
        tooltip=look.tooltips({"name": "Column", "when": "When", "status": "Verdict", "text": "Reading"}),
    )
    sign = alt.ExprRef("datum.status == 'alert' ? '◆' : '✕'")
    signs = look.mark("text", text=sign, color="white", fontSize=9, aria=True).encode(
        x=alt.X("day:T"), y=_lanes(), description=alt.Description("summary:N")
    )
    layers = [look.pickable(cells, "date", "column", "metric"), signs.transform_filter("datum.shade == 1")]
    if day:
        above = look.mark("text", text="▼", color=look.INK, fontSize=9, y=-6)
        layers.append(above.encode(x=alt.X("day:T")).transform_filter(f"datum.date == '{day}' && datum.column == ''"))
    return look.layered(layers, data, 20 * data["name"].nunique() + _AXIS_HEIGHT)


def mix_chart(frame: pd.DataFrame, day: date | None = None) -> alt.LayerChart:
    """The share of each value, from `frames.mix`. Each lane has its own scale, so that a rare value's gap shows."""
    by_value, lane = frame.groupby("value", sort=False), 30
    overall = by_value["rows"].transform("sum") / max(frame["rows"].sum(), 1)
    data = _as_cells(frame).assign(
        name=[
            f"{phrases.shorten(value, 200)}  {phrases.percent(share)}"
            for value, share in zip(frame["value"], overall, strict=True)
        ],
        fill=(frame["share"] / by_value["share"].transform("max")).fillna(0),
        text=[
            f"{phrases.percent(share, 3)}, {phrases.plural(rows, 'row')}"
            for share, rows in zip(frame["share"], frame["rows"], strict=True)
        ],
    )
    bars = look.mark("bar", orient="horizontal", color=BLUE, cursor="pointer").encode(
        x=_cell_axis(data),
        x2=alt.X2("end:T"),
        y=_lanes(),
        size=alt.Size("fill:Q", scale={"domain": [0, 1], "range": [0, lane - 7]}, legend=None),
        opacity=alt.when(f"datum.date == '{day}'").then(alt.value(1)).otherwise(alt.value(0.55)),
        tooltip=look.tooltips({"value": "Value", "when": "When", "text": "Share"}),
    )
    return look.layered([look.pickable(bars, "date")], data, lane * data["name"].nunique() + _AXIS_HEIGHT)


def _as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    half = _HALF_CELL * look.step(frame)
    return look.with_dates(frame).assign(start=frame["day"] - half, end=frame["day"] + half)


def _cell_axis(cells: pd.DataFrame) -> alt.X:
    return alt.X("start:T", title=None, axis=look.day_ticks(cells))


def _lanes() -> alt.Y:
    axis = {
        "labelLimit": 190,
        "ticks": False,
        "domain": False,
        "labelOverlap": False,
        "labelFlush": False,
        "grid": False,
    }
    return alt.Y("name:N", title=None, sort=None, axis=axis, scale={"paddingInner": 0.1, "paddingOuter": 0})
