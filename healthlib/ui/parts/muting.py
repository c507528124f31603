"""Mute a table or a part of it, and lift a mute."""

from collections.abc import Iterable

import streamlit as st

from healthlib.errors import ConfigError
from healthlib.model.days import DAY, local_day, parse_day
from healthlib.model.incidents import Mute
from healthlib.tasks import triage
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import text


def describe(mute: Mute) -> str:
    return f"{mute.check or 'all checks'}, through {mute.until}" + (f": {mute.note}" if mute.note else "")


def popover(visit: Visit, table: str, parts: Iterable[str], key: str) -> None:
    """`parts` are the columns and checks that may be muted alone."""
    week = local_day(visit.monitor.now(), visit.config.table(table).zone) + 7 * DAY
    key = frame.fresh_key(key)
    with st.popover("Mute", icon=":material/notifications_off:", key=f"muting {key}"):
        text.caption("No message is sent. The checks go on, and what is still wrong when the mute ends is told then.")
        options = ["", *dict.fromkeys(parts)]
        part = st.selectbox("What", options, format_func=lambda each: each or "The whole table", key=f"what {key}")
        # A date picker answers a day that it refuses with the one that it held before.
        until = st.text_input("Through", str(week), placeholder="YYYY-MM-DD", key=f"until {key}")
        note = st.text_input("Note", max_chars=triage.MAX_NOTE, key=f"mute note {key}")
        if visit.button("Save mute", f"mute {key}", primary=True):
            try:
                triage.mute(visit.monitor, table, parse_day(until), part or None, note)
                frame.redraw("Muted.")
            except ConfigError as error:
                text.notice(f"Nothing was saved. {error}", "error")


def removal(visit: Visit, mutes: list[Mute], key: str) -> None:
    if mutes and visit.button("Unmute", f"unmute {key}"):
        visit.monitor.history.write(delete=mutes)
        frame.redraw("Unmuted.")
