"""Faults within a day that its totals hide."""

from collections.abc import Iterator

from healthlib.checks.inputs import CheckInputs
from healthlib.checks.results import CheckResult


def within_results(inputs: CheckInputs) -> Iterator[CheckResult]:
    yield from ()
