"""The sweep: what each value of a setting would have done."""

import altair as alt
import pandas as pd

from healthlib.charts import look


def sweep_chart(frame: pd.DataFrame) -> alt.LayerChart:
    """Alert days and Slack messages for each value, from `frames_tuning.sweep`."""
    shown = frame["value"].map(lambda value: value if isinstance(value, str) else f"{value:g}")
    data = frame.assign(name=shown + frame["recommended"].map({True: " ★", False: ""}))
    x = alt.X("name:N", sort=None, title=None, axis={"labelAngle": 0})
    titles = {"name": "Value", "alert_days": "Alert days", "messages": "Slack messages"}
    tooltip = look.tooltips(titles | {"caught": "Incidents caught", "missed": "Incidents missed"})
    y = alt.Y("alert_days:Q", title="Alert days (bars), Slack messages (dots)", axis={"tickMinStep": 1})
    bars = look.mark("bar", color=look.BLUE, opacity=alt.ExprRef("datum.current ? 1 : 0.45"))
    dots = look.mark("circle", color=look.AMBER, size=60, opacity=1)
    layers = [bars.encode(x=x, y=y, tooltip=tooltip), dots.encode(x=x, y=alt.Y("messages:Q"), tooltip=tooltip)]
    return look.layered(layers, data, 260)
