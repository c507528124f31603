"""The incidents page: open and past incidents, with what was found, sent and said; and mutes."""

from datetime import datetime

import streamlit as st

from healthlib import phrases
from healthlib.incidents.records import Ending, Incident
from healthlib.model.days import DAILY, DAY, DayRange, local_day
from healthlib.model.verdicts import Verdict
from healthlib.tasks import triage
from healthlib.tasks.incident_views import IncidentView, incidents
from healthlib.tasks.lineage import around
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, labelling, lineage, links, pickers, text
from healthlib.ui.parts.text import Html, tag

PAGE_SIZE = 20

_ENDINGS = {
    Ending.RECOVERED: ("ok", "✓ Recovered"),
    Ending.SETTLED: ("warning", "↦ Settled at a new normal"),
    Ending.LABELLED: ("ok", "✓ Explained by a label"),
    Ending.UNREPAIRED: ("warning", "Ended, with bad days left"),
    Ending.WITHDRAWN: ("ok", "Withdrawn: young data"),
    Ending.UNWATCHED: ("unchecked", "No longer watched"),
}


def render(visit: Visit) -> None:
    with pickers.bar():
        text.heading("Incidents", 1)
        names = ["", *sorted(visit.config.tables, key=str.casefold)]
        table = links.choice("Table", "table", names, "", lambda each: each or "All tables", ["page"], width=300)
    views = incidents(visit.monitor, [table] if table else None)
    views = views if table else [each for each in views if not each.incident.cause]  # those are drawn with their cause
    if not views:
        text.notice(
            "There are no incidents. `healthlib alert` opens one when it has a finding, so schedule it if you have "
            "not. The Table page shows what the checks say of earlier days."
        )
    else:
        pages = [str(number + 1) for number in range(-(-len(views) // PAGE_SIZE))]
        page = int(links.choice("Page", "page", pages, "1", width=120)) if len(pages) > 1 else 1
        shown = views[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        for title, is_open in (("Open", True), ("Past", False)):
            if group := [each for each in shown if (each.incident.closed_at is None) == is_open]:
                text.heading(f"{title} ({sum((each.incident.closed_at is None) == is_open for each in views)})", 2)
            for view in group:
                with st.container(border=True):
                    _incident(visit, view)
                    if is_open and (graph := around(view.incident, visit.config)):
                        lineage.draw(graph, visit.monitor, view.incident.table)
    _mutes(visit, table)


def _incident(visit: Visit, view: IncidentView) -> None:
    incident = view.incident
    period = table.step if (table := visit.config.tables.get(incident.table)) else DAILY
    is_open, days = incident.closed_at is None, DayRange(incident.day, max(incident.day, incident.last_day), period)
    lead = (incident.findings if is_open else incident.first_findings)[0]
    tone, state = ("alert", "◆ Open") if is_open else _ENDINGS[incident.ending or Ending.RECOVERED]
    title = tag("h3", "hl-heading", _link(incident.table, lead))
    span = tag("span", "hl-quiet", f"{days} · {phrases.plural(len(days), period.name)}")
    about, actions = st.columns([5, 2])
    with about:
        heading = tag("div", "hl-title", title, badges.pill(tone, state), span)
        st.html(tag("div", "hl-incident", heading, tag("p", "hl-line", text.sentence(lead.message)), _details(view)))
    if any(each.held for each in view.unsent):
        text.notice("A mute has held back a message. What is still wrong when the mute ends is told then.")
    for reason in dict.fromkeys(each.error or "No webhook is set." for each in view.unsent if not each.held):
        text.notice(f"A message is waiting to be sent. {reason} The next `healthlib alert` tries again.", "warning")
    if visit.can_edit and incident.table in visit.config.tables:
        key = f"{incident.table} {incident.key}"
        with actions.container(horizontal=True, horizontal_alignment="right"):
            labelling.removal(visit, incident.table, view.labels, key)
            if is_open:
                _mute_popover(visit, incident.table, key, incident)
            labelling.popover(visit, incident.table, days, key)


def _details(view: IncidentView) -> Html:
    incident = view.incident
    findings = list(dict.fromkeys((*incident.first_findings, *incident.findings)))
    found = [tag("li", "", _link(str(each.day), each), "  ", each.message) for each in findings]
    if (more := incident.finding_count - len(incident.findings)) > 0:
        found.append(tag("li", "", f"and {more} more"))
    sent = [
        tag("li", "", tag("b", "", f"{_time(each.sent_at)}, {each.news}"), tag("p", "hl-line", each.preview))
        for each in view.deliveries
    ]
    labels = [tag("li", "", f"{each.day}  {labelling.describe(each)}") for each in view.labels]
    life = f"Opened {_time(incident.opened_at)}" + (
        f", closed {_time(incident.closed_at)}" if incident.closed_at else ""
    )
    affected = [tag("li", "", name) for name in incident.affected]
    unsent = f". It was told with the incident of {incident.cause}." if incident.cause else ". No message was sent."
    parts = (
        tag("details", "", tag("summary", "", phrases.plural(len(items), *nouns)), tag("ul", "hl-list", *items))
        for items, nouns in (
            (found, ["finding"]),
            (affected, ["table affected", "tables affected"]),
            (sent, ["delivery", "deliveries"]),
            (labels, ["label"]),
        )
        if items
    )
    return tag("div", "hl-details", *parts, tag("p", "hl-line hl-quiet", life, "." if sent else unsent))


def _mutes(visit: Visit, table: str) -> None:
    text.heading("Mutes", 2)
    mutes = [each for each in triage.mutes(visit.monitor) if table in ("", each.table)]
    text.caption(
        "A mute keeps every channel quiet. The checks go on, and their findings still show here."
        + " None is in force." * (not mutes)
    )
    for mute in mutes:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            note = f": {mute.note}" if mute.note else ""
            text.line(f"{mute.table}, {mute.check or 'all checks'}, through {mute.until}{note}")
            if visit.button("Unmute", f"unmute {mute.table} {mute.key}"):
                visit.monitor.history.write(delete=[mute])
                frame.redraw("Unmuted.")
    if table and visit.can_edit:
        _mute_popover(visit, table, "table")
    elif visit.can_edit:
        text.caption("To mute a table ahead of time, choose it above.")


def _mute_popover(visit: Visit, table: str, key: str, incident: Incident | None = None) -> None:
    today = local_day(visit.monitor.now(), visit.config.table(table).zone)
    if incident:
        parts = [name for each in incident.findings for name in (each.column, each.check) if name]
    else:
        parts = triage.mutable(visit.monitor, table)
    with st.popover("Mute", icon=":material/notifications_off:", key=frame.fresh_key(f"muting {key}")):
        options = ["", *dict.fromkeys(parts)]
        part = st.selectbox("What", options, format_func=lambda each: each or "The whole table", key=f"what {key}")
        until = st.date_input("Through", today + 7 * DAY, min_value=today, format="YYYY-MM-DD", key=f"until {key}")
        note = st.text_input("Note", max_chars=triage.MAX_NOTE, key=f"mute note {key}")
        if visit.button("Save mute", f"mute {key}", primary=True):
            triage.mute(visit.monitor, table, until, part or None, note)
            frame.redraw("Muted.")


def _link(words: str, finding: Verdict) -> Html:
    view = {"table": finding.table, "column": finding.column, "metric": finding.metric, "day": finding.day}
    return tag("a", "hl-link", words, href=links.url("Table", **view))


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M %Z}"
