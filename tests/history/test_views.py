"""The views for BI tools, on DuckDB, Postgres and the BigQuery emulator."""

import json
import math
from collections import Counter
from datetime import datetime

import duckdb
import numpy as np
import pytest

from healthlib.checks.panel import Panel
from healthlib.model.arithmetic import Arithmetic
from healthlib.model.catalogue import PUBLIC, Metric, Unit
from healthlib.model.days import DayRange
from healthlib.model.findings import Finding
from healthlib.model.profiles import NUMBERS
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from tests.history import test_histories, test_migrations
from tests.support.project import day, morning_after, orders

place, old = test_histories.place, test_migrations.old
A_WRITE = test_histories.ENTRIES[-1:]


def metrics(place):
    rows = place.view("table_metrics")
    found = {(row["table_name"], row["day"], row["column_name"], row["metric"]): row["value"] for row in rows}
    assert len(found) == len(rows)
    return found


def test_table_metrics_has_each_public_metric_as_the_checks_see_it(place, project):
    frame = orders([40, 0, 40]).assign(ssn=78051120, nothing=None)
    frame.loc[:9, "amount"] = None
    project.watch(frame, place.settings)
    project.run("profile", "--now", morning_after(2))
    monitor, days, expected = project.monitor(), DayRange(day(0), day(2)), {}
    table = monitor.config.table("orders")
    panel = Panel(table, monitor.history.profiles(table), days)
    for column in (None, *panel.columns):
        for metric in (each for each in PUBLIC.values() if bool(each.kinds) == bool(column)):
            series = zip(days, panel.figures_of(column).series(metric.name), strict=True)
            expected |= {
                ("orders", when, column, metric.name): value for when, value in series if not math.isnan(value)
            }
    found = metrics(place)
    assert found == pytest.approx(expected, abs=1e-7)
    assert found["orders", day(0), "amount", "null_rate"] == 0.25
    assert found["orders", day(0), "amount", "mean"] == pytest.approx(frame["amount"][:40].mean())
    assert found["orders", day(1), None, "row_count"] == 0
    private = {metric for _, _, column, metric in found if column == "ssn"}
    assert "null_rate" in private and not private & {"min", "max", "sum", "mean", "magnitude"}


def test_a_custom_metric_is_in_the_views_as_it_is_now_defined(place, project):
    frame = orders([40, 40])
    frame["shop"] = np.resize(["north", 'so"uth', "östlich"], len(frame))
    metric = '[[metrics]]\nname = "revenue"\ntable = "orders"\nsql = "sum(amount)"\nby = ["shop"]\nwhere = "{}"\n'
    rule = '[[checks]]\ntable = "orders"\nrequire = "amount > 0"\n'
    for where in ("amount > 0", "id % 2 = 0"):
        project.watch(frame, metric.format(where) + rule + place.settings)
        assert project.run("profile", "--now", morning_after(1)).code == 0
    taken = frame[frame["id"] % 2 == 0]
    days = taken["day"]
    totals = {key[1]: value for key, value in metrics(place).items() if key[2:] == (None, "revenue")}
    assert totals == pytest.approx(taken.groupby(days)["amount"].sum().to_dict())
    rows, groups = place.view("table_metric_groups"), taken.groupby([days, "shop"])["amount"]
    assert {(row["day"], row["group_1"]): row["value"] for row in rows} == pytest.approx(groups.sum().to_dict())
    assert sorted(row["row_count"] for row in rows) == sorted(groups.size())
    assert {(row["metric"], row["by_1"], row["by_2"], row["group_2"]) for row in rows} == {
        ("revenue", "shop", None, None)
    }


def test_a_new_metric_reaches_a_stored_history_with_the_next_write(place, project, monkeypatch):
    frame = orders([10])
    project.watch(frame, place.settings)
    project.run("profile", "--now", morning_after(0))
    width = Metric("width", "width", Unit.NUMBER, NUMBERS, derive=Arithmetic("abs(min - max)"))
    monkeypatch.setitem(PUBLIC, "width", width)
    place.open().write(A_WRITE)
    assert metrics(place)["orders", day(0), "amount", "width"] == pytest.approx(np.ptp(frame["amount"]))


def test_two_tables_on_one_file_are_told_apart_and_show_their_present_definition(place, project):
    other = '[tables.few]\nfile = "orders.parquet"\ntime_column = "day"\nwhere = "{}"\n'
    frame = orders([20])
    for where in ("TRUE", "channel = 'web'"):
        project.watch(frame, other.format(where) + place.settings)
        project.run("profile", "--now", morning_after(0))
    rows = {"orders": 20, "few": (frame["channel"] == "web").sum()}
    assert 0 < rows["few"] < 20
    assert {(row["table_name"], row["num_rows"]) for row in place.view()} == set(rows.items())
    assert {key[0]: value for key, value in metrics(place).items() if key[3] == "row_count"} == rows


def test_a_finding_is_one_row_however_often_it_is_found_and_stays_when_mended(place, project, webhook):
    limit = '[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 5"\n'
    frame = orders([30, 30, 30])
    project.watch(frame[:32], limit + place.settings)
    project.run("profile", "--now", morning_after(1))
    project.alert(1, "--dry-run")
    assert place.view("table_findings") == []
    assert [project.alert(1).code, project.alert(1).code] == [1, 1]
    project.save(frame)
    assert project.alert(2).code == 0
    rows = place.view("table_findings")
    assert set(
        Counter((row["day"], row["check_name"], row["column_name"], row["metric"]) for row in rows).values()
    ) == {1}
    [row] = [each for each in rows if each["low"] == 5]
    wanted = {
        "table_name": "orders",
        "day": day(1),
        "column_name": None,
        "metric": "row_count",
        "value": 2,
        "high": None,
    }
    assert wanted.items() <= row.items() and "2" in row["message"] and row["config_name"] == "healthlib.toml"


def test_findings_of_two_segments_are_two_rows(place, project):
    project.watch(orders([1]), place.settings)
    history, segments = project.monitor().history, [None, {"channel": "app"}, {"channel": "web"}]
    found = [
        Verdict("orders", day(0), None, "row_count", "auto", Status.ALERT, Reason.text(""), segment=each)
        for each in segments
    ]
    for number, run in enumerate((found[:2], found[1:])):  # the second segment's comes back
        now = datetime.fromisoformat(morning_after(number))
        history.write(Finding.of(verdict, now).reported(verdict, now) for verdict in run)
    texts = sorted(row["segment"] or "" for row in place.view("table_findings"))
    assert [json.loads(text) if text else None for text in texts] == segments


def test_a_column_that_is_made_private_leaves_the_findings(place, project, webhook):
    frame = orders([5]).assign(fee=51234)
    limit = '[[checks]]\ntable = "orders"\ncolumn = "fee"\nmetric = "max"\nalert_if = "> 9"\n'
    project.watch(frame, limit + place.settings)
    project.alert(0)
    assert [row["value"] for row in place.view("table_findings")] == [51234]
    project.watch(frame, f'private = ["fee"]\n{place.settings}')
    project.run("history")
    [row] = place.view("table_findings")
    assert row["value"] is None and "234" not in row["message"]


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_the_upgrade_adds_the_views_and_leaves_a_users_own(project, old):
    with duckdb.connect(old.path) as connection:
        connection.execute(
            "CREATE VIEW table_health AS SELECT 1 AS old; CREATE VIEW table_findings AS SELECT 7 AS mine"
        )
    project.stored_text()
    with duckdb.connect(old.path) as connection:
        assert "table_name" in connection.sql("FROM table_health").columns
        assert connection.sql("SELECT day, value FROM table_metrics").types == ["DATE", "DOUBLE"]
        assert connection.sql("FROM table_findings").fetchall() == [(7,)]
