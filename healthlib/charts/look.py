"""What all charts share: colours that read on light and on dark, the day axis, and picking a day."""

from typing import Any

import altair as alt
import pandas as pd

from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.days import DAILY, PERIODS, Period

BLUE, RED, AMBER, GREEN, VIOLET, GREY = "#3f7fe0", "#e5484d", "#d98e0b", "#2f9e77", "#9a6bdb", "#8590a0"
INK = "currentColor"  # the page's own text colour

# Lines that share a chart differ in dash and marker too, never in colour alone.
COLOURS = [BLUE, AMBER, VIOLET, GREEN, "#d9609e", GREY]
DASHES = [[1, 0], [6, 3], [2, 2], [9, 3, 2, 3], [12, 4], [1, 4]]
SHAPES = ["circle", "square", "triangle-up", "cross", "triangle-down", "diamond"]

_ALTAIR_ROW_LIMIT = 5000
_CALENDAR_TICKS: dict[str, dict[str, Any]] = {
    "quarter": {"format": "Q%q %Y", "tickCount": {"interval": "month", "step": 3}},
    "year": {"format": "%Y", "tickCount": "year"},
}

RATIO = "."  # in place of a metric's name, which it cannot be, for a target over its source
PICK = "pick"  # the name of the selection that a click makes


def mark(kind: str, data: Any = alt.Undefined, **style: Any) -> alt.Chart:
    """`alt.Chart(data).mark_<kind>(**style)`, without a validation that the finished chart gets anyway.

    Describing each point for screen readers is much of a browser's work, so only marks that ask with `aria` get it.
    """
    definition: Any = {"type": kind, "aria": False, **style}
    return alt.Chart(data, mark=definition)


def layered(layers: list[alt.Chart], frame: pd.DataFrame, height: int, title: str | None = None) -> alt.LayerChart:
    """Layers without data of their own draw `frame`."""
    heading = alt.Title(title, anchor="start", fontSize=13) if title else alt.Undefined
    chart = alt.LayerChart(data=frame, layer=layers, height=height, width="container", title=heading)
    return chart.properties(background="transparent", padding={"left": 2, "top": 2, "right": 6, "bottom": 2})


def standalone(chart: alt.LayerChart) -> alt.LayerChart:
    """For a notebook: text in its colour, and no limit on rows. On a page, Streamlit sees to both."""
    if isinstance(frame := chart.data, pd.DataFrame) and len(frame) > _ALTAIR_ROW_LIMIT:
        chart = chart.copy()
        chart.data = alt.to_values(frame)
    axis = {"labelColor": INK, "titleColor": INK, "gridColor": GREY, "gridOpacity": 0.25, "domain": False}
    themed: alt.LayerChart = chart.configure(
        axis=axis, legend={"labelColor": INK}, title={"color": INK}, view={"stroke": None}
    )
    return themed


def with_dates(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds `date`, the day as text, which a browser's time zone cannot shift; and `when`, for people."""
    days, period = frame["day"].dt, _period(frame)
    if period == DAILY:
        when = days.strftime("%a %Y-%m-%d")
    else:
        when = days.date.map(lambda day: period.heading(day).replace(f"The {period.name}", period.name.capitalize()))
    return frame.assign(date=days.strftime("%Y-%m-%d"), when=when)


def step(frame: pd.DataFrame) -> pd.Timedelta:
    """From one period of a frame to the next."""
    steps = frame["day"].drop_duplicates().sort_values().diff().dropna()
    return pd.Timedelta(steps.min() if len(steps) else "1D")


def _period(frame: pd.DataFrame) -> Period:
    """The one whose first days a frame holds. Months come first, as February has four weeks."""
    if step(frame).days < 7:
        return DAILY
    first, second = frame["day"].drop_duplicates().nsmallest(2).dt.date
    periods = (Period(name).beginning(first) for name in reversed(PERIODS))
    return next((each for each in periods if each.start(first) == first and first + each == second), DAILY)


def day_ticks(frame: pd.DataFrame) -> dict[str, Any]:
    period = _period(frame)
    long = len(frame) > 0 and frame["day"].max() - frame["day"].min() > pd.Timedelta(days=300)
    ticks = {"tickMinStep": 86_400_000, "labelSeparation": 25, "labelOverlap": True, "grid": False}
    if period.name in _CALENDAR_TICKS and not period.phase:
        return ticks | _CALENDAR_TICKS[period.name]
    return ticks | ({"format": "%b %Y", "tickCount": "month"} if long or period.days >= 28 else {"format": "%b %-d"})


def day_axis(frame: pd.DataFrame) -> alt.X:
    return alt.X("yearmonthdate(day):T", title=None, axis=day_ticks(frame), scale={"padding": 8})


def value_axis(metric: str) -> alt.Y:
    unit = metric_of(metric).unit
    label = "abs(datum.value) >= 1e6 && abs(datum.value) < 1e15 ? replace(format(datum.value, '~s'), 'G', 'B') : "
    label += "format(datum.value, ',.8~g')"
    if unit is Unit.SHARE or metric == RATIO:
        label = "format(datum.value, '.4~%')"
    elif unit is Unit.DAYS:
        label = "format(datum.value, ',.3~f') + ' d'"
    elif metric == "freshness":
        label = "format(datum.value, ',.2~f') + ' h'"
    axis = {
        "labelExpr": label,
        "tickCount": 4,
        "minExtent": 34,
        "labelFlush": False,
        **({"tickMinStep": 1} if unit is Unit.COUNT else {}),
    }
    return alt.Y("value:Q", title=None, axis=axis, scale={"zero": not metric_of(metric).exact and metric != RATIO})


def day_picker(frame: pd.DataFrame, tooltip: dict[str, str]) -> alt.Chart:
    """An unseen bar over each day, so that the pointer need not hit the line."""
    width = alt.ExprRef(f"width / {max(frame['day'].nunique(), 1)}")
    bars = mark("rule", opacity=0.001, strokeWidth=width, cursor="pointer")
    return bars.encode(x=day_axis(frame), tooltip=tooltips(tooltip))


def pickable(chart: alt.Chart, *fields: str) -> alt.Chart:
    return chart.add_params(alt.selection_point(name=PICK, fields=list(fields), toggle=False))


def day_marker(frame: pd.DataFrame, day: object) -> alt.Chart:
    marker = mark("rule", color=INK, opacity=0.45).encode(x=day_axis(frame))
    return marker.transform_filter(f"datum.date == '{day}'")


def tooltips(titles: dict[str, str]) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{field}:N", title=title) for field, title in titles.items()]
