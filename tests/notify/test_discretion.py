"""No message or digest gives one row's value, whatever its column is called. Channels are mocks on loopback."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from healthlib.checks.panel import Panel
from healthlib.checks.rarity import is_common, named
from healthlib.config import reading
from healthlib.model.days import DayRange
from healthlib.model.profiles import ColumnProfile, DayProfile, Kind
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify.rounding import sendable
from healthlib.privacy.figures import RARE
from tests.support.project import day, morning_after, orders


def table_of(folder, settings='time_column = "day"'):
    (path := folder / "healthlib.toml").write_text(f'[tables.orders]\nfile = "orders.csv"\n{settings}')
    return reading.load(path).table("orders")


def finding(metric, reason, column="x7", check="auto", **figures):
    return Verdict("orders", day(0), column, metric, check, Status.ALERT, reason, **figures)


def automatic(metric, column="x7", **figures):
    return finding(metric, Reason.of("usual"), column, **figures)


def limit(exact, condition="> 1040"):
    return Reason.of("limit", condition=condition, exact=exact)


LIMIT = "; the check alerts if it is > 1040."
SENT = [
    (
        automatic("max", "sales 2024", value=87_654_321, expected=412.5, high=1_934),
        "In sales 2024, the maximum was about 88,000,000, against a usual 410 (expected up to 1,900).",
    ),
    (
        automatic("min", value=-0.012345, expected=1.26e21, low=7),
        "In x7, the minimum was about -0.012, against a usual 1.3e+21 (expected at least 7).",
    ),
    (
        automatic("magnitude", value=123_400, expected=1_234),
        "x7 was about 100 times its usual size, at around 120,000, against a usual 1,200.",
    ),
    (
        automatic("min_offset", value=(4 * 60 + 49) / 1440, expected=-3.14),
        "In x7, the earliest time was about 05:00, against a usual 3.1 days earlier.",
    ),
    (
        finding("max", limit("1045"), value=1045, high=1040),
        f"In x7, the maximum was about 1,000{LIMIT} Before rounding, it was just above that.",
    ),
    (
        finding(
            "sum",
            Reason.of("compared", source_value=51_410, tolerance=0.00125),
            check="compare",
            item="raw2",
            value=51_204,
            expected=51_410,
        ),
        "The sum of x7 was about 51,000, against 51,000 in raw2; the tolerance is 0.125%. "
        "Before rounding, it was 0.4% lower.",
    ),
    (
        finding("min", limit("1953-07-19 04:09:11+00", "< 2001-01-01")),
        "In x7, the minimum was about 73 years before 2026-03-02 began; the check alerts if it is < 2001-01-01.",
    ),
    (
        finding("max", limit("12345-01-01", "> 2031-01-01")),
        "In x7, the maximum was thousands of years from 2026-03-02; the check alerts if it is > 2031-01-01.",
    ),
    (
        finding(
            "mean",
            Reason.of("rewritten", days="2025-10-01 to 2026-01-31", count=123, period="day"),
            value=4_567,
            expected=45.67,
        ),
        "Rewritten on 123 past days (2025-10-01 to 2026-01-31). In x7, the mean was about 4,600, changed from 46.",
    ),
    (
        finding("magnitude", Reason.of("usual", is_common=True), value=4_567, segment={"shop": "1234"}),
        "In x7, the typical size was about 4,600 in the rows with shop = '1234'.",
    ),
    (
        automatic("offset_spread", value=123.4, expected=12.34 / 24, low=83 / 1440),
        "In x7, the spread of times was about 120 days, against a usual 12 h (expected at least 83 min).",
    ),
    (
        finding("max", limit("1045").adding(changed_days="March 2026")),
        f"The past has changed (March 2026). In x7, the maximum was about 1,000{LIMIT}",
    ),
    (
        finding("sql", limit("12.34%", "> 10.5%"), None, "refunds"),
        "refunds: the value was about 12%; the check alerts if it is > 10.5%.",
    ),
]
STORED = Reason.text("In x7, the maximum was 87,654,321 in the rows with shop = 'zanzibar'.")
SENT_FOR_TEXT = [
    ({"value": 87_654_321, "expected": 412.5}, "In x7, the maximum was about 88,000,000, against a usual 410."),
    (
        {"value": 1045, "high": 1040},
        "In x7, the maximum was about 1,000 (expected up to 1,000). Before rounding, it was just above that.",
    ),
    ({"segment": {"shop": "zanzibar"}}, "In x7, the maximum was unusual in the rows with one value of shop."),
]


@pytest.mark.parametrize(("found", "sent"), SENT)
def test_a_figure_that_may_be_one_rows_is_rounded(tmp_path, found, sent):
    assert sendable(found, table_of(tmp_path)) == sent


@pytest.mark.parametrize(("figures", "sent"), SENT_FOR_TEXT)
def test_a_text_that_cannot_be_rounded_is_replaced(tmp_path, figures, sent):
    assert sendable(finding("max", STORED, **figures), table_of(tmp_path)) == sent


def test_an_error_and_a_text_about_counts_are_sent_as_they_are(tmp_path):
    error = replace(finding("max", Reason.text("x7 could not be measured.")), status=Status.ERROR)
    count = finding("row_count", Reason.text("The table had 1,234 rows."), None, value=1_234)
    assert [sendable(verdict, table_of(tmp_path)) for verdict in (error, count)] == [error.message, count.message]


def test_counts_shares_and_the_time_column_stay_exact(tmp_path):
    table = table_of(tmp_path)
    exact = [
        automatic("row_count", None, value=1_234, expected=5_678),
        automatic("cardinality", value=1_234, expected=5_678),
        automatic("null_rate", value=0.9991, expected=0.0123),
        automatic("min_offset", "Day", value=0.173, expected=0.005),
    ]
    assert [sendable(each, table) for each in exact] == [each.message for each in exact]


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("SELECT max(x7) FROM orders", "about 1,200"),
        ("SELECT * FROM one_cell", "about 1,200"),
        ("SELECT max(COLUMNS('x')) FROM orders", "about 1,200"),
        ("SELECT count(*) FROM orders WHERE x7 > 0", "1,234"),
        ("SELECT * FROM (SELECT count(x7) FROM orders)", "1,234"),
    ],
)
def test_a_query_is_rounded_unless_it_only_counts(tmp_path, sql, shown):
    table = table_of(tmp_path, f'[[checks]]\nname = "top 125"\ntable = "orders"\nsql = "{sql}"\nalert_if = "> 1040"')
    found = finding("sql", limit("1,234"), None, "top 125", value=1234, high=1040)
    assert sendable(found, table) == f"top 125: the value was {shown}{LIMIT}"
    assert "1,234" not in sendable(found, None)


def panel_of(table, daily):
    def profile(number, values):
        column, at = ColumnProfile("c", "VARCHAR", Kind.TEXT, values=values), datetime(2026, 4, 1, tzinfo=UTC)
        return DayProfile("orders", day(number), table.definition, table.scope, at, 99, {}, (column,))

    return Panel(table, [profile(*each) for each in enumerate(daily)], DayRange(day(0), day(len(daily) - 1)))


def test_rows_add_up_over_the_days_of_a_log_and_not_of_a_table_that_is_measured_whole(tmp_path):
    daily = [{"a": 5, "b": 9, "gone": 10}, {"a": 5}, {"a": 5, "b": 1}]
    log, whole = (panel_of(table_of(tmp_path, each), daily) for each in ('time_column = "day"', ""))
    assert [value for value in daily[0] if is_common(log, "c", value, day(1))] == ["a", "gone"]
    assert [value for value in daily[0] if is_common(whole, "c", value, day(2))] == ["gone"]

    def told(verdict):
        return replace(verdict, reason=named(whole, verdict, verdict.reason)).message

    assert told(automatic("value_rate", "c", item="b", value=0)) == f"c had no '{RARE}'."
    assert told(automatic("value_rate", "c", item="gone", value=0)) == "c had no 'gone'."
    assert told(automatic("null_rate", segment={"c": "b"}, value=1)).endswith(f"in the rows with c = '{RARE}'.")
    correlation = finding("correlation", Reason.of("relation", is_broken=True), item="b", value=0, expected=1)
    assert told(correlation).startswith("x7 no longer matched b:")


def test_from_the_table_to_the_channel(project, webhook):
    healthy = orders([100] * 29).drop(columns="email")
    healthy["seen"] = healthy.day.astype("datetime64[s]")
    frame = healthy.copy()
    frame.loc[len(frame) - 1, ["amount", "seen"]] = [87_654_321, datetime(1953, 7, 19) + timedelta(hours=4)]
    healthy.loc[[2500, 2600, 2700], "channel"] = frame.loc[[2500, 2600, 2700], "channel"] = "zanzibar"
    checks = """
        [[checks]]
        table = "orders"
        column = "seen"
        metric = "min"
        alert_if = "< 2001-01-01"
        [[checks]]
        name = "top"
        table = "orders"
        sql = "SELECT max(amount) FROM orders WHERE day = :day"
        alert_if = "> 1040"
    """
    project.watch(frame, checks)
    project.path.write_text('dashboard_url = "https://health.example.com"\n' + project.path.read_text())
    assert "87,654,321" in project.alert(28).text
    project.run("digest", "--now", morning_after(28))
    project.save(healthy)
    project.alert(28)
    opening, digest, closing = webhook.texts
    assert "the maximum was about 88,000,000" in opening and "top: the value was about 88,000,000" in opening
    assert "channel has a new value" in digest and "It was: " in closing
    sent = json.dumps(webhook.requests).replace(",", "")
    assert [each for each in ("8765", "1953", "zanzibar") if each in sent] == []


@pytest.mark.parametrize(("rows", "value"), [(9, RARE), (10, "kiosk")])
def test_why_names_a_segment_only_if_it_is_common(project, webhook, rows, value):
    frame = orders([100] * 16).drop(columns="email")
    frame.loc[len(frame) - rows :, ["channel", "amount"]] = ["kiosk", np.nan]
    project.watch(
        frame, 'auto = false\n[[checks]]\ntable = "orders"\ncolumn = "amount"\nmetric = "null_rate"\nalert_if = "> 1%"'
    )
    project.alert(15)
    assert f"have channel = {value} (" in webhook.texts[0]
