"""Can I use last week's numbers?"""

import pytest

import healthlib
from tests.support.project import day, morning_after
from tests.support.shop import rows_of


def ask(shop, now, first=None, last=None, *more):
    days = [word for flag, n in (("--from", first), ("--to", last)) if n is not None for word in (flag, day(n))]
    return shop.project.run("status", *days, "--now", morning_after(now), *more)


def faults(outcome):
    return [(x["kind"], x["columns"], x["days"]) for x in outcome.json["tables"][0]["faults"]]


def span(first, last):
    return [{"from": str(day(first)), "to": str(day(last))}]


@pytest.fixture
def harmed(shop):
    for last in (39, 41, 45):
        shop.morning(last, nulls=[40, 41])
    return shop


def test_days_are_answered_for_by_themselves(harmed):
    asked = {(38, 44): 1, (41, 41): 1, (42, 45): 0, (30, 39): 0, (42, None): 0, (None, 40): 1, (44, 46): 2, (-9, -5): 2}
    assert {days: ask(harmed, 45, *days).code for days in asked} == asked
    assert faults(ask(harmed, 45, 41, 44, "--json")) == [("harmed", ["coupon"], span(41, 41))]
    said = ask(harmed, 45, 38, 47).out
    assert said.startswith(f"No: orders cannot be trusted for {day(38)} to {day(47)}.")
    assert f"Harmed, {day(40)} to {day(41)}: coupon" in said
    assert "Not known, " in said


def test_with_no_days_it_is_the_state_now(harmed):
    assert ask(harmed, 45).code == 1
    harmed.morning(46)
    assert [ask(harmed, 46).code, ask(harmed, 46, 38, 44).code, ask(harmed, 50).code] == [0, 0, 2]


def test_what_is_accepted_can_be_used_and_what_is_called_an_incident_cannot(harmed):
    for number in (40, 41):
        harmed.label("expected", number)
    harmed.label("incident", 35)
    assert [ask(harmed, 45, 38, 44).code, ask(harmed, 45, 34, 36).code] == [0, 1]


def test_the_report_and_python_give_the_same_answer(harmed):
    project = healthlib.open_project(harmed.project.path, now=morning_after(45))
    for first, last, trust in ((38, 44, "no"), (42, 45, "yes")):
        headline = ask(harmed, 45, first, last).out.partition(".\n")[0]
        assert f"<h1>{headline}</h1>" in project.report(first=day(first), last=day(last)).document
        assert project.status(first=day(first), last=day(last)).trust.tolist() == [trust]


def test_days_that_are_learnt_from_are_not_known(shop):
    shop.morning(39)
    assert (ask(shop, 39, 1, 3).code, "Too few days" in ask(shop, 39, 1, 3).out) == (2, True)


def test_it_needs_no_alert_run(shop):
    shop.project.save(rows_of(0, 45, nulls=[40]).drop(columns="n"))
    assert ask(shop, 45, 40, 40).code == 2
    shop.project.run("profile", "--now", morning_after(45))
    assert [ask(shop, 45, 40, 40).code, ask(shop, 45, 42, 44).code] == [1, 0]


def test_lost_and_late_days(shop):
    shop.morning(39)
    rows = rows_of(0, 40)
    shop.morning(40, rows[~rows.n.between(20, 24)])
    assert ("harmed", [], span(22, 24)) in faults(ask(shop, 40, 22, 30, "--json"))
    assert ask(shop, 40, 33, 39).code == 0
    shop.morning(43, rows)
    assert {kind for kind, *_ in faults(ask(shop, 43, 41, 43, "--json"))} == {"late"}


def test_a_restated_past(shop):
    def mart(last, factor=1):
        daily = rows_of(0, last).groupby(["day", "n", "channel"], as_index=False).amount.sum()
        return daily.assign(amount=daily.amount.mask(daily.n.between(10, 30), daily.amount * factor))

    shop.morning(39, mart(39))
    shop.morning(40, mart(40, 1.3))
    assert ("restated", ["amount"], span(25, 30)) in faults(ask(shop, 40, 25, 33, "--json"))
    assert ask(shop, 40, 33, 36).code == 0


def test_a_table_that_cannot_be_read_is_not_known(shop):
    shop.morning(39)
    (shop.project.folder / "orders.parquet").unlink()
    shop.project.alert(40)
    assert [ask(shop, 40).code, ask(shop, 40, 30, 35).code] == [2, 2]


def test_a_table_that_has_ended_counts_only_if_it_is_asked_for(shop):
    shop.project.save(rows_of(0, 30).drop(columns="n"), "old")
    shop.configure(f'[tables.old]\nfile = "old.parquet"\ntime_column = "day"\nuntil = {day(30)}')
    shop.morning(39)
    assert [ask(shop, 39).code, ask(shop, 39, 33, 39).code] == [0, 0]
    assert f"Its data ended on {day(30)}" in ask(shop, 39, 33, 39, "--table", "old").out
