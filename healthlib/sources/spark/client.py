"""A Spark Connect session whose statements can be cancelled, and whose errors quote no token or cell."""

import re
import sys
import time
import warnings
from collections.abc import Callable
from datetime import timedelta
from functools import cache, cached_property
from typing import Any, TypeVar
from unittest.mock import patch
from uuid import uuid4

from healthlib import phrases, stopping
from healthlib.errors import (
    ConfigError,
    HealthlibError,
    MissingTableError,
    QueryError,
    SourceDownError,
    SourceError,
    TooLargeError,
)
from healthlib.extras import need
from healthlib.sources.base import Result, Row, TooSlowError
from healthlib.sources.spark import EXAMPLE
from healthlib.sources.warehouse import THREAD, Session, awaited

CONNECTING = timedelta(minutes=2)  # a serverless cluster may have to start
CLUSTER = "x-databricks-cluster-id"
RETRIES = {"max_retries": 4, "jitter": 0}  # 4 seconds in all. The client's own default is 10 minutes

T = TypeVar("T")

# They hold for this session alone.
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",  # or ${env:NAME} in a column's value would be filled in
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",  # or their rows would go missing without a word
    "spark.sql.constraintPropagation.enabled": "false",  # it takes minutes to plan a filter over many aliases
}
_MISSING = ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "PATH_NOT_FOUND", "DELTA_PATH_DOES_NOT_EXIST")


class UnavailableError(SourceDownError):
    """The server may yet come up."""


@cache
def _client_module() -> Any:
    # Under `python -c`, pyspark takes itself to be in its doctests and ends the process, unless there is a prompt.
    with warnings.catch_warnings(), patch.object(sys, "ps1", "", create=True):
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # results come as Arrow
        client = need("pyspark.sql.connect.client", "spark")
    # It prints each error of a query, with any cell that it quotes.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        need("pyspark.logger", "spark").PySparkLogger.getLogger(name).addFilter(lambda each: each.threadName != THREAD)
    return client


class SparkSession(Session):
    """On the client that pyspark's SparkSession wraps, so that a notebook's own session stays the active one."""

    def __init__(self, address: str, setting: str, timeout: timedelta) -> None:
        self._setting = setting
        client = _client_module()
        warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED]")  # an error follows
        self._proto = need("pyspark.sql.connect.proto", "spark")
        try:
            channel = client.DefaultChannelBuilder(address)
            channel.set("user_agent", channel.getDefault("user_agent", "healthlib"))
            is_its_own = channel.session_id is None
        except ValueError:  # its text repeats the URL
            is_its_own = False
        if not is_its_own:
            raise ConfigError(f"{setting} must be a Spark Connect URL without a session_id, like {EXAMPLE}/;token=...")
        # A cluster that is named by its id starts when it is called, and is unavailable for some minutes.
        may_start = bool(channel.getDefault(CLUSTER, None))
        self._client = client.SparkConnectClient(channel, retry_policy=RETRIES)
        request, pairs = self._proto.ConfigRequest, [self._proto.KeyValue(key=k, value=v) for k, v in _SETTINGS.items()]
        try:  # `silent`, as a managed service may refuse to have some of them set
            operation = request.Operation(set=request.Set(pairs=pairs, silent=True))
            self._open(lambda: self._client.config(operation), timeout, may_start)
        except BaseException as error:
            self._client.close()
            if isinstance(error, SourceError) and not isinstance(error, SourceDownError):
                raise SourceDownError(f"Spark at {setting} did not open a session. Check the server's log.") from None
            raise

    def run(self, sql: str, limit: timedelta) -> Result:
        def fetch() -> Result:
            table = self._client.to_table(self._plan(sql), {})[0]
            columns = [column.to_pylist() for column in table.columns]
            return Result(tuple(table.column_names), list(zip(*columns, strict=True)))

        return self._call(fetch, limit)

    @cached_property
    def home(self) -> Row:
        """The catalog and the schema that a bare name is in."""
        return self.run("SELECT CURRENT_CATALOG(), CURRENT_SCHEMA()", CONNECTING).rows[0]

    def fields(self, sql: str, limit: timedelta) -> list[Any]:
        """The StructFields of a query, which is not run."""
        return self._call(lambda: list(self._client.schema(self._plan(sql)).fields), limit)

    def close(self) -> None:
        try:
            self._client.release_session()
        finally:
            self._client.close()

    def _open(self, work: Callable[[], object], timeout: timedelta, may_start: bool) -> None:
        deadline = time.monotonic() + timeout.total_seconds() * may_start
        while True:
            try:
                self._call(work, min(timeout, CONNECTING))
                return
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                awaited(lambda: time.sleep(1), CONNECTING)

    def _plan(self, sql: str) -> Any:
        return self._proto.Plan(root=self._proto.Relation(sql=self._proto.SQL(query=sql)))

    def _call(self, work: Callable[[], T], limit: timedelta) -> T:
        tag = f"healthlib-{uuid4().hex}"

        def tagged() -> T:
            self._client.add_tag(tag)  # for this thread
            return work()

        def cancel() -> None:
            awaited(lambda: self._client.interrupt_tag(tag))

        with stopping.cancellable(cancel):
            try:
                return awaited(tagged, limit)
            except TimeoutError:
                pass
            except Exception as error:
                raise self._explained(error) from None
            try:
                cancel()
            except Exception:
                raise SourceDownError(
                    f"Spark at {self._setting} did not answer within {phrases.duration(limit)}. "
                    "Check the server and the network."
                ) from None
            raise TooSlowError(limit)

    def _explained(self, error: Exception) -> HealthlibError:
        from pyspark.errors import AnalysisException, PySparkException

        if not isinstance(error, PySparkException):
            if isinstance(error, OverflowError | ValueError):
                return QueryError("A value in the result could not be read. Cast it to text or to a number.")
            return SourceError(f"Spark's client failed ({type(error).__name__}). Run again.")
        status = error.getGrpcStatusCode().name if hasattr(error, "getGrpcStatusCode") else None
        condition, text = error.getCondition() or "", str(error)
        if status in ("UNAUTHENTICATED", "PERMISSION_DENIED") and not condition:
            return SourceDownError(f"Spark at {self._setting} refused the token. Check it, and that it is still valid.")
        if status in ("UNAVAILABLE", "UNIMPLEMENTED") or condition.startswith("INVALID_HANDLE.SESSION"):
            return (UnavailableError if status == "UNAVAILABLE" else SourceDownError)(
                f"Spark at {self._setting} does not answer, or has restarted. "
                "Check the host and port of its Connect server. With a token, it must use TLS."
            )
        if isinstance(error, AnalysisException):  # about the statement. The plan or the SQL follows the first line
            said = re.sub(r"\s*SQLSTATE: .*|;$", "", text.strip().partition("\n")[0])
            kind = MissingTableError if condition.startswith(_MISSING) else QueryError
            return kind(f"Spark: {phrases.shorten(said, 400)}")
        if re.search("OutOfMemory|UNABLE_TO_ACQUIRE_MEMORY|maxResultSize", text):
            return TooLargeError("Spark ran out of memory. Give its executors more, or measure fewer columns.")
        if condition == "OPERATION_CANCELED" or "cancelled" in text.partition("\n")[0]:
            return SourceError("The query was cancelled on the cluster. Run again.")
        # Any other may repeat a cell.
        return QueryError(
            f"Spark failed on a value or a file ({condition or type(error).__name__}). Its log has the rest."
        )
