"""What an earlier release stored, and this one would not, leaves the history."""

import base64
import json

import numpy as np
import pytest

from healthlib.history import owners
from healthlib.model.tables import Remembered
from healthlib.privacy import figures
from tests.support import old_history
from tests.support.project import day, morning_after, orders

pytestmark = pytest.mark.real_history


def holds(project, text):
    return text.encode() in (project.folder / "data/history.duckdb").read_bytes() or text in stored(project)


def stored(project):
    """As it is, and not brought up to date."""
    return str(list(project.monitor().history.store.everything()))


def test_a_column_that_the_lists_now_know_leaves_the_stored_days(project, monkeypatch):
    frame = orders([40] * 29).assign(Diagnose=["Asthma", "Epilepsie"] * 580, wages=np.arange(1160) % 7 + 987_650)
    frame.loc[[*range(1000, 1160, 16)], "Diagnose"] = "Morbus Crohn"
    project.watch(frame)
    with monkeypatch.context() as patch:
        patch.setattr(figures, "sounds_personal", lambda name, kind: False)
        patch.setattr(owners, "EDITION", 0)
        assert "Morbus" in project.alert(28, "--json").text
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
    [remembered] = project.monitor().history.get(Remembered)
    assert [file[-1] for file in remembered.contents["files"].values()] == [["text", None]] * 8

    project.save(frame[frame.day == day(8)], "calls/8")
    assert [
        each["value"] for each in project.alert(8, "--json").json["findings"] if each["metric"] == "reused_keys"
    ] == [5]


@pytest.mark.parametrize("keys", [["text", None], ["text", None, base64.b64encode(b"digests of keys").decode()]])
def test_the_upgrade_drops_an_index_that_has_digests(project, keys):
    state = {
        "table": "calls",
        "definition": "a",
        "full_name": "calls",
        "role": "target",
        "profiled_at": morning_after(0),
    }
    inventory = {"table": "calls", "key": "a", "latest": str(day(0)), "remembered": {"files": {"f": ["stamp", keys]}}}
    rows = [("table", "calls", "", None, json.dumps(state)), ("inventory", "calls", "a", None, json.dumps(inventory))]
    (project.folder / "data").mkdir()
    old_history.write_to_file(project.folder / "data/history.duckdb", 2, rows)
    project.configure('[tables.calls]\nfile = "calls"\ntime_column = "day"')
    project.run("history")
    assert holds(project, "stamp") == (len(keys) == 2) and not holds(project, "ZGlnZXN0")
