"""The pages, the report and the job say the same of a table, whatever was accepted or undone before."""

import html
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import healthlib
from healthlib.tasks import status
from tests.support.pages import Page, set_clock
from tests.support.project import day, morning_after, orders, volumes
from tests.support.servers import free_port
from tests.support.shop import rows_of

CEILING = '[[checks]]\nname = "ceiling"\ntable = "orders"\nmetric = "row_count"\nalert_if = "> 700"'


def label(project, kind, number, now, *more, table="orders"):
    done = project.run("label", kind, "--table", table, "--day", day(number), "--now", morning_after(now), *more)
    assert done.code == 0
    return done


def present(page):
    """Its text, but for the timeline, which tells of earlier mornings."""
    return html.unescape(re.sub("<[^>]*>", " ", re.sub("<summary>Timeline.*?</details>", "", page.markup, flags=re.S)))


def two_faults(last):
    """Amounts are in cents from day 40 on, and coupons go missing on day 42."""
    return rows_of(0, last, cents=range(40, 99), nulls=range(42, 99)).drop(columns="n")


def test_the_sweep_the_power_and_the_advice_are_for_the_level_after_a_new_normal(project, monkeypatch):
    counts = [(600 if number % 7 == 5 else 1000) // (2 if number >= 84 else 1) for number in range(87)]
    project.watch(orders(counts)[["day"]])
    project.alert(86)
    label(project, "new_normal", 84, 86)
    set_clock(monkeypatch, morning_after(86))
    tried = healthlib.open_project(project.path).trial(alert_if="< 400")
    saturdays = sum(number % 7 == 5 for number in range(87))  # none has come yet, and each will have 300 rows
    for row in tried.sweep.to_dict("records"):
        bound = float(row["value"].removeprefix("< "))
        expected = 0 if bound <= 300 else saturdays if bound <= 500 else 87
        assert (row["alert_days"], row["false_alarms"]) == (expected, expected), row
    assert tried.recommendation["value"].item() == "< 300"
    assert "a drop of 21%" in tried.power  # from 500 to under 400, and not from 1,000
    text = Page(project, "Backtest", table="orders", metric="row_count", rule="limit", alert_if="< 400").text
    assert f"At the level since {day(84)}, it would fire on {saturdays} days taken to be fine" in text


def test_accepting_a_change_leaves_a_limit_firing_and_the_card_leads_to_it(project, monkeypatch, webhook):
    project.watch(orders([500] * 40 + [950] * 2), CEILING)
    assert [project.alert(number).code for number in (39, 40)] == [0, 1]
    set_clock(monkeypatch, morning_after(40))
    page = Page(project, "Incidents").press("Accept")
    assert "◆ Open" in page.text and "Still fires The check 'ceiling' is fixed" in page.text
    assert "The check 'ceiling' is fixed" in label(project, "new_normal", 40, 40).out
    assert [project.alert(number).code for number in (40, 41)] == [1, 1]
    assert webhook.titles == ["orders is unwell"]
    backtest = Page.at_link(project, next(link for link in page.links if "Backtest" in link))
    assert backtest.widget("text_input", "alert_if").value == "> 700"
    backtest.set("text_input", "alert_if", "> 1200").press("Save to the config")
    assert project.alert(41).code == 0 and len(webhook.titles) == 2


@pytest.mark.parametrize(
    "rule", [{"metric": "null_count", "alert_if": "> 100"}, {"metric": "null_rate", "rule": "jump", "multiplier": 3}]
)
def test_accepting_an_earlier_fault_hides_no_later_one_from_the_backtest(project, rule):
    project.watch(two_faults(42))
    assert [project.alert(number).code for number in (39, 40, 41, 42)] == [0, 1, 1, 1]
    label(project, "new_normal", 40, 42)
    tried = healthlib.open_project(project.path, now=morning_after(42)).trial("orders", "coupon", **rule)
    assert [moment.date() for moment in pd.to_datetime(tried.findings["day"])] == [day(42)]


def test_a_closed_incident_whose_label_is_removed_is_open_on_every_page(project, monkeypatch):
    project.watch(orders([500] * 40 + [950]))
    assert [project.alert(number).code for number in (39, 40)] == [0, 1]
    label(project, "new_normal", 40, 40)
    assert project.alert(40).code == 0
    set_clock(monkeypatch, morning_after(40))
    page = Page(project, "Table", table="orders", metric="row_count", day=day(40))
    assert "Accepted by a label" in page.text
    for text in (page.press("Remove label").text, Page(project, "Incidents").text):
        assert "◆ Open" in text and "Accepted by a label" not in text
    assert "Unwell" in Page(project, "Overview").text


def test_since_and_the_tables_reached_are_those_of_what_is_still_open(project, monkeypatch, webhook):
    mart = '[tables.mart]\nfile = "mart.parquet"\ntime_column = "day"\nupstream = ["orders"]\n'
    project.watch(two_faults(44), f'{mart}[slack]\nremind_after = "1d"')
    project.save(two_faults(44).drop(columns="coupon"), "mart")
    assert [project.alert(number).code for number in (39, 40, 41, 42)] == [0, 1, 1, 1]
    set_clock(monkeypatch, morning_after(42))
    assert re.search(f"Since .{{4}}{day(40)} .* It has reached mart", Page(project, "Incidents").text)
    label(project, "new_normal", 40, 42)
    for last in (42, 43, 44):
        card = " ".join(present(Page(project, "Table", table="orders")).split())
        assert f"Since {day(42):%a} {day(42)}" in card and "has reached" not in card
        assert f"Since {day(42):%b} {day(42).day}" in Page(project, "Overview").text
        project.alert(min(last + 1, 44))
        set_clock(monkeypatch, morning_after(min(last + 1, 44)))
    assert webhook.titles[-1] == "Still open: orders is unwell" and f"since {day(42)} (3 days)" in webhook.texts[-1]
    assert f"bad since {day(42)}" in project.run("digest", "--dry-run").out


def test_a_fault_of_several_days_has_one_range_on_every_page(project, monkeypatch):
    rows = rows_of(0, 102, empty_column=range(100, 103)).drop(columns="n")
    project.watch(rows.assign(amount=rows["amount"].mask((rows["id"] % 997 == 0) | (rows["day"] >= day(100)))))
    assert [project.alert(number).code for number in range(99, 103)] == [0, 1, 1, 1]
    set_clock(monkeypatch, morning_after(102))
    stored = {finding.message for finding in project.state().wrong_now}
    pages = [
        Page(project, "Overview"),
        Page(project, "Table"),
        Page(project, "Table", to=day(102), **{"from": day(102)}),
    ]
    for text in map(present, (*pages, Page(project, "Radar"))):
        told = set(re.findall(r"\w+ was 100% empty.*?\)\.", text))
        assert told and told <= stored


def test_a_table_whose_stop_is_accepted_has_ended_until_rows_come_again(project, monkeypatch):
    project.watch(orders([300] * 40))
    assert [project.alert(number).code for number in (39, 40, 41)] == [0, 1, 1]
    label(project, "new_normal", 40, 41)
    for last in (41, 44, *range(60, 201, 20)):
        assert project.alert(last).code == 0
        set_clock(monkeypatch, morning_after(last))
        for text in (Page(project, title).text for title in ("Overview", "Table", "Radar") if last in (44, 200)):
            assert f"It has ended: no rows since {day(40)}" in text and not re.search(
                "✓ (Healthy|Passed)|as on other", text
            )
    assert project.run("status", "--from", day(190), "--to", day(195)).code == 2
    project.save(orders([300] * 40 + [0] * 161 + [300]))
    project.alert(201)
    assert status.overview(project.monitor(morning_after(201))).tables[0].health != "ended"


@pytest.mark.parametrize(("labelled", "at"), [(40, 40), (40, 43), (43, 43)])
def test_a_stop_has_ended_since_its_first_day_whenever_it_was_accepted(project, labelled, at):
    project.watch(volumes([300] * 40))
    assert [project.alert(number).code for number in (39, at)] == [0, 1]
    label(project, "new_normal", labelled, at)
    [table] = project.alert(44, "--json").json["tables"]
    assert table["status"] == "ended" and f"no rows since {day(40)}" in table["reason"]


@pytest.mark.parametrize("at", [39, 40])
def test_a_new_normal_that_is_marked_before_its_day_is_measured_accepts_no_stop(project, at):
    project.watch(volumes([300] * 40))
    project.alert(39)
    label(project, "new_normal", 40, at)
    assert [project.alert(number).code for number in (41, 50, 140)] == [1, 1, 1]


def test_a_lower_level_that_is_accepted_late_does_not_accept_the_stop_that_followed(project):
    project.watch(volumes([200] * 42 + [90] * 3))
    assert [project.alert(number).code for number in (41, 42, 46)] == [0, 1, 1]
    label(project, "new_normal", 42, 46)
    assert [project.alert(number).code for number in (46, 47, 60)] == [1, 1, 1]
    label(project, "new_normal", 45, 60)
    [table] = project.alert(61, "--json").json["tables"]
    assert table["status"] == "ended" and f"no rows since {day(45)}" in table["reason"]


def test_a_stop_is_accepted_though_that_weekday_was_empty_the_week_before(project):
    project.watch(volumes([300] * 33 + [0] + [300] * 6))
    assert [project.alert(number).code for number in (39, 40)][1] == 1
    label(project, "new_normal", 40, 40)
    assert [project.alert(number).code for number in (41, 42)] == [0, 0]


def test_a_stop_that_was_accepted_late_stays_ended_as_the_months_pass(project):
    project.watch(volumes([300] * 40))
    assert [project.alert(number).code for number in (39, 50)] == [0, 1]
    label(project, "new_normal", 50, 50)
    for number in (51, 125, 128, 131, 140):
        [table] = project.alert(number, "--json").json["tables"]
        assert table["status"] == "ended" and f"no rows since {day(40)}" in table["reason"]


@pytest.mark.parametrize("rows", [12, 300])
def test_a_new_normal_from_before_a_stop_never_accepts_it(project, rows):
    project.watch(volumes([rows // 2] * 20 + [rows] * 20))
    project.alert(20)
    label(project, "new_normal", 20, 20)
    assert [project.alert(number).code for number in (39, *range(40, 400, 30))] == [0] + [1] * 12


def test_a_second_stop_is_told_though_the_first_was_accepted(project, webhook):
    project.watch(volumes([300] * 40 + [0] * 30 + [300] * 12))
    assert [project.alert(number).code for number in (39, 40)] == [0, 1]
    label(project, "new_normal", 40, 40)
    assert [project.alert(number).code for number in (41, 69, *range(70, 84))] == [0] * 14 + [1, 1]
    assert webhook.titles[-1] == "orders is late"


def test_a_new_normal_on_a_day_that_is_always_empty_ends_no_table(project):
    project.watch(orders([0 if number % 7 > 4 else 300 for number in range(42)]))
    project.alert(39)
    label(project, "new_normal", 40, 40)
    assert project.alert(41, "--json").json["tables"][0]["status"] == "ok"
    assert project.alert(42).code == 1  # nor does it excuse the Monday


def test_a_mart_with_a_fault_of_its_own_is_not_reached_by_one_that_was_accepted(project, monkeypatch):
    project.watch(two_faults(43), '[tables.mart]\nfile = "mart.parquet"\ntime_column = "day"\nupstream = ["orders"]')
    mart = two_faults(43).drop(columns="coupon")
    project.save(mart.assign(channel=mart["channel"].mask(mart["day"] >= day(42))), "mart")
    assert [project.alert(number).code for number in (39, 40, 41, 42)] == [0, 1, 1, 1]
    label(project, "new_normal", 40, 42)
    for last in (42, 43):
        set_clock(monkeypatch, morning_after(last))
        card = present(Page(project, "Table", table="orders"))
        assert "has reached" not in card and "There are findings or errors too in" in card
        project.alert(43)


def test_the_mix_of_values_is_of_all_rows_and_has_the_empty_ones(project):
    plans = np.array([None] * 82 + ["basic"] * 11 + ["pro"] * 7, object)
    project.watch(orders([200] * 20).assign(plan=np.resize(plans, 4000)))
    project.alert(19)
    lanes = healthlib.open_project(project.path, now=morning_after(19)).mix("orders", "plan").data
    assert list(dict.fromkeys(lanes["name"])) == ["basic  11%", "pro  7%", "(empty)  82%"]
    assert lanes.groupby("day")["share"].sum().tolist() == pytest.approx([1] * 20)


def test_the_overview_is_searched_in_every_open_finding(project, monkeypatch):
    rows = rows_of(0, 40, cents=[40])
    hit = (rows["n"] == 40) & (rows["channel"] == "android")
    project.watch(rows.assign(channel=rows["channel"].mask(hit, "web")).drop(columns="n"))
    project.alert(40)
    set_clock(monkeypatch, morning_after(40))
    lead = project.state().wrong_now[0].message
    word = "android" if "android" not in lead else "amount"
    assert word not in lead and "No table fits" not in Page(project, "Overview", q=word).text
    assert "No table fits" in Page(project, "Overview", q="nothing-like-it").text


def test_a_link_with_any_earlier_name_opens_the_table_under_its_new_one(project, monkeypatch):
    project.watch(orders([100] * 20), '[tables.orders_old]\nfile = "orders.parquet"')
    project.alert(19)
    set_clock(monkeypatch, morning_after(19))
    assert [project.run("rename", *names).code for names in (("orders", "sales"), ("sales", "fct_sales"))] == [0, 0]
    for name in ("orders", "sales"):
        page = Page(project, "Table", table=name, column="amount")
        assert page.text.count("fct_sales") and "not there" not in page.text
        assert (page.widget("selectbox", "table").value, page.widget("selectbox", "column").value) == (
            "fct_sales",
            "amount",
        )
    assert "not there" in Page(project, "Table", table="never").text


def test_an_address_that_cannot_be_reached_is_named_by_its_field(project, monkeypatch):
    monkeypatch.setattr("healthlib.sources.postgres.connecting.FIRST_PAUSE", 0.001)
    project.watch(orders([5]))
    page, address = Page(project, "Add a table"), f"postgresql://me@127.0.0.1:{free_port()}/shop"
    page.widget("text_input", "where").set_value(address)
    text = page.press("Add and measure").text
    assert "Cannot connect to Postgres at the address in “File or database”" in text and "sources." not in text
    assert "at the address that was given" in project.run("add", address).err


def test_a_dimension_has_figures_on_its_radar_or_no_shape(project, monkeypatch):
    project.save(orders([200]).drop(columns="day"), "customers")
    project.configure('[tables.customers]\nfile = "customers.parquet"\nkey = ["id"]')
    for last in range(17):
        project.alert(last)
        if last not in (1, 16):
            continue
        set_clock(monkeypatch, morning_after(last))
        page = Page(project, "Radar")
        figures = 6 - len(re.findall(r"<td>[\w ]+</td><td>unknown</td>", page.markup))
        assert len(page.at.get("vega_lite_chart")) == (figures >= 3) == ("too few figures" not in page.text)
        assert (figures >= 3) == (last == 16)


def test_the_report_has_the_dashboards_periods_dates_and_signs(project, monkeypatch):
    months = pd.date_range("2024-01-01", periods=26, freq="MS").date
    project.watch(
        orders([50] * 26).assign(day=np.repeat(months, 50)), 'period = "month"\n[tables.b]\nfile = "orders.parquet"'
    )
    project.alert(1)
    assert project.run("label", "expected", "--table", "orders", "--day", date(2025, 6, 1)).code == 0
    set_clock(monkeypatch, morning_after(1))
    report = healthlib.open_project(project.path).report().document
    assert re.search(r"</svg><small>Sep 2023</small><small>Feb 2026</small>", report)
    assert "in Feb 2026" in Page(project, "Overview").text
    assert ">January 2024</text>" in report and not re.search(r">\d{4}-\d\d-\d\d</text>", report)
    assert re.findall(r">(.)<title>[^<]*labelled expected", report) == ["✓"]
