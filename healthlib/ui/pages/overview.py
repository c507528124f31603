"""The overview: every table, worst first, and those with one cause in one row."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from itertools import groupby

import streamlit as st

from healthlib import phrases
from healthlib.incidents.health import STRIP_DAYS, Health
from healthlib.markup import Html, sentence, tag
from healthlib.model.days import DayRange, Period
from healthlib.model.verdicts import Status
from healthlib.tasks import captions
from healthlib.tasks.captions import word
from healthlib.tasks.digest.gathering import RUN_OVERDUE
from healthlib.tasks.status import Group, Overview, TableStatus
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, links, text

LINKED_RUNS = 3  # of bad days, under a table's strip

_HEADER = ("Status", "Table", "Freshness", "Rows")
_KEY = {
    "ok": "healthy",
    "alert": "finding",
    "error": "error",
    "stale": "out of date, or built from harm",
    "learning": "learning",
    "unknown": "not judged",
}


def render(visit: Visit) -> None:
    overview, now = visit.known.overview(), visit.monitor.now()
    text.heading(overview.headline, 1)
    _last_run(overview, now)
    if not (found := _filtered(overview)).tables:
        clear = tag("a", "hl-link", f"Show all {len(overview.tables)}", href=links.url(""))
        st.html(tag("p", "hl-line hl-taps", "No table fits these filters. ", clear))
        return
    [(period, _)] = Counter(each.table.period for each in found.tables).most_common(1)
    header = tag("div", "hl-row hl-head", *(tag("div", "", x) for x in (*_HEADER, f"Last {STRIP_DAYS} {period}s")))
    key = (part for state, words in _KEY.items() for part in (tag("i", f"hl-mark hl-{state}"), words))
    rows = (_row(each, period, now) for each in found.groups)
    st.html(tag("div", "", header, *rows, tag("div", "hl-key", "Key:", *key)))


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


def _filtered(overview: Overview) -> Overview:
    tables = [each.table for each in overview.tables]
    tiles = st.container()
    with st.container(horizontal=True):
        hint = "Search names, findings and people"
        words = links.words("Search", "q", placeholder=hint, label_visibility="collapsed", width=320)
        chosen_tag = _filter("tag", {name for table in tables for name in table.tags})
        owner = _filter("owner", {name for table in tables for name in table.owner})
    found, state = overview.filtered("", chosen_tag, owner, words), links.get("state") or ""
    counts = Counter(each.health for each in found.tables)
    shown = [each for each in Health if counts[each] or each == state]

    def tile(name: str, label: str, count: int) -> Html:
        """A press on the chosen one undoes the choice."""
        link = links.url("", **links.view() | {"state": name * (name != state)})
        current = "true" if name == state else ""
        return tag("a", f"hl-tile hl-{name or 'all'}", tag("b", "", str(count)), label, href=link, aria_current=current)

    each_state = (tile(each, word(each), counts[each]) for each in shown)
    tiles.html(tag("div", "hl-tiles", *each_state, tile("", "All", len(found.tables)) if state else None))
    return found.filtered(state)


def _filter(name: str, values: set[str]) -> str:
    if not values and not links.get(name):
        return ""
    options, everything = ["", *sorted(values, key=str.casefold)], f"All {name}s"
    return links.choice(
        name.capitalize(), name, options, "", lambda x: x or everything, label_visibility="collapsed", width=155
    )


def _row(group: Group, usual_period: str, now: datetime) -> Html:
    status = group.lead
    table, summary = status.table, status.summary
    reason = sentence(phrases.shorten(status.reason, 300))
    about = tag(
        "div",
        "hl-about",
        _name(status, "hl-name"),
        tag("p", "hl-line" + " hl-quiet" * (status.health is Health.OK), reason),
        tag("small", "", remarks) if (remarks := " · ".join(captions.remarks(status, now))) else None,
        _others(group),
        *_notices(status.notices),
    )
    words, remark, late = badges.freshness(status)
    fresh = tag("div", "", tag("span", "hl-late", words) if late else words, tag("small", "", remark))
    cells = [tag("div", "", badges.pill(status.health)), about, fresh]
    if summary:
        cells += [_sparkline(summary.rows, table.step), _strip(status, usual_period)]
    return tag("div", "hl-row", *cells)


def _name(status: TableStatus, classes: str = "") -> Html:
    """A link that opens the table at its finding."""
    lead, name = status.lead, status.table.name
    focus = {"column": lead.column, "metric": lead.metric, "day": lead.day} if lead else {}
    return tag("a", f"hl-link {classes}", name, href=links.url("Table", table=name, **focus))


def _others(group: Group) -> Html | None:
    if not (others := group.others):
        return None
    how = "downstream" if all(each.cause for each in others) else "with the same cause"
    names = phrases.shorten(", ".join(each.table.name for each in others), 70)
    summary = tag("summary", "", f"{phrases.plural(len(others), 'more table')} {how}: {names}")
    entries = (tag("li", "", _name(each), " ", sentence(phrases.shorten(each.reason, 200))) for each in others)
    return tag("details", "hl-more", summary, tag("ul", "hl-list hl-whole", *entries))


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
    points = [(100 * (day - days[0]).days // span, 94 - 88 * rows[day] // top) for day in days]
    points = points if len(points) > 1 else [(0, points[0][1]), (100, points[0][1])]
    upper, lower = ",".join(f"{x}% {y}%" for x, y in points), ",".join(f"{x}% {y + 7}%" for x, y in points[::-1])
    line = tag("div", "", style=f"clip-path:polygon({upper},{lower})")
    area = tag("div", "hl-spark", line, style=f"clip-path:polygon({upper},100% 100%,0 100%)")
    when = "on" if period.name == "day" else "in"
    return tag("div", "", area, tag("small", "", f"{rows[days[-1]]:,} {when} {captions.short(days[-1], period)}"))


def _strip(status: TableStatus, usual_period: str) -> Html:
    """A run of like days is one element, which the style cuts up. Days are too thin to tap, so links follow."""
    table, marks, bad = status.table, [], []
    for (_, state), same in groupby(status.strip.items(), lambda each: (type(each[1]), each[1])):
        days = [day for day, _ in same]
        run = DayRange(days[0], days[-1], table.step)
        marks.append(
            tag("i", f"hl-mark hl-{state or 'unknown'}", title=f"{run}: {word(state)}", style=f"flex:{len(days)}")
        )
        if state is Status.ALERT or state is Status.ERROR:
            bad.append(tag("a", "hl-link", captions.span(run), href=links.url("Table", table=table.name, day=run.last)))
    if len(bad) > LINKED_RUNS:
        everything = links.url("Table", table=table.name, section="findings")
        bad = [tag("a", "hl-link", f"{len(bad) - LINKED_RUNS + 1} more", href=everything), *bad[1 - LINKED_RUNS :]]
    unit = f"{STRIP_DAYS} {table.period}s" * (table.period != usual_period)
    below = tag("small", "hl-taps", unit, *bad) if unit or bad else None
    return tag("div", "hl-days", tag("div", "hl-strip", *marks), below)
