"""Starting DuckDB is a tenth of the work on a small table, so a run's next table takes the last one's engine."""

from contextlib import suppress

import duckdb

from healthlib import stopping
from healthlib.sources.base import name_of

_EMPTY = "ATTACH ':memory:' AS spare; USE spare; {detach}; ATTACH ':memory:' AS memory; USE memory; DETACH spare"
_OTHERS = "SELECT database_name FROM duckdb_databases() WHERE NOT internal"


class Spares:
    def __init__(self) -> None:
        self.scratch = stopping.scratch_folder()  # for what they spill, as they outlast their sources
        self._engines: list[duckdb.DuckDBPyConnection] = []

    def take(self) -> duckdb.DuckDBPyConnection | None:
        with suppress(IndexError):
            return self._engines.pop()
        return None

    def give(self, engine: duckdb.DuckDBPyConnection, settings: str) -> None:
        """It is emptied, and given the `settings` of a new one. One that a SQL check has locked refuses them."""
        try:
            engine.execute(settings)
            names = [name for (name,) in engine.execute(_OTHERS).fetchall()]
            engine.execute(_EMPTY.format(detach="; ".join(f"DETACH {name_of(name)}" for name in names)))
        except duckdb.Error:
            engine.close()
        else:
            self._engines.append(engine)

    def close(self) -> None:
        for engine in self._engines:
            engine.close()
        self.scratch.cleanup()
