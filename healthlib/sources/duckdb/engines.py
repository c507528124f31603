"""Start DuckDB. That is a tenth of the work on a small table, so a run's next table takes the last one's engine."""

import tempfile
from contextlib import suppress

import duckdb

from healthlib import stopping
from healthlib.sources.dialect import name_of

# Larger work spills to disk. With Python and the results, the process stays under 1 GB.
MEMORY_LIMIT = "600MB"

_EMPTY = "ATTACH ':memory:' AS spare; USE spare; {detach}; ATTACH ':memory:' AS memory; USE memory; DETACH spare"
_OTHERS = "SELECT database_name FROM duckdb_databases() WHERE NOT internal"
_CHANGED = ("threads", "memory_limit", "disabled_optimizers", "parquet_metadata_cache", "lock_configuration")
_SETTINGS = "SELECT " + ", ".join(f"current_setting('{name}')" for name in _CHANGED)  # those that a source may change


def start(scratch: str) -> duckdb.DuckDBPyConnection:
    engine = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            # It cuts a large Parquet file's scan into ranges, each of which steps over all of its row groups.
            "disabled_optimizers": "partitioned_execution",
            "enable_external_file_cache": False,
            "memory_limit": MEMORY_LIMIT,
            "python_enable_replacements": False,
            "temp_directory": tempfile.mkdtemp(dir=scratch),
        }
    )
    return engine.execute("SET GLOBAL TimeZone = 'UTC'")


class Spares:
    def __init__(self) -> None:
        self._scratch = stopping.scratch_folder()  # for what they spill, as they outlast their sources
        self._engines: list[duckdb.DuckDBPyConnection] = []
        self._new_settings: object = None

    def take(self) -> duckdb.DuckDBPyConnection:
        with suppress(IndexError):
            return self._engines.pop()
        engine = start(self._scratch.name)
        self._new_settings = self._new_settings or engine.execute(_SETTINGS).fetchall()
        return engine

    def give(self, engine: duckdb.DuckDBPyConnection) -> None:
        """One with other settings than a new one is closed. Neither a lock nor a cache of Parquet's can be undone."""
        with suppress(duckdb.Error):
            if engine.execute(_SETTINGS).fetchall() == self._new_settings:
                names = [name for (name,) in engine.execute(_OTHERS).fetchall()]
                engine.execute(_EMPTY.format(detach="; ".join(f"DETACH {name_of(name)}" for name in names)))
                self._engines.append(engine)
                return
        engine.close()

    def close(self) -> None:
        for engine in self._engines:
            engine.close()
        self._scratch.cleanup()
