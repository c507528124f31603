"""A message that waits goes to today's config, and obeys today's mutes. Slack is a mock on loopback."""

import json
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from healthlib.model.incidents import Event, MessageKind, Mute
from healthlib.model.messages import Delivery, Waiting
from healthlib.model.reasons import Reason
from healthlib.model.tables import Spend
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify import outbox
from healthlib.notify.holding import obey
from healthlib.tasks.incident_views import incidents
from tests.support import old_history
from tests.support.project import Webhook, day, morning_after, orders, volumes

NOW = datetime(2026, 3, 25, 10, tzinfo=UTC)


@contextmanager
def down(webhook):
    webhook.otherwise = (404, {}, "no_service")
    yield
    webhook.otherwise = (200, {}, "ok")


def emptied(columns, days):
    frame = orders([100] * 24)[["day", *columns]]
    frame.loc[frame.day.isin([day(each) for each in days]) & (frame.index % 10 > 0), columns] = None
    return frame


def mute(project, through, *arguments, table="orders"):
    """Silent for the runs up to `alert(through)`."""
    until = day(through + 1)
    assert project.run("mute", "--table", table, "--until", until, "--now", morning_after(20), *arguments).code == 0


def test_it_goes_to_the_webhook_owner_and_link_of_today(project, webhook):
    project.watch(volumes([100] * 20 + [0]), 'webhook_env = "MISSPELT"\nowner = "U0000000A"')
    assert project.alert(20).code == 2
    project.watch(volumes([100] * 20 + [0]), 'owner = "U0000000B"')
    project.configure(f'dashboard_url = "https://health.example.com"\n{project.path.read_text()}')
    assert [project.alert(20).code for _ in range(2)] == [1, 1]
    [text] = webhook.texts
    assert "<@U0000000B>  <https://health.example.com/Table?table=orders" in text


def test_a_mute_holds_it_and_what_is_still_wrong_is_told_afterwards(project, webhook):
    project.watch(emptied(["amount"], [20, 21, 22]))
    with down(webhook):
        project.alert(20)
    mute(project, 21)
    assert ([project.alert(number).code for number in (20, 21)], webhook.texts) == ([0, 0], [])
    assert [each.held for each in incidents(project.monitor())[0].unsent] == [True]
    assert [project.alert(22).code for _ in range(2)] == [1, 1]
    assert webhook.titles == ["orders is unwell"]
    assert str(day(22)) in webhook.texts[0]


@pytest.mark.parametrize("muted_on", [20, 21])
def test_nobody_hears_the_end_of_what_they_never_heard_of(project, webhook, muted_on):
    repaired = volumes([100] * 23)
    project.watch(repaired[repaired.day != day(20)])
    with down(webhook):
        for number in range(20, muted_on + 1):
            project.alert(number)
    if muted_on == 20:
        project.save(repaired)
    mute(project, 21)
    for number in (21, 22):
        project.alert(number)
    assert (webhook.texts, project.monitor().history.get(Waiting)) == ([], [])


def test_a_mute_of_one_column_holds_only_that_column(project, webhook):
    project.watch(emptied(["amount", "email"], [20, 21]))
    with down(webhook):
        project.alert(20)
    mute(project, 20, "--check", "amount")
    for number in (20, 20, 21, 21):
        project.alert(number)
    assert webhook.titles == ["orders is unwell", "orders got worse"]
    assert [("• email" in text, "• amount" in text) for text in webhook.texts] == [(True, False), (False, True)]


def test_tables_that_share_a_message_are_muted_and_routed_each_by_itself(project, webhook, monkeypatch):
    def configure(extra=""):
        tables = "".join(f'[tables.{name}]\nsource = "shop"\ntime_column = "day"\n' for name in "abcd")
        project.configure(f'[sources.shop]\nduckdb = "gone.duckdb"\n{tables}{extra}')

    configure()
    with down(webhook):
        assert [each["tables"] for each in project.alert(20, "--json").json["messages"]] == [list("abcd")]
    mute(project, 20, table="a")
    configure('webhook_env = "TEAM_HOOK"')
    with Webhook() as team:
        monkeypatch.setenv("TEAM_HOOK", team.url)
        project.alert(20)
        assert webhook.texts[0].endswith("\n• b\n• c")
        project.alert(21)
    assert webhook.titles == ["2 tables could not be checked", "a could not be checked"]
    assert team.titles == ["d could not be checked"]


def test_the_last_word_on_a_table_that_left_goes_where_the_first_went(project, webhook, monkeypatch):
    project.watch(volumes([100] * 20 + [0]), 'webhook_env = "TEAM_HOOK"')
    monkeypatch.setenv("TEAM_HOOK", webhook.url)
    project.alert(20)
    [view] = incidents(project.monitor())
    project.watch(volumes([5]), name="refunds")
    monitor, closing = project.monitor(), Event(MessageKind.RECOVERED, replace(view.incident, closed_at=NOW))
    [message] = outbox.plan(monitor.history, monitor.config, NOW, [closing], [], ()).messages
    assert message.channel.name == "TEAM_HOOK"


def test_bookkeeping_is_pruned_after_a_year_and_measurements_are_not(project, webhook):
    project.watch(orders([5]))
    project.run("profile", "--now", morning_after(0))
    history = project.monitor().history
    [measured] = history.profiles(project.monitor().config.table("orders"))
    for age in (300, 400):
        sent = Delivery("orders", str(age), day(-age), NOW, MessageKind.OPENED, "x", "text")
        spent = Spend("orders", day(-age), NOW, 1, str(age))
        history.write([sent, spent, replace(measured, day=day(-age))])
    project.alert(0)
    assert [each.day for each in (*history.get(Delivery), *history.get(Spend))] == [day(-300)] * 2
    assert {day(-300), day(-400)} <= {each.day for each in history.get(type(measured))}


@pytest.fixture
def released(project):
    """A history of format 1 with one message waiting."""
    old_history.unpack(1, project.folder)
    project.save(orders([100] * 20 + [30, 100, 0]))
    return project


def worded_message(project, changed=None):
    """The one that waits, while the history is still of format 1."""
    with duckdb.connect(project.folder / "data/history.duckdb") as connection:
        if changed:
            connection.execute("UPDATE healthlib_entries SET body = ? WHERE kind = 'message'", [json.dumps(changed)])
        [(body,)] = connection.execute("SELECT body FROM healthlib_entries WHERE kind = 'message'").fetchall()
    return json.loads(body)


def deliver(project):
    """Only what waits, with no new look at the table."""
    monitor = project.monitor()
    still_open = {each.incident.key for each in incidents(monitor) if not each.incident.closed_at}
    plan = outbox.plan(monitor.history, monitor.config, NOW, [], [], still_open)
    monitor.history.write(plan.put, plan.delete)
    return outbox.send(plan.messages, monitor.history, NOW)


def test_a_message_of_format_1_is_delivered_once(released, webhook):
    preview = worded_message(released)["preview"]
    assert [len(deliver(released).sent) for _ in range(2)] == [1, 0]
    assert {line for line in preview.split("\n") if line.startswith("•")} <= set(webhook.texts[0].split("\n"))
    assert [(len(each.deliveries), each.unsent) for each in incidents(released.monitor())] == [(1, []), (2, [])]


def test_a_message_of_format_1_obeys_a_mute(released, webhook):
    mute(released, 30)
    assert (deliver(released).sent, webhook.requests) == ([], [])


def test_a_message_of_format_1_is_left_to_the_config_that_has_its_table(released, webhook):
    mine, released.path = released.path, released.folder / "other.toml"
    released.watch(orders([5]), name="refunds")
    assert (released.alert(0).code, webhook.requests) == (0, [])
    assert incidents(released.monitor()) == released.monitor().history.get(Delivery) == []
    released.path = mine
    assert len(deliver(released).sent) == 1
    assert len(incidents(released.monitor())[1].deliveries) == 2


def test_a_message_of_format_1_keeps_its_reason_and_its_earlier_days(released, webhook):
    body = worded_message(released)
    added = [f"• On {day(19)}: amount was 40% empty.", "Why: all have channel = web."]
    body["preview"] = "\n".join([body["preview"], *added])
    worded_message(released, body)
    deliver(released)
    assert set(added) <= set(webhook.texts[0].split("\n"))


COLUMNS = st.frozensets(st.sampled_from("abc"))


@pytest.fixture
def incident(released):
    return incidents(released.monitor())[0].incident


@settings(max_examples=300)
@given(steps=st.lists(st.tuples(COLUMNS, COLUMNS, st.booleans()), min_size=1, max_size=6))
def test_any_order_of_faults_mutes_and_outages_keeps_the_promises(incident, steps):
    """Each step breaks some columns, mutes some, and has Slack up or down. The last run closes the incident."""

    def findings(columns):
        return tuple(
            Verdict("orders", day(22), name, "max", "auto", Status.ALERT, Reason.text("")) for name in sorted(columns)
        )

    waiting, heard, wrong, raised = [], [], set(), set()
    for number, (broken, muted, is_up) in enumerate([*steps, (set(), steps[-1][1], True)]):
        is_open, wrong = number < len(steps), wrong | broken
        notifying = wrong - muted if is_open else set()
        if notifying - raised or (raised and not is_open):
            news = MessageKind.RECOVERED if not is_open else MessageKind.WORSE if raised else MessageKind.OPENED
            waiting.append(Waiting(f"{number:08}/", NOW, Event(news, incident, findings(notifying))))
            raised |= notifying
        mutes = [Mute("orders", day(99), name) for name in muted]
        waiting = sorted(obey(waiting, mutes, findings(notifying), is_open), key=lambda each: each.key)
        if is_up:
            sent, waiting = [each.event for each in waiting if not each.held], [each for each in waiting if each.held]
            heard += sent
            assert muted.isdisjoint(found.column for event in sent for found in event.findings)
            assert notifying <= {found.column for event in heard for found in event.findings}
    assert waiting == []
    if heard:
        assert [each.news for each in heard] == [
            MessageKind.OPENED,
            *[MessageKind.WORSE] * (len(heard) - 2),
            MessageKind.RECOVERED,
        ]
