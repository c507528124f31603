"""Files as people save them give what the clean file gives, or a message that names the cause."""

import gzip
import json
from datetime import date, datetime, timedelta

import openpyxl
import pandas as pd
import pytest

from healthlib.errors import ConfigError, LimitError, MissingTableError, SourceError
from healthlib.sources.files.text import bytes as text_bytes
from tests.support.files import read, source_of
from tests.support.project import orders

HEADER = "day,city,amount\n"
BODY = '2026-02-24,München,1234.5\n2026-02-25,"Köln, Süd",7.25\n2026-02-26,Orléans €,\n'
CLEAN = HEADER + BODY
VALUES = {
    "day": ["2026-02-24", "2026-02-25", "2026-02-26"],
    "city": ["München", "Köln, Süd", "Orléans €"],
    "amount": [1234.5, 7.25, None],
}
RECORDS = [dict(zip(VALUES, row, strict=True)) for row in zip(*VALUES.values(), strict=True)]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)

SAVED = {
    "clean": CLEAN,
    "german": "day;city;amount\n24.02.2026;München;1.234,50\n25.02.2026;Köln, Süd;7,25\n26.02.2026;Orléans €;\n",
    "tabs": CLEAN.replace(",", "\t").replace("Köln\t", "Köln,"),
    "hint for Excel": "sep=|\r\n" + CLEAN.replace(",", "|").replace("Köln|", "Köln,"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "byte-order mark and quotes": CLEAN.replace("day", '"day"').encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "spaces": CLEAN.replace(",", ", ").replace(",  ", ",\u00a0").replace("5\n", "5 \n"),
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "bare title": "Sales report\n\n" + CLEAN,
    "details of the export": "Exported:,2026-03-01\nBy:,Finance\n" + CLEAN,
    "names of groups": "Order,,Money\n" + CLEAN,
    "comment": "# made today, by hand, sorry\n" + CLEAN,
    "units": HEADER + ",,EUR\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "bare footer": CLEAN + "\n(3 rows)\n",
    "padded footer": CLEAN + "Confidential,,\n",
    "totals": CLEAN + "Total,,1241.75\nPrinted on Monday,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header that ends in a separator": CLEAN.replace("amount", "amount,"),
    "last cells left off": CLEAN.replace("€,", "€"),
    "single quotes": "'day','city','amount'\n" + BODY.replace('"', "'").replace("München", "'München'"),
    "MySQL's empty value": CLEAN.replace("€,", "€,\\N"),
    "legend": CLEAN + "Legend,,\nn/d,not available,\nest.,estimated,\n",
    "joined files": CLEAN.replace("2026-02-26", HEADER + "2026-02-26"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_csv_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content, time_column="day").values == VALUES


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("t.CSV.gz", gzip.compress(CLEAN.encode())),
        ("t.csv.gz", gzip.compress(("Title\n" + CLEAN).encode("cp1252"))),
        ("it's [1] *?.csv", CLEAN),
        ("t.jsonl", LINES),
        ("t.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("t.ndjson", LINES.encode("utf-16")),
        ("t.jsonl", LINES.encode("cp1252")),
        ("t.jsonl.gz", gzip.compress(LINES.encode())),
        ("t.xls", CLEAN),
        ("t.XLS", CLEAN.replace(",", "\t").replace("Köln\t", "Köln,").encode("utf-16")),
        ("t.json", json.dumps(RECORDS, indent=2)),
        ("t.json", json.dumps(RECORDS, indent=2).encode("utf-16")),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_formats_and_names(tmp_path, file, content):
    (tmp_path / "it's 1 ab.csv").write_text("other\n1\n")
    assert read(tmp_path, content, file).values == VALUES


def test_what_is_left_out_is_told(tmp_path):
    assert "2 rows of totals or notes" in read(tmp_path, SAVED["totals"]).notes
    assert "taken from row 3" in read(tmp_path, SAVED["padded title"]).notes
    assert "1 value has a space" in read(tmp_path, CLEAN.replace("München", "München ")).notes
    assert read(tmp_path, CLEAN).notes == ""


@pytest.mark.parametrize(
    ("content", "last"),
    [
        ("name,amount\nAnn,1\nJohn Smith,\n", "John Smith"),
        ("kind,amount\nweb,1\nTotal,5\n", "Total"),
        ("day,a,b\n2026-02-24,1,2\n2026-02-25,,\n", "2026-02-25"),
        ("name\nAnn\nJohn Smith\n", "John Smith"),
        ("name,city\nAnn,Rome\n\nBob,Oslo\n", "Bob"),
        ("name,amount\nAnn,N/A\nBob,1\n", "Bob"),
    ],
)
def test_rows_that_only_look_like_furniture_are_data(tmp_path, content, last):
    first_column = next(iter(read(tmp_path, content).values.values()))
    assert (len(first_column), first_column[-1]) == (2, last)


@pytest.mark.parametrize(
    "text",
    [
        "name,signed_up\nann,pending\nbob,2026-01-01\ncy,2026-01-02\ndi,2026-01-03\n",
        "name,signed_up\nbob,2026-01-01\ncy,2026-01-02\nann,pending\n",
        "signed_up,name\n2026-01-01,bob\n2026-01-02,cy\npending,ann\n",
        ",name,score\nx,ann,none yet\ny,bob,5\nz,cy,7\n",
        "name,city,plan\nann,Rome,pro\nbob,Oslo,free\nMary Jane,,\n",
        "name,city,plan\nann,Rome,pro\nbob,Oslo,free\nMary Jane\n",
        "item,price\nPen,2\nInk,3\nAverage Joe Mug,\n",
        "item,brand,price\nPen,Bic,2\nInk,Lamy,3\nTotal Recall,,9\n",
        "id,name\n1,a\n2,b\nX3,\n",
        "id,name,city,plan\n1,a,Rome,pro\n2,b,Oslo,free\nguest,d,,\n",
        "id,name,city,plan\n1,a,Rome,pro\n2,b,Oslo,free\nguest,,,\nTotal Recall,d,,\n",
    ],
)
def test_a_row_that_could_be_data_is_data(tmp_path, text):
    header, *rows = text.splitlines()
    found = read(tmp_path, text)
    assert [name for name in found.values if name[0] != "("] == header.strip(",").split(",")
    assert {len(values) for values in found.values.values()} == {len(rows)} and "left out" not in found.notes


@pytest.mark.parametrize("total", ["Total;;1.205,75", "Summe;EUR;1.205,75", "Source: the till;;", "\nConfidential"])
def test_a_total_under_text_is_known_by_its_sum(tmp_path, total):
    found = read(tmp_path, f"item;unit;price\nPen;EUR;2,50\nInk;EUR;3,25\nDesk;EUR;1.200,00\n{total}\n")
    assert found.values["price"] == [2.5, 3.25, 1200] and "1 row of totals or notes is left out" in found.notes


def test_a_column_of_zeros_makes_no_row_a_total(tmp_path):
    found = read(tmp_path, "item,discount\nPen,0\nInk,0\nAverage Joe Mug,0\n")
    assert found.values["item"] == ["Pen", "Ink", "Average Joe Mug"]


def test_what_cells_hold_is_not_taken_for_the_delimiter(tmp_path):
    assert read(tmp_path, 'id,t\n1,"a;b\nc;d\ne;f\ng;h"\n2,x\n').values == {
        "id": [1, 2],
        "t": ["a;b\nc;d\ne;f\ng;h", "x"],
    }
    assert read(tmp_path, "id\tw, h, d\n1\ta, b, c\n").values == {"id": [1], "w, h, d": ["a, b, c"]}


@pytest.mark.parametrize("header", ["\ufeffid,n", '\ufeff"id","n"', "id, n"])
def test_exports_that_were_joined(tmp_path, header):
    assert read(tmp_path, f"{header}\na,1\n{header}\nb,2\n").values == {"id": ["a", "b"], "n": [1, 2]}


def test_an_unbreakable_space_far_down(tmp_path):
    assert set(read(tmp_path, "a,b\n" + "x,1\n" * 130_000 + "x\u00a0,1\n").values["a"]) == {"x"}


def test_short_rows_are_filled_and_counted(tmp_path):
    found = read(tmp_path, "date,item,qty,note\n2026-03-02,pen,1,gift\n2026-03-02,ink,2\n2026-03-03,nib\n")
    assert (found.values["qty"], found.values["note"]) == ([1, 2, None], ["gift", None, None])
    assert "2 rows end early, from line 3" in found.notes


@pytest.mark.parametrize("settings", [{}, {"header_row": 0}, {"time_column": "column1"}])
def test_a_file_with_no_header(tmp_path, settings):
    found = read(tmp_path, '16.03.2026;"Bakery";-3,80;EUR\n17.03.2026;"Rent";-800,00;EUR\n', **settings).values
    assert list(found.values()) == [["2026-03-16", "2026-03-17"], ["Bakery", "Rent"], [-3.8, -800], ["EUR"] * 2]
    assert list(found) == ["column1", "column2", "column3", "column4"]


@pytest.mark.parametrize("settings", [{"time_column": "day"}, {"header_row": 2}])
def test_a_header_that_was_lost_is_not_replaced_by_a_row(tmp_path, settings):
    with pytest.raises(SourceError, match="should hold the column names"):
        read(tmp_path, BODY, **settings)


@pytest.mark.parametrize("row", [2, 3])
@pytest.mark.parametrize("line", ["ann{0},Rome{0},{0}", "ann{0},Rome{0},pro{0}", "ann{0},Rome{0},"])
def test_a_title_that_has_gone_makes_no_row_the_header(tmp_path, row, line):
    text = "name,city,n\n" + "".join(line.format(number) + "\n" for number in range(5))
    assert list(read(tmp_path, "Sales\n" * (row - 1) + text, header_row=row).values) == ["name", "city", "n"]
    with pytest.raises(SourceError, match=f"header_row is {row}.* row 1 like the column names") as caught:
        read(tmp_path, text, header_row=row)
    assert "ann" not in str(caught.value) and "Rome" not in str(caught.value)


def test_header_row_overrules_a_caption_as_wide_as_the_table(tmp_path):
    assert read(tmp_path, "Report,Sales\nname,n\nann,1\n", header_row=2).values == {"name": ["ann"], "n": [1]}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("export", [{"data": RECORDS}, {"count": 3, "errors": [], "reply": {"docs": RECORDS}}])
def test_the_records_in_an_export_of_one_object(tmp_path, export, indent):
    (tmp_path / "u.json").write_text('{"data": []}')
    (tmp_path / "t.json").write_text(json.dumps(export, indent=indent))
    found = read(tmp_path, file="*.json")
    assert found.values == VALUES and "The array of records in it is read" in found.notes


def test_one_record_with_an_array_is_no_export(tmp_path):
    order = '{"day": "2026-02-24", "items": [{"n": 1}, {"n": 2}]}'
    assert read(tmp_path, order, "t.jsonl").values["day"] == ["2026-02-24"]
    assert read(tmp_path, order, "t.json", time_column="day").values["day"] == ["2026-02-24"]
    with pytest.raises(SourceError, match="one object with 2 arrays of records"):
        read(tmp_path, json.dumps({"a": RECORDS, "b": RECORDS}), "t.json")


@pytest.mark.parametrize(("filler", "title"), [(0, ""), (0, "Products\n\n"), (30_000, "")])
def test_backslashes_as_mysql_writes_them(tmp_path, filler, title):
    rows = '1,"24\\" screen"\n2,\\N\n3,"C:\\\\"\n4,"say \\"a, b\\""\n'
    found = read(tmp_path, f"{title}id,name\n" + '0,"filler"\n' * filler + rows).values
    assert found["name"][filler:] == ['24" screen', None, "C:\\", 'say "a, b"']


def test_a_backslash_before_a_closing_quote_is_no_escape(tmp_path):
    assert read(tmp_path, 'path,n\n"C:\\",1\n"D:\\x\\",2\n').values["path"] == ["C:\\", "D:\\x\\"]
    assert read(tmp_path, "n,x\n1,NULL\n2,\\N\n", null_values=["NULL"]).values["x"] == [None, "\\N"]


def test_sheets_that_continue_each_other(tmp_path):
    months = {name: [[date(2026, n, 1 + d), 10 * n + d] for d in range(7)] for n, name in enumerate(["Jan", "Feb"], 1)}
    book = openpyxl.Workbook()
    for name, rows in (months | {"Copy of Jan": months["Jan"], "March": []}).items():
        sheet = book.create_sheet(name)
        for row in [["day", "n"], *rows]:
            sheet.append(row)
    book.create_sheet("Rates").append(["currency", "rate"])
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path, file="t.xlsx").values["n"] == [*range(10, 17), *range(20, 27)]
    assert read(tmp_path, file="t.xlsx", sheet="Feb").values["n"] == [*range(20, 27)]


def test_a_caption_as_wide_as_the_table(tmp_path):
    expected = {"day": ["2026-02-25"], "n": [1]}
    assert read(tmp_path, "Report,Sales\n\nday,n\n2026-02-25,1\n").values == expected
    assert read(tmp_path, "Report,Sales\nday,n\n2026-02-25,1\n", time_column="day").values == expected


def test_json_numbers_have_a_point_whatever_the_setting(tmp_path):
    found = read(tmp_path, '{"a": 1.234, "b": "1,234"}\n{"a": 2}', "t.jsonl", decimal=",")
    assert found.values == {"a": [1.234, 2], "b": [1.234, None]}


def test_odd_names_are_kept_apart(tmp_path):
    found = read(tmp_path, ',a,A,"say ""x""",file,rowid\n0,1,2,3,4,5\n').values
    assert found == {"(column 1)": [0], "a": [1], "A (2)": [2], 'say "x"': [3], "file": [4], "rowid": [5]}


def test_settings_overrule_the_guesses(tmp_path):
    found = read(tmp_path, "a b\n1 2\n7:8\n3:4\n", header_row=3, delimiter=":")
    assert found.values == {"7": [3], "8": [4]}
    with pytest.raises(ConfigError, match="one character"):
        read(tmp_path, CLEAN, delimiter="||")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("t.csv", CLEAN + "2026-02-27,Köln, Nord,1\n", "Line 5 of t.csv has 4 cells, and the header has 3"),
        ("t.csv", CLEAN + "2026-02-27,1\n", "Line 5 of t.csv has 2 cells"),
        ("t.csv", HEADER + "stray\n" + BODY, "Line 2 of t.csv has 1 cell,"),
        ("t.csv", CLEAN + '2026-02-27,"Bonn,1\n2026-02-28,Ulm,2\n', "Line 5 of t.csv has a quote"),
        ("t.csv", "1,München\n2,Köln\n", "should hold the column names.* or to 0 if there is none"),
        ("t.csv", CLEAN + "2026-02-27,Bo", "last line of t.csv is cut short. If the file is being written"),
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n1,x\n".encode("utf-16-le"), "is not text"),
        ("t.csv", bytes(range(256)) * 4, "is not text"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-20], "cut short"),
        ("t.jsonl", LINES + '{"day": \n', "Line 4 of t.jsonl is not valid JSON"),
        ("t.jsonl", LINES + "[1]\n", "Line 4 of t.jsonl holds something other"),
        ("t.xlsx", b"PK\x03\x04" + CLEAN.encode(), "as a workbook"),
        ("t.parquet", CLEAN, "t.parquet is not a whole Parquet file"),
        ("t.pdf", CLEAN, "Cannot tell the format"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_the_cause(tmp_path, file, content, message):
    with pytest.raises(SourceError, match=message):
        read(tmp_path, content, file)


@pytest.mark.parametrize(("file", "line"), [("t.csv.gz", "{0},x{0}\n"), ("t.jsonl.gz", '{{"n": {0}}}\n')])
def test_a_long_gzip_file_that_is_cut_short_is_refused(tmp_path, file, line):
    text = "n,x\n" * ("csv" in file) + "".join(map(line.format, range(100_000)))
    packed = gzip.compress(text.encode(), compresslevel=1)
    for cut in (4, 8, len(packed) // 5):
        with pytest.raises(SourceError, match="cut short"):
            read(tmp_path, packed[:-cut], file)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(LimitError, match="5,000 columns"):
        read(tmp_path, ",".join(f"c{number}" for number in range(5001)) + "\n")
    for depth in (20, 5000):
        with pytest.raises(LimitError, match="15 levels"):
            read(tmp_path, '{"a":' * depth + "1" + "}" * depth, "t.jsonl")
    monkeypatch.setattr(text_bytes, "MAX_MENDED_BYTES", 50)
    assert read(tmp_path, CLEAN).values == VALUES
    with pytest.raises(LimitError, match="plain UTF-8"):
        read(tmp_path, CLEAN.encode("utf-16"))


def test_a_glob_joins_files_by_column_name(tmp_path):
    folder = tmp_path / "daily [2026]"
    folder.mkdir()
    (folder / "1.csv").write_text("day,id\n2026-02-24,1\nTotal,1\n")
    (folder / "2.csv").write_text("day,id\n2026-02-25,2\n")
    (folder / "3.csv").write_text("ID ;coupon;Day\n3;X;2026-02-26\n")
    (folder / "4.csv").write_text("")
    (folder / "~$3.csv").write_text("a lock file")
    expected = {"day": VALUES["day"], "id": [1, 2, 3], "coupon": [None, None, "X"]}
    for pattern in ("daily [2026]/*.csv", f"{folder}/*.csv", "**/?.csv", "daily [2026]"):
        assert read(tmp_path, file=pattern).values == expected
    assert read(folder, file="*.csv").values == expected
    with pytest.raises(MissingTableError):
        read(tmp_path, file="weekly/*.csv")


def test_parquet_folders_give_their_day(tmp_path):
    for number in (1, 2):
        (folder := tmp_path / f"t/day=2026-02-0{number}").mkdir(parents=True)
        pd.DataFrame({f"x{number}": [number]}).to_parquet(folder / "part [0].parquet")
    found = read(tmp_path, file="t/**/*.parquet", time_column="day").values
    assert found == {"x1": [1, None], "x2": [None, 2], "day": ["2026-02-01", "2026-02-02"]}


def test_json_objects_arrays_and_long_numbers(tmp_path):
    lines = [{"id": 2**70, "user": {"city": "A", "a/b": 1}, "tags": [1]}, {"id": 1, "user": {"city": None}}, {"ID": 2}]
    found = read(tmp_path, "\n".join(map(json.dumps, lines)), "t.jsonl")
    assert found.values["id"] == [2**70, 1, None]
    assert found.values["user.city"] == ["A", None, None]
    assert found.values["user.a/b"] == [1, None, None]
    assert (found.types["user"], found.types["tags"]) == ("object", "array")


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    book.active.append(["Figures are provisional"])
    sheet = book.create_sheet("Sales")
    rows = [
        ["Sales"],
        [],
        ["day", "at", "zip", "rate", "paid"],
        [date(2026, 2, 24), datetime(2026, 2, 24, 10, 30), "01234", 1.234, True],
        ["25.02.2026", datetime(2026, 2, 25), "10115", 950, False],
        ["Total", None, None, 951.234],
    ]
    for row in rows:
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    expected = {
        "day": ["2026-02-24", "2026-02-25"],
        "at": ["2026-02-24 10:30:00", "2026-02-25 00:00:00"],
        "zip": ["01234", "10115"],
        "rate": [1.234, 950],
        "paid": [True, False],
    }
    assert read(tmp_path, file="t.xlsx").values == expected
    assert read(tmp_path, file="t.xlsx", sheet="sales", decimal=",").values == expected
    with pytest.raises(SourceError, match="Did you mean 'Sales'"):
        read(tmp_path, file="t.xlsx", sheet="Sale")


def test_a_query_reads_the_file_by_its_name_and_no_other(tmp_path):
    (tmp_path / "t.csv").write_text(SAVED["german"], encoding="utf-8")
    with source_of(tmp_path, "t.csv") as source:

        def ask(sql):
            return source.run_untrusted(sql, timedelta(seconds=20), 5).rows

        assert ask("select sum(amount) from t") == [(1241.75,)]
        for sql in (f"copy t to '{tmp_path}/t.csv'", f"from '{tmp_path}/t.csv'", "drop view t", "from nothing"):
            with pytest.raises(SourceError):
                ask(sql)
        assert ask("select count(*) from t where day > date '2026-02-24'") == [(2,)]
    assert (tmp_path / "t.csv").read_text(encoding="utf-8") == SAVED["german"]


def test_a_query_reads_parquet_where_it_lies_and_cannot_overwrite_it(tmp_path):
    orders([5]).to_parquet(file := tmp_path / "t.parquet")
    saved = file.read_bytes()
    with source_of(tmp_path, "t.parquet") as source:
        assert source.run_untrusted("select count(*) from t", timedelta(seconds=20), 5).rows == [(5,)]
        assert source.run("select count(*) from duckdb_tables()") == [(0,)]
        write = f"copy (select 1) to '{file}' (use_tmp_file false)"
        for sql in (write, f"with x as ({write}) select 1", "set enable_external_access = true"):
            with pytest.raises(SourceError):
                source.run_untrusted(sql, timedelta(seconds=20), 5)
    assert file.read_bytes() == saved
