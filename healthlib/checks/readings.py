"""Verdicts from readings: freshness and custom queries."""

from collections.abc import Iterator

from healthlib.checks.evidence import Evidence
from healthlib.checks.trace import Trace


def reading_traces(evidence: Evidence) -> Iterator[Trace]:
    yield from ()
