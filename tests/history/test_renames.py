"""A table gets a new name and a new place at once, and the job runs before anyone has said so."""

import json

import pytest

from healthlib.model.incidents import Incident, Mute
from healthlib.model.profiles import DayProfile
from healthlib.model.verdicts import Label
from tests.support.channels import sections
from tests.support.project import day, morning_after, orders

LAST = 24


def rows(last=LAST, broken=(), seed=0):
    frame = orders([60] * (LAST + 4), seed).drop(columns="email")
    frame["channel"] = frame["channel"].mask(frame["day"].isin(list(map(day, broken))))
    return frame[frame["day"] <= day(last)]


def watch(project, extra='time_column = "day"', **frames):
    for name, frame in frames.items():
        if frame is not None:
            project.save(frame, name)
    project.configure("".join(f'[tables.{name}]\nfile = "{name}.parquet"\n{extra}\n' for name in frames))


def stored(project, kind):
    """By table."""
    records = {}
    for record in project.monitor().history.get(kind):
        records.setdefault(record.table, []).append(record)
    return records


def incidents(project):
    return {
        incident.table: incident.key for incident in project.monitor().history.get(Incident) if not incident.closed_at
    }


def days_of(project, name):
    monitor = project.monitor(morning_after(LAST + 3))
    return [profile.day for profile in monitor.history.profiles(monitor.config.table(name))]


def annotate(project, name, label=3, check="amount"):
    now = ("--table", name, "--now", morning_after(LAST))
    assert project.run("label", "expected", "--day", day(label), *now).code == 0
    assert project.run("mute", "--check", check, "--until", day(40), *now).code == 0


@pytest.fixture
def unwell(project, webhook):
    """The key of the open incident of `orders`."""
    watch(project, orders=rows(broken=[LAST]))
    assert project.alert(LAST).code == 1
    annotate(project, "orders")
    return incidents(project)["orders"]


def test_the_history_follows_with_its_incident_and_rename_agrees(project, webhook, unwell):
    moved = rows(LAST + 1, [LAST, LAST + 1]).sample(frac=1, random_state=1).assign(source="shop")
    watch(project, sales=moved[moved["day"] >= day(2)])
    assert (project.alert(LAST + 1).code, incidents(project)) == (1, {"sales": unwell})
    assert [list(stored(project, kind)) for kind in (Label, Mute, DayProfile)] == [["sales"]] * 3
    assert days_of(project, "sales") == [day(number) for number in range(LAST + 2)]
    assert not any("no longer" in text or "sales is unwell" in text for text in webhook.titles)
    assert (project.run("rename", "orders", "sales").code, project.run("rename", "ordres", "sales").code) == (0, 2)
    assert incidents(project) == {"sales": unwell}


def test_it_follows_on_every_engine(project, engine):
    values = [(day(number % 6), number, number / 7, "abc"[number % 3]) for number in range(60)]
    for name in ("orders", "sales"):
        engine.create({"day": "date", "id": "int", "amount": "float", "grade": "text"}, values, name)
        engine.configure(table=name)
        project.configure(project.path.read_text().replace("[tables.orders]", f"[tables.{name}]"))
        assert project.run("profile", "--now", morning_after(5)).code == 0
    assert (list(stored(project, DayProfile)), len(days_of(project, "sales"))) == (["sales"], 6)


def test_it_follows_to_a_table_that_is_built_a_run_later(project, unwell):
    watch(project, sales=None)
    assert project.alert(LAST).code == 2
    watch(project, sales=rows(LAST + 1, [LAST, LAST + 1]))
    assert (project.alert(LAST + 1).code, list(incidents(project))) == (1, ["sales"])
    assert [list(stored(project, kind)) for kind in (Label, DayProfile)] == [["sales"]] * 2


@pytest.mark.parametrize(
    "others",
    [
        {"abroad": rows(seed=1)},  # the same columns, numbers of rows and ids
        {"abroad": rows().assign(amount=lambda frame: frame["amount"] + 0.01)},
        {"abroad": rows().assign(channel=lambda frame: frame["channel"].replace("web", "app"))},
        {"copy": rows(), "twin": rows()},
    ],
)
def test_a_table_that_only_looks_alike_takes_nothing_over(project, others):
    watch(project, orders=rows())
    project.run("profile", "--now", morning_after(LAST))
    before = stored(project, DayProfile)["orders"]
    watch(project, **others)
    assert project.run("profile", "--now", morning_after(LAST)).code == 0
    after = stored(project, DayProfile)
    assert (after["orders"], set(after)) == (before, {"orders", *others})


@pytest.mark.parametrize(("seed", "tables"), [(0, {"people"}), (1, {"customers", "people"})])
def test_a_table_that_is_measured_whole_follows_if_it_is_as_it_was(project, seed, tables):
    watch(project, "", customers=rows(2))
    project.run("profile", "--now", morning_after(LAST))
    watch(project, "", people=rows(2, seed=seed))
    project.run("profile", "--now", morning_after(LAST + 1))
    assert set(stored(project, DayProfile)) == tables


def test_rename_joins_what_the_job_could_not_and_loses_nothing(project, unwell):
    changed = rows(LAST + 1, [LAST, LAST + 1]).assign(id=lambda frame: frame["id"] + 1)
    watch(project, sales=changed[changed["day"] >= day(2)])
    project.alert(LAST + 1)
    annotate(project, "sales", label=5, check="id")
    before = stored(project, DayProfile)
    assert set(before) == {"orders", "sales"}
    assert project.run("rename", "orders", "sales").code == 0

    def figures(profiles):
        return sorted((profile.day, profile.measured_at, repr(profile.columns)) for profile in profiles)

    assert figures(stored(project, DayProfile)["sales"]) == figures([*before["orders"], *before["sales"]])
    assert days_of(project, "sales") == [day(number) for number in range(LAST + 2)]
    assert [label.day for label in stored(project, Label)["sales"]] == [day(3), day(5)]
    assert [mute.check for mute in stored(project, Mute)["sales"]] == ["amount", "id"]
    outcome = project.alert(LAST + 1, "--json")
    assert "channel" in {finding["column"] for finding in outcome.json["findings"]}
    assert (project.run("rename", "orders", "sales").code, list(incidents(project))) == (0, ["sales"])


@pytest.mark.parametrize("words", ["side by side", "other numbers of rows"])
def test_rename_does_not_mix_two_tables(project, words):
    other = rows() if words == "side by side" else rows().iloc[::2]
    watch(project, orders=rows(), **({"sales": other} if words == "side by side" else {}))
    for number in (LAST - 1, LAST):
        project.run("profile", "--now", morning_after(number))
    watch(project, sales=other)
    project.run("profile", "--now", morning_after(LAST))
    before = stored(project, DayProfile)
    outcome = project.run("rename", "orders", "sales")
    assert (outcome.code, words in outcome.err, stored(project, DayProfile)) == (2, True, before)


def build_model(project, name, frame):
    """As dbt leaves things: the table of the old name stays."""
    project.save(frame, "rows")
    project.sql(f"CREATE OR REPLACE TABLE {name} AS SELECT *, now() AS built_at FROM '{project.folder}/rows.parquet'")
    model = {"resource_type": "model", "package_name": "shop", "name": name, "database": "shop", "schema": "main"}
    about = {"dbt_schema_version": "/manifest/v12.json", "project_name": "shop", "adapter_type": "duckdb"}
    nodes = {f"model.shop.{name}": model | {"relation_name": f"shop.main.{name}", "config": {"event_time": "day"}}}
    (project.folder / "manifest.json").write_text(json.dumps({"metadata": about, "nodes": nodes, "sources": {}}))


DBT = '[sources.shop]\nduckdb = "shop.duckdb"\n[dbt]\nmanifest = "manifest.json"\nsource = "shop"\n'
SECTION = '[tables.orders]\nowner = "U1"\n'
CHECK = '[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 1"\n'


@pytest.mark.parametrize(("named", "code"), [("", 1), (SECTION, 2), (CHECK, 2)], ids=["nowhere", "section", "check"])
def test_a_dbt_model_keeps_its_incident_whatever_the_config_says_of_it(project, pager, named, code):
    project.configure(f'{DBT}[defaults]\nnotify = "pager"\n{named}{sections("pager")}')
    build_model(project, "orders", rows(broken=[LAST]))
    assert project.alert(LAST).code == 1
    key = incidents(project)["orders"]
    build_model(project, "sales", rows(LAST + 1, [LAST, LAST + 1]))
    assert project.alert(LAST + 1).code == code
    assert project.run("rename", "orders", "sales").code == 0
    assert (project.alert(LAST + 1).code, incidents(project)) == (1, {"sales": key})
    build_model(project, "sales", rows(LAST + 2))
    assert (project.alert(LAST + 2).code, "orders" in project.path.read_text()) == (0, False)
    assert set({page["dedup_key"]: page["event_action"] for page in pager.accepted}.values()) == {"resolve"}


def test_a_model_keeps_the_key_that_its_fault_would_hide(project, webhook):
    def doubled(last):
        return rows(last).assign(id=lambda frame: frame["id"].mask(frame["day"] >= day(LAST), frame["id"] // 2 * 2))

    project.configure(DBT)
    build_model(project, "orders", rows(LAST - 1))
    project.alert(LAST - 1)
    build_model(project, "orders", doubled(LAST))
    before = project.alert(LAST, "--json").json["findings"]
    build_model(project, "sales", doubled(LAST + 1))
    after = project.alert(LAST + 1, "--json").json["findings"]
    assert "duplicate_keys" in {finding["metric"] for finding in before} & {finding["metric"] for finding in after}
