"""The controls that several pages share: the table, the days, and a click on a chart."""

from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from datetime import date
from typing import Any

import altair as alt
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from healthlib.charts.look import PICK
from healthlib.config import Table
from healthlib.errors import ConfigError
from healthlib.frames.series import WHOLE_TABLE
from healthlib.model.days import DayRange, parse_day
from healthlib.tasks import judging, summaries
from healthlib.tasks.measure.schedule import BACKTEST_DAYS, within_limit
from healthlib.ui.frame import Visit
from healthlib.ui.parts import links

SETTINGS = (
    "rule",
    "multiplier",
    "margin",
    "days",
    "drop",
    "alert_if",
    "min_rows",
    "sensitivity",
    "alone",
    "written",
    "since",
)
SERIES = ("metric", "check", *SETTINGS)
DATE_WIDTH = 130
DAYS_AFTER = 14  # that a window shows after a linked day which lies outside the usual one

alt.utils.schemapi.disable_debug_mode()  # in which it checks each part of a chart as it is made


def bar() -> DeltaGenerator:
    """A row of controls."""
    return st.container(horizontal=True, vertical_alignment="bottom")


def table(visit: Visit, **style: Any) -> Table:
    """By default, the one that is worst off."""
    default = links.get("table") or visit.known.overview().tables[0].table.name
    names = sorted(visit.config.tables, key=str.casefold)
    clears = ("column", "day", "from", "to", *SERIES)
    return visit.config.table(links.choice("Table", "table", names, default, clears=clears, **style))


def column(
    names: list[str], default: str | None, metrics_of: Callable[[str | None], Collection[str]] = lambda _: ()
) -> str | None:
    """None for the whole table. The metric stays, if it is among the `metrics_of` the next column."""

    def clears(new: str) -> Sequence[str]:
        return SERIES[1:] if links.view().get("metric") in metrics_of(new or None) else SERIES

    return links.choice("Column", "column", ["", *names], default or "", lambda x: x or WHOLE_TABLE, clears) or None


def latest_day(visit: Visit, watched: Table) -> date:
    """The latest day that is stored and due."""
    stored = judging.latest_day(visit.monitor, watched, visit.known.state(watched.name))
    return min(stored, watched.last_due_day(visit.monitor.now())) if watched.profile else stored


def window(visit: Visit, watched: Table, readings: bool = False) -> DayRange:
    """Controls for the first and the last day. By default they span 90 days, and reach the link's `day`."""
    end = judging.latest_day(visit.monitor, watched, visit.known.state(watched.name))
    if readings and (watched.freshness_by or any(check.sql for check in watched.checks)):
        end = max(end, summaries.strip_days(watched, visit.monitor.now()).last)  # they judge today too
    first, last, day = links.get_day("from"), links.get_day("to"), links.get_day("day")
    if day and not (first or last) and day not in DayRange.ending(end, BACKTEST_DAYS, watched.step):
        end = max(day, min(end, day + watched.step * DAYS_AFTER))
    last = last or max(end, first or end)
    state, is_short = visit.known.state(watched.name), readings or watched.period != "day" or not watched.time_column
    born = state.first_day if state and is_short else None
    first = first or max(last - watched.step * (BACKTEST_DAYS - 1), min(born or date.min, last))
    if day and first <= last and day not in DayRange(first, last, watched.step):
        first, last = min(first, day), max(last, day)

    def clears(start: date, end: date) -> Sequence[str]:
        """Moving the dates off the day lets go of it."""
        held = links.view().get("day")
        is_lost = held and start <= end and parse_day(str(held)) not in DayRange(start, end, watched.step)
        return ["day"] if is_lost else []

    links.day("From", "from", first, lambda new: clears(new, last), width=DATE_WIDTH)
    links.day("To", "to", last, lambda new: clears(first, new), width=DATE_WIDTH)
    if first > last:
        raise ConfigError(f"From, {first}, is after To, {last}. Change one of them.")
    return within_limit(DayRange(first, last, watched.step))


def day_in(days: DayRange, default: date) -> date:
    """A control for one of the window's days. Choosing a day outside moves the window there."""
    day = min(max(days.period.start(links.get_day("day") or default), days.first), days.last)
    label = days.period.name.capitalize()
    links.day(label, "day", day, lambda new: () if new in days else ("from", "to"), width=DATE_WIDTH)
    return day


def spec_of(drawing: alt.LayerChart) -> dict[str, Any]:
    """`st.altair_chart` would check it against Vega-Lite's schema, which takes longer than the rest of a page."""
    bare = drawing.copy(deep=False)
    bare.data = alt.NamedData("days")
    return bare.to_dict(validate=False) | {"datasets": {"days": drawing.data}}


def chart(drawing: alt.LayerChart | dict[str, Any], key: str, **series: str | None) -> None:
    """Show a chart on which a click picks the day and, if given, the `series`."""
    # A new key for each view, or a second click on the spot that was clicked last would go unnoticed.
    key = f"{key} {[links.get(name) for name in ('table', 'day', 'column', 'metric')]}"

    def picked() -> None:
        points: list[dict[str, Any]] = st.session_state[key]["selection"].get(PICK) or []
        for point in points[:1]:
            chosen = series | {name: point[name] for name in ("column", "metric") if name in point}
            links.go(("check",) if chosen else (), day=point["date"], **chosen)

    spec = deepcopy(drawing) if isinstance(drawing, dict) else spec_of(drawing)  # Streamlit changes what it is given
    st.vega_lite_chart(spec, width="stretch", key=key, on_select=picked)
