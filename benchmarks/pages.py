"""Time the pages in Chromium, on a history of 200 tables, 30 columns and a year.

    python -m benchmarks.pages [--folder DIR] [--tables N]

One generated table is profiled, and its days are stored under every name. The folder is reused if it is given again.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from healthlib.config import Config
from healthlib.model import TableState
from healthlib.monitor import measuring, status
from healthlib.monitor.context import Monitor
from tests.browser import chromium, server

DAYS, ROWS_A_DAY, REPEATS = 365, 500, 7

# Notes when each run of the page's script was asked for, and when its last message came.
_WATCH = """
window.runs = [];
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
    if (!this.watched) this.addEventListener("message", event => { runs.at(-1).answered = event.timeStamp; });
    this.watched = true;
    runs.push({asked: performance.now()});
    return send.call(this, data);
};
"""
_DRAWN = """selector => {
    const idle = document.querySelector('[data-test-script-state="notRunning"]');
    const charts = [...document.querySelectorAll('[data-testid="stVegaLiteChart"]')];
    const drawn = charts.every(chart => chart.querySelector("svg.marks, canvas"));
    return idle && drawn && document.querySelector(selector) && performance.now();
}"""
_THRESHOLD = (
    """() => document.querySelector('.mark-line path[stroke-dasharray="5,3"], .mark-area path')?.getAttribute("d")"""
)


def build(folder: Path, count: int) -> Config:
    names = [f"table_{number:03}" for number in range(count)]
    yesterday = datetime.now(UTC).date() - timedelta(1)
    path = folder / "healthlib.toml"
    text = "".join(f'[tables.{name}]\nfile = "wide.parquet"\ntime_column = "day"\n\n' for name in names)
    if path.exists() and path.read_text() == text:
        return Monitor.open(path).config
    folder.mkdir(parents=True, exist_ok=True)
    if path.exists():
        raise SystemExit(f"{path} is another config. Pass an empty folder.")
    rng, size = np.random.default_rng(0), DAYS * ROWS_A_DAY
    columns = {"day": np.repeat([yesterday - timedelta(back) for back in range(DAYS)], ROWS_A_DAY)}
    columns |= {f"number_{n}": np.where(rng.random(size) < 0.03, np.nan, rng.lognormal(3, 1, size)) for n in range(15)}
    columns |= {f"category_{n}": rng.choice(list("abcdef"), size) for n in range(9)}
    columns |= {f"text_{n}": rng.integers(0, 10**9, size).astype(str) for n in range(5)}
    pd.DataFrame(columns).to_parquet(folder / "wide.parquet")
    path.write_text(text)
    monitor = Monitor.open(path)
    measuring.profile(monitor, names[:1], first=yesterday - timedelta(DAYS - 1))
    [summary], [state] = status.refresh(monitor, names[:1]), monitor.history.get(TableState)
    records = [state, *monitor.history.profiles(monitor.config.table(names[0]))]
    for name in names[1:]:
        own = replace(summary, table=name, settings=status.settings_of(monitor.config.table(name)))
        monitor.history.write([own, *(replace(record, table=name) for record in records)])
    return monitor.config


def load(page, url: str, selector: str) -> tuple[float, float]:
    """Seconds that the server took to send the page, and from asking for the address until all was drawn."""
    page.goto(url)
    drawn = page.wait_for_function(_DRAWN, arg=selector, polling=20).json_value()
    run = page.evaluate("runs[0]")
    return (run["answered"] - run["asked"]) / 1000, drawn / 1000


def move(page, label: str) -> float:
    """Seconds from the browser's sending a slider's new value until the threshold is redrawn."""
    before = page.evaluate(_THRESHOLD)
    page.get_by_role("slider", name=label).press("ArrowRight")
    changed = f"before => {{ const now = ({_THRESHOLD})(); return now && now != before && performance.now(); }}"
    drawn = page.wait_for_function(changed, arg=before, polling=5).json_value()
    asked = page.evaluate("runs.at(-1).asked")
    page.wait_for_function(_DRAWN, arg=".hl-grid")
    time.sleep(0.3)
    return (drawn - asked) / 1000


def report(name: str, times: list[tuple[float, float]]) -> None:
    served, drawn = (statistics.median(each) for each in zip(*times, strict=True))
    print(f"{name:42} served in {served:5.2f} s, drawn in {drawn:5.2f} s")


def measure(config: Config) -> None:
    names = list(config.tables)
    views = {"Overview": ("", ".hl-key"), "Table": (f"Table?table={names[0]}", '[data-testid="stDownloadButton"]')}
    with chromium() as browser:
        for name, (path, selector) in views.items():
            with server(config.path) as address, browser.new_context() as context:
                page = context.new_page()
                page.add_init_script(_WATCH)
                report(f"{name}, cold (new server, new browser)", [load(page, f"{address}/{path}", selector)])
                report(f"{name}, warm", [load(page, f"{address}/{path}", selector) for _ in range(REPEATS)])
                if name == "Table":
                    others = [load(page, f"{address}/Table?table={each}", selector) for each in names[-REPEATS:]]
                    report("Table, warm server, a table not yet seen", others)
        with server(config.path) as address, browser.new_context() as context:
            page = context.new_page()
            page.add_init_script(_WATCH)
            for rule, label in (("jump", "Multiplier"), ("auto", "Sensitivity")):
                load(page, f"{address}/Backtest?table={names[0]}&column=number_0&rule={rule}", ".hl-grid")
                seconds = statistics.median(move(page, label) for _ in range(REPEATS))
                print(f"{'Backtest, ' + label.lower() + ' moved':42} redrawn in {1000 * seconds:.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--tables", type=int, default=200)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(build(arguments.folder or Path(scratch), arguments.tables))


if __name__ == "__main__":
    main()
