"""The tables around an incident, each with its state."""

from dataclasses import dataclass

from healthlib.config import Config
from healthlib.model.incidents import Incident

MAX_TABLES = 30  # that are drawn


@dataclass(frozen=True)
class Surroundings:
    tables: list[str]
    edges: list[tuple[str, str]]  # from upstream to downstream
    exposures: list[tuple[str, str]]  # a table, and what reads it
    left_out: int


def around(incident: Incident, config: Config) -> Surroundings | None:
    """What feeds the incident's table, and what it feeds. The tables that it reached come first."""
    tables, name = config.tables, incident.table
    if name not in tables:
        return None
    above, below = config.graph.above(name), config.graph.below(name)
    involved = {*incident.affected, *incident.explained.values()}
    everyone = [name, *sorted([*above, *below], key=lambda table: table not in involved)]
    shown = everyone[:MAX_TABLES]
    edges = [(parent, child) for child in shown for parent in tables[child].upstream if parent in shown]
    exposures = [(table, exposure) for table in shown if table not in above for exposure in tables[table].exposures]
    if not edges and not exposures:
        return None
    return Surroundings(shown, edges, exposures[:MAX_TABLES], len(everyone) - len(shown))
