"""What is not watched, with a button for each table."""

import streamlit as st

from healthlib import phrases
from healthlib.tasks import coverage
from healthlib.tasks.coverage import Unwatched
from healthlib.ui.frame import Visit
from healthlib.ui.parts import links, text
from healthlib.ui.parts.text import tag

SHOWN = 20
LINKED = 100

_KEPT = "coverage"


def render(visit: Visit) -> Unwatched | None:
    """For editors only, as it asks the sources: once for each config. Returns the table that is to be watched."""
    header = st.container(horizontal=True, vertical_alignment="center")
    title, basis = header.container(), (visit.config.text, list(visit.config.tables))
    kept_for, found = st.session_state.get(_KEPT, (None, None))
    if header.button("Look again", key="look again") or kept_for != basis:
        with st.spinner("Listing the tables of the sources"):
            found = coverage.coverage(visit.monitor)
        st.session_state[_KEPT] = basis, found
    with title:
        text.heading(found.headline)
    for source, why in found.problems.items():
        text.notice(f"{source} could not be listed. {why}", "error")
    unwatched, chosen = found.unwatched, None
    if len(unwatched) > SHOWN:
        words = st.text_input("Search the tables that are not watched", key="unwatched").casefold().split()
        unwatched = [x for x in unwatched if all(word in f"{x.source} {x.table}".casefold() for word in words)]
    for table in unwatched[:SHOWN]:
        with st.container(horizontal=True, vertical_alignment="center"):
            about = tag("small", "hl-quiet", table.why or f"Not watched, in {table.source}.")
            st.html(tag("p", "hl-line", tag("b", "", table.table), " ", about))
            if table.where and visit.button("Watch", f"watch {table.source} {table.table}"):
                chosen = table
    if len(unwatched) > SHOWN:
        text.caption(f"And {phrases.plural(len(unwatched) - SHOWN, 'more table')}. Search for them above.")
    for heading, names in coverage.gaps(found):
        page = "Suggest" if names is found.no_key else "Table"
        linked = (tag("a", "hl-link", name, href=links.url(page, table=name)) for name in names[:LINKED])
        rest = f" and {len(names) - LINKED} more" if len(names) > LINKED else None
        st.html(tag("p", "hl-line hl-taps", text.sentence(heading), *linked, rest))
    return chosen
