"""Label the day that is picked on a chart, and take that back."""

from dataclasses import dataclass
from datetime import date

import streamlit as st

from healthlib.checks.inputs import CheckInputs
from healthlib.model.days import DAY, DayRange
from healthlib.model.verdicts import Label, LabelKind
from healthlib.tasks import status, triage
from healthlib.tasks.measure.schedule import MAX_DAYS
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import badges, text

NAMES = {LabelKind.INCIDENT: "⚑ Incident", LabelKind.EXPECTED: "✓ Expected", LabelKind.NEW_NORMAL: "↦ New normal"}
_MEANINGS = [
    "Really wrong: a check should fire",
    "Unusual but fine, such as a sale",
    "Fine, and it stays so from then on",
]
_UNDO = "label to undo"


@dataclass(frozen=True)
class _Undo:
    key: str
    table: str
    days: DayRange
    earlier: list[Label]


def describe(label: Label) -> str:
    return (
        NAMES[label.kind] + (f": {label.note}" if label.note else "") + (f" ({label.author})" if label.author else "")
    )


def controls(visit: Visit, inputs: CheckInputs, day: date) -> None:
    table, labels = inputs.table.name, [each for each in inputs.labels if each.day == day]
    for label in labels:
        text.line(describe(label))
    if visit.can_edit:
        with st.container(horizontal=True):
            popover(visit, table, DayRange(day, day, inputs.table.step), "day")
            removal(visit, table, labels, "day")


def popover(visit: Visit, table: str, days: DayRange, key: str) -> None:
    with st.popover("Label", icon=":material/flag:", key=frame.fresh_key(f"labelling {key}")):
        kind = st.radio(
            f"{badges.heading(days.first, days.period)} was",
            list(NAMES),
            format_func=lambda x: NAMES[x],
            captions=_MEANINGS,
            key=f"kind {key}",
        )
        lasting = kind is LabelKind.NEW_NORMAL
        limits = days.first, days.first + DAY * (MAX_DAYS - 1)
        last = st.date_input(
            "Through", days.last, *limits, format="YYYY-MM-DD", disabled=lasting, key=f"through {key} {days}"
        )
        note = st.text_input("Note", max_chars=triage.MAX_NOTE, key=frame.fresh_key(f"note {key}"))
        if visit.button("Save label", f"label {key}", primary=True):
            marked = DayRange(days.first, days.first if lasting else last)
            earlier = visit.monitor.history.get(Label, table, marked)
            triage.label(visit.monitor, table, marked, kind, note, visit.user)
            st.session_state[_UNDO] = _Undo(key, table, marked, earlier)
            frame.redraw("Label saved.")


def removal(visit: Visit, table: str, labels: list[Label], key: str) -> None:
    """Buttons that remove labels, and that undo the last change made here."""
    if labels and visit.button("Remove label" + "s" * (len(labels) > 1), f"unlabel {key}"):
        days = DayRange(labels[0].day, labels[-1].day)
        st.session_state[_UNDO] = _Undo(key, table, days, triage.unlabel(visit.monitor, table, days))
        frame.redraw("Removed.")
    undo: _Undo | None = st.session_state.get(_UNDO)
    if undo and (undo.key, undo.table) == (key, table) and visit.button("Undo", f"undo {key}"):
        _restore(visit, st.session_state.pop(_UNDO))
        frame.redraw("Undone.")


def _restore(visit: Visit, undo: _Undo) -> None:
    history = visit.monitor.history
    history.write(undo.earlier, delete=history.get(Label, undo.table, undo.days))
    status.refresh(visit.monitor, [undo.table])
