"""What a message says, from made-up findings."""

from datetime import UTC, date, datetime

import pytest

from healthlib.config import reading
from healthlib.model.incidents import Event, Incident, MessageKind
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.notify.wording import message_of

FIRST, LAST = date(2026, 3, 2), date(2026, 3, 3)


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "healthlib.toml"
    path.write_text('[tables.orders]\nfile = "orders.csv"\ntime_column = "day"\n')
    return reading.load(path)


def told(config, finding):
    incident = Incident("orders", "key", FIRST, LAST, datetime(2026, 3, 4, tzinfo=UTC), (finding,), (finding,))
    return message_of(Event(MessageKind.OPENED, incident, (finding,)), config)


def commands(config, check, metric):
    finding = Verdict("orders", LAST, None, metric, check, Status.ALERT, Reason.text("Few rows."), since=FIRST)
    return [note.partition(": ")[2] for note in told(config, finding).notes]


def test_a_finding_can_be_marked_for_its_days_or_accepted_from_its_first(config):
    assert commands(config, "auto", "row_count") == [
        "healthlib label expected --table orders --from 2026-03-02 --to 2026-03-03",
        "healthlib label new_normal --table orders --day 2026-03-02",
    ]


def test_lost_rows_can_only_be_accepted(config):
    assert commands(config, "table", "lost_rows") == ["healthlib label new_normal --table orders --day 2026-03-02"]
