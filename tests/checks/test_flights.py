"""The main job on real data: the bundled flights, against pandas."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from healthlib.bundle import ROOT

pytestmark = pytest.mark.full

FLIGHTS = ROOT / "data" / "flights.parquet"
CONFIG = f"""
dashboard_url = "https://health.example.com"
[tables.flights]
file = {json.dumps(str(FLIGHTS))}
time_column = "flight_date"
[[checks]]
table = "flights"
column = "dep_time"
metric = "null_rate"
jump = {{ multiplier = 2, margin = 0.02, days = 28 }}
"""


@pytest.fixture(scope="module")
def flights():
    frame = pd.read_parquet(FLIGHTS)
    return frame.assign(flight_date=pd.to_datetime(frame.flight_date))


@pytest.fixture
def span(project, flights):
    project.configure(CONFIG)
    days = ["--from", flights.flight_date.min().date(), "--to", flights.flight_date.max().date()]
    assert project.run("profile", *days).code == 0
    return days


def test_every_stored_figure_equals_that_of_pandas(project, flights, span):
    stored = pd.DataFrame(project.run("history", "--table", "flights", "--json").json)
    assert len(stored) == flights.flight_date.nunique() * len(flights.columns)
    by_day = flights.groupby(flights.flight_date.dt.strftime("%Y-%m-%d"))
    rows = by_day.size()
    for name, found in stored.groupby("column_name"):
        column = by_day[name]
        assert found.partition_date.tolist() == rows.index.tolist()
        assert found.num_rows.tolist() == rows.tolist()
        assert found.num_empty_values.tolist() == (rows - column.count()).tolist()
        assert found.num_unique_values.tolist() == column.nunique().tolist()
        assert found.selectivity.tolist() == (column.nunique() / rows).tolist()
        assert found.density.tolist() == (column.count() / rows).tolist()
        if found.min_value.notna().any() or not pd.api.types.is_string_dtype(flights[name]):
            for text, expected in ((found.min_value, column.min()), (found.max_value, column.max())):
                assert text.astype(expected.dtype).tolist() == expected.tolist()


def test_the_jump_fires_on_the_days_that_its_formula_gives(project, flights, span):
    by_day = flights.groupby("flight_date").dep_time
    rows, empty = by_day.size(), by_day.size() - by_day.count()
    baseline = empty.rolling(28, min_periods=7).sum().shift() / rows.rolling(28, min_periods=7).sum().shift()
    expected = rows.index[empty / rows > 2 * baseline + 0.02].strftime("%Y-%m-%d").tolist()
    findings = project.run("backtest", *span, "--json").json["findings"]
    assert [each["day"] for each in findings if each["check"] == "jump"] == expected
    assert "2013-02-08" in expected


def test_the_blizzard_reaches_slack_once(project, webhook, flights):
    by_day = flights.groupby("flight_date").dep_time
    days = pd.DataFrame({"rows": by_day.size(), "empty": by_day.size() - by_day.count()})[:"2013-02-07"]
    kept = []  # earlier storms stay out of the baseline
    for rows, empty in days.itertuples(index=False):
        usual = sum(e for _, e in kept[-28:]) / sum(r for r, _ in kept[-28:]) if len(kept) >= 7 else 1
        if empty / rows <= 2 * usual + 0.02:
            kept.append((rows, empty))
    usual = sum(e for _, e in kept[-28:]) / sum(r for r, _ in kept[-28:])
    project.configure(CONFIG)
    command = [sys.executable, "-X", "importtime", "-m", "healthlib.alert", "--now", "2013-02-09T10:00:00+00:00"]
    environment = os.environ | {"HEALTHLIB_CONFIG": str(project.path)}
    runs = [subprocess.run(command, env=environment, capture_output=True, text=True, cwd=ROOT) for _ in range(2)]
    assert [run.returncode for run in runs] == [1, 1]
    [text] = webhook.texts
    assert f"dep_time was 51% empty, against a usual {100 * usual:.2g}%" in text
    assert "/Table?table=flights&amp;column=dep_time&amp;metric=null_rate&amp;day=2013-02-08|" in text
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in runs[0].stderr.splitlines()}
    assert "duckdb" in imported
    assert imported.isdisjoint({"streamlit", "pandas", "altair", "google", "psycopg", "sqlglot"})


def test_the_backtest_and_the_alert_command_agree_on_every_day(project):
    project.configure(CONFIG)
    days = pd.date_range("2013-02-06", "2013-02-12")
    live = [
        each
        for day in days
        for each in project.run("alert", "--json", "--now", f"{day + pd.Timedelta(days=1):%F}T08:00").json["findings"]
    ]
    assert live
    replayed = project.run("backtest", "--json", "--from", days[0].date(), "--to", days[-1].date()).json["findings"]
    pd.testing.assert_frame_equal(pd.DataFrame(live), pd.DataFrame(replayed), rtol=1e-9)  # sums vary in the last digit
