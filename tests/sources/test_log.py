"""Each query is logged, and no cell or secret is."""

import logging
import re
from datetime import timedelta

import pytest

from healthlib.errors import QueryError
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.sources.log import outline
from tests.support.project import orders


@pytest.mark.parametrize(
    ("dialect", "sql", "shown"),
    [
        ("duckdb", "SELECT \"a b\" FROM t WHERE x IN ('it''s', 12.5) -- why", 'SELECT "a b" FROM t WHERE x IN (?, ?)'),
        ("duckdb", 'SELECT "ann@example.com" /* hunter2 */ FROM t GROUP BY 1', "SELECT ? FROM t GROUP BY ?"),
        ("postgres", "SELECT $a$hunter2$a$, E'hunter2', x'beef', DATE '2026-01-01'", "SELECT ?, ?, ?, DATE ?"),
        ("bigquery", "SELECT `a`, \"hunter2\", r'''hunter2''', b'x', 0xbeef # why", "SELECT `a`, ?, ?, ?, ?"),
        ("duckdb", "SELECT 'hunter2", "(not shown)"),
    ],
)
def test_an_outline_has_no_literal_or_comment(dialect, sql, shown):
    assert outline(sql, dialect) == shown


def test_each_query_is_logged_once_with_its_time_and_rows(project, caplog):
    project.watch(orders([3]))
    with connect(project.monitor().config.table("orders"), Budget(0)) as source:
        source.describe()
        with caplog.at_level(logging.DEBUG, "healthlib.sources"):
            source.run_cheaply("SELECT 'hunter2' FROM range(2)")
            with pytest.raises(QueryError):
                source.run("SELECT CAST('hunter2' AS INT)")
            source.run_untrusted("SELECT 1 AS hunter2 FROM orders", timedelta(seconds=9), 9)
    assert [re.sub(r"\d+\.\d\d s", "T", line) for line in caplog.messages] == [
        "orders: query in T, 2 rows: SELECT ? FROM range(?)",
        "orders: query in T, failed: SELECT CAST(? AS INT)",
        "orders: query in T, 3 rows: a SQL check",
    ]
