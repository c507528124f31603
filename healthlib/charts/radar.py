"""The radar: tables' scores on a few axes, over a healthy shape."""

from textwrap import wrap
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from healthlib.charts import look
from healthlib.charts.look import GREEN, GREY, RED

_WIDTH, _HEIGHT, _RADIUS = 330, 270, 92  # fixed, as stretching would distort the shape
_LINE = 52  # characters, of a note under the shape


def radar_chart(frame: pd.DataFrame) -> alt.LayerChart:
    """From `frames.radar.radar`. One table is drawn over its healthy shape, several over each other."""
    tables = list(dict.fromkeys(frame["table"]))
    # An axis that no table ever has is left out. One that is unknown on this day is drawn at the centre.
    applies = frame[frame["score"].notna() | frame["target"].notna() | frame["finding"]]
    axes = [axis for axis in dict.fromkeys(frame["axis"]) if axis in set(applies["axis"])]
    axes = axes if len(axes) >= 3 else list(dict.fromkeys(frame["axis"]))
    turn = {axis: position / len(axes) for position, axis in enumerate(axes)}
    data = applies.assign(turn=applies["axis"].map(turn))
    data = data.assign(percent=data["score"].map(lambda score: "unknown" if np.isnan(score) else f"{score:.0%}"))
    spokes = pd.DataFrame({"axis": axes, "turn": list(turn.values())})
    rings = spokes.merge(pd.DataFrame({"ring": [0.25, 0.5, 0.75, 1.0]}), how="cross")

    def layer(points: pd.DataFrame, radius: "pd.Series[float] | float", mark: str, **style: Any) -> alt.Chart:
        angle = 2 * np.pi * points["turn"].astype(float)
        x, y = _WIDTH / 2 + _RADIUS * radius * np.sin(angle), _HEIGHT / 2 - _RADIUS * radius * np.cos(angle)
        chart = look.mark(mark, points.assign(x=x, y=y), **style)
        chart = chart.encode(x=alt.X("x:Q", scale=None, axis=None), y=alt.Y("y:Q", scale=None, axis=None))
        return chart.encode(order=alt.Order("turn:Q")) if mark == "line" else chart

    closed = {"interpolate": "linear-closed", "strokeJoin": "round"}
    faint = {"color": GREY, "opacity": 0.35, "strokeWidth": 1}
    layers = [
        layer(rings, rings["ring"], "line", **closed, **faint).encode(detail=alt.Detail("ring:N")),
        layer(spokes, 1.0, "rule", x2=_WIDTH / 2, y2=_HEIGHT / 2, **faint),
    ]
    scores = data["score"].fillna(0)
    tooltip = look.tooltips({"table": "Table", "axis": "Axis", "percent": "Score", "detail": "Reading"})
    dots = layer(data, scores, "point", filled=True, size=60, opacity=1, aria=True).encode(tooltip=tooltip)
    if len(tables) == 1:
        healthy = {"stroke": GREEN, "fill": GREEN, "fillOpacity": 0.1, "strokeDash": [5, 3], "strokeWidth": 1.5}
        shape = {"stroke": look.BLUE, "fill": look.BLUE, "fillOpacity": 0.22, "strokeWidth": 2}
        if data["target"].notna().any():
            layers.append(layer(data, data["target"].fillna(1), "line", **closed, **healthy))
        layers += [
            layer(data, scores, "line", **closed, **shape),
            dots.encode(color=alt.ColorValue(look.BLUE)),
        ]
        readings = data.set_index("axis")["percent"]
        spokes["name"] = spokes["axis"] + "\n" + spokes["axis"].map(readings).astype("str").fillna("unknown")
    else:
        legend = {"orient": "bottom", "title": None, "columns": 1, "labelLimit": _WIDTH - 40, "symbolStrokeWidth": 0}
        colour = alt.Color("table:N", scale={"domain": tables, "range": look.COLOURS}, legend=legend)
        marker = alt.Shape("table:N", scale={"domain": tables, "range": look.SHAPES}, legend=legend)
        dash = alt.StrokeDash("table:N", scale={"domain": tables, "range": look.DASHES}, legend=legend)
        layers += [
            layer(data, scores, "line", **closed, strokeWidth=2).encode(color=colour, strokeDash=dash),
            dots.encode(color=colour, shape=marker),
        ]
        spokes["name"] = spokes["axis"]
    if len(fired := data[data["finding"]]):
        found = {"shape": "diamond", "stroke": RED, "strokeWidth": 2, "size": 260, "opacity": 1}
        layers.append(layer(fired, fired["score"].fillna(0), "point", **found).encode(tooltip=tooltip))
    side = f"abs(datum.x - {_WIDTH / 2}) < 1 ? 'center' : datum.x > {_WIDTH / 2} ? 'left' : 'right'"
    lift = f"datum.turn == 0 ? {-16 if len(tables) == 1 else -2} : datum.turn == 0.5 ? 4 : -6"
    names = {"color": look.INK, "fontSize": 12, "lineBreak": "\n", "align": alt.ExprRef(side), "dy": alt.ExprRef(lift)}
    layers.append(layer(spokes, 1.13, "text", **names).encode(text=alt.Text("name:N")))
    notes = [
        line
        for table, note in frame.groupby("table", sort=False)["elsewhere"].first().items()
        if note
        for line in wrap(
            f"◆ On no axis{f' of {table}' * (len(tables) > 1)}: {note}", _LINE, max_lines=3, placeholder="…"
        )
    ]
    below = (
        alt.Title(notes, orient="bottom", color=RED, fontSize=12, fontWeight="normal", limit=_WIDTH)
        if notes
        else alt.Undefined
    )
    return alt.LayerChart(
        layer=layers,
        width=_WIDTH,
        height=_HEIGHT,
        background="transparent",
        autosize="pad",
        view={"stroke": None},
        title=below,
    )
