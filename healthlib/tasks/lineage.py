"""The tables around an incident, each with its state."""

from collections.abc import Mapping
from dataclasses import dataclass

from healthlib.config import Config
from healthlib.incidents.records import Incident

MAX_TABLES = 30  # that are drawn


@dataclass(frozen=True)
class Graph:
    tables: list[str]
    edges: list[tuple[str, str]]  # from upstream to downstream
    exposures: list[tuple[str, str]]  # a table, and what reads it
    left_out: int


def around(incident: Incident, config: Config) -> Graph | None:
    """What feeds the incident's table, and what it feeds. The tables that it reached come first."""
    tables, name = config.tables, incident.table
    if name not in tables:
        return None
    parents = {each.name: list(each.upstream) for each in tables.values()}
    children: dict[str, list[str]] = {each: [] for each in tables}
    for child, above in parents.items():
        for parent in above:
            children[parent].append(child)
    above, below = _reachable(name, parents), _reachable(name, children)
    involved = {*incident.affected, *incident.explained.values()}
    everyone = sorted(dict.fromkeys([*above, *below]), key=lambda each: each != name and each not in involved)
    shown = everyone[:MAX_TABLES]
    edges = [(parent, child) for child in shown for parent in parents[child] if parent in shown]
    exposures = [(each, exposure) for each in shown if each in below for exposure in tables[each].exposures]
    return Graph(shown, edges, exposures[:MAX_TABLES], len(everyone) - len(shown)) if edges or exposures else None


def _reachable(name: str, steps: Mapping[str, list[str]]) -> list[str]:
    """Itself, and then the nearest first."""
    found = [name]
    for each in found:
        found += [other for other in steps[each] if other not in found]
    return found
