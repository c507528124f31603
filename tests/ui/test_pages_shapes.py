"""The pages of tables of each shape: weeks, months, whole, hours, days that are still changing, and segments."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import healthlib
from tests.support.pages import Page, set_clock
from tests.support.project import day, morning_after, orders
from tests.support.shapes import mart

pytestmark = pytest.mark.full

NOW = "2026-06-10T06:00:00+00:00"


@pytest.mark.parametrize(
    ("frequency", "noun", "inside", "title"),
    [
        ("W-FRI", "week", "2026-06-03", "The week of 2026-05-30"),
        ("M", "month", "2026-05-17", "May 2026"),
        ("Q", "quarter", "2026-02-17", "Q1 2026"),
        ("Y-MAR", "year", "2026-02-17", "The year ending March 2026"),
    ],
)
def test_pages_and_links_go_by_periods(project, monkeypatch, frequency, noun, inside, title):
    frame = mart(frequency, date(2026, 6, 10), 20, "end", groups=12)
    project.save(frame.assign(revenue=frame.revenue.mask(frame.period == frame.period.max())), "sales")
    healthlib.add(project.folder / "sales.parquet", config=project.path, now=NOW)
    assert project.run("alert", "--now", NOW).code == 1
    set_clock(monkeypatch, NOW)
    overview = Page(project, "Overview")
    assert f"Last 30 {noun}s" in overview.text
    pages = [
        Page.at_link(project, overview.table_links[0]),
        *(Page(project, name, table="sales", day=inside) for name in ("Table", "Radar")),
        *(Page(project, "Table", day=inside, section=name) for name in ("heat_map", "column", "findings", "records")),
    ]
    for page in pages:
        assert title in page.text
        assert re.findall(r".{0,30}\b(?:this|a|the|other|these) days?\b", " ".join([page.text, *page.labels])) == []
    assert "revenue was 100% empty" in pages[1].text
    assert f"1 {noun}" in Page(project, "Incidents").text
    assert re.search(f"Alert {noun}s\\s*1 of", Page(project, "Backtest", table="sales", column="revenue").text)


def test_compare_goes_by_periods(project, monkeypatch):
    frame = mart("W-SUN", date(2026, 6, 10), 20, "start", groups=12)
    project.save(frame, "raw")
    project.save(frame.assign(revenue=frame.revenue.mask(frame.period == frame.period.max())), "sales")
    block = '[tables.{0}]\nfile = "{0}.parquet"\ntime_column = "period"\nperiod = "week"\n'.format
    project.configure(f'{block("raw")}{block("sales")}[[compare]]\nsource = "raw"\ntarget = "sales"')
    project.run("alert", "--now", NOW)
    set_clock(monkeypatch, NOW)
    page = Page(project, "Compare", day="2026-06-03")
    assert "The week of 2026-06-01 ◆ Finding" in page.text and "They parted on 1 week: Jun 1" in page.text
    assert not re.search(r"\bdays?\b(?!=)", " ".join([page.text, *page.labels]), re.IGNORECASE)
    assert set(
        Page(project, "Table", table="raw", section="heat_map").charts[1].query("column == ''")["level"].dropna()
    ) == {0}


def test_a_whole_table_opens_on_the_days_that_it_was_measured(project, monkeypatch):
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    for number in range(3):
        project.save(orders([100 + number]))
        project.alert(number)
    set_clock(monkeypatch, morning_after(2))
    assert Page(project, "Table").charts[0]["value"].to_dict() == {day(1): 100, day(2): 101, day(3): 102}


def test_a_finding_of_hours_opens_on_them(project, monkeypatch):
    frame = orders([1200] * 30).drop(columns=["id", "email"])
    frame["day"] = pd.to_datetime(frame["day"]) + pd.to_timedelta(frame.index % 1200 * 72, unit="s")
    gap = (frame["day"].dt.date == day(29)) & frame["day"].dt.hour.isin([9, 10])
    project.watch(frame[~gap])
    project.alert(29)
    set_clock(monkeypatch, morning_after(29))
    hours = Page(project, "Table", metric="hours_rate", day=day(29)).charts[-1]
    assert hours["value"].tolist() == [0 if hour in (9, 10) else 50 for hour in range(24)]
    assert set(hours["usual"]) == {50}


def test_days_that_are_still_changing_are_marked(project, monkeypatch):
    frame = orders([100] * 30)
    shipped = pd.to_datetime(frame["day"]) + pd.to_timedelta(frame.index % 100 + 1, unit="h")
    project.watch(frame.assign(shipped_at=shipped.where(shipped < pd.Timestamp(day(30)))))
    project.alert(29)
    set_clock(monkeypatch, morning_after(29))
    page = Page(project, "Table", column="shipped_at")
    assert "Still changing, for up to 6 days: shipped_at." in page.text  # four are seen, and a weekend may add two
    assert page.charts[0].query("changing").index.tolist() == [day(number) for number in range(24, 30)]
    assert "Still changing" not in Page(project, "Table", column="amount", day=day(20)).text


def test_a_segments_finding_draws_that_segment(project, monkeypatch):
    frame = orders([600] * 30)
    frame.loc[(frame["day"] == day(29)) & (frame["channel"] == "android"), "amount"] = np.nan
    project.watch(frame)
    project.alert(29)
    set_clock(monkeypatch, morning_after(29))
    page = Page(project, "Table").set("selectbox", "check", "auto: channel = android")
    assert page.charts[0].loc[day(29), "value"] == 1
    whole = frame["amount"].tail(600).isna().mean()
    assert page.set("selectbox", "check", "auto").charts[0].loc[day(29), "value"] == whole
