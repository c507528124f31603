"""The shape that `add` finds: longer periods, dimensions, snapshots and logs."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from healthlib.errors import ConfigError
from healthlib.model.days import Period
from healthlib.tasks.add import periods, shapes
from tests.support.project import morning_after, orders
from tests.support.shapes import NOW, TODAY, mart, snapshots, things


@pytest.mark.parametrize("in_progress", [False, True])
@pytest.mark.parametrize(
    ("frequency", "dated", "begins"),
    [
        ("W-SUN", "start", "monday"),
        ("W-SUN", "end", "monday"),
        ("W-SAT", "start", "sunday"),
        ("W-SAT", "end", "sunday"),
        ("W-FRI", "end", "saturday"),
        ("W-THU", "start", "friday"),
        ("M", "start", None),
        ("M", "end", None),
    ],
)
def test_the_dates_alone_tell_the_period(chosen, frequency, dated, begins, in_progress):
    table = chosen(mart(frequency, TODAY, 12, dated, "date", in_progress=in_progress), "figures")
    expected = ("week", begins) if begins else ("month", "monday")
    assert (table.time_column, table.period, table.week_start, table.until) == ("date", *expected, None)


@pytest.mark.parametrize(
    ("frequency", "count", "column", "period"),
    [("M", 1, "month", "month"), ("W", 1, "week", "week"), ("M", 2, "date", "month"), ("W", 2, "date", "week")],
)
def test_a_short_history_of_one_row_a_period(chosen, frequency, count, column, period):
    table = chosen(mart(frequency, TODAY, count, column=column, groups=1), "figures")
    assert (table.period, table.until) == (period, None)


@pytest.mark.parametrize("written", ["{}", "{:%Y%m%d}", "{} 00:00:00", "{}T23:59:59Z", "{:%d %b %Y}"])
def test_dates_as_text_and_with_gaps(chosen, written):
    frame = mart("W-FRI", TODAY, 20, "end", "week_ending", groups=1).drop([3, 4, 11, 17])
    table = chosen(frame.assign(week_ending=frame.week_ending.map(written.format)), "sales", "csv")
    assert (table.time_column, table.period, table.week_start) == ("week_ending", "week", "saturday")


@pytest.mark.parametrize(("written", "suffix"), [("{:%Y-%m}", "parquet"), ("{:%Y%m}", "csv")])
def test_months_without_a_day(chosen, written, suffix):
    frame = mart("M", TODAY, 8, column="month")
    table = chosen(frame.assign(month=frame.month.map(written.format)), "sales", suffix)
    assert (table.time_column, table.period, table.until) == ("month", "month", None)


def figures(dates, column="date"):
    """Three rows for each of some dates."""
    frame = pd.DataFrame(
        [(each, country) for each in dates for country in ("DE", "FR", "ES")], columns=[column, "country"]
    )
    return frame.assign(revenue=1000.5 + np.arange(len(frame)) % 7)


def dates(frequency, count=12, end="2026-03-31"):
    return pd.date_range(end=end, periods=count, freq=frequency).date


@pytest.mark.parametrize(
    ("days", "period", "first"),  # of the period that holds TODAY
    [
        (dates("QS"), "quarter", "2026-04-01"),
        (dates("QE"), "quarter", "2026-04-01"),
        (dates("QS", 2), "quarter", "2026-04-01"),
        (dates("BQE"), "quarter", "2026-04-01"),
        (np.delete(dates("QS"), [5, 9]), "quarter", "2026-04-01"),
        (dates("QS") + timedelta(45), "quarter", "2026-04-01"),
        (dates("QS-FEB"), "quarter", "2026-05-01"),
        (dates("QE-JAN"), "quarter", "2026-05-01"),
        (dates("13W-SAT", 8, "2026-03-28"), "quarter", "2026-04-01"),
        (dates("YS"), "year", "2026-01-01"),
        (dates("YE", 3), "year", "2026-01-01"),
        (dates("YS-JUL"), "year", "2025-07-01"),
        (dates("YE-MAR"), "year", "2026-04-01"),
        (dates("6MS", end="2026-01-01"), "6 months", "2026-01-01"),
        (dates("14D", end="2026-05-18"), "2 weeks", "2026-06-01"),
        (dates("14D", end="2026-05-25"), "2 weeks", "2026-06-08"),
        (dates("14D", end="2026-05-29"), "2 weeks", "2026-05-30"),
        (dates("28D", 20, "2026-05-04"), "4 weeks", "2026-06-01"),
        (dates("WOM-1MON", end="2026-06-01"), "month", "2026-06-01"),
    ],
)
def test_longer_periods_and_where_they_begin(chosen, days, period, first):
    table = chosen(figures(days), "figures")
    assert (table.step.setting, str(table.step.start(TODAY)), table.until) == (period, first, None)


def test_year_ends_on_both_sides_of_a_month_fall_in_a_year_each():
    ends = [
        date(2021, 1, 30),
        date(2022, 1, 29),
        date(2023, 1, 28),
        date(2024, 2, 3),
        date(2025, 2, 1),
        date(2026, 1, 31),
    ]
    period = periods.anchored(Period(periods.recognise(ends, None)), ends, TODAY, None, bool)
    assert [period.start(each) for each in ends] == [date(year, 3, 1) for year in range(2020, 2026)]


@pytest.mark.parametrize(
    ("column", "values", "period"),
    [
        ("week", [f"2026-W{week:02}" for week in range(10, 23)], "week"),
        ("bucket", [f"2026w{week}" for week in range(5, 23)], "week"),
        ("year_week", list(range(202610, 202623)), "week"),
        ("quarter", ["2025-Q3", "2025-Q4", "2026-Q1"], "quarter"),
        ("TIME_PERIOD", ["Q3 2025", "q4 2025", "Q1 2026"], "quarter"),
        ("quarter", ["2026Q1"], "quarter"),
        ("month", ["Mar 2026", "April 2026", "MAY 2026"], "month"),
        ("year_mo", [f"2026-0{month}" for month in range(1, 6)], "month"),
        ("year", list(range(1990, 2026)), "year"),
        ("fiscal_year", ["2024", "2025"], "year"),
        ("period", [f"2026-06-0{day}" for day in range(1, 10)], "day"),
    ],
)
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_column_that_names_its_periods(chosen, column, values, period, suffix):
    table = chosen(figures(values, column), "figures", suffix)
    assert (table.time_column, table.period, table.until) == (column, period, None)


def test_a_year_is_the_time_only_where_nothing_else_is(chosen):
    quarters = figures([f"{year}-Q{number}" for year in range(2020, 2026) for number in (1, 2, 3, 4)], "quarter")
    assert chosen(quarters.assign(year=quarters.quarter.str[:4])[["year", *quarters]], "sales").time_column == "quarter"
    assert chosen(orders([5]).assign(year=2026), "orders").time_column == "day"
    months = figures(dates("MS", 200, TODAY))
    assert chosen(months.assign(year=[each.year for each in months.date]), "sales").time_column == "date"
    years = figures(range(2015, 2026), "year")
    for name, frame in {
        "cars": years.assign(id=range(len(years))),
        "films": years.loc[years.index.repeat(3 ** (years.year % 4))],
        "people": years.rename(columns={"year": "birth_year"}),
        "plans": years.rename(columns={"year": "annual_fee"}),
    }.items():
        assert chosen(frame, name).time_column is None


@pytest.mark.parametrize(
    ("frame", "unread"),
    [
        (figures(["FY25 Q3", "FY25 Q4"], "fiscal_quarter"), "fiscal_quarter"),
        (figures(["2024/25", "2025/26"], "year"), "year"),
        (figures(["P11", "P12"], "period"), "period"),
        (figures(range(2020, 2026), "year").assign(month=12), "month"),
    ],
)
def test_a_period_that_cannot_be_read_is_a_question(chosen, frame, unread):
    with pytest.raises(ConfigError, match=f"'{unread}' is named like the table's period"):
        chosen(frame, "sales_by_region")
    assert chosen(frame, "dim_calendar").time_column is None


def test_a_long_period_can_be_chosen_for_a_log(chosen):
    log = figures(pd.date_range("2025-06-01", TODAY).date)
    for period, first in {"Year": "2026-01-01", "quarter": "2026-04-01"}.items():
        assert str(chosen(log, "orders", period=period).step.start(TODAY)) == first
    table = chosen(log, "orders", period="2 weeks")
    assert table.period_start.weekday() == 0 and table.period_start <= TODAY < table.period_start + timedelta(14)


def test_a_mart_goes_by_its_period_and_a_log_by_its_events(chosen):
    frame = mart("M", TODAY, 12, column="month")
    for built in (pd.Timestamp(TODAY), pd.to_datetime(frame.month) + pd.Timedelta(days=33, hours=2)):
        assert chosen(frame.assign(created_at=built), "revenue").time_column == "month"
    log = orders([5] * 100)
    log["month"] = [each.replace(day=1) for each in log.day]
    table = chosen(log, "orders")
    assert (table.time_column, table.period) == ("day", "day")


def test_scattered_dates_make_no_period():
    rng = np.random.default_rng(0)
    for count, span in [(6, 400), (12, 365), (26, 180), (26, 700), (26, 26)] * 200:
        days = [TODAY - timedelta(int(back)) for back in sorted(rng.choice(span, count, replace=False), reverse=True)]
        assert periods.recognise(days, None) == "day", days


def test_the_period_can_be_chosen(chosen):
    assert chosen(mart("W", TODAY, 12), "sales", period="day").period == "day"
    table = chosen(orders([5] * 100), "orders", period="month")
    assert (table.period, table.key) == ("month", ("id",))
    for wrong in ({"period": "decade"}, {"period": "week", "whole": True}):
        with pytest.raises(ConfigError, match="period="):
            chosen(orders([5]), "orders", **wrong)


def test_a_mart_has_ended_after_three_missing_periods(chosen):
    assert chosen(mart("M", date(2026, 4, 2), 12), "sales").until is None
    assert chosen(mart("M", date(2026, 2, 2), 12), "sales").until == date(2026, 1, 31)


def dimension(key="id", **more):
    return things(TODAY, key=key).assign(**more)


@pytest.mark.parametrize(
    ("name", "frame", "time_column", "key"),
    [
        ("customers", dimension().drop(columns="name"), None, "id"),
        ("stg_products", things(TODAY, 40, 0.05, "sku"), None, "sku"),
        ("dim_offer", things(TODAY, 3000, 500, "offer_key"), None, "offer_key"),
        ("kunden", dimension("kunden_nr"), None, "kunden_nr"),
        ("export", dimension("customer_id"), None, "customer_id"),
        ("users", dimension().rename(columns={"created_at": "updated_at"}), None, "id"),
        ("users", dimension(created_at=pd.Timestamp(NOW)), None, "id"),
        ("employees", dimension(created_at=lambda x: x.created_at.dt.to_period("M").dt.start_time), None, "id"),
        ("orders", dimension(updated_at=lambda x: x.created_at), "created_at", "id"),
        ("incidents", things(TODAY, 300, 0.3), "created_at", "id"),
        ("fct_customer", dimension(), "created_at", "id"),
        ("bestellungen", dimension(amount=9.5), "created_at", "id"),
        ("kunden", things(TODAY, 200), "created_at", "id"),
        ("users", things(TODAY, 9000, 300), "created_at", "id"),
        ("device_data", dimension(device_id=lambda x: x.id * 7919 % 500), "created_at", "id"),
    ],
)
def test_things_are_watched_whole_and_events_by_day(chosen, name, frame, time_column, key):
    table = chosen(frame, name)
    assert (table.time_column, table.period, table.key) == (time_column, "day", (key,))


def test_a_large_table_is_measured_whole_only_if_asked(chosen, monkeypatch):
    monkeypatch.setattr(shapes, "SMALL", 1999)
    monkeypatch.setattr(shapes, "HUGE", 1999)
    assert chosen(dimension(), "dim_customers").time_column == "created_at"
    timeless = dimension().drop(columns="created_at")
    with pytest.raises(ConfigError, match="over 1,999 rows"):
        chosen(timeless, "customers")
    assert chosen(timeless, "customers", whole=True).key == ("id",)


@pytest.mark.parametrize(
    ("name", "column", "count", "key"),
    [
        ("customers", "snapshot_date", 1, "id"),
        ("dim_customers", "ds", 20, "customer_id"),
        ("balances", "report_date", 2, "account_id"),
        ("open_orders", "valid_on", 20, "order_id"),
    ],
)
def test_a_snapshot_goes_by_the_day_of_the_copy(chosen, name, column, count, key):
    frame = snapshots(TODAY, count, column, key=key)
    for each in (frame, frame.astype({column: str}), frame.drop(columns="created_at"))[: 1 if "valid" in column else 3]:
        table = chosen(each, name)
        assert (table.time_column, table.key) == (column, (key,))


@pytest.mark.parametrize(("name", "bad_days"), [("customer_id", 6), ("customer_id", 0), ("order_id", 6), ("ref", 1)])
def test_neither_add_nor_suggest_takes_a_key_that_is_in_doubt(project, name, bad_days):
    frame = orders([120] * 90)[["id", "day"]]
    frame.loc[[120 * (89 - 9 * number) + 1 for number in range(bad_days)], "id"] -= 1
    project.save(frame.rename(columns={"id": name}))
    now = ("--now", morning_after(89))
    assert project.run("add", project.folder / "orders.parquet", "--json", *now).json["tables"][0]["key"] == []
    drafts = {each["kind"]: each["state"] for each in project.run("suggest", "--json", *now).json["suggestions"]}
    assert drafts["duplicate_keys"] == "skipped"


@pytest.mark.parametrize(
    ("frame", "options", "titles"),
    [
        (mart("M", TODAY, 12), [], {"row_count": "At least 4 rows a month"}),
        (things(TODAY, 40, key="site_id"), ["--whole"], {"row_count": "At least 32 rows", "freshness": "Freshness"}),
        (
            things(TODAY, 40, key="site_id"),
            ["--whole"],
            {"duplicate_keys": "site_id is a key: never empty, and unique"},
        ),
        (
            snapshots(TODAY, 20, "as_of", key="account_id"),
            [],
            {"duplicate_keys": "account_id is a key: never empty, and unique within a day"},
        ),
    ],
)
def test_drafts_fit_the_shape(project, frame, options, titles):
    project.save(frame, "figures")
    project.run("add", project.folder / "figures.parquet", "--no-key", *options, "--now", NOW)
    drafts = project.run("suggest", "--json", "--now", NOW).json["suggestions"]
    assert {each["kind"]: each["title"] for each in drafts if each["kind"] in titles} == titles
    project.run("suggest", "--accept", "all", "--now", NOW)
    assert project.run("alert", "--now", NOW).code == 0


def cars(years):
    rng = np.random.default_rng(0)
    columns = {"make": rng.choice(["Ford", "Fiat", "Kia"], 900), "year": np.resize(years, 900)}
    return pd.DataFrame(columns).assign(price=rng.uniform(1e3, 9e4, 900))


@pytest.mark.parametrize(
    "frame",
    [
        cars(range(2008, 2022)),
        figures([1999, 2008], "year"),
        figures(np.repeat(range(2020, 2027), 12)[:-8], "year").assign(mo=lambda x: x.index // 3 % 12 + 1),
    ],
    ids=["a detail", "far apart", "a part of a month"],
)
def test_a_year_that_dates_no_set_of_rows_is_passed_over(chosen, frame):
    assert chosen(frame, "export").time_column is None


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("financial_year", [f"{year}-{(year + 1) % 100:02}" for year in range(2000, 2020)]),
        ("year_quarter", [100 * year + number for year in range(2022, 2026) for number in (1, 2, 3, 4)]),
        ("week", [f"2026-W{number:02}" for number in range(20)]),
        ("Periode", ["2025-T1", "2025-T2"]),
    ],
)
def test_periods_that_would_be_misread_are_a_question(chosen, column, values):
    with pytest.raises(ConfigError, match=f"'{column}' is named like .* cannot be read"):
        chosen(figures(values, column), "export", "csv")


def test_months_in_a_format_of_their_own(chosen):
    frame = figures([f"{each:%b-%y}" for each in dates("MS", end="2026-05-01")], "month")
    assert chosen(frame, "export", "csv", date_format="%b-%y").period == "month"
