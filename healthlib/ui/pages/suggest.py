"""The Suggest page: drafted checks with their evidence, to be accepted one by one or all at once."""

import json
from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from healthlib import phrases
from healthlib.config import Table
from healthlib.tasks.suggest import ai, suggesting
from healthlib.tasks.suggest.suggesting import Advice, State, Suggestion
from healthlib.ui import frame
from healthlib.ui.frame import Visit
from healthlib.ui.parts import pickers, text


def render(visit: Visit) -> None:
    text.heading("Suggest", 1)
    picker, scope = st.columns([2, 3], vertical_alignment="bottom")
    with picker:
        table = pickers.table(visit)
    everything = len(visit.config.tables) > 1 and scope.toggle("All tables", key="all", bind="query-params")
    advice = suggesting.suggest(visit.monitor, None if everything else [table.name])
    drafts = [each for one in advice for each in one.having(State.SUGGESTED)]
    if len(drafts) > 1 and visit.button(f"Accept all {len(drafts)} drafts", key="accept_all", primary=True):
        _accept(visit, drafts)
    for each in advice:
        if everything:
            text.heading(each.table, 2)
        _advice(visit, each)
    if table.profile and not everything:
        _model(visit, table)


def _advice(visit: Visit, advice: Advice) -> None:
    for note in advice.notes:
        text.caption(note)
    if advice.problem:
        text.notice(advice.problem, "warning")
    for each in advice.having(State.SUGGESTED):
        with st.container(border=True):
            about, keys, action = st.columns([5, 4, 1.3], vertical_alignment="center")
            with about:
                text.heading(each.title, 4)
                text.caption(each.evidence)
            keys.code(suggesting.as_toml(each), "toml", wrap_lines=True)
            with action:
                if visit.button("Accept", key=f"accept {each.id}"):
                    _accept(visit, [each])
    for state, title in ((State.COVERED, "Covered already"), (State.SKIPPED, "No draft")):
        if others := advice.having(state):
            text.heading(title)
            text.grid(["Check", "Why"], ([each.title, each.evidence] for each in others))


def _model(visit: Visit, table: Table) -> None:
    text.heading("Ask a model", 2)
    if not visit.config.settings.ai:
        text.caption("A model can draft rules across columns. To use one, add an [ai] section to the config.")
        return
    text.caption("It is sent this table's name, its column names and their types, and never a value.")
    with st.container(horizontal=True):
        asking = visit.button("Ask the model", key="ask")
        previewing = visit.button("Show what would be sent", key="preview")
    if previewing:
        st.code(json.dumps(ai.question(visit.monitor, table).body, indent=1), "json", wrap_lines=True)
    answers: dict[str, Advice] = st.session_state.setdefault("suggest_answers", {})
    if asking:
        with st.spinner("Waiting for the model"):
            [answers[table.name]] = ai.ask(visit.monitor, [table.name])
    if answer := answers.get(table.name):
        _advice(
            visit, replace(answer, suggestions=[suggesting.as_of(visit.config, each) for each in answer.suggestions])
        )


def _accept(visit: Visit, drafts: Sequence[Suggestion]) -> None:
    suggesting.accept(visit.config, drafts).save()
    frame.redraw(f"Added {phrases.plural(len(drafts), 'check')}, in force from the next run.")
