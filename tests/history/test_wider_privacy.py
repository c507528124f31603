"""What an earlier release stored, and this one would not, leaves the history."""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest

from healthlib.history import migrations
from healthlib.model.tables import Inventory
from healthlib.privacy import figures
from tests.support.project import day, orders

pytestmark = pytest.mark.real_history


def entries(project):
    return [entry for batch in project.monitor().history.store.whole.everything() for entry in batch]


def holds(project, text):
    in_file = text.encode() in (project.folder / "data/history.duckdb").read_bytes()
    return in_file or any(text in entry.body for entry in entries(project))


def forget_the_scrub(project):
    """An earlier release made no such record for a table without settings."""
    store = project.monitor().history.store.whole
    store.write([replace(entry, body=None) for entry in entries(project) if entry.kind == migrations.SCRUBBED])


@pytest.mark.parametrize("has_record", [True, False])
def test_a_column_that_the_lists_now_know_leaves_the_stored_days(project, monkeypatch, has_record):
    frame = orders([40] * 29).assign(Diagnose=["Asthma", "Epilepsie"] * 580, wages=np.arange(1160) % 7 + 987_650)
    frame.loc[[*range(1000, 1160, 16)], "Diagnose"] = "Morbus Crohn"
    project.watch(frame)
    with monkeypatch.context() as patch:
        patch.setattr(figures, "sounds_personal", lambda name, kind: False)
        patch.setattr(migrations, "EDITION", 0)
        assert "Morbus" in project.alert(28, "--json").text
    if not has_record:
        forget_the_scrub(project)
    secrets = "Epilepsie", "Morbus", "987656"
    assert all(holds(project, each) for each in secrets)
    (project.folder / "orders.parquet").unlink()
    rows = project.run("history", "--json").json
    assert [each["num_rows"] for each in rows if each["column_name"] == "wages"] == [40] * 29
    assert [each for each in secrets if holds(project, each)] == [] and holds(project, "android")


def test_a_folder_keeps_no_digest_of_a_key_and_still_finds_those_that_are_reused(project):
    frame = orders([30] * 9)[["day"]].assign(caller=[f"0{7_700_900_000 + 977 * n}x" for n in range(270)])
    frame.loc[265:, "caller"] = [*frame.caller[:5]]
    (project.folder / "calls").mkdir()
    project.configure('[tables.calls]\nfile = "calls"\ntime_column = "day"\nkey = ["caller"]')
    for number in range(8):
        project.save(frame[frame.day == day(number)], f"calls/{number}")
    project.alert(7)
    [inventory] = project.monitor().history.get(Inventory)
    assert [file[-1] for file in inventory.remembered["files"].values()] == [["text", None]] * 8

    digests, [entry] = (
        base64.b64encode(b"digests of keys").decode(),
        [x for x in entries(project) if x.kind == "inventory"],
    )
    body = json.loads(entry.body)
    for file in body["remembered"]["files"].values():
        file[-1].append(digests)
    project.monitor().history.store.whole.write([replace(entry, body=json.dumps(body))])
    forget_the_scrub(project)
    assert holds(project, digests)
    project.run("history")
    assert not holds(project, digests)

    project.save(frame[frame.day == day(8)], "calls/8")
    assert [
        each["value"] for each in project.alert(8, "--json").json["findings"] if each["metric"] == "reused_keys"
    ] == [5]
