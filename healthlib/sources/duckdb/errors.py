"""DuckDB's errors as healthlib's."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from healthlib.errors import QueryError, SourceError, TooLargeError

_ABOUT_THE_STATEMENT = (
    duckdb.ParserException,
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.PermissionException,
    duckdb.TransactionException,
)


@contextmanager
def translated() -> Iterator[None]:
    """Turn DuckDB's errors into healthlib's."""
    try:
        yield
    except duckdb.OutOfMemoryException:
        raise TooLargeError("DuckDB ran out of memory or of temporary disk space. Measure fewer columns.") from None
    except duckdb.InterruptException:
        raise SourceError("The query ran past its time limit. Make it cheaper, or raise timeout.") from None
    except duckdb.IOException as error:
        raise SourceError(first_line(error)) from None
    except duckdb.Error as error:
        if isinstance(error, _ABOUT_THE_STATEMENT) and "JSON path" not in str(error):
            raise QueryError(first_line(error)) from None
        # Any other may repeat a cell, which must reach neither the history nor Slack.
        kind = first_line(error).partition(":")[0].lower()
        raise QueryError(f"DuckDB failed on a value ({kind}). Run the query or view in DuckDB to see which.") from None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def is_locked(error: BaseException) -> bool:
    return bool(
        re.search("Could not set lock|File is already open in|another process", str(error))
    )  # the latter on Windows
