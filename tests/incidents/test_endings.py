"""An incident's closing says what really ended."""

import pytest

from tests.support.project import day
from tests.support.shop import rows_of

LIMIT = '[[checks]]\ntable = "orders"\nmetric = "row_count"\nalert_if = "< 5000"\n'
BROKEN = '[[checks]]\nname = "typo"\ntable = "orders"\nsql = "SELECT nothing FROM orders"\nalert_if = "> 0"\n'


def test_an_error_ends_with_a_table_that_can_be_checked_again(shop):
    shop.morning(20)
    (shop.project.folder / "orders.parquet").unlink()
    assert [shop.project.alert(21).code, shop.morning(22)] == [2, 0]
    assert shop.titles == ["could not be checked", "can be checked again"]
    assert "unwell" not in shop.webhook.texts[1]


def test_an_error_whose_check_is_removed_is_no_longer_checked(shop):
    shop.configure(BROKEN)
    assert shop.morning(20) == 2
    shop.configure()
    assert (shop.morning(20), shop.titles[-1]) == (0, "is no longer checked for this")


def test_a_finding_that_only_warns_now_has_not_settled(shop):
    shop.configure(LIMIT)
    assert shop.morning(0) == 1
    shop.configure(f"{LIMIT}warn_only = true")
    assert (shop.morning(0), shop.titles[-1]) == (0, "has only a warning now")


def test_a_label_on_the_last_of_two_bad_days_is_no_all_clear(shop):
    assert [shop.morning(20), shop.morning(22, nulls=[21, 22])] == [0, 1]
    shop.label("expected", 22)
    assert shop.morning(22, nulls=[21, 22]) == 0
    assert shop.titles[-1] == "has a change accepted, but its bad days are not repaired"
    assert f"Still wrong: {day(21)}." in shop.webhook.texts[-1]


@pytest.mark.parametrize("was_harmed", [True, False])
def test_a_revised_day_of_months_ago_is_told_only_if_the_change_harmed_it(shop, was_harmed):
    def load(last, is_harmed, is_revised):
        rows = rows_of(0, last)
        first_of_day = rows.id == 10**6 + 30_000
        outlier, revised = first_of_day & is_harmed, (rows.n == 30) & (rows.id % 100 == 7) & is_revised
        return rows.assign(amount=rows.amount.mask(outlier, 10**7) + revised)

    shop.project.save(load(150, was_harmed, False).drop(columns="n"))
    shop.project.run("profile", "--from", day(0), "--now", f"{day(151)}T09:00:00+00:00")
    assert shop.morning(150, load(150, was_harmed, False)) == 0
    shop.morning(151, load(151, True, True))
    assert shop.titles == ([] if was_harmed else [f"was unwell on {day(30)}"])
    assert day(30) in shop.project.state().bad_days
