"""A history that the last release wrote opens whole, and its tables go on as they would have under that release."""

import json
from collections import Counter

import duckdb
import numpy as np
import pytest

from healthlib.errors import HistoryError
from healthlib.history.duckdb import sql as duckdb_sql
from healthlib.history.store import OldFormatError
from healthlib.migration import measured
from healthlib.model.profiles import DayProfile, Reading
from healthlib.tasks import incident_views, status, triage
from tests.history import test_histories
from tests.support import format_2, old_history
from tests.support.project import day, morning_after

place = test_histories.older_place
VIEWS = "table_health", "table_metrics", "table_findings"


@pytest.fixture
def released(project, place):
    """Its old rows, and what that release's own views show of them."""
    file = old_history.unpack(2, project.folder)
    with duckdb.connect(file, read_only=True) as connection:
        views = {name: connection.sql(f"FROM {name}").to_arrow_table().to_pylist() for name in VIEWS}
    rows = old_history.rows_in(file)
    if place.emulator:
        old_history.write_to_bigquery(place.emulator.client, place.dataset, 2, rows)
    else:
        file.rename(place.path)
    project.path.write_text(f"{place.settings}\n{project.path.read_text()}")
    format_2.load(project.folder, format_2.LAST)
    return rows, views


def bodies(rows, kind):
    return [json.loads(body) for own, *_, body in rows if own == kind]


def rounded(rows):
    def cell(value):
        return float(f"{round(value, 6):.9g}") if isinstance(value, float) else value

    return Counter(tuple((name, cell(value)) for name, value in row.items()) for row in rows)


def test_the_views_show_what_they_did(project, place, released):
    assert project.run("history", "--table", "lost").code == 0
    for name, before in released[1].items():
        assert before and rounded(place.view(name)) == rounded(before), name


def test_nothing_that_was_measured_said_or_sent_is_lost(project, released):
    rows, monitor = released[0], project.monitor(morning_after(format_2.LAST))
    profiles = {(profile.table, str(profile.day)): profile for profile in monitor.history.get(DayProfile)}
    old = bodies(rows, "profile")
    assert len(profiles) == len(old) and any("looks" in body for body in old) and any("before" in body for body in old)
    for body in old:
        versions = profiles[body["table"], body["day"]].versions
        known = [(column.name, column.metrics, column.values) for version in versions for column in version.columns]
        for look in (body, *body.get("looks", ()), *filter(None, [body.get("before")])):
            assert all((x["name"], x.get("metrics", {}), x.get("values")) in known for x in look["columns"])
        assert bool(versions[-1].details) == ("details" in body)
    assert ("recent", str(day(5))) in profiles  # which its source has dropped
    readings = {(x.table, str(x.day), x.value, x.exact) for x in monitor.history.get(Reading)}
    assert readings == {(x["table"], x["day"], x.get("value"), x.get("exact")) for x in bodies(rows, "reading")}
    assert [label.note for label in triage.labels(monitor)] == ["now in cents", "a bad week"]
    assert {(mute.table, mute.check) for mute in triage.mutes(monitor)} == {("muted", None), ("orders", "id")}

    views = incident_views.incidents(monitor)
    still_open = [body["incident"] for body in bodies(rows, "standing") if "incident" in body]
    was = {(x["table"], x["day"], x.get("cause"), x["findings"][0]["message"]) for x in still_open}
    open_now = [view.incident for view in views if view.is_open]
    assert {(x.table, str(x.day), x.cause, x.findings[0].message) for x in open_now} == was
    assert len(views) == len(still_open) + len(bodies(rows, "incident"))
    assert sum(len(view.deliveries) for view in views) == len(bodies(rows, "delivery"))
    assert [view.incident.table for view in views if view.unsent] == ["unsent"]
    healths = {table.table.name: table.health for table in status.overview(monitor).tables}
    assert healths == {body["table"]: body["health"] for body in bodies(rows, "summary")}


def test_its_people_hear_what_they_would_have(project, released, webhook):
    afterwards = json.loads((format_2.FIXTURE / "afterwards.json").read_text())
    for last, expected in afterwards.items():
        format_2.load(project.folder, int(last))
        # An extreme that is under 20 times off is only a notice now.
        expected["findings"] = [finding for finding in expected["findings"] if finding[-1] not in ("min", "max")]
        if expected["statuses"]["orders"] == "warning":  # and so is the table that is built from it, now
            expected["statuses"]["mart"] = "warning"
        assert format_2.heard(project.alert(int(last), "--json").json) == expected, last
    assert len(webhook.accepted) == sum(len(expected["messages"]) for expected in afterwards.values())


def test_an_upgrade_that_stops_halfway_leaves_it_as_it_was(project, place, released, monkeypatch):
    def halfway(tables):
        for number, entry in enumerate(project.monitor().history._convert(tables)):
            if number == 500:
                raise HistoryError("The disk is full.")
            yield entry

    monkeypatch.setattr("healthlib.history.store.BATCH_ROWS", 200)
    store = place.open()
    with store.exclusive(), pytest.raises(HistoryError, match="disk is full"):
        store.upgrade(halfway)
    monkeypatch.setattr("healthlib.history.store.BATCH_ROWS", 10**5)
    with pytest.raises(OldFormatError):
        place.open().read(["labels"], None, None)
    assert sum(map(len, place.open().old_entries())) == len(released[0])
    assert len(project.monitor().history.get(DayProfile)) == len(bodies(released[0], "profile"))
    assert [file.name for file in project.folder.glob("kept.duckdb.*")] in ([], ["kept.duckdb.lock"])


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_a_history_that_lacks_a_new_column_is_read_and_gains_it(project, place, released):
    days = project.monitor().history.get(DayProfile, "lost")
    with duckdb.connect(place.path) as connection:
        connection.execute(
            "ALTER TABLE healthlib_measurements DROP COLUMN padded_count; DROP TABLE healthlib_shapes;"
            "UPDATE healthlib_format SET layout = 'earlier'"
        )
    assert project.monitor().history.get(DayProfile, "lost") == days
    assert project.run("profile", "--table", "recent", "--now", morning_after(format_2.LAST)).code == 0
    with duckdb.connect(place.path) as connection:
        present = duckdb_sql.present_columns(connection)
    assert "padded_count" in present["measurements"] and present["shapes"]


def test_only_a_day_with_repeated_rows_loses_what_seemed_to_determine_what(project):
    days = bodies(old_history.rows_in(old_history.unpack(2, project.folder)), "profile")
    body = next(each for each in days if each.get("details", {}).get("paired"))
    plain, repeated = (
        measured.profile(body | {"metrics": {"repeated_rows": count}}).details.pair_grid for count in (0, 1)
    )
    assert not np.isnan(plain[2]).all() and np.isnan(repeated[2:]).all()
    np.testing.assert_array_equal(plain[:2], repeated[:2])
