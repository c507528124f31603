"""A DuckDB file."""

import pytest

from tests.support.engines.base import Engine

NESTED = """
CREATE TABLE orders (day DATE, "user" person, tags TEXT[], extra JSON);
INSERT INTO orders VALUES
  ('2026-03-02', ROW('A'), ARRAY['a', 'b'], '{"a": 1}'),
  ('2026-03-02', ROW(NULL), ARRAY['c'], NULL),
  ('2026-03-02', NULL, NULL, NULL)
"""


@pytest.fixture
def as_if_large(monkeypatch):
    """Each column is measured in a branch of its own. The engines of files stack them, as their tables are small."""
    monkeypatch.setattr("healthlib.sources.duckdb.source.FEW_ROWS", 0)


class DuckDB(Engine):
    name, fixture = "duckdb", "as_if_large"
    schema = "main"

    def sql(self, statement):
        return self.project.sql(statement)

    def create_nested(self):
        self.sql(f"CREATE TYPE person AS STRUCT(city TEXT); {NESTED}")

    def source(self):
        self.sql("SELECT 1")  # so that the file is there
        return 'duckdb = "shop.duckdb"'
