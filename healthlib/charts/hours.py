"""A day by the hour."""

import altair as alt
import pandas as pd

from healthlib.charts import look
from healthlib.charts.look import BLUE, GREY


def hours_chart(frame: pd.DataFrame, height: int = 190) -> alt.LayerChart:
    """A day's rows as bars, over the usual day as a line and its range, from `frames.hours`."""
    data = frame.assign(start=frame["hour"] + 0.08, middle=frame["hour"] + 0.5, end=frame["hour"] + 0.92)
    data["when"] = [f"{hour:02}:00" for hour in data["hour"]]
    axis = {"values": list(range(0, 25, 3)), "labelExpr": "format(datum.value, '02') + ':00'", "grid": False}
    middle, start = (
        alt.X(f"{each}:Q", title=None, axis=axis, scale={"domain": [0, 24]}) for each in ("middle", "start")
    )
    tooltip = look.tooltips({"when": "Hour", "value": "Rows", "usual": "Usual"})
    layers = [
        look.mark("area", color=GREY, opacity=0.22).encode(x=middle, y=alt.Y("low:Q"), y2=alt.Y2("high:Q")),
        look.mark("rect", color=BLUE, opacity=0.85, aria=True).encode(
            x=start, x2=alt.X2("end:Q"), y=look.value_axis("row_count"), y2=alt.Y2Datum(0), tooltip=tooltip
        ),
        look.mark("line", color=look.INK, strokeDash=[5, 3], strokeWidth=1.5).encode(x=middle, y=alt.Y("usual:Q")),
    ]
    return look.layered(layers, data, height)
