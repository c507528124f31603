"""What engines share that compute on a cluster: one session for a run, deadlines, and queries that only read."""

import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Generic, TypeVar

from healthlib import stopping
from healthlib.config import Table
from healthlib.config.queries import bind, vet, words_of
from healthlib.config.values import expand
from healthlib.errors import ConfigError, QueryError, SourceDownError
from healthlib.model.profiles import Kind
from healthlib.model.tables import TableCounts
from healthlib.sources.base import Layout, Relation, Result, Row, Source, TooSlowError
from healthlib.sources.budget import Budget
from healthlib.sources.census import Walk, count_table

BRIEFLY = timedelta(minutes=1)  # for a look at the whole table
CELLS_AT_ONCE = 2_000_000_000
COURTESY = timedelta(seconds=3)  # for cancelling a query and for signing out
LINGER_SECONDS = 20  # a session waits this long for the run's next table
SAMPLE_ROWS, SMALL_ROWS = 20_000, 1_000_000
UNCOUNTED = 10**12  # rows, of a table that cannot even be counted briefly
THREAD = "healthlib-query"

T = TypeVar("T")


def awaited(work: Callable[[], T], limit: timedelta = COURTESY) -> T:
    """Raises TimeoutError at the limit. A driver may wait without end for a frozen server, and heed no signal."""
    result, deadline = Future[T](), time.monotonic() + limit.total_seconds()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name=THREAD, daemon=True).start()
    while not wait([result], 0.1).done:
        if time.monotonic() > deadline:
            raise TimeoutError
        if limit is not COURTESY:  # which is owed even when the process is ending
            stopping.check()
    return result.result()


class Session(ABC):
    """A connection that several threads may use at once. It raises only healthlib's own errors."""

    @abstractmethod
    def __init__(self, address: str, setting: str, timeout: timedelta) -> None: ...

    @abstractmethod
    def run(self, sql: str, limit: timedelta) -> Result:
        """Raises TooSlowError at the limit, once the statement is cancelled."""

    @abstractmethod
    def close(self) -> None: ...


S = TypeVar("S", bound=Session)


class _Shared:
    """One session for the tables of a run. Signing in is slow, may ask a person, and can lock a user out."""

    def __init__(self, key: Hashable) -> None:
        self.key, self.users, self.left_at, self.is_lingering = key, 0, 0.0, False
        self.session: Session | SourceDownError | None = None
        self._opening = threading.Lock()

    @classmethod
    def join(cls, key: Hashable) -> "_Shared":
        with _lock:
            shared = _shared.setdefault(key, cls(key))
            shared.users += 1
            return shared

    def opened(self, connect: Callable[[], Session]) -> Session:
        with self._opening:
            try:
                self.session = self.session or connect()
            except SourceDownError as error:
                self.session = error
        if isinstance(self.session, SourceDownError):
            raise SourceDownError(str(self.session))
        return self.session

    def leave(self) -> None:
        with _lock:
            self.users, self.left_at = self.users - 1, time.monotonic()
            if not (self.users or self.is_lingering):
                self.is_lingering = True
                threading.Thread(target=self._linger, daemon=False).start()

    def close(self) -> None:
        with _lock:
            self.is_lingering = False
            if self.users or _shared.get(self.key) is not self:
                return
            del _shared[self.key]
        if isinstance(self.session, Session):
            with suppress(Exception):  # the server ends an idle session by itself
                awaited(self.session.close)

    def _linger(self) -> None:
        """Until it has been idle for long, or the program ends. An exit handler would come after the driver's own."""
        main = threading.main_thread()
        while main.is_alive() and (left := self.left_at + LINGER_SECONDS - time.monotonic()) > 0:
            main.join(left)
        self.close()


_shared: dict[Hashable, _Shared] = {}
_lock = threading.Lock()


def close_sessions() -> None:
    """Those that are idle."""
    for shared in list(_shared.values()):
        shared.close()


class Warehouse(Source, Generic[S]):
    session_type: type[S]
    acting: re.Pattern[str]  # in the `words_of` of a query: what a SELECT can do besides reading

    def __init__(self, table: Table, budget: Budget) -> None:
        super().__init__(table, budget)
        assert table.connection
        setting = f"sources.{table.source}"
        address, self.timeout = expand(table.connection.address, setting), table.connection.timeout
        self._refuse_acting(table.where or "", f"tables.{table.name}: where")
        self._has_given_up = False  # on statements that were to be cheap, as each try is paid for
        self._sizes: dict[str, int] = {}
        self._shared: _Shared | None = _Shared.join((budget, setting, address))  # a run has one budget
        try:
            session = self._shared.opened(lambda: self.session_type(address, setting, self.timeout))
        except BaseException:
            self.close()
            raise
        assert isinstance(session, self.session_type)
        self.session = session

    def run(self, sql: str) -> list[Row]:
        return self.session.run(sql, self.timeout).rows

    def run_cheaply(self, sql: str) -> list[Row] | None:
        if self._has_given_up:
            return None
        try:
            return self.session.run(sql, self.briefly(BRIEFLY)).rows
        except TooSlowError:
            self.timeouts += 1
            self._has_given_up = True
            return None

    def run_untrusted(self, sql: str, timeout: timedelta, max_rows: int) -> Result:
        """There is no read-only transaction. As a subquery, though, the engine takes a query and nothing else."""
        try:
            vet(sql, self.dialect.name)  # so it cannot close the bracket
            self._refuse_acting(sql, "The query")
        except ConfigError as error:
            raise QueryError(str(error)) from None
        query = bind(sql, self.dialect.name, {})
        return self.session.run(f"SELECT * FROM ({query}\n) AS healthlib_check LIMIT {max_rows}", timeout)

    def close(self) -> None:
        if self._shared:
            self._shared.leave()
            self._shared = None

    def layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        """Ranking values means sorting them, which a sample spares the columns that have very many."""
        columns = [each for each in relation.columns if each.kind in (Kind.TEXT, Kind.INTEGER, Kind.BOOLEAN)]
        if not columns:
            return relation, Layout()
        picked = ", ".join(f"{each.sql} AS c{at}" for at, each in enumerate(columns))
        counts = ", ".join((self.dialect.approximate_count or "").format(f"c{at}") for at in range(len(columns)))
        sample = f"SELECT {picked} FROM {relation.sql} WHERE {condition} LIMIT {SAMPLE_ROWS}"
        with suppress(QueryError):  # the first query will say what is wrong
            for rows, *found in self.run_cheaply(f"SELECT COUNT(*), {counts} FROM ({sample}) AS sampled") or ():
                if rows == SAMPLE_ROWS:
                    return relation, Layout(variety={c.name: int(n) for c, n in zip(columns, found, strict=True)})
        return relation, Layout()

    def expected_rows(self, relation: Relation, condition: str) -> int:
        """Counting reads metadata, or the time column. A small table's size will do for any part of it."""
        if condition != "TRUE" and (whole := self.expected_rows(relation, "TRUE")) <= SMALL_ROWS:
            return whole
        if (sql := f"SELECT COUNT(*) FROM {relation.sql} WHERE {condition}") not in self._sizes:
            found = self.run_cheaply(sql)
            self._sizes[sql] = int(found[0][0]) if found else UNCOUNTED
        return self._sizes[sql]

    def day_versions(self, relation: Relation, now: datetime, resume_at: date | None) -> TableCounts:
        is_partitioned = bool(relation.time and relation.time.name == relation.partition)
        walk = Walk(by_day=is_partitioned and self.expected_rows(relation, "TRUE") == UNCOUNTED)
        self._has_given_up &= not walk.by_day  # a partition may be quick where the table is not
        counts = count_table(self, relation, now, resume_at, lambda _: walk)
        # So may a few days, of a table that can be counted.
        self._has_given_up &= self.expected_rows(relation, "TRUE") == UNCOUNTED
        return counts

    def _refuse_acting(self, sql: str, subject: str) -> None:
        if sql and (found := self.acting.search(words_of(sql, self.dialect.name))):
            raise ConfigError(f"{subject} must only read. Remove its {found[1].upper()}.")


def parts_of(name: str, mark: str) -> list[tuple[str, bool]]:
    """The parts of a dotted name, and whether each was in quotes."""
    found = re.findall(rf"{mark}((?:[^{mark}]|{mark}{mark})+){mark}(?=\.|$)|([^.]+)", name)
    return [(inner.replace(mark * 2, mark), True) if inner else (bare, False) for inner, bare in found]
