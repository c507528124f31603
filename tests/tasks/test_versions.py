"""Slowly changing dimensions: how `add` knows one, and the rows that are found at fault."""

import csv
import io
from datetime import date, datetime, timedelta
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from healthlib.config import parse
from healthlib.errors import ConfigError
from healthlib.model.days import DayRange
from healthlib.profiling.profiler import Profiler
from tests.support.engines import open_source
from tests.support.shapes import NOW, TODAY, members

SPAN = {"start": "valid_from", "end": "valid_to"}
VERSIONS = 'versions = { of = "member_id", start = "valid_from", end = "valid_to" }'


def morning(number):
    return "--now", f"{TODAY + timedelta(number)}T06:00:00Z"


def snapshot(changed):
    rows = members(changed=changed).rename(columns={"valid_from": "dbt_valid_from", "valid_to": "dbt_valid_to"})
    return rows.assign(dbt_scd_id=[f"v{number}" for number in rows.index], dbt_updated_at=rows.dbt_valid_from)


def with_two_current(rows, count):
    return rows.assign(valid_to=rows.valid_to.mask(rows.index < count))


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("ValidFrom", "ValidTo"),
        ("VALIDFROM", "VALIDUNTIL"),
        ("effective_start_date", "effective_end_date"),
        ("effective_date", "expiration_date"),
        ("__START_AT", "__END_AT"),
        ("gueltig_ab", "gueltig_bis"),
    ],
)
def test_the_usual_spellings(chosen, start, end):
    table = chosen(members().rename(columns={"valid_from": start, "valid_to": end}), "export")
    assert (table.time_column, table.key) == (None, ("member_id", start))
    assert table.versions.written == {"of": ["member_id"], "start": start, "end": end}


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("rows", "key", "versions"),
    [
        (members(changed=0), "member_id valid_from", SPAN),
        (with_two_current(members(), 2), "member_id valid_from", SPAN),
        (members().assign(id=lambda x: x.index + 1).iloc[:, ::-1], "id", SPAN),
        (members(changed=0).assign(id=lambda x: x.index + 1).iloc[:, ::-1], "member_id valid_from", SPAN),
        (members(changed=0).assign(member_sk=lambda x: x.index), "member_sk", SPAN),
        (snapshot(0), "dbt_scd_id", {"start": "dbt_valid_from", "end": "dbt_valid_to"}),
        (
            members().assign(valid_to=lambda x: (x.valid_to - timedelta(1)).dt.date.fillna(date(9999, 12, 31))),
            "member_id valid_from",
            SPAN,
        ),
        (
            members().assign(current_flag=lambda x: np.where(x.valid_to.isna(), "Y", "N")),
            "member_id valid_from",
            SPAN | {"current": "current_flag"},
        ),
        (members().assign(is_current=lambda x: x.pop("valid_to").isna()), "", {"current": "is_current"}),
    ],
    ids=["new", "broken", "id", "new with id", "surrogate", "dbt", "far future", "flag", "flag alone"],
)
def test_what_the_rows_are_versions_of(chosen, rows, key, versions, suffix):
    table = chosen(rows, "members", suffix)
    assert (table.time_column, table.key) == (None, tuple(key.split()))
    assert table.versions.written == {"of": ["member_id"], **versions}


def test_a_thing_of_two_columns(chosen):
    rows = pd.concat(members().rename(columns={"member_id": "sku"}).assign(currency=each) for each in ("EUR", "USD"))
    assert chosen(rows[["sku", "currency", *SPAN.values()]], "prices").versions.of == ("sku", "currency")


@pytest.mark.parametrize(
    "rows",
    [
        members().rename(columns={"valid_from": "start_time", "valid_to": "end_time"}),
        members(changed=120)[:120],
        members().assign(valid_to=lambda x: x.valid_to - timedelta(9)),
        members().assign(valid_to="the end of the season"),
        members().drop(columns="valid_to").assign(current=1),
    ],
    ids=["trips", "tickets", "gaps", "no times", "amperes"],
)
def test_other_tables_with_a_start_and_an_end(chosen, rows):
    assert chosen(rows, "export", whole=True).versions is None


def test_a_snapshot_that_is_judged_by_day_keeps_its_key(chosen):
    table = chosen(snapshot(40), "members", time_column="dbt_updated_at")
    assert (table.key, table.versions) == (("dbt_scd_id",), None)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_first_change_in_a_new_snapshot_is_no_duplicate(project, suffix):
    path = project.folder / f"members.{suffix}"
    getattr(snapshot(0), f"to_{suffix}")(path, index=False)
    assert project.run("add", path, "--now", NOW).code == 0
    getattr(snapshot(1), f"to_{suffix}")(path, index=False)
    outcome = project.run("alert", *morning(1))
    assert outcome.code == 0, outcome.text


@pytest.mark.parametrize("flag", [None, "is_current"])
def test_faults_and_their_rows(engine, flag):
    random, never, rows = np.random.default_rng(1), datetime(9999, 12, 31), []
    for number in range(80):
        start = datetime(2026, 1, 1) + timedelta(int(random.integers(0, 60)))
        end = random.choice([None, never, *(start + timedelta(days) for days in (1, 5, 10, 20))])
        rows.append((number, number % 15, ["EUR", "l'or"][number % 2], start, end, bool(random.random() < 0.3)))
    names = {"n": "int", "sku": "int", "unit": "text", "since": "datetime", "till": "datetime", "is_current": "bool"}
    engine.create(names, rows)
    current = f', current = "{flag}"' if flag else ""
    engine.configure(f'versions = {{ of = ["sku", "unit"], start = "since", end = "till"{current} }}', time_column=None)

    pairs = [(one, other) for one, other in combinations(rows, 2) if one[1:3] == other[1:3]]
    is_current = (lambda row: row[5]) if flag else (lambda row: row[4] in (None, never))
    doubled = {row for pair in pairs if all(map(is_current, pair)) for row in pair}
    overlapping = {a[1:3] for a, b in pairs if max(a[3], b[3]) < min(a[4] or never, b[4] or never)}
    findings = engine.project.run("alert", *morning(0), "--json").json["findings"]
    assert [each["message"] for each in findings] == [
        f"{len({row[1:3] for row in doubled})} values of (sku, unit) had more than one current row, "
        + ("with is_current set." if flag else "with no till yet."),
        f"{len(overlapping)} values of (sku, unit) had versions that overlap: "
        "one's since is before an earlier one's till.",
    ]
    shown = engine.project.run("rows", "--table", "orders", "--csv", "--limit", 99, *morning(0)).out
    assert {int(row["n"]) for row in csv.DictReader(io.StringIO(shown))} == {row[0] for row in doubled}
    if engine.is_database:
        pasted = engine.sql(f"SELECT {engine.quote('n')} FROM ({findings[1]['sql']}) AS pasted")
        assert {number for (number,) in pasted} == {row[0] for row in rows if row[1:3] in overlapping}


def test_add_finds_versions_and_codes(engine):
    rows = members(20, 10).astype(object).where(lambda x: x.notna(), None)
    kinds = {"member_id": "int", "plan": "text", "valid_from": "datetime", "valid_to": "datetime"}
    engine.create(kinds, rows.itertuples(index=False, name=None), "members")
    [table] = engine.add("members", "--now", NOW, "--json").json["tables"]
    assert (table["key"], table["versions"]) == (["member_id", "valid_from"], {"of": ["member_id"], **SPAN})
    engine.create({"short": "text"}, [(f"C{number}",) for number in range(50)], "listed")
    assert engine.add("listed", "--now", NOW, "--json").json["tables"][0]["key"] == ["short"]


def watch(project, rows, settings=VERSIONS):
    project.save(rows)
    project.configure(f'[tables.orders]\nfile = "orders.parquet"\n{settings}')


def test_a_fault_is_told_and_closes_once_it_is_repaired(project, webhook):
    for number, (broken, code) in enumerate([(0, 0), (3, 1), (3, 1), (0, 0)]):
        watch(project, with_two_current(members(), broken), f'{VERSIONS}\ncolumns = ["plan"]')
        assert project.run("alert", *morning(number)).code == code
    assert len(webhook.texts) == 2
    assert "3 values of member_id had more than one current row" in webhook.texts[0]


def test_the_query_is_among_those_that_are_priced(project):
    counts = []
    for settings in ("", VERSIONS):
        watch(project, members(), settings)
        with open_source(project) as source:
            counts.append(len(Profiler(source).queries(DayRange(TODAY, TODAY))))
    assert counts[1] == counts[0] + 1


@pytest.mark.parametrize(
    ("rows", "settings", "said"),
    [
        (members().assign(valid_to="soon"), VERSIONS, "versions needs dates or times in it"),
        (members().drop(columns="valid_to"), VERSIONS, "There is no column 'valid_to', which versions names"),
        (members(), 'versions = { of = "member_id", current = "plan" }', "No row is current"),
    ],
)
def test_versions_that_cannot_be_compared_are_an_error(project, rows, settings, said):
    watch(project, rows, settings)
    outcome = project.run("alert", *morning(0))
    assert (outcome.code, said in outcome.text) == (2, True)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('versions = { of = "id", start = "since" }', "set start and end, or current"),
        ('versions = { of = "id", curent = "flag" }', "Did you mean 'current'"),
        ('versions = "id"', "must be a section"),
        (f'{VERSIONS}\ntime_column = "day"', "Remove time_column"),
        ('[[checks]]\ntable = "t"\nmetric = "duplicate_current"\nalert_if = "> 5"', "needs versions"),
    ],
)
def test_wrong_settings(tmp_path, settings, said):
    with pytest.raises(ConfigError, match=said):
        parse(f'[tables.t]\nfile = "t.csv"\n{settings}', tmp_path / "healthlib.toml")


def test_a_log_with_a_flag_stays_a_log(chosen):
    rows = members(changed=0).rename(columns={"member_id": "order_id", "valid_from": "created_at"})
    table = chosen(rows.drop(columns="valid_to").assign(is_latest=True), "orders")
    assert (table.time_column, table.versions) == ("created_at", None)


def test_rows_that_have_never_changed_are_versions_only_where_a_name_says_so(chosen):
    rows = members(changed=0).rename(columns={"member_id": "customer_id"})
    assert chosen(rows, "contracts", whole=True).versions is None
    rows = rows.rename(columns={"customer_id": "source_id"}).assign(id=rows.index).iloc[:, ::-1]
    assert chosen(rows, "dim_customer").versions.of == ("source_id",)


def test_a_thing_s_id_may_follow_those_of_others(chosen):
    rows = members().rename(columns={"member_id": "employee_id"})
    rows.insert(0, "tenant_id", 1)
    rows.insert(1, "region_id", rows.employee_id % 3)
    assert chosen(rows.assign(manager_id=7), "dim_staff").versions.of == ("employee_id",)
