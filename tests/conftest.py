"""Fixtures for every test. Nothing here reaches beyond loopback."""

import gc
import inspect
import ipaddress
import os
import socket
from contextlib import closing
from functools import cache

import pytest
import typer.main
from hypothesis import HealthCheck, settings

from healthlib.notify import slack
from healthlib.sources.duckdb.engines import Spares
from healthlib.sources.duckdb.source import DuckDBSource
from tests.support import plain_history, slow
from tests.support.project import Project, Webhook
from tests.support.shop import Shop

pytest_plugins = [
    "tests.support.channels",
    "tests.support.servers",
    "tests.support.postgres",
    "tests.support.lakes",
    "tests.support.engines",
]

os.environ["NO_GCE_CHECK"] = "true"
os.environ["STREAMLIT_BROWSER_GATHER_USAGE_STATS"] = "false"
os.environ["HEALTHLIB_DEBUG"] = "1"
# Starting a server as another user forks. gRPC would restart its threads in the child, and now and then abort it.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
for variable in ("SLACK_WEBHOOK_URL", "HEALTHLIB_CONFIG", "HEALTHLIB_HEARTBEAT_URL", "GOOGLE_APPLICATION_CREDENTIALS"):
    os.environ.pop(variable, None)

# Typer builds every command anew on each call.
typer.main.get_command = cache(typer.main.get_command)
# The imports make millions of objects, which the collector would otherwise walk again and again.
gc.set_threshold(50_000, 10, 10)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=15)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the tests marked full, and take shortcuts")


def pytest_configure(config):
    settings.load_profile("quick" if config.getoption("quick") else "seeded")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(config, items):
    cases_left = slow.quick_cases()
    for item in items:
        if {"emulator_url", "spark_server", "fakesnow"}.intersection(item.fixturenames) or _repeats_duckdb(item):
            item.add_marker(pytest.mark.full)
        if (test := (item.path, item.originalname)) in cases_left and not item.get_closest_marker("full"):
            cases_left[test] -= 1
            if cases_left[test] < 0:
                item.add_marker(pytest.mark.full)
        if config.getoption("quick") and item.get_closest_marker("full"):
            item.add_marker(
                pytest.mark.skip("It is slow, or needs Java or a stand-in's own venv. Run `make test FULL=1`.")
            )


def _repeats_duckdb(item):
    """In a test that runs on every engine, DuckDB stands for all under --quick."""
    is_chosen = any(mark.args[0] == "engine" for mark in item.iter_markers("parametrize"))
    is_further = hasattr(item, "callspec") and item.callspec.params.get("engine", "duckdb") != "duckdb"
    return is_further and not is_chosen


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def spares():
    with closing(Spares()) as engines:
        yield engines


@pytest.fixture(autouse=True)
def quick_shortcuts(request, monkeypatch, spares):
    if request.config.getoption("quick") and not _needs_real_history(request.node):
        monkeypatch.setattr("healthlib.history.duckdb.store.DuckDBStore", plain_history.open_history)
    if request.config.getoption("quick") and _may_share(request):
        monkeypatch.setattr(DuckDBSource, "_spares", property(lambda x: None if x.budget.keeps_sources else spares))


def _may_share(request):
    """A test that patches healthlib, or asks for the real history, takes nothing that another test has made."""
    patches = "monkeypatch" in inspect.signature(request.function).parameters
    return not patches and not _needs_real_history(request.node)


def _needs_real_history(item):
    return item.path.parent.name == "history" or bool(item.get_closest_marker("real_history"))


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def guarded(host, *rest, **options):
        assert host in (None, "localhost") or ipaddress.ip_address(host).is_loopback, f"a test looked up {host}"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def project(tmp_path, capsys, request):
    return Project(tmp_path, capsys, may_copy=request.config.getoption("quick") and _may_share(request))


@pytest.fixture
def webhook(monkeypatch):
    """A mock of Slack on loopback, set as the default webhook."""
    monkeypatch.setattr(slack, "PACE", 0)
    monkeypatch.setattr(slack, "FIRST_PAUSE", 0.01)
    with Webhook() as server:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", server.url)
        yield server


@pytest.fixture
def shop(project, webhook):
    return Shop(project, webhook)
