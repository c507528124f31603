"""Drafted checks: their evidence, what counts as covered, and accepting them."""

import numpy as np
import pandas as pd
import pytest

from tests.support.project import day, morning_after, orders

DAYS = 42
NOW = ("--now", morning_after(DAYS - 1))


def table(counts=None):
    frame = orders(counts or [200 + 3 * (number % 5) for number in range(DAYS)])
    return frame.assign(coupon=np.where(frame["id"] % 10 == 0, None, "SAVE"))


def drafts(project, *arguments):
    outcome = project.run("suggest", "--json", *NOW, *arguments)
    assert outcome.code == 0, outcome.text
    return {each["id"].removeprefix("orders:"): each for each in outcome.json["suggestions"]}


def test_a_new_table_gets_each_kind_and_the_config_stays_as_it_is(project):
    project.watch(table())
    before, found = project.path.read_text(), drafts(project)
    assert found["freshness"]["state"] == "covered"
    assert found["duplicate_keys"]["settings"] == {"key": ["id"]}
    limits = {name: each["check"]["alert_if"] for name, each in found.items() if "alert_if" in each["check"]}
    assert limits.pop("null_rate:coupon") in ("> 17%", "> 18%")
    assert limits == {"row_count": "< 160", **{f"null_rate:{name}": "> 0" for name in ("channel", "amount", "email")}}
    # Days hold 200 to 212 rows, and a fifth of them hold 212, of which 159 is a drop of 25%.
    assert "fired on 0 of the last 42 days. It would have caught a drop of 25%" in found["row_count"]["evidence"]
    assert "Automatic monitoring covers" in project.run("suggest", *NOW).out
    assert project.path.read_text() == before


def test_the_evidence_is_what_a_backtest_then_finds(project):
    frame = table([200] * 30 + [20] + [200] * 11)
    frame.loc[frame["day"] == day(35), "amount"] = None
    frame.loc[frame.index[-300], "id"] = frame["id"].iloc[-301]
    project.watch(frame, "auto = false")
    promised = {name: each["alert_days"] for name, each in drafts(project).items() if each["alert_days"]}
    assert promised == {
        "row_count": [str(day(30))],
        "null_rate:amount": [str(day(35))],
        "duplicate_keys": [str(day(40))],
    }
    project.run("suggest", "--accept", "all", *NOW)
    project.run("profile", *NOW)
    findings = project.run("backtest", "--json", *NOW).json["findings"]
    assert [each["day"] for each in findings] == [str(day(number)) for number in (30, 35, 40)]


def test_what_is_accepted_is_covered_and_enforced(project):
    project.watch(table(), "auto = false  # on purpose")
    drafts(project)
    assert project.run("suggest", "--accept", "orders:row_count", *NOW).code == 0
    assert [name for name, each in drafts(project).items() if each["state"] == "covered"] == ["row_count"]
    project.run("suggest", "--accept", "all", *NOW)
    saved = project.path.read_text()
    assert {each["state"] for each in drafts(project).values()} == {"covered"}
    assert "nothing to add" in project.run("suggest", "--accept", "all", "--accept", "orders:row_count", *NOW).out
    assert (project.path.read_text(), "# on purpose" in saved, project.alert(DAYS - 1).code) == (saved, True, 0)
    bad = table([1] * DAYS + [50]).tail(50).assign(id=7, email=None)
    project.save(pd.concat([table(), bad]))
    assert {each["metric"] for each in project.alert(DAYS, "--json").json["findings"]} >= {
        "row_count",
        "null_rate",
        "duplicate_keys",
    }
    assert "freshness" in {each["check"] for each in project.alert(DAYS + 2, "--json").json["findings"]}


def test_a_check_of_every_column_and_a_due_time_cover(project):
    project.watch(table(), 'due = "09:00"\n[[checks]]\ntable = "orders"\ncolumn = "*"\njump = {}')
    assert [name for name, each in drafts(project).items() if each["state"] != "covered"] == [
        "row_count",
        "duplicate_keys",
        "values:channel",
        "between:amount",
        "values:coupon",
    ]


@pytest.mark.parametrize("arguments", [("orders:row_cont",), ("orders:row_count", "--dry-run"), ("all", "--ai")])
def test_nothing_is_saved_by_a_wrong_id_or_a_dry_run(project, arguments):
    project.watch(table())
    before, _ = project.path.read_text(), drafts(project)
    outcome = project.run("suggest", *NOW, "--accept", "orders:freshness", "--accept", *arguments)
    assert (outcome.code, project.path.read_text()) == (0 if "--dry-run" in arguments else 2, before)


def test_closed_weekends_get_a_longer_age_and_no_floor(project):
    project.watch(table([200, 200, 200, 200, 200, 0, 0] * 6), "auto = false")
    found = drafts(project)
    assert (found["freshness"]["settings"], found["freshness"]["alert_days"]) == ({"max_age": "84h"}, [])
    assert found["row_count"]["state"] == "skipped"


def test_a_column_that_is_unique_by_chance_is_no_key(project):
    project.watch(table([5] * DAYS).drop(columns="id"))
    assert drafts(project)["duplicate_keys"]["state"] == "skipped"


def test_a_table_that_is_measured_whole_gets_a_freshness_column(project):
    project.save(table().assign(born=day(-9000), expires=day(9000)))
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    assert drafts(project)["freshness"]["settings"] == {"max_age": "48h", "freshness_column": "day"}
    project.run("suggest", "--accept", "all", *NOW)
    assert project.alert(DAYS - 1).code == 0


def test_a_table_that_cannot_be_read_is_reported_and_the_others_get_drafts(project):
    project.watch(table(), '[tables.gone]\nfile = "gone.csv"')
    outcome = project.run("suggest", *NOW)
    assert (outcome.code, "orders:row_count" in outcome.out, "gone.csv" in outcome.err) == (2, True, True)
    assert "row_count" in drafts(project, "--table", "orders")
