"""An incident's lineage, drawn by the browser."""

import streamlit as st

from healthlib import phrases
from healthlib.charts.look import AMBER, GREEN, GREY, RED
from healthlib.tasks import captions, status
from healthlib.tasks.context import Monitor
from healthlib.tasks.lineage import Surroundings
from healthlib.ui.parts import text

_COLOURS = {"alert": RED, "error": RED, "warning": AMBER, "ok": GREEN}
_STYLE = (
    'rankdir=LR bgcolor=transparent nodesep=0.15 node [shape=box style="rounded,filled" fillcolor=white '
    f'fontcolor=black fontname=Helvetica fontsize=11 margin="0.2,0.08"] edge [color="{GREY}" arrowsize=0.7]'
)


def draw(graph: Surroundings, monitor: Monitor, table: str) -> None:
    health = {each.table.name: each.health for each in status.overview(monitor, graph.tables).tables}
    ids = {name: f"t{place}" for place, name in enumerate(graph.tables)}
    readers = {name: f"e{place}" for place, (_, name) in enumerate(graph.exposures)}
    lines = [
        *(
            f'{ids[name]} [label="{_label(name)}\\n{captions.word(health[name])}" '
            f'color="{_COLOURS.get(health[name], GREY)}" penwidth={3 if name == table else 1.5}]'
            for name in graph.tables
        ),
        *(f'{node} [label="{_label(name)}" shape=note color="{GREY}"]' for name, node in readers.items()),
        *(f"{ids[above]} -> {ids[below]}" for above, below in graph.edges),
        *(f"{ids[name]} -> {readers[reader]} [style=dashed]" for name, reader in graph.exposures),
    ]
    st.graphviz_chart("\n".join(["digraph {", _STYLE, *lines, "}"]))
    if graph.left_out:
        text.caption(f"And {phrases.plural(graph.left_out, 'more table')} around it.")


def _label(name: str) -> str:
    return phrases.shorten(name, 40).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
