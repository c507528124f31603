"""Defaults, tags and patterns, and the commands that rename and remove."""

import tomllib
from types import SimpleNamespace

import pytest

import healthlib
from healthlib.config import load
from healthlib.errors import ConfigError
from healthlib.model.findings import Ending
from healthlib.model.incidents import Incident
from healthlib.tasks import incident_views
from healthlib.tasks.suggest import suggesting
from tests.support.project import day, morning_after, orders
from tests.support.shop import rows_of

THREE = """
[defaults]
file = "orders.parquet"
time_column = "day"
tags = "daily"

[tables.fct_a]
[tables.fct_b]
tags = ["finance", "daily"]
[tables.raw]
columns = ["id"]
"""
FLOOR = 'metric = "row_count"\nalert_if = "< 1"\n'


def tables(project, text):
    project.configure(text)
    return load(project.path).tables


def test_a_tables_own_key_wins_even_when_it_is_empty(project):
    found = tables(
        project,
        """
        [sources.shop]
        duckdb = "shop.duckdb"
        [defaults]
        source = "shop"
        time_column = "day"
        period = "week"
        week_start = "sunday"
        due = "06:00"
        key = "id"
        auto = false
        upstream = "plain"
        [tables.plain]
        [tables.own]
        file = "own.csv"
        time_column = ""
        due = ""
        key = []
        auto = true
        """,
    )
    keys = "source", "time_column", "period", "week_start", "key", "auto", "upstream"
    assert [getattr(found["plain"], key) for key in keys] == ["shop", "day", "week", "sunday", ("id",), False, ()]
    assert [getattr(found["own"], key) for key in keys] == [None, None, "day", "monday", (), True, ("plain",)]
    assert (found["plain"].due.hour, found["own"].due) == (6, None)


def test_add_undoes_a_default_that_the_table_does_not_have(project):
    project.save(orders([20]).drop(columns="day"), "people")
    project.configure('[defaults]\ntime_column = "day"\n')
    assert project.run("add", project.folder / "people.parquet").code == 0
    assert load(project.path).table("people").time_column is None


def test_an_accepted_reference_joins_the_inherited_ones(project):
    project.configure(THREE.replace("[defaults]", '[defaults]\nreferences = { amount = "raw.id" }') + "references = {}")
    draft = SimpleNamespace(table="fct_a", kind="references", settings={"references": {"id": "fct_b.id"}})
    edit = suggesting.accept(load(project.path), [draft])
    assert edit.config.table("fct_a").references == {"amount": "raw.id", "id": "fct_b.id"}


def test_patterns_and_tags_stand_for_tables_in_the_config(project):
    more = f'upstream = "*"\n[[checks]]\ntable = "fct_?"\n{FLOOR}[notify.mail]\nurl_env = "M"\ntables = "tag:fin*"'
    found = tables(project, THREE + more)
    assert [[check.table for check in each.checks] for each in found.values()] == [["fct_a"], ["fct_b"], []]
    assert found["raw"].upstream == ("fct_a", "fct_b")
    assert [each.notify for each in found.values()] == [(), ("slack", "mail"), ()]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (f'[[checks]]\ntable = "dim_*"\n{FLOOR}', r"check 1: no table matches 'dim_\*'"),
        ('upstream = "tag:finanse"', "tables.raw.upstream: no table has the tag 'finanse'. Did you mean 'finance'"),
        ('upstream = "fct_*"\n[tables.fct_c]\nupstream = "raw"', "circle"),
        ('[notify.mail]\nurl_env = "M"\ntables = "x*"', "notify.mail.tables: no table matches"),
        ('dew = ""', "unknown key 'dew' in tables.raw"),
        ("[defaults.dew]", "unknown key 'dew' in defaults"),
    ],
)
def test_what_is_wrong_is_refused_where_it_stands(project, more, message):
    with pytest.raises(ConfigError, match=message):
        tables(project, THREE + more)


def test_one_label_or_mute_covers_many_tables(project):
    project.save(orders([100] * 30 + [400]))
    project.configure(THREE)
    now = "--now", morning_after(30)
    assert project.alert(30).code == 1
    assert project.run("label", "expected", "--table", "fct_*", "--table", "x*", "--day", day(30), *now).code == 2
    assert project.run("label", "--json").json["labels"] == []
    assert project.run("label", "expected", "--table", "tag:daily", "--day", day(30), *now).code == 0
    assert project.alert(30).code == 0
    undone = project.run("label", "--undo", "--table", "fct_*", "--day", day(30), "--json", *now).json["labels"]
    assert [each["table"] for each in undone] == ["fct_a", "fct_b"]
    muted = project.run("mute", "--table", "*", "--check", "amount", "--until", day(40), "--json", *now).json["mutes"]
    assert [each["table"] for each in muted] == ["fct_a", "fct_b"]
    assert len(project.run("mute", "--undo", "--table", "tag:finance", "--json").json["mutes"]) == 1
    opened = healthlib.open_project(project.path, now=now[1])
    assert set(opened.history("fct_*").table_name) == {"fct_a", "fct_b"}
    assert opened.series("tag:finance").value.iloc[-1] == 400
    with pytest.raises(ConfigError, match="Say which table"):
        opened.series("fct_*")


LINKED = """\
# The shop.
[sources.shop]
duckdb = "shop.duckdb"

[tables.orders]  # the main one
source = "shop"  # orders
where = '''
[tables.orders]
'''

[tables.'orders'.placeholders]
orders = "orders"

# What is in an order.
[tables.lines]
source = "shop"
upstream = ["orders", "more"]  # both
references = { order_id = "orders.id", orders = "more.id" }

[tables.more]
source = "shop"
table = "orders"

[[checks]]
table = "orders"
column = "orders"
[checks.jump]
days = 7

# Never empty.
[[checks]]
table = "*"
metric = "row_count"
alert_if = "< 1"

[[compare]]
source = "orders"
target = "lines"
"""


def comments(text):
    return [line.partition("#")[2] for line in text.splitlines() if "#" in line]


def test_rename_changes_every_reference_and_nothing_else(project):
    project.configure(LINKED)
    assert project.run("rename", "orders", "shop.sales").code == 0
    wanted = tomllib.loads(LINKED)
    wanted["tables"]["shop.sales"] = wanted["tables"].pop("orders") | {"table": "orders"}
    wanted["checks"][0]["table"] = wanted["compare"][0]["source"] = wanted["tables"]["lines"]["upstream"][0] = (
        "shop.sales"
    )
    wanted["tables"]["lines"]["references"]["order_id"] = "shop.sales.id"
    after = project.path.read_text()
    assert (tomllib.loads(after), comments(after)) == (wanted, comments(LINKED))
    assert list(load(project.path).tables) == ["shop.sales", "lines", "more"]


def test_remove_takes_what_is_about_that_table_alone(project):
    project.configure(LINKED)
    assert project.run("remove", "--table", "ord*").code == 0
    wanted = tomllib.loads(LINKED)
    del wanted["tables"]["orders"], wanted["checks"][0], wanted["compare"]
    wanted["tables"]["lines"] |= {"upstream": ["more"], "references": {"orders": "more.id"}}
    after = project.path.read_text()
    assert (tomllib.loads(after), comments(after)) == (wanted, [" The shop.", *comments(LINKED)[3:]])


@pytest.mark.parametrize(
    "text",
    [
        'tables = { a = { file = "a" }, b = { file = "b" } }\nchecks = [{ table = "a", drop = 5 }]',
        'tables.a.file = "a"\ntables.a.key = "id"\ntables.b.file = "b"',
        '[tables]\r\na.file = "a"\r\n"b" = { file = "b" }\r\n',
        '[tables.a]\nfile = "a"\n[history]\n[tables.b]\nfile = "b"\n[tables.a.sensitivity]\nx = "low"',
    ],
)
def test_any_way_to_write_toml_can_be_edited(project, text):
    project.path.write_bytes(text.encode())
    assert (project.run("rename", "a", "c").code, list(load(project.path).tables)) == (0, ["c", "b"])
    assert (project.run("remove", "--table", "c").code, list(load(project.path).tables)) == (0, ["b"])


def test_an_open_incident_goes_on_under_the_new_name(shop):
    project = shop.project
    assert shop.morning(30, nulls=[30]) == 1
    stored = shop.stored()
    assert project.run("rename", "orders", "sales").code == 0
    assert (shop.stored(), shop.morning(30, nulls=[30]), len(shop.webhook.texts)) == (stored, 1, 1)
    [view] = incident_views.incidents(project.monitor())
    assert (view.incident.table, len(view.deliveries)) == ("sales", 1)
    assert (shop.morning(30), "sales" in shop.webhook.titles[1]) == (0, True)


@pytest.mark.parametrize(
    "link", ['references = { id = "parent.id" }', '[[compare]]\nsource = "parent"\ntarget = "orders"']
)
def test_renaming_the_other_table_of_a_finding_is_no_news(shop, link):
    shop.project.save(rows_of(0, 30).query("n < 30 or id % 2 == 0"), "parent")
    shop.configure(f'{link}\n[tables.parent]\nfile = "parent.parquet"\ntime_column = "day"\nauto = false\n')
    assert (shop.morning(30), len(shop.webhook.texts)) == (1, 1)
    assert shop.project.run("rename", "parent", "elder").code == 0
    incident = shop.project.state().incident
    assert {each.item.partition(".")[0] for each in incident.findings} == {"elder"}
    assert (shop.morning(30), len(shop.webhook.texts)) == (1, 1)


def test_renaming_the_tables_of_one_cause_is_no_news(shop):
    shop.configure('[tables.mart]\nfile = "orders.parquet"\ntime_column = "day"\nupstream = "orders"\n')
    assert (shop.morning(30, nulls=[30]), len(shop.webhook.texts)) == (1, 1)
    assert [shop.project.run("rename", *names).code for names in (("orders", "raw"), ("mart", "sales"))] == [0, 0]
    assert (shop.morning(30, nulls=[30]), len(shop.webhook.texts)) == (1, 1)
    found = {name: shop.project.state(name).incident for name in ("raw", "sales")}
    assert (found["raw"].affected, found["sales"].cause) == (("sales",), "raw")


def test_remove_closes_the_incident_once_and_loses_no_measurement(shop):
    project, other = shop.project, '[tables.other]\nfile = "orders.parquet"\nauto = false\n'
    shop.configure(other)
    assert shop.morning(30, nulls=[30]) == 1
    stored = project.run("history", "--table", "orders", "--json").json
    assert project.run("remove", "--table", "orders", "--now", morning_after(30)).code == 0
    history = project.monitor().history
    assert [project.state(name).incident for name in ("orders", "other")] == [None, None]
    assert [each.ending for each in history.get(Incident)] == [Ending.UNWATCHED]
    assert ([project.alert(30).code for _ in range(2)], len(shop.webhook.texts)) == ([0, 0], 2)
    before = project.path.read_text()
    for old, new, message in [
        ("other", "orders", "would be lost"),
        ("other", "x*", "cannot be"),
        ("no", "x", "no table"),
    ]:
        assert message in project.run("rename", old, new).err
    assert (project.run("remove", "--table", "x*").code, project.path.read_text()) == (2, before)
    shop.configure(other)
    assert project.run("history", "--table", "orders", "--json").json == stored
