"""Faults that a day's totals hide, from rows to findings."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from healthlib.checks.evaluation import evaluate
from healthlib.checks.inputs import CheckInputs, with_warm_up
from healthlib.checks.panel import Panel
from healthlib.checks.results import ALERT
from healthlib.checks.within import within_results
from healthlib.config import from_mapping
from healthlib.config.windows import warm_up
from healthlib.frames import series as frames
from healthlib.model.days import DayRange
from healthlib.model.verdicts import Label, LabelKind
from healthlib.profiling.profiler import Profiler
from healthlib.sources import connect
from healthlib.sources.budget import Budget
from healthlib.tasks import tuning
from healthlib.tasks.tuning import Setting, trial
from tests.support.engines import NOW
from tests.support.project import day, morning_after

COUNTRIES = {"DE": 0.45, "FR": 0.25, "ES": 0.16, "NL": 0.09, "PT": 0.05}
HOURS = 1.2 + np.sin(np.arange(24) / 24 * 2 * np.pi - 2)


def sales(number):
    rng = np.random.default_rng(number)
    size = rng.poisson(1500)
    seconds = rng.choice(24, size, p=HOURS / HOURS.sum()) * 3600 + rng.integers(0, 3600, size)
    rows = pd.DataFrame({"day": pd.Timestamp(day(number)) + pd.to_timedelta(seconds, "s")})
    rows["id"], rows["product"] = number * 10_000 + np.arange(size), rng.integers(100, 200, size)
    rows["country"] = rng.choice(list(COUNTRIES), size, p=list(COUNTRIES.values()))
    rows["office"] = rows["country"].map({"DE": "north", "NL": "north", "FR": "west", "ES": "south", "PT": "south"})
    rows["shelf"], rows["amount"] = "s" + (rows["product"] % 7).astype(str), rng.lognormal(3, 0.6, size).round(2)
    return rows.assign(paid_at=rows["day"] + pd.to_timedelta(rng.integers(60, 600, size), "s"))


def where(country, column, change):
    return lambda rows: rows.assign(**{column: rows[column].mask(rows["country"] == country, change(rows[column]))})


def shifted(rows):
    start = rows["day"].dt.normalize()
    change = start + (rows["day"] - start + timedelta(hours=7)) % timedelta(1) - rows["day"]
    return rows.assign(day=rows["day"] + change, paid_at=rows["paid_at"] + change)


def again(rows):
    old = sales((rows["day"].min().date() - day(2)).days)
    return old.assign(day=old["day"] + timedelta(2), paid_at=old["paid_at"] + timedelta(2), id=old["id"] + 20_000)


def paid_early(rows):
    return rows.assign(paid_at=rows["paid_at"].mask(rows.index % 5 == 0, rows["day"] - timedelta(minutes=1)))


PT, NL = (("country", "PT"),), (("country", "NL"),)
FAULTS = {  # the fault, and the series that it is told under
    "zeros": (where("PT", "amount", lambda _: 0), {("amount", "zero_rate", None, PT)}),
    "nulls": (where("NL", "product", lambda _: None), {("product", "null_rate", None, NL)}),
    "units": (where("PT", "amount", lambda each: each * 5), {("amount", "magnitude", None, PT)}),
    "lookup": (where("PT", "office", lambda _: "north"), {("office", "value_mix", None, PT)}),
    "doubled": (
        lambda rows: pd.concat([rows, rows[rows["country"] == "NL"].assign(id=lambda some: some["id"] + 5000)]),
        {("country", "segment_rate", None, NL)},
    ),
    "join": (
        lambda rows: rows.assign(shelf=rows["shelf"].to_numpy()[::-1]),
        {("shelf", "determined_by", "product", None), ("product", "determines", "shelf", None)},
    ),
    "order": (paid_early, {("day", "above_rate", "paid_at", None), ("paid_at", "below_rate", "day", None)}),
    "gap": (lambda rows: rows[~rows["day"].dt.hour.between(11, 13)], {(None, "hours_rate", "11:00 to 14:00", None)}),
    "shift": (shifted, {(None, "mean_hour", None, None)}),
    "again": (again, {(None, "copied_rate", None, None)}),
    "all in cents": (lambda rows: rows.assign(amount=rows["amount"] * 100), set()),
    "nulls anywhere": (lambda rows: rows.assign(amount=rows["amount"].mask(rows.index % 2 == 0)), set()),
}
ON = {name: 40 + 3 * at for at, name in enumerate(FAULTS)}
LAST = 90


@pytest.fixture(scope="module")
def inputs_for(tmp_path_factory):
    folder, broken = tmp_path_factory.mktemp("within"), {at: FAULTS[name][0] for name, at in ON.items()}
    days = (broken.get(number, lambda rows: rows)(sales(number)) for number in range(LAST + 1))
    pd.concat(days).to_parquet(folder / "t.parquet", index=False)

    def table(**settings):
        raw = {"tables": {"t": {"file": "t.parquet", "time_column": "day", **settings}}}
        return from_mapping(raw, folder / "healthlib.toml").table("t")

    with connect(table(), Budget(0)) as source:
        profiles = Profiler(source).measure(DayRange(day(0), day(LAST)), NOW).profiles

    def inputs(first=0, last=LAST, change=lambda each: each, **settings):
        days, watched = DayRange(day(first), day(last)), table(**settings)
        panel = Panel(watched, list(map(change, profiles)), with_warm_up(days, warm_up(watched)))
        return CheckInputs(watched, days, days.last, panel)

    return inputs


def told(inputs):
    return {(at, each.series_key[1:]) for each in within_results(inputs) for at in each.days_with(ALERT)}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_told_once_whichever_days_are_judged(inputs_for, name):
    assert told(inputs_for(ON[name], ON[name])) == {(day(ON[name]), key) for key in FAULTS[name][1]}


def test_no_other_day_has_a_finding(inputs_for):
    assert told(inputs_for()) == {(day(ON[name]), key) for name in FAULTS for key in FAULTS[name][1]}


def test_a_range_does_not_depend_on_the_judged_days(inputs_for):
    [alone], among = evaluate(inputs_for(ON["units"], ON["units"])).findings()[:1], evaluate(inputs_for())
    assert alone == among.findings(day(ON["units"]))[0] and "country = 'PT'" in alone.message


def test_settings_and_labels_apply(inputs_for):
    zeros, join = ON["zeros"], ON["join"]
    assert not told(inputs_for(zeros, zeros, ignore=["amount.zero_rate"]))
    assert not told(inputs_for(zeros, zeros, sensitivity={"amount": 0.2}))
    assert not told(inputs_for(join, join, ignore=["shelf"]))
    assert not evaluate(
        replace(inputs_for(zeros, zeros), labels=[Label("t", day(zeros), LabelKind.EXPECTED)])
    ).findings()


def test_days_that_were_stored_without_details_are_no_baseline(inputs_for):
    def upgraded(profile):
        return replace(profile, details=None, hours=None) if profile.day < day(ON["zeros"] - 3) else profile

    found = {at for at, _ in told(inputs_for(change=upgraded))}
    assert day(ON["zeros"]) not in found and day(ON["join"]) in found


def test_a_finding_can_be_looked_at_and_tuned(inputs_for):
    inputs = inputs_for(30)
    evaluation, zeros = evaluate(inputs), day(ON["zeros"])
    assert list(frames.results_of(evaluation, "amount", "zero_rate", zeros)) == ["auto: country = PT", "auto"]
    assert list(frames.results_of(evaluation, "amount", "zero_rate", day(LAST))) == ["auto", "auto: country = PT"]
    assert trial(inputs, Setting("amount", "zero_rate")).outcome.alert_days == [zeros]
    assert "determined_by" in tuning.choices(inputs, "shelf") and "correlation" not in tuning.choices(inputs, "shelf")
    tried = trial(inputs, Setting("shelf", "determined_by"))
    assert tried.outcome.alert_days == [day(ON["join"])] and not tried.outcome.false_alarms
    assert tried.power.fall == pytest.approx(0.6, abs=0.03)  # a relation that loses less is a notice


def watch(project, last, broken=(), settings=""):
    days = [FAULTS["zeros"][0](sales(number)) if number in broken else sales(number) for number in range(last + 1)]
    project.watch(pd.concat(days), settings)


def test_harm_in_a_segment_stays_open_until_it_is_repaired(project):
    watch(project, 45, range(21, 45))
    assert project.alert(20).code == 0
    for number in (21, 44):
        finding = project.alert(number, "--json").json["findings"][0]
        assert (finding["day"], finding["segment"], finding["harm"]) == (str(day(number)), {"country": "PT"}, True)
    assert project.alert(45).code == 0


@pytest.mark.parametrize("private", ["country", "amount"])
def test_a_column_that_becomes_private_leaves_details_and_findings(project, private):
    watch(project, 21, [21])
    assert [project.alert(number).code for number in (20, 21)] == [0, 1]
    watch(project, 21, [21], f'private = ["{private}"]')
    monitor = project.monitor(morning_after(21))
    profiles = monitor.history.profiles(monitor.config.table("orders"))
    stored = project.stored_text()
    assert len(profiles) == 22
    for details in (each.details for each in profiles):
        assert private not in (*details.segments, *details.paired) and "office" in details.segments
        assert [metric for metric, name in details.figure_names if name == private] == ["null_rate"]
        assert details.segment_grid.shape == (1 + len(details.figure_names), 1 + len(details.segment_names))
    assert ('"PT"' not in stored and "'PT'" not in stored) if private == "country" else "zeros was 100%" not in stored


def test_a_second_segment_is_told_and_one_that_is_no_longer_watched_closes(project, webhook):
    def morning(last, extra="", **since):
        days = [sales(number) for number in range(last + 1)]
        for country, first in since.items():
            change = (lambda amount: amount * 30) if country == "PT" else (lambda amount: amount / 15)
            days[first:] = map(where(country, "amount", change), days[first:])
        project.watch(pd.concat(days), f'ignore = ["*.min", "*.max", "*.spread"]\n{extra}')
        return project.alert(last).code

    assert [morning(39), morning(40, PT=40), morning(41, PT=40, NL=41)] == [0, 1, 1]
    assert ["NL" in text for text in webhook.texts] == [False, True]
    morning(42, "segments = []", PT=40, NL=41)
    assert not any(each["segment"] for each in project.alert(42, "--json").json["findings"])


def test_a_relation_that_weakens_is_no_alert_and_one_that_ends_stays_one(project):
    def mornings(shuffled):
        def changed(rows):
            hit = rows.index % 10 < shuffled
            rows.loc[hit, "shelf"] = np.random.default_rng(0).permutation(rows.loc[hit, "shelf"].to_numpy())
            return rows

        codes = []
        for last in (39, 40, 60):
            project.watch(
                pd.concat(changed(sales(n)) if n >= 40 else sales(n) for n in range(last + 1)), name=f"t{shuffled}"
            )
            codes.append(project.alert(last).code)
        return codes

    assert [mornings(2), mornings(10)] == [[0, 0, 0], [0, 1, 1]]
