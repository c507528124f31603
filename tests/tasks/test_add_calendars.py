"""`add` sets `holidays` where a table's odd days follow a calendar, and only there."""

import json
import tomllib
from datetime import date

import holidays
import numpy as np
import pandas as pd
import pytest

from healthlib.config import parse
from healthlib.model.days import DAY, DayRange
from healthlib.model.profiles import DayProfile
from healthlib.tasks.add import calendars

LAST = date(2025, 9, 30)
NOW = "2025-10-01T14:00:00+00:00"
DBT = '[sources.shop]\nduckdb = "shop.duckdb"\n[dbt]\nmanifest = "manifest.json"\nsource = "shop"\n'


def days_off(code):
    country, _, region = code.partition("-")
    return set(holidays.country_holidays(country, subdiv=region or None, years=range(2023, 2026)))


def counts(odd=(), factor=0.0, days=400, level=1000, weekend=0.5, seed=0):
    rng = np.random.default_rng(seed)
    rows = {
        day: round(level * rng.normal(1, 0.04) * (weekend if day.weekday() > 4 else 1) * (factor if day in odd else 1))
        for day in DayRange.ending(LAST, days)
    }
    return {day: count for day, count in rows.items() if count}


def guess(rows, zone="UTC"):
    return calendars.guess({calendars.ROWS: rows}, zone)


def log(rows):
    return pd.DataFrame({"day": np.repeat(list(rows), list(rows.values()))})


@pytest.fixture
def add(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return lambda *arguments: project.run("add", *arguments, "--now", NOW)


@pytest.mark.parametrize("code", ["US", "GB-ENG", "FR", "JP"])
@pytest.mark.parametrize("factor", [0, 0.5, 2])
def test_holidays_may_be_empty_quiet_or_busy(code, factor):
    assert guess(counts(days_off(code), factor, days=730)).code == code


def test_a_holiday_on_a_closed_weekday_counts_neither_way():
    assert "On 11 of 11 holidays" in guess(counts(days_off("US"), days=365, weekend=0)).reason


def test_the_country_of_the_time_zone_needs_less_evidence():
    outages = {date(2025, 7, 22), date(2025, 8, 13), date(2025, 9, 20)}
    rows = counts(days_off("US") | outages, days=120)
    assert guess(rows) is None
    assert guess(rows, "America/Chicago").code == "US"


def test_plain_evidence_outweighs_the_time_zone():
    assert guess(counts(days_off("US")), "Europe/London").code == "US"


def test_calendars_that_fit_alike_are_named_and_none_is_set():
    rows = counts(days_off("AT") & days_off("BE"), days=730)
    doubt = guess(rows)
    assert doubt.code is None
    assert "fit alike" in doubt.reason
    assert guess(rows, "Europe/Brussels").code == "BE"


EVERY_DAY = list(DayRange.ending(LAST, 730))


@pytest.mark.parametrize(
    "odd",
    [
        {day for day in EVERY_DAY if (day.month, day.day) in [(12, 24), (12, 25), (12, 26), (12, 31), (1, 1)]},
        {day for day in EVERY_DAY if day.day == 1},
        set(DayRange(date(2025, 1, 28), date(2025, 2, 4))),
        {day for day in EVERY_DAY if day.weekday() == 0 and day.day < 8},
    ],
    ids=["the turn of the year", "the first of each month", "an outage over Chinese New Year", "first Mondays"],
)
@pytest.mark.parametrize("zone", ["UTC", "Europe/Dublin", "Asia/Shanghai"])
def test_other_rhythms_are_no_calendar(odd, zone):
    assert guess(counts(odd, days=730), zone) is None


def test_outages_are_no_calendar():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        starts = rng.choice(EVERY_DAY, rng.integers(3, 30))
        outages = {start + DAY * offset for start in starts for offset in range(rng.integers(1, 5))}
        assert guess(counts(outages, days=730, seed=seed)) is None


@pytest.mark.parametrize("rows", [counts(), counts(days=1), counts(days=20), {date(1970, 1, 1): 1} | counts(days=50)])
def test_no_calendar_is_built_for_a_table_with_no_odd_days(rows, monkeypatch):
    monkeypatch.delattr(calendars, "_calendars")
    assert guess(rows) is None


def test_the_config_accepts_every_calendar(tmp_path):
    text = "".join(f'[tables.{code}]\nfile = "a.csv"\nholidays = "{code}"\n' for code in calendars._calendars(2025))
    assert len(parse(text, tmp_path / "healthlib.toml").tables) > 800


def test_it_is_set_before_the_past_is_judged_and_no_day_is_measured_again(project, add):
    project.save(log(counts(days_off("US"), level=100)))
    outcome = add("orders.parquet")
    assert tomllib.loads(project.path.read_text())["tables"]["orders"]["holidays"] == "US"
    assert "Holidays: US. On 12 of 12 holidays, its row count was far from usual: 2025-09-01, 2025-07-04" in outcome.out
    assert "No check would have fired" in outcome.out
    measured = {profile.day: profile.measured_at for profile in project.monitor().history.get(DayProfile)}
    assert project.run("alert", "--now", "2025-10-01T15:00:00+00:00").code == 0
    profiles = project.monitor().history.get(DayProfile)
    assert all(profile.measured_at == measured[profile.day] for profile in profiles if profile.day < LAST - 3 * DAY)


def test_a_default_is_left_alone(project, add):
    project.configure('[defaults]\nholidays = "DE"\n')
    project.save(log(counts(days_off("US"), level=100)))
    (table,) = add("orders.parquet", "--json").json["tables"]
    assert table["holidays"] == "DE"
    assert not any("Holidays" in note for note in table["notes"])


def test_a_mart_is_told_by_its_sums(project, add):
    revenue = counts(days_off("US"), 0.4)
    project.save(pd.DataFrame([{"day": day, "store": x, "revenue": revenue[day]} for day in revenue for x in "abc"]))
    outcome = add("orders.parquet", "--timezone", "America/New_York")
    assert "Holidays: US. On 4 of 4 holidays, the sum of revenue was far from usual" in outcome.out


def test_a_dbt_model_gets_one_unless_its_meta_says_otherwise(project, add):
    def write_manifest(metas):
        model = {"resource_type": "model", "package_name": "shop", "database": "shop", "schema": "main"}
        nodes = {
            f"model.shop.{name}": model
            | {"name": name, "relation_name": f"shop.main.{name}", "config": {"meta": {"healthlib": meta}}}
            for name, meta in metas.items()
        }
        about = {"dbt_schema_version": "/manifest/v12.json", "project_name": "shop", "adapter_type": "duckdb"}
        (project.folder / "manifest.json").write_text(json.dumps({"metadata": about, "nodes": nodes, "sources": {}}))

    def in_force():
        return {name: table.holidays for name, table in project.monitor().config.tables.items()}

    metas = {"orders": {}, "german": {"holidays": "DE"}, "none": {"holidays": ""}}
    project.save(log(counts(days_off("US"), level=100)))
    for name in metas:
        project.sql(f"CREATE TABLE {name} AS FROM '{project.folder}/orders.parquet'")
    project.configure(DBT)
    write_manifest(metas)
    assert add("manifest.json").out.count("Holidays: US. On 12 of 12") == 1
    assert in_force() == {"orders": "US", "german": "DE", "none": None}
    assert "holidays" not in project.path.read_text()
    write_manifest(metas | {"orders": {"holidays": "CA"}})
    assert in_force()["orders"] == "CA"
