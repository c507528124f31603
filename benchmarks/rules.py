"""What ten row rules and five metrics add to a backfill, and what Soda Core takes for the same.

Usage: python -m benchmarks.rules DATABASE [--soda PYTHON]
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import tomlkit

from benchmarks.tables import DAYS
from benchmarks.timing import Cost, report, run, side_by_side

RULES = [
    {"column": "device", "values": ["phone", "tablet", "desktop", "till", "kiosk"]},
    {"column": "stage", "values": ["open", "paid", "packed", "sent", "refunded", "void"]},
    {"column": "tender", "values": ["card", "wallet", "invoice", "cash"], "where": "currency = 'EUR'"},
    {"column": "currency", "pattern": "[A-Z]{3}"},
    {"column": "article", "pattern": "ART-[0-9]+"},
    {"column": "units", "between": [1, 10]},
    {"column": "price", "between": [0, 1000]},
    {"column": "fraud_score", "between": [0, 1]},
    {"require": "delivered_at >= sold_at"},
    {"require": "price * rebate <= 150", "where": "stage = 'paid'"},
]
METRICS = [
    {"name": "revenue", "sql": "sum(price * units)", "by": "region"},
    {"name": "paid", "sql": "sum(price * units)", "where": "stage = 'paid'"},
    {"name": "basket", "sql": "avg(price * units)", "by": "device"},
    {"name": "card_share", "sql": "sum(case when tender = 'card' then price end) / sum(price)"},
    {"name": "refunds", "sql": "count(*)", "where": "stage = 'refunded'"},
]


def backfill(data: Path, with_rules: bool) -> Callable[[], Cost]:
    config = data.with_name(f"{data.name}.rules-{with_rules}") / "healthlib.toml"
    keys = {
        "sources": {"shop": {"duckdb": f"../{data.name}"}},
        "tables": {"sales": {"source": "shop", "time_column": "sold_on"}},
    }
    entries = {"metrics": METRICS, "checks": RULES} if with_rules else {}
    config.parent.mkdir(exist_ok=True)
    config.write_text(
        tomlkit.dumps(keys | {name: [{"table": "sales", **x} for x in some] for name, some in entries.items()})
    )

    def once() -> Cost:
        shutil.rmtree(config.parent / "data", ignore_errors=True)
        return run(
            sys.executable, "-m", "healthlib", "profile", "--config", config, "--from", DAYS.first, "--to", DAYS.last
        )

    return once


def main(data: Path, repeats: int, soda: str | None) -> None:
    ruled, plain = side_by_side([backfill(data, True), backfill(data, False)], repeats)
    report("90 days, with ten rules and five metrics", ruled, "without them", plain)
    if soda:
        theirs = run(
            soda, Path(__file__).with_name("with_soda.py"), data, DAYS.last, len(DAYS), json.dumps([RULES, METRICS])
        )
        report("Soda Core, those rules and metrics alone", theirs, "healthlib with its audit", ruled)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="one that benchmarks.speed has left with --keep")
    parser.add_argument("--soda", metavar="PYTHON")
    arguments = parser.parse_args()
    main(arguments.database.absolute(), 5, arguments.soda)
