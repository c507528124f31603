"""Label days, and take that back."""

from collections.abc import Sequence
from datetime import date

import streamlit as st

from healthlib import phrases
from healthlib.checks.inputs import CheckInputs
from healthlib.config import fingerprint
from healthlib.errors import ConfigError, LimitError
from healthlib.model.days import DayRange, parse_day
from healthlib.model.verdicts import SIGNS, Label, LabelKind
from healthlib.tasks import captions, triage
from healthlib.tasks.triage import Relabelling
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import text

NAMES = {kind: f"{sign} {kind.replace('_', ' ').capitalize()}" for kind, sign in SIGNS.items()}
_MEANINGS = [
    "Really wrong: a check should fire",
    "Unusual but fine, such as a sale",
    "Fine, and it stays so from then on",
]
_UNDO = "label to undo"


def describe(label: Label) -> str:
    return (
        NAMES[label.kind] + (f": {label.note}" if label.note else "") + (f" ({label.author})" if label.author else "")
    )


def controls(visit: Visit, inputs: CheckInputs, day: date) -> None:
    """For the day that is picked on a chart."""
    table, period = inputs.table.name, inputs.table.step
    labels, key = [each for each in inputs.labels if each.day == day], f"{table} {day}"
    for label in labels:
        text.line(describe(label))
    if visit.can_edit:
        with st.container(horizontal=True):
            popover(visit, table, DayRange(day, day, period), labels, key)
            removal(visit, labels, key)


def popover(visit: Visit, table: str, days: DayRange, labels: Sequence[Label], key: str) -> None:
    """It opens on the first day's label, if that has one. `key` names the place, as for `removal`."""
    own, fresh = next((each for each in labels if each.day == days.first), None), frame.fresh_key(key)
    with st.popover("Label", icon=":material/flag:", key=f"labelling {fresh}"):
        kind = st.radio(
            f"{captions.heading(days.first, days.period)} was",
            list(NAMES),
            list(NAMES).index(own.kind) if own else 0,
            lambda x: NAMES[x],
            captions=_MEANINGS,
            key=f"kind {fresh}",
        )
        form(visit, table, days, kind, key, "Save label", own.note if own else "")


def form(visit: Visit, table: str, days: DayRange, kind: LabelKind, key: str, action: str, note: str = "") -> None:
    """The last day, a note, and the button that saves."""
    fresh, last = frame.fresh_key(f"{action} {key}"), str(days.first)
    if kind is not LabelKind.NEW_NORMAL:
        # A date picker answers a day that it refuses with the one that it held before.
        last = st.text_input("Through", str(days.last), placeholder="YYYY-MM-DD", key=f"through {fresh} {days}")
    note = st.text_input("Note", note, triage.MAX_NOTE, key=f"note {fresh}")
    asked = f"asked {fresh}"  # the last day, if it was found to be far ahead
    confirmed = st.session_state.get(asked) == last
    if not visit.button(action, f"label {fresh}", primary=True):
        return
    try:
        if parse_day(last) < days.first:
            raise ConfigError(f"{last} is before {days.first}. Give the last {days.period.name} to label.")
        span = DayRange(days.first, parse_day(last))
        change = triage.label(visit.monitor, table, span, kind, note, visit.user, confirmed)
    except triage.UnconfirmedError as error:
        st.session_state[asked] = last
        text.notice(f"Nothing was saved. {error} If it is right, press the button again.", "warning")
        return
    except (ConfigError, LimitError) as error:
        text.notice(f"Nothing was saved. {error}", "error")
        return
    st.session_state[_UNDO] = key, change
    frame.redraw(f"{'Label' if len(change.after) == 1 else f'{len(change.after)} labels'} saved.")


def removal(visit: Visit, labels: Sequence[Label], key: str) -> None:
    """Buttons that remove the labels that are shown or their whole range, and undo the last change made here."""
    if labels:
        _remove(visit, labels, key, "Remove labels" if len(labels) > 1 else "Remove label")
        stretch = triage.stretch_of(visit.monitor, labels[-1])
        if not set(stretch) <= set(labels):
            _remove(visit, stretch, key, f"Remove all {len(stretch)}, {stretch[0].day} to {stretch[-1].day}")
    change: Relabelling | None
    place, change = st.session_state.get(_UNDO, (None, None))
    if change and place == key:
        count = len(change.after)
        if visit.button("Undo" + f" {phrases.plural(count, 'label')}" * (count > 1), f"undo {key}"):
            del st.session_state[_UNDO]
            try:
                triage.undo(visit.monitor, change)
                frame.redraw("Undone.")
            except ConfigError as error:
                text.notice(str(error), "warning")


def _remove(visit: Visit, labels: Sequence[Label], key: str, action: str) -> None:
    # A press on a button that was drawn for other labels is no press on this one.
    if visit.button(action, f"unlabel {key} {fingerprint(repr(labels))}"):
        st.session_state[_UNDO] = key, triage.remove_labels(visit.monitor, labels)
        frame.redraw("Removed.")
