"""A change to what is measured has the stored days measured again, and hides none of them."""

from itertools import combinations

from healthlib.config import load
from tests.support.project import orders

SETTINGS = [
    "",
    *(f'{name} = ["x"]' for name in ("columns", "key", "keep_values", "approximate", "private", "segments")),
    *(f"{name} = []" for name in ("segments", "null_values")),
    *(f'{name} = "\'"' for name in ("quote", "escape", "delimiter", "null_values")),
    "header_row = 1",
    *(f'{name} = ","' for name in ("decimal", "delimiter")),
]


def table_with(folder, *settings):
    (path := folder / "healthlib.toml").write_text(
        "\n".join(['[tables.t]\nfile = "t.csv"\ntime_column = "x"', *settings])
    )
    return load(path).table("t")


def test_no_two_settings_are_taken_for_each_other(tmp_path):
    tables = {setting: table_with(tmp_path, setting) for setting in SETTINGS}
    assert [(a, b) for a, b in combinations(tables, 2) if tables[a].scope == tables[b].scope] == []
    assert len({table.definition for table in tables.values()}) == 1


def test_the_scopes_that_histories_hold_stay_as_they_are(tmp_path):
    assert [table_with(tmp_path, each).scope for each in ("", 'private = ["x"]\nnull_values = ["-"]')] == [
        "9896dbc0a692608f",
        "6ac828017d5e884b",
    ]


def test_a_private_column_that_becomes_a_segment_is_measured_again(project):
    frame = orders([40] * 12)
    project.watch(frame, 'private = ["channel"]')
    project.alert(11)
    project.path.write_text(project.path.read_text().replace("private", "segments"))
    project.alert(11)
    monitor = project.monitor()
    days = monitor.history.profiles(monitor.config.table("orders"))
    stored = [column.values for each in days for column in each.columns if column.name == "channel"]
    assert stored == [rows.channel.value_counts().to_dict() for _, rows in frame.groupby("day")]
