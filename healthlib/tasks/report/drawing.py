"""The pages' frames as static SVG. Only the paths are stretched, so text has one size at any width."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from healthlib import phrases
from healthlib.frames.radar import has_shape
from healthlib.markup import Html, tag
from healthlib.model.arithmetic import Array
from healthlib.model.catalogue import Unit, metric_of
from healthlib.model.days import Period
from healthlib.model.verdicts import SIGNS, LabelKind
from healthlib.tasks import captions

HEIGHT = 120  # of a chart's plot, in pixels
CELLS = 180  # in a lane. With more days than this, a cell shows the worst of several
_DOTS_UP_TO = 45  # days
_FINE = 4  # units of a path in a pixel
_WORST_FIRST = ("alert", "error", "stale", "warning", "level3", "level2", "level1", "level0", "ok", "learning")
_RADIUS = 78
_HUGE = 1e300  # the span of larger numbers could overflow


def series_chart(frame: pd.DataFrame, metric: str, title: str, period: Period) -> Html:
    """A metric with its expected range, findings and labels, from `frames.series`."""
    value, low, high = (frame[name].to_numpy(float).clip(-_HUGE, _HUGE) for name in ("value", "low", "high"))
    ticks = _ticks(np.concatenate([value, low, high]), metric)
    count = len(frame)

    def height_of(figures: Array) -> Array:
        heights: Array = HEIGHT * (ticks[-1] - figures) / (ticks[-1] - ticks[0])
        return heights

    def across(position: int) -> str:
        return f"{100 * (position + 0.5) / count:.4g}%"

    y, bounded = height_of(value), ~(np.isnan(low) & np.isnan(high))
    known = ~np.isnan(y)
    top, bottom = np.nan_to_num(height_of(high), nan=0), np.nan_to_num(height_of(low), nan=HEIGHT)
    band = "".join(
        f"M{2 * run[0]} {_FINE * top[run[0]]:.0f}{_steps(top[run], 2)}{_steps(bottom[run][::-1], -2)}z"
        for run in _runs(bounded)
    )
    # A round cap draws a day that stands alone as a dot.
    line = "".join("M" + " ".join(f"{2 * at + 1} {_FINE * y[at]:.0f}" for at in run) + "h0" for run in _runs(known))
    paths = [tag("path", "band", d=band), tag("path", "line", d=line)]
    alone = [run[0] for run in _runs(known) if len(run) == 1]
    dots = np.flatnonzero(known) if count <= _DOTS_UP_TO else alone
    paths.append(tag("path", "line dots", d="".join(f"M{2 * at + 1} {_FINE * y[at]:.0f}h0" for at in dots)))
    parts = []
    for tick, place in zip(ticks, height_of(ticks), strict=True):
        parts.append(tag("line", "", x2="100%", y1=f"{place:.0f}", y2=f"{place:.0f}"))
        parts.append(tag("text", "end", _tick_text(tick, metric), x="-6", y=f"{place + 4:.0f}"))
    parts.append(_stretched("", f"0 0 {2 * count} {_FINE * HEIGHT}", *paths, height=str(HEIGHT)))
    for at, day in enumerate(frame["day"].dt.date):
        status, label = frame["status"].iat[at], frame["label"].iat[at]
        if status in ("alert", "error"):  # a day with no value has no place on the line, and must not look quiet
            sign, place = ("◆", y[at]) if known[at] else ("✕", HEIGHT - 6)
            hint = tag("title", "", f"{period.heading(day)}: {frame['message'].iat[at]}")
            parts.append(tag("text", f"sign {status}", sign, hint, x=across(at), y=f"{place + 4:.0f}"))
        elif frame["changing"].iat[at] and known[at]:
            parts.append(tag("circle", "", cx=across(at), cy=f"{y[at]:.0f}", r="3"))
        if label:
            hint = tag("title", "", f"{period.heading(day)}: labelled {label.replace('_', ' ')}")
            parts.append(tag("text", "middle", SIGNS[LabelKind(label)], hint, x=across(at), y="-2"))
    for at, side, x in ((0, "", "0"), (count // 2, "middle", across(count // 2)), (count - 1, "end", "100%")):
        if side != "middle" or count > 4:
            parts.append(tag("text", side, period.heading(frame["day"].iat[at].date()), x=x, y=str(HEIGHT + 17)))
    plot = tag("svg", "plot", *parts, width="100%", height=str(HEIGHT + 22), role="img", aria_label=title)
    return tag("figure", "", tag("figcaption", "", title), plot)


def lane(states: Sequence[str | None]) -> Html:
    """A cell for each day. A bad one is taller too, so that it shows without colour."""
    size = -(-len(states) // CELLS) or 1
    cells: dict[str, str] = {}
    for start in range(0, len(states), size):
        state = next((each for each in _WORST_FIRST if each in states[start : start + size]), "unknown")
        cells[state] = f"{cells.get(state, '')}M{5 * (start // size)} 5h4"
    bad = sum(each in ("alert", "error") for each in states)
    label = f"{bad} of {len(states)} with a finding or an error"
    paths = (tag("path", str(state), d=path) for state, path in cells.items())
    return _stretched("lane", f"0 0 {5 * -(-len(states) // size)} 10", *paths, role="img", aria_label=label)


def strip(states: Mapping[date, str | None], period: Period) -> Html:
    """A lane, with its first and its last period."""
    ends = (tag("small", "", captions.short(day, period)) for day in (min(states), max(states)))
    return tag("div", "strip", lane(list(states.values())), *ends)


def heat_lanes(frame: pd.DataFrame) -> dict[str, Html]:
    """From `frames.heat_map`, by column. The whole table's is under ""."""
    levels = "level" + (frame["level"].fillna(0) * 4).clip(upper=3).astype(int).astype(str)
    states = frame["status"].where(frame["status"] != "ok", levels)
    return {str(name): lane(each.tolist()) for name, each in states.groupby(frame["column"], sort=False)}


def radar_chart(frame: pd.DataFrame, title: str) -> Html | None:
    """One table over its healthy shape, from `frames.radar`."""
    if not has_shape(frame):
        return None
    axes = frame[frame["score"].notna() | frame["target"].notna()]
    angles = 2 * np.pi * np.arange(len(axes)) / len(axes)
    spokes = _RADIUS * np.column_stack([np.sin(angles), -np.cos(angles)])

    def shape(classes: str, scores: Array) -> Html:
        return tag("polygon", classes, points=" ".join(f"{x:.0f},{y:.0f}" for x, y in spokes * scores[:, None]))

    scores = axes["score"].fillna(0).to_numpy()
    parts = [shape("ring", np.full(len(axes), ring)) for ring in (0.5, 1)]
    if axes["target"].notna().any():
        parts.append(shape("healthy", axes["target"].fillna(1).to_numpy()))
    parts.append(shape("shape", scores))
    for (x, y), axis in zip(spokes * 1.12, axes.to_dict("records"), strict=True):
        side, y = ("middle", y - 14 if y < 0 else y + 8) if abs(x) < 1 else ("end" if x < 0 else "", y - 2)
        score = "unknown" if math.isnan(axis["score"]) else f"{'◆ ' * axis['finding']}{axis['score']:.0%}"
        parts.append(tag("text", side, axis["axis"], x=f"{x:.0f}", y=f"{y:.0f}"))
        hint = tag("title", "", axis["detail"])
        parts.append(tag("text", side + " alert" * axis["finding"], score, hint, x=f"{x:.0f}", y=f"{y + 13:.0f}"))
    plot = tag("svg", "radar", *parts, viewBox="-160 -115 320 230", role="img", aria_label=title)
    elsewhere = [tag("small", "", f"◆ On no axis: {each}") for each in frame["elsewhere"][:1] if each]
    return tag("figure", "", tag("figcaption", "", title), plot, *elsewhere)


def _stretched(classes: str, box: str, *children: Html, **attributes: str) -> Html:
    return tag("svg", classes, *children, viewBox=box, preserveAspectRatio="none", **attributes)


def _runs(known: NDArray[np.bool_]) -> Iterator[list[int]]:
    return (list(run) for is_known, run in groupby(range(len(known)), known.__getitem__) if is_known)


def _steps(heights: Array, width: int) -> str:
    level = groupby(f"{_FINE * each:.0f}" for each in heights)
    return "".join(f"V{height}h{width * len(list(days))}" for height, days in level)


def _ticks(figures: Array, metric: str) -> Array:
    """Round numbers that span the figures, and zero unless they are a minimum or a maximum."""
    known = figures[np.isfinite(figures)]
    known = known if metric_of(metric).exact and len(known) else np.append(known, 0)
    low, high = float(known.min()), float(known.max())
    least = max(abs(high) * 1e-6, 1 if metric_of(metric).is_whole else 1e-300)
    rough = max((high - low or abs(high) or 1) / 4, least)
    power = 10.0 ** math.floor(math.log10(rough))
    step = power * next(each for each in (1, 2, 5, 10) if each * power >= rough * 0.999)
    first = math.floor(low / step)
    return np.array([step * each for each in range(first, max(math.ceil(high / step), first + 1) + 1)])


def _tick_text(value: float, metric: str) -> str:
    unit = metric_of(metric).unit
    if unit is Unit.SHARE:
        return phrases.percent(value, 3)
    power = int(math.log10(abs(value)) // 3) if 1e4 <= abs(value) < 1e15 else 0
    suffix = " d" if unit is Unit.DAYS else " h" if metric == "freshness" else ""
    return phrases.number(value / 1000**power, 6) + ("", "k", "M", "B", "T")[power] + suffix
