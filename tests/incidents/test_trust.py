"""Where features meet: nothing excuses harm, and nothing but a repair or a person ends it."""

import numpy as np
import pytest

from tests.support.shop import rows_of

SCHEMA_CHANGES = {
    "renamed": lambda rows: rows.rename(columns={"amount": "euros"}),
    "dropped": lambda rows: rows.drop(columns="amount"),
    "retyped": lambda rows: rows.astype({"amount": str}),
}


@pytest.mark.parametrize("change", SCHEMA_CHANGES)
def test_a_column_that_changes_while_rows_do_is_a_finding(shop, change):
    def load(last):
        rows = rows_of(0, last)
        return rows.assign(status=np.where((rows.id % 4 == 0) & (rows.n > last - 2), "open", "paid"))

    assert [shop.morning(last, load(last)) for last in (20, 21)][-1] < 2
    assert [shop.morning(last, SCHEMA_CHANGES[change](load(last))) for last in (22, 23)] == [1, 1]
    assert ("amount", "schema") in {(finding["column"], finding["metric"]) for finding in shop.findings}
