"""Harm stays open until it is repaired or accepted. Other changes settle."""

import numpy as np
import pytest

from healthlib.tasks.alert import incidents
from tests.support.project import day, morning_after
from tests.support.shop import HARMS, rows_of

FOREVER = range(40, 999)
UNREPAIRED = "has good new days, but its bad ones are not repaired"


@pytest.mark.parametrize("harm", HARMS)
def test_harm_lasts_until_it_is_repaired(shop, harm):
    assert shop.morning(39) == 0
    assert [shop.morning(last, **{harm: FOREVER}) for last in (40, 55, 170)] == [1, 1, 1]
    assert shop.findings[0]["since"] == str(day(40))
    assert shop.morning(171) == 0
    assert shop.titles == ["is unwell", "has recovered"]


def test_the_end_of_doubled_rows_is_no_loss(shop):
    assert [shop.morning(last, repeats=range(40, 80)) for last in (39, 40, 60, 79, 80)] == [0, 1, 1, 1, 0]


def test_a_column_that_is_gone_stays_a_finding_and_keeps_its_history(shop):
    shop.morning(39)
    for last, settings in ((40, ""), (60, 'key = "id"'), (150, "")):
        shop.configure(settings)
        assert shop.morning(last, rows_of(0, last).drop(columns="coupon")) == 1
    coupons = [row for row in shop.project.run("history", "--json").json if row["column_name"] == "coupon"]
    assert (len(coupons), shop.titles) == (40, ["is unwell"])


@pytest.mark.parametrize("rule", ['column = "coupon"\njump = {}', 'drop = "45%"'])
def test_a_written_rule_does_not_get_used_to_harm(shop, rule):
    shop.configure(f'auto = false\n[[checks]]\ntable = "orders"\n{rule}')
    shop.morning(42)
    harms = {"nulls": range(43, 999), "lost_rows": range(43, 999)}
    assert [shop.morning(last, **harms) for last in (43, 44, 100)] == [1, 1, 1]


def test_the_command_in_the_message_accepts_a_change_that_took_days_to_roll_out(shop):
    def rolled_out(last):
        rows = rows_of(0, last)
        return rows.assign(coupon=rows.coupon.mask(rows.id % 5 < np.clip(rows.n - 39, 0, 3)))

    assert [shop.morning(last, rolled_out(last)) for last in (39, 40, 44)] == [0, 1, 1]
    command = shop.webhook.texts[0].partition("accept it: healthlib ")[2].split()
    assert shop.project.run(*command).code == 0
    assert [shop.morning(last, rolled_out(last)) for last in (44, 45, 70)] == [0, 0, 0]
    assert shop.titles[-1] == "is fine again"


def test_a_second_fault_is_told_and_accepting_the_first_leaves_it_open(shop):
    shop.morning(39)
    shop.morning(40, nulls=FOREVER)
    both = {"nulls": FOREVER, "cents": range(43, 999)}
    shop.morning(44, **both)
    assert shop.titles == ["is unwell", "got worse"]
    assert "amount" in shop.webhook.accepted[1]["text"]
    shop.label("new_normal", 40)
    assert shop.morning(45, **both) == 1
    assert {each["column"] for each in shop.findings} == {"amount"}


def test_a_fault_that_comes_back_during_another_is_told_again(shop):
    for last in range(39, 44):
        shop.morning(last, nulls=FOREVER, cents=(41, 43))
    assert shop.titles == ["is unwell", "got worse", "got worse"]


def test_harm_on_every_other_day_never_becomes_usual(shop):
    shop.morning(39)
    assert [shop.morning(last, nulls=range(40, 999, 2)) for last in (70, 100, 130)] == [1, 1, 1]


@pytest.mark.parametrize(("a_day", "days"), [(0.004, 50), (0.0007, 300)])
def test_harm_that_creeps_in_is_caught(shop, a_day, days):
    def crept(last):
        rows = rows_of(0, last)
        luck = np.random.default_rng(0).random(len(rows))
        return rows.assign(coupon=rows.coupon.mask(luck < a_day * (rows.n - 39)))

    assert [shop.morning(last, crept(last)) for last in (39, 39 + days, 45 + days)] == [0, 1, 1]
    assert shop.findings[0]["expected"] < 0.05


def test_a_price_rise_settles_by_itself(shop):
    def dearer(last):
        rows = rows_of(0, last)
        return rows.assign(amount=rows.amount.mask(rows.n >= 40, (rows.amount * 1.35).round(2)))

    assert [shop.morning(last, dearer(last)) for last in (39, 40, 41, 50)] == [0, 1, 1, 0]
    assert shop.titles == ["is unwell", "has settled at a new normal"]


def test_harm_from_before_the_watch_is_listed_by_add_and_what_follows_is_held(shop):
    shop.project.path.unlink()
    shop.project.save(rows_of(0, 59, nulls=range(30, 999)).drop(columns="n"))
    added = shop.project.run("add", shop.project.folder / "orders.parquet", "--now", morning_after(59))
    assert f"since {day(30)}  coupon was" in added.out
    assert shop.morning(80, nulls=range(30, 999), cents=range(61, 999)) == 1
    assert {each["column"] for each in shop.findings} == {"amount"}


def test_bad_days_that_are_left_behind_are_named_and_keep_the_table_from_green(shop):
    assert [shop.morning(last, cents=(40, 41, 42)) for last in (39, 42)] == [0, 1]
    assert shop.morning(43, cents=(40, 42)) == 0
    assert shop.titles == ["is unwell", UNREPAIRED]
    assert f"Still wrong: {day(40)}, {day(42)}." in shop.webhook.texts[1]
    shop.label("incident", 40)
    assert (shop.morning(50, cents=(40, 42)), shop.status) == (0, "warning")
    assert (shop.morning(51, cents=(40,)), shop.status, len(shop.titles)) == (0, "ok", 2)


def test_a_run_that_could_not_look_closes_nothing(shop):
    shop.morning(39)
    shop.morning(40, nulls=FOREVER)
    (shop.project.folder / "orders.parquet").unlink()
    blind = shop.project.alert(55, "--json")
    assert (blind.code, blind.json["findings"][0]["column"]) == (2, "coupon")
    assert shop.morning(56, nulls=FOREVER) == 1
    assert shop.titles == ["is unwell", "could not be checked, and its findings stay open"]


def test_a_crash_in_judging_costs_only_that_table_and_closes_nothing(shop, monkeypatch, capsys):
    shop.configure('[tables.other]\nfile = "orders.parquet"\ntime_column = "day"')
    shop.morning(40, nulls=FOREVER)
    evaluate = incidents.evaluate
    monkeypatch.setattr(incidents, "evaluate", lambda x: 1 / 0 if x.table.name == "orders" else evaluate(x))
    judged = incidents.judge_tables(shop.project.monitor(morning_after(40)))
    assert [(each.table, each.health) for each in judged.summaries] == [("orders", "error"), ("other", "alert")]
    assert "ZeroDivisionError" in judged.errors[0].message
    assert [each.news for each in judged.events] == ["worse"]


def test_a_table_that_leaves_the_config_gets_one_closing(shop):
    shop.morning(40, nulls=FOREVER)
    shop.project.save(rows_of(0, 41, seed=1), "other")
    shop.configure(file="other.parquet", name="other")
    assert [shop.project.alert(41).code for _ in range(2)] == [0, 0]
    assert shop.titles == ["is unwell", "is no longer checked for this"]


@pytest.mark.parametrize("harm", ["lost rows", "nulls", "repeats"])
def test_a_whole_table_is_protected_from_its_second_day(shop, harm):
    shop.project.configure('[tables.orders]\nfile = "orders.parquet"')
    rows = rows_of(0, 3)
    loads = [rows, *[HARMS[harm](rows, rows.n >= 0)] * 2, rows]
    assert [shop.morning(last, load) for last, load in enumerate(loads)] == [0, 1, 1, 0]
    assert shop.titles == ["is unwell", "has recovered"]


def test_a_bare_name_means_the_column_and_not_the_metric_of_that_name(shop):
    def load(last):
        rows = rows_of(0, last, cents=FOREVER)
        return rows.assign(magnitude=rows.amount, source=rows.channel)

    shop.configure('ignore = ["magnitude"]')
    shop.morning(40, load(40))
    assert {each["column"] for each in shop.findings if each["metric"] == "magnitude"} == {"amount"}
    shop.project.run("mute", "--table", "orders", "--check", "source", "--until", day(99), "--now", morning_after(40))
    (shop.project.folder / "orders.parquet").unlink()
    shop.project.alert(41)
    assert "could not be checked" in shop.titles[-1]


def test_the_end_of_a_sale_that_had_become_usual_is_a_loss_until_it_is_accepted(shop):
    def load(last):
        rows = rows_of(0, last)
        return rows[rows.n.between(50, 70) | (rows.id % 3 > 0)]

    assert [shop.morning(last, load(last)) for last in (49, 50, 60, 70, 82)] == [0, 1, 0, 0, 1]
    shop.label("new_normal", 71)
    assert [shop.morning(last, load(last)) for last in (82, 90)] == [0, 0]


def test_a_change_that_settles_does_not_excuse_a_harmed_day_within_it(shop):
    def load(last):
        rows = rows_of(0, last, cents=(52,))
        return rows[(rows.n >= 50) | (rows.id % 2 > 0)]

    assert [shop.morning(last, load(last)) for last in (49, 50, 52, 53, 60)] == [0, 1, 1, 1, 0]
    assert (shop.titles[-1], f"Still wrong: {day(52)}." in shop.webhook.texts[-1]) == (UNREPAIRED, True)


def test_a_doubling_among_noisy_days_is_not_taken_for_a_trend(shop):
    def doubled(last):
        rows, daily = rows_of(0, last), np.random.default_rng(0).lognormal(0, 0.06, 200)
        return rows.assign(amount=rows.amount * daily[rows.n] * np.where(rows.n >= 40, 2, 1))

    assert [shop.morning(last, doubled(last)) for last in (39, 41, 60, 110)] == [0, 1, 1, 1]


def test_an_empty_category_that_is_filled_in_has_recovered(shop):
    assert [shop.morning(last, empty_column=range(41, 43)) for last in (40, 41, 42)] == [0, 1, 1]
    assert (shop.morning(43), shop.status, shop.titles) == (0, "ok", ["is unwell", "has recovered"])
