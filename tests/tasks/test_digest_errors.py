"""A check that cannot run is in every digest while that lasts."""

from datetime import UTC, datetime

import pytest

from healthlib.model.findings import Finding
from healthlib.model.incidents import Incident, Mute
from healthlib.model.reasons import Reason
from healthlib.model.verdicts import Status, Verdict
from healthlib.tasks.digest.digesting import digest
from tests.support.project import day, morning_after

FINDING = Verdict("orders", day(0), "amount", "null_rate", "auto", Status.ALERT, Reason.text("amount was 50% empty."))
FAILURE = Verdict(
    "orders", day(0), None, "failure", "key", Status.ERROR, Reason.text("healthlib failed with KeyError.")
)


@pytest.mark.parametrize("findings", [(FINDING, FAILURE), (FAILURE, FINDING), (FAILURE,), (FINDING,)])
@pytest.mark.parametrize("state", ["loud", "muted", "explained"])
def test_an_open_error_is_told_once_in_each_digest(project, findings, state):
    project.configure('[tables.orders]\nfile = "orders.csv"\ntime_column = "day"')
    at = datetime(2026, 3, 3, tzinfo=UTC)
    records = [
        Finding.of(finding, at, incident="key", is_open=True, rank=rank) for rank, finding in enumerate(findings)
    ]
    records.append(Incident("orders", "key", day(0), day(0), at, cause="raw" if state == "explained" else None))
    if state == "muted":
        records.append(Mute("orders", day(99)))
    project.monitor().history.write(records)
    for number in (0, 30):
        [message] = digest(project.monitor(morning_after(number)), None, 7, dry_run=True).messages.values()
        assert message.preview.count(FAILURE.message) == findings.count(FAILURE)
