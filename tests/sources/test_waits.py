"""No wait is endless, and a command that is told to stop leaves nothing behind."""

import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest

from healthlib.errors import SourceDownError
from healthlib.sources import connect
from healthlib.sources.duckdb import source as duckdb_source
from tests.support.engines import ENGINES, open_source
from tests.support.project import morning_after, orders
from tests.support.servers import ROOT

ENDLESS = "SELECT sum(hash(a.range, b.range)) FROM range(1000000000) a, range(1000000) b"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def writer(project):
    """Another program, which holds the database until its input is closed."""
    code = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", code, project.folder / "shop.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process


def test_a_locked_database_is_waited_for_once_a_run(project, monkeypatch):
    engine = ENGINES["duckdb"](project)
    engine.create({"day": "date"}, [(None,)])
    engine.configure()
    monitor = project.monitor()
    table, budget = monitor.config.table("orders"), monitor.budget()

    def describe():
        with connect(table, budget) as source:
            source.describe()

    with writer(project) as process:
        with monkeypatch.context() as patch, pytest.raises(SourceDownError, match="locked"):
            patch.setattr(duckdb_source, "LOCK_WAIT", timedelta(seconds=0.1))
            describe()
        threading.Timer(2, process.stdin.close).start()
        with pytest.raises(SourceDownError, match="locked"):
            describe()
        with open_source(project) as source:  # the next run
            assert source.run("SELECT count(*) FROM orders") == [(1,)]


class Proxy(socketserver.ThreadingTCPServer):
    """Passes bytes to a port on loopback, or swallows them while `stalled`."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.stalled, self.connections = port, False, 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        self.connections += 1
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as server:
            while data := (sender := select.select([client, server], [], [])[0][0]).recv(65536):
                if not self.stalled:
                    (server if sender is client else client).sendall(data)


def watch(project, source, table="orders", rest=""):
    project.configure(
        f'[sources.shop]\n{source}\n[tables.orders]\nsource = "shop"\ntable = "{table}"\ntime_column = "day"\n{rest}'
    )


def test_a_postgres_that_stops_answering_is_an_error_with_no_second_wait(project, postgres):
    with Proxy(postgres.port) as proxy:
        dsn = postgres.dsn.replace(f":{postgres.port}/", f":{proxy.server_address[1]}/")
        watch(project, f'postgres = "{dsn}"\ntimeout = "1s"')
        with open_source(project) as source, pytest.raises(SourceDownError, match="did not answer within 1"):
            proxy.stalled = True
            source.run("SELECT 1")
        assert proxy.connections == 1
        with pytest.raises(SourceDownError, match="does not answer"):
            open_source(project)
        assert proxy.connections == 2


def test_a_bigquery_that_stops_answering_is_an_error(project, mock_bigquery, monkeypatch):
    with Proxy(mock_bigquery.server_port) as proxy:
        proxy.stalled = True
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"127.0.0.1:{proxy.server_address[1]}")
        watch(project, 'bigquery = "p"\ntimeout = "1s"', "shop.orders")
        with open_source(project) as source, pytest.raises(SourceDownError, match="does not answer"):
            source.describe()


def stop(project, webhook, number, is_busy):
    """Signal an alert run once `is_busy`. It is given no grace, so all that it leaves was left in good order."""
    scratch = project.folder / "scratch"
    scratch.mkdir(exist_ok=True)
    code = "from healthlib.cli import main, signals; signals.GRACE_SECONDS = 600; main()"
    command = [sys.executable, "-c", code, "alert", "--config", project.path, "--now", morning_after(0)]
    environment = os.environ | {"TMPDIR": str(scratch), "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as run:
        try:
            until(lambda: run.poll() is not None or is_busy())
            run.send_signal(number)
            said = run.communicate(timeout=30)[0]
        finally:
            run.kill()
    assert (run.returncode, said) == (128 + number, f"Stopped by {number.name}.\n")
    assert (list(scratch.iterdir()), webhook.requests) == ([], [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_sql_check_on_a_file_is_stopped(project, webhook, number):
    project.watch(orders([10]), f'[[checks]]\nname = "endless"\ntable = "orders"\nsql = "{ENDLESS}"\nalert_if = "> 0"')
    stop(project, webhook, number, lambda: any(project.folder.glob("scratch/*")) and not time.sleep(2))


def test_a_profile_of_duckdb_is_stopped(project, webhook):
    project.sql(f"CREATE VIEW orders AS SELECT DATE '2026-03-02' AS day, * FROM ({ENDLESS})")
    watch(project, 'duckdb = "shop.duckdb"')
    stop(project, webhook, signal.SIGINT, lambda: any(project.folder.glob("scratch/*")) and not time.sleep(1))


def test_a_query_is_cancelled_on_postgres(project, webhook, postgres):
    postgres.sql("CREATE VIEW orders AS SELECT DATE '2026-03-02' AS day FROM pg_sleep(600)")
    watch(project, f'postgres = "{postgres.dsn}"')
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    stop(project, webhook, signal.SIGINT, lambda: postgres.sql(sleeping))
    assert postgres.sql(sleeping) == []


def test_a_job_is_cancelled_on_bigquery(project, webhook, mock_bigquery):
    mock_bigquery.add_table("p.shop.orders")
    mock_bigquery.stuck = True
    watch(project, 'bigquery = "p"', "shop.orders")
    stop(project, webhook, signal.SIGINT, lambda: mock_bigquery.jobs)
    assert [job["status"]["errorResult"]["reason"] for job in mock_bigquery.jobs.values()] == ["stopped"]


def test_a_thread_that_will_not_stop_is_not_waited_for(tmp_path):
    code = """
import signal, time
from concurrent.futures import ThreadPoolExecutor
from healthlib import stopping
from healthlib.cli import signals
signals.GRACE_SECONDS = 1
with signals.stoppable(), ThreadPoolExecutor() as pool:
    folder = stopping.scratch_folder()
    pool.submit(time.sleep, 600)
    signal.raise_signal(signal.SIGTERM)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, timeout=60)
    assert (run.returncode, list(tmp_path.iterdir())) == (143, [])
