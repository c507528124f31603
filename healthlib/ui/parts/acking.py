"""Take an incident, add a note to it, and give it back."""

import streamlit as st

from healthlib.errors import ConfigError
from healthlib.tasks import acking, triage
from healthlib.tasks.incident_views import IncidentView
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import text

_NAME = "name that was typed"


def controls(visit: Visit, view: IncidentView, key: str) -> None:
    table, held = view.incident.table, view.incident.ack
    me = visit.user or st.session_state.get(_NAME, "")
    # A press on a button that was drawn before someone else took it is no press on this one.
    key, holder = frame.fresh_key(key), held.by if held else ""
    action = "Take it" if not held else "Add a note" if held.by == me else "Take it over"
    with st.popover(action, icon=":material/person:", key=f"taking {key}"):
        if held:
            text.line(held.described(visit.monitor.now()))
        text.caption('It stays open, and its reminders stop. "Got worse" still comes.')
        by = visit.user or st.text_input("Your name", me, acking.MAX_NAME, key=f"by {key}")
        note = st.text_input("Note", max_chars=triage.MAX_NOTE, key=f"ack note {key}")
        if visit.button("Save note" if holder == me and held else action, f"take {key} {holder}", primary=True):
            try:
                [ack] = acking.take(visit.monitor, [table], by, note)
                st.session_state[_NAME] = ack.by
                frame.redraw("It is yours.")
            except ConfigError as error:
                text.notice(f"Nothing was saved. {error}", "error")
    if held and visit.button("Give it back", f"give back {key} {holder}"):
        acking.give_back(visit.monitor, [table], me)
        frame.redraw("Given back.")
