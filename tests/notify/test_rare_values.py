"""The automatic checks name a value only if ten rows hold it. The channel is a mock on loopback."""

import pytest

from healthlib.privacy.figures import RARE
from tests.support.project import orders


def test_of_new_values_only_the_common_are_named(project, webhook):
    frame = orders([100] * 21)
    frame.loc[len(frame) - 39 :, "channel"] = ["kiosk"] * 30 + ["zanzibar"] * 9
    project.watch(frame)
    project.alert(20)
    assert "New: 'kiosk'." in webhook.texts[0] and "zanzibar" not in webhook.texts[0]


@pytest.mark.parametrize(("rows", "value"), [(9, RARE), (10, "kiosk")])
def test_a_value_that_a_dimension_loses(project, webhook, rows, value):
    frame = orders([40])[["id"]].assign(channel=["kiosk"] * rows + ["web"] * (40 - rows))
    project.configure('[tables.orders]\nfile = "orders.parquet"')
    for number in range(8):
        project.save(frame.assign(channel="web") if number == 7 else frame)
        project.alert(number)
    assert f"channel had no '{value}'" in webhook.texts[0]
