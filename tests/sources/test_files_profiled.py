"""A text file is read once, and gives the history that the same rows give in Parquet."""

import tomllib

import pytest

from healthlib.sources.duckdb.source import DuckDBSource
from tests.support.project import day, morning_after, orders


def history(project, file, extra=""):
    project.configure(f'[tables.t]\nfile = "{file}"\ntime_column = "day"\n{extra}')
    outcome = project.run("profile", "--now", morning_after(3))
    assert outcome.code == 0, outcome.text
    return [row | {"table_full_name": ""} for row in project.run("history", "--json").json], outcome.err


def test_every_format_gives_the_history_of_parquet(project):
    frame = orders([30, 0, 25, 40])
    project.save(frame)
    frame.to_csv(project.folder / "a.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    frame.astype({"day": str}).to_json(project.folder / "a.jsonl", orient="records", lines=True)
    frame.to_excel(project.folder / "a.xlsx", index=False)
    expected, _ = history(project, "orders.parquet", "where = 'amount > 12'")
    assert len(expected) == 4 * 5
    for file in ("a.csv", "a.jsonl", "a.xlsx"):
        assert history(project, file, "where = 'amount > 12'")[0] == expected


def test_rows_without_a_readable_time_are_counted(project):
    days = [day(0), day(0), day(1), day(1), day(1), "", "soon", "2026-02-30"]
    (project.folder / "a.csv").write_text("id,Day \n" + "".join(f"{n},{each}\n" for n, each in enumerate(days)))
    rows, remarks = history(project, "a.csv")
    assert [row["num_rows"] for row in rows if row["column_name"] == "id"] == [2, 3, 0, 0]
    assert "3 rows have an empty or unreadable time" in remarks


def test_late_surprises_in_a_column_are_no_schema_finding(project):
    text = "day,n,sparse\n" + "".join(f"{day(number)},{count},\n" for number in range(8) for count in range(200))
    project.configure('[tables.t]\nfile = "a.csv"\ntime_column = "day"')
    for last, more in [(7, ""), (8, f"{day(8)},1.6,5\n{day(8)},N/A,\n{day(8)},oops,\n")]:
        (project.folder / "a.csv").write_text(text + more)
        outcome = project.alert(last, "--json")
        assert (outcome.code, outcome.json["findings"]) == (0, [])


def test_a_clean_csv_is_read_once(project, monkeypatch):
    statements, run = [], DuckDBSource.run
    monkeypatch.setattr(DuckDBSource, "run", lambda self, sql: statements.append(sql) or run(self, sql))
    orders([30] * 4).to_csv(project.folder / "a.csv", index=False)
    history(
        project,
        "a.csv",
        'max_age = "2d"\n[[checks]]\nname = "q"\ntable = "t"\nsql = "select count(*) from t"\nalert_if = "< 1"',
    )
    assert [sql.count("a.csv") for sql in statements if "read_csv" in sql] == [1]


def test_add_reads_once_and_writes_down_the_dialect(project, monkeypatch):
    statements, run = [], DuckDBSource.run
    monkeypatch.setattr(DuckDBSource, "run", lambda self, sql: statements.append(sql) or run(self, sql))

    def export(*numbers, amount):
        rows = "".join(f'{day(number):%d/%m/%Y};"a \\"b\\"";{amount};\\N\n' for number in numbers)
        (project.folder / "a b.csv").write_text(f"Sales\n\nsold;item;amount;note\n{rows}")

    export(*range(30), amount="1,5")
    outcome = project.run("add", f'"{project.folder / "a b.csv"}"', "--now", morning_after(29))
    assert outcome.code == 0 and "Read 1 file." in outcome.text, outcome.text
    assert sum("read_csv" in sql for sql in statements) == 1
    assert tomllib.loads(project.path.read_text())["tables"]["a_b"] == {
        "file": "a b.csv",
        "time_column": "sold",
        "key": ["sold"],
        "date_format": "%d/%m/%Y",
        "decimal": ",",
        "delimiter": ";",
        "header_row": 3,
        "escape": "\\",
        "null_values": ["\\N"],
        "types": {"item": "text", "amount": "number"},
    }
    export(30, amount="1.250")  # by itself, this could be the 4th of January, and one and a quarter
    assert project.run("profile", "--now", morning_after(30)).code == 0
    last = [row for row in project.run("history", "--json").json if row["column_name"] == "amount"][-1]
    assert (last["num_rows"], float(last["max_value"])) == (1, 1250)


@pytest.mark.parametrize("line", ["{0:%Y%m%d};Roma;{1}", "Roma;{0:%Y%m%d};{1}"])
def test_add_knows_a_date_by_its_digits(project, line):
    rows = [line.format(day(number), number % 7) for number in range(20)]
    header = "data;luogo;casi" if line[0] == "{" else "luogo;data;casi"
    (project.folder / "a.csv").write_text("\n".join([header, *rows, "Legenda;;", "nd;non disponibile;", "s;stima;"]))
    assert project.run("add", project.folder / "a.csv", "--now", morning_after(19)).code == 0
    assert project.monitor().config.table("a").time_column == "data"
    assert [row["num_rows"] for row in project.run("history", "--json").json if row["column_name"] == "casi"] == [
        1
    ] * 20
