"""A target table held against the source that it is built from."""

from collections.abc import Iterator

from healthlib.checks.evidence import Evidence
from healthlib.checks.panel import Panel
from healthlib.checks.trace import Trace
from healthlib.config import Compare, match_name


def column_pairs(pair: Compare, source: Panel, target: Panel) -> dict[str, str]:
    """Each source column's name in the target: as mapped, or else its own."""
    mapped = {match_name(name, source.columns): new for name, new in pair.columns.items()}
    found = {name: match_name(mapped.get(name, name), target.columns) for name in source.columns}
    return {name: new for name, new in found.items() if new}


def compare_traces(evidence: Evidence, pair: Compare) -> Iterator[Trace]:
    yield from ()
