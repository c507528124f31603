"""A DuckDB database as a source, and the engine that files are read with."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
from duckdb.sqltypes import DuckDBPyType
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from healthlib import stopping
from healthlib.config import Table, fingerprint, match_name
from healthlib.config.values import expand
from healthlib.errors import (
    LimitError,
    MissingTableError,
    QueryError,
    SourceDownError,
    SourceError,
    nearest,
)
from healthlib.model.profiles import NUMBERS, TIMES, Kind
from healthlib.sources.base import (
    CUT_ROWS,
    MAX_NESTING,
    Column,
    Layout,
    Order,
    Relation,
    Result,
    Row,
    Source,
    clock_names,
    distinct_names,
    find_column,
)
from healthlib.sources.budget import Budget
from healthlib.sources.dialect import Dialect, name_of, text_of
from healthlib.sources.duckdb.cells.times import time_column
from healthlib.sources.duckdb.engines import Spares, start
from healthlib.sources.duckdb.errors import first_line, is_locked, translated

DIALECT = Dialect(
    name="duckdb",
    quote=name_of,
    string=text_of,
    float_type="DOUBLE",
    integer_type="INTEGER",
    text_type="VARCHAR",
    time_types={Kind.DATE: "DATE", Kind.DATETIME: "TIMESTAMP", Kind.INSTANT: "TIMESTAMPTZ"},
    epoch={Kind.DATE: "epoch({0})", Kind.DATETIME: "epoch({0})", Kind.INSTANT: "(epoch_us({0}) / 1e6)"},
    finite=dict.fromkeys([Kind.FLOAT, *TIMES], "isfinite({0})"),
    octets="strlen({0})",
    code_point="unicode({0})",
    series="generate_series(0, {0}) AS k(c)",
    row="row({0})",
    row_hash="hash({0})",
    approximate_count="approx_count_distinct({0})",
    top="list_transform(min((-n, label), {limit}) FILTER (label IS NOT NULL), lambda e: concat(-e[1], ':', e[2]))",
    digest="CAST('0x' || substr(md5({0}), 26, 7) AS BIGINT)",
    single_float="FLOAT",
    matches="regexp_full_match({0}, {1})",
    plain_arrays=True,
    columnar=True,
    columns_per_query=60,
    rows_per_query=340_000,  # a few more, and a hash table doubles and falls out of the cache
)

LARGE_ROWS, LARGE_MEMORY_LIMIT = 20_000_000, "1400MB"  # with more rows in one query, under 2 GB
LOCK_WAIT = timedelta(seconds=30)  # for a program such as dbt to finish writing
MAX_AT_ONCE = 4
SAMPLE_ROWS = 20_000
FEW_ROWS = 10_000  # up to which planning a query takes longer than running it
BLOCK_ROWS = 122_880  # DuckDB skips rows in groups of this many
SHUT = "SET enable_external_access = false; SET lock_configuration = true"

_COPIED, _FEW = "memory.main.copied", "memory.main.healthlib_few_rows"
_LENT = "healthlib_other"
_BY_THE_CLOCK = re.compile(
    r"(?i)current_(date|time|local)|localtime|\bselect\b|\(\s*from\b|(\b(now|today|age|ago|random)|n_timestamp)\s*\("
)
_NANOSECONDS = {  # a plain cast would round the last of a day into the next
    "timestamp_ns": ("make_timestamp(epoch_ns({0}) // 1000)", "TIMESTAMP"),
    "timestamptz_ns": ("make_timestamptz(epoch_ns({0}) // 1000)", "TIMESTAMP WITH TIME ZONE"),
}
_KINDS = {
    **dict.fromkeys(["tinyint", "smallint", "integer", "bigint", "hugeint"], Kind.INTEGER),
    **dict.fromkeys(["utinyint", "usmallint", "uinteger", "ubigint", "uhugeint"], Kind.INTEGER),
    **dict.fromkeys(["timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"], Kind.DATETIME),
    **dict.fromkeys(["timestamp with time zone", "timestamptz_ns"], Kind.INSTANT),
    **dict.fromkeys(["time", "time_ns", "time with time zone"], Kind.CLOCK),
    **dict.fromkeys(["varchar", "enum"], Kind.TEXT),
    **dict.fromkeys(["uuid", "blob", "bit", "interval", "bignum"], Kind.OPAQUE),
    **dict.fromkeys(["float", "double"], Kind.FLOAT),
    "decimal": Kind.DECIMAL,
    "boolean": Kind.BOOLEAN,
    "date": Kind.DATE,
}


class DuckDBSource(Source):
    dialect = DIALECT

    def __init__(self, table: Table, budget: Budget) -> None:
        super().__init__(table, budget)
        self._scratch = stopping.scratch_folder()
        self._setup: list[str] = []  # what each new cursor runs first
        self._block: str | None = None  # an expression for a row's block; None if rows are best copied once
        self._described: Relation | None = None
        self._locked: dict[timedelta, duckdb.DuckDBPyConnection] = {}
        self._engine: duckdb.DuckDBPyConnection | None = None

    def describe(self) -> Relation:
        self._described = self._described or self._describe()
        return self._described

    def run(self, sql: str) -> list[Row]:
        with self._cursor() as cursor:
            if re.search(rf"FROM\s+{_FEW}", sql):  # optimizing would take longer than running it
                cursor.execute("PRAGMA disable_optimizer")  # for this cursor alone
            return cursor.execute(sql).fetchall()

    def run_cheaply(self, sql: str) -> list[Row]:
        return self.run(f"RESET threads; {sql}")  # a profile may have left one thread to each query

    def run_untrusted(self, sql: str, timeout: timedelta, max_rows: int) -> Result:
        with translated(), self._guarded(sql, timeout) as engine:
            if len(engine.extract_statements(sql)) != 1:
                raise QueryError("The query must be a single statement. Remove the others.")
            engine.execute("BEGIN TRANSACTION READ ONLY")
            try:
                with stopping.cancellable(engine.interrupt):
                    found = engine.execute(sql)
                    return Result(tuple(each[0] for each in found.description), found.fetchmany(max_rows))
            finally:
                with suppress(duckdb.TransactionException):  # the statement may have ended it
                    engine.execute("ROLLBACK")

    def close(self) -> None:
        for engine in self._locked.values():
            engine.close()
        if self._engine and self._spares:
            self._spares.give(self._engine)
        elif self._engine:
            self._engine.close()
        self._engine = None
        self._scratch.cleanup()

    def list_tables(self, container: str | None) -> list[str]:
        found = [(schema, name) for schema, name, _ in self._catalogue() if container in (None, schema)]
        return [name if schema == "main" else f"{schema}.{name}" for schema, name in found]

    def table_version(self) -> str | None:
        """A copy may keep a file's time of modification, but never that of its last change."""
        stats = [file.stat() for file in (self._path, Path(f"{self._path}.wal")) if file.is_file()]
        return fingerprint(self._path, [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])

    def last_modified(self) -> datetime:
        self._find_table()
        files = [self._path, Path(f"{self._path}.wal")]
        return datetime.fromtimestamp(max(file.stat().st_mtime for file in files if file.exists()), UTC)

    def checksum(self) -> str | None:
        schema, name, is_view = self._find_table()
        if is_view:  # its rows may change with the clock, or with files outside the database
            raise SourceError(f"{name} is a view, which has no last-modified time. Set freshness_column instead.")
        rows = f"{name_of(schema)}.{name_of(name)}"
        return fingerprint(rows, self.run(f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {rows}"))

    def in_any_console(self, relation: Relation, setup: list[str]) -> str | None:
        """A view knows its database by the file's name, so that name is kept unless another file has it."""
        attach, name = f"ATTACH IF NOT EXISTS {text_of(str(self._path))} AS ", name_of(self._path.stem)
        if not any(line.startswith(attach) for line in setup):
            name = name_of(f"{self._path.stem}_2") if any(f" AS {name} " in line for line in setup) else name
            setup.append(f"{attach}{name} (READ_ONLY)")
        return f"{name}.{relation.sql}"

    def beside(self, other: Source, relation: Relation) -> Relation | None:
        if not isinstance(other, DuckDBSource):
            return None
        self.run(f"SET memory_limit = '{LARGE_MEMORY_LIMIT}'")  # for a join
        if self.table.connection and super().beside(other, relation):
            return relation
        return replace(relation, sql=other._lent(relation, self))

    def cuts(self, rows: str, value: str) -> list[str]:
        [(count,)] = self.run(f"SELECT count(*) FROM {rows}")
        if (parts := count // CUT_ROWS) < 2:
            return []
        sample = f"(SELECT {value} AS v FROM {rows}) USING SAMPLE {100 * min(SAMPLE_ROWS / count, 1):f}% (bernoulli)"
        shares = [part / parts for part in range(1, parts)]
        [(cuts,)] = self.run(f"SELECT CAST(quantile_disc(v, {shares}) AS VARCHAR[]) FROM {sample}")
        return list(map(text_of, dict.fromkeys(cuts or ())))

    def _lent(self, relation: Relation, host: "DuckDBSource") -> str:
        """What follows FROM in another engine. A view, or text, is copied to a file that both can open."""
        path, sql = self._scratch.name + "/lent.duckdb", "main.lent"
        if self._block and self.table.connection:
            path, sql = str(self._path), relation.sql
        else:
            copy = f"CREATE TABLE {_LENT}.{sql} AS FROM {relation.sql}"
            self.run(f"ATTACH {text_of(path)} AS {_LENT}; {copy}; DETACH {_LENT}")
        host.run(f"ATTACH {text_of(path)} AS {_LENT} (TYPE duckdb, READ_ONLY)")
        return f"{_LENT}.{sql}"

    def layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        relation, layout = self._layout(relation, condition)
        if layout.rows and layout.rows + (layout.undated or 0) <= FEW_ROWS:
            with suppress(QueryError):  # one column may be at fault, which the profiler will single out
                relation = self._copy(relation, "true" if relation.sql == _COPIED else condition, _FEW)
                return relation, replace(layout, is_small=True, at_once=1)
        return relation, layout

    def _layout(self, relation: Relation, condition: str) -> tuple[Relation, Layout]:
        block = self._block
        if block is None or any(column.name.lower() == "rowid" for column in relation.columns):
            try:
                relation, condition, block = self._copy(relation, condition, _COPIED), "true", f"rowid // {BLOCK_ROWS}"
            except QueryError:
                return relation, Layout()  # one column may be at fault, which the profiler will single out
        if not relation.time:
            [(rows,)] = self.run(f"SELECT count(*) FROM {relation.sql} WHERE {condition}")
            self._make_room(rows)
            return relation, Layout(Order.UNKNOWN, rows, 0)
        time, seconds = relation.time.sql, DIALECT.epoch[relation.time.kind].format
        [(rows, undated, days_in_block, days)] = self.run(
            "SELECT sum(dated), sum(total - dated), sum(dated * (high - low)) / sum(dated), max(high) - min(low) "
            f"FROM (SELECT count(*) AS total, count({time}) AS dated, {seconds(f'min({time})')} / 86400 AS low, "
            f"{seconds(f'max({time})')} / 86400 AS high FROM {relation.sql} WHERE {condition} GROUP BY {block})"
        )
        if not rows:
            return relation, Layout(Order.UNKNOWN, 0, undated or 0)
        queries = rows / self.dialect.rows_per_query
        is_scattered = days_in_block > max(1.5, (days + 1) / queries)
        self._make_room(rows if is_scattered else MAX_AT_ONCE * rows / (days + 1))
        if is_scattered:
            return relation, Layout(Order.SCATTERED, rows, undated)
        if days < 1:
            return relation, Layout(Order.BY_DAY, rows, undated)
        if queries <= 2:  # DuckDB shares out blocks among its threads, and these rows fill hardly any
            return relation, Layout(Order.BY_DAY, rows, undated, at_once=2)
        return relation, Layout(Order.BY_DAY, rows, undated, self._share_cores(), self._variety(relation, condition))

    def _share_cores(self) -> int:
        """Prepare for many short queries. Returns how many to run side by side."""
        [(cores,)] = self.run("RESET threads; SELECT current_setting('threads')")
        if cores <= MAX_AT_ONCE:  # queries with a thread each need not merge hash tables, a seventh of the work
            self.run("SET threads = 1")
        # No two branches share a subplan, and looking takes time.
        self.run("SET disabled_optimizers = current_setting('disabled_optimizers') || ',common_subplan'")
        self.run("SET GLOBAL parquet_metadata_cache = true")
        return min(int(cores), MAX_AT_ONCE)

    def _variety(self, relation: Relation, condition: str) -> dict[str, int]:
        columns = [column for column in relation.columns if column.kind is not Kind.OTHER]
        sample = f"SELECT {', '.join(f'{c.sql} AS c{n}' for n, c in enumerate(columns))} FROM {relation.sql}"
        try:
            [counts] = self.run(
                f"SELECT approx_count_distinct(COLUMNS(*)) FROM ({sample} WHERE {condition} LIMIT {SAMPLE_ROWS})"
            )
        except QueryError:
            return {}  # the profiler will single out the column at fault
        return {column.name: count for column, count in zip(columns, counts, strict=True)}

    @property
    def _connection(self) -> duckdb.DuckDBPyConnection:
        """Starting an engine takes longer than all else that is done for a table that has not changed."""
        self._engine = self._engine or self._open()
        return self._engine

    @property
    def _spares(self) -> Spares | None:
        """None where sources are kept open, as they then work in one engine at once."""
        return None if self.budget.keeps_sources else self.budget.shared(Spares, Spares)

    @property
    def _path(self) -> Path:
        assert self.table.connection
        written = expand(self.table.connection.address, f"sources.{self.table.source}")
        return self.table.folder / Path(written).expanduser()

    def _describe(self) -> Relation:
        schema, name, is_view = self._find_table()
        self._block = None if is_view else f"rowid // {BLOCK_ROWS}"
        relation = self._relation(f"{name_of(schema)}.{name_of(name)}", f"{self._path.stem}.{schema}.{name}")
        return replace(relation, is_steady=relation.is_steady and not is_view)

    @contextmanager
    def _guarded(self, sql: str, timeout: timedelta) -> Iterator[duckdb.DuckDBPyConnection]:
        """Read-only allows COPY TO. The settings that stop it cannot be undone, so they get an engine of their own."""
        if timeout not in self._locked:
            with ExitStack() as on_failure:
                engine = on_failure.enter_context(self._open())
                limit_time(engine, timeout)
                engine.execute(";".join([*self._setup, SHUT]))
                on_failure.pop_all()
            self._locked[timeout] = engine
        yield self._locked[timeout]

    def _open(self) -> duckdb.DuckDBPyConnection:
        engine = self._spares.take() if self._spares else start(self._scratch.name)
        try:
            self._attach(engine)
        except BaseException:
            engine.close()
            raise
        return engine

    def _attach(self, engine: duckdb.DuckDBPyConnection) -> None:
        path = self._path
        if not path.is_file():
            raise SourceDownError(f"There is no DuckDB database at {path}. Check sources.{self.table.source}.")
        assert self.table.connection
        wait = timedelta() if str(path) in self.budget.waited_for else min(LOCK_WAIT, self.table.connection.timeout)
        patiently = Retrying(
            retry=retry_if_exception(is_locked),
            stop=stop_after_delay(wait),
            wait=wait_fixed(0.2),
            before=lambda _: stopping.check(),
            reraise=True,
        )
        try:
            patiently(engine.execute, f"ATTACH {text_of(str(path))} (TYPE duckdb, READ_ONLY)")
        except duckdb.Error as error:
            if is_locked(error) or "file handle conflict" in str(error):  # the latter is this very process
                self.budget.waited_for.add(str(path))
                raise SourceDownError(
                    f"{path} is locked by a program that has it open for writing. Close that, or run again later."
                ) from None
            raise SourceDownError(f"Cannot open {path} as a DuckDB database: {first_line(error)}") from None
        [(name,)] = engine.execute("SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        self._setup = [f"USE {name_of(name)}", f"SET file_search_path = {text_of(str(path.parent))}"]

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with translated(), self._connection.cursor() as cursor, stopping.cancellable(cursor.interrupt):
            for statement in self._setup:
                cursor.execute(statement)
            yield cursor

    def _catalogue(self) -> list[Row]:
        return self.run(
            "SELECT table_schema, table_name, table_type = 'VIEW' FROM information_schema.tables "
            "WHERE table_catalog = current_database() ORDER BY ALL"
        )

    def _find_table(self) -> Row:
        spellings: dict[str, Row] = {}
        for found in self._catalogue():
            schema, name, _ = found
            spellings |= {f"{schema}.{name}": found, f"{self._path.stem}.{schema}.{name}": found}
            if schema == "main":
                spellings[name] = found
        if (spelling := match_name(self.table.address, spellings)) is None:
            hint = nearest(self.table.address, self.list_tables(None))
            raise MissingTableError(f"{self._path.name} has no table '{self.table.address}'. {hint}")
        return spellings[spelling]

    def _relation(self, sql: str, full_name: str) -> Relation:
        with self._cursor() as cursor:
            shape = cursor.sql(f"SELECT * FROM {sql}")
            pairs = list(zip(shape.columns, shape.types, strict=True))
        return self._with_times(
            sql, full_name, [x for name, kind in pairs for x in columns_of(name, name_of(name), kind)]
        )

    def _with_times(self, sql: str, full_name: str, found: Sequence[Column]) -> Relation:
        """The columns that the settings say hold times may do so as text or numbers."""
        columns, notes = distinct_names(found), []
        clocks = clock_names(self.table, columns)
        for column in [c for c in columns if c.name in clocks and (c.kind is Kind.TEXT or c.kind in NUMBERS)]:
            value = f"nullif(trim(CAST({column.sql} AS VARCHAR)), '')"
            times = time_column(self.run, sql, value, column.name, self.table)
            columns = tuple(replace(c, kind=times.kind, sql=times.sql) if c is column else c for c in columns)
            notes += [times.note] if times.note else []
        time = find_column(columns, self.table.time_column, "time_column") if self.table.time_column else None
        return Relation(sql, full_name, columns, time, notes=tuple(notes), is_steady=not is_by_the_clock(self.table))

    def _make_room(self, rows: float) -> None:
        if rows > LARGE_ROWS:
            self.run(f"SET memory_limit = '{LARGE_MEMORY_LIMIT}'")

    def _copy(self, relation: Relation, condition: str, name: str) -> Relation:
        """Read a view, a text file or a few rows once, however many queries follow."""
        wanted = dict.fromkeys([*relation.columns, *([relation.time] if relation.time else [])])
        copies = {column: replace(column, sql=f"c{number}") for number, column in enumerate(wanted)}
        select = ", ".join(f"{column.sql} AS {copy.sql}" for column, copy in copies.items())
        self.run(f"CREATE OR REPLACE TABLE {name} AS SELECT {select} FROM {relation.sql} WHERE {condition}")
        columns = tuple(copies[column] for column in relation.columns)
        time = copies[relation.time] if relation.time else None
        return replace(relation, sql=name, columns=columns, time=time, where=None, prune=None)


def is_by_the_clock(table: Table) -> bool:
    """Whether its filter may pick other rows of the same data, as one with a clock or a query does."""
    return bool(_BY_THE_CLOCK.search(table.where or ""))


def limit_time(engine: duckdb.DuckDBPyConnection, timeout: timedelta) -> None:
    engine.execute(f"SET max_execution_time = {max(1, int(timeout.total_seconds() * 1000))}")


def columns_of(name: str, sql: str, type_: DuckDBPyType, depth: int = 0) -> Iterator[Column]:
    """A column and, for a struct, its fields."""
    if depth > MAX_NESTING:
        raise LimitError(f"'{name}' is nested more than {MAX_NESTING} levels deep. Watch a flatter view.")
    kind = Kind.OTHER if str(type_) == "JSON" else _KINDS.get(type_.id, Kind.OTHER)
    if type_.id == "struct":
        # Its fields are compared one by one, so a new field is not a change of the parent's type.
        yield Column(name, "STRUCT", kind, sql, nested=depth > 0)
        for field, inner in type_.children:
            assert isinstance(inner, DuckDBPyType)
            yield from columns_of(f"{name}.{field}", f"struct_extract({sql}, {text_of(field)})", inner, depth + 1)
    elif type_.id in _NANOSECONDS:  # they end in 2262, and DuckDB refuses to compare them with a later time
        cast, storage = _NANOSECONDS[type_.id]
        yield Column(name, str(type_), kind, cast.format(sql), nested=depth > 0, storage=storage)
    elif type_.id == "enum":
        yield Column(name, "ENUM", kind, f"CAST({sql} AS VARCHAR)", nested=depth > 0)
    else:
        # A collation such as NOCASE would count 'a' and 'A' as one value.
        yield Column(name, str(type_), kind, f'({sql} COLLATE "C")' if kind is Kind.TEXT else sql, nested=depth > 0)
