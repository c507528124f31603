"""One way to make and measure a table on each engine."""

import json
import math
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from healthlib.model.days import DayRange
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from tests.support.project import day

NOW = datetime(2026, 12, 1, tzinfo=UTC)
ENGINES = ("duckdb", "postgres", "bigquery")

TYPES = {
    "int": ("BIGINT", "BIGINT", "INT64"),
    "decimal": ("DECIMAL(38, 9)", "NUMERIC(38, 9)", "NUMERIC"),
    "float": ("DOUBLE", "DOUBLE PRECISION", "FLOAT64"),
    "text": ("VARCHAR", "TEXT", "STRING"),
    "bool": ("BOOLEAN", "BOOLEAN", "BOOL"),
    "date": ("DATE", "DATE", "DATE"),
    "datetime": ("TIMESTAMP", "TIMESTAMP", "DATETIME"),
    "instant": ("TIMESTAMPTZ", "TIMESTAMPTZ", "TIMESTAMP"),
    "clock": ("TIME", "TIME", "TIME"),
}


class Engine:
    def __init__(self, name, project, server):
        self.name, self.project, self.server = name, project, server

    def pick(self, duckdb, postgres, bigquery):
        return (duckdb, postgres, bigquery)[ENGINES.index(self.name)]

    def sql(self, statement):
        return self.project.sql(statement) if self.name == "duckdb" else self.server.sql(statement)

    def quote(self, name):
        return f"`{name}`" if self.name == "bigquery" else '"' + name.replace('"', '""') + '"'

    def path(self, table):
        return self.quote(f"{self.server.project}.shop.{table}" if self.name == "bigquery" else table)

    def create(self, columns, rows, table="orders"):
        """`columns` maps each name to a key of TYPES."""
        types = {name: self.pick(*TYPES[kind]) for name, kind in columns.items()}
        if self.name == "bigquery":
            fields = [{"name": name, "type": type_} for name, type_ in types.items()]
            return self.server.create(table, fields, [tuple(map(_text, row)) for row in rows])
        self.sql(f"CREATE TABLE {self.path(table)} ({', '.join(f'{self.quote(n)} {t}' for n, t in types.items())})")
        if rows:
            values = ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)
            self.sql(f"INSERT INTO {self.path(table)} VALUES {values}")
        return None

    def configure(self, settings="", table="orders", time_column="day", top=""):
        if self.name == "duckdb":
            self.sql("SELECT 1")
            source = 'duckdb = "shop.duckdb"'
        else:
            source = f'{self.name} = "{self.server.dsn if self.name == "postgres" else self.server.project}"'
        lines = [top, "[sources.shop]", source, "[tables.orders]", 'source = "shop"']
        lines.append(f"table = {toml(f'shop.{table}' if self.name == 'bigquery' else table)}")
        if time_column:
            lines.append(f"time_column = {toml(time_column)}")
        self.project.configure("\n".join([*lines, settings]))

    def connect(self, *arguments, **options):
        self.configure(*arguments, **options)
        return open_source(self.project)

    def measure(self, settings="", days=None, **options):
        with self.connect(settings, **options) as source:
            return Profiler(source).measure(days or DayRange(day(0), day(0)), NOW)


def open_source(project):
    monitor = project.monitor()
    return connect(monitor.config.table("orders"), monitor.budget())


def toml(value):
    return json.dumps(value, ensure_ascii=False)


def by_name(profile):
    return {column.name: column for column in profile.columns}


def _text(value):
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    return value if value is None or isinstance(value, bool | float) else str(value)


def _literal(value):
    return "NULL" if value is None else "'" + str(_text(value)).replace("'", "''") + "'"


@pytest.fixture(params=ENGINES)
def engine(request, project):
    return Engine(request.param, project, None if request.param == "duckdb" else request.getfixturevalue(request.param))
