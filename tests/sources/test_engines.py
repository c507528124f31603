"""A new engine is one folder and one line in the registry."""

import ast
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

import healthlib
from healthlib.cli import app
from healthlib.config import parse
from healthlib.config.engines import REGISTRY
from healthlib.errors import ConfigError
from healthlib.tasks.add.places import locate

ROOT = Path(healthlib.__file__).parent
# Where a history is kept is no source. tblmonit's files are about BigQuery alone, and the demo's shop is in DuckDB.
ABOUT_SOMETHING_ELSE = ("history/", "config/tblmonit.py", "tasks/tblmonit.py", "tasks/demo/", "config/engines.py")
ABOUT_SOMETHING_ELSE += ("cli/commands/add.py",)  # the examples in --help, which loading the registry would slow
HISTORY_SETTINGS = {
    "config/settings.py",
    "cli/commands/copy_history.py",
    "tasks/audit.py",
    "migration/neighbours.py",
}

TOY = """
from healthlib.config.engines import Address, Engine
from healthlib.config.sections import Name
from healthlib.config.settings import SourceSettings

class Settings(SourceSettings):
    toy: Name
    colour: Name = "red"

def parse(where):
    return Address(where, "box") if where.startswith("toy://") else None

ENGINE = Engine("toy", "Toy", "duckdb", "ToySource", "toy://box", Settings, parse, modified=None)
"""
TOY_SOURCE = """
import duckdb
from healthlib.model.profiles import Kind
from healthlib.sources.base import Column, Relation, Source
from healthlib.sources.duckdb.source import DuckDBSource

class ToySource(Source):
    dialect = DuckDBSource.dialect

    def describe(self):
        day, n = Column("day", "DATE", Kind.DATE, "day"), Column("n", "BIGINT", Kind.INTEGER, "n")
        rows = "(SELECT DATE '2026-01-01' + (range // 4)::INT AS day, range AS n FROM range(10)) AS toy"
        return Relation(rows, "box.bricks", (day, n), day)

    def run(self, sql):
        with duckdb.connect() as engine:
            return engine.execute(sql).fetchall()

    def run_untrusted(self, sql, timeout, max_rows):
        raise NotImplementedError

    def close(self):
        pass
"""


def named_in(code):
    """The engines that code tells apart: by a name, an address, a setting or an import, or by comparing names."""
    names = REGISTRY.keys() - {"file"}  # a word with other uses
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from (name for name in names if node.value == name or f"{name}://" in node.value)
        elif isinstance(node, ast.Attribute) and node.attr in names:
            yield node.attr
        elif isinstance(node, ast.ImportFrom | ast.Import):
            yield from (name for name, package in REGISTRY.items() if package in ast.unparse(node))
        elif isinstance(node, ast.Compare) and ast.unparse(node.left).endswith(("engine.name", "engine.title")):
            yield ast.unparse(node)


@pytest.mark.parametrize(
    "code",
    ["x == 'postgres'", "table.connection.duckdb", "import healthlib.sources.bigquery.client", "t.engine.name in y"],
)
def test_the_search_finds_each_way_to_name_an_engine(code):
    assert list(named_in(code))


def test_only_its_folder_names_an_engine():
    found = {}
    for path in ROOT.rglob("*.py"):
        name = path.relative_to(ROOT).as_posix()
        own = {each for each, package in REGISTRY.items() if name.startswith(f"sources/{package.split('.')[-1]}/")}
        own |= {"duckdb"} if "file" in own else {"bigquery", "postgres"} if name in HISTORY_SETTINGS else set()
        if not name.startswith(ABOUT_SOMETHING_ELSE) and (others := set(named_in(path.read_text("utf-8"))) - own):
            found[name] = others
    assert not found


def test_the_registry_loads_no_driver():
    code = "import sys, healthlib.config.engines as e; e.engines(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "healthlib.sources.postgres" in loaded
    assert not {"duckdb", "psycopg", "google.cloud.bigquery", "pyspark", "grpc", "snowflake.connector"} & set(loaded)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (tmp_path / "toy_engine").mkdir()
    (tmp_path / "toy_engine/__init__.py").write_text(TOY)
    (tmp_path / "toy_engine/source.py").write_text(TOY_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(REGISTRY, "toy", "toy_engine")


@pytest.mark.real_history
def test_a_table_is_watched_through_a_new_engine(toy, tmp_path):
    config = tmp_path / "healthlib.toml"
    config.write_text('[sources.box]\ntoy = "toy://box"\n[tables.t]\nsource = "box"\ntable = "b"\ntime_column = "day"')
    assert locate("toy://box", parse(config.read_text(), config), {}).source == "box"
    result = CliRunner().invoke(app, ["profile", "--config", str(config), "--now", "2026-01-04T12:00"])
    assert result.exit_code == 0, result.output
    with duckdb.connect(tmp_path / "data/history.duckdb", read_only=True) as history:
        rows = history.sql("SELECT day(partition_date), num_rows, max_value FROM table_health WHERE column_name = 'n'")
        assert sorted(rows.fetchall()) == [(1, 4, "3"), (2, 4, "7"), (3, 2, "9")]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("timeout = '1s'", "sources.s: set exactly one of duckdb, postgres, .*, toy"),
        ("duckdb = 'a'\ncolour = 'b'", "sources.s: colour is only for a Toy source"),
        ("toy = 'a'\ncolor = 'b'", "unknown key 'color' in sources.s. Did you mean .?colour"),
        ("toy = 3", "sources.s.toy: this must be text"),
        ("toy = 'a'\n[tables.t]\nsource = 's'\ntable = 't'\nmax_age = '1h'", "Toy keeps no last-modified time"),
    ],
)
def test_the_config_knows_a_new_engine_s_keys(toy, tmp_path, section, message):
    with pytest.raises(ConfigError, match=message):
        parse(f"[sources.s]\n{section}", tmp_path / "healthlib.toml")
