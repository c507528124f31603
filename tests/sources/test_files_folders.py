"""Folders: their partitions, the files that are not data, odd files, and what a daily run reads."""

import json
import uuid

import pandas as pd
import pytest

from healthlib.errors import SourceError
from healthlib.model.tables import Remembered
from healthlib.sources.files.store import Store
from tests.support.files import read, source_of
from tests.support.project import day, morning_after, orders

DAYS = 20


def save(frame, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.suffix == ".jsonl":
        file.write_text("\n".join(json.dumps(row, default=str) for row in frame.to_dict("records")))
    else:
        {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}[file.suffix](file, index=False)


class Folder:
    """A file a day, of 40 rows."""

    def __init__(self, project, monkeypatch, ending):
        self.project, self.ending, self.frame = project, ending, orders([40] * (DAYS + 5)).drop(columns="email")
        self.fetched, fetch = [], Store.fetch
        monkeypatch.setattr(
            Store,
            "fetch",
            lambda store, files, to: self.fetched.extend(x.path for x in files) or fetch(store, files, to),
        )

    def start(self, settings=""):
        for number in range(DAYS):
            if not self.file(number).exists():
                self.write(number)
        self.project.configure(f'[tables.orders]\nfile = "orders"\ntime_column = "day"\n{settings}')
        return self.alert(DAYS - 1)

    def file(self, number):
        return self.project.folder / f"orders/{day(number)}.{self.ending}"

    def write(self, number, **columns):
        save(self.frame[self.frame["day"] == day(number)].assign(**columns), self.file(number))

    def alert(self, number):
        self.fetched.clear()
        return self.project.alert(number, "--json")

    def profile(self, number):
        self.fetched.clear()
        outcome = self.project.run("profile", "--now", morning_after(number))
        assert outcome.code == 0, outcome.text

    def days_read(self):
        return [number for number in range(DAYS + 5) for path in self.fetched if path == str(self.file(number))]

    def stored(self, column):
        monitor = self.project.monitor()
        profiles = monitor.history.profiles(monitor.config.table("orders"))
        return {(each.day - day(0)).days: x for each in profiles for x in each.columns if x.name == column}


@pytest.fixture(params=["csv", "parquet"])
def folder(request, project, monkeypatch):
    return Folder(project, monkeypatch, request.param)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("path", "column"), [("dt={0}", "dt"), ("dt={0:%Y%m%d}", "dt"), ("year={0.year}/month={0:%m}/day={0.day}", "date")]
)
def test_partitions_give_columns_and_a_day(tmp_path, ending, path, column):
    for number, place in enumerate(["S%C3%A3o Paulo", "__HIVE_DEFAULT_PARTITION__"]):
        save(
            pd.DataFrame({"n": [number], "m": "x"}), tmp_path / f"t/{path.format(day(number))}/city={place}/0.{ending}"
        )
    found = read(tmp_path, file="t", time_column=column).values
    assert (found["n"], found[column], found["city"]) == ([0, 1], [str(day(0)), str(day(1))], ["São Paulo", None])


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_add_takes_the_day_from_the_folders(project, ending):
    for number in range(5):
        name = f"t/year=2026/month=3/day={day(number).day}/part-0.{ending}"
        save(pd.DataFrame({"n": range(number + 1), "kind": "a"}), project.folder / name)
    outcome = project.run("add", project.folder / "t", "--now", morning_after(4))
    assert "Read 5 files." in outcome.text and "Time column: date." in outcome.text
    rows = project.run("history", "--json").json
    assert [row["num_rows"] for row in rows if row["column_name"] == "n"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_folder_never_replaces_a_files_own_column(tmp_path, ending):
    times = pd.to_datetime(["2026-03-01 23:30", None])
    save(pd.DataFrame({"Event_Time": times, "n": 1}), tmp_path / f"t/event_time=2026-03-02/0.{ending}")
    save(pd.DataFrame({"n": [2]}), tmp_path / f"t/event_time=2026-03-03/0.{ending}")
    found = read(tmp_path, file=f"t/*/*.{ending}").values
    assert found == {"Event_Time": ["2026-03-01 23:30:00", None, "2026-03-03 00:00:00"], "n": [1, 1, 2]}


@pytest.mark.parametrize("pattern", ["_t", "_t/**/*.csv", "_t/**/*"])
def test_hidden_and_unfinished_files_are_skipped(tmp_path, pattern):
    names = ["_temporary/0/a.csv", ".staging/a.csv", "_a.csv", "~$a.csv", "a.tmp.csv", "a.csv.part", "a.csv._COPYING_"]
    for name in [*names, "_SUCCESS", ".a.csv.crc", "_shard=1/a.part1.csv"]:
        (file := tmp_path / "_t" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"name,n\n{name},1\n")
    found = read(tmp_path, file=pattern)
    assert found.values["name"] == ["_shard=1/a.part1.csv"] and "hidden or unfinished: 4 files" in found.notes
    assert read(tmp_path, file="_t/_a*.csv").values["name"] == ["_a.csv"]


def test_files_with_other_endings_are_counted(tmp_path):
    save(pd.DataFrame({"n": [1], "m": "x"}), tmp_path / "t/1.csv")
    (tmp_path / "t/2.csv.zip").write_bytes(b"PK")
    assert "Skipped for an ending that is not read: 1 file" in read(tmp_path, file="t").notes


def test_each_json_file_has_only_its_own_columns(tmp_path):
    save(pd.DataFrame({"dt": [day(5)], "user": [{"id": 1}]}), tmp_path / f"t/dt={day(0)}/0.jsonl")
    save(pd.DataFrame({"user": [{"id": 2}]}), tmp_path / f"t/dt={day(1)}/0.jsonl")
    found = read(tmp_path, file="t").values
    assert (found["dt"], found["user.id"]) == ([str(day(5)), str(day(1))], [1, 2])
    save(pd.DataFrame({"order": [1], "amount": [3]}), tmp_path / "u/orders.jsonl")
    save(pd.DataFrame({"user": [1], "plan": ["x"]}), tmp_path / "u/users.jsonl")
    assert "not one table" in read(tmp_path, file="u").notes


def test_a_folder_whose_name_is_no_day(tmp_path):
    for number, name in enumerate(["2026-02-27", "2026-02-28", "2026-02-30", "unknown"]):
        save(pd.DataFrame({"n": [number]}), tmp_path / f"t/dt={name}/0.parquet")
    assert read(tmp_path, file="t").values["dt"] == ["2026-02-27", "2026-02-28", None, None]


def test_unrelated_files_are_not_one_table(project):
    (folder := project.folder / "exports").mkdir()
    (folder / "customers.csv").write_text("id,name,created_at\n1,Ann,2026-03-02\n")
    (folder / "orders.csv").write_text("id,amount,created_at\n1,5,2026-03-02\n")
    outcome = project.run("add", folder, "--now", morning_after(0))
    assert outcome.code == 2 and "orders.csv has other columns than customers.csv" in outcome.text
    assert not project.path.exists()


@pytest.mark.parametrize("ids", ["numbers", "text"])
def test_a_daily_run_reads_only_new_and_changed_files(folder, ids):
    if ids == "text":
        folder.frame["id"] = [str(uuid.uuid5(uuid.NAMESPACE_OID, str(each))) for each in folder.frame["id"]]
    assert folder.start('key = ["id"]\nmax_age = "3d"').code == 0 and folder.days_read() == list(range(DAYS))
    folder.write(DAYS)
    # Nothing is remembered of keys that are text, so any file may hold one again.
    assert folder.alert(DAYS).code == 0 and folder.days_read() == ([DAYS] if ids == "numbers" else [*range(DAYS + 1)])
    assert str(folder.frame["id"][0]) not in str(folder.project.monitor().history.get(Remembered)) or ids == "numbers"

    folder.write(3, amount=7.5)
    folder.write(DAYS + 1)
    folder.profile(DAYS + 1)
    assert folder.days_read() == ([3, DAYS + 1] if ids == "numbers" else [*range(DAYS + 2)])
    assert folder.stored("amount")[3].max == "7.5"

    folder.write(DAYS + 2, id=[*folder.frame["id"][200:230], *folder.frame["id"][-10:]])
    findings = folder.alert(DAYS + 2).json["findings"]
    assert [each["value"] for each in findings if each["metric"] == "reused_keys"] == [30]


def test_a_file_that_is_gone_has_lost_its_rows(folder):
    folder.start()
    folder.file(7).unlink()
    folder.write(DAYS)
    assert [each["metric"] for each in folder.alert(DAYS).json["findings"]] == ["lost_rows"]
    assert folder.stored("id")[7].metrics["cardinality"] == 40


def test_a_query_sees_the_files_that_the_run_did_not_need(folder):
    folder.start('[[checks]]\nname = "n"\ntable = "orders"\nsql = "select count(id) from orders"\nalert_if = "> 800"')
    folder.write(DAYS)
    assert [each["value"] for each in folder.alert(DAYS).json["findings"]] == [40 * (DAYS + 1)]


def test_times_that_change_in_a_recent_file_are_measured(folder):
    folder.frame["seen"] = pd.Timestamp("2026-03-01 10:00")
    folder.start()
    folder.write(DAYS - 1, seen=pd.Timestamp("2026-03-01 11:00"))
    folder.alert(DAYS - 1)
    assert folder.stored("seen")[DAYS - 1].max == "2026-03-01 11:00:00"


def test_todays_file_is_read_like_the_earlier_ones(project, monkeypatch):
    folder = Folder(project, monkeypatch, "csv")
    (project.folder / "orders").mkdir()

    def write(number, rest):
        folder.file(number).write_text(f"day;zip;code;amount;rate\n{day(number):%d/%m/%Y};{rest}\n")

    for number in range(DAYS):
        write(number, "01067;A1;2,5;0,5")
    folder.start()
    (project.folder / "orders/late.csv").write_text(f"day;zip;code;amount;rate\n{day(30):%d/%m/%Y};10115;17;1.250;1\n")
    folder.profile(30)
    assert folder.fetched == [str(project.folder / "orders/late.csv")]
    last, first = ({x: folder.stored(x)[number] for x in ("zip", "code", "amount", "rate")} for number in (30, 0))
    assert [(x.type, x.kind) for x in last.values()] == [(x.type, x.kind) for x in first.values()]
    assert last["amount"].max == "1250.0"


def test_another_type_in_an_old_file_concerns_its_day_alone(folder):
    folder.write(16, amount=[f"about {n}" for n in range(40)])
    assert folder.start().code == 0
    kinds = {number: column.kind for number, column in folder.stored("amount").items()}
    assert kinds == dict.fromkeys(range(DAYS), "float") | {16: "text"}
    found = folder.project.run("backtest", "--now", morning_after(DAYS - 1), "--json").out
    assert "amount changed its type" in found and str(day(16)) in found


def test_another_type_in_a_new_file_is_a_finding_until_it_is_repaired(folder):
    folder.start()
    folder.write(DAYS, amount="12 or so")
    assert "amount changed its type" in folder.alert(DAYS).out
    folder.write(DAYS)
    folder.write(DAYS + 1)
    assert folder.alert(DAYS + 1).code == 0
    assert {column.kind for column in folder.stored("amount").values()} == {"float"}


def spoil(file):
    file.write_bytes(file.read_bytes()[:-30] + b',"cut')


@pytest.mark.parametrize("folder", ["csv", "jsonl", "xlsx", "parquet"], indirect=True)
def test_a_file_that_cannot_be_read_concerns_its_day_alone(folder):
    folder.write(4)
    spoil(folder.file(4))
    assert folder.start().code == 0
    assert {number for number, column in folder.stored("day").items() if column.error} == {4}
    folder.write(DAYS)
    spoil(folder.file(DAYS))
    outcome = folder.alert(DAYS)
    assert outcome.code and folder.file(DAYS).name in outcome.out and "being written" in outcome.out
    folder.write(4)
    folder.write(DAYS)
    assert folder.alert(DAYS).code == 0
    assert {(x.error, x.metrics["cardinality"]) for x in folder.stored("day").values()} == {(None, 1)}


def test_a_file_that_is_being_written_again_loses_nothing(folder):
    folder.start()
    before = folder.stored("amount")
    spoil(folder.file(DAYS - 1))
    folder.write(DAYS)
    outcome = folder.alert(DAYS)
    assert (outcome.code, outcome.json["findings"]) == (2, []) and folder.file(DAYS - 1).name in outcome.out
    after = folder.stored("amount")
    assert after.pop(DAYS).metrics["cardinality"] > 30 and after == before
    folder.write(DAYS - 1)
    assert folder.alert(DAYS).code == 0


def test_a_table_that_is_measured_whole_needs_all_of_its_files(folder):
    folder.start()
    folder.project.configure('[tables.orders]\nfile = "orders"')
    spoil(folder.file(2))
    outcome = folder.alert(DAYS)
    assert outcome.code == 2 and folder.file(2).name in outcome.out


def test_a_file_that_changes_as_it_is_read(tmp_path, monkeypatch):
    def fetch(store, files, to):
        (tmp_path / "t.csv").write_text('a,b\n1,"half')
        return [tmp_path / "t.csv"]

    monkeypatch.setattr(Store, "fetch", fetch)
    with pytest.raises(SourceError, match=r"t\.csv is being written"):
        read(tmp_path, "a,b\n")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a,n\nx,1.5\n", "a;n\nx;1,125\n"),
        ("a;n\nx;1,5\n", "a,n\nx,1.125\n"),
        ("a;n\nx;1,5\n", 'a,n\nx,"1,125"\n'),
        ("a;n\nx;1,5\n", "a;n\nx;1,125\n"),
        ("a\tn\nx\t1,5\n", "a\tn\nx\t1,125\n"),
    ],
)
def test_another_files_decimal_mark_settles_no_thousand(tmp_path, first, second):
    (tmp_path / "1.csv").write_text(first)
    (tmp_path / "2.csv").write_text(second)
    with source_of(tmp_path, "*.csv") as source:
        assert source.describe().faults[None].startswith("In 2.csv, 'n' has numbers written like 1")
    assert read(tmp_path, file="*.csv").values["n"] == [1.5]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a,n\nx,1.5\n", "a,n\nx,1.125\n"),
        ("a;n\nx;1,5\n", "a;n\nx;1,125\nx;0,125\n"),
        ("a;n\n2,5;1,5\n", "a;n\n2,5;1,125\n"),
    ],
)
def test_a_file_that_can_be_read_by_itself_is_not_doubted(tmp_path, first, second):
    (tmp_path / "1.csv").write_text(first)
    (tmp_path / "2.csv").write_text(second)
    assert read(tmp_path, file="*.csv").values["n"][:2] == [1.5, 1.125]


@pytest.mark.parametrize(
    ("first", "second"), [('a,n\nx,"1,234,567"\n', 'a,n\nx,"2,234"\n'), ("a;n\nx;1.234.567\n", "a;n\nx;2.234\n")]
)
def test_thousands_that_fit_the_separator_follow_the_other_files(tmp_path, first, second):
    (tmp_path / "1.csv").write_text(first)
    (tmp_path / "2.csv").write_text(second)
    assert read(tmp_path, file="*.csv").values["n"] == [1_234_567, 2_234]


@pytest.mark.parametrize("is_there_at_first", [False, True])
def test_a_day_whose_numbers_are_ambiguous_is_an_error_until_decimal_is_set(project, is_there_at_first):
    def write(number, decimals):
        lines = [f"{day(number)};{3 + row % 5},{decimals}" for row in range(12)]
        (project.folder / f"sales/{day(number)}.csv").write_text("\n".join(["day;price", *lines, ""]))

    def highest():
        rows = project.run("history", "--json").json
        return {row["partition_date"]: row["max_value"] for row in rows if row["column_name"] == "price"}

    (project.folder / "sales").mkdir()
    for number in range(6):
        write(number, "45")
    if is_there_at_first:
        write(6, "450")
    project.run("add", project.folder / "sales", "--now", morning_after(5))
    write(6, "450")
    outcome = project.alert(6, "--json")
    [error] = outcome.json["errors"]
    assert (outcome.code, error["day"], outcome.json["findings"]) == (2, str(day(6)), [])
    assert f"In {day(6)}.csv, 'price' has numbers written like 1,234" in error["message"]
    assert (highest()[str(day(5))], highest()[str(day(6))], project.alert(6).code) == ("7.45", None, 2)
    project.configure(project.path.read_text() + 'decimal = ","\n')
    assert (project.alert(6).code, highest()[str(day(6))]) == (0, "7.45")


@pytest.mark.parametrize("settings", [{}, {"decimal": "."}])
def test_a_file_that_shows_the_other_mark_gives_no_thousands(tmp_path, settings):
    (tmp_path / "1.csv").write_text("a;n\nx;1,250\n" + "x;1.5\n" * 20)
    (tmp_path / "2.csv").write_text("a;n\nx;3,5\nx;1,125\n" + "x;7\n" * 20)
    found = read(tmp_path, file="*.csv", **settings)
    assert set(found.values["n"]) == {1250, 1.5, 7, None} and 'the decimal mark ","' in found.notes


@pytest.mark.parametrize("file", ["orders.parquet", "*.parquet"])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_times_in_nanoseconds(project, file, zone):
    times = pd.Timestamp(day(0), tz=zone) + pd.to_timedelta([5, 86_400 * 10**9 - 1, 86_400 * 10**9 + 7], "ns")
    for name in ("orders", "more"):
        project.save(pd.DataFrame({"day": times, "paid_at": times}), name)
    project.configure(f'[tables.orders]\nfile = "{file}"\ntime_column = "day"\nmax_age = "3d"')
    assert project.alert(1).code == 0
    stored = project.run("history", "--json").json
    assert [row["num_rows"] for row in stored if row["column_name"] == "paid_at"] == ([4, 2] if "*" in file else [2, 1])
