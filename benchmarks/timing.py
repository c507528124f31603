"""Time whole processes, and print ratios and peak memory."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def run(*command: object, folder: Path | None = None, worst_code: int = 0) -> Cost:
    quiet = {name: value for name, value in os.environ.items() if not name.startswith(("SLACK_", "HEALTHLIB_"))}
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=quiet, cwd=folder
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if not 0 <= process.returncode <= worst_code:
        sys.exit(f"Exit {process.returncode} from: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def side_by_side(runs: Sequence[Callable[[], Cost]], repeats: int) -> list[Cost]:
    """They take turns, so that a slow moment of the machine falls on all. Median time, largest memory."""
    rounds = [[each() for each in runs] for _ in range(repeats)]
    return [
        Cost(statistics.median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))
        for costs in zip(*rounds, strict=True)
    ]


def report(work: str, ours: Cost, against: str = "", theirs: Cost | None = None) -> None:
    ratio = f"{ours.seconds / theirs.seconds:6.2f}x {against} ({theirs.seconds:.2f} s)" if theirs else ""
    print(f"{work:44} {ours.seconds:7.2f} s {ours.megabytes:6.0f} MB {ratio}", flush=True)
