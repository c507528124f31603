"""`add` pins the types of a text file's columns, so that no later file changes how they are read."""

import tomllib

import pandas as pd
import pytest

from healthlib.errors import ConfigError
from tests.support.files import column, read
from tests.support.project import day, morning_after


def added(project, target, last):
    outcome = project.run("add", project.folder / target, "--now", morning_after(last))
    assert outcome.code == 0, outcome.text
    [table] = tomllib.loads(project.path.read_text())["tables"].values()
    return table


def test_add_pins_what_the_values_show_and_no_more(project):
    rows = "".join(f"{day(n)},{n}.5,0{n},web,true,{day(n + 1)},01/02/2026,\n" for n in range(20))
    (project.folder / "t.csv").write_text(f"day,amount,zip,channel,gift,sent,unclear,note\n{rows}")
    wanted = {"amount": "number", "channel": "text", "gift": "boolean", "sent": "time"}
    assert added(project, "t.csv", 19)["types"] == wanted


def test_codes_that_happen_to_be_all_digits_one_day_are_no_change_of_type(project):
    def export(number, codes):
        rows = "".join(f"{day(number)},{code}\n" for code in codes * 10)
        (project.folder / "t.csv").write_text(f"day,code\n{rows}")

    export(0, ["A1", "17", "B2"])
    project.run("add", project.folder / "t.csv", "--time-column", "day", "--live", "--now", morning_after(0))
    export(1, ["11", "17", "22"])
    project.run("profile", "--now", morning_after(1))
    monitor = project.monitor()
    profiles = monitor.history.profiles(monitor.config.table("t"))
    assert [x.type for each in profiles if each.row_count for x in each.columns if x.name == "code"] == ["text"] * 2


def test_a_wrong_type_does_not_become_the_usual_one_by_lasting(project):
    def export(number, amount):
        (project.folder / f"t/{day(number)}.csv").write_text("day,amount\n" + f"{day(number)},{amount}\n" * 20)

    (project.folder / "t").mkdir()
    for number in range(5):
        export(number, 3)
    added(project, "t", 4)
    for number in range(5, 15):
        export(number, "about three")
        project.run("profile", "--now", morning_after(number))
    export(15, 4)
    project.run("profile", "--now", morning_after(15))
    monitor = project.monitor()
    profiles = monitor.history.profiles(monitor.config.table("t"))
    types = [x.type for each in profiles if each.row_count for x in each.columns if x.name == "amount"]
    assert types == ["number"] * 5 + ["text"] * 10 + ["number"]


def test_a_pin_in_any_letter_case_keeps_digits_as_text(tmp_path):
    assert column(tmp_path, ["10115", "80331"], types={"X": "Text"}).values["x"] == ["10115", "80331"]


def test_a_pinned_column_with_no_values_keeps_its_type(tmp_path):
    assert column(tmp_path, ["", ""], types={"x": "number"}).types["x"] == "number"


def test_words_in_a_pinned_column_are_a_change_of_type_and_not_empty(tmp_path):
    cells = [f"code {n}" for n in range(30)] + ["5"] * 70
    found = column(tmp_path, cells, types={"x": "number"})
    assert (found.types["x"], found.values["x"]) == ("text", cells)


def test_a_mistyped_name_or_type_is_told(project):
    with pytest.raises(ConfigError, match="number"):
        read(project.folder, "amount,n\n1,2\n", types={"amount": "float"})
    project.configure('[tables.t]\nfile = "t.csv"\ntypes = { amuont = "text" }')
    assert "Did you mean 'amount'?" in project.run("config", "check").out


def test_types_that_cannot_apply_are_told(project):
    pd.DataFrame({"zip": [1, 2]}).to_parquet(project.folder / "t.parquet")
    project.configure('[tables.t]\nfile = "t.parquet"\ntypes = { zip = "text" }')
    assert "types is ignored" in project.run("config", "check").out


def test_add_does_not_pin_a_fault(project):
    rows = "".join(f"{day(n)},{'ERR' if n == 7 else n},1\n" for n in range(20) for _ in range(10))
    (project.folder / "t.csv").write_text(f"day,amount,n\n{rows}")
    assert added(project, "t.csv", 19)["types"] == {"n": "number"}


def test_types_under_defaults_are_left_to_apply(project):
    project.configure('[defaults]\ntypes = { phone = "text" }')
    (project.folder / "t.csv").write_text("day,n\n" + "".join(f"{day(n)},1\n" for n in range(20)))
    assert "types" not in added(project, "t.csv", 19)


def test_a_watched_file_is_like_its_copy_whatever_is_pinned(project):
    for name in "tu":
        (project.folder / f"{name}.csv").write_text("id,zip\n1,01067\n2,10115\n")
    project.configure('[tables.t]\nfile = "t.csv"\ntypes = { zip = "text" }')
    assert project.run("diff", "t", project.folder / "u.csv").code == 0


def test_a_query_sees_the_text_of_a_column_that_has_changed_for_good(tmp_path):
    for number in range(12):
        (tmp_path / f"{number:02}.csv").write_text("n,customer\n" + f"1,{'C' if number > 2 else ''}7\n" * 5)
    assert read(tmp_path, file="*.csv", types={"customer": "number"}).values["customer"] == ["7"] * 15 + ["C7"] * 45
