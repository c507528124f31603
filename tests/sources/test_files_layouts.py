"""What people type into a file is read, and a layout that is not one table of rows is named."""

import pandas as pd
import pytest

from healthlib.errors import SourceError
from tests.support.files import read
from tests.support.project import morning_after


@pytest.mark.parametrize(
    ("text", "settings", "column", "values"),
    [
        ("m,v\nDec/25,1\nJan/26,2\nFeb/26,3\n", {"time_column": "m"}, "m", ["2025-12-01", "2026-01-01", "2026-02-01"]),
        ("m,v\nFeb/25,1\n", {"time_column": "m", "date_format": "%b/%y"}, "m", ["2025-02-01"]),
        ("w,v\n2026-W02,1\n", {"time_column": "w", "date_format": "%G-W%V"}, "w", ["2026-01-05"]),
        (
            "Back to index,Prices,\nKey,A1X,B2Y\nday,oil,gas\n2026-02-24,1.5,2\n2026-02-25,2.5,3\n",
            {},
            "oil",
            [1.5, 2.5],
        ),
        ("a,b,c\nx,new,ask\ny,old,later\nz,1,2\n", {}, "a", ["x", "y", "z"]),
        ("m,v\nDec 2025,1\nYear 2025,1\nJan 2026,2\n", {"time_column": "m"}, "m", ["2025-12-01", None, "2026-01-01"]),
        ("n,x\n" + "1,a\n" * 9 + "\nn,x\n2,b\n", {}, "n", [1] * 9 + [2]),
        ("x,n\na,1\nb,2\n\nx,n\nc,3\n", {}, "n", [1, 2, 3]),
        ("day,n\n2026-02-24,1\n\n\ufeffday,n\n2026-02-25,2\n", {}, "n", [1, 2]),
        ("day,n\nTotal,7\n\nday,n\n2026-02-24,7\n", {}, "n", [7]),
        ("Day,N,M\ndate,int,dec\nday,n,m\n2026-02-24,7,8\n", {}, "n", [7]),
        ("From,To\n2026-02-01,2026-02-28\n\nday,n\n2026-02-24,7\n", {}, "n", [7]),
        ("1,provisional\n2,rounded\n3,revised\n\nday,n\n2026-02-24,7\n", {}, "n", [7]),
        ("item,n\nRent:,5\nFood:,2\n401,4\nGas:,1\nWater:,3\n", {}, "n", [5, 2, 4, 1, 3]),
        ("item,n,m\nRent:,5,1\nFood:,2,1\n,unaudited,\n", {}, "n", [5, 2]),
        ("From,To\n2026-02-01,2026-02-28\n\nOpening,Closing\n1,8\n\nday,n,a,b\n2026-02-24,7,1,1\n", {}, "n", [7]),
        ("Report,Sales\nRows,1\nDate,2026-02-25\n\nshop,n\na,7\n", {}, "n", [7]),
        ("Account,Holder\n123,Ann\n124,Bob\n\nday,n\n2026-02-24,7\n", {"time_column": "day"}, "n", [7]),
        ("Account,Holder\n123,Ann\n124,Bob\n\nday,n\n2026-02-24,7\n", {"header_row": 5}, "n", [7]),
        ("Sales\n2026-02-01\n2026-02-25\n\nday,n\n2026-02-24,7\n", {}, "n", [7]),
        ("n,x\n\n2,b\n\nnone yet,c\n\n4,d\n", {}, "x", ["b", "c", "d"]),
        ("x,y,n\na,b,1\n\nc,d,\ne,f,2\n", {}, "x", ["a", "c", "e"]),
        ("x,n\n" + "a,1\n" * 9 + "\nb,TBD\nc,2\n", {}, "x", [*"a" * 9, "b", "c"]),
        ("sku,name,size\nA1,cap,M\n1002,hat,L\n\nB1,sock,S\nB2,shoe,42\nB3,tie,M\n", {}, "size", [*"MLS", "42", "M"]),
        ("n,m\n" + "1,2\n" * 9 + "\n\ufeffn,m\n3,4\n", {}, "n", [1] * 9 + [3]),
        ("day,w,h\n\n,kg,cm\n2026-02-01,1,2\n2026-02-02,3,4\n", {}, "w", [1, 3]),
        ("n,m,k\n" + "1,2,3\n" * 9 + "\nMarch,(early),\n4,5,6\n", {}, "k", [3] * 9 + [None, 6]),
        ("n,m,k\n" + "1,2,3\n" * 9 + "\nNotes,all shops,\nTotal,18,\n", {}, "m", [2] * 9),
        ("x,n,m\r\r\n" + "a,1,2\r\r\n" * 9 + "b,absent,late\r\r\nc,3,4\r\r\n", {}, "x", [*"a" * 9, "b", "c"]),
        ("\n".join(["x,w,h\nname,kg,cm\n" + "a,1,2\n" * 9] * 2), {"header_row": 1}, "x", ["name", *"a" * 9] * 2),
        ("n,m,k\n" + "1,2,3\n" * 9 + "\nSource:,ONS,\nVersion,2,\n", {}, "k", [3] * 9 + [None] * 2),
        ("n,x\n1,+ €5\n2,- €3\n3,€4\n", {}, "x", [5, -3, 4]),
        ("n,x\n1,-$ 220.00\n2,$ 5.50\n", {}, "x", [-220, 5.5]),
        ("n,x,y\n1\t,\t,a\n2\t,b,a\n3\t,c,a\n", {}, "x", [None, "b", "c"]),
        ("n,x,y\n1\t,\t,a\n2\t,b,a\n3\t,c,a\n", {}, "n", [1, 2, 3]),
        ('n\tx\n1\t"Heroes" live\n2\tLow\n', {}, "x", ['"Heroes" live', "Low"]),
    ],
)
def test_what_people_type_is_read(tmp_path, text, settings, column, values):
    assert read(tmp_path, text, **settings).values[column] == values


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "day,v\n" + "".join(f"{n} {month} 2026,1\n" for month in ("Jan", "Fev", "Mar") for n in (1, 2, 3)),
            "not English",
        ),
        ("day,v\nFeb/25,1\nFeb/26,2\nFeb/27,3\n", "0 of 3 values"),
        ("day,v\nJan 15,1\nFeb 15,2\nMar 15,3\n", "0 of 3 values"),
        ("day,v\n13-Jan-26,1\n14-Jan-26,1\n13-Fev-26,2\n14-Fev-26,2\n13-Mar-26,3\n", "not English"),
        ('n\tx\n1\t"12" pipe"\n2\t"5"\n', "text after a closing quote"),
        ("item,2026-01-01,2026-02-01,2026-03-01\na,1,2,3\n", "a column for each date"),
        ("day,v\n2026-02-24,1\n\nregion,manager,target\nnorth,x,5\n", "several tables: another begins in row 4"),
        ("day,v,w\n2026-02-24,1,2\n\nregion,target\nnorth,5\n", "several tables: another begins in row 4"),
        ("day,v\n" + "2026-02-24,1\n" * 9 + "\nregion,target\nnorth,5\n", "several tables: another begins in row 12"),
        ("day,v\r\n2026-02-24,1\r\n,\r\nReturns,\r\nday,lost\r\n2026-02-24,5\r\n", "another begins in row 5"),
        ("Sales\n\nday;v\n" + "2026-02-24;1\n" * 9 + "\nv;day\n5;2026-02-25\n", "another begins in row 14"),
        ("day,v\r" + "2026-02-24,1\r" * 9 + "\rReturns,February\r\rarea,lost\rnorth,5\r", "begins in row 14"),
        ("day,v\n2026-02-24,1\n2026-02-25,2\n\nday,lost\n2026-02-24,5\n", "begins in row 5.* header_row .* to 5"),
        ("Account,Holder\n123,Ann\n124,Bob\n\nday,town\n2026-02-24,Rome\n", "begins in row 5"),
        ("day,v\n" + "2026-02-24,1\n" * 75 + "\nday,a,b,c\n2026-02-24,1,2,3\n", "begins in row 78"),
        ("shop,town\n" + "".join(f"s{x},t{x}\n" for x in "abcdefghi") + "\nsold,lost\n1,3\n2,4\nBy,Ann\n", "in row 12"),
        (("day,w,h\n" + "2026-02-24,1,2\n" * 20 + "\n") * 2 + "area,boss,lost\nnorth,x,5\n", "begins in row 45"),
        ("Day:,Sold:\n" + "2026-02-24,1\n" * 9 + "\nMin,Max,Mean,Sum\n1,1,1,9\n", "begins in row 12"),
        ("Sales,2026-03-01\n\nday,v\n" + "2026-02-24,1\n" * 9 + "\nMin,Max,Mean,Sum\n1,1,1,9\n", "begins in row 14"),
        ("shop,sold\n" + "a,1\n" * 9 + "\nshop,lost\na,3\n", "begins in row 12"),
        ("shop,sold\n" + "a,1\n" * 9 + "\narea,sold\na,3\n", "begins in row 12"),
        ("shop,town\n" + "".join(f"s{x},t{x}\n" for x in "abcdefghi") + "\nsold,lost\n1,3\n", "begins in row 12"),
        ("day,v\n\n" + "2026-02-24,1\n" * 9 + "\nday,lost\n2026-02-24,5\n", "begins in row 13"),
        ("day,v\n" + "2026-02-24,1\n" * 8 + "2026-02-25,\n\nmonth,owner\n2026-02-01,x\n", "begins in row 12"),
    ],
)
def test_a_layout_that_cannot_be_read_is_named(tmp_path, text, said):
    with pytest.raises(SourceError, match=said):
        read(tmp_path, text, **{"time_column": "day"} if text.startswith("day") else {})


def _saved(folder, file, title, rows, rest):
    """A table of so many rows, an empty row and the rest, as a CSV file or on a sheet."""
    lines = [*title, "day,n,m", *["2026-02-24,1,2"] * rows, "", *rest.split("\n")]
    if file.endswith("csv"):
        (folder / file).write_text("\n".join(lines) + "\n")
    else:
        cells = [f"{line},,".split(",")[:3] for line in lines]
        pd.DataFrame(cells).to_excel(folder / file, index=False, header=False)
    return read(folder, file=file)


@pytest.mark.parametrize("file", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(("title", "rows"), [((), 20), (("Sales", ""), 1)])
@pytest.mark.parametrize(
    ("rest", "rows_before"),
    [
        ("day,lost,won\n2026-02-24,5,6", 0),
        ("day,lost,won\n\n2026-02-24,5,6", 0),
        ("day,lost,won\n,kg,kg\n2026-02-24,5,6", 0),
        ("Day:,lost,\n2026-02-24,5,", 0),
        ("# orders,lost,won\n4,5,6", 0),
        ("area,lost,won\nTotal,5,6\nnorth,5,6", 0),
        ("area,lost,\nnorth,5,\nsouth,6,\neast,7,", 0),
        ("event,date," + "\nsale,2026-03-01," * 6, 0),
        ("Total orders,Total sales,Returns\n5,6,7", 0),
        ("Returns:,,\nday,lost,won\n2026-02-24,5,6", 1),
        ("Total,20,40\nday,lost,won\n2026-02-24,5,6", 1),
    ],
)
def test_a_second_table_is_named_by_its_row_of_names(tmp_path, file, title, rows, rest, rows_before):
    with pytest.raises(SourceError, match=f"another begins in row {len(title) + rows + 3 + rows_before}\\."):
        _saved(tmp_path, file, title, rows, rest)


@pytest.mark.parametrize("file", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize(
    "rest",
    [
        "Source,ONS,\nNotes,2026-02-25,",
        "Prepared by,Ann,\nDate,2026-02-25,\nRows,20,\nVersion,2,",
        "Notes,,\np,provisional,\n1,rounded,",
        "Summary,sold,lost\nTotal,20,40",
        "Currency:,EUR\nOpening:,100.00\nClosing:,120.00\nRows:,20",
        "# query,sales\n# rows,20\n# seconds,3\n# errors,0",
        "Report,Sales,\nDate,2026-02-25,\n\nday,n,m",
    ],
)
def test_notes_are_no_second_table(tmp_path, file, rest):
    assert [x for x in _saved(tmp_path, file, (), 20, rest).values["m"] if x is not None] == [2] * 20


@pytest.mark.parametrize("file", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("end", ["", ","])
def test_labelled_figures_under_a_table_are_no_rows(tmp_path, file, end):
    found = _saved(tmp_path, file, (), 20, f"Currency:,EUR{end}\nOpening:,100.00{end}\nClosing:,120.00{end}")
    assert found.values["n"] == [1] * 20 and "3 rows of totals or notes are left out" in found.notes


@pytest.mark.parametrize("title", ["", "Sales\n\n"])
def test_a_row_of_any_kind_of_space_is_empty(tmp_path, title):
    spaces = "".join(f'"{each}",\n' for each in map(chr, range(0x3001)) if each.isspace())
    assert read(tmp_path, f"{title}n,x\n1,a\n{spaces}2,b\n{spaces}").values == {"n": [1, 2], "x": ["a", "b"]}


def test_a_colon_in_a_column_of_words_is_data(tmp_path):
    assert read(tmp_path, "subject,n\nHello,1\nRe:,2\nFwd:,3\n").values["n"] == [1, 2, 3]


def test_add_names_a_second_table_on_a_sheet(project):
    rows = [["day", "n"], *[["2026-02-24", 1]] * 9, ["", ""], ["area", "lost"], ["north", 5]]
    pd.DataFrame(rows).to_excel(project.folder / "t.xlsx", index=False, header=False)
    outcome = project.run("add", project.folder / "t.xlsx", "--now", morning_after(0))
    assert outcome.code == 2 and "several tables: another begins in row 12" in outcome.text


def test_a_sheet_with_two_tables_is_not_passed_over(tmp_path):
    rows = [["day", "n"], *[["2026-02-24", 1]] * 9]
    sheets = {"Jan": rows, "Feb": [["day", "lost"], *rows[1:3], ["", ""], rows[0], ["2026-02-25", 2]]}
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, cells in sheets.items():
            pd.DataFrame(cells).to_excel(book, sheet_name=name, index=False, header=False)
    with pytest.raises(SourceError, match="another begins in row 5"):
        read(tmp_path, file="t.xlsx")


def test_a_legend_under_two_columns_is_no_second_table(tmp_path):
    text = "day,n\n" + "2026-02-24,1\n" * 20 + "\nSource,ONS\nNotes,2026-02-25\n"
    assert [x for x in read(tmp_path, text).values["n"] if x is not None] == [1] * 20


@pytest.mark.parametrize("names", ["Jan 2025,Feb 2025,Mar 2025", "Jan-25,Feb-25,Mar-25", "Q1 2025,Q2 2025,Q3 2025"])
def test_add_says_why_months_as_columns_are_watched_whole(project, names):
    (project.folder / "t.csv").write_text(f"item,{names}\na,1,2,3\nb,4,5,6\n")
    assert "periods are columns" in project.run("add", project.folder / "t.csv", "--now", morning_after(0)).text


def test_two_mistyped_months_are_two_rows_with_no_day(tmp_path):
    text = "day,n\n" + "02 March 2026,1\n" * 500 + "03 Mrach 2026,1\n04 Marhc 2026,1\n05 March 2026,1\n"
    assert read(tmp_path, text, time_column="day").values["day"].count(None) == 2
