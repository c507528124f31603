"""A closing says one thing, and is no all-clear beside something that is still wrong."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from healthlib.config import reading
from healthlib.model.days import DayRange
from healthlib.model.findings import Ending
from healthlib.model.incidents import Event, Incident, MessageKind
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify import together
from healthlib.notify.wording import message_of
from tests.support.project import day

NOW = datetime(2026, 3, 25, tzinfo=UTC)
FINDING = Verdict("orders", day(9), None, "row_count", "auto", Status.ALERT, Reason.text("Few rows."))
ALL_CLEAR = ("recovered", "is fine", "new normal", "not broken", "no open incident")
LEFT = {
    "its own days": {"bad_days": (DayRange(day(8), day(8)),)},
    "a missed day": {"missed": (replace(FINDING, day=day(2)),)},
    "a table downstream": {"effects": (replace(FINDING, table="mart"),)},
}


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "healthlib.toml"
    path.write_text('[tables.orders]\nfile = "orders.csv"\ntime_column = "day"\n')
    return reading.load(path)


def closing(ending, bad_days=(), first=FINDING, **more):
    incident = Incident("orders", "key", day(8), day(9), NOW, (first,), (FINDING,), bad_days)
    return Event(MessageKind.RECOVERED, replace(incident, closed_at=NOW, ending=ending), **more)


@pytest.mark.parametrize("ending", Ending)
@pytest.mark.parametrize("left", LEFT)
def test_no_ending_is_an_all_clear_beside_something_wrong(config, ending, left):
    event = closing(ending, **LEFT[left])
    for message in (message_of(event, config), together.message_of([event, event], config)):
        assert (", but " in message.title, message.tone, message.headline) == (True, "warning", message.title)
        assert [words for words in ALL_CLEAR if words in message.preview] == []


def test_a_missed_day_is_among_those_that_are_still_wrong(config):
    message = message_of(closing(Ending.LABELLED, **LEFT["its own days"], **LEFT["a missed day"]), config)
    assert message.title == "orders has a change accepted, but its bad days are not repaired"
    assert (message.lines, message.notes[0]) == ([f"On {day(2)}: Few rows."], f"Still wrong: {day(2)}, {day(8)}.")


def test_a_message_about_many_tables_shows_those_with_something_wrong_first(config):
    events = [closing(Ending.RECOVERED)] * 11 + [closing(Ending.UNREPAIRED, **LEFT["its own days"])]
    message = together.message_of(events, config)
    assert message.title == "12 incidents have ended, but 1 table has something still wrong"
    assert (message.lines[0].endswith(f"Still wrong: {day(8)}"), message.more) == (True, 2)
    assert together.message_of([closing(Ending.CHECKED)] * 2, config).headline == "2 tables can be checked again"


def test_a_closing_tells_of_the_fault_that_has_ended_now(config):
    error = replace(FINDING, status=Status.ERROR, reason=Reason.text("No such file."))
    message = message_of(closing(Ending.LABELLED, first=error), config)
    assert (message.title, message.notes, message.tone) == ("orders is fine again", ["It was: Few rows."], "success")


def test_the_headline_of_missed_days_names_only_those(config):
    missed = (replace(FINDING, day=day(2)), FINDING)
    event = replace(closing(Ending.UNREPAIRED), news=MessageKind.MISSED, missed=missed)
    assert message_of(event, config).headline == f"orders was unwell on {day(2)}, {day(9)}: Few rows."
