"""The backtest against the alert command, and its advice and drafts after labels."""

import random
import re
import shutil
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
import tomlkit

from healthlib.checks.evaluation import evaluate
from healthlib.checks.inputs import CheckInputs, with_warm_up
from healthlib.checks.panel import Panel
from healthlib.config.windows import warm_up
from healthlib.incidents.resuming import with_alert_state
from healthlib.incidents.state import AlertState
from healthlib.incidents.transitions import advance
from healthlib.model.catalogue import METRICS
from healthlib.model.days import DayRange
from healthlib.model.profiles import DayProfile
from healthlib.model.tables import TableState
from healthlib.tasks import triage, tuning
from healthlib.tasks.alert.alerting import alert
from healthlib.tasks.profile import measuring
from healthlib.tasks.tuning import Setting, trial
from tests.support.pages import Page, set_clock
from tests.support.project import day, morning_after, orders
from tests.support.series import inputs_of, nulls, table_with

WEEK = [1250, 1300, 1280, 1220, 1100, 640, 720]
FIRST, LAST = 20, 35


def noisy(levels, seed=0):
    return [round(each) for each in levels * np.random.default_rng(seed).normal(1, 0.01, len(levels))]


def random_case(seed):
    """Rows and empty values with faults of one to four days, which may run to the end; labels; and a setting."""
    draw, rows, shares = random.Random(seed), np.array(noisy([200] * (LAST + 1), seed)), np.full(LAST + 1, 0.05)
    for start in draw.sample(range(FIRST + 1, LAST + 1), 4):
        days = slice(start, start + draw.choice([1, 1, 2, 4]))
        rows[days], shares[days] = 200 * draw.choice([0, 0.1, 0.5, 0.8, 1.9]), draw.choice([0.12, 0.3, 0.9])
    unusual = np.flatnonzero(shares > 0.05).tolist()
    labels = {each: draw.choice(["incident", "expected", "new_normal"]) for each in draw.sample(unusual, 2)}
    settings = [
        Setting(None, "row_count", sensitivity=draw.choice([0.5, 2, 3])),
        Setting("amount", "null_rate", sensitivity=draw.choice([0.5, 2, 3])),
        Setting("amount", "null_rate", "jump", multiplier=draw.choice([1, 3]), days=draw.choice([7, 14])),
        Setting(None, "row_count", "drop", drop=draw.choice(["10%", "40%", "50"])),
        Setting("amount", "null_rate", "limit", alert_if=draw.choice(["> 10%", "> 25%"])),
    ]
    empty = (rows * shares).astype(int).tolist()
    return rows.tolist(), empty, labels, settings[seed % len(settings)], draw.choice([None, 2])


def alone(setting):
    """The keys of a table that leave a setting as its only check."""
    others = [name for name in METRICS if name != setting.metric] + ["day"]
    return {"ignore": others} if setting.rule == "auto" else {"auto": False}


@pytest.mark.parametrize("seed", range(25))
def test_a_trial_counts_what_the_incident_code_gives_day_by_day(seed):
    rows, empty, labels, setting, remind = random_case(seed)
    column, remind_after = [nulls(each, "amount") for each in empty], remind and timedelta(remind)
    inputs = inputs_of(rows, column, table=table_with(**alone(setting)), labels=labels, first=FIRST)
    tried = trial(inputs, setting, remind_after)

    keys = {key: value for key, value in setting.keys("t").items() if value} if setting.rule != "auto" else None
    saved = table_with([keys] if keys else [], sensitivity={setting.selector: setting.sensitivity}, **alone(setting))
    state, days, messages = AlertState.of_new(saved), set(), 0
    for number in range(FIRST, LAST + 1):
        now = datetime.fromisoformat(morning_after(number))
        then = with_alert_state(inputs_of(rows[: number + 1], column, table=saved, labels=labels), state, now)
        step = advance(state, evaluate(then), (), now, remind_after)
        state, days, messages = (
            step.state,
            days | {each.day for each in step.findings},
            messages + bool(step.event),
        )
    counted = tried.if_watched or tried.outcome
    assert (counted.alert_days, counted.messages) == (sorted(days), messages)


@pytest.mark.parametrize("seed", [1, 3, 7])
@pytest.mark.full
def test_the_page_counts_the_days_and_messages_that_alert_gives_after_save(project, monkeypatch, webhook, seed):
    rows, empty, labels, setting, remind = random_case(seed)
    frame = orders(rows)[["day", "amount"]]
    frame.loc[np.concatenate([np.arange(size) < count for size, count in zip(rows, empty, strict=True)]), "amount"] = (
        None
    )
    project.watch(frame, tomlkit.dumps(alone(setting)) + f'[slack]\nremind_after = "{remind}d"\n' * bool(remind))
    first_run = project.monitor(morning_after(FIRST))
    alert(first_run)
    for number, kind in labels.items():
        triage.label(first_run, "orders", DayRange(day(number), day(number)), kind)
    history, earlier = project.folder / "data", project.folder / "earlier"
    shutil.copytree(history, earlier)
    measuring.profile(project.monitor(morning_after(LAST)))

    set_clock(monkeypatch, morning_after(LAST))
    view = {"column": setting.column or "", "metric": setting.metric, "rule": setting.rule, "days": setting.days}
    page = Page(project, "Backtest", **view, **{"from": day(FIRST), "to": day(LAST), setting.knob: setting.value})
    [chart], text = page.charts, page.text
    page.press("Save to the config")

    shutil.copytree(earlier, history, dirs_exist_ok=True)
    reports = [alert(project.monitor(morning_after(number))) for number in range(FIRST + 1, LAST + 1)]
    days = sorted({str(each.day) for report in reports for each in report.judged.findings})
    messages = len(webhook.accepted)
    assert days == list(chart["date"][chart["status"] == "alert"]) != []
    assert f"Alert days {len(days)} of 16 Slack messages {messages} " in text
    assert re.search(f"findings on {len(days)} days?, and {messages} message", text)


@pytest.mark.parametrize(("later", "kind"), [(950, "new_normal"), (500, "expected")])
def test_a_day_that_is_labelled_fine_is_no_alert_day_and_does_not_blunt_the_advice(later, kind):
    tried = trial(inputs_of([500] * 50 + [950] + [later] * 9, labels={50: kind}), Setting(None, "row_count"))
    assert (tried.findings, tried.recommendation.setting.sensitivity) == ([], 3)
    assert {(len(each.alert_days), each.messages) for each in tried.sweep} == {(0, 0)}


@pytest.mark.parametrize("labels", [{30: "expected"}, {}])
def test_a_sale_does_not_force_a_large_drop(labels):
    inputs = inputs_of([500] * 30 + [1200] + [500] * 20, labels=labels)
    tried = trial(inputs, Setting(None, "row_count", "drop"))
    assert (tried.outcome.alert_days, tried.recommendation.setting.drop) == ([] if labels else [day(31)], "2%")


def test_a_limit_of_no_duplicates_is_advised_as_it_is(project):
    project.watch(orders([50] * 20), 'key = ["id"]')
    project.run("profile", "--now", morning_after(19))
    inputs = tuning.load(project.monitor(), "orders")
    for column, metric in (("id", "duplicate_values"), (None, "duplicate_keys"), ("amount", "null_count")):
        tried = trial(inputs, start := tuning.new_setting(inputs, column, metric, "limit"))
        assert (start.alert_if, tried.recommendation.setting, tried.power.rise) == ("> 0", start, 1)
        assert "caught a rise of 1 on" in tried.power.sentence
    starts = [(None, "row_count"), ("channel", "cardinality"), ("amount", "density"), ("amount", "max")]
    found = [tuning.new_setting(inputs, *each, "limit").alert_if for each in starts]
    assert found[:3] == ["< 50", "< 3", "< 100%"] and found[3].startswith(">")


@pytest.mark.parametrize(
    "typed",
    [{"alert_if": "< 437"}, {"alert_if": "< 500.0"}, {"rule": "drop", "drop": "33%"}, {"rule": "drop", "drop": "77"}],
)
def test_the_typed_value_is_in_the_sweep_once_and_in_its_place(typed):
    setting = replace(Setting(None, "row_count", "limit"), **typed)
    sweep = trial(inputs_of([500] * 20), setting).sweep
    sizes = [float(each.value.strip("<% ")) for each in sweep]
    assert setting in [each.setting for each in sweep]
    assert sizes == sorted(set(sizes), reverse=setting.rule == "limit")


def test_a_rule_that_is_quiet_only_when_blind_is_not_advised():
    empty = [nulls(count) for count in [600, 1000] * 20]
    tried = trial(inputs_of([1000] * 40, empty), Setting("coupon", "null_rate", "jump"))
    assert tried.recommendation.setting is None and "would catch no fault" in tried.recommendation.reason


@pytest.mark.parametrize(("factor", "since"), [(1.9, day(56)), (0.5, None)])
def test_a_floor_follows_a_new_normal_and_keeps_room_for_the_weekend(project, factor, since):
    """The new level has been seen from Monday to Thursday only."""
    counts = [round(WEEK[n % 7] / 5 * (factor if n >= 56 else 1)) for n in range(63)]
    project.watch(orders(counts), "auto = false")
    now = ("--now", morning_after(59))
    project.alert(59)
    project.run("label", "new_normal", "--table", "orders", "--day", day(56), *now)
    [draft] = [
        each for each in project.run("suggest", "--json", *now).json["suggestions"] if each["kind"] == "row_count"
    ]
    [advice] = project.run("backtest", "--rule", "limit", "--json", *now).json["sweeps"]
    saturday = counts[61]
    assert 0.75 * saturday <= int(draft["check"]["alert_if"][2:]) <= 0.81 * saturday
    assert 0.75 * saturday <= int(advice["recommended"][2:]) <= saturday
    assert draft["check"].get("since") == advice["recommended_since"] == (since and str(since))
    assert draft["alert_days"] == []
    project.run("suggest", "--accept", "all", *now)
    assert [project.alert(number).code for number in (59, 62)] == [0, 0]
    assert project.run("backtest", "--json", "--now", morning_after(62)).json["findings"] == []


def test_a_ceiling_follows_a_null_rate_that_has_fallen_and_an_expected_day_sizes_no_draft(project):
    frame = orders([200] * 20 + [10] + [200] * 19)
    frame.loc[frame["id"] % 100 < np.where(frame["day"] < day(30), 40, 2), "amount"] = None
    project.watch(frame, "auto = false")
    now = ("--now", morning_after(39))
    project.alert(39)
    for number, kind in ((20, "expected"), (30, "new_normal")):
        project.run("label", kind, "--table", "orders", "--day", day(number), *now)
    drafts = {each["id"]: each for each in project.run("suggest", "--json", *now).json["suggestions"]}
    rate, floor = drafts["orders:null_rate:amount"], drafts["orders:row_count"]
    assert (rate["check"]["alert_if"] in ("> 5%", "> 6%"), rate["check"]["since"]) == (True, str(day(30)))
    assert (floor["check"]["alert_if"], "since" in floor["check"], floor["alert_days"]) == ("< 160", False, [])


def test_a_day_that_another_check_finds_harmed_does_not_blunt_the_advice():
    rows = [1000] * 40 + [810] + [1000] * 10  # a loss that the row count alone finds only just unusual
    empty = [nulls(400 if count < 1000 else 10) for count in rows]
    alone, beside = (trial(inputs_of(rows, *each), Setting(None, "row_count")) for each in ([], [empty]))
    assert day(40) in beside.outcome.alert_days
    assert alone.recommendation.setting.sensitivity < 1 < beside.recommendation.setting.sensitivity == 3


@pytest.mark.parametrize(
    ("period", "remind_after"), [("week", timedelta(3)), ("month", None), ("month", timedelta(20))]
)
def test_the_messages_of_weeks_and_months_are_those_of_daily_runs(period, remind_after):
    table, rows = table_with(period=period), [1000] * 16 + [3000, 3000, 1000, 100, 100]
    days = DayRange.ending(day(0), len(rows), table.step)

    def inputs_at(now):
        judged = DayRange(days.at(15), table.last_due_day(now), table.step)
        pairs = zip(days, rows, strict=True)
        profiles = [DayProfile("t", each, table.definition, table.scope, now, count, {}, ()) for each, count in pairs]
        panel = Panel(table, profiles, with_warm_up(judged, warm_up(table)))
        state = TableState("t", table.definition, "t", "target", now, first_day=days.first)
        return CheckInputs(table, judged, judged.last, panel, state=state, watched_since=judged.first)

    state, messages, now = AlertState.of_new(table), 0, table.due_at(days.at(15)) + timedelta(hours=6)
    while (now := now + timedelta(1)) < table.due_at(days.last) + timedelta(5):
        step = advance(state, evaluate(with_alert_state(inputs_at(now), state, now)), (), now, remind_after)
        state, messages = step.state, messages + bool(step.event)
    assert (
        trial(inputs_at(now - timedelta(1)), Setting(None, "row_count"), remind_after).outcome.messages == messages > 2
    )
