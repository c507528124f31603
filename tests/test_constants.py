"""Choosing constants on some tables, and judging them on another."""

import subprocess
import sys

import pytest

from benchmarks.constants import Score, chosen_without_each
from healthlib.bundle import ROOT
from tests.support.project import orders


def test_a_table_has_no_say_in_its_own_constants():
    scores = {
        "wide": {"a": Score(80, 0), "b": Score(80, 0), "wild": Score(80, 1)},
        "narrow": {"a": Score(90, 1), "b": Score(90, 1), "wild": Score(90, 20)},
    }
    assert chosen_without_each(scores, price=3) == {"a": "wide", "b": "wide", "wild": "narrow"}


@pytest.mark.full
def test_a_candidate_is_judged_with_its_own_constants(tmp_path):
    for seed, name in enumerate("ab"):
        rows = orders([200] * 70, seed)[["day", "amount"]]
        rows.assign(is_large=(rows.amount > rows.amount.median()).astype("boolean")).to_parquet(
            tmp_path / f"{name}.parquet"
        )
    (tmp_path / "tables.toml").write_text('[a]\ntime_column = "day"\n[b]\ntime_column = "day"\n')
    command = [sys.executable, "-m", "benchmarks.constants", tmp_path, "REACH=0.01,SIZE_FLOOR=0.001,SIGMAS=0"]
    usual, keen, *_, left_out = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert float(usual.split()[-1]) == 0 and float(keen.split()[-1]) > 50
    assert left_out.split()[-4:] == usual.split()[-4:]
