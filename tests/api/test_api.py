"""The notebook API, the frames behind it, and the example notebook."""

import gc
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import healthlib
from healthlib.bundle import ROOT
from tests.support import pages
from tests.support.pages import LAST, SHORT, shop_frames
from tests.support.project import day, morning_after, orders

shop = pages.shop


def test_importing_loads_nothing_heavy():
    code = "import healthlib, sys; print(*{'pandas', 'altair', 'numpy', 'duckdb', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).strip() == ""
    assert set(healthlib.__all__) <= set(dir(healthlib))


def test_a_dataframe_is_measured_on_all_its_days():
    frame = orders([5 + number % 3 for number in range(250)])
    frame.loc[::4, "amount"] = np.nan
    project = healthlib.profile(frame, "day", key="id", now=morning_after(255))
    found = project.history().query("column_name == 'amount'")
    by_day = frame.groupby("day")["amount"]
    assert found["partition_date"].dt.date.tolist() == list(by_day.groups)
    assert found["num_empty_values"].tolist() == (by_day.size() - by_day.count()).tolist()
    assert found["density"].tolist() == (by_day.count() / by_day.size()).tolist()
    assert found["max_value"].astype(float).tolist() == by_day.max().tolist()
    assert project.status()["health"].tolist() == ["ended"]  # the days since it ended are no outage


def test_a_profile_without_a_config_leaves_nothing_behind():
    folder = healthlib.profile(orders([5] * 3)).monitor.config.folder
    gc.collect()
    assert not folder.exists()


def test_a_time_index_and_numbered_columns():
    frame = pd.DataFrame({0: range(48)}, index=pd.date_range(day(0), periods=48, freq="h", tz="UTC", name="created_at"))
    rows = (
        healthlib.profile(frame, timezone="Asia/Tokyo").series(column="0", metric="cardinality").dropna(subset="value")
    )
    assert rows["value"].tolist() == [15, 24, 9]


def test_a_database_table_needs_no_config(project):
    project.sql(f"CREATE TABLE sales AS SELECT DATE '{day(0)}' + (i % 4)::INT AS day, i FROM range(10) AS t(i)")
    found = healthlib.profile(project.folder / "shop.duckdb", table="sales")
    assert found.series()["value"].dropna().tolist() == [3, 3, 2, 2]
    assert not project.path.exists()


@pytest.mark.parametrize(
    ("frame", "said"),
    [
        (pd.DataFrame(), "has no columns"),
        (pd.DataFrame({"a": [day(0)], "b": [day(0)]}), "Pass time_column="),
    ],
)
def test_a_frame_that_cannot_be_measured_says_why(frame, said):
    with pytest.raises(healthlib.HealthlibError, match=said):
        healthlib.profile(frame)


def test_the_backtest_is_that_of_the_command(shop):
    found = healthlib.open_project(shop.folder).backtest()
    expected = shop.run("backtest", "--json").json["findings"]
    assert found["message"].tolist() == [each["message"] for each in expected]
    assert set(found["day"].dt.date) == {day(SHORT), day(LAST)}
    quiet = healthlib.open_project(shop.path).backtest("raw", first=day(20), last=str(day(30)))
    assert quiet.empty and quiet.dtypes["day"] == found.dtypes["day"]


def test_a_trial_gives_the_sweep_and_the_recommendation(shop):
    project, built = healthlib.open_project(shop.path), shop_frames()[1]
    rate = built[built["day"] == day(LAST)]["amount"].isna().mean()
    trial = project.trial("orders", "amount", multiplier=3, margin=0.01)
    assert trial.sweep["alert_days"].tolist() == [int(rate > each * 0.05 + 0.01) for each in trial.sweep["value"]]
    assert trial.sweep.query("current")["value"].tolist() == [3]
    assert trial.recommendation.loc[0, ["setting", "value"]].tolist() == ["multiplier", 1]
    assert trial.findings["value"].tolist() == [rate]
    assert project.trial("raw", drop=300).findings["day"].dt.date.tolist() == [day(SHORT)]


def test_the_radar_scores_as_its_axes_are_defined(project):
    frame = orders([200] * 30 + [100])
    frame["day"] = pd.to_datetime(frame["day"]) + pd.to_timedelta(frame.index % 200 * 6 + 6, "min")
    frame, last = frame.assign(amount=10.0 + frame.index % 2), frame.index[-100:]
    frame.loc[last[:40], "email"] = None
    frame.loc[last[:10], "id"] = np.repeat(frame["id"][last[:5]].to_numpy(), 2)
    frame.loc[last[0], "amount"] = 1e6
    project.watch(frame, 'key = ["id"]\nauto = false')
    notebook = healthlib.open_project(project.path, now=morning_after(30))
    assert notebook.profile()["rows"].tolist() == [len(frame)]
    shape = notebook.shape().set_index("axis")
    expected = {"Volume": 100 / 200, "Freshness": 600 / 1200, "Density": 0.6, "Uniqueness": 0.95, "Value range": 0}
    assert shape["score"].drop("Cardinality").to_dict() == pytest.approx(expected, abs=0.01)
    assert shape.loc["Cardinality", "score"] <= 0.5
    assert shape["target"].tolist() == pytest.approx([1] * 6, abs=0.01)
    assert shape.query("finding").index.tolist() == ["Uniqueness"]
    assert notebook.shape(day=day(0) - timedelta(9))["score"].isna().all()


def test_every_chart_is_valid_however_long(shop):
    project = healthlib.open_project(shop.path)
    trial = project.trial("orders", "amount", rule="jump")
    charts = [
        project.chart("orders", "Amount", check="jump"),
        project.heat_map("orders", first="2023-01-01"),
        project.mix("orders", "channel"),
        project.radar("orders"),
        project.radar("orders", "raw", day=day(SHORT)),
        project.compare("raw", "orders", "amount", "mean"),
        trial.chart(),
        trial.sweep_chart(),
    ]
    assert all(any(chart.to_dict()["datasets"].values()) for chart in charts)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda project: project.series(), "Say which table"),
        (lambda project: project.history("order"), "Did you mean 'orders'"),
        (lambda project: project.chart("orders", "amont"), "Did you mean 'amount'"),
        (lambda project: project.series("orders", "amount", "nul_rate"), "Did you mean 'null_rate'"),
        (lambda project: project.trial("orders", multiplyer=2), "Did you mean 'multiplier'"),
        (lambda project: project.mix("orders", "email"), "not kept"),
        (lambda project: project.compare("orders", "raw"), "No .*compare"),
        (lambda project: project.backtest("raw", last="2001-01-01"), "Nothing is stored"),
    ],
)
def test_a_mistake_is_named(shop, call, said):
    with pytest.raises(healthlib.HealthlibError, match=said):
        call(healthlib.open_project(shop.path))


@pytest.mark.full
def test_the_example_notebook_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    import nbclient
    import nbformat

    for variable in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    notebook = nbformat.read(ROOT / "examples" / "flights.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert "dep_time was 51% empty" in outputs
    assert outputs.count("vega-lite") >= 5
