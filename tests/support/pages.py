"""Open the pages under AppTest, on a small shop with known faults."""

import html
import json
import logging
import os
import re
import shutil
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from urllib.parse import parse_qsl, urlsplit

import altair as alt
import numpy as np
import pyarrow as pa
import pytest
from streamlit import config
from streamlit.components.v2 import manifest_scanner
from streamlit.testing.v1 import AppTest

from healthlib.bundle import ROOT
from healthlib.tasks import status
from healthlib.tasks.context import Monitor
from healthlib.tasks.profile import measuring
from healthlib.ui.frame import PAGES
from healthlib.ui.pages.table_details import SECTIONS
from tests.support.project import day, morning_after, orders

# AppTest sets itself up outside a script run, and Streamlit warns of that.
logging.getLogger("streamlit.runtime.scriptrunner_utils.script_run_context").disabled = True

# Each new AppTest reads the metadata of every installed package, which takes longer than most pages do.
manifest_scanner.scan_component_manifests = cache(manifest_scanner.scan_component_manifests)

TOKEN = "of-the-tests"
LAST, SHORT = 59, 40  # the day on which ios loses its amounts, and the one on which the load stopped early
SHOP = """# Keep this comment.
dashboard_url = "https://health.example.com"

[tables.orders]
file = "orders.parquet"
time_column = "day"
key = ["id"]

[tables.raw]
file = "raw.parquet"
time_column = "day"

[[compare]]
source = "raw"
target = "orders"
columns = { total = "amount" }

[[checks]]
table = "orders"
column = "amount"
metric = "null_rate"
jump = { multiplier = 2, margin = 0.02, days = 28 }  # and this one
"""


def shop_frames():
    raw = orders([60 if number == SHORT else 400 for number in range(LAST + 1)])
    raw.loc[raw.index % 20 == 0, "amount"] = np.nan
    built = raw.copy()
    built.loc[(built["day"] == day(LAST)) & (built["channel"] == "ios"), "amount"] = np.nan
    return raw.rename(columns={"amount": "total"}), built


def build_shop(folder):
    for name, frame in zip(("raw", "orders"), shop_frames(), strict=True):
        frame.to_parquet(folder / f"{name}.parquet", index=False)
    (folder / "healthlib.toml").write_text(SHOP)
    monitor = Monitor.open(folder / "healthlib.toml", morning_after(LAST))
    measuring.profile(monitor)
    status.refresh(monitor)
    return folder


_BUILT = []


@pytest.fixture
def shop(project, tmp_path_factory, monkeypatch):
    """A copy of the shop, with the pages pointed at it on the morning after its last day."""
    if not _BUILT:
        _BUILT.append(build_shop(tmp_path_factory.mktemp("shop")))
    shutil.copytree(_BUILT[0], project.folder, dirs_exist_ok=True)
    set_clock(monkeypatch, morning_after(LAST))
    return project


def set_clock(monkeypatch, moment):
    monkeypatch.setattr(Monitor, "now", lambda self: self.fixed_time or datetime.fromisoformat(moment))


@contextmanager
def serving(project, address="127.0.0.1"):
    """As if a server were listening on `address`. None is started."""
    usual = config.get_option("server.address")
    config.set_option("server.address", address)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HEALTHLIB_CONFIG", str(project.path))
            patch.setenv("HEALTHLIB_DASHBOARD_TOKEN", TOKEN)
            yield
    finally:
        config.set_option("server.address", usual)


class Page:
    """One browser tab. Every run fails the test if the page raised."""

    def __init__(self, project, title, address="127.0.0.1", user=None, secrets=None, **view):
        self.project, self.address = project, address
        self.at = AppTest.from_file(ROOT / "app.py", default_timeout=60)
        if title != "Overview":
            self.at.switch_page(PAGES[title][0])
        self.at.query_params = {name: value if isinstance(value, list) else str(value) for name, value in view.items()}
        self.at.query_params.setdefault("token", TOKEN)
        self.at.user, self.at.secrets = user or {}, secrets or {"unrelated": "secret"}
        self.run()

    @classmethod
    def at_link(cls, project, link):
        parts = urlsplit(link)
        return cls(project, parts.path.strip("/") or "Overview", **dict(parse_qsl(parts.query, True)))

    def run(self):
        with serving(self.project, self.address):
            self.at.run()
        assert not self.at.exception, "\n".join([self.at.exception[0].message, *self.at.exception[0].stack_trace])
        return self

    def set(self, kind, key, value):
        self.widget(kind, key).set_value(value)
        return self.run()

    def widget(self, kind, key):
        """The first whose key starts so."""
        return next(each for each in self.at.get(kind) if (each.key or "").startswith(key))

    def open(self, tab):
        self.at.query_params["section"] = next(name for name, title in SECTIONS.items() if title == tab)
        return self.run()

    def press(self, label):
        next(each for each in self.at.button if each.label == label).click()
        return self.run()

    @property
    def buttons(self):
        return [each.label for each in self.at.button if not each.disabled]

    @property
    def markup(self):
        unseen = "<style", "<script>document.cookie"
        return "\n".join(each.proto.body for each in self.at.get("html") if not each.proto.body.startswith(unseen))

    @property
    def text(self):
        plain = html.unescape(re.sub(r"<[^>]*>", " ", self.markup))
        return " ".join([*plain.split(), *(each.value for each in self.at.code)])

    @property
    def links(self):
        return [html.unescape(each) for each in re.findall(r'href="([^"]*)"', self.markup)]

    @property
    def table_links(self):
        return [each for each in self.links if each.startswith("/Table")]

    @property
    def labels(self):
        """Of the controls."""
        return [each.proto.label for each in self.at.main if hasattr(each.proto, "label")]

    @property
    def charts(self):
        """The data that each chart was sent, with days as its index."""
        found = []
        for each in self.at.get("vega_lite_chart"):
            _validate(each.proto.spec)
            frame = pa.ipc.open_stream(each.proto.datasets[0].data.data).read_pandas()
            found.append(frame.set_index(frame["day"].dt.date) if "day" in frame else frame)
        return found


@cache
def _validate(spec):
    """The pages leave this out, to be quick."""
    alt.LayerChart.validate(json.loads(spec))


def let_history_rest(project):
    """A history that was written a moment ago is never cached. This makes it look older."""
    path = project.folder / "data" / "history.duckdb"
    moment = path.stat().st_mtime - 60
    os.utime(path, (moment, moment))
