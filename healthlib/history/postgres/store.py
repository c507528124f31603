"""The history in a Postgres schema.

Every access is one transaction that sets all it needs, so it works through a pooler, and can be repeated when the
connection is lost. Readers see the last whole write, and neither wait for a writer nor hold one up.
"""

import atexit
import os
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property, partial
from typing import LiteralString, NamedTuple, TypeVar

import psycopg
from psycopg.sql import SQL, Composed, Identifier
from tenacity import (
    RetryError,
    Retrying,
    retry_if_exception,
    retry_if_not_result,
    stop_after_attempt,
    stop_after_delay,
    wait_exponential,
    wait_random,
)

from healthlib import phrases
from healthlib.config.values import expand
from healthlib.errors import ConfigError, HistoryError
from healthlib.history import layout
from healthlib.history.postgres import lock, sql
from healthlib.history.schema import SCHEMA
from healthlib.history.store import Convert, Entry, OldEntry, TakenOverError, require_known_format
from healthlib.model.days import DayRange
from healthlib.sources.dialect import name_of
from healthlib.sources.postgres import connecting
from healthlib.sources.postgres.connecting import Connection

TIMEOUT = timedelta(minutes=10)  # of one statement
MAX_IDLE = 2  # connections

T = TypeVar("T")

_SETTING, _MILLISECOND = "history.postgres", timedelta(milliseconds=1)
# to_regclass raises for a schema that is closed to the user, which must not read as an empty one.
_ENTER = SQL(
    "BEGIN ISOLATION LEVEL {isolation}; SET LOCAL search_path = {schema}; {settings}; "
    "SELECT to_regclass({format}) IS NOT NULL, to_regclass({tables}) IS NOT NULL"
)
_ADVICE = {
    "42501": "A job's user must own the schema and its tables, and a reader needs USAGE and SELECT",
    "25006": "It is read-only for this user, or a replica",
    "55P03": "End the transaction that holds its tables, such as a SQL client's, or raise history.wait",
    "22P05": "Keep it in a database whose encoding is UTF8",
    "42P01": "One of its tables is gone. Restore a backup, or name another schema to start again",
}

# Each page of the dashboard opens the history anew, so a process keeps a few connections, by their address.
_IDLE: defaultdict[tuple[str, int], list[Connection]] = defaultdict(list)


class Format(NamedTuple):
    """The one row of healthlib_format."""

    version: int
    layout: str | None
    revision: uuid.UUID | None
    holder: str | None  # the run that last took the lock


class PostgresStore:
    def __init__(self, dsn: str, schema: str, wait: timedelta) -> None:
        try:
            dsn = expand(dsn, _SETTING)
            self._options = connecting.options_of(dsn, _SETTING, TIMEOUT)
            self.place = f"{connecting.server_of(dsn)}/{schema}"
        except ConfigError as error:  # the job cannot run, and its channels must hear that
            raise HistoryError(str(error)) from None
        self._dsn, self._schema, self._wait = dsn, schema, wait
        self._held = threading.local()  # the run's name, in the thread that holds the lock

    def read(self, kinds: Sequence[str], tables: Sequence[str] | None, days: DayRange | None) -> list[Entry]:
        def select(connection: Connection, found: Format) -> list[Entry]:
            there = None if found.layout == self._edition else sql.present_columns(connection)
            return sql.select(connection, kinds, tables, days, there)

        return self._reading(select) or []

    def write(self, entries: Sequence[Entry]) -> None:
        def apply(connection: Connection, found: Format) -> None:
            self._require_lock(found)
            if found.layout != self._edition:
                sql.lay_out(connection)
            sql.apply(connection, entries)
            connection.execute("UPDATE healthlib_format SET revision = %s", [uuid.uuid4()])

        self._writing(apply)

    def everything(self) -> Iterator[list[Entry]]:
        for table in self._reading(lambda connection, _: sql.table_ids(connection)) or ():
            yield self.read(list(SCHEMA), [table], None)

    def revision(self) -> Hashable:
        return self._reading(lambda _, found: found.revision)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        held, holder = lock.Lock(partial(connecting.connect, self._options), self._schema), uuid.uuid4().hex
        pause = wait_random(lock.POLL_SECONDS / 2, lock.POLL_SECONDS * 1.5)
        patiently = Retrying(retry=retry_if_not_result(bool), stop=stop_after_delay(lock.WAIT), wait=pause)
        try:
            patiently(self._despite_a_loss, held.acquire)
        except RetryError:
            raise HistoryError(
                f"Another run has held the history at {self.place} for {phrases.duration(lock.WAIT)}. Stop it."
            ) from None
        try:
            self._writing(lambda connection, _: connection.execute("UPDATE healthlib_format SET holder = %s", [holder]))
            self._held.holder = holder
            yield
        finally:
            self._held.holder = None
            held.release()

    def confirm_lock(self) -> None:
        self._reading(lambda _, found: self._require_lock(found))

    def compact(self) -> None:
        """Replaced rows linger in a table's pages, and in the planner's sample of its values."""

        def rewrite(kind: str, connection: Connection, _: Format) -> None:
            table = sql.DIALECT.rows(kind)
            connection.execute(f"CLUSTER {table} USING {sql.DAY_INDEX(kind)}; ANALYZE {table}")

        self.write([])  # which adds any table that is missing
        for kind in SCHEMA:
            self._writing(partial(rewrite, kind))

    def require_writable(self) -> None:
        def undone(connection: Connection, found: Format) -> None:
            if found.layout != self._edition:
                sql.lay_out(connection)
            with connecting.connect(self._options) as second:  # as a run needs, for its lock
                second.execute("SELECT 1")
            connection.execute("ROLLBACK; BEGIN")

        self._writing(undone)

    def old_entries(self) -> Iterator[list[OldEntry]]:
        """No older format was ever kept in Postgres."""
        return iter(())

    def upgrade(self, convert: Convert) -> None:
        """There is nothing to do, for the same reason."""

    @property
    def _holder(self) -> str | None:
        return getattr(self._held, "holder", None)

    @cached_property
    def _edition(self) -> str:
        return layout.edition(sql.DIALECT)

    def _reading(self, work: Callable[[Connection, Format], T]) -> T | None:
        """None if there is no history yet."""

        def attempt() -> T | None:
            with self._transaction("REPEATABLE READ READ ONLY") as (connection, exists):
                return work(connection, self._format(connection)) if exists else None

        return self._despite_a_loss(attempt, is_patient=bool(self._holder))

    def _writing(self, work: Callable[[Connection, Format], object]) -> None:
        def attempt() -> None:
            with self._transaction("READ COMMITTED") as (connection, exists):
                if not exists:
                    sql.create(connection, self._schema)
                work(connection, self._format(connection, "FOR UPDATE"))  # so writers take turns

        self._despite_a_loss(attempt)

    def _require_lock(self, found: Format) -> None:
        """A run that lost its connection may go on until another takes the lock, as that one reads afterwards."""
        if self._holder and found.holder != self._holder:
            raise TakenOverError(
                f"This run lost its connection to the history at {self.place}, and another has taken over. "
                "What it had stored is kept."
            )

    def _formatless(self) -> HistoryError:
        return HistoryError(
            f"The history at {self.place} is damaged: it does not say which format it has. Restore a backup."
        )

    def _format(self, connection: Connection, locking: str = "") -> Format:
        row = connection.execute(f"SELECT * FROM healthlib_format {locking}").fetchone()
        if not row:
            raise self._formatless()
        require_known_format(row[0], self.place)
        return Format(*row)

    @contextmanager
    def _transaction(self, isolation: LiteralString) -> Iterator[tuple[Connection, bool]]:
        """Also gives whether the history exists."""
        idle = _IDLE[self._dsn, os.getpid()]
        try:
            connection = idle.pop()
        except IndexError:
            connection = connecting.connect(self._options)
        try:
            [(has_format, has_tables)] = connection.execute(self._entering(isolation)).set_result(-1)
            if has_tables and not has_format:
                raise self._formatless()
            yield connection, has_format
            connection.execute("COMMIT")
        except BaseException:
            for unsure in (connection, *_taken(idle)):  # closing undoes the transaction, whatever state it is in
                unsure.close()
            raise
        idle.append(connection)
        for spare in _taken(idle, MAX_IDLE):
            spare.close()

    def _entering(self, isolation: LiteralString) -> Composed:
        """A machine that vanishes in a write must not keep the others out, so the server soon gives up on it."""
        silence = round(lock.SILENCE_SECONDS * 1000)
        settings = {
            "lock_timeout": min(max(self._wait // _MILLISECOND, 1), 2**31 - 1),
            "statement_timeout": TIMEOUT // _MILLISECOND,
            "idle_in_transaction_session_timeout": silence,
            "tcp_keepalives_idle": 30,  # seconds. In the middle of a COPY, a transaction is not idle
            "tcp_keepalives_interval": 10,
            "tcp_user_timeout": silence,
            "jit": "off",
        }
        return _ENTER.format(
            isolation=SQL(isolation),
            schema=Identifier(self._schema),
            settings=SQL("; ").join(SQL("SET LOCAL {} = {}").format(Identifier(x), settings[x]) for x in settings),
            format=f"{name_of(self._schema)}.healthlib_format",
            tables=f"{name_of(self._schema)}.healthlib_tables",
        )

    def _despite_a_loss(self, attempt: Callable[[], T], is_patient: bool = True) -> T:
        """Whoever has work to lose waits for a server that restarts. A page had better say that it is down."""
        first_failure: list[float] = []

        def has_waited(_: object) -> bool:
            first_failure.append(time.monotonic())
            return first_failure[-1] - first_failure[0] >= self._wait.total_seconds()

        patiently = Retrying(
            retry=retry_if_exception(connecting.may_pass),
            stop=has_waited if is_patient else stop_after_attempt(connecting.ATTEMPTS),
            wait=wait_exponential(connecting.FIRST_PAUSE / 4, exp_base=4, max=2),
            reraise=True,
        )
        try:
            return patiently(attempt)
        except (psycopg.Error, UnicodeError) as error:
            raise HistoryError(f"Cannot use the history at {self.place}: {_reason(error)}.") from None


def _taken(idle: list[Connection], leaving: int = 0) -> Iterator[Connection]:
    """Other threads take from the list too."""
    with suppress(IndexError):
        while len(idle) > leaving:
            yield idle.pop()


def _reason(error: psycopg.Error | UnicodeError) -> str:
    """The driver's own text could hold a password, and the server's words on a value could hold that."""
    if isinstance(error, UnicodeError):
        return "a text is not valid Unicode"
    if not error.sqlstate or isinstance(error, psycopg.errors.ProtocolViolation):
        return connecting.refusal(error)[0]
    said = connecting.condition(error) if isinstance(error, psycopg.DataError) else error.diag.message_primary
    return f"{said}. {_ADVICE.get(error.sqlstate, 'See the log of the server')}"


@atexit.register
def _disconnect() -> None:
    for (_, process), idle in list(_IDLE.items()):
        for connection in _taken(idle) if process == os.getpid() else ():
            connection.close()
