"""A lock between machines that share a Postgres schema.

It is an advisory lock of one open transaction, which a pooler such as PgBouncer keeps on one server connection. So it
ends when its holder's connection does. A machine that vanishes closes nothing, so the holder keeps speaking, and the
server ends a transaction that has gone silent.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

import psycopg

from healthlib.sources.postgres.connecting import Connection

WAIT = timedelta(hours=1)
SILENCE_SECONDS = 120.0
POLL_SECONDS = 1.0

# Only from version 17 on is there a transaction_timeout. At this level of isolation, the wait holds up no vacuum.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {}; "
    "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'"
)
_TRY = "SELECT pg_try_advisory_xact_lock(hashtext('healthlib runs'), hashtext({}))"


class Lock:
    def __init__(self, connect: Callable[[], Connection], schema: str) -> None:
        self._connect, self._schema = connect, schema
        self._connection: Connection | None = None  # while it is held
        self._released = threading.Event()
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def acquire(self) -> bool:
        """One try. A run that waits keeps no connection, so it takes none of a pool's from the holder."""
        if is_held := self._hold():
            self._keeper.start()
        return is_held

    def release(self) -> None:
        self._released.set()
        self._keeper.join()
        self._let_go()

    def _keep(self) -> None:
        """It also takes the lock back after a restart of the server, if no other run has."""
        while not self._released.wait(SILENCE_SECONDS / 12):
            with suppress(psycopg.Error):
                self._hold()

    def _hold(self) -> bool:
        is_held = False
        try:
            if not self._connection:
                self._connection = self._connect()
                self._connection.execute(_BEGIN.format(round(SILENCE_SECONDS * 1000)))
            [(is_held,)] = self._connection.execute(psycopg.sql.SQL(_TRY).format(self._schema))
        finally:
            if not is_held:
                self._let_go()
        return bool(is_held)

    def _let_go(self) -> None:
        if connection := self._connection:
            self._connection = None
            with suppress(psycopg.Error):  # then the server has ended it
                connection.execute("ROLLBACK")
            connection.close()
