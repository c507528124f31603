"""A read-only connection to Postgres that retries passing faults, and whose errors quote no password or cell."""

import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from healthlib import phrases, stopping
from healthlib.errors import HealthlibError, QueryError, SourceDownError, SourceError
from healthlib.sources.base import Result, Row, TooSlowError
from healthlib.sources.postgres import connecting
from healthlib.sources.postgres.connecting import Connection

GRACE_SECONDS = 1  # for the server to say that it has stopped a statement at its limit
PATIENCE_SECONDS = 1.0  # how often a running statement looks for a migration that waits behind it

T = TypeVar("T")

# Set for each transaction rather than for the session, which a pooler such as PgBouncer would hand to others.
_SETTINGS = (
    "SET LOCAL statement_timeout = {0}; SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; "
    "SET LOCAL IntervalStyle = 'postgres'; SET LOCAL standard_conforming_strings = on; "
    "SET LOCAL extra_float_digits = 3; SET LOCAL jit = off; SET LOCAL cursor_tuple_fraction = 1; "
    "SELECT pg_backend_pid()"
)
_WAITING = "SELECT FROM pg_catalog.pg_locks WHERE NOT granted AND {0} = ANY(pg_catalog.pg_blocking_pids(pid))"

_ABOUT_THE_SERVER = ("25", "0A", "53", "54", "55", "42601")  # these quote no cell


class Session:
    """Every statement runs in a read-only transaction of its own, which is then rolled back."""

    def __init__(self, dsn: str, setting: str, timeout: timedelta) -> None:
        self._setting, self._timeout = setting, timeout
        self._options = connecting.options_of(dsn, setting, timeout)
        self._connection: Connection | None = None

    def another(self) -> Self | None:
        """A second connection, if the server gives one at the first try."""
        other = copy(self)
        try:
            other._connection = self._connect()
        except psycopg.Error:
            return None
        return other

    def run(self, sql: str, limit: timedelta = timedelta.max) -> list[Row]:
        """The server stops the statement at `limit`, if that comes before the source's timeout."""

        def fetch(connection: Connection) -> list[Row]:
            # A pipeline uses the extended protocol, in which the server takes one statement only.
            with connection.pipeline():
                cursor = connection.execute(sql)
            return cursor.fetchall()

        return self._transaction(fetch, min(limit, self._timeout), self._timeout)

    def run_untrusted(self, sql: str, timeout: timedelta, max_rows: int) -> Result:
        def fetch(connection: Connection) -> Result:
            # A cursor can be declared for one query and nothing else: no COPY, DO, CALL or second statement.
            with connection.cursor("healthlib") as cursor:
                cursor.execute(sql)
                return Result(tuple(each.name for each in cursor.description or ()), cursor.fetchmany(max_rows))

        try:
            return self._transaction(fetch, timeout, timeout)
        except QueryError as error:
            if re.search("syntax error|multiple commands|DECLARE CURSOR", str(error)):
                raise QueryError(f"{error} The query must be a single SELECT.") from None
            raise
        finally:
            self.close()  # a rollback does not undo everything, such as an advisory lock

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _transaction(self, work: Callable[[Connection], T], limit: timedelta, deadline: timedelta) -> T:
        passing: list[BaseException] = []

        def attempt() -> T:
            stopping.check()
            began, gave_way = time.monotonic(), threading.Event()
            failure: HealthlibError
            try:
                connection = self._connection = self._connection or self._connect()
                with (
                    self._within(connection, deadline),
                    stopping.cancellable(lambda: connection.cancel_safe(timeout=2)),
                    connection.transaction(force_rollback=True),
                ):
                    milliseconds = min(max(1, limit // timedelta(milliseconds=1)), 2**31 - 1)
                    [(process,)] = connection.execute(_SETTINGS.format(milliseconds)).set_result(-1)
                    with self._giving_way(connection, process, gave_way):
                        return work(connection)
            except psycopg.errors.QueryCanceled:
                failure, may_pass = _cancelled(limit, time.monotonic() - began, gave_way.is_set()), gave_way.is_set()
            except (psycopg.Error, UnicodeError) as error:
                failure, may_pass = self._explain(error)
            if may_pass:
                self.close()
                passing.append(failure)
            raise failure

        return Retrying(
            retry=retry_if_exception(lambda error: error in passing),
            stop=stop_after_attempt(connecting.ATTEMPTS),
            wait=wait_exponential(connecting.FIRST_PAUSE, exp_base=4),
            reraise=True,
        )(attempt)

    @contextmanager
    def _within(self, connection: Connection, deadline: timedelta) -> Iterator[None]:
        """Cut the connection at the deadline. A server that is frozen or out of reach enforces no limit of its own."""
        late = threading.Event()

        def cut() -> None:
            late.set()
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as line:
            timer = threading.Timer(min(deadline.total_seconds() + GRACE_SECONDS, threading.TIMEOUT_MAX), cut)
            timer.daemon = True
            timer.start()
            try:
                yield
            except psycopg.Error:
                if not late.is_set():
                    raise
                self.close()
                raise SourceDownError(
                    f"Postgres at {self._setting} did not answer within {phrases.duration(deadline)}. "
                    "Check the server and the network."
                ) from None
            finally:
                timer.cancel()

    @contextmanager
    def _giving_way(self, connection: Connection, process: int, gave_way: threading.Event) -> Iterator[None]:
        """Cancel a statement that holds up a migration, as every write to the table would queue behind that.

        Most statements end before the first look, which takes a connection of its own.
        """
        ended, turn = threading.Event(), threading.Lock()

        def watch() -> None:
            if ended.wait(PATIENCE_SECONDS):
                return
            with suppress(psycopg.Error), self._connect() as lookout:
                while not lookout.execute(_WAITING.format(process)).rowcount:
                    if ended.wait(PATIENCE_SECONDS):
                        return
                with turn:  # or it could hit the next statement
                    if not ended.is_set():
                        gave_way.set()
                        connection.cancel_safe(timeout=2)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            with turn:
                ended.set()

    def _connect(self) -> Connection:
        connection = connecting.connect(self._options)
        connection.read_only = True
        for name, (earliest, latest) in _ENDS_OF_TIME.items():
            _load_within(connection, name, earliest, latest)
        return connection

    def _explain(self, error: Exception) -> tuple[HealthlibError, bool]:
        """The error to show, and whether the fault may pass."""
        # A pooler may let the client in, and refuse it only when its first statement needs the server.
        if not self._connection or isinstance(error, psycopg.errors.ProtocolViolation):
            reason, passing = connecting.refusal(error)
            return SourceDownError(f"Cannot connect to Postgres at {self._setting}: {reason}."), passing
        if isinstance(error, psycopg.errors.AdminShutdown):
            return SourceError("An administrator ended the connection, or Postgres is shutting down."), True
        if self._connection.closed:
            return SourceError("Postgres dropped the connection during the query. Check the server's log."), True
        if not isinstance(error, psycopg.Error) or not (state := error.sqlstate):
            return QueryError("A value in the result could not be read. Cast it to text or to a number."), False
        said = error.diag.message_primary
        if state in connecting.PASSING:
            return SourceError(f"Postgres gave up on the query: {said}. Run again when it is less busy."), True
        if state == "25006":
            return QueryError("Postgres refused the query, as it or a function that it calls would write."), False
        if state == "42501":
            return SourceError(f"Postgres: {said}. Grant the user USAGE on the schema and SELECT on the table."), False
        if error.diag.statement_position or (state.startswith(_ABOUT_THE_SERVER) and not error.diag.context):
            return QueryError(f"Postgres: {said}."), False
        condition = connecting.condition(error)
        return QueryError(f"Postgres failed on a value: {condition} (SQLSTATE {state}). Its log has the rest."), False


def _cancelled(limit: timedelta, seconds: float, gave_way: bool) -> SourceError:
    """The server gives one code for all causes, and words in its own language."""
    if gave_way:
        return SourceError("The query was stopped each time to let a migration through. Run again when that is done.")
    if seconds < limit.total_seconds():
        return SourceError("An administrator or another program cancelled the query. Ask why, and run again.")
    return TooSlowError(limit)


_ENDS_OF_TIME: dict[str, tuple[date, date]] = {
    "date": (date.min, date.max),
    "timestamp": (datetime.min, datetime.max),  # noqa: DTZ901
    "timestamptz": (datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)),
}


def _load_within(connection: Connection, name: str, earliest: date, latest: date) -> None:
    """Read times that Python cannot hold, such as 'infinity', as the nearest that it can."""
    oid = connection.adapters.types[name].oid
    loader = connection.adapters.get_loader(oid, Format.TEXT)
    assert loader
    usual = loader

    class Clamped(Loader):
        def load(self, data: Buffer) -> Any:
            try:
                return usual(oid, self.connection).load(data)
            except psycopg.DataError:
                return earliest if bytes(data).startswith(b"-") or bytes(data).endswith(b"BC") else latest

    connection.adapters.register_loader(oid, Clamped)
