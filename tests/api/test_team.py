"""An orchestrator does from Python what the commands do."""

import pytest

import healthlib
from tests.support.project import day, morning_after, orders


@pytest.fixture
def at(project, webhook):
    project.watch(orders([300] * 40 + [900, 900]), '[slack]\nremind_after = "1d"')
    return lambda number: healthlib.open_project(project.folder, now=morning_after(number))


def test_alert_gives_what_the_command_gives(project, webhook, at):
    assert at(39).alert() and webhook.titles == []
    printed, rehearsed = project.alert(40, "--dry-run", "--json").json, at(40).alert(dry_run=True)
    assert rehearsed.messages.to_dict("records") == printed["messages"] and webhook.titles == []
    assert rehearsed.findings["message"].tolist() == [finding["message"] for finding in printed["findings"]]
    run = at(40).alert("orders")
    assert (bool(run), run.exit_code, run.problems, run.messages["sent"].tolist()) == (False, 1, [], [True])
    assert run.tables["status"].tolist() == ["alert"] and webhook.titles == ["orders is unwell"]
    assert project.alert(40).code == 1 and len(webhook.titles) == 1


def test_what_goes_wrong_with_the_monitor_is_a_problem_or_raises_and_is_told(project, webhook, at):
    (project.folder / "orders.parquet").unlink()
    run = at(39).alert()
    assert run.exit_code == 2 and "orders.parquet" in run.problems[0]
    with pytest.raises(healthlib.HealthlibError, match="Did you mean 'orders'"):
        at(39).alert("order")
    (project.folder / "data" / "history.duckdb").write_text("something else")
    with pytest.raises(healthlib.HealthlibError, match="damaged"):
        at(39).alert()
    assert webhook.titles == ["orders could not be checked", "healthlib could not run"]


def test_labels_mutes_and_acks_are_made_listed_and_undone(project, webhook, at):
    assert [at(number).alert().exit_code for number in (39, 40)] == [0, 1]
    watched = at(40)
    assert watched.ack(by="growth", note="a sale?")["by"].tolist() == watched.ack()["by"].tolist() == ["growth"]
    assert at(41).alert().messages.empty and len(watched.ack(undo=True)) == 1 and watched.ack().empty

    assert watched.mute("orders", day(50), check="row_count")["until"].tolist() == [day(50)]
    assert project.run("mute", "--json", "--now", morning_after(41)).json["mutes"][0]["check"] == "row_count"
    assert at(41).alert().exit_code == 0 and len(watched.mute(undo=True)) == 1 and watched.mute().empty

    saved = at(41).label("expected", first=day(40), last=str(day(41)), note="a sale")
    assert saved["day"].tolist() == watched.label()["day"].tolist() == [day(40), day(41)]
    assert at(41).status(first=day(40))["trust"].tolist() == ["yes"]
    assert len(at(41).label(table=["orders"], day=day(41), undo=True)) == 1 and at(41).alert().exit_code == 1


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda watched: watched.label("expected", "orders"), "Say which days"),
        (lambda watched: watched.label("expected", "orders", day(400)), "pass confirmed=True"),
        (lambda watched: watched.label("expected", day=day(1)), "Say which table"),
        (lambda watched: watched.mute([], day(50)), "The list of tables is empty"),
        (lambda watched: watched.mute("orders"), "Give until"),
        (lambda watched: watched.ack("orders", note="mine"), "Say who"),
    ],
)
def test_a_call_that_could_mean_more_than_was_said_is_refused(project, call, said):
    project.watch(orders([5]), '[tables.other]\nfile = "orders.parquet"')
    with pytest.raises(healthlib.HealthlibError, match=said):
        call(healthlib.open_project(project.folder, now=morning_after(0)))
