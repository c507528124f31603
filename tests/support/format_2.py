"""The tables behind tests/fixtures/format-2, and how its history was written.

To write it again: python -m tests.support.format_2 CHECKOUT, with a checkout of the release that has format 2.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.project import Webhook, day, morning_after
from tests.support.shop import rows_of

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format-2"
FIRST, LAST = 21, 30  # the days after which it ran
REPAIRED = LAST + 2


def tables(last):
    """As they are after that day."""

    def until_repaired(first):
        return range(first, REPAIRED) if last < REPAIRED else ()

    def narrow(*columns, **harms):
        return rows_of(0, last, **harms).query("id % 4 == 0")[["day", "n", *columns]]

    orders = rows_of(0, last, nulls=until_repaired(28), zeros=[23])[["day", "n", "id", "coupon", "amount"]]
    shipments = narrow("id").assign(status=lambda rows: np.where(last - rows.n >= 2, "shipped", "open"))
    return {
        "orders": orders,
        "mart": orders[["day", "n", "coupon"]],
        "lost": narrow().loc[lambda rows: ~rows.n.between(8, 10) | (last not in until_repaired(27))],
        "restated": narrow("amount", "channel", cents=range(5, 8) if last >= 24 else ()).assign(
            channel=lambda rows: rows.channel.mask(rows.n.between(12, 13) & (last in until_repaired(29)))
        ),
        "muted": narrow("coupon", empty_column=until_repaired(29)),
        "weekly": narrow("amount"),
        "shipments": shipments,
        "recent": narrow("channel").query("n > @last - 18"),
        "unsent": narrow("amount", sign=until_repaired(LAST)),
    }


def load(folder, last):
    for name, rows in tables(last).items():
        pd.DataFrame(rows.drop(columns="n")).to_parquet(folder / f"{name}.parquet", index=False)


def heard(report):
    """What matters to people of a run's --json."""
    return {
        "exit_code": report["exit_code"],
        "statuses": {table["table"]: table["status"] for table in report["tables"]},
        "findings": sorted(
            [x["table"], x["day"], x["check"], x["column"] or "", x["metric"]] for x in report["findings"]
        ),
        "messages": [[message["news"], message["text"].partition("\n")[0]] for message in report["messages"]],
    }


def record(checkout, folder):
    shutil.copy(FIXTURE / "config.toml", folder / "healthlib.toml")
    with Webhook() as slack:

        def run(last, *arguments):
            command = [sys.executable, "-m", "healthlib", *map(str, arguments), "--now", morning_after(last)]
            environment = os.environ | {"SLACK_WEBHOOK_URL": slack.url, "PYTHONPATH": str(checkout)}
            return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=False).stdout

        for last in range(FIRST, LAST + 1):
            load(folder, last)
            slack.otherwise = (404, {}, "no_service") if last == LAST else (200, {}, "ok")
            run(last, "alert")
            if last == 25:
                run(last, "label", "new_normal", "--table", "restated", "--day", day(24), "--note", "now in cents")
                run(last, "label", "incident", "--table", "weekly", "--day", day(7), "--note", "a bad week")
                run(last, "mute", "--table", "muted", "--until", day(60), "--note", "being moved")
                run(last, "mute", "--table", "orders", "--check", "id", "--until", day(60))
        with tarfile.open(FIXTURE / "history.tar.xz", "w:xz") as archive:
            archive.add(folder / "data/history.duckdb", "history.duckdb", filter=_anonymous)
        slack.otherwise, afterwards = (200, {}, "ok"), {}
        for last in range(LAST, REPAIRED + 1):
            load(folder, last)
            afterwards[last] = heard(json.loads(run(last, "alert", "--json")))
    (FIXTURE / "afterwards.json").write_text(json.dumps(afterwards, indent=1) + "\n")


def _anonymous(member):
    member.uname, member.gname, member.mtime = "", "", 0
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]).absolute(), Path(scratch))
