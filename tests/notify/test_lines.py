"""Which findings share a line of a message, and how the rest are counted."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from healthlib.config import reading
from healthlib.model.incidents import Event, Incident, MessageKind
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify import teams, together
from healthlib.notify.messages import MAX_LINE
from healthlib.notify.wording import message_of
from tests.support.channels import card_lines
from tests.support.project import day
from tests.support.shop import rows_of

EMPTY = "a was 40% empty, against a usual 2%."


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "healthlib.toml"
    path.write_text('[tables.orders]\nfile = "orders.csv"\ntime_column = "day"\n')
    return reading.load(path)


def finding(column, metric="null_rate", value=0.4, expected=0.02, **more):
    verdict = Verdict("orders", day(1), column, metric, "auto", Status.ALERT, Reason.of("usual"), value)
    return replace(verdict, expected=expected, **more)


def opening(*findings):
    incident = Incident("orders", "key", day(1), day(1), datetime(2026, 3, 4, tzinfo=UTC), findings, findings)
    return Event(MessageKind.OPENED, incident, findings)


def test_columns_that_went_wrong_together_share_a_line(config):
    event = opening(finding("a"), finding("b", value=0.41), finding("c", expected=0))
    message = message_of(event, config)
    assert (message.lines, message.more) == ([f"{EMPTY} The same goes for b and c."], 0)
    assert (
        together.message_of([event, event], config).lines[0] == f"orders, {day(1)}: {EMPTY} The same goes for b and c."
    )


@pytest.mark.parametrize(
    "unlike",
    [{"value": 0.9}, {"expected": 0.9}, {"metric": "zero_rate"}, {"day": day(0)}, {"segment": {"shop": "north"}}],
    ids=lambda unlike: next(iter(unlike)),
)
def test_a_column_that_went_wrong_in_another_way_has_its_own(config, unlike):
    assert len(message_of(opening(finding("a"), finding("b", **unlike)), config).lines) == 2


def test_amounts_are_alike_if_they_changed_by_the_same_factor(config):
    sizes = {"a": (2_000, 20), "b": (310, 3), "c": (2_000, 500), "d": (102, 100), "e": (109, 100)}
    message = message_of(opening(*(finding(column, "magnitude", *size) for column, size in sizes.items())), config)
    assert [line.endswith("The same goes for b.") for line in message.lines] == [True, False, False, False]


def test_columns_that_could_not_be_measured_for_one_reason_share_a_line(config):
    reasons = {column: Reason.text(f"{column} could not be measured: no.") for column in "ab"}
    errors = (finding(column, "profile", None, status=Status.ERROR, reason=reasons[column]) for column in reasons)
    assert message_of(opening(*errors), config).lines == ["a could not be measured: no. The same goes for b."]


def test_more_columns_than_fit_are_counted(config):
    [line] = message_of(opening(*(finding(f"column_{number}") for number in range(200))), config).lines
    assert "The same goes for 199 other columns, such as column_1, column_2" in line
    assert len(line) <= MAX_LINE


@pytest.mark.parametrize(
    ("metrics", "reason"),
    [
        (("determined_by", "determines"), Reason.of("relation", is_broken=True)),
        (("determined_by", "determined_by"), Reason.of("relation", is_broken=True)),
        (("correlation", "correlation"), Reason.of("relation", is_broken=True)),
        (("above_rate", "below_rate"), Reason.of("order", is_time=False)),
    ],
)
def test_a_relation_is_told_once(config, metrics, reason):
    sides = finding("a", metrics[0], item="b", reason=reason), finding("b", metrics[1], item="a", reason=reason)
    message = message_of(opening(*sides), config)
    assert (message.lines, message.more) == ([sides[0].message], 0)


def test_the_rest_is_counted_in_lines_and_follows_the_findings(config):
    echoes = [finding(column, "cardinality", 10, 50) for column in "ab"]
    message = message_of(opening(finding("a"), finding("b"), *echoes), config)
    for lines in (message.preview.splitlines(), card_lines(teams.card(message))):
        assert lines[2:4] == [f"• {EMPTY} The same goes for b.", "and 1 more"]
        assert lines[-1].startswith("If it is a lasting change")


def test_from_the_table_to_slack(shop):
    rows = rows_of(0, 30, nulls=[30], cents=[30])
    shop.morning(30, rows.assign(voucher=rows.coupon, offer=rows.coupon))
    lines = shop.webhook.texts[0].splitlines()
    assert lines[2].startswith("• coupon was 4") and lines[2].endswith("The same goes for voucher and offer.")
    assert lines[3].startswith("• amount was") and lines[4].startswith("and ")
    emptied = [finding["column"] for finding in shop.findings if finding["metric"] == "null_rate"]
    assert emptied == ["coupon", "voucher", "offer"]
