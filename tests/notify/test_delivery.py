"""Messages are never lost or repeated, whatever Slack or the history do. Slack is a mock on loopback."""

import logging
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import timedelta

import duckdb
import pytest

from healthlib.bundle import ROOT
from healthlib.notify import slack
from healthlib.notify.messages import Message
from healthlib.tasks import incident_views, status, triage
from tests import soak
from tests.support import old_history
from tests.support.project import Webhook, day, morning_after, volumes

SECRET = "s3cr3tt0k3n"


@pytest.fixture
def broken(project):
    project.watch(volumes([100] * 20 + [0, 100]), '[slack]\ntimeout = "0.3s"\n[history]\nwait = "0.3s"')
    return project


@pytest.fixture
def pauses(monkeypatch):
    waited = []
    monkeypatch.setattr(slack, "sleep", waited.append)
    return waited


def test_retry_after_is_obeyed(broken, webhook, pauses):
    webhook.answers = [(429, {"Retry-After": 7}, "rate_limited")]
    assert broken.alert(20).code == 1
    assert (pauses, len(webhook.requests), len(webhook.accepted)) == ([7], 2, 1)


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        ((500, {}, SECRET), 3),
        ((429, {"Retry-After": 3600}, ""), 1),
        ((404, {}, "channel_not_found"), 1),
        ((302, {"Location": "/"}, ""), 1),
    ],
)
def test_what_slack_refuses_goes_out_on_the_next_run_in_order(broken, webhook, answer, tries):
    webhook.otherwise = answer
    outcome = broken.alert(20)
    assert (outcome.code, len(webhook.requests)) == (2, tries)
    assert str(answer[0]) in outcome.err
    assert SECRET not in outcome.text
    webhook.otherwise = (200, {}, "ok")
    assert broken.alert(21).code == 0
    assert [text.partition("\n")[0] for text in webhook.texts] == [
        "orders is late",
        "orders has good new days, but its bad ones are not repaired",
    ]


def test_a_hanging_slack_is_given_up_on(broken, webhook):
    webhook.hang = True
    assert (broken.alert(20).code, len(webhook.requests)) == (2, 1)
    webhook.hang = False
    assert (broken.alert(20).code, len(webhook.accepted)) == (1, 1)


def test_refused_blocks_fall_back_to_the_headline(broken, webhook):
    webhook.answers = [(400, {}, "invalid_blocks")]
    assert broken.alert(20).code == 1
    assert webhook.accepted[0]["text"].startswith("orders is late: 2026-03-22 has no rows")
    [view] = incident_views.incidents(broken.monitor())
    assert [each.preview for each in view.deliveries] == [webhook.accepted[0]["text"]]


def test_an_answer_that_never_ends_is_given_up_on(broken, webhook):
    webhook.trickle = True
    outcome = broken.alert(20)
    assert (outcome.code, len(webhook.requests)) == (2, 1)
    assert "did not answer within 0.3 s" in outcome.err


def test_a_message_that_may_have_arrived_is_not_sent_again_until_the_next_run(broken, webhook):
    webhook.drop = True
    assert (broken.alert(20).code, len(webhook.accepted)) == (2, 1)
    webhook.drop = False
    assert ([broken.alert(20).code for _ in range(2)], len(webhook.accepted)) == ([1, 1], 2)


def test_a_slack_that_cannot_be_reached_is_tried_three_times(broken, webhook, pauses, monkeypatch):
    with Webhook() as gone:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", gone.url)
    assert (broken.alert(20).code, pauses) == (2, [0.01, 0.02])


def test_a_closing_waits_behind_an_opening_that_is_refused(broken, webhook):
    webhook.answers = [(400, {}, "invalid_payload")] * 4
    assert [broken.alert(number).code for number in (20, 21)] == [2, 2]
    assert webhook.accepted == []
    broken.alert(21)
    assert webhook.titles == ["orders is late", "orders has good new days, but its bad ones are not repaired"]


def test_a_workflow_gets_the_whole_message_as_plain_text(broken, webhook, monkeypatch):
    monkeypatch.setenv("SLACK_WEBHOOK_URL", webhook.url.replace("/services/", "/triggers/"))
    [message] = broken.alert(20, "--json").json["messages"]
    assert webhook.accepted == [{"text": message["text"]}]
    assert (message["news"], message["tables"], message["sent"]) == ("opened", ["orders"], True)
    assert "has no rows yet" in message["text"]


def post(draft):
    slack.Webhook("SLACK_WEBHOOK_URL", timedelta(seconds=10)).send(draft)


def test_only_an_id_is_a_mention(webhook):
    names = ["SUPPORT", "WAREHOUSE", "SALES2026", "@USERTEAM", "data team"]
    ids = {"S0614TZR7": "<!subteam^S0614TZR7>", "SAZ94GDB8": "<!subteam^SAZ94GDB8>", "@U012AB3CD": "<@U012AB3CD>"}
    ids |= {"<@UABCDEFGH>": "<@UABCDEFGH>", "@here": "<!here>"}
    post(Message("title", owners=[*names, *ids]))
    assert webhook.texts[0].split("\n")[1].split("  ") == [*names, *ids.values()]


def test_a_note_is_cut_only_at_the_limit_and_crowds_out_no_other(webhook):
    post(Message("title", notes=["a" * 2990 + "&" * 9, "b" * 3000, "Accept it with: healthlib label"]))
    assert webhook.texts[0].split("\n")[1:] == ["a" * 2990 + "&amp;…", "b" * 3000, "Accept it with: healthlib label"]


def test_each_delivery_is_logged_without_its_url(broken, webhook, caplog):
    webhook.answers = [(403, {}, "action_prohibited")]
    with caplog.at_level(logging.DEBUG, "healthlib.notify"):
        broken.alert(20)
        broken.alert(20)
    lines = [each.getMessage() for each in caplog.records if each.name.startswith("healthlib.notify")]
    assert [line.partition(" (opened, orders)")[0] for line in lines] == [
        "Not sent to SLACK_WEBHOOK_URL",
        "Sent to SLACK_WEBHOOK_URL",
    ]
    assert SECRET not in "".join(lines)


@pytest.mark.parametrize(
    ("settings", "variables", "beats", "complaint"),
    [
        ("", {}, True, "$SLACK_WEBHOOK_URL is not set"),
        ("", {"SLACK_WEBHOOK_URL": ""}, False, "$SLACK_WEBHOOK_URL is empty"),
        ("", {"SLACK_WEBHOOK_URL": "xoxb-1"}, True, "does not hold a URL"),
        ("", {"SLACK_WEBHOOK_URL": "http://127.0.0.1:x/"}, True, "does not hold a valid URL"),
        ('webhook_env = "TEAM_HOOK"', {}, False, "$TEAM_HOOK is not set"),
        ('[slack]\nwebhook_env = "TEAM_HOOK"', {"TEAM_HOOK": " "}, True, "$TEAM_HOOK is empty"),
        ('[slack]\nwebhook_env = "SLACK_WEBHOOK_URL"', {}, False, "$SLACK_WEBHOOK_URL is not set"),
    ],
)
def test_an_unusable_webhook_fails_a_quiet_run(project, monkeypatch, settings, variables, beats, complaint):
    project.watch(volumes([5]), settings)
    with Webhook() as heartbeat:
        for name, value in {**variables, **({"HEALTHLIB_HEARTBEAT_URL": heartbeat.url} if beats else {})}.items():
            monkeypatch.setenv(name, value)
        outcome = project.alert(0)
    assert (outcome.code, heartbeat.requests) == (2, [])
    assert complaint in outcome.err


@pytest.mark.parametrize("form", ["closed", "no scheme", "bad port"])
def test_the_url_is_never_printed_or_stored(broken, webhook, monkeypatch, form):
    with Webhook() as gone:
        urls = {"closed": gone.url, "no scheme": gone.url[7:], "bad port": f"http://127.0.0.1:x/{SECRET}"}
    monkeypatch.setenv("SLACK_WEBHOOK_URL", urls[form])
    outcome = broken.alert(20, "--json")
    assert outcome.code == 2
    assert SECRET not in outcome.text + repr(incident_views.incidents(broken.monitor()))


def test_without_a_webhook_it_prints_and_an_open_incident_is_sent_once_there_is_one(broken, monkeypatch):
    outcome = broken.alert(20)
    assert outcome.code == 1
    assert "has no rows yet" in outcome.out
    assert "No Slack webhook is set" in outcome.out
    with Webhook() as later:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", later.url)
        broken.alert(20)
    assert len(later.accepted) == 1


def test_connecting_slack_late_does_not_replay_old_incidents(project, monkeypatch):
    project.watch(volumes([100] * 20 + [0] + [100] * 20))
    for number in (20, 21):
        project.alert(number)
    with Webhook() as later:
        monkeypatch.setenv("SLACK_WEBHOOK_URL", later.url)
        assert project.alert(40).code == 0
    assert later.requests == []


def test_the_heartbeat_follows_a_complete_run_only(broken, webhook, monkeypatch):
    with Webhook() as heartbeat:
        monkeypatch.setenv("HEALTHLIB_HEARTBEAT_URL", heartbeat.url)
        broken.alert(20, "--dry-run")
        webhook.answers = [(403, {}, "action_prohibited")]
        broken.alert(20)
        assert heartbeat.requests == []
        broken.alert(20)
        assert len(heartbeat.requests) == 1


def test_a_broken_config_is_told_to_slack(project, webhook):
    project.configure("[tabels.orders]")
    assert project.alert(0).code == 2
    assert "Did you mean 'tables'?" in webhook.texts[0]


@pytest.mark.real_history
def test_two_runs_at_once_send_once(broken, webhook):
    broken.watch(volumes([100] * 20 + [0]))
    runs = [soak.start(broken.path, "alert", 20) for _ in range(3)]
    assert [run.wait() for run in runs] == [1, 1, 1]
    assert len(webhook.accepted) == 1


@contextmanager
def held_by_another_process(path):
    program = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", program, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        yield


@pytest.mark.real_history
def test_a_locked_history_is_told_to_slack_and_nothing_is_lost(broken, webhook):
    broken.alert(19)
    with held_by_another_process(broken.folder / "data" / "history.duckdb"):
        outcome = broken.alert(20)
    assert outcome.code == 2
    assert "stayed locked" in outcome.err
    assert webhook.texts[0].startswith("healthlib could not run")
    assert broken.alert(20).code == 1
    assert webhook.texts[1].startswith("orders is late")


@pytest.mark.real_history
def test_the_job_writes_while_a_dashboard_reads_throughout(project, webhook):
    project.watch(volumes([100] * 20 + [0, 100]))
    project.alert(19)
    stop, seen = threading.Event(), []

    def read():
        while not stop.is_set():
            seen.append(status.overview(project.monitor(morning_after(19))).tables[0].summary.judged_day)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        codes = [soak.start(project.path, "alert", number).wait() for number in (20, 21)]
    finally:
        stop.set()
        reader.join()
    assert codes == [1, 0]
    assert seen == sorted(seen)
    assert day(20) in seen


@pytest.mark.real_history
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.parametrize("room", [0, 2000, 12_000])
def test_a_full_disk_loses_nothing(project, webhook, room):
    """The limit on file size stands in for a full disk: writes past it fail."""
    project.watch(volumes([100] * 20 + [0]))
    project.alert(19)
    before = project.run("history", "--json").json
    program = (
        "import resource, signal, sys; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); from healthlib.cli import main;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room})); main(sys.argv[1:])"
    )
    arguments = ["alert", "--config", project.path, "--now", morning_after(20)]
    full = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert full.returncode == 2
    assert "Traceback" not in full.stderr
    assert project.run("history", "--json").json[: len(before)] == before
    assert project.alert(20).code == 1
    assert sum(text.startswith("orders is late") for text in webhook.texts) == 1


@pytest.mark.full
def test_kills_at_random_points_lose_nothing(tmp_path):
    result = soak.soak(tmp_path, kills=5, seed=1)
    assert (result.kills, result.lost_days, result.lost_messages, result.unexplained_repeats) == (5, 0, 0, 0)
    assert result.messages >= 2


@pytest.mark.full
def test_an_upgrade_that_is_killed_loses_nothing(tmp_path):
    result = soak.soak_upgrade(tmp_path, 1, kills_per_stage=1, seed=1, stages=["converting"])
    assert result == soak.UpgradeResult(kills=result.kills) and result.kills["converting"] == 1


@pytest.mark.real_history
def test_a_newer_history_is_refused_untouched(broken):
    broken.alert(19)
    path = broken.folder / "data" / "history.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("UPDATE healthlib_format SET version = 99")
    before = path.read_bytes()
    for arguments in (["alert"], ["profile"], ["history"], ["label", "incident", "--table", "orders", "--day", day(1)]):
        outcome = broken.run(*arguments)
        assert outcome.code == 2
        assert "Upgrade healthlib" in outcome.err
    assert path.read_bytes() == before


def test_a_history_of_format_1_opens_whole(project):
    """The fixture is never made again: it is what users of the first release have."""
    old_history.unpack(1, project.folder)
    rows = project.run("history", "--table", "orders", "--json").json
    assert [each["num_rows"] for each in rows if each["column_name"] == "id"] == [100] * 20 + [30, 100, 0]
    assert [
        each["day"] for each in project.run("backtest", "--json").json["findings"] if each["metric"] == "row_count"
    ] == [
        str(day(20)),
        str(day(22)),
    ]
    monitor = project.monitor(morning_after(22))
    assert [(each.day, each.kind, each.note) for each in triage.labels(monitor)] == [
        (day(20), "incident", "half a load")
    ]
    assert [(each.until, each.check) for each in triage.mutes(monitor)] == [(day(40), "email")]
    found = [(each.incident.day, len(each.deliveries), len(each.unsent)) for each in incident_views.incidents(monitor)]
    assert found == [(day(22), 0, 1), (day(20), 2, 0)]
    assert status.overview(monitor).tables[0].health == "alert"
