"""An incident's card: all that a reader needs to know of it, and all that an editor can do about it."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from functools import lru_cache
from itertools import groupby

import streamlit as st

from healthlib import phrases
from healthlib.checks.ranking import distinct
from healthlib.config import Config, Table
from healthlib.incidents.accepting import can_accept, fixed_rules, still_fires
from healthlib.incidents.health import Health
from healthlib.model.days import DayRange, listed, local_day, runs
from healthlib.model.findings import Ending
from healthlib.model.verdicts import LabelKind, Status, Verdict
from healthlib.notify import channels, wording
from healthlib.tasks import captions, incident_views, tuning
from healthlib.tasks.incident_views import IncidentView
from healthlib.tasks.rows.statements import may_have_rows
from healthlib.tasks.timeline import timeline
from healthlib.ui import frame
from healthlib.ui.cache import Known
from healthlib.ui.frame import Visit
from healthlib.ui.parts import acking, badges, labelling, links, muting, rows, text
from healthlib.ui.parts.text import Html, tag

SHOWN_FINDINGS = 3
LISTED_FINDINGS = 200

_ENDINGS = {
    Ending.RECOVERED: ("ok", "✓ Recovered"),
    Ending.CHECKED: ("ok", "✓ Can be checked again"),
    Ending.WARNING: ("warning", "Only a warning now"),
    Ending.SETTLED: ("warning", "↦ Settled at a new normal"),
    Ending.LABELLED: ("ok", "✓ Accepted by a label"),
    Ending.UNREPAIRED: ("ok", "✓ Over"),
    Ending.MISTIMED: ("ok", "Withdrawn: wrong clock"),
    Ending.WITHDRAWN: ("ok", "Withdrawn: young data"),
    Ending.UNWATCHED: ("unchecked", "No longer watched"),
}


def of_link(visit: Visit, table: str) -> IncidentView | None:
    """Draw the incident that the link is about, or else the table's open one. Returns what was drawn."""
    stored = _stored(visit.known, table, _today(visit, table))
    view = incident_views.linked(stored, links.get_day("day"), links.get("column"), links.get("metric"))
    is_unwell = visit.known.overview(table).tables[0].health in (Health.ALERT, Health.ERROR)
    if (not view or view.is_open) and (is_unwell or any(each.is_open for each in stored)):
        view = present(visit, table)
    if view:
        with st.container(border=True):
            card(visit, view, named=False)
    return view


def present(visit: Visit, table: str) -> IncidentView | None:
    return _present(visit.known, table, _today(visit, table))


def card(visit: Visit, view: IncidentView, named: bool = True) -> None:
    """Its table is `named` where the page is not that table's."""
    incident, shown = view.incident, wording.leading(distinct(view.findings))[:SHOWN_FINDINGS]
    name = "Incident" if view.is_open or not view.is_stored else "Past incident"
    name = _link(visit.config, incident.table, shown[0]) if named else name
    title = tag("div", "hl-title", tag("h3", "hl-heading", name), *_pills(view))
    lines = (tag("p", "hl-line" + " hl-lead" * (each is shown[0]), text.sentence(each.message)) for each in shown)
    facts = (tag("div", "", tag("dt", "", term), tag("dd", "", said)) for term, said in _facts(visit, view) if said)
    st.html(tag("div", "hl-incident", title, *lines, tag("dl", "hl-terms", *facts), _details(visit.config, view)))
    for reason in dict.fromkeys(each.error for each in view.unsent if each.error and not view.is_muted):
        text.notice(f"A message is waiting to be sent. {reason} The next `healthlib alert` tries again.", "warning")
    if visit.can_edit and incident.table in visit.config.tables:
        _actions(visit, view)


def _pills(view: IncidentView) -> Iterator[Html]:
    if view.is_open:
        is_error = view.findings[0].status is Status.ERROR
        yield badges.pill("error", "✕ Could not be checked") if is_error else badges.pill("alert", "◆ Open")
    elif view.still_bad:
        yield badges.pill("warning", f"Ended, with bad {view.period.name}s left")
    else:
        yield badges.pill(*_ENDINGS[view.incident.ending or Ending.RECOVERED])
    if view.mutes:
        yield badges.pill("unchecked", "Muted" if view.is_muted else "Partly muted")
    for kind in dict.fromkeys(each.kind for each in view.labels):
        yield badges.pill("info", labelling.NAMES[kind])


def _facts(visit: Visit, view: IncidentView) -> Iterator[tuple[str, str]]:
    config, incident, days, period = visit.config, view.incident, view.days, view.period
    length = phrases.plural(len(days), period.name)
    first = f"{days.first:%a} {days.first}" if period.name == "day" else period.title(days.first)
    yield ("Since", f"{first} ({length})") if view.is_open else ("When", f"{days} ({length})")
    if view.is_open and incident.table in config.tables:
        ack = incident.ack or (visit.known.status(incident.table).ack if incident.cause else None)
        yield "Who", ack.described(visit.monitor.now()) if ack else ""
        if any(label.kind is LabelKind.NEW_NORMAL for label in view.labels):
            yield "Still fires", _fixed(config.tables[incident.table], view)
    segments = (f"{column} = {value}" for each in view.findings for column, value in (each.segment or {}).items())
    yield "Where", wording.names(list(segments))
    whys = dict.fromkeys(filter(None, map(incident.why_of, view.findings)))
    yield "Why", "\n".join(x.headline + f" Found for {period.title(x.day)}." * (len(days) > 1) for x in whys)
    yield "Upstream", _tables("It comes from ", list(dict.fromkeys(incident.explained.values())))
    yield "Downstream", _downstream(config, view)
    yield "Still bad", listed(view.still_bad, 6)
    for label, same in groupby(view.labels, labelling.describe):
        yield "Label", f"{label}, {listed(runs((each.day for each in same), period))}"
    held = ["A message is held back. What is still wrong when the mute ends is told then."] * any(
        x.held for x in view.unsent
    )
    yield "Muted", "\n".join([*map(muting.describe, view.mutes), *held])
    yield "Sent", _sent(config, view)
    if not view.is_stored:
        yield "Next", text.sentence(f"The next `healthlib alert` {'opens' if view.is_open else 'closes'} it.")


def _fixed(table: Table, view: IncidentView) -> str:
    """The checks that a new normal does not move, each with the way to it."""
    said: list[str] = []
    for finding in fixed_rules(table, view.findings):
        checks = tuning.written(table, finding.column, finding.metric, "limit")
        where = {"table": table.name, "column": finding.column, "metric": finding.metric, "rule": "limit"}
        link = tag(
            "a", "hl-link", "Change it in the backtest", href=links.url("Backtest", **where, written=finding.check)
        )
        said += [f"{still_fires(finding)} ", link if finding.check in checks else "Change it in the config", ".\n"]
    return tag("span", "", *said) if said else ""


def _downstream(config: Config, view: IncidentView) -> Html:
    exposures = wording.names(wording.exposures(config, [view.incident.table, *view.reached, *view.built_from]))
    built = wording.names(wording.with_parts(view.built_from, [*view.reached, *view.unwell]))
    parts = (
        _tables(f"It {'has' if view.is_open else 'had'} reached ", view.reached),
        built and f"Built from it: {built}. ",
        exposures and f"Exposures affected: {exposures}. ",
        _tables("There are findings or errors too in ", view.unwell),
        _tables("Not seen so far in ", view.spared),
    )
    return Html(tag("span", "", *parts) if any(parts) else "")


def _tables(lead: str, names: Sequence[str]) -> Html:
    shown = ", ".join(tag("a", "hl-link", x, href=links.url("Table", table=x)) for x in names[: wording.MAX_NAMES])
    rest = len(names) - wording.MAX_NAMES
    return Html(f"{lead}{shown}{f' and {rest} more' * (rest > 0)}. " if names else "")


def _sent(config: Config, view: IncidentView) -> str:
    """The latest message that each channel took."""
    latest = {channels.title_of(config, each.channel): each for each in view.deliveries}
    if latest:
        return "\n".join(
            f"{name}, {_time(config, view, each.sent_at)}" + ": only the headline was taken" * each.is_headline
            for name, each in latest.items()
        )
    if view.incident.cause:
        return f"With the incident of {view.incident.cause}"
    if any(each.printed for each in view.unsent):
        return "Nothing, as no channel is set up"
    return "Nothing yet" if view.is_open and not view.is_muted else "Nothing"


def _details(config: Config, view: IncidentView) -> Html:
    findings = view.findings[:LISTED_FINDINGS]
    found = [tag("li", "", _link(config, captions.heading(x.day, view.period), x), "  ", x.message) for x in findings]
    count = len(view.findings)
    found += [tag("li", "", f"and {count - len(found)} more")] if count > len(found) else []
    happened = [
        tag(
            "li",
            "",
            tag("b", "", x.title),
            " ",
            tag("small", "", _time(config, view, x.at) if x.at else None),
            tag("p", "hl-line", x.text),
        )
        for x in reversed(timeline(view, config))
    ]
    lists = {phrases.plural(count, "finding"): found, "Timeline": happened}
    parts = (tag("details", "", tag("summary", "", name), tag("ul", "hl-list", *x)) for name, x in lists.items() if x)
    return tag("div", "hl-details", *parts)


def _actions(visit: Visit, view: IncidentView) -> None:
    incident, table = view.incident, visit.config.table(view.incident.table)
    is_new = view.is_open and not view.is_stored  # and so has no key yet
    key = f"{table.name} {'new' if is_new else incident.key}"
    found = [each for each in view.findings if each.status is Status.ALERT]
    with st.container(horizontal=True):
        if view.is_open and view.is_stored and not incident.cause:
            acking.controls(visit, view, key)
        wants_rows = any(may_have_rows(table, x) for x in found) and visit.button("Show the rows", f"rows {key}")
        if view.is_open and (acceptable := [each for each in found if can_accept(table, each)]):
            _accept(visit, view, acceptable, key)
        # Lost or rewritten days are not those of the incident, so a label on these would not accept them.
        if any(not each.kind.is_of_the_past for each in found) and (view.is_open or view.still_bad):
            with st.popover("Mark as expected", icon=":material/check:", key=frame.fresh_key(f"expecting {key}")):
                once = "Unusual but fine, such as a sale. Later days are still compared with the days before it."
                text.caption(f"From {view.period.title(view.days.first)}. {view.period.reword(once)}")
                labelling.form(visit, table.name, view.days, LabelKind.EXPECTED, key, "Save as expected")
        if view.is_open and not view.is_muted:
            muting.popover(
                visit, table.name, (x for each in view.findings for x in (each.column, each.check) if x), key
            )
        muting.removal(visit, view.mutes, key)
        labelling.popover(visit, table.name, view.days, view.labels, key)
        labelling.removal(visit, view.labels, key)
    if wants_rows:
        rows.show(visit, found)


def _accept(visit: Visit, view: IncidentView, findings: Sequence[Verdict], key: str) -> None:
    starts, period = sorted({each.since or each.day for each in findings}), view.period
    with st.popover("Accept the change", icon=":material/trending_flat:", key=frame.fresh_key(f"accepting {key}")):
        day = starts[0]
        if len(starts) > 1:
            day = st.selectbox("From", starts, format_func=period.title, key=frame.fresh_key(f"from {key}"))
        text.caption(
            f"From {period.title(day)} on, the table as it is now is the new normal."
            + " What began later stays open." * (day < starts[-1])
        )
        for finding in fixed_rules(visit.config.table(view.incident.table), view.findings):
            text.caption(still_fires(finding))
        labelling.form(visit, view.incident.table, DayRange(day, day, period), LabelKind.NEW_NORMAL, key, "Accept")


def _link(config: Config, words: str, finding: Verdict) -> str:
    if finding.table not in config.tables:
        return words
    view = {"table": finding.table, "column": finding.column, "metric": finding.metric, "day": finding.day}
    return tag("a", "hl-link", words, href=links.url("Table", **view))


def _time(config: Config, view: IncidentView, moment: datetime) -> str:
    return f"{moment.astimezone(config.tables.get(view.incident.table, config).zone):%Y-%m-%d %H:%M %Z}"


def _today(visit: Visit, name: str) -> tuple[date, date]:
    """What an answer depends on of the clock."""
    table, now = visit.config.table(name), visit.monitor.now()
    return table.last_due_day(now), local_day(now, table.zone)


@lru_cache(maxsize=8)
def _stored(known: Known, table: str, _today: tuple[date, date]) -> list[IncidentView]:
    return incident_views.incidents(known.monitor, [table])


@lru_cache(maxsize=32)
def _present(known: Known, table: str, _today: tuple[date, date]) -> IncidentView | None:
    return incident_views.present(known.monitor, table)
