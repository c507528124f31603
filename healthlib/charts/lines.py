"""Charts of one figure over time."""

from datetime import date
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from healthlib.charts import look
from healthlib.charts.look import AMBER, BLUE, GREY, RED, VIOLET
from healthlib.model.verdicts import SIGNS

_DOTS_UP_TO = 45  # days
_WIDEST = 3  # times the largest figure: one very wide range would flatten the line


def series_chart(
    frame: pd.DataFrame, metric: str, day: date | None = None, height: int = 260, title: str | None = None
) -> alt.LayerChart:
    """A metric with its expected range, findings and labels, from `frames.series`."""
    data = look.with_dates(_with_band(frame))
    known = data["value"].notna()
    data = data.assign(dot=_alone(known) | (len(data) <= _DOTS_UP_TO), bar=_alone(data["floor"].notna()))
    data = data.assign(sign=data["label"].map(SIGNS).fillna(""))
    x = look.day_axis(data)
    y = look.value_axis(metric)

    def layer(mark: str, field: str | None = "value", **style: Any) -> alt.Chart:
        if field is None:
            return look.mark(mark, **style).encode(x=x)
        return look.mark(mark, **style).encode(x=x, y=y if field == "value" else alt.Y(f"{field}:Q"))

    layers = []
    if data["floor"].notna().any():
        layers.append(
            layer("area", "floor", color=GREY, opacity=0.22, interpolate="step").encode(y2=alt.Y2("ceiling:Q"))
        )
    if data["bar"].any():
        bars = layer("rule", "floor", color=GREY, opacity=0.22, strokeWidth=8).encode(y2=alt.Y2("ceiling:Q"))
        layers.append(bars.transform_filter("datum.bar"))
    for bound, other in (("low", "high"), ("high", "low")):
        if data[bound].notna().any() and data[other].isna().all():
            layers.append(layer("line", bound, color=AMBER, strokeDash=[5, 3], strokeWidth=1.5, interpolate="step"))
    if day:
        layers.append(look.day_marker(data, day))
    layers.append(layer("line", color=BLUE, strokeWidth=1.8, strokeJoin="round"))
    if data["dot"].any():
        layers.append(layer("circle", color=BLUE, size=22, opacity=1).transform_filter("datum.dot"))
    if data["changing"].any():
        layers.append(
            layer("point", color=BLUE, size=70, strokeWidth=1.2, opacity=1).transform_filter("datum.changing")
        )
    if (data["status"] == "notice").any():
        outside = layer("point", shape="diamond", color=AMBER, size=80, strokeWidth=1.6, opacity=1, aria=True)
        layers.append(outside.transform_filter("datum.status == 'notice'"))
    if (data["status"] == "alert").any():
        found = layer("point", shape="diamond", color=RED, filled=True, size=110, opacity=1, aria=True)
        layers.append(found.transform_filter("datum.status == 'alert'"))
    # A day that failed or fired without a value has no place on the line, and must not look like a quiet one.
    if (data["status"].isin(["alert", "error"]) & ~known).any():
        failed = layer("text", None, text="✕", aria=True, color=VIOLET, fontSize=13, y=alt.ExprRef("height - 8"))
        layers.append(failed.transform_filter("test(/alert|error/, datum.status) && !isValid(datum.value)"))
    if (data["sign"] != "").any():
        layers.append(layer("text", None, color=look.INK, fontSize=13, y=-9).encode(text=alt.Text("sign:N")))
    tooltip = {"when": "When", "status": "Verdict", "message": "Reading"}
    tooltip |= {"label": "Label"} if (data["label"] != "").any() else {}
    layers.append(look.pickable(look.day_picker(data, tooltip), "date"))
    return look.layered(layers, data, height, title)


def sides_chart(
    frame: pd.DataFrame, metric: str, day: date | None = None, height: int = 220, title: str | None = None
) -> alt.LayerChart:
    """Several lines of one metric, from a frame of day, side, value and text. Values may be times."""
    data, sides = look.with_dates(frame), list(dict.fromkeys(frame["side"]))
    y = look.value_axis(metric)
    if pd.api.types.is_datetime64_any_dtype(data["value"]):
        y = alt.Y("value:T", title=None, axis={"tickCount": 4, "format": "%Y-%m-%d"})
    legend = {"orient": "top", "title": None, "symbolType": "stroke", "labelLimit": 260, "offset": 4}
    lines = look.mark("line", strokeWidth=1.8, strokeJoin="round").encode(
        x=look.day_axis(data),
        y=y,
        color=alt.Color("side:N", scale={"domain": sides, "range": look.COLOURS}, legend=legend),
        strokeDash=alt.StrokeDash("side:N", scale={"domain": sides, "range": look.DASHES}, legend=legend),
    )
    texts = data["side"] + ": " + data["text"]
    data = data.assign(message=texts.groupby(data["day"]).transform(" · ".join))
    picker = look.pickable(look.day_picker(data, {"when": "When", "message": "Reading"}), "date")
    layers = [*([look.day_marker(data, day)] if day else []), lines, picker]
    if data["value"].count() <= len(sides):  # a line of one day would draw nothing
        layers.insert(0, look.mark("circle", color=GREY).encode(x=look.day_axis(data), y=y))
    return look.layered(layers, data, height, title)


def _alone(known: "pd.Series[bool]") -> "pd.Series[bool]":
    """The days with no neighbour, which a line or an area would not show."""
    return known & ~known.shift(1, fill_value=False) & ~known.shift(-1, fill_value=False)


def _with_band(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds the edges of the shaded area. A range with one bound is shaded up to the edge of the data."""
    figures = frame[["value", "low", "high"]].to_numpy(float)
    known = figures[np.isfinite(figures)]
    bounded = frame["low"].notna() | frame["high"].notna()
    floor, ceiling = frame["low"].fillna(known.min(initial=0)), frame["high"].fillna(known.max(initial=-np.inf))
    if reach := _WIDEST * np.nan_to_num(frame["value"].astype(float).abs().max()):
        floor, ceiling = floor.clip(-reach, reach), ceiling.clip(-reach, reach)
    return frame.assign(floor=floor.where(bounded), ceiling=ceiling.where(bounded))
