"""The rows behind findings. They are read at an editor's click, and are gone with the next one."""

from collections.abc import Sequence

import streamlit as st

from healthlib import phrases
from healthlib.errors import HealthlibError
from healthlib.model.verdicts import Verdict
from healthlib.tasks.rows.sample import Sample, sample
from healthlib.ui.frame import Visit
from healthlib.ui.parts import text


def show(visit: Visit, findings: Sequence[Verdict]) -> None:
    """Those of the first finding that has any to blame."""
    try:
        with st.spinner("Asking the source for the rows"):
            found = sample(visit.monitor, findings)
    except HealthlibError as error:
        text.notice(str(error), "error")
        return
    if not found:
        text.notice("No row of the table is to blame for these findings.")
        return
    draw(found)


def draw(found: Sample) -> None:
    text.heading(found.finding.message, 4)
    # The column to blame comes first, as a phone shows only a few.
    order = sorted(range(len(found.columns)), key=lambda at: found.columns[at] != found.finding.column)
    cells = (["NULL" if (cell := row[at]) is None else phrases.shorten(cell, 80) for at in order] for row in found.rows)
    text.grid((found.columns[at] for at in order), cells, "hl-rows")
    count = f"{'The first ' * found.has_more}{phrases.plural(len(found.rows), 'row')}, read just now and not stored."
    masked = f" Masked: {', '.join(found.masked)}." if found.masked else ""
    text.caption(f"{count}{masked} This selects them all in the source's own console:")
    text.listing(found.sql or "")
