"""A failure inside healthlib costs one check. The others go on, and what that check had found stays open."""

import pytest

from healthlib.tasks.alert import alerting
from tests.support.project import morning_after
from tests.support.shop import rows_of

LIMIT = '[[checks]]\ntable = "orders"\ncolumn = "amount"\nmetric = "max"\nalert_if = "> 1000"'
PARTS = {
    "healthlib.checks.evaluation.within_results": "auto",
    "healthlib.checks.evaluation.schema_results": "schema",
    "healthlib.checks.evaluation.rule_results": "limit",
    "healthlib.tasks.profile.habits.learn_ageing": "auto",
    "healthlib.tasks.profile.habits.learn_timing": "auto",
    "healthlib.sources.census.count_table": "table",
    "healthlib.tasks.measure.days.reused_keys": "key",
    "healthlib.tasks.measure.readings.read_references": "references",
    "healthlib.checks.whole_table.inventory.recount": "table",
}


def crash(*_, **__):
    raise KeyError("a cell's value")


def run(shop, last, **harms):
    """Not as a command, of which the tests' helper asserts that it never fails like this."""
    shop.project.save(rows_of(0, last, **harms).drop(columns="n"))
    return alerting.alert(shop.project.monitor(morning_after(last)))


@pytest.mark.parametrize("part", PARTS)
def test_the_other_checks_go_on(shop, monkeypatch, part):
    shop.configure(LIMIT)
    shop.morning(20)
    monkeypatch.setattr(part, crash)
    report = run(shop, 21, nulls=[21])
    assert (report.exit_code, [error.check for error in report.judged.errors]) == (2, [PARTS[part]])
    assert (report.judged.findings[0].column, shop.titles) == ("coupon", ["is unwell"])
    assert ("KeyError" in shop.webhook.texts[0], "cell" in shop.webhook.texts[0]) == (True, False)


def test_what_the_check_had_found_stays_open(shop, monkeypatch):
    assert [shop.morning(20), shop.morning(21, nulls=[21])] == [0, 1]
    with monkeypatch.context() as patch:
        patch.setattr("healthlib.checks.evaluation.auto_results", crash)
        assert [finding.column for finding in run(shop, 22).judged.findings][:1] == ["coupon"]
    assert (shop.morning(23), shop.titles[-1]) == (0, "has recovered")


def test_days_that_the_check_missed_are_judged_afterwards(shop, monkeypatch):
    shop.morning(20)
    with monkeypatch.context() as patch:
        patch.setattr("healthlib.checks.evaluation.auto_results", crash)
        assert run(shop, 28, nulls=[22]).exit_code == 2
    assert [summary.health for summary in run(shop, 29, nulls=[22]).judged.summaries] == ["warning"]
    assert ("not repaired" in shop.titles[-1], "coupon" in shop.webhook.texts[-1]) == (True, True)


def test_past_days_that_could_not_be_compared_are_compared_later(shop, monkeypatch):
    shop.morning(20)
    with monkeypatch.context() as patch:
        patch.setattr("healthlib.tasks.profile.damage.rewrites", crash)
        assert [run(shop, last, cents=range(3, 6)).exit_code for last in (21, 22)] == [2, 2]
    assert (shop.morning(23, cents=range(3, 6)), shop.findings[0]["check"]) == (1, "table")


@pytest.mark.parametrize(
    "step", ["healthlib.model.wording.telling.Telling.usual", "healthlib.checks.ranges.results.named"]
)
def test_a_finding_outlives_a_failure_to_word_it(shop, monkeypatch, step):
    monkeypatch.setattr(step, crash)
    report = run(shop, 21, nulls=[21])
    assert (report.exit_code, "coupon, null_rate" in shop.webhook.texts[0]) == (1, True)
