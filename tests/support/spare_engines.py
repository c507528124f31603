"""Starting DuckDB is a sixth of a run on a small file, so quick tests of files take an emptied engine again."""

import threading

import duckdb

from healthlib.sources.files.source import FileSource

_EMPTY = """
ATTACH ':memory:' AS spare; USE spare; DETACH memory; ATTACH ':memory:' AS memory; USE memory; DETACH spare;
RESET threads; RESET disabled_optimizers; SET memory_limit = '{memory_limit}'; SET parquet_metadata_cache = false
"""
_start, _TAKING = FileSource._open, threading.Lock()
_LENT = []  # each engine, how to empty it, and the connection that its source was given


def open_engine(source):
    if source._first is not source:  # it shares another's
        return _start(source)
    with _TAKING:
        engine, emptying = _spare() or _new(source)
        _LENT.append((engine, emptying, connection := engine.cursor()))
        return connection


def _new(source):
    engine = _start(source)
    [(memory_limit,)] = engine.execute("SELECT current_setting('memory_limit')").fetchall()
    return engine, _EMPTY.format(memory_limit=memory_limit)


def _spare():
    for lent in list(_LENT):
        engine, emptying, connection = lent
        if _is_closed(connection):
            _LENT.remove(lent)
            try:
                return engine.execute(emptying), emptying
            except duckdb.Error:  # a SQL check has locked its settings for good
                engine.close()
    return None


def _is_closed(connection):
    try:
        connection.cursor().close()
    except duckdb.ConnectionException:
        return True
    return False
