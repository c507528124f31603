"""Channels other than Slack keep its promises. Each is a mock on loopback, reached through the real Apprise."""

import email
import json
import logging
import re
import socketserver
import sys
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from healthlib.model.incidents import Event, Incident, MessageKind
from healthlib.model.messages import Waiting
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify import outbox
from healthlib.notify.channels import shared_key
from healthlib.notify.messages import Message
from healthlib.notify.services import Service
from tests.support.channels import SECRET, card_lines, sections, titles
from tests.support.project import Webhook, day, morning_after, orders

NOW = datetime(2026, 3, 25, 10, tzinfo=UTC)
UP, DOWN = (200, {}, "ok"), (404, {}, SECRET)
MARKUP = "**x** [a](https://example.com) <b>y</b> <at>boss</at> @everyone {{DATE(2026-01-01T00:00:00Z)}}"


def route(project, extra="", **tables):
    """Tables that are never read, each with its channels."""
    text = "".join(f'[tables.{name}]\nfile = "x.csv"\nnotify = {json.dumps(to)}\n' for name, to in tables.items())
    project.configure(text + sections(*{name for to in tables.values() for name in to} - {"slack"}) + extra)


def event(table, news="opened", status=Status.ALERT, **more):
    found = (Verdict(table, day(20), None, "row_count", "auto", status, Reason.text("No rows.")),)
    incident = Incident(
        table,
        Incident.key_of(NOW, day(20)),
        day(20),
        day(20),
        NOW,
        found,
        found,
        closed_at=NOW if news == "recovered" else None,
    )
    return Event(MessageKind(news), incident, () if news == "recovered" else found, **more)


def tell(project, *events):
    monitor = project.monitor()
    plan = outbox.plan(monitor.history, monitor.config, NOW, events, [], [event("any").incident.key])
    monitor.history.write(plan.put, plan.delete)
    sending = outbox.send(plan.messages, monitor.history, NOW)
    monitor.history.write(sending.unsent)
    return sending


def send(variable, draft):
    Service(variable, timedelta(seconds=5), "team").send(draft)


def actions(pager):
    """Each with the number of its page."""
    keys = list(dict.fromkeys(each["dedup_key"] for each in pager.accepted))
    return [(each["event_action"], keys.index(each["dedup_key"])) for each in pager.accepted]


def test_each_channel_hears_once_of_a_fault_and_its_end_and_slack_is_not_missed(project, plain, teams, mail, pager):
    names = ["plain", "teams", "mail", "pager"]
    project.watch(orders([100] * 20 + [0]), f"notify = {names}{sections(*names)}")
    outcomes = [project.alert(20), project.alert(20)]
    project.save(orders([100] * 22))
    outcomes += [project.alert(21), project.run("config", "check")]
    assert [each.code for each in outcomes] == [1, 1, 0, 0]
    assert not any("slack" in each.text.lower() for each in outcomes)
    told = ["orders is late", "orders has recovered"]
    assert titles(plain) == [card_lines(each)[0] for each in teams.accepted] == told
    assert [each["Subject"] for each in mail.accepted] == told
    assert [each["type"] for each in plain.accepted] == ["failure", "success"]
    assert actions(pager) == [("trigger", 0), ("resolve", 0)]


@pytest.mark.parametrize("failing", ["slack", "plain"])
def test_one_that_fails_neither_holds_up_nor_repeats_on_another(project, webhook, plain, failing):
    route(project, orders=["slack", "plain"])
    server = webhook if failing == "slack" else plain
    server.otherwise = DOWN
    tell(project, event("orders"))
    tell(project, event("orders", "recovered"))
    assert sorted([len(webhook.accepted), len(plain.accepted)]) == [0, 2]
    server.otherwise = UP
    assert [len(tell(project).sent) for _ in range(2)] == [2, 0]
    assert webhook.titles == titles(plain) == ["orders is unwell", "orders has recovered"]
    assert project.monitor().history.get(Waiting) == []


def test_what_waits_follows_the_config_to_channels_that_have_not_had_it(project, webhook, plain, mail):
    route(project, orders=["slack", "plain"])
    plain.otherwise, mail.is_full = DOWN, True
    tell(project, event("orders"))
    route(project, orders=["slack", "mail"])
    assert [shared_key(each.channel) for each in tell(project).unsent] == ["notify.MAIL_URL"]
    route(project, orders=["slack", "mail", "plain"])
    plain.otherwise, mail.is_full = UP, False
    tell(project)
    tell(project)
    assert [len(each.accepted) for each in (webhook, plain, mail)] == [1, 1, 1]


def test_a_mute_hides_an_incident_only_from_those_who_have_not_heard(project, webhook, plain):
    route(project, orders=["slack", "plain"])
    plain.otherwise = DOWN
    tell(project, event("orders"))
    plain.otherwise = UP
    assert project.run("mute", "--table", "orders", "--until", day(30), "--now", morning_after(20)).code == 0
    tell(project)
    tell(project, event("orders", "recovered"))
    assert (webhook.titles, plain.accepted) == (["orders is unwell", "orders has recovered"], [])


def test_the_channels_of_affected_tables_hear_once_and_hear_the_end(project, webhook, plain, mail):
    route(project, raw=["slack"], a=["plain", "slack"], b=["plain"], muted=["mail"])
    assert project.run("mute", "--table", "muted", "--until", day(30), "--now", morning_after(20)).code == 0
    tell(project, event("raw", affected=("a", "b", "muted", "gone")))
    tell(project, event("raw", "recovered"))
    assert [len(each.accepted) for each in (webhook, plain, mail)] == [2, 2, 0]


class PickyMail(socketserver.StreamRequestHandler):
    """A mock of a mail server that refuses some addresses, and keeps the subjects that each of the others got."""

    def handle(self):
        self.wfile.write(b"220 mock\r\n")
        recipients = []
        for line in self.rfile:
            answer = b"250 ok\r\n"
            if line.upper().startswith(b"RCPT"):
                if (name := re.search(rb"<(\w+)@", line)[1].decode()) in self.server.unknown:
                    answer = b"550 no such user\r\n"
                else:
                    recipients.append(name)
            elif line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                letter = email.message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")))
                while recipients:
                    self.server.inboxes.setdefault(recipients.pop(), []).append(letter["Subject"])
            self.wfile.write(answer)


@pytest.fixture
def post(monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), PickyMail) as server:
        server.unknown, server.inboxes = {"bob"}, {}
        url = f"mailto://127.0.0.1:{server.server_address[1]}?smtp=127.0.0.1&from=healthlib@example.com&"
        server.address = lambda fields: monkeypatch.setenv("MAIL_URL", url + fields.replace("@", "@example.com"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


BOTH = ["orders is unwell", "orders has recovered"]


@pytest.mark.parametrize("fields", ["to=ann@,bob@,cy@", "to=bob@&cc=ann@&bcc=cy@", "to=ann@,cy@&cc=bob@,ann@"])
def test_a_refused_recipient_is_named_and_each_gets_each_message_once(project, post, fields):
    route(project, orders=["mail"])
    post.address(fields)
    runs = [tell(project, event("orders")), tell(project), tell(project, event("orders", "recovered"))]
    assert post.inboxes == {"ann": BOTH, "cy": BOTH}
    assert all("refused the message for bob@example.com" in run.unsent[0].error for run in runs)
    post.unknown.clear()
    assert (tell(project).unsent, post.inboxes) == ([], {"ann": BOTH, "bob": BOTH, "cy": BOTH})


@pytest.mark.parametrize("mended", ["to=ann@", "to=ann@,rob@"])
def test_mending_the_address_repeats_nothing(project, post, mended):
    route(project, orders=["mail"])
    post.address("to=ann@,bob@")
    tell(project, event("orders"))
    post.address(mended)
    tell(project, event("orders", "recovered"))
    assert post.inboxes == {name: BOTH for name in ("ann", "rob") if name in mended}
    assert project.monitor().history.get(Waiting) == []


def test_what_an_email_had_as_one_channel_is_not_sent_again(project, post, plain):
    route(project, orders=["mail", "plain"])
    post.address("to=ann@,cy@")
    audience = ("notify.MAIL_URL", "notify.PLAIN_URL")
    project.monitor().history.write([Waiting("0/a", NOW, event("orders"), channel=audience[1], audience=audience)])
    tell(project)
    assert (titles(plain), post.inboxes) == (BOTH[:1], {})


def test_commands_report_a_bad_recipient_and_write_to_the_others(project, post):
    project.watch(orders([100] * 20 + [0]), f'notify = "mail"{sections("mail")}')
    post.address("to=ann@,bob@")
    for outcome in (project.run("alert", "--test"), project.alert(20)):
        assert (outcome.code, outcome.err.count("bob@example.com"), "ann@" in outcome.text) == (2, 1, False)
    assert post.inboxes == {"ann": ["A test from healthlib", "orders is late"]}
    post.address("to=ann@&cc=nobody")
    assert project.run("config", "check").text.count("is not an email address") == 1


def test_two_names_for_one_variable_are_one_channel(project, plain):
    route(project, orders=["plain", "again"])
    project.configure(project.path.read_text().replace("AGAIN_URL", "PLAIN_URL"))
    tell(project, event("orders"))
    assert len(plain.accepted) == 1


def test_each_incident_has_its_page_which_is_resolved_after_a_rename_and_a_new_route(project, pager, plain):
    route(project, a=["pager"], b=["pager"])
    tell(project, event("a"), event("b"))
    tell(project, event("b", "worse"))
    project.monitor().history.rename("a", "c")
    route(project, c=["plain"], b=["pager"])
    tell(project, event("c", "recovered"))
    assert actions(pager) == [("trigger", 0), ("trigger", 1), ("trigger", 1), ("resolve", 0)]


def test_a_page_is_resolved_after_its_table_is_renamed_between_two_runs(project, pager):
    project.watch(orders([100] * 20 + [30]), f'notify = ["pager"]{sections("pager")}')
    assert [project.alert(number).code for number in (19, 20)] == [0, 1]
    assert project.run("rename", "orders", "sales").code == 0
    assert project.alert(20).code == 1
    project.save(orders([100] * 22))
    assert project.alert(21).code == 0
    assert actions(pager) == [("trigger", 0), ("resolve", 0)]


def test_a_closing_that_leaves_something_wrong_is_a_warning_and_resolves_its_page(project, pager, plain):
    route(project, a=["pager", "plain"])
    tell(project, event("a"))
    tell(project, event("a", "recovered", missed=event("a").findings))
    assert actions(pager) == [("trigger", 0), ("resolve", 0)]
    assert [payload["type"] for payload in plain.accepted] == ["failure", "warning"]


def test_a_shared_failure_is_one_page_until_its_last_table_recovers(project, pager):
    route(project, a=["pager"], b=["pager"], c=["pager"])
    tell(project, *(event(name, status=Status.ERROR) for name in "abc"))
    tell(project, event("a", "recovered"))
    assert actions(pager) == [("trigger", 0)]
    tell(project, event("b", "recovered"), event("c", "recovered"))
    assert actions(pager) == [("trigger", 0), ("resolve", 0)]


@pytest.mark.parametrize("kept", [True, False])
def test_a_table_that_left_has_its_end_told_only_on_a_channel_that_is_left(project, plain, kept):
    route(project, a=["plain"])
    tell(project, event("a"))
    route(project, sections("plain") * kept, b=["mail"])
    assert (tell(project, event("a", "recovered")).unsent, len(plain.accepted)) == ([], 1 + kept)


@pytest.mark.parametrize(
    ("answer", "tries"), [((500, {}, SECRET), 3), ((429, {}, ""), 3), (DOWN, 1), ((302, {"Location": "/"}, ""), 1)]
)
def test_a_refusal_is_told_by_its_status_and_leaks_nothing(project, plain, caplog, answer, tries):
    route(project, orders=["plain"])
    plain.otherwise = answer
    caplog.set_level(1, "apprise")
    caplog.set_level(logging.DEBUG, "healthlib")
    [unsent] = tell(project, event("orders")).unsent
    assert (len(plain.requests), f"plain answered {answer[0]}" in unsent.error) == (tries, True)
    assert SECRET not in caplog.text + repr(unsent)


def test_a_message_that_is_refused_holds_up_only_its_table(project, plain):
    route(project, a=["plain"], b=["plain"])
    plain.answers = [(400, {}, "")]
    tell(project, event("a"), event("b"), event("a", "recovered"))
    assert titles(plain) == ["b is unwell"]


def test_an_answer_without_end_is_given_up_on(project, plain):
    route(project, '[slack]\ntimeout = "0.3s"', a=["plain"], b=["plain"])
    plain.trickle = True
    unsent = tell(project, event("a"), event("b")).unsent
    assert ([each.error for each in unsent], len(plain.requests)) == (["plain did not answer within 0.3 s."] * 2, 1)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("", "$PLAIN_URL is empty"),
        (f"nonsense {SECRET}", "does not hold a URL"),
        (f"http://127.0.0.1/{SECRET}", "jsons://"),
        (f"json://127.0.0.1/{SECRET}, json://127.0.0.1/b", "several URLs"),
        (None, "pip install 'healthlib[notify]'"),
    ],
)
def test_an_unusable_channel_fails_a_quiet_run_and_stops_the_heartbeat(project, monkeypatch, url, advice):
    project.watch(orders([5]), f'notify = "plain"{sections("plain")}')
    if url is None:
        monkeypatch.setitem(sys.modules, "apprise", None)
    monkeypatch.setenv("PLAIN_URL", "json://127.0.0.1" if url is None else url)
    with Webhook() as heartbeat:
        monkeypatch.setenv("HEALTHLIB_HEARTBEAT_URL", heartbeat.url)
        run, check = project.alert(0, "-v"), project.run("config", "check")
    assert (run.code, advice in run.err, heartbeat.requests) == (2, True, [])
    assert (check.code, "PLAIN_URL" in check.text or advice in check.text) == (0 if url == "" else 2, True)
    assert SECRET not in run.text + check.text


def test_a_test_tries_every_channel_and_leaves_no_page_open(project, webhook, plain, pager):
    route(project, a=["plain"], b=["slack", "pager"])
    plain.answers = [DOWN]
    failed = project.run("alert", "--test")
    assert (failed.code, "plain answered 404" in failed.err, len(webhook.accepted)) == (2, True, 1)
    assert actions(pager) == [("trigger", 0), ("resolve", 0)]
    assert project.run("alert", "--test", "--json").json["tested"] == ["PLAIN_URL", "SLACK_WEBHOOK_URL", "PAGER_URL"]


@pytest.mark.parametrize("damage", ["[history]\npath = 'healthlib.toml'", "[not toml"])
def test_a_failure_of_the_monitor_reaches_them_as_one_page(project, plain, pager, damage):
    route(project, damage, a=["plain", "pager"])
    assert [project.alert(0).code for _ in range(2)] == [2, 2]
    assert (titles(plain), actions(pager)) == (["healthlib could not run"] * 2, [("trigger", 0)] * 2)


def test_text_stays_text(monkeypatch, plain, teams, mail):
    draft = Message(f"{MARKUP}\r\nBcc: other@example.com", lines=[MARKUP])
    for variable in ("PLAIN_URL", "TEAMS_URL", "MAIL_URL"):
        send(variable, draft)
    [letter], card = mail.accepted, teams.accepted[0]["attachments"][0]["content"]
    assert plain.accepted[0]["message"] == letter.get_content().strip() == f"• {MARKUP}"
    assert (letter.get_content_type(), letter["Bcc"]) == ("text/plain", None)
    assert ({block["type"] for block in card["body"]}, card["msteams"]) == ({"RichTextBlock"}, {"width": "full"})
    assert card_lines(teams.accepted[0])[-1] == f"• {MARKUP}".replace("{{", "{\u200b{")

    monkeypatch.setenv("PLAIN_URL", f"json://127.0.0.1:{plain.server_port}?format=html")
    send("PLAIN_URL", draft)
    assert "&lt;b&gt;" in plain.accepted[1]["message"]
    monkeypatch.setenv("PLAIN_URL", f"mmost://127.0.0.1:{plain.server_port}/token")
    send("PLAIN_URL", draft)
    assert [each for each in ("@everyone", "<at>", "[a](") if each in plain.accepted[2]["text"]] == []


def test_a_long_message_is_cut_to_the_limits_of_teams_and_pagerduty(teams, pager):
    draft = Message("売" * 500, lines=["売" * 280] * 10, notes=["😀" * 3000, "The end."], link="https://example.com")
    send("TEAMS_URL", draft)
    send("PAGER_URL", replace(draft, pages=["key"]))
    assert len(json.dumps(teams.accepted[0])) < 28_000
    assert card_lines(teams.accepted[0])[-1] == "The end."
    assert 1000 < len(pager.accepted[0]["payload"]["summary"].encode()) <= 1024
