"""Kill runs and upgrades at random points, then check that nothing was lost. Slack is a mock on loopback.

Usage: python -m tests.soak [KILLS] [SEED]

It kills `profile` and `alert` KILLS times, with the history in DuckDB and then in a Postgres server on loopback. It
kills each stage of the upgrade from each older format a twentieth as often.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from healthlib.bundle import ROOT
from healthlib.history.owners import Claim
from healthlib.history.schema import SCHEMA
from healthlib.history.store import OldFormatError
from healthlib.tasks.context import Monitor
from tests.support import format_2, old_history
from tests.support.postgres import running_postgres
from tests.support.project import Webhook, day, morning_after, orders

WARM_UP = 20
CYCLE = [0, 100, 100, 100, 100, 100, 100, 100, 100, 100, 100]  # eleven days, so that no weekday looks closed
STAGES = ("converting", "swapping")  # of an upgrade. In the last, the new file is about to replace the old one
RANDOM_KEY = re.compile(r"\b[0-9a-f]{32}\b")
FINGERPRINTS_OF_RANDOM_KEYS = {("checkpoints", "basis"), ("table_states", "unchanged_while")}


@dataclass
class Result:
    kills: int = 0
    messages: int = 0
    lost_days: int = 0
    lost_messages: int = 0
    repeats: int = 0
    unexplained_repeats: int = 0  # not caused by a kill just after Slack had answered


@dataclass
class UpgradeResult:
    kills: Counter = field(default_factory=Counter)  # by the stage that the files show to have been interrupted
    drafts_left: int = 0  # kills whose drafts outlast the next run
    half_upgraded: int = 0  # neither as it was, nor whole in the new format
    ended_otherwise: int = 0  # the next run gave another exit code or other rows than with no kill
    lost_messages: int = 0
    repeats: int = 0


def start(config, command, number=None, url=None):
    environment = os.environ | ({"SLACK_WEBHOOK_URL": url} if url else {})
    clock = [] if number is None else ["--now", morning_after(number)]
    arguments = [sys.executable, "-m", "healthlib", command, "--config", config, *clock]
    return subprocess.Popen(arguments, env=environment, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def soak(folder, kills, seed, history=""):
    rng, result = random.Random(seed), Result()
    counts = [100] * WARM_UP + CYCLE * (kills + 1)
    orders(counts)[["day", "id"]].to_parquet(folder / "orders.parquet")
    config = folder / "healthlib.toml"
    # With no `due`, a table that lacks its newest day at every other run would be learnt to load a day behind.
    keys = 'file = "orders.parquet"\ntime_column = "day"\nignore = ["id"]\ndue = "06:00"'
    config.write_text(f"[tables.orders]\n{keys}\n{history}")
    monitor = Monitor.open(config)

    def stored():
        profiles = monitor.history.profiles(monitor.config.table("orders"))
        return {profile.day: profile.row_count for profile in profiles}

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
            expected.append(("not repaired", day(number - 1)) if counts[number] else ("is late", day(number)))
        heard = Counter(slack.texts)
    result.lost_days += len({day(n): counts[n] for n in range(number + 1)}.items() - stored().items())
    result.messages = len(heard)
    result.lost_messages = sum(not any(news in text and str(on) in text for text in heard) for news, on in expected)
    result.repeats = heard.total() - len(expected) + result.lost_messages
    result.unexplained_repeats = result.repeats - sum(min(count - 1, may_repeat[text]) for text, count in heard.items())
    return result


class OldProject:
    """A fixture's history, in which one message waits, beside the tables that it was written from."""

    def __init__(self, folder, version):
        self.folder, self.version, self.config = folder, version, folder / "healthlib.toml"
        if version == 1:
            self.last_day = 22
            orders([100] * 20 + [30, 100, 0]).to_parquet(folder / "orders.parquet", index=False)
        else:
            self.last_day = format_2.LAST
            format_2.load(folder, self.last_day)
        self.restore()

    def restore(self):
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        self.file = old_history.unpack(self.version, self.folder)
        self._inode, self._has_worked = self.file.stat().st_ino, False

    def drafts(self):
        return [name for name in ("work", "new") if Path(f"{self.file}.{name}").exists()]

    def stage(self):
        """How far an upgrade has come, by its files. None before it has begun, and "over" after the swap."""
        drafts = self.drafts()
        if self.file.stat().st_ino != self._inode:
            return "over"
        if "work" in drafts:
            self._has_worked = True
            return "converting"
        return "swapping" if self._has_worked else None

    def start_upgrade(self):
        """`history` measures and sends nothing, so all that it changes is the upgrade's doing."""
        return start(self.config, "history")

    def await_stage(self, run, stage):
        """Or any later one, as a short stage can pass unseen."""
        order = (*STAGES, "over")
        reached = order[order.index(stage) :]
        while self.stage() not in reached:
            if run.poll() is not None and self.stage() not in reached:
                raise RuntimeError(f"The upgrade ended with code {run.returncode} before the stage '{stage}'.")
            time.sleep(0.0005)

    def rows(self, with_claims=True):
        """As they are stored, in whichever format."""
        try:
            entries = [entry for batch in Monitor.open(self.config).history.store.everything() for entry in batch]
        except OldFormatError:
            return Counter(old_history.rows_in(self.file))
        return Counter(comparable(entry) for entry in entries if with_claims or entry.kind != Claim.KIND)

    def next_run(self):
        """Its exit code and the rows that it leaves, and the messages that it sends."""
        with Webhook() as slack:
            code = start(self.config, "alert", self.last_day, slack.url).wait()
        return (code, self.rows()), Counter(slack.texts)


def comparable(entry):
    """Without what differs between any two runs: random keys, and the order within a JSON object."""
    values = []
    for column, value in zip(SCHEMA[entry.kind], entry.values, strict=True):
        if (entry.kind, column) in FINGERPRINTS_OF_RANDOM_KEYS:
            continue
        is_object = isinstance(value, str) and value.startswith('{"')
        values.append(json.dumps(json.loads(value), sort_keys=True) if is_object else value)
    return RANDOM_KEY.sub("", repr((entry.identity, values)))


def stage_lengths(project):
    """In seconds, of an upgrade that nothing disturbs."""
    run, lengths = project.start_upgrade(), {}
    project.await_stage(run, STAGES[0])
    for stage, following in zip(STAGES, (*STAGES[1:], "over"), strict=True):
        began = time.monotonic()
        project.await_stage(run, following)
        lengths[stage] = time.monotonic() - began
    assert run.wait() == 0
    return lengths


def soak_upgrade(folder, version, kills_per_stage, seed, stages=STAGES):
    """The short stage gets as many kills as the long one, as that is where the files change hands."""
    rng, result, project = random.Random(seed), UpgradeResult(), OldProject(folder, version)
    as_it_was = project.rows()
    lengths = stage_lengths(project)
    # Claims change once more after the swap, when the new file has been searched for private values.
    upgraded = project.rows(with_claims=False)
    expected_end, expected_messages = project.next_run()
    assert upgraded != as_it_was and expected_messages.total() == 1

    while result.kills[aim := min(stages, key=lambda stage: result.kills[stage])] < kills_per_stage:
        if result.kills.total() > 10 * (kills_per_stage + 1):
            raise RuntimeError(f"Too few kills fall inside the stage '{aim}': {dict(result.kills)}.")
        project.restore()
        run = project.start_upgrade()
        project.await_stage(run, aim)
        time.sleep(rng.uniform(0, lengths[aim]))
        run.kill()
        run.wait()
        stage = project.stage()
        result.kills[stage] += 1
        if stage != aim:  # the machine is quicker than it was
            lengths[aim] *= 0.7
        result.half_upgraded += project.rows(with_claims=False) != (upgraded if stage == "over" else as_it_was)

        end, messages = project.next_run()
        result.ended_otherwise += end != expected_end
        result.lost_messages += (expected_messages - messages).total()
        result.repeats += (messages - expected_messages).total()
        result.drafts_left += bool(project.drafts())
    return result


def main(kills=100, seed=0):
    """Returns whether anything was lost or repeated."""
    faults = 0
    with running_postgres() as server:
        for name, history in {"DuckDB": "", "Postgres": f'[history]\npostgres = "{server.dsn}"'}.items():
            with tempfile.TemporaryDirectory() as scratch:
                runs = soak(Path(scratch), kills, seed, history)
            print(f"Runs, with the history in {name}: {runs}")
            faults += runs.lost_days + runs.lost_messages + runs.unexplained_repeats
    for version in (1, 2):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "project")  # the upgrade from format 1 reads the configs in the folders beside it
            folder.mkdir()
            upgrades = soak_upgrade(folder, version, max(kills // 20, 1), seed)
        print(f"Upgrades from format {version}: {upgrades}")
        faults += upgrades.half_upgraded + upgrades.ended_otherwise + upgrades.lost_messages + upgrades.repeats
        faults += upgrades.drafts_left
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
