"""Write a metric or a row rule, see what it would have done, and save it."""

from datetime import date
from typing import Any

import streamlit as st

from healthlib.checks.inputs import CheckInputs
from healthlib.errors import HealthlibError
from healthlib.model.custom import MAX_BY
from healthlib.tasks import drafting
from healthlib.tasks.drafting import Draft, Section
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import links, rows, text, trials

_DRAFT = "draft"
_KINDS = {"values": "Accepted values", "pattern": "A pattern", "between": "A range", "require": "A condition"}
_ADVICE = {
    "metrics": "Write an aggregate, and try it. The source is asked for that figure alone, on the stored days.",
    "checks": "Write what must hold of each row, and try it. The source counts each day's rows that break it.",
}


def render(visit: Visit, inputs: CheckInputs, section: Section) -> None:
    """The source is asked only at an editor's click. What is shown and saved is the draft that was tried last."""
    left, right = st.columns([1, 2.4])
    with left.container(border=True, height="stretch"):
        keys = _metric(inputs) if section == "metrics" else _rule(inputs)
        is_pressed = visit.button("Try it", "try", primary=True)
    about = inputs.table.name, inputs.days, visit.config.text, section, keys
    with right:
        if is_pressed:
            st.session_state.pop(_DRAFT, None)
            try:
                with st.spinner("Asking the source"):
                    st.session_state[_DRAFT] = about, drafting.drafted(visit.monitor, inputs, section, keys)
            except HealthlibError as error:
                text.notice(str(error), "error")
                return
        tried, draft = st.session_state.get(_DRAFT, (None, None))
        if tried != about or not visit.can_edit:
            text.notice(inputs.table.step.reword(_ADVICE[section]))
            return
        with st.container(border=True):
            day = trials.replay(visit, draft.trial)
    _outcome(visit, draft, day)


def _metric(inputs: CheckInputs) -> dict[str, Any]:
    keys = {
        "name": st.text_input("Name", key="metric name", placeholder="revenue"),
        "sql": st.text_area("SQL", key="metric sql", placeholder="sum(amount)", height=68),
        "where": st.text_input("Where", key="metric where", placeholder="All rows"),
        "by": st.multiselect("By", list(inputs.panel.columns), key="metric by", max_selections=MAX_BY),
    }
    return drafting.as_typed(keys)


def _rule(inputs: CheckInputs) -> dict[str, Any]:
    kind = st.selectbox("Rule", list(_KINDS), format_func=_KINDS.__getitem__, key="rule kind")
    keys: dict[str, Any] = {}
    if kind == "require":
        keys[kind] = st.text_area("Must be true", key="rule require", placeholder="shipped_at >= created_at", height=68)
    else:
        keys["column"] = st.selectbox("Column", list(inputs.panel.columns), key="rule column")
    if kind == "values":
        keys[kind] = st.text_area("Values, one on each line", key="rule values").splitlines()
    elif kind == "pattern":
        keys[kind] = st.text_input("Pattern, for the whole value", key="rule pattern", placeholder="[A-Z]{2}")
    elif kind == "between":
        keys[kind] = [st.text_input(end, key=f"rule {end}", placeholder="No limit") for end in ("Lowest", "Highest")]
    keys["where"] = st.text_input("Where", key="rule where", placeholder="All rows")
    keys["alert_if"] = st.text_input(
        "Alert if", key="rule alert_if", placeholder="Any row breaks it", help="Such as `> 10` or `> 1%`."
    )
    keys["name"] = st.text_input("Name", key="rule name", placeholder="Optional")
    return drafting.as_typed(keys, kind)


def _outcome(visit: Visit, draft: Draft, day: date | None) -> None:
    saving, days = st.columns(2)
    with saving.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            text.heading("Save")
            is_pressed = visit.button("Save to the config", "save", primary=True, disabled=not draft.edit.diff)
        st.code(draft.edit.diff, language="diff", wrap_lines=True)
    with saving.container(border=True, height="stretch"):
        trials.preview(visit, draft.trial, day)
    with days.container(border=True, height="stretch"):
        trials.fired(draft.trial)
    if draft.failing:
        with st.container(border=True):
            rows.draw(draft.failing)
    if is_pressed:
        links.go(("new", "check"), **drafting.save(visit.monitor, draft))
        frame.redraw("Saved. The next alert run enforces it.")
