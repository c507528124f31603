"""The overview: every table, worst first."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime

import streamlit as st

from healthlib import phrases
from healthlib.model.days import DayRange, Period
from healthlib.model.verdicts import Status
from healthlib.tasks.digest.gathering import RUN_OVERDUE
from healthlib.tasks.status import STRIP_DAYS, Health, Overview, Summary, TableStatus
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, links, text
from healthlib.ui.parts.text import Html, tag

REDRAW_SECONDS = 60  # a page that is left open must not go on showing yesterday's green

_HEADER = ("Status", "Table", "Freshness", "Rows")
_KEY = {"ok": "healthy", "alert": "finding", "error": "error", "learning": "learning", "unknown": "not judged"}


def render(visit: Visit) -> None:
    st.set_page_config(run_every=REDRAW_SECONDS)
    overview, now = visit.known.overview(), visit.monitor.now()
    text.heading(_headline(overview.tables), 1)
    _last_run(overview, now)
    counts = Counter(each.health for each in overview.tables)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        tiles = (
            tag("div", f"hl-tile hl-{each}", tag("b", "", str(n)), badges.word(each)) for each, n in counts.items()
        )
        st.html(tag("div", "hl-tiles", *tiles))
        hint = "Search name, status, reason or owner"
        wanted = links.words(
            "Search", "q", placeholder=hint, icon=":material/search:", label_visibility="collapsed", width=320
        )
    if not (found := [each for each in overview.tables if _matches(each, wanted)]):
        text.notice(f"No table matches '{wanted}'. Clear the search to see all {len(overview.tables)}.")
        return
    periods = {each.table.period for each in found}
    span = f"Last {STRIP_DAYS} {periods.pop() if len(periods) == 1 else 'period'}s"
    header = tag("div", "hl-row hl-head", *(tag("div", "", name) for name in (*_HEADER, span)))
    st.html(tag("div", "", header, *(_row(each, now) for each in found)))
    key = (part for status, words in _KEY.items() for part in (tag("div", "hl-strip", tag("i", f"hl-{status}")), words))
    st.html(tag("div", "hl-key", "Key:", *key))


def _headline(tables: list[TableStatus]) -> str:
    unwell = sum(each.health in (Health.ALERT, Health.ERROR, Health.STALE, Health.WARNING) for each in tables)
    healthy, everything = sum(each.health is Health.OK for each in tables), phrases.plural(len(tables), "table")
    if unwell:
        return f"{unwell} of {everything} {'needs' if unwell == 1 else 'need'} attention"
    if healthy == len(tables):
        return f"All {everything} are healthy" if healthy > 1 else "The table is healthy"
    return f"No findings, but {len(tables) - healthy} of {everything} cannot be judged yet"


def _last_run(overview: Overview, now: datetime) -> None:
    if not (run := overview.last_run):
        times = [each.summary.measured_at for each in overview.tables if each.summary and each.summary.measured_at]
        measured = f"Last measured {badges.ago(max(times), now)}. " if times else ""
        text.caption(f"{measured}The monitor has not run yet: schedule `healthlib alert` to check the tables daily.")
        return
    ran = f"The monitor last ran {badges.ago(run.at, now)}, at {run.at:%Y-%m-%d %H:%M %Z}."
    if now - run.at > RUN_OVERDUE:
        text.notice(f"{ran} Check the schedule of `healthlib alert`.", "warning")
    elif run.exit_code == 2:
        text.notice(
            f"{ran} It could not do all of its job: see the errors here, and unsent messages in Incidents.", "warning"
        )
    else:
        text.caption(ran)


def _matches(status: TableStatus, wanted: str) -> bool:
    table = status.table
    about = (
        table.name,
        table.address,
        table.source,
        table.owner,
        status.health,
        badges.word(status.health),
        status.reason,
    )
    haystack = " ".join(filter(None, about)).casefold()
    return all(word in haystack for word in wanted.casefold().split())


def _row(status: TableStatus, now: datetime) -> Html:
    name, summary = status.table.name, status.summary
    lead = summary.lead if summary and status.health is not Health.STALE else None
    focus = {"column": lead.column, "metric": lead.metric, "day": lead.day} if lead else {}
    remarks = (
        [f"and {phrases.plural(summary.finding_count - 1, 'more finding')}"]
        if lead and summary and summary.finding_count > 1
        else []
    )
    remarks += [f"{mute.check or 'Alerts'} muted through {mute.until}" for mute in status.mutes]
    about = tag(
        "div",
        "",
        tag("a", "hl-link hl-name", name, href=links.url("Table", table=name, **focus)),
        tag("p", "hl-line", text.sentence(phrases.shorten(status.reason, 300))),
        tag("small", "", " · ".join(remarks)),
        *_notices(summary.notices if summary else ()),
    )
    words, remark, late = badges.freshness(status)
    fresh = tag("div", "", tag("span", "hl-late" * late, words), tag("small", "", remark))
    cells = [tag("div", "", badges.pill(status.health)), about, fresh]
    if summary:
        # The strip ends on the day that is due, so that days which nobody judged show as a gap.
        days = DayRange.ending(max([status.table.last_due_day(now), *summary.strip]), STRIP_DAYS, status.table.step)
        cells += [_sparkline(summary.rows, status.table.step), _strip(summary, days)]
    return tag("div", "hl-row", *cells)


def _notices(notices: Sequence[str]) -> list[Html]:
    """In small print, as they are no faults. All but the first are folded away."""
    lines = [tag("small", "", f"Notice: {each}") for each in notices]
    more = tag("summary", "hl-quiet", phrases.plural(len(lines) - 1, "more notice"))
    return [lines[0], tag("details", "", more, *lines[1:])] if len(lines) > 1 else lines


def _sparkline(rows: dict[date, int], period: Period) -> Html:
    """The line is a box cut to shape, as Streamlit takes SVG out of HTML."""
    if not rows:
        return tag("small", "", "None stored")
    days, top = sorted(rows), max(*rows.values(), 1)
    span = max((days[-1] - days[0]).days, 1)
    points = [(100 * (day - days[0]).days / span, 94 - 88 * rows[day] / top) for day in days]
    points = points if len(points) > 1 else [(0, points[0][1]), (100, points[0][1])]

    def cut(corners: list[tuple[float, float]]) -> str:
        return f"clip-path:polygon({','.join(f'{x:.1f}% {y:.0f}%' for x, y in corners)})"

    line = tag("div", "", style=cut([*points, *((x, y + 7) for x, y in reversed(points))]))
    when = "on" if period.name == "day" else "in"
    area = tag("div", "hl-spark", line, style=cut([*points, (100, 100), (0, 100)]))
    return tag("div", "", area, tag("small", "", f"{rows[days[-1]]:,} {when} {badges.short(days[-1], period)}"))


def _strip(summary: Summary, days: DayRange) -> Html:
    marks = []
    for day in days:
        status = summary.strip.get(day)
        bad, title = (
            status in (Status.ALERT, Status.ERROR),
            f"{badges.heading(day, days.period)}: {badges.word(status)}",
        )
        link = links.url("Table", table=summary.table, day=day) if bad else ""
        marks.append(tag("a" if bad else "i", f"hl-{status or 'unknown'}", title=title, href=link))
    return tag("div", "hl-strip", *marks)
