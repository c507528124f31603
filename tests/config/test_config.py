"""Reading healthlib.toml: what it accepts, and what it says of each mistake."""

import re
import subprocess
import sys
from datetime import date, time, timedelta
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from healthlib.config import checks, from_mapping, load, match_name, parse, settings
from healthlib.config.reading import MAX_CONFIG_BYTES
from healthlib.config.values import expand
from healthlib.errors import ConfigError, LimitError

REFERENCE = (Path(__file__).parents[2] / "docs" / "config.md").read_text(encoding="utf-8")
TABLE = '[tables.t]\nfile = "t.csv"\n'
SHOP = '[sources.shop]\nduckdb = "s.duckdb"\n'
POSTGRES = '[sources.pg]\npostgres = "${DSN}"\n[tables.t]\nsource = "pg"\n'
CHECK = f'{TABLE}[[checks]]\ntable = "t"\n'
QUERY = f'{SHOP}[[checks]]\nsql = "select 1"\nalert_if = "> 0"\n'
SECTIONS = [
    each
    for each in (vars(settings) | vars(checks)).values()
    if isinstance(each, type) and issubclass(each, settings.Section)
]


def read(text):
    return parse(text, Path("/project/healthlib.toml"))


def complaint(text):
    with pytest.raises(ConfigError) as raised:
        read(text)
    return str(raised.value)


def test_two_lines_are_a_complete_config():
    table = read('[tables.orders]\nfile = "o.csv"\ntime_column = "day"').table("orders")
    assert (table.folder, table.zone.key, table.auto, table.freshness_by) == (Path("/project"), "UTC", True, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezon = "UTC"', "unknown key 'timezon'. Did you mean 'timezone'?"),
        (f'{TABLE}time_colum = "a"', "unknown key 'time_colum' in tables.t. Did you mean 'time_column'?"),
        (f'{TABLE}Max_Age = "1h"', "Did you mean 'max_age'?"),
        ('[slack]\nwebhook = "X"', "unknown key 'webhook' in slack. Did you mean 'webhook_env'?"),
        ('[ai]\nendpoint = "http://h"\nmodle = "m"', "in ai. Did you mean 'model'?"),
        (f'{CHECK}column = "a"\njump = {{ multiplyer = 2 }}', "in checks (entry 1).jump. Did you mean 'multiplier'?"),
        ('[table.t]\nfile = "a"', "Did you mean 'tables'?"),
        (f'{TABLE}tblmonit = "a.toml"', "It belongs at the top of the file"),
        ('[tables.public.invoices]\nfile = "a"', 'needs quotes, as in [tables."public.invoices"]'),
        ('[ai]\nmodel = "m"', "ai.endpoint is missing"),
        ("[tables.t]", "tables.t: set exactly one of file, source"),
        (f'{TABLE}table = "x"', "table goes with source"),
        (f'{TABLE}time_column = ""', "tables.t.time_column: it is empty"),
        (f"{TABLE}time_column = 3", "must be text, in quotes"),
        (f"{TABLE}until = 86400", "must be a day, written like"),
        (f'{TABLE}until = "25.02.2026"', "must be a day, written like"),
        (f"{TABLE}max_age = 24", "Write it with a unit"),
        (f'{TABLE}max_age = "1ns"', "from a millisecond"),
        (f'{TABLE}due = "9am"', "24-hour clock"),
        (f'{TABLE}sensitivity = "loud"', "is not a sensitivity"),
        (f'{TABLE}holidays = "XX"', "not a country code"),
        (f'{TABLE}holidays = "DE-QQ"', "DE has no region 'QQ'"),
        (f'{TABLE}freshness = "column"\nmax_age = "1h"', "Set freshness_column or time_column"),
        (f'{TABLE}freshness_column = "a"', "freshness needs a limit"),
        (f'{TABLE}freshness = "modified"\nfreshness_column = "a"', "reads no column"),
        (f'{TABLE}shard = "today"', "needs a * where the day goes"),
        (f'{POSTGRES}max_age = "1h"', "Postgres keeps no last-modified time"),
        ('timezone = "Europe/Berln"', "Did you mean 'Europe/Berlin'?"),
        ('timezone = "../../etc/passwd"', "is not a time zone"),
        ('max_bytes = "lots"', 'such as "100 GB"'),
        ('dashboard_url = "health.example.com"', "starts with http://"),
        ('[history]\npath = "a"\nbigquery = "p.d"', "path or bigquery, not both"),
        ('[sources.s]\nduckdb = "a"\nlocation = "EU"', "location is only for a BigQuery source"),
        ('[sources.s]\nduckdb = "a"\npostgres = "b"', "exactly one of duckdb, postgres, bigquery"),
        (f'{SHOP}[tables.t]\nsource = "shp"', "there is no source 'shp'. Did you mean 'shop'?"),
        ('[checks]\ntable = "t"', "under [[checks]], with two brackets"),
        ('[[tables]]\nfile = "a"', "must be a section"),
        (f'{CHECK}metric = "row_cnt"\nalert_if = "< 1"', "Did you mean 'row_count'?"),
        (f'{CHECK}metric = "row_count"', "exactly one of alert_if, drop, jump"),
        (f'{CHECK}metric = "null_rate"\nalert_if = "> 0"', "null_rate needs a column"),
        (f'{CHECK}metric = "row_count"\ncolumn = "a"\ndrop = 1', "remove column"),
        (f'{CHECK}metric = "null_rate"\ncolumn = "a"\nalert_if = "> 5"', 'write "> 5%"'),
        (f'{CHECK}metric = "row_count"\nalert_if = "< 5%"', "takes no %"),
        (f'{CHECK}metric = "row_count"\nalert_if = "< 1,000"', "without separators"),
        (f'{CHECK}metric = "row_count"\nalert_if = "< 2026-01-01"', "cannot be compared with a date"),
        (f'{CHECK}metric = "row_count"\nalert_if = "any rows"', "goes with sql"),
        (f'{CHECK}metric = "row_count"\njump = {{}}', "jump is for a rate"),
        (f'{CHECK}metric = "duplicate_keys"\nalert_if = "> 0"', "needs a key"),
        (f"{CHECK}drop = 0.3", 'For a share, write "30%"'),
        (f'{CHECK}drop = "130%"', "a share up to 100%"),
        (f"{CHECK}drop = true", "must be an amount"),
        (f'{CHECK}drop = 5\nname = "auto"', "the name of a built-in check"),
        (f'{TABLE}[[checks]]\ntable = "tt"\ndrop = 5', "check 1: there is no table 'tt'. Did you mean 't'?"),
        (f"{TABLE}profile = false", "nothing would be checked"),
        (f'{TABLE}profile = false\n[[checks]]\ntable = "t"\ndrop = 5', "so it has no metrics"),
        (f'{CHECK}drop = 5\nname = "a"\n[[checks]]\ntable = "t"\ndrop = 6\nname = "a"', "Rename one"),
        (f'{QUERY}source = "shop"', "needs a name"),
        (f'{QUERY}name = "q"', "needs a source or a table"),
        (f'{QUERY}name = "q"\nsource = "shop"\ndrop = 1', "no metric, drop, jump or min_rows"),
        (f'{TABLE}{QUERY}name = "t"\nsource = "shop"', "is taken by a table"),
        (f'{TABLE}{QUERY}name = "q"\nsource = "shop"\ntable = "t"', "is not in the source 'shop'"),
        (f'{TABLE}[[compare]]\nsource = "t"\ntarget = "t"', "are the same table"),
        (f'{TABLE}[[compare]]\nsource = "t"\ntarget = "u"', "compare 1: there is no table 'u'"),
        ('timezone = "UTC"\r[slack]\r', "Unix or Windows line ends"),
        (f"```toml\n{TABLE}```", "Remove the ``` lines"),
        ("timezone = UTC", "text needs quotes"),
        ("timezone = “UTC”", "curly quotes"),
        ('[tables.t]\nfile = "C:\\Users\\a.csv"', "forward slashes"),
        ('[tables.t]\nfile = "data\\new.csv"', "read as an escape"),
    ],
)
def test_a_mistake_gets_its_cause_and_remedy(text, message):
    found = complaint(text)
    assert message in found
    assert "healthlib.toml" in found


@pytest.mark.parametrize(
    "secret",
    [
        "postgresql://ann:hunter2@db/shop",
        "host=db password=hunter2",
        "host=db password='hunter2 x' user=ann",
        "https://hooks.slack.com/services/T0/B0/hunter2",
    ],
)
@pytest.mark.parametrize(
    "template",
    [
        '[tables.t]\nsource = "{}"',
        '[sources]\nshop = "{}"',
        '[sources.s]\npostgress = "{}"',
        '[sources.s]\npostgres = ["{}"]',
        '[sources.s]\npostgres = "{}"\nduckdb = "a"',
        "[sources.s]\npostgres = {}",
        '[sources.s]\npostgres = "{}',
        '[slack]\nwebhook_env = "{}"',
        '[slack]\nwebhook = "{}"',
        '[slack]\ntimeout = "{}"',
        '[ai]\nendpoint = "http://h"\nmodel = "m"\napi_key_env = "{}"',
    ],
)
def test_no_message_repeats_a_secret(template, secret):
    assert "hunter2" not in complaint(template.format(secret))


def test_a_connection_string_is_no_path_and_is_not_shown_with_the_config():
    assert "hunter2" not in complaint('[tables.t]\nfile = "postgresql://ann:hunter2@db/shop"')
    assert "hunter2" not in repr(read(POSTGRES.replace("${DSN}", "password=hunter2")))


def test_variables_are_read_when_they_are_needed(monkeypatch):
    monkeypatch.delenv("DSN", raising=False)
    written = read(POSTGRES).table("t").connection.postgres
    with pytest.raises(ConfigError, match="reads the environment variable DSN, which is not set"):
        expand(written, "sources.pg")
    monkeypatch.setenv("DSN", r"p\1${OTHER}")
    assert expand("a=${DSN} b=$DSN", "") == r"a=p\1${OTHER} b=$DSN"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = "[tables.\"Aufträge\"]\nfile = 'data\\März.csv'\ndue = 09:00:00\nuntil = 2026-02-25\nmax_age = '2 days'\n"
    (path := tmp_path / "healthlib.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    table = load(path).table("Aufträge")
    assert (table.file, table.due, table.until) == ("data/März.csv", time(9), date(2026, 2, 25))
    assert table.max_age == timedelta(days=2)


def test_an_accent_matches_however_it_is_stored():
    config = read('[tables."Ma\u0308rz"]\nfile = "a"\n[[checks]]\ntable = "M\u00e4rz"\ndrop = 5')
    assert len(config.table("Ma\u0308rz").checks) == 1
    assert match_name("M\u00e4rz", ["ma\u0308rz"]) == "ma\u0308rz"


def test_files_that_are_no_config_are_refused(tmp_path):
    path = tmp_path / "healthlib.toml"
    with pytest.raises(ConfigError, match="There is no config at"):
        load(path)
    with pytest.raises(ConfigError, match="Cannot read"):
        load(tmp_path)
    path.write_bytes(b"#" * MAX_CONFIG_BYTES)
    assert load(path).tables == {}
    path.write_bytes(b"#" * (MAX_CONFIG_BYTES + 1))
    with pytest.raises(LimitError, match="over 2 MB"):
        load(path)
    path.write_text("a = " + "[" * 5000)
    with pytest.raises(LimitError, match="nests too deeply"):
        load(path)


def test_the_config_is_found_by_option_then_variable_then_folder(tmp_path, monkeypatch):
    for name in ("healthlib", "variable", "option"):
        (tmp_path / f"{name}.toml").write_text(f'[tables.{name}]\nfile = "a"')
    monkeypatch.chdir(tmp_path)
    assert list(load().tables) == ["healthlib"]
    monkeypatch.setenv("HEALTHLIB_CONFIG", "variable.toml")
    assert (list(load().tables), list(load("option.toml").tables)) == (["variable"], ["option"])


def test_a_config_without_queries_loads_no_sql_parser():
    script = f"import sys, pathlib, healthlib.config as c; c.parse({TABLE!r}, pathlib.Path()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "healthlib.config.queries" in loaded
    assert not {"sqlglot", "yaml", "pandas"} & set(loaded)


scalars = st.one_of(
    st.booleans(), st.integers(), st.floats(), st.dates(), st.times(), st.text(max_size=8), st.just("1h")
)
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2)
)


@given(anything)
def test_any_value_under_any_key_is_read_or_refused_in_words(value):
    table, check = {"file": "a"}, {"table": "t", "drop": 5}
    configs = [{key: value} for key in settings.Settings.model_fields]
    configs += [{"tables": {"t": table | {key: value}}} for key in settings.TableSettings.model_fields]
    configs += [{"tables": {"t": table}, "checks": [check | {key: value}]} for key in settings.Check.model_fields]
    for raw in configs:
        try:
            from_mapping(raw, Path("/project/healthlib.toml"))
        except ConfigError as error:
            assert str(error).endswith((".", "?"))


@pytest.mark.parametrize("section", [each for each in SECTIONS if each.model_fields])
def test_the_reference_lists_every_key_under_its_section(section):
    top = settings.Settings.model_fields
    holders = {inner: key for key, field in top.items() for inner in (field.annotation, *get_args(field.annotation))}
    others = {settings.Settings: "The top", checks.Jump: "checks", settings.TableKeys: "tables"}
    others[settings.Versions] = "tables"
    heading = others.get(section) or holders[section]
    [part] = [each for each in REFERENCE.split("\n## ")[1:] if heading in each.partition("\n")[0]]
    listed = set(re.findall(r"`(?:jump\.|versions\.)?(\w+)`", " ".join(re.findall(r"^\| ([^|]+)", part, re.MULTILINE))))
    wanted = {
        key for key in section.known_keys() if section is not settings.Settings or key not in map(holders.get, SECTIONS)
    }
    assert wanted <= listed


def test_the_example_in_the_reference_is_valid():
    assert read(re.search(r"```toml\n(.*?)```", REFERENCE, re.DOTALL)[1]).table("orders").key == ("order_id",)
