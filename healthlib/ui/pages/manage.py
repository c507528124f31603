"""The page that adds, renames and removes tables."""

import os
import re
from collections import Counter
from datetime import date
from typing import Any

import streamlit as st

from healthlib import phrases
from healthlib.config import config_path, renaming
from healthlib.config.engines import engines, examples
from healthlib.errors import ConfigError, HealthlibError
from healthlib.privacy.shapes import may_hold_secret
from healthlib.tasks import captions, upkeep
from healthlib.tasks.add import adding, wording
from healthlib.tasks.add.choices import OPTIONS, Choices, Group, respelt
from healthlib.tasks.add.places import unquoted
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile.wording import remarks
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, coverage, links, text
from healthlib.ui.parts.text import tag
from healthlib.ui.parts.work import Work

_ACROSS = 3  # fields in a row
_WHERE, _SECRET, _MORE = "File or database", "Or an address with a password", "More options"


def render(visit: Visit) -> None:
    text.heading("Add a table", 1)
    if not visit.can_edit:
        text.notice("Only editors can add, rename or remove a table. Ask one, or run `healthlib add` on the server.")
        return
    with st.container(border=True):
        if add_form():
            frame.redraw("Added.")
    if report := Work.of("add").result:
        _report(report)
    unwatched = st.container()
    if names := sorted(visit.config.tables, key=str.casefold):
        left, right = st.columns(2)
        with left.container(border=True, height="stretch"):
            _rename(visit, names)
        with right.container(border=True, height="stretch"):
            _remove(visit, names)
    if visit.config.tables or visit.config.settings.sources:
        with unwatched.container(border=True):  # last, as a source may be slow to answer
            _coverage(visit)


def _coverage(visit: Visit) -> None:
    """The form above shows the work and how it ends."""
    if (table := coverage.render(visit)) and (where := table.where):
        path = visit.config.path
        Work.of("add").start(lambda progress: adding.add(where, table.choices, path, None, progress))
        st.rerun()


def add_form() -> bool:
    """For editors only. Returns whether a table was added."""
    work, path = Work.of("add"), config_path()
    plain, masked = work.key("where"), work.key("secret")

    def mask() -> None:
        if may_hold_secret(typed := st.session_state[plain]) and not os.path.lexists(unquoted(typed)):
            st.session_state.update({plain: "", masked: typed})

    left, right = st.columns([2, 1])
    places = [
        left.text_input(_WHERE, placeholder="orders.csv", key=plain, autocomplete="off", on_change=mask),
        right.text_input(_SECRET, type="password", key=masked, autocomplete="off"),
    ]
    kinds = ", ".join(["a glob", *examples(), "a source of the config"])
    text.caption(f"A file on the machine that serves this page, {kinds}, or dbt's target/manifest.json.")
    given = _fields(work, Group.MAIN)
    with st.expander(_MORE):
        for group in list(Group)[1:]:
            text.heading(group, 4)
            given |= _fields(work, group)
    if st.button("Add and measure", key=work.key("add"), type="primary"):
        work.start(lambda progress: adding.add(_one_of(places), Choices.of(given), path, None, progress))
    if work.finish("Measuring its past days"):
        return True
    if work.error:
        field = _SECRET if places[1].strip() else _WHERE
        said = _with_field_names(work.error).replace(adding.GIVEN, f"the address in “{field}”")
        is_folded = any(f"“{each.label}”" in said for each in OPTIONS.values() if each.group is not Group.MAIN)
        text.notice(said + f" See “{_MORE}”." * is_folded, "error")
    return False


def _one_of(places: list[str]) -> str:
    if len(filled := list(filter(str.strip, places))) != 1:
        raise ConfigError(f"Fill in “{_WHERE}” or the field beside it{', not both' * bool(filled)}.")
    # Errors repeat what they take for a path or a name, and never what an engine knows as its address.
    secret = unquoted(places[1])
    if secret and not any(engine.parse(secret) for engine in engines() if not engine.local):
        raise ConfigError(
            "The masked field takes a database's whole address, with its password in it. "
            f"For a file, a bucket or a source of the config, use “{_WHERE}”."
        )
    return filled[0]


def _fields(work: Work, group: Group) -> dict[str, Any]:
    """None for a field that is left empty."""
    options, given = {name: each for name, each in OPTIONS.items() if each.group is group}, dict[str, Any]()
    count = sum(each.kind is not bool for each in options.values())
    cells = (cell for start in range(0, count, _ACROSS) for cell in st.columns(_ACROSS)[: count - start])
    boxes = None
    for name, option in sorted(options.items(), key=lambda pair: pair[1].kind is bool):
        about: dict[str, Any] = {"label": option.label, "key": work.key(name), "help": option.help.replace("*", r"\*")}
        if option.kind is bool:
            boxes = boxes or st.container(horizontal=True)
            given[name] = boxes.checkbox(**about)
        elif option.kind is int:
            given[name] = next(cells).number_input(**about, value=None, min_value=0, step=1)
        elif option.kind is list:
            typed = next(cells).text_input(**about, placeholder="one, or several with commas")
            given[name] = list(filter(None, map(str.strip, typed.split(","))))
        else:
            typed = next(cells).text_input(**about, placeholder="YYYY-MM-DD" if option.kind is date else None)
            given[name] = typed.strip() or typed * (name == "delimiter") or None  # which may be a space
    return given


def _with_field_names(message: str) -> str:
    named = respelt(message, lambda name: f"“{OPTIONS[name].label}”")
    return re.sub(r"\b([Pp])ass (?=(?:another )?“)", lambda found: "Use " if found[1] == "P" else "use ", named)


def _report(report: adding.AddReport) -> None:
    for variable in report.exports:
        text.notice(f"The password was not saved. Set {variable} wherever healthlib runs, here too.", "warning")
    if problems := wording.problems(report):
        text.notice(_with_field_names("\n".join(problems)), "error")
    if report.is_project:
        text.caption("\n".join(wording.of_the_rest(report)))
    if report.month:
        text.caption(str(report.month))
    if report.already:
        text.caption(f"Already watched: {phrases.shorten(', '.join(report.already), 600)}.")
    if wording.is_brief(report):
        with st.container(border=True):
            _summary(report.added)
        return
    for added in report.added:
        with st.container(border=True):
            title = tag("h3", "hl-heading", f"Added {added.table.name}")
            st.html(tag("div", "hl-title", title, badges.pill(added.summary.health)))
            profiled, period = added.profiled, added.table.period
            span = f"{'on' if period == 'day' else 'in'} {phrases.plural(profiled.day_count, period)}"
            billed = f", for {phrases.size(profiled.bytes_billed)} billed" * bool(profiled.bytes_billed)
            text.caption(f"Measured {phrases.plural(profiled.rows, 'row')} {span}{billed}.")
            if doubts := remarks(profiled.state):
                text.notice("\n".join(doubts), "warning" if profiled.state.undated_rows else "info")
            text.line(_with_field_names("\n".join(added.reasons)))
            text.line("\n".join(wording.first_look(added)))
            frame.page_link("Table", "Open it", table=added.table.name)


def _summary(added: list[adding.Added]) -> None:
    """Those that need a look come first."""
    told = {each.table.name: wording.in_brief(each) for each in added}
    added = sorted(added, key=lambda each: (not each.summary.health.needs_attention, len(told[each.table.name]) < 2))
    text.heading(f"Added {phrases.plural(len(added), 'table')}")
    counts = Counter(each.summary.health for each in added)
    st.html(tag("div", "hl-title", *(badges.pill(each, f"{captions.word(each)} {n}") for each, n in counts.items())))
    items = (
        tag(
            "li",
            "",
            tag("a", "hl-link", each.table.name, href=links.url("Table", table=each.table.name)),
            " ",
            badges.pill(each.summary.health),
            tag("p", "hl-line", "\n".join(told[each.table.name])),
        )
        for each in added
    )
    st.html(tag("ul", "hl-list hl-tall", *items))


def _rename(visit: Visit, names: list[str]) -> None:
    work, path = Work.of("rename"), visit.config.path
    text.heading("Rename a table")
    with st.form(work.key("form"), border=False):
        old = st.selectbox("Table", names, index=None, key=work.key("old"))
        new = st.text_input("New name", key=work.key("new")).strip()
        text.caption("Its history, labels, checks and incidents go with it, and old links lead to it.")
        if st.form_submit_button("Rename"):
            if old:
                work.start(lambda _: upkeep.rename(Monitor.open(path), old, new))
            else:
                work.error = "Choose the table first."
    _outcome(work, "Renaming", "Renamed")


def _remove(visit: Visit, names: list[str]) -> None:
    work, path = Work.of("remove"), visit.config.path
    text.heading("Stop watching tables")
    chosen = st.multiselect("Tables", names, key=work.key("tables"))
    # The keys hold the names, so that a click confirms only what was shown.
    with st.popover("Remove…", disabled=not chosen, key=work.key(f"question {chosen}")):
        try:
            if chosen:
                text.line(
                    f"Stop watching {phrases.shorten(', '.join(chosen), 600)}? Open incidents are closed, and the "
                    "history keeps what was measured. The config changes so:"
                )
                text.listing(renaming.removed(visit.config, chosen).diff)
                count = phrases.plural(len(chosen), "table")
                if st.button(f"Yes, remove {count}", key=work.key(f"confirm {chosen}"), type="primary"):
                    work.start(lambda _: upkeep.remove(Monitor.open(path), chosen))
        except HealthlibError as error:
            text.notice(str(error), "error")
    _outcome(work, "Removing", "Removed")


def _outcome(work: Work, doing: str, done: str) -> None:
    if work.finish(doing):
        Work.of("add").result = None  # it may tell of that table
        frame.redraw(f"{done}.")
    if work.error:
        text.notice(work.error, "error")
    elif changed := work.result:
        text.notice("\n".join([f"{done} {phrases.shorten(', '.join(changed.tables), 600)}.", *changed.notes]), "good")
