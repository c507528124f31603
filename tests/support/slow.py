"""The list of tests that --quick leaves out to save time."""

import tomllib
from pathlib import Path

TESTS = Path(__file__).parents[1]


def quick_cases():
    """How many cases still run, by each listed test's file and name."""
    listed = tomllib.loads((TESTS / "slow.toml").read_text(encoding="utf-8"))
    return {(TESTS / file, name): count for file, tests in listed.items() for name, count in tests.items()}
