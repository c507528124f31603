"""Time the pages, on the server and in Chromium, on a history of 200 tables, 30 columns and a year.

    python -m benchmarks.pages [--folder DIR] [--tables N] [--against CHECKOUT]

One generated table is profiled, and its days are stored under every name. The folder is reused if it is given again.
With --against, another version serves a history of its own making, and the two take turns in one browser.
"""

import argparse
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path

from streamlit import config
from streamlit.testing.v1 import AppTest

from healthlib.bundle import ROOT
from tests.support.browser import chromium, server

DAYS, ROWS_A_DAY, REPEATS = 365, 500, 5
WARM_UPS = 3  # a browser keeps a script's compiled code from its third load on
PAGES = {"Overview": ("app.py", ".hl-key"), "Table": ("pages/1_Table.py", '[data-testid="stDownloadButton"]')}

_NOTE_REQUESTS = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) { window.asked = performance.now(); return send.call(this, data); };
"""
_DRAWN = """selector => {
    const idle = document.querySelector('[data-test-script-state="notRunning"]');
    const charts = [...document.querySelectorAll('[data-testid="stVegaLiteChart"]')];
    const drawn = charts.every(chart => chart.querySelector(".role-mark path, canvas"));
    return idle && drawn && document.querySelector(selector) && performance.now();
}"""
_RANGE = """document.querySelector(".mark-area path")?.getAttribute("d")"""


def build(folder: Path, count: int) -> list[str]:
    # Imported here, so that a cold run of a page has to import them itself.
    import numpy as np
    import pandas as pd

    from healthlib.model.tables import TableState
    from healthlib.tasks import status
    from healthlib.tasks.context import Monitor
    from healthlib.tasks.profile import measuring

    names = [f"table_{number:03}" for number in range(count)]
    yesterday = datetime.now(UTC).date() - timedelta(1)
    path = folder / "healthlib.toml"
    text = "".join(f'[tables.{name}]\nfile = "wide.parquet"\ntime_column = "day"\n\n' for name in names)
    if path.exists() and path.read_text() == text:
        return names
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
        own = replace(summary, table=name, settings=monitor.config.table(name).settings)
        monitor.history.write([own, *(replace(record, table=name) for record in records)])
    return names


def script_times(path: Path, file: str, tables: list[str]) -> list[float]:
    """The server's part: seconds for each run of a page's script, in a process that has imported only Streamlit."""
    os.environ.update(HEALTHLIB_CONFIG=str(path))
    logging.getLogger("streamlit.runtime.scriptrunner_utils.script_run_context").disabled = True
    config.set_option("server.address", "127.0.0.1")
    times = []
    for table in tables:
        page = AppTest.from_file(ROOT / "app.py", default_timeout=120).switch_page(file)
        page.query_params["table"] = table
        start = time.perf_counter()
        page.run()
        times.append(time.perf_counter() - start)
        assert any(table in each.proto.body for each in page.get("html")) and not page.exception
    return times


def load(page, url: str, selector: str) -> float:
    """Seconds from asking for an address until every chart is drawn. Streamlit's own start is part of it."""
    page.goto(url)
    return page.wait_for_function(_DRAWN, arg=selector, polling=20).json_value() / 1000


def move(page, label: str) -> float:
    """Seconds from the browser's sending a slider's new value until the range is redrawn."""
    page.wait_for_function(_DRAWN, arg=".hl-grid")
    page.wait_for_timeout(1000)
    before = page.evaluate(_RANGE)
    page.get_by_role("slider", name=label).press("ArrowRight")
    changed = f"before => {_RANGE} && {_RANGE} != before && performance.now() - asked"
    return page.wait_for_function(changed, arg=before, polling=5).json_value() / 1000


def report(what: str, times: list[float]) -> None:
    print(f"{what:58} {statistics.median(times):5.2f} s", flush=True)


def measure(path: Path, names: list[str]) -> None:
    for title, (file, _) in PAGES.items():
        with get_context("spawn").Pool(1) as fresh:
            cold, *times = fresh.apply(script_times, (path, file, names[:1] * (1 + REPEATS) + names[-REPEATS:]))
        report(f"Server: {title}, cold", [cold])
        report(f"Server: {title}, warm", times[:REPEATS])
        if title == "Table":
            report("Server: Table, warm, but a table not yet seen", times[REPEATS:])
    with chromium() as browser:
        for title, (_, selector) in PAGES.items():
            with server(path) as address, browser.new_page() as page:
                url = f"{address}/Table?table={names[0]}" if title == "Table" else address
                report(f"Browser: {title}, cold (new server, empty cache)", [load(page, url, selector)])
                report(f"Browser: {title}, reloaded", [load(page, url, selector) for _ in range(REPEATS)])
        with server(path) as address, browser.new_page() as page:
            page.add_init_script(_NOTE_REQUESTS)
            empty = [load(page, f"{address}/Table?table=none", ".hl-notice") for _ in range(REPEATS)]
            report("Browser: a page with nothing on it, reloaded", empty)
            for rule, label in (("jump", "Multiplier"), ("auto", "Sensitivity")):
                load(page, f"{address}/Backtest?table={names[0]}&column=number_0&rule={rule}", ".hl-grid")
                report(
                    f"Browser: Backtest, redrawn after {label} is moved", [move(page, label) for _ in range(REPEATS)]
                )


def side_by_side(path: Path, names: list[str], checkout: Path, repeats: int) -> None:
    """Warm reloads. Each round loads every page of both versions, so that a slow moment falls on all."""
    theirs = path.parent / "against" / path.name
    script = "import sys, pathlib, benchmarks.pages as b; b.build(pathlib.Path(sys.argv[1]), int(sys.argv[2]))"
    subprocess.run([sys.executable, "-c", script, theirs.parent, str(len(names))], cwd=checkout, check=True)
    table, drawn = f"/Table?table={names[0]}", PAGES["Table"][1]
    views = {
        "Table": (table, drawn),
        "Overview": ("/", PAGES["Overview"][1]),
        "Table, with its heat map": (f"{table}&section=heat_map", drawn),
        "Table, with a column's charts": (f"{table}&section=column", drawn),
    }
    with ExitStack() as stack:
        browser = stack.enter_context(chromium())
        ours, other = stack.enter_context(server(path)), stack.enter_context(server(theirs, checkout=checkout))
        # Leaving a page is part of loading the next, so both versions go through the same pages.
        loads = [(address, title) for title in views for address in (ours, other)]
        tabs = {address: browser.new_page() for address in (ours, other)}

        def once(address: str, title: str) -> float:
            seconds = load(tabs[address], address + views[title][0], views[title][1])
            tabs[address].wait_for_timeout(300)  # what a page does after it is drawn must not fall on the next
            return seconds

        rounds = [{each: once(*each) for each in loads} for _ in range(WARM_UPS + repeats)][WARM_UPS:]
    median = {each: statistics.median(times[each] for times in rounds) for each in loads}
    for title in views:
        ratio = statistics.median(times[ours, title] / times[other, title] for times in rounds)
        print(f"Browser: {title + ', reloaded':42} {median[ours, title]:5.2f} s  {ratio:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="compare warm pages with another version")
    parser.add_argument("--repeats", type=int, default=15, help="rounds of that comparison")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)).absolute()
        path, names = folder / "healthlib.toml", build(folder, arguments.tables)
        if arguments.against:
            side_by_side(path, names, arguments.against, arguments.repeats)
        else:
            measure(path, names)


if __name__ == "__main__":
    main()
