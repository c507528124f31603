"""The look at the whole table, and keys that come back, on every engine."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow.parquet
import pytest

from healthlib.model.days import DayRange
from healthlib.profiling.keys import reused_keys
from healthlib.profiling.profiler import Profiler
from tests.support.engines import NOW, on_engines, open_source
from tests.support.project import day, orders

COLUMNS = {"day": "date", "id": "int", "channel": "text", "loaded_at": "instant"}
ROWS = [(day(n % 3), n, "web" if n % 2 else None, NOW) for n in range(9)]


def counts_of(source, resume_at=None):
    with source:
        relation = replace(Profiler(source).relation, stamps=frozenset({"loaded_at"}))
        return source.day_versions(relation, NOW, resume_at)


def reused(source, days):
    with source:
        return reused_keys(source, Profiler(source).relation, days)


def changed(before, after):
    return {
        each
        for each in {*before.checksums, *after.checksums}
        if before.checksums.get(each) != after.checksums.get(each)
    }


def test_every_row_is_counted(engine):
    others = [None, None, date.min, date.max, date(1900, 1, 1), date(2030, 1, 1)]
    engine.create(COLUMNS, ROWS + [(each, 0, "web", None) for each in others])
    found = counts_of(engine.connect())
    assert found.rows == {day(0): 3, day(1): 3, day(2): 3, date(1900, 1, 1): 1, date(2030, 1, 1): 1}
    assert (found.total_rows, found.undated_rows, found.resume_at) == (15, 2, None)
    assert found.covered == (DayRange(date.min, date.max),)
    assert set(found.checksums) == set(found.rows)
    filtered = counts_of(engine.connect('where = "id > 6 OR id = 1"'))
    assert (filtered.rows, filtered.total_rows, filtered.undated_rows) == ({day(1): 2, day(2): 1}, 3, 0)


def test_a_checksum_holds_every_time_but_a_load_stamp(engine):
    columns, rows = {"day": "date", "sent_at": "instant"}, [(day(n), NOW) for n in range(3)]
    engine.create(columns, rows)
    before = counts_of(engine.connect())
    engine.create(columns, [*rows[:2], (day(2), NOW + timedelta(seconds=1))], "later")
    assert changed(before, counts_of(engine.connect(table="later"))) == {day(2)}


def test_a_checksum_follows_the_values_alone(engine):
    variants = {
        "rebuilt": ([(*row[:3], NOW + timedelta(1)) for row in reversed(ROWS)], set()),
        "edited": ([(day(0), 99, None, NOW), *ROWS[1:]], {day(0)}),
        "unloaded": ([(*ROWS[0][:3], None), *ROWS[1:]], {day(0)}),
        "swapped": ([(day(0), 0, "web", NOW), *ROWS[1:3], (day(0), 3, None, NOW), *ROWS[4:]], {day(0)}),
        "doubled": (ROWS * 2, {day(0), day(1), day(2)}),
    }
    engine.create(COLUMNS, ROWS)
    before = counts_of(engine.connect())
    for name, (rows, days) in variants.items():
        engine.create(COLUMNS, rows, name)
        assert changed(before, counts_of(engine.connect(table=name))) == days, name
    narrow = 'columns = ["channel"]'
    assert not changed(counts_of(engine.connect(narrow)), counts_of(engine.connect(narrow, table="edited")))


@pytest.mark.parametrize("zone", ["America/Sao_Paulo", "Asia/Kathmandu", "Pacific/Apia"])
def test_days_are_local_in_any_year(engine, zone):
    starts = [(1910, 6, 1), (1985, 12, 31), (2011, 12, 29), (2018, 2, 17), (2018, 11, 3)]
    moments = [datetime(*start, tzinfo=UTC) + timedelta(minutes=45 * n) for start in starts for n in range(60)]
    moments += [
        datetime(2018, 11, 5, tzinfo=ZoneInfo(zone)).astimezone(UTC) - timedelta(microseconds=n) for n in (0, 1)
    ]
    engine.create({"day": "instant"}, [(each,) for each in moments])
    found = counts_of(engine.connect(f'timezone = "{zone}"'))
    assert found.rows == Counter(each.astimezone(ZoneInfo(zone)).date() for each in moments)
    for profile in engine.measure(f'timezone = "{zone}"', DayRange(date(2018, 11, 2), date(2018, 11, 6))).profiles:
        assert profile.row_count == found.rows.get(profile.day, 0)


@on_engines("duckdb", "postgres")
@pytest.mark.parametrize("kind", ["date", "datetime", "instant"])
def test_absurd_times_are_in_the_total_only(engine, kind):
    times = ["infinity", "-infinity", "0001-01-01", "9999-12-31", "200000-01-01", "2026-03-02 12:00", None]
    engine.create({"day": kind}, [(each,) for each in times])
    found = counts_of(engine.connect('timezone = "Europe/Berlin"'))
    assert (found.rows, found.total_rows, found.undated_rows) == ({day(0): 1}, 7, 1)


@on_engines("duckdb", "postgres")
def test_a_column_that_cannot_be_read_costs_no_other(engine):
    engine.create(COLUMNS, ROWS, "raw")
    engine.sql("CREATE VIEW orders AS SELECT *, CAST(channel AS INT) AS broken FROM raw")
    before = counts_of(engine.connect())
    assert before.rows == {day(0): 3, day(1): 3, day(2): 3}
    engine.sql("UPDATE raw SET id = 50 WHERE id = 1")
    assert changed(before, counts_of(engine.connect())) == {day(1)}


def test_a_damaged_column_of_a_file_costs_no_other(project):
    project.watch(orders([40, 50]))
    path = project.folder / "orders.parquet"
    chunk = pyarrow.parquet.read_metadata(path).row_group(0).column(3)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    found = counts_of(open_source(project))
    assert (found.rows, set(found.checksums)) == ({day(0): 40, day(1): 50}, {day(0), day(1)})


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_checksums_do_not_depend_on_how_files_are_cut(project, ending):
    frame = orders([40, 50, 60])
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    for name, part in {"whole": frame, "part1": shuffled[:70], "part2": shuffled[70:]}.items():
        getattr(part, f"to_{ending}")(project.folder / f"{name}.{ending}", index=False)
    found = []
    for pattern in ("whole", "part*"):
        project.configure(f'[tables.orders]\nfile = "{pattern}.{ending}"\ntime_column = "day"')
        found.append(counts_of(open_source(project)))
    assert found[0] == found[1]
    assert found[0].rows == {day(0): 40, day(1): 50, day(2): 60}


def test_keys_that_an_earlier_day_has(engine):
    keys = {
        -30: ["old"],
        0: ["a", "b", "", None],
        1: ["a", "a", "c", "", None],
        2: ["a", "c", "d", "d", "old"],
        3: ["e"],
    }
    rows = [(day(n), key, int(n == 2 and key == "c")) for n, some in keys.items() for key in some]
    engine.create({"day": "date", "code": "text", "line": "int"}, [*rows, (None, "e", 0), (day(9), "b", 0)])
    days = DayRange(day(0), day(3))
    first, old = ({day(0): 0}, 1) if engine.reads_other_days else ({}, 0)
    assert reused(engine.connect('key = "code"'), days) == {**first, day(1): 1, day(2): 2 + old, day(3): 0}
    assert reused(engine.connect('key = ["code", "line"]'), days) == {**first, day(1): 1, day(2): 1 + old, day(3): 0}
    assert reused(engine.connect('key = "code"\nwhere = "code <> \'a\'"'), days)[day(2)] == 1 + old
    assert reused(engine.connect(), days) == {}
