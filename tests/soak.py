"""Kill `profile` and `alert` at random points, then check that nothing was lost. Slack is a mock on loopback.

Usage: python -m tests.soak [KILLS] [SEED]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from healthlib.bundle import ROOT
from healthlib.tasks.context import Monitor
from tests.support.project import Webhook, day, morning_after, orders

WARM_UP = 20
CYCLE = [0, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100]  # eleven days, so that no weekday looks closed


@dataclass
class Result:
    kills: int = 0
    messages: int = 0
    lost_days: int = 0
    lost_messages: int = 0
    repeats: int = 0
    unexplained_repeats: int = 0  # not caused by a kill just after Slack had answered


def start(config, command, number, url=None):
    environment = os.environ | ({"SLACK_WEBHOOK_URL": url} if url else {})
    arguments = [sys.executable, "-m", "healthlib", command, "--config", config, "--now", morning_after(number)]
    return subprocess.Popen(arguments, env=environment, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def soak(folder, kills, seed):
    rng, result = random.Random(seed), Result()
    counts = [100] * WARM_UP + CYCLE * (kills + 1)
    orders(counts)[["day", "id"]].to_parquet(folder / "orders.parquet")
    config = folder / "healthlib.toml"
    config.write_text('[tables.orders]\nfile = "orders.parquet"\ntime_column = "day"\nignore = ["id"]\n')
    monitor = Monitor.open(config)

    def stored():
        return {each.day: each.row_count for each in monitor.history.profiles(monitor.config.table("orders"))}

    # Only the days that have news are run: an empty one, and the one after it.
    steps = (WARM_UP + len(CYCLE) * cycle + offset for cycle in range(kills + 1) for offset in (0, 1))
    expected, may_repeat = [], Counter()
    with Webhook() as slack:
        began = time.monotonic()
        start(config, "alert", WARM_UP - 1, slack.url).wait()
        length = time.monotonic() - began
        while result.kills < kills or len(expected) % 2:
            number = next(steps)
            for _ in range(min(3, kills - result.kills)):
                before, heard = stored(), len(slack.accepted)
                run = start(config, rng.choice(["alert", "alert", "profile"]), number, slack.url)
                try:
                    run.wait(rng.uniform(0.35, 1.0) * length)  # the first third is Python starting
                    length *= 0.9
                    break
                except subprocess.TimeoutExpired:
                    run.kill()
                    run.wait()
                    length *= 1.03
                result.kills += 1
                result.lost_days += len(before.items() - stored().items())
                may_repeat.update(slack.texts[heard:][-1:])
            start(config, "alert", number, slack.url).wait()
            expected.append(("not repaired", day(number - 1)) if counts[number] else ("is unwell", day(number)))
        heard = Counter(slack.texts)
    result.lost_days += len({day(n): counts[n] for n in range(number + 1)}.items() - stored().items())
    result.messages = len(heard)
    result.lost_messages = sum(not any(news in text and str(on) in text for text in heard) for news, on in expected)
    result.repeats = heard.total() - len(expected) + result.lost_messages
    result.unexplained_repeats = result.repeats - sum(min(count - 1, may_repeat[text]) for text, count in heard.items())
    return result


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        arguments = [*map(int, sys.argv[1:]), *(100, 0)[len(sys.argv) - 1 :]]
        found = soak(Path(scratch), *arguments)
    print(found)
    sys.exit(bool(found.lost_days or found.lost_messages or found.unexplained_repeats))
