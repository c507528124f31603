"""Text that is not UTF-8: its encoding is set, or guessed and written down."""

import tomllib

import pytest

from healthlib.errors import ConfigError
from tests.support.files import read
from tests.support.project import day, morning_after


@pytest.mark.parametrize("file", ["t.csv", "t.jsonl"])
@pytest.mark.parametrize(
    ("city", "encoding"),
    [("Москва", "cp1251"), ("Киев", "koi8_r"), ("Αθήνα", "cp1253"), ("חיפה", "cp1255"), ("Wrocław", "cp1250")],
)
def test_another_encoding_is_read_once_it_is_set_and_utf_8_still_is(tmp_path, file, city, encoding):
    header, line = ("n,city\n", "1,{}\n") if file == "t.csv" else ("", '{{"city": "{}"}}\n')
    text = header + line.format("Bonn") * 500 + line.format(city)
    assert "set encoding" in read(tmp_path, text.encode(encoding), file).notes
    for saved in (encoding, "utf-8", "utf-16"):
        assert read(tmp_path, text.encode(saved), file, encoding=encoding).values["city"][-1] == city


@pytest.mark.parametrize(
    ("cities", "encoding"),
    [
        ("東京 大阪 名古屋", "shift_jis"),
        ("北京 上海 广州", "gbk"),
        ("Москва Киев Минск", "cp1251"),
        ("São Köln £5", "cp1252"),
    ],
)
def test_add_writes_down_the_encoding(project, cities, encoding):
    lines = (f"{day(number)},{city}\n" for number in range(20) for city in cities.split())
    (project.folder / "t.csv").write_bytes(("day,city\n" + "".join(lines)).encode(encoding))
    assert project.run("add", project.folder / "t.csv", "--now", morning_after(19)).code == 0
    written = tomllib.loads(project.path.read_text())["tables"]["t"]
    assert ("encoding" in written) == (encoding != "cp1252")  # which is assumed, so its note should stay
    for setting in (written.get("encoding"), None):
        assert read(project.folder, encoding=setting).values["city"][:3] == cities.split()


def test_a_guess_looks_at_the_lines_that_are_not_ascii(tmp_path):
    text = "n,city\n" + "1,Bonn\n" * 5000 + "2,Москва Киев Минск\n" + "1,Bonn\n" * 700
    assert "Москва Киев Минск" in read(tmp_path, text.encode("cp1251")).values["city"]


@pytest.mark.parametrize("name", ["klingon", "rot13", "hex"])
def test_an_unknown_encoding_is_named(tmp_path, name):
    with pytest.raises(ConfigError, match="is no encoding"):
        read(tmp_path, "a,b\n1,2\n", encoding=name)


@pytest.mark.parametrize("city", ["Þórður", "þýðing", "päätös", "Conceição", "¿Qué?", "5 m³", "«été»", "Größe", "ÆØ"])
def test_western_words_are_windows_1252(tmp_path, city):
    found = read(tmp_path, f"n,city\n1,{city}\n".encode("cp1252"))
    assert found.values["city"] == [city] and "read as Windows-1252" in found.notes


def test_an_accent_far_down_a_windows_file(tmp_path):
    text = "n,city\n" + "1,Bonn\n" * 60_000 + "2,Köln\n"
    assert read(tmp_path, text.encode("cp1252")).values["city"][-2:] == ["Bonn", "Köln"]


@pytest.mark.parametrize("words", ["créé payé livré", "ÉTÉ HIVER", "Ö O W", "päätös", "«été»", "£5 €3", "ÅS BØ ÅL"])
def test_many_rows_of_a_few_western_words_are_windows_1252(tmp_path, words):
    values = words.split() * 30
    text = "n,x\n" + "".join(f"{number},{value}\n" for number, value in enumerate(values))
    assert read(tmp_path, text.encode("cp1252")).values["x"] == values


def _orders(cities):
    rows = (
        f"{day(number % 28)},{number},{city},paid,mobile app,user{number}@example.com,EUR,standard delivery\n"
        for number, city in enumerate(cities)
    )
    return "day,id,city,status,channel,email,currency,shipping\n" + "".join(rows)


@pytest.mark.parametrize(
    ("cities", "encoding"),
    [
        ("Москва Казань Новосибирск Екатеринбург", "cp1251"),
        ("北京 上海 广州 深圳", "gbk"),
        ("東京 大阪 名古屋 さいたま", "shift_jis"),
        ("Αθήνα Θεσσαλονίκη Πάτρα Ηράκλειο", "cp1253"),
    ],
)
def test_another_script_in_one_column_of_many(tmp_path, cities, encoding):
    values = cities.split() * 30
    assert read(tmp_path, _orders(values).encode(encoding)).values["city"] == values


@pytest.mark.parametrize("odd", ["«\xa0été\xa0»", "déjà…”", "€€€", "æøå"])
def test_a_few_odd_values_leave_a_western_file_western(tmp_path, odd):
    values = ["Besançon", "Orléans", "Saint-Étienne", "Nîmes", "Angoulême"] * 20 + [odd] * 10
    text = "n,city\n" + "".join(f"{number},{value}\n" for number, value in enumerate(values))
    assert read(tmp_path, text.encode("cp1252")).values["city"] == [value.replace("\xa0", " ") for value in values]


@pytest.mark.parametrize("bands", ["€ €€ €€€", "£ ££ £££"])
def test_price_bands_are_windows_1252(tmp_path, bands):
    values = bands.split() * 30
    assert read(tmp_path, _orders(values).encode("cp1252")).values["city"] == values


@pytest.mark.parametrize("usual", ["It’s fine", "£5.00", "José"])
@pytest.mark.parametrize("stray", ["Paris – Nord", "O’Brien", "Größe", "Jos\ufffd"])
def test_stray_utf_8_leaves_a_western_file_western(tmp_path, usual, stray):
    values = [usual] * 3 + [stray.encode().decode("cp1252")] * 3
    assert read(tmp_path, _orders(values).encode("cp1252")).values["city"] == values


def test_signs_that_fit_no_script_are_windows_1252(tmp_path):
    assert read(tmp_path, "n,x\n1,•••\n2,°°°\n3,±±±\n".encode("cp1252")).values["x"] == ["•••", "°°°", "±±±"]
