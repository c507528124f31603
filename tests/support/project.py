"""Small helpers: a project in a folder, generated tables, and a mock of Slack."""

import json
import textwrap
import threading
from dataclasses import dataclass
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import duckdb
import numpy as np
import pandas as pd
import pytest

from healthlib.cli import main
from healthlib.incidents.state import FACTS, state_of
from healthlib.model.messages import Run
from healthlib.tasks.context import Monitor

START = date(2026, 3, 2)  # a Monday


def day(number):
    return START + timedelta(number)


def morning_after(number):
    """The time at which day `number` is yesterday."""
    return f"{day(number + 1)}T10:00:00+00:00"


def orders(counts, seed=0):
    """A plain table with `counts[n]` rows on day n."""
    rng = np.random.default_rng(seed)
    size = sum(counts)
    return pd.DataFrame(
        {
            "day": np.repeat([day(number) for number in range(len(counts))], counts),
            "id": np.arange(size) + 100_000,
            "channel": rng.choice(["web", "ios", "android"], size, p=[0.5, 0.3, 0.2]),
            "amount": rng.lognormal(3, 0.5, size).round(2),
            "email": [f"user{number}@example.com" for number in rng.integers(0, 10**6, size)],
        }
    )


def volumes(counts):
    """A table of days alone, which halves the cost of a run where only the number of rows matters."""
    return orders(counts)[["day"]]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


class Project:
    """A folder with a config, on which commands run in this process."""

    def __init__(self, folder, capsys, may_copy=False):
        self.folder, self.path, self._capsys = folder, folder / "healthlib.toml", capsys
        self.may_copy = may_copy  # a prebuilt history, in place of a run

    def configure(self, text):
        self.path.write_text(textwrap.dedent(text), encoding="utf-8")

    def watch(self, frame, extra="", name="orders"):
        """Save a frame as Parquet, and make it the one table. `extra` follows its keys."""
        self.save(frame, name)
        self.configure(f'[tables.{name}]\nfile = "{name}.parquet"\ntime_column = "day"\n{textwrap.dedent(extra)}')

    def save(self, frame, name="orders"):
        frame.to_parquet(self.folder / f"{name}.parquet", index=False)

    def sql(self, statements, database="shop.duckdb"):
        with duckdb.connect(self.folder / database) as connection:
            return connection.execute(statements).fetchall()

    def run(self, *arguments):
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([*map(str, arguments), "--config", str(self.path)])
        outcome = Outcome(stop.value.code, *self._capsys.readouterr())
        assert "Please report it" not in outcome.text, outcome.text
        return outcome

    def alert(self, number, *arguments):
        """Run the alert command on the morning after day `number`."""
        return self.run("alert", "--now", morning_after(number), *arguments)

    def monitor(self, now=None):
        return Monitor.open(self.path, now)

    def state(self, name="orders"):
        """How a table stands, by its stored findings."""
        monitor = self.monitor()
        return state_of(monitor.history.read(FACTS, [name]), monitor.config.tables.get(name, name))

    def stored_text(self):
        """Every row of the history, to be searched for what it must not hold."""
        history = self.monitor().history
        history.get(Run)  # which brings it up to date
        return " ".join(
            str(value) for batch in history.store.everything() for row in batch for value in (row.key, *row.values)
        )


class Webhook(ThreadingHTTPServer):
    """A mock of Slack. `answers` holds the next (status, headers, body) answers; after them it gives `otherwise`."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/services/T000/B000/s3cr3tt0k3n"
        self.answers, self.otherwise = [], (200, {}, "ok")
        self.requests, self.accepted = [], []
        self.hang, self._stopping = False, threading.Event()
        self.drop = False  # take the message, and close the connection with no answer
        self.trickle = False  # answer a byte at a time, without end

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that was killed halfway is no fault of the mock's."""

    @property
    def texts(self):
        """Each accepted message as one string."""
        return ["\n".join(block["text"]["text"] for block in each.get("blocks", ())) for each in self.accepted]

    @property
    def titles(self):
        return [text.partition("\n")[0] for text in self.texts]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        payload = json.loads(self.rfile.read(length)) if length else {}
        self.server.requests.append(payload)
        if self.server.hang:
            self.server._stopping.wait(30)
            return
        if self.server.drop:
            self.server.accepted.append(payload)
            return
        if self.server.trickle:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not self.server._stopping.wait(0.02):
                self.wfile.write(b"a")
            return
        status, headers, body = self.server.answers.pop(0) if self.server.answers else self.server.otherwise
        if status == 200:
            self.server.accepted.append(payload)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass
